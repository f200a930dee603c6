"""The table of scores, from which every reported score is computed."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evolve.stats.answers import ClassAnswers
from evolve.stats.estimate import Estimate
from evolve.stats.objective import ACCURACY, Objective
from evolve.stats.paired import mean_interval
from evolve.stats.pooled import PooledTerm, class_interval
from evolve.stats.totals import Floats, numbered


@dataclass(frozen=True, eq=False)
class ScoreTable:
    """How one system did on some items. Each array has a row for each seed and a column for each item."""

    ids: Sequence[str]
    groups: Sequence[Hashable]
    gold: Sequence[str]
    # From 0 to 1. It is a fraction for a mean of several answers, and for another tool's partial credit.
    credit: Floats
    # The letter given, or "" for no answer. None where the credit is not that of one known answer.
    predictions: NDArray[np.str_] | None = None
    # The probability of each prediction, or NaN if the model gave none. None where `predictions` is.
    confidence: Floats | None = None
    # Where the items have classes: each seed's answers. A seed whose credit is a mean has several sets.
    answers: Sequence[Sequence[ClassAnswers]] = ()
    # If they are known: each item's options by their letters, as classes. An unknown text is empty.
    options: Sequence[Mapping[str, str]] = ()

    @property
    def seeds(self) -> int:
        return len(self.credit)

    @property
    def items(self) -> int:
        return len(self.ids)

    @property
    def accuracy(self) -> float:
        """The mean over items and seeds."""
        return float(self.credit.mean())

    @property
    def objective(self) -> Objective:
        return self.answers[0][0].objective if self.answers else ACCURACY

    @property
    def by_class(self) -> bool:
        """Whether the objective is a mean over classes, and not over items."""
        return self.objective.name != "accuracy"

    @property
    def value(self) -> float:
        """The objective's value, as a mean over seeds."""
        if not self.by_class:
            return self.accuracy
        return fmean(fmean(each.value for each in seed) for seed in self.answers)

    @property
    def contributions(self) -> Floats:
        """What each item contributes to each seed's value. For accuracy, that is its credit."""
        if not self.by_class:
            return self.credit
        return np.array([np.mean([each.contributions for each in seed], axis=0) for seed in self.answers])

    @property
    def estimate(self) -> Estimate:
        """The objective's value with its 95% interval."""
        if not self.by_class:
            return Estimate(self.accuracy, mean_interval(self.credit, self.groups).ci)
        return Estimate(self.value, class_interval(self.term()))

    @property
    def class_weights(self) -> list[float]:
        """The item weights with which each class counts equally. Empty if the objective is accuracy."""
        return self.objective.weights(self.answers[0][0].gold).tolist() if self.by_class else []

    @property
    def as_accuracy(self) -> "ScoreTable":
        """The same table with accuracy as its objective."""
        return replace(self, answers=())

    def term(self, other: "ScoreTable | None" = None) -> PooledTerm:
        """Return this table's contributions, minus another's if one is given, as a term of a mean."""
        each = self.contributions - (other.contributions if other else 0)
        if not self.by_class:
            return PooledTerm(each, self.groups, range(len(each)))
        first, index = self.answers[0][0], numbered(self.groups)
        unseen = fmean(fmean(s[0].unseen(index) for s in table.answers) for table in (self, other) if table)
        weights = self.objective.weights(first.gold)
        return PooledTerm(each, self.groups, range(len(each)), 1.0, first.strata, weights, unseen)

    @property
    def unanswered(self) -> int:
        """The number of answers that could not be read, in all seeds."""
        assert self.predictions is not None
        return int((self.predictions == "").sum())

    @property
    def commonest_gold(self) -> str:
        """The most frequent gold answer. Of several, the first in the alphabet."""
        counts = Counter(self.gold)
        return max(sorted(counts), key=counts.__getitem__)

    def by_seed(self) -> list["ScoreTable"]:
        """Return a table for each seed."""
        return [
            replace(
                self._with_arrays(itemgetter([seed])),
                answers=self.answers[seed : seed + 1],
                options=self.options,
            )
            for seed in range(self.seeds)
        ]

    def averaged(self) -> "ScoreTable":
        """Return the table as one seed, whose scores are the mean of these seeds'."""
        answers = [[each for seed in self.answers for each in seed]] if self.answers else []
        return replace(self.with_credit(self.credit.mean(axis=0)), answers=answers, options=self.options)

    def pooled(self) -> "ScoreTable":
        """Return a table of accuracy with one seed, in which each item occurs once for each of these."""
        return replace(
            self._with_arrays(lambda array: array.reshape(1, -1)),
            ids=[*self.ids] * self.seeds,
            groups=[*self.groups] * self.seeds,
            gold=[*self.gold] * self.seeds,
        )

    def where(self, kept: ArrayLike) -> "ScoreTable":
        """Return the table of some items, given by their places or by a truth value for each."""
        places = np.arange(self.items)[np.asarray(kept)]
        return replace(
            self._with_arrays(lambda array: array[:, places]),
            ids=[self.ids[place] for place in places],
            groups=[self.groups[place] for place in places],
            gold=[self.gold[place] for place in places],
            answers=[[each.where(places) for each in seed] for seed in self.answers],
            options=[self.options[place] for place in places] if self.options else (),
        )

    def of(self, ids: Iterable[str]) -> "ScoreTable":
        """Return the table of these items, in this order."""
        places = {id_: place for place, id_ in enumerate(self.ids)}
        return self.where([places[id_] for id_ in ids])

    def with_credit(self, credit: ArrayLike) -> "ScoreTable":
        """Return the table of accuracy of a system that has these scores on the same items."""
        return ScoreTable(self.ids, self.groups, self.gold, np.atleast_2d(np.asarray(credit, dtype=float)))

    def always(self, answer: str) -> "ScoreTable":
        """Return the table of a system that gives one answer to all these items."""
        return self.with_credit([gold == answer for gold in self.gold])

    def _with_arrays(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> "ScoreTable":
        predictions, confidence = (a if a is None else change(a) for a in (self.predictions, self.confidence))
        return ScoreTable(self.ids, self.groups, self.gold, change(self.credit), predictions, confidence)


def stacked(tables: Iterable[ScoreTable]) -> ScoreTable:
    """Return one table with the seeds of several, which must have the same items in the same order."""
    every = list(tables)
    if any(table.ids != every[0].ids for table in every):
        raise ValueError("The tables have different items.")

    def joined(arrays: list[Any]) -> Any:
        return None if arrays[0] is None else np.vstack(arrays)

    return replace(
        every[0],
        credit=joined([table.credit for table in every]),
        predictions=joined([table.predictions for table in every]),
        confidence=joined([table.confidence for table in every]),
        answers=[seed for table in every for seed in table.answers],
    )
