"""The work of the queued jobs."""

from pathlib import Path

from evolve.config.yaml import read_yaml
from evolve.errors import InputError, RunError
from evolve.progress import Watcher
from evolve.records.plan import read_plan
from evolve.slurm.logs import logs_folder
from evolve.slurm.snapshot import snapshot_file
from evolve.study.keys import StudySettings
from evolve.study.limit.account import CellRun, open_account
from evolve.study.limit.tasks import task_account
from evolve.study.plan import load_plan
from evolve.study.prepare_plan import PreparedPlan, prepare_plan
from evolve.study.revision import other_revision
from evolve.study.run import StudyResult, finish_study, raise_failures
from evolve.study.runner import Runner, answerer_runs
from evolve.study.status import Status, study_status


def run_task(out: Path, index: int, count: int, progress: Watcher | None = None) -> None:
    """Run the share of the study's runs that belongs to array task `index` of `count`."""
    shares = task_shares(prepared := _prepared(out), count)
    if not 0 <= index < len(shares):
        raise InputError(f"There is no task {index} of {count}. Tasks are counted from 0.")
    runner = Runner(prepared, task_account(prepared, shares[index]), progress)
    runner.visit(shares[index][0][0].answerer, shares[index], transfers=False)
    raise_failures(runner.failures, out)


def task_shares(prepared: PreparedPlan, count: int) -> list[list[CellRun]]:
    """Divide the runs among `count` tasks, as many for each answerer, so that a task starts only one."""
    each = count // len(prepared.plan.answerers)
    by_answerer = (run_groups(prepared, answerer) for answerer in prepared.plan.answerers)
    return [
        [run for group in groups[i * len(groups) // each : (i + 1) * len(groups) // each] for run in group]
        for groups in by_answerer
        for i in range(each)
    ]


def run_groups(prepared: PreparedPlan, answerer: str) -> list[list[CellRun]]:
    """Return an answerer's searches. A cell's baselines go with its first, whose calls they share."""
    runs, baselines = answerer_runs(prepared, answerer), prepared.plan.first.baselines
    groups = [[run] for run in runs if run[1] not in baselines]
    firsts = {group[0][0]: group for group in reversed(groups)}
    for run in (run for run in runs if run[1] in baselines):
        firsts[run[0]].append(run)
    return groups


def run_transfers(out: Path, index: int, progress: Watcher | None = None) -> None:
    """Score, with the answerer number `index`, the strategies that its cells lack from the others."""
    prepared = _prepared(out)
    Runner(prepared, open_account(prepared), progress).visit(
        prepared.plan.answerers[index], [], transfers=True
    )


def _prepared(out: Path) -> PreparedPlan:
    prepared = prepare_plan(load_plan(snapshot_file(out)), out)
    # The command that continues it cannot be given here: the snapshot lacks the study file's `slurm`.
    if other_revision(prepared):
        raise InputError(
            f"The study in {out} was queued by a release with another revision of the search. "
            "Repeat the `evolve launch` command, which says how to continue it."
        )
    return prepared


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
    dropped = read_plan(out).dropped
    return status.transfers_left == 0 and all(
        run.state == "done" or budgets <= set(run.budgets)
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
