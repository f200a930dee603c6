"""Reading a question set, in any supported format, into items. Every command uses this reader."""

import logging
from dataclasses import replace
from pathlib import Path

from evolve.data import v2
from evolve.data.formats.hub import cached_revision, hub_files
from evolve.data.items import Item
from evolve.data.mapping.conventions import Conventions
from evolve.data.mapping.question_set import LoadedSet, Need, load_set
from evolve.data.source import DataSource, as_source
from evolve.data.v1 import reader as v1
from evolve.files.notices import collected_notices

__all__ = ["Need", "fetch_data", "read_and_warn", "read_items", "read_set"]

log = logging.getLogger(__name__)


def read_items(source: DataSource | str | Path, *, need: Need = "choices") -> list[Item]:
    """Read a question set, or raise one InputError that names its bad rows.

    With `need="choices"` every item is a multiple-choice question. `"unlabelled"` also takes items that have
    no gold answer, and `"metadata"` a set that has no text or images. `"open"` keeps open questions, with no
    options and their free text as the answer.
    """
    return read_and_warn(as_source(source), need).items


def read_and_warn(source: DataSource, need: Need) -> LoadedSet:
    """Return the result of `read_set`, and log its warnings."""
    loaded = read_set(source, need)
    for message in loaded.warnings.values():
        log.warning("%s", message)
    return loaded


def fetch_data(source: DataSource | str | Path) -> str | None:
    """Download a hub set for later offline use, and return its revision. Local data needs nothing."""
    source = as_source(source)
    return (cached_revision(hub_files(source)) or source.revision) if source.on_hub() else None


def read_set(source: DataSource, need: Need) -> LoadedSet:
    """Read a question set like `read_items`, but return the warnings instead of logging them."""
    conventions = v2.CONVENTIONS if source.version == 2 else Conventions()
    with collected_notices() as notices:
        loaded = v1.load_set(source, need) if source.version == 1 else load_set(source, need, conventions)
    return replace(loaded, warnings=notices | loaded.warnings)
