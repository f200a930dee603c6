"""Which pictures a reading shows, and with which captions."""

from collections.abc import Sequence

from evolve.data.images.picture import Picture, Transform, transformed
from evolve.rules.base import Question
from evolve.rules.pipeline.keys import ReadingKeys
from evolve.rules.pipeline.mentions import named_frames, plain_mentions

Parts = tuple[str | Picture, ...]

_CROPS = {
    "none": (),
    "centre": ((1, 1, 3, 3),),
    "quadrants": ((0, 0, 2, 2), (2, 0, 4, 2), (0, 2, 2, 4), (2, 2, 4, 4)),
}


def frame_sets(reading: ReadingKeys, question: Question) -> list[Parts]:
    """Return the captions and pictures of each call: one set, or with `frames: each` one for each frame."""
    numbers = list(range(1, len(question.pictures) + 1))
    if reading.frames == "each" and numbers:
        return [_parts(reading, question, [number]) for number in numbers]
    return [all_frames(reading, question)]


def all_frames(reading: ReadingKeys, question: Question) -> Parts:
    """Return the captions and pictures of a question in one call."""
    numbers = list(range(1, len(question.pictures) + 1))
    if reading.frames == "named":
        numbers = named_frames(question, plain_mentions)
    chosen = {"none": [], "described": [], "reversed": numbers[::-1]}.get(reading.frames, numbers)
    return _parts(reading, question, chosen)


def _parts(reading: ReadingKeys, question: Question, numbers: Sequence[int]) -> Parts:
    total = len(question.pictures)
    frames = [question.pictures[number - 1] for number in numbers]
    if reading.numbered:
        frames = [transformed([f], Transform("number", (n,))) for n, f in zip(numbers, frames, strict=True)]
    if reading.frames == "montage" and total > 1:
        montage = transformed(frames, Transform("montage"))
        return (f"Images 1 to {total}, row by row:", *with_crops(reading, montage))
    # A frame keeps its own number, so "image 2" in the question still means the same picture. If frames
    # are dropped or reordered, they need that number even where the strategy has no caption.
    caption = reading.caption or ("" if list(numbers) == list(range(1, total + 1)) else "Image {n}:")
    parts: list[str | Picture] = []
    for number, frame in zip(numbers, frames, strict=True):
        if caption:
            parts.append(caption.replace("{n}", str(number)).replace("{total}", str(total)))
        parts += with_crops(reading, frame)
    return tuple(parts)


def with_crops(reading: ReadingKeys, frame: Picture) -> list[Picture]:
    pictures = [frame, *(transformed([frame], Transform("crop", box)) for box in _CROPS[reading.zoom])]
    if reading.max_side:
        return [transformed([picture], Transform("resize", (reading.max_side,))) for picture in pictures]
    return pictures
