"""Shows `evolve status --watch` on stderr: as a live display on a terminal, and as plain lines in a log."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path
from time import monotonic

from evolve.cli.progress import LOG_INTERVAL_SECONDS
from evolve.messages import duration, simulated_prefix
from evolve.render.text import listing, one_line
from evolve.slurm.queue import has_jobs
from evolve.study.status import RunStatus, Status, study_status
from evolve.study.watch import Watched, watch_study

# If the runs do not fit on the screen, those of the later states are hidden first.
_STATES = "failed", "running", "stopped", "waiting", "done"


def follow(folder: Path) -> Status:
    """Show a study until nothing works on it or Ctrl-C is pressed, and return its last status."""
    status = None
    with suppress(KeyboardInterrupt), _live() if sys.stderr.isatty() else _plain() as show:
        for now in watch_study(folder, lambda: has_jobs(folder)):
            status = now.status
            show(now)
    return status or study_status(folder)


@contextmanager
def _live() -> Iterator[Callable[[Watched], None]]:
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    with Live(
        console=Console(stderr=True), auto_refresh=False, redirect_stdout=False, transient=True
    ) as live:
        yield lambda now: live.update(
            Text(screen(now, live.console.height - 1), no_wrap=True, overflow="ellipsis"), refresh=True
        )


@contextmanager
def _plain() -> Iterator[Callable[[Watched], None]]:
    """Yield a callback that prints the runs that have changed, and the totals then or at intervals."""
    printed: dict[str, str] = {}
    next_print = 0.0

    def show(now: Watched) -> None:
        nonlocal next_print
        lines = {run.name: "  ".join(_run_lines(run, run.name)) for run in now.status.runs}
        changed = [line for name, line in lines.items() if printed.get(name) != line]
        printed.update(lines)
        if changed or monotonic() >= next_print:
            next_print = monotonic() + LOG_INTERVAL_SECONDS
            print(*changed, " ".join(_totals(now)), sep="\n", file=sys.stderr, flush=True)

    yield show


def screen(now: Watched, height: int) -> str:
    """Return the live display's text, in at most `height` lines unless the totals alone need more."""
    runs, totals = now.status.runs, _totals(now)
    lines, room = _by_cell(runs, "\n      "), height - len(totals)
    if len(lines) > room:
        lines = _by_cell(runs, "  ")
    ranked = sorted(range(len(runs)), key=lambda index: _STATES.index(runs[index].state))
    count = min(len(runs), room)
    while len(lines) > room and count >= 0:
        shown = [runs[index] for index in sorted(ranked[:count])]
        lines, count = [*_by_cell(shown, "  "), f"and {len(runs) - count} more"], count - 1
    return "\n".join([*lines, *totals])


def _by_cell(runs: Sequence[RunStatus], separator: str) -> list[str]:
    """Return the runs' lines, under a heading for each cell. `separator` precedes a run's leader."""
    names = {run: f"{run.strategy}/seed-{run.seed}" for run in runs}
    width, lines = max(map(len, names.values()), default=0), []
    for cell, own in groupby(runs, lambda run: run.cell):
        lines += [cell.name] if cell else []
        for run in own:
            name = f"{'  ' if cell else ''}{names[run]:{width}}"
            lines += separator.join(_run_lines(run, name)).split("\n")
    return lines


def _run_lines(run: RunStatus, name: str) -> list[str]:
    """Return a run's progress, and then its error or its best strategy if it has either."""
    progress = f"{name}  {run.state:7}  {run.progress}"
    if run.best is not None and not run.baseline:
        start = f"start {run.start_score:.1%}" if run.leader else "the start"
        progress += f"  leader {run.best_score:.1%} ({start})"
    detail = run.error if run.state == "failed" else run.leader
    return [progress, *([one_line(detail)] if detail else [])]


def _totals(now: Watched) -> list[str]:
    status = now.status
    where = f"Running on {listing(status.hosts)}." if status.hosts else "Queued on Slurm." * now.queued
    speed = f", {now.replies_per_second:.1f} calls/s" if now.replies_per_second else ""
    left = "" if now.seconds_left is None else f", about {duration(now.seconds_left)} left"
    return [
        f"{simulated_prefix(status.simulated)}{status.summary} {where}".rstrip(),
        f"{now.replies:,} calls{speed}{left}",
    ]
