"""The confusion matrix of one system, and each class's recall and precision with their intervals."""

from collections.abc import Hashable, Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from evolve.stats.answers import ClassAnswers
from evolve.stats.estimate import Estimate
from evolve.stats.objective import Codes
from evolve.stats.spread import jackknife, wilson
from evolve.stats.totals import by_group


def confusion_matrix(answers: ClassAnswers) -> Codes:
    """Return the counts, by gold class and by answer. A last column has the answers that are no class."""
    count = len(answers.objective.classes)
    known = answers.gold < count
    said = np.where((answers.predicted >= 0) & (answers.predicted < count), answers.predicted, count)
    cells = (answers.gold * (count + 1) + said)[known]
    return np.bincount(cells, minlength=count * (count + 1)).reshape(count, count + 1)


def recall(answers: ClassAnswers, groups: Sequence[Hashable], code: int) -> Estimate | None:
    """Return the share of a class's items that are given it, or None if it has no item."""
    return _share(answers.predicted == code, answers.gold == code, groups)


def precision(answers: ClassAnswers, groups: Sequence[Hashable], code: int) -> Estimate | None:
    """Return the share of the items given a class that have it, or None if it is never given."""
    return _share(answers.gold == code, answers.predicted == code, groups)


def _share(hits: NDArray[np.bool_], among: NDArray[np.bool_], groups: Sequence[Hashable]) -> Estimate | None:
    if not among.any():
        return None
    totals = by_group(hits[None, among].astype(float), compress(groups, among))
    if len(totals.sizes) == 1:
        return Estimate(totals.mean, (0.0, 1.0))
    # A few items can agree by chance, so the effective sample size is never more than their number.
    per_item, variance = totals.mean * (1 - totals.mean), jackknife(totals)
    inverse_size = max(1 / totals.items, variance.groups / per_item if per_item else 0)
    ci = wilson(totals.mean, 1 / inverse_size, len(totals.sizes), totals.freedom, 0.05)
    return Estimate(totals.mean, ci)
