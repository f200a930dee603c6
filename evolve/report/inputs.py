"""Opens the folders that a report is about: studies, grids and evaluations."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path

from evolve.errors import InputError
from evolve.records.evaluation import (
    StoredEvaluation,
    holds_predictions,
    open_evaluation,
    require_results,
)
from evolve.records.plan import SINGLE, StoredPlan, open_plan
from evolve.report.grid.results import GridResults
from evolve.report.results import Results


@dataclass(frozen=True)
class ReportInputs:
    """The folders of one page by their kind, in the order given and under distinct names."""

    studies: list[Results] = field(default_factory=list)
    grids: dict[str, GridResults] = field(default_factory=dict)
    evaluations: list[StoredEvaluation] = field(default_factory=list)
    # Each cell of the grids, over all its folds, under a name that includes the grid's.
    cells: list[Results] = field(default_factory=list)

    @property
    def count(self) -> int:
        return len(self.studies) + len(self.grids) + len(self.evaluations)

    @property
    def searched(self) -> list[Results]:
        """The studies and the cells."""
        return [*self.studies, *self.cells]

    @property
    def simulated(self) -> list[str]:
        """The names of the results in which a simulator answered."""
        every: list[Results | StoredEvaluation] = [*self.searched, *self.evaluations]
        return [each.name for each in every if each.record.simulated]

    def add(self, stored: StoredPlan | StoredEvaluation, name: str, budget: int | None) -> None:
        """Add a folder. With a `budget`, a study is reported as it stood at that budget."""
        if isinstance(stored, StoredEvaluation):
            self.evaluations.append(replace(stored, name=name))
        elif stored.is_grid:
            grid = self.grids[name] = GridResults(stored, budget)
            for cell in map(copy, grid.cells.values()):
                cell.name = f"{name}: {cell.name}" if len(grid.cells) > 1 else name
                self.cells.append(cell)
        else:
            self.studies.append(Results(stored.studies[SINGLE], name, budget))


def open_inputs(paths: Sequence[Path], budget: int | None) -> ReportInputs:
    if not paths:
        raise InputError("No study was given. Give the folder that you passed as `--out` to `evolve run`.")
    resolved = [path.resolve() for path in paths]
    for path, absolute in zip(paths, resolved, strict=True):
        if resolved.count(absolute) > 1:
            raise InputError(f"{path} is given twice. Give each folder once.")
    opened, inputs = [_open(path) for path in paths], ReportInputs()
    for stored, name in zip(opened, _names(opened, resolved), strict=True):
        inputs.add(stored, name, budget)
    if budget is not None and not inputs.searched:
        raise InputError(
            "--budget chooses among a study's budgets, and an evaluation has none. Leave it out."
        )
    return inputs


def _open(path: Path) -> StoredPlan | StoredEvaluation:
    require_results(path)
    return open_evaluation(path) if holds_predictions(path) else open_plan(path)


def _names(opened: Sequence[StoredPlan | StoredEvaluation], paths: Sequence[Path]) -> list[str]:
    """Return the first distinct names: the recorded ones, the folders', with their parents', or numbered."""
    recorded = [stored.name for stored in opened]
    # After `evolve init NAME`, every study is called `study` and its folder is NAME/out.
    for names in recorded, [path.name for path in paths], ["/".join(path.parts[-2:]) for path in paths]:
        if len(set(names)) == len(names):
            return names
    return [f"{path.name} {number}" for number, path in enumerate(paths, start=1)]
