"""Having a server compute once the beginning that several prompts share.

For a hybrid model such as Qwen3.5, vLLM can resume a prompt only where it saved the recurrent state, which is
mostly at the end of an earlier prompt. A primer is a request whose prompt ends where others branch.
"""

import asyncio
import math
import secrets
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple
from weakref import WeakValueDictionary

from evolve.models.http.capabilities import QUESTION, CapabilityProbe
from evolve.models.http.health import HealthMonitor
from evolve.models.http.limiter import CEILING
from evolve.models.http.request import PREFILL, Dialect
from evolve.models.http.routing import Replica
from evolve.models.http.shortcuts import InSlot, Shortcuts
from evolve.models.http.usage import token_counts
from evolve.models.prices import CHARACTERS_PER_TOKEN, PICTURE_TOKENS
from evolve.models.tickets import take_ticket
from evolve.models.types import Call, Message, Reply

# The fewest tokens that a primer must save. It takes a request, and a few tokens are computed twice.
_LEAST_SAVING = 32
# States are saved only at multiples of some tokens, so one that is nearer to the last is mostly the same.
_LEAST_STEP = 8
# A state is taken to be cached until this many times the calls in flight have been sent since its last use.
_KEPT = 3
# With fewer tokens, a miss may be due to rounding.
_LEAST_CHECKED = 128
# Primers end once the misses lead the hits by this many, as on a server that others keep busy.
_MOST_MISSES = 128


class _Step(NamedTuple):
    """A place in a user's turn at which prompts may branch: after a picture, or after a line of text."""

    # A hash of the prompt up to here, and about how many tokens that has.
    key: int
    tokens: float
    message: int
    part: int
    # The length of the part's text up to here, or 0 for a picture.
    characters: int


@dataclass
class _Beginning:
    """A beginning of some prompts."""

    # The requests that are waiting or in flight, by call. The continuations of one call have a request each.
    calls: Counter[int] = field(default_factory=Counter)
    chosen: bool = False
    # The tokens of its primer. The ticket of the last call to use it, and that call's number on each replica.
    tokens: int = 0
    ticket: int | None = None
    used: dict[Replica, int] = field(default_factory=dict)
    priming: asyncio.Lock = field(default_factory=asyncio.Lock)


_Path = list[tuple[_Step, _Beginning]]


class Primers:
    """Sends primers ahead of calls, once calls have shared pictures and if the server gains by them."""

    def __init__(self, monitor: HealthMonitor, shortcuts: Shortcuts) -> None:
        self._monitor, self._shortcuts = monitor, shortcuts
        self._beginnings: WeakValueDictionary[int, _Beginning] = WeakValueDictionary()
        # Keeps the beginnings that were primed last, for the calls that follow from a reply.
        self._recent: deque[_Beginning] = deque(maxlen=4 * CEILING)
        self._numbers: Counter[Replica] = Counter()
        self._shared, self._misses = False, 0
        self._gains: bool | None = None
        self._probing = asyncio.Lock()

    @property
    def wanted(self) -> bool:
        """Whether primers are sent, or will be unless the probe speaks against them."""
        return self._shared and self._gains is not False

    @contextmanager
    def waiting(self, call: Call, attempt: InSlot) -> Iterator[InSlot]:
        """Count a call for as long as it is unanswered, and yield its attempt with its primers before it.

        They are sent in the call's slot, because a server keeps few states and they must not be far ahead.
        """
        server = self._monitor.reference
        # Only vLLM continues a user's turn, and a hosted API would charge for the probe.
        possible = self._gains is not False and server and server.listing.owner == "vllm" and call.pictures
        steps = list(_steps(call)) if possible else []
        path = [(step, self._beginnings.setdefault(step.key, _Beginning())) for step in steps]
        own = hash((steps[-1].key, call.prefix, call.thought, call.seed)) if steps else 0
        for _, beginning in path:
            beginning.calls[own] += 1
        if path:
            self._choose_for_later(call, path)
        try:
            yield partial(self._primed, attempt, call, path) if path else attempt
        finally:
            for _, beginning in path:
                beginning.calls[own] -= 1
                if not beginning.calls[own]:
                    del beginning.calls[own]

    def _choose_for_later(self, call: Call, path: _Path) -> None:
        """Choose the place at which the item's calls that have not arrived yet will probably branch."""
        last = max((place for place, (step, _) in enumerate(path) if not step.characters), default=0)
        # A lone call for one token gains nothing. What a model writes is mostly asked about again.
        one_token = call.letters or call.words or call.max_tokens == 1
        self._shared |= len(path[last][1].calls) > 1 or not one_token
        # The call after a thought repeats the question.
        path[min(last + call.think, len(path) - 1)][1].chosen = True

    async def _primed(self, attempt: InSlot, call: Call, path: _Path, replica: Replica) -> Reply | None:
        server = self._monitor.reference
        if not (server and self.wanted and await self._server_gains(server.dialect)):
            return await attempt(replica)
        self._numbers[replica] += 1
        replica.limiter.guard_cache()
        in_flight, ticket, saved = replica.held, take_ticket(), 0
        first = max((place for place, (_, each) in enumerate(path) if self._holds(replica, each)), default=0)
        # While one primer is under way, the calls that branch after it arrive.
        for step, beginning in _chosen(path[first:]):
            async with beginning.priming:
                if not self._holds(replica, beginning):
                    response = await self._shortcuts.prefill(
                        replica, _primer(call, step), server.dialect, **PREFILL
                    )
                    self._shortcuts.count(response)
                    beginning.tokens, _, cached = token_counts(response)
                    # Only the queue can have come between two calls about one item.
                    if beginning.ticket == ticket and replica in beginning.used:
                        self._check(replica, cached, beginning.tokens, in_flight)
                    self._recent.append(beginning)
                beginning.used[replica], beginning.ticket = self._numbers[replica], ticket
            saved = beginning.tokens
        if reply := await attempt(replica):
            self._check(replica, reply.cached_tokens, saved, in_flight)
        return reply

    def _holds(self, replica: Replica, beginning: _Beginning) -> bool:
        age = self._numbers[replica] - beginning.used.get(replica, -math.inf)
        return age <= _KEPT * max(replica.held, replica.limiter.limit)

    def _check(self, replica: Replica, cached: int | None, primed: int, in_flight: int) -> None:
        """Shorten the queue if a primed request missed the cache, and give up if most of them do."""
        if cached is None or primed < _LEAST_CHECKED or not self._gains:
            return
        replica.limiter.reused(hit := 2 * cached > primed, in_flight)
        self._misses = max(0, self._misses + (-1 if hit else 1))
        if self._misses > _MOST_MISSES:
            self._gains = False
            for each in self._monitor.links:
                each.limiter.lift_ceiling()

    async def _server_gains(self, dialect: Dialect) -> bool:
        async with self._probing:
            if self._gains is None:
                self._gains = await _probe(self._monitor.live_probe(), dialect)
        return self._gains


def _chosen(path: _Path) -> Iterator[tuple[_Step, _Beginning]]:
    """Yield the beginnings that are worth a primer, shortest first. Each is judged when its turn comes."""
    done = 0.0
    for (step, beginning), (_, following) in pairwise([*path, (path[-1][0], _Beginning())]):
        others, new = len(beginning.calls) - 1, step.tokens - done
        if others >= len(following.calls) and new >= _LEAST_STEP and new * others >= _LEAST_SAVING:
            beginning.chosen = True
        if beginning.chosen:
            done = step.tokens
            yield step, beginning


def _steps(call: Call) -> Iterator[_Step]:
    key, tokens = 0, 0.0
    for number, message in enumerate(call.messages):
        if message.role != "user":
            key = hash((key, message))
            continue
        for place, part in enumerate(message.parts):
            if not isinstance(part, str):
                key, tokens = hash((key, part.digest)), tokens + PICTURE_TOKENS
                yield _Step(key, tokens, number, place, 0)
                continue
            end = -1
            for line in part.split("\n"):
                key, end = hash((key, line)), end + 1 + len(line)
                tokens += len(line) / CHARACTERS_PER_TOKEN
                if line.strip():
                    yield _Step(key, tokens, number, place, end)


def _primer(call: Call, step: _Step) -> Call:
    """Return the call whose last turn ends at a step."""
    *parts, last = call.messages[step.message].parts[: step.part + 1]
    # A turn can be continued only after text. The state is saved before the last token, so any will do.
    parts += [last[: step.characters]] if isinstance(last, str) else [last, "A"]
    return Call((*call.messages[: step.message], Message("user", tuple(parts))))


async def _probe(probe: CapabilityProbe, dialect: Dialect) -> bool:
    """Whether the server reports far more cached tokens after a primer than after a prompt that went on."""
    start = secrets.token_hex(128)

    async def cached(text: str, think: bool = False, **fields: object) -> int:
        asked = replace(dialect, extras={**dialect.extras, "ignore_eos": True, **fields})
        reply = await probe.try_call(Call((Message("user", (text,)),), max_tokens=1, think=think), asked)
        return (reply and reply.cached_tokens) or 0

    await cached(f"A {start}\n{QUESTION}\n{start}")
    await cached(f"B {start}", **PREFILL)
    unprimed = await cached(f"A {start}\nSay no.")
    # A template that begins differently for a thought would waste that call's primer.
    primed = await cached(f"B {start}\nSay no.", think=True)
    return primed > 2 * unprimed + _LEAST_SAVING
