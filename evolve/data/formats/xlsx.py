"""Reading rows from an xlsx workbook, with each cell as the spreadsheet displays it."""

import warnings
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from openpyxl import load_workbook
from openpyxl.utils.escape import unescape

from evolve.data.formats.csv import HEADER_SEARCH_LINES, NumberedCells, grid_rows, header_score
from evolve.data.formats.numbers import NumberFormatter, plain_number
from evolve.data.formats.rows import Row, SeveralSheets
from evolve.data.formats.sizes import SizeLimits
from evolve.data.source import DataSource
from evolve.errors import InputError
from evolve.files.notices import notice
from evolve.messages import abbreviate

_MAX_ROWS = 2**20


def workbook_rows(
    path: Path, source: DataSource, limits: SizeLimits, formatter: NumberFormatter
) -> list[Row]:
    """Read the sheet named by the source's subset, or the only sheet that has a recognisable header."""
    try:
        _require_small(path, limits)
        with (
            warnings.catch_warnings(action="ignore"),
            path.open("rb") as file,
            closing(load_workbook(file, read_only=True, data_only=True)) as values,
            closing(load_workbook(file, read_only=True)) as formulas,
        ):
            name = _choose_sheet(values, path, source.columns, source.subset)
            where = f"{path}, sheet {name}, row"
            lines = _lines(values[name], formulas[name], where, formatter)
            return grid_rows(lines, where, source.columns, limits)
    except (BadZipFile, KeyError, ValueError, SyntaxError, EOFError, zlib.error) as error:
        raise InputError(
            f"{path}: not a readable workbook ({error}). Save it again as .xlsx or CSV."
        ) from None


def _require_small(path: Path, limits: SizeLimits) -> None:
    # `zipfile` unpacks no more than the sizes stated here. Pictures are never unpacked.
    with ZipFile(path) as archive:
        parts = [part for part in archive.infolist() if not part.filename.startswith("xl/media/")]
    packed, unpacked = sum(part.compress_size for part in parts), sum(part.file_size for part in parts)
    limits.require_small_unpacked(path, "the workbook", packed, unpacked)


def _choose_sheet(book: Any, path: Path, mapping: Mapping[str, str], wanted: str | None) -> str:
    names: list[str] = [sheet.title for sheet in book.worksheets]
    for name in names:
        # Some writers state a wrong size, which would cut rows off.
        book[name].reset_dimensions()
    if wanted:
        candidates = [name for name in names if name.casefold() == wanted.casefold()]
    else:
        tops = {name: islice(book[name].iter_rows(values_only=True), HEADER_SEARCH_LINES) for name in names}
        candidates = [name for name, top in tops.items() if any(header_score(row, mapping)[0] for row in top)]
        candidates = candidates or names
    if len(candidates) != 1:
        raise SeveralSheets(f"{path}: its sheets are {abbreviate(names, 20)}. Choose one with --data-subset.")
    return candidates[0]


def _lines(values: Any, formulas: Any, where: str, formatter: NumberFormatter) -> Iterator[NumberedCells]:
    """Yield each row's number and cells. Error cells and uncalculated formulas raise InputError."""
    formulas.reset_dimensions()
    width, unread = 0, set[str]()
    for number, (cells, written) in enumerate(zip(values.iter_rows(), formulas.iter_rows(), strict=True), 1):
        if number > _MAX_ROWS:
            raise InputError(f"{where} {number}: over Excel's limit of {_MAX_ROWS:,} rows. Remove the row.")
        for cell, source in zip(cells, written, strict=True):
            if source.data_type == "f" and cell.value is None and cell.data_type != "str":
                raise InputError(
                    f"{where} {number}: cell {source.coordinate} is a formula with no stored result. "
                    "Format it as text, or open the workbook and save it again."
                )
            if cell.data_type == "e":
                raise InputError(f"{where} {number}: cell {cell.coordinate} shows {cell.value}. Correct it.")
        shown = [_displayed(cell, formatter, unread) for cell in cells]
        while shown and shown[-1] is None:
            shown.pop()
        if shown:
            width = max(width, len(shown))
            yield number, shown + [None] * (width - len(shown))
    if unread:
        sheet, formats = where.removesuffix(", row"), abbreviate(map(repr, sorted(unread)))
        notice(
            "number_formats",
            f"{sheet}: numbers with the format {formats} are read without it. "
            "Retype them as text if it adds to their meaning.",
        )


def _displayed(cell: Any, formatter: NumberFormatter, unread: set[str]) -> Any:
    """Return a cell's value, with a number as it is displayed, such as `007`, `50%` or `5 mm`.

    A number's format that cannot be applied is added to `unread`.
    """
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, str):
        return unescape(value)
    if not isinstance(value, int | float):
        return value
    if (text := formatter(value, cell.number_format or "General")) is None:
        unread.add(cell.number_format)
    return text or plain_number(value)
