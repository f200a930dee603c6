"""What format version 2 read differently. Folders and splits of that version are opened through it."""

import re
from collections.abc import Sequence

from evolve.data.images.dicom.order import Place
from evolve.data.mapping.conventions import Conventions
from evolve.data.mapping.listed import ANY_LABEL, HEADING, listed_options
from evolve.data.mapping.repeated import MARKS

_MOST_LISTS, _MOST_COMPARISONS, _MOST_LISTED_CHARS = 8, 5_000_000, 10_000


def _without_options(question: str, options: dict[str, str]) -> str:
    """Remove a list of the options from the question, since it would contradict a reordering of them."""
    if sum(map(len, options.values())) > _MOST_LISTED_CHARS or not _may_list(question, options):
        return question
    # Compiling a pattern is most of the work, so each is tried only while it could match.
    for pattern in _listings(options):
        question = _without_matches(question, pattern, max(options))
        if not _may_list(question, options):
            break
    return question


def _may_list(question: str, options: dict[str, str]) -> bool:
    """Return whether every option's text is in the question, and few enough times to search for a list."""
    ignored = re.compile(f"[{MARKS}]+")
    squeezed = ignored.sub("", question.lower())
    parts = [ignored.sub("", text.lower()).rstrip(".") for text in options.values()]
    if not parts or not all(part in squeezed for part in parts):
        return False
    return squeezed.count(parts[0][:8]) * sum(map(len, options.values())) <= _MOST_COMPARISONS


def _without_matches(question: str, pattern: str, last_letter: str) -> str:
    letter = re.escape(chr(ord(last_letter) + 1))
    following = re.compile(r"(?:(?:and|or)\s+)?" + ANY_LABEL.format(f"(?i:{letter})"))
    for match in reversed(list(re.finditer(pattern, question, re.I))[-_MOST_LISTS:]):
        before, after = HEADING.sub("", question[: match.start()]), question[match.end() :]
        # A list with more entries is a different list. It is kept whole, and `check` reports it.
        more = following.match(after.lstrip(" \n,;|"))
        other_case = more and more[0].islower() and not re.search(r"\ba\b", match[0][:12])
        if not more or other_case:
            question = f"{before.rstrip()}\n{after.lstrip()}".strip()
    return question


def _listings(options: dict[str, str]) -> list[str]:
    """Return patterns for the options as a labelled list, one to a line, and after `Options:`."""
    words = {letter: _spelling(text) for letter, text in options.items()}
    again = r"\s*+(?:\(?{0}[.):]\s*+)?"
    labelled = r"[\s,;|]*+(?:(?:or|and)\s++)?(?:[-*]\s*+)?".join(
        ANY_LABEL.format(f"(?:{letter}|{number})") + again.format(letter) + text
        for number, (letter, text) in enumerate(words.items(), 1)
    )
    line_end = r"(?=[^\S\n]*+(?:\n|$))"
    lines = r"[^\S\n]*+\n(?:[^\S\n]*+\n)*+".join(rf"[-*• \t]{{0,20}}{text}" for text in words.values())
    quoted = r"\s*+[,;|]\s*+(?:or\s++)?".join(rf"['\"]?{text}['\"]?" for text in words.values())
    return [
        rf"(?:(?<=\n)[-*]\s*+)?{labelled}(?!\w)\??",
        rf"(?<=\n){lines}{line_end}",
        rf"\b(?:answer )?(?:choices|options):\s*+\[?{quoted}\]?\.?{line_end}",
    ]


def _spelling(text: str) -> str:
    """Return a pattern for an option's text, in which the punctuation may differ."""
    words = [word for word in re.split(f"[{MARKS}]+", text) if word]
    if not words:
        return r"\s*+".join(map(re.escape, text.rstrip(".").split())) + r"\.{0,20}"
    closing = r"""(?: ?[.!'"\u2019\u201d\u3002]| ?[?:](?![^\s,;|])){0,5}"""
    closing += "[,;]?" * text.endswith((",", ";"))
    return r"""[.'"\u2018\u201c]{0,3}""" + f"[{MARKS}]*+".join(map(re.escape, words)) + closing


def _frame_order(frames: Sequence[Place]) -> list[int]:
    """Return the frames' indices by depth if all are parallel, and otherwise by instance number."""
    parallel = all(frame.normal and frame.parallel(frames[0]) for frame in frames)
    numbered = all(frame.instance is not None for frame in frames)
    keys = [((frame.depth or 0) * parallel, (frame.instance or 0) * numbered) for frame in frames]
    return sorted(range(len(frames)), key=keys.__getitem__)


CONVENTIONS = Conventions(
    column_checks=(),
    plain_answers=lambda rows, *_: list(rows),
    find_list=listed_options,
    remove_list=_without_options,
    frame_order=_frame_order,
)
