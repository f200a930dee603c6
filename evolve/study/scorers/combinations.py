"""Selecting a pipeline: its finalists, its last fit on the pool and the holdout, and its readings' values."""

from dataclasses import replace

import numpy as np

from evolve.evaluation.outcomes import Outcomes
from evolve.records.events import Ablation, Candidate, Combination, ReadingValue
from evolve.stats.logit import Sample, Term, fit
from evolve.stats.stepwise import Logit, cross_validated, out_of_fold, stepwise
from evolve.study.scorers.pool import RunReadings, origins, readings_of
from evolve.study.selection import Chosen, Scorings
from evolve.study.stored_items import block_of

# Beside the whole combination, the best ones of this many readings go to the holdout, for the cost curve.
_CHEAPER = (1, 2, 3)


async def choose_combination(scorings: Scorings, wave: int) -> Chosen:
    """Return the combination of a wave, fitted again with the holdout, unless the start is as good."""
    run, study, history = scorings.run, scorings.study, scorings.run.history
    start, whole = history.candidates[0], history.waves[wave].combined
    if whole is None:
        return Chosen(start, "nothing was proposed")
    depth, client = len(whole.outcomes), run.answerer(study.models)
    pool = RunReadings(run, study, [*study.cases.spread_pool[:depth], *study.cases.part("holdout")])
    every = origins(history.candidates[: 1 + wave * run.config.search.islands])
    pool.origins = {reading: every[reading] for reading in readings_of(whole)}
    pool.depths = [0] * len(pool.origins)
    # The search has made these calls, so they are left out of the usage.
    logged = study.models.client("answerer", run.log).ask
    await pool.measure(start, logged)
    await pool.deepen(dict.fromkeys(range(len(pool.depths)), depth), logged)

    entrants = [each for each in _finalists(pool, whole, depth) if not _is_start(each, start)]
    for entrant in entrants:
        _commit(scorings, Combination(wave, entrant))
    holdout = await scorings.holdout([start, *entrants])
    await pool.deepen(dict.fromkeys(range(len(pool.depths)), len(pool.table.cases)), client.ask)
    # A finalist that overflows the context on a holdout item has no scoring, and drops out.
    usable = [
        e
        for e in entrants
        if e.hash in holdout and all(pool.depths[pool.readings.index(r)] for r in readings_of(e))
    ]
    if not usable:
        run.pending.remove(client)
        return Chosen(start, "no other way of asking added anything")

    finalist, sample = usable[0], pool.sample(len(pool.table.cases))
    allowed = replace(
        pool.allowed(len(sample)), readings=[pool.readings.index(r) for r in readings_of(finalist)]
    )
    model = cross_validated(sample, allowed)
    refit = replace(pool.candidate(sample, model), outcomes=finalist.outcomes)
    if refit.hash in history.ablations:
        run.pending.remove(client)
    else:
        run.commit(Ablation(refit.hash or "", _values(sample, model, depth, pool.unit), client.usage), client)
    trained = sample if model.has_traits else sample.without_traits()
    right = out_of_fold(trained, lambda part: stepwise(part, allowed)).argmax(0) == sample.gold
    if _is_start(refit, start) or _lead(pool, right, (*start.outcomes, *holdout[start.hash or ""])) <= 0:
        return Chosen(start, "no combination was right more often than the start, in cross-validation")
    if not refit.generation:
        # It weighs the start's own readings anew.
        refit = replace(refit, generation=wave * run.config.search.islands, parent=0)
    refit = next((each for each in entrants if each.hash == refit.hash), refit)
    _commit(scorings, Combination(wave, refit, None if refit in entrants else finalist.hash))
    return Chosen(refit, "the best combination, fitted again on the pool and the holdout")


def _finalists(pool: RunReadings, whole: Candidate, depth: int) -> list[Candidate]:
    """Return the whole combination, and then the best ones with fewer of its readings, the largest first."""
    sample = pool.sample(depth).without_traits()
    sizes = [size for size in reversed(_CHEAPER) if size < len(pool.depths)]
    cheaper = [
        pool.candidate(sample, stepwise(sample, replace(pool.allowed(depth), most=size))) for size in sizes
    ]
    distinct: dict[str | None, Candidate] = {}
    for candidate in (whole, *cheaper):
        distinct.setdefault(candidate.hash, candidate)
    return list(distinct.values())


def _is_start(candidate: Candidate, start: Candidate) -> bool:
    return block_of(candidate).unfitted() == block_of(start).unfitted() and len(readings_of(start)) == 1


def _commit(scorings: Scorings, combination: Combination) -> None:
    if (combination.wave, combination.candidate.hash) not in scorings.run.history.combinations:
        scorings.run.sink.add(combination)


def _lead(pool: RunReadings, right: np.ndarray, start: Outcomes) -> int:
    """Return how many more items are right than under the start, of those that it was scored on."""
    before = {outcome.id: outcome.correct for outcome in start if not outcome.refused}
    pairs = zip(pool.table.cases, right.tolist(), strict=True)
    return sum(now - before[case.item.id] for case, now in pairs if case.item.id in before)


def _values(sample: Sample, model: Logit, depth: int, unit: float) -> tuple[ReadingValue, ...]:
    """Return each reading's tokens, and the holdout accuracy of it alone and of the others without it."""
    pool, holdout = sample.on(slice(depth)), sample.on(slice(depth, None))

    def accuracy(terms: list[Term], weights: np.ndarray) -> float:
        answered = holdout.columns(terms).any((0, 1))
        return float(((holdout.logprobs(terms, weights).argmax(0) == holdout.gold) & answered).mean())

    values = []
    for reading in model.readings:
        rest = [term for term in model.terms if term.reading != reading]
        without = accuracy(rest, fit(pool, rest)) if rest else None
        tokens = round(float(holdout.costs[reading].mean() * unit), 1)
        values.append(ReadingValue(tokens, accuracy([Term(reading)], np.ones(1)), without))
    return tuple(values)
