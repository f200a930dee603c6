"""The results of a grid: each cell's, their comparisons, and the transfers between them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

from evolve.records.plan import GridCell, StoredPlan
from evolve.report.combined.headline import pool_gains
from evolve.report.contrasts import StudyContrast, contrasts_between, contrasts_within
from evolve.report.folds import FoldResults
from evolve.report.grid.transfers import TransferResult, transfer_results
from evolve.report.primary import find_primary
from evolve.report.results import Results
from evolve.stats.contrast import Family


class GridResults:
    """What a grid has found so far. `cells` has each cell's results, over all its folds if there are any.

    The p-values of `contrasts`, `transfers` and `pooled` are corrected as one family of `tests`.
    """

    def __init__(self, grid: StoredPlan, budget: int | None = None) -> None:
        self.grid, self.record, self.simulated = grid, grid.record, grid.simulated
        self.labels, self.cells = _labels(grid), cell_results(grid, budget)
        contrasts = [contrast for study in self.cells.values() for contrast in contrasts_within(study)]
        for a, b in combinations(self.cells, 2):
            if (a.data, a.split) == (b.data, b.split):
                contrasts += contrasts_between(self.cells[a], self.cells[b])
        transfers = transfer_results(grid, self.cells)
        self.primary = find_primary(grid.path, {cell.name: study for cell, study in self.cells.items()})
        contrasts = self.primary.joined(contrasts) if self.primary else contrasts
        pooled = pool_gains(list(self.cells.values()))
        family = Family(
            [*contrasts, *(t.gain for t in transfers if t.gain), *([pooled.contrast] if pooled else [])]
        )
        self.tests = family.size
        self.contrasts = [family.corrected(contrast) for contrast in contrasts]
        self.transfers = [replace(t, gain=family.corrected(t.gain)) if t.gain else t for t in transfers]
        self.pooled = pooled.corrected(family) if pooled else None

    def within(self, cell: GridCell) -> list[StudyContrast]:
        """Return the comparisons of rules, of budgets and with the start in one cell."""
        return [c for c in self.contrasts if c.question != "study" and c.a.study is self.cells[cell]]

    def scoped(self, contrasts: Sequence[StudyContrast]) -> list[StudyContrast]:
        """Return comparisons whose labels name their cell, if there are several cells."""
        several = len(self.cells) > 1
        return [
            replace(c, scope=c.a.study.name) if several and c.a.study is c.b.study else c for c in contrasts
        ]

    def transfers_to(self, *, test_only: bool) -> list[TransferResult]:
        """Return the results on test-only data, or those in the cells that are searched."""
        return [t for t in self.transfers if (t.target in self.record.test_only) == test_only]


def cell_results(grid: StoredPlan, budget: int | None = None) -> dict[GridCell, Results]:
    """Return each cell's results, over all its folds if there are any."""
    cells: dict[GridCell, Results] = {}
    for cell, label in _labels(grid).items():
        studies = [study for each, study in grid.studies.items() if each.whole == cell]
        if studies:
            cells[cell] = (
                FoldResults(studies, label, budget)
                if grid.record.folds
                else Results(studies[0], label, budget)
            )
    return cells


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
