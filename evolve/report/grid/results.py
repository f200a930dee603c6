"""The results of a grid: each cell's, their comparisons, and the transfers between them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from evolve.records.plan import GridCell, StoredPlan
from evolve.report.combined.headline import pool_gains
from evolve.report.contrasts import (
    NO_CHANGE,
    Contrast,
    contrasts_between,
    contrasts_within,
    corrected,
    difference,
)
from evolve.report.folds import FoldResults
from evolve.report.grid.transfers import TransferResult, transfer_results
from evolve.report.primary import find_primary
from evolve.report.results import Results, RunResult
from evolve.stats.estimate import Estimate


class GridResults:
    """What a grid has found so far. `cells` has each cell's results, over all its folds if there are any.

    The p-values of `contrasts`, `transfers` and `pooled` are Holm-corrected as one family.
    """

    def __init__(self, grid: StoredPlan, budget: int | None = None) -> None:
        self.grid, self.record, self.simulated = grid, grid.record, grid.simulated
        self.labels = _labels(grid)
        self.cells: dict[GridCell, Results] = {}
        for cell in dict.fromkeys(cell.whole for cell in grid.record.cells):
            studies = [study for each, study in grid.studies.items() if each.whole == cell]
            label = self.labels[cell]
            self.cells[cell] = (
                FoldResults(studies, label, budget)
                if grid.record.folds
                else Results(studies[0], label, budget)
            )
        contrasts = [contrast for study in self.cells.values() for contrast in contrasts_within(study)]
        for a, b in combinations(self.cells, 2):
            if (a.data, a.split) == (b.data, b.split):
                contrasts += contrasts_between(self.cells[a], self.cells[b])
        transfers = transfer_results(grid, self.cells)
        self.primary = find_primary(grid.path, {cell.name: study for cell, study in self.cells.items()})
        self.pooled = pool_gains(list(self.cells.values()))
        others = [t.p for t in transfers if t.p is not None]
        others += [self.pooled.p] if self.pooled and not self.pooled.unchanged else []
        self.contrasts, adjusted = corrected(
            self.primary.joined(contrasts) if self.primary else contrasts, others
        )
        self.others_tested, holm = len(adjusted), iter(adjusted)
        self.transfers = [t if t.p is None else replace(t, holm=next(holm)) for t in transfers]
        self.pooled_holm = next(holm, 1.0)

    def within(self, cell: GridCell) -> list[Contrast]:
        """Return the comparisons of rules, of budgets and with the start in one cell."""
        return [c for c in self.contrasts if c.question != "study" and c.a.study is self.cells[cell]]

    def scoped(self, contrasts: Sequence[Contrast]) -> list[Contrast]:
        """Return comparisons whose labels name their cell, if there are several cells."""
        several = len(self.cells) > 1
        return [
            replace(c, scope=c.a.study.name) if several and c.a.study is c.b.study else c for c in contrasts
        ]

    def transfers_to(self, *, test_only: bool) -> list[TransferResult]:
        """Return the results on test-only data, or those in the cells that are searched."""
        return [t for t in self.transfers if (t.target in self.record.test_only) == test_only]


@dataclass(frozen=True)
class Gain:
    """The test accuracy of one start's selections at one budget, and their gain over the start."""

    seeds: int
    items: int
    test: float
    start_test: float
    gain: Estimate


def gain_of(study: Results, results: Sequence[RunResult]) -> Gain:
    selected, start = study.scores(results, "test"), study.scores(results, "test", start=True)
    changed = any(result.hashes() != result.hashes(start=True) for result in results)
    gain = difference(selected, start, study.groups("test")) if changed else NO_CHANGE
    return Gain(len(results), selected.shape[1], float(selected.mean()), float(start.mean()), gain)


def _labels(grid: StoredPlan) -> dict[GridCell, str]:
    """Return a short name for each cell, without the names that tell no cells apart."""
    searched = list(dict.fromkeys(cell.whole for cell in grid.record.cells))
    cells = [*searched, *grid.record.test_only]
    data, answerer = len({c.data for c in cells}) > 1, len({c.answerer for c in cells}) > 1
    split = len({(c.data, c.split) for c in searched}) > len({c.data for c in searched})
    return {
        c: " / ".join([c.data] * data + [c.answerer] * answerer + [c.split] * (split and c in searched))
        or grid.record.name
        for c in cells
    }
