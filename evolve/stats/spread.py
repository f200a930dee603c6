"""The variance of a mean over groups and over seeds."""

from dataclasses import dataclass
from math import sqrt

import numpy as np
from scipy.special import gammaincinv, stdtr, stdtrit

from evolve.stats.totals import Floats, Totals

SMALLEST_P = 1e-16
_FEW_EXCEPTIONS = 3.5


def t_quantile(freedom: float, alpha: float) -> float:
    """Return the two-sided critical value of Student's t at level alpha."""
    return float(-stdtrit(freedom, alpha / 2))


def wilson(mean: float, size: float, groups: int, freedom: float, alpha: float) -> tuple[float, float]:
    """Return Wilson's interval for a share, at an effective sample size.

    An end is the true share from which the sample lies one critical value away, by the variance there.
    Near 0 or 1, a sample can miss the few groups that hold the exceptions, and then looks like independent
    items. So the variance may also grow towards an end as it would if whole groups had been missed.
    """
    t2, ends = t_quantile(freedom, alpha) ** 2, [mean]
    for growth in t2 / size, t2 / min(size, groups):
        lean = growth * (0.5 - mean)
        half = sqrt(lean**2 + (1 + growth) * t2 * mean * (1 - mean) / size)
        ends += [mean + (lean - half) / (1 + growth), mean + (lean + half) / (1 + growth)]
    # A count this small is far from normal, so Poisson's bound applies too.
    if 0 < (exceptions := min(mean, 1 - mean) * size) < _FEW_EXCEPTIONS:
        least = float(gammaincinv(exceptions, alpha)) / size
        ends += [least] * (mean <= 0.5) + [1 - least] * (mean >= 0.5)
    return max(0.0, min(ends)), min(1.0, max(ends))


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

    def effective_size(self, per_item: float, alpha: float) -> float:
        """Return how many independent items of this variance give the same margin."""
        return per_item * (t_quantile(self.group_freedom, alpha) / self.margin(alpha)) ** 2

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
