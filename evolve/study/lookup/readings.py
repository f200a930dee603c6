"""Which readings of a pipeline ran on one item, with what weight, and what each found."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest

from evolve.data.images.picture import Picture
from evolve.evaluation.evaluator import question_of
from evolve.evaluation.examples import load_examples
from evolve.models.types import Call, Reply
from evolve.report.readings import reading_label
from evolve.rules.base import Question
from evolve.rules.pipeline import Pipeline
from evolve.rules.pipeline.fitted import with_examples
from evolve.rules.pipeline.scores import NOT_READ
from evolve.study.lookup.find import FoundItem
from evolve.study.lookup.transcript import ReadingUse


async def reading_uses(
    found: FoundItem, pictures: tuple[Picture, ...], replies: Mapping[Call, Reply]
) -> list[ReadingUse]:
    """Return what each reading did, from the replies to the item's calls. Another rule has no readings."""
    block, case = found.block, found.case
    if not isinstance(block, Pipeline):
        return []

    async def ask(call: Call) -> Reply:
        return replies[call]

    examples = await load_examples(block, found.items, found.pictures)
    question = with_examples(question_of(block, case, pictures), case.item.group, examples)
    _, scores = await block.run_readings(question, ask)
    uses = []
    for reading, score, weight in zip_longest(block.readings, scores, _weights(block, question, len(scores))):
        label = reading_label(reading.model_dump(mode="json"))
        if score is None or score is NOT_READ:
            unused = "its weight is 0 for" if weight == 0 else "it does not apply to"
            reason = f"{unused} this question" if score else "the earlier readings were sure enough"
            uses.append(ReadingUse(label, weight, reason, (), ()))
            continue
        calls = tuple(number for number, call in enumerate(replies, start=1) if hash(call) in score.tokens)
        values = score.logprobs or ()
        highest = [case.item.letters[case.order[n]] for n, own in enumerate(values) if own == max(values)]
        uses.append(ReadingUse(label, weight, "", calls, tuple(sorted(highest))))
    return uses


def _weights(block: Pipeline, question: Question, count: int) -> Sequence[float]:
    """Return the weights with which the first `count` readings gave the answer, or none if not fitted."""
    if not (block.fitted and block.fitted.weights):
        return ()
    return block.weights_for(question) if count == len(block.readings) else block.fitted.weights[count - 1]
