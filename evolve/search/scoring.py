"""The objective, applied to a candidate's outcomes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import exp

import numpy as np

from evolve.data.classes import class_codes
from evolve.data.items import Item
from evolve.records.events import Outcome
from evolve.stats.objective import ACCURACY, UNANSWERED, Codes, Objective
from evolve.stats.totals import Floats


@dataclass(frozen=True)
class OutcomeScores:
    """Scores outcomes by an objective. Any objective but accuracy needs the `items`, by id."""

    objective: Objective = ACCURACY
    items: Mapping[str, Item] = field(default_factory=dict)

    def __call__(self, outcomes: Sequence[Outcome]) -> Floats:
        """Return a score for each outcome. Their mean is the objective's value."""
        if self.objective.name == "accuracy":
            return np.array([outcome.correct for outcome in outcomes], float)
        predicted = np.array([self._code(outcome.id, outcome.prediction) for outcome in outcomes])
        probabilities = self._probabilities(outcomes) if self.objective.name == "auc" else None
        return self.objective.contributions(self._gold(outcomes), predicted, probabilities)

    def weights(self, outcomes: Sequence[Outcome]) -> Floats:
        """Return what each outcome's item counts for in a mean."""
        if self.objective.name == "accuracy":
            return np.ones(len(outcomes))
        return self.objective.weights(self._gold(outcomes))

    def _gold(self, outcomes: Sequence[Outcome]) -> Codes:
        return np.array([self._code(outcome.id, self.items[outcome.id].answer) for outcome in outcomes])

    def _code(self, id_: str, letter: str | None) -> int:
        item = self.items[id_]
        codes = class_codes(item.options, self.objective.classes)
        return codes[item.letters.index(letter)] if letter else UNANSWERED

    def _probabilities(self, outcomes: Sequence[Outcome]) -> Floats:
        classes = self.objective.classes
        rows = np.zeros((len(outcomes), len(classes)))
        for row, outcome in zip(rows, outcomes, strict=True):
            if outcome.logprobs is None:
                row[:] = np.nan
                continue
            codes = class_codes(self.items[outcome.id].options, classes)
            for code, logprob in zip(codes, outcome.logprobs, strict=True):
                if code < len(classes):
                    row[code] += exp(logprob)
        return rows
