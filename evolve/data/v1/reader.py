"""Reading a question set into the items that format version 1 made of it."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from evolve.data.formats.numbers import plain_number
from evolve.data.formats.rows import BadCell, Row
from evolve.data.formats.sizes import SizeLimits
from evolve.data.formats.table import data_files, read_rows
from evolve.data.items import Item
from evolve.data.mapping.choices import written_options
from evolve.data.mapping.columns import Columns, find_columns
from evolve.data.mapping.fields import answers_are_letters, gold_of, item_of, question_of
from evolve.data.mapping.frames import ImageFinder
from evolve.data.mapping.gold import as_letter, fitting_interpretations, gold_letter, read_gold
from evolve.data.mapping.labels import without_labels
from evolve.data.mapping.question_set import (
    LoadedSet,
    Need,
    grouped_by_image,
    image_folders,
    multiple_choice_items,
    without_gold_copies,
)
from evolve.data.source import DataSource
from evolve.data.v1.listed import listed_options, without_options
from evolve.errors import InputError

# The `csv` module takes no larger limit on Windows.
_NO_LIMITS = SizeLimits(2**31 - 1, sys.maxsize, sys.maxsize, sys.maxsize)
_YES_NO = {"yes": "A", "no": "B"}


def load_set(source: DataSource, need: Need) -> LoadedSet:
    """Return the source's items, with no warnings. The first bad row raises InputError."""
    files = data_files(source)
    rows = read_rows(files, source, _NO_LIMITS, _formatted)
    columns = find_columns(rows, source.columns, source.path)
    items = _items(rows, columns, ImageFinder(rows, columns, image_folders(source, files[0])), source)
    items = without_gold_copies(grouped_by_image(items, columns), columns, source.path)
    items = items if need == "open" else multiple_choice_items(items, columns, source, need)
    return LoadedSet([replace(item, positional=source.positional) for item in items], columns, {}, {}, {})


def _formatted(value: float, number_format: str) -> str:
    """Return a workbook's number with no unit, and with halves rounded to even."""
    style = re.fullmatch(r"(#,##)?(0+)(?:\.(0+))?(%?)", number_format)
    if not style:
        return plain_number(value)
    decimals = len(style[3] or "")
    width = len(style[2]) + (decimals + 1 if decimals else 0)
    return f"{value * (100 if style[4] else 1):0{width}{',' if style[1] else ''}.{decimals}f}{style[4]}"


def _items(rows: Sequence[Row], columns: Columns, finder: ImageFinder, source: DataSource) -> list[Item]:
    lettered, items, golds = answers_are_letters(rows, columns), [], []
    for index, row in enumerate(rows):
        with _located(row):
            if lettered:
                options = listed_options(question_of(row, columns))
            else:
                options = without_labels(written_options(row, columns.options, listed_options))
            items.append(item_of(row, index, columns, finder, options, without_options))
            golds.append(read_gold(gold_of(row, columns, options), options))
    if not columns.answer:
        return items
    interpretations, answered = fitting_interpretations(golds, source.answer_base), []
    for row, item, gold in zip(rows, items, golds, strict=True):
        with _located(row):
            if options := dict(zip(item.letters, item.options, strict=True)):
                item = replace(item, answer=gold_letter(gold, options, interpretations))
            elif not lettered and (letter := _YES_NO.get(gold.written.lower().rstrip("."))):
                item = replace(item, options=tuple(_YES_NO), letters="AB", answer=letter)
            else:
                item = replace(item, answer=(lettered and as_letter(gold.written)) or gold.written)
            answered.append(item)
    return answered


@contextmanager
def _located(row: Row) -> Iterator[None]:
    try:
        yield
    except BadCell as error:
        raise InputError(f"{row.place}: {error}") from None
