"""Refusing a data file that is too large to read safely, before it is held in memory."""

from dataclasses import dataclass
from pathlib import Path

from evolve.errors import InputError
from evolve.files.text import TextFile
from evolve.limits import MAX_COLUMNS, MAX_LINE_CHARS, MAX_ROW_CHARS, MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO

_BLOCK_CHARS = 2**20


@dataclass(frozen=True)
class SizeLimits:
    """The sizes that a data file may have, and the checks of them, which raise InputError."""

    row_chars: int
    line_chars: int
    columns: int
    unpacked_bytes: int

    def require_short_lines(self, text: TextFile, *, json: bool) -> None:
        """Check every line and row. Only one block is in memory at a time.

        A whole list of rows in JSON may be one line, so there a row also ends at `},`.
        """
        if text.path.stat().st_size <= self.row_chars:
            return
        number, lengths = 1, {self.row_chars: 0, self.line_chars: 0}
        ends = {self.row_chars: ("\n", "},") if json else ("\n",), self.line_chars: ("\n",)}
        with text.open() as file:
            while block := file.read(_BLOCK_CHARS):
                for limit, length in lengths.items():
                    found = [block.find(end) for end in ends[limit] if end in block]
                    if length + min(found, default=len(block)) > limit:
                        error = self.long_row if limit == self.row_chars else self.long_line
                        raise error(f"{text.path}, line {number}")
                    last = max(map(block.rfind, ends[limit]))
                    lengths[limit] = len(block) - last - 1 if found else length + len(block)
                number += block.count("\n")

    def long_row(self, place: str) -> InputError:
        return InputError(
            f"{place}: a row is over the limit of {self.row_chars:,} characters. "
            "Shorten it, and keep large images in files of their own."
        )

    def long_line(self, place: str) -> InputError:
        return InputError(
            f"{place}: a JSON value is over the limit of {self.line_chars:,} characters. "
            "Save the file as JSON Lines, with one row on each line."
        )

    def require_few_columns(self, place: object, columns: int) -> None:
        if columns > self.columns:
            raise InputError(
                f"{place}: {columns:,} columns, over the limit of {self.columns:,}. Remove some."
            )

    def require_small_unpacked(self, path: Path, what: str, packed: int, unpacked: int) -> None:
        """Check that compressed data would not take far more memory than its file suggests."""
        if unpacked > max(self.unpacked_bytes, MAX_UNPACKED_RATIO * packed):
            raise InputError(
                f"{path}: {what} unpacks to {unpacked / 2**20:,.0f} MB, over the limit of "
                f"{self.unpacked_bytes // 2**20} MB or {MAX_UNPACKED_RATIO} times its packed size. "
                "Remove any huge cell, or save the data as CSV or JSON Lines."
            )


LIMITS = SizeLimits(MAX_ROW_CHARS, MAX_LINE_CHARS, MAX_COLUMNS, MAX_UNPACKED_BYTES)
