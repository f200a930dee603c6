"""`run_study`: a study from its file to its report."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from evolve.errors import RunError
from evolve.progress import Watcher
from evolve.records.folder import Folder
from evolve.records.lease import leased, study_lock
from evolve.records.plan import open_plan, study_folders
from evolve.report.summary import objective_text, summary_text
from evolve.study.checks.machine import require_machine
from evolve.study.limit.account import require_enough
from evolve.study.pins import pinned
from evolve.study.plan import Plan, PlanSource, load_plan
from evolve.study.prepare_plan import freeze_plan, preflight_plan, prepare_plan
from evolve.study.restore import restore_records
from evolve.study.results import ResultRow, plan_rows, write_results
from evolve.study.revision import is_closed
from evolve.study.runner import Runner, require_not_running
from evolve.study.unlabelled import predict_advice


@dataclass(frozen=True)
class StudyResult:
    """A finished study: the rows of `results.json`, and what its report says."""

    runs: list[ResultRow]
    simulated: bool
    # The report's page, conclusions, main table and warnings.
    report: Path
    answers: tuple[str, ...]
    table: str
    warnings: tuple[str, ...]
    # Which objective the table has and why, and what the best constant answer scores.
    objective: str = ""
    # For partly labelled data: the command that answers the other rows, after a sentence.
    advice: tuple[str, ...] = ()
    # The first screen of the report, as lines of text.
    summary: tuple[str, ...] = ()


def run_study(
    study: PlanSource,
    out: str | Path,
    *,
    max_calls: int | None = None,
    progress: Watcher | None = None,
    reuse: str | Path | None = None,
) -> StudyResult:
    """Run a study file into the folder `out`, or resume or extend what is there, and write its report.

    `study` is the file's path, or its keys as a dict, whose paths then start at the working directory.
    vLLM is started, and stopped again, for each model that has `serve` and no `url`.
    `max_calls` stops the study, with a RunError, after that many new answerer calls. `reuse` is the folder of
    another study, whose split, logged replies and record of test uses a new study begins with.
    """
    plan = load_plan(study).capped(max_calls)
    search_study(plan, out, progress=progress, reuse=reuse)
    return replace(finish_study(out), advice=predict_advice(plan, Path(out)))


def search_study(
    study: PlanSource, out: str | Path, *, progress: Watcher | None = None, reuse: str | Path | None = None
) -> None:
    """Bring every run to its last budget or to the limit, and score the selections in any other cells."""
    plan = load_plan(study)
    restore_records(plan, Path(out))
    checked = check_machine_if_new(plan, out)
    prepared = prepare_plan(plan, out, reuse)
    preflight_plan(prepared)
    if is_closed(prepared, "run"):
        return freeze_plan(prepared)
    require_not_running(prepared)
    runner = Runner(prepared, require_enough(prepared), progress, runnable=checked)
    # A grid's runs are leased a cell at a time. This lease shows that it is at work between them.
    with leased(prepared.path) if plan.is_grid else nullcontext():
        freeze_plan(prepared)
        runner.run_all()
    return raise_failures(runner.failures, out)


def check_machine_if_new(plan: Plan, out: str | Path, *, queued: bool = False) -> set[str]:
    """Check a new study's models before its data is downloaded, and return the answerers that were checked.

    A study that has begun may need no model at all.
    """
    if any(folder.begun for folder in study_folders(out).values()):
        return set()
    require_machine(plan.changed(lambda _, study: pinned(study)), queued=queued)
    return set(plan.answerers)


def raise_failures(failures: Sequence[str], out: str | Path) -> None:
    """Raise a RunError if any run ended early, having written the results of the others."""
    if not failures:
        return
    others = f" {len(failures) - 1} more runs ended the same way." if len(failures) > 1 else ""
    if plan_rows(stored := open_plan(out)):
        write_results(stored)
        others += " What did finish is in results.json, and `evolve report` reports on it."
    raise RunError(min(failures) + others)


def finish_study(out: str | Path) -> StudyResult:
    """Write `results.json` and the report from the stored records. No model is needed."""
    # Imported here because matplotlib is slow to load, and Slurm's search tasks never need it.
    from evolve.report.write import write_report

    plan = open_plan(out)
    with study_lock(Folder(plan.path)):
        write_results(plan)
        report = write_report(plan)
    table, objective = summary_text(plan), objective_text(plan)
    return StudyResult(
        plan_rows(plan),
        plan.simulated,
        report.path,
        report.answers,
        table,
        report.warnings,
        objective,
        summary=report.summary,
    )
