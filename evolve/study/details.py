"""What a study's holdout and test outcomes hold for the report: their price, and each reading's vote."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from math import exp

from evolve.evaluation.cases import Case
from evolve.evaluation.outcomes import Prediction, score_in_full
from evolve.models.prices import TokenPrices, priced, tokens_alone
from evolve.records.events import Outcome, ReadingVote
from evolve.rules.base import Decision
from evolve.rules.pipeline.block import PipelineDecision
from evolve.rules.pipeline.scores import NOT_READ


def detailed_scorer(
    prices: Mapping[str | None, float | TokenPrices], *, votes: bool = False
) -> Callable[[Case, Prediction], Outcome]:
    """Return a scorer whose outcomes have their priced tokens, and with `votes` what each reading said."""

    def scorer(case: Case, prediction: Prediction) -> Outcome:
        asked = dict(prediction.asked).items()
        cost = sum(
            priced(price, tokens_alone([pair for pair in asked if pair[0].model == model]))
            for model, price in prices.items()
        )
        readings = reading_votes(case, prediction.decision) if votes else ()
        return replace(score_in_full(case, prediction), cost=float(f"{cost:.4g}"), readings=readings)

    return scorer


def reading_votes(case: Case, decision: Decision) -> tuple[ReadingVote, ...]:
    """Return a vote for each reading up to any early stop, or none for a rule that has no readings."""
    if not isinstance(decision, PipelineDecision):
        return ()
    votes = []
    for number, score in enumerate(decision.scores):
        in_data_order = sorted(zip(case.order, score.logprobs or (), strict=False))
        weight = round(decision.weights[number], 6) if decision.weights else None
        votes.append(
            ReadingVote(weight, tuple(round(exp(p), 3) for _, p in in_data_order), score is not NOT_READ)
        )
    return tuple(votes)
