"""Checking a grid's inputs against its folder, and writing its records."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from evolve.data.items import Item
from evolve.data.split import balance, make
from evolve.errors import InputError
from evolve.evaluation.cases import check_metadata
from evolve.messages import abbreviate
from evolve.records.folder import Folder, ItemRecord
from evolve.records.jsonl import refuse_newer
from evolve.records.lease import study_lock
from evolve.records.plan import GridCell, GridRecord, TransferFolder, is_grid, read_plan, write_grid
from evolve.study import preflight
from evolve.study.compatibility import differences
from evolve.study.grid.settings import GridFile
from evolve.study.inputs import QuestionSets
from evolve.study.pins import pinned
from evolve.study.prepare import Prepared, freeze, item_changes, item_records, prepare
from evolve.study.primary import Choices, declare_primary
from evolve.study.settings import StudyFile


@dataclass(frozen=True)
class PreparedGrid:
    """A grid whose inputs have all been read and checked against its folder. Nothing is written yet."""

    plan: GridFile
    path: Path
    record: GridRecord
    studies: dict[GridCell, Prepared]
    # For every cell of the plan, test-only ones too.
    items: dict[GridCell, dict[str, Item]]
    records: dict[GridCell, dict[str, ItemRecord]]

    def of_answerer(self, answerer: str) -> dict[GridCell, Prepared]:
        return {cell: study for cell, study in self.studies.items() if cell.answerer == answerer}


def prepare_grid(plan: GridFile, out: str | Path) -> PreparedGrid:
    """Read every data set and split, and check each cell against the folder and against the other cells."""
    path = Path(out)
    stored = _stored_record(plan, path)
    begun = [cell for cell in (*stored.cells, *stored.test_only) if _holds_work(cell.folder(path))]
    searched = [cell for cell in begun if cell in stored.cells]
    if begun and stored.folds != plan.first.settings.folds:
        was, now = (folds or "not set" for folds in (stored.folds, plan.first.settings.folds))
        raise _changed(path, [f"folds was {was} and is now {now}"])
    # An answerer is pinned in all its cells or in none.
    firsts = {cell.answerer: cell.folder(path).path for cell in reversed(searched)}
    plan, sets = plan.changed(lambda cell, study: pinned(study, firsts.get(cell.answerer))), QuestionSets()
    studies, items, records = {}, {}, {}
    for cell, study in plan.every.items():
        with _naming(cell, study, plan), _naming_split_warnings(cell):
            if cell in plan.studies:
                studies[cell] = _prepare_cell(study, cell.folder(path), sets)
                items[cell], records[cell] = studies[cell].items, studies[cell].records
            else:
                items[cell], records[cell] = _read_test_only(study, cell.folder(path), sets, cell in begun)
    dropped = _dropped(plan, stored, begun)
    for cell in (cell for cell in dropped if cell in searched):
        _check_against(cell, path, studies)
    cells, test_only = (
        tuple(dict.fromkeys([*now, *(cell for cell in before if cell in dropped)]))
        for now, before in ((plan.studies, stored.cells), (plan.test_only, stored.test_only))
    )
    settings = plan.first.settings
    record = GridRecord(plan.first.name, settings.folds, settings.transfer, cells, test_only, dropped)
    return PreparedGrid(plan, path, record, studies, items, records)


def freeze_grid(grid: PreparedGrid) -> None:
    """Write the records of the cells, and then the grid's, which lists them."""
    with study_lock(Folder(grid.path)):
        for study in grid.studies.values():
            freeze(study, in_grid=True)
        first = next(iter(grid.studies.values())).record
        choices = Choices(first.strategies, first.budgets, list(grid.studies))
        declare_primary(grid.path, grid.plan.first.settings.primary, choices, first.seeds)
        for cell, study_file in grid.plan.test_only.items():
            folder = cell.folder(grid.path)
            folder.write_items(grid.records[cell].values())
            TransferFolder(folder).write_source(study_file.data.relative_to(folder.path.resolve()))
        write_grid(grid.path, grid.record)


def preflight_grid(grid: PreparedGrid) -> float:
    """Log each cell's notes and warnings once, and return the smallest difference that every cell detects."""
    said: set[str] = set()

    def once(record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            record.msg, record.args = f"{cell.data}/{cell.split}: {record.getMessage()}", None
        new = record.getMessage() not in said
        said.add(record.getMessage())
        return new

    smallest = []
    preflight.log.addFilter(once)
    try:
        for cell, study in grid.studies.items():
            with _naming(cell, study.study, grid.plan):
                smallest.append(preflight.preflight(study))
    finally:
        preflight.log.removeFilter(once)
    return max(smallest)


@contextmanager
def _naming(cell: GridCell, study: StudyFile, plan: GridFile) -> Iterator[None]:
    """Add the cell's name to any error about its inputs."""
    try:
        yield
    except InputError as error:
        split = study.settings.split
        users = {other.data for other, each in plan.studies.items() if each.settings.split == split}
        shared = isinstance(split, str) and len(users) > 1 and Path(split).name in str(error)
        hint = f" If it belongs to one data set, write {{path: {split}, data: NAME}}." if shared else ""
        raise type(error)(f"{cell.name}: {error}{hint}") from None


@contextmanager
def _naming_split_warnings(cell: GridCell) -> Iterator[None]:
    """Say which data set and split a warning is about, while that split is made."""

    def name(record: logging.LogRecord) -> bool:
        record.msg, record.args = f"{cell.data}/{cell.split}: {record.getMessage()}", None
        return True

    with ExitStack() as stack:
        for log in make.log, balance.log:
            log.addFilter(name)
            stack.callback(log.removeFilter, name)
        yield


def _stored_record(plan: GridFile, path: Path) -> GridRecord:
    if is_grid(path):
        refuse_newer(path / "results.json", "results")
        return read_plan(path)
    if Folder(path).record_file.exists():
        cell = next(iter(plan.studies))
        reuse = f" To keep its work, move it to cells/{cell.name} in that folder." * (cell.fold is None)
        raise InputError(
            f"{path} holds a single study, and the study file has lists or `folds`. "
            f"Use a new --out folder.{reuse}"
        )
    if (path / "results.json").exists():
        raise InputError(f"{path} holds results.json, which a study would overwrite. Use a new --out folder.")
    return GridRecord(plan.first.name, None, True, (), ())


def _holds_work(folder: Folder) -> bool:
    """Whether a cell has scores, or jobs that are queued."""
    return folder.begun or (folder.path / "slurm").exists() or TransferFolder(folder).begun


def _dropped(plan: GridFile, stored: GridRecord, begun: list[GridCell]) -> tuple[GridCell, ...]:
    """Return the stored cells that stay although the plan lacks them. Those without work are forgotten."""
    # A cross-validation is kept whole, even if only some of its folds have begun.
    kept = {cell.whole for cell in begun}
    cells = [cell for cell in stored.cells if cell.whole in kept and cell not in plan.studies]
    answerers = {*plan.answerers, *(cell.answerer for cell in cells)}
    test_only = [
        c for c in stored.test_only if c in kept and c not in plan.test_only and c.answerer in answerers
    ]
    return *cells, *test_only


def _prepare_cell(study: StudyFile, folder: Folder, sets: QuestionSets) -> Prepared:
    prepared = prepare(study, folder.path, sets)
    if prepared.record.version == 1:
        raise InputError(
            "A study of format version 1 cannot be a cell of a grid. Move it out of this folder."
        )
    if prepared.record.fold != study.fold:
        raise InputError(
            "The study in this folder was not made as this fold. Move it out of the grid's folder."
        )
    if not prepared.bound and TransferFolder(folder).begun:
        # Its own runs have not begun, and other cells' strategies have been scored in it.
        changes = differences(folder.record(), prepared.record)[0] + item_changes(
            folder.items(), prepared.records, prepared.items
        )
        if changes:
            raise _changed(folder.path, changes)
    return prepared


def _read_test_only(
    study: StudyFile, folder: Folder, sets: QuestionSets, bound: bool
) -> tuple[dict[str, Item], dict[str, ItemRecord]]:
    questions = sets.read(study.data)
    for block in study.starts.values():
        check_metadata(block.metadata, questions.items)
    records = item_records(questions, None)
    changes = item_changes(folder.items(), records, questions.by_id) if bound else []
    if bound and set(TransferFolder(folder).source().keep_in_place) != set(study.data.keep_in_place):
        changes.append("data.keep_in_place has changed")
    if changes:
        raise _changed(folder.path, changes)
    return questions.by_id, records


def _check_against(dropped: GridCell, path: Path, studies: Mapping[GridCell, Prepared]) -> None:
    """Raise an InputError unless the new cells agree with a dropped one, since both will be reported."""
    folder = dropped.folder(path)
    stored, items = folder.record(), folder.items()
    for cell, study in ((cell, study) for cell, study in studies.items() if not study.bound):
        given = study.record.settings
        own = {"split": None} | ({} if cell.data == dropped.data else {"data": given["data"]})
        if cell.answerer != dropped.answerer:
            own |= {"answerer": given["answerer"], "prices": given["prices"]}
        changes = differences(replace(stored, settings=stored.settings | own), study.record)[0]
        if replace(cell, answerer="") == replace(dropped, answerer=""):
            changes += item_changes(items, study.records, study.items)
        if changes:
            raise _changed(path, changes)


def _changed(path: Path, changes: list[str]) -> InputError:
    return InputError(
        f"The study in {path} began with other inputs: {abbreviate(changes, separator='; ')}. "
        "Change them back to resume, or use a new --out folder."
    )
