"""`score: content`."""

from dataclasses import replace

from evolve.concurrency import gather_settled
from evolve.rules.pipeline.kinds.base import FRAME_KEYS, WHAT_IS_SHOWN, Kind, QuestionReader, Scored, pooled
from evolve.rules.pipeline.mentions import named_frames
from evolve.rules.pipeline.options import options_of

# The share of an option's score without an image that is taken off. With none, short and common texts win,
# and with all of it rare ones do.
_BLIND_SHARE = 0.5


async def _score(reader: QuestionReader) -> Scored:
    question, reading = reader.question, reader.reading
    calls = (reader.alone(frame, reading.instructions or "") for frame in (None, *named_frames(question)))
    blind, *seen = await gather_settled(
        reader.ask(replace(call, prefix=reading.prefix or "", continuations=question.options))
        for call in calls
    )
    best = pooled([list(reply.logprobs or ()) for reply in seen], max)
    if not (best and blind.logprobs):
        return None, []
    return [own - _BLIND_SHARE * without for own, without in zip(best, blind.logprobs, strict=True)], []


KIND = Kind(
    "asks each frame alone what it shows, and scores each option by its likelihood in its best frame",
    _score,
    lambda reading, options, pictures: pictures + 1,
    FRAME_KEYS,
    needs="continuations",
    instructions=WHAT_IS_SHOWN,
    reply="a few words on what one image shows",
    applies=lambda question: bool(question.pictures) and options_of(question).form == "texts",
)
