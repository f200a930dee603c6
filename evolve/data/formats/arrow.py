"""Reading rows from Parquet and Arrow files. Their images stay on disk until they are needed."""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from sys import intern
from threading import Lock
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from evolve.data.formats.rows import BadCell, Row, make_row
from evolve.data.formats.sizes import SizeLimits
from evolve.data.images.refs import EmbeddedImage, Spool
from evolve.errors import InputError
from evolve.limits import MAX_IMAGE_BYTES

_BATCH = 16
# Only one column of one row group is unpacked at a time, which bounds memory with any number of threads.
_UNPACKING = Lock()
# Takes the bytes of a binary cell, and returns the reference that the row holds instead.
_Keep = Callable[[Any], EmbeddedImage | None]


def arrow_rows(path: Path, spool: Spool, limits: SizeLimits) -> list[Row]:
    """Read a Parquet or Arrow file, replacing each binary cell by a reference that loads it later."""
    rows: list[Row] = []
    with _reading(path):
        with path.open("rb") as file:
            parquet = file.read(4) == b"PAR1"
        if parquet:
            _require_small(path, limits)
        for batch, locate in (_parquet_batches if parquet else _arrow_batches)(path, spool):
            places = [f"{path}, row {len(rows) + number + 1}" for number in range(batch.num_rows)]
            _require_short_texts(batch, places, limits)
            labels = _class_names(batch.schema)
            columns = {
                name: _column(batch[name], name, places, locate, labels.get(name))
                for name in batch.schema.names
            }
            for number, place in enumerate(places):
                rows.append(make_row(place, {name: cells[number] for name, cells in columns.items()}, spool))
    pa.default_memory_pool().release_unused()
    return rows


def _require_small(path: Path, limits: SizeLimits) -> None:
    """Refuse a Parquet file by the sizes in its footer, before any page of it is unpacked."""
    footer = pq.read_metadata(path)
    for group in map(footer.row_group, range(footer.num_row_groups)):
        for number in range(group.num_columns):
            chunk, column = group.column(number), footer.schema.column(number)
            # Images have a limit of their own, and those without compression pack very well.
            text = column.logical_type.type == "STRING"
            unpacked = chunk.total_uncompressed_size
            if text and unpacked > limits.row_chars * max(1, group.num_rows):
                raise limits.long_row(f"{path}, column {column.path}")
            if text or unpacked > MAX_IMAGE_BYTES * chunk.num_values:
                limits.require_small_unpacked(
                    path, f"the column {column.path}", chunk.total_compressed_size, unpacked
                )


def _require_short_texts(batch: Any, places: list[str], limits: SizeLimits) -> None:
    for cells in batch.columns:
        if cells.nbytes > limits.row_chars and cells.type in (pa.string(), pa.large_string()):
            for cell, place in zip(cells, places, strict=True):
                if cell.is_valid and cell.as_buffer().size > limits.row_chars:
                    raise limits.long_row(place)


# Takes a column's name and the bytes of one of its cells, and returns a function that reads them later.
_Locate = Callable[[str, Any], Callable[[], bytes]]


class _RowGroup:
    """Lazy access to the binary cells of one Parquet row group.

    Parquet cannot read a single cell, so a whole column is copied to the spool when it is first used.
    """

    def __init__(self, path: Path, index: int, spool: Spool, footer: Any) -> None:
        self._path, self._index, self._spool = path, index, spool
        # The footer lists every row group, so parsing it again for each would take quadratic time.
        self._footer = footer
        self._stamp = _stamp(path)
        self._counts: dict[str, Iterator[int]] = {}
        self._unpacked: dict[str, list[Callable[[], bytes]]] = {}

    def batches(self, column: str) -> Iterator[Any]:
        with _open_parquet(self._path, self._footer) as file:
            yield from file.iter_batches(_BATCH, [self._index], [column], use_threads=False)

    def locate(self, column: str, _: Any) -> Callable[[], bytes]:
        return partial(self._read, column, next(self._counts.setdefault(column, count())))

    def _read(self, column: str, position: int) -> bytes:
        if column not in self._unpacked:
            with _UNPACKING:
                if column not in self._unpacked:
                    self._unpacked[column] = self._unpack(column)
                    pa.default_memory_pool().release_unused()
        return self._unpacked[column][position]()

    def _unpack(self, column: str) -> list[Callable[[], bytes]]:
        _require_unchanged(self._path, self._stamp)
        kept: list[Callable[[], bytes]] = []
        with _reading(self._path):
            for batch in self.batches(column):
                for cell in batch[column]:
                    _to_cell(cell, lambda data: kept.append(self._spool.keep(data)))
        return kept


def _open_parquet(path: Path, footer: Any = None) -> Any:
    return pq.ParquetFile(path, metadata=footer, pre_buffer=False, buffer_size=2**20)


def _parquet_batches(path: Path, spool: Spool) -> Iterator[tuple[Any, _Locate]]:
    with _open_parquet(path) as file:
        footer = file.metadata
        for index in range(file.num_row_groups):
            group = _RowGroup(path, index, spool, footer)
            for batch in file.iter_batches(_BATCH, [index], use_threads=False):
                yield batch, group.locate


def _arrow_batches(path: Path, spool: Spool) -> Iterator[tuple[Any, _Locate]]:
    stamp = _stamp(path)
    with pa.memory_map(str(path)) as file:
        whole = file.read_buffer()

        def locate(_: str, data: Any) -> Callable[[], bytes]:
            offset = data.address - whole.address
            if 0 <= offset < whole.size:
                return partial(_read_slice, path, stamp, offset, data.size)
            return spool.keep(data)  # The file is compressed.

        if whole[:6].to_pybytes() == b"ARROW1":
            reader = pa.ipc.open_file(whole)
            yield from ((reader.get_batch(index), locate) for index in range(reader.num_record_batches))
        else:
            yield from ((batch, locate) for batch in pa.ipc.open_stream(whole))


def _read_slice(path: Path, stamp: tuple[int, int] | None, offset: int, size: int) -> bytes:
    _require_unchanged(path, stamp)
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(size)


def _column(cells: Any, name: str, places: list[str], locate: _Locate, labels: list[str] | None) -> list[Any]:
    if pa.types.is_string(cells.type):
        # Parquet stores a repeated text once, and so a small file can hold many copies of a long one.
        return [text and intern(text) for text in cells.to_pylist()]
    if labels:
        return [labels[n] if n is not None and 0 <= n < len(labels) else None for n in cells.to_pylist()]

    def keep(place: str, data: Any) -> EmbeddedImage:
        return EmbeddedImage(f"{place}, column {name}", locate(name, data))

    return [_to_cell(cell, partial(keep, place)) for cell, place in zip(cells, places, strict=True)]


def _to_cell(cell: Any, keep: _Keep) -> Any:
    """Convert an Arrow scalar to a row's cell, with numbers as text and binary data passed to `keep`."""
    if not cell.is_valid:
        return None
    if isinstance(cell, pa.StringScalar):
        return cell.as_py()
    if isinstance(cell, pa.BinaryScalar):
        return keep(cell.as_buffer())
    if isinstance(cell, pa.MapScalar):
        return {str(pair[0].as_py()): _to_cell(pair[1], keep) for pair in cell.values}
    if isinstance(cell, pa.ListScalar):
        return [_to_cell(inner, keep) for inner in cell.values]
    if isinstance(cell, pa.StructScalar):
        return {key: _to_cell(inner, keep) for key, inner in cell.items()}
    value = cell.as_py()
    if isinstance(value, float):
        return None if math.isnan(value) else f"{value:.7g}" if cell.type == pa.float32() else repr(value)
    return value if isinstance(value, bool) or hasattr(value, "isoformat") else str(value)


def _class_names(schema: Any) -> dict[str, list[str]]:
    """Return the names of each class-label column's values, which `datasets` stores as numbers."""
    described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = described.get("info", {}).get("features", {})
    return {
        name: feature["names"]
        for name, feature in features.items()
        if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
    }


def _stamp(path: Path) -> tuple[int, int] | None:
    """Return the file's size and modification time, or None if it does not exist."""
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.exists() else None


def _require_unchanged(path: Path, stamp: tuple[int, int] | None) -> None:
    if _stamp(path) != stamp:
        raise InputError(f"{path}: the file was changed or removed while in use. Run the command again.")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except BadCell as error:
        raise InputError(f"{path}: {error}") from None
    except MemoryError:
        raise InputError(f"{path}: it unpacks to more than fits in memory. Remove any huge cell.") from None
    except (pa.ArrowException, OSError, KeyError) as error:
        # The system's own errors, such as a full disk, have a number; Arrow's format errors have none.
        if getattr(error, "errno", None):
            raise
        raise InputError(f"{path}: not a whole Parquet or Arrow file ({error}). Copy it again.") from None
