"""Checking, on a few items, that a strategy and its model give the probabilities that the AUC needs."""

from collections.abc import Sequence

from evolve.errors import InputError
from evolve.evaluation.cases import Case
from evolve.evaluation.evaluator import Evaluator, Trial
from evolve.evaluation.outcomes import score_in_full
from evolve.models.types import Ask
from evolve.rules.base import Block
from evolve.rules.pipeline import Pipeline
from evolve.rules.pipeline.reading import Reading
from evolve.rules.registry import load_strategy

# One reply may be unclear, and then has no probabilities even from a model that gives them.
_TRIED = 4


async def require_probabilities(
    name: str, block: Block, cases: Sequence[Case], evaluator: Evaluator, ask: Ask
) -> None:
    """Raise an InputError unless a strategy gives probabilities for one of the first few cases."""
    if block.needs_fit:
        # It cannot decide before it has learnt, so a plain question stands in for its own.
        plain = block.with_structure([Reading()], "mean") if isinstance(block, Pipeline) else None
        block = plain or load_strategy("fixed")
    for case in cases[:_TRIED]:
        [outcome] = await evaluator.evaluate_one(Trial(block, [case], ask, scorer=score_in_full))
        if outcome.logprobs:
            return
    raise InputError(
        f"The objective auc needs each option's probability, and {name} gave none with this model. Use a "
        "server that returns log-probabilities, or the objective balanced_accuracy."
    )
