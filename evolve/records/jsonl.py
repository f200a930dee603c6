"""Append-only JSON Lines files with a versioned header and a checksum on every line."""

import os
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import MISSING, fields
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, TypeVar
from zlib import crc32

import orjson
from pydantic import TypeAdapter, ValidationError

from evolve.errors import InputError
from evolve.limits import MAX_RECORD_BYTES

T = TypeVar("T")
# The newest format version of each kind of file. Any other kind is at version 1.
_VERSIONS = {"study": 3, "calls": 3}
_CHECKSUM = len(b',"crc":"00000000"}\n')
_CHUNK = 2**16


class NewerFormat(InputError):
    """A file from a later release. It is never repaired, skipped or overwritten."""


def newest_version(kind: str) -> int:
    return _VERSIONS.get(kind, 1)


def header(kind: str, version: int | None = None) -> dict[str, Any]:
    """Return the fields that name a file's kind and format version, by default the newest."""
    return {"format": f"vqa-evolve/{kind}", "version": version or newest_version(kind)}


def stored_header(path: Path) -> dict[str, Any]:
    """Return a JSON Lines file's header, which is empty if it has none."""
    if not path.exists():
        return {}
    with path.open("rb") as file:
        first = next(_whole_lines(file), b"")
    return dict(orjson.loads(first)) if _is_header(first) else {}


def stored_version(path: Path) -> int | None:
    return stored_header(path).get("version")


def read_json(path: Path) -> Any:
    """Return the content of a JSON record."""
    if path.stat().st_size > MAX_RECORD_BYTES:
        raise InputError(
            f"{path} is over the limit of {MAX_RECORD_BYTES // 2**20} MB, so `evolve` did not write it. "
            "Restore it from a copy, or use a new folder."
        )
    return orjson.loads(path.read_bytes().removeprefix(BOM_UTF8))


def check_header(found: object, kind: str, path: Path) -> None:
    if not isinstance(found, dict) or found.get("format") != header(kind)["format"]:
        raise InputError(f"{path} is not a vqa-evolve {kind} file. Use a folder that `evolve` wrote.")
    version = found.get("version")
    if not isinstance(version, int) or version > newest_version(kind):
        raise NewerFormat(
            f"{path} has format version {version}, and this release reads up to "
            f"{newest_version(kind)}. Upgrade vqa-evolve."
        )


def refuse_newer(path: Path, kind: str) -> None:
    """Raise NewerFormat if a JSON file comes from a later release. A missing or damaged file passes."""
    try:
        check_header(read_json(path), kind, path)
    except NewerFormat:
        raise
    except (FileNotFoundError, orjson.JSONDecodeError, InputError):
        return


def parse_line(shape: TypeAdapter[T], line: bytes, path: Path, number: int) -> T:
    try:
        return shape.validate_json(line)
    except ValidationError:
        # The checksum is right, so the line is not damaged.
        raise NewerFormat(
            f"{path}, line {number} is in a format that this release does not know. Upgrade vqa-evolve."
        ) from None


def encode_line(record: object) -> bytes:
    """Return a record as one line of JSON that ends with its checksum."""
    body = orjson.dumps(record, default=_stored_fields, option=orjson.OPT_PASSTHROUGH_DATACLASS)[:-1]
    return b'%b,"crc":"%08x"}\n' % (body, crc32(body))


def _stored_fields(record: Any) -> dict[str, Any]:
    kind: type = type(record)
    values = ((name, getattr(record, name), omitted) for name, omitted in _field_list(kind))
    return {name: value for name, value, omitted in values if omitted is MISSING or value != omitted}


@cache
def _field_list(kind: type) -> list[tuple[str, Any]]:
    """Return each field's name, and the value at which it is not written."""
    return [(f.name, f.default if f.metadata.get("optional") else MISSING) for f in fields(kind)]


def _intact(line: bytes) -> bool:
    return line[-_CHECKSUM:] == b',"crc":"%08x"}\n' % crc32(line[:-_CHECKSUM])


def read_lines(path: Path, kind: str) -> Iterator[tuple[int, bytes | None]]:
    """Yield the number and bytes of each line after the header, with None for a damaged line.

    An incomplete last line, as a killed process leaves it, is skipped.
    """
    if not path.exists():
        return
    with path.open("rb") as file:
        for number, line in enumerate(_whole_lines(file), start=1):
            if number == 1 and _is_header(line):
                check_header(orjson.loads(line), kind, path)
            else:
                yield number, line if _intact(line) else None


def _whole_lines(file: BinaryIO) -> Iterator[bytes]:
    """Yield the lines that have an end, as they were written, and nothing of a line that is over the limit.

    Git, an editor or a copy to Windows may have changed the line ends, which the checksums do not cover.
    """
    while line := file.readline(MAX_RECORD_BYTES):
        if line.endswith(b"\n"):
            line = line.removeprefix(BOM_UTF8)
            yield line.rstrip(b"\r\n") + b"\n" if line.endswith(b"\r\n") else line
            continue
        while line and not line.endswith(b"\n"):
            line = file.readline(_CHUNK)
        if line:
            yield b""


def _is_header(line: bytes) -> bool:
    # The checksum is not checked: a later format may compute it differently, and must still be recognised.
    try:
        found = orjson.loads(line)
    except orjson.JSONDecodeError:
        return False
    return isinstance(found, dict) and "format" in found


class Appender:
    """Appends lines to a file without buffering, so that a killed process loses no finished line."""

    def __init__(self, path: Path, kind: str, version: int | None = None) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("a+b", buffering=0)
        self._end = self._last_line_end()
        self._torn = True
        if self._end == 0:
            self.write(encode_line(header(kind, version)))

    def _last_line_end(self) -> int:
        end = self._file.seek(0, os.SEEK_END)
        while end:
            start = self._file.seek(max(0, end - _CHUNK))
            newline = self._file.read(end - start).rfind(b"\n")
            if newline >= 0:
                return start + newline + 1
            end = start
        return 0

    def write(self, line: bytes) -> None:
        if len(line) >= MAX_RECORD_BYTES:
            raise InputError(
                f"{self._file.name}: a line would be over the limit of {MAX_RECORD_BYTES // 2**20} MB. "
                "Use a split with smaller parts."
            )
        # After a kill or a full disk, the next line must not be joined to half of the last one.
        if self._torn:
            self._file.truncate(self._end)
        self._torn = True
        rest = memoryview(line)
        while rest:
            rest = rest[self._file.write(rest) :]
        self._end += len(line)
        self._torn = False

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()
