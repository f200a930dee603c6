"""Stored rows as a table of scores: a journal's outcomes, and the lines of `predictions.jsonl`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from evolve.data.items import Item
from evolve.records.events import Outcome
from evolve.records.folder import ItemRecord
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

    def __post_init__(self) -> None:
        if (self.gold is None) != (self.correct is None):
            raise ValueError("`gold` and `correct` come together")
        if self.probabilities and self.answer not in self.probabilities:
            raise ValueError("the prediction has no probability")

    @property
    def answer(self) -> str | None:
        """The strategy's answer, withheld or not."""
        return self.withheld or self.prediction

    @property
    def confidence(self) -> float | None:
        """The probability of `answer`."""
        return self.probabilities[self.answer] if self.probabilities and self.answer else None

    def stored(self) -> dict[str, Any]:
        """Return the keys that are written. Only the prediction and its probabilities may be null."""
        values = ((field.name, getattr(self, field.name)) for field in fields(self))
        nullable = "prediction", "probabilities"
        return {key: value for key, value in values if value is not None or key in nullable}


def outcome_scores(outcomes: Sequence[Outcome], items: Mapping[str, Item | ItemRecord]) -> ScoreTable:
    """Return the table of one strategy's outcomes, in their order. `items` are by id."""
    return ScoreTable(
        [outcome.id for outcome in outcomes],
        [items[outcome.id].group for outcome in outcomes],
        [items[outcome.id].answer for outcome in outcomes],
        np.array([[outcome.correct for outcome in outcomes]], dtype=float),
        np.array([[outcome.prediction or "" for outcome in outcomes]], dtype=str),
        np.array([[outcome.confidence for outcome in outcomes]], dtype=float),
    )


def predicted_scores(rows: Iterable[PredictedRow]) -> ScoreTable:
    """Return the table of the rows that have a gold answer. An answer that was withheld counts as given."""
    scored = [row for row in rows if row.gold]
    return ScoreTable(
        [row.id for row in scored],
        [row.group for row in scored],
        [str(row.gold) for row in scored],
        np.array([[row.correct or row.withheld == row.gold for row in scored]], dtype=float),
        np.array([[row.answer or "" for row in scored]], dtype=str),
        np.array([[row.confidence for row in scored]], dtype=float),
    )
