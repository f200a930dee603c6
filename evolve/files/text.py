"""Reading text files in any common encoding, with or without a byte order mark, with any line ending."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import TextIO

from charset_normalizer import CharsetMatch, from_bytes

from evolve.errors import InputError
from evolve.files.notices import notice

# Almost any bytes decode as UTF-16, so it is a candidate only with a byte order mark or with NUL bytes.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_ENCODINGS_WITH_NUL = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
# NUL, or a byte order mark that was read in the wrong order.
_NOT_TEXT = re.compile("[\0\ufffe]")
# Western text never has this many non-ASCII bytes in a row, while a Cyrillic or Japanese word does.
_ANOTHER_SCRIPT = re.compile(rb"[\x80-\xff]{4}")
_BLOCK_BYTES = 1024
_SAMPLE_BYTES = 2**20
_ACCENTED_WORD = re.compile(r"\w{0,20}[^\0-\x7f][^\s,;]{0,20}")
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
    sample = _sample(path)
    candidates = _ENCODINGS_WITH_NUL if b"\0" in sample[:_BLOCK_BYTES] else _ENCODINGS
    # The library expects prose. With a finite threshold it rejects a table of symbols as noise.
    matches = from_bytes(sample, cp_isolation=candidates, threshold=math.inf, preemptive_behaviour=False)
    best = max(matches, key=_preference, default=None)
    if best is None:
        raise InputError(f"{path}: the file is not UTF-8, UTF-16, UTF-32 or Windows-1252 text. {_FIX}")
    if bad := _NOT_TEXT.search(str(best), 0, _BLOCK_BYTES):
        line = str(best).count("\n", 0, bad.start()) + 1
        raise InputError(f"{path}, line {line}: a NUL byte, so the file is damaged or is not text. {_FIX}")
    if best.encoding == "cp1252" and _ANOTHER_SCRIPT.search(sample):
        raise InputError(f"{path}: the file is neither Unicode nor Western Windows text. {_FIX}")
    if best.encoding == "cp1252" and (words := _telling_words(str(best))):
        notice(
            "encoding",
            f"{path}: not UTF-8, so it is read as Windows-1252, which gives {', '.join(map(repr, words))}. "
            f"If any of that is garbled, the file has another encoding. {_FIX}",
        )
    return best.encoding


def _telling_words(text: str) -> list[str]:
    """Return a few words that each have a character outside ASCII which the words before them lack.

    One word is not enough, because encodings share many letters: Czech `ý` reads alike in cp1250 and in
    Windows-1252, but `ř` becomes `ø`.
    """
    words: list[str] = []
    seen: set[str] = set()
    for word in _ACCENTED_WORD.findall(text):
        if new := {character for character in word if not character.isascii()} - seen:
            words.append(word)
            seen |= new
    return words[:_SHOWN_WORDS]


def _preference(match: CharsetMatch) -> tuple[bool, bool, bool]:
    """Prefer a reading that has line breaks, then one that is text, then UTF-8.

    Ties keep the library's order. Alone, the library takes UTF-8 `€5` for Windows-1252, and can swap the
    bytes of UTF-16 that has many symbols.
    """
    text = str(match)
    return "\n" in text, not _NOT_TEXT.search(text, 0, _BLOCK_BYTES), match.encoding == "utf_8"


def _sample(path: Path) -> bytes:
    """Return the file's first block, and about 1 MB at most of the later blocks that are not plain ASCII.

    The library needs its input in memory, several times over, and a TSV of base64 images can have gigabytes.
    ASCII blocks read alike in UTF-8 and Windows-1252, so leaving them out loses no evidence.
    """
    with path.open("rb") as file:
        sample = bytearray(file.read(_BLOCK_BYTES))
        while block := file.read(_BLOCK_BYTES):
            if not block.isascii():
                sample += block
                # Stop only between characters.
                if len(sample) > _SAMPLE_BYTES and block[-2:].isascii():
                    break
    return bytes(sample)


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise InputError(f"{path}: you have no permission to read it. Check its permissions.") from None
