"""Choosing a conditional logit's terms one at a time, and cross-validating by group."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from evolve.stats.logit import Sample, Term, evidence, fit
from evolve.stats.totals import Floats

# The log-likelihood that a term must add. A weight for every item needs little, because the ridge makes a
# useless one nearly harmless. One for a trait is the best of many, and must add more than luck usually does.
SHARED_GAIN, TRAIT_GAIN = 0.3, 2.0
# Weights for traits are kept if they lead in cross-validation by this many standard errors.
TRAIT_LEAD_SE = 1.0
# With fewer groups than this, nothing can be cross-validated.
MIN_GROUPS = _FOLDS = 5
# A group's items of one form say no more than this many items of different groups.
GROUP_ITEMS = 4
_MOST_STEPS = 16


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
    terms = tuple(map(Term, allowed.given))
    model = Logit(terms, fit(sample, terms))
    for _ in range(_MOST_STEPS):
        surplus = _surplus(sample, model, allowed)
        # Rounded, so that another machine's arithmetic chooses the same of two equal terms.
        row, trait = np.unravel_index(surplus.round(6).argmax(), surplus.shape)
        if model.terms and surplus[row, trait] <= 0:
            break
        terms = (*model.terms, Term(allowed.readings[int(row)], int(trait)))
        model = Logit(terms, fit(sample, terms, model.weights.tolist()))
    return model


def _surplus(sample: Sample, model: Logit, allowed: Allowed) -> Floats:
    """Return what each further term would add beyond what it must, by reading and trait."""
    readings = list(allowed.readings)
    found, runs = evidence(sample, model.terms, model.weights, readings), model.runs(sample)
    added = (sample.costs * (1 - runs))[readings] @ sample.traits.T
    surplus = (
        found.gain - np.where(np.arange(len(sample.traits)), TRAIT_GAIN, SHARED_GAIN) - allowed.price * added
    )
    general = np.array([reading in allowed.general for reading in readings])
    # A negative weight on every item is nearly always luck, unless the reading is made for some questions.
    surplus[general & (found.weight[:, 0] < 0), 0] -= TRAIT_GAIN
    if not model.terms:
        surplus[:, 1:] = -inf
        surplus[:, 0] -= 2 * found.gain[:, 0] * (found.weight[:, 0] < 0) + 1e6 * ~general
    if sum(not trait and reading in allowed.general for reading, trait in model.terms) >= allowed.most_shared:
        surplus[general, 0] = -inf
    if len(model.readings) >= allowed.most:
        surplus[[reading not in model.readings for reading in readings]] = -inf
    excess = (sample.costs * runs).sum() + added - (allowed.max_cost + 1e-4) * len(sample)
    surplus -= np.where((excess > 0) & (added > 0), 1e9 + excess, 0)
    for reading, trait in model.terms:
        surplus[readings.index(reading), trait] = -inf
    return surplus


def cross_validated(sample: Sample, allowed: Allowed) -> Logit:
    """Return the stepwise model. It depends on the question only if that helps on unseen groups."""
    if len(np.unique(sample.groups)) >= MIN_GROUPS and (model := stepwise(sample, allowed)).has_traits:
        with_, without = (
            sample.of_gold(out_of_fold(each, lambda part: stepwise(part, allowed)))
            for each in (sample, sample.without_traits())
        )
        # Probabilities, since on the scale of logarithms one confident mistake outweighs everything else.
        leads = np.bincount(sample.groups, np.exp(with_) - np.exp(without))[np.unique(sample.groups)]
        if leads.sum() > TRAIT_LEAD_SE * leads.std(ddof=1) * np.sqrt(len(leads)) + 1e-6:
            return model
    return stepwise(sample.without_traits(), allowed)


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
