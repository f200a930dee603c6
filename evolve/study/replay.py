"""Executing a study again from its logs, and comparing each event with the journal."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import orjson

from evolve.concurrency import run_blocking
from evolve.data.source import DataSource, as_source
from evolve.data.split.manifest import PARTS, read_split
from evolve.errors import ContextOverflow, InputError, RunError
from evolve.evaluation.evaluator import Evaluator
from evolve.evaluation.refusals import RefusedItems
from evolve.models.cache import MissingReply
from evolve.models.calllog import CallLog
from evolve.models.open import open_models
from evolve.records.events import Ablation, Event, Scoring, Wave
from evolve.records.folder import Study, open_study
from evolve.records.journal import Run
from evolve.records.jsonl import refuse_newer
from evolve.records.plan import StoredPlan, is_grid, open_plan
from evolve.rules.registry import RulePaths
from evolve.study.cases import SplitCases
from evolve.study.context import RunContext, StudyContext
from evolve.study.grid.replay import moved_data, replay_grid
from evolve.study.inputs import QuestionSets
from evolve.study.loop import search, selector_for
from evolve.study.prepare import item_changes, item_records
from evolve.study.results import results_of
from evolve.study.rule_files import use_stored_rules
from evolve.study.run_config import StoredSettings, run_config
from evolve.study.selection import Selector
from evolve.study.steps import block_of
from evolve.study.stored_items import stored_items, stored_pictures

log = logging.getLogger(__name__)


class Divergence(RunError):
    """Running a study again gave an event that differs from the stored one."""

    def __init__(self, message: str, where: str = "") -> None:
        super().__init__(message)
        self.where = where


class LostReply(Divergence):
    """Running a study again needed a reply that its call log lacks."""


@dataclass(frozen=True)
class Replay:
    """How much of a study a replay confirmed. A divergence raises RunError instead."""

    runs: int
    waves: int
    results: int
    # False where the data was not at hand, and only the items stored with the study were used.
    data_checked: bool
    simulated: bool
    identical: bool = True


def replay_study(
    folder: str | Path, *, data: DataSource | str | Path | None = None, rules: RulePaths = ()
) -> Replay:
    """Execute a stored study again with no model, and confirm it or raise RunError at the first divergence.

    `data` says where the question set is now, if it has moved. For a grid with several, it is text of the
    form `NAME=PATH,NAME=PATH`. `rules` names the Python files of the study's own rules, which are not run
    otherwise.
    """
    sets = QuestionSets()
    if not is_grid(folder):
        study = open_study(folder)
        use_stored_rules([study], rules)
        return _replay(study, data, sets)
    grid, replays = open_plan(folder), []
    use_stored_rules(grid.studies.values(), rules)
    moved = moved_data(grid.record, data)
    for cell, study in grid.studies.items():
        log.info("Replaying %s.", cell.name)
        try:
            replays.append(_replay(study, moved.get(cell.data), sets))
        except (Divergence, InputError) as error:
            raise type(error)(f"{cell.name}: {error}") from None
    checked = replay_grid(grid, moved, sets) and all(replay.data_checked for replay in replays)
    runs, waves, results = (sum(getattr(r, key) for r in replays) for key in ("runs", "waves", "results"))
    return Replay(runs, waves, results, checked, grid.simulated)


def _replay(study: Study, data: DataSource | str | Path | None, sets: QuestionSets) -> Replay:
    data_checked = _check_inputs(study, data, sets)
    begun = [run for run in study.runs if run.waves]
    run_blocking(_replay_runs(study, begun))
    _check_results(study)
    waves, results = sum(r.wave for r in study.runs), sum(len(r.selections) for r in study.runs)
    return Replay(len(begun), waves, results, data_checked, study.record.simulated)


async def _replay_runs(study: Study, runs: list[Run]) -> None:
    async with offline_context(study) as context:
        for run in runs:
            calls = CallLog(study.folder.run_dir(run.strategy, run.seed) / "calls.jsonl")
            config = run_config(study.record, run.strategy, run.seed)
            try:
                await replay_run(RunContext(config, run, run, calls), context)
            except Divergence as divergence:
                raise Divergence(_explained(divergence, calls)) from None
            log.info("%s is confirmed.", run.name)


def _explained(divergence: Divergence, calls: CallLog) -> str:
    if calls.unrepaired and not calls.damaged:
        return calls.unrepaired
    if calls.damaged or isinstance(divergence, LostReply):
        return (
            f"{divergence} The call log {calls.loss or 'may have been cut short'}. Restore it from a copy, "
            "or repeat the `evolve run` command, which asks the model again."
        )
    return str(divergence)


@asynccontextmanager
async def offline_context(study: Study) -> AsyncIterator[StudyContext]:
    """Open a stored study with neither its data nor its models. Only logged calls can be answered."""
    stored = StoredSettings.of(study.record)
    items = stored_items(study.items.values(), study.record.data_source)
    async with open_models(stored.by_role, offline=True) as models:
        evaluator = Evaluator(
            stored_pictures(study.record), items, RefusedItems(known=study.folder.refused())
        )
        cases = SplitCases(items, study.items, study.record.positions)
        yield StudyContext(cases, evaluator, models, stored.features)


class _Comparer:
    """An event sink that raises Divergence unless each event equals the stored one."""

    def __init__(self, stored: Run) -> None:
        self.stored, self.history = stored, Run(stored.strategy, stored.seed)

    def add(self, event: Event) -> None:
        stored: Event | None
        if isinstance(event, Wave):
            where, stored = f"wave {event.number}", _with_parsed_blocks(self.stored.waves[event.number])
        elif isinstance(event, Ablation):
            where, stored = f"the readings of {event.hash}", self.stored.ablations.get(event.hash)
        elif isinstance(event, Scoring) and event.blind:
            where, stored = f"the scoring of {event.hash} without images", self.stored.blind.get(event.hash)
        elif isinstance(event, Scoring):
            where = f"the {event.part} scoring of {event.hash}"
            stored = self.stored.scorings.get((event.hash, event.part, event.positions))
        else:
            where, stored = f"the selection at budget {event.budget}", self.stored.selections[event.budget]
        if stored != event:
            raise Divergence(f"{self.history.name} diverges at {where}{_difference(stored, event)}.", where)
        self.history.add(event)


def _with_parsed_blocks(wave: Wave) -> Wave:
    """Return a stored wave with the defaults of any keys that its rule has gained since it was stored."""
    candidates = [replace(c, block=block_of(c).plain()) if c.block else c for c in wave.candidates]
    return replace(wave, candidates=tuple(candidates))


async def replay_run(stored: RunContext, study: StudyContext) -> None:
    """Compute every event of a run again, and raise Divergence at the first that differs."""
    if not stored.history.waves:
        return
    comparer = _Comparer(stored.history)
    run, history = replace(stored, history=comparer.history, sink=comparer, pending=[]), comparer.history
    try:
        await search(run, study, stored.history.wave)
        selector = selector_for(run, study)
        for budget in sorted(stored.history.selections):
            await selector.score_fully(history.candidates[0])
            await selector.select(budget)
        await _replay_unselected(selector, stored.history)
    except (MissingReply, ContextOverflow) as error:
        searching = len(history.waves) < len(stored.history.waves)
        where = f"wave {len(history.waves)}" if searching else "the holdout or test"
        kind = LostReply if isinstance(error, MissingReply) else Divergence
        raise kind(f"{history.name} diverges at {where}: {error}.", where) from None


async def _replay_unselected(selector: Selector, stored: Run) -> None:
    """Compute the scorings of an unfinished run on which no selection rests yet."""
    candidates = {candidate.hash: candidate for candidate in reversed(selector.run.history.candidates)}
    for hash_, part, positions in stored.scorings:
        await selector.score([candidates[hash_]], part, [positions])
    for hash_ in stored.blind:
        await Selector.score_fully(selector, candidates[hash_])
    for hash_ in stored.ablations:
        await selector.score_fully(candidates[hash_])


def _difference(stored: Any, replayed: Any, path: str = "") -> str:
    """Return a phrase that says where two unequal values first differ."""
    pairs = []
    if is_dataclass(stored) and type(stored) is type(replayed):
        names = [field.name for field in fields(stored) if field.compare]
        pairs = [(getattr(stored, name), getattr(replayed, name), f"{path}.{name}") for name in names]
    elif isinstance(stored, dict) and isinstance(replayed, dict):
        pairs = [(stored.get(key), replayed.get(key), f"{path}.{key}") for key in {**stored, **replayed}]
    elif isinstance(stored, tuple | list) and isinstance(replayed, tuple | list):
        both = enumerate(zip(stored, replayed, strict=False))
        pairs = [(a, b, f"{path}[{getattr(a, 'id', index)}]") for index, (a, b) in both]
    for old, new, deeper in pairs:
        if old != new:
            return _difference(old, new, deeper)
    return f", in {path.lstrip('.') or 'all of it'}: stored {stored!r:.200}, replayed {replayed!r:.200}"


def _check_inputs(study: Study, data: DataSource | str | Path | None, sets: QuestionSets) -> bool:
    """Raise InputError unless the data and split are the study's. Return whether the data was at hand."""
    folder = study.folder
    stored = study.record.data_source.resolved(folder.path.resolve())
    source = stored
    if data is not None:
        given = as_source(data)
        source = stored.model_copy(update={key: getattr(given, key) for key in given.model_fields_set})
    elif not Path(stored.path).exists():
        log.warning(
            "The data (%s) is not on this disk, so the items stored with the study are used instead. "
            "Give --data to check it too.",
            stored.path,
        )
        _check_split(study)
        return False
    questions = sets.read(source)
    split = read_split(folder.split_file, questions.items)
    if changes := item_changes(study.items, item_records(questions, split), questions.by_id):
        raise InputError(
            f"{source.path} is not what the study ran on: {'; '.join(changes)}. Give --data the original."
        )
    return True


def _check_split(study: Study) -> None:
    items = list(stored_items(study.items.values(), study.record.data_source).values())
    split = read_split(study.folder.split_file, items, used_only=True)
    part_of = {id_: part for part in PARTS for id_ in split.part(part)}
    if moved := [id_ for id_, record in study.items.items() if part_of.get(id_) != record.part]:
        raise InputError(
            f"{study.folder.split_file} has item {moved[0]!r} in another part than the study had."
        )


def _check_results(study: Study) -> None:
    path = study.folder.path / "results.json"
    if not path.exists():
        return
    refuse_newer(path, "results")
    try:
        stored = orjson.loads(path.read_bytes())["runs"]
        rows = results_of(StoredPlan.of(study))["runs"]
        replayed = {(row["strategy"], row["seed"], row["budget"]): row for row in rows}
        # The file may be older than the journals, and from a release with fewer keys.
        for row in stored:
            name = row["strategy"], row["seed"], row["budget"]
            again = {key: replayed.get(name, {}).get(key) for key in row}
            if row != again:
                raise Divergence(
                    f"{path} diverges at {name[0]}/seed-{name[1]}, budget {name[2]}{_difference(row, again)}."
                )
    except (ValueError, KeyError, TypeError):
        raise Divergence(f"{path} is damaged. `evolve run` writes it again.") from None
