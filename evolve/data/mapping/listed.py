"""Lists of options inside a question: finding the one that holds an item's options."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from evolve.data.items import LETTERS

# A pattern for the label of an option in running text. Format it with the letter.
INLINE_LABEL = (
    r"(?<![^\s:,;|?])(?:(?i:option|choice) )?(?:\*\*)?"
    r"(?:\({0}\)[.:]?|\[{0}\]|{0}\s?[.):\u3001\uff0e\uff1a]|{0} -(?= ))(?:\*\*)?"
)
# Chinese and Japanese text has its own brackets and stops, and no space before a label.
_WIDE_BRACKET, _WIDE_STOPS = "\uff08", "\u3002\uff0c\uff1a\uff1b\uff1f"
ANY_LABEL = rf"(?:{INLINE_LABEL}|\uff08{{0}}\uff09|(?<=[{_WIDE_STOPS}]){{0}}[.\u3001\uff0e])"
HEADING = re.compile(
    r"(?:(?:answer |possible )?(?:choices|options|answers)(?: are)?|"
    r"(?:select|choose) from(?: the following(?: choices| options)?)?)\s*[:.]\s*$"
    r"|(?<=\n)(?:choices|options)\s*$",
    re.IGNORECASE,
)
# Options that are made of another list's letters, such as `ABCD`, `b-a-c` or `a and c only`.
_OF_LETTERS = re.compile(r"(?:[A-Fa-f]++\b|\W|and\b|only\b|then\b)++")
STOPS = ".!?\u3002\uff01\uff1f\u061f\u0964"
_SENTENCE_BREAK = re.compile(r"[^\W\d_A-Z]{2}[.!] +[^\W\d_a-z]|\u3002\w")
# An entry that only leads on to the next letter, or to the end of the sentence.
_JOINED = re.compile(
    r"(?:^|[ ,])(?:and|or|with|than|vs\.?|versus|und|oder|et|ou)$|^[.,?]*$|^[\u548c\u4e0e\u6216\u3068]$"
)
_LOOSE_LABEL = re.compile(r"\s*+\(?[A-Ja-j][.):] ")
_BULLETS = ("- ", "* ")
_BEFORE_INITIAL = ("by", "of", "to", "with", "from", "for")
_BEFORE_LETTER = ("vitamin", "hepatitis", "type", "group", "grade", "class")
# This bounds the work on one question, far above what any real one needs.
_MOST_LISTS = 8


@dataclass(frozen=True)
class _List:
    text: str
    # The label of each option, by letter.
    labels: dict[str, re.Match[str]]

    @cached_property
    def options(self) -> dict[str, str]:
        labels = list(self.labels.values())
        texts = [self.text[label.end() : following.start()] for label, following in pairwise(labels)]
        if self.text[: labels[0].start()].endswith(_BULLETS):
            texts = [text.rstrip()[:-1] if text.endswith(_BULLETS) else text for text in texts]
        texts = [text.strip().rstrip(",;|").strip() for text in (*texts, self.text[labels[-1].end() :])]
        texts[-1] = texts[-1].partition("\n")[0].strip().removesuffix(" Answer:")
        return dict(zip(self.labels, texts, strict=True)) if len(texts) > 1 and all(texts) else {}

    def cues(self, first: bool) -> tuple[bool, ...]:
        """Return the signs that this list holds the options, strongest first."""
        label = self.labels["A"]
        before = self.text[: label.start()]
        texts = self.options.values()
        set_off = before.rstrip().endswith("?") or all(map(_starts_line, self.labels.values()))
        return (
            not first and all(_OF_LETTERS.fullmatch(text) and re.search("[A-Fa-f]", text) for text in texts),
            bool(HEADING.search(before)),
            set_off,
            set_off and "A" in label[0],
        )


def listed_options(text: str) -> dict[str, str]:
    """Return the options in a text of the form `... (A) one (B) two`, or {} if it has no such list."""
    return found.options if (found := _best_list(text)) else {}


def separate_options(text: str) -> dict[str, str]:
    """Return the options like `listed_options`, or {} if the letters only name things in running text."""
    if not (found := _best_list(text)):
        return {}
    first, (*earlier, last) = found.labels["A"], found.options.values()
    before = text[: first.start()].rstrip(" *-")
    asked_before = has_question(before)
    asked_later = not asked_before and has_question(text[first.end() :])
    runs_on = bool(_SENTENCE_BREAK.search(last)) and not any(map(_SENTENCE_BREAK.search, earlier))
    if all(map(_starts_line, found.labels.values())):
        return {} if asked_later and runs_on and has_question(last) else found.options
    joined = any(map(_JOINED.search, (*earlier, last)))
    if has_question(before[-1:]) or HEADING.search(before):
        earlier[-1] = re.sub(",? or$", "", earlier[-1])
        joined = all(map(_JOINED.search, earlier))
    if before[-1:] in f"{STOPS}\n:>)\uff09\uff1a":
        running = asked_later and "," in last and has_question(last)
    else:
        # A list that starts in the middle of a sentence must end it, with nothing but its entries.
        same_noun = earlier[0].lower().split()[-1:] == before.lower().split()[-1:]
        running = asked_later or same_noun or (len(earlier) == 1 and last[-1] == "." != earlier[0][-1])
    if running or (runs_on and not asked_before) or joined:
        return {}
    return dict(zip(found.labels, (*earlier, last), strict=True))


def has_question(text: str) -> bool:
    """Return whether a text has a question mark, in any script."""
    return any(mark in text for mark in "?\uff1f\u061f")


def has_irregular_list(text: str) -> bool:
    """Return whether a repeated, misplaced or differently written label may have merged or lost an option."""
    if not (found := _best_list(text)):
        return False
    last = max(found.labels)
    below = text[found.labels[last].end() :].lstrip().partition("\n")[2].lstrip(" ")
    # The line below may hold one more option, or the rest of the last one.
    if below[:1].islower() or _LOOSE_LABEL.match(below) or below.startswith(f"{chr(ord(last) + 1)} "):
        return True
    first = found.labels["A"][0]
    start = next(character for character in reversed(first) if character.isalpha())
    before, _, after = map(re.escape, first.rpartition(start))
    alike = re.compile(rf"(?<!\S)(\S++) {before}({'[A-J]' if start == 'A' else '[a-j]'}){after} \S")
    # An option may name another, as in "both (A) and (B)", or hold an initial.
    harmless = (*_BEFORE_INITIAL, *_BEFORE_LETTER, "and", "or", "in")
    return any(
        any(map(_LOOSE_LABEL.match, option.split("\n")[1:]))
        or any(m[2].upper() >= letter and m[1].lower() not in harmless for m in alike.finditer(option))
        for letter, option in found.options.items()
    )


def _best_list(text: str) -> _List | None:
    # Where no sign tells them apart, prefer the list with the most options, and then the last.
    return max(reversed(_likeliest_lists(text)), key=lambda found: len(found.labels), default=None)


def has_rival_lists(text: str) -> bool:
    """Return whether the text has separate lists, and no sign of which holds the options."""
    return len(_likeliest_lists(text)) > 1


def _likeliest_lists(text: str) -> list[_List]:
    lists = _lists(text)
    cues = [found.cues(found is lists[0]) for found in lists]
    return [found for found, own in zip(lists, cues, strict=True) if own == max(cues)]


def _lists(text: str) -> list[_List]:
    firsts = list(re.finditer(ANY_LABEL.format("[Aa]"), text))[-_MOST_LISTS:]
    lists = [found for first in firsts if (found := _list_from(text, first)).options]
    # In `(A) A. one (B) B. two`, the inner labels start no list of their own.
    inner = {len(text) - len(text[found.labels["A"].end() :].lstrip()) for found in lists}
    outer = [found for found in lists if found.labels["A"].start() not in inner]
    # Of several starts that lead to the same second label, the nearest is the list's own.
    return list({list(found.labels.values())[1].start(): found for found in outer}.values())


def _list_from(text: str, first: re.Match[str]) -> _List:
    """Return the list that starts at the label `first` and keeps to its style."""
    start = next(character for character in reversed(first[0]) if character.isalpha())
    labels = {"A": first}
    before = "" if first[0][0] == _WIDE_BRACKET else rf"(?<![^\s,;|{_WIDE_STOPS}])"

    def find(letter: str, after: re.Match[str]) -> re.Match[str] | None:
        written = first[0].replace(start, letter if start == "A" else letter.lower())
        matches = re.compile(before + re.escape(written)).finditer(text, after.end())
        return _next_label(list(labels.values()), list(matches))

    last = "A"
    for letter, following in pairwise(LETTERS[1:] + "?"):
        gap = ord(letter) - ord(last) - 1
        if gap > 2:
            break
        if not (match := find(letter, labels[last])):
            continue
        # After a skipped letter, `D.` in running text is more likely an initial, unless the list goes on.
        unmistakable = gap == 1 and ("." not in match[0] or find(following, match))
        if not gap or unmistakable or _set_off(match, labels[last], gap):
            labels[last := letter] = match
    return _List(text, labels)


def _set_off(label: re.Match[str], previous: re.Match[str], gap: int) -> bool:
    """Return whether a label after `gap` skipped letters starts a line, or follows the list's separator."""
    if _starts_line(label):
        return gap == 1 or _starts_line(previous)
    marks = {each.string[max(0, each.start() - 3) : each.start()].rstrip()[-1:] for each in (previous, label)}
    return marks in ({";"}, {"|"})


def _next_label(earlier: list[re.Match[str]], matches: list[re.Match[str]]) -> re.Match[str] | None:
    """Return the first of the `matches` that is no part of an option, as in `E. coli` or `vitamin D.`"""
    text, end = earlier[-1].string, earlier[-1].end()
    one_a_line = all(map(_starts_line, earlier))
    if one_a_line and (own_line := next(filter(_starts_line, matches), None)):
        return own_line
    for match in matches[:_MOST_LISTS]:
        words, after = text[end : match.start()].lower().split(), text[match.end() :].lstrip()
        if not words or not after:
            continue
        initial = len(earlier) > 1 and words[-1] in _BEFORE_INITIAL and after[0].islower()
        name = words[-1] in _BEFORE_LETTER and (match is not matches[-1] or text[match.end()] == "\n")
        if match[0][-1] != "." or not (initial or name):
            return match
    return None


def _starts_line(label: re.Match[str]) -> bool:
    return not label.string[max(0, label.start() - 20) : label.start()].rpartition("\n")[2].strip(" \t-*")
