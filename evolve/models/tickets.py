"""The order in which waiting calls are sent to a server."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count

_numbers = count()
# Empty until the first call has taken its ticket.
_shared: ContextVar[list[int]] = ContextVar("ticket")


@contextmanager
def one_ticket() -> Iterator[None]:
    """Give all the calls in the block the first one's ticket, so that a later one does not queue again.

    It then finds the images of the earlier ones in the server's cache. An outer block's ticket is kept.
    """
    token = _shared.set(_shared.get([]))
    try:
        yield
    finally:
        _shared.reset(token)


def take_ticket() -> int:
    """Return a call's place in the queue. Lower tickets go first."""
    number, shared = next(_numbers), _shared.get([])
    if not shared:
        shared.append(number)
    return shared[0]
