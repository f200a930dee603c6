"""Reporting the progress of a long job to a callback."""

import asyncio
import re
from collections import deque
from collections.abc import Callable, Coroutine, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any, Protocol, TypeVar

from evolve.concurrency import gather

T = TypeVar("T")
_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class WaveScores:
    """One run's scores after a wave of its search. Wave 0 holds only the start."""

    number: int
    scores: Mapping[str, float]
    # The run's name, after that of its cell in a grid.
    run: str = ""

    @property
    def metrics(self) -> dict[str, float]:
        """The scores under names such as `pipeline/seed-0/accuracy`, in the characters that MLflow allows."""
        run = re.sub(r"[^\w /.-]", "_", self.run)
        return {f"{run}/{name}": value for name, value in self.scores.items()}


@dataclass(frozen=True)
class Task:
    """How far one part of a job has come."""

    name: str
    # What is counted, such as waves or items.
    unit: str
    done: int
    total: int
    note: str = ""
    # For a run: the waves that it has finished since the previous report.
    waves: tuple[WaveScores, ...] = ()


@dataclass(frozen=True)
class Progress:
    """The state of a job, as a `progress` callback receives it."""

    tasks: tuple[Task, ...]
    # Calls that a model answered in this process. Replies from the log are not counted.
    calls: int
    calls_per_second: float
    seconds_left: float | None
    simulated: bool = False

    @property
    def waves(self) -> list[WaveScores]:
        """The waves that were finished since the previous report. Each is reported once."""
        return [replace(wave, run=task.name) for task in self.tasks for wave in task.waves]


Watcher = Callable[[Progress], None]


class CallCounter(Protocol):
    """The models whose calls a progress report counts."""

    @property
    def answered(self) -> int: ...

    @property
    def simulated(self) -> bool: ...


@dataclass
class TaskCounter:
    """Counts finished steps. Pass `advance` as an `on_done` callback, and `tasks` to `with_progress`."""

    name: str
    unit: str
    total: int
    done: int = 0

    def advance(self) -> None:
        self.done += 1

    def tasks(self) -> list[Task]:
        return [Task(self.name, self.unit, self.done, self.total)]


class Rate:
    """The rate at which a count has grown over the last minute, from `count` at first."""

    def __init__(self, count: int = 0) -> None:
        self._samples = deque([(monotonic(), count)], maxlen=round(60 / _POLL_SECONDS))

    def update(self, count: int) -> float:
        """Record the present count, and return the rate per second."""
        self._samples.append((monotonic(), count))
        (then, before), (now, _) = self._samples[0], self._samples[-1]
        return (count - before) / (now - then) if now > then else 0.0


async def with_progress(
    work: Coroutine[Any, Any, T],
    tasks: Callable[[], Iterable[Task]],
    models: CallCounter,
    watcher: Watcher | None,
    calls_left: Callable[[], int] | None = None,
) -> T:
    """Run `work`, and report its progress to `watcher`.

    The time left is estimated from `calls_left` if it is given, and otherwise from the last task.
    """
    if watcher is None:
        return await work
    # The models may have answered before, as in a grid's earlier cells.
    call_rate, task_rate = Rate(models.answered), Rate()

    def report(*, only_waves: bool = False) -> None:
        now, calls_per_second = tuple(tasks()), call_rate.update(models.answered)
        if only_waves and not any(task.waves for task in now):
            return
        if calls_left:
            left, rate = calls_left(), calls_per_second
        else:
            left, rate = now[-1].total - now[-1].done, task_rate.update(now[-1].done)
        seconds = left / rate if rate else None
        watcher(Progress(now, models.answered, calls_per_second, seconds, models.simulated))

    try:
        result = await polling(work, report)
    except BaseException:
        # These waves are in the journal, so the command that resumes will not report them.
        with suppress(Exception):
            report(only_waves=True)
        raise
    report()
    return result


async def polling(work: Coroutine[Any, Any, T], poll: Callable[[], None]) -> T:
    """Run `work`, and call `poll` twice a second meanwhile. An error in `poll` cancels the work."""
    finished, results = asyncio.Event(), []

    async def run() -> None:
        results.append(await work)
        finished.set()

    async def repeat() -> None:
        while not finished.is_set():
            try:
                await asyncio.wait_for(finished.wait(), _POLL_SECONDS)
            except TimeoutError:
                poll()

    await gather([run(), repeat()])
    return results[0]
