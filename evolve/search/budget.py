"""When a run stops: after its generations, or when its share of the study's limit runs out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil, floor, log10

from evolve.records.events import Limit, Scoring, Usage
from evolve.records.journal import Run, earlier_waves
from evolve.search.settings import SearchSettings

# What is kept for work that is still to come, as a multiple of its estimate: for the start and the baselines,
# and for a selection. Both estimates already assume the dearest case.
_START_MARGIN, _SELECTION_MARGIN = 1.1, 1.2
# No journal has the checks of a model, the calls that a kill loses, or the call that passes an allowance.
# For these a run keeps this part of its share and the cost of its start on this many items, or what they
# have really cost if that is more.
_UNCOUNTED, _UNCOUNTED_ITEMS = 0.02, 24


@dataclass(frozen=True)
class Workload:
    """Estimates, made before any call, of what one run must pay for however little it searches.

    They are in the limit's unit, or for hours in tokens. A `scale` turns them into real costs.
    """

    # The start on one item, on the test part once, and in all its scorings.
    item: float
    test: float
    start: float
    # The run's part of its cell's baselines.
    baselines: float
    # By the target's name: the transfer of a strategy like the start, and the run's part of the start's.
    transfers: Mapping[str, float]
    start_transfers: Mapping[str, float]

    @property
    def others(self) -> float:
        return self.baselines + sum(self.start_transfers.values())

    @property
    def uncounted(self) -> float:
        return _UNCOUNTED_ITEMS * self.item

    @property
    def kept(self) -> float:
        """What the run may not spend on itself."""
        return _START_MARGIN * self.others + self.uncounted

    @property
    def least(self) -> float:
        return _START_MARGIN * self.start + self.kept


@dataclass(frozen=True)
class Share:
    """One run's part of a study's limit. It reads only that run's committed events, and never the clock."""

    limit: Limit
    fraction: float
    work: Workload
    # What the study's earlier commands have spent outside the call logs, and what this one may.
    unlogged: float = 0.0

    def least(self, scale: float, spent: float = 0.0) -> float:
        """Return the lowest limit for the whole study that lets this run score its start."""
        own = max(scale * self.work.least, spent + scale * self.work.kept)
        counted = (own - scale * self.work.uncounted) / self.fraction
        return max(own / self.fraction / (1 - _UNCOUNTED), counted + self.unlogged)

    def committed(self, run: Run) -> float:
        """Return the lowest limit for the whole study that covers what this run has spent or owes."""
        return (self.spent(run) + (self.scale(run) or 0) * self.work.others) / self.fraction

    def scale(self, run: Run) -> float | None:
        """Return what the start really cost on the test part, as a multiple of the estimate, once known."""
        tests = [self.limit.of(s.usage) for s in _of_start(run) if s.part == "test" and not s.blind]
        return max(tests) / self.work.test if tests else None

    def spent(self, run: Run) -> float:
        """Return the cost of the run's waves, start and selections, whether or not it shared their calls."""
        usages = [*run.usage(run.wave), *(scoring.usage for scoring in _of_start(run)), selections_usage(run)]
        return sum(map(self.limit.of, usages))

    def left(self, run: Run, scale: float = 0.0) -> float:
        """Return what the run may still spend. `scale` is for the time before the run knows its own."""
        scale, share = self.scale(run) or scale, self.fraction * self.limit.amount
        uncounted = max(_UNCOUNTED * share + scale * self.work.uncounted, self.fraction * self.unlogged)
        return share - uncounted - scale * _START_MARGIN * self.work.others - self.spent(run)

    def reserve(self, run: Run, finalists: Sequence[float]) -> float:
        """Return what a selection and its transfers may cost, given each finalist's multiple of the start."""
        if not finalists:
            return 0.0
        holdout, test = (
            sum(self.limit.of(s.usage) for s in _of_start(run) if s.part == part)
            for part in ("holdout", "test")
        )
        transfers = (self.scale(run) or 0) * sum(self.work.transfers.values())
        # What the run had selected when a lower limit stopped it has been transferred too.
        earlier = sum(_multiple(run, s.hash) for s in run.selections.values() if s.limited and s.generation)
        dearest = max(finalists)
        return _SELECTION_MARGIN * (
            sum(finalists) * holdout + dearest * test + (dearest + earlier) * transfers
        )

    def for_transfers(self, run: Run, target: str) -> float:
        """Return what a finished run has left for scoring its strategies in one other cell."""
        work = self.work
        start = _START_MARGIN * (self.scale(run) or 0) * work.start_transfers.get(target, 0)
        return start + max(0.0, self.left(run)) * work.transfers[target] / sum(work.transfers.values())


@dataclass(frozen=True)
class Budget:
    """How far one run goes. No step of the search reads it, so a longer run contains every shorter one."""

    settings: SearchSettings
    # The generations after which it selects.
    generations: tuple[int, ...]
    # A baseline selects its start at every budget.
    baseline: bool = False
    share: Share | None = None

    def wave(self, generations: int) -> int:
        """Return the last wave within a budget of generations."""
        return 0 if self.baseline else self.settings.waves(generations)

    @property
    def waves(self) -> int:
        return self.wave(max(self.generations, default=0))

    def reached(self, run: Run, finalists: Sequence[float] = ()) -> bool:
        """Whether the run has all its waves, or could not pay for its dearest one again and then select."""
        if run.wave >= self.waves or self.share is None:
            return run.wave >= self.waves
        of = self.share.limit.of
        dearest = max((of(wave.answerer) + of(wave.proposer) for wave in run.waves[1:]), default=0.0)
        return self.share.left(run) - self.share.reserve(run, finalists) <= dearest


def selections_usage(run: Run) -> Usage:
    """Return what a run has spent apart from its committed waves and its start."""
    if not run.selections:
        return Usage()
    if (last := [*run.selections.values()][-1]).usage is not None:
        return last.usage
    # Without a limit, calls that several scorings share were counted in each.
    settled, start = settled_hashes(run), {id(scoring) for scoring in _of_start(run)}
    scorings = [s for s in (*run.scorings.values(), *run.blind.values()) if id(s) not in start]
    usages = [s.usage for s in scorings if s.hash in settled] + [a.usage for a in run.ablations.values()]
    return sum(usages, Usage())


def settled_hashes(run: Run) -> set[str | None]:
    """Return the hashes of the start, and of the strategies that the run's selections have scored."""
    selected = (c for s in run.selections.values() for c in (run.selected(s), *run.finalists(s)))
    earlier = (run.leader_after(wave) for s in run.selections.values() for wave in earlier_waves(s.wave))
    return {candidate.hash for candidate in (*run.candidates[:1], *selected, *earlier)}


def rounded_up(limit: Limit, amount: float) -> Limit:
    """Return a limit in the same unit, with an amount that is raised to three significant digits."""
    digits = floor(log10(amount)) - 2
    return Limit(limit.unit, float(f"{ceil(amount / 10**digits)}e{digits}"))


def _of_start(run: Run) -> list[Scoring]:
    start = run.waves[0].candidates[0].hash if run.waves else None
    return [scoring for scoring in (*run.scorings.values(), *run.blind.values()) if scoring.hash == start]


def _multiple(run: Run, hash_: str) -> float:
    """Return a selected strategy's tokens on the test part, as a multiple of the start's."""
    own, start = (run.scorings[each or "", "test", "balanced"] for each in (hash_, run.candidates[0].hash))
    return own.usage.tokens / max(1, start.usage.tokens)
