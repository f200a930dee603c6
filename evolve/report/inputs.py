"""Opens the folders that a report is about: studies, grids and evaluations."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from pathlib import Path

from evolve.errors import InputError
from evolve.records.evaluation import StoredEvaluation, is_evaluation, open_evaluation
from evolve.records.folder import Folder, Study, open_study
from evolve.records.plan import StoredPlan, is_grid, open_plan
from evolve.report.evaluation import EvalResults
from evolve.report.grid.results import GridResults
from evolve.report.results import Results


@dataclass(frozen=True)
class ReportInputs:
    """The folders of one page by their kind, in the order given and under distinct names."""

    studies: list[Results] = field(default_factory=list)
    grids: dict[str, GridResults] = field(default_factory=dict)
    evaluations: list[EvalResults] = field(default_factory=list)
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
        every: list[Results | EvalResults] = [*self.searched, *self.evaluations]
        return [each.name for each in every if each.record.simulated]


def open_inputs(paths: Sequence[Path], budget: int | None) -> ReportInputs:
    """Open the folders. With a `budget`, each study is reported as it stood at that budget."""
    if not paths:
        raise InputError("No study was given. Give the folder that you passed as `--out` to `evolve run`.")
    resolved = [path.resolve() for path in paths]
    for path, absolute in zip(paths, resolved, strict=True):
        if resolved.count(absolute) > 1:
            raise InputError(f"{path} is given twice. Give each folder once.")
    opened, inputs = [_open(path) for path in paths], ReportInputs()
    for stored, name in zip(opened, _names(opened, resolved), strict=True):
        if isinstance(stored, StoredEvaluation):
            inputs.evaluations.append(EvalResults(stored, name))
        elif isinstance(stored, Study):
            inputs.studies.append(Results(stored, name, budget))
        else:
            grid = inputs.grids[name] = GridResults(stored, budget)
            for cell in map(copy, grid.cells.values()):
                cell.name = f"{name}: {cell.name}" if len(grid.cells) > 1 else name
                inputs.cells.append(cell)
    if budget is not None and not inputs.searched:
        raise InputError(
            "--budget chooses among a study's budgets, and an evaluation has none. Leave it out."
        )
    return inputs


def _open(path: Path) -> Study | StoredPlan | StoredEvaluation:
    if is_grid(path):
        return open_plan(path)
    if Folder(path).record_file.is_file():
        return open_study(path)
    if is_evaluation(path):
        return open_evaluation(path)
    unfinished = " If `eval` was stopped there, repeat it first." * (path / "calls.jsonl").is_file()
    raise InputError(
        f"{path} holds no study and no finished evaluation. Give the folder that was `--out` of "
        f"`evolve run` or `evolve eval`.{unfinished}"
    )


def _names(opened: Sequence[Study | StoredPlan | StoredEvaluation], paths: Sequence[Path]) -> list[str]:
    """Return the first distinct names: the recorded ones, the folders', with their parents', or numbered."""
    recorded = [
        path.name if isinstance(stored, StoredEvaluation) else stored.record.name
        for stored, path in zip(opened, paths, strict=True)
    ]
    # After `evolve init NAME`, every study is called `study` and its folder is NAME/out.
    for names in recorded, [path.name for path in paths], ["/".join(path.parts[-2:]) for path in paths]:
        if len(set(names)) == len(names):
            return names
    return [f"{path.name} {number}" for number, path in enumerate(paths, start=1)]
