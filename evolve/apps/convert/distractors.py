"""Distractors (wrong options): matching their style to the answer, and rejecting unusable ones."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from unicodedata import category, normalize

from evolve.data.items import LETTERS
from evolve.data.options import PositionalOptions, movable

_NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_NUMBER_WORD = re.compile(rf"\b(?:{'|'.join(_NUMBERS)})\b")
# Punctuation that changes the meaning of a quantity: 1.5, 1-2, -5, .5, 5%.
_IN_A_NUMBER = re.compile(r"(?<=\d)\W(?=\d)|(?<!\w)[-.](?=\d)|%")
# An answer with two such words is written in capitals. `CT` and `MRI FLAIR` are only acronyms.
_LONG_WORD = re.compile(r"[A-Z]{4,}")
# Capitals are lowered in `Left Lung`, `X-ray` and `A cyst`, but not in `CT`, `IgG` or `hepatitis B`.
_WORD = re.compile(r"\b[^\W\d_]-?[^\W\d_]+\b|^A(?= )")
# A new reason to reject a distractor would change the calls of a stored conversion.
_AS_RELEASED = PositionalOptions(english_only=True)
_PLAIN = ("one", "two", "three")
# It also matches one that is never closed, so that the rest of the text is scanned only once.
_PLACEHOLDER = re.compile(r"<image[^>]*>?", re.IGNORECASE)
_LIST_MARKER = re.compile(
    r"(?:[-*•](?= +[^\d ])|\d{1,2}[.)]|\(?[a-f]\)|\(\d\)|option [a-f1-6][.:)]) +", re.IGNORECASE
)
# This matches an option label, but also the start of `C. albicans`.
_INITIAL = re.compile(r"([A-Za-z])[.:] +")


@dataclass(frozen=True, slots=True)
class Distractor:
    """A wrong option, with the reason it was written and the evaluator's verdict on it."""

    text: str
    # The writer's kind of error, or `naive`.
    kind: str
    reason: str = ""
    # The evaluator's score, from 5 (clearly wrong) down to 2 (as right as the answer).
    score: int | None = None
    comment: str = ""
    # The round in which the refiner wrote it; 0 if a writer did.
    round: int = 0


def normalised(text: str) -> str:
    """Return a canonical spelling, under which `The two X-rays.` and `2 xrays` are equal."""
    text = " ".join(normalize("NFKC", text).casefold().split())
    text = re.sub(r"^\W*(?:the|an?) (?=\w)", "", text)
    text = _NUMBER_WORD.sub(lambda word: str(_NUMBERS.index(word[0])), text)
    text = re.sub(r"(?<=\d)\.0+(?!\d)", "", text)
    text = re.sub(r"(?<=\d) ?([^\w ]) ?(?=\d)", r"\1", text)
    kept = {match.start() for match in _IN_A_NUMBER.finditer(text)}
    return "".join(c for place, c in enumerate(text) if place in kept or category(c)[0] not in "PZC")


def length_limit(answer: str) -> int:
    """Return the maximum length of a distractor for this answer, in characters.

    The limit grows in steps, because a server compiles a grammar for each distinct schema.
    """
    return 40 * (1 + len(answer) // 20)


def unlabelled(texts: Sequence[str], answer: str) -> list[str]:
    """Remove labels such as `1.` or `B)` from the options of one reply.

    A label would hide a duplicate, and would make the unlabelled answer stand out.
    """
    matches = [_INITIAL.match(text) for text in texts]
    initials = "".join(match[1].upper() if match else "?" for match in matches)
    label = _INITIAL if len(texts) > 1 and initials in LETTERS else _LIST_MARKER
    if label.match(answer):
        return list(texts)
    return [text[match.end() :] if (match := label.match(text)) else text for text in texts]


def styled(text: str, answer: str) -> str:
    """Give the text the answer's case and full stop, on one line, so that the answer does not stand out."""
    text = " ".join(text.split()).rstrip(". ")
    first = text.partition(" ")[0]
    if answer.isupper() and len(_LONG_WORD.findall(answer)) > 1:
        text = text.upper()
    elif sum(word.istitle() for word in answer.split()) > 1 and answer.istitle():
        text = " ".join(word.capitalize() if word.islower() else word for word in text.split())
    elif answer[0].isupper() and first.islower():
        text = text[0].upper() + text[1:]
    elif answer.islower():
        text = _WORD.sub(lambda word: word[0].lower() if word[0] == word[0].capitalize() else word[0], text)
    elif answer[0].islower() and first.isalpha() and first[1:].islower():
        text = text[0].lower() + text[1:]
    return text + "." * answer.endswith(".")


def rejection_reason(text: str, answer: str, others: Iterable[str]) -> str | None:
    """Return why this text cannot be a distractor, or None if it can.

    The reason is quoted to the model on a retry, so rewording it would invalidate logged calls.
    """
    plain = normalised(text)
    if not plain:
        return "is empty"
    # The reader joins a list of right answers with slashes.
    if plain in map(normalised, [answer, *answer.split(" / ")]):
        return "is the correct answer"
    if plain in map(normalised, others):
        return "repeats another option"
    # A server that enforces the schema cuts a text off at the limit, often in mid-word.
    if len(text) >= length_limit(answer) - 1:
        return "is far longer than the correct answer"
    if any(len(movable(options, _AS_RELEASED)) < 4 for options in ([text, *_PLAIN], [*_PLAIN, text])):
        return "refers to other options"
    if (found := _placeholders(text)) and ("<image 0>" in found or not _placeholders(answer)):
        return "holds an image placeholder"
    return None


def _placeholders(text: str) -> list[str]:
    return [match for match in _PLACEHOLDER.findall(text) if match.endswith(">")]


def filter_usable(
    offered: Iterable[Distractor], answer: str, taken: Iterable[str] = ()
) -> tuple[list[Distractor], list[str]]:
    """Return the distractors that can be used beside the answer and `taken`, and why the others cannot."""
    usable, rejected, seen = [], [], list(taken)
    for one in offered:
        if problem := rejection_reason(one.text, answer, seen):
            rejected.append(f"{one.text!r:.80} {problem}")
        else:
            usable.append(one)
            seen.append(one.text)
    return usable, rejected
