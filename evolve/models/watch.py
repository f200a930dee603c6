"""Making sure that all the replies behind a result come from one model."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import partial
from itertools import islice
from math import inf
from time import monotonic

from evolve.errors import EvolveError, InputError, RunError
from evolve.models.calllog import read_reply
from evolve.models.identity import (
    KnownReplies,
    Repetition,
    fingerprint_replies,
    most_telling,
    repeat,
    steadiest,
    take_fingerprint,
)
from evolve.models.protocol import Model, Server
from evolve.models.types import Ask, Call, Reply
from evolve.records.fingerprints import Fingerprint

# How many of the user's calls are repeated, and among how many they are chosen.
_CALLS, _CANDIDATES = 8, 64
# Replies between two checks, for each replica. This is the most work that a change of model can cost.
_INTERVAL = 2000
# The same for a service, in which calls come at any pace.
_TRUSTED_SECONDS = 60
# This many new replies are told from logged ones. After that, no further logged reply is noted.
_REMEMBERED = 100_000
_SERVE_THE_SAME = "Serve the same weights in the same way"


class ModelWatch:
    """Repeats known calls on each replica of a model: after an outage, at intervals, and on `confirm`.

    A server can change its weights without any sign. So a reply is unconfirmed until a later check has
    passed, and whoever logs replies must discard the unconfirmed ones if `failure` is set.
    """

    def __init__(
        self, role: str, backend: Model, render: Callable[[Call], Awaitable[Call]], tolerance: float
    ) -> None:
        self.name = f"The {role}" if role == "answerer" else f"The model `{role}`"
        self.failure: EvolveError | None = None
        self._answerer = role == "answerer"
        # When each reply came, by its key.
        self.unconfirmed: dict[str, float] = {}
        self._backend, self._render, self._tolerance = backend, render, tolerance
        self._server = backend if isinstance(backend, Server) else None
        self._fingerprint: KnownReplies = {}
        # Replies that earlier commands logged, and those of this command.
        self._logged: dict[Call, Reply] = {}
        self._live: dict[Call, Reply] = {}
        self._compared: KnownReplies = {}
        self._live_keys: set[str] = set()
        # Whether an interrupted command proves to have logged another model's replies.
        self.inherited_another = False
        # The log and the place of each reply that such a command left unconfirmed, by its key.
        self._inherited: dict[str, tuple[int, int]] = {}
        # Those that have been used again, by log and place.
        self._inherited_used: dict[int, dict[int, tuple[Call, bytes]]] = {}
        self._logged_checked = self._outages = self._checks = 0
        self._trusted_until = -inf
        self._turn = asyncio.Lock()

    @property
    def unconfirmed_since(self) -> float:
        return next(iter(self.unconfirmed.values()), inf)

    def is_unconfirmed(self, key: str) -> bool:
        """Whether a reply still needs a check. Only a server can change its weights during a command."""
        return bool(self._server) and (key in self.unconfirmed or key in self._inherited)

    def inherit(self, logs: Iterable[Iterable[str]]) -> None:
        """Take the keys that an interrupted command left unconfirmed in each log, oldest first."""
        places = {key: (log, n) for log, keys in enumerate(logs) for n, key in enumerate(keys)}
        self._inherited, self._inherited_used = places if self._server else {}, {}

    async def fingerprint(self, stored: Fingerprint | None, *, pictures: bool) -> Fingerprint:
        """Return the stored fingerprint, or raise an InputError if it is another model's.

        None takes one, which is about a picture if the work has `pictures` and the model takes them.
        """
        if stored and (difference := await self.difference_from(stored)):
            raise self._not_as_logged(difference)
        found = stored or await take_fingerprint(
            self._first_replica, self._provider, pictured=pictures and await self._backend.takes_pictures()
        )
        self._fingerprint = fingerprint_replies(found)
        return found

    async def difference_from(self, fingerprint: Fingerprint) -> str | None:
        """Return how the model differs from the one with this fingerprint, or None if it does not."""
        if fingerprint.provider and fingerprint.provider != self._provider:
            return f"its provider was {fingerprint.provider!r} and is {self._provider!r}"
        if fingerprint.pictured and not await self._backend.takes_pictures():
            return "it took images, and now takes none"
        return (await self._repeat(fingerprint_replies(fingerprint), self._first_replica)).difference

    async def require_unchanged(self) -> None:
        """Raise an error unless each replica has the fingerprint that the first call of this took.

        It is for answers that are handed out at once, and asks only after an outage or a minute.
        """
        if not self._server:
            return
        async with self._turn:
            outages, known = self._server.outages, bool(self._fingerprint)
            if outages == self._outages and monotonic() < self._trusted_until:
                return
            if not known:
                await self.fingerprint(None, pictures=True)
            if (known or self._server.replica_count > 1) and (
                error := await self._compare(self._fingerprint, self._changed_in_service)
            ):
                raise error
            self._outages, self._trusted_until = outages, monotonic() + _TRUSTED_SECONDS

    def reused(self, call: Call, key: str, line: bytes) -> None:
        """Note that a logged reply stands for one from this model."""
        has_room = _has_room(self._logged, call) and len(self._live_keys) < _REMEMBERED
        if key in self._inherited:
            log, place = self._inherited[key]
            if self._is_an_answer(call):
                self._inherited_used.setdefault(log, {})[place] = call, line
        elif has_room and key not in self._live_keys and self._is_an_answer(call):
            self._logged[call] = read_reply(line)[0]

    async def answered(self, call: Call, key: str, reply: Reply) -> None:
        """Note a new reply. After an outage, it is held back until the model has been checked."""
        outages = self._server.outages if self._server else 0
        if outages > self._outages or (self._is_due() and not self._turn.locked()):
            async with self._turn:
                if outages > self._outages or self._is_due():
                    await self._check()
        if self.failure:
            raise RunError(str(self.failure))
        if len(self._live_keys) < _REMEMBERED:
            self._live_keys.add(key)
        self.unconfirmed[key] = monotonic()
        if self._server and _has_room(self._live, call) and self._is_an_answer(call):
            self._live[call] = reply

    async def confirm(self) -> None:
        """Check the model if anything rests on that, and raise `failure` if it has changed."""
        async with self._turn:
            if self.unconfirmed or self._inherited_used or len(self._logged) > self._logged_checked:
                await self._check()
        if self.failure:
            raise self.failure

    def _is_an_answer(self, call: Call) -> bool:
        """Whether a call is worth repeating. A writer's or a judge's long text varies by itself."""
        return self._answerer or bool(call.letters or call.words or call.continuations or call.think)

    def _is_due(self) -> bool:
        replicas = self._server.replica_count if self._server else 1
        # Mixed replicas and another model's log are wrong from the first reply, so they are looked for early.
        early = not self._checks and (replicas > 1 or len(self._logged) > self._logged_checked)
        return len(self.unconfirmed) >= (
            _CANDIDATES if early or self._inherited_used else _INTERVAL * replicas
        )

    async def _check(self) -> None:
        if self.failure:
            return
        keys, outages = list(self.unconfirmed), self._server.outages if self._server else 0
        logged, live = dict(self._logged), dict(self._live)
        # Until a check has passed, only the first replies are surely from the model that the command met.
        own = self._compared or dict(islice(steadiest(live).items(), _CALLS))
        if len(logged) > self._logged_checked or len(logged) >= _CALLS:
            self.failure = await self._compare(most_telling(logged, _CALLS), self._not_as_logged)
        if self._server and (keys or outages > self._outages):
            for known in (own if len(logged) < _CALLS else {}), self._fingerprint:
                self.failure = self.failure or await self._compare(known, self._changed)
        await self._check_inherited()
        if not self.failure:
            for key in keys:
                del self.unconfirmed[key]
            self._compared = most_telling(live, _CALLS)
            self._logged_checked, self._outages, self._checks = len(logged), outages, self._checks + 1

    async def _check_inherited(self) -> None:
        """Repeat the newest and the oldest inherited replies of each log. A change lies between them."""
        while self._inherited_used and not self.failure:
            log, used = self._inherited_used.popitem()
            places = sorted(used)
            for some in places[-_CALLS:], places[:-_CALLS][:_CALLS]:
                known = {call: read_reply(line)[0] for call, line in map(used.__getitem__, some)}
                if difference := (await self._repeat(known, self._first_replica)).difference:
                    self.inherited_another = True
                    self.failure = RunError(
                        f"{self.name} was another model when the last command was interrupted: {difference}. "
                        "The replies since its last check are discarded. Run the same command to resume."
                    )
                    return
            # The check says nothing of the replies that came after the newest of these.
            self._inherited = {
                key: (own, place)
                for key, (own, place) in self._inherited.items()
                if own != log or place > places[-1]
            }

    async def _compare(self, known: KnownReplies, error: Callable[[str], EvolveError]) -> EvolveError | None:
        """Compare one replica with known replies, and the others with that replica."""
        (first, ask), *others = self._replicas().items()
        own = await self._repeat(known, ask)
        if own.alternates:
            return self._several_models(first, own)
        for other, ask in others:
            if (theirs := await self._repeat(own.replies, ask)).alternates:
                return self._several_models(other, theirs)
            if theirs.difference:
                return InputError(
                    f"{self.name} is not the same model at {first} and at {other}: {theirs.difference}. The "
                    "addresses under `url` must be replicas, so start them all alike."
                )
        return error(own.difference) if own.difference else None

    async def _repeat(self, known: KnownReplies, ask: Ask) -> Repetition:
        return await repeat(steadiest(known), ask, self._tolerance)

    def _several_models(self, address: str, found: Repetition) -> InputError:
        return InputError(
            f"{self.name} is several models at {address}: {found.difference}. The replies since the last "
            "check are discarded. Start all the servers behind that address alike, or give one's own `url`."
        )

    def _not_as_logged(self, difference: str) -> InputError:
        return InputError(
            f"{self.name} is not the model that this folder began with: {difference}. {_SERVE_THE_SAME}, "
            "or use a new --out folder without --reuse."
        )

    def _changed(self, difference: str) -> RunError:
        return RunError(
            f"{self.name} became another model while it was in use: {difference}. Its replies since the last "
            f"check are discarded. {_SERVE_THE_SAME}, then run the same command to resume."
        )

    def _changed_in_service(self, difference: str) -> RunError:
        return RunError(f"{self.name} has become another model: {difference}. {_SERVE_THE_SAME}.")

    @property
    def _provider(self) -> str:
        return self._backend.describe().get("provider", "")

    @property
    def _first_replica(self) -> Ask:
        return next(iter(self._replicas().values()))

    def _replicas(self) -> Mapping[str, Ask]:
        async def rendered(ask: Ask, call: Call) -> Reply:
            return await ask(await self._render(call))

        askers = self._server.replicas() if self._server else {"": self._backend.complete}
        return {name: partial(rendered, ask) for name, ask in askers.items()}


def _has_room(candidates: KnownReplies, call: Call) -> bool:
    """Whether to note a call. Texts often come first, so they leave room for calls with probabilities."""
    return len(candidates) < _CANDIDATES + _CALLS * bool(call.letters or call.words or call.continuations)
