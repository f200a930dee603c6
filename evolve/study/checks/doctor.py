"""`diagnose_study`: whether a study will run on this machine and its servers, before anything large."""

import asyncio
import logging
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from tempfile import TemporaryDirectory

from evolve.concurrency import gather, run_blocking
from evolve.data.formats.hub import is_cached
from evolve.data.images.cache import cache_folder
from evolve.data.images.prepare import ImageStore
from evolve.data.items import Item
from evolve.errors import EvolveError
from evolve.evaluation.cases import Case, check_metadata, present
from evolve.evaluation.requirements import REQUIRED_FEATURE, check_features
from evolve.models.open import PROPOSER, Models, open_models
from evolve.models.settings import ModelSettings
from evolve.models.templates import IMAGES_MOVED, image_order
from evolve.rules.base import Block
from evolve.rules.pipeline import Pipeline
from evolve.rules.pipeline.kinds import KINDS
from evolve.rules.pipeline.reading import Reading
from evolve.serving.checks import GIB, Check, gib
from evolve.study.checks.features import lacking_settings
from evolve.study.checks.hardware import on_login_node
from evolve.study.checks.largest import LargeCall, largest_calls, send_largest
from evolve.study.checks.machine import by_answerer, for_answerer, has_pipeline, machine_checks
from evolve.study.checks.preflight import preflight
from evolve.study.images import items_in_order_of_need
from evolve.study.inputs import QuestionSets
from evolve.study.pins import pinned
from evolve.study.plan import Plan, load_plan
from evolve.study.prepare import prepare
from evolve.study.settings import StudyFile, StudySource

# How long a failing server is waited for, one reply may take, and all the checks of a server may take.
# A server that never answers its first call thus fails, and the checks of one that is only slow are skipped.
_PATIENCE_SECONDS, _REPLY_SECONDS, _SERVER_SECONDS = 5.0, 30.0, 40.0
# Prepared images and logs take less than this in most studies.
_CACHE_BYTES = 2 * GIB
_warnings: ContextVar[list[logging.LogRecord]] = ContextVar("warnings")


@dataclass(frozen=True)
class Diagnosis:
    """The checks of a study on this machine."""

    checks: list[Check]

    @property
    def ok(self) -> bool:
        return all(check.ok for check in self.checks)

    def __str__(self) -> str:
        lines = [f"{check.status:<8}{check.name}\n{'':<8}{check.message}" for check in self.checks]
        failed, skipped = (sum(c.status == status for c in self.checks) for status in ("failed", "skipped"))
        last = f"{failed} of {len(self.checks)} checks failed" if failed else "No check failed"
        return "\n".join([*lines, last + (f", and {skipped} could not be made." if skipped else ".")])


def diagnose_study(study: StudySource) -> Diagnosis:
    """Check the software, GPUs, disk, data and servers that a study or a grid needs.

    Nothing large is downloaded and no server is started. Each model with a `url` is sent a few calls.
    """
    plan = load_plan(study).changed(lambda _, each: pinned(each))
    checks = [*machine_checks(plan, queued=on_login_node()), _check_cache()]
    with _collecting_warnings():
        sets, data = _check_data(plan)
        return Diagnosis([*checks, *data, *run_blocking(_check_models(plan, sets))])


def _check_cache() -> Check:
    cache = cache_folder().absolute()
    existing = next(folder for folder in (cache, *cache.parents) if folder.exists())
    free, fix = shutil.disk_usage(existing).free, "Export EVOLVE_CACHE as another folder."
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        return Check.failed("cache", f"{existing} is not a writable folder. {fix}")
    facts = f"{cache}, for prepared images and servers' logs, has {gib(free)} free."
    return Check.warning("cache", f"{facts} {fix}") if free < _CACHE_BYTES else Check.passed("cache", facts)


def _check_data(plan: Plan) -> tuple[list[list[Case]], list[Check]]:
    """Read each data set with its splits, as `run` would for a new folder, and return the cases of each."""
    groups: dict[str, list[tuple[StudyFile, bool]]] = {}
    for cell, study in plan.every.items():
        if cell.answerer == plan.answerers[0]:
            name = f"data: {cell.data}" if cell.data else "data"
            groups.setdefault(name, []).append((study, cell in plan.studies))
    sets, checks = [], []
    for name, studies in groups.items():
        first = studies[0][0]
        if first.settings.data.on_hub(first.base) and not is_cached(first.data):
            checks.append(
                Check.skipped(name, f"{first.data.path} is not downloaded yet. Run `evolve fetch`.")
            )
            continue
        reader = QuestionSets()
        with _logged_warnings() as warnings:
            try:
                items = {item.id: item for each in studies for item in _used_items(*each, reader)}
            except EvolveError as error:
                checks.append(Check.failed(name, str(error)))
                continue
        sets.append(present(list(items.values()), "published"))
        checks.append(
            _passed(
                name, f"The items and their images can be read; {len(items):,} will be asked about.", warnings
            )
        )
    return sets, checks


def _used_items(study: StudyFile, searched: bool, reader: QuestionSets) -> list[Item]:
    """Return the items that a study would use, or raise the error that `run` would raise about them."""
    if searched:
        with TemporaryDirectory() as folder:
            prepared = prepare(study, folder, reader)
            preflight(prepared)
        return items_in_order_of_need(prepared)
    questions = reader.read(study.data)
    questions.digests(questions.items)
    for block in study.starts.values():
        check_metadata(block.metadata, questions.items)
    return questions.items


async def _check_models(plan: Plan, sets: Sequence[Sequence[Case]]) -> list[Check]:
    studies = by_answerer(plan)
    first = next(iter(studies.values()))
    calls: dict[str, list[LargeCall]] = {}
    if any(model.url for study in studies.values() for model in study.models.values()):
        starts, pictures = _with_further_models(first), ImageStore(first.settings.images).pictures
        for cases in sets:
            for role, found in (await largest_calls(starts, cases, pictures)).items():
                calls.setdefault(role, []).extend(found)

    async def check_model(label: str, role: str) -> list[Check]:
        own, model = [], studies[label].models[role]
        if model.url:
            own = await _check_server(studies[label], role, model, calls.get(role, []) if sets else None)
        elif role != PROPOSER:
            reason = "it has no `url`, and no model is started here. `evolve run` sends it first."
            own = [Check.skipped(f"largest item: {role}", reason)]
        return [replace(check, name=for_answerer(check.name, label)) for check in own]

    # Together, so that servers that hang are waited for once.
    found_by_model = await gather(
        check_model(label, role)
        for label, study in studies.items()
        for role in study.models
        if role == "answerer" or study is first
    )
    return [check for own in found_by_model for check in own]


def _with_further_models(study: StudyFile) -> Mapping[str, Block]:
    """Return the starts, and each pipeline's first reading with each further model that it may try."""
    starts = dict(study.starts)
    for name, block in study.starts.items():
        for role in study.settings.models:
            if isinstance(block, Pipeline) and role in (study.search.space.models or [role]):
                readings = [block.readings[0].changed(model=role, score=Reading().score, think=None)]
                starts[f"{name}, with `model: {role}`"] = block.with_structure(readings, "mean")
    return starts


async def _check_server(
    study: StudyFile, role: str, model: ModelSettings, calls: Sequence[LargeCall] | None
) -> list[Check]:
    """Check one model's servers. `calls` is None if the data could not be read."""
    limits = {
        "patience": min(model.patience, _PATIENCE_SECONDS),
        "timeout": min(model.timeout, _REPLY_SECONDS),
    }
    settings = model.model_copy(update=limits)
    checks, name = [], f"server: {role}"
    thinking = study.search.space.think_tokens * has_pipeline(study)
    with _logged_warnings() as warnings:
        try:
            async with asyncio.timeout(_SERVER_SECONDS), open_models({role: settings}) as models:
                checks.append(_check_description(name, role, models, warnings))
                if role != PROPOSER and has_pipeline(study):
                    name = f"features: {role}"
                    checks.append(_check_features(study, role, await models[role].features(), warnings))
                name = f"largest item: {role}"
                if role != PROPOSER and calls is None:
                    checks.append(Check.skipped(name, "the data has not been read."))
                elif calls:
                    checks.append(await _check_largest(name, models, role, calls, thinking, warnings))
        except EvolveError as error:
            checks.append(Check.failed(name, str(error)))
        except TimeoutError:
            slow = f"the server took more than {_SERVER_SECONDS:g} s. If it is busy, try again later."
            checks.append(Check.skipped(name, slow))
    return checks


def _check_description(name: str, role: str, models: Models, warnings: list[logging.LogRecord]) -> Check:
    described = models[role].describe()
    details = ", ".join(f"{key}: {value}" for key, value in described.items())
    check = _passed(name, f"{models[role].settings.model} answers ({details}).", warnings)
    # The client warns only once it sends a caption, which a search may be the first to do.
    if role != PROPOSER and described.get("image order") == image_order(True):
        return Check.warning(name, f"{check.message} On this server, {IMAGES_MOVED}.")
    return check


def _check_features(
    study: StudyFile, role: str, features: frozenset[str], warnings: list[logging.LogRecord]
) -> Check:
    name = f"features: {role}"
    for strategy, start in study.starts.items():
        try:
            check_features(start, {role: features})
        except EvolveError as error:
            return Check.failed(name, f"The strategy {strategy}: {error}")
    space = study.search.space
    wanted = [
        *(f"score: {score}" for score in space.scores or KINDS),
        *(["think"] if space.think_tokens else []),
    ]
    if lacking := [
        key for key in wanted if key in REQUIRED_FEATURE and REQUIRED_FEATURE[key] not in features
    ]:
        return Check.warning(
            name,
            f"The server cannot give readings with {lacking_settings(lacking)}, so the search will leave "
            "them out. To include them, use vLLM or a model in process.",
        )
    return _passed(name, "The server can give every kind of reading that the search may try.", warnings)


async def _check_largest(
    name: str,
    models: Models,
    role: str,
    calls: Sequence[LargeCall],
    thinking: int,
    warnings: list[logging.LogRecord],
) -> Check:
    """Send the largest calls. `thinking` is the most tokens that the search may think for."""
    replies = [await send_largest(models, role, large) for large in calls]
    large, reply = max(zip(calls, replies, strict=True), key=lambda pair: pair[1].prompt_tokens)
    facts = f"Item {large.item!r}, with {len(large.call.pictures)} images, was answered"
    if reply.prompt_tokens and not large.call.continuations:
        context = models[role].describe().get("context")
        facts += f"; its prompt has {reply.prompt_tokens:,} tokens" + (f" of {context}" if context else "")
        if context and 0 <= (room := int(context) - reply.prompt_tokens) < thinking:
            facts += f". That leaves {room:,} for thinking, and a reading that needs more is withdrawn"
    return _passed(name, f"{facts}.", warnings)


def _passed(name: str, message: str, warnings: list[logging.LogRecord]) -> Check:
    """Return a passed check with the warnings logged since the last one."""
    texts = dict.fromkeys(record.getMessage() for record in warnings)
    warnings.clear()
    return Check.warning(name, " ".join([message, *texts])) if texts else Check.passed(name, message)


class _WarningCollector(logging.Handler):
    """Adds each warning to the list of the task that logged it."""

    def emit(self, record: logging.LogRecord) -> None:
        _warnings.get([]).append(record)


@contextmanager
def _collecting_warnings() -> Iterator[None]:
    """Keep the package's warnings for the result. The command would otherwise print each one twice."""
    logger = logging.getLogger("evolve")
    others, logger.handlers = logger.handlers, [_WarningCollector(logging.WARNING)]
    try:
        yield
    finally:
        logger.handlers = others


@contextmanager
def _logged_warnings() -> Iterator[list[logging.LogRecord]]:
    """Yield the list that gets the warnings of this task, and of those that it starts."""
    token = _warnings.set([])
    try:
        yield _warnings.get()
    finally:
        _warnings.reset(token)
