"""What selections would cost, found by running their finalists again on the pool's logged replies."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from evolve.evaluation.cases import Case
from evolve.evaluation.evaluator import Trial
from evolve.models.types import Ask, Call, Reply
from evolve.records.events import Candidate, Limit
from evolve.search.selection import finalists
from evolve.study.context import RunContext, StudyContext
from evolve.study.limit.account import start_scorings
from evolve.study.scorers.pool import RunReadings, readings_of
from evolve.study.stored_items import block_of

# A finalist's cost is compared with the start's on this many pool items.
_COMPARED_ITEMS = 48
# What is kept for a selection, as a multiple of its estimate, which already assumes the dearest case.
MARGIN = 1.2
# By a call's key: its tokens, and its cost in the limit's unit.
Calls = Mapping[str, tuple[float, float]]


@dataclass(frozen=True)
class Prospect:
    """A selection that a run could make, with the calls that it takes on some pool items."""

    wave: int
    start: Calls
    # Those of each reading of a pipeline, in the order in which they were chosen, or else of each finalist.
    parts: Sequence[Calls]
    combined: bool
    # What the start has cost on the holdout and on the test part, and what its transfers cost.
    holdout: float
    test: float
    transfers: float
    # What the start would cost on the further pool items that an operating point needs.
    rest: float = 0.0
    # The places of the readings that it does without.
    left_out: tuple[int, ...] = ()

    @property
    def new_places(self) -> list[int]:
        """The places of the parts that make calls which the start does not."""
        return [place for place, calls in enumerate(self.parts) if calls.keys() - self.start.keys()]

    @property
    def entrants(self) -> Sequence[Calls]:
        """The calls of each strategy that may win. A pipeline's last fit may use all its readings."""
        kept = [calls for place, calls in enumerate(self.parts) if place not in self.left_out]
        return [{key: cost for calls in kept for key, cost in calls.items()}] if self.combined else kept

    def with_reading(self, place: int) -> "Prospect":
        return replace(self, left_out=tuple(other for other in self.left_out if other != place))

    def multiple(self, calls: Calls, paid: Iterable[str] = ()) -> float:
        """Return the cost of the calls that are not yet paid for, as a multiple of the start's."""
        own, start = [calls[key] for key in sorted(calls.keys() - paid)], self.start.values()
        # A warm cache may have made the calls cheap or quick, so the multiple is at least that of the tokens.
        pairs = [(sum(cost[n] for cost in own), sum(cost[n] for cost in start)) for n in (0, 1)]
        return max([a / b for a, b in pairs if b], default=len(own) / max(1, len(start)))


def reserve(prospects: Iterable[Prospect], paid: Iterable[str] = ()) -> float:
    """Return what to keep for some selections and their transfers. Pipelines pay once for a reading."""
    total, known, fitted = 0.0, set(paid), set(paid)
    for prospect in prospects:
        known |= prospect.start.keys()
        if prospect.rest:
            total += prospect.multiple(prospect.entrants[0], fitted) * prospect.rest
            fitted.update(*prospect.entrants)
        added = [prospect.multiple(calls, known) for calls in prospect.entrants]
        total += sum(added) * prospect.holdout + max(added, default=0) * prospect.test
        total += max(map(prospect.multiple, prospect.entrants), default=0) * prospect.transfers
        known.update(*prospect.entrants if prospect.combined else ())
    return MARGIN * total


class Prospects:
    """The selections that one run could make after its committed waves. No new call is made."""

    def __init__(self, run: RunContext, study: StudyContext, limit: Limit) -> None:
        self._run, self._study, self._limit = run, study, limit
        self._found: dict[int, Prospect] = {}

    async def at(self, wave: int, transfers: float) -> Prospect:
        if wave not in self._found:
            self._found[wave] = await self._find(wave)
        return replace(self._found[wave], transfers=transfers)

    async def tested(self) -> set[str]:
        """Return the pool's calls of the pipelines' readings that the run has selected, and so paid for."""
        history, keys = self._run.history, set[str]()
        for selection in history.selections.values():
            if selection.generation and (combined := history.waves[selection.wave].combined):
                parts, won = (
                    (await self.at(selection.wave, 0)).parts,
                    readings_of(history.selected(selection)),
                )
                keys.update(*(c for c, own in zip(parts, readings_of(combined), strict=True) if own in won))
        return keys

    async def _find(self, wave: int) -> Prospect:
        history, search = self._run.history, self._run.config.search
        pool = {case.item.id: case for case in self._study.cases.part("pool")}
        cases = [pool[outcome.id] for outcome in history.candidates[0].outcomes[:_COMPARED_ITEMS]]
        if combined := history.waves[wave].combined:
            cases, table = cases[: len(combined.outcomes)], RunReadings(self._run, self._study)
            parts = [await self._calls(partial(table.costs_on, cases, [r])) for r in readings_of(combined)]
        else:
            entrants = finalists(history.candidates[: 1 + wave * search.islands], search)
            parts = [await self._of(entrant, cases) for entrant in entrants if entrant.generation]
        holdout, test = (start_scorings(history, "holdout"), start_scorings(history, "test"))
        costs = [sum(self._limit.of(scoring.usage) for scoring in part) for part in (holdout, test)]
        start = await self._of(history.candidates[0], cases)
        rest = 0.0
        if combined and self._run.config.operating_point:
            depth = len(combined.outcomes)
            further = RunReadings(self._run, self._study, depth).from_pool - depth
            rest = costs[0] * further / len(holdout[0].outcomes)
        return Prospect(wave, start, parts, bool(combined), costs[0], costs[1], 0.0, rest)

    async def _of(self, candidate: Candidate, cases: Sequence[Case]) -> Calls:
        block = block_of(candidate)
        return await self._calls(lambda ask: self._study.evaluator.evaluate_one(Trial(block, cases, ask)))

    async def _calls(self, work: Callable[[Ask], Awaitable[object]]) -> Calls:
        found = {}

        async def ask(call: Call) -> Reply:
            client = self._study.models.client("answerer", self._run.log)
            reply = await client.ask(call)
            found[client.keys[0]] = float(client.usage.tokens), self._limit.of(client.usage)
            return reply

        await work(ask)
        # In a fixed order, so that the sums do not depend on timing.
        return dict(sorted(found.items()))
