"""A conditional logit: each option's score is a weighted sum of what the readings say about it.

A term gives one reading a weight on the items that have one trait. Trait 0 is had by every item. Where the
options are classes, each class also has an intercept.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evolve.stats.objective import ACCURACY, Codes, Objective
from evolve.stats.totals import Floats

Rows = NDArray[np.intp]
# The precision of the prior on a weight, for features that are scaled to a mean square of 1.
SHARED_RIDGE, TRAIT_RIDGE, INTERCEPT_RIDGE = 16.0, 1.0, 2.0
# In place of a reading's number, this marks the intercept of the class whose number is given as the trait.
INTERCEPT = -1
_NEWTON_STEPS = 30
# Two readings whose features have this cosine say the same, but for a server's rounding.
_SAME_COSINE = 0.999


class Term(NamedTuple):
    """A reading and a trait, by their numbers."""

    reading: int
    trait: int = 0


@dataclass(frozen=True)
class Sample:
    """Some items, and the readings' features on them. Items come last, which NumPy reduces over fastest."""

    # (readings, options, items), centred over an item's options. 0 where a reading gave nothing.
    features: Floats
    # (options, items): False for the padding of an item with fewer options.
    options: NDArray[np.bool_]
    # (traits, items), as 0 or 1.
    traits: Floats
    gold: Rows
    groups: Rows
    # (readings, items): what each reading costs on each item.
    costs: Floats
    # (options, items): each option's class, as the objective numbers them.
    codes: Codes
    objective: Objective = ACCURACY
    # The correlation between the results on two items of one group.
    correlation: float = 0.0
    # The precision of the prior on a weight for every item.
    ridge: float = SHARED_RIDGE

    @cached_property
    def weights(self) -> Floats:
        """What each item counts for. Their sum is the effective number of independent items."""
        weights = self.objective.weights(self.codes[self.gold, np.arange(len(self))])
        if self.objective.name == "macro_f1":
            # F1 is highest at a threshold between those of accuracy and of balanced accuracy.
            weights = np.sqrt(weights)
        design_effect = 1 + self.correlation * (np.bincount(self.groups)[self.groups].mean() - 1)
        return np.asarray(weights * weights.sum() / (weights @ weights) / design_effect)

    @property
    def intercepts(self) -> tuple[Term, ...]:
        return tuple(Term(INTERCEPT, code) for code in range(len(self.objective.classes)))

    def __len__(self) -> int:
        return len(self.gold)

    def on(self, items: Rows | slice) -> "Sample":
        return replace(
            self,
            features=self.features[..., items],
            options=self.options[:, items],
            traits=self.traits[:, items],
            gold=self.gold[items],
            groups=self.groups[items],
            costs=self.costs[:, items],
            codes=self.codes[:, items],
        )

    def without_traits(self) -> "Sample":
        return replace(self, traits=self.traits[:1])

    def columns(self, terms: Sequence[Term]) -> Floats:
        """Return each term's feature: its reading's, on the items that have its trait."""
        columns = np.empty((len(terms), *self.options.shape))
        for column, (reading, trait) in zip(columns, terms, strict=True):
            intercept = reading == INTERCEPT
            column[:] = self.codes == trait if intercept else self.features[reading] * self.traits[trait]
        return columns

    def ridges(self, terms: Sequence[Term]) -> Floats:
        return np.array(
            [INTERCEPT_RIDGE if r == INTERCEPT else TRAIT_RIDGE if t else self.ridge for r, t in terms]
        )

    def logprobs(self, terms: Sequence[Term], weights: Floats) -> Floats:
        """Return the log-probabilities, by option and item."""
        return _log_softmax(np.tensordot(weights, self.columns(terms), 1), self.options)

    def of_gold(self, values: Floats) -> Floats:
        """Return the gold option's values, from an array whose last axes are options and items."""
        return values[..., self.gold, np.arange(len(self))]

    def is_right(self, scores: Floats) -> NDArray[np.bool_]:
        """Return, by item, whether gold scores highest. Equal scores for all its options are no answer."""
        high, low = np.where(self.options, scores, -np.inf), np.where(self.options, scores, np.inf)
        return np.asarray((high.argmax(0) == self.gold) & (high.max(0) > low.min(0)))

    def repeats(self, readings: Sequence[int], others: Sequence[int]) -> NDArray[np.bool_]:
        """Return, for each reading, whether another one among `others` scores every item alike."""
        own, theirs = self.features[readings], self.features[others]
        lengths = np.outer(*(np.sqrt(np.einsum("roi,roi->r", each, each)) for each in (own, theirs)))
        alike = np.tensordot(own, theirs, ([1, 2], [1, 2])) > _SAME_COSINE * lengths
        return np.asarray((alike & np.not_equal.outer(readings, others)).any(1))


def scales(features: Floats) -> Floats:
    """Return each reading's root mean square, over the items on which it says anything."""
    cells = np.maximum((features != 0).sum((1, 2)), 1)
    return np.asarray(np.maximum(np.sqrt((features**2).sum((1, 2)) / cells), 1e-3))


def group_correlation(results: Floats, groups: Rows) -> float:
    """Return the correlation within groups of results by reading and item, of which 0 marks a missing one."""
    known = results != 0
    off = (results - results.sum(1, keepdims=True) / np.maximum(known.sum(1, keepdims=True), 1)) * known
    sums, counts = (np.array([np.bincount(groups, row) for row in x]) for x in (off, known))
    pairs, squares = (counts * (counts - 1)).sum(), (off**2).sum()
    if not pairs or squares < 1e-9:
        return 0.0
    return round(float(np.clip(((sums**2).sum() - squares) / pairs / (squares / known.sum()), 0, 1)), 2)


def fit(sample: Sample, terms: Sequence[Term], start: Sequence[float] = ()) -> Floats:
    """Return the terms' most probable weights, by Newton's method from the first ones in `start`."""
    columns, ridge = sample.columns(terms), sample.ridges(terms)
    weights, observed = np.zeros(len(terms)), sample.of_gold(columns) @ sample.weights
    weights[: len(start)] = start

    def posterior(at: Floats) -> tuple[float, Floats]:
        logprobs = _log_softmax(np.tensordot(at, columns, 1), sample.options)
        return float(sample.of_gold(logprobs) @ sample.weights - ridge @ at**2 / 2), np.exp(logprobs)

    value, p = posterior(weights)
    for _ in range(_NEWTON_STEPS if terms else 0):
        means = (columns * p).sum(1)
        hessian = np.tensordot(columns * (p * sample.weights), columns, ([1, 2], [1, 2])) + np.diag(ridge)
        hessian -= means * sample.weights @ means.T
        step = np.linalg.solve(hessian, observed - means @ sample.weights - ridge * weights)
        # Each step squares the error, so after one this small it is below the rounding of stored weights.
        if np.abs(step).max() < 3e-3:
            return weights + step
        # A full step can overshoot while the weights are far from the optimum.
        while (found := posterior(weights + step))[0] < value:
            step /= 2
        weights, (value, p) = weights + step, found
    return weights


@dataclass(frozen=True)
class ScoreTest:
    """What the items say about adding terms to a fitted model, by reading and trait."""

    # The slope of the log-likelihood in the new weight, and its curvature once the other weights adjust.
    slope: Floats
    curvature: Floats
    # By trait, the precision of the prior.
    ridges: Floats

    @property
    def precision(self) -> Floats:
        return self.curvature + self.ridges

    @property
    def weight(self) -> Floats:
        """About the weight that each term would get."""
        return self.slope / self.precision

    @property
    def gain(self) -> Floats:
        """About the penalised log-likelihood that each term would add."""
        return self.slope * self.weight / 2


def evidence(sample: Sample, terms: Sequence[Term], weights: Floats, readings: Sequence[int]) -> ScoreTest:
    """Return the score test of each further term of these readings.

    The weights may have been fitted on more items than the sample's. The gain includes the prior's, so a
    reading that repeats one of the model's has some: two halves of a weight cost less than the whole.
    """
    p = np.exp(sample.logprobs(terms, weights))
    old, new = (x - (x * p).sum(1, keepdims=True) for x in (sample.columns(terms), sample.features[readings]))
    counted = (sample.traits * sample.weights).T
    slope, curvature = sample.of_gold(new) @ counted, (new**2 * p).sum(1) @ counted
    if terms:
        ridge, weighted = sample.ridges(terms), old * p
        hessian = np.tensordot(weighted * sample.weights, old, ([1, 2], [1, 2])) + np.diag(ridge)
        shared = np.einsum("aoi,roi->rai", weighted, new) @ counted
        adjusted = np.linalg.solve(hessian, shared)
        slope -= (sample.of_gold(old) @ sample.weights - ridge * weights) @ adjusted
        curvature -= (shared * adjusted).sum(1)
    ridges = sample.ridges([Term(0, trait) for trait in range(len(sample.traits))])
    return ScoreTest(slope, np.maximum(curvature, 0), ridges)


def _log_softmax(scores: Floats, options: NDArray[np.bool_]) -> Floats:
    shifted = np.where(options, scores, -np.inf)
    shifted -= shifted.max(0)
    normalised: Floats = shifted - np.log(np.exp(shifted).sum(0))
    return normalised
