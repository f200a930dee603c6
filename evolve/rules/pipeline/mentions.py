"""Which frames a text names. English only."""

import re
from collections.abc import Callable

from evolve.rules.base import Question

NUMBERS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
_ORDINALS = ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth"]
_PLAIN_NOUNS = "image|frame|picture|photo|figure|slice|scan|panel"
NOUN = rf"(?:{_PLAIN_NOUNS}|photograph|snapshot|shot|pic|img|radiograph|x-ray|view)s?"
_ORDINAL = rf"(?:{'|'.join(_ORDINALS)}|last|final|\d{{1,3}}(?:st|nd|rd|th))"
_JOIN = r"(?:, and |, or |, ?| and | or | to | through |-)(?:the )?"
_PLAIN = re.compile(
    rf"\b(?:{_PLAIN_NOUNS})s?[ _]?#?(\d{{1,3}}(?:{_JOIN}\d{{1,3}}){{0,16}})\b"
    rf"|\b({_ORDINAL}(?:{_JOIN}{_ORDINAL}){{0,16}}) (?:{_PLAIN_NOUNS})s?\b"
)
_TOKEN = re.compile(rf"\d+|{'|'.join(_ORDINALS)}|last|final| to | through |-")

_LABEL = rf"\b(?:[A-H]|(?i:{'|'.join(NUMBERS[1:])}))\b"
# After a determiner, as in "in each image two lesions", the next word is no label.
_LABELLED = re.compile(
    rf"(?i:\b(the|this|these|each|every|an|any|which|both) )?\bimage ({_LABEL}(?:{_JOIN}{_LABEL}){{0,16}})"
)
_SEVERAL = re.compile(rf"\b(first|last) (\d{{1,3}}|{'|'.join(NUMBERS)}) image")
_BARE = re.compile(rf"\bthe ({_ORDINAL})(?= ones?\b| ?(?:[?.,;:)]|$))")

Mentions = Callable[[str, int], set[int]]


def plain_mentions(text: str, total: int) -> set[int]:
    """Return the numbers of the frames that a text names as "image 2" or as "the second image" does.

    The calls of stored strategies with `frames: named` follow from this, so it never changes.
    """
    numbers: set[int] = set()
    for mention in _PLAIN.finditer(text.lower()):
        previous, in_range = 0, False
        for token in _TOKEN.findall(mention[1] or mention[2]):
            if token in (" to ", " through ", "-"):
                in_range = True
                continue
            number = (
                int(token) if token.isdigit() else _ORDINALS.index(token) + 1 if token in _ORDINALS else total
            )
            numbers.update(range(*sorted((previous, number))) if in_range else (), [number])
            previous, in_range = number, False
    return numbers


def mentions(text: str, total: int) -> set[int]:
    """Return the numbers of the frames that a text names, also as "photograph B" or "the middle one"."""

    def labelled(found: re.Match[str]) -> str:
        return found[0] if found[1] else re.sub(_LABEL, lambda label: str(_number(label[0])), found[0])

    def several(found: re.Match[str]) -> str:
        count = _number(found[2])
        first = 1 if found[1] == "first" else max(1, total - count + 1)
        return f"image {first} to {first + count - 1}"

    text = re.sub(rf"(?i)\b{NOUN}(?![a-z])(?: (?:number|no\.?)(?= ))?", "image", text).replace(" & ", " and ")
    text = _SEVERAL.sub(several, _LABELLED.sub(labelled, text).lower())
    text = re.sub(r"\b(?:second|next)[ -](?:to[ -])?last\b|\bpenultimate\b", f"{total - 1}th", text)
    if total % 2:
        text = re.sub(r"\bmiddle\b", f"{total // 2 + 1}th", text)
    # "The second" is a frame only beside another, as in "Is the first image like the second?"
    return plain_mentions(text, total) and plain_mentions(_BARE.sub(r"the \1 image", text), total)


def _number(label: str) -> int:
    if label.isdigit():
        return int(label)
    return NUMBERS.index(label.lower()) if len(label) > 1 else ord(label) - ord("A") + 1


def named_frames(question: Question, find: Mentions = mentions) -> list[int]:
    """Return the numbers of the frames that the question and its options name, or all if it names none."""
    total = len(question.pictures)
    every = range(1, total + 1)
    named = find(question.text, total)
    if not named or not named <= set(every):
        return list(every)
    named.update(*(find(option, total) for option in question.options))
    return [number for number in every if number in named]
