"""Checking that an exported strategy is run with the models that it was selected with."""

import logging

from evolve.errors import InputError
from evolve.models.cache import CachedModel
from evolve.models.open import Models
from evolve.records.fingerprints import StudyModel
from evolve.rules.base import Block
from evolve.rules.pipeline import Pipeline

log = logging.getLogger(__name__)


async def check_winner(block: Block, models: Models, *, measuring: bool) -> None:
    """Raise an InputError if a study selected the strategy with other models, unless the user says so.

    When `measuring` an accuracy, to name another model says so.
    """
    for role, studied in block.selected_with.models.items():
        if role not in models:
            continue
        model, name = models[role], studied.identity.get("model")
        stated = model.settings.substitute
        if studied.gave_probabilities and model.describe().get("probabilities") == "text":
            difference: str | None = "its server gives no probabilities, and the study's did"
            # Weights that were fitted on probabilities mean nothing for letters that are read from text.
            stated |= measuring and bool(_other_settings(studied, model)) and not _is_fitted(block)
        elif difference := _other_settings(studied, model):
            stated |= measuring
        elif studied.fingerprint and model.watch:
            difference = await model.watch.difference_from(studied.fingerprint)
        if not difference:
            continue
        finding = f"The strategy was selected with {name} as `{role}`, and this model differs: {difference}."
        if not stated:
            where = "--model-settings '{substitute: true}'" if role == "answerer" else "--models"
            raise InputError(
                f"{finding} Use the study's model, served in the same way. To use this one all the same, "
                f"set `substitute: true` in its settings ({where}), and measure it with `evolve eval`."
            )
        log.warning("%s The study's accuracy does not hold for it.", finding)


def _other_settings(studied: StudyModel, model: CachedModel) -> str | None:
    """Return the settings that contradict the study's. Where one is left out, the replies decide."""
    given = model.settings.identity()
    # The fingerprint has one small picture at most, which says little of an image processor.
    if not model.settings.url:
        given.setdefault("processor", {})
    keys = [key for key in ("model", "revision", "processor") if key in studied.identity and key in given]
    other = [key for key in keys if given[key] != studied.identity[key]]
    return ", ".join(f"`{key}` is {given[key]!r} and was {studied.identity[key]!r}" for key in other) or None


def _is_fitted(block: Block) -> bool:
    return isinstance(block, Pipeline) and bool(block.fitted and block.fitted.weights)
