"""The readings of one run: their scores, where each came from, and the candidates that combine them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

from evolve.errors import ContextOverflow
from evolve.evaluation.cases import Case
from evolve.evaluation.readings import ReadingTable
from evolve.models.types import Ask
from evolve.records.events import Candidate
from evolve.records.objective import gold_class
from evolve.rules.pipeline import Pipeline
from evolve.rules.pipeline.reading import Reading
from evolve.search.allocation import allowed
from evolve.search.order import pool_order
from evolve.stats.logit import Sample
from evolve.stats.objective import OperatingPoint
from evolve.stats.stepwise import Allowed, Logit
from evolve.stats.thresholds import fewest_for_recall
from evolve.stats.totals import Floats
from evolve.stats.validation import out_of_fold, refitted
from evolve.study.context import RunContext, StudyContext
from evolve.study.stored_items import block_of

# A threshold is set on this many items of its class where the pool has them, and on this many times the
# fewest that could reach its target, so that it does not rest on the one lowest score.
_FEWEST_FOR_THRESHOLD, _SPARE = 40, 3


def readings_of(candidate: Candidate) -> list[Reading]:
    return cast(Pipeline, block_of(candidate)).worded_readings


def origins(candidates: Iterable[Candidate]) -> dict[Reading, Candidate]:
    """Return each reading with the candidate that first had it, oldest first."""
    found: dict[Reading, Candidate] = {}
    for candidate in (candidate for candidate in candidates if candidate.block):
        found |= {reading: candidate for reading in readings_of(candidate) if reading not in found}
    return found


class RunReadings:
    """Some of a run's readings on the pool, or on its first items, `depth` at least, and then the holdout.

    Models and depths know a reading by its place in `readings`.
    """

    def __init__(self, run: RunContext, study: StudyContext, depth: int | None = None) -> None:
        self._config, start = run.config, cast(Pipeline, run.config.start).unfitted()
        mini = study.cases.mini(run.config.search.mini)
        prices, objective = run.config.prices, run.config.objective
        self._new_table = partial(
            ReadingTable, start, mini=mini, evaluator=study.evaluator, prices=prices, objective=objective
        )
        pool = study.cases.mini(len(study.cases.pool_items))
        groups, golds = [case.item.group for case in pool], [gold_class(case.item) for case in pool]
        self._pool = [pool[place] for place in pool_order(groups, golds, objective)]
        holdout = [] if depth is None else study.cases.part("holdout")
        # How many of the table's items are the pool's.
        self.from_pool = len(pool) if depth is None else max(depth, self._for_threshold(holdout))
        self.table = self._new_table([*self._pool[: self.from_pool], *holdout])
        self.origins: dict[Reading, Candidate] = {}
        self.depths: list[int] = []
        # Why a reading was withdrawn, if that happened in this process.
        self.errors: dict[Reading, str] = {}
        # The start's priced tokens for an item.
        self.unit = 1.0

    def _for_threshold(self, holdout: Sequence[Case]) -> int:
        """Return how many pool items an operating point needs, beside the holdout's."""
        if not (point := self._config.operating_point):
            return 0
        found = point.found(self._config.objective.classes)
        places = [n for n, case in enumerate((*holdout, *self._pool)) if gold_class(case.item) == found]
        wanted = max(_FEWEST_FOR_THRESHOLD, _SPARE * fewest_for_recall(point.target))
        return places[:wanted][-1] + 1 - len(holdout)

    @property
    def readings(self) -> list[Reading]:
        return list(self.origins)

    def numbers(self, candidate: Candidate) -> list[int]:
        """Return the places of a candidate's readings."""
        return list(map(self.readings.index, readings_of(candidate)))

    async def restore(
        self, found: dict[Reading, Candidate], depths: Sequence[int], start: Candidate, ask: Ask
    ) -> None:
        """Score some readings up to the depths that they had in the search, and find the unit of cost."""
        self.origins, self.depths = found, list(depths)
        await self.require(dict(enumerate(depths)), ask)
        costs = await self.costs_on(self._pool[: len(start.outcomes)], readings_of(start), ask)
        self.unit = float(costs.sum(0).mean()) or 1.0

    async def costs_on(self, cases: Sequence[Case], readings: Sequence[Reading], ask: Ask) -> Floats:
        """Run some readings on any cases, and return the priced tokens by reading and item."""
        table = self._new_table(cases)
        await table.fill(dict.fromkeys(readings, len(cases)), ask)
        return table.costs(readings, len(cases))

    async def deepen(self, depths: dict[int, int], ask: Ask) -> list[str]:
        """Score readings up to new depths. Withdraw those that overflow the context, and return why."""
        readings = self.readings
        errors = await self.table.fill({readings[number]: depth for number, depth in depths.items()}, ask)
        for number, depth in depths.items():
            self.depths[number] = 0 if readings[number] in errors else max(depth, self.depths[number])
        self.errors |= errors
        return list(errors.values())

    async def require(self, depths: dict[int, int], ask: Ask) -> None:
        """Deepen readings that must fit the context."""
        if errors := await self.deepen(depths, ask):
            raise ContextOverflow(errors[0])

    def sample(self, depth: int) -> Sample:
        return self.table.sample(self.readings, depth, self.unit)

    def allowed(self, depth: int) -> Allowed:
        """Return the limits on a combination of the readings that have this depth."""
        general = {number for number, reading in enumerate(self.origins) if not reading.kind.applies}
        return allowed(self._config.search, [n for n, own in enumerate(self.depths) if own >= depth], general)

    def candidate(self, sample: Sample, model: Logit, point: OperatingPoint | None = None) -> Candidate:
        """Return the record of a model that was fitted on the first items, and moved to any `point`."""
        readings, runs = self.readings, model.runs(sample)
        block = self.table.pipeline(readings, model, len(sample), self._config.images)
        if point and block.fitted:
            block = block.model_copy(update={"fitted": block.fitted.at(point)})
        logprobs = out_of_fold(sample, refitted(model))
        proposals = [self.origins[readings[number]] for number in model.readings]
        return replace(
            max(proposals, key=lambda proposal: proposal.generation),
            status="scored",
            hash=block.hash(),
            block=block.plain(),
            error=None,
            fitness=round(float(sample.of_gold(logprobs).mean()), 5),
            outcomes=self.table.outcomes(readings, runs, logprobs),
            cost=round(float((sample.costs * runs).sum() / len(sample)), 4),
        )
