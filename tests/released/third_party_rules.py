"""Rules as a user writes them from the released manual. Edit them only as the changelog tells users to."""

from statistics import fmean
from typing import ClassVar, Literal

from pydantic import Field

from evolve import Ask, Block, Call, Decision, Message, Question, Wording, show


class Backwards(Block):
    """One call, with the options reversed."""

    rule: Literal["backwards"]
    reminder: Wording
    """Follows the instructions."""

    async def decide(self, question: Question, ask: Ask) -> Decision:
        order = tuple(reversed(range(len(question.options))))
        view = await show(self, question, ask, order, f"{self.instructions} {self.reminder}")
        return Decision(view.choice, (view,))


class Debiased(Block):
    """One call, with the model's preference for each letter subtracted."""

    frozen_keys: ClassVar[tuple[str, ...]] = (*Block.frozen_keys, "bias")

    rule: Literal["debiased"]
    strength: float = Field(ge=0, le=1)
    """How much of the preference to subtract."""
    bias: tuple[float, ...] = ()
    """The preference for A, B and so on."""

    async def decide(self, question: Question, ask: Ask) -> Decision:
        order = tuple(range(len(question.options)))
        view = await show(self, question, ask, order, self.instructions)
        scores = [view.logprobs[place] - self.strength * self.bias[place] for place in order]
        return Decision(choice=view.order[scores.index(max(scores))], views=(view,), tied=())

    def calls_per_item(self, options: int, pictures: int = 1) -> float:
        return 1

    @property
    def needs_fit(self) -> bool:
        return not self.bias

    async def fit(self, training, ask):
        async def wrong_options(example):
            order = tuple(range(len(example.question.options)))
            view = await show(self, example.question, ask, order, self.instructions)
            return {place: p for place, p in enumerate(view.logprobs) if place != example.gold}

        rows = await training.map(wrong_options)
        places = sorted({place for row in rows for place in row})
        bias = tuple(fmean(row[place] for row in rows if place in row) for place in places)
        return self.model_copy(update={"bias": bias})


class SecondOpinion(Block):
    """A reply in free text, and then a letter with that reply as context."""

    rule: Literal["second_opinion"]

    async def decide(self, question: Question, ask: Ask) -> Decision:
        order = tuple(range(len(question.options)))
        first = await show(self, question, ask, order, self.instructions, free=True)
        if first.choice is None:
            return Decision(None, (first,))
        context = (
            f"A first look at {len(question.pictures)} {question.metadata['modality']} images "
            f"gave {question.options[first.choice]}, one of {len(question.movable)} movable options."
        )
        second = await show(self, question, ask, order, self.instructions, context=context)
        return Decision(second.choice, (first, second))


class DescribeFirst(Block):
    """The model describes the images, and then answers with its description in the prompt."""

    rule: Literal["describe_first"]
    describe: Wording
    """Asks for the description."""

    async def decide(self, question: Question, ask: Ask) -> Decision:
        message = Message("user", (*question.pictures, self.describe))
        description = (await ask(Call((message,), max_tokens=80))).spoken
        order = tuple(range(len(question.options)))
        view = await show(self, question, ask, order, self.instructions, context=description)
        return Decision(view.choice, (view,))
