"""The objective: the score that a study optimises and reports.

Its methods take arrays with an entry for each item. `gold` and `predicted` hold codes, as
`evolve.data.classes.class_codes` gives them, and `predicted` is `UNANSWERED` where there is no answer. An
item whose gold answer is no class belongs to no class's recall. `probabilities` has a column for each class,
and a row of NaN for an unanswered item. A class that no item has is left out of the mean over classes.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from evolve.stats.totals import Floats

ObjectiveName = Literal["accuracy", "balanced_accuracy", "macro_f1", "auc"]
OBJECTIVES: tuple[ObjectiveName, ...] = get_args(ObjectiveName)
Codes = NDArray[np.int64]
UNANSWERED = -1

_LABELS = {"balanced_accuracy": "balanced accuracy", "macro_f1": "macro F1", "auc": "AUC"}


@dataclass(frozen=True)
class OperatingPoint:
    """The sensitivity or specificity for one of two classes that a winner's threshold is set to reach."""

    positive: str
    measure: Literal["sensitivity", "specificity"]
    target: float

    def found(self, classes: tuple[str, ...]) -> str:
        """Return the class whose recall is the target. Specificity is the recall of the other class."""
        own = classes.index(self.positive)
        return classes[own if self.measure == "sensitivity" else 1 - own]


@dataclass(frozen=True)
class Objective:
    """A score from 0 to 1, with the classes that it is over and the reason for choosing it."""

    name: ObjectiveName = "accuracy"
    # The normalised option texts, the commonest gold answer first. Empty unless the items share a small set.
    classes: tuple[str, ...] = ()
    # A clause that can follow "because".
    reason: str = ""
    # Whether it was chosen from the data, and not by name.
    automatic: bool = False

    @property
    def label(self) -> str:
        """The name as it stands in a sentence."""
        return _LABELS.get(self.name, self.name)

    @property
    def sentence(self) -> str:
        """The sentence that names it, with the reason."""
        return f"The objective is {self.label}{f', because {self.reason}' if self.reason else ''}."

    def value(self, gold: Codes, predicted: Codes, probabilities: Floats | None = None) -> float:
        """Return the objective as scikit-learn computes it. A search's inner loop takes `contributions`."""
        from sklearn import metrics

        present = self.present(gold)
        if self.name == "accuracy" or not present:
            return float(metrics.accuracy_score(gold, predicted))
        if self.name == "auc":
            scores = {code: ranking(gold, probabilities, code) for code in present}
            areas = [
                0.5 if all(gold == c) else metrics.roc_auc_score(gold == c, s) for c, s in scores.items()
            ]
            return float(np.mean(areas))
        score = metrics.f1_score if self.name == "macro_f1" else metrics.recall_score
        return float(score(gold, predicted, labels=present, average="macro"))

    def contributions(self, gold: Codes, predicted: Codes, probabilities: Floats | None = None) -> Floats:
        """Return the value plus each item's influence on it, so that their mean is the value.

        They stand in for the items' scores: for accuracy they are 1 and 0, and the differences of two
        systems' contributions, summed by group, give the standard error of the paired difference.
        """
        present = self.present(gold)
        if self.name == "accuracy" or not present:
            return np.asarray(gold == predicted, dtype=float)
        if self.name == "auc":
            each = [_area(gold == code, ranking(gold, probabilities, code)) for code in present]
        else:
            share = _f1 if self.name == "macro_f1" else _recall
            each = [share(gold == code, predicted == code) for code in present]
        return np.asarray(np.mean(each, axis=0))

    def weights(self, gold: Codes) -> Floats:
        """Return item weights of mean 1: equal for accuracy, and otherwise equal in total for each class."""
        if self.name == "accuracy" or not (present := self.present(gold)):
            return np.ones(len(gold))
        return np.where(np.isin(gold, present), len(gold) / len(present) / np.bincount(gold)[gold], 0.0)

    def present(self, gold: Codes) -> list[int]:
        """Return the codes of the classes that some item has."""
        return [int(code) for code in np.unique(gold) if code < len(self.classes)]


ACCURACY = Objective()


def measure_of(objectives: Iterable[Objective]) -> str:
    """Return the label that some objectives share, or else "score"."""
    labels = {objective.label for objective in objectives} or {ACCURACY.label}
    return labels.pop() if len(labels) == 1 else "score"


def ranking(gold: Codes, probabilities: Floats | None, code: int) -> Floats:
    """Return each item's probability of a class. An unanswered item gets the worst rank for its gold."""
    if probabilities is None:
        raise ValueError("The AUC needs probabilities.")
    return np.where(np.isnan(probabilities[:, code]), np.where(gold == code, -1, 2), probabilities[:, code])


def _recall(has: NDArray[np.bool_], said: NDArray[np.bool_]) -> Floats:
    recall = said[has].mean()
    return np.asarray(recall + has * (said - recall) / has.mean())


def _f1(has: NDArray[np.bool_], said: NDArray[np.bool_]) -> Floats:
    hits, counted = 2.0 * (has & said), 1.0 * has + said
    f1 = hits.sum() / counted.sum()
    return np.asarray(f1 + (hits - f1 * counted) / counted.mean())


def placements(has: NDArray[np.bool_], scores: Floats) -> Floats:
    """Return the share of the other side's items that each is rightly ranked against. Ties count half."""
    shares = np.empty(len(has))
    for side, sign in (has, 1), (~has, -1):
        others, own = np.sort(sign * scores[~side]), sign * scores[side]
        shares[side] = (others.searchsorted(own) + others.searchsorted(own, "right")) / (2 * len(others))
    return shares


def _area(has: NDArray[np.bool_], scores: Floats) -> Floats:
    """DeLong's decomposition of the area under the ROC curve."""
    if has.all():
        return np.full(len(has), 0.5)
    shares = placements(has, scores)
    area = shares[has].mean()
    return np.asarray(area + (shares - area) / np.where(has, has.mean(), 1 - has.mean()))
