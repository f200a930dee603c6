"""Tracking which of a model's servers are up, and checking that each still serves the same model."""

import asyncio
import logging
import resource
import time
from contextlib import suppress
from contextvars import Context
from dataclasses import dataclass, field, replace

import aiohttp

from evolve.errors import EvolveError, InputError, RunError
from evolve.models.http.capabilities import Capabilities, CapabilityProbe, NoServer
from evolve.models.http.conventions import with_conventions
from evolve.models.http.endpoint import Endpoint, TransientError, Unreachable
from evolve.models.http.image_cache import CachedImages
from evolve.models.http.limiter import CEILING, Limiter
from evolve.models.http.listing import read_listing
from evolve.models.http.reasoning import with_room_to_reason
from evolve.models.http.routing import Replica, Router
from evolve.models.settings import ModelSettings

log = logging.getLogger(__name__)

# Once one replica is ready, the others have this long before the work starts without them.
_GRACE = 5.0
# A replica is marked down after this many failures in a row, over at least this long. Errors come back
# faster than replies, so their number alone means little.
_STREAK, _STREAK_SECONDS = 8, 1.0
_LONGEST_CHECK_INTERVAL = 2.0


@dataclass(eq=False)
class Link:
    """One replica's address, its capabilities once probed, and its recent failures."""

    endpoint: Endpoint
    probe: CapabilityProbe | None = None
    server: Capabilities | None = None
    # Failures since its last reply, and when they began.
    streak: int = 0
    streak_began: float = 0.0
    # Health checks since its last reply.
    checks: int = 0
    images: CachedImages = field(default_factory=CachedImages)


class HealthMonitor:
    """Probes a model's replicas, takes failing ones out of use, and brings them back when they recover."""

    def __init__(self, settings: ModelSettings, session: aiohttp.ClientSession) -> None:
        self._settings = settings
        self.links = {
            Replica(Limiter(settings.timeout)): Link(Endpoint(url, settings, session))
            for url in dict.fromkeys(settings.url)
        }
        most = _connections(settings.concurrency or CEILING * len(self.links), len(self.links))
        self.router = Router(list(self.links), most, adaptive=settings.concurrency is None)
        # The first server to be probed, which all the others must match.
        self.reference: Capabilities | None = None
        self.stopped: EvolveError | None = None
        # How often a replica has come into use after the start.
        self.outages = 0
        self._failing_since: float | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        """Probe every replica. Raises if none answers, or if any is misconfigured."""
        probes = {replica: asyncio.create_task(self._join(replica)) for replica in self.links}
        try:
            pending = set(probes.values())
            while pending:
                grace = _GRACE if self.reference else None
                done, pending = await asyncio.wait(pending, timeout=grace, return_when="FIRST_COMPLETED")
                for error in (task.exception() for task in done):
                    if error and not isinstance(error, NoServer | RunError):
                        raise error
                if not done:
                    break
        finally:
            for task in probes.values():
                task.cancel()
            outcomes = await asyncio.gather(*probes.values(), return_exceptions=True)
        if self.reference is None:
            raise next(outcome for outcome in outcomes if outcome)
        for replica, link in self.links.items():
            if not replica.up:
                log.warning("%s does not answer; going on without it until it does", link.endpoint.name)
                self._watch(replica, TransientError("no answer"))

    async def close(self) -> None:
        """Fail the waiting calls and end the health checks."""
        self.stop(RunError("the connection to the model was closed"))
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def stop(self, error: EvolveError) -> EvolveError:
        """Fail every call from now on."""
        self.stopped = self.stopped or error
        self.router.fail_waiting(error)
        return error

    def live_probe(self) -> CapabilityProbe:
        """Return the probe of a replica that has been probed, preferring one that is up."""
        by_health = sorted(self.links, key=lambda replica: not replica.up)
        return next(probe for replica in by_health if (probe := self.links[replica].probe))

    def answered(self, replica: Replica) -> None:
        """Record that a replica answered a call."""
        link = self.links[replica]
        if link.checks > 1:
            log.info("%s answers again", link.endpoint.name)
        link.streak = link.checks = 0
        self._failing_since = None

    def failed(self, replica: Replica, error: TransientError) -> None:
        """Record a failure, and take the replica out of use if it is unreachable or keeps failing."""
        link, now = self.links[replica], time.monotonic()
        if self._failing_since is None:
            self._failing_since = now
        if link.streak == 0:
            link.streak_began = now
        link.streak += 1
        lasting = link.streak >= _STREAK and now - link.streak_began > _STREAK_SECONDS
        if replica.up and (lasting or isinstance(error, Unreachable)):
            self.router.set_up(replica, False)
            self._watch(replica, error)
        self._check_patience(link, error)

    def out_of_patience(self, link: Link, error: TransientError) -> RunError:
        """Return the error for a server that has failed for longer than `patience`."""
        return RunError(
            f"{link.endpoint.name} kept failing for {self._settings.patience:g} s (last: {error}); "
            "see the server's log, then run the same command to resume, or raise `patience`"
        )

    def _check_patience(self, link: Link, error: TransientError) -> None:
        """Fail the queued calls once patience has run out. They have no failure of their own to time."""
        since = self._failing_since
        if since is not None and time.monotonic() - since > self._settings.patience:
            self._failing_since = None
            self.router.fail_waiting(self.out_of_patience(link, error))

    def _watch(self, replica: Replica, error: TransientError) -> None:
        task = asyncio.create_task(self._await_recovery(replica, error), context=Context())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _await_recovery(self, replica: Replica, error: TransientError) -> None:
        link = self.links[replica]
        while not replica.up and not self.stopped:
            link.checks += 1
            if link.checks == 2 and link.server:
                log.warning("%s is failing (%s); trying it until it answers", link.endpoint.name, error)
            await asyncio.sleep(min(_LONGEST_CHECK_INTERVAL, 0.05 * 1.5 ** min(link.checks, 20)))
            try:
                await (self._rejoin(replica, link.server) if link.server else self._join(replica))
                self.outages += 1
            except (TransientError, NoServer, RunError):
                if not any(other.up for other in self.links):
                    self._failing_since = self._failing_since or time.monotonic()
                    self._check_patience(link, error)
            except InputError as mismatch:
                self.stop(RunError(f"{mismatch}. Restore the server, then run the same command to resume"))

    async def _join(self, replica: Replica) -> None:
        link = self.links[replica]
        probe = CapabilityProbe(link.endpoint, self._settings)
        server = await with_conventions(probe, await probe.run())
        if server.thinks:
            server = replace(
                server, dialect=await with_room_to_reason(probe, server.dialect, self._settings.answer_tokens)
            )
        self.reference = self.reference or server
        if _summary(server) != _summary(self.reference):
            raise InputError(
                f"{link.endpoint.name} ({_summary(server)}) differs from the other replicas "
                f"({_summary(self.reference)}), so answers would depend on routing; start them all alike"
            )
        link.probe, link.server = probe, server
        replica.limiter = Limiter(self._settings.timeout, server.seconds)
        self.router.set_up(replica, True)

    async def _rejoin(self, replica: Replica, server: Capabilities) -> None:
        endpoint, before = self.links[replica].endpoint, server.listing
        now = await read_listing(endpoint, server.base, self._settings.model)
        if now and now.others and not before.others:
            raise InputError(now.lacking(endpoint, self._settings.model))
        if now and (now.root, now.owner) != (before.root, before.owner):
            raise InputError(
                f"{endpoint.name} came back with a different model: {now.root!r} from {now.owner!r}, "
                f"where it had {before.root!r} from {before.owner!r}"
            )
        self.links[replica].images.clear()
        self.router.set_up(replica, True)


def _summary(server: Capabilities) -> str:
    """Describe the capabilities in which replicas must agree."""
    prefill = "prefill" if server.dialect.prefill else "no prefill"
    notes = {
        "simulated": server.simulated,
        "images apart from the text": server.moves_images,
        "no empty thought": server.lacks_thought,
    }
    return ", ".join([server.dialect.mode, prefill, *(note for note, holds in notes.items() if holds)])


def _connections(wanted: int, replicas: int) -> int:
    """Raise the limit on open files as far as needed, and return how many requests in flight it allows."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    # Idle connections to one replica stay open while the work moves to another.
    each, spare = min(replicas, 2) + 1, 256
    needed = each * wanted + spare
    if soft == resource.RLIM_INFINITY or soft >= needed:
        return wanted
    raised = needed if hard == resource.RLIM_INFINITY else min(needed, hard)
    # macOS has a lower ceiling than the hard limit that it reports.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
        soft = raised
    return max(1, (soft - min(spare, soft // 2)) // each)
