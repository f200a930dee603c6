"""Estimating how many answerer calls the runs of a study still need."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from statistics import fmean

from evolve.data.items import Item
from evolve.errors import RunError
from evolve.evaluation.cases import Case, present
from evolve.evaluation.evaluator import blank_question
from evolve.models.calllog import CallLog
from evolve.records.events import Positions
from evolve.records.journal import Run, earlier_waves
from evolve.rules.pipeline import Pipeline
from evolve.rules.pipeline.traits import count_forms
from evolve.search.allocation import DepthSchedule
from evolve.search.race import expected_items
from evolve.study.blind import has_images
from evolve.study.cases import SplitCases
from evolve.study.context import RunContext
from evolve.study.curve import CURVE_SHARE
from evolve.study.prepare import Prepared
from evolve.study.run_config import run_config

# Shares seen in simulated searches: of milestones that find a new best, of finalists that are new
# to the holdout, and of budgets whose winner is new to the test.
_NEW_BEST, _NEW_FINALIST, _NEW_WINNER = 0.6, 0.8, 0.5
# The share of the budget curve's earlier leaders that need calls of their own.
_NEW_LEADER = 0.3
# The baselines share most of their calls with each other and with the start of a pipeline.
_NEW_IN_BASELINE = 0.3
# The holdout, and the test part under each of the two positions.
_START_SCORINGS = 3
# For pipelines: about how many new readings a winner has, and the share of a later seed's calls that the
# first seed has not made. Every seed tries the same structures first.
_WINNER_READINGS, _NEW_IN_LATER_SEED = 3, 0.2


def stored_runs(prepared: Prepared, names: Iterable[tuple[str, int]] | None = None) -> list[RunContext]:
    """Return a study's runs as they are now, by default all, without locking any or opening its log."""
    runs = []
    for strategy, seed in prepared.study.runs if names is None else names:
        history = Run(strategy, seed)
        # A damaged journal is rebuilt when its run is opened, so that run has work left.
        with suppress(RunError):
            history = prepared.folder.run(strategy, seed) if prepared.bound else history
        config = run_config(prepared.record, strategy, seed, prepared.study.settings.budgets)
        runs.append(RunContext(config, history, history, CallLog()))
    return runs


def calls_left(runs: Sequence[RunContext], cases: SplitCases) -> int:
    # The seeds of a strategy share the start's calls, so only its first run pays for them.
    firsts = {run.config.strategy: run for run in reversed(runs)}
    return round(
        sum(_left(run, cases, firsts[run.config.strategy] is run) for run in runs if not run.finished)
    )


def transfer_calls(
    runs: Sequence[RunContext], positions: Positions, test: Sequence[Item], *, start_is_known: bool
) -> float:
    """Return about how many calls it takes to score some runs' starts and selections on other items."""
    cases, calls = present(test, "published"), 0.0
    for strategy, seeds in Counter(run.config.strategy for run in runs if not run.config.baseline).items():
        config = next(run.config for run in runs if run.config.strategy == strategy)
        per_item = fmean(config.start.calls_per_item(len(item.options), len(item.images)) for item in test)
        per_winner = per_item
        if isinstance(config.start, Pipeline):
            per_winner = min(_WINNER_READINGS * _new_reading_calls(cases), config.search.max_cost * per_item)
        calls += per_item * (not start_is_known) + _NEW_WINNER * seeds * (config.waves > 0) * per_winner
    return calls * len(test) * len({positions, "balanced"})


def _left(run: RunContext, cases: SplitCases, pays_for_start: bool) -> float:
    config, history, search = run.config, run.history, run.config.search
    mini = cases.mini(search.mini)
    pool, holdout, test = len(cases.part("pool")), len(cases.part("holdout")), len(cases.part("test"))
    per_item = fmean(config.start.calls_per_item(len(case.order), len(case.item.images)) for case in mini)
    wave_items = expected_items(search, len(mini))
    if search.milestone_every:
        wave_items += (pool - len(mini)) * _NEW_BEST * min(1, search.islands / search.milestone_every)
    measured = [wave.answerer.calls for wave in history.waves[1:]]
    per_candidate = per_winner = per_item
    own_share = 1.0
    if isinstance(config.start, Pipeline):
        groups = len({item.group for item in cases.pool_items.values()})
        schedule = DepthSchedule(
            search, pool, groups, count_forms([blank_question(config.start, case) for case in mini])
        )
        # On a small pool, a wave's readings run out of items before its allowance is spent.
        wave_items = min(search.islands * schedule.first + schedule.allowance, search.islands * pool)
        per_candidate = _new_reading_calls(mini)
        per_winner = min(_WINNER_READINGS * per_candidate, search.max_cost * per_item)
        own_share = 1.0 if pays_for_start else _NEW_IN_LATER_SEED
    per_wave = fmean(measured) if len(measured) > 2 else wave_items * per_candidate
    # The start on the mini, and each winner on the test part, are also scored without images.
    blind = has_images(mini) and not config.baseline
    # The test part is scored under both positions.
    test *= 2 + blind
    scored = [hash_ for hash_, _, _ in history.scorings if hash_ == history.waves[0].candidates[0].hash]
    start_is_scored = len(scored) >= _START_SCORINGS
    start = (0 if history.waves else len(mini) * (1 + blind)) + (0 if start_is_scored else holdout + test)
    ends = [w for b in config.budgets if (w := config.budget.wave(b)) > 0 and b not in history.selections]
    per_budget = search.finalists * _NEW_FINALIST * holdout + _NEW_WINNER * test
    searching = max(0, config.waves - history.wave) * per_wave + len(ends) * per_budget * per_winner
    # Under a limit, the budget curve uses only logged replies.
    if not config.limit:
        once = len(cases.part("test"))
        tested = test * (per_item + per_winner)
        searching += sum(_curve_calls(end, once * per_candidate, end * per_wave + tested) for end in ends)
    per_item *= _NEW_IN_BASELINE if config.baseline else 1
    left = start * pays_for_start * per_item + own_share * searching
    return max(0.0, left - sum(len(client.keys) for client in run.pending))


def _curve_calls(wave: int, per_leader: float, spent: float) -> float:
    """Return about how many calls the earlier leaders of a selection add, within their share of `spent`."""
    return per_leader * min(_NEW_LEADER * len(earlier_waves(wave)), CURVE_SHARE * spent // per_leader)


def _new_reading_calls(mini: Sequence[Case]) -> float:
    """Return about how many calls a proposed reading makes for an item. Known readings make none.

    Most make one. Others make one for each option, view, frame or chain of thought.
    """
    return fmean(1 + (len(case.order) + len(case.item.images)) / 3.5 for case in mini)
