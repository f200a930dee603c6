"""What a kind of reading is, and the calls and arithmetic that several kinds share."""

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass, field, replace
from math import exp, log
from statistics import fmean
from typing import Any

from evolve.concurrency import gather_settled
from evolve.errors import InputError
from evolve.models.parsing.choice import LEAST_MASS
from evolve.models.types import Ask, Call, Feature, Message, Reply
from evolve.rules.base import Example, Question, View
from evolve.rules.pipeline.frames import Parts, all_frames, frame_sets, with_crops
from evolve.rules.pipeline.keys import ReadingKeys
from evolve.rules.views import Order, as_given, prompt, rotations, sampled

# Log scores by option, not yet normalised. None where no reply could be read.
Raw = list[float] | None
Scored = tuple[Raw, list[View]]

# The keys of a reading that asks the question itself, and of one that asks about each frame alone.
QUESTION_KEYS = frozenset({"frames", "pool", "max_side", "zoom", "numbered", "think", "examples"})
FRAME_KEYS = frozenset({"max_side", "zoom"})
YES_NO = ("Yes", "yes", "No", "no")
WHAT_IS_SHOWN = "What is shown? Reply in a few words."
# A reply in text has no probabilities. To be combined with others, its choice counts as this likely.
TEXT_CONFIDENCE = 0.8
_DESCRIPTION_TOKENS = 12


def _right_text(example: Example, index: int) -> tuple[str, str]:
    return "", example.question.options[example.gold]


@dataclass(frozen=True)
class Kind:
    """One way to score options. The calls that it makes are part of the stored format, wording included."""

    # Completes "A reading of this kind ...".
    description: str
    score: Callable[["QuestionReader"], Awaitable[Scored]]
    # About how many calls it makes, from the reading and the numbers of options and pictures.
    calls: Callable[[ReadingKeys, int, int], int]
    # The keys that it takes, besides `model` and the wording.
    keys: frozenset[str]
    needs: Feature | None = None
    # The pipeline's key that holds its instructions, or else the instructions themselves.
    wording: str = ""
    instructions: str = ""
    # What any other instructions must ask for. Empty if it asks nothing.
    reply: str = ""
    # The questions that it can score. None for all.
    applies: Callable[[Question], bool] | None = None
    lists_options: bool = False
    # Whether the model reasons within the scored reply, which any server can do.
    thinks: bool = False
    # A worked example's extra line and right reply, from the example and its place.
    solved: Callable[[Example, int], tuple[str, str]] = _right_text


@dataclass
class QuestionReader:
    """Makes one reading's calls about one question, and keeps them for counting their tokens."""

    kind: Kind
    reading: ReadingKeys
    question: Question
    _ask: Ask
    # By the call's hash.
    asked: dict[int, tuple[Call, Reply]] = field(default_factory=dict)

    async def ask(self, call: Call) -> Reply:
        call = replace(call, model=self.reading.model) if self.reading.model else call
        reply = await self._ask(call)
        self.asked[hash(call)] = call, reply
        return reply

    async def over_frames(self, score: Callable[[Parts], Coroutine[Any, Any, Scored]]) -> Scored:
        """Score the frames that the reading shows, or each of them in turn, and pool those scores."""
        if self.reading.frames == "described":
            texts = await gather_settled(map(self.describe, self.frames))
            return await score(tuple(f"Image {n} shows: {text}" for n, text in enumerate(texts, start=1)))
        results = await gather_settled(map(score, frame_sets(self.reading, self.question)))
        raw = pooled([raw for raw, _ in results], max if self.reading.pool == "max" else log_mean)
        return raw, [view for _, views in results for view in views]

    async def over_views(self, score: Callable[[Callable[[str], Call], Order], Awaitable[Scored]]) -> Scored:
        """Score each rotation after each chain of thought. `score` gets a function that makes the call."""
        reading, orders = self.reading, rotations(self.question, self.reading.views)
        samples = reading.think.samples if reading.think else 1

        async def one(frames: Parts, order: Order, sample: int) -> Scored:
            thought = await self._think(frames, order, sample)

            def call(line: str) -> Call:
                text = self.text(
                    self.question, order, line, reading.think.instructions if reading.think else None
                )
                return Call(self.chat(frames, text), reading.prefix or "", thought=thought)

            return await score(call, order)

        async def all_views(frames: Parts) -> Scored:
            results = await gather_settled(one(frames, o, n) for o in orders for n in range(samples))
            chains = [[raw for raw, _ in results[i : i + samples]] for i in range(0, len(results), samples)]
            # The mean of log-probabilities over all the rotations cancels a bias towards any letter.
            raw = pooled([pooled(chain, log_mean) for chain in chains], fmean)
            return raw, [view for _, views in results for view in views]

        return await self.over_frames(all_views)

    async def _think(self, frames: Parts, order: Order, sample: int) -> str:
        if (think := self.reading.think) is None:
            return ""
        text = prompt(self.question, self._listed(self.question, order), think.instructions or "")
        call = Call(self.chat(frames, text), max_tokens=think.tokens, think=True)
        return (await self.ask(sampled(call, sample) if think.samples > 1 else call)).text.strip()

    def text(self, question: Question, order: Order, *lines: str | None) -> str:
        """Return the question, its options if they are listed, any further lines, and the instructions."""
        instructions = "\n".join(filter(None, [*lines, self.reading.instructions]))
        return prompt(question, self._listed(question, order), instructions)

    def _listed(self, question: Question, order: Order) -> Order:
        # "None of the above" means nothing unless the options are listed.
        return order if self.kind.lists_options or len(question.movable) < len(order) else ()

    def chat(self, frames: Parts, text: str) -> tuple[Message, ...]:
        """Return the system message, any worked examples, and the user's turn."""
        reading, examples = self.reading, self.question.examples[: self.reading.examples]
        if len(examples) < reading.examples:
            raise InputError(
                f"A reading asks for {reading.examples} examples, and only {len(examples)} from other groups "
                "are at hand. Lower `examples`, or use a pool with more groups."
            )
        turns = [Message("system", (reading.system,))] if reading.system else []
        for index, example in enumerate(examples):
            question, (line, answer) = example.question, self.kind.solved(example, index)
            shown = *all_frames(reading, question), self.text(question, as_given(question), line)
            turns += [
                Message("user", shown),
                Message("assistant", (f"{reading.prefix or ''} {answer}".strip(),)),
            ]
        return (*turns, Message("user", (*frames, text)))

    @property
    def frames(self) -> range:
        """The numbers of all the frames."""
        return range(1, len(self.question.pictures) + 1)

    def alone(self, frame: int | None, text: str) -> Call:
        """Return a call about one frame, or none. It has no caption, so that questions share its reply."""
        pictures = with_crops(self.reading, self.question.pictures[frame - 1]) if frame else []
        system = [Message("system", (self.reading.system,))] if self.reading.system else []
        return Call((*system, Message("user", (*pictures, text))))

    async def describe(self, frame: int, question: str = WHAT_IS_SHOWN) -> str:
        """Return a few words in which the model describes a frame."""
        return (await self.ask(replace(self.alone(frame, question), max_tokens=_DESCRIPTION_TOKENS))).spoken


def with_thoughts(reading: ReadingKeys, scored: int, thoughts: int = 1) -> int:
    """Return a reading's calls, from those that score and those that think in one of its chains."""
    return reading.think.samples * (scored + thoughts) if reading.think else scored


def log_odds(reply: Reply) -> float | None:
    """Return the log-odds of yes against no, or None if the model was about to say neither."""
    if not reply.logprobs or sum(map(exp, reply.logprobs)) < LEAST_MASS:
        return None
    return log_mean(reply.logprobs[:2]) - log_mean(reply.logprobs[2:])


def pooled(rows: Sequence[Raw], pool: Callable[[Sequence[float]], float]) -> Raw:
    """Return each option's pooled score, from the rows that could be read."""
    readable = [row for row in rows if row]
    if len(readable) < 2:
        return readable[0] if readable else None
    return [pool(column) for column in zip(*readable, strict=True)]


def log_mean(values: Sequence[float]) -> float:
    top = max(values)
    return top + log(fmean([exp(value - top) for value in values]))


def normalised(values: Sequence[float]) -> list[float]:
    total = log_mean(values) + log(len(values))
    return [value - total for value in values]
