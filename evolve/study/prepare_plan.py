"""Checking a plan's inputs against its folder, and writing its records."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from evolve.data.items import Item
from evolve.data.split import balance, make
from evolve.errors import InputError
from evolve.evaluation.cases import check_metadata
from evolve.records.call_count import awaits_check
from evolve.records.damage import is_torn
from evolve.records.folder import Folder, ItemRecord, open_study
from evolve.records.jsonl import refuse_newer
from evolve.records.lease import study_lock
from evolve.records.plan import (
    GridCell,
    GridRecord,
    StoredPlan,
    TransferFolder,
    holds_work,
    is_grid,
    read_plan,
    write_grid,
)
from evolve.records.report_settings import note_report_settings
from evolve.records.upgrade import REVISION
from evolve.study.checks import preflight
from evolve.study.compatibility import differences
from evolve.study.inputs import QuestionSet, QuestionSets
from evolve.study.pins import pinned
from evolve.study.plan import Plan
from evolve.study.prepare import Prepared, changed_inputs, freeze, item_changes, item_records, prepare
from evolve.study.primary import Choices, declare_primary
from evolve.study.restore import stored_or_rebuilt
from evolve.study.reuse import Reuse, open_reuse
from evolve.study.settings import StudyFile


@dataclass(frozen=True)
class PreparedPlan:
    """A plan whose inputs have all been read and checked against its folder. Nothing is written yet."""

    plan: Plan
    path: Path
    record: GridRecord
    studies: dict[GridCell, Prepared]
    # For every cell of the plan, test-only ones too.
    items: dict[GridCell, dict[str, Item]]
    records: dict[GridCell, dict[str, ItemRecord]]
    reuse: Reuse | None = None
    # For each test-only cell, the number of rows that gave no item, by the kind of their warning.
    left_out: dict[GridCell, dict[str, int]] = field(default_factory=dict)

    def of_answerer(self, answerer: str) -> dict[GridCell, Prepared]:
        return {cell: study for cell, study in self.studies.items() if cell.answerer == answerer}

    def transfer_targets(self, *, retry: bool) -> list[GridCell]:
        """Return the cells that may lack scorings of others' strategies, given that every run is finished.

        With `retry`, a strategy that could not be scored before counts too.
        """
        targets = [cell for cell in self.plan.every if self.record.sources(cell)]
        if not targets:
            return []
        studies = {cell: open_study(cell.folder(self.path).path) for cell in self.record.cells}
        # A change of the grid or of its budgets is not yet in the folder's records.
        studies |= {cell: replace(studies[cell], record=each.record) for cell, each in self.studies.items()}
        stored = StoredPlan(self.path, self.record, studies)
        return [
            cell
            for cell in targets
            if stored.transfers_left(cell, retry=retry) or awaits_check(stored.transfer_folder(cell).path)
        ]


def prepare_plan(plan: Plan, out: str | Path, reuse: str | Path | None = None) -> PreparedPlan:
    """Read every data set and split, and check each cell against the folder and against the other cells."""
    path = Path(out)
    old = None if reuse is None else open_reuse(Path(reuse), plan, path)
    stored = _stored_record(plan, path)
    begun = [cell for cell in (*stored.cells, *stored.test_only) if holds_work(cell.folder(path))]
    searched = [cell for cell in begun if cell in stored.cells]
    if begun and stored.folds != plan.first.settings.folds:
        was, now = (folds or "not set" for folds in (stored.folds, plan.first.settings.folds))
        raise changed_inputs(Folder(path), [f"folds was {was} and is now {now}"])
    # An answerer is pinned in all its cells or in none.
    earlier = old.splits if old else {}
    firsts = {cell.answerer: each.path for cell, each in earlier.items() if old and cell in old.replies}
    firsts |= {cell.answerer: cell.folder(path).path for cell in reversed(searched)}
    folders = [*(cell.folder(path) for cell in searched[:1]), *list(earlier.values())[:1]]
    began = [folder.record() for folder in folders if folder.record_file.is_file()][:1]
    plan = plan.changed(lambda cell, study: pinned(study, firsts.get(cell.answerer)).continuing(began))
    sets = QuestionSets()
    studies, items, records, left_out = {}, {}, {}, {}
    for cell, study in plan.every.items():
        with _naming(cell, study, plan), _naming_split_warnings(cell):
            if cell in plan.studies:
                studies[cell] = _prepare_cell(study, cell.folder(path), sets, earlier.get(cell))
                items[cell], records[cell] = studies[cell].items, studies[cell].records
            else:
                older = searched and cell in stored.test_only
                questions = sets.read(study.data.at_version(began[0].version) if older else study.data)
                items[cell], left_out[cell] = questions.by_id, questions.left_out
                records[cell] = _test_only_records(study, cell.folder(path), questions, cell in begun)
    dropped = _dropped(plan, stored, begun)
    for cell in (cell for cell in dropped if cell in searched):
        _check_against(cell, path, studies)
    cells, test_only = (
        tuple(dict.fromkeys([*now, *(cell for cell in before if cell in dropped)]))
        for now, before in ((plan.studies, stored.cells), (plan.test_only, stored.test_only))
    )
    settings = plan.first.settings
    copies = _copies(stored, items, records)
    record = GridRecord(plan.first.name, settings.folds, settings.transfer, cells, test_only, dropped, copies)
    return PreparedPlan(plan, path, record, studies, items, records, old, left_out)


def _copies(
    stored: GridRecord,
    items: Mapping[GridCell, Mapping[str, Item]],
    records: Mapping[GridCell, Mapping[str, ItemRecord]],
) -> dict[str, str] | None:
    """Find the near copies among several data sets, which the report leaves out of transfers."""
    sets = {cell.data for cell in items}
    compared = {cell.data for cell in (*stored.cells, *stored.test_only) if stored.copies is not None}
    if len(sets) < 2 or sets <= compared:
        return stored.copies
    from evolve.data.images.duplicates import first_copies

    every = ((items[cell][id_], own.images) for cell in items for id_, own in records[cell].items())
    return (stored.copies or {}) | first_copies(every)


def freeze_plan(prepared: PreparedPlan) -> None:
    """Write the records of the cells, and then a grid's own, which lists them."""
    plan, path = prepared.plan, prepared.path
    if prepared.reuse:
        # This comes first, because the records say that it has been done.
        with study_lock(Folder(path)):
            prepared.reuse.copy_to(prepared.studies, path)
    for study in prepared.studies.values():
        freeze(study)
    with study_lock(Folder(path)):
        first = next(iter(prepared.studies)).folder(path).record()
        choices = Choices(first.strategies, first.budgets, list(prepared.studies))
        declare_primary(path, plan.first.settings.primary, choices, first.seeds)
        for cell, study_file in plan.test_only.items():
            folder = cell.folder(path)
            folder.write_items(prepared.records[cell].values())
            source = study_file.data.relative_to(folder.path.resolve())
            TransferFolder(folder).write_source(source, prepared.left_out[cell])
        if plan.is_grid:
            write_grid(path, prepared.record)
        # A Slurm job reads a copy of the study file, which the user does not edit.
        if plan.file and not plan.file.resolve().is_relative_to((path / "slurm").resolve()):
            note_report_settings(path, study_file=plan.file)


def preflight_plan(prepared: PreparedPlan) -> float:
    """Log each cell's notes and warnings once, and return the smallest difference that every cell detects."""
    said: set[str] = set()

    def once(record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            _name_split(cell, record)
        new = record.getMessage() not in said
        said.add(record.getMessage())
        return new

    smallest = []
    preflight.log.addFilter(once)
    try:
        for cell, study in prepared.studies.items():
            with _naming(cell, study.study, prepared.plan):
                smallest.append(preflight.preflight(study))
    finally:
        preflight.log.removeFilter(once)
    return max(smallest)


@contextmanager
def _naming(cell: GridCell, study: StudyFile, plan: Plan) -> Iterator[None]:
    """Add the cell's name to any error about its inputs."""
    try:
        yield
    except InputError as error:
        split = study.settings.split
        users = {other.data for other, each in plan.studies.items() if each.settings.split == split}
        shared = isinstance(split, str) and len(users) > 1 and Path(split).name in str(error)
        hint = f" If it belongs to one data set, write {{path: {split}, data: NAME}}." if shared else ""
        raise type(error)(cell.label(f"{error}{hint}", ": ")) from None


@contextmanager
def _naming_split_warnings(cell: GridCell) -> Iterator[None]:
    """Say which data set and split a warning is about, while that split is made."""

    def name(record: logging.LogRecord) -> bool:
        _name_split(cell, record)
        return True

    with ExitStack() as stack:
        for log in make.log, balance.log:
            log.addFilter(name)
            stack.callback(log.removeFilter, name)
        yield


def _name_split(cell: GridCell, record: logging.LogRecord) -> None:
    record.msg, record.args = replace(cell.whole, answerer="").label(record.getMessage(), ": "), None


def _stored_record(plan: Plan, path: Path) -> GridRecord:
    """Return the cells that the folder holds, or raise an InputError if it has the other layout."""
    if is_grid(path) and not plan.is_grid:
        raise InputError(
            f"{path} holds a grid or folds, and the study file has neither. Write `data`, `answerer` or "
            "`split` as a list, or set `folds`, as before. Or use a new --out folder."
        )
    if is_grid(path) == plan.is_grid:
        refuse_newer(path / "results.json", "results")
        return read_plan(path)
    if Folder(path).record_file.exists():
        cell = next(iter(plan.studies))
        movable = Folder(path).record().revision == REVISION
        how = f"move it to cells/{cell.name} in that folder" if movable else f"add --reuse {path}"
        reuse = f" To keep its work, {how}." * (cell.fold is None)
        raise InputError(
            f"{path} holds a single study, and the study file has lists or `folds`. "
            f"Use a new --out folder.{reuse}"
        )
    Folder(path).explain_lost_record()
    if (path / "results.json").exists():
        raise InputError(f"{path} holds results.json, which a study would overwrite. Use a new --out folder.")
    return GridRecord(plan.first.name, None, True, (), ())


def _dropped(plan: Plan, stored: GridRecord, begun: list[GridCell]) -> tuple[GridCell, ...]:
    """Return the stored cells that stay although the plan lacks them. Those without work are forgotten."""
    # A cross-validation is kept whole, even if only some of its folds have begun.
    kept = {cell.whole for cell in begun}
    cells = [cell for cell in stored.cells if cell.whole in kept and cell not in plan.studies]
    answerers = {*plan.answerers, *(cell.answerer for cell in cells)}
    test_only = [
        c for c in stored.test_only if c in kept and c not in plan.test_only and c.answerer in answerers
    ]
    return *cells, *test_only


def _prepare_cell(study: StudyFile, folder: Folder, sets: QuestionSets, old: Folder | None) -> Prepared:
    prepared = prepare(study, folder.path, sets, old)
    if prepared.record.fold != study.fold:
        raise InputError(
            "The study in this folder was made as another fold, or as none. Use a new --out folder."
        )
    if not prepared.bound and TransferFolder(folder).begun:
        # Its own runs have not begun, and other cells' strategies have been scored in it.
        changes = differences(folder.record(), prepared.record)[0] + item_changes(
            folder.items(), prepared.records, prepared.items
        )
        if changes:
            raise changed_inputs(folder, changes)
    return prepared


def _test_only_records(
    study: StudyFile, folder: Folder, questions: QuestionSet, bound: bool
) -> dict[str, ItemRecord]:
    for block in study.starts.values():
        check_metadata(block.metadata, questions.items)
    if not bound:
        questions.grouping.require_stated()
    stored: Mapping[str, ItemRecord] = {}
    if bound:
        stored = stored_or_rebuilt(folder, item_records(questions, None, questions.grouping.joined))
    records = item_records(questions, None, questions.joined_as_in(stored))
    changes = item_changes(stored, records, questions.by_id) if bound else []
    # A record of the source that is lost is written again with the items.
    known = bound and not is_torn(folder.path / "data.json")
    if known and set(TransferFolder(folder).source().keep_in_place) != set(study.data.keep_in_place):
        changes.append("data.keep_in_place has changed")
    if changes:
        raise changed_inputs(folder, changes)
    return records


def _check_against(dropped: GridCell, path: Path, studies: Mapping[GridCell, Prepared]) -> None:
    """Raise an InputError unless the new cells agree with a dropped one, since both will be reported."""
    folder = dropped.folder(path)
    stored, items = folder.record(), folder.items()
    for cell, study in ((cell, study) for cell, study in studies.items() if not study.bound):
        given = study.record.settings
        own = {"split": None} | ({} if cell.data == dropped.data else {"data": given["data"]})
        if cell.answerer != dropped.answerer:
            own |= {key: given.get(key, {}) for key in ("answerer", "prices", "token_prices")}
        changes = differences(replace(stored, settings=stored.settings | own), study.record)[0]
        if replace(cell, answerer="") == replace(dropped, answerer=""):
            changes += item_changes(items, study.records, study.items)
        if changes:
            raise changed_inputs(Folder(path), changes)
