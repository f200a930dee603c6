"""Writing a command's files among the user's own. A command replaces only what it wrote itself."""

import logging
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from hashlib import sha256
from itertools import count
from pathlib import Path

import orjson

from evolve.errors import InputError
from evolve.files.atomic import write_atomic
from evolve.records.folder import read_record, write_record
from evolve.records.jsonl import NewerFormat

log = logging.getLogger(__name__)

LIST = "written-files.json"
_RECORD_START = b'{"format":"vqa-evolve/'
_PAGE_FOOTER = b"Written by vqa-evolve"
# What every command that asks a model keeps in its folder.
_LOGS = ("calls.jsonl", "call-count.json")
_BOOKKEEPING = (*_LOGS, "image-digests.json", "pulse.json")


@dataclass
class _Written:
    files: list[str] = field(default_factory=list)
    # The command that wrote each file. Release 0.2.0 listed only the names, and only those of a page.
    by: dict[str, str] = field(default_factory=dict)
    # Each file's digest. While it is being replaced, it has two.
    digests: dict[str, list[str]] = field(default_factory=dict)


def is_record(path: Path) -> bool:
    """Whether a file starts as every record of ours does, even if it is cut short."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = re.sub(rb"\s|\xef\xbb\xbf", b"", file.read(64))[: len(_RECORD_START)]
    return _RECORD_START.startswith(start)


def json_lines(rows: Iterable[object]) -> bytes:
    return b"".join(orjson.dumps(row) + b"\n" for row in rows)


class Outputs:
    """The files that `command` writes in a folder. A list, in the file `listed_in`, says which those are.

    `main` is the command's record or page. Where the list is lost, or an earlier release made none, it shows
    that the command has written here.
    """

    def __init__(self, folder: Path, command: str, main: str = "", listed_in: str = LIST) -> None:
        if folder.is_file():
            raise InputError(f"{folder} is a file. Give `--out` a folder.")
        self._folder, self._command, self._list = folder, command, folder / listed_in
        page = main.endswith(".html") and (folder / main).is_file()
        began = _PAGE_FOOTER in (folder / main).read_bytes() if page else is_record(folder / main)
        if self._list.exists() and not (began or is_record(self._list)):
            raise _not_ours(self._list, command)
        self._written = written = self._read_list()
        if main in written.files:
            written.by = dict.fromkeys(written.files, written.by.get(main, command)) | written.by
        self._unlisted = began and not written.files

    def _read_list(self) -> _Written:
        try:
            return read_record(self._list, self._list.stem, _Written)
        except NewerFormat:
            raise
        except (FileNotFoundError, InputError):
            return _Written()

    def require_free(self, names: Iterable[str], logs_in: str | None = ".") -> None:
        """Raise an InputError if one of these files exists and is not the command's own.

        The same holds for the call log and its records, in the subfolder `logs_in`.
        """
        if logs_in and not any(is_record(self._folder / logs_in / name) for name in _LOGS):
            names = [*names, *(str(Path(logs_in) / name) for name in _BOOKKEEPING)]
        for name in names:
            path, by = self._folder / name, self._written.by.get(name)
            # A record's name says which command it is from, and the user chooses the names of other files.
            record = (path.suffix == ".json" or path.name in _LOGS) and is_record(path)
            own = by == self._command if name in self._written.files else self._unlisted or record
            if (path.exists() or path.is_symlink()) and not own:
                raise _not_ours(path, self._command, by)

    def write(
        self, files: Mapping[str, str | bytes], *, outdated: str | None = None, keep_edited: bool = False
    ) -> None:
        """Write the files. One that the user has edited is an InputError, or with `keep_edited` is renamed.

        The record `outdated` is deleted first, so that it never describes other files than its own.
        """
        contents = {name: text.encode() if isinstance(text, str) else text for name, text in files.items()}
        self.require_free([name for name, new in contents.items() if not self._holds(name, new)], None)
        for path in (self._folder / name for name, new in contents.items() if self._edited(name, new)):
            if not keep_edited:
                raise InputError(
                    f"{path} was changed after `evolve {self._command}` wrote it, so it is not replaced. "
                    "Move or delete it, and repeat the command. No call is made twice."
                )
            others = (path.with_name(f"{path.stem}.edited-{n}{path.suffix}") for n in count(1))
            kept = path.rename(next(other for other in others if not other.exists()))
            log.warning("%s was changed after it was written, so it is kept as %s.", path, kept.name)
        written, digests = self._written, {name: _digest(content) for name, content in contents.items()}
        # The files are listed before they are written, so that an interrupted command can be repeated.
        written.by |= dict.fromkeys(contents, self._command)
        for name, digest in digests.items():
            before = [_digest(path.read_bytes())] if (path := self._folder / name).exists() else []
            written.digests[name] = [*before, digest]
        self._save({*written.files, *contents})
        if outdated:
            (self._folder / outdated).unlink(missing_ok=True)
        for name, content in contents.items():
            write_atomic(self._folder / name, content)
        written.digests |= {name: [digest] for name, digest in digests.items()}
        self._save(written.files)

    def remove_all_but(self, names: Iterable[str]) -> None:
        """Delete the command's other files, but not those that the user has edited."""
        written, top = self._written, self._folder.resolve()
        stale = {name for name in written.files if written.by.get(name) == self._command} - set(names)
        for name in stale:
            if (self._folder / name).resolve().is_relative_to(top) and not self._edited(name, b""):
                with suppress(FileNotFoundError):
                    (self._folder / name).unlink()
        self._save(set(written.files) - stale)

    def _holds(self, name: str, content: bytes) -> bool:
        path = self._folder / name
        return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content

    def _edited(self, name: str, new: bytes) -> bool:
        """Whether a file holds something that was not written to it. One that is only cut short does not."""
        path, known = self._folder / name, self._written.digests.get(name)
        if not (known and path.is_file()):
            return False
        old = path.read_bytes()
        return _digest(old) not in known and not new.startswith(old)

    def _save(self, names: Iterable[str]) -> None:
        written, files = self._written, sorted(names)
        by = {name: written.by[name] for name in files if name in written.by}
        digests = {name: written.digests[name] for name in files if name in written.digests}
        written.files, written.by, written.digests = files, by, digests
        write_record(self._list, self._list.stem, asdict(written))


def _digest(content: bytes) -> str:
    # Git or a copy to Windows may have changed the line ends.
    return sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]


def _not_ours(path: Path, command: str, by: str | None = None) -> InputError:
    origin = f"is from `evolve {by}`" if by else f"is not from an earlier {command} command"
    return InputError(f"{path} {origin}, so it will not be replaced. Move it, or give another `--out`.")
