"""The commands `evolve init`, `run`, `replay` and `status`."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from evolve.cli.app import Output, command
from evolve.cli.data import data_options, data_source
from evolve.cli.options import StudyArgument
from evolve.cli.progress import shown_progress
from evolve.errors import InputError
from evolve.messages import counted, duration, simulated_prefix

if TYPE_CHECKING:
    from evolve.study.run import StudyResult

StudyFolder = Annotated[Path, Argument(metavar="DIR", help="The folder given as --out to `evolve run`.")]
ReusedFolder = Annotated[
    Path | None,
    Option(metavar="OLD", help="Begin with the split and the logged replies of the study in this folder."),
]


@command("init", reading=data_options)
def init(
    folder: Annotated[
        Path, Argument(metavar="[DIR]", help="The folder to write the study file in.")
    ] = Path(),
    data: Annotated[
        str | None, Option(help="Your question set. Default: generate practice questions.")
    ] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="The model that answers. Default: a small one.")
    ] = None,
    url: Annotated[
        str | None, Option(help="The model's server. Default: run the model in this process.")
    ] = None,
    *,
    reading: dict[str, Any],
) -> Output:
    """Write a study file that is ready to run."""
    from shlex import quote

    from evolve.study.init import init_study

    if reading and not data:
        raise InputError("Flags such as --column say how to read your own question set. Give it with --data.")
    study = init_study(folder, data=data_source(data, reading) if data else None, model=model, url=url)
    next_step = f"evolve run {quote(str(study))} --out {quote(str(folder / 'out'))}"
    return {"study": study}, f"Wrote {study}. Next:\n  {next_step}"


@command("run")
def run(
    study: StudyArgument,
    out: Annotated[Path, Option(metavar="DIR", help="The study's folder. Earlier work in it is resumed.")],
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check the inputs, and estimate calls, tokens, money and time.")
    ] = False,
    max_calls: Annotated[
        int | None, Option(metavar="N", help="Stop after N new calls. The same command resumes.")
    ] = None,
    reuse: ReusedFolder = None,
) -> Output:
    """Run, resume or extend a study, and write its report."""
    if dry_run:
        return _estimate(study, out, max_calls, reuse)
    from evolve.study.run import run_study

    with shown_progress() as progress:
        result = run_study(study, out, max_calls=max_calls, progress=progress, reuse=reuse)
    return finished(result)


def finished(result: "StudyResult") -> Output:
    """Log a finished study's warnings, and return its result with the text to print."""
    for warning in result.warnings:
        logging.getLogger(__name__).warning("%s", warning)
    return result, "\n\n".join(
        [
            result.objective,
            result.table,
            "\n".join(result.summary or result.answers),
            f"Report: {result.report}",
            *result.advice,
        ]
    )


def _estimate(study: Path, out: Path, max_calls: int | None, reuse: Path | None) -> Output:
    from evolve.study.estimate import estimate_study
    from evolve.study.plan import load_plan

    estimate = estimate_study(load_plan(study).capped(max_calls), out, reuse=reuse)
    text = simulated_prefix(estimate.simulated)
    text += f"{counted(estimate.runs, 'run')} to do: about {counted(estimate.calls, 'answerer call')}"
    text += f" and {estimate.proposer_calls:,} or more proposer calls." if estimate.proposer_calls else "."
    if estimate.tokens:
        money = (
            "" if estimate.money is None else f", which cost about {estimate.money:,.2f} at the given prices"
        )
        text += f"\nAbout {estimate.tokens:,} tokens{money}."
    if estimate.seconds and estimate.calls_per_second:
        text += (
            f"\nAbout {duration(estimate.seconds)} of answering, at the "
            f"{estimate.calls_per_second:.1f} calls/s measured on "
            f"{counted(estimate.sample_calls, 'sample call')}. "
            "A study usually runs faster, because it reuses images."
        )
    if estimate.limited:
        text += "\nThat is more than the study's limit, so its searches will stop early."
    return estimate, text


@command("replay")
def replay(
    folder: StudyFolder,
    data: Annotated[
        str | None,
        Option(help="Where the question set is now, if it has moved. In a grid: NAME=PATH,NAME=PATH."),
    ] = None,
    rules: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Run this Python file of the study's own rules. May be repeated."),
    ] = None,
) -> Output:
    """Confirm a study's results from its logs, without a model, or name the first difference."""
    from evolve.study.replay import replay_study

    result = replay_study(folder, data=data, rules=rules or ())
    checked = (
        "The data and split match." if result.data_checked else "The split matches; the data was not checked."
    )
    counts = counted(result.runs, "run"), counted(result.waves, "wave"), counted(result.results, "result")
    search = (
        f"The search was repeated, and is identical: {', '.join(counts)}."
        if result.search_repeated
        else "The search was not repeated, because it, or a rule, has changed since the study began."
    )
    verified = f"Verified {counted(result.scorings, 'scoring')} from the logged replies."
    return result, f"{simulated_prefix(result.simulated)}{verified} {search} {checked}"


@command("status")
def status(
    folder: StudyFolder,
    watch: Annotated[
        bool, Option("--watch", help="Keep showing progress, best strategies and time left while it runs.")
    ] = False,
) -> Output:
    """Show each run's progress and any failure."""
    from evolve.slurm.logs import log_hint
    from evolve.study.status import study_status

    if watch:
        from evolve.cli.watch import follow

        result = follow(folder)
    else:
        result = study_status(folder)
    if result.done or result.hosts:
        return result, str(result)
    return result, "\n".join([str(result), *["Nothing is running."] * watch, *log_hint(folder)])
