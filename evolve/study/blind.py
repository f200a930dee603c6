"""Scoring a strategy without its images, for the two checks that every study makes."""

from collections.abc import Awaitable, Sequence
from dataclasses import replace

from evolve.concurrency import Throttle
from evolve.errors import ContextOverflow
from evolve.evaluation.cases import Case
from evolve.evaluation.evaluator import Evaluator, Trial
from evolve.evaluation.outcomes import Outcomes
from evolve.models.types import Ask, Call, Message, Reply


def has_images(cases: Sequence[Case]) -> bool:
    return any(case.item.images for case in cases)


def without_pictures(ask: Ask) -> Ask:
    """Return an `ask` that takes the pictures out of each call. A user's rule may need the question's."""

    def blind(call: Call) -> Awaitable[Reply]:
        texts = (
            Message(m.role, tuple(p for p in m.parts if isinstance(p, str)) or ("",)) for m in call.messages
        )
        return ask(replace(call, messages=tuple(texts)))

    return blind


async def score_blind(evaluator: Evaluator, trial: Trial, throttle: Throttle | None = None) -> Outcomes:
    """Return a trial's outcomes with every picture withheld, or none if a call overflows the context."""
    [outcomes] = await evaluator.evaluate([replace(trial, ask=without_pictures(trial.ask))], throttle)
    return () if isinstance(outcomes, ContextOverflow) else outcomes
