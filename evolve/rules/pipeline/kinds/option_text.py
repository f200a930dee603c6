"""`score: option_text`."""

from collections.abc import Callable
from dataclasses import replace

from evolve.models.types import Call
from evolve.rules.pipeline.kinds.base import QUESTION_KEYS, Kind, QuestionReader, Scored, with_thoughts
from evolve.rules.views import Order


async def _score(reader: QuestionReader) -> Scored:
    async def one(call: Callable[[str], Call], order: Order) -> Scored:
        reply = await reader.ask(replace(call(""), continuations=reader.question.options))
        if reply.logprobs and reader.reading.length == "per_token":
            return [p / max(1, n) for p, n in zip(reply.logprobs, reply.lengths, strict=True)], []
        return list(reply.logprobs or ()) or None, []

    return await reader.over_views(one)


KIND = Kind(
    "scores each option by the likelihood of its text as the reply",
    _score,
    lambda reading, options, pictures: with_thoughts(reading, 1),
    QUESTION_KEYS | {"length"},
    needs="continuations",
    wording="text_instructions",
    reply="a short answer in words",
)
