"""`score: verify`."""

from collections.abc import Callable
from dataclasses import replace

from evolve.concurrency import gather_settled
from evolve.models.types import Call
from evolve.rules.base import Example
from evolve.rules.pipeline.kinds.base import (
    QUESTION_KEYS,
    YES_NO,
    Kind,
    QuestionReader,
    Scored,
    log_odds,
    with_thoughts,
)
from evolve.rules.views import Order


async def _score(reader: QuestionReader) -> Scored:
    async def one(call: Callable[[str], Call], order: Order) -> Scored:
        calls = (replace(call(_proposal(reader.question.options[o])), words=YES_NO) for o in order)
        odds = [
            value
            for value in map(log_odds, await gather_settled(map(reader.ask, calls)))
            if value is not None
        ]
        return odds if len(odds) == len(order) else None, []

    return await reader.over_views(one)


def _proposal(option: str) -> str:
    return f"Proposed answer: {option}"


def _solved(example: Example, index: int) -> tuple[str, str]:
    # Right and wrong proposals alternate, so that the examples do not teach the model to agree.
    options = example.question.options
    return _proposal(options[(example.gold + index % 2) % len(options)]), "No" if index % 2 else "Yes"


KIND = Kind(
    "asks about each option whether it is right, and scores it by the odds of yes",
    _score,
    lambda reading, options, pictures: with_thoughts(reading, options),
    QUESTION_KEYS,
    needs="words",
    wording="verify_instructions",
    reply="Yes or No on the proposed answer",
    solved=_solved,
)
