"""The commands of `evolve probe`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option, Typer

from evolve.cli.app import Output, app, command, given
from evolve.cli.evaluation import model_options
from evolve.cli.options import Lossless, MaxCalls, MaxSide, image_settings
from evolve.cli.progress import shown_progress

probe = Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(probe, name="probe", help="Check whether a model sees what a clinician would look for.")

_POLICIES = "q_learning (the default), monte_carlo, optimal, textbook, dt_rb, dt_tb or random"
_Seed = Annotated[int, Option(metavar="N", help="Seed for all random choices.")]
_Published = Annotated[
    bool, Option("--published", help="Train with the paper's settings, not the tuned ones.")
]


def task_options(
    cases: Annotated[
        Path, Option(metavar="PATH", help="A table of concept by region, or a folder of images and masks.")
    ],
    task: Annotated[
        str | None, Option(metavar="FILE", help="A task's YAML file. Default: macular-edema.")
    ] = None,
    criteria: Annotated[
        str | None,
        Option(metavar="NAME", help="The task's set of grades. Default: the first, such as simple-A."),
    ] = None,
    seed: _Seed = 0,
) -> dict[str, Any]:
    """Collect the options that name the cases, the task and the criteria."""
    return given(cases=cases, task=task, criteria=criteria, seed=seed)


@command("synth", probe)
def synth(
    out: Annotated[Path, Option(metavar="DIR", help="A new or empty folder to write to.")],
    count: Annotated[int | None, Option(metavar="N", help="Number of pictures. Default: 60.")] = None,
    seed: _Seed = 0,
) -> Output:
    """Draw labelled synthetic fundus pictures."""
    from evolve.apps.probe.cases.fundus import draw_fundus_cases

    result = draw_fundus_cases(out, **given(count=count, seed=seed))
    return result, str(result)


@command("train", probe, setting=task_options)
def train(
    setting: dict[str, Any],
    out: Annotated[Path, Option(metavar="FILE", help="The policy's JSON file.")],
    policy: Annotated[str | None, Option(metavar="NAME", help=f"{_POLICIES}.")] = None,
    published: _Published = False,
) -> Output:
    """Fit a questioning policy to the true answers of some cases, and save it."""
    from evolve.apps.probe.policies.training import train_policy

    result = train_policy(out=out, published=published, **setting, **given(policy=policy))
    return result, str(result)


@command("run", probe, setting=task_options, answerer=model_options)
def run(
    setting: dict[str, Any],
    out: Annotated[
        Path,
        Option(
            metavar="DIR",
            help="The output folder. All models probed into it are compared. Run again to resume.",
        ),
    ],
    answerer: dict[str, Any],
    policy: Annotated[str | None, Option(metavar="NAME", help=f"A saved policy, or {_POLICIES}.")] = None,
    strategy: Annotated[
        str | None, Option(metavar="NAME", help="A built-in name or a YAML file. Default: fixed.")
    ] = None,
    name: Annotated[str | None, Option(metavar="TEXT", help="This model's name in the report.")] = None,
    positions: Annotated[
        Literal["published", "balanced"],
        Option(help="published puts yes first; balanced puts the true answer first half the time."),
    ] = "published",
    max_side: MaxSide = None,
    lossless: Lossless = False,
    max_calls: MaxCalls = None,
    no_images: Annotated[bool, Option("--no-images", help="Leave the images out of the report.")] = False,
) -> Output:
    """Question a model about each case, and write the report."""
    from evolve.apps.probe.run import run_probe

    with shown_progress() as progress:
        result = run_probe(
            out=out,
            model=answerer,
            positions=positions,
            images=image_settings(max_side, None, lossless),
            show_images=not no_images,
            progress=progress,
            **setting,
            **given(policy=policy, strategy=strategy, name=name, max_calls=max_calls),
        )
    return result, str(result)


@command("bench", probe)
def bench(published: _Published = False, seed: _Seed = 0) -> Output:
    """Train and score every policy on the reference distribution of macular edema cases."""
    from evolve.apps.probe.bench import bench_policies

    result = bench_policies(published=published, seed=seed)
    return result, str(result)
