"""A dry run: how many calls a study will take, and about how long."""

import asyncio
import logging
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic

from evolve.data.images import ImageStore
from evolve.errors import EvolveError
from evolve.evaluation.scoring import Scorer
from evolve.models.blocking import run_blocking
from evolve.models.together import together
from evolve.records.calllog import CallLog
from evolve.records.calls import Call, Reply
from evolve.records.journal import Run
from evolve.study.advice import advise
from evolve.study.bench import Job
from evolve.study.freeze import Prepared, prepare
from evolve.study.plan import Parts, plan_of
from evolve.study.runner import start_models
from evolve.study.settings import StudyFile, load_study
from evolve.study.workload import calls_left

log = logging.getLogger(__name__)
# The timing sample: this share of the study's calls, within these bounds, for at most this long.
_SHARE, _FEWEST, _MOST, _SECONDS = 0.005, 4, 512, 20


@dataclass(frozen=True)
class Estimate:
    """Of what is still to do."""

    runs: int
    calls: int
    # If every first attempt is valid.
    proposer_calls: int
    # None where the answerer could not be timed. The proposer's time is not in it.
    seconds: float | None
    calls_per_second: float | None
    sample_calls: int
    # The smallest difference in accuracy that the test part could detect.
    detectable: float
    simulated: bool


def estimate_study(study: str | Path | StudyFile, out: str | Path) -> Estimate:
    """Check a study's inputs and estimate its cost. It times a small sample of calls and writes nothing."""
    prepared = prepare(load_study(study), out)
    study, folder = prepared.study, prepared.folder
    parts = Parts(prepared.items, prepared.records, prepared.record.positions)
    smallest = advise(prepared, parts)
    jobs = []
    for strategy, seed in study.runs:
        run = folder.run(strategy, seed) if prepared.bound else Run(strategy, seed)
        jobs.append(
            Job(plan_of(prepared.record, strategy, seed, study.settings.budgets), run, run, CallLog())
        )
    calls = calls_left(jobs, parts)
    waves = sum(max(0, job.plan.waves - job.run.wave) for job in jobs)
    sample, rate, simulated = run_blocking(_time(prepared, parts, calls)) if calls else (0, None, False)
    return Estimate(
        runs=sum(not job.finished for job in jobs),
        calls=calls,
        proposer_calls=waves * study.search.islands if study.settings.proposer else 0,
        seconds=calls / rate if rate else None if calls else 0.0,
        calls_per_second=rate,
        sample_calls=sample,
        detectable=smallest,
        simulated=simulated or prepared.record.simulated,
    )


async def _time(prepared: Prepared, parts: Parts, calls: int) -> tuple[int, float | None, bool]:
    study = prepared.study
    times: list[float] = []
    if study.settings.answerer.serve and not study.settings.answerer.url:
        log.warning("No time is given: a dry run starts no server.")
        return 0, None, False
    start, store = next(iter(study.starts.values())), ImageStore(study.settings.images)
    cases = parts.mini(min(_MOST, max(_FEWEST, round(_SHARE * calls))))
    if study.settings.proposer and not study.settings.proposer.url:
        # A proposer's server is quick to check. Its weights are not quick to load.
        study = replace(study, settings=study.settings.model_copy(update={"proposer": None}))

    async def timed(call: Call) -> Reply:
        reply = await answerer.complete(call)
        times.append(monotonic())
        return reply

    async with AsyncExitStack() as stack:
        try:
            answerer, _ = await start_models(study, list(prepared.items.values()), store, stack)
        except EvolveError as error:
            log.warning("No time is given, and a real run would stop here. %s", error)
            return 0, None, False
        await together(store.pictures(case.item) for case in cases)
        began = monotonic()
        with suppress(TimeoutError):
            await asyncio.wait_for(Scorer(store.pictures).score(start, cases, timed), _SECONDS)
        return len(times), len(times) / (times[-1] - began) if times else None, answerer.simulated
