"""What a question's options stand for: frames, numbers, yes and no, or anything else. English only."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from evolve.rules.base import Question
from evolve.rules.pipeline.frames import mentions

Form = Literal["frames", "numbers", "yes and no", "texts"]

_NUMBERS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
_FRAMES = (
    r"(?: of)?(?: them| these| the above| the)?(?: (?:image|frame|picture|photo|photograph|slice|scan)s?)?"
)
_NUMBER = re.compile(
    rf"(?:in |only |exactly |just )*(\d{{1,3}}|{'|'.join(_NUMBERS)}|none|neither|both|all){_FRAMES}"
)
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
    polar = [_POLAR.get(re.split(r"\s*[,;:.]", text.removeprefix("the "))[0]) for text in texts]
    if set(polar) == {True, False}:
        return Options("yes and no", yes=tuple(map(bool, polar)))
    if total < 2:
        return Options("texts")
    numbers = [_number(text, total) for text in texts]
    if None not in numbers and min(filter(None, numbers), default=0) <= total:
        return Options("numbers", numbers=tuple(number or 0 for number in numbers))
    every = frozenset(range(1, total + 1))
    frames = [
        {0: frozenset(), total: every}.get(n or 0) if n in (0, total) else _frames(t, total)
        for t, n in zip(texts, numbers, strict=True)
    ]
    named = [each for each in frames if each is not None and each <= every]
    # Options that all name the same frames differ in something else.
    if len(set(named)) == len(texts):
        return Options("frames", frames=tuple(named))
    return Options("texts")


def _number(text: str, total: int) -> int | None:
    if not (found := _NUMBER.fullmatch(text)):
        return None
    words = {"none": 0, "neither": 0, "both": 2, "all": total} | {word: n for n, word in enumerate(_NUMBERS)}
    return words[found[1]] if found[1] in words else int(found[1])


def _frames(text: str, total: int) -> frozenset[int] | None:
    """Return the frames that an option names, also where it is a bare ordinal such as "the second"."""
    bare = _ORDINAL.fullmatch(text)
    return frozenset(mentions(text, total) or mentions(f"{bare[1]} image" if bare else "", total)) or None
