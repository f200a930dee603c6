"""What is stored to recognise a model again: in an output folder, and in an exported strategy."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import orjson
from pydantic import TypeAdapter, ValidationError

from evolve.errors import InputError
from evolve.records.folder import StudyRecord, read_record, write_record
from evolve.records.jsonl import NewerFormat
from evolve.records.outputs import is_record
from evolve.stats.objective import Objective

FINGERPRINTS = "fingerprints.json"
_MARK = "# selected-with/1: "
_LINE = re.compile(f"^{_MARK}(.*)", re.MULTILINE)


@dataclass(frozen=True)
class Fingerprint:
    """A model's replies to fixed questions that hold none of a user's data. A refused one is None."""

    replies: tuple[tuple[str, tuple[float, ...] | None] | None, ...]
    # Who ran the model, where an API routes calls to several.
    provider: str = ""
    # Whether the questions were those about a picture.
    pictured: bool = False


@dataclass(frozen=True)
class _StoredFingerprints:
    models: dict[str, Fingerprint]


def identity_text(identity: Mapping[str, Any]) -> str:
    """Return a model's identity as call keys and fingerprints hold it."""
    return orjson.dumps(identity, option=orjson.OPT_SORT_KEYS).decode()


def read_fingerprints(folder: Path) -> dict[str, Fingerprint]:
    """Return the fingerprints of the models that answered in a folder, by their identity."""
    path = folder / FINGERPRINTS
    try:
        return read_record(path, "fingerprints", _StoredFingerprints).models if path.exists() else {}
    except InputError as error:
        if isinstance(error, NewerFormat) or not is_record(path):
            raise
        # It was cut short. The logged replies still show whether a model is the same.
        return {}


def add_fingerprints(folder: Path, found: Mapping[str, Fingerprint]) -> None:
    if (every := (stored := read_fingerprints(folder)) | dict(found)) != stored:
        write_record(folder / FINGERPRINTS, "fingerprints", asdict(_StoredFingerprints(every)))


@dataclass(frozen=True)
class StudyModel:
    """One model of the study that selected a strategy."""

    identity: dict[str, Any]
    gave_probabilities: bool
    fingerprint: Fingerprint | None


@dataclass(frozen=True)
class SelectedWith:
    """The image settings, the models by role, and the objective with which a study selected a strategy.

    They are no part of the strategy, so they are left out of comparisons.
    """

    images: dict[str, Any] = field(default_factory=dict, compare=False)
    models: dict[str, StudyModel] = field(default_factory=dict, compare=False)
    # Without its classes and its reason, which describe the study's data.
    objective: Objective | None = field(default=None, compare=False)

    @classmethod
    def of(cls, record: StudyRecord, folder: Path, identities: Mapping[str, Mapping[str, Any]]) -> Self:
        stored = read_fingerprints(folder)
        models = {
            role: StudyModel(
                dict(identity),
                record.versions.get(f"{role} probabilities") != "text",
                stored.get(identity_text(identity)),
            )
            for role, identity in identities.items()
        }
        return cls(
            record.image_prep.model_dump(mode="json"),
            models,
            replace(record.objective, classes=(), reason=""),
        )

    @classmethod
    def find(cls, text: str, where: str) -> Self:
        """Return what a strategy file's text says. It is empty unless a study wrote the file."""
        try:
            return TypeAdapter(cls).validate_json(match[1]) if (match := _LINE.search(text)) else cls()
        except ValidationError:
            raise InputError(
                f"{where}: the line that begins `{_MARK.strip()}` is damaged. Copy the file again."
            ) from None

    @property
    def line(self) -> str:
        """The comment that `find` reads."""
        return f"{_MARK}{json.dumps(asdict(self), separators=(',', ':'))}\n"
