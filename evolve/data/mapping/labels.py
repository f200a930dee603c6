"""Telling labels such as `A.` at the start of options from initials such as that of `A. fumigatus`."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from evolve.data.formats.rows import BadCell
from evolve.data.images.refs import IMAGE_SUFFIXES
from evolve.data.items import LETTERS
from evolve.data.mapping.gold import as_letter
from evolve.data.source import DataSource

LABEL_ADVICE = (
    "Say whether the letters are labels or part of the text, with --option-labels strip or keep "
    "(`option_labels` in a study file)."
)
_LABEL = re.compile(
    r"([(\[]?)([A-Za-z])([)\]][.:]?|:|\.(?!\w\.)| -(?= )|[\u3001\uff0e\uff1a])\s*(\S.*)", re.DOTALL
)
# Text that starts like a label but is not one: `A:B ratio`, `(a) and (b)`, `a.png`.
NO_LABEL = re.compile(
    r"[A-Z]:[A-Z]\b|\(?[A-Za-z]\)\s*(?:and|or|[&+,])\s*\(?[A-Za-z]\)"
    rf"|.(?i:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})$"
)
# A label after a bullet or the word "option", or in bold.
_DECORATED = re.compile(r"^(?:[-*•] )?(?i:option |choice )?(?:\*\*(\S{2,3})\*\*|(\S{2,3}))")
_NUMBER_LABEL = re.compile(r"\(?(\d{1,2})[.):] ")
# An abbreviated Latin name: an initial, a word with a Latin ending, and up to two more words.
_LATIN_NAME = re.compile(r"[A-Z]\. ?[a-z]{2,30}(?:[aeiox]|[a-rt-z]s|um|[eo]r)\.?(?: \S+){0,2}")


def label_of(text: str) -> re.Match[str] | None:
    """Return a match if the text starts like a label. Group 2 is the letter, and group 4 the rest."""
    return None if NO_LABEL.match(text) else _LABEL.fullmatch(text)


def without_labels(options: dict[str, str]) -> dict[str, str]:
    """Strip the labels from the options, but only if every option has that of its own letter."""
    labels = _labels(options)
    return dict(labels) if [letter for letter, _ in labels] == list(options) else options


@dataclass(frozen=True, slots=True)
class RowOptions:
    """A row's options by letter."""

    texts: dict[str, str]
    # The letter at each position in the row, for a gold number that counts from 0, and from 1.
    places: tuple[str, str] = (LETTERS, LETTERS)
    # Whether it is unclear if the options start with labels.
    doubtful: bool = False


@dataclass(frozen=True, slots=True)
class Labelling:
    """What is known about the labels in a whole question set."""

    source: DataSource
    # Whether most rows have labels, or None if every row could have initials instead.
    usual: bool | None

    @classmethod
    def of(cls, rows: Iterable[dict[str, str]], source: DataSource) -> Self:
        counts = Counter(
            bool(_labels(_undecorated(options))) for options in rows if not _latin_names(options)
        )
        return cls(source, counts[True] > counts[False] if counts else None)

    def settle(self, options: dict[str, str], gold: str, *, keyed: bool) -> RowOptions:
        """Return the options without their labels, if they have any, or raise BadCell if gold is ambiguous.

        `keyed` options have their letters from the data, such as from columns A to D, not from their order.
        """
        labels, setting = _labels(_undecorated(options)), self.source.option_labels
        if setting == "keep":
            return RowOptions(options)
        if not labels:
            return RowOptions(options) if keyed else self._unlettered(options, as_letter(gold))
        dotted = all(text[1] == "." and text[0].isupper() for text in options.values())
        letters = [letter for letter, _ in labels]
        initials = setting is None and _latin_names(options)
        if letters == list(options):
            if initials and not self.usual:
                return RowOptions(options if gold in options.values() else dict(labels), doubtful=True)
            # Gold that is written whole, in a set without labels, may be a name such as `B. Hale`.
            named = setting is None and dotted and self.usual is False and gold in options.values()
            texts = dict(labels)
            return RowOptions(texts if _latin_names(texts) else without_labels(texts), doubtful=named)
        ordered = letters == sorted(set(letters))
        # Labels start near A and skip a letter or two. Initials are spread over the alphabet.
        first = "D" if ordered and len(letters) > 2 and not initials else "B"
        close = min(letters) <= first and ord(max(letters)) - ord(first) <= len(letters)
        if len(set(letters)) == 1 or (setting is None and dotted and not close):
            return RowOptions(options)
        if setting is None and (keyed or (initials and not (self.usual and ordered))):
            return RowOptions(options, doubtful=not (keyed and initials))
        # In a set without labels, a short run that does not start at A could still be people's initials.
        sure = not dotted or self.usual is not False or (letters[0] == "A" and len(letters) > 2)
        return self._relabelled(options, labels, as_letter(gold), sure=sure)

    def _unlettered(self, options: dict[str, str], gold: str | None) -> RowOptions:
        """Return options that are numbered, or lack a label. Raise BadCell if gold is ambiguous."""
        numbers = {int(m[1]): letter for letter, text in options.items() if (m := _NUMBER_LABEL.match(text))}
        numbered = len(numbers) == len(options) and min(numbers) == 1 and list(numbers) == sorted(numbers)
        if numbered and max(numbers) > len(numbers):
            by_label = "".join(numbers.get(number + 1, "?") for number in range(max(numbers)))
            return RowOptions(options, (LETTERS if self.source.answer_base == 0 else "", by_label))
        labels = {letter: m[2].upper() for letter, text in options.items() if (m := label_of(text))}
        letters = list(labels.values())
        in_sequence = letters[:2] == ["A", "B"] and letters == sorted(set(letters))
        if gold and in_sequence and gold in letters and labels.get(gold) != gold:
            raise BadCell(
                f"only some options have labels ({', '.join(letters)}), so the gold answer {gold} could mean "
                "a label or a place. Label every option, or count places with --option-labels keep."
            )
        return RowOptions(options)

    def _relabelled(
        self, options: dict[str, str], labels: list[tuple[str, str]], gold: str | None, *, sure: bool
    ) -> RowOptions:
        """Letter the options by their labels, which differ from their positions, if that is safe."""
        letter_at = dict(zip(options, (letter for letter, _ in labels), strict=True))
        letters = list(letter_at.values())
        misfit = gold in options and gold not in letters
        if len(set(letters)) == len(letters) and (
            self.source.option_labels or (sure and letters == sorted(letters) and not misfit)
        ):
            places = "".join(letter_at.get(place, "?") for place in LETTERS)
            return RowOptions(dict(sorted(labels)), (places, places))
        if gold is None or [place for place, letter in letter_at.items() if letter == gold] == [gold]:
            return RowOptions(options, doubtful=True)
        fix = LABEL_ADVICE if len(set(letters)) == len(letters) else "Give each option its own label."
        raise BadCell(
            f"the options are labelled {', '.join(letters)}, so the gold answer {gold} could mean a label or "
            f"a place. {fix}"
        )


def _labels(options: dict[str, str]) -> list[tuple[str, str]]:
    """Return each option's label and the rest of its text, or [] unless every option has a label."""
    labels = [(match[2].upper(), match[4]) for text in options.values() if (match := label_of(text))]
    return labels if len(labels) == len(options) else []


def _undecorated(options: dict[str, str]) -> dict[str, str]:
    return {letter: _DECORATED.sub(r"\1\2", text, count=1) for letter, text in options.items()}


def _latin_names(options: dict[str, str]) -> bool:
    return all(map(_LATIN_NAME.fullmatch, options.values()))
