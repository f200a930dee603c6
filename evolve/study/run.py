"""`run_study`: a study from its file to its report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from evolve.concurrency import run_blocking
from evolve.errors import InputError, RunError
from evolve.progress import Watcher
from evolve.records.folder import Folder, open_study
from evolve.records.lease import leased, study_lock
from evolve.records.plan import is_grid, open_plan, study_folders
from evolve.report.summary import summary_text
from evolve.serving.placement import required_servers
from evolve.study.context import open_runs
from evolve.study.execute import execute_runs
from evolve.study.grid.prepare import freeze_grid, preflight_grid, prepare_grid
from evolve.study.grid.run import GridRunner, require_not_running
from evolve.study.grid.settings import GridFile, load_plan
from evolve.study.images import image_store, items_in_order_of_need
from evolve.study.machine import require_machine
from evolve.study.pins import pinned
from evolve.study.preflight import preflight
from evolve.study.prepare import freeze, prepare
from evolve.study.repair import check_logs
from evolve.study.results import ResultRow, plan_rows, write_results
from evolve.study.run_config import run_config
from evolve.study.serve import serving
from evolve.study.settings import StudyFile, StudySource


@dataclass(frozen=True)
class StudyResult:
    """A finished study: the rows of `results.json`, and what its report says."""

    runs: list[ResultRow]
    simulated: bool
    # The report's page, opening sentences, main table and warnings.
    report: Path
    answers: tuple[str, ...]
    table: str
    warnings: tuple[str, ...]


def run_study(
    study: StudySource | GridFile,
    out: str | Path,
    *,
    max_calls: int | None = None,
    progress: Watcher | None = None,
) -> StudyResult:
    """Run a study file into the folder `out`, or resume or extend what is there, and write its report.

    `study` is the file's path, or its keys as a dict, whose paths then start at the working directory.
    vLLM is started, and stopped again, for each model that has `serve` and no `url`.
    `max_calls` stops the study, with a RunError, after that many new answerer calls.
    """
    plan = load_plan(study).capped(max_calls)
    if isinstance(plan, GridFile):
        search_grid(plan, out, progress=progress)
    else:
        search_study(pinned(plan, out), out, progress=progress)
    return finish_study(out)


def search_grid(plan: GridFile, out: str | Path, *, progress: Watcher | None = None) -> None:
    """Bring every run of a grid to its last budget, and score the selections in the other cells."""
    # As a study is, a new grid is checked before its data is downloaded.
    if new := not is_grid(out):
        require_machine(plan.changed(lambda _, study: pinned(study)))
    grid = prepare_grid(plan, out)
    preflight_grid(grid)
    require_not_running(grid)
    runner = GridRunner(grid, progress, runnable=set(plan.answerers) if new else set())
    with leased(grid.path):
        freeze_grid(grid)
        runner.run_all()
    raise_failures(runner.failures, out)


def raise_failures(failures: Sequence[str], out: str | Path) -> None:
    """Raise a RunError if any run ended early, having written the results of the others."""
    if not failures:
        return
    others = f" {len(failures) - 1} more runs ended the same way." if len(failures) > 1 else ""
    if any(run.selections for folder in study_folders(out).values() for run in open_study(folder.path).runs):
        write_results(open_plan(out))
        others += " What did finish is in results.json, and `evolve report` reports on it."
    raise RunError(min(failures) + others)


def search_study(
    study: StudyFile, out: str | Path, *, shard: tuple[int, int] = (0, 1), progress: Watcher | None = None
) -> None:
    """Bring a study's runs to their last budget. With `shard` (i, n), only the i-th of n shares of them."""
    # A new study is checked before its data is downloaded. One that has begun may need no model at all.
    if not (begun := Folder(Path(out)).begun):
        require_machine(study)
    prepared = prepare(study, out)
    preflight(prepared)
    index, count = shard
    if not 0 <= index < count:
        raise InputError(f"There is no shard {index} of {count}. Shards are counted from 0.")
    budgets = study.settings.budgets
    configs = [run_config(prepared.record, *run, budgets) for run in study.shard(index, count)]
    with open_runs(prepared.folder, configs) as runs:
        freeze(prepared)
        check_logs(prepared.folder, runs)
        if any(not run.finished or run.log.damaged for run in runs):
            if begun:
                require_machine(study)
            images = image_store(prepared)
            # Images are prepared while any server loads its model.
            with (
                images.preparing(items_in_order_of_need(prepared)),
                serving(
                    study, required_servers(study.models), version_1=prepared.record.version == 1
                ) as served,
            ):
                run_blocking(execute_runs(prepared, served, runs, images, progress))
    raise_failures([run.failure for run in runs if run.failure], out)


def finish_study(out: str | Path) -> StudyResult:
    """Write `results.json` and the report from the stored records. No model is needed."""
    # Imported here because matplotlib is slow to load, and Slurm's search tasks never need it.
    from evolve.report.write import write_report

    plan = open_plan(out)
    with study_lock(Folder(plan.path)):
        write_results(plan)
        report = write_report(plan)
    table = summary_text(plan)
    return StudyResult(plan_rows(plan), plan.simulated, report.path, report.answers, table, report.warnings)
