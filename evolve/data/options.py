"""Properties of an item's options: which can be reordered safely, and whether length gives the answer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from string import ascii_uppercase as LETTERS

from evolve.data.languages import in_english, plain_words

_NOUN = r"(?:options?|choices?|answers?|statements?|alternatives?)"
_ALL = r"(?:all|none|both|neither|either|any|each|one|two|three|some)"
_ABOVE = re.compile(
    rf"\b{_ALL}(?: of)?(?: the)? (?:above|preceding|foregoing|previous(?= {_NOUN}|\W*$))"
    rf"(?=\W*$|\s*[,;:(]| (?:{_NOUN}|are|is|can|could|may|except|appl)|(?<=of the above) )"
    rf"|\b(?:above {_NOUN}|{_NOUN} above)\b|以上(?:都|均|皆|选项|答案|全)",
    re.IGNORECASE,
)
_BELOW = re.compile(rf"\b{_ALL} of the (?:below|following)(?: {_NOUN})?\W*$", re.IGNORECASE)
# Options such as "none of these" mean the same in any position, but readers expect them to stay in place.
_OTHERS = re.compile(
    rf"^\W*{_ALL}(?: of)? (?:these|them|those|(?:the )?(?:others?|(?:other |listed |given )?{_NOUN}))"
    rf"(?: {_NOUN})?(?: (?:provided|listed|given))?(?: (?:is|are) \w+)?\W*$",
    re.IGNORECASE,
)
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "last")
_ORDINAL = re.compile(
    rf"\b(?:{'|'.join(_ORDINALS)})(?: two| three)? (?:option|choice|answer)s?\b", re.IGNORECASE
)
_NUMBERED = re.compile(r"\b(?:option|choice|answer)s? #?\d\b", re.IGNORECASE)
_NAMED = re.compile(rf"\b(?i:{_NOUN}|same as) \(?([A-Z])\b\)?((?:(?:,|,? and|,? or| &) \(?[A-Z]\b\)?)*)")
_CONNECTING_WORDS = frozenset(
    re.findall(
        r"\w+",
        "both and or nor neither either only all of none but not are is correct true false incorrect "
        "right wrong the above except to through option options choice choices answer answers",
    )
)


@dataclass(frozen=True, slots=True)
class PositionalOptions:
    """Which options of a question set depend on their position."""

    # The texts that the user named, in addition to those that are recognised.
    named: tuple[str, ...] = ()
    # Whether "none of the above" and its like are left unrecognised in other languages.
    english_only: bool = False
    # Whether options stay in place if the question calls them by their letters.
    lettered_in_question: bool = True


def movable(options: Sequence[str], positional: PositionalOptions | None = None) -> tuple[int, ...]:
    """Return the indices of the options that can be reordered without changing any option's meaning."""
    return _movable(tuple(options), positional or PositionalOptions())


@lru_cache(maxsize=8192)
def named_by_letter(question: str, letters: str, options: tuple[str, ...]) -> bool:
    """Return whether a question has every option after its own letter, as in "of (a) rib and (b) hip"."""
    text = question.casefold()
    if not letters or not all(option.casefold() in text for option in options):
        return False
    patterns = (rf"\b{k}[^\w\s]{{1,3}} ?{re.escape(v)}" for k, v in zip(letters, options, strict=False))
    return all(re.search(pattern, question, re.IGNORECASE) for pattern in patterns)


@lru_cache(maxsize=8192)
def _movable(options: tuple[str, ...], positional: PositionalOptions) -> tuple[int, ...]:
    if not positional.english_only:
        options = tuple(map(in_english, options))
    if named := {plain_words(text) for text in positional.named}:
        options = tuple("none of the above" if plain_words(text) in named else text for text in options)
    return _movable_in_english(options)


def _movable_in_english(options: tuple[str, ...]) -> tuple[int, ...]:
    indices = range(len(options))
    named = [_letters_named(text, index, len(options)) for index, text in enumerate(options)]
    option_words = [_words(text) for text in options if not _ABOVE.search(text)]
    # Where every option is made of letters ("A", "B", "A and B"), they label parts of the picture.
    labels = all(words and all(len(w) == 1 and w.isalpha() for w in words) for words in option_words)
    pinned: set[int] = set()
    boundaries = []
    for index, text in enumerate(options):
        if _ORDINAL.search(text) or _NUMBERED.search(text):
            return ()
        if named[index] and not labels:
            pinned |= {index, *named[index]}
        if _ABOVE.search(text) or _BELOW.search(text):
            pinned.add(index)
            boundaries.append(index)
        elif _OTHERS.match(text):
            pinned.add(index)
    # Moving an option across "all of the above" would change that option's meaning, so only the longest
    # run of options between such boundaries may move.
    runs = [
        tuple(index for index in indices[start + 1 : end] if index not in pinned)
        for start, end in zip([-1, *boundaries], [*boundaries, len(options)], strict=True)
    ]
    return max(runs, key=len)


def _words(text: str) -> list[str]:
    return [word for word in re.findall(r"\w+", text) if word.lower() not in _CONNECTING_WORDS]


def _letters_named(text: str, own: int, count: int) -> set[int]:
    """Return the indices of the other options that `text` refers to, as in "both A and B"."""
    words = _words(text)
    only_letters = all(len(word) == 1 for word in words) and not re.search(r"[<>=→*^-]", text)
    if only_letters and (len(words) > 1 or re.search(r"(?i)\bonly\b", text)):
        letters = [word.upper() for word in words]
    else:
        letters = [x for match in _NAMED.findall(text) for x in re.findall(r"\b[A-Z]\b", " ".join(match))]
    indices = {LETTERS.find(letter) for letter in letters}
    if not indices or own in indices or not all(0 <= index < count for index in indices):
        return set()
    return set(range(min(indices), max(indices) + 1)) if re.search(r" (to|through) ", text) else indices


def longest_score(options: Sequence[str], gold: int) -> float:
    """Return the expected score of picking the longest option, with ties broken at random."""
    lengths = [len(text) for text in options]
    return (lengths[gold] == max(lengths)) / lengths.count(max(lengths))
