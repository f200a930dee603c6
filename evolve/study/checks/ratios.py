"""The ratios between the prices of a local model's tokens. The record holds them, so that a replay agrees."""

import logging
from dataclasses import replace
from io import BytesIO
from math import inf
from weakref import WeakKeyDictionary

from evolve.data.images.prepare import ImageStore
from evolve.errors import ContextOverflow, InputError
from evolve.models.cache import CachedModel
from evolve.models.open import Models
from evolve.models.prices import Ratios, TokenPrices
from evolve.models.timing import measure_ratios
from evolve.records.lease import study_lock
from evolve.study.checks.features import has_pipeline_calls
from evolve.study.context import RunContext
from evolve.study.prepare import Prepared
from evolve.study.run_config import StoredSettings

log = logging.getLogger(__name__)
# The servers that users run on their own hardware. A hosted API's time says nothing of its prices.
_LOCAL_SERVERS = ("vllm", "llamacpp")
# No journal has the timings, so they must fit in what a limit keeps for the checks of a model.
_SHARE_OF_LIMIT = 0.01
# The cells and folds that one process searches share a measurement.
_measured: WeakKeyDictionary[CachedModel, Ratios] = WeakKeyDictionary()


async def record_ratios(
    prepared: Prepared, models: Models, runs: list[RunContext], images: ImageStore
) -> None:
    """Time the local models before a pipeline's first call, and give the runs the prices that are stored."""
    folder = prepared.folder

    def settled() -> bool:
        return "ratios" in folder.record().settings or has_pipeline_calls(folder)

    local = {role: model for role, model in models.answering.items() if _is_timed(model)}
    if local and any(run.config.start.rule == "pipeline" for run in runs) and not settled():
        size = _picture_size(prepared, images)
        limit = prepared.record.limit
        allowed = _SHARE_OF_LIMIT * limit.amount / len(local) if limit and limit.unit == "tokens" else inf
        found = {role: (await _ratios(role, model, size, allowed))._asdict() for role, model in local.items()}
        with study_lock(folder):
            # Another task of the study may have been first.
            if not settled():
                record = folder.record()
                folder.write_record(replace(record, settings=record.settings | {"ratios": found}))
    prices = StoredSettings.of(folder.record()).prices_by_model
    for run in runs:
        run.config = replace(run.config, prices=prices)


def _is_timed(model: CachedModel) -> bool:
    if model.simulated or isinstance(model.settings.price, TokenPrices):
        return False
    return not model.settings.url or model.describe().get("server") in _LOCAL_SERVERS


def _picture_size(prepared: Prepared, images: ImageStore) -> tuple[int, int] | None:
    from PIL import Image

    first = next((item.images[0] for item in prepared.cases.pool_items.values() if item.images), None)
    return Image.open(BytesIO(images.picture(first).data)).size if first else None


async def _ratios(role: str, model: CachedModel, size: tuple[int, int] | None, allowed: float) -> Ratios:
    if model not in _measured:
        try:
            _measured[model] = await measure_ratios(model.uncached, size, allowed=allowed)
        except (InputError, ContextOverflow):
            # If the study's own calls are refused too, their error is the one to show.
            _measured[model] = Ratios()
        log.info(
            "On `%s`, a cached token costs %g new ones, and a generated token %g.", role, *_measured[model]
        )
    return _measured[model]
