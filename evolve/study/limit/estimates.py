"""What strategies cost on some items, estimated from their prompts. No model is asked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from evolve.data.images.picture import Picture
from evolve.evaluation.cases import Case, present
from evolve.evaluation.evaluator import question_of
from evolve.models.prices import Tokens, estimated_prompt, priced
from evolve.models.settings import ModelSettings
from evolve.models.types import Call
from evolve.records.events import Limit, Positions
from evolve.records.plan import GridCell
from evolve.rules.base import Block, Example
from evolve.rules.pipeline import Pipeline
from evolve.study.blind import has_images
from evolve.study.checks.largest import planned_calls
from evolve.study.prepare_plan import PreparedPlan
from evolve.study.run_config import run_config

# The least that models commonly take, so that hardly any limit that would do is refused on an estimate.
LEAST_PICTURE_TOKENS = 64
_MOST_ITEMS = 128
# A free model's estimates are still divided by.
_LEAST = 1e-12
_BOTH: tuple[Positions, ...] = "published", "balanced"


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

    async def beside(
        self, start: Block, others: Sequence[Block], cases: Sequence[Case]
    ) -> tuple[float, float]:
        """Return the cost of the calls that other strategies add to a start's: the lowest and the highest."""
        sample, low, high = _spread(cases), 0.0, 0.0
        for case in sample if others else ():
            known, size = set(await calls_about(start, case)), (len(case.order), len(case.item.images))
            planned = [(await calls_about(other, case), int(other.calls_per_item(*size))) for other in others]
            usual = dict.fromkeys(call for calls, count in planned for call in calls[:count])
            every = dict.fromkeys(call for calls, _ in planned for call in calls)
            low += sum(self.of_call(call) for call in usual if call not in known)
            high += sum(self.of_call(c, 1 if c.letters else c.max_tokens) for c in every if c not in known)
        return low * len(cases) / len(sample), high * len(cases) / len(sample)

    def of_call(self, call: Call, generated: int = 1, *, blind: bool = False) -> float:
        prompt = estimated_prompt(call, 0 if blind else LEAST_PICTURE_TOKENS)
        if self.limit.unit != "money":
            return prompt + generated
        return priced(self.models[call.model or "answerer"].price, Tokens(prompt, 0, generated)) / 1e6


@dataclass(frozen=True)
class Workload:
    """What the seeds of one strategy must pay for together, however little they search."""

    # The start on one item, with and without its images, on the test part once, and in all its scorings.
    item: float
    blind_item: float
    test: float
    start: float
    # Scoring a strategy like the start on the mini, and selecting it.
    mini: float
    selection: float
    # The items that a baseline is asked about, and the lowest and highest cost of all the cell's baselines.
    baseline_items: int
    baselines: tuple[float, float]
    # By target: the transfer of a strategy like the start.
    transfers: Mapping[GridCell, float]
    # The targets whose own runs do not score the same start.
    lack_start: frozenset[GridCell]


async def workloads(prepared: PreparedPlan, limit: Limit) -> dict[tuple[GridCell, str], Workload]:
    """Return the estimates for each cell and searched strategy."""
    works, tests = {}, {}
    for target in filter(prepared.record.sources, prepared.plan.every):
        items = [
            prepared.items[target][id_] for id_, r in prepared.records[target].items() if r.part == "test"
        ]
        tests[target] = CostModel(limit, prepared.plan.every[target].models), present(items, "published")
    for cell, each in prepared.studies.items():
        costs, cases = CostModel(limit, each.study.models), each.cases
        configs = [run_config(each.record, name, 0) for name in each.study.starts]
        searched, baselines = ([c for c in configs if c.baseline == wanted] for wanted in (False, True))
        holdout, test = cases.part("holdout"), cases.part("test")
        # An item whose options have the same order under both positions is asked once.
        moved = [
            b for a, b in zip(*(cases.part("test", p) for p in _BOTH), strict=True) if a.order != b.order
        ]
        selection = [*holdout, *cases.part("test", "published"), *moved]
        scored = [*cases.mini(max((c.search.mini for c in baselines), default=0)), *selection]
        added = await costs.beside(searched[0].start, [each.start for each in baselines], scored)
        for config in searched:
            start, mini = config.start, cases.mini(config.search.mini)
            on_mini, selecting = await costs.of_start(start, mini), await costs.of_start(start, selection)
            blind = await costs.of_start(start, [*mini, *test], blind=True) if has_images(mini) else 0
            transfers = {
                target: len({each.record.positions, "balanced"}) * await model.of_start(start, theirs)
                for target, (model, theirs) in tests.items()
                if cell in prepared.record.sources(target)
            }
            works[cell, config.strategy] = Workload(
                item=on_mini / len(mini),
                blind_item=blind / len([*mini, *test]),
                test=await costs.of_start(start, test),
                start=on_mini + selecting + blind,
                mini=on_mini,
                selection=selecting,
                baseline_items=len(scored),
                baselines=added,
                transfers=transfers,
                lack_start=frozenset(t for t in transfers if start.needs_fit or t not in prepared.studies),
            )
    return works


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
