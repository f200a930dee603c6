"""What a run's strategies have really cost on the pool, found by running them again on its logged replies."""

from collections.abc import Sequence

from evolve.evaluation.cases import Case
from evolve.evaluation.evaluator import Trial
from evolve.records.events import Candidate, Limit, Usage
from evolve.search.selection import finalists
from evolve.study.context import RunContext, StudyContext
from evolve.study.limit.estimates import CostModel
from evolve.study.scorers.pool import RunReadings, readings_of
from evolve.study.stored_items import block_of

# A finalist's cost is compared with the start's on this many pool items.
_COMPARED_ITEMS = 48


class LoggedCosts:
    """The costs of the strategies in one run's committed waves. No new call is made."""

    def __init__(self, run: RunContext, study: StudyContext, limit: Limit) -> None:
        self.estimates = CostModel(limit, {role: model.settings for role, model in study.models.items()})
        self._run, self._study, self._limit = run, study, limit

    async def scale(self) -> float:
        """Return what the start has cost, as a multiple of the estimate."""
        cases, start = self._cases, self._run.history.candidates[0]
        real = self._limit.of(await self._usage(start, cases))
        return real / await self.estimates.of_start(self._run.config.start, cases)

    async def of_finalists(self, wave: int, left_out: Sequence[int] = ()) -> list[float]:
        """Return the most that each finalist of a selection can cost, as a multiple of the start."""
        history, search = self._run.history, self._run.config.search
        if combined := history.waves[wave].combined:
            # Its last fit runs every reading on every item, and may give it a weight on all of them.
            cases = self._cases[: min(_COMPARED_ITEMS, len(combined.outcomes))]
            readings = [
                reading for place, reading in enumerate(readings_of(combined)) if place not in left_out
            ]
            client = self._study.models.client("answerer", self._run.log)
            await RunReadings(self._run, self._study).costs_on(cases, readings, client.ask)
            usages = [client.usage]
        else:
            cases = self._cases[:_COMPARED_ITEMS]
            entrants = finalists(history.candidates[: 1 + wave * search.islands], search)
            usages = [await self._usage(entrant, cases) for entrant in entrants if entrant.generation]
        start = await self._usage(history.candidates[0], cases)
        return [self._multiple(usage, start) for usage in usages]

    def _multiple(self, own: Usage, start: Usage) -> float:
        # A warm cache may have made the calls cheap or quick, so the multiple is at least that of the tokens.
        pairs = (own.tokens, start.tokens), (self._limit.of(own), self._limit.of(start))
        return max([a / b for a, b in pairs if b], default=own.calls / max(1, start.calls))

    @property
    def _cases(self) -> list[Case]:
        """The cases that the start was scored on."""
        pool = {case.item.id: case for case in self._study.cases.part("pool")}
        return [pool[outcome.id] for outcome in self._run.history.candidates[0].outcomes]

    async def _usage(self, candidate: Candidate, cases: Sequence[Case]) -> Usage:
        client = self._study.models.client("answerer", self._run.log)
        await self._study.evaluator.evaluate_one(Trial(block_of(candidate), cases, client.ask))
        return client.usage
