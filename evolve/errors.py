"""The package's exceptions. InputError and RunError correspond to the two failing exit statuses."""

from collections.abc import Iterator
from contextlib import contextmanager


class EvolveError(Exception):
    """Base class of failures whose message tells the user where it happened, why, and how to fix it."""


class InputError(EvolveError):
    """The user's input is wrong, so repeating the command unchanged cannot help. Exit status 2."""


class RunError(EvolveError):
    """The work was interrupted, and repeating the command resumes it. Exit status 1."""


class ContextOverflow(InputError):
    """A prompt is longer than the model's context. A proposed strategy that causes this is invalid."""


class PromptCut(InputError):
    """A server answers a call without giving the model all of its text and images."""


class Refusal(InputError):
    """A server never answers one call, though it answers others. The message names no address."""


@contextmanager
def naming(what: str) -> Iterator[None]:
    """Put `what`, such as an item's id, before the message of any InputError from the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{what}: {error}") from None
