"""Shows progress on stderr: as a live display on a terminal, and as plain lines in a log."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from typing import TYPE_CHECKING

from evolve.messages import duration, simulated_prefix

if TYPE_CHECKING:
    from evolve.progress import Progress, Task, Watcher

LOG_INTERVAL_SECONDS = 15


def _task_line(task: "Task") -> str:
    return f"{task.name}: {task.unit} {task.done}/{task.total}" + (f", {task.note}" if task.note else "")


def _rate_line(progress: "Progress") -> str:
    left = f", about {duration(progress.seconds_left)} left" if progress.seconds_left else ""
    if not progress.calls and any(task.unit in ("dialogue", "step") for task in progress.tasks):
        # Training makes no calls.
        return left.removeprefix(", ") or "estimating the time left"
    label = simulated_prefix(progress.simulated)
    return f"{label}{progress.calls:,} calls, {progress.calls_per_second:.1f} calls/s{left}"


@contextmanager
def shown_progress() -> Iterator["Watcher"]:
    """Yield a progress callback that writes to stderr."""
    with _live() if sys.stderr.isatty() else _plain() as watcher:
        yield watcher


@contextmanager
def _live() -> Iterator["Watcher"]:
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    with Live(console=Console(stderr=True), auto_refresh=False, redirect_stdout=False) as live:
        yield lambda progress: live.update(
            Text(_screen(progress, live.console.height - 1), no_wrap=True, overflow="ellipsis"), refresh=True
        )


def _screen(progress: "Progress", height: int) -> str:
    """Return the live display's text. If the runs do not fit in `height`, finished ones are hidden first."""
    tasks = progress.tasks
    lines = [_task_line(task) for task in tasks]
    if len(tasks) >= height:
        shown = sorted(tasks, key=lambda task: task.done == task.total)[: max(0, height - 2)]
        lines = [*map(_task_line, shown), f"and {len(tasks) - len(shown)} more"]
    return "\n".join([*lines, _rate_line(progress)])


@contextmanager
def _plain() -> Iterator["Watcher"]:
    """Yield a callback that prints changed lines at intervals. The last state is printed at the end."""
    printed: set[str] = set()
    latest: list[Progress] = []
    next_print = 0.0

    def show() -> None:
        progress = latest.pop()
        new_lines = [line for line in map(_task_line, progress.tasks) if line not in printed]
        printed.update(new_lines)
        print(*new_lines, _rate_line(progress), sep="\n", file=sys.stderr, flush=True)

    def watch(progress: "Progress") -> None:
        nonlocal next_print
        latest[:] = [progress]
        if monotonic() >= next_print:
            next_print = monotonic() + LOG_INTERVAL_SECONDS
            show()

    yield watch
    if latest:
        show()
