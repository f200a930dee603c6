"""How the text of a reply is read, which depends on the call log that holds it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from evolve.data.v1 import replies as version_1
from evolve.models.parsing.answers import read_answer
from evolve.models.parsing.context import read_contexts
from evolve.models.parsing.thinking import without_thinking


@dataclass(frozen=True)
class Reader:
    """The functions that read a reply's text."""

    without_thinking: Callable[[str], str]
    read_answer: Callable[..., int | None]
    # Whether a reply that is not clear leads to a call that asks for the letter.
    follows_up: bool


READER = Reader(without_thinking, read_answer, follows_up=True)


def reader_of(log_version: int) -> Reader:
    """Return the reader under which a log's replies were scored, and its later calls were built."""
    if log_version == 1:
        return Reader(version_1.without_thinking, version_1.read_answer, follows_up=False)
    if log_version == 2:
        return Reader(without_thinking, partial(read_answer, mark=read_contexts), follows_up=True)
    return READER
