"""Reading a row's options from their column or columns."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from evolve.data.formats.rows import BadCell, Row, as_text, is_blank, unpacked
from evolve.data.items import LETTERS
from evolve.data.mapping.columns import option_letters
from evolve.data.mapping.labels import NO_LABEL, label_of, without_labels
from evolve.data.mapping.listed import INLINE_LABEL, listed_options

_LETTER_KEYS = ("letter", "label", "key", "id")
_TEXT_KEYS = ("content", "text", "value", "option")
# Takes a text, and returns the options that it lists, by letter.
ListFinder = Callable[[str], dict[str, str]]


def read_options(row: Row, columns: Sequence[str]) -> dict[str, str]:
    """Return the row's options by letter, without labels that repeat those letters."""
    return without_labels(written_options(row, columns))


def written_options(
    row: Row, columns: Sequence[str], find_list: ListFinder = listed_options
) -> dict[str, str]:
    """Return the row's options by letter. Empty ones are left out, and the others keep their letters."""
    if len(columns) == 1:
        cells = _lettered(unpacked(row.cells.get(columns[0])), find_list)
    else:
        _by_position(columns)
        cells = dict(zip(option_letters(columns), (row.cells.get(key) for key in columns), strict=True))
    texts = {
        letter: as_text(_bool_as_text(value), f"option {letter}") for letter, value in sorted(cells.items())
    }
    options = {letter: text for letter, text in texts.items() if text}
    if len(options) == 1:
        raise BadCell(f"only one option ({next(iter(options.values()))!r:.60}). Give a list of 2 to 26.")
    return options


def names_letters(row: Row, columns: Sequence[str]) -> bool:
    """Return whether the data names the letter of each option, so that it does not come from their order."""
    if len(columns) != 1:
        return not any(key[-1].isdigit() for key in columns)
    value = unpacked(row.cells.get(columns[0]))
    return isinstance(value, dict) or (isinstance(value, list) and isinstance(value[0], dict))


def _bool_as_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


def _lettered(value: Any, find_list: ListFinder) -> dict[str, Any]:
    """Return the options in one cell by letter, whether it holds a dict, a list or text."""
    if is_blank(value):
        return {}
    if isinstance(value, dict):
        labels, texts = _pick(value, _LETTER_KEYS), _pick(value, _TEXT_KEYS)
        if isinstance(labels, list) and isinstance(texts, list) and len(labels) == len(texts):
            return _by_label(labels, texts)
        return _by_label(list(value), list(value.values()))
    if not isinstance(value, list):
        return _split(as_text(value, "the options"), find_list)
    if len(value) == 1 and isinstance(value[0], list):
        return _lettered(value[0], find_list)
    if all(isinstance(entry, dict) and _pick(entry, _TEXT_KEYS) is not None for entry in value):
        return _by_label([_pick(e, _LETTER_KEYS) for e in value], [_pick(e, _TEXT_KEYS) for e in value])
    return _in_label_order(value)


def _in_label_order(values: list[Any]) -> dict[str, Any]:
    """Letter a list by position, refusing one whose own labels are in another order."""
    labels = [m[2].upper() for value in values if isinstance(value, str) and (m := label_of(value.strip()))]
    if sorted(labels) == list(LETTERS[: len(values)]) != labels:
        raise BadCell(
            f"the options are labelled {', '.join(labels)}, so a gold letter could mean a label or a place. "
            'Put them in order, or write them as {"A": "one", "B": "two"}.'
        )
    return _by_position(values)


def _split(text: str, find_list: ListFinder) -> dict[str, Any]:
    """Split one text into options, at its labels, its line breaks, `|` or `;`."""
    labelled = re.match(INLINE_LABEL.format("[Aa]"), text) and not NO_LABEL.match(text)
    if labelled and (listed := _labelled_lines(text) if "\n" in text else find_list(text)):
        return listed
    # Commas are too common inside options to be trusted.
    separators = ["\n"] if "\n" in text else [separator for separator in "|;" if separator in text]
    if len(separators) != 1 or re.match(r"""[\[{]\s*['"\u201c\u2018]|\[[^\]]*\]$""", text):
        raise BadCell(f'cannot tell the options apart in {text!r:.60}. Write them as ["one", "two"].')
    return _in_label_order([part for part in text.split(separators[0]) if part or separators != ["\n"]])


def _labelled_lines(text: str) -> dict[str, str]:
    """Read options that each start a line with a label. A line without one continues the option above."""
    entries: list[list[str]] = []
    for line in filter(None, map(str.strip, text.split("\n"))):
        label = label_of(line)
        if label and label[2].upper() == LETTERS[len(entries) :][:1]:
            entries.append([line])
        elif label or not entries:
            return {}
        else:
            entries[-1].append(line)
    return _by_position([" ".join(lines) for lines in entries]) if len(entries) > 1 else {}


def _pick(entry: dict[str, Any], keys: Sequence[str]) -> Any:
    lowered = {key.lower(): value for key, value in entry.items()}
    return next((lowered[key] for key in keys if key in lowered), None)


def _by_label(labels: list[Any], texts: list[Any]) -> dict[str, Any]:
    letters = [str(label).strip("().: ").upper() for label in labels]
    if all(label is None for label in labels):
        return _by_position(texts)
    if all(letter.isdecimal() for letter in letters):
        return _by_number([int(letter[:9]) for letter in letters], texts)
    if len(set(letters)) < len(letters) or not set(letters) <= set(LETTERS):
        raise BadCell(f"the options are labelled {labels!r:.60}. Give each its own letter, or list them.")
    return dict(zip(letters, texts, strict=True))


def _by_number(numbers: list[int], texts: list[Any]) -> dict[str, Any]:
    """Letter numbered options. A skipped number stays empty, so that gold positions keep their meaning."""
    if len(set(numbers)) < len(numbers) or max(numbers) > len(LETTERS):
        raise BadCell(f"the options are numbered {numbers!r:.60}. Give each its own number, up to 26.")
    by_number = dict(zip(numbers, texts, strict=True))
    return _by_position([by_number.get(number) for number in range(min(1, *numbers), max(numbers) + 1)])


def _by_position(values: Sequence[Any]) -> dict[str, Any]:
    if len(values) > len(LETTERS):
        raise BadCell(f"{len(values)} options, over the limit of {len(LETTERS)}. Remove some.")
    return dict(zip(LETTERS, values, strict=False))
