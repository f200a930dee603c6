"""A dry run: about how many calls and tokens a study will take, what they cost, and how long."""

import asyncio
import logging
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from time import monotonic

from evolve.concurrency import gather, run_blocking
from evolve.data.images.prepare import ImageStore
from evolve.errors import EvolveError, InputError
from evolve.evaluation.evaluator import Evaluator, Trial
from evolve.evaluation.probabilities import require_probabilities
from evolve.evaluation.requirements import check_features, needs_features
from evolve.models.cache import CapReached
from evolve.models.calllog import CallLog
from evolve.models.http.capabilities import NoServer
from evolve.models.open import Models, Oracle, open_models
from evolve.models.prices import PICTURE_TOKENS, TokenPrices, Tokens, estimated_prompt
from evolve.models.types import Call, Reply
from evolve.records.events import Limit, Usage
from evolve.records.plan import TransferFolder
from evolve.rules.base import Block
from evolve.rules.pipeline import Pipeline
from evolve.rules.pipeline.reading import Reading
from evolve.study.checks.machine import has_pipeline
from evolve.study.context import RunContext
from evolve.study.images import image_store
from evolve.study.limit.account import Account, require_enough
from evolve.study.limit.estimates import CostModel, calls_about
from evolve.study.plan import PlanSource, load_plan
from evolve.study.prepare import Prepared
from evolve.study.prepare_plan import PreparedPlan, preflight_plan, prepare_plan
from evolve.study.revision import is_closed
from evolve.study.workload import calls_left, stored_runs, transfer_calls

log = logging.getLogger(__name__)
# The timing sample is this share of the study's calls, within these bounds, and lasts at most this long.
_SHARE, _FEWEST, _MOST, _SECONDS = 0.005, 4, 512, 20
# Seen in simulated searches of a pipeline: a call's prompt as a multiple of the start's, and the share of
# calls that think. Real chains of thought take about this many tokens.
_LONGER_PROMPT, _THINKING_SHARE, _CHAIN = 1.1, 0.1, 300
# About what one proposal takes.
_PROPOSAL = Tokens(1500, 0, 150)


@dataclass(frozen=True)
class CostEstimate:
    """The estimated cost of the work that a study still has to do."""

    runs: int
    calls: int
    # Assuming that every first attempt is valid.
    proposer_calls: int
    # None where the answerer could not be timed. The proposer's time is not included.
    seconds: float | None
    calls_per_second: float | None
    sample_calls: int
    # The smallest difference in the objective that the test part could detect.
    detectable: float
    simulated: bool
    # With the proposer's. Money is None unless the answerer and any proposer have prices in money.
    tokens: int
    money: float | None
    hours: float | None
    # Whether the limit covers the starts, but will stop the searches early. The figures are without a limit.
    limited: bool
    # The objective's name. Those of a grid's cells are separated by commas, if they differ.
    objective: str = "accuracy"


@dataclass(frozen=True)
class _Timing:
    usage: Usage = field(default_factory=Usage)
    calls_per_second: float | None = None
    simulated: bool = False
    # The strategy and the cases that were timed, if they all were.
    trial: Trial | None = None

    @property
    def calls(self) -> int:
        return self.usage.calls


def estimate_study(study: PlanSource, out: str | Path, *, reuse: str | Path | None = None) -> CostEstimate:
    """Check a study's inputs and estimate its cost. It times a small sample of calls and writes nothing.

    A grid's estimate includes its transfers, and times each answerer. With `reuse`, as for `run_study`, it
    still counts the calls that the other study's replies will answer.
    """
    prepared = prepare_plan(load_plan(study), out, reuse)
    detectable, closed = preflight_plan(prepared), is_closed(prepared, "run")
    runs: list[RunContext] = []
    timings: list[tuple[int, _Timing]] = []
    account, costs = None if closed else require_enough(prepared), []
    for answerer in [] if closed else prepared.plan.answerers:
        studies, calls = list(prepared.of_answerer(answerer).values()), _transfer_calls(prepared, answerer)
        for each in studies:
            runs += (own := stored_runs(each))
            calls += calls_left(own, each.cases)
        timing = run_blocking(_time_sample(studies[0], image_store(prepared), calls)) if calls else _Timing()
        timings.append((calls, timing))
        if calls:
            costs.append((studies[0].study.settings.answerer, _answer_tokens(studies[0], timing, calls)))
            if account and timing.trial:
                account.sampled[answerer] = _scale(studies[0], timing.trial, timing.usage, account.limit)
    too_small = _warn_of_limit(account) if account else False
    if any(each.record.reused for each in prepared.studies.values()):
        log.info("The estimate includes the calls that will be answered by reused replies, at no cost.")
    first, total = prepared.plan.first, sum(calls for calls, _ in timings)
    if total and any(isinstance(start, Pipeline) for start in first.starts.values()):
        log.info(
            "A pipeline's calls depend on what its search finds, and may be half or twice the estimate. "
            "Readings that think, show examples or ask a further model cost more than the timed sample."
        )
    times = [calls / t.calls_per_second if t.calls_per_second else None for calls, t in timings if calls]
    seconds = None if None in times else float(sum(filter(None, times)))
    waves = sum(max(0, run.config.waves - run.history.wave) for run in runs)
    proposer_calls = waves * first.search.islands if first.settings.proposer else 0
    if first.settings.proposer:
        costs.append((first.settings.proposer, Tokens(*(proposer_calls * each for each in _PROPOSAL))))
    moneys = [model.price.money(own) for model, own in costs if isinstance(model.price, TokenPrices)]
    tokens, money = (
        round(sum(sum(own) for _, own in costs)),
        sum(moneys) if len(moneys) == len(costs) else None,
    )
    usage = Usage(total, tokens, seconds=seconds or 0, money=money or 0)
    return CostEstimate(
        runs=sum(not run.finished for run in runs),
        calls=total,
        proposer_calls=proposer_calls,
        seconds=seconds,
        calls_per_second=total / seconds if seconds else None,
        sample_calls=sum(timing.calls for _, timing in timings),
        detectable=detectable,
        simulated=any(t.simulated for _, t in timings)
        or any(s.record.simulated for s in prepared.studies.values()),
        tokens=tokens,
        money=money if costs else None,
        hours=seconds and seconds / 3600,
        limited=bool(account and not too_small and account.limit.of(usage) > account.limit.amount),
        objective=", ".join(dict.fromkeys(each.record.objective.name for each in prepared.studies.values())),
    )


def _answer_tokens(prepared: Prepared, timing: _Timing, calls: int) -> Tokens:
    """Return about how many tokens an answerer's calls take."""
    prompt, generated = _per_call(prepared, timing)
    study = prepared.study
    if has_pipeline(study) and max(study.settings.budgets):
        prompt *= _LONGER_PROMPT
        generated += _THINKING_SHARE * min(_CHAIN, study.search.space.think_tokens)
    return Tokens(calls * prompt, 0, calls * generated)


def _per_call(prepared: Prepared, timing: _Timing) -> tuple[float, float]:
    """Return the prompt and generated tokens of one of the first start's calls."""
    if (usage := timing.usage).prompt_tokens:
        return usage.prompt_tokens / usage.calls, usage.completion_tokens / usage.calls
    log.info("The tokens were not measured, so an image is taken to have %d.", PICTURE_TOKENS)
    start = next(iter(prepared.study.starts.values()))
    planned = run_blocking(gather(calls_about(start, case) for case in prepared.cases.mini(_MOST)))
    return fmean([estimated_prompt(call) for own in planned for call in own] or [0]), 1


def _scale(prepared: Prepared, trial: Trial, usage: Usage, limit: Limit) -> float:
    """Return what a sample has cost, as a multiple of its estimate."""
    estimate = run_blocking(CostModel(limit, prepared.study.models).of_start(trial.block, trial.cases))
    return limit.of(usage) / estimate


def _warn_of_limit(account: Account) -> bool:
    """Warn, and return True, if the samples show that the limit is too small. A run measures more items."""
    if too_small := account.falls_short:
        log.warning("%s", account.too_small("by the sample of calls"))
    return too_small


def _transfer_calls(grid: PreparedPlan, answerer: str) -> int:
    """Return about how many calls an answerer needs for the strategies of other cells."""
    runs = {cell: stored_runs(study) for cell, study in grid.studies.items()}
    finished = {cell for cell in runs if all(run.finished for run in runs[cell])}
    calls = 0.0
    for target in (cell for cell in grid.plan.every if cell.answerer == answerer):
        folder = TransferFolder(target.folder(grid.path))
        test = [grid.items[target][id_] for id_, item in grid.records[target].items() if item.part == "test"]
        # A cell's own runs score the starts. On test-only data, the first source does.
        start_is_known = target in grid.studies or folder.begun
        for source in (cell for cell in grid.record.sources(target) if cell in grid.studies):
            if not (source in finished and _all_scored(grid.studies[source], folder)):
                positions = grid.studies[source].record.positions
                calls += transfer_calls(runs[source], positions, test, start_is_known=start_is_known)
                start_is_known = True
    return round(calls)


def _all_scored(source: Prepared, target: TransferFolder) -> bool:
    """Whether a finished study's last selections have been scored in another cell, or cannot be."""
    done, record = {key for key, _ in target.scorings()} | set(target.obstacles()), source.record
    searched = (run.history for run in stored_runs(source) if not run.config.baseline)
    return all((last := run.at(max(record.budgets), record.limit)) and last.hash in done for run in searched)


async def _time_sample(prepared: Prepared, images: ImageStore, calls: int) -> _Timing:
    study, settings = prepared.study, prepared.study.settings
    oracle = Oracle(list(prepared.items.values()), images)

    async def try_open(role: str, consequence: str) -> Models | None:
        wanted = {role: study.models[role]}
        try:
            opening = open_models(wanted, max_calls=settings.max_calls, oracle=oracle, base=study.base)
            models = await stack.enter_async_context(opening)
        except EvolveError as error:
            # A login node may have no route to a server, or no GPU. A server's refusal holds on any node.
            if wanted[role].url and isinstance(error, InputError) and not isinstance(error, NoServer):
                raise
            log.warning("%s, and a real run on this node would stop here: %s", consequence, error)
            return None
        for start in filter(needs_features, study.starts.values()):
            check_features(start, {role: await models[role].features()})
        return models

    async with AsyncExitStack() as stack:
        # Other models are checked only if they are on a server, since weights are slow to load.
        for role, model in study.models.items():
            if model.url and model != settings.answerer:
                await try_open(
                    role, f"The {role} is not checked" if role == "proposer" else f"{role} is not checked"
                )
        if settings.answerer.serve and not settings.answerer.url:
            log.warning("No time is given for %s: a dry run starts no server.", settings.answerer.model)
            return _Timing()
        models = await try_open("answerer", "No time is given")
        return await _time_calls(prepared, models, images, calls) if models else _Timing()


async def _time_calls(prepared: Prepared, models: Models, images: ImageStore, calls: int) -> _Timing:
    cases = prepared.cases.mini(min(_MOST, max(_FEWEST, round(_SHARE * calls))))
    start = _for_timing(next(iter(prepared.study.starts.values())))
    client = models.client("answerer", CallLog())
    await gather(images.pictures(case.item) for case in cases)
    began = last_reply = monotonic()

    async def ask(call: Call) -> Reply:
        nonlocal last_reply
        reply = await client.ask(call)
        last_reply = monotonic()
        return reply

    async def sample() -> Trial:
        evaluator = Evaluator(images.pictures)
        if prepared.record.objective.name == "auc":
            await require_probabilities(next(iter(prepared.study.starts)), start, cases, evaluator, ask)
        await evaluator.evaluate_one(trial := Trial(await evaluator.fit(start, cases, ask), cases, ask))
        return trial

    whole = None
    with suppress(TimeoutError, CapReached):
        whole = await asyncio.wait_for(sample(), _SECONDS)
    rate = models.answered / (last_reply - began) if last_reply > began else None
    return _Timing(client.usage, rate, models.simulated, whole)


def _for_timing(start: Block) -> Block:
    """Return as much of a start as can run on the answerer alone, with too few items to give examples."""
    if not isinstance(start, Pipeline):
        return start
    readings = [reading.changed(examples=0) for reading in start.readings if reading.model is None]
    return start.with_structure(readings or [Reading()], "mean")
