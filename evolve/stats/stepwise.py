"""Choosing a conditional logit's terms one at a time, and cross-validating by group."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from evolve.stats.logit import Sample, Term, evidence, fit
from evolve.stats.totals import Floats

# The log-likelihood that a term must add. A weight for every item needs little, because the ridge makes a
# useless one nearly harmless. One for a trait is the best of many, and must add more than luck usually does.
SHARED_GAIN, TRAIT_GAIN = 0.8, 2.0
# Weights for traits are kept if they lead in cross-validation by this many standard errors.
TRAIT_LEAD_SE = 1.0
# With fewer groups than this, nothing can be cross-validated.
MIN_GROUPS = _FOLDS = 5
# A group's items of one form say no more than this many items of different groups.
GROUP_ITEMS = 4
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
    def readings(self) -> list[int]:
        return list(dict.fromkeys(term.reading for term in self.terms))

    @property
    def has_traits(self) -> bool:
        return any(term.trait for term in self.terms)

    def runs(self, sample: Sample) -> Floats:
        """Return, by reading and item, 1 where the reading has a weight and so must be run."""
        runs = np.zeros((len(sample.features), len(sample)))
        for reading, trait in self.terms:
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


def stepwise(sample: Sample, allowed: Allowed) -> Logit:
    """Return the model that adding the best further term gives, for as long as one adds enough."""
    terms = tuple(map(Term, allowed.given or [_first_reading(sample.without_traits(), allowed)]))
    model = Logit(terms, fit(sample, terms))
    while len(model.terms) < len(allowed.given) + _MOST_TERMS:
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


def _first_reading(sample: Sample, allowed: Allowed) -> int:
    """Return the best reading that can answer any question: within the cap, or else the cheapest."""
    readings = [reading for reading in allowed.readings if reading in allowed.general] or [*allowed.readings]
    found, costs = evidence(sample, (), np.zeros(0), readings), sample.costs[readings]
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
    needed[:, 0] = SHARED_GAIN + TRAIT_GAIN * doubtful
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
    if sum(not trait and reading in allowed.general for reading, trait in model.terms) >= allowed.most_shared:
        is_open[np.isin(readings, list(allowed.general)), 0] = False
    for reading, trait in model.terms:
        is_open[readings.index(reading), trait] = False
    return np.asarray(is_open)


def cross_validated(sample: Sample, allowed: Allowed) -> Logit:
    """Return the stepwise model. It depends on the question only if that helps on unseen groups."""
    if len(np.unique(sample.groups)) >= MIN_GROUPS:
        model = stepwise(sample, allowed)
        if model.has_traits and _traits_help(sample, allowed):
            return model
    return stepwise(sample.without_traits(), allowed)


def _traits_help(sample: Sample, allowed: Allowed) -> bool:
    def gold_probabilities(items: Sample) -> Floats:
        logprobs = out_of_fold(items, lambda part: stepwise(part, allowed))
        # Each model gets its best temperature, or the one with the weaker ridge would win by confidence.
        scaled = [items.of_gold(log_softmax(factor * logprobs, 0)) for factor in np.geomspace(0.5, 4, 19)]
        # Not logarithms, on whose scale one confident mistake outweighs everything else.
        return np.asarray(np.exp(max(scaled, key=np.sum)))

    by_item = gold_probabilities(sample) - gold_probabilities(sample.without_traits())
    leads = np.bincount(sample.groups, by_item)[np.unique(sample.groups)]
    return bool(leads.sum() > TRAIT_LEAD_SE * leads.std(ddof=1) * np.sqrt(len(leads)) + 1e-6)


def refitted(model: Logit) -> Callable[[Sample], Logit]:
    """Return a function that fits the same terms on other items."""
    return lambda sample: replace(model, weights=fit(sample, model.terms, model.weights.tolist()))


def out_of_fold(sample: Sample, train: Callable[[Sample], Logit]) -> Floats:
    """Return the log-probabilities by option and item, from models trained without each item's group."""
    folds, logprobs = sample.groups % _FOLDS, np.zeros(sample.options.shape)
    for fold in np.unique(folds):
        held, rest = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        # A single group has no other to learn from.
        model = train(sample.on(rest if len(rest) else held))
        logprobs[:, held] = sample.on(held).logprobs(model.terms, model.weights)
    return logprobs
