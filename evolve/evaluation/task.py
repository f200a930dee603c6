"""What `eval`, `audit` and `predict` share: loading a strategy, items and a model, and running them."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from evolve.concurrency import gather, run_blocking
from evolve.data.groups import grouping_of, regrouped
from evolve.data.images.prepare import ImagePrep, ImageStore, file_digests
from evolve.data.items import Item
from evolve.data.reader import Need, read_and_warn
from evolve.data.source import DataSource, as_source
from evolve.data.split.joins import Joins
from evolve.data.split.manifest import Split, listed_ids, read_split
from evolve.errors import InputError
from evolve.evaluation.cases import MINI_ITEMS, Case, check_metadata, present, stratified
from evolve.evaluation.evaluator import Evaluator, FrameFilter, Trial
from evolve.evaluation.example_images import cache_example_images
from evolve.evaluation.examples import joined_for, stored_examples, with_example_ids
from evolve.evaluation.outcomes import Outcomes, score_in_full
from evolve.evaluation.probabilities import require_probabilities
from evolve.evaluation.refusals import RefusedItems
from evolve.evaluation.requirements import (
    check_classes,
    check_features,
    check_readings,
    models_used,
    needs_features,
)
from evolve.evaluation.winner import check_winner
from evolve.messages import abbreviate
from evolve.models.calllog import log_version
from evolve.models.open import Models, Oracle, open_logged_models, require_resumable
from evolve.models.settings import ModelSettings, told_apart
from evolve.progress import TaskCounter, Watcher, with_progress
from evolve.records.events import Positions, Usage
from evolve.records.folder import Folder, StudyRecord
from evolve.records.image_digests import update_digests
from evolve.records.jsonl import newest_version
from evolve.records.objective import choose_objective
from evolve.records.plan import enclosing_studies, enclosing_study
from evolve.rules.base import Block
from evolve.rules.files import RuleFile
from evolve.rules.pipeline import Pipeline
from evolve.rules.registry import RulePaths, load_rules, load_strategy
from evolve.stats.objective import ACCURACY, Objective

log = logging.getLogger(__name__)
_RESULTS = ("predictions.jsonl", "eval.json", "audit.json", "predict.json")
# The `part` that stands for the items without a gold answer. It needs no split.
UNLABELLED = "unlabelled"

Given = Mapping[str, Any]


@dataclass(frozen=True)
class EvalTask:
    """The checked inputs of one evaluation."""

    block: Block
    items: list[Item]
    # The split's pool, if there is a split.
    pool: list[Item]
    model: ModelSettings
    prep: ImagePrep
    # The record of the study whose folder holds the split, if there is one.
    study: StudyRecord | None = None
    # The studies that the strategy or the split came from. Uses of their test part are recorded there.
    sources: Sequence[Folder] = ()
    # The further models that the strategy asks, by name.
    models: Mapping[str, ModelSettings] = field(default_factory=dict)
    # The items that the strategy shows as examples.
    examples: Sequence[Item] = ()
    # The digests that the image files of `items` had when they were checked, by id.
    digests: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # The file that holds the strategy's rule, if it comes from one.
    rule_file: RuleFile | None = None
    # The items that the same model refused in the split's study, with the reasons.
    refused: Mapping[str, str] = field(default_factory=dict)
    # The folder of `study`.
    split_folder: Path | None = None
    needs_probabilities: bool = field(default=False, kw_only=True)
    # The number of the data's rows that gave no item, by the kind of their warning.
    left_out: Mapping[str, int] = field(default_factory=dict)
    # The reader's warning about those that cannot be read, if there are any.
    warnings: tuple[str, ...] = ()
    # The name that the task has for each of the data's groups that is joined to another.
    joined: Mapping[str, str] = field(default_factory=dict)
    # Whether it measures an accuracy, which holds for whatever model is asked.
    measuring: bool = True
    # The name of the objective, if the user gave one.
    objective: str | None = None


@dataclass(frozen=True)
class Condition:
    """One way of showing the items, such as with balanced positions or without images."""

    cases: list[Case]
    frames: FrameFilter | None = None


@dataclass(frozen=True)
class EvalResult:
    """The fitted strategy, its outcomes under each condition, and what the calls cost."""

    block: Block
    outcomes: dict[str, Outcomes]
    usage: Usage
    # The calls that were not already in the folder's log.
    new_calls: int
    simulated: bool
    versions: dict[str, str]


def source_for(data: DataSource | str | Path, out: Path) -> DataSource:
    """Return the data as the folder `out` reads it, or raise InputError if nothing can be added there."""
    require_resumable(out)
    version = log_version(out / "calls.jsonl")
    if version is None or version >= newest_version("calls"):
        return as_source(data)
    log.warning(
        "%s is from an earlier release, so data and replies are read as they were then, with that release's "
        "mistakes. Use a new --out to have them read as they are now.",
        out,
    )
    return as_source(data).at_version(version)


def load_setup(
    strategy: str | Path | Block,
    model: str | Given | ModelSettings,
    images: Given | None,
    models: Mapping[str, str | Given | ModelSettings] | None,
    rules: RulePaths,
    folder: Folder | None = None,
) -> EvalTask:
    """Return a task without items. The study in `folder` brings its image and model settings."""
    own = load_rules(rules)
    block = load_strategy(strategy, own=own)
    study = folder.record() if folder else None
    stored = study.settings if study else {}
    settings = _model_settings(model, stored.get("answerer"), "the model")
    further = {
        name: _model_settings(given, stored.get("models", {}).get(name), f"the model {name!r}")
        for name, given in (models or {}).items()
    }
    prep = ImagePrep.parse(
        stored.get("images", {}) | own_image_settings(block) | dict(images or {}), "images"
    )
    check_readings(block, further, prep, "the strategy")
    homes = [] if isinstance(strategy, Block) else enclosing_studies(strategy)
    sources = {study.path: study for study in (folder, *homes) if study}
    used = {
        name: model for name, model in told_apart(settings, further).items() if name in models_used(block)
    }
    refused = folder.refused() if folder and study and study.answerer_model == settings.model else {}
    return EvalTask(
        block,
        [],
        [],
        settings,
        prep,
        study,
        [*sources.values()],
        used,
        rule_file=own.get(block.rule),
        refused=refused,
        split_folder=folder.path if folder else None,
    )


def load_task(
    strategy: str | Path | Block,
    data: DataSource | str | Path,
    model: str | Given | ModelSettings,
    split: str | Path | None,
    part: str | None,
    images: Given | None,
    models: Mapping[str, str | Given | ModelSettings] | None = None,
    rules: RulePaths = (),
    need: Need = "choices",
) -> EvalTask:
    """Read and check every input. A study's own split brings that study's image and model settings."""
    if part and part != UNLABELLED and not split:
        raise InputError(
            f"The part {part!r} needs a split. Give --split, or leave --part out to score all items."
        )
    task = load_setup(strategy, model, images, models, rules, enclosing_study(split) if split else None)
    cache_example_images(strategy, task.block)
    if task.study:
        log.info("The split is that of the study in %s, so its settings for images apply.", task.split_folder)
    source = as_source(data)
    loaded = read_and_warn(source, need)
    as_read, grouping = loaded.items, grouping_of(loaded, source)
    parts = read_split(Path(split), _splittable(as_read, Path(split)), source=source) if split else None
    if need == "choices" and not split:
        grouping.require_stated()
    joined = task.study.joined if task.study else grouping.joined
    if not (task.study or source.version or loaded.columns.group or "group" in source.columns):
        # Questions about the same image files are not independent, whatever else they show.
        joins = Joins(as_read, joined, by_name=True)
        joined = joined if joins.leaves_too_few(pictures=True) else joins.groups(pictures=True)
    joined = joined_for(task.block, as_read, joined)
    every_item = regrouped(as_read, joined)
    block = with_example_ids(task.block, every_item, task.prep)
    items, pool, examples = _divide(block, every_item, parts, part or "test")
    check_classes(block, items)
    return replace(
        task,
        block=block,
        items=items,
        pool=pool,
        examples=examples,
        digests=file_digests(items),
        left_out=loaded.left_out,
        warnings=tuple(message for kind, message in loaded.warnings.items() if kind == "unreadable"),
        joined=joined,
        measuring=need != "unlabelled",
    )


def _splittable(items: list[Item], split: Path) -> list[Item]:
    """Return the items that a split must fit. One of partly labelled data was made without the others."""
    if all(item.answer for item in items):
        return items
    listed = listed_ids(split)
    return [item for item in items if item.answer or item.id in listed]


def _model_settings(given: str | Given | ModelSettings, stored: Given | None, where: str) -> ModelSettings:
    """Return a model's settings. If the split's study had the same model, its settings fill the gaps."""
    asked = {"model": given} if isinstance(given, str) else given
    if isinstance(asked, Mapping) and stored and asked.get("model") == stored["model"]:
        asked = {**stored, **asked}
    return ModelSettings.parse(asked, where).identified()


def own_image_settings(block: Block) -> dict[str, Any]:
    """Return the image settings that a fitted pipeline, or any strategy from a study, carries."""
    images = block.fitted.images if isinstance(block, Pipeline) and block.fitted else None
    return images.model_dump(mode="json") if images else block.selected_with.images


def standalone_image_settings(block: Block, images: Given | None, command: str) -> ImagePrep:
    """Return the image settings for a `command` that has one model and no pool to fit a strategy on.

    It raises an InputError if the strategy cannot run there.
    """
    if block.needs_fit:
        raise InputError(
            f"This strategy must be fitted first, and {command} has no pool to fit it on. "
            f"{unfitted_message(block)} Or choose another --strategy."
        )
    if further := sorted(models_used(block)):
        raise InputError(
            f"This strategy asks the further model {further[0]!r}, and {command} asks one model at a time. "
            "Choose a --strategy whose readings have no `model`."
        )
    prep = ImagePrep.parse(own_image_settings(block) | dict(images or {}), "images")
    check_readings(block, (), prep, "the strategy")
    return prep


def _divide(
    block: Block, items: list[Item], parts: Split | None, part: str
) -> tuple[list[Item], list[Item], list[Item]]:
    """Return the items to score, the pool, and the items that the strategy shows as examples."""
    check_metadata(block.metadata, items)
    shown = {example.id for example in stored_examples(block)}
    examples = [item for item in items if item.id in shown]
    in_pool = set(parts.pool if parts else ())
    pool = [item for item in items if item.id in in_pool]
    if part == UNLABELLED:
        if not (items := [item for item in items if not item.answer]):
            raise InputError(
                f"--part {part} is for `evolve predict` on data in which some items have no gold answer. "
                "Choose another --part, or leave it out."
            )
    elif parts:
        wanted = set(parts.part(part))
        if not (items := [item for item in items if item.id in wanted]):
            raise InputError(f"The {part} part of the split is empty. Choose another --part.")
    if block.needs_fit and not pool:
        raise InputError(f"{unfitted_message(block)} Or give --split, so that it can learn on the pool.")
    if isinstance(block, Pipeline) and block.combine == "fitted" and block.needs_fit and part == "pool":
        log.warning(
            "The pipeline's weights are fitted on pool items, so its accuracy on the pool is too high. "
            "Score the holdout or the test part for a fair figure."
        )
    return items, pool, examples


def unfitted_message(block: Block) -> str:
    """Return what to tell a user whose strategy must be fitted where there is no pool."""
    if block.rule == "prob_vote":
        return "prior_removal needs a letter_prior. Write one in."
    return f"This {block.rule} strategy has something to learn from pool items. Use a study's winner.yaml."


def run_task(
    task: EvalTask,
    conditions: Mapping[str, Condition],
    positions: Positions,
    out: Path,
    max_calls: int | None,
    progress: Watcher | None,
    max_refused: int = 0,
) -> EvalResult:
    """Fit the strategy, and score it under each condition. Replies are logged in `out`, so it can resume.

    `positions` are those of the items that it is fitted on, unless the split is a study's.
    """
    images = ImageStore(task.prep)
    images.reader.expect(task.items, task.digests)
    oracle = Oracle([*task.items, *task.pool], images)
    refused = RefusedItems(max_refused, task.refused)

    async def work() -> EvalResult:
        opening = open_logged_models(
            out, {"answerer": task.model, **task.models}, max_calls=max_calls, oracle=oracle
        )
        async with opening as (models, calls):
            if changed := update_digests(out, task.items, task.digests):
                log.warning(
                    "%s: changed since an earlier command in %s. Items with these images are asked about "
                    "again, so the results may differ from the earlier ones.",
                    abbreviate([ref.name for ref in changed]),
                    out,
                )
            await check_models(task, models)
            known = {item.id: item for item in (*task.pool, *task.examples)}
            objective = _pool_objective(task) if task.block.needs_fit else ACCURACY
            evaluator = Evaluator(images.pictures, known, refused, objective)
            if task.needs_probabilities:
                first, ask = next(iter(conditions.values())).cases, models.client("answerer", calls).ask
                await require_probabilities(task.block.rule, task.block, first, evaluator, ask)
            training = _training_cases(task, positions) if task.block.needs_fit else []
            settled = None
            # An item that is refused may already be answered in another condition. A second pass is free.
            while settled != len(refused):
                settled, client = len(refused), models.client("answerer", calls)
                counter = TaskCounter(task.block.rule, "item", sum(len(c.cases) for c in conditions.values()))
                block = await evaluator.fit(task.block, training, client.ask)
                trials = [
                    Trial(block, c.cases, client.ask, c.frames, score_in_full) for c in conditions.values()
                ]
                scoring = gather(evaluator.evaluate_one(trial, counter.advance) for trial in trials)
                results = await with_progress(scoring, counter.tasks, models, progress)
            outcomes, versions = dict(zip(conditions, results, strict=True)), client.model.describe()
            return EvalResult(block, outcomes, client.usage, models.answered, models.simulated, versions)

    try:
        # Images are prepared while the models start.
        with images.preparing(task.items):
            return run_blocking(images.reader.watching(work()))
    except BaseException:
        if earlier := " and ".join(name for name in _RESULTS if (out / name).exists()):
            log.warning("%s still holds %s from an earlier command, not this one.", out, earlier)
        raise


async def check_models(task: EvalTask, models: Models) -> None:
    """Raise an InputError if the started models cannot run the strategy, or are not those of its study."""
    if needs_features(task.block):
        check_features(task.block, {role: await model.features() for role, model in models.items()})
    await check_winner(task.block, models, measuring=task.measuring)


def _pool_objective(task: EvalTask) -> Objective:
    """Return the objective that the strategy is fitted for. The scored items have no say in it."""
    if task.study and not task.objective:
        return task.study.objective
    return choose_objective(task.pool, task.objective)


def _training_cases(task: EvalTask, positions: Positions) -> list[Case]:
    """Return the pool cases to fit on: the mini of the split's study, or the one that a study would draw."""
    size = MINI_ITEMS
    if task.study:
        settings, plain = task.study.settings, task.block.plain()
        # A stored start lacks any key that its rule has gained since.
        names = [name for name, start in task.study.strategies.items() if start.items() <= plain.items()]
        positions, size = (
            task.study.positions,
            settings["minis"][names[0]] if names else settings["search"]["mini"],
        )
    classes = (task.study.objective if task.study else choose_objective(task.pool)).classes
    return stratified(present(task.pool, positions), classes)[:size]
