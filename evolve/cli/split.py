"""The `evolve split` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from evolve.cli.app import Output, command
from evolve.cli.data import data_options, data_source
from evolve.cli.options import DataArgument


@command("split", options=data_options)
def split(
    *,
    data: DataArgument,
    out: Annotated[Path, Option(metavar="FILE", help="The manifest to write.")],
    sizes: Annotated[
        str | None,
        Option(metavar="POOL,HOLDOUT,TEST", help="Counts or fractions. Default: the paper's proportions."),
    ] = None,
    balance: Annotated[
        str | None, Option(metavar="COL,...", help="Columns to balance. Default: modality and answer.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="The same seed and data give the same file.")] = 0,
    random: Annotated[bool, Option("--random", help="Assign groups at random, ignoring labels.")] = False,
    join_pictures: Annotated[
        bool,
        Option("--join-pictures/--no-join-pictures", help="Keep groups that share a picture in one part."),
    ] = True,
    force: Annotated[bool, Option("--force", help="Replace a different file at --out.")] = False,
    options: dict[str, Any],
) -> Output:
    """Divide a question set into pool, holdout and test by whole groups, and save the result."""
    from evolve.data.split.make import make_split

    result = make_split(
        data_source(data, options),
        out,
        sizes=sizes,
        balance=balance,
        seed=seed,
        random=random,
        join_pictures=join_pictures,
        force=force,
    )
    return result, str(result)
