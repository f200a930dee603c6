"""Starting one vLLM process, restarting it if it dies, and stopping it."""

import logging
import os
import shlex
import signal
import subprocess
import sys
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from threading import Event, Thread
from time import monotonic

from evolve.errors import RunError
from evolve.serving import guard
from evolve.serving.placement import Placement
from evolve.serving.vllm import failure_cause, slow_kernels

log = logging.getLogger(__name__)
_POLL_SECONDS, _NOTICE_SECONDS, _LOG_TAIL = 0.1, 60, 1 << 18


@dataclass(eq=False)
class ServerProcess:
    """A vLLM process that a background thread watches. `failure` is set once it cannot be restarted."""

    placement: Placement
    command: list[str]
    env: dict[str, str] = field(repr=False)
    folder: Path
    # The address at which this node reaches the server.
    host: str
    port: int
    log_file: Path

    def __post_init__(self) -> None:
        self.failure: RunError | None = None
        self.startup_seconds = 0.0
        self._process: subprocess.Popen[bytes] | None = None
        self._stopping = Event()
        self._watcher = Thread(target=self._watch, daemon=True)
        self._log_start = 0
        self._launched = 0.0

    def start(self) -> None:
        """Start the server's process. `wait` must follow."""
        log.info(
            "Starting the %s; its log is %s\n  %s",
            self.placement.name,
            self.log_file,
            shlex.join(self.command),
        )
        self._launch()

    def wait(self) -> None:
        """Wait until the server is healthy, and then watch it. Raises RunError if it does not get there."""
        self._wait_for_health()
        self.startup_seconds = monotonic() - self._launched
        log.info("The %s is ready after %.0f s.", self.placement.name, self.startup_seconds)
        for warning in slow_kernels(self._log_text(sys.maxsize)):
            log.warning("The %s's server says: %.600s", self.placement.name, warning)
        self._watcher.start()

    def stop(self) -> None:
        """Stop the server and every process that it started."""
        self._stopping.set()
        if self._watcher.is_alive():
            self._watcher.join()
        self._terminate()

    def _launch(self) -> None:
        with self.log_file.open("ab") as output:
            self._log_start = output.tell()
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", guard.__file__, *self.command],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                env=self.env,
                cwd=self.folder,
                start_new_session=True,
            )
        self._launched = monotonic()

    def _wait_for_health(self) -> None:
        began, notices, limit = self._launched, 1, self.placement.serving.startup
        while self._status("/health") != 200:
            if self._stopping.wait(_POLL_SECONDS):
                return
            if self._process is None or self._process.poll() is not None:
                raise self._error("did not start")
            if monotonic() - began > limit:
                raise self._error(f"was not healthy after {limit:g} s (`serve.startup`)")
            if monotonic() - began > notices * _NOTICE_SECONDS:
                log.info("The %s is still starting (%d min).", self.placement.name, notices)
                notices += 1
        if self.env.get("VLLM_API_KEY") and self._status("/v1/models") == 200:
            raise RunError(
                f"The {self.placement.name}'s server answers without its key, so it was stopped. "
                "Make `serve.command` pass the variable VLLM_API_KEY on to vLLM."
            )

    def _watch(self) -> None:
        restarts_left = self.placement.serving.restarts
        while not self._stopping.wait(_POLL_SECONDS):
            if self._process is None or self._process.poll() is None:
                continue
            death = self._error("died")
            try:
                self._terminate()
                if not restarts_left:
                    raise death
                restarts_left -= 1
                log.warning("%s\nStarting it again.", death)
                self._launch()
                self._wait_for_health()
            except (RunError, OSError) as error:
                self.failure = RunError(f"{error}\nRunning the same command resumes the work.")
                self._terminate()
                return

    def _terminate(self) -> None:
        process, self._process = self._process, None
        if process is None or process.stdin is None:
            return
        process.stdin.close()
        try:
            with suppress(subprocess.TimeoutExpired):
                process.wait(guard.GRACE + 5)
        finally:
            # This covers a guard that was itself killed, and a second Ctrl-C during the wait.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _status(self, path: str) -> int | None:
        try:
            with closing(HTTPConnection(self.host, self.port, timeout=2)) as connection:
                connection.request("GET", path)
                return connection.getresponse().status
        except (OSError, HTTPException):
            return None

    def _log_text(self, most: int) -> str:
        """Return the last `most` bytes that the present process has logged, without the key."""
        text = ""
        with suppress(OSError), self.log_file.open("rb") as file:
            file.seek(max(self._log_start, self.log_file.stat().st_size - most))
            text = file.read().decode(errors="replace")
        if key := self.env.get("VLLM_API_KEY"):
            text = text.replace(key, "***")
        return text

    def _error(self, what: str) -> RunError:
        cause = failure_cause(self._log_text(_LOG_TAIL))
        return RunError(f"The {self.placement.name}'s server {what}. From {self.log_file}:\n{cause}")
