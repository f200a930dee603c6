"""Answering questions one by one with models that stay open. `Predictor` and the endpoint are built on it."""

import asyncio
from collections.abc import AsyncIterator, Mapping, MutableMapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from cachetools import LRUCache

from evolve.data.images.prepare import ImageStore
from evolve.data.reader import read_set
from evolve.data.source import DataSource, as_source
from evolve.errors import EvolveError, InputError
from evolve.evaluation.cases import present
from evolve.evaluation.evaluator import Evaluator, Trial
from evolve.evaluation.examples import load_examples, stored_examples, with_example_ids
from evolve.evaluation.outcomes import probabilities, score_in_full
from evolve.evaluation.questions import GivenImages, GivenOptions, QuestionLoader
from evolve.evaluation.requirements import check_classes
from evolve.evaluation.task import EvalTask, Given, check_models, load_setup, unfitted_message
from evolve.models.calllog import CallLog
from evolve.models.open import Models, Oracle, open_models
from evolve.models.settings import ModelSettings
from evolve.models.watch import ModelWatch
from evolve.rules.base import Block, Example
from evolve.rules.registry import RulePaths

# Questions about the same images can share calls, such as those about one frame.
_KEPT_REPLIES = 4096


@dataclass(frozen=True)
class PredictorAnswer:
    """A strategy's answer to one question.

    `prediction` is an option's letter, or None if no answer could be read. `probabilities` has a number for
    each letter, or is None if the model gives none. The rest counts the distinct calls that it needed.
    """

    prediction: str | None
    probabilities: dict[str, float] | None
    calls: int
    prompt_tokens: int
    completion_tokens: int


@dataclass(frozen=True)
class Answerer:
    """A strategy with its open models. It serves one event loop."""

    block: Block
    models: Models
    loader: QuestionLoader
    examples: Sequence[Example]
    evaluator: Evaluator
    watches: Sequence[ModelWatch]
    replies: MutableMapping[str, bytes]

    async def __call__(
        self, question: str, options: GivenOptions, images: GivenImages, metadata: Mapping[str, Any] | None
    ) -> PredictorAnswer:
        item, pictures = await asyncio.to_thread(self.loader.read, question, options, images, metadata)
        check_classes(self.block, [item])
        [case], client = present([item], "published"), self.models.client("answerer", CallLog())
        # Shielded, because another question may be waiting for the same call when this one is cancelled.
        trial = Trial(self.block, [case], lambda call: asyncio.shield(client.ask(call)), scorer=score_in_full)
        outcome, usage = await self.evaluator.answer(trial, case, pictures, self.examples), client.usage
        await self.require_same_models()
        found = probabilities(outcome, item.letters)
        return PredictorAnswer(
            outcome.prediction, found, usage.calls, usage.prompt_tokens, usage.completion_tokens
        )

    async def require_same_models(self) -> None:
        """Raise an error, and forget the kept replies, if a server's model has changed."""
        try:
            for watch in self.watches:
                await watch.require_unchanged()
        except EvolveError:
            self.replies.clear()
            raise


def load_answering(
    strategy: str | Path | Block,
    model: str | Given | ModelSettings,
    models: Mapping[str, str | Given | ModelSettings] | None,
    images: Given | None,
    rules: RulePaths,
    data: DataSource | str | Path | None,
) -> tuple[EvalTask, QuestionLoader]:
    """Read and check the inputs, before any model is opened.

    Without `data`, that of the study whose folder holds the strategy gives its settings and examples.
    """
    task = replace(load_setup(strategy, model, images, models, rules), measuring=False)
    if task.block.needs_fit:
        raise InputError(unfitted_message(task.block))
    own = [study.record().data_source.resolved(study.path) for study in task.sources]
    sources = [as_source(data)] if data else list({each.model_dump_json(): each for each in own}.values())
    items = read_set(sources[0], "unlabelled").items if data else []
    if not data and any(example.images for example in stored_examples(task.block)):
        for source in sources:
            # If the study's data is gone, the file or the cache of prepared images may still hold them.
            with suppress(InputError):
                items += read_set(source, "choices").items
    loader = QuestionLoader(
        sources[0] if len(sources) == 1 else as_source("none"), task.prep, task.block.metadata
    )
    return replace(task, block=with_example_ids(task.block, items, task.prep), items=items), loader


@asynccontextmanager
async def answering(task: EvalTask, loader: QuestionLoader) -> AsyncIterator[Answerer]:
    """Open and check the task's models, and close them on leaving."""
    shown = {(example.id, example.question) for example in stored_examples(task.block)}
    items = {item.id: item for item in task.items if (item.id, item.question) in shown}
    examples = await load_examples(task.block, items, loader.pictures)
    wanted, oracle = {"answerer": task.model, **task.models}, Oracle(task.items, ImageStore(task.prep))
    replies = LRUCache[str, bytes](_KEPT_REPLIES)
    async with open_models(wanted, oracle=oracle, replies=replies) as models:
        await check_models(task, models)
        watches = [model.watch for model in dict.fromkeys(models.values()) if model.watch]
        for model in models.values():
            # Nothing is logged that could be discarded later, so the answers are checked and not the replies.
            model.watch = None
        answerer = Answerer(
            task.block, models, loader, examples, Evaluator(loader.pictures), watches, replies
        )
        await answerer.require_same_models()
        yield answerer
