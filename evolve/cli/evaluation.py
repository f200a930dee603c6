"""The commands `evolve eval`, `predict` and `audit`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from evolve.cli.app import Output, command, given
from evolve.cli.compare import ObjectiveOption
from evolve.cli.data import data_options, data_source
from evolve.cli.options import Concurrency, JpegQuality, Lossless, MaxCalls, MaxSide, Revision, image_settings
from evolve.cli.progress import shown_progress
from evolve.errors import InputError


def model_options(
    model: Annotated[
        str, Option(metavar="NAME", help="A served model's name, a hub id, a folder, or `simulated`.")
    ],
    url: Annotated[
        list[str] | None,
        Option(
            metavar="URL",
            help="The model's server; repeat for replicas. Default: run the model in this process.",
        ),
    ] = None,
    concurrency: Concurrency = None,
    revision: Revision = None,
    model_settings: Annotated[
        str | None,
        Option(metavar="YAML", help="Other settings of a study's `answerer`, such as '{patience: 60}'."),
    ] = None,
) -> dict[str, Any]:
    """Return model settings from the options that name a model."""
    from evolve.config.yaml import parse_yaml

    others = parse_yaml(model_settings, "--model-settings") if model_settings else {}
    if not isinstance(others, dict):
        raise InputError("--model-settings: write keys and values, as in '{patience: 60}'.")
    return others | given(model=model, url=url or None, concurrency=concurrency, revision=revision)


def strategy_options(
    strategy: Annotated[
        str, Argument(metavar="STRATEGY", help="The name of a built-in strategy, or a YAML file.")
    ],
    max_side: MaxSide = None,
    jpeg_quality: JpegQuality = None,
    lossless: Lossless = False,
    models: Annotated[
        str | None,
        Option(
            metavar="YAML", help="Further models of a pipeline, such as '{large: {model: NAME, url: URL}}'."
        ),
    ] = None,
    rules: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A Python file with rules of your own, which is run. May be repeated."),
    ] = None,
) -> dict[str, Any]:
    """Return the arguments that say which strategy is run, and with what besides its answerer."""
    from evolve.config.yaml import parse_yaml

    further = parse_yaml(models, "--models") if models else {}
    if not isinstance(further, dict):
        raise InputError("--models: write names and settings, as in '{large: {model: NAME, url: URL}}'.")
    prep = image_settings(max_side, jpeg_quality, lossless)
    return {"strategy": strategy, "images": prep, "models": further, "rules": rules or ()}


def task_options(
    out: Annotated[
        Path,
        Option(metavar="DIR", help="The folder for predictions and the call log. Earlier work is resumed."),
    ],
    split: Annotated[Path | None, Option(metavar="FILE", help="A split manifest.")] = None,
    part: Annotated[
        str | None,
        Option(
            help="The part of --split: pool, holdout or test (the default). For predict, `unlabelled` is the "
            "items without a gold answer."
        ),
    ] = None,
    max_calls: MaxCalls = None,
    max_refused: Annotated[
        int, Option(metavar="N", help="Go on if the server refuses up to N items. They count as unanswered.")
    ] = 0,
    keep_searched: Annotated[
        bool, Option("--keep-searched", help="Also score the items that the strategy's search has met.")
    ] = False,
) -> dict[str, Any]:
    """Return the further arguments that `evaluate`, `predict` and `audit` share."""
    caps = {"max_calls": max_calls, "max_refused": max_refused}
    return {"out": out, "split": split, "part": part, "keep_searched": keep_searched, **caps}


_Data = Annotated[str, Option(metavar="DATA", help="A data file, a folder or a hub id.")]
_GROUPS: dict[str, Any] = {
    "strategy": strategy_options,
    "task": task_options,
    "answerer": model_options,
    "reading": data_options,
}


@command("eval", **_GROUPS)
def evaluate(
    strategy: dict[str, Any],
    task: dict[str, Any],
    data: _Data,
    answerer: dict[str, Any],
    reading: dict[str, Any],
    positions: Annotated[
        Literal["published", "balanced"],
        Option(help="Show options as in the data, or reordered to spread gold answers evenly."),
    ] = "published",
    objective: ObjectiveOption = None,
) -> Output:
    """Score one strategy, and write its predictions."""
    from evolve.evaluation.evaluate import evaluate

    with shown_progress() as progress:
        result = evaluate(
            data=data_source(data, reading),
            model=answerer,
            positions=positions,
            objective=objective,
            progress=progress,
            **strategy,
            **task,
        )
    return result, str(result)


@command("predict", **_GROUPS)
def predict(
    strategy: dict[str, Any],
    task: dict[str, Any],
    data: _Data,
    answerer: dict[str, Any],
    reading: dict[str, Any],
    threshold: Annotated[
        float | None,
        Option(metavar="P", help="Abstain where the prediction's probability is below P, from 0 to 1."),
    ] = None,
) -> Output:
    """Answer items with one strategy, and give probabilities. No gold answers are needed."""
    from evolve.evaluation.predict import predict

    with shown_progress() as progress:
        result = predict(
            data=data_source(data, reading),
            model=answerer,
            threshold=threshold,
            progress=progress,
            **strategy,
            **task,
        )
    return result, str(result)


@command("audit", **_GROUPS)
def audit(
    strategy: dict[str, Any],
    task: dict[str, Any],
    data: _Data,
    answerer: dict[str, Any],
    reading: dict[str, Any],
) -> Output:
    """Score one strategy under control conditions, and show where its accuracy comes from."""
    from evolve.evaluation.audit import audit

    with shown_progress() as progress:
        result = audit(data=data_source(data, reading), model=answerer, progress=progress, **strategy, **task)
    return result, str(result)
