"""`score: letters`."""

from collections.abc import Callable
from dataclasses import replace
from math import log

from evolve.data.items import LETTERS
from evolve.models.types import Call
from evolve.rules.base import View
from evolve.rules.pipeline.keys import ReadingKeys
from evolve.rules.pipeline.kinds.base import (
    QUESTION_KEYS,
    TEXT_CONFIDENCE,
    Kind,
    QuestionReader,
    Raw,
    Scored,
    with_thoughts,
)
from evolve.rules.views import Order, ask_view


async def _score(reader: QuestionReader) -> Scored:
    async def one(call: Callable[[str], Call], order: Order) -> Scored:
        view = await ask_view(reader.ask, replace(call(""), letters=len(order)), reader.question, order)
        return _by_option(view), [view]

    return await reader.over_views(one)


def _by_option(view: View) -> Raw:
    if view.logprobs:
        return [logprob for _, logprob in sorted(zip(view.order, view.logprobs, strict=True))]
    if view.choice is None:
        return None
    other = log((1 - TEXT_CONFIDENCE) / (len(view.order) - 1))
    return [log(TEXT_CONFIDENCE) if option == view.choice else other for option in range(len(view.order))]


def _calls(reading: ReadingKeys, options: int, pictures: int) -> int:
    views = min(reading.views, options)
    return with_thoughts(reading, views, views)


KIND = Kind(
    "scores each option by the probability of its letter",
    _score,
    _calls,
    QUESTION_KEYS | {"views"},
    wording="instructions",
    reply="one letter",
    lists_options=True,
    solved=lambda example, _: ("", LETTERS[example.gold]),
)
