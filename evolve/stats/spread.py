"""The variance of a mean over groups and over seeds."""

from dataclasses import dataclass
from math import sqrt

import numpy as np
from scipy.special import stdtr, stdtrit

from evolve.stats.totals import Floats, Totals

SMALLEST_P = 1e-16


def t_quantile(freedom: float, alpha: float) -> float:
    """Return the two-sided critical value of Student's t at level alpha."""
    return float(-stdtrit(freedom, alpha / 2))


def wilson(mean: float, t2_over_n: float) -> tuple[float, float]:
    """Return Wilson's interval, given the squared critical value over the effective sample size."""
    centre = (mean + t2_over_n / 2) / (1 + t2_over_n)
    half = sqrt(t2_over_n * mean * (1 - mean) + t2_over_n**2 / 4) / (1 + t2_over_n)
    return max(0.0, min(mean, centre - half)), min(1.0, max(mean, centre + half))


@dataclass(frozen=True, slots=True)
class Variance:
    """The variance of a mean due to groups and due to seeds, each with its degrees of freedom."""

    groups: float
    group_freedom: float
    seeds: float = 0.0
    seed_freedom: float = 1.0

    @property
    def freedom(self) -> float:
        """Satterthwaite's degrees of freedom, capped at those of the groups.

        Having few seeds therefore widens an interval only to the extent that the seeds differ.
        """
        if not self.seeds:
            return self.group_freedom
        denominator = self.groups**2 / self.group_freedom + self.seeds**2 / self.seed_freedom
        return min(self.group_freedom, (self.groups + self.seeds) ** 2 / denominator)

    def margin(self, alpha: float) -> float:
        """Return the half-width of the interval at level 1 - alpha."""
        return sqrt(self.groups + self.seeds) * t_quantile(self.freedom, alpha)

    def p(self, delta: float) -> float:
        """Return the two-sided p-value: the alpha at which the interval around delta just reaches zero."""
        if not (error := sqrt(self.groups + self.seeds)):
            return SMALLEST_P if delta else 1.0
        return max(SMALLEST_P, 2 * float(stdtr(self.freedom, -abs(delta) / error)))


def jackknife(totals: Totals) -> Variance:
    """Return the leave-one-group-out variance and the variance between seeds. Needs at least two groups."""
    seed_means = totals.sums.sum(axis=1) / totals.items
    average = totals.sums.mean(axis=0)
    over_groups = float(_leave_one_group_out(average, totals.sizes))
    if totals.seeds == 1:
        return Variance(over_groups, totals.freedom)
    # Item-level noise is counted in both terms. It is not subtracted from the second, because a few seeds
    # often agree by chance, and subtracting it would too often hide their real variation.
    over_seeds = float(seed_means.var(ddof=1)) / totals.seeds
    return Variance(over_groups, totals.freedom, over_seeds, totals.seeds - 1)


def _leave_one_group_out(sums: Floats, sizes: Floats) -> float:
    means = (sums.sum() - sums) / (sizes.sum() - sizes)
    return float(means.var() * (len(sizes) - 1))


def least_variance(totals: Totals) -> float:
    """Return a floor for the variance of a difference, for samples that show little or none by chance."""
    differing = int((np.abs(totals.sums.mean(axis=0)) > 1e-12).sum())
    return variance_floor(totals.mean, totals.items, differing, totals.freedom)


def variance_floor(mean: float, items: float, differing: int, freedom: float) -> float:
    """Return the floor for a mean difference over `items`, to which `differing` groups contribute."""
    # Add one imagined disagreement each way, so that none in n items gives about ±3/n instead of 0.
    unseen = 2 / items**2
    if differing == 0:
        return unseen
    # k groups all favour one side by chance with probability 2^(1-k), so no p-value can be smaller.
    # A single group gets the bound for two, because its own (p = 1) would make the interval infinite.
    unanimous = max(2.0 ** (1 - max(differing, 2)), SMALLEST_P)
    return max(unseen, (mean / t_quantile(freedom, unanimous)) ** 2)
