"""The commands `doctor`, `fetch`, `serve` and `launch`, and the hidden commands that Slurm jobs run."""

import json
import logging
import time
from dataclasses import asdict
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated

from typer import Context, Exit, Option, Typer

from evolve.cli.app import Output, app, command
from evolve.cli.options import StudyArgument
from evolve.cli.progress import shown_progress
from evolve.cli.study import ReusedFolder, finished
from evolve.errors import RunError
from evolve.messages import counted

if TYPE_CHECKING:
    from evolve.study.serve import Served


_jobs = Typer(help="Commands that the scripts of `evolve launch` run.")
app.add_typer(_jobs, name="job", hidden=True)


@command("doctor")
def doctor(context: Context, study: StudyArgument) -> Output:
    """Check whether a study will run on this machine and its servers, before any large download."""
    from evolve.study.checks.doctor import diagnose_study

    result = diagnose_study(study)
    if not result.ok:
        print(json.dumps(asdict(result)) if context.params["as_json"] else result)
        raise Exit(2)
    return result, str(result)


@command("fetch")
def fetch(study: StudyArgument) -> Output:
    """Download a study's weights and data for offline use, and pin their revisions."""
    from evolve.study.fetch import fetch_study

    result = fetch_study(study)
    lines = [f"{each.role}: {each.name} at {each.commit}" for each in result.downloads]
    last = f"Pinned in {result.lock}." if result.lock else "The study needs nothing from the hub."
    return result, "\n".join([*lines, last])


@command("serve")
def serve(context: Context, study: StudyArgument) -> Output:
    """Start vLLM for a study's models, print their addresses, and keep them up until Ctrl-C."""
    from evolve.study.serve import serve_study

    with serve_study(study) as served:
        try:
            # The addresses are printed here, since they are of no use once the command has ended.
            print(_addresses(served, as_json=context.params["as_json"]), flush=True)
            while True:
                served.check()
                time.sleep(0.2)
        except KeyboardInterrupt:
            raise Exit(0) from None
        except RunError as error:
            logging.getLogger(__name__).error("%s", error)
            raise Exit(1) from None


def _addresses(served: "Served", *, as_json: bool) -> str:
    if as_json:
        return json.dumps(
            {"urls": served.urls, "logs": served.logs, "key_file": served.key_file}, default=str
        )
    lines = [f"{role}: {url}" for role, url in served.urls.items()]
    if served.key_file:
        lines.append(f'Clients need the key: export EVOLVE_API_KEY="$(cat {quote(str(served.key_file))})"')
    return "\n".join([*lines, "Ctrl-C stops the servers."])


@command("launch")
def launch(
    study: StudyArgument,
    out: Annotated[Path, Option(metavar="DIR", help="The study's folder, which every node must see.")],
    dry_run: Annotated[bool, Option("--dry-run", help="Print the scripts, and submit nothing.")] = False,
    reuse: ReusedFolder = None,
) -> Output:
    """Run, resume or extend a study on Slurm."""
    from evolve.slurm.launch import launch_study

    result = launch_study(study, out, dry_run=dry_run, reuse=reuse)
    if dry_run:
        return result, "\n".join(
            filter(None, [result.task_script, result.transfer_script, result.report_script])
        ).rstrip()
    runs = sum(map(len, result.tasks.values()))
    work = f"{counted(runs, 'run')} in {counted(len(result.tasks), 'task')}"
    array = f"Job {result.array_job}: {work}." if runs else "Every run is done."
    array += f" Job {result.transfer_job}: the transfers." if result.transfer_job else ""
    return result, (
        f"{array} Job {result.report_job}: the report.\nLogs: {result.logs}\n"
        f"Follow it with: evolve status {quote(str(out))}"
    )


@command("task", _jobs)
def task(out: Path, index: int, count: int) -> Output:
    """Run one array task's share of the study's runs."""
    from evolve.slurm.jobs import run_task

    with shown_progress() as progress:
        run_task(out, index, count, progress)
    return {"task": index}, f"Task {index} is done."


@command("transfers", _jobs)
def transfers(out: Path, index: int) -> Output:
    """Score other cells' strategies with one of a grid's answerers, once the array tasks have ended."""
    from evolve.slurm.jobs import run_transfers

    with shown_progress() as progress:
        run_transfers(out, index, progress)
    return {"task": index}, f"The transfers of answerer {index} are done."


@command("report", _jobs)
def report(out: Path) -> Output:
    """Write the report, once the array tasks have ended."""
    from evolve.slurm.jobs import run_report

    return finished(run_report(out))
