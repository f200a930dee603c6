"""What a question's options stand for: frames, numbers, yes and no, or anything else. English only."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from evolve.rules.base import Question
from evolve.rules.pipeline.mentions import NOUN, NUMBERS, mentions

Form = Literal["frames", "numbers", "yes and no", "texts"]

_NUMBER_WORDS = {word: number for number, word in enumerate(NUMBERS)}
_NUMBER_WORDS |= {"none": 0, "no": 0, "neither": 0, "both": 2}
_COUNT = rf"\d{{1,3}}|{'|'.join(_NUMBER_WORDS)}"
_NUMBER = re.compile(
    rf"(?:in |only |exactly |just |at least |all (?={_COUNT}))*({_COUNT}|all)(?: or more)?"
    rf"(?: of)?(?: them| these| the above| the)?(?: {NOUN})?"
)
_ONE_WORD = re.compile(r"(?i)(?:in |only |just |the )*([\w-]+)(?: one)?(?: only)?")
_WHICH_FRAME = re.compile(rf"(?i)\b(?:which|what)(?: one)?(?: of)?(?: the| these)?(?: \w+)? {NOUN}\b")
_HOW_MANY = re.compile(r"(?i)\bhow many\b|\bnumber of\b")
# A word of yes or no may be followed by more, but "No fracture" and "True lumen" are findings.
_POLAR = re.compile(
    r"(?:they are |they show )?(?:the )?"
    r"(?:(yes|same|different)\b|(no|true|false)(?= ?(?:[,;:.]|$)| (?:they|it|there)\b))"
)
# An option that declines the others.
_DECLINES = re.compile(
    r"(?i)(?:it is |i )?(?:none|neither|cannot|can't|not sure|not enough|unsure|unclear|unknown|uncertain)\b"
)


@dataclass(frozen=True)
class Options:
    """The form of a question's options. The one field for that form has a value for each option."""

    form: Form
    frames: tuple[frozenset[int], ...] = ()
    numbers: tuple[int, ...] = ()
    # 1 for yes, 0 for no, and a half for an option such as "Cannot tell".
    yes: tuple[float, ...] = ()


def options_of(question: Question) -> Options:
    return _options(question.text, question.options, len(question.pictures))


def declines(option: str) -> bool:
    """Whether an option, such as "None of the above" or "Cannot tell", names nothing that can be seen."""
    return bool(_DECLINES.match(option))


@lru_cache(4096)
def _options(question: str, options: tuple[str, ...], total: int) -> Options:
    texts = [option.strip(" .!") for option in options]
    if (polar := _as_yes_and_no(texts)) or total < 2:
        return polar or Options("texts")
    # Only the question tells whether "2" is a frame or a count.
    which = bool(_WHICH_FRAME.search(question)) and not _HOW_MANY.search(question)
    numbers, frames = _as_numbers(texts, total), _as_frames(texts, total, which)
    return ((frames or numbers) if which else (numbers or frames)) or Options("texts")


def _as_yes_and_no(texts: list[str]) -> Options | None:
    yes = tuple(value for text in texts if (value := _yes(text)) is not None)
    return Options("yes and no", yes=yes) if len(yes) == len(texts) and {0, 1} <= set(yes) else None


def _as_numbers(texts: list[str], total: int) -> Options | None:
    numbers = [number for text in texts if (number := _number(text, total)) is not None]
    # Numbers that are all above the number of frames count something else.
    if len(numbers) < len(texts) or min(filter(None, numbers), default=0) > total:
        return None
    return Options("numbers", numbers=tuple(numbers))


def _as_frames(texts: list[str], total: int, labels: bool) -> Options | None:
    named = [frames for text in texts if (frames := _frames(text, total, labels)) is not None]
    # Options that name the same frames differ in something else.
    return Options("frames", frames=tuple(named)) if len(set(named)) == len(texts) else None


def _yes(text: str) -> float | None:
    if found := _POLAR.match(text.lower()):
        return float((found[1] or found[2]) in ("yes", "true", "same"))
    return 0.5 if declines(text) else None


def _number(text: str, total: int) -> int | None:
    if not (found := _NUMBER.fullmatch(text.lower())):
        return None
    return int(found[1]) if found[1].isdigit() else _NUMBER_WORDS.get(found[1], total)


def _frames(text: str, total: int, labels: bool) -> frozenset[int] | None:
    """Return the frames that an option names, also as "all", "the second" or, with `labels`, "2" and "B"."""
    every, number = frozenset(range(1, total + 1)), _number(text, total)
    if number == 0 or declines(text):
        return frozenset()
    word = found[1] if (found := _ONE_WORD.fullmatch(text)) else ""
    named = mentions(f"image {word}", total) if labels else set()
    if not named and number == total:
        return every
    named = named or mentions(text, total) or mentions(f"{word} image", total)
    return frozenset(named) if named and named <= every else None
