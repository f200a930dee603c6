"""What a rule is: a typed block of settings and wording, and a `decide` method."""

from abc import abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Annotated, Any, ClassVar, Protocol, Self, TypeVar

import orjson
from pydantic import BeforeValidator, PrivateAttr, StringConstraints

from evolve.config.schema import Settings
from evolve.data.images.picture import Picture
from evolve.errors import InputError
from evolve.models.types import Ask
from evolve.records.fingerprints import SelectedWith
from evolve.stats.objective import Objective

T = TypeVar("T")

# Stripped, because a trailing space after the answer prefix lowers the letters' probability.
Wording = Annotated[
    str,
    StringConstraints(strip_whitespace=True, max_length=8000),
    BeforeValidator(lambda text: "" if text is None else text),
]


@dataclass(frozen=True, slots=True)
class Question:
    """What a rule sees of an item: its `text`, `options` and `pictures`, but no answer, id or group.

    `metadata` has only the columns that the strategy lists. `movable` has the indices of the options that
    may change places, which "none of the above" may not.
    """

    text: str
    options: tuple[str, ...]
    pictures: tuple[Picture, ...]
    metadata: Mapping[str, str]
    movable: tuple[int, ...]
    # A pipeline's worked examples, without any from this item's own group.
    examples: tuple["Example", ...] = ()


@dataclass(frozen=True, slots=True)
class View:
    """The model's answer to a question with its options in one `order`, as `show` returns it.

    `order` and `choice` are indices into the question's options; `choice` is None if the reply named none.
    `logprobs` follows `order` and is normalised over the letters; it is None for a reply in text.
    `mass` is the raw probability of all the letters together. `samples` has the choice of each free reply,
    if several were drawn.
    """

    order: tuple[int, ...]
    choice: int | None
    logprobs: tuple[float, ...] | None = None
    mass: float | None = None
    samples: tuple[int | None, ...] = ()


@dataclass(frozen=True, slots=True)
class Decision:
    """A rule's answer: the index of the chosen option, or None to leave the item unanswered.

    `views` are the results of `show` that the answer rests on. `tied` lists the options that a tie-break
    chose among, if one decided. `logprobs` is the rule's own final score for each option, in log units and
    in the question's order. If it is given, fitness comes from it, and otherwise from the mean of the views.
    """

    choice: int | None
    views: tuple[View, ...] = ()
    tied: tuple[int, ...] = ()
    logprobs: tuple[float, ...] | None = None


@dataclass(frozen=True, slots=True)
class Example:
    """A pool item that a strategy may learn from: its `question`, `gold` index, `group` and `id`."""

    question: Question
    gold: int
    group: str
    id: str


class TrainingSet(Protocol):
    """The pool items that `Block.fit` learns from. `await training.map(f)` returns `f` of each `Example`.

    `start` is the strategy that the search began with. Its calls on these items are already logged.
    `objective` is what to fit for: its `name`, and its `classes` as option texts in lower case.
    """

    @property
    def start(self) -> "Block": ...

    @property
    def objective(self) -> Objective: ...

    async def map(self, work: Callable[[Example], Awaitable[T]]) -> list[T]: ...


class Block(Settings):
    """A strategy. To add a rule, subclass it, give `rule` a one-value Literal type, and write `decide`.

    Once studies of a rule are stored, give any new key a default, so that their strategies keep their hashes.
    """

    # Keys that no proposer may change.
    frozen_keys: ClassVar[tuple[str, ...]] = ("rule", "metadata")

    rule: str
    """The decision rule."""
    metadata: tuple[str, ...] = ()
    """The data's columns that the prompt shows. It does not evolve."""
    system: Wording
    """The system message."""
    caption: Wording
    """Stands before each image. `{n}` is the image's number and `{total}` their count."""
    instructions: Wording
    """Follows the options."""
    prefix: Wording
    """The first words of the reply, which the model continues with a letter."""

    _selected_with: SelectedWith = PrivateAttr(default_factory=SelectedWith)

    @abstractmethod
    async def decide(self, question: Question, ask: Ask) -> Decision:
        """Answer one question. The same replies must lead to the same calls and the same decision."""

    def calls_per_item(self, options: int, pictures: int = 1) -> float:
        """Return about how many calls a question takes, for estimates of cost."""
        return 1

    @property
    def breaks_ties_by_position(self) -> bool:
        """Whether an option's place decides ties, so that skewed gold answers can raise the score."""
        return False

    @property
    def needs_fit(self) -> bool:
        """Whether the strategy has something to learn from the pool before it can answer."""
        refuse_removed_hooks(self)
        return False

    async def fit(self, training: TrainingSet, ask: Ask) -> Self:
        """Return the strategy with what it learns from pool items. It is called only if `needs_fit`."""
        return self

    def unfitted(self) -> Self:
        """Return the strategy without what `fit` added. Proposals count as new if they differ in this."""
        return self

    @property
    def selected_with(self) -> SelectedWith:
        """The image settings and models of the study that wrote the strategy's file, if one did."""
        return self._selected_with

    def from_study(self, selected_with: SelectedWith) -> Self:
        """Return the strategy with the image settings and models of the study that selected it."""
        block = self.model_copy()
        block._selected_with = selected_with
        return block

    def plain(self) -> dict[str, Any]:
        """Return every key and value, as they are stored."""
        return self.model_dump(mode="json")

    def hash(self) -> str:
        """Return a 12-character hash of the keys that differ from their defaults."""
        content = self.model_dump(mode="json", exclude_defaults=True)
        return sha256(orjson.dumps(content, option=orjson.OPT_SORT_KEYS)).hexdigest()[:12]


Strategy = Block


def refuse_removed_hooks(block: Block) -> None:
    """Raise an InputError for a strategy that waits for `with_letter_prior`, which nothing calls."""
    if getattr(block, "needs_letter_prior", False):
        raise InputError(
            f"The rule {block.rule!r} has `needs_letter_prior`, which was removed, so it would not be "
            "fitted. Write `needs_fit` and `fit` instead. CHANGELOG.md has an example."
        )
