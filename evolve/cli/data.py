"""`evolve check`, and the options that say how to read a data set."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from evolve.cli.app import Output, command, given
from evolve.cli.options import DataArgument
from evolve.errors import InputError

if TYPE_CHECKING:
    from evolve.data.source import DataSource


def data_options(
    column: Annotated[
        list[str] | None,
        Option(
            metavar="ROLE=NAME",
            help="The column for a role: id, question, context, options, answer, images, group or hidden.",
        ),
    ] = None,
    group: Annotated[
        str | None, Option(metavar="COL", help="The column that names each item's video, patient or case.")
    ] = None,
    images: Annotated[
        str | None, Option(metavar="DIR", help="The folder that image paths start from.")
    ] = None,
    max_frames: Annotated[
        int | None, Option(metavar="N", help="The most frames to show of one series. Default: 8.")
    ] = None,
    answer_base: Annotated[
        int | None, Option(metavar="0|1", help="The first option's number, where answers are positions.")
    ] = None,
    skip_open: Annotated[
        bool, Option("--skip-open", help="Leave out questions that have no options.")
    ] = False,
    data_subset: Annotated[
        str | None, Option(metavar="NAME", help="A hub set's configuration, or a workbook's sheet.")
    ] = None,
    data_split: Annotated[
        str | None, Option(metavar="NAME", help="The publisher's split, such as test.")
    ] = None,
    data_revision: Annotated[str | None, Option(metavar="REV", help="A hub set's commit or tag.")] = None,
    encoding: Annotated[
        str | None,
        Option(metavar="NAME", help="A text file's encoding, such as cp1250. By default it is detected."),
    ] = None,
    answers: Annotated[
        str | None, Option(metavar="FILE", help="A file of gold answers, joined to the questions by id.")
    ] = None,
    skip_multiple: Annotated[
        bool, Option("--skip-multiple", help="Leave out questions that have several gold answers.")
    ] = False,
    skip_unreadable: Annotated[
        bool, Option("--skip-unreadable", help="Leave out rows and images that cannot be read.")
    ] = False,
    option_labels: Annotated[
        str | None,
        Option(
            metavar="strip|keep", help="Whether a letter at the start of every option is a label to strip."
        ),
    ] = None,
    keep_in_place: Annotated[
        list[str] | None,
        Option(metavar="TEXT", help='A further option that is never moved, like "none of the above".'),
    ] = None,
) -> dict[str, Any]:
    """Declare the flags for reading data, and return those that are set as DataSource keys."""
    columns: dict[str, str] = {}
    for pair in [*(column or []), *([f"group={group}"] if group else [])]:
        role, _, name = pair.partition("=")
        if not name:
            raise InputError(f"--column {pair}: write ROLE=NAME, as in --column answer=label.")
        if columns.setdefault(role, name) != name:
            raise InputError(
                f"The role {role!r} is given two columns, {columns[role]!r} and {name!r}. Keep one."
            )
    return given(
        columns=columns or None,
        images=images,
        max_frames=max_frames,
        answer_base=answer_base,
        skip_open=skip_open or None,
        subset=data_subset,
        split=data_split,
        revision=data_revision,
        encoding=encoding,
        answers=answers,
        skip_multiple=skip_multiple or None,
        skip_unreadable=skip_unreadable or None,
        option_labels=option_labels,
        keep_in_place=keep_in_place or None,
    )


def data_source(path: str, options: dict[str, Any]) -> "DataSource":
    """Return the DataSource for a path and the result of `data_options`."""
    from evolve.data.source import DataSource

    return DataSource.parse({"path": path, **options}, "data")


@command("check", options=data_options)
def check(
    data: DataArgument,
    options: dict[str, Any],
) -> Output:
    """Describe a question set, and warn of problems that could mislead a study."""
    from evolve.data.check import check_data

    result = check_data(data_source(data, options))
    return result, str(result)
