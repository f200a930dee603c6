"""One system's answers as classes, and the objective's value on them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from evolve.stats.objective import Codes, Objective
from evolve.stats.totals import Floats

# An item seldom moves from one end of the ranking to the other.
_AUC_REACH = 0.75


@dataclass(frozen=True, eq=False)
class ClassAnswers:
    """The arrays that `Objective` takes. For the AUC, an answer without probabilities counts as none."""

    objective: Objective
    gold: Codes
    predicted: Codes
    probabilities: Floats
    # Whether each item has each class among its options.
    offered: NDArray[np.bool_]
    # In a cross-validation: the fold whose strategy gave each answer.
    folds: Codes | None = None

    @property
    def has_probabilities(self) -> bool:
        return not np.isnan(self.probabilities).all()

    @cached_property
    def value(self) -> float:
        return sum(float(kept.mean()) * self.objective.value(*arrays) for kept, arrays in self.parts())

    @cached_property
    def contributions(self) -> Floats:
        each = np.empty(len(self.gold))
        for kept, arrays in self.parts():
            each[kept] = self.objective.contributions(*arrays)
        return each

    @cached_property
    def strata(self) -> Codes:
        """The number of each item's set with a mean of its own: a class, or for the AUC a fold's class."""
        return self.gold + self._part * int(self.gold.max() + 1)

    def unseen(self, groups: Codes) -> float:
        """Return the variance of one imagined disagreement in the class where it would count most.

        The few items of a rare class often agree by chance, and then show too little variance. It counts
        for more if the class has few groups.
        """
        present, variances = self.objective.present(self.gold), []
        for code in present:
            sizes = np.bincount(groups[self.gold == code])
            # How far an item moves this class's score, as a multiple of how far it moves the recall.
            f1 = 2 * sizes.sum() / (sizes.sum() + (self.predicted == code).sum())
            reach = {"macro_f1": f1, "auc": _AUC_REACH}.get(self.objective.name, 1)
            variances.append(float((reach / len(present)) ** 2 * (sizes**2).sum() / sizes.sum() ** 3))
        return max(variances, default=1.0)

    def parts(self) -> Iterator[tuple[NDArray[np.bool_], tuple[Codes, Codes, Floats]]]:
        """Yield each set of items that is scored apart, with its arrays."""
        for part in np.unique(self._part):
            kept = self._part == part
            yield kept, (self.gold[kept], self.predicted[kept], self.probabilities[kept])

    def where(self, places: Codes) -> "ClassAnswers":
        arrays = self.gold[places], self.predicted[places], self.probabilities[places], self.offered[places]
        return ClassAnswers(self.objective, *arrays, None if self.folds is None else self.folds[places])

    @cached_property
    def _part(self) -> Codes:
        # Two strategies' probabilities are on different scales, so the AUC ranks within each fold.
        if self.folds is not None and self.objective.name == "auc":
            every = self.objective.present(self.gold)
            if all(
                self.objective.present(self.gold[self.folds == f]) == every for f in np.unique(self.folds)
            ):
                return self.folds
        return np.zeros_like(self.gold)
