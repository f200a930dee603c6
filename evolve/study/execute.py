"""Bringing open runs to their last budget, concurrently and on one queue."""

from collections import ChainMap, Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

from evolve.concurrency import gather
from evolve.data.images.prepare import ImageStore
from evolve.diagnostics import sight_warnings
from evolve.errors import InputError, RunError
from evolve.evaluation.diagnostics import warn, warn_of_answers
from evolve.evaluation.evaluator import Evaluator
from evolve.evaluation.probabilities import require_probabilities
from evolve.evaluation.refusals import RefusedItems
from evolve.models.calllog import CallLog
from evolve.models.open import Models
from evolve.progress import Watcher, polling, with_progress
from evolve.records.fingerprints import add_fingerprints, read_fingerprints
from evolve.records.folder import StudyRecord
from evolve.records.journal import Journal, Run
from evolve.records.plan import GridCell
from evolve.records.scores import outcome_scores
from evolve.rules.base import Block
from evolve.rules.registry import parse_block
from evolve.study.checks.drift import check_drift
from evolve.study.checks.features import check_features_kept, record_features
from evolve.study.checks.largest import require_largest_fit
from evolve.study.checks.ratios import record_ratios
from evolve.study.context import RunContext, StudyContext
from evolve.study.images import required_cases
from evolve.study.limit.account import Account
from evolve.study.limit.run import LimitedRun
from evolve.study.limit.selections import Prospects
from evolve.study.limit.turns import Turns
from evolve.study.prepare import Prepared, note_models
from evolve.study.refusals import with_refusals
from evolve.study.repair import read_again, repair_log
from evolve.study.repeat import repeat_search
from evolve.study.run_config import StoredSettings, run_config
from evolve.study.searching import chooser_for, search_run
from evolve.study.selection import Selector
from evolve.study.serve import Served
from evolve.study.workload import calls_left

# A run gives up if its first waves, this many, hold no valid proposal.
_MAX_INVALID_WAVES = 4


class NoValidProposal(RunError):
    """Every proposal of a run was invalid. That run ends, and the others go on."""


@dataclass(frozen=True)
class Paying:
    """Where a cell's runs are paid for under a limit, and whether they stop once their starts are scored."""

    account: Account
    cell: GridCell
    starts_only: bool = False


async def check_same_models(
    studies: Sequence[Prepared], models: Models, images: ImageStore, has_replies: bool
) -> None:
    """Raise an InputError unless the models are those that the studies' logged replies came from."""
    for prepared in studies:
        # A lost feature also changes the replies, and is the more exact cause.
        await check_features_kept(prepared.folder, models)
        if await check_drift(_context(prepared, models, images), _starts(prepared.record)):
            break
    # Until a study has a reply, its server may still be corrected.
    begun = [prepared.folder for prepared in studies if has_replies or prepared.folder.begun]
    stored = dict(ChainMap(*(read_fingerprints(folder.path) for folder in begun)))
    found = await models.fingerprints(stored, (item for each in studies for item in each.items.values()))
    for prepared in studies:
        add_fingerprints(prepared.folder.path, found)


def _starts(record: StudyRecord) -> list[tuple[Block, int]]:
    """Return the strategies whose calls the logs should hold, each with the size of its mini."""
    configs = [run_config(record, strategy, 0) for strategy in record.strategies]
    starts = [(config.start, config.search.mini) for config in configs]
    for block in record.reused:
        # The other study may have had a rule that this one does not load.
        with suppress(InputError):
            starts.append((parse_block(block, "a reused strategy"), record.settings["search"]["mini"]))
    return starts


async def finish_runs(
    prepared: Prepared,
    served: Served,
    models: Models,
    runs: list[RunContext],
    images: ImageStore,
    progress: Watcher | None,
    paying: Paying | None = None,
) -> None:
    """Bring a study's open runs to their last budget, with models that are already open."""
    await record_features(prepared.folder, models, [run.config.start for run in runs])
    study = _context(prepared, models, images)
    note_models(prepared.folder, models)
    if not models.simulated:
        starts = {run.config.strategy: run.config.start for run in runs if not run.finished}
        cases = [case for case in required_cases(prepared) if case.item.id not in study.evaluator.refused]
        await require_largest_fit(starts, cases, images.pictures, models)
    await record_ratios(prepared, models, runs, images)
    if prepared.record.objective.name == "auc":
        # It has an evaluator of its own, so that the runs still find, and store, any item that is refused.
        apart = _context(prepared, models, images).evaluator
        for run in {run.config.strategy: run for run in runs if not run.history.waves}.values():
            ask, first = models.client("answerer", run.log).ask, study.cases.mini(run.config.search.mini)
            await require_probabilities(run.config.strategy, run.config.start, first, apart, ask)

    async def execute_all() -> None:
        left = [run for run in runs if not run.finished or run.log.damaged]
        if paying:
            await gather(_repair(run, study) for run in left)
            await _execute_limited(runs, study, paying)
        else:
            await gather(_execute(run, study) for run in left)

    async def work() -> None:
        journals = [cast(Journal, run.sink) for run in runs]
        try:
            async with models.confirming([run.log for run in runs], journals):
                interrupted = (run for run in runs if run.log.unread and not run.log.damaged)
                await gather(read_again(run.log, repeat_search(run, study)) for run in interrupted)
                await with_refusals(execute_all, runs, study.evaluator.refused, prepared.folder)
        finally:
            for run, journal in zip(runs, journals, strict=True):
                run.history = journal.run

    # Without the check, calls would wait out their patience for a server that will not come back.
    await with_progress(
        polling(images.reader.watching(work()), served.check),
        lambda: [run.progress(prepared.records) for run in runs],
        models,
        progress,
        lambda: calls_left(runs, study.cases),
    )


def _context(prepared: Prepared, models: Models, images: ImageStore) -> StudyContext:
    features = StoredSettings.of(prepared.folder.record()).features
    refused = RefusedItems(prepared.study.settings.max_refused, prepared.folder.refused())
    evaluator = Evaluator(images.pictures, prepared.items, refused, prepared.record.objective)
    return StudyContext(prepared.cases, evaluator, models, features)


async def _repair(run: RunContext, study: StudyContext) -> None:
    if run.log.damaged:
        await repair_log(run.history.name, run.log, repeat_search(run, study))


async def _execute(run: RunContext, study: StudyContext) -> None:
    """Search and select concurrently, so that the answerer has work while the proposer writes."""
    await _repair(run, study)
    selector, history = Selector(run, study, chooser_for(run)), run.history

    def on_wave() -> None:
        _check_start(run, study)
        if _may_select(run):
            selector.notify()

    with _failing(run):
        searching = search_run(run, study, lambda: run.config.budget.reached(history), on_wave)
        await gather([searching, selector.work()])


async def _execute_limited(runs: Sequence[RunContext], study: StudyContext, paying: Paying) -> None:
    """Score the starts and baselines, and let the searches take turns with what is then left."""
    account, cell = paying.account, paying.cell
    # The account outlives the answerer's turn, so it must not hold the replies.
    account.runs |= {(cell, r.config.strategy, r.config.seed): replace(r, log=CallLog()) for r in runs}
    left = sorted((run for run in runs if not run.finished), key=lambda run: run.config.baseline)
    limited = [LimitedRun(run, study, account, cell, partial(_check_start, run, study)) for run in left]
    for each in limited:
        await each.begin()
    if limited and account.falls_short:
        raise limited[0].too_small()
    for each in limited:
        await each.score_start()
    earlier = [Prospects(r, study, account.limit) for r in runs if r.finished and not r.config.baseline]
    searches = [each for each in limited if not each.context.finished]
    turns = Turns(account, cell, searches, [*earlier, *(each.prospects for each in searches)])
    while not paying.starts_only and (unfinished := turns.unfinished):
        with _failing(run := unfinished[0].context):
            # It raises if the run has no valid proposal.
            _may_select(run)
            await turns.take(unfinished[0])


def _may_select(run: RunContext) -> bool:
    """Whether a run has something to select from. It raises NoValidProposal if it should give up."""
    history, waves = run.history, run.config.waves
    valid = waves == 0 or any(child.status != "invalid" for child in history.candidates[1:])
    if not valid and history.wave >= min(waves, _MAX_INVALID_WAVES):
        raise NoValidProposal(_invalid_reasons(history))
    return valid


@contextmanager
def _failing(run: RunContext) -> Iterator[None]:
    try:
        yield
    except NoValidProposal as error:
        run.failure = str(error)


def _check_start(run: RunContext, study: StudyContext) -> None:
    """Warn about the start's answers now. The report would do so only after the calls are spent."""
    if run.config.strategy not in study.checked_starts and not run.config.baseline:
        study.checked_starts.add(run.config.strategy)
        name, first = f"The start of {run.config.strategy}", run.history.waves[0]
        outcomes = first.candidates[0].outcomes
        warn_of_answers(name, outcomes)
        scores = outcome_scores(outcomes, study.cases.pool_items, run.config.objective)
        warn(*sight_warnings(name, outcomes, first.blind, [*map(len, scores.options)], scores.class_weights))


def _invalid_reasons(run: Run) -> str:
    children = run.candidates[1:]
    reasons = Counter(f"{child.error:.200}" for child in children).most_common(3)
    return (
        f"{run.name}: all {len(children)} proposals were invalid, so there was nothing to score. "
        f"The commonest reasons: {'; '.join(f'({count}x) {reason}' for reason, count in reasons)} "
        "Use a stronger proposer, or leave `proposer` out for the built-in mutator, with a new --out folder."
    )
