"""Leases, which give a folder one writer at a time, and the heartbeats that other nodes see.

The clocks of two nodes may differ by any amount, and so may the times of files on Lustre. An owner on another
node is therefore known to be alive only by watching its heartbeat change.
"""

import errno
import fcntl
import logging
import os
import socket
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from threading import Event, Thread
from typing import Literal

from evolve.errors import InputError, RunError
from evolve.records.folder import Folder, read_record, write_record
from evolve.records.jsonl import NewerFormat

log = logging.getLogger(__name__)

# An owner writes its heartbeat this often, and counts as dead once it was watched this long without one.
HEARTBEAT_SECONDS = 5.0
STALE_SECONDS = 45.0

LeaseState = Literal["running", "done", "stopped", "failed"]


@dataclass(frozen=True)
class Heartbeat:
    """The last sign of life from a folder's owner, stored in `pulse.json`."""

    state: LeaseState
    host: str
    pid: int
    # On the owner's clock. To another node it only tells one heartbeat from the next.
    time: float
    error: str | None = None

    @property
    def mine(self) -> bool:
        return (self.host, self.pid) == (socket.gethostname(), os.getpid())

    @property
    def alive(self) -> bool:
        """Whether the owner may be alive. `live_owners` finds out whether it is."""
        if self.state != "running":
            return False
        if not self.local:
            return True
        try:
            os.kill(self.pid, 0)
        except OverflowError:
            return False
        except OSError as error:
            return error.errno == errno.EPERM
        return True

    @property
    def local(self) -> bool:
        return self.host == socket.gethostname()


# Each folder's latest heartbeat, and when this process first read it. The runs of a dead node are then
# waited for once, and not once each.
_first_seen: dict[Path, tuple[Heartbeat, float]] = {}


def read_heartbeat(folder: Path) -> Heartbeat | None:
    try:
        beat = read_record(folder / "pulse.json", "pulse", Heartbeat)
    except NewerFormat:
        raise
    except (FileNotFoundError, InputError):
        return None
    if _first_seen.get(folder, (None,))[0] != beat:
        _first_seen[folder] = beat, time.monotonic()
    return beat


def live_owners(folders: Iterable[Path], seconds: float | None = None) -> dict[Path, Heartbeat]:
    """Return the heartbeat of each folder whose owner is alive.

    It watches the folders together, until each has a new heartbeat or has had none for `seconds`, by default
    STALE_SECONDS.
    """
    seconds, live = seconds or STALE_SECONDS, {}
    watched = {folder: beat for folder in folders if (beat := read_heartbeat(folder))}
    while watched:
        for folder, first in list(watched.items()):
            latest = read_heartbeat(folder)
            if latest and latest.alive:
                # On this node too an old heartbeat is watched, because a process id may be reused.
                if latest != first or (latest.local and 0 <= time.time() - latest.time < seconds):
                    live[folder] = latest
                elif time.monotonic() - _first_seen[folder][1] < seconds:
                    continue
            del watched[folder]
        if watched:
            time.sleep(min(HEARTBEAT_SECONDS, seconds) / 20)
    return live


def in_use(folder: Path, heartbeat: Heartbeat | None) -> RunError:
    """Return the error for a folder that has another owner."""
    owner = f"process {heartbeat.pid} on {heartbeat.host}" if heartbeat else "another process"
    return RunError(f"{folder} is in use: {owner} is already writing to it. Wait for it, or stop it.")


class Lease:
    """The right to write to a folder.

    On one node a file lock decides, and the kernel frees it when its holder dies. Cluster file systems
    often keep locks to one node or have none, so between nodes the heartbeat decides.
    """

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._lock = (folder / "lock").open("a")
        try:
            self._wait_for_other_node(self._take_lock())
            # An owner killed while it wrote its heartbeat leaves a temporary file, which names its machine.
            for draft in folder.glob(".pulse.json.*"):
                draft.unlink(missing_ok=True)
            self.beat()
        except BaseException:
            self._lock.close()
            raise

    def _take_lock(self) -> bool:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise in_use(self._folder, read_heartbeat(self._folder)) from None
        except OSError as error:
            if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                raise
            return False
        return True

    def _wait_for_other_node(self, locked: bool) -> None:
        first = read_heartbeat(self._folder)
        if first is None or not first.alive or (locked and first.local):
            return
        log.info(
            "%s was in use on %s. Waiting up to %g s to see whether it still is.",
            self._folder,
            first.host,
            STALE_SECONDS,
        )
        if owner := live_owners([self._folder]).get(self._folder):
            raise in_use(self._folder, owner)

    def beat(self, state: LeaseState = "running", error: str | None = None) -> None:
        heartbeat = Heartbeat(state, socket.gethostname(), os.getpid(), time.time(), error)
        write_record(self._folder / "pulse.json", "pulse", asdict(heartbeat))

    def release(self, state: LeaseState, error: str | None = None) -> None:
        try:
            # A finished folder names no machine. On a full disk the last heartbeat just goes stale.
            (self._folder / "pulse.json").unlink(missing_ok=True)
            if state != "done":
                self.beat(state, error)
        except OSError:
            pass
        finally:
            self._lock.close()


def take_leases(folders: Sequence[Path]) -> Iterator[Lease]:
    """Return an iterator that leases each folder. The wait for a dead owner of several of them is shared."""
    for folder in folders:
        read_heartbeat(folder)
    return map(Lease, folders)


@contextmanager
def heartbeats(leases: list[Lease]) -> Iterator[None]:
    """Renew the leases from a thread, so that they last while a model loads or the event loop is busy."""
    over = Event()

    def beat() -> None:
        while not over.wait(HEARTBEAT_SECONDS):
            for lease in list(leases):
                try:
                    lease.beat()
                except OSError:
                    # A full disk stops the run at its next journal or log line, with a message.
                    continue

    thread = Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


@contextmanager
def leased(folder: Path) -> Iterator[None]:
    """Hold and renew the lease on a folder."""
    lease = Lease(folder)
    try:
        with heartbeats([lease]):
            yield
    finally:
        lease.release("done")


@contextmanager
def study_lock(folder: Folder) -> Iterator[None]:
    """Hold the lock on the files that all of a study's runs share."""
    folder.path.mkdir(parents=True, exist_ok=True)
    with (folder.path / ".lock").open("a") as lock:
        # Without locks the record is still replaced whole; only two different extensions at once could clash.
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
