"""Submitting a study to Slurm: an array job for its runs, followed by a job for its report."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from evolve.errors import EvolveError, InputError, RunError
from evolve.files.atomic import write_atomic
from evolve.records.folder import Folder
from evolve.records.plan import is_grid, open_plan
from evolve.render.text import listing
from evolve.slurm import commands as slurm
from evolve.slurm.jobs import grid_shares
from evolve.slurm.logs import logs_folder
from evolve.slurm.scripts import job_names, report_script, task_script, transfer_script
from evolve.slurm.snapshot import snapshot, snapshot_file
from evolve.study.fetch import fetch_study
from evolve.study.grid.prepare import PreparedGrid, freeze_grid, preflight_grid, prepare_grid
from evolve.study.grid.run import grid_runs
from evolve.study.grid.settings import GridFile, load_plan
from evolve.study.machine import require_machine
from evolve.study.pins import pinned
from evolve.study.preflight import preflight
from evolve.study.prepare import Prepared, freeze, prepare
from evolve.study.settings import StudyFile, StudySource
from evolve.study.status import study_status
from evolve.study.workload import stored_runs


@dataclass(frozen=True)
class Launch:
    """The tasks, scripts and job ids of a study that was submitted, or would be in a dry run."""

    # The runs of each array task that has work left.
    tasks: dict[int, list[str]]
    # None if every run is finished.
    task_script: str | None
    report_script: str
    logs: Path
    # Slurm's ids. None in a dry run.
    array_job: str | None = None
    report_job: str | None = None
    # For a grid: the array job between those two, which scores each cell's selections in the others.
    transfer_script: str | None = None
    transfer_job: str | None = None


def launch_study(study: StudySource | GridFile, out: str | Path, *, dry_run: bool = False) -> Launch:
    """Queue a study's unfinished runs on Slurm, and after them its report. Later edits change no queued job.

    With `dry_run`, check the inputs and return the scripts, but write and submit nothing.
    """
    loaded, out = load_plan(study), Path(out).resolve()
    if "\\" in str(out):
        raise InputError(f"Slurm cannot write logs under {out}. Choose an --out with no backslash.")
    if not dry_run:
        _require_idle(out)
    if isinstance(loaded, GridFile):
        return _launch_grid(loaded, out, dry_run)
    # A new study is checked before its data is downloaded. One that has begun may need no model at all.
    if not (begun := Folder(out).begun) and not dry_run:
        require_machine(pinned(loaded, out), queued=True)
    prepared = prepare(pinned(loaded, out), out)
    preflight(prepared)
    launch, snapshot_text = _plan(prepared), snapshot(prepared.study, out)
    if dry_run:
        return launch
    if begun and launch.tasks:
        require_machine(prepared.study, queued=True)
    # Downloading comes after the checks, so that a mistake in the study file is not found an hour later.
    if loaded.settings.slurm.offline and launch.tasks and fetch_study(loaded).downloads:
        prepared = prepare(pinned(loaded, out), out)
        snapshot_text = snapshot(prepared.study, out)
    freeze(prepared)
    return _queue(launch, out, snapshot_text, [out])


def _launch_grid(plan: GridFile, out: Path, dry_run: bool) -> Launch:
    if (new := not is_grid(out)) and not dry_run:
        require_machine(plan.changed(lambda _, study: pinned(study)), queued=True)
    grid = prepare_grid(plan, out)
    preflight_grid(grid)
    (launch, answering), snapshot_text = _plan_grid(grid), snapshot(grid.plan, out)
    if dry_run:
        return launch
    for study in () if new else answering:
        require_machine(study, queued=True)
    if plan.first.settings.slurm.offline and answering and fetch_study(plan).downloads:
        grid = prepare_grid(plan, out)
        snapshot_text = snapshot(grid.plan, out)
    freeze_grid(grid)
    return _queue(launch, out, snapshot_text, [out, *(cell.folder(out).path for cell in plan.every)])


def _queue(launch: Launch, out: Path, snapshot_text: str, folders: list[Path]) -> Launch:
    """Submit the jobs. A subfolder `slurm` in each of `folders` binds it to its settings from now on."""
    new = [folder / "slurm" for folder in folders if not (folder / "slurm").exists()]
    for folder in (*new, launch.logs):
        folder.mkdir(parents=True, exist_ok=True)
    write_atomic(snapshot_file(out), snapshot_text)
    try:
        return _submit(launch)
    except EvolveError:
        # Nothing is queued, so the study file may still be corrected.
        for folder in new:
            shutil.rmtree(folder, ignore_errors=True)
        raise


def _require_idle(out: Path) -> None:
    """Raise RunError if the study is already queued or running."""
    if jobs := " ".join(slurm.queued(job_names(out))):
        raise RunError(
            f"The study in {out} is already queued or running, so nothing was submitted. "
            f"Follow it with `evolve status`, or `scancel {jobs}` and launch again."
        )
    if (Folder(out).record_file.exists() or is_grid(out)) and (hosts := study_status(out).hosts):
        raise RunError(f"The study in {out} is running on {listing(hosts)}. Wait for it, or stop it.")


def _plan(prepared: Prepared) -> Launch:
    """Divide the runs among array tasks, and write the scripts for the tasks that have work left."""
    study, folder = prepared.study, prepared.folder
    runs, budgets = study.runs, set(study.settings.budgets)
    count = -(-len(runs) // study.settings.slurm.runs_per_task)
    # The status counts a run with a damaged journal as unfinished, so its task is queued and repairs it.
    stored = study_status(folder.path).runs if prepared.bound else []
    finished = {(run.strategy, run.seed) for run in stored if budgets <= set(run.budgets)}
    tasks: dict[int, list[str]] = {}
    for index in range(count):
        for strategy, seed in runs[index * len(runs) // count : (index + 1) * len(runs) // count]:
            if (strategy, seed) not in finished:
                tasks.setdefault(index, []).append(f"{strategy}/seed-{seed}")
    array = task_script([study], folder.path, list(tasks), count) if tasks else None
    return Launch(tasks, array, report_script(study, folder.path), logs_folder(folder.path))


def _plan_grid(grid: PreparedGrid) -> tuple[Launch, list[StudyFile]]:
    """Return a grid's tasks and scripts, and a study for each answerer that has work left."""
    plan, out = grid.plan, grid.path
    runs, per_task = grid_runs(grid, plan.answerers[0]), plan.first.settings.slurm.runs_per_task
    count = -(-len(runs) // per_task) * len(plan.answerers)
    left = {
        (cell, run.config.strategy, run.config.seed)
        for cell, study in grid.studies.items()
        for run in stored_runs(study)
        if not run.finished
    }
    shares = enumerate([run for run in share if run in left] for share in grid_shares(grid, count))
    tasks = {i: [f"{cell.name}/{name}/seed-{seed}" for cell, name, seed in own] for i, own in shares if own}
    searching, transferring = {cell.answerer for cell, _, _ in left}, _transferring(grid, bool(left))
    studies = {cell.answerer: study for cell, study in plan.studies.items()}
    launch = Launch(tasks, None, report_script(plan.first, out), logs_folder(out))
    if tasks:
        script = task_script([studies[name] for name in searching], out, list(tasks), count)
        launch = replace(launch, task_script=script)
    if transferring:
        numbers = sorted(map(plan.answerers.index, transferring))
        script = transfer_script([studies[name] for name in transferring], out, numbers)
        launch = replace(launch, transfer_script=script)
    return launch, [study for name, study in studies.items() if name in searching | transferring]


def _transferring(grid: PreparedGrid, searching: bool) -> set[str]:
    """Return the answerers that may have strategies from other cells to score."""
    targets = [cell for cell in grid.plan.every if grid.record.sources(cell)]
    if not searching and is_grid(grid.path):
        stored = open_plan(grid.path)
        # A change of the grid or of its budgets is not yet in the records, and may ask for any transfer.
        if stored.record == grid.record and all(
            stored.studies[cell].record.budgets == study.record.budgets
            for cell, study in grid.studies.items()
        ):
            targets = [cell for cell in targets if stored.transfers_left(cell, retry=True)]
    return {cell.answerer for cell in targets}


def _submit(launch: Launch) -> Launch:
    """Submit every job, each to start when the one before has ended, or none. Return their ids."""
    queued: list[str] = []

    def submit(script: str | None, log_name: str) -> str | None:
        if script is None:
            return None
        after = [f"--dependency=afterany:{queued[-1]}"] if queued else []
        queued.append(slurm.submit(script, launch.logs, log_name, *after))
        return queued[-1]

    array, which = submit(launch.task_script, "task-%A-%a.log"), "the transfers' job"
    try:
        transfers = submit(launch.transfer_script, "transfers-%A-%a.log")
        which = "the report job (`slurm.report_options`)"
        report = submit(launch.report_script, "report-%j.log")
    except EvolveError as error:
        # The last job first, since cancelling an earlier one would start it.
        for job in reversed(queued):
            slurm.cancel(job)
        raise type(error)(f"{error} This was {which}; nothing is queued.") from None
    return replace(launch, array_job=array, report_job=report, transfer_job=transfers)
