"""What candidates are ranked by."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from statistics import fmean

from evolve.records.facts import Outcome
from evolve.search.settings import SearchSettings

# Answers in the less sure part of a candidate's own range earn partial credit.
_UNSURE = 0.7
# The weight of what the rule did beyond the mean of its views: its vote, tie-break and reranking.
_DECISION = 0.3


def fitness(outcomes: Sequence[Outcome], settings: SearchSettings) -> float:
    return fmean(item_scores(outcomes, settings))


def item_scores(outcomes: Sequence[Outcome], settings: SearchSettings) -> list[float]:
    credit = (
        ranked_margins(outcomes) if settings.fitness == "ranked_margin" else [o.correct for o in outcomes]
    )
    return [earned - settings.cost * o.calls for earned, o in zip(credit, outcomes, strict=True)]


def ranked_margins(outcomes: Sequence[Outcome]) -> list[float]:
    """Accuracy with near misses and narrow wins counted as about half, which takes out most of its noise.

    An answer's credit depends on the rank of its margin among the candidate's own margins, never on
    its size. So a wording that only makes the model surer of everything scores exactly the same.
    """
    sizes = sorted(abs(outcome.margin) for outcome in outcomes if outcome.margin is not None)
    scores = []
    for outcome in outcomes:
        if outcome.margin is None:
            scores.append(float(outcome.correct))
            continue
        size, ahead = abs(outcome.margin), outcome.margin > 0
        rank = (bisect_left(sizes, size) + bisect_right(sizes, size)) / 2 / len(sizes)
        sure = min(1.0, rank / _UNSURE)
        scores.append(0.5 + (sure if ahead else -sure) / 2 + _DECISION * (outcome.correct - ahead))
    return scores
