"""Choosing a conditional logit's terms one at a time."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import inf

import numpy as np
from numpy.typing import NDArray

from evolve.stats.logit import INTERCEPT, Sample, Term, evidence, fit
from evolve.stats.totals import Floats

# The log-likelihood that a term must add. A weight for every item needs little, because the ridge makes a
# useless one nearly harmless. One for a trait is the best of many, and must add more than luck usually does.
SHARED_GAIN, TRAIT_GAIN = 0.8, 2.0
# The most terms that are chosen, beyond those that are given.
_MOST_TERMS = 16
# A cost may pass the cap by this much, which is the rounding of stored costs.
_COST_SLACK = 1e-4


@dataclass(frozen=True)
class Logit:
    """A fitted conditional logit. Its terms are in the order in which they were chosen."""

    terms: tuple[Term, ...]
    weights: Floats

    @property
    def reading_terms(self) -> list[Term]:
        return [term for term in self.terms if term.reading != INTERCEPT]

    @property
    def readings(self) -> list[int]:
        return list(dict.fromkeys(term.reading for term in self.reading_terms))

    @property
    def has_traits(self) -> bool:
        return any(term.trait for term in self.reading_terms)

    def logprobs(self, sample: Sample) -> Floats:
        return sample.logprobs(self.terms, self.weights)

    def runs(self, sample: Sample) -> Floats:
        """Return, by reading and item, 1 where the reading has a weight and so must be run."""
        runs = np.zeros((len(sample.features), len(sample)))
        for reading, trait in self.reading_terms:
            runs[reading] = np.maximum(runs[reading], sample.traits[trait])
        return runs


@dataclass(frozen=True)
class Allowed:
    """What stepwise selection may choose."""

    readings: Sequence[int]
    # These have a weight on every item from the beginning.
    given: Sequence[int] = ()
    # The readings that can answer any question. The model begins with one, so that it always has an answer.
    general: Collection[int] = ()
    # The most readings in all, and the most general ones that have a weight on every item.
    most: float = inf
    most_shared: float = inf
    # The log-likelihood that each unit of `Sample.costs` must earn, and the most of them for a mean item.
    price: float = 0.0
    max_cost: float = inf
    # The log-likelihood that a weight for every item must add.
    least_gain: float = SHARED_GAIN
    intercepts: bool = True


def stepwise(sample: Sample, allowed: Allowed) -> Logit:
    """Return the model that adding the best further term gives, for as long as one adds enough."""
    terms = sample.intercepts if allowed.intercepts else ()
    terms += tuple(map(Term, allowed.given or [_first_reading(sample.without_traits(), allowed, terms)]))
    model = Logit(terms, fit(sample, terms))
    while len(model.reading_terms) < len(allowed.given) + _MOST_TERMS:
        surplus = np.where(_is_open(sample, model, allowed), _surplus(sample, model, allowed), -inf)
        row, trait = divmod(_best(surplus), len(sample.traits))
        if surplus[row, trait] <= 0:
            break
        terms = (*model.terms, Term(allowed.readings[row], trait))
        model = Logit(terms, fit(sample, terms, model.weights.tolist()))
    return model


def _best(values: Floats) -> int:
    # Rounded, so that another machine's arithmetic chooses the same of two equal terms.
    return int(values.round(6).argmax())


def _first_reading(sample: Sample, allowed: Allowed, intercepts: Sequence[Term]) -> int:
    """Return the best reading that can answer any question: within the cap, or else the cheapest."""
    readings = [reading for reading in allowed.readings if reading in allowed.general] or [*allowed.readings]
    found, costs = evidence(sample, intercepts, fit(sample, intercepts), readings), sample.costs[readings]
    surplus = np.copysign(found.gain, found.weight)[:, 0] - allowed.price * costs @ sample.weights
    cap = max(allowed.max_cost + _COST_SLACK, costs.mean(1).min())
    return readings[_best(np.where(costs.mean(1) <= cap, surplus, -inf))]


def _surplus(sample: Sample, model: Logit, allowed: Allowed) -> Floats:
    """Return what each further term would add beyond what it must, by reading and trait."""
    readings = list(allowed.readings)
    found = evidence(sample, model.terms, model.weights, readings)
    # A negative weight on every item is nearly always luck, unless the reading is made for some questions.
    doubtful = np.isin(readings, list(allowed.general)) & (found.weight[:, 0] < 0)
    needed = np.full_like(found.gain, TRAIT_GAIN)
    needed[:, 0] = allowed.least_gain + TRAIT_GAIN * doubtful
    # Items count for as much in the cost as in the likelihood.
    added = (sample.costs * (1 - model.runs(sample)))[readings] * sample.weights @ sample.traits.T
    return found.gain - needed - allowed.price * added


def _is_open(sample: Sample, model: Logit, allowed: Allowed) -> NDArray[np.bool_]:
    """Return, by reading and trait, whether a term is new and within the limits."""
    readings, runs = list(allowed.readings), model.runs(sample)
    added = (sample.costs * (1 - runs))[readings] @ sample.traits.T
    room = (allowed.max_cost + _COST_SLACK) * len(sample) - (sample.costs * runs).sum()
    is_open = added <= max(room, 0)
    outside = ~np.isin(readings, model.readings)
    is_open[outside & (len(model.readings) >= allowed.most or sample.repeats(readings, model.readings))] = (
        False
    )
    if (
        sum(not trait and reading in allowed.general for reading, trait in model.reading_terms)
        >= allowed.most_shared
    ):
        is_open[np.isin(readings, list(allowed.general)), 0] = False
    for reading, trait in model.reading_terms:
        is_open[readings.index(reading), trait] = False
    return np.asarray(is_open)
