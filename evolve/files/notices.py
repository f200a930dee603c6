"""Warnings about how a file was read. They are logged, unless the caller collects them to report them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger(__name__)

_collected: ContextVar[dict[str, str] | None] = ContextVar("notices", default=None)


def notice(kind: str, message: str) -> None:
    """Warn of an assumption that a reader made. `kind` is the name that `evolve check` gives it."""
    found = _collected.get()
    if found is None:
        log.warning("%s", message)
    elif message not in (earlier := found.get(kind, "")):
        found[kind] = f"{earlier} {message}".lstrip()


@contextmanager
def collected_notices() -> Iterator[dict[str, str]]:
    """Collect the block's notices by kind. If it fails they are logged, since they may explain why."""
    found: dict[str, str] = {}
    token = _collected.set(found)
    try:
        yield found
    except BaseException:
        for message in found.values():
            log.warning("%s", message)
        raise
    finally:
        _collected.reset(token)
