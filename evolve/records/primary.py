"""The primary comparison that a study file declares, and when it did so, as stored in `primary.json`."""

from dataclasses import asdict, dataclass
from pathlib import Path

from evolve.errors import RunError
from evolve.records.damage import copy_of, damaged
from evolve.records.folder import Folder, delete_record, read_record, write_record
from evolve.records.journal import read_run


@dataclass(frozen=True)
class DeclaredSide:
    """What one start's runs select at a budget. Budget 0 is the start itself."""

    strategy: str
    budget: int
    # In a grid or a cross-validation: the cell, as DATA/ANSWERER/SPLIT.
    cell: str | None = None


@dataclass(frozen=True)
class Declaration:
    """One state of the study file's `primary`."""

    time: str
    # The comparison is the first side minus the second. None: the declaration was withdrawn.
    sides: tuple[DeclaredSide, DeclaredSide] | None
    seeds: tuple[int, ...]
    # Whether the folder already held scores on a test part.
    late: bool


@dataclass(frozen=True)
class _Declarations:
    declarations: tuple[Declaration, ...]


def read_declarations(folder: Path) -> tuple[Declaration, ...]:
    """Return the declarations of a study or a grid, oldest first. Only the first can be in time."""
    path = folder / "primary.json"
    if not path.exists() and copy_of(path).exists():
        raise damaged(path, "primary", "is missing")
    return read_record(path, "primary", _Declarations).declarations if path.exists() else ()


def write_declarations(folder: Path, declarations: tuple[Declaration, ...]) -> None:
    if declarations:
        write_record(folder / "primary.json", "primary", asdict(_Declarations(declarations)))
    else:
        delete_record(folder / "primary.json")


def holds_test_scores(folder: Path) -> bool:
    """Whether anything has been scored on a test part of a study or a grid, even a start."""
    for cell in (
        Folder(path.parent) for path in (*folder.glob("test-uses"), *folder.glob("cells/**/test-uses"))
    ):
        record = cell.record() if cell.record_file.is_file() else None
        if any(record is None or use.counts_in(record) for use in cell.noted_test_uses()):
            return True
    journals = [*folder.glob("runs/*/seed-*/journal.jsonl"), *folder.glob("cells/**/journal.jsonl")]
    try:
        return any(s.part == "test" for path in journals for s in read_run(path, "", 0).scorings.values())
    except RunError:
        # A damaged journal may hold them.
        return True
