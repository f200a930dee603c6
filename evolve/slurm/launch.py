"""Submitting a study to Slurm: an array job for its runs, followed by a job for its report."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from evolve.errors import EvolveError, InputError, RunError
from evolve.files.atomic import write_atomic
from evolve.records.call_count import awaits_check
from evolve.records.plan import study_folders
from evolve.render.text import listing
from evolve.slurm import commands as slurm
from evolve.slurm.jobs import run_groups, task_shares
from evolve.slurm.logs import logs_folder
from evolve.slurm.scripts import job_names, report_script, task_script, transfer_script
from evolve.slurm.snapshot import snapshot, snapshot_file
from evolve.study.checks.machine import require_machine
from evolve.study.fetch import fetch_study
from evolve.study.limit.account import require_enough
from evolve.study.limit.tasks import store_parts
from evolve.study.plan import PlanSource, load_plan
from evolve.study.prepare_plan import PreparedPlan, freeze_plan, preflight_plan, prepare_plan
from evolve.study.restore import restore_records
from evolve.study.revision import is_closed
from evolve.study.run import check_machine_if_new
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


def launch_study(
    study: PlanSource, out: str | Path, *, dry_run: bool = False, reuse: str | Path | None = None
) -> Launch:
    """Queue a study's unfinished runs on Slurm, and after them its report. Later edits change no queued job.

    With `dry_run`, check the inputs and return the scripts, but write and submit nothing. `reuse` is as for
    `run_study`.
    """
    plan, out = load_plan(study), Path(out).resolve()
    if "\\" in str(out):
        raise InputError(f"Slurm cannot write logs under {out}. Choose an --out with no backslash.")
    if not dry_run:
        _require_idle(out)
        restore_records(plan, out)
    checked = set() if dry_run else check_machine_if_new(plan, out, queued=True)
    prepared = prepare_plan(plan, out, reuse)
    preflight_plan(prepared)
    (launch, answerers), snapshot_text = _jobs(prepared), snapshot(prepared.plan, out)
    if dry_run:
        return launch
    for answerer in sorted(answerers - checked):
        require_machine(prepared.plan.of_answerer(answerer), queued=True)
    # Downloading comes after the checks, so that a mistake in the study file is not found an hour later.
    if plan.first.settings.slurm.offline and answerers and fetch_study(plan).downloads:
        prepared = prepare_plan(plan, out, reuse)
        snapshot_text = snapshot(prepared.plan, out)
    freeze_plan(prepared)
    store_parts(prepared)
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
    if any(f.record_file.exists() for f in study_folders(out).values()) and (
        hosts := study_status(out).hosts
    ):
        raise RunError(f"The study in {out} is running on {listing(hosts)}. Wait for it, or stop it.")


def _jobs(prepared: PreparedPlan) -> tuple[Launch, set[str]]:
    """Return the tasks and scripts for the work that is left, and the answerers that it needs."""
    plan, out = prepared.plan, prepared.path
    launch = Launch({}, None, report_script(plan.first, out), logs_folder(out))
    if is_closed(prepared, "launch"):
        return launch, set()
    require_enough(prepared)
    runs, per_task = run_groups(prepared, plan.answerers[0]), plan.first.settings.slurm.runs_per_task
    count = -(-len(runs) // per_task) * len(plan.answerers)
    # A run with a damaged journal counts as unfinished, so its task is queued and repairs it.
    left = {
        (cell, run.config.strategy, run.config.seed)
        for cell, study in prepared.studies.items()
        for run in stored_runs(study)
        if not run.finished or awaits_check(study.folder.run_dir(run.config.strategy, run.config.seed))
    }
    shares = enumerate([run for run in share if run in left] for share in task_shares(prepared, count))
    tasks = {i: [cell.label(f"{name}/seed-{seed}") for cell, name, seed in own] for i, own in shares if own}
    targets = filter(prepared.record.sources, plan.every) if left else prepared.transfer_targets(retry=True)
    searching, transferring = {cell.answerer for cell, _, _ in left}, {cell.answerer for cell in targets}
    studies = {cell.answerer: study for cell, study in plan.studies.items()}
    if tasks:
        script = task_script([studies[name] for name in searching], out, list(tasks), count)
        launch = replace(launch, tasks=tasks, task_script=script)
    if transferring:
        numbers = sorted(map(plan.answerers.index, transferring))
        script = transfer_script([studies[name] for name in transferring], out, numbers)
        launch = replace(launch, transfer_script=script)
    return launch, searching | transferring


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
