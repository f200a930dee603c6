"""The objective, applied to a candidate's outcomes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from evolve.data.items import Item
from evolve.records.answers import class_answers, outcome_answer
from evolve.records.events import Outcome
from evolve.stats.answers import ClassAnswers
from evolve.stats.objective import ACCURACY, Objective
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
        return self._by_class(outcomes).contributions

    def weights(self, outcomes: Sequence[Outcome]) -> Floats:
        """Return what each outcome's item counts for in a mean."""
        if self.objective.name == "accuracy":
            return np.ones(len(outcomes))
        return self.objective.weights(self._by_class(outcomes).gold)

    def _by_class(self, outcomes: Sequence[Outcome]) -> ClassAnswers:
        return class_answers(self.objective, [outcome_answer(each, self.items[each.id]) for each in outcomes])
