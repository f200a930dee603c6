"""`score: reasoned`. It needs neither probabilities nor a continued reply, so it works on any server."""

from collections import Counter
from math import log

from evolve.concurrency import gather_settled
from evolve.models.types import Call
from evolve.rules.base import View
from evolve.rules.pipeline.frames import Parts
from evolve.rules.pipeline.kinds.base import QUESTION_KEYS, TEXT_CONFIDENCE, Kind, QuestionReader, Scored
from evolve.rules.views import as_given, ask_view, sampled

# No further chain is drawn once one answer has this many more than any other.
_LEAD = 2


async def _score(reader: QuestionReader) -> Scored:
    question, think, order = reader.question, reader.reading.think, as_given(reader.question)
    assert think

    async def chains(frames: Parts) -> Scored:
        text = reader.text(question, order, think.instructions)
        call = Call(reader.chat(frames, text), max_tokens=think.tokens, think=True)
        views: list[View] = []
        while more := min(_LEAD - _lead(views), think.samples - len(views)):
            numbers = range(len(views), len(views) + more)
            calls = [sampled(call, number) if think.samples > 1 else call for number in numbers]
            views += await gather_settled(ask_view(reader.ask, each, question, order) for each in calls)
        votes = _votes(views)
        # With this much added to every count, a single chain's answer has TEXT_CONFIDENCE.
        extra = (1 - TEXT_CONFIDENCE) / (TEXT_CONFIDENCE * len(order) - 1)
        return [log(votes[option] + extra) for option in order] if votes else None, views

    return await reader.over_frames(chains)


def _votes(views: list[View]) -> Counter[int]:
    return Counter(view.choice for view in views if view.choice is not None)


def _lead(views: list[View]) -> int:
    first, second, *_ = [*sorted(_votes(views).values(), reverse=True), 0, 0]
    return first - second


KIND = Kind(
    "lets the model reason and give its answer in one reply, and counts the answers of several chains",
    _score,
    lambda reading, options, pictures: min(reading.think.samples, 4) if reading.think else 1,
    QUESTION_KEYS - {"examples"},
    instructions='End with a line of the form "Answer: X", where X is the letter of the best option.',
    reply="a last line with the letter of the best option",
    lists_options=True,
    thinks=True,
)
