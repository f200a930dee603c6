"""Answers by option, and the same answers by class."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp
from typing import Protocol

import numpy as np

from evolve.data.classes import class_codes
from evolve.records.events import Outcome
from evolve.stats.answers import ClassAnswers
from evolve.stats.objective import UNANSWERED, Objective


class LabelledItem(Protocol):
    """An item with its gold letter, as read from the data or from a study's folder."""

    @property
    def options(self) -> tuple[str, ...]: ...

    @property
    def letters(self) -> str: ...

    @property
    def answer(self) -> str: ...


@dataclass(frozen=True, slots=True)
class OptionAnswer:
    """An answer to an item, by the places of its options. Probabilities need not add up to 1."""

    options: tuple[str, ...]
    gold: int
    predicted: int | None = None
    probabilities: Sequence[float] | None = None


def outcome_answer(outcome: Outcome, item: LabelledItem) -> OptionAnswer:
    gold, logprobs = item.letters.index(item.answer), outcome.logprobs
    predicted = item.letters.index(outcome.prediction) if outcome.prediction else None
    return OptionAnswer(item.options, gold, predicted, logprobs and [exp(each) for each in logprobs])


def class_answers(
    objective: Objective, given: Sequence[OptionAnswer], folds: Sequence[int] | None = None
) -> ClassAnswers:
    """Return answers by option as answers by class."""
    count = len(objective.classes)
    gold, predicted = np.zeros(len(given), dtype=np.int64), np.full(len(given), UNANSWERED)
    width = count + max((len(answer.options) for answer in given), default=0)
    weights, offered = np.zeros((len(given), width)), np.zeros((len(given), width), dtype=bool)
    for place, answer in enumerate(given):
        codes = class_codes(answer.options, objective.classes)
        gold[place], offered[place, codes] = codes[answer.gold], True
        if answer.predicted is not None:
            predicted[place] = codes[answer.predicted]
            for code, probability in zip(codes, answer.probabilities or (), strict=False):
                weights[place, code] += probability
    totals = weights.sum(axis=1, keepdims=True)
    probabilities = weights[:, :count] / np.where(totals > 0, totals, np.nan)
    by_fold = None if folds is None else np.array(folds)
    return ClassAnswers(objective, gold, predicted, probabilities, offered[:, :count], by_fold)
