"""The work of the queued jobs."""

from pathlib import Path

from evolve.config.yaml import read_yaml
from evolve.errors import InputError, RunError
from evolve.progress import Watcher
from evolve.records.plan import is_grid, read_plan
from evolve.slurm.logs import logs_folder
from evolve.slurm.snapshot import snapshot_file
from evolve.study.grid.prepare import PreparedGrid, prepare_grid
from evolve.study.grid.run import GridRun, GridRunner, grid_runs
from evolve.study.grid.settings import GridFile, load_plan
from evolve.study.keys import StudySettings
from evolve.study.run import StudyResult, finish_study, raise_failures, search_study
from evolve.study.settings import StudyFile
from evolve.study.status import Status, study_status


def run_task(out: Path, index: int, count: int, progress: Watcher | None = None) -> None:
    """Run the share of the study's runs that belongs to array task `index` of `count`."""
    plan = load_plan(snapshot_file(out))
    if isinstance(plan, StudyFile):
        return search_study(plan, out, shard=(index, count), progress=progress)
    runner = GridRunner(prepare_grid(plan, out), progress)
    runs = grid_shares(runner.grid, count)[index]
    runner.visit(runs[0][0].answerer, runs, transfers=False)
    return raise_failures(runner.failures, out)


def grid_shares(grid: PreparedGrid, count: int) -> list[list[GridRun]]:
    """Divide a grid's runs among `count` tasks, as many for each answerer, so that a task starts only one."""
    each = count // len(grid.plan.answerers)
    by_answerer = (grid_runs(grid, answerer) for answerer in grid.plan.answerers)
    return [
        runs[i * len(runs) // each : (i + 1) * len(runs) // each] for runs in by_answerer for i in range(each)
    ]


def run_transfers(out: Path, index: int, progress: Watcher | None = None) -> None:
    """Score, with the grid's answerer number `index`, the strategies that its cells lack from the others."""
    plan = load_plan(snapshot_file(out))
    if not isinstance(plan, GridFile):
        raise InputError(f"{out} holds no grid, so it has no transfers.")
    GridRunner(prepare_grid(plan, out), progress).visit(plan.answerers[index], [], transfers=True)


def _launched_is_done(out: Path, status: Status) -> bool:
    """Whether the launched runs are finished. The folder may hold others that the study file has dropped."""
    if not snapshot_file(out).exists():
        return False
    # Not `load_plan`, which would run the study's files of rules.
    keys = read_yaml(snapshot_file(out))
    names = {entry["name"] for entry in keys["strategies"]}
    seeds, budgets = (
        set(map(int, keys.get(key) or StudySettings.model_fields[key].default))
        for key in ("seeds", "budgets")
    )
    dropped = read_plan(out).dropped if is_grid(out) else ()
    return status.transfers_left == 0 and all(
        budgets <= set(run.budgets)
        for run in status.runs
        if run.strategy in names and run.seed in seeds and run.cell not in dropped
    )


def run_report(out: Path) -> StudyResult:
    """Write the report on the finished runs, and raise RunError if some are unfinished."""
    status = study_status(out)
    if status.done or _launched_is_done(out, status):
        result = finish_study(out)
        # The snapshot holds this cluster's paths and addresses, which should not be shared with the results.
        snapshot_file(out).unlink(missing_ok=True)
        return result
    written = "There is nothing to report yet."
    if any(run.budgets for run in status.runs):
        written = f"{finish_study(out).report} covers what is finished."
    raise RunError(
        f"The study is unfinished.\n{status}\n{written} The tasks' logs are in {logs_folder(out)}. "
        "The same `evolve launch` resumes."
    )
