"""Writes reference.md from the models that validate the files. `make reference` runs it."""

import inspect
import json
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel

import evolve
from evolve.apps.describe.checklist import Checklist, Topic
from evolve.apps.probe.task import Concept, Evidence, ProbeTask, Region, TextbookStep
from evolve.data.images.prepare import ImagePrep
from evolve.data.source import DataSource
from evolve.data.split.make import SplitSettings
from evolve.models.prices import TokenPrices
from evolve.models.serve_settings import Serving
from evolve.models.settings import ModelSettings
from evolve.models.simulated.landscape import Landscape
from evolve.rules.base import Block
from evolve.rules.pipeline.fitted import ExampleImage, Fitted, StoredExample, TraitWeight
from evolve.rules.pipeline.keys import Thinking
from evolve.rules.pipeline.reading import Reading
from evolve.rules.registry import RULES, load_strategy
from evolve.search.settings import SearchSettings
from evolve.search.space import Space
from evolve.study.keys import LimitSettings, ReportSettings, StrategyEntry, StudySettings
from evolve.study.objective import OperatingPointSettings
from evolve.study.primary import PrimarySettings, SideSettings
from evolve.study.slurm_settings import SlurmSettings

INTERNAL_FIELDS = ("transform", "sources", "examples", "seconds", "reader", "transform_mime")
STUDY_FILE = (
    "A further model under `models` has the keys of `answerer`. In a grid, the entries of `data`, "
    "`answerer` and `split` take [a few more keys](studies.md#grids)."
)
STRATEGY_FILE = (
    "A key that you leave out gets the value in the column Start, which is that of the rule's "
    "starting strategy."
)
PYTHON = (
    "These names of the `evolve` package are the whole public API.\n\n"
    "A function that reads a question set takes a path, a hub id or a `DataSource`, which has "
    "[the keys of a study file's `data`](#data). `progress` is a function that is called while the work "
    "runs. It receives an object with `calls`, `calls_per_second`, `seconds_left` and `tasks`, and each "
    "task has a `name`, `done` and `total`."
)
SECTIONS = {
    "Top level": StudySettings,
    "`data`": DataSource,
    "`split`": SplitSettings,
    "`answerer` and `proposer`": ModelSettings,
    "`price`, in a model": TokenPrices,
    "`serve`, in a model": Serving,
    "`landscape`, in a model": Landscape,
    "An entry of `strategies`": StrategyEntry,
    "`operating_point`": OperatingPointSettings,
    "`limit`": LimitSettings,
    "`primary`": PrimarySettings,
    "`against`, in `primary`": SideSettings,
    "`search`": SearchSettings,
    "`space`, in `search`": Space,
    "`images`": ImagePrep,
    "`report`": ReportSettings,
    "`slurm`": SlurmSettings,
}
PIPELINE_PARTS = {
    "A reading of a `pipeline`": Reading,
    "`think`, in a reading": Thinking,
    "`fitted`, in a `pipeline`": Fitted,
    "An entry of `fitted.by_question`": TraitWeight,
    "An example under `fitted`": StoredExample,
    "An image of an example": ExampleImage,
}
OTHER_FILES = {
    "Probe task": {
        "The task": ProbeTask,
        "A concept": Concept,
        "A region": Region,
        "Evidence for a grade": Evidence,
        "A textbook step": TextbookStep,
    },
    "Checklist": {"The checklist": Checklist, "A question": Topic},
}


def shown(value):
    if isinstance(value, tuple) and value and isinstance(value[0], StrategyEntry):
        value = [entry.use for entry in value]
    if isinstance(value, tuple) and value and isinstance(value[0], BaseModel):
        value = [entry.model_dump(mode="json") for entry in value]
    if isinstance(value, BaseModel) or value in (None, (), {}, ""):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def bounds(field):
    """Return a sentence with a number's range, unless it only has to be positive."""
    words = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
    limits = {key: getattr(rule, key) for rule in field.metadata for key in words if hasattr(rule, key)}
    if limits.keys() == {"ge", "le"}:
        return f" From {limits['ge']:,} to {limits['le']:,}."
    if not limits.keys() & {"le", "lt"} and max(limits.values(), default=0) <= 1:
        return ""
    return f" {' and '.join(f'{words[key]} {limit:,}' for key, limit in limits.items()).capitalize()}."


def table(model, values, heading, skip=()):
    paper = SearchSettings().under("paper") if model is SearchSettings else None
    lines = [f"| Key | {heading} | Meaning |", "|---|---|---|"]
    for key, field in model.model_fields.items():
        if key in skip:
            continue
        default = values.get(key, field.get_default(call_default_factory=True))
        value = "required" if field.is_required() and key not in values else shown(default)
        if paper and getattr(paper, key) != default:
            value += f"; `paper`: {shown(getattr(paper, key)) or 'none'}"
        meaning = " ".join((field.description or "").split()) + bounds(field)
        if get_origin(field.annotation) is Literal:
            meaning += f" One of {', '.join(f'`{choice}`' for choice in get_args(field.annotation))}."
        lines.append(f"| `{key.rstrip('_')}` | {value} | {meaning.replace('|', '&#124;')} |")
    return "\n".join(lines)


def rule_keys(name):
    """Yield the paragraphs on a rule's keys, without the rows that `order_vote` or every rule has."""
    start, vote = load_strategy(name), load_strategy("order_vote")
    own = [key for key in type(start).model_fields if key not in Block.model_fields]
    shared = [
        key
        for key in own
        if name != "order_vote"
        and key in type(vote).model_fields
        and type(start).model_fields[key].description == type(vote).model_fields[key].description
        and getattr(start, key) == getattr(vote, key)
    ]
    if shared:
        yield f"It has these keys of `order_vote` too: {', '.join(f'`{key}`' for key in shared)}."
    if own:
        yield table(type(start), dict(start), "Start", skip=[*Block.model_fields, *shared])


def members(rule):
    """Return a table of the methods and properties that a rule may override or use."""
    lines = ["Its keys are those of [every rule](#every-rule).", "", "| Member | Meaning |", "|---|---|"]
    for name, member in vars(rule).items():
        if name.startswith(("_", "model_")) or not member.__doc__:
            continue
        if inspect.isfunction(member):
            _, *arguments = inspect.signature(member).parameters
            lines.append(f"| `{name}({', '.join(arguments)})` | {inspect.getdoc(member)} |")
        elif isinstance(member, property):
            lines.append(f"| `{name}` | {inspect.getdoc(member)} |")
    return "\n".join(lines)


def results(function):
    """Return a sentence that lists the attributes of what a function returns."""
    kind = inspect.signature(function).return_annotation
    names = (
        [f"`{field.name}`" for field in fields(kind) if field.name[0] != "_"] if is_dataclass(kind) else []
    )
    return f"\n\nThe result has the attributes {', '.join(names)}." if names else ""


def bare_signature(function):
    parameters = inspect.signature(function).parameters.values()
    return inspect.Signature([p.replace(annotation=p.empty) for p in parameters])


def page():
    parts = ["# Reference", "Generated from the code by `make reference`.", "## Study file", STUDY_FILE]
    for title, model in SECTIONS.items():
        parts += [f"### {title}", table(model, {}, "Default")]
    parts += [
        "## Strategy file",
        STRATEGY_FILE,
        "### Every rule",
        table(Block, {key: value for key, value in load_strategy("fixed") if key != "rule"}, "Start"),
    ]
    for name, rule in RULES.items():
        parts += [f"### `{name}`", inspect.getdoc(rule), *rule_keys(name)]
    for title, model in PIPELINE_PARTS.items():
        parts += [f"### {title}", table(model, {}, "Default")]
    for title, models in OTHER_FILES.items():
        parts.append(f"## {title}")
        for part, model in models.items():
            parts += [f"### {part}", table(model, {}, "Default")]
    parts += ["## Python", PYTHON]
    for name in evolve.__all__:
        found = getattr(evolve, name)
        if inspect.isfunction(found):
            parts += [f"### `{name}{bare_signature(found)}`", inspect.getdoc(found) + results(found)]
        elif inspect.isclass(found) and found.__name__ == name:
            names = [field.name for field in fields(found)] if is_dataclass(found) else []
            public = ", ".join(field for field in names if field not in INTERNAL_FIELDS)
            parts += [f"### `{name}({public})`" if public else f"### `{name}`", inspect.getdoc(found)]
            parts += [members(found)] if found is Block else []
            if found is evolve.Predictor:
                parts[-2] = f"### `{name}{bare_signature(found)}`"
                parts.append("[Using a winner](winner.md#in-python) shows how it is called.")
    parts += [
        "### `Strategy`, `Ask` and `Wording`",
        "`Strategy` is another name for `Block`. `Ask` is the type of the function that takes a `Call` and "
        "returns its `Reply`. `Wording` is the type of a key that holds prompt text. "
        "[Adding a rule](strategies.md#adding-a-rule) shows how they are used.",
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page())
