"""`score: agreement`."""

from dataclasses import replace

import numpy as np

from evolve.concurrency import gather_settled
from evolve.rules.base import Question
from evolve.rules.pipeline.kinds.base import FRAME_KEYS, WHAT_IS_SHOWN, Kind, QuestionReader, Scored
from evolve.rules.pipeline.mentions import named_frames
from evolve.rules.pipeline.options import options_of


async def _score(reader: QuestionReader) -> Scored:
    options, asked = options_of(reader.question), reader.reading.instructions or ""
    named = named_frames(reader.question)
    frames = named if options.form == "yes and no" and len(named) > 1 else list(reader.frames)
    texts = await gather_settled(reader.describe(frame, asked) for frame in frames)
    if not all(texts):
        return None, []
    calls = (replace(reader.alone(frame, asked), continuations=texts) for frame in (None, *frames))
    replies = await gather_settled(map(reader.ask, calls))
    if not all(reply.logprobs for reply in replies):
        return None, []
    scores = np.array([reply.logprobs for reply in replies])
    # Above 0, another frame's description fits a frame more as it fits its own than as it fits no image.
    fits = scores[1:] - (scores[1:].diagonal() + scores[0]) / 2
    alike = (fits + fits.T) / 2
    np.fill_diagonal(alike, np.nan)
    if options.form == "yes and no":
        return [float(np.nanmin(alike)) * yes for yes in options.yes], []
    typical = np.nanmean(alike, 1)
    return [float(sum(typical[f - 1] - typical.mean() for f in named)) for named in options.frames], []


def _applies(question: Question) -> bool:
    # Of two frames, neither is more typical than the other.
    least = {"yes and no": 2, "frames": 3}.get(options_of(question).form)
    return least is not None and len(question.pictures) >= least


KIND = Kind(
    "has each frame described, and scores whether the frames show the same thing, or which is most like the "
    "others, by how well each description fits the other frames",
    _score,
    lambda reading, options, pictures: pictures + 1,
    FRAME_KEYS,
    needs="continuations",
    instructions=WHAT_IS_SHOWN,
    reply="a few words on what one image shows",
    applies=_applies,
)
