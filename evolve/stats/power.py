"""What a set of items could show, known from its groups alone, before any model is called."""

from collections import Counter
from collections.abc import Hashable, Iterable
from math import sqrt

import numpy as np
from scipy.special import ndtri

from evolve.errors import InputError
from evolve.stats.spread import t_quantile
from evolve.stats.totals import Floats, Totals

# Five groups all lean one way by chance more than 5% of the time, so they can show nothing.
_FEWEST_GROUPS = 6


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
    sizes = np.array(list(Counter(groups).values()), dtype=float)
    if len(sizes) < _FEWEST_GROUPS:
        return 1.0
    design = Totals(np.zeros((1, len(sizes))), sizes)
    low, high = 0.0, 1.0
    for _ in range(40):
        delta = (low + high) / 2
        # A gain of delta needs the systems to disagree on at least that share of the items.
        within = max(0.0, max(disagreement, delta) - delta**2 - group_sd**2)
        shown = delta >= _needed(design, within, group_sd, power)
        shown = shown and _enough_differ(sizes, max(disagreement, delta), power)
        low, high = (low, delta) if shown else (delta, high)
    return high


def _enough_differ(sizes: Floats, disagreement: float, power: float) -> bool:
    """On a few dozen items, what limits a study is that too few groups hold any disagreement."""
    differs = 1 - (1 - disagreement) ** sizes
    count = differs.sum() - ndtri(power) * sqrt((differs * (1 - differs)).sum())
    return bool(count >= _FEWEST_GROUPS - 0.5)


def _needed(design: Totals, within: float, group_sd: float, power: float) -> float:
    """The interval's expected half-width, plus the slack that lets `power` of all studies clear it."""
    sizes, items = design.sizes, design.items
    variances, shares = sizes * within + (sizes * group_sd) ** 2, sizes / items
    # With unequal groups the jackknife's variance runs above the true one.
    left_out = (variances * (1 - 2 * shares) + shares**2 * variances.sum()) / (items - sizes) ** 2
    expected = max(left_out.sum() * (1 - 1 / len(sizes)), 2 / items**2)
    slack = t_quantile(design.freedom, 2 * (1 - power)) * sqrt(variances.sum()) / items
    return float(t_quantile(design.freedom, 0.05) * sqrt(expected) + slack)
