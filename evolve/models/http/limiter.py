"""An adaptive limit on the requests that one server has in flight."""

from collections.abc import Hashable

START = 16
CEILING = 512
# Replies may take this many times their usual time, or this many seconds more. The short queue
# that results keeps the server full between one reply and the next request.
_STRETCH = 3.0
_SLACK = 0.5
# Where a long queue can push primers out of the cache, the ceiling starts low, and rises with each hit.
# It rises more slowly once it has been found too high.
_FIRST_CEILING, _LOWEST_CEILING, _RISE, _LATER_RISE = 24.0, 8.0, 1 / 64, 1 / 256


class Limiter:
    """Adapts the number of requests in flight to the latency of the replies.

    vLLM queues without bound, so the only sign of a full server is that replies take longer.
    A reply that took `t` with `n` in flight shows that `n * allowed / t` would take `allowed` at
    worst, and the limit steps towards that: up faster than down, since an idle GPU costs more than
    a queue.
    """

    def __init__(self, timeout: float, first_seconds: float = 0.0) -> None:
        self._longest = timeout / 4
        self._limit = max(1.0, min(START, self._longest / max(first_seconds, 1e-6)))
        self._usual: dict[Hashable, float] = {}
        self._fastest: dict[Hashable, float] = {}
        self._ceiling: float | None = None
        self._rise = _RISE

    @property
    def limit(self) -> int:
        """The number of requests that may be in flight now."""
        return int(self._limit)

    def answered(self, seconds: float, in_flight: int, kind: Hashable) -> None:
        """Update the limit after a reply that took `seconds`.

        `in_flight` is the number of requests when this one was sent, itself included. Latency is tracked
        separately for each `kind`, which groups calls of similar cost.
        """
        usual = self._usual.setdefault(kind, seconds)
        # Under load a slow reply may only have queued, so there the usual time can only fall.
        if in_flight <= START or seconds < usual:
            self._usual[kind] = usual = usual + 0.1 * (seconds - usual)
        fastest = self._fastest[kind] = min(seconds, self._fastest.get(kind, seconds))
        # Stay well below the time-out, but do not send calls one by one if they are slow even alone.
        longest = min(max(self._longest, 1.25 * fastest), 3 * self._longest)
        allowed = min(max(_STRETCH * usual, usual + _SLACK), longest)
        target = in_flight * allowed / max(seconds, 1e-6)
        if seconds > allowed:
            self._limit = max(1.0, self._limit - 1, min(target, self._limit))
        else:
            self._limit = max(
                self._limit, min(target, self._limit + 3, 4 * in_flight, self._ceiling or CEILING)
            )

    def guard_cache(self) -> None:
        """Keep the queue short from now on, for as long as `reused` does not show that it may be longer."""
        self._ceiling = self._ceiling or _FIRST_CEILING
        self._limit = min(self._limit, self._ceiling)

    def lift_ceiling(self) -> None:
        self._ceiling = None

    def reused(self, hit: bool, in_flight: int) -> None:
        """Update the ceiling after a request found, or did not find, what the server had just cached.

        The requests in flight miss together, so a miss is measured from the `in_flight` when it was sent.
        """
        ceiling = self._ceiling or _FIRST_CEILING
        if hit:
            self._ceiling = min(ceiling + self._rise, CEILING)
        else:
            self._ceiling, self._rise = max(_LOWEST_CEILING, min(ceiling, 0.7 * in_flight)), _LATER_RISE
        self.guard_cache()

    def overloaded(self) -> None:
        """Lower the limit after a time-out, 429 or 503: by one, so stray errors leave the server full."""
        self._limit = max(1.0, self._limit - 1)
