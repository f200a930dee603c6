"""The count that is stored beside a call log."""

from dataclasses import asdict, dataclass
from pathlib import Path

from evolve.errors import InputError
from evolve.records.folder import read_record, write_record
from evolve.records.jsonl import NewerFormat

_COUNT = "call-count.json"


@dataclass(frozen=True)
class CallCount:
    """What a call log held when it was last synced. The log alone cannot show that its end is gone."""

    calls: int
    log_version: int
    # What is lost for good, if the replies could not be had again.
    unrepaired: str | None = None
    # The place of the first reply after which the model has not been checked, if there is one.
    unconfirmed_from: int | None = None


def read_count(folder: Path) -> CallCount | None:
    """Return the count of the call log in a folder, or None if it is missing or damaged."""
    try:
        return read_record(folder / _COUNT, "call-count", CallCount)
    except NewerFormat:
        raise
    except (FileNotFoundError, InputError):
        return None


def awaits_check(folder: Path) -> bool:
    """Whether the call log in a folder has replies after which their model was not checked."""
    count = read_count(folder)
    return count is not None and count.unconfirmed_from is not None


def write_count(folder: Path, count: CallCount) -> None:
    write_record(folder / _COUNT, "call-count", asdict(count))
