"""The layout of a folder that `run` wrote. It holds a plan of cells, each of which is an ordinary study.

A grid has a folder for each cell, or for each fold of a cell. A single study is a plan of the one cell
`SINGLE`, whose folder is the top folder.
"""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from evolve.data.source import DataSource
from evolve.records.damage import damaged
from evolve.records.events import Candidate, Positions, Scoring, Selection
from evolve.records.folder import Folder, ItemRecord, Study, open_study, read_record, write_record
from evolve.records.journal import Run, intact_scorings, read_run
from evolve.records.jsonl import read_lines

# The name that stands for the split of a test-only data set, all of whose items are tested.
ALL_ITEMS = "all"


@dataclass(frozen=True)
class GridCell:
    """One data set, answerer and split, by their names. In a cross-validation, it is one fold of these."""

    data: str
    answerer: str
    split: str
    # Counted from 0. None without folds, and for a test-only data set.
    fold: int | None = None

    @property
    def name(self) -> str:
        """The cell's path under `cells` in the grid's folder. Empty for a single study."""
        fold = "" if self.fold is None else f"fold-{self.fold}"
        return "/".join(filter(None, (self.data, self.answerer, self.split, fold)))

    def label(self, text: str, separator: str = "/") -> str:
        """Return a run's name or a message, after the cell's name if it has one."""
        return f"{self.name}{separator}{text}" if self.name else text

    @property
    def whole(self) -> "GridCell":
        """The cell that this fold belongs to."""
        return replace(self, fold=None)

    def matches(self, names: str) -> bool:
        """Whether the cell has all of these names, which are separated by slashes."""
        return Counter(filter(None, names.split("/"))) <= Counter((self.data, self.answerer, self.split))

    def folder(self, top: Path) -> Folder:
        return Folder(top / "cells" / self.name if self.name else top)


# The only cell of a study without lists or folds.
SINGLE = GridCell("", "", "")


@dataclass(frozen=True)
class GridRecord:
    """The cells of a plan. A grid stores this in `grid.json`."""

    name: str
    folds: int | None
    # Whether the cells' selections are scored in each other. They always are on test-only data.
    transfer: bool
    # The cells or folds that are searched, and a cell for each test-only data set and answerer.
    cells: tuple[GridCell, ...]
    test_only: tuple[GridCell, ...]
    # Those that hold work, and that the study file no longer lists.
    dropped: tuple[GridCell, ...] = ()
    # With several data sets: the digest of each near copy of a picture, and the one that stands for it.
    copies: dict[str, str] | None = field(default=None, compare=False)

    def sources(self, target: GridCell) -> list[GridCell]:
        """Return the cells whose strategies are scored in `target`. A fold gets those of the same fold."""
        if target in self.test_only:
            return list(self.cells)
        return [cell for cell in self.cells if self.transfer and cell.fold == target.fold and cell != target]


def is_grid(path: str | Path) -> bool:
    """Whether a folder holds a grid or a cross-validation, instead of a single study."""
    return (Path(path) / "grid.json").is_file()


def read_plan(path: str | Path) -> GridRecord:
    """Return the cells of a folder, without opening any."""
    if not is_grid(path):
        return GridRecord("", None, False, (SINGLE,), ())
    return read_record(Path(path) / "grid.json", "grid", GridRecord)


def write_grid(path: Path, record: GridRecord) -> None:
    write_record(path / "grid.json", "grid", asdict(record))


def study_folders(path: str | Path) -> dict[GridCell, Folder]:
    """Return the folder of each cell that is searched."""
    return {cell: cell.folder(Path(path)) for cell in read_plan(path).cells}


def enclosing_study(file: str | Path) -> Folder | None:
    """Return the study folder that holds a file, if there is one."""
    folders = map(Folder, _folders_above(file))
    return next((f for f in folders if f.record_file.is_file() and (f.path / "runs").is_dir()), None)


def enclosing_studies(file: str | Path) -> list[Folder]:
    """Return the study that holds a file, or else the studies of the grid that does."""
    if study := enclosing_study(file):
        return [study]
    grid = next(filter(is_grid, _folders_above(file)), None)
    return [study for study in study_folders(grid).values() if study.record_file.is_file()] if grid else []


def _folders_above(file: str | Path) -> list[Path]:
    path = Path(file).expanduser()
    return list(path.resolve().parents) if path.is_file() else []


@dataclass(frozen=True)
class _Obstacles:
    reasons: dict[str, str]


@dataclass(frozen=True)
class _Source:
    data: DataSource
    left_out: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class TransferFolder:
    """The files that hold how strategies from elsewhere in the grid did on one cell's test items."""

    cell: Folder

    @property
    def path(self) -> Path:
        return self.cell.path / "transfers"

    @property
    def journal(self) -> Path:
        return self.path / "journal.jsonl"

    @property
    def calls(self) -> Path:
        return self.path / "calls.jsonl"

    @property
    def begun(self) -> bool:
        return any(read_lines(self.journal, "journal"))

    def source(self) -> DataSource:
        """Return a test-only cell's question set. A relative path in it is relative to the cell's folder."""
        if not (path := self.cell.path / "data.json").exists():
            raise damaged(path, "test-only", "is missing")
        return read_record(path, "test-only", _Source).data

    def left_out(self) -> dict[str, int]:
        """Return the number of that set's rows that gave no item, by the kind of their warning."""
        return read_record(self.cell.path / "data.json", "test-only", _Source).left_out

    def write_source(self, source: DataSource, left_out: dict[str, int]) -> None:
        content = {"data": source.model_dump(mode="json"), "left_out": left_out}
        write_record(self.cell.path / "data.json", "test-only", content)

    def scorings(self) -> dict[tuple[str, Positions], Scoring]:
        """Return the scorings, by hash and positions, that agree with the cell's refused items."""
        run = read_run(self.journal, "transfers", 0, self.cell.refused())
        return {(s.hash, s.positions): s for s in run.scorings.values()}

    def obstacles(self) -> dict[str, str]:
        """Return why each strategy that cannot run in this cell cannot, by its hash."""
        with suppress(FileNotFoundError):
            return read_record(self.path / "obstacles.json", "obstacles", _Obstacles).reasons
        return {}

    def write_obstacles(self, reasons: dict[str, str]) -> None:
        if reasons:
            write_record(self.path / "obstacles.json", "obstacles", {"reasons": reasons})
        else:
            (self.path / "obstacles.json").unlink(missing_ok=True)


def holds_work(cell: Folder) -> bool:
    """Whether a cell's own runs, or transfers to it, bind it to its inputs."""
    return cell.committed or TransferFolder(cell).begun


@dataclass(frozen=True)
class Transfer:
    """A strategy that one cell started from or selected, to be scored as it is in another."""

    source: GridCell
    candidate: Candidate
    positions: Positions

    @property
    def key(self) -> tuple[str, Positions]:
        return self.candidate.hash or "", self.positions


@dataclass(frozen=True)
class StoredPlan:
    """A stored study or grid, finished or not. Opening one runs no search code."""

    path: Path
    record: GridRecord
    studies: dict[GridCell, Study]
    _test_items: dict[GridCell, list[ItemRecord]] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def of(cls, study: Study) -> "StoredPlan":
        """Return the plan whose only cell is this study."""
        return cls(study.folder.path, GridRecord("", None, False, (SINGLE,), ()), {SINGLE: study})

    @property
    def is_grid(self) -> bool:
        """Whether it is a grid or a cross-validation, whose results and page have another shape."""
        return SINGLE not in self.studies

    @property
    def name(self) -> str:
        return self.record.name if self.is_grid else self.studies[SINGLE].record.name

    @property
    def simulated(self) -> bool:
        return any(study.record.simulated for study in self.studies.values())

    @property
    def targets(self) -> list[GridCell]:
        """The cells in which strategies from other cells are scored."""
        return [cell for cell in (*self.record.cells, *self.record.test_only) if self.record.sources(cell)]

    def test_items(self, cell: GridCell) -> list[ItemRecord]:
        """Return the items on which strategies are scored in a cell, sorted by id."""
        if cell not in self._test_items:
            folder = self.transfer_folder(cell)
            scored = (o.id for path in [folder.journal] for s in intact_scorings(path) for o in s.outcomes)
            items = self.studies[cell].items if cell in self.studies else folder.cell.items(scored)
            self._test_items[cell] = [items[id_] for id_ in sorted(items) if items[id_].part == "test"]
        return self._test_items[cell]

    def transfer_folder(self, target: GridCell) -> TransferFolder:
        return TransferFolder(target.folder(self.path))

    def data_source(self, cell: GridCell) -> DataSource:
        """Return a cell's question set. A relative path in it is relative to the cell's folder."""
        if cell in self.studies:
            return self.studies[cell].record.data_source
        return self.transfer_folder(cell).source().at_version(self.answering_study(cell).record.version)

    def transfers(self, target: GridCell) -> list[Transfer]:
        """Return the distinct scorings that `target` should hold, for the runs that have finished so far."""
        dropped = self.record.dropped
        sources = (
            [] if target in dropped else [cell for cell in self.record.sources(target) if cell not in dropped]
        )
        return self._transfers(
            (cell, run, run.at(max(self.studies[cell].record.budgets), self.studies[cell].record.limit))
            for cell in sources
            for run in self.studies[cell].runs
        )

    def possible_transfers(self, target: GridCell) -> list[Transfer]:
        """Return every scoring that `target` may hold, from any cell and for any budget that it has had."""
        sources = {cell: study for cell, study in self.studies.items() if cell != target}
        return self._transfers(
            (cell, run, run.selections.get(budget))
            for cell, study in sources.items()
            for budget in sorted({budget for run in study.runs for budget in run.selections})
            for run in study.runs
        )

    def _transfers(self, selections: Iterable[tuple[GridCell, Run, Selection | None]]) -> list[Transfer]:
        found: dict[tuple[str, Positions], Transfer] = {}
        for source, run, selection in selections:
            record = self.studies[source].record
            if selection is None or run.strategy in record.baselines:
                continue
            # A gain on published positions may come from skewed gold, so balanced ones are always scored.
            both: tuple[Positions, ...] = record.positions, "balanced"
            for candidate in run.candidates[0], run.selected(selection):
                for transfer in (Transfer(source, candidate, positions) for positions in both):
                    found.setdefault(transfer.key, transfer)
        return list(found.values())

    def transfers_left(self, target: GridCell, *, retry: bool = False) -> list[Transfer]:
        """Return the scorings that `target` lacks. With `retry`, also those that could not be made before."""
        folder = self.transfer_folder(target)
        done, given_up = folder.scorings(), {} if retry else folder.obstacles()
        return [t for t in self.transfers(target) if t.key not in done and t.key[0] not in given_up]

    def answering_study(self, cell: GridCell) -> Study:
        """Return a study with the cell's answerer and settings: its own, unless its data is test only."""
        if cell in self.studies:
            return self.studies[cell]
        return next(study for other, study in self.studies.items() if other.answerer == cell.answerer)


def open_plan(path: str | Path) -> StoredPlan:
    record = read_plan(path)
    return StoredPlan(
        Path(path), record, {cell: open_study(cell.folder(Path(path)).path) for cell in record.cells}
    )
