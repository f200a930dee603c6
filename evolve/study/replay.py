"""`replay_study`: confirming a stored study from its logs, with no model."""

import logging
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass
from pathlib import Path

import orjson

from evolve.concurrency import run_blocking
from evolve.data.source import DataSource, as_source
from evolve.data.split.joins import without
from evolve.data.split.manifest import PARTS, Split, read_split
from evolve.errors import InputError, RunError
from evolve.models.calllog import CallLog
from evolve.records.folder import Folder, ItemRecord, Study, StudyRecord
from evolve.records.jsonl import read_json, refuse_newer
from evolve.records.plan import GridCell, GridRecord, StoredPlan, open_plan
from evolve.records.upgrade import REVISION
from evolve.rules.registry import RulePaths
from evolve.study.context import RunContext
from evolve.study.divergence import Divergence, LostReply
from evolve.study.inputs import QuestionSets
from evolve.study.prepare import item_changes, item_records
from evolve.study.repeat import offline_context, repeat_search
from evolve.study.results import results_of
from evolve.study.rule_files import use_stored_rules
from evolve.study.run_config import run_config
from evolve.study.stored_items import stored_items
from evolve.study.verify import CellItems, cell_items, offline_rescorer, run_scorings, transfer_scorings

log = logging.getLogger(__name__)
# The keys that identify a row in each list of `results.json`.
_ROW_KEYS = {
    "runs": ("data", "answerer", "split", "fold", "strategy", "seed", "budget"),
    "gains": ("data", "answerer", "split", "strategy", "budget", "seeds"),
    "transfers": ("source", "target", "strategy", "budget", "seeds"),
}
# These depend on what else had finished when the file was written.
_LATER = ("holm", "verdict", "own_test", "obstacle")


@dataclass(frozen=True)
class Replay:
    """How much of a study a replay confirmed. A divergence raises RunError instead."""

    runs: int
    waves: int
    results: int
    # False where the data was not at hand, and only the items stored with the study were used.
    data_checked: bool
    simulated: bool
    # The holdout, test and transfer scorings that were made again from the logged replies.
    scorings: int
    # Whether the waves and selections were too. They cannot be once the search, or a rule, has changed.
    search_repeated: bool
    identical: bool = True


def replay_study(
    folder: str | Path, *, data: DataSource | str | Path | None = None, rules: RulePaths = ()
) -> Replay:
    """Verify a stored study's scores with no model, and repeat its search if that is of this revision.

    It raises RunError at the first divergence. `data` says where the question set is now, if it has moved.
    For a grid with several, it is text of the form `NAME=PATH,NAME=PATH`. `rules` names the Python files of
    the study's own rules, which are not run otherwise.
    """
    plan, sets = open_plan(folder), QuestionSets()
    use_stored_rules(plan.studies.values(), rules)
    moved, items = _moved_data(plan.record, data), cell_items(plan)
    checked, scorings = True, 0
    for cell in (*plan.record.cells, *plan.record.test_only):
        try:
            checked &= _check_inputs(plan, cell, moved.get(cell.data), sets)
            scorings += run_blocking(_replay_runs(cell, plan.studies[cell])) if cell in plan.studies else 0
        except (Divergence, InputError) as error:
            raise type(error)(cell.label(str(error), ": ")) from None
        scorings += run_blocking(_verify_transfers(plan, cell, items))
    _check_results(plan)
    runs = [run for study in plan.studies.values() for run in study.runs if run.waves]
    return Replay(
        runs=len(runs),
        waves=sum(run.wave for run in runs),
        results=sum(len(run.selections) for run in runs),
        data_checked=checked,
        simulated=plan.simulated,
        scorings=scorings,
        search_repeated=all(_can_repeat(study.record) for study in plan.studies.values()),
    )


def _can_repeat(record: StudyRecord) -> bool:
    """Whether the search would take the same course. Proposers are shown a key that a rule has gained."""
    stored = record.strategies.items()
    return record.revision == REVISION and all(
        run_config(record, n, 0).start.plain().keys() <= b.keys() for n, b in stored
    )


async def _replay_runs(cell: GridCell, study: Study) -> int:
    """Confirm each run of a study, and return the number of their scorings."""
    record, scorings_of, count = study.record, run_scorings(study), 0
    context = offline_context(study)
    for run in (run for run in study.runs if run.waves):
        calls = CallLog(study.folder.run_dir(run.strategy, run.seed) / "calls.jsonl")
        current = record.revision == REVISION
        if _can_repeat(record):
            stored = RunContext(run_config(record, run.strategy, run.seed), run, run, calls)
            await _explained(repeat_search(stored, context), calls, current)
        rescorer, scorings = offline_rescorer(record, calls, study.folder.refused()), scorings_of(run)
        await _explained(rescorer.verify(run.name, scorings), calls, current)
        count += len(scorings)
        log.info("%s is confirmed.", cell.label(run.name))
    return count


async def _verify_transfers(plan: StoredPlan, target: GridCell, items: CellItems) -> int:
    """Confirm the scorings of other cells' strategies in `target`, and return their number."""
    folder, name = plan.transfer_folder(target), f"The journal of transfers to {target.name}"
    if not folder.begun:
        return 0
    record, scorings = plan.answering_study(target).record, transfer_scorings(plan, target, items)
    unknown = folder.scorings().keys() - {(each.scoring.hash, each.scoring.positions) for each in scorings}
    # A search that began again after a refusal may have left scorings of its first winner, which are unused.
    if unknown and not any(study.folder.refused() for study in plan.studies.values()):
        raise Divergence(f"{name} diverges: no cell started from or selected the strategy {min(unknown)[0]}.")
    rescorer = offline_rescorer(record, CallLog(folder.calls), folder.cell.refused())
    await _explained(rescorer.verify(name, scorings), rescorer.log, record.revision == REVISION)
    log.info("The transfers to %s are confirmed.", target.name)
    return len(scorings)


async def _explained(replay: Awaitable[None], calls: CallLog, repairable: bool) -> None:
    """Await a replay, and add to its divergence what the call log has lost."""
    try:
        await replay
    except Divergence as divergence:
        if calls.unrepaired and not calls.damaged:
            raise Divergence(calls.unrepaired) from None
        if not (calls.damaged or isinstance(divergence, LostReply)):
            raise
        again = ", or repeat the `evolve run` command, which asks the model again" * repairable
        loss = calls.loss or "may have been cut short"
        raise Divergence(f"{divergence} The call log {loss}. Restore it from a copy{again}.") from None


def _moved_data(record: GridRecord, data: DataSource | str | Path | None) -> dict[str, DataSource]:
    """Return where data sets are now, by name. Where there are several, `data` is `NAME=PATH,NAME=PATH`."""
    if data is None:
        return {}
    names = list(dict.fromkeys(cell.data for cell in (*record.cells, *record.test_only)))
    pairs = [pair.partition("=") for pair in data.split(",")] if isinstance(data, str) else []
    if pairs and all(name.strip() in names and path for name, _, path in pairs):
        return {name.strip(): as_source(path.strip()) for name, _, path in pairs}
    if len(names) > 1:
        raise InputError(
            f"The grid has the data sets {', '.join(names)}. Say which have moved, as in "
            f"--data {names[0]}=PATH,{names[1]}=PATH."
        )
    return {names[0]: as_source(data)}


def _check_inputs(plan: StoredPlan, cell: GridCell, given: DataSource | None, sets: QuestionSets) -> bool:
    """Raise InputError unless the data and split are the cell's. Return whether the data was at hand."""
    folder, searched = cell.folder(plan.path), cell in plan.studies
    source = plan.data_source(cell).resolved(folder.path.resolve())
    records = plan.studies[cell].items if searched else folder.items()
    if given:
        source = source.model_copy(update={key: getattr(given, key) for key in given.model_fields_set})
    elif not Path(source.path).exists():
        log.warning(
            "The data (%s) is not on this disk, so the items stored with the study are used instead. "
            "Give --data to check it too.",
            source.path,
        )
        if searched:
            items = list(stored_items(records.values(), source).values())
            split = read_split(folder.split_file, items, used_only=True, joined=folder.record().joined)
            _check_parts(split, records, folder)
        return False
    questions = sets.read(source)
    if searched:
        split = without(
            read_split(folder.split_file, questions.items, source=source), folder.record().leaking
        )
        now = item_records(questions, split, folder.record().joined)
    else:
        now = item_records(questions, None, questions.joined_as_in(records))
    if changes := item_changes(records, now, questions.by_id):
        raise InputError(
            f"{source.path} is not what the study ran on: {'; '.join(changes)}. Give --data the original."
        )
    return True


def _check_parts(split: Split, records: Mapping[str, ItemRecord], folder: Folder) -> None:
    part_of = {id_: part for part in PARTS for id_ in split.part(part)}
    if moved := [id_ for id_, record in records.items() if part_of.get(id_) != record.part]:
        raise InputError(f"{folder.split_file} has item {moved[0]!r} in another part than the study had.")


def _check_results(plan: StoredPlan) -> None:
    """Compare each `results.json` with what the journals give."""
    cells = {study.folder.path: StoredPlan.of(study) for study in plan.studies.values()}
    for each in (cells | {plan.path: plan}).values():
        path = each.path / "results.json"
        if not path.exists():
            continue
        refuse_newer(path, "results")
        replayed = results_of(each)
        try:
            stored = read_json(path)
            for name in _ROW_KEYS.keys() & replayed:
                _check_rows(path, name, stored[name], replayed[name])
        except (ValueError, KeyError, TypeError, AttributeError):
            raise RunError(f"{path} is damaged. `evolve run` writes it again.") from None


def _check_rows(
    path: Path, name: str, stored: list[dict[str, object]], rows: list[dict[str, object]]
) -> None:
    def identity(row: Mapping[str, object]) -> bytes:
        return orjson.dumps([row.get(key) for key in _ROW_KEYS[name]])

    replayed = {identity(row): row for row in rows}
    for row in stored:
        # The file may be older than the journals, and so pool fewer seeds. It may also have fewer keys.
        again = replayed.get(identity(row), {} if name == "runs" else row)
        if wrong := [key for key in row if key not in _LATER and not _same(row[key], again.get(key))]:
            which = ", ".join(f"{key} {row[key]}" for key in _ROW_KEYS[name] if key in row)
            raise Divergence(
                f"{path} diverges in `{name}` at {which}, in {wrong[0]}: "
                f"stored {row[wrong[0]]!r:.200}, replayed {again.get(wrong[0])!r:.200}."
            )


def _same(a: object, b: object) -> bool:
    """Whether two values agree. An interval's last digits may depend on the version of a library."""
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(_same, a, b))
    return abs(a - b) < 1e-9 if isinstance(a, float) and isinstance(b, float) else a == b
