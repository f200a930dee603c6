"""What a pipeline learns from the pool: its weights and its worked examples."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Self

from pydantic import Field, model_validator

from evolve.config.schema import Settings
from evolve.data.classes import class_of
from evolve.data.images.prepare import ImagePrep
from evolve.data.items import LETTERS
from evolve.errors import InputError
from evolve.rules.base import Example, Question, TrainingSet
from evolve.rules.pipeline.keys import MAX_EXAMPLES, Sparse
from evolve.stats.objective import OperatingPoint


class ExampleImage(Sparse):
    """One image of a worked example."""

    digest: str
    """Identifies the image file and its preparation."""
    data: str = ""
    """The prepared image, in base64. Left out: it is taken from the item in the data set."""


class StoredExample(Settings):
    """A solved pool item, as a strategy file holds it."""

    id: str = ""
    """The item's id. An exported file leaves it out, and the item is then found by its content."""
    group: str = ""
    """The item's group, which an exported file leaves out too. The example is never shown to that group."""
    question: str
    """The question's text."""
    options: tuple[str, ...] = Field(min_length=2, max_length=len(LETTERS))
    """The options, in the order in which they are shown."""
    answer: str
    """The right option's letter, in that order."""
    metadata: dict[str, str] = Field(default_factory=dict)
    """The values of the columns that the strategy shows."""
    images: tuple[ExampleImage, ...] = ()
    """The item's images."""

    @model_validator(mode="after")
    def _answer_is_an_option(self) -> Self:
        if self.answer not in tuple(LETTERS[: len(self.options)]):
            raise ValueError(f"answer: {self.answer!r} is not the letter of one of its options")
        return self

    @classmethod
    def of(cls, example: Example) -> Self:
        question = example.question
        return cls(
            id=example.id,
            group=example.group,
            question=question.text,
            options=question.options,
            answer=LETTERS[example.gold],
            metadata=dict(question.metadata),
            images=tuple(ExampleImage(digest=picture.digest) for picture in question.pictures),
        )


class TraitWeight(Settings):
    """What is added to one reading's weight for the questions that have a trait."""

    reading: int = Field(ge=1)
    """The reading's number, counted from 1."""
    when: str
    """The trait, such as `has numbers as options` or `has the word "not"`."""
    weight: float
    """It may be negative: a reading that finds what is shown also finds what is missing."""


class ClassWeight(Settings):
    """What is added to the score of one class."""

    option: str
    """The option's text, in lower case."""
    weight: float
    """A higher weight makes this answer more frequent."""


class Fitted(Sparse):
    """The state that a pipeline was given by fitting. A study writes it; it does not evolve."""

    structure: str
    """The hash of the strategy that was fitted. It shows whether the strategy has been edited since."""
    weights: tuple[tuple[float, ...], ...] = ()
    """For `combine: fitted`: one weight for each reading. With `stop_at`, one such list for each prefix."""
    by_question: tuple[TraitWeight, ...] = ()
    """Further weights that depend on the question. A reading whose weight is then 0 is not run."""
    by_class: tuple[ClassWeight, ...] = ()
    """Where the options are classes: the intercepts, which set the thresholds between them."""
    operating_point: OperatingPoint | None = None
    """The sensitivity or specificity for which those intercepts were set, if a study asked for one."""
    examples: tuple[StoredExample, ...] = ()
    """The worked examples, and one more to use in place of any from the asked item's own group."""
    images: ImagePrep | None = None
    """How images were prepared in the study. `eval` uses these settings unless it is given others."""

    def at(self, point: OperatingPoint) -> Self:
        return self.model_copy(update={"operating_point": point})

    def require_classes(self, options: Iterable[Sequence[str]]) -> None:
        """Raise an InputError if there is an operating point, and no question offers both of its classes."""
        classes = [each.option for each in self.by_class]
        if self.operating_point and not any({*classes} <= {*map(class_of, own)} for own in options):
            raise InputError(
                f"The strategy's threshold lies between the options {' and '.join(map(repr, classes))}, "
                "which are not offered here, so it would not apply. Word the options in that way, or "
                "rename them under `fitted.by_class` in the strategy's file."
            )


async def choose_examples(training: TrainingSet) -> list[Example]:
    """Return the first item of each of the first groups. The mini's order spreads their gold letters."""

    async def itself(example: Example) -> Example:
        return example

    by_group: dict[str, Example] = {}
    for example in await training.map(itself):
        by_group.setdefault(example.group, example)
    return list(by_group.values())[: MAX_EXAMPLES + 1]


def with_examples(question: Question, group: str, examples: Sequence[Example]) -> Question:
    """Return the question of an item of `group`, with the examples that come from other groups."""
    if not examples:
        return question
    return replace(question, examples=tuple(example for example in examples if example.group != group))
