"""The documented interface, as lists of facts about each function, result, key, command and output.

After a release, with a clean checkout of it in RELEASE, this writes `interface.json` again:

    PYTHONPATH=RELEASE python -P tests/released/interface.py
"""

import dataclasses
import inspect
import json
import os
import re
import shutil
import sys
import typing
from pathlib import Path
from tempfile import TemporaryDirectory
from types import FunctionType

from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from typer.main import get_command

import evolve as package
from evolve.apps.describe.checklist import Checklist
from evolve.apps.probe.task import ProbeTask
from evolve.cli import application
from evolve.rules.registry import RULES
from evolve.study.keys import StudySettings
from tests.stored.release import COMMANDS, STORED, evolve, rows
from tests.stored.scripted_server import scripted_server

RELEASED = Path(__file__).with_name("interface.json")
# The reference leaves these fields of the public classes out.
INTERNAL_FIELDS = {"transform", "sources", "seconds", "transform_mime", "reader"}
# The keys of these mappings depend on the data, the replies, the search or the installed libraries.
VARYING = {"versions", "stopped_at", "categories", "answers", "block", "probabilities"}
STUDY = {
    "data": "data/items.jsonl",
    "split": {"sizes": [16, 8, 16]},
    "answerer": {"model": "simulated"},
    "strategies": ["fixed", "order_vote"],
    "seeds": [0],
    "budgets": [2],
    "search": {"islands": 2, "mini": 8},
}
GRID = STUDY | {"answerer": [{"model": "simulated", "name": n, "landscape": {"seed": ord(n)}} for n in "ab"]}
# Each runs after those above it. The key is the command's name, unless it has several forms.
RUNS = {
    "check": "check data/items.jsonl",
    "split": "split data/items.jsonl --sizes 16,8,16 --out split.json",
    "init": "init new --data data/items.jsonl --model simulated",
    **{
        name.format(kind): command.format(kind)
        for kind in ("study", "grid")
        for name, command in {
            "fetch {}": "fetch {}.yaml",
            "doctor {}": "doctor {}.yaml",
            "launch {}": "launch {}.yaml --out launched --dry-run",
            "run {} --dry-run": "run {0}.yaml --out {0} --dry-run",
            "run {}": "run {0}.yaml --out {0}",
            "status {}": "status {}",
            "replay {}": "replay {}",
            "report {}": "report {}",
            "export {}": "export {0} --costs --out {0}.jsonl",
        }.items()
    },
    "item": "item study q1",
    "predict": "predict fixed --data data/items.jsonl --model simulated --threshold 0.5 --out predict",
    **{
        name: COMMANDS[name]
        for name in ("eval", "audit", "convert", "convert-naive", "convert-report", "probe")
    },
    **{name: COMMANDS[name] for name in ("describe-score", "describe-correct", "describe-export")},
    "compare": "compare eval audit/predictions-balanced.jsonl",
    "probe synth": "probe synth --out fundus --count 2",
    "probe train": "probe train --cases data/cases.csv --policy textbook --out policy.json",
}
FILES = (
    *("split.json", "study/results.json", "grid/results.json", "study.jsonl", "grid.jsonl"),
    *("eval/eval.json", "eval/predictions.jsonl", "predict/predict.json", "predict/predictions.jsonl"),
    *("audit/audit.json", "convert/items.jsonl", "convert-report/validation.json"),
    *("probe/probe.json", "probe/streams.jsonl", "describe-score/scores.json", "describe-export/plain.jsonl"),
)


def python():
    """The public names, with each one's parameters, members and the attributes of its result."""
    found = {"evolve": package.__all__}
    for name in package.__all__:
        value = getattr(package, name)
        if inspect.isfunction(value):
            found[name] = _parameters(value)
            if dataclasses.is_dataclass(result := inspect.signature(value).return_annotation):
                found[f"{name}()"] = [f.name for f in dataclasses.fields(result) if f.name[0] != "_"]
        elif dataclasses.is_dataclass(value):
            found[name] = _parameters(value)
    for name, member in vars(package.Block).items():
        if not name.startswith(("_", "model_")) and isinstance(member, property | FunctionType):
            found[f"Block.{name}"] = ["property"] if isinstance(member, property) else _parameters(member)
    return found


def _parameters(function):
    """Each parameter with its default, after its number if it is positional, and which are required."""
    listed = [p for p in inspect.signature(function).parameters.values() if p.name not in INTERNAL_FIELDS]
    required = [p.name for p in listed if p.default is p.empty and p.kind != p.VAR_KEYWORD]
    return [f"requires {required}"] + [
        f"{number}: " * (p.kind < p.KEYWORD_ONLY) + str(p.replace(annotation=p.empty))
        for number, p in enumerate(listed)
    ]


def settings():
    """The keys of each kind of YAML file, with their defaults and choices."""
    files = {"study": StudySettings, "task": ProbeTask, "checklist": Checklist} | RULES
    return dict(section for name, model in files.items() for section in _sections(name, model))


def _sections(path, model):
    facts = [f"requires {[key for key, field in model.model_fields.items() if field.is_required()]}"]
    for key, field in model.model_fields.items():
        facts.append(key)
        if isinstance(field.default, str | int | float) or key in ("seeds", "budgets"):
            facts.append(f"{key}={to_jsonable_python(field.default)}")
        for part in _parts(field.annotation):
            if isinstance(part, str):
                facts.append(f"{key} takes {part}")
            elif inspect.isclass(part) and issubclass(part, BaseModel):
                yield from _sections(f"{path}.{key}", part)
    yield path, facts


def _parts(annotation):
    return [annotation, *(part for inner in typing.get_args(annotation) for part in _parts(inner))]


def commands(command=None, name="evolve"):
    """The flags and numbered arguments of each command, with their defaults and choices."""
    command = command or get_command(application())
    facts, required = [], []
    for number, parameter in enumerate(sorted(command.params, key=lambda p: p.param_type_name)):
        is_argument = parameter.param_type_name == "argument"
        names = [f"argument {number + 1}"] if is_argument else [*parameter.opts, *parameter.secondary_opts]
        # Read from the help, since versions of typer keep the choices in different places.
        usage = parameter.get_help_record(command.context_class(command)) or [""]
        choices = re.search(r"[\w-]+(\|[\w-]+)+", usage[0])
        required += names[:1] * parameter.required
        facts += names + [
            f"{names[0]} takes {choice}" for choice in (choices[0].split("|") if choices else ())
        ]
        if parameter.multiple or parameter.nargs == -1:
            facts.append(f"{names[0]} repeats")
        if getattr(parameter, "is_flag", False):
            facts.append(f"{names[0]} is a switch")
        if not parameter.required and parameter.default is not None:
            facts.append(f"{names[0]}={parameter.default}")
    found = {name: [f"requires {sorted(required)}", *facts]}
    for word, subcommand in getattr(command, "commands", {}).items():
        if not subcommand.hidden:
            found |= commands(subcommand, f"{name} {word}")
    return found


def outputs(home):
    """The keys that each command prints with `--json`, and those of each file of results."""
    shutil.copytree(STORED / "data", home / "data")
    (home / "study.yaml").write_text(json.dumps(STUDY))
    (home / "grid.yaml").write_text(json.dumps(GRID))
    with scripted_server() as url:
        found = {name: evolve(home, command, url) for name, command in RUNS.items()}
    for name in FILES:
        found[name] = rows(home / name) if name.endswith(".jsonl") else json.loads((home / name).read_text())
    return {name: sorted(set(_keys(content))) for name, content in found.items()}


def benchmark(home):
    """The keys of the one command that is slow."""
    return {"probe bench": sorted(_keys(evolve(home, "probe bench")))}


def _keys(value, path=""):
    if isinstance(value, list):
        for element in value:
            yield from _keys(element, path)
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield path + key
            if key not in VARYING:
                yield from _keys(inner, f"{path}{key}.")


if __name__ == "__main__":
    print(f"Describing {package.__file__}", file=sys.stderr)
    with TemporaryDirectory() as temporary:
        os.environ["EVOLVE_CACHE"] = f"{temporary}/cache"
        folder = Path(temporary).resolve()
        parts = {part.__name__: part() for part in (python, settings, commands)}
        parts |= {part.__name__: part(folder) for part in (outputs, benchmark)}
    # One line for each subject keeps the file short.
    text = (
        json.dumps(parts).replace('], "', '],\n  "').replace('": {"', '": {\n  "').replace(']}, "', ']},\n "')
    )
    RELEASED.write_text(text + "\n")
