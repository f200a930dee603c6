"""Collects one model's answers to a converted set: multiple-choice, without images, and open-ended."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from hashlib import sha256
from pathlib import Path

import orjson

from evolve.apps.convert import prompts
from evolve.concurrency import gather, map_bounded
from evolve.data.images.prepare import ImageStore
from evolve.data.items import Item
from evolve.errors import naming
from evolve.evaluation.cases import present
from evolve.evaluation.diagnostics import warn_of_answers
from evolve.evaluation.evaluator import Evaluator, Trial, no_frames
from evolve.evaluation.requirements import check_features, needs_features
from evolve.models.client import ModelClient
from evolve.models.open import Models, Oracle, open_logged_models
from evolve.models.settings import ModelSettings
from evolve.models.types import Call, Reply
from evolve.progress import TaskCounter, Watcher, with_progress
from evolve.records.folder import read_record, write_record
from evolve.rules.base import Block

log = logging.getLogger(__name__)
_OPEN = "Question: {}\nAnswer with a word or a short phrase."
_OPEN_ITEMS = 1024
# Part of the names under which answers are stored, so a new value would have every model started again.
_KEY_SALT = "0.1.0"


@dataclass(frozen=True)
class ValidationSet:
    """The questions that every model is asked, and the settings that they are asked with."""

    # The items under `converted` and, if there is a baseline, the same questions in the same order under
    # `naive`.
    sets: Mapping[str, list[Item]]
    digests: Mapping[str, tuple[str, ...]]
    block: Block
    store: ImageStore
    open_tokens: int

    @property
    def items(self) -> list[Item]:
        return self.sets["converted"]

    def key(self, model: ModelSettings) -> str:
        """Return a hash of everything that determines this model's answers."""
        questions = {
            name: [[i.id, i.question, i.options, i.gold, dict(i.metadata)] for i in items]
            for name, items in self.sets.items()
        }
        settings = [
            model.identity(),
            self.block.hash(),
            self.store.prep.model_dump(),
            _OPEN,
            self.open_tokens,
            _KEY_SALT,
        ]
        return sha256(
            orjson.dumps([questions, self.digests, settings], option=orjson.OPT_SORT_KEYS)
        ).hexdigest()[:16]


@dataclass(frozen=True)
class ModelAnswers:
    """One model's answers to a validation set, as stored in the report's folder."""

    model: str
    ids: list[str]
    # Whether each answer was correct, by set name. The runs without images have ` blind` after the name.
    correct: dict[str, list[bool]]
    # Multiple-choice replies from which no answer could be read. They count as wrong.
    unanswered: int
    open: list[str]
    # The number of open-ended answers that reached the token limit.
    cut_off: int
    simulated: bool


async def collect_answers(
    model: ModelSettings,
    dataset: ValidationSet,
    folder: Path,
    max_calls: int | None,
    progress: Watcher | None,
) -> ModelAnswers:
    """Return the model's stored answers, or ask the model and store them.

    A model that has finished is not started again, so several models can take turns on one GPU.
    """
    path = folder / "answers" / f"{dataset.key(model)}.json"
    if path.is_file():
        log.info("%s: reading its stored answers from %s.", model.model, path)
        return read_record(path, "convert-answers", ModelAnswers)
    oracle = Oracle([item for items in dataset.sets.values() for item in items], dataset.store)
    opening = open_logged_models(folder, {"answerer": model}, max_calls=max_calls, oracle=oracle)
    async with opening as (models, call_log):
        if needs_features(dataset.block):
            check_features(dataset.block, {"answerer": await models["answerer"].features()})
        answers = await dataset.store.reader.watching(
            _ask_model(model.model, dataset, models.client("answerer", call_log), models, progress)
        )
        write_record(path, "convert-answers", asdict(answers))
    return answers


async def _ask_model(
    name: str, dataset: ValidationSet, client: ModelClient, models: Models, progress: Watcher | None
) -> ModelAnswers:
    """Ask every question with options, with and without its images, and then without options."""
    evaluator = Evaluator(dataset.store.pictures)
    # Balanced positions depend only on the ids, so a question's gold has the same letter in both sets.
    trials = {
        set_name + suffix: Trial(dataset.block, present(items, "balanced"), client.ask, frames)
        for set_name, items in dataset.sets.items()
        for suffix, frames in (("", None), (" blind", no_frames))
    }
    counter = TaskCounter(name, "item", (len(trials) + 1) * len(dataset.items))

    async def ask_open(item: Item) -> Reply:
        messages = prompts.user_turn(await dataset.store.pictures(item), _OPEN.format(item.question))
        with naming(f"Item {item.id!r}"):
            return await client.ask(Call(messages, max_tokens=dataset.open_tokens))

    scoring = gather(evaluator.evaluate_one(trial, counter.advance) for trial in trials.values())
    by_trial = dict(zip(trials, await with_progress(scoring, counter.tasks, models, progress), strict=True))
    warn_of_answers(name, by_trial["converted"])
    asking = map_bounded(ask_open, dataset.items, _OPEN_ITEMS, counter.advance)
    replies = await with_progress(asking, counter.tasks, models, progress)
    return ModelAnswers(
        model=name,
        ids=[item.id for item in dataset.items],
        correct={trial: [outcome.correct for outcome in outcomes] for trial, outcomes in by_trial.items()},
        unanswered=sum(outcome.prediction is None for outcomes in by_trial.values() for outcome in outcomes),
        # `spoken` leaves out the model's thinking, so an unfinished thought gives an empty answer.
        open=[reply.spoken for reply in replies],
        cut_off=sum(reply.truncated for reply in replies),
        simulated=models.simulated,
    )
