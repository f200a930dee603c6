"""Which kinds of call a study's models can answer. The record holds them, so that a replay agrees."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

from evolve.errors import InputError
from evolve.evaluation.requirements import REQUIRED_FEATURE, check_features
from evolve.models.open import Models
from evolve.records.folder import Folder
from evolve.records.lease import study_lock
from evolve.rules.base import Block
from evolve.rules.pipeline import Pipeline

log = logging.getLogger(__name__)


async def record_features(folder: Folder, models: Models, starts: Sequence[Block]) -> None:
    """Store each model's features when a pipeline first runs, and on a resume check that none was lost."""
    if not any(isinstance(start, Pipeline) for start in starts):
        return
    found = await _found(models)
    for start in starts:
        check_features(start, found)
    with study_lock(folder):
        record = folder.record()
        if "features" not in record.settings or not has_pipeline_calls(folder):
            record = replace(record, settings=record.settings | {"features": found})
            folder.write_record(record)
    _refuse_lost(record.settings["features"], found)
    _warn_of_lacking(record.settings["features"])


async def check_features_kept(folder: Folder, models: Models) -> None:
    """Raise an InputError if a model has lost a feature that it had when a pipeline made its first call."""
    if has_pipeline_calls(folder) and (stored := folder.record().settings.get("features")):
        _refuse_lost(stored, await _found(models))


async def _found(models: Models) -> dict[str, list[str]]:
    return {role: sorted(await model.features()) for role, model in models.answering.items()}


def has_pipeline_calls(folder: Folder) -> bool:
    record = folder.record()
    names = [name for name, block in record.strategies.items() if block["rule"] == "pipeline"]
    return any(
        (folder.run_dir(name, seed) / "calls.jsonl").exists() for name in names for seed in record.seeds
    )


def _refuse_lost(stored: Mapping[str, Sequence[str]], found: Mapping[str, Sequence[str]]) -> None:
    for role, features in stored.items():
        for key, needed in REQUIRED_FEATURE.items():
            if needed in features and needed not in found[role]:
                raise InputError(
                    f"When this study began, the model `{role}` could give readings with `{key}`, and now it "
                    "cannot. Serve it as before, or use a new --out folder."
                )


def _warn_of_lacking(stored: Mapping[str, Sequence[str]]) -> None:
    for role, features in stored.items():
        if lacking := [key for key, needed in REQUIRED_FEATURE.items() if needed not in features]:
            log.warning(
                "The backend of `%s` cannot give readings with %s, so the search leaves them out.",
                role,
                lacking_settings(lacking),
            )


def lacking_settings(keys: Sequence[str]) -> str:
    """Return a list of settings for a message."""
    return f"`{'` or `'.join(keys)}`"
