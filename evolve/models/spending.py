"""Adding up all that a command under a limit asks of its models, since a call log holds only the answers."""

import asyncio
import secrets
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from math import inf
from pathlib import Path
from time import monotonic

from evolve.models.prices import TokenPrices, Tokens
from evolve.records.events import Limit
from evolve.records.spending import Spent, read_spending, write_spending

# A kill gives no warning, so the costs are stored whenever they have grown by this part of the limit.
_STEP = 0.002
# A request without a response is taken to cost the mean of this many before it.
_RECENT = 32


class Spending:
    """The costs of one command. Without a limit, nothing is counted."""

    def __init__(self, limit: Limit | None = None, study: Path = Path()) -> None:
        self._limit, self._study, self._command = limit, study, secrets.token_hex(8)
        earlier = read_spending(study) if limit else []
        self._before = sum(spent.total(limit.unit) for spent in earlier) if limit else 0.0
        # What the calls that the meters have let through, and that have no reply yet, are expected to cost.
        self.expected = 0.0
        self._billed: defaultdict[str, float] = defaultdict(float)
        self._logged: defaultdict[str, float] = defaultdict(float)
        self._recent: deque[dict[str, float]] = deque(maxlen=_RECENT)
        self._in_flight = self._lost = 0
        self._clock = self._stored = 0.0

    @contextmanager
    def counting(self) -> Iterator[None]:
        token = SPENDING.set(self)
        try:
            yield
        finally:
            SPENDING.reset(token)
            self._store(now=True)

    @property
    def left(self) -> float:
        """What all the commands so far have left of the limit, without the requests in flight."""
        if self._limit is None:
            return inf
        unit = self._limit.unit
        return self._limit.amount - self._before - max(self._billed[unit], self._logged[unit])

    @property
    def unlogged(self) -> float:
        return self._spent().unlogged[self._limit.unit] if self._limit else 0.0

    @contextmanager
    def request(self) -> Iterator[None]:
        """Count the time for which a server is busy, and a request that is given up before its response."""
        self._tick()
        self._in_flight += 1
        try:
            self._store()
            yield
        except (asyncio.CancelledError, TimeoutError):
            self._lost += 1
            raise
        finally:
            self._tick()
            self._in_flight -= 1

    def bill(self, price: float | TokenPrices, tokens: Tokens, seconds: float = 0.0) -> None:
        """Add a response of any kind. A server's seconds are counted by `request`."""
        if self._limit and (any(tokens) or seconds):
            self._recent.append(_add(self._billed, price, tokens, seconds))

    def log(self, price: float | TokenPrices, tokens: Tokens, seconds: float) -> None:
        """Note the part of the bill that a call log holds."""
        if self._limit:
            _add(self._logged, price, tokens, seconds)
            self._store()

    def _tick(self) -> None:
        before, self._clock = self._clock, monotonic()
        self._billed["hours"] += (self._clock - before) / 3600 * bool(self._in_flight)

    def _spent(self) -> Spent:
        share, units = (
            (self._in_flight + self._lost) / max(1, len(self._recent)),
            ("tokens", "money", "hours"),
        )
        billed = {unit: self._billed[unit] + share * sum(c[unit] for c in self._recent) for unit in units}
        logged = {unit: self._logged[unit] for unit in units}
        return Spent(logged, {unit: max(0.0, billed[unit] - logged[unit]) for unit in units})

    def _store(self, *, now: bool = False) -> None:
        if self._limit is None:
            return
        total = (spent := self._spent()).total(self._limit.unit)
        if now or total > self._stored + _STEP * self._limit.amount:
            # A full disk is reported when the call log meets it.
            with suppress(OSError):
                write_spending(self._study, self._command, spent)
            self._stored = total


def _add(
    total: dict[str, float], price: float | TokenPrices, tokens: Tokens, seconds: float
) -> dict[str, float]:
    money = price.money(tokens) if isinstance(price, TokenPrices) else 0.0
    costs = {"tokens": sum(tokens), "money": money, "hours": seconds / 3600}
    for unit, cost in costs.items():
        total[unit] += cost
    return costs


SPENDING = ContextVar("spending", default=Spending())  # noqa: B039 (without a limit, it keeps no costs)
