"""The commands `evolve export` and `item`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from evolve.cli.app import Output, command
from evolve.cli.data import data_options, data_source

_Folder = Annotated[
    Path, Argument(metavar="DIR", help="A folder written by `evolve run`, `eval` or `predict`.")
]
_Rules = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="Run this Python file of the folder's own rules. May be repeated."),
]


@command("export")
def export(
    folder: _Folder,
    out: Annotated[Path, Option(metavar="FILE", help="The file to write: .jsonl, .csv or .parquet.")],
    finalists: Annotated[
        bool, Option("--finalists", help="Add the holdout rows of finalists that were not selected.")
    ] = False,
    transfers: Annotated[
        bool, Option("--transfers", help="Add the rows of a grid's strategies in its other cells.")
    ] = False,
    costs: Annotated[bool, Option("--costs", help="Add what each scoring and search cost.")] = False,
    rules: _Rules = None,
    force: Annotated[bool, Option("--force", help="Replace a different file at --out.")] = False,
) -> Output:
    """Write every holdout and test outcome as one table, with a row for each item. No model is needed."""
    from evolve.study.export import export_outcomes

    result = export_outcomes(
        folder, out, finalists=finalists, transfers=transfers, costs=costs, rules=rules or (), force=force
    )
    return result, str(result)


def strategy_options(
    strategy: Annotated[
        str | None,
        Option(metavar="NAME", help="One of a study's strategies. Default: the best on the holdout."),
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="One of a study's seeds.")] = None,
    budget: Annotated[
        int | None, Option(metavar="N", help="One of a study's budgets, or 0 for the start.")
    ] = None,
    generation: Annotated[
        int | None, Option(metavar="N", help="Any candidate of the run, instead of a selected one.")
    ] = None,
    positions: Annotated[
        Literal["published", "balanced"] | None, Option(help="Which test scoring. Default: the study's own.")
    ] = None,
    cell: Annotated[str | None, Option(metavar="NAMES", help="A grid's cell, as for `compare`.")] = None,
) -> dict[str, Any]:
    """Return the arguments that choose one of a study's strategies."""
    return locals()


@command("item", chosen=strategy_options, reading=data_options)
def item(
    folder: _Folder,
    item_id: Annotated[str, Argument(metavar="ID", help="The item's id.")],
    chosen: dict[str, Any],
    reading: dict[str, Any],
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Write a page, and the images as they were sent, to this folder."),
    ] = None,
    data: Annotated[
        str | None, Option(metavar="DATA", help="Where the question set is now, if it has moved.")
    ] = None,
    rules: _Rules = None,
) -> Output:
    """Show the exact prompts and replies for one item. No model is needed."""
    from evolve.study.lookup.look_up import look_up_item

    source = data_source(data, reading) if data else None
    result = look_up_item(folder, item_id, data=source, rules=rules or (), out=out, **chosen)
    return result, str(result)
