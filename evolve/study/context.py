"""What the runs of a study share, and the state of each open run."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from evolve.errors import EvolveError
from evolve.evaluation.evaluator import Evaluator
from evolve.models.cache import CapReached
from evolve.models.calllog import CallLog
from evolve.models.client import ModelClient
from evolve.models.open import Models
from evolve.progress import Task, WaveScores
from evolve.records.events import Event, accuracy
from evolve.records.folder import Folder, ItemRecord
from evolve.records.journal import Journal, Run
from evolve.records.lease import Lease, heartbeats, take_leases
from evolve.records.scores import outcome_scores
from evolve.study.cases import SplitCases
from evolve.study.run_config import RunConfig


@dataclass(frozen=True)
class StudyContext:
    """The cases, evaluator and models that all the runs of a process share."""

    cases: SplitCases
    evaluator: Evaluator
    models: Models
    # The optional kinds of call that each answering model could answer when the study began, by role.
    features: Mapping[str, Collection[str]] = field(default_factory=dict)
    # The strategies whose start has been checked for warnings. The seeds of a strategy share its start.
    checked_starts: set[str] = field(default_factory=set)


class EventSink(Protocol):
    """Where a run's events go: a journal on disk, a `Run` in memory, or a replay's comparison."""

    def add(self, event: Event, /) -> None: ...


@dataclass
class RunContext:
    """One open run: its settings, its events so far, and its call log. `sink.add` also adds to `history`."""

    config: RunConfig
    history: Run
    sink: EventSink
    log: CallLog
    # The clients of work that is not yet in the journal, for the estimate of the time left.
    pending: list[ModelClient] = field(default_factory=list)
    # Why this run ended early while the others went on.
    failure: str | None = None

    def __post_init__(self) -> None:
        self._reported = len(self.history.waves)

    def answerer(self, models: Models, counted: set[str] | None = None) -> ModelClient:
        """Return a new client for the calls behind one event. Pass it to `commit` with that event."""
        self.pending.append(models.client("answerer", self.log, counted))
        return self.pending[-1]

    def commit(self, event: Event, client: ModelClient) -> None:
        # The replies must reach the disk before the event that rests on them.
        self.log.sync()
        self.sink.add(event)
        self.pending.remove(client)

    @property
    def finished(self) -> bool:
        return self.history.finished(self.config.budgets, self.config.limit)

    def progress(self, items: Mapping[str, ItemRecord]) -> Task:
        """Return how far the run has come, with the scores of the waves since the previous call."""
        history, waves = self.history, self.config.waves
        done, note = min(waves, history.wave), "scoring the start"
        if history.waves:
            objective = self.config.objective
            score = outcome_scores(history.leader.outcomes, items, objective).value
            note = f"fittest has {score:.1%} {'right' if objective.name == 'accuracy' else objective.label}"
        stage = ", done" if self.finished else ", selecting" if history.waves and done == waves else ""
        new, self._reported = range(self._reported, len(history.waves)), len(history.waves)
        scores = tuple(self._scores(wave, items) for wave in new)
        return Task(history.name, "wave", done, waves, note + stage, scores)

    def _scores(self, wave: int, items: Mapping[str, ItemRecord]) -> WaveScores:
        """Return how the leader after a wave does on the search's own items, and the cost so far."""
        waves, (answerer, proposer) = self.history.waves[: wave + 1], self.history.usage(wave)
        scored = [
            candidate for each in waves for candidate in each.candidates if candidate.status == "scored"
        ]
        leader = waves[-1].combined or max(scored, key=lambda candidate: candidate.fitness or 0)
        scores = {
            "accuracy": accuracy(leader.outcomes),
            self.config.objective.name: outcome_scores(leader.outcomes, items, self.config.objective).value,
            "fitness": leader.fitness or 0,
            "generations": sum(len(each.candidates) for each in waves) - 1,
            "calls": answerer.calls,
            "tokens": answerer.tokens + proposer.tokens,
        }
        return WaveScores(wave, scores)


@contextmanager
def open_runs(folder: Folder, configs: Sequence[RunConfig]) -> Iterator[list[RunContext]]:
    """Lock the runs and open their journals and call logs. On leaving, record how each run ended."""
    leases: list[Lease] = []
    runs: list[RunContext] = []
    error = None
    try:
        with heartbeats(leases), ExitStack() as files:
            leases.extend(take_leases([folder.run_dir(config.strategy, config.seed) for config in configs]))
            runs.extend(_open_run(folder, config, files) for config in configs)
            yield runs
    except (EvolveError, OSError) as failure:
        error = None if isinstance(failure, CapReached) else str(failure)
        raise
    finally:
        for index, lease in enumerate(leases):
            run = runs[index] if index < len(runs) else None
            cause = (run.failure or error) if run else None
            lease.release("done" if run and run.finished else "failed" if cause else "stopped", cause)


def _open_run(folder: Folder, config: RunConfig, files: ExitStack) -> RunContext:
    place = folder.run_dir(config.strategy, config.seed)
    journal = files.enter_context(
        closing(Journal(place / "journal.jsonl", config.strategy, config.seed, folder.refused()))
    )
    log = files.enter_context(closing(CallLog(place / "calls.jsonl")))
    return RunContext(config, journal.run, journal, log)
