"""Removing a list of an item's options from its question, where it would contradict a reordering of them.

The list is found by the options' own texts, so its labels and separators may have any style. Options that are
part of a sentence are no list, and stay.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from html import unescape
from itertools import pairwise, product

from evolve.data.items import LETTERS
from evolve.data.mapping.listed import HEADING, STOPS, has_question
from evolve.data.words import words

# The marks in which two copies of an option may differ.
MARKS = r"""\s.,;:!?'"\u2018\u2019\u201c\u201d\u3002"""
_MARK, _NO_MARK = re.compile(f"[{MARKS}]+"), re.compile(f"[^{MARKS}]")
_MARKUP = re.compile(
    r"(?P<line></?(?:br|p|li|[uo]l|div|tr|td)(?: [^<>]{0,80})?/?>|\\n(?![a-z]{2})|\\item\b)"
    # Any other tag but a placeholder, a special token, and a spreadsheet's escape.
    r"|</?(?!(?i:im|video|frame))[A-Za-z]\w{0,20}(?: \w+=[^<>]{0,80})?/?>|\[SEP\]|_x00[0-9A-F]{2}_"
    r"|\\textbf|(?P<entity>&#?\w{2,6};)"
)
# Letters and numbers in circles or brackets.
_ENCLOSED = "\u2460-\u24ff\u2776-\u2793\u3200-\u32ff\U0001f100-\U0001f189"
# A number may be written as `01`, `a1`, `2.1` or `1st`.
_NUMBER = r"(?:\b[a-z]|\d+\.)?\d+(?:st|nd|rd|th)?"
_LATIN = r"a-z\xe0-\u024f\u1e00-\u1eff"
_WORD = re.compile(rf"{_NUMBER}|[{_LATIN}]+|[{_ENCLOSED}]|[^\W\d_{_LATIN}{_ENCLOSED}]+")
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)} | {0x130: ord("i")}
_ROMAN = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x", *[""] * 16)
_OPENING = re.compile(r"""(?:\n\W*|(?:[\s(\[{*#,;/\u2022|\uff08\u3010-]|(?<![^\s\[({])["'])*)\Z""")
_CLOSING = re.compile(r"_{0,2}[^\w\n(\[<\uff08\u3010]*")
# Format it with the option's letter.
_LABEL_BEHIND = r" ?[(\[]\w[)\]]|[^\w\n]{{2,8}}{}\b"
# A comma, or a point with no space after it, as in a number.
_UNFINISHED = re.compile(r"[,\u3001\uff0c]|\.$")
# The stems of "option" and "answer". Any other word beside the labels, as in "Frame 1:", says something.
_OPTION = (
    r"(?:op[tcz\xe7]|choi|answer|alternativ|antwo|r[e\xe9]s?p[ou]|вариант|ответ"
    r"|选项|選項|選択肢|보기|선택지)\w{0,8}"
)
# In another language, a heading is a line of such words, or any one word after the question, and a colon.
_HEADING = re.compile(
    rf"(?:\b(?<![a-z] )|(?=[A-Z]))(?i:{HEADING.pattern})|(?<=[?\uff1f])\s*\w{{1,20}} ?[:\uff1a]$"
    rf"|(?<=\n)(?i:(?:{_OPTION} ?){{1,2}})[:\uff1a]$"
)
# These bound the work on one question, far above what any real one needs.
_MOST_LISTS, _MOST_STARTS, _LONGEST_GAP = 8, 50, 40

_Span = tuple[int, int]


@dataclass(frozen=True)
class _Run:
    """A stretch of text that holds each option in turn."""

    start: int
    end: int
    # What stands between the options, in lower case, and the last label, or "" if they have none.
    gaps: list[str]
    label: str
    # Whether a word such as "or" comes before the last option.
    joined: bool


def without_options(question: str, options: dict[str, str]) -> str:
    """Return the question without any list of exactly these options."""
    names = [_MARK.sub("", _lower(_without_markup(text))) for text in options.values()]
    for _ in range(_MOST_LISTS if len(names) > 1 and all(names) else 0):
        text = _without_markup(question)
        spans = (_list_span(text, run) for run in _runs(_lower(text), names, "".join(options)))
        if not (span := next(filter(None, spans), None)):
            break
        question = f"{question[: span[0]]}\n{question[span[1] :]}".strip()
    return question


def _without_markup(text: str) -> str:
    """Return a text with a line break or spaces for each HTML tag, and every character in its place."""
    return _MARKUP.sub(
        lambda tag: ("\n" if tag["line"] else unescape(tag["entity"] or "")).ljust(len(tag[0])), text
    )


def _lower(text: str) -> str:
    """Return a text in lower case and without full-width forms, with every character in its place."""
    return text.translate(_NARROW).lower()


def _runs(text: str, names: list[str], letters: str) -> Iterator[_Run]:
    """Yield the places where the options follow each other with only labels between, the last first."""
    squeezed = _MARK.sub("", text)
    if not all(name in squeezed for name in names):
        return
    at = [kept.start() for kept in _NO_MARK.finditer(text)]

    def places(name: str, start: int, end: int) -> Iterator[tuple[int, _Span]]:
        while (start := squeezed.find(name, start, end + len(name)) + 1) > 0:
            span = at[start - 1], at[start + len(name) - 2] + 1
            if not any(re.fullmatch(r"[a-z]{2}|\d\d", text[edge - 1 : edge + 1]) for edge in span):
                yield start + len(name) - 1, span

    firsts = [*places(names[0], 0, len(squeezed))][: -_MOST_STARTS - 1 : -1]
    for labelled, first in product((True, False), firsts):
        found = [first]
        for n, name in enumerate(names[1:], 1):
            after, (_, end) = found[-1]
            near = places(name, after, after + _LONGEST_GAP)
            if not (
                place := next(
                    (p for p in near if not labelled or _label(text[end : p[1][0]], n, letters)), None
                )
            ):
                break
            found.append(place)
        if len(found) == len(names) and (run := _run(text, [span for _, span in found], letters, labelled)):
            yield run


def _label(gap: str, n: int, letters: str) -> str:
    """Return the word of a gap that can be the label of option `n`, or ""."""
    own = letters[n].lower()
    counts = (own, LETTERS[n].lower(), _ROMAN[n], str(n), str(n + 1), str(ord(own) - ord("a") + 1))
    for word in _WORD.findall(gap):
        # Letters may start late in the alphabet, or be of another script, which also has words of one letter.
        set_off = not word.isalpha() or re.search(rf"{word} ?[^\w\s]|\n\W*{word}\s", gap)
        number = re.search(r"(\d{1,9})\D*$", word)
        if (str(int(number[1])) if number else word) in counts or (
            len(word) == 1 and word >= "e" and set_off
        ):
            return str(word)
    return ""


def _run(text: str, spans: list[_Span], letters: str, labelled: bool) -> _Run | None:
    """Return the run of the options at these places, unless other words stand between them."""
    behind = [
        re.compile(_LABEL_BEHIND.format(letter)).match(text, end)
        for letter, (_, end) in zip(letters.lower(), spans, strict=True)
    ]
    if all(behind) and not labelled:
        spans = [(start, label.end()) for (start, _), label in zip(spans, behind, strict=True) if label]
    gaps = [text[end:start] for (_, end), (start, _) in pairwise(spans)]
    labels = [_label(gap, n, letters) * labelled for n, gap in enumerate(gaps, 1)]
    *middle, last = ([w for w in _WORD.findall(g) if w != x] for g, x in zip(gaps, labels, strict=True))
    (start, _), (_, end) = spans[0], spans[-1]
    if not labelled:
        bare = all(gaps) and not any(middle) and len(last) < 2 and not _label(gaps[-1], len(gaps), letters)
        # Placeholders without labels say where the images go, and "left: rib, right: hip" is a description.
        tells = text.startswith("<image", start) or (last and ":" in gaps[-1])
        return _Run(start, end, gaps, "", bool(last)) if bare and not tells else None
    before, count = [*_WORD.finditer(text, max(0, start - _LONGEST_GAP), start)], len(_WORD.findall(gaps[0]))
    # The first label is written like the second, which may also have an "or" before it.
    for first in before[-count:][:2]:
        label = _label(f"\n{text[first.start() : start]}", 0, letters)
        called = [word for word in _WORD.findall(text, first.start(), start) if word != label]
        alike = all(each == called for each in middle) and called in (last, last[1:])
        if label and alike and len({label, *labels}) == len(spans):
            known = not called or words(f"(?:(?:{_OPTION}|<option answer>) ?)+").fullmatch(" ".join(called))
            listed = known or (first[0] == label and label.isalpha())
            return _Run(first.start(), end, gaps, labels[-1], last != called) if listed else None
    return None


def _list_span(text: str, run: _Run) -> _Span | None:
    """Return the stretch to remove, with its heading, or None if the run is part of a sentence."""
    start = _opening(text, run.start)
    own_line = "\n" in text[start : run.start] or not start
    if heading := _HEADING.search(text[:start].rstrip("*"), max(0, start - 80)):
        start = _opening(text, heading.start())
    closing = _CLOSING.match(text, run.end)
    assert closing
    stem, tail, rest = text[:start].rstrip(" *"), closing[0], text[closing.end() :]
    stopped, ends_line = any(stop in tail for stop in STOPS), rest[:1] in "\n<"
    new_sentence = (stopped or rest[:1].isupper() or rest[:1] == "(") and not _UNFINISHED.search(tail)
    if not (ends_line or new_sentence) or _has_more_entries(_lower(text), run):
        return None
    follows_question, opened = own_line or has_question(stem[-1:]), stem[-1:] in f"{STOPS}:\uff1a>"
    if heading:
        listed = bool(run.label) or ends_line or stopped
    elif not opened and rest.lstrip()[:1].islower() and (run.joined or has_question(rest)):
        # The sentence goes on after the options.
        listed = False
    elif has_question(rest) and not has_question(stem):
        # Before the question is asked, a sentence often introduces the things that it will be about.
        introduced = stem.endswith((":", "\uff1a"))
        apart = own_line and (ends_line or not stopped)
        listed = apart and not (run.joined or introduced) and bool(run.label or "\n" in run.gaps[0])
    elif not run.label:
        listed = follows_question and not run.joined and (ends_line or stopped)
    elif run.joined:
        listed = bool(stem) and (follows_question or (opened and not rest.strip()))
    else:
        ends_sentence = has_question(tail) or ((stopped or has_question(stem)) and "," in run.gaps[0])
        listed = follows_question or opened or (ends_line and not ends_sentence)
    return (len(text[:start].rstrip()), len(text) - len(rest.lstrip())) if listed else None


def _opening(text: str, end: int) -> int:
    """Return where the bullets, brackets and line breaks before a place begin."""
    found = _OPENING.search(text, max(0, end - _LONGEST_GAP), end)
    assert found
    return found.start()


def _has_more_entries(text: str, run: _Run) -> bool:
    """Return whether the list goes on, and so is another one, which stays whole."""
    after, gap = text[run.end : run.end + _LONGEST_GAP], run.gaps[-1]
    if not run.label:
        return bool(gap.strip()) and (after.startswith(gap) or gap in text[: run.start - 1] * ("\n" in gap))
    following = str(int(run.label) + 1) if run.label.isdecimal() else chr(ord(run.label[-1]) + 1)
    return bool(
        re.match(
            rf"\W+(?:\w+ \W*)??{re.escape(following)}{re.escape(gap.partition(run.label)[2][:1])}", after
        )
    )
