"""The status of a study's runs. It only reads files, so any node may ask at any time."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from evolve.errors import RunError
from evolve.messages import SIMULATED
from evolve.records.events import Candidate, accuracy
from evolve.records.folder import Folder, StudyRecord
from evolve.records.journal import Run
from evolve.records.lease import HEARTBEAT_SECONDS, live_owners, read_heartbeat
from evolve.records.plan import GridCell, open_plan, read_plan, study_folders
from evolve.records.scores import outcome_scores
from evolve.render.text import one_line, shorten
from evolve.report.blocks import evolved_keys, is_pipeline
from evolve.report.changes import describe_changes
from evolve.report.readings import pipeline_label
from evolve.report.results import combines
from evolve.stats.objective import ObjectiveName
from evolve.study.run_config import StoredSettings

RunState = Literal["waiting", "running", "done", "stopped", "failed"]
# A run on another node counts as stopped if its heartbeat does not change for this long.
_WATCH_SECONDS = 3 * HEARTBEAT_SECONDS
# How much of a changed key's value is shown.
_SHOWN_CHARS = 60


@dataclass(frozen=True)
class RunStatus:
    """The progress of one run."""

    strategy: str
    seed: int
    state: RunState
    wave: int
    waves: int
    # The budgets that are finished.
    budgets: tuple[int, ...]
    # The search accuracy of the strategy with the best fitness, or of a pipeline's latest combination.
    best: float | None
    calls: int
    invalid: int
    host: str | None
    error: str | None
    # In a grid or a cross-validation: the cell and fold that the run belongs to.
    cell: GridCell | None = None
    # The start's search accuracy. The best strategy's generation, and how it differs from the start.
    start: float | None = None
    generation: int | None = None
    changes: str = ""
    # Whether it is a baseline, which is never searched, and whether the study's limit has stopped it.
    baseline: bool = False
    limited: bool = False
    # The study's objective, and its values for the best strategy and the start.
    objective: ObjectiveName = "accuracy"
    best_score: float | None = None
    start_score: float | None = None

    @property
    def progress(self) -> str:
        waves = f"wave {min(self.wave, self.waves)}/{self.waves}"
        return "baseline" if self.baseline else waves + ", at the limit" * self.limited

    @property
    def leader(self) -> str:
        """The best strategy in words, or nothing while the start leads."""
        return f"generation {self.generation}, {self.changes}" if self.generation or self.changes else ""

    @property
    def name(self) -> str:
        return f"{f'{self.cell.name}/' if self.cell else ''}{self.strategy}/seed-{self.seed}"


@dataclass(frozen=True)
class Status:
    """The progress of every run of a study."""

    runs: list[RunStatus]
    done: bool
    simulated: bool
    # In a grid: the scorings that finished runs still need in other cells. Null while a journal is damaged.
    transfers_left: int | None = 0
    # The machines that are working on the study now.
    hosts: tuple[str, ...] = ()

    @property
    def summary(self) -> str:
        finished = sum(run.state == "done" for run in self.runs)
        transfers = f" Transfers left to score: {self.transfers_left:,}." if self.transfers_left else ""
        return f"{finished} of {len(self.runs)} runs are done.{transfers}"

    def __str__(self) -> str:
        width = max(len(run.name) for run in self.runs)
        lines = [SIMULATED] if self.simulated else []
        for run in self.runs:
            best = (
                ""
                if run.best is None or run.baseline
                else f"  leader {run.best_score:.1%}  {run.calls:,} calls  {run.invalid} invalid"
            )
            lines.append(
                f"{run.name:{width}}  {run.state:8} "
                f"{run.progress}{best}" + (f"  on {run.host}" if run.state == "running" else "")
            )
            lines += [f"    {one_line(run.leader)}"] if run.leader else []
        lines += [f"error: {error}" for error in dict.fromkeys(run.error for run in self.runs if run.error)]
        return "\n".join([*lines, self.summary])


def study_status(folder: str | Path) -> Status:
    """Return each run's progress, and its error if it has failed."""
    studies = [(cell, place, place.record()) for cell, place in study_folders(folder).items()]
    names = [
        (*study, name, seed) for study in studies for name in study[2].strategies for seed in study[2].seeds
    ]
    # `evolve run` also leases a whole grid, which shows that it is at work while it loads a model.
    others = [Path(folder), *(Path(folder) / "cells").glob("**/transfers")]
    places = [*(place.run_dir(name, seed) for _, place, _, name, seed in names), *others]
    live = live_owners(places, _WATCH_SECONDS)
    runs = [
        replace(
            _status(place, record, name, seed, place.run_dir(name, seed) in live),
            cell=cell if cell.name else None,
        )
        for cell, place, record, name, seed in names
    ]
    left = _transfers_left(Path(folder))
    done = all(run.state == "done" for run in runs) and left == 0
    hosts = tuple(sorted({beat.host for beat in live.values()}))
    return Status(runs, done, any(record.simulated for *_, record in studies), left, hosts)


def _transfers_left(path: Path) -> int | None:
    record = read_plan(path)
    if not any(map(record.sources, (*record.cells, *record.test_only))):
        return 0
    try:
        grid = open_plan(path)
        return sum(len(grid.transfers_left(target)) for target in grid.targets)
    except RunError:
        return None


def _status(folder: Folder, record: StudyRecord, strategy: str, seed: int, alive: bool) -> RunStatus:
    heartbeat = read_heartbeat(folder.run_dir(strategy, seed))
    error = heartbeat.error if heartbeat else None
    try:
        run = folder.run(strategy, seed)
    except RunError as damage:
        run, error = Run(strategy, seed), str(damage)
    state: RunState = "stopped" if heartbeat or run.waves else "waiting"
    if run.finished(record.budgets, record.limit):
        state, error = "done", None
    elif alive:
        state = "running"
    elif error:
        state = "failed"
    start, best = (run.candidates[0], run.leader) if run.waves else (None, None)
    baseline, last = strategy in record.baselines, run.at(max(record.budgets), record.limit)
    items = folder.items() if run.waves and record.objective.name != "accuracy" else None

    def score(candidate: Candidate) -> float:
        outcomes = candidate.outcomes
        return outcome_scores(outcomes, items, record.objective).value if items else accuracy(outcomes)

    return RunStatus(
        strategy,
        seed,
        state,
        wave=run.wave,
        waves=0 if baseline else StoredSettings.of(record).search.waves(max(record.budgets)),
        budgets=tuple(sorted(run.selections)),
        best=accuracy(best.outcomes) if best else None,
        calls=run.calls,
        invalid=sum(candidate.status == "invalid" for candidate in run.candidates),
        host=heartbeat.host if heartbeat else None,
        error=error,
        start=accuracy(start.outcomes) if start else None,
        generation=best.generation if best else None,
        changes=_changes(run) if run.waves else "",
        baseline=baseline,
        objective=record.objective.name,
        best_score=score(best) if best else None,
        start_score=score(start) if start else None,
        limited=bool(last and last.budget < max(record.budgets)),
    )


def _changes(run: Run) -> str:
    start, best = run.candidates[0], run.leader
    if combines(run):
        return pipeline_label(best) if evolved_keys(best) != evolved_keys(start) else ""
    if is_pipeline(best.block):
        return describe_changes(start, best).replace("the parent's", "the start's")
    before = evolved_keys(start)
    changed = {key: value for key, value in evolved_keys(best).items() if before.get(key) != value}
    return "; ".join(f"{key}: {shorten(repr(value), _SHOWN_CHARS)}" for key, value in changed.items())
