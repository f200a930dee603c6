"""The weighted mean of several paired differences whose items, groups or seeds may be shared."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from math import sqrt

import numpy as np

from evolve.stats.estimate import Effect
from evolve.stats.spread import Variance, variance_floor
from evolve.stats.totals import Floats, by_group


@dataclass(frozen=True)
class PooledTerm:
    """One paired difference and its weight. A group or a seed is shared with the terms that name it too."""

    # Of shape (seeds, items).
    differences: Floats
    groups: Sequence[Hashable]
    seeds: Sequence[Hashable]
    weight: float = 1.0


def pooled(terms: Sequence[PooledTerm], alpha: float = 0.05) -> Effect:
    """Return the weighted mean of the terms, with an interval that allows for new groups and new seeds.

    Each group is left out of all the terms at once, and their changes are added before they are squared, so
    what the terms share counts once. Seeds are treated alike. For one term, the result is that of `paired`.
    """
    total = sum(term.weight for term in terms)
    mean = sum(term.weight / total * float(term.differences.mean()) for term in terms)
    # By group: its effect on the mean, its share of the mean, and its share of the variance of equal items.
    groups: dict[Hashable, Floats] = defaultdict(lambda: np.zeros(3))
    seeds: dict[Hashable, float] = defaultdict(float)
    for term in terms:
        weight, totals = term.weight / total, by_group(term.differences, term.groups)
        count, sums = len(totals.sizes), totals.sums.mean(axis=0)
        if count == 1:
            return Effect(mean, (-1.0, 1.0), 1.0)
        left_out = (sums.sum() - sums) / (totals.items - totals.sizes)
        effects = (left_out - left_out.mean()) * sqrt((count - 1) / count)
        parts = np.column_stack([effects, sums / totals.items, totals.sizes * weight / totals.items**2])
        for group, part in zip(dict.fromkeys(term.groups), weight * parts, strict=True):
            groups[group] += part
        for seed, own in zip(term.seeds, term.differences.mean(axis=1), strict=True):
            seeds[seed] += weight * (own - totals.mean) / sqrt(max(1, totals.seeds * (totals.seeds - 1)))
    effects, shares, sizes = np.array(list(groups.values())).T
    freedom = max(1.0, float(sizes.sum() ** 2 / (sizes**2).sum()) - 1)
    counts = [len(term.seeds) for term in terms if len(term.seeds) > 1]
    over_seeds = float(sum(effect**2 for effect in seeds.values())) if counts else 0.0
    spread = Variance(float((effects**2).sum()), freedom, over_seeds, min(counts, default=2) - 1)
    items = total / sum(term.weight / len(term.groups) for term in terms)
    floor = Variance(variance_floor(mean, items, int((np.abs(shares) > 1e-15).sum()), freedom), freedom)
    margin = max(spread.margin(alpha), floor.margin(alpha))
    return Effect(
        mean, (max(-1.0, mean - margin), min(1.0, mean + margin)), max(spread.p(mean), floor.p(mean))
    )
