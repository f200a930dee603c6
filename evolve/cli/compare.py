"""`evolve compare`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from evolve.cli.app import Output, command
from evolve.errors import InputError

_Repeated = list[str] | None
ObjectiveOption = Annotated[
    Literal["accuracy", "balanced_accuracy", "macro_f1", "auc"] | None,
    Option(
        help="The score. Default: the study's, or balanced accuracy for skewed classes, or else accuracy."
    ),
]


def side_options(
    column: Annotated[
        _Repeated,
        Option(
            metavar="ROLE=NAME",
            help="The column for a role: id, group, gold, prediction, correct or options.",
        ),
    ] = None,
    data_split: Annotated[
        _Repeated, Option(metavar="NAME", help="The split to read from a file that holds several.")
    ] = None,
    data_subset: Annotated[
        _Repeated, Option(metavar="NAME", help="A workbook's sheet, or a log's filter.")
    ] = None,
    encoding: Annotated[
        _Repeated, Option(metavar="NAME", help="A text file's encoding. By default it is detected.")
    ] = None,
    id_offset: Annotated[
        _Repeated,
        Option(metavar="A:N", help="Add N to one file's ids, if the sides count from 0 and from 1."),
    ] = None,
    strategy: Annotated[
        _Repeated, Option(metavar="NAME", help="A study's strategy. Default: the best on the holdout.")
    ] = None,
    seed: Annotated[_Repeated, Option(metavar="N", help="A study's seed. Default: all of them.")] = None,
    budget: Annotated[
        _Repeated, Option(metavar="N", help="A study's budget, or 0 for its start. Default: the largest.")
    ] = None,
    positions: Annotated[
        _Repeated,
        Option(metavar="published|balanced", help="A study's positions. Default: those of the other side."),
    ] = None,
    cell: Annotated[_Repeated, Option(metavar="DATA/ANSWERER/SPLIT", help="A grid's cell.")] = None,
) -> list[dict[str, Any]]:
    """Return the settings for A and for B."""
    named = {"data_split": data_split, "data_subset": data_subset, "encoding": encoding, "strategy": strategy}
    named |= {"seed": seed, "budget": budget, "positions": positions, "cell": cell, "id_offset": id_offset}
    # Each value by its side (empty for both), its option and, for a column, its role.
    found: dict[tuple[str, str, str], str] = {}
    for key, values in {"column": column, **named}.items():
        for written in values or ():
            side, value = (
                (written[0].upper(), written[2:]) if written[:2].upper() in ("A:", "B:") else ("", written)
            )
            role, _, value = value.partition("=") if key == "column" else ("", "", value)
            if key == "column" and not value:
                raise InputError(f"--column {written}: write ROLE=NAME, as in --column prediction=response.")
            if (earlier := found.setdefault((side, key, role), value)) != value:
                raise InputError(
                    f"--{key.replace('_', '-')} is given as both {earlier!r} and {value!r}. Put A: or B: "
                    "before a value that is for one side."
                )
    sides: dict[str, dict[str, Any]] = {"A": {"columns": {}}, "B": {"columns": {}}}
    for (side, key, role), value in sorted(found.items()):
        for settings in (sides[name] for name in side or "AB"):
            (settings["columns"] if key == "column" else settings)[role or key] = value
    return list(sides.values())


@command("compare", sides=side_options)
def compare(
    a: Annotated[
        Path, Argument(metavar="A", help="A results file, or a folder that `evolve eval` or `run` wrote.")
    ],
    b: Annotated[Path, Argument(metavar="B", help="A second set of predictions for the same items.")],
    sides: list[dict[str, Any]],
    method: Annotated[
        str, Option(help="The interval: jackknife or bootstrap (over groups), or item-bootstrap.")
    ] = "jackknife",
    objective: ObjectiveOption = None,
) -> Output:
    """Compute the paired difference A - B between two sets of predictions.

    An option applies to both sides. To set it for one, put A: or B: before its value, as in --budget B:0.
    """
    from evolve.evaluation.compare import compare

    result = compare({"path": a, **sides[0]}, {"path": b, **sides[1]}, method=method, objective=objective)
    return result, str(result)
