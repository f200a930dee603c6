"""The command with which a study's winner answers the rows of its data that have no gold answer."""

import json
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from evolve.data.source import DataSource
from evolve.evaluation.task import UNLABELLED
from evolve.messages import counted
from evolve.models.settings import ModelSettings
from evolve.study.plan import Plan
from evolve.study.settings import StudyFile

# Stands for an address that is not known yet, or that may hold a secret.
_URL = "URL"
_DATA_FLAGS = {"path": "data", "columns": "column"} | {
    k: f"data-{k}" for k in ("subset", "split", "revision")
}


def predict_advice(plan: Plan, out: Path) -> tuple[str, ...]:
    """Return a sentence and a command for each cell of a finished study whose data has unlabelled rows."""
    advice = {}
    for cell, study in plan.studies.items():
        folder, name = cell.folder(out), cell.whole.name
        winners = (report / "winner.yaml" for report in (out / "report/cells" / name, out / "report"))
        rows, winner = folder.record().left_out.get(UNLABELLED), next(filter(Path.is_file, winners), None)
        if not (rows and winner) or name in advice:
            continue
        beside = out.resolve().with_name(f"{out.resolve().name}-predictions") / name
        words = [
            "evolve",
            "predict",
            str(winner),
            *_data_flags(study.data),
            "--split",
            str(folder.split_file),
        ]
        words += ["--part", UNLABELLED, "--out", str(beside), *_model_flags(study)]
        unknown = any(_URL in _keys(model, study).get("url", ()) for model in study.models.values())
        how = f", with each server's address in place of {_URL}" * unknown
        advice[name] = (
            f"To answer the {counted(rows, 'row')} without a gold answer{how}:\n  {shlex.join(words)}"
        )
    return tuple(advice.values())


def _data_flags(source: DataSource) -> Iterator[str]:
    for key, value in source.model_dump(mode="json", exclude_defaults=True).items():
        flag = "--" + _DATA_FLAGS.get(key, key.replace("_", "-"))
        if isinstance(value, dict):
            value = [f"{role}={column}" for role, column in value.items()]
        for each in value if isinstance(value, list) else [value]:
            yield from (flag,) if each is True else (flag, str(each))


def _model_flags(study: StudyFile) -> Iterator[str]:
    answerer = _keys(study.settings.answerer, study)
    yield from ("--model", answerer.pop("model"))
    for url in answerer.pop("url", ()):
        yield from ("--url", url)
    further = {name: _keys(model, study) for name, model in study.settings.models.items()}
    for flag, keys in ("--model-settings", answerer), ("--models", further):
        yield from (flag, json.dumps(keys, ensure_ascii=False)) if keys else ()
    for path in dict.fromkeys(file.path for file in study.rule_files.values()):
        yield from ("--rules", str(path))


def _keys(model: ModelSettings, study: StudyFile) -> dict[str, Any]:
    keys = model.located(study.base).model_dump(mode="json", exclude_defaults=True, exclude={"serve"})
    urls = [_URL if "@" in urlsplit(url).netloc or "?" in url else url for url in model.url]
    return keys | ({"url": urls or [_URL]} if urls or model.serve else {})
