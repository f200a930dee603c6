"""What strategies cost on some items, estimated from their prompts. No model is asked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from evolve.data.images.picture import Picture
from evolve.evaluation.cases import Case
from evolve.evaluation.evaluator import question_of
from evolve.models.prices import Tokens, estimated_prompt, priced
from evolve.models.settings import ModelSettings
from evolve.models.types import Call
from evolve.records.events import Limit
from evolve.rules.base import Block, Example
from evolve.rules.pipeline import Pipeline
from evolve.study.checks.largest import planned_calls

# The least that models commonly take, so that hardly any limit that would do is refused on an estimate.
LEAST_PICTURE_TOKENS = 64
_MOST_ITEMS = 128
# A free model's estimates are still divided by.
_LEAST = 1e-12


@dataclass(frozen=True)
class CostModel:
    """Estimates costs in money for a limit in money, and otherwise in tokens."""

    limit: Limit
    # By role.
    models: Mapping[str, ModelSettings]

    async def of_start(self, start: Block, cases: Sequence[Case], *, blind: bool = False) -> float:
        """Return the cost of a strategy, or of the same without images, with the shortest replies."""
        sample, costs = _spread(cases), 0.0
        for case in sample:
            costs += sum(self.of_call(call, blind=blind) for call in await calls_about(start, case))
        return max(_LEAST, costs * len(cases) / len(sample))

    async def beside(self, start: Block, others: Sequence[Block], cases: Sequence[Case]) -> float:
        """Return the cost of the calls that other strategies add to a start's, with the longest replies."""
        sample, costs = _spread(cases), 0.0
        for case in sample if others else ():
            known = set(await calls_about(start, case))
            added = dict.fromkeys([c for other in others for c in await calls_about(other, case)])
            costs += sum(self.of_call(c, 1 if c.letters else c.max_tokens) for c in added if c not in known)
        return costs * len(cases) / len(sample)

    def of_call(self, call: Call, generated: int = 1, *, blind: bool = False) -> float:
        prompt = estimated_prompt(call, 0 if blind else LEAST_PICTURE_TOKENS)
        if self.limit.unit != "money":
            return prompt + generated
        return priced(self.models[call.model or "answerer"].price, Tokens(prompt, 0, generated)) / 1e6


async def calls_about(block: Block, case: Case) -> list[Call]:
    """Return a strategy's distinct calls about a case. Its views disagree, so a vote takes the most calls."""
    pictures = tuple(Picture(str(number), b"") for number in range(len(case.item.images)))
    question = question_of(block, case, pictures)
    if isinstance(block, Pipeline):
        question = replace(question, examples=(Example(question, case.gold, "", ""),) * block.most_examples)
    return list(dict.fromkeys(await planned_calls(block, question)))


def _spread(cases: Sequence[Case]) -> Sequence[Case]:
    """Return evenly spaced cases, from the smallest item to the largest."""
    by_size = sorted(cases, key=lambda case: (len(case.item.images), len(case.item.question)))
    count = min(_MOST_ITEMS, len(cases))
    return [by_size[(2 * n + 1) * len(cases) // (2 * count)] for n in range(count)]
