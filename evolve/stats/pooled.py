"""The jackknife of a weighted mean of terms, each a paired difference or a mean over classes."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np

from evolve.stats.estimate import Effect
from evolve.stats.objective import Codes
from evolve.stats.spread import Variance, variance_floor, wilson
from evolve.stats.totals import Floats, numbered


@dataclass(frozen=True)
class PooledTerm:
    """One paired difference and its weight. A group or a seed is shared with the terms that name it too."""

    # Of shape (seeds, items).
    differences: Floats
    groups: Sequence[Hashable]
    seeds: Sequence[Hashable]
    weight: float = 1.0
    # For a mean over classes: each item's stratum and its weight, and the variance of what a sample misses.
    strata: Codes | None = None
    item_weights: Floats | None = None
    unseen: float = 0.0


def pooled(terms: Sequence[PooledTerm], alpha: float = 0.05) -> Effect:
    """Return the weighted mean of the terms, with an interval over groups that widens as seeds differ.

    Each group is left out of all the terms at once, and their changes are added before they are squared, so
    what the terms share counts once. Seeds are treated alike. For one term of accuracy, the result is that
    of `paired`.
    """
    mean, variances = _variances(terms)
    if not variances:
        return Effect(mean, (-1.0, 1.0), 1.0)
    margin, p = max(each.margin(alpha) for each in variances), max(each.p(mean) for each in variances)
    return Effect(mean, (max(-1.0, mean - margin), min(1.0, mean + margin)), p)


def class_interval(term: PooledTerm, alpha: float = 0.05) -> tuple[float, float]:
    """Return Wilson's interval for one system's mean over classes, at the effective sample size."""
    mean, variances = _variances([term])
    if not variances:
        return 0.0, 1.0
    # At 0 or 1 the sample has no variance of its own, so the size is that of a sample with one miss.
    mean, step = min(1.0, max(0.0, mean)), sqrt(term.unseen)
    size = variances[0].effective_size(max(mean * (1 - mean), step), alpha)
    return wilson(mean, size, len(set(term.groups)), variances[0].group_freedom, alpha)


def _variances(terms: Sequence[PooledTerm]) -> tuple[float, list[Variance]]:
    """Return the mean, with the jackknife's variance and its floor, or with none if a term has one group."""
    total = sum(term.weight for term in terms)
    mean = sum(term.weight / total * float(term.differences.mean()) for term in terms)
    numbers = numbered(group for term in terms for group in term.groups)
    indices = np.split(numbers, np.cumsum([len(term.groups) for term in terms])[:-1])
    # By group: its effect on the mean, its share of the mean, and its share of the variance of equal items.
    groups = np.zeros((3, numbers.max() + 1))
    seeds: dict[Hashable, float] = defaultdict(float)
    for term, index in zip(terms, indices, strict=True):
        weight, (own, index) = term.weight / total, np.unique(index, return_inverse=True)
        if len(own) == 1:
            return mean, []
        items, each = len(index), term.differences.mean(axis=0)
        item_weights = np.ones(items) if term.item_weights is None else term.item_weights
        sizes = np.bincount(index, item_weights**2) * weight / items**2
        groups[:, own] += weight * np.array([_effects(term, index), np.bincount(index, each) / items, sizes])
        means = term.differences.mean(axis=1)
        for seed, seed_mean in zip(term.seeds, means, strict=True):
            seeds[seed] += weight * (seed_mean - means.mean()) / sqrt(max(1, len(means) * (len(means) - 1)))
    effects, shares, sizes = groups
    over_groups, freedom = float((effects**2).sum()), max(1.0, float(sizes.sum() ** 2 / (sizes**2).sum()) - 1)
    size = total / sum(term.weight / len(term.groups) for term in terms)
    floor = Variance(variance_floor(mean, size, int((np.abs(shares) > 1e-15).sum()), freedom), freedom)
    if unseen := sum(term.weight / total * sqrt(term.unseen) for term in terms) ** 2:
        # The imagined part is not estimated, so by Satterthwaite's rule it adds degrees of freedom.
        freedom = min(len(sizes) - 1.0, freedom * (1 + unseen / max(over_groups, 1e-12)) ** 2)
    counts = [len(term.seeds) for term in terms if len(term.seeds) > 1]
    over_seeds = float(sum(effect**2 for effect in seeds.values())) if counts else 0.0
    spread = Variance(over_groups + unseen, freedom, over_seeds, min(counts, default=2) - 1)
    return mean, [spread] if unseen else [spread, floor]


def _effects(term: PooledTerm, index: Codes) -> Floats:
    """Return how leaving out each group moves the mean, scaled so that the squares add up to the variance.

    That is exact for accuracy and balanced accuracy, and true to first order for the other objectives.
    """
    each = term.differences.mean(axis=0)
    strata = np.zeros_like(index) if term.strata is None else term.strata
    cells = index * (strata.max() + 1) + strata
    left = 1 - np.bincount(cells)[cells] / np.bincount(strata)[strata]
    moves = -np.bincount(index, (each - each.mean()) / np.where(left > 0, left, 1)) / len(each)
    return np.asarray((moves - moves.mean()) * sqrt(1 - 1 / len(moves)))
