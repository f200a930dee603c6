"""The command `evolve report`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from evolve.cli.app import Output, command

log = logging.getLogger(__name__)


@command("report")
def report(
    folders: Annotated[
        list[Path],
        typer.Argument(
            metavar="DIR...", help="One or more folders written by `evolve run` or `evolve eval`."
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            help="The folder to write. Default: DIR/report, or report-combined in the first of several."
        ),
    ] = None,
    images: Annotated[
        bool | None,
        typer.Option(
            "--images/--no-images",
            help="Embed images in the page and the strategies, or show none. Default: link to them.",
        ),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Break the test accuracy down by this column. May be repeated."),
    ] = None,
    budget: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Report the studies as they stood at this budget. Default: the largest finished.",
        ),
    ] = None,
) -> Output:
    """Write the report of studies or evaluations: the page, tables and figures. No server is needed."""
    from evolve.report.write import write_report

    written = write_report(folders, out=out, images=images, by=by or (), budget=budget)
    for warning in written.warnings:
        log.warning("%s", warning)
    return written, "\n".join(
        [*filter(None, [written.headline]), *(written.summary or written.answers), f"Report: {written.path}"]
    )
