"""Reading text files in any common encoding, with or without a byte order mark, with any line ending."""

import re
import sys
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import TextIO

import chardet

from evolve.errors import InputError
from evolve.files.notices import notice

_ENCODINGS = (
    *("ascii", "cp1252", "utf-8", "utf-8-sig"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
)
# Western text never has this many non-ASCII bytes in a row, while a Cyrillic or Japanese word does.
_ANOTHER_SCRIPT = re.compile(rb"[\x80-\xff]{4}")
_HEAD_BYTES = 1024
_SHOWN_WORDS = 8
_FIX = (
    "Save it as UTF-8 or, if it is a question set, name its encoding with --encoding "
    "(`encoding` in a study file), such as cp1250 or shift_jis."
)


@dataclass(frozen=True, slots=True)
class TextFile:
    """A file whose encoding is known, so that it can be opened repeatedly without detecting it again."""

    path: Path
    encoding: str

    @contextmanager
    def open(self) -> Iterator[TextIO]:
        """Open the file for streaming. A byte order mark is skipped, and every line ends in `\\n`."""
        try:
            with _readable(self.path), self.path.open(encoding=self.encoding) as file:
                if file.read(1) != "\ufeff":
                    file.seek(0)
                yield file
        except UnicodeError as error:
            raise InputError(
                f"{self.path}: the text is not valid {self.encoding} ({error}). {_FIX}"
            ) from None


def text_file(path: Path, encoding: str | None = None) -> TextFile:
    """Return `path` with its encoding, which is detected unless it is given."""
    require_file(path)
    with _readable(path):
        return TextFile(path, encoding or _detect_encoding(path))


def read_text(path: Path) -> str:
    """Return the file's text, with every line ending as `\\n`."""
    with text_file(path).open() as file:
        return file.read()


def require_file(path: Path) -> None:
    """Raise InputError unless `path` is a file, suggesting a similar name from the same folder."""
    if path.is_dir():
        raise InputError(f"{path}: this is a folder. Give the path of a file.")
    if not path.exists():
        siblings = [other.name for other in path.parent.iterdir()] if path.parent.is_dir() else []
        similar = get_close_matches(path.name, siblings, n=1, cutoff=0.75)
        raise InputError(
            f"{path}: no such file. " + (f"Did you mean {similar[0]}?" if similar else "Check the path.")
        )


def _detect_encoding(path: Path) -> str:
    try:
        data = path.read_bytes()
    except MemoryError:
        raise InputError(
            f"{path}: the file does not fit in memory, so its encoding cannot be detected. "
            "Name it with --encoding (`encoding` in a study file), such as utf-8."
        ) from None
    found = chardet.detect(data, max_bytes=sys.maxsize, include_encodings=_ENCODINGS, compat_names=False)
    encoding = found["encoding"]
    if encoding is None or (encoding == "cp1252" and _ANOTHER_SCRIPT.search(data)):
        raise InputError(f"{path}: not recognised as UTF-8, UTF-16, UTF-32 or Windows-1252 text. {_FIX}")
    # Every ASCII character has a zero byte, whose side shows the byte order if no mark does.
    if encoding in ("utf-16-le", "utf-16-be") and not data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        little = data[1::2].count(0) > data[::2].count(0)
        if little != (encoding == "utf-16-le"):
            raise InputError(f"{path}: UTF-16 whose byte order is not clear, since it has no mark. {_FIX}")
    before, nul, _ = data[:_HEAD_BYTES].decode(encoding, "ignore").partition("\0")
    if nul:
        line = before.count("\n") + 1
        raise InputError(f"{path}, line {line}: a NUL byte, so the file is damaged or is not text. {_FIX}")
    if encoding == "cp1252" and (words := _accented_words(data)):
        notice(
            "encoding",
            f"{path}: not UTF-8, so it is read as Windows-1252, which gives {', '.join(map(repr, words))}. "
            f"If any of that is garbled, the file has another encoding. {_FIX}",
        )
    return encoding


def _accented_words(data: bytes) -> list[str]:
    """Return the first few words of Windows-1252 text that each bring a new character outside ASCII.

    One word is not enough, because encodings share many letters: Czech `ý` reads alike in cp1250 and in
    Windows-1252, but `ř` becomes `ø`.
    """
    words = []
    for at in map(data.find, dict.fromkeys(data.translate(None, bytes(range(0x80))))):
        before = data[max(0, at - 20) : at].decode("cp1252", "replace")
        after = data[at : at + 21].decode("cp1252", "replace")
        words.append(re.split(r"\W", before)[-1] + after[0] + re.split(r"[\s,;]", after[1:])[0])
    return list(dict.fromkeys(words))[:_SHOWN_WORDS]


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise InputError(f"{path}: you have no permission to read it. Check its permissions.") from None
