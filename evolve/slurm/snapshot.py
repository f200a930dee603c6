"""The copy of the study file that queued jobs read, so that later edits change none of them."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from evolve.config.yaml import dump_yaml
from evolve.errors import InputError
from evolve.records.folder import Folder
from evolve.serving.placement import setting_path
from evolve.study.plan import Plan
from evolve.study.settings import StudyFile


def snapshot_file(out: Path) -> Path:
    """Return the path of the study file that the jobs read."""
    return out / "slurm" / "study.yaml"


def snapshot(plan: Plan, out: Path) -> str:
    """Return the text of a study file that refers to no file but the data and those stored in `out`."""
    if not plan.is_grid:
        return dump_yaml(_keys(plan.first, out))
    data, answerers, splits = {}, {}, {}
    for cell, study in plan.every.items():
        keys = _keys(study, cell.folder(out).path)
        data[cell.data] = keys["data"] | {"name": cell.data, "test_only": cell in plan.test_only}
        answerers[cell.answerer] = keys["answerer"] | {"name": cell.answerer}
        if cell in plan.studies:
            split = (
                {"path": keys["split"]} if isinstance(study.settings.split, str) else keys.get("split", {})
            )
            splits[cell.data, cell.split] = split | {"name": cell.split, "data": cell.data}
    entries = {"data": data.values(), "answerer": answerers.values(), "split": splits.values()}
    first = next(iter(plan.studies)).folder(out).path
    return dump_yaml(_keys(plan.first, first) | {key: list(values) for key, values in entries.items()})


def _keys(study: StudyFile, out: Path) -> dict[str, Any]:
    for role, model in study.models.items():
        if any(parts.username or parts.password or parts.query for parts in map(urlsplit, model.url)):
            raise InputError(
                f"{setting_path(role)}.url holds a password or a query, which would be stored in {out}. "
                f"Remove it, and export the key as {model.api_key_env}: jobs inherit it."
            )
    # Unset keys stay unset, since the protocol decides their values.
    settings = study.settings.model_dump(mode="json", exclude_unset=True, exclude={"slurm"})
    settings["name"], settings["folder"] = study.name, str(study.base)
    settings["strategies"] = [
        {"use": block.plain(), "name": name, "mini": study.minis[name], "baseline": name in study.baselines}
        for name, block in study.starts.items()
    ]
    if study.settings.rules:
        settings["rules"] = sorted({str(out / file.identity["file"]) for file in study.rule_files.values()})
    if isinstance(study.settings.split, str):
        settings["split"] = str(Folder(out).split_file)
    return settings
