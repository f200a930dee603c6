"""Checking, before any call is made, that a pipeline's readings can be run."""

from collections.abc import Collection, Iterable, Mapping

from evolve.data.images.prepare import ImagePrep
from evolve.data.items import Item
from evolve.errors import InputError
from evolve.rules.base import Block
from evolve.rules.pipeline import Pipeline
from evolve.rules.pipeline.kinds import KINDS
from evolve.rules.pipeline.reading import Reading

# The feature that a backend needs for each setting of a reading.
REQUIRED_FEATURE = {f"score: {score}": kind.needs for score, kind in KINDS.items() if kind.needs} | {
    "think": "thought"
}


def unsupported(reading: Reading, features: Collection[str]) -> list[str]:
    """Return the settings of a reading that a backend with these features cannot give."""
    settings = [f"score: {reading.score}", *(["think"] if reading.think and not reading.kind.thinks else [])]
    return [key for key in settings if key in REQUIRED_FEATURE and REQUIRED_FEATURE[key] not in features]


def _numbered(block: Block) -> list[tuple[int, Reading]]:
    return list(enumerate(block.readings, start=1)) if isinstance(block, Pipeline) else []


def models_used(block: Block) -> set[str]:
    """Return the names of the further models that a strategy asks."""
    return {reading.model for _, reading in _numbered(block) if reading.model}


def check_readings(block: Block, models: Collection[str], images: ImagePrep, where: str) -> None:
    """Raise an InputError if a reading is repeated, names an unknown model, or asks for too many pixels."""
    readings = block.worded_readings if isinstance(block, Pipeline) else []
    for number, reading in enumerate(readings, start=1):
        if (first := readings.index(reading) + 1) < number:
            raise InputError(
                f"{where}: reading {number}: it repeats reading {first}, and would get the same replies. "
                "Remove it. For several chains of thought, set `think.samples`."
            )
        if reading.model and reading.model not in models:
            raise InputError(
                f"{where}: reading {number}: model: there is no model called {reading.model!r}. Add it under "
                "`models` in a study file, or with --models, as in '{large: {model: NAME, url: URL}}'."
            )
        if reading.max_side and reading.max_side > images.max_side:
            raise InputError(
                f"{where}: reading {number}: max_side: {reading.max_side} is above the "
                f"{images.max_side} pixels at which images are prepared. Lower it, or raise that limit."
            )


def check_classes(block: Block, items: Iterable[Item]) -> None:
    """Raise an InputError if the strategy has an operating point that applies to none of the items."""
    if isinstance(block, Pipeline) and block.fitted:
        block.fitted.require_classes(item.options for item in items)


def needs_features(block: Block) -> bool:
    return any(unsupported(reading, ()) for _, reading in _numbered(block))


def check_features(block: Block, features: Mapping[str, Collection[str]]) -> None:
    """Raise an InputError if a model's backend cannot give a reading.

    `features` is by role. A model that it leaves out is not checked.
    """
    for number, reading in _numbered(block):
        role = reading.model or "answerer"
        if role in features and (lacking := unsupported(reading, features[role])):
            raise InputError(
                f"reading {number}: {lacking[0]}: the backend of `{role}` cannot give this. "
                "Use vLLM or a model in process, or change the reading."
            )
