"""The commands `evolve convert` and `evolve convert-report`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from evolve.cli.app import Output, command, given
from evolve.cli.data import data_options, data_source
from evolve.cli.evaluation import model_options
from evolve.cli.options import DataArgument, JpegQuality, Lossless, MaxCalls, MaxSide, image_settings
from evolve.cli.progress import shown_progress
from evolve.errors import InputError


def recipe_options(
    method: Annotated[
        Literal["agentic", "naive"] | None,
        Option(help="agentic (the default), or naive, a one-call baseline."),
    ] = None,
    per_writer: Annotated[
        int | None, Option(metavar="N", help="Number of distractors from each of the five writers.")
    ] = None,
    threshold: Annotated[
        int | None, Option(metavar="1..5", help="Minimum evaluator score to keep a question.")
    ] = None,
    rounds: Annotated[int | None, Option(metavar="N", help="Maximum refinement rounds per question.")] = None,
    note_length: Annotated[
        int | None, Option(metavar="N", help="Maximum characters in a reason or a comment.")
    ] = None,
    max_tokens: Annotated[
        int | None, Option(metavar="N", help="Maximum tokens in a reply. Raise it for a model that thinks.")
    ] = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="Seed for sampling and for the order of options.")
    ] = None,
) -> dict[str, Any]:
    """Collect the options that control how distractors are written and checked."""
    sizes = given(per_writer=per_writer, note_length=note_length, max_tokens=max_tokens)
    return sizes | given(method=method, threshold=threshold, rounds=rounds, seed=seed)


def call_options(
    max_side: MaxSide = None,
    jpeg_quality: JpegQuality = None,
    lossless: Lossless = False,
    max_calls: MaxCalls = None,
) -> dict[str, Any]:
    """Collect the options for image preparation and the limit on calls."""
    return {"images": image_settings(max_side, jpeg_quality, lossless), "max_calls": max_calls}


@command("convert", writer=model_options, recipe=recipe_options, calls=call_options, reading=data_options)
def convert(
    data: DataArgument,
    out: Annotated[Path, Option(metavar="FILE.jsonl", help="The item file to write. Run again to resume.")],
    writer: dict[str, Any],
    recipe: dict[str, Any],
    calls: dict[str, Any],
    reading: dict[str, Any],
) -> Output:
    """Turn open-ended questions into multiple choice."""
    from evolve.apps.convert.conversion import convert_questions

    with shown_progress() as progress:
        result = convert_questions(
            data_source(data, reading), out, writer, progress=progress, **calls, **recipe
        )
    return result, str(result)


def _model(text: str, option: str) -> dict[str, Any]:
    """Parse a model given as `NAME`, `NAME=URL` or a YAML mapping."""
    from evolve.config.yaml import parse_yaml

    if text.lstrip().startswith("{"):
        return dict(parse_yaml(text, option))
    name, _, url = text.partition("=")
    if "://" in name:
        raise InputError(f"{option} {text}: write NAME=URL, with the name that the server gives it.")
    return given(model=name, url=url or None)


@command("convert-report", calls=call_options)
def convert_report(
    converted: Annotated[Path, Argument(metavar="FILE", help="An item file that `evolve convert` wrote.")],
    out: Annotated[
        Path, Option(metavar="DIR", help="Folder for the report and call log. Run again to resume.")
    ],
    model: Annotated[
        list[str],
        Option(
            metavar="NAME[=URL]",
            help="A model to test; repeat for each. YAML works too: '{model: M, url: U}'.",
        ),
    ],
    calls: dict[str, Any],
    naive: Annotated[
        Path | None, Option(metavar="FILE", help="The same data, converted with --method naive.")
    ] = None,
    judge: Annotated[
        str | None, Option(metavar="NAME[=URL]", help="The model that grades open answers.")
    ] = None,
    strategy: Annotated[
        str, Option(metavar="NAME", help="How the models are asked: a built-in name or a YAML file.")
    ] = "fixed",
    open_tokens: Annotated[
        int, Option(metavar="N", help="Maximum tokens in an open answer. Raise it for a model that thinks.")
    ] = 64,
) -> Output:
    """Measure a converted set's difficulty, its text cues, and how well it ranks models."""
    from evolve.apps.convert.validation import validate_conversion

    models = [_model(one, "--model") for one in model]
    judge_settings = _model(judge, "--judge") if judge else None
    with shown_progress() as progress:
        result = validate_conversion(
            converted,
            out,
            models,
            naive=naive,
            judge=judge_settings,
            strategy=strategy,
            open_tokens=open_tokens,
            progress=progress,
            **calls,
        )
    return result, f"{result}\n\nReport: {result.report}"
