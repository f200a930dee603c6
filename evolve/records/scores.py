"""Stored rows as a table of scores: a journal's outcomes, and the lines of `predictions.jsonl`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from evolve.data.classes import class_of
from evolve.data.items import Item
from evolve.records.answers import OptionAnswer, class_answers, outcome_answer
from evolve.records.events import Outcome
from evolve.records.folder import ItemRecord
from evolve.stats.objective import ACCURACY, Objective
from evolve.stats.scores import ScoreTable


@dataclass(frozen=True, slots=True, kw_only=True)
class PredictedRow:
    """One line of `predictions.jsonl`. Letters are the data's."""

    id: str
    group: str
    gold: str | None = None
    prediction: str | None
    correct: bool | None = None
    probabilities: dict[str, float] | None = None
    # What the item shares with the strategy's search, if anything.
    searched: str | None = None
    refused: bool | None = None
    simulated: bool | None = None
    # Under a threshold: whether it withheld an answer, and that answer.
    abstained: bool | None = None
    withheld: str | None = None
    # The text of each option by its letter, where the items share classes.
    options: dict[str, str] | None = None

    def __post_init__(self) -> None:
        if (self.gold is None) != (self.correct is None):
            raise ValueError("`gold` and `correct` come together")
        if self.probabilities and self.answer not in self.probabilities:
            raise ValueError("the prediction has no probability")
        letters = {self.gold, self.answer, *(self.probabilities or ())} - {None}
        if self.options is not None and not letters <= self.options.keys():
            raise ValueError("a letter is not one of the options")

    @property
    def answer(self) -> str | None:
        """The strategy's answer, withheld or not."""
        return self.withheld or self.prediction

    @property
    def confidence(self) -> float | None:
        """The probability of `answer`."""
        return self.probabilities[self.answer] if self.probabilities and self.answer else None

    @property
    def by_option(self) -> OptionAnswer:
        """The answer of a row that has `options` and a gold answer."""
        letters, texts = zip(*(self.options or {}).items(), strict=True)
        predicted = letters.index(self.answer) if self.answer else None
        probabilities = (
            [self.probabilities.get(letter, 0) for letter in letters] if self.probabilities else None
        )
        return OptionAnswer(texts, letters.index(self.gold), predicted, probabilities)

    def stored(self) -> dict[str, Any]:
        """Return the keys that are written. Only the prediction and its probabilities may be null."""
        values = ((field.name, getattr(self, field.name)) for field in fields(self))
        nullable = "prediction", "probabilities"
        return {key: value for key, value in values if value is not None or key in nullable}


def outcome_scores(
    outcomes: Sequence[Outcome],
    items: Mapping[str, Item | ItemRecord],
    objective: Objective = ACCURACY,
    folds: Sequence[int] | None = None,
) -> ScoreTable:
    """Return the table of one strategy's outcomes, in their order. `items` are by id.

    In a cross-validation, `folds` has the fold of each outcome.
    """
    own = [items[outcome.id] for outcome in outcomes]
    given = list(map(outcome_answer, outcomes, own)) if objective.classes else []
    return ScoreTable(
        [outcome.id for outcome in outcomes],
        [item.group for item in own],
        [item.answer for item in own],
        np.array([[outcome.correct for outcome in outcomes]], dtype=float),
        np.array([[outcome.prediction or "" for outcome in outcomes]], dtype=str),
        np.array([[outcome.confidence for outcome in outcomes]], dtype=float),
        [[class_answers(objective, given, folds)]] if given else (),
        [dict(zip(item.letters, map(class_of, item.options), strict=False)) for item in own],
    )


def gold_scores(items: Iterable[Item | ItemRecord], objective: Objective) -> ScoreTable:
    """Return the table of a system that answers none of the items, which holds their gold answers."""
    by_id = {item.id: item for item in items}
    return outcome_scores([Outcome(id_, None, False) for id_ in by_id], by_id, objective)


def predicted_scores(rows: Iterable[PredictedRow], objective: Objective = ACCURACY) -> ScoreTable:
    """Return the table of the rows that have a gold answer. An answer that was withheld counts as given."""
    scored = [row for row in rows if row.gold]
    given = [row.by_option for row in scored] if objective.classes else []
    texts = (row.options or dict.fromkeys(row.probabilities or (), "") for row in scored)
    options = [{letter: class_of(text) for letter, text in own.items()} for own in texts]
    return ScoreTable(
        [row.id for row in scored],
        [row.group for row in scored],
        [str(row.gold) for row in scored],
        np.array([[row.correct or row.withheld == row.gold for row in scored]], dtype=float),
        np.array([[row.answer or "" for row in scored]], dtype=str),
        np.array([[row.confidence for row in scored]], dtype=float),
        [[class_answers(objective, given)]] if given else (),
        options if all(options) else (),
    )
