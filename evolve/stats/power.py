"""What a set of items could show, known from its groups alone, before any model is called."""

from collections import Counter
from collections.abc import Hashable, Iterable
from math import sqrt

from evolve.errors import InputError
from evolve.stats.spread import t_quantile


def effective_groups(groups: Iterable[Hashable]) -> float:
    """How many equal groups would be as informative: (sum n)² / sum n². Give each item's group."""
    sizes = Counter(groups).values()
    return sum(sizes) ** 2 / sum(size**2 for size in sizes) if sizes else 0.0


def detectable(
    groups: Iterable[Hashable], *, disagreement: float = 0.2, group_sd: float = 0.05, power: float = 0.8
) -> float:
    """The smallest true difference in accuracy that one default 95% interval shows with this power.

    `disagreement` is the share of items that just one of two systems gets right, and `group_sd` the SD of
    the true difference between groups. 1.0 means that no difference could be shown.
    """
    if not (0 < disagreement <= 1 and 0 <= group_sd <= sqrt(disagreement) and 0.5 <= power < 1):
        raise InputError("Give fractions: disagreement above 0, group_sd at most its root, power from 0.5.")
    labels = list(groups)
    if len(set(labels)) < 6:
        return 1.0
    effective = effective_groups(labels)
    freedom = max(1.0, effective - 1)
    variance = group_sd**2 / effective + (disagreement - group_sd**2) / len(labels)
    return min(1.0, (t_quantile(freedom, 0.05) + t_quantile(freedom, 2 * (1 - power))) * sqrt(variance))
