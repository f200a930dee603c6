"""Statistical power of a set of items. Their groups and classes decide it before any run."""

from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import replace
from math import sqrt

import numpy as np
from scipy.special import expit, ndtri

from evolve.errors import InputError
from evolve.stats.answers import ClassAnswers
from evolve.stats.scores import ScoreTable
from evolve.stats.spread import t_quantile
from evolve.stats.totals import Floats, Totals, numbered

# Five groups all favour the same side by chance more than 5% of the time, so they are never significant.
_FEWEST_GROUPS = 6
_GROUP_SD, _POWER = 0.05, 0.8
# Two imagined systems whose margins have this mean and correlation are each right on 75% of every class, and
# disagree on 20%. They answer about this many items.
_MARGIN, _CORRELATION, _IMAGINED = 0.674, 0.66, 20_000


def effective_groups(groups: Iterable[Hashable]) -> float:
    """Return the number of equal groups that would be as informative, (sum n)² / sum n².

    `groups` has the group of each item.
    """
    sizes = Counter(groups).values()
    return sum(sizes) ** 2 / sum(size**2 for size in sizes) if sizes else 0.0


def detectable(
    groups: Iterable[Hashable], *, disagreement: float = 0.2, group_sd: float = 0.05, power: float = 0.8
) -> float:
    """Return the smallest true difference in accuracy that a default 95% interval detects with `power`.

    `disagreement` is the share of items that exactly one of two systems gets right, and `group_sd` is the SD
    of the true difference between groups. A result of 1.0 means that no difference can be detected.
    """
    if not (0 < disagreement <= 1 and 0 <= group_sd <= sqrt(disagreement) and 0.5 <= power < 1):
        raise InputError(
            "The arguments must be fractions: `disagreement` above 0 and at most 1, `group_sd` from 0 to the "
            "square root of `disagreement`, and `power` at least 0.5 and below 1."
        )
    sizes = np.array(list(Counter(groups).values()), dtype=float)
    if len(sizes) < _FEWEST_GROUPS:
        return 1.0
    design = Totals(np.zeros((1, len(sizes))), sizes)
    low, high = 0.0, 1.0
    for _ in range(40):
        delta = (low + high) / 2
        # A gain of delta needs the systems to disagree on at least that share of the items.
        within = max(0.0, max(disagreement, delta) - delta**2 - group_sd**2)
        detected = delta >= _required_difference(design, within, group_sd, power)
        detected = detected and _enough_differ(sizes, max(disagreement, delta), power)
        low, high = (low, delta) if detected else (delta, high)
    return high


def detectable_in(items: ScoreTable) -> float:
    """Return what `detectable` gives by default, for the objective of a table. Only its gold is read."""
    groups = numbered(items.groups)
    if not items.by_class or groups.max() + 1 < _FEWEST_GROUPS:
        return detectable(items.groups)
    answers, count = items.answers[0][0], items.items
    copies = -(-_IMAGINED // count)
    a, b = _imagined(answers, copies)
    differences, gold = a.contributions - b.contributions, a.gold
    by_class = np.bincount(gold, (differences - differences.mean()) ** 2) / np.maximum(np.bincount(gold), 1)
    shares = np.bincount(groups, answers.objective.weights(answers.gold)) / count
    variances = np.bincount(groups, by_class[answers.gold]) / count**2 + (_GROUP_SD * shares) ** 2
    total, unseen = variances.sum(), a.where(np.arange(count)).unseen(groups)
    freedom = max(1.0, total**2 / (variances**2).sum() - 1)
    # The jackknife's variance is larger than the true one where a group has much of a class.
    expected = (variances / (1 - np.minimum(shares, 0.45)) ** 2).sum() + unseen
    half_width = t_quantile(min(groups.max(), freedom * (1 + unseen / total) ** 2), 0.05) * sqrt(expected)
    return float(min(1.0, half_width + t_quantile(freedom, 2 * (1 - _POWER)) * sqrt(total)))


def _imagined(items: ClassAnswers, copies: int) -> list[ClassAnswers]:
    """Return two systems' answers to copies of the items. On each, both hesitate over one other class."""
    rng, many = np.random.RandomState(0), items.where(np.tile(np.arange(len(items.gold)), copies))
    gold, classes = many.gold, np.arange(len(items.objective.classes))
    rival = (rng.random(many.offered.shape) * (many.offered & (classes != gold[:, None]))).argmax(axis=1)
    shared, systems = sqrt(_CORRELATION) * rng.normal(size=len(gold)), []
    for _ in range(2):
        right = expit(_MARGIN + shared + sqrt(1 - _CORRELATION) * rng.normal(size=len(gold)))[:, None]
        probabilities = right * (classes == gold[:, None]) + (1 - right) * (classes == rival[:, None])
        predicted = np.where(right[:, 0] > 0.5, gold, rival)
        systems.append(replace(many, predicted=predicted, probabilities=probabilities, folds=None))
    return systems


def _enough_differ(sizes: Floats, disagreement: float, power: float) -> bool:
    """Return whether enough groups are likely to contain a disagreement, which limits small samples."""
    differs = 1 - (1 - disagreement) ** sizes
    count = differs.sum() - ndtri(power) * sqrt((differs * (1 - differs)).sum())
    return bool(count >= _FEWEST_GROUPS - 0.5)


def _required_difference(design: Totals, within: float, group_sd: float, power: float) -> float:
    """Return the interval's expected half-width, plus the margin that lets `power` of studies exceed it."""
    sizes, items = design.sizes, design.items
    variances, shares = sizes * within + (sizes * group_sd) ** 2, sizes / items
    # With unequal groups the jackknife's variance is larger than the true one.
    left_out = (variances * (1 - 2 * shares) + shares**2 * variances.sum()) / (items - sizes) ** 2
    expected = max(left_out.sum() * (1 - 1 / len(sizes)), 2 / items**2)
    power_margin = t_quantile(design.freedom, 2 * (1 - power)) * sqrt(variances.sum()) / items
    return float(t_quantile(design.freedom, 0.05) * sqrt(expected) + power_margin)
