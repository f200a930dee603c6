"""`convert_questions`, which turns an open-ended dataset into a multiple-choice item file."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from evolve import __version__
from evolve.apps.convert.itemfile import OutputPaths, write_outputs
from evolve.apps.convert.recipe import Recipe
from evolve.apps.convert.stages import ConvertedQuestion, QuestionConverter
from evolve.concurrency import map_bounded, run_blocking
from evolve.data.groups import grouping_of, regrouped
from evolve.data.images.prepare import ImagePrep, ImageStore, file_digests
from evolve.data.items import Item
from evolve.data.reader import read_and_warn
from evolve.data.source import DataSource, as_source
from evolve.errors import InputError, naming
from evolve.evaluation.task import Given
from evolve.messages import counted, simulated_prefix
from evolve.models.client import ModelClient
from evolve.models.open import Models, open_logged_models, require_resumable
from evolve.models.settings import SIMULATED, ModelSettings, model_settings
from evolve.models.types import Ask
from evolve.progress import Task, Watcher, with_progress
from evolve.records.folder import write_record

log = logging.getLogger(__name__)
# With five writers per question, this keeps several servers busy while the images still fit in their caches.
_OPEN_ITEMS = 128


@dataclass(frozen=True)
class Conversion:
    """The outcome of `convert_questions`: the counts of questions, the cost, and the output files."""

    # These three counts add up to the number of questions in the data.
    converted: int
    passed_through: int
    set_aside: int
    # Converted questions that were refined, and those for which a writer, review or revision failed.
    refined: int
    incomplete: int
    # The number of questions set aside, by the stage that failed.
    stopped_at: dict[str, int]
    method: str
    calls: int
    new_calls: int
    tokens: int
    simulated: bool
    out: Path
    set_aside_file: Path

    def __str__(self) -> str:
        stages = ", ".join(f"{count:,} at the {stage}" for stage, count in self.stopped_at.items())
        lines = [
            f"{simulated_prefix(self.simulated)}{self.converted:,} converted ({self.method}; "
            f"{self.refined:,} refined), {self.passed_through:,} passed through, "
            f"{self.set_aside:,} set aside.",
            f"{counted(self.calls, 'call')} ({self.new_calls:,} new), {self.tokens:,} tokens.",
            f"Items, with model-written distractors: {self.out}",
        ]
        return "\n".join(lines + [f"Set aside ({stages}): {self.set_aside_file}"] * bool(self.set_aside))


def convert_questions(
    data: DataSource | str | Path,
    out: str | Path,
    model: str | Given | ModelSettings,
    *,
    images: Given | None = None,
    max_calls: int | None = None,
    progress: Watcher | None = None,
    **recipe: Any,
) -> Conversion:
    """Give each open question three model-written distractors, and write an item file.

    `model` and `images` are as for `evaluate`. `recipe` takes `method`, `per_writer`, `threshold`, `rounds`,
    `note_length`, `max_tokens` and `seed`, as the command does. Repeating the call resumes an interrupted
    conversion.
    """
    source, outputs = as_source(data), OutputPaths(Path(out))
    require_resumable(outputs.work)
    options, settings = Recipe.parse(recipe, "convert"), writing_model(model, "the model")
    store = ImageStore(ImagePrep.parse(images or {}, "images"))
    outputs.check(Path(source.path).expanduser())
    loaded = read_and_warn(source, "open")
    grouping = grouping_of(loaded, source)
    # The new file states each item's group, so no later command would ask.
    grouping.require_stated()
    items = regrouped(loaded.items, grouping.joined)
    open_items = [item for item in items if not item.options]
    if not open_items:
        log.warning("%s has no open questions, so all its questions pass through unconverted.", source.path)
    store.reader.expect(items, file_digests(items))

    async def work() -> Conversion:
        opening = open_logged_models(outputs.work, {"writer": settings}, max_calls=max_calls)
        async with opening as (models, call_log):
            client = models.client("writer", call_log)
            results = await _convert(open_items, store, client.ask, options, models, progress)
            provenance = {"model": settings.model, "method": options.method, "simulated": models.simulated}
            write_outputs(outputs, items, results, provenance, options.seed)
            result = _summarise(len(items), list(results.values()), options, client, outputs)
            details = {
                "out": outputs.items.name,
                "set_aside_file": outputs.set_aside.name,
                "recipe": options.model_dump(),
                "model": settings.identity(),
                "images": store.prep.model_dump(),
                "versions": {"vqa-evolve": __version__} | client.model.describe(),
            }
            write_record(outputs.work / "convert.json", "convert", asdict(result) | details)
            return result

    result = run_blocking(work())
    _warn(result)
    return result


def writing_model(model: str | Given | ModelSettings, where: str) -> ModelSettings:
    """Parse the settings of a model that must write free text, which the simulator cannot do."""
    settings = model_settings(model, where)
    if settings.model == SIMULATED and not settings.url:
        raise InputError(f"{where}: the simulator only picks letters, and cannot write. Name a real model.")
    return settings


async def _convert(
    items: Sequence[Item],
    store: ImageStore,
    ask: Ask,
    recipe: Recipe,
    models: Models,
    progress: Watcher | None,
) -> dict[str, ConvertedQuestion]:
    """Convert the open questions, and return the results by item id."""
    counts = Counter[str]()

    async def convert_one(item: Item) -> ConvertedQuestion:
        with naming(f"Item {item.id!r}"):
            result = await QuestionConverter(item, await store.pictures(item), ask, recipe, counts).convert()
        counts.update(done=1, aside=bool(result.failure))
        return result

    def tasks() -> list[Task]:
        writing = Task("write and review", "item", counts["write"], len(items))
        overall = Task("convert", "item", counts["done"], len(items), f"{counts['aside']} set aside")
        return [writing, overall] if recipe.method == "agentic" else [overall]

    work = store.reader.watching(map_bounded(convert_one, items, _OPEN_ITEMS))
    results = await with_progress(work, tasks, models, progress)
    return {item.id: result for item, result in zip(items, results, strict=True)}


def _summarise(
    items: int,
    results: Sequence[ConvertedQuestion],
    options: Recipe,
    client: ModelClient,
    outputs: OutputPaths,
) -> Conversion:
    kept = [one for one in results if not one.failure]
    return Conversion(
        converted=len(kept),
        passed_through=items - len(results),
        set_aside=len(results) - len(kept),
        refined=sum(len(one.scores) > 1 for one in kept),
        incomplete=sum(bool(one.skipped) for one in kept),
        stopped_at=dict(Counter(one.failure.partition(":")[0] for one in results if one.failure)),
        method=options.method,
        calls=client.usage.calls,
        new_calls=client.model.answered,
        tokens=client.usage.tokens,
        simulated=client.model.simulated,
        out=outputs.items,
        set_aside_file=outputs.set_aside,
    )


def _warn(result: Conversion) -> None:
    if result.incomplete:
        log.warning(
            "%d converted questions went without a writer, a review or a revision, because it failed. "
            "`answer_details.skipped` gives the reason for each question.",
            result.incomplete,
        )
    if result.set_aside > result.converted:
        log.warning(
            "%d of %d open questions were set aside, so the rest may not be representative of the dataset. "
            "The reasons are in %s.",
            result.set_aside,
            result.set_aside + result.converted,
            result.set_aside_file,
        )
