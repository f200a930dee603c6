"""The events in a run's journal. These classes are the stored format: add fields, and never change one."""

from dataclasses import astuple, dataclass, field
from typing import Any, Literal

Positions = Literal["published", "balanced"]
Part = Literal["pool", "holdout", "test"]
# Marks a field that is not written while it has its default, so that older rules store the same lines.
_OPTIONAL = {"optional": True}
# In every event, the field `fact` names the event's type.


@dataclass(frozen=True, slots=True)
class Usage:
    """What a set of distinct calls cost, whether or not their replies were already logged."""

    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0
    # The prompt tokens of the replies that said how many were cached.
    cache_reported_tokens: int = 0
    # The calls' share of the time during which the model was busy.
    seconds: float = field(default=0.0, compare=False)
    # Those of the calls that asked again for the letter, after a reply that was not clear.
    follow_ups: int = field(default=0, metadata=_OPTIONAL)
    # What the calls to models with prices in money cost.
    money: float = field(default=0.0, compare=False, metadata=_OPTIONAL)
    # The tokens of primers, and of other requests that repeated the start of a call's prompt.
    repeated_tokens: int = field(default=0, compare=False, metadata=_OPTIONAL)

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    @property
    def cached_rate(self) -> float | None:
        return self.cached_tokens / self.cache_reported_tokens if self.cache_reported_tokens else None


@dataclass(frozen=True, slots=True)
class Limit:
    """The most that a whole study may spend."""

    unit: Literal["tokens", "money", "hours"]
    amount: float

    def of(self, usage: Usage) -> float:
        """Return a usage in this limit's unit."""
        if self.unit == "tokens":
            return usage.tokens + usage.repeated_tokens
        return usage.money if self.unit == "money" else usage.seconds / 3600

    def __str__(self) -> str:
        number = f"{self.amount:,.9f}".rstrip("0").rstrip(".")
        return f"{number} {'in money' if self.unit == 'money' else self.unit}"


@dataclass(frozen=True, slots=True)
class ReadingVote:
    """What one reading of a pipeline said about one item."""

    # Its weight for this question. None unless the weights are fitted.
    weight: float | None
    # In the data's order of options. Empty if it was not run, or if no reply could be read.
    probabilities: tuple[float, ...]
    ran: bool


@dataclass(frozen=True, slots=True)
class Outcome:
    """How one strategy did on one item. Letters are the data's, except in `shown`."""

    id: str
    prediction: str | None
    correct: bool
    calls: int = 1
    # Each view's pick, and the letter it stood under in that view; "-" where none could be read.
    votes: str = ""
    shown: str = ""
    # The options that the tie-break chose among, if it decided.
    tied: str = ""
    # From the views' mean log-probabilities, where there are any: the gold option's lead over the
    # best other one, and the probability of the prediction.
    margin: float | None = None
    confidence: float | None = None
    # The raw probability that the model put on any letter.
    mass: float | None = None
    # The rule's own final log-probabilities, in the data's order of options. If it gives them, `margin`
    # and `confidence` come from these instead of the views. In a scoring, other rules have their views' mean.
    logprobs: tuple[float, ...] | None = field(default=None, metadata=_OPTIONAL)
    # Whether it is unanswered because the server refused the item, under this or any other strategy.
    refused: bool = field(default=False, metadata=_OPTIONAL)
    # In a study's scorings: its priced tokens on a server that has answered no other item. On the test part,
    # a pipeline also has its readings up to any early stop.
    cost: float | None = field(default=None, compare=False, metadata=_OPTIONAL)
    readings: tuple[ReadingVote, ...] = field(default=(), compare=False, metadata=_OPTIONAL)


@dataclass(frozen=True, slots=True)
class Attempt:
    """One try at a proposal: the proposer's patch, and why it could not be used, if so."""

    kind: Literal["diff", "full"]
    patch: str
    error: str | None = None
    # The kind of change, where the pipeline mutator made it.
    move: str | None = field(default=None, metadata=_OPTIONAL)


@dataclass(frozen=True, slots=True)
class Candidate:
    """One generation. Generation 0 is the start: it has no parent, and lives on every island.

    In a pipeline's search a proposal brings new readings. It has no outcomes, its fitness is what they add to
    the combination, and it is `scored` if they are part of it. A combination is a candidate too. It has the
    generation and parent of its newest reading, and outcomes that are out of fold.
    """

    generation: int
    island: int | None
    parent: int | None
    # scored: on the whole mini. stopped: pruned in the race. invalid: see `error`.
    status: Literal["scored", "stopped", "invalid"]
    hash: str | None = None
    block: dict[str, Any] | None = None
    inspirations: tuple[int, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    error: str | None = None
    # Set only when scored, so that a partial score can never be ranked against a full one.
    fitness: float | None = None
    outcomes: tuple[Outcome, ...] = ()
    # For a pipeline: its priced tokens for an item, as a multiple of the start's.
    cost: float | None = field(default=None, metadata=_OPTIONAL)


@dataclass(frozen=True, slots=True)
class Migration:
    """A strategy's move from one island to another."""

    generation: int
    source: int
    # None: the strategy is shared with every island.
    target: int | None


@dataclass(frozen=True, slots=True)
class Milestone:
    """The best strategy so far, on the whole pool."""

    generation: int
    outcomes: tuple[Outcome, ...]


@dataclass(frozen=True, slots=True)
class Wave:
    """One proposal from each island, with its scores. Wave 0 holds only the start.

    The usage counts a call only in the first wave that needed it.
    """

    number: int
    candidates: tuple[Candidate, ...]
    migrations: tuple[Migration, ...] = ()
    milestone: Milestone | None = None
    answerer: Usage = Usage()
    proposer: Usage = Usage()
    # The keys of the answerer calls counted here.
    keys: tuple[str, ...] = ()
    fact: Literal["wave"] = "wave"
    # In wave 0: the start's outcomes on the mini without its images.
    blind: tuple[Outcome, ...] = field(default=(), metadata=_OPTIONAL)
    # For a pipeline: how many pool items each reading has been scored on, in the order in which they were
    # first proposed, with 0 for one that overflowed the context; and the best combination of them.
    depths: tuple[int, ...] = field(default=(), metadata=_OPTIONAL)
    combined: Candidate | None = field(default=None, metadata=_OPTIONAL)


@dataclass(frozen=True, slots=True)
class Scoring:
    """One strategy's outcomes on the whole holdout or test part."""

    hash: str
    part: Part
    positions: Positions
    outcomes: tuple[Outcome, ...]
    usage: Usage
    time: str = field(compare=False)
    fact: Literal["scoring"] = "scoring"
    # Whether the images were withheld.
    blind: bool = field(default=False, metadata=_OPTIONAL)

    @property
    def accuracy(self) -> float:
        return accuracy(self.outcomes)


@dataclass(frozen=True, slots=True)
class Selection:
    """The strategy that a budget selects.

    It is written after the scorings that it rests on: the selected strategy and the start, on the holdout,
    and on the test part under both positions.
    """

    budget: int
    # The last wave within the budget.
    wave: int
    finalists: tuple[int, ...]
    generation: int
    hash: str
    reason: str = field(compare=False)
    fact: Literal["selection"] = "selection"
    # The limit at which the run stopped, if this was then its last selection. `budget` is the one that it
    # had reached, and need not be among the study's.
    limited: Limit | None = field(default=None, compare=False, metadata=_OPTIONAL)
    # The places, in its wave's combination, of the readings that the limit could not pay for.
    left_out: tuple[int, ...] = field(default=(), metadata=_OPTIONAL)
    # If the limit could not pay for checking all that the run had found: about the limit that would.
    wanted: Limit | None = field(default=None, compare=False, metadata=_OPTIONAL)


@dataclass(frozen=True, slots=True)
class ReadingValue:
    """What one reading of a pipeline costs and contributes on the holdout. None where a call overflowed."""

    # For each item, when it is run on all of them.
    tokens: float | None
    # The objective's value for this reading alone, and for the others, if any, fitted again without it.
    alone: float | None
    without: float | None


@dataclass(frozen=True, slots=True)
class Ablation:
    """The value of each reading of a selected pipeline, in the pipeline's order."""

    hash: str
    readings: tuple[ReadingValue, ...]
    usage: Usage
    fact: Literal["ablation"] = "ablation"
    # The value for all the readings, fitted as they are for `without`. None: that of the holdout scoring.
    together: float | None = field(default=None, metadata=_OPTIONAL)


@dataclass(frozen=True, slots=True)
class Combination:
    """A pipeline that a selection has made from the readings that the run had after `wave`."""

    wave: int
    candidate: Candidate
    # If it was fitted again on the pool and the holdout: the hash of the one that was fitted on the pool
    # alone, whose holdout scoring stands for it.
    finalist: str | None = None
    fact: Literal["combination"] = "combination"


@dataclass(frozen=True, slots=True)
class Charge:
    """What a run under a limit has paid so far. A call that another run had paid for is not included."""

    usage: Usage
    # The keys of the calls that its last step paid for, apart from a wave's.
    keys: tuple[str, ...] = ()
    # Whether that step scored the start.
    start: bool = False
    # What it has just kept for transferring a selection, as a multiple of the start's transfers.
    transfers: float = 0.0
    fact: Literal["charge"] = "charge"


Event = Wave | Scoring | Selection | Ablation | Combination | Charge


def accuracy(outcomes: tuple[Outcome, ...] | list[Outcome]) -> float:
    return sum(outcome.correct for outcome in outcomes) / len(outcomes)
