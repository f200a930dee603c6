"""Rows and cells, as every file format produces them. Numbers stay as written, so `007` is never 7."""

import ast
import json
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from evolve.data.images.refs import EmbeddedImage, Spool
from evolve.errors import InputError
from evolve.limits import MAX_TEXT_CHARS

_QUOTED = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
# How PNG, JPEG, GIF, WebP, TIFF, BMP and DICOM files begin in base64.
_BASE64 = re.compile(
    r"""(\[\s*)?(?:b?['"])?(?:data:[\w/.+-]+;base64,|"""
    r"(?:iVBORw0KGg|/9j/|R0lGOD|UklGR|SUkq|TU0A|Qk[0-3]|A{170}BESUNN)[A-Za-z0-9+/]{24})"
)


class BadCell(ValueError):
    """An error in one row. The code that catches it adds the file and the row to the message."""


class SeveralSheets(InputError):
    """It is not clear which sheet of a workbook to read."""


@dataclass(frozen=True, slots=True)
class Row:
    """One record of a data file, before its columns are given roles."""

    # Where the row is, for messages, such as "items.csv, line 7".
    place: str
    # The values by `column_key`. Each is None, text, a date, an embedded image, or lists and dicts of those.
    cells: dict[str, Any]
    # Why the record cannot be read, as a message that begins with its place. Empty if it can.
    fault: str = ""


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """Normalise a column name, so that `Video ID`, `video-id` and `video_id` are the same column."""
    return re.sub(r"[\s-]+", "_", name.replace("\ufeff", "").strip().lower())


def column_names(rows: Iterable[Row]) -> list[str]:
    """Return the columns that any of the rows has, in order of first use."""
    return list(dict.fromkeys(key for row in rows for key in row.cells))


def is_blank(value: Any) -> bool:
    return not (value.strip() if isinstance(value, str) else value)


def as_text(value: Any, what: str, *, exact: bool = False) -> str:
    """Return a cell as stripped text, or raise BadCell with `what` as the name of the cell.

    Unless `exact` is set, line endings are normalised, and no-break spaces (common in text copied from a web
    page) become ordinary spaces.
    """
    if value is None:
        return ""
    if hasattr(value, "isoformat"):
        raise BadCell(f"{what} is stored as a date or time ({value}). Format the cell as text and retype it.")
    if holds_image(value):
        raise BadCell(f"{what} is itself an image. Move it to the image columns, and write <image N> here.")
    if not isinstance(value, str):
        raise BadCell(
            f"{what} must be text, not {value!r:.60}. Correct it, or name another column with --column."
        )
    if len(value) > MAX_TEXT_CHARS:
        raise BadCell(f"{what} is over the limit of {MAX_TEXT_CHARS:,} characters. Shorten it.")
    if not value.isascii() and re.search("[\ud800-\udfff]", value):
        raise BadCell(f"{what} holds half of a Unicode character. Remove the lone \\ud... escape.")
    return (value if exact else value.replace("\r\n", "\n").replace("\xa0", " ")).strip()


def unpacked(value: Any) -> Any:
    """Parse text that spells a list or dict in JSON, Python or numpy notation. Return others unchanged."""
    # Longer text is refused as a cell anyway, and parsing it could take hundreds of times its size.
    if not isinstance(value, str) or len(value) > MAX_TEXT_CHARS:
        return value
    if (text := value.strip())[:1] + text[-1:] not in ("[]", "{}", "()"):
        return value
    try:
        return json.loads(text, parse_int=str, parse_float=str, parse_constant=str, strict=False)
    except (ValueError, RecursionError):
        pass
    # numpy prints no commas, and Python would join its strings into one.
    if re.fullmatch(rf"\[\s*(?:{_QUOTED}\s*)+\]", text):
        text = "[" + ",".join(re.findall(_QUOTED, text)) + "]"
    try:
        with warnings.catch_warnings(action="ignore"):
            parsed = _literal(ast.parse(text, mode="eval").body, text.encode().splitlines())
    except (ValueError, SyntaxError, RecursionError, MemoryError):
        return value
    return parsed if isinstance(parsed, list | dict) else value


def _literal(node: ast.expr | None, lines: list[bytes]) -> Any:
    if isinstance(node, ast.List | ast.Tuple):
        return [_literal(inner, lines) for inner in node.elts]
    if isinstance(node, ast.Dict):
        return {
            str(_literal(k, lines)): _literal(v, lines) for k, v in zip(node.keys, node.values, strict=True)
        }
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    if isinstance(node, ast.Constant | ast.UnaryOp | ast.Name):
        # `ast.get_source_segment` would split the whole text into lines again for each node.
        written = lines[node.lineno - 1][node.col_offset : node.end_col_offset].decode()
        # Without quotes, these are how Python and pandas print a missing value.
        return None if written in ("None", "nan") else written
    raise ValueError("not a literal")


def _spool_images(value: Any, name: str, spool: Spool) -> Any:
    """Return `value` with its booleans as text, and its base64 images moved from memory to `spool`."""
    if isinstance(value, str):
        if len(value) < 40 or not (match := _BASE64.match(value)):
            return value
        if match[1]:
            return _spool_images(
                [max(pair) for pair in re.findall(r"'([^']*)'|\"([^\"]*)\"", value)], name, spool
            )
        return spool.keep_base64(value.removeprefix("b'").replace("\\n", ""), name)
    if isinstance(value, list):
        return [_spool_images(inner, name, spool) for inner in value]
    if isinstance(value, dict):
        return {key: _spool_images(inner, name, spool) for key, inner in value.items()}
    return str(value).lower() if isinstance(value, bool) else value


def holds_image(value: Any) -> bool:
    """Return whether a cell is an embedded image or contains one."""
    if isinstance(value, list | dict):
        return any(map(holds_image, value.values() if isinstance(value, dict) else value))
    return isinstance(value, EmbeddedImage)


def make_row(place: str, record: dict[str, Any], spool: Spool) -> Row:
    """Build a row with normalised column names. The keys of a `metadata` dict become columns."""
    cells: dict[str, Any] = {}
    for name, value in record.items():
        if (key := column_key(name)) in cells:
            raise BadCell(f"two columns are named {key!r}. Rename one.")
        cells[key] = _spool_images(value, f"{place}, column {key}", spool)
    if isinstance(nested := cells.get("metadata"), dict):
        del cells["metadata"]
        cells |= {column_key(key): value for key, value in nested.items() if column_key(key) not in cells}
    return Row(place, cells)
