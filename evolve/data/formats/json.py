"""Reading rows from JSON Lines and from the common layouts of a JSON file."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evolve.data.formats.rows import BadCell, Row, make_row
from evolve.data.formats.sizes import LIMITS, SizeLimits
from evolve.data.images.refs import Spool
from evolve.errors import InputError
from evolve.files.text import TextFile, text_file
from evolve.messages import abbreviate

_GAP = re.compile(r"[\s,\ufeff\x1a]*")
_DEEPEST = 4


class _BadJson(InputError):
    """Some text in a file is not a JSON value that can be read."""


def json_rows(text: TextFile, split: str | None, limits: SizeLimits) -> list[Row]:
    """Read the file's rows. If it holds several lists of rows, `split` names the one to read."""
    spool = Spool()
    try:
        return [_row(place, record, spool) for place, record in _records(text, split, limits)]
    except _BadJson:
        rows = list(_line_rows(text, spool))
        # Where most lines are no row, the file is not JSON Lines, and the fault is that of the whole.
        if sum(bool(row.fault) for row in rows) > len(rows) / 2 or not any(row.fault for row in rows):
            raise
        return rows


def _row(place: str, record: Any, spool: Spool) -> Row:
    record = {"messages": record} if _is_conversation(record) else record
    if not isinstance(record, dict):
        return Row(place, {}, f"{place}: expected an object with a question's keys, found {record!r:.60}.")
    try:
        return make_row(place, record, spool)
    except BadCell as error:
        return Row(place, {}, f"{place}: {error}")
    except RecursionError:
        return Row(place, {}, f"{place}: nested too deeply. Flatten it.")


def _line_rows(text: TextFile, spool: Spool) -> Iterator[Row]:
    """Yield a row for each line of a JSON Lines file, or nothing if the file opens as one list or object."""
    with text.open() as file:
        for number, line in enumerate(file, 1):
            place = f"{text.path}, line {number}"
            if number == 1 and line.rstrip().endswith(("[", "{")):
                return
            try:
                yield from [
                    _row(place, value, spool) for _, value in _values(line.strip(), number, text.path)
                ]
            except _BadJson as error:
                yield Row(place, {}, str(error))


def _records(text: TextFile, split: str | None, limits: SizeLimits) -> Iterator[tuple[str, Any]]:
    path = text.path
    values = documents(path, text.encoding, limits)
    first, second = next(values, None), next(values, None)
    if first and second:
        yield from ((f"{path}, line {line}", value) for line, value in (first, second))
        yield from ((f"{path}, line {line}", value) for line, value in values)
    elif first and (inner := _unwrapped(first[1], path, split)) is not None:
        yield from ((f"{path}, row {number}", value) for number, value in enumerate(inner, 1))
    elif first:
        yield f"{path}, line {first[0]}", first[1]


def documents(
    path: Path, encoding: str | None = None, limits: SizeLimits = LIMITS
) -> Iterator[tuple[int, Any]]:
    """Yield each top-level JSON value with its line number.

    The file is read line by line to save memory. If a line does not parse alone, the rest is read at once.
    """
    with text_file(path, encoding).open() as file:
        for number, line in enumerate(file, 1):
            try:
                values = list(_values(line, number, path))
            except InputError:
                if path.stat().st_size > limits.line_chars:
                    if line.lstrip().startswith("{") and len(line.strip()) > 1:
                        raise
                    raise limits.long_line(f"{path}, line {number}") from None
                yield from _values(line + file.read(), number, path)
                return
            yield from values


def _values(text: str, line: int, path: Path) -> Iterator[tuple[int, Any]]:
    """Yield the JSON values in `text` with their line numbers, given that it starts on `line`."""
    first, end, counted = line, 0, 0
    while (gap := _GAP.match(text, end)) and (start := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # A line that is cut short shows as an error at the start of the next.
            at = first + error.lineno - 1
            begun = f", in the value that begins on line {line}" if at != line else ""
            near = text[max(0, error.pos - 20) : error.pos + 20]
            raise _BadJson(
                f"{path}, line {at}: not valid JSON near {near!r} ({error.msg}{begun}). "
                "JSON needs double quotes, and allows no comments or trailing commas."
            ) from None
        except BadCell as error:
            raise _BadJson(f"{path}, line {line}: {error}") from None
        except RecursionError:
            raise _BadJson(f"{path}, line {line}: nested too deeply. Flatten it.") from None
        yield line, value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record: dict[str, Any] = {}
    for key, value in pairs:
        if key in record:
            raise BadCell(f"the key {key!r} is given twice. Keep one.")
        record[key] = value
    return record


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object,
    parse_int=str,
    parse_float=str,
    # pandas writes NaN for an empty cell.
    parse_constant=lambda word: None if word == "NaN" else word,
    strict=False,
)


def _is_conversation(value: Any) -> bool:
    """Return whether a value is a list of messages, which makes one row and not several."""
    first = value[0] if isinstance(value, list) and value else None
    keys = {key.lower() for key in first} if isinstance(first, dict) else set()
    return "question" not in keys and ({"role", "content"} <= keys or {"from", "value"} <= keys)


def _unwrapped(value: Any, path: Path, split: str | None) -> list[Any] | None:
    """Return the rows inside a file's only value, or None if that value is itself a row.

    The value can be a list of rows, a dict of columns, a dict of rows by id, or a dict that holds such lists
    or dicts of rows at any depth.
    """
    if not isinstance(value, dict):
        return value if isinstance(value, list) and not _is_conversation(value) else None
    main_column = next((inner for key, inner in value.items() if key.lower() in ("question", "answer")), None)
    if (
        isinstance(main_column, str)
        or any(map(_is_conversation, value.values()))
        or {"images", "texts"} <= value.keys()
    ):
        return None
    if isinstance(main_column, list | dict) and all(
        isinstance(inner, type(main_column)) for inner in value.values()
    ):
        columns = {k: dict(enumerate(v)) if isinstance(v, list) else v for k, v in value.items()}
        if any(len(column) != len(main_column) for column in columns.values()):
            raise InputError(f"{path}: its columns differ in length. Save it as a list of rows.")
        return [{k: column.get(at) for k, column in columns.items()} for at in next(iter(columns.values()))]
    lists = {k: v for k, v in value.items() if isinstance(v, list) and v and isinstance(v[0], dict)}
    if not (_is_map_of_rows(value) or path.suffix.lower() == ".jsonl"):
        deeper = dict(_tables(value))
        lists = deeper if not lists or split in deeper else lists
    if len(lists) > 1 and split not in lists:
        raise InputError(f"{path}: holds several lists ({abbreviate(lists)}). Choose one with --data-split.")
    labelled = any(key.lower() == "split" for rows in lists.values() for key in rows[0])
    if lists and split is not None and split not in lists and not labelled:
        raise InputError(
            f"{path}: holds the list {abbreviate(lists)}, and no {split!r}. Correct or remove --data-split."
        )
    if lists:
        return lists.get(split or "") or next(iter(lists.values()))
    return _with_ids(value) if value and all(isinstance(inner, dict) for inner in value.values()) else None


def _with_ids(rows: dict[str, Any]) -> list[Any]:
    return [{"id": key} | row for key, row in rows.items()]


def _is_map_of_rows(value: dict[str, Any], depth: int = _DEEPEST) -> bool:
    """Return whether a dict's values are several dicts that mostly share a key, and are no such maps."""
    if not depth or len(value) < 2 or not all(isinstance(row, dict) for row in value.values()):
        return False
    shared = max(Counter(key for row in value.values() for key in row).values(), default=0)
    return shared > len(value) / 2 and not any(_is_map_of_rows(row, depth - 1) for row in value.values())


def _tables(value: dict[str, Any], path: str = "") -> Iterator[tuple[str, list[Any]]]:
    """Yield each list or map of rows inside a dict, under a name such as `run.results`."""
    for key, inner in value.items():
        if isinstance(inner, list) and inner and isinstance(inner[0], dict):
            yield path + key, inner
        elif isinstance(inner, dict) and _is_map_of_rows(inner):
            yield path + key, _with_ids(inner)
        elif isinstance(inner, dict) and "question" not in inner and path.count(".") < _DEEPEST:
            yield from _tables(inner, f"{path}{key}.")
