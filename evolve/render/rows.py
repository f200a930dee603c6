"""Writing many rows as JSON Lines, CSV or Parquet, without holding them all in memory."""

import codecs
import csv
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from evolve.errors import InputError
from evolve.files.atomic import atomic_file
from evolve.render.tables import escape_formula

log = logging.getLogger(__name__)

# Each column's type: str, int, float or bool, or those of a mapping's values by key. Any cell may be None.
RowSchema = Mapping[str, type | Mapping[str, type]]
_Rows = Iterator[Mapping[str, Any]]
_BATCH = 50_000


def check_format(path: Path) -> None:
    """Raise an InputError unless `write_table` can write a file of this name."""
    if path.is_dir() or path.suffix.lower() not in _WRITERS:
        problem = "is a folder" if path.is_dir() else "has no known format"
        raise InputError(f"{path} {problem}. Give --out a file that ends in .jsonl, .csv or .parquet.")


def write_table(path: Path, schema: RowSchema, rows: Iterable[Mapping[str, Any]]) -> int:
    """Write the schema's columns of the rows, in the format of the file's name, and return their count."""
    count = 0

    def cells() -> _Rows:
        nonlocal count
        for row in rows:
            count += 1
            yield {name: row.get(name) for name in schema}

    with atomic_file(path) as file:
        _WRITERS[path.suffix.lower()](file, schema, cells())
    return count


def _jsonl(file: BinaryIO, schema: RowSchema, rows: _Rows) -> None:
    file.writelines(orjson.dumps(row) + b"\n" for row in rows)


def _csv(file: BinaryIO, schema: RowSchema, rows: _Rows) -> None:
    escaped: set[str] = set()

    def cell(value: object) -> object:
        if isinstance(value, str):
            if (safe := escape_formula(value)) != value:
                escaped.add(value)
            return safe
        return orjson.dumps(value).decode() if isinstance(value, dict) else value

    writer = csv.writer(codecs.getwriter("utf-8")(file))
    writer.writerow(schema)
    writer.writerows(map(cell, row.values()) for row in rows)
    if escaped:
        log.warning(
            "An apostrophe was put before texts that a spreadsheet would run as formulas, such as %.60r. "
            "JSON Lines and Parquet keep them as they are.",
            min(escaped),
        )


def _parquet(file: BinaryIO, schema: RowSchema, rows: _Rows) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    plain = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
    # A struct is read as a dictionary by pandas and `datasets`, and Parquet's own map type is not.
    arrow = pa.schema(
        (name, plain[kind] if isinstance(kind, type) else pa.struct({k: plain[t] for k, t in kind.items()}))
        for name, kind in schema.items()
    )
    with pq.ParquetWriter(file, arrow) as writer:
        while batch := list(islice(rows, _BATCH)):
            writer.write_table(pa.Table.from_pylist(batch, arrow))


_WRITERS: dict[str, Callable[[BinaryIO, RowSchema, _Rows], None]] = {
    ".jsonl": _jsonl,
    ".csv": _csv,
    ".parquet": _parquet,
}
