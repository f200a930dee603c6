"""Leaving out the rows and images that cannot be read, if the user asks for that."""

from collections.abc import Sequence
from dataclasses import dataclass

from evolve.data.images.prepare import survey
from evolve.data.items import ImageRef, Item
from evolve.data.source import SKIP_ADVICE
from evolve.errors import InputError
from evolve.messages import abbreviate


@dataclass(frozen=True, slots=True)
class Unreadable:
    """A row that gives no usable item."""

    # Its id or, if that cannot be read either, its line.
    name: str
    # Where it is, and what is wrong.
    cause: str


def refusal(bad: Sequence[Unreadable], rows: int, advice: str = "") -> InputError:
    """Return the error that names the bad rows. It offers to skip them if there are others."""
    heading = f"{len(bad):,} of {rows:,} rows cannot be read:\n  " if len(bad) > 1 else ""
    offer = f"\n{SKIP_ADVICE}" if len(bad) < rows else ""
    return InputError(heading + abbreviate((row.cause for row in bad), 10, "\n  ") + advice + offer)


def skipped_warning(bad: Sequence[Unreadable], rows: int) -> str:
    names, causes = abbreviate((row.name for row in bad), 50), (row.cause for row in bad)
    heading = f"{len(bad):,} of its {rows:,} rows cannot be read and are LEFT OUT: {names}.\n  "
    return heading + abbreviate(causes, 5, "\n  ")


def with_usable_images(items: Sequence[Item]) -> tuple[list[Item], list[Unreadable]]:
    """Return the items whose images can all be decoded, and the others."""
    from evolve.data.images.decode import decode

    def try_decoding(ref: ImageRef) -> None:
        decode(ref.read(), ref.name, max_side=32, background="white", rough=True)

    faults = survey(items, try_decoding)[1]
    causes = {item.id: next(filter(None, map(faults.get, item.images)), "") for item in items}
    bad = [Unreadable(id_, f"item {id_}: {cause}") for id_, cause in causes.items() if cause]
    return [item for item in items if not causes[item.id]], bad
