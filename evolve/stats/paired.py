"""Intervals for a difference in accuracy, and for one accuracy, when items come in groups."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Literal, get_args

from numpy.typing import ArrayLike

from evolve.errors import InputError
from evolve.stats.bootstrap import percentile, resampled_means
from evolve.stats.estimate import Accuracy, Effect
from evolve.stats.spread import Variance, jackknife, least_variance, wilson
from evolve.stats.totals import Totals, by_group, checked_scores

IntervalMethod = Literal["jackknife", "bootstrap", "item-bootstrap"]
METHODS: tuple[IntervalMethod, ...] = get_args(IntervalMethod)


@dataclass(frozen=True)
class Difference(Effect):
    """The result of `paired`: an effect, with the sample and the method that it comes from."""

    items: int
    groups: int
    effective_groups: float
    seeds: int
    method: str


def paired(
    a: ArrayLike,
    b: ArrayLike,
    groups: Iterable[Hashable],
    *,
    method: str = "jackknife",
    level: float = 0.95,
    seed: int = 0,
) -> Difference:
    """Return the mean of a - b over items, with an interval over groups that widens as seeds differ.

    `a` and `b` are scores from 0 to 1, of shape (items,) or (seeds, items). A single row is paired with
    every seed of the other side. `bootstrap` resamples groups. `item-bootstrap` treats items as independent,
    and is only for comparison with papers that do so. `seed` fixes the resampling.
    """
    check_method(method)
    alpha = _alpha(level)
    first, second = checked_scores(a, "a"), checked_scores(b, "b")
    if first.shape[1] != second.shape[1] or len({len(first), len(second)} - {1}) > 1:
        raise InputError(
            f"Scores of shape {first.shape} and {second.shape} cannot be paired. "
            "Give both the same items, and the same seeds or a single one."
        )
    totals = by_group(first - second, groups)
    units = by_group(first - second, range(totals.items)) if method == "item-bootstrap" else totals
    if len(units.sizes) == 1:
        low, high, p = -1.0, 1.0, 1.0
    else:
        low, high, p = _interval(units, method, alpha, seed)
    ci = (max(-1.0, low), min(1.0, high))
    return Difference(
        totals.mean, ci, p, totals.items, len(totals.sizes), totals.effective_groups, totals.seeds, method
    )


def check_method(method: str) -> None:
    if method not in METHODS:
        raise InputError(f"There is no method {method!r}. Choose one of {', '.join(METHODS)}.")


def mean_interval(scores: ArrayLike, groups: Iterable[Hashable], *, level: float = 0.95) -> Accuracy:
    """Return one system's mean score and its interval. `scores` has shape (items,) or (seeds, items)."""
    totals = by_group(checked_scores(scores, "scores"), groups)
    return Accuracy(totals.mean, _wilson(totals, _alpha(level)))


def _wilson(totals: Totals, alpha: float) -> tuple[float, float]:
    if len(totals.sizes) == 1:
        return 0.0, 1.0
    mean, variance = totals.mean, jackknife(totals)
    per_item, size = mean * (1 - mean), float(totals.items)
    if 0 < mean < 1:
        # Groups with identical means must not give a narrower interval than independent items would.
        over_groups = variance.groups if variance.groups > 1e-20 else per_item / totals.items
        size = replace(variance, groups=over_groups).effective_size(per_item, alpha)
    return wilson(mean, size, len(totals.sizes), totals.freedom, alpha)


def _alpha(level: float) -> float:
    if not 0.5 <= level < 1:
        raise InputError(
            f"The level {level} must be at least 0.5 and below 1. Write 0.95 for a 95% interval."
        )
    return 1 - level


def jackknife_p(totals: Totals) -> float:
    """Return the two-sided p-value that `paired` gives, for differences of any scale. It needs two groups."""
    return _interval(totals, "jackknife", alpha=0.05, seed=0)[2]


def _interval(totals: Totals, method: str, alpha: float, seed: int) -> tuple[float, float, float]:
    """Return the interval's ends and the p-value, widened where the variance floor requires it."""
    if method == "jackknife":
        low, high, p = _t_interval(totals.mean, jackknife(totals), alpha)
    else:
        low, high, p = percentile(resampled_means(totals, seed), alpha)
    floor = _t_interval(totals.mean, Variance(least_variance(totals), totals.freedom), alpha)
    return min(low, floor[0]), max(high, floor[1]), max(p, floor[2])


def _t_interval(delta: float, variance: Variance, alpha: float) -> tuple[float, float, float]:
    margin = variance.margin(alpha)
    return delta - margin, delta + margin, variance.p(delta)
