"""The commands of `evolve describe`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option, Typer

from evolve.cli.app import Output, app, command
from evolve.cli.evaluation import model_options
from evolve.cli.options import Concurrency, Lossless, MaxCalls, MaxSide, Revision
from evolve.cli.progress import shown_progress
from evolve.errors import InputError

describe = Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(describe, name="describe", help="Score and correct free-text descriptions of images.")

_ChecklistOption = Annotated[
    str | None, Option(metavar="FILE", help="Questions and their categories. Default: `endoscopy`.")
]
_Images = Annotated[
    Path | None, Option(metavar="DIR", help="The image folder. Default: beside the input file.")
]
_Url = Annotated[
    list[str] | None, Option(metavar="URL", help="That model's server. Without one, it runs in process.")
]
_Others = Annotated[
    str | None, Option(metavar="YAML", help="That model's other settings, such as '{patience: 60}'.")
]


def _benchmark_options(
    references: Annotated[
        list[Path], Option(metavar="FILE", help="The true descriptions or answers. Repeat to give both.")
    ],
    checklist: _ChecklistOption = None,
    train: Annotated[
        Path | None, Option(metavar="FILE", help="Training references, for the floor's commonest answers.")
    ] = None,
    group: Annotated[
        str | None,
        Option(metavar="KEY", help="The references' key for a patient or video. Intervals are over these."),
    ] = None,
    judge_style: Annotated[
        Literal["json", "letters"], Option(help="`letters` is for a judge too small to write JSON.")
    ] = "json",
    max_calls: MaxCalls = None,
) -> dict[str, Any]:
    files = {"references": references, "checklist": checklist, "train": train, "group": group}
    return files | {"judge_style": judge_style, "max_calls": max_calls}


def _optional(flag: str, name: str | None, *others: Any) -> dict[str, Any] | None:
    """Return the settings of an optional model, or None if it is not named."""
    if name is None and any(others):
        raise InputError(f"A server or model settings were given without a model name. Give {flag}.")
    return None if name is None else model_options(name, *others)


def _scorer_options(
    model: Annotated[
        str | None, Option(metavar="NAME", help="The judge. Files of categories need none.")
    ] = None,
    url: _Url = None,
    concurrency: Concurrency = None,
    revision: Revision = None,
    model_settings: _Others = None,
) -> dict[str, Any] | None:
    return _optional("--model", model, url, concurrency, revision, model_settings)


def _role_options(
    drafter: Annotated[
        str | None,
        Option(metavar="NAME", help="The model that writes the drafts, or wrote --drafts. Default: --model."),
    ] = None,
    drafter_url: _Url = None,
    drafter_settings: _Others = None,
    judge: Annotated[
        str | None, Option(metavar="NAME", help="The model that scores. Default: --model.")
    ] = None,
    judge_url: _Url = None,
    judge_settings: _Others = None,
) -> dict[str, Any]:
    return {
        "drafter": _optional("--drafter", drafter, drafter_url, None, None, drafter_settings),
        "judge": _optional("--judge", judge, judge_url, None, None, judge_settings),
    }


def _baseline_options(
    untuned: Annotated[
        str | None,
        Option(metavar="NAME", help="Also compare this model's correction: --model before tuning."),
    ] = None,
    untuned_url: _Url = None,
    untuned_settings: _Others = None,
    writer: Annotated[
        str | None,
        Option(metavar="NAME", help="Also compare a model tuned only to write, without and with the draft."),
    ] = None,
    writer_url: _Url = None,
    writer_settings: _Others = None,
) -> dict[str, Any]:
    return {
        "untuned": _optional("--untuned", untuned, untuned_url, None, None, untuned_settings),
        "writer": _optional("--writer", writer, writer_url, None, None, writer_settings),
    }


@command("score", describe, benchmark=_benchmark_options, judge=_scorer_options)
def score(
    answers: Annotated[list[Path], Argument(metavar="ANSWERS...", help="A file for each system.")],
    benchmark: dict[str, Any],
    judge: dict[str, Any] | None,
    out: Annotated[
        Path | None,
        Option(
            metavar="DIR", help="Folder for the results and call log. Default with a judge: describe-scores."
        ),
    ] = None,
) -> Output:
    """Compute QAAS and R-Sim for descriptions or answers, and compare the systems."""
    from evolve.apps.describe.score import score_descriptions

    with shown_progress() as progress:
        result = score_descriptions(answers, judge=judge, out=out, progress=progress, **benchmark)
    return result, str(result)


@command(
    "correct",
    describe,
    benchmark=_benchmark_options,
    corrector=model_options,
    roles=_role_options,
    baselines=_baseline_options,
)
def correct(
    benchmark: dict[str, Any],
    out: Annotated[
        Path, Option(metavar="DIR", help="Folder for texts, scores and the call log. Run again to resume.")
    ],
    corrector: dict[str, Any],
    roles: dict[str, Any],
    baselines: dict[str, Any],
    images: _Images = None,
    drafts: Annotated[
        Path | None,
        Option(metavar="FILE", help="Descriptions or annotations. By default a model writes the drafts."),
    ] = None,
    max_side: MaxSide = None,
    lossless: Lossless = False,
) -> Output:
    """Tag each sentence of a draft, rewrite it, and score the result beside its baselines."""
    from evolve.apps.describe.correct import correct_descriptions

    with shown_progress() as progress:
        result = correct_descriptions(
            out=out,
            model=corrector,
            images=images,
            drafts=drafts,
            max_side=max_side,
            lossless=lossless,
            progress=progress,
            **benchmark,
            **roles,
            **baselines,
        )
    return result, str(result)


@command("export", describe)
def export(
    annotations: Annotated[
        Path, Argument(metavar="ANNOTATIONS", help="Tagged drafts with their corrections.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="Folder for plain.jsonl and tag_then_correct.jsonl.")],
    images: _Images = None,
    checklist: _ChecklistOption = None,
) -> Output:
    """Write annotations as dialogues for `describe train`."""
    from evolve.apps.describe.export import export_dialogues

    result = export_dialogues(annotations, out, images=images, checklist=checklist)
    return result, str(result)


def _base_options(
    model: Annotated[str, Option(metavar="NAME", help="The model to tune: a hub id or a folder.")],
    revision: Revision = None,
    model_settings: Annotated[
        str | None, Option(metavar="YAML", help="How it is loaded, such as '{dtype: bfloat16}'.")
    ] = None,
) -> dict[str, Any]:
    return model_options(model, None, None, revision, model_settings)


def _training_options(
    epochs: Annotated[int | None, Option(metavar="N", help="Passes over the dialogues. Default: 5.")] = None,
    batch_size: Annotated[
        int | None, Option(metavar="N", help="Dialogues in each step, over all processes. Default: 8.")
    ] = None,
    learning_rate: Annotated[
        float | None, Option(metavar="X", help="The highest learning rate. Default: 1e-4.")
    ] = None,
    rank: Annotated[int | None, Option(metavar="N", help="The LoRA adapter's rank. Default: 8.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="The random seed. Default: 0.")] = None,
    keep_order: Annotated[
        bool, Option("--keep-order", help="Take the dialogues in the file's order, without shuffling.")
    ] = False,
) -> dict[str, Any]:
    return locals()


@command("train", describe, base=_base_options, training=_training_options)
def train(
    dialogues: Annotated[
        Path, Argument(metavar="DIALOGUES", help="Rows of {messages, images}, as `describe export` writes.")
    ],
    base: dict[str, Any],
    out: Annotated[Path, Option(metavar="DIR", help="Folder for the tuned model. Run again to resume.")],
    training: dict[str, Any],
    max_side: MaxSide = None,
    lossless: Lossless = False,
) -> Output:
    """Fine-tune a model on dialogues with LoRA. `--model DIR` then names the tuned model."""
    from evolve.apps.describe.training.run import is_first_process, train_on_dialogues

    with shown_progress() as progress:
        result = train_on_dialogues(
            dialogues, out, base, max_side=max_side, lossless=lossless, progress=progress, **training
        )
    if not is_first_process():
        # Under torchrun the processes share stdout, which gets one result.
        raise SystemExit
    return result, str(result)
