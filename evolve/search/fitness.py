"""Fitness: the score by which a run ranks its candidates."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from evolve.records.events import Outcome
from evolve.search.scoring import OutcomeScores
from evolve.search.settings import SearchSettings
from evolve.stats.totals import Floats

# Answers whose margin is in this lower share of a candidate's own margins earn partial credit.
PARTIAL_CREDIT_SHARE = 0.85
# The weight of what a rule does after averaging its views: its vote, tie-break and reranking.
# That part is as noisy as accuracy. A small weight still ranks strategies that share their views.
DECISION_WEIGHT = 0.1

BY_ACCURACY = OutcomeScores()

# Whole answers, scored by the objective, or partial credit for their margins.
Scale = Literal["accuracy", "margin"]


@dataclass(frozen=True)
class Fitness:
    """The fitness function of one run. Call it on a candidate's outcomes."""

    scale: Scale
    # The fitness that each call per item costs.
    cost: float = 0.0
    scores: OutcomeScores = BY_ACCURACY

    @classmethod
    def for_run(
        cls, settings: SearchSettings, start: Sequence[Outcome], scores: OutcomeScores = BY_ACCURACY
    ) -> Self:
        """Return the fitness for a run whose start had these outcomes.

        The scale is chosen once, because scores on different scales cannot be ranked against each other.
        """
        # Only a mean of right answers has a version with partial credit.
        if settings.fitness == "accuracy" or scores.objective.name in ("macro_f1", "auc"):
            return cls("accuracy", settings.cost, scores)
        with_margin = sum(outcome.margin is not None for outcome in start)
        answered = sum(outcome.prediction is not None for outcome in start)
        return cls("margin" if 2 * with_margin > answered else "accuracy", settings.cost, scores)

    def __call__(self, outcomes: Sequence[Outcome]) -> float:
        return fmean(self.item_scores(outcomes))

    def item_scores(self, outcomes: Sequence[Outcome]) -> list[float]:
        if self.scale == "accuracy":
            pairs = zip(self.scores(outcomes).tolist(), outcomes, strict=True)
            return [score - self.cost * outcome.calls for score, outcome in pairs]
        margins, right = (
            np.array([o.margin for o in outcomes], float),
            np.array([o.correct for o in outcomes]),
        )
        partial = ranked_margins(margins, right)
        credits: list[float] = partial.tolist()
        if self.scores.objective.name != "accuracy":
            # Centred, so that a rare class's large weight adds no noise of its own.
            weights = self.scores.weights(outcomes)
            mean = (weights * partial).mean()
            credits = (mean + weights * (partial - mean)).tolist()
        if not self.cost:
            return credits
        return [credit - self.cost * _charged_calls(o) for credit, o in zip(credits, outcomes, strict=True)]


def ranked_margins(margins: Floats, right: NDArray[np.bool_]) -> Floats:
    """Return each answer's credit: like accuracy, but near misses and narrow wins count about half.

    That removes most of the noise. The credit uses the rank of each margin among the candidate's own, so a
    prompt that only raises the model's confidence gains nothing.

    An answer without probabilities has a margin of NaN. It gets the least credit that it could have had with
    them: DECISION_WEIGHT if it is right, and 0 otherwise. It also counts as outranking every margin, so it
    raises no other rank. Removing probabilities then never helps a model that is mostly right.
    """
    sizes, ahead, missing = np.abs(margins), margins > 0, np.isnan(margins)
    ordered = np.sort(sizes)
    ranks = (ordered.searchsorted(sizes, "left") + ordered.searchsorted(sizes, "right")) / 2 / len(sizes)
    weights = np.minimum(1.0, ranks / PARTIAL_CREDIT_SHARE)
    credits = 0.5 + np.where(ahead, weights, -weights) / 2 + DECISION_WEIGHT * (1.0 * right - ahead)
    return np.where(missing, DECISION_WEIGHT * right, credits)


def _charged_calls(outcome: Outcome) -> float:
    """Count calls made after the vote at the weight that their effect has in the fitness."""
    if outcome.margin is None or outcome.logprobs is not None:
        return outcome.calls
    views = len(outcome.votes) or outcome.calls
    return views + DECISION_WEIGHT * (outcome.calls - views)
