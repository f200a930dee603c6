"""The `pipeline` strategy: its keys, how it decides, and how it is fitted."""

from asyncio import Lock
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, ValidationError, field_validator, model_validator

from evolve.config.schema import explain
from evolve.data.classes import class_of
from evolve.data.images.prepare import ImagePrep
from evolve.limits import MAX_READINGS
from evolve.models.types import Ask, Call, Reply
from evolve.rules.base import Block, Decision, Example, Question, TrainingSet, Wording
from evolve.rules.pipeline.combine import Combine, ScoreMatrix, combined, confident
from evolve.rules.pipeline.fitted import Fitted, StoredExample, choose_examples, with_examples
from evolve.rules.pipeline.reading import Reading
from evolve.rules.pipeline.scores import NOT_READ, ReadingScore, read
from evolve.rules.pipeline.traits import traits_of
from evolve.rules.pipeline.weights import FittedWeights, LabelledItems, fit_weights
from evolve.stats.totals import Floats


@dataclass(frozen=True, slots=True)
class PipelineDecision(Decision):
    """A pipeline's decision, with the scores of its readings up to any early stop, and any fitted weights."""

    scores: tuple[ReadingScore, ...] = ()
    weights: tuple[float, ...] = ()


class Pipeline(Block):
    """Several ways of asking, called readings, each score every option, and their scores are combined."""

    frozen_keys: ClassVar[tuple[str, ...]] = (*Block.frozen_keys, "fitted")

    rule: Literal["pipeline"]
    text_instructions: Wording
    """Follows the question in a reading with `score: option_text`."""
    verify_instructions: Wording
    """Follows the proposed answer in a reading with `score: verify`."""
    think_instructions: Wording
    """Says what to write, in a reading with `think`."""
    readings: tuple[Reading, ...]
    """One to eight ways of asking, in the order in which they are run."""
    combine: Combine
    """How the readings are combined: their mean probability, a vote, or weights fitted on the pool."""
    stop_at: float | None = Field(None, gt=0, lt=1)
    """Skip the remaining readings once the leading option is this likely. Null: run them all."""
    fitted: Fitted | None = None
    """The weights, examples and image settings that a study writes into the strategies that it exports."""

    @field_validator("readings", mode="before")
    @classmethod
    def _numbered_errors(cls, given: Any) -> tuple[Reading, ...]:
        if not isinstance(given, list | tuple) or not 1 <= len(given) <= MAX_READINGS:
            raise ValueError(f"give a list of 1 to {MAX_READINGS} readings, each like `- score: letters`")
        readings = []
        for number, entry in enumerate(given, start=1):
            try:
                readings.append(Reading.model_validate({"score": entry} if isinstance(entry, str) else entry))
            except ValidationError as error:
                raise ValueError(f"reading {number}: {explain(error)}") from None
        return tuple(readings)

    @model_validator(mode="after")
    def _fitted_state_matches(self) -> Self:
        if self.fitted is None:
            return self
        advice = "Delete the `fitted` section, and it is fitted again on the pool of a split"
        if self.fitted.structure != self.unfitted().hash():
            raise ValueError(f"fitted: the strategy was edited after it was fitted. {advice}")
        if [len(row) for row in self.fitted.weights] != (self.stages if self.combine == "fitted" else []):
            raise ValueError(f"fitted.weights: they do not match the readings. {advice}")
        numbers = range(1, len(self.readings) + 1) if len(self.fitted.weights) == 1 else ()
        if any(extra.reading not in numbers for extra in self.fitted.by_question):
            raise ValueError(f"fitted.by_question: they do not match the readings. {advice}")
        if self.fitted.by_class and not numbers:
            raise ValueError(f"fitted.by_class: it needs `combine: fitted`, without `stop_at`. {advice}")
        return self

    @property
    def stages(self) -> list[int]:
        """The numbers of readings after which an answer may be given."""
        count = len(self.readings)
        return [count] if self.stop_at is None else list(range(1, count + 1))

    @property
    def most_examples(self) -> int:
        return max(reading.examples for reading in self.readings)

    def with_inherited_wording(self, reading: Reading) -> Reading:
        """Return a reading with the wording that it inherits filled in. That form identifies its calls."""
        update: dict[str, Any] = {
            k: v for k, v in self._wording(reading).items() if getattr(reading, k) is None
        }
        if reading.think and reading.think.instructions is None:
            update["think"] = reading.think.model_copy(update={"instructions": self.think_instructions})
        return reading.model_copy(update=update)

    def without_inherited_wording(self, reading: Reading) -> Reading:
        """Return a reading without the wording that it would inherit from this strategy."""
        update: dict[str, Any] = {
            k: None for k, v in self._wording(reading).items() if getattr(reading, k) == v
        }
        if reading.think and reading.think.instructions == self.think_instructions:
            update["think"] = reading.think.model_copy(update={"instructions": None})
        return reading.model_copy(update=update)

    def _wording(self, reading: Reading) -> dict[str, str]:
        kind = reading.kind
        instructions = getattr(self, kind.wording) if kind.wording else kind.instructions
        return {
            "system": self.system,
            "caption": self.caption,
            "instructions": instructions,
            "prefix": self.prefix,
        }

    @property
    def worded_readings(self) -> list[Reading]:
        return [self.with_inherited_wording(reading) for reading in self.readings]

    def with_structure(
        self, readings: Sequence[Reading], combine: Combine, stop_at: float | None = None
    ) -> Self:
        """Return an unfitted strategy with this one's wording and another structure.

        Repeated readings are dropped. One reading has nothing to combine or to stop.
        """
        distinct = tuple(dict.fromkeys(map(self.without_inherited_wording, readings)))
        if len(distinct) == 1:
            combine, stop_at = "mean", None
        return self.model_copy(
            update={"readings": distinct, "combine": combine, "stop_at": stop_at, "fitted": None}
        )

    async def decide(self, question: Question, ask: Ask) -> Decision:
        logprobs, scores = await self.run_readings(question, ask)
        weights: tuple[float, ...] = ()
        if self.fitted and self.fitted.weights:
            stopped = len(scores) < len(self.readings)
            weights = self.fitted.weights[len(scores) - 1] if stopped else self.weights_for(question)
        made = decision_from(logprobs, scores)
        return PipelineDecision(made.choice, made.views, made.tied, made.logprobs, tuple(scores), weights)

    async def run_readings(self, question: Question, ask: Ask) -> tuple[Floats, list[ReadingScore]]:
        """Return the combined log-probabilities, and each reading's scores up to any early stop."""
        replies: dict[Call, Reply] = {}
        locks: dict[Call, Lock] = defaultdict(Lock)

        async def ask_once(call: Call) -> Reply:
            # Without the lock, the stored count of calls would depend on how fast equal calls are answered.
            async with locks[call]:
                if call not in replies:
                    replies[call] = await ask(call)
                return replies[call]

        scores: list[ReadingScore] = []
        weights = dict(zip(self.stages, self.fitted.weights if self.fitted else (), strict=False))
        by_class = {each.option: each.weight for each in self.fitted.by_class} if self.fitted else {}
        intercepts = [by_class.get(class_of(option), 0.0) for option in question.options]
        skipped: list[int] = []
        if self.fitted and self.fitted.by_question:
            own = weights[len(self.readings)] = self.weights_for(question)
            skipped = [number for number, weight in enumerate(own) if weight == 0]
        for number, reading in enumerate(self.worded_readings):
            scores.append(NOT_READ if number in skipped else await read(reading, question, ask_once))
            if len(scores) in self.stages:
                matrix = ScoreMatrix.of([[score.logprobs for score in scores]], [len(question.options)])
                logprobs = combined(matrix, self.combine, weights.get(len(scores), ()), intercepts)
                if self.stop_at and confident(logprobs, matrix, self.stop_at)[0]:
                    break
        return logprobs[0], scores

    def weights_for(self, question: Question) -> tuple[float, ...]:
        """Return each reading's fitted weight for one question."""
        assert self.fitted
        weights, traits = (
            list(self.fitted.weights[-1]),
            traits_of(question) if self.fitted.by_question else (),
        )
        for extra in self.fitted.by_question:
            weights[extra.reading - 1] += extra.weight * (extra.when in traits)
        return tuple(weights)

    @property
    def needs_fit(self) -> bool:
        return self.fitted is None and (self.combine == "fitted" or self.most_examples > 0)

    async def fit(self, training: TrainingSet, ask: Ask) -> Self:
        async def row(example: Example) -> tuple[Example, list[tuple[float, ...] | None]]:
            question = with_examples(example.question, example.group, examples)
            return example, [
                (await read(reading, question, ask)).logprobs for reading in self.worded_readings
            ]

        examples = await choose_examples(training) if self.most_examples else []
        if self.combine != "fitted":
            return self.with_fitted(FittedWeights(), examples)
        items, scores = zip(*await training.map(row), strict=True)
        features = ScoreMatrix.of(scores, [len(item.question.options) for item in items]).features()
        labelled = LabelledItems.of(items, training.objective)
        return self.with_fitted(fit_weights(labelled, features.transpose(1, 2, 0), self.stages), examples)

    def with_fitted(
        self, weights: FittedWeights, examples: Sequence[Example], images: ImagePrep | None = None
    ) -> Self:
        """Return the strategy with its weights, and with as many of the examples as it needs."""
        stored = map(StoredExample.of, examples[: self.most_examples + 1] if self.most_examples else ())
        fitted = Fitted(
            structure=self.unfitted().hash(),
            weights=weights.shared,
            by_question=weights.by_question,
            by_class=weights.by_class,
            examples=tuple(stored),
            images=images,
        )
        return self.model_copy(update={"fitted": fitted})

    def with_images(self, images: ImagePrep) -> Self:
        """Return the strategy with the image settings of its study. It must have nothing left to learn."""
        fitted = self.fitted or Fitted(structure=self.hash())
        return self.model_copy(update={"fitted": fitted.model_copy(update={"images": images})})

    def unfitted(self) -> Self:
        return self.model_copy(update={"fitted": None})

    def calls_per_item(self, options: int, pictures: int = 1) -> float:
        first, *later = (reading.calls_per_item(options, pictures) for reading in self.readings)
        # A rough guess at the share of items that go on after the first reading.
        return first + sum(later) * (self.stop_at or 1) ** 3

    def plain(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude=None if self.fitted else {"fitted"})

    def hash(self) -> str:
        """Return the hash of the content, with or without the examples' ids, groups and image data."""
        if self.fitted is None or not self.fitted.examples:
            return super().hash()
        examples = []
        for example in self.fitted.examples:
            images = tuple(image.model_copy(update={"data": ""}) for image in example.images)
            examples.append(example.model_copy(update={"id": "", "group": "", "images": images}))
        fitted = self.fitted.model_copy(update={"examples": tuple(examples)})
        return Block.hash(self.model_copy(update={"fitted": fitted}))


def decision_from(logprobs: Floats, scores: Sequence[ReadingScore]) -> Decision:
    """Return the decision for one item's combined log-probabilities, and the readings that were run."""
    views = tuple([view for score in scores for view in score.views])
    if not any(score.logprobs for score in scores):
        return Decision(None, views)
    final = tuple(logprobs[np.isfinite(logprobs)].tolist())
    top = max(final)
    leaders = tuple([option for option, value in enumerate(final) if value == top])
    measured = any(score.measured for score in scores)
    return Decision(leaders[0], views, leaders if len(leaders) > 1 else (), final if measured else None)
