"""How the strategies that one cell selected did in another, on the items that its searches never met."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from evolve.records.events import Positions, Scoring
from evolve.records.folder import ItemRecord
from evolve.records.overlap import Overlap, searched_overlap
from evolve.records.plan import GridCell, StoredPlan
from evolve.report.contrasts import ALPHA, NO_CHANGE, SeedScores, difference
from evolve.report.folds import by_fold
from evolve.report.results import Results, RunResult
from evolve.stats.estimate import Estimate
from evolve.stats.paired import paired

_OTHER_BUDGET = (
    "Selections are scored in other cells only at the largest budget. To score them at this one, lower the "
    "study file's `budgets` and repeat the `evolve run` command."
)


@dataclass(frozen=True)
class TransferResult:
    """One start's selections from a source cell, against that start, on a target cell's test items."""

    source: GridCell
    target: GridCell
    strategy: str
    budget: int
    # The test items that the source's searches never met, and the number of the others by what they share.
    items: int
    left_out: dict[Overlap, int]
    seeds: int = 0
    # Accuracies on the items that are not left out. `own_test` is that of the target's own selections.
    test: float | None = None
    start_test: float | None = None
    own_test: float | None = None
    gain: Estimate | None = None
    gain_balanced: Estimate | None = None
    # With the items that are left out, if there are any. It is biased, and supports no claim.
    gain_with_overlap: Estimate | None = None
    # None where nothing is tested, as when every run kept its start.
    p: float | None = None
    holm: float | None = None
    # Why there are no figures, if there are none.
    obstacle: str | None = None

    @property
    def verdict(self) -> str:
        if self.gain is None:
            return "no result"
        if self.holm is None:
            return "unchanged"
        return "unresolved" if self.holm >= ALPHA else "gain" if self.gain.value > 0 else "loss"


@dataclass
class _Target:
    """The test items of a cell, or of its folds in order, and the scorings made on them."""

    grid: StoredPlan
    parts: list[GridCell]
    own: Results | None
    scorings: list[dict[tuple[str, Positions], Scoring]] = field(init=False)

    def __post_init__(self) -> None:
        self.scorings = [self.grid.transfer_folder(part).scorings() for part in self.parts]

    @cached_property
    def items(self) -> list[ItemRecord]:
        return sorted((i for part in self.parts for i in self.grid.test_items(part)), key=lambda i: i.id)

    @cached_property
    def obstacles(self) -> list[dict[str, str]]:
        return [self.grid.transfer_folder(part).obstacles() for part in self.parts]

    def part_for(self, fold: int) -> int:
        """Return the part on which a fold's strategies are scored. Test-only data has one for all."""
        return fold if len(self.parts) > 1 else 0

    def overlap(self, source: Results) -> dict[str, Overlap]:
        found: dict[str, Overlap] = {}
        for fold, study in enumerate(source.studies):
            tested = self.grid.test_items(self.parts[self.part_for(fold)])
            found = searched_overlap(study.items.values(), tested) | found
        return found

    def obstacle(self, result: RunResult) -> str | None:
        reasons = (
            self.obstacles[self.part_for(fold)].get(each or "")
            for start in (True, False)
            for fold, each in enumerate(result.hashes(start=start))
        )
        return next(filter(None, reasons), None)

    def scores(self, result: RunResult, positions: Positions, *, start: bool) -> list[float] | None:
        """Return each item's mean score over the folds that were scored on it, or None if one is missing."""
        right: dict[str, list[bool]] = {item.id: [] for item in self.items}
        for fold, each in enumerate(result.hashes(start=start)):
            if (scoring := self.scorings[self.part_for(fold)].get((each or "", positions))) is None:
                return None
            for outcome in scoring.outcomes:
                right[outcome.id].append(outcome.correct)
        return [sum(values) / len(values) for values in right.values()]

    def sides(self, result: RunResult) -> list[list[float]] | None:
        """Return the selection's and the start's scores, on the study's positions and on balanced ones."""
        both: tuple[Positions, ...] = result.positions, "balanced"
        rows = [self.scores(result, positions, start=start) for positions in both for start in (False, True)]
        return None if None in rows else [row for row in rows if row]


def transfer_results(grid: StoredPlan, cells: Mapping[GridCell, Results]) -> list[TransferResult]:
    """Return a result for each source, target and start, at the largest budget. `holm` is not yet set."""
    results = []
    for whole in dict.fromkeys(target.whole for target in grid.targets):
        parts = [target for target in grid.targets if target.whole == whole]
        target = _Target(grid, parts, cells.get(whole))
        for source in dict.fromkeys(source.whole for source in grid.record.sources(parts[0])):
            study, overlap = cells[source], target.overlap(cells[source])
            unseen = np.array([item.id not in overlap for item in target.items])
            dropped = {source, whole} & {cell.whole for cell in grid.record.dropped}
            for strategy in study.record.strategies:
                left_out = dict(Counter(overlap.values()))
                empty = TransferResult(
                    source, whole, strategy, max(study.budgets), int(unseen.sum()), left_out
                )
                runs = study.at(strategy, empty.budget)
                result = _measured(empty, runs, target, unseen)
                # Only the seeds whose selection lasted to the largest budget are scored: no fair sample.
                if study.left_out and result.seeds < len(runs):
                    result = replace(empty, obstacle=_OTHER_BUDGET)
                if result.seeds or not dropped:
                    results.append(result)
    order = list(cells)
    return sorted(results, key=lambda result: order.index(result.source))


def _measured(
    empty: TransferResult, results: Sequence[RunResult], target: _Target, unseen: NDArray[np.bool_]
) -> TransferResult:
    # Leaving out only the seeds that cannot run here would flatter the others.
    if obstacle := next(filter(None, map(target.obstacle, results)), None):
        return replace(empty, obstacle=obstacle)
    scored = {result: sides for result in results if (sides := target.sides(result))}
    if not scored:
        return replace(empty, obstacle="It is not scored yet.")
    selected, start, balanced, balanced_start = np.array(list(scored.values())).swapaxes(0, 1)
    groups = np.array([item.group for item in target.items])
    changed = any(fold.selection.generation for result in scored for fold in by_fold(result))

    def gain(a: SeedScores, b: SeedScores, kept: NDArray[np.bool_]) -> Estimate:
        return difference(a[:, kept], b[:, kept], groups[kept].tolist()) if changed else NO_CHANGE

    with_overlap = None if unseen.all() else gain(selected, start, np.ones_like(unseen))
    result = replace(empty, seeds=len(scored), gain_with_overlap=with_overlap)
    if not unseen.any():
        return replace(result, obstacle="The search met every one of these items, or its group or an image.")
    own = target.own.at(empty.strategy, empty.budget) if target.own else []
    return replace(
        result,
        test=float(selected[:, unseen].mean()),
        start_test=float(start[:, unseen].mean()),
        own_test=float(target.own.scores(own, "test")[:, unseen].mean()) if target.own and own else None,
        gain=gain(selected, start, unseen),
        gain_balanced=gain(balanced, balanced_start, unseen),
        p=paired(selected[:, unseen], start[:, unseen], groups[unseen].tolist()).p if changed else None,
    )
