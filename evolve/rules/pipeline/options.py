"""What a question's options stand for: frames, numbers, yes and no, or anything else. English only."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from evolve.rules.base import Question
from evolve.rules.pipeline.frames import mentions

Form = Literal["frames", "numbers", "yes and no", "texts"]

_NUMBERS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
_NUMBER_WORDS = {word: number for number, word in enumerate(_NUMBERS)} | {"none": 0, "neither": 0, "both": 2}
_FRAMES = (
    r"(?: of)?(?: them| these| the above| the)?(?: (?:image|frame|picture|photo|photograph|slice|scan)s?)?"
)
_NUMBER = re.compile(rf"(?:in |only |exactly |just )*(\d{{1,3}}|{'|'.join(_NUMBER_WORDS)}|all){_FRAMES}")
_ORDINAL = re.compile(r"(?:in )?(?:the )?(\w+)(?: one| photograph)?")
_POLAR = {"yes": True, "true": True, "same": True, "no": False, "false": False, "different": False}


@dataclass(frozen=True)
class Options:
    """The form of a question's options. The one field for that form has a value for each option."""

    form: Form
    frames: tuple[frozenset[int], ...] = ()
    numbers: tuple[int, ...] = ()
    yes: tuple[bool, ...] = ()


def options_of(question: Question) -> Options:
    return _options(question.options, len(question.pictures))


@lru_cache(4096)
def _options(options: tuple[str, ...], total: int) -> Options:
    texts = [option.lower().strip(" .!") for option in options]
    about_frames = (_as_numbers(texts, total) or _as_frames(texts, total)) if total > 1 else None
    return _as_yes_and_no(texts) or about_frames or Options("texts")


def _as_yes_and_no(texts: list[str]) -> Options | None:
    """An option may go on after its first word, as in "Yes, on the left"."""
    polar = [_POLAR.get(re.split(r"[,;:.]", text.removeprefix("the "))[0].rstrip()) for text in texts]
    return Options("yes and no", yes=tuple(map(bool, polar))) if set(polar) == {True, False} else None


def _as_numbers(texts: list[str], total: int) -> Options | None:
    numbers = [number for text in texts if (number := _number(text, total)) is not None]
    # Numbers that are all above the number of frames count something else.
    if len(numbers) < len(texts) or min(filter(None, numbers), default=0) > total:
        return None
    return Options("numbers", numbers=tuple(numbers))


def _as_frames(texts: list[str], total: int) -> Options | None:
    named = [frames for text in texts if (frames := _frames(text, total)) is not None]
    # Options that name the same frames differ in something else.
    return Options("frames", frames=tuple(named)) if len(set(named)) == len(texts) else None


def _number(text: str, total: int) -> int | None:
    if not (found := _NUMBER.fullmatch(text)):
        return None
    return int(found[1]) if found[1].isdigit() else _NUMBER_WORDS.get(found[1], total)


def _frames(text: str, total: int) -> frozenset[int] | None:
    """Return the frames that an option names, also as "neither", "all" or a bare "the second"."""
    every = frozenset(range(1, total + 1))
    if (number := _number(text, total)) in (0, total):
        return every if number else frozenset()
    bare = _ORDINAL.fullmatch(text)
    named = mentions(text, total) or mentions(f"{bare[1]} image" if bare else "", total)
    return frozenset(named) if named and named <= every else None
