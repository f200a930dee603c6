"""The call log: each reply from a model, under the key of its call."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import orjson

from evolve.errors import ContextOverflow
from evolve.files.atomic import write_atomic
from evolve.models.parsing.reader import READER, Reader, reader_of
from evolve.models.types import Reply
from evolve.records.call_count import CallCount, read_count, write_count
from evolve.records.jsonl import Appender, encode_line, header, read_lines, stored_version

_KEY = slice(len(b'{"key":"'), len(b'{"key":"') + 24)


def reply_line(key: str, reply: Reply, seconds: float) -> bytes:
    fields = {"key": key, "text": reply.text}
    return encode_line(
        {
            **fields,
            "logprobs": reply.logprobs and [round(logprob, 5) for logprob in reply.logprobs],
            "tokens": [reply.prompt_tokens, reply.completion_tokens, reply.cached_tokens],
            "seconds": round(seconds, 5),
            **({"truncated": True} if reply.truncated else {}),
            **({"lengths": reply.lengths} if reply.lengths else {}),
            **({"repeated": reply.repeated_tokens} if reply.repeated_tokens else {}),
        }
    )


def overflow_line(key: str, error: ContextOverflow) -> bytes:
    """Return the line for a call that overflowed. A replay raises the same error; a live run asks again."""
    return encode_line({"key": key, "overflow": str(error)})


def is_reply(line: bytes) -> bool:
    return line.startswith(b'","text"', _KEY.stop)


def read_reply(line: bytes, reader: Reader = READER) -> tuple[Reply, float]:
    """Return a line's reply and the seconds that it took, or raise the overflow that the line records."""
    fields = orjson.loads(line)
    if "overflow" in fields:
        raise ContextOverflow(fields["overflow"])
    prompt, completion, cached = fields["tokens"]
    logprobs = tuple(fields["logprobs"]) if fields["logprobs"] else None
    truncated, lengths = "truncated" in fields, tuple(fields.get("lengths", ()))
    counts, repeated = (prompt, completion, cached), fields.get("repeated", 0)
    reply = Reply(
        fields["text"], logprobs, *counts, truncated, lengths=lengths, repeated_tokens=repeated, reader=reader
    )
    return reply, fields["seconds"]


def log_version(path: Path) -> int | None:
    """Return a call log's format version, which its count remembers if the log is gone. None if it is new."""
    return stored_version(path) or (count.log_version if (count := read_count(path.parent)) else None)


class CallLog:
    """The replies in one log file, or in memory alone if there is no path.

    Lines stay encoded, because a large study holds a million of them.
    """

    def __init__(self, path: Path | None = None) -> None:
        # The count is read first, because another process may be adding to the log.
        self._count = count = read_count(path.parent) if path else None
        self.unrepaired = count.unrepaired if count else None
        # What the file has lost, as words that follow "the call log".
        self.loss: str | None = None
        self.lines: dict[str, bytes] = dict(self._read(path)) if path else {}
        if count and (lost := count.calls - len(self.lines)) > 0:
            how = "has a damaged line, and " if self.loss else ""
            self.loss = f"{how}has lost {lost:,} of its {count.calls:,} replies"
        self.version: int = header("calls", log_version(path) if path else None)["version"]
        self.reader = reader_of(self.version)
        # The keys from the first reply that no check of the model has confirmed. A kill leaves some.
        start = count.unconfirmed_from if count else None
        self.unconfirmed = deque(() if start is None else islice(self.lines, start, None))
        # Those that this command has not read. Only a reply that is read can be checked, by its call.
        self.unread = set(self.unconfirmed)
        # Whoever checks the model sets this.
        self.is_unconfirmed: Callable[[str], bool] | None = None
        self._path = path
        self._file: Appender | None = None

    @property
    def damaged(self) -> bool:
        return self.loss is not None

    @property
    def needs_model(self) -> bool:
        """Whether replies must be asked for again or checked, even if no other work is left."""
        return self.damaged or bool(self.unread)

    @property
    def counted(self) -> bool:
        return self._count is not None

    def _read(self, path: Path) -> Iterator[tuple[str, bytes]]:
        for _, line in read_lines(path, "calls"):
            if line is None:
                self.loss = "has a damaged line"
            else:
                yield line[_KEY].decode(), line

    def add(self, key: str, line: bytes) -> None:
        if self._path:
            self._file = self._file or Appender(self._path, "calls", self.version)
            if key not in self.lines:
                self._note_unconfirmed(key)
            self._file.write(line)
        self.lines[key] = line

    def _note_unconfirmed(self, key: str) -> None:
        """Store where the unconfirmed replies begin, before this one is written."""
        waiting, is_unconfirmed = self.unconfirmed, self.is_unconfirmed
        if is_unconfirmed:
            before = len(waiting)
            while waiting and not is_unconfirmed(waiting[0]):
                waiting.popleft()
            if len(waiting) < before or (not waiting and is_unconfirmed(key)):
                self._sync(len(self.lines) - len(waiting))
        if waiting or (is_unconfirmed and is_unconfirmed(key)):
            waiting.append(key)

    def confirm(self) -> None:
        """Store that the model has been checked since the last reply."""
        self.unconfirmed.clear()
        self.unread.clear()
        if self._count and self._count.unconfirmed_from is not None:
            self.sync()

    def discard(self, keys: Iterable[str]) -> None:
        """Remove these replies, from the file too."""
        if [self.lines.pop(key) for key in keys if key in self.lines]:
            self.unconfirmed = deque(key for key in self.unconfirmed if key in self.lines)
            self.rewrite()

    def rewrite(self) -> None:
        """Write the file again without its damaged lines, and count it as whole from now on."""
        if self._path:
            self.close()
            first = encode_line(header("calls", self.version))
            write_atomic(self._path, b"".join([first, *self.lines.values()]))
            self.loss = None
            self.sync()

    def sync(self) -> None:
        """Bring the replies to the disk, and then their count."""
        self._sync(len(self.lines) - len(self.unconfirmed) if self.unconfirmed else None)

    def _sync(self, unconfirmed_from: int | None) -> None:
        if self._file:
            self._file.sync()
        count = CallCount(len(self.lines), self.version, self.unrepaired, unconfirmed_from)
        # A damaged log keeps its old count, so that a repair that is interrupted is taken up again.
        if self._path and not self.damaged and count != self._count:
            write_count(self._path.parent, count)
            self._count = count

    def close(self) -> None:
        if self._file:
            # On a full disk the old count stays, and is still a lower bound.
            with suppress(OSError):
                self.sync()
            self._file.close()
            self._file = None
