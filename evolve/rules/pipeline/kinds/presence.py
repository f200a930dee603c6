"""`score: presence`."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evolve.concurrency import gather_settled
from evolve.rules.pipeline.kinds.base import FRAME_KEYS, YES_NO, Kind, QuestionReader, Raw, Scored, log_odds
from evolve.rules.pipeline.mentions import named_frames
from evolve.rules.pipeline.options import declines, options_of

# How far below the least likely count an impossible one scores.
_IMPOSSIBLE = 5.0
_EVERY_FRAME = re.compile(r"(?i)\b(?:both|all|every|each)\b")


async def _score(reader: QuestionReader) -> Scored:
    question, options = reader.question, options_of(reader.question)

    async def odds(subject: str, frames: Sequence[int]) -> Raw:
        text = f"{subject}\n{reader.reading.instructions}"
        calls = (replace(reader.alone(frame, text), words=YES_NO) for frame in frames)
        found = [
            value
            for value in map(log_odds, await gather_settled(map(reader.ask, calls)))
            if value is not None
        ]
        return found if len(found) == len(frames) else None

    async def option_odds(option: str) -> Raw:
        # Even odds put "None of the above" ahead of every option that no frame shows.
        return (
            [0.0] if declines(option) else await odds(f"Question: Is there {option}?", named_frames(question))
        )

    if options.form == "texts":
        rows = await gather_settled(map(option_odds, question.options))
        return [max(row) for row in rows if row] if all(rows) else None, []
    frames = named_frames(question) if options.form == "yes and no" else reader.frames
    if not (by_frame := await odds(f"Question: {question.text}", frames)):
        return None, []
    if options.form == "frames":
        return [sum(by_frame[frame - 1] for frame in named) for named in options.frames], []
    if options.form == "numbers":
        counts = _counts(by_frame)
        return [counts[n] if n < len(counts) else min(counts) - _IMPOSSIBLE for n in options.numbers], []
    deciding = min(by_frame) if _EVERY_FRAME.search(question.text) else max(by_frame)
    return [deciding * yes for yes in options.yes], []


def _counts(odds: Sequence[float]) -> list[float]:
    """Return the log score of each number of frames saying yes, if the frames are independent."""
    scores = np.zeros(1)
    for value in odds:
        scores = np.logaddexp(np.append(scores, -np.inf), np.append(-np.inf, scores + value))
    return [float(score) for score in scores]


KIND = Kind(
    "asks each frame alone whether it shows the subject of the question, or else each option, and pools the "
    "odds into which frames, how many, or any",
    _score,
    lambda reading, options, pictures: pictures * (1 + options) // 2,
    FRAME_KEYS,
    needs="words",
    instructions="Does this image show what the question asks about? Reply Yes or No.",
    reply="Yes or No on whether one image shows what is asked about",
    applies=lambda question: len(question.pictures) > 1,
)
