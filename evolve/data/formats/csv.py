"""Reading rows from CSV and TSV files, or from any grid of cells with a header near its top."""

import csv
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from evolve.data.formats.rows import Row, column_key, is_blank, make_row
from evolve.data.formats.sizes import SizeLimits
from evolve.data.images.refs import Spool
from evolve.data.mapping.columns import known_names
from evolve.errors import InputError
from evolve.files.notices import notice
from evolve.files.text import TextFile
from evolve.messages import abbreviate

log = logging.getLogger(__name__)

HEADER_SEARCH_LINES = 30
NumberedCells = tuple[int, Sequence[Any]]


class _BadQuote(InputError):
    """The quotes in a file do not follow the CSV rules."""


def delimited_rows(text: TextFile, mapping: Mapping[str, str], limits: SizeLimits) -> list[Row]:
    """Read a delimited file, using the separator that reveals the most known column names.

    The names in `mapping`, which the user chose, count as known.
    """
    path = text.path
    # A cell can hold a whole image.
    csv.field_size_limit(limits.row_chars)
    with text.open() as file:
        top = [line[:4000] for line in islice(file, HEADER_SEARCH_LINES)]

    def separator_score(separator: str) -> tuple[int, int]:
        split = [[cell.strip("\"' \n") for cell in line.split(separator)] for line in top]
        return max(((known_names(cells, mapping), len(cells)) for cells in split), default=(0, 0))

    separator = max(",\t;|", key=separator_score)
    try:
        return grid_rows(_lines(text, separator, limits, quotes=True), f"{path}, line", mapping, limits)
    except _BadQuote:
        # Many tab-separated files quote nothing, and a `"` in them is just text.
        lines = _lines(text, separator, limits, quotes=False)
        if separator != "\t" or len({len(cells) for _, cells in lines if len(cells) > 1}) > 1:
            raise
        notice(
            "stray_quotes", f'{path}: its quotes do not enclose whole cells, so every `"` is read as text.'
        )
        return grid_rows(_lines(text, separator, limits, quotes=False), f"{path}, line", mapping, limits)


def _lines(text: TextFile, separator: str, limits: SizeLimits, *, quotes: bool) -> Iterator[NumberedCells]:
    """Yield each record's cells, with the number of the line on which it starts."""
    path = text.path
    with text.open() as file:
        reader = csv.reader(
            (line.rstrip(" \n\x1a") + "\n" if line.rstrip(" \n\x1a")[-1:] in '"' else line for line in file),
            delimiter=separator,
            quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=True,
        )
        start = 1
        try:
            for cells in reader:
                if reader.line_num > start and _swallows_rows(cells, separator):
                    problem = (
                        f"{path}, lines {start} to {reader.line_num}: a quoted cell seems to hold whole rows"
                    )
                    if separator == "\t":
                        raise _BadQuote(f'{problem}. Write a `"` inside a cell as `""`, and quote that cell.')
                    notice("stray_quotes", f'{problem}, and they are read as one. Check for a stray `"`.')
                yield start, cells
                start = reader.line_num + 1
        except csv.Error as error:
            if "field limit" in str(error):
                raise limits.long_row(f"{path}, line {start}") from None
            raise _BadQuote(
                f"{path}, line {start}: a quoted cell does not end as it should ({error}). "
                'Close it, and write a `"` inside it as `""`.'
            ) from None


def _swallows_rows(cells: Sequence[str], separator: str) -> bool:
    """Return whether every line of a record looks like a whole row, as when stray quotes pair up."""
    lines = filter(None, separator.join(cells).split("\n"))
    return len(cells) > 1 and all(line.count(separator) == len(cells) - 1 for line in lines)


def grid_rows(
    lines: Iterable[NumberedCells], where: str, mapping: Mapping[str, str], limits: SizeLimits
) -> list[Row]:
    """Find the header among numbered lines of cells, and return the rows below it.

    A row's place in messages is `where` followed by its number.
    """
    spool = Spool()
    filled = _filled(lines, where, limits)
    top = list(islice(filled, HEADER_SEARCH_LINES))
    if not top:
        return []
    header_index = max(range(len(top)), key=lambda index: header_score(top[index][1], mapping))
    if header_index:
        log.info(
            "%s %d is the header; the lines above it are skipped as a title.", where, top[header_index][0]
        )
    header = _header(top[header_index], where)
    rows, short = [], []
    for number, cells in chain(top[header_index + 1 :], filled):
        if all(_name(cell) == name for cell, name in zip(cells, header, strict=False)):
            log.info("%s %d repeats the header, and is skipped.", where, number)
            continue
        if not all(map(is_blank, cells[len(header) :])):
            fault = (
                f"{where} {number}: {len(cells)} cells under a header of {len(header)}. "
                "Put quotes around text that holds the separator, or name the extra column."
            )
            rows.append(Row(f"{where} {number}", {}, fault))
            continue
        if len(cells) < len(header):
            short.append(number)
        record = {
            name or f"column_{n}": cell for n, (name, cell) in enumerate(zip(header, cells, strict=False), 1)
        }
        rows.append(make_row(f"{where} {number}", record, spool))
    if short:
        notice(
            "short_rows",
            f"{where} {abbreviate(short)}: fewer cells than the header; the last columns are read as empty.",
        )
    return rows


def _filled(lines: Iterable[NumberedCells], where: str, limits: SizeLimits) -> Iterator[NumberedCells]:
    """Yield the lines that are not empty."""
    for number, cells in lines:
        limits.require_few_columns(f"{where} {number}", len(cells))
        if not all(map(is_blank, cells)):
            yield number, cells


def header_score(cells: Sequence[Any], mapping: Mapping[str, str]) -> tuple[int, bool]:
    """Score a line as a header: by the roles it names, if two or more, then by having several cells."""
    names = [cell for cell in cells if isinstance(cell, str) and cell.strip()]
    known = known_names(names, mapping)
    return known if known > 1 else 0, len(names) > 1


def _name(cell: Any) -> str:
    return "" if cell is None else column_key(str(cell)[:200])


def _header(line: NumberedCells, where: str) -> list[str]:
    names = [_name(cell) for cell in line[1]]
    while names and not names[-1]:
        names.pop()
    for name, count in Counter(names).items():
        if name and count > 1:
            raise InputError(
                f"{where} {line[0]}: two columns are named {name!r}. Rename one, or add a header row."
            )
    return names
