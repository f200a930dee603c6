"""Recognising a record that is cut short or missing, and saying how to go on."""

from pathlib import Path

import orjson

from evolve.errors import InputError
from evolve.records.jsonl import read_json

# Nothing else holds what these kinds of record do, so each has a spare copy beside it.
COPIED = ("study", "primary")
_RUN = "Repeat the `evolve run` command, which rebuilds it and keeps all the work."
_WAYS_ON = {
    "study": "Restore it from a copy. Without one, delete it and each runs/*/*/journal.jsonl, and repeat the "
    "`evolve run` command, which repeats the search from the logged replies.",
    "primary": "Restore it from a copy. Without one, delete it and repeat the `evolve run` command. The "
    "comparison then counts as declared late.",
    "test-use": "Restore it from a copy, or delete it. The report then counts one use of the test part less.",
    **dict.fromkeys(("grid", "items", "test-only", "results"), _RUN),
    **{
        kind: f"Repeat the `evolve {kind}` command, which takes its replies from the folder's log."
        for kind in ("eval", "predict")
    },
}


class Damaged(InputError):
    """A file of ours that cannot be read. The message says how to get it back."""


def damaged(path: Path, kind: str, fault: str = "is damaged") -> Damaged:
    way_on = _WAYS_ON.get(kind, "Restore it from a copy, or delete it and repeat the command that wrote it.")
    return Damaged(f"{path} {fault}. {_RUN if kind in COPIED and not is_torn(copy_of(path)) else way_on}")


def copy_of(path: Path) -> Path:
    return path.with_suffix(".copy.json")


def is_torn(path: Path) -> bool:
    """Whether a JSON file is missing, or is no longer JSON."""
    try:
        read_json(path)
    except (FileNotFoundError, orjson.JSONDecodeError):
        return True
    return False
