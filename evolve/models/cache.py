"""A model behind the call log, so that no call is paid for twice."""

import asyncio
from collections.abc import MutableMapping
from dataclasses import replace
from time import monotonic

from evolve.data.images.renderer import Rendered, Renderer
from evolve.errors import ContextOverflow, RunError
from evolve.models.calllog import CallLog, is_reply, overflow_line, read_reply, reply_line
from evolve.models.identity import TOLERANCE
from evolve.models.prices import billed
from evolve.models.protocol import Model
from evolve.models.settings import ModelSettings
from evolve.models.spending import SPENDING
from evolve.models.types import Call, Feature, Message, Reply
from evolve.models.watch import ModelWatch
from evolve.records.fingerprints import identity_text


class CapReached(RunError):
    """The cap on new calls was reached. The user asked for this stop, so it is not a failure."""


class MissingReply(RunError):
    """A replay needed a call that the original run did not make."""


class CachedModel:
    """One model and its known replies, shared by all the runs of a process.

    Identical calls in flight are merged. With no backend, it answers from the logs alone.
    `known` maps call keys to log lines, and gains every new reply. A model that is given its `role`
    is watched for other weights.
    """

    def __init__(
        self,
        settings: ModelSettings,
        backend: Model | None,
        known: MutableMapping[str, bytes] | None = None,
        max_calls: int | None = None,
        role: str | None = None,
        tolerance: float = TOLERANCE,
    ) -> None:
        self.settings, self.backend = settings, backend
        self.identity = identity_text(settings.identity())
        self.watch = ModelWatch(role, backend, self._rendered, tolerance) if role and backend else None
        # Calls that the backend answered in this process.
        self.answered = 0
        self._max_calls = max_calls
        self._sent = 0
        self._known = {} if known is None else known
        self._waiting: dict[str, list[asyncio.Future[bytes]]] = {}
        self._idle = asyncio.Event()
        self._clock = 0.0
        self._renderer = Renderer()

    @property
    def simulated(self) -> bool:
        return self.backend is not None and self.backend.simulated

    def describe(self) -> dict[str, str]:
        """Return what the backend says about itself, to store with a result."""
        return self.backend.describe() if self.backend else {}

    async def features(self) -> frozenset[Feature]:
        return await self.backend.features() if self.backend else frozenset()

    def known_reply(self, call: Call) -> Reply | None:
        """Return a call's logged reply, which the model must then be able to repeat."""
        if (line := self._known.get(key := call.key(self.identity))) and self.watch:
            self.watch.reused(call, key, line)
        return read_reply(line)[0] if line else None

    def share(self, key: str, line: bytes) -> None:
        """Let every run use a logged reply."""
        if is_reply(line):
            self._known.setdefault(key, line)

    def forget(self, key: str) -> None:
        self._known.pop(key, None)

    async def uncached(self, call: Call) -> Reply:
        """Return the backend's reply to a call, without looking it up or logging it."""
        if self.backend is None:
            raise MissingReply(f"the call log has no reply to call {call.key(self.identity)}")
        return await self.backend.complete(await self._rendered(call))

    async def _rendered(self, call: Call) -> Call:
        if any(picture.transform for picture in call.pictures):
            return _with_pixels(call, await self._renderer.render(call.pictures))
        return call

    async def line(self, call: Call, key: str, log: CallLog) -> bytes:
        """Return the log line that answers a call, and add it to `log` if it is not there."""
        # A run's own log comes first, because two processes may have had slightly different replies.
        line = log.lines.get(key)
        log.unread.discard(key)
        if line and self.backend is None:
            return line
        if line := line if line and is_reply(line) else self._known.get(key):
            if self.watch:
                self.watch.reused(call, key, line)
        elif key in self._waiting:
            self._waiting[key].append(asyncio.get_running_loop().create_future())
            line = await self._waiting[key][-1]
        else:
            line = await self._send(call, key)
        if log.lines.get(key) != line:
            log.add(key, line)
        return line

    async def _send(self, call: Call, key: str) -> bytes:
        if self._sent == self._max_calls:
            # The calls in flight are paid for, so they are logged before anything is cancelled.
            await self._idle.wait()
            await asyncio.sleep(0)
            raise CapReached(
                f"Stopped at the cap of {self._sent:,} new calls. The same command goes on from here."
            )
        self._sent += 1
        if not self._waiting:
            self._clock = monotonic()
            self._idle.clear()
        waiters = self._waiting.setdefault(key, [])
        try:
            line = await self._answer(call, key)
        except BaseException as error:
            for waiter in (w for w in waiters if not w.done()):
                if isinstance(error, Exception):
                    waiter.set_exception(error)
                else:
                    waiter.cancel()
            raise
        finally:
            del self._waiting[key]
            if not self._waiting:
                self._idle.set()
        for waiter in (w for w in waiters if not w.done()):
            waiter.set_result(line)
        return line

    async def _answer(self, call: Call, key: str) -> bytes:
        try:
            reply = await self.uncached(call)
        except ContextOverflow as error:
            return overflow_line(key, error)
        # A server does not say how long a reply took. Each is charged the time since the previous one, so
        # the seconds add up to the time that the model was busy, however many calls overlap.
        before, self._clock = self._clock, monotonic()
        self.answered += 1
        seconds = self._clock - before if reply.seconds is None else reply.seconds
        if self.watch:
            await self.watch.answered(call, key, reply)
        SPENDING.get().log(self.settings.price, billed(reply), seconds)
        self._known[key] = reply_line(key, reply, seconds)
        return self._known[key]


def _with_pixels(call: Call, rendered: Rendered) -> Call:
    """Return the call with the pixels of its transformed pictures. Only a cache miss needs them."""
    messages = [
        Message(
            message.role,
            tuple([p if isinstance(p, str) else rendered.get(p.digest, p) for p in message.parts]),
        )
        for message in call.messages
    ]
    return replace(call, messages=tuple(messages))
