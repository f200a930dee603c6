"""Stopping a piece of work once its calls have cost more than it is allowed."""

import asyncio
from collections.abc import Callable, Iterable

from evolve.errors import InputError
from evolve.models.calllog import CallLog
from evolve.models.client import ModelClient
from evolve.models.open import Models
from evolve.models.prices import estimated_prompt
from evolve.models.spending import SPENDING
from evolve.models.types import Call, Reply
from evolve.records.events import Limit, Usage

# The calls in flight must fit the allowance even if they cost this many times what is expected.
_ROOM = 2
_KEPT_CALLS = 32
# The last check of a model repeats about this many calls. If the work has pictures, so have the calls of its
# fingerprint, and each then costs about as much as the cheapest call with one.
_LAST_CALLS, _FINGERPRINT_CALLS = 12, 8
# A model, whether a call has pictures, and whether it asks for continuations or for text.
_CallType = tuple[str, bool, bool, bool]


class AllowanceSpent(Exception):
    """A piece of work costs more than it was allowed."""


class Meter:
    """Adds up the distinct calls of one piece of work after another, whether or not their replies are logged.

    Work is stopped if all its calls together cost more than its allowance, so timing does not decide that.
    Fewer calls are in flight as the allowance runs out, so it is passed by about one call. Otherwise it is
    stopped only if interruptions have used up the study's limit.
    """

    def __init__(self, models: Models, log: CallLog, limit: Limit) -> None:
        self._models, self._log, self._limit = models, log, limit
        self._spending = SPENDING.get()
        # For each type of call: what such calls have cost, and their estimated tokens.
        self._seen: dict[_CallType, tuple[float, float]] = {}
        self._first_calls: list[tuple[Call, float]] = []
        self._in_flight, self._expected, self._cheapest_pictured = 0, 0.0, 0.0
        self._turn, self._answered = asyncio.Lock(), asyncio.Event()
        self.allow(0)

    def allow(self, amount: float, paid: Iterable[str] = ()) -> None:
        """Begin a piece of work. The calls whose keys are in `paid` cost it nothing."""
        self._allowance, self._spent, self._paid = max(0.0, amount), 0.0, set(paid)
        self._clients = {role: self._models.client(role, self._log, self._paid) for role in self._models}
        self._spent_by, self._counted = dict.fromkeys(self._models, 0.0), len(self._paid)

    @property
    def models(self) -> Models:
        """The models, with clients that raise AllowanceSpent."""
        return _MeteredModels(self._models, self)

    @property
    def usage(self) -> Usage:
        """What the present piece of work has cost."""
        return sum((client.usage for client in self._clients.values()), Usage())

    @property
    def keys(self) -> set[str]:
        """The keys of the calls that it has paid for."""
        return {key for client in self._clients.values() for key in client.keys}

    def scale(self, estimate: Callable[[Call], float]) -> float:
        """Return what the first calls cost, as a multiple of their estimates."""
        estimated = sum(estimate(call) for call, _ in self._first_calls)
        return sum(cost for _, cost in self._first_calls) / estimated if estimated else 0.0

    async def pay(self, role: str, call: Call) -> None:
        """Bring a call's reply into the log, and add its cost."""
        key = call.key(self._clients[role].model_for(call).identity)
        if key in self._paid:
            return
        scored = call.letters or call.words or call.continuations
        type_ = call.model or role, bool(call.pictures), bool(call.continuations), not scored
        size = estimated_prompt(call) + (1 if scored else call.max_tokens)
        # After a resume the logged calls do not wait, so they are counted before any allowance is used.
        expected = 0.0 if key in self._log.lines else await self._admit(type_, size)
        self._expect(1, expected)
        try:
            self._count(role, call, await self._clients[role].ask(call), type_, size)
        finally:
            self._expect(-1, -expected)
            self._answered.set()
        await self._stop_if_spent()

    def _expect(self, calls: int, cost: float) -> None:
        self._in_flight, self._expected = self._in_flight + calls, self._expected + cost
        self._spending.expected += cost

    def _count(self, role: str, call: Call, reply: Reply, type_: _CallType, size: float) -> None:
        if self._limit.unit != "hours" and not reply.prompt_tokens:
            raise InputError(
                f"The server of `{type_[0]}` does not count tokens, so a limit in {self._limit.unit} "
                "cannot be kept. Give the limit in hours, or use `max_calls`."
            )
        cost = (now := self._limit.of(self._clients[role].usage)) - self._spent_by[role]
        self._spent_by[role] = now
        self._spent = sum(self._spent_by.values())
        # Of equal calls in flight, only the first is counted.
        if len(self._paid) > self._counted:
            self._counted, before = len(self._paid), self._seen.get(type_, (0.0, 0.0))
            self._seen[type_] = before[0] + cost, before[1] + size
            self._first_calls += [(call, cost)] * (len(self._first_calls) < _KEPT_CALLS)
            if call.pictures:
                self._cheapest_pictured = min(self._cheapest_pictured or cost, cost)

    async def _admit(self, type_: _CallType, size: float) -> float:
        """Wait until a call may be sent, and return what it is expected to cost."""
        async with self._turn:
            while True:
                await self._stop_if_spent()
                cost, sizes = self._seen.get(type_, (0.0, 0.0))
                # The first call of its type is sent alone.
                expected = size * cost / sizes if sizes else self._allowance
                left = self._spending.left - _FINGERPRINT_CALLS * self._cheapest_pictured
                if not self._in_flight:
                    if sizes and left < _LAST_CALLS * expected:
                        raise AllowanceSpent
                    return expected
                fits = self._spent + _ROOM * (self._expected + expected) < self._allowance
                if fits and _ROOM * self._spending.expected + _LAST_CALLS * expected < left:
                    return expected
                await self._next_answer()

    async def _stop_if_spent(self) -> None:
        if self._spent > self._allowance:
            # The calls in flight are paid for, and other runs may be waiting for them.
            while self._in_flight:
                await self._next_answer()
            raise AllowanceSpent

    async def _next_answer(self) -> None:
        self._answered.clear()
        await self._answered.wait()


class _MeteredModels(Models):
    def __init__(self, models: Models, meter: Meter) -> None:
        super().__init__(models)
        self._meter = meter

    def client(self, role: str, log: CallLog, counted: set[str] | None = None) -> ModelClient:
        return _MeteredClient(self._meter, role, self, log, counted)


class _MeteredClient(ModelClient):
    def __init__(
        self, meter: Meter, role: str, models: Models, log: CallLog, counted: set[str] | None
    ) -> None:
        super().__init__(models[role], log, counted, models.answering)
        self._meter, self._role = meter, role

    async def ask(self, call: Call) -> Reply:
        await self._meter.pay(self._role, call)
        return await super().ask(call)
