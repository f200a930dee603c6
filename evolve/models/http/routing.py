"""Assigning calls to replicas: in order of arrival, evenly, and with one item's calls on one replica."""

import asyncio
import heapq
from collections import deque
from collections.abc import Hashable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field

from cachetools import LRUCache

from evolve.errors import EvolveError
from evolve.models.http.limiter import Limiter

# How many more calls than the least loaded replica one may be given because it has their pictures cached.
_LEAD = 32
# How many sets of pictures are remembered with their replica.
_REMEMBERED = 8192
# How far a call with new pictures goes ahead of its turn, as a multiple of the calls in flight. Above 1, it
# is answered before the other calls about those pictures are sent, and they can leave the data out.
_HEAD_START = 1.5


@dataclass(eq=False)
class Replica:
    """One server's load, as the router sees it."""

    limiter: Limiter
    up: bool = False
    # Slots taken, and how many of those are in flight rather than waiting to retry.
    held: int = 0
    sending: int = 0
    # Calls whose turn has come, waiting for the replica that has their pictures.
    parked: deque["_Waiter"] = field(default_factory=deque)


# The replica that the present task is checking. Its calls go there first, and past any cache of replies.
CHECKED: ContextVar[Replica | None] = ContextVar("checked", default=None)


@dataclass(order=True, slots=True)
class _Waiter:
    ticket: int
    pictures: Hashable = field(compare=False)
    avoid: Replica | None = field(compare=False)
    slot: asyncio.Future[Replica] = field(compare=False)
    checked: Replica | None = field(compare=False)


class Router:
    """Hands out request slots on the replicas, up to `most` in all."""

    def __init__(self, replicas: Sequence[Replica], most: int, *, adaptive: bool) -> None:
        self._replicas = replicas
        self._most = most
        self._adaptive = adaptive
        self._held = 0
        self._waiting: list[_Waiter] = []
        self._uploads: list[_Waiter] = []
        self._homes: LRUCache[Hashable, Replica] = LRUCache(_REMEMBERED)

    async def acquire(
        self, ticket: int, pictures: Hashable, avoid: Replica | None = None, *, upload: bool = False
    ) -> Replica:
        """Wait for a slot and return its replica. Lower tickets go first, so a retry keeps its turn.

        `avoid` is passed over while another replica has room. An `upload` goes a little ahead of its turn.
        """
        slot: asyncio.Future[Replica] = asyncio.get_running_loop().create_future()
        checked = CHECKED.get()
        waiter = _Waiter(-1 if checked else ticket, pictures, avoid, slot, checked)
        heapq.heappush(self._uploads if upload else self._waiting, waiter)
        self._dispatch()
        try:
            return await slot
        except asyncio.CancelledError:
            if slot.done() and not slot.cancelled() and slot.exception() is None:
                self.release(slot.result())
            raise

    def release(self, replica: Replica) -> None:
        """Give back a slot."""
        replica.held -= 1
        self._held -= 1
        self._dispatch()

    def set_up(self, replica: Replica, up: bool) -> None:
        """Mark a replica as up or down, and route the calls that were waiting for it again."""
        replica.up = up
        while replica.parked:
            heapq.heappush(self._waiting, replica.parked.pop())
        self._dispatch()

    def fail_waiting(self, error: EvolveError) -> None:
        """Raise an error in every call that is waiting for a slot."""
        for queue in (self._waiting, self._uploads, *(replica.parked for replica in self._replicas)):
            for waiter in queue:
                if not waiter.slot.done():
                    waiter.slot.set_exception(type(error)(str(error)))
            queue.clear()

    def _dispatch(self) -> None:
        up = [replica for replica in self._replicas if replica.up]
        share = -(-self._most // max(len(up), 1))
        while self._held < self._most:
            free = [r for r in up if r.held < (r.limiter.limit if self._adaptive else share)]
            if ready := next((replica for replica in free if replica.parked), None):
                self._grant(ready.parked.popleft(), ready)
            elif free and (queue := self._next_queue()):
                waiter = heapq.heappop(queue)
                if not waiter.slot.done():
                    self._choose(waiter, free, up).parked.append(waiter)
            else:
                return

    def _next_queue(self) -> list[_Waiter]:
        if not (self._uploads and self._waiting):
            return self._uploads or self._waiting
        due = self._uploads[0].ticket - _HEAD_START * self._held <= self._waiting[0].ticket
        return self._uploads if due else self._waiting

    def _choose(self, waiter: _Waiter, free: list[Replica], up: list[Replica]) -> Replica:
        if len(up) == 1:
            return up[0]
        if waiter.checked and waiter.checked.up and waiter.checked is not waiter.avoid:
            return waiter.checked
        chosen = min([replica for replica in free if replica is not waiter.avoid] or free, key=_load)
        if not waiter.pictures:
            return chosen
        home = self._homes.get(waiter.pictures)
        if home and home.up and home is not waiter.avoid and _load(home) < _load(chosen) + _LEAD:
            chosen = home
        # A retry may go elsewhere, but the item's other calls stay with the replica that has its pictures.
        self._homes[waiter.pictures] = home if home and home.up and waiter.avoid else chosen
        return chosen

    def _grant(self, waiter: _Waiter, replica: Replica) -> None:
        if not waiter.slot.done():
            replica.held += 1
            self._held += 1
            waiter.slot.set_result(replica)


def _load(replica: Replica) -> int:
    return replica.held + len(replica.parked)
