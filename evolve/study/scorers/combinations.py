"""Selecting a pipeline: its finalists, its last fit on the pool and the holdout, and its readings' values."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from math import hypot

import numpy as np

from evolve.evaluation.outcomes import Outcomes
from evolve.records.events import Ablation, Candidate, Combination, ReadingValue
from evolve.stats.logit import Sample, Term, fit
from evolve.stats.stepwise import Logit, cross_validated, out_of_fold, stepwise
from evolve.stats.totals import Floats
from evolve.study.context import RunContext
from evolve.study.scorers.pool import RunReadings, origins, readings_of
from evolve.study.selection import Chosen, Scorings

# Beside the whole combination, the best ones of this many readings go to the holdout, for the cost curve.
_CHEAPER = (3, 2, 1)


async def choose_combination(scorings: Scorings, wave: int, left_out: Collection[int]) -> Chosen:
    """Return the combination of a wave, fitted again with the holdout, unless the start is as good."""
    run, study, history = scorings.run, scorings.study, scorings.run.history
    start, whole = history.candidates[0], history.waves[wave].combined
    if whole is None:
        return Chosen(start, "nothing was proposed")
    depth, generations = len(whole.outcomes), wave * run.config.search.islands
    pool = RunReadings(run, study, [*study.cases.spread_pool[:depth], *study.cases.part("holdout")])
    every, ask = origins(history.candidates[: 1 + generations]), study.models.client("answerer", run.log).ask
    own = {reading: every[reading] for n, reading in enumerate(readings_of(whole)) if n not in left_out}
    await pool.restore(own, [depth] * len(own), start, ask)
    if left_out:
        whole = pool.candidate(sample := pool.sample(depth), cross_validated(sample, pool.allowed(depth)))

    def numbered(candidate: Candidate) -> Candidate:
        # Generation 0 means the start, so another use of its readings counts as the last generation.
        return candidate if candidate.generation else replace(candidate, generation=generations, parent=0)

    entrants = [numbered(each) for each in _finalists(pool, whole, depth) if each.hash != start.hash]
    for entrant in entrants:
        _commit(run, Combination(wave, entrant))
    holdout = await scorings.holdout([start, *entrants])
    await pool.deepen(dict.fromkeys(range(len(own)), len(pool.table.cases)), ask)
    run.log.sync()
    # A finalist that overflows the context on a holdout item drops out.
    usable = (e for e in entrants if e.hash in holdout and pool.errors.keys().isdisjoint(readings_of(e)))
    if (finalist := next(usable, None)) is None:
        return Chosen(start, "no other way of asking added anything")

    sample = pool.sample(len(pool.table.cases))
    allowed = replace(pool.allowed(len(sample)), readings=pool.numbers(finalist))
    model = cross_validated(sample, allowed)
    refit = replace(numbered(pool.candidate(sample, model)), outcomes=finalist.outcomes)
    if refit.hash not in history.ablations:
        # Only its own calls are counted, so that the event is the same whichever budget comes to it first.
        client = run.answerer(study.models)
        await pool.costs_on(study.cases.part("holdout"), readings_of(refit), client.ask)
        values, together = _values(pool, sample, model, depth)
        run.commit(Ablation(refit.hash or "", values, client.usage, together=together), client)
    trained = sample if model.has_traits else sample.without_traits()
    right = sample.is_right(out_of_fold(trained, lambda part: stepwise(part, allowed))).tolist()
    lead, error = _lead(pool, right, (*start.outcomes, *holdout[start.hash or ""]))
    # Readings that were added to the start must earn their cost, since luck helped to choose them. But where
    # another reading has done better than the start's, the start has no claim to the benefit of the doubt.
    needed = error if readings_of(refit)[0] in readings_of(start) else -error
    if refit.hash == start.hash or lead <= needed:
        return Chosen(start, "no combination did well enough against the start, in cross-validation")
    winner = next((entrant for entrant in entrants if entrant.hash == refit.hash), refit)
    _commit(run, Combination(wave, winner, finalist.hash))
    return Chosen(winner, "the best combination, fitted again on the pool and the holdout")


def _finalists(pool: RunReadings, whole: Candidate, depth: int) -> list[Candidate]:
    """Return the whole combination, and then the best ones with fewer of its readings, the largest first."""
    sample, distinct = pool.sample(depth).without_traits(), {whole.hash: whole}
    for size in (size for size in _CHEAPER if size < len(pool.depths)):
        cheaper = pool.candidate(sample, stepwise(sample, replace(pool.allowed(depth), most=size)))
        distinct.setdefault(cheaper.hash, cheaper)
    return list(distinct.values())


def _commit(run: RunContext, combination: Combination) -> None:
    """Add a combination to the journal, unless it is there as a finalist or from before a resume."""
    if (combination.wave, combination.candidate.hash) not in run.history.combinations:
        run.sink.add(combination)


def _lead(pool: RunReadings, right: list[bool], start: Outcomes) -> tuple[int, float]:
    """Return how many more items are right than under the start, and the standard error over groups."""
    before, leads = {outcome.id: outcome.correct for outcome in start if not outcome.refused}, Counter[str]()
    for case, now in zip(pool.table.cases, right, strict=True):
        leads[case.item.group] += now - before.get(case.item.id, now)
    return leads.total(), hypot(*leads.values())


def _values(
    readings: RunReadings, sample: Sample, model: Logit, depth: int
) -> tuple[tuple[ReadingValue, ...], float | None]:
    """Return what each reading is worth on the holdout, and the accuracy of several together."""
    pool, holdout = sample.on(slice(depth)), sample.on(slice(depth, None))

    def accuracy(terms: list[Term], weights: Floats) -> float:
        return float(holdout.is_right(holdout.logprobs(terms, weights)).mean())

    values = []
    for reading in model.readings:
        rest = [term for term in model.terms if term.reading != reading]
        without = accuracy(rest, fit(pool, rest)) if rest else None
        tokens = round(readings.table.tokens(readings.readings[reading], depth), 1)
        values.append(ReadingValue(tokens, accuracy([Term(reading)], np.ones(1)), without))
    terms = list(model.terms)
    return tuple(values), accuracy(terms, fit(pool, terms)) if len(values) > 1 else None
