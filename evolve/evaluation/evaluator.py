"""Running strategies over items. Studies and one-off commands fit and score through this one class."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TypeVar

from evolve.concurrency import Throttle, first_overflow, gather, map_bounded, or_overflow
from evolve.data.formats.rows import column_key
from evolve.data.images.picture import Picture
from evolve.data.items import Item
from evolve.errors import ContextOverflow, InputError, Refusal
from evolve.evaluation.cases import Case
from evolve.evaluation.examples import Pictures, load_examples
from evolve.evaluation.outcomes import Outcomes, Prediction, check_decision, score
from evolve.evaluation.refusals import RefusedItems, refused_outcome
from evolve.models.tickets import one_ticket
from evolve.models.types import Ask, Call, Reply
from evolve.records.events import Outcome
from evolve.rules.base import Block, Example, Question, refuse_removed_hooks
from evolve.rules.pipeline.fitted import with_examples
from evolve.stats.objective import ACCURACY, Objective

T = TypeVar("T")
# Chooses which of an item's pictures are shown, and in what order.
FrameFilter = Callable[[Item, tuple[Picture, ...]], tuple[Picture, ...]]

# Items in progress at once, over all runs: enough to fill several servers, and few enough to bound the
# memory that their images take.
_OPEN_ITEMS = 1024


@dataclass(frozen=True)
class Trial:
    """One strategy to run over some cases, and the model to ask."""

    block: Block
    cases: Sequence[Case]
    ask: Ask
    frames: FrameFilter | None = None
    scorer: Callable[[Case, Prediction], Outcome] = score


def no_frames(item: Item, pictures: tuple[Picture, ...]) -> tuple[Picture, ...]:
    """The frame filter that withholds every image."""
    return ()


class Evaluator:
    """Fits strategies and runs them over items. All the runs of a process share one, and so one queue.

    `items` are those from which a pipeline's worked examples may take their images. The `refused` items are
    never asked about: they are unanswered, and nothing is fitted on them. Strategies are fitted for the
    `objective`.
    """

    def __init__(
        self,
        pictures: Pictures,
        items: Mapping[str, Item] | None = None,
        refused: RefusedItems | None = None,
        objective: Objective = ACCURACY,
    ) -> None:
        self._pictures, self._items, self.objective = pictures, items or {}, objective
        self.refused = RefusedItems() if refused is None else refused
        self._slots = asyncio.Semaphore(_OPEN_ITEMS)

    async def fit(self, block: Block, cases: Sequence[Case], ask: Ask, start: Block | None = None) -> Block:
        """Return the strategy with what it learns from the cases. `start` is the search's first strategy."""
        refuse_removed_hooks(block)
        return (
            await block.fit(CaseTrainingSet(self, cases, start or block), ask) if block.needs_fit else block
        )

    async def predict(self, block: Block, question: Question, ask: Ask) -> Prediction:
        """Return the strategy's decision on one question. It needs no gold answer."""
        calls, asked = 0, list[tuple[Call, Reply]]()

        async def counted(call: Call) -> Reply:
            nonlocal calls
            calls += 1
            asked.append((call, reply := await ask(call)))
            return reply

        with one_ticket():
            decision = await block.decide(question, counted)
        check_decision(decision, question)
        return Prediction(decision, calls, asked)

    async def evaluate(
        self, trials: Sequence[Trial], throttle: Throttle | None = None
    ) -> list[Outcomes | ContextOverflow]:
        """Return each trial's outcomes, or the first overflow that it met.

        The trials must be over the same items. They ask about each item together, while its images are in
        the server's cache. `throttle` limits how many of the items are in progress at once.
        """
        examples = [await load_examples(trial.block, self._items, self._pictures) for trial in trials]

        async def one_item(index: int) -> list[Outcome | ContextOverflow]:
            async with throttle or nullcontext(), self._slots:
                pictures = await self._pictures(trials[0].cases[index].item)

                # The inner coroutine is made late, so that a job cancelled before it began leaves none.
                async def one_trial(n: int) -> Outcome | ContextOverflow:
                    case = trials[n].cases[index]
                    return await or_overflow(self._outcome(trials[n], case, pictures, examples[n]))

                with one_ticket():
                    return await gather(map(one_trial, range(len(trials))))

        rows = await gather(map(one_item, range(len(trials[0].cases) if trials else 0)))
        return [first_overflow(row[index] for row in rows) for index in range(len(trials))]

    async def evaluate_one(self, trial: Trial, on_done: Callable[[], object] | None = None) -> Outcomes:
        """Return the outcomes of a strategy that must fit the context: the first overflow is raised."""
        examples = await load_examples(trial.block, self._items, self._pictures)

        async def one_item(case: Case) -> Outcome:
            return await self._outcome(trial, case, await self._pictures(case.item), examples)

        return tuple(await map_bounded(one_item, trial.cases, self._slots, on_done))

    async def map(
        self, block: Block, cases: Sequence[Case], work: Callable[[Example], Awaitable[T]]
    ) -> list[T]:
        """Return `work` of each case, as the strategy would see it and with its gold answer.

        Refused items are left out.
        """

        async def one_item(case: Case) -> list[T]:
            if case.item.id in self.refused:
                return []
            asked = question_of(block, case, await self._pictures(case.item))
            try:
                with one_ticket():
                    return [await work(Example(asked, case.gold, case.item.group, case.item.id))]
            except Refusal as refusal:
                self.refused.add(case.item.id, block.rule, refusal)
                return []

        # An overflow waits for the other items, so that a replay finds the same calls in the log.
        results = first_overflow(await map_bounded(lambda c: or_overflow(one_item(c)), cases, self._slots))
        if isinstance(results, ContextOverflow):
            raise results
        return [value for result in results for value in result]

    async def answer(
        self, trial: Trial, case: Case, pictures: tuple[Picture, ...], examples: Sequence[Example]
    ) -> Outcome:
        """Return the outcome of one case, whose pictures are at hand. A refusal is raised."""
        block, shown = trial.block, trial.frames(case.item, pictures) if trial.frames else pictures
        question = with_examples(question_of(block, case, shown), case.item.group, examples)
        return trial.scorer(case, await self.predict(block, question, trial.ask))

    async def _outcome(
        self, trial: Trial, case: Case, pictures: tuple[Picture, ...], examples: Sequence[Example]
    ) -> Outcome:
        if case.item.id in self.refused:
            return refused_outcome(case.item.id)
        block = trial.block
        try:
            return await self.answer(trial, case, pictures, examples)
        except Refusal as refusal:
            self.refused.add(case.item.id, f"{block.rule} {block.hash()}", refusal)
            return refused_outcome(case.item.id)
        except InputError as error:
            raise type(error)(f"Item {case.item.id!r}, under {block.rule} {block.hash()}: {error}") from None
        except Exception as error:
            # A mistake in a user's own rule keeps its traceback, which then also names the item.
            error.add_note(f"This happened on item {case.item.id!r}, under the rule {block.rule}.")
            raise


@dataclass(frozen=True)
class CaseTrainingSet:
    """The `TrainingSet` over some cases, whose images are loaded as they are needed."""

    evaluator: Evaluator
    cases: Sequence[Case]
    start: Block

    @property
    def objective(self) -> Objective:
        return self.evaluator.objective

    async def map(self, work: Callable[[Example], Awaitable[T]]) -> list[T]:
        results = await self.evaluator.map(self.start, self.cases, work)
        if self.cases and not results:
            raise InputError(
                "The server refused every item that the strategy is fitted on. Change its prompts."
            )
        return results


def question_of(block: Block, case: Case, pictures: tuple[Picture, ...]) -> Question:
    """Return what the strategy may see of a case."""
    item = case.item
    metadata = {
        column: value for column in block.metadata if (value := item.metadata.get(column_key(column)))
    }
    options = tuple([item.options[option] for option in case.order])
    return Question(item.question, options, pictures, metadata, item.movable)


def blank_question(block: Block, case: Case) -> Question:
    """Return a case's question with stand-ins for its pictures, which are not loaded."""
    return question_of(block, case, (Picture("", b""),) * len(case.item.images))
