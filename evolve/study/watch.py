"""Following a study while it runs. Like the status, this only reads files."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import monotonic, sleep

from evolve.errors import EvolveError
from evolve.models.calllog import CallLog
from evolve.progress import Rate
from evolve.records.folder import Study
from evolve.records.plan import GridCell, StoredPlan, open_plan
from evolve.study.cases import SplitCases
from evolve.study.context import RunContext
from evolve.study.run_config import run_config
from evolve.study.status import Status, study_status
from evolve.study.stored_items import block_of, stored_items
from evolve.study.workload import calls_left, transfer_calls

_POLL_SECONDS = 2.0
# Reading a large study takes seconds, and should not keep a login node busy.
_REST_PER_SECOND_OF_READING = 4


@dataclass(frozen=True)
class Watched:
    """A study's status, with the figures that only watching it can give."""

    status: Status
    # Whether Slurm holds jobs for it.
    queued: bool
    # The replies in all the call logs, and how fast they have grown lately.
    replies: int
    replies_per_second: float
    # None until replies have been seen to arrive, once nothing runs, and where the work cannot be estimated.
    seconds_left: float | None


def watch_study(folder: str | Path, queued: Callable[[], bool] = lambda: False) -> Iterator[Watched]:
    """Yield a study's state every few seconds, until it is done, or nothing runs and nothing is `queued`."""
    path, logs, rate, first = Path(folder), _LogLengths(), Rate(), None
    while True:
        # Asked first, so that a job that ends meanwhile is not taken for one that stopped short.
        waiting = queued()
        status = study_status(path)
        began = monotonic()
        logs.update(path)
        first = logs.total if first is None else first
        speed, seconds = max(0.0, rate.update(logs.total - first)), None
        ended = status.done or not (status.hosts or waiting)
        if speed and not ended:
            # A journal may be damaged, and a rule of the user's own is not loaded here.
            with suppress(EvolveError):
                seconds = _calls_left(path, logs) / speed
        yield Watched(status, waiting, logs.total, speed, seconds)
        if ended:
            return
        sleep(max(_POLL_SECONDS, _REST_PER_SECOND_OF_READING * (monotonic() - began)))


class _LogLengths:
    """The number of replies in each call log under a folder. Only what a log has gained is read."""

    def __init__(self) -> None:
        # By the log's folder: the bytes read so far, and their lines.
        self._read: dict[Path, tuple[int, int]] = {}

    def update(self, path: Path) -> None:
        for log in path.rglob("calls.jsonl"):
            size, lines = self._read.get(log.parent, (0, 0))
            # A repair writes the log anew.
            size, lines = (size, lines) if size <= log.stat().st_size else (0, 0)
            with log.open("rb") as file:
                file.seek(size)
                while chunk := file.read(2**20):
                    size, lines = size + len(chunk), lines + chunk.count(b"\n")
            self._read[log.parent] = size, lines

    def of(self, folder: Path) -> int:
        # The first line is the header.
        return max(0, self._read.get(folder, (0, 0))[1] - 1)

    @property
    def total(self) -> int:
        return sum(map(self.of, self._read))


def _calls_left(path: Path, logs: _LogLengths) -> float:
    """Return about how many calls the runs, and a grid's transfers, still need."""
    plan = open_plan(path)
    searches = sum(_search_calls(study, logs) for study in plan.studies.values())
    unfinished = {cell: _unfinished(study) for cell, study in plan.studies.items()}
    return searches + sum(_transfer_calls(plan, target, unfinished, logs) for target in plan.targets)


def _unfinished(study: Study) -> list[RunContext]:
    record = study.record
    runs = (
        RunContext(run_config(record, run.strategy, run.seed, record.budgets), run, run, CallLog())
        for run in study.runs
    )
    return [run for run in runs if not run.finished]


def _search_calls(study: Study, logs: _LogLengths) -> int:
    if not (runs := _unfinished(study)):
        return 0
    items = stored_items(study.items.values(), study.record.data_source)
    left = calls_left(
        runs, SplitCases(items, study.items, study.record.positions, study.record.objective.classes)
    )
    # These replies belong to waves and scorings that are not yet in a journal.
    early = sum(
        max(0, logs.of(study.folder.run_dir(run.config.strategy, run.config.seed)) - run.history.calls)
        for run in runs
    )
    return max(0, left - early)


def _transfer_calls(
    plan: StoredPlan, target: GridCell, unfinished: dict[GridCell, list[RunContext]], logs: _LogLengths
) -> float:
    test = list(stored_items(plan.test_items(target), plan.data_source(target)).values())
    calls = sum(
        block.calls_per_item(len(item.options), len(item.images))
        for block in (block_of(transfer.candidate) for transfer in plan.transfers_left(target))
        for item in test
    )
    later = sum(
        transfer_calls(unfinished[source], plan.studies[source].record.positions, test, start_is_known=True)
        for source in plan.record.sources(target)
    )
    folder = plan.transfer_folder(target)
    early = logs.of(folder.path) - sum(scoring.usage.calls for scoring in folder.scorings().values())
    return max(0, calls + later - max(0, early))
