"""A cell's searches under a limit. They take turns, so that timing never decides what they can afford."""

import logging
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace

from evolve.errors import InputError
from evolve.records.events import Limit
from evolve.records.plan import GridCell
from evolve.study.limit.account import Account
from evolve.study.limit.run import LimitedRun
from evolve.study.limit.selections import MARGIN, Prospect, Prospects, reserve

log = logging.getLogger(__name__)
# A selection is tried with as little as this part of its reserve. With less, the try would be wasted.
_WORTH_TRYING = 0.6


@dataclass(frozen=True)
class Turns:
    """Brings a cell's searches to their last budget, or as far as the limit allows."""

    account: Account
    cell: GridCell
    runs: Sequence[LimitedRun]
    # Those of all the cell's searches, the finished ones too.
    prospects: Sequence[Prospects]

    @property
    def unfinished(self) -> list[LimitedRun]:
        """The runs that have work left. The first is furthest behind, and has the next turn."""
        left = (run for run in self.runs if not (run.context.finished or run.context.failure))
        return sorted(left, key=lambda run: run.history.wave)

    async def take(self, run: LimitedRun) -> None:
        """Add a wave to a run, or select for its next budget. If it cannot afford that, it ends."""
        generations = next(each for each in run.budget.generations if each not in run.history.selections)
        if (wave := run.budget.wave(generations)) > run.history.wave:
            done = await self._add_wave(run)
        else:
            prospect = await run.prospect(wave)
            done = await self._affords(run, prospect)
            done = done and await run.select(generations, prospect, self._left, last=False)
        if not done:
            await self._stop(run)

    @property
    def _left(self) -> float:
        return max(0.0, self.account.for_search(self.cell))

    async def _reserve(self, prospects: Sequence[Prospect]) -> float:
        return reserve(prospects, [key for each in self.prospects for key in await each.tested()])

    async def _add_wave(self, run: LimitedRun) -> bool:
        """Add a wave if every run could still select after it."""
        own = await run.prospect(run.history.wave)
        unselected = [other for other in self.unfinished if not other.selected_at(other.history.wave)]
        kept = await self._reserve([await r.prospect(r.history.wave) for r in unselected])
        # The wave may find a first finalist.
        allowance = self._left - max(kept, MARGIN * (own.holdout + own.test))
        # Seeds propose much the same, so a wave that another has made may cost little or nothing.
        behind = any(other.history.wave > run.history.wave for other in self.runs)
        return (behind or allowance > run.dearest_wave) and await run.add_wave(allowance)

    async def _affords(self, run: LimitedRun, prospect: Prospect) -> bool:
        """Whether a selection leaves the other runs enough for theirs, at the wave before."""
        if run.selected_at(prospect.wave) or not await self._reserve([prospect]):
            return True
        waves = [(r, min(r.history.wave, prospect.wave - 1)) for r in self.unfinished if r is not run]
        others = [await other.prospect(wave) for other, wave in waves if not other.selected_at(wave)]
        return await self._reserve([prospect, *others]) <= self._left

    async def _stop(self, run: LimitedRun) -> None:
        """Select among as much of what a run has found as it can afford."""
        history, listed, islands = run.history, run.budget.generations, run.context.config.search.islands
        # This is the largest, unless a smaller one was added after the run had stopped.
        budget = max(each for each in listed if not history.at(each, self.account.limit))
        whole = await run.prospect(min(history.wave, run.budget.wave(budget)))
        async for prospect in self._affordable(run, whole):
            made = [n for n, each in history.selections.items() if each.wave == prospect.wave and n <= budget]
            # A budget is rounded up to whole waves, and keeps its own number.
            named = [n for n in listed if run.budget.wave(n) == prospect.wave]
            generations = max(made, default=min(named, default=prospect.wave * islands))
            if not prospect.wave and run.context.config.operating_point:
                break
            earlier = run.selected_at(prospect.wave)
            cut = prospect.wave < whole.wave or prospect.left_out or (earlier and earlier.left_out)
            wanted = await self._wanted(run, whole) if cut else None
            # If this try is abandoned, a threshold can still be set on the start's own readings.
            risked = not earlier and set(prospect.new_places) - set(prospect.left_out)
            allowance = self._left - (MARGIN * whole.rest if risked else 0)
            if await run.select(generations, prospect, allowance, last=True, wanted=wanted):
                say = log.info if prospect.wave else log.warning
                return say(
                    "%s stops at the limit, with the result of %d generations.", history.name, generations
                )
        raise InputError(
            f"limit: {self.account.limit} leaves {history.name} too little to set its threshold, and the "
            f"start has none. Raise the limit to about {await self._for_threshold(run, whole)} and repeat "
            "the command, which keeps the replies."
        )

    async def _affordable(self, run: LimitedRun, whole: Prospect) -> AsyncIterator[Prospect]:
        """Yield the selections to try, from the latest and fullest to the start."""
        cheapest: list[Prospect] = []
        for wave in range(whole.wave, 0, -1):
            prospect = await run.prospect(wave)
            # An earlier wave that has only the start would drop what was found later.
            if wave < whole.wave and not prospect.new_places:
                continue
            if await self._affords(run, prospect):
                yield prospect
            cheapest.append(least := self._best_reading(run, prospect))
            if least.left_out and await self._affords(run, least):
                for place in least.left_out:
                    more = least.with_reading(place)
                    least = more if await self._affords(run, more) else least
                yield least
        # The reserve assumes the dearest case, and a result here matters more than its transfers.
        costs = [await self._reserve([replace(prospect, transfers=0)]) for prospect in cheapest]
        if costs and _WORTH_TRYING * min(costs) <= self._left:
            yield cheapest[costs.index(min(costs))]
        # A pipeline may still be fitted, or given its threshold, on the start's own readings.
        if self._may_leave_out(run, whole) and 0 < len(whole.new_places) < len(whole.parts):
            yield replace(whole, left_out=tuple(whole.new_places))
        yield await run.prospect(0)

    def _best_reading(self, run: LimitedRun, prospect: Prospect) -> Prospect:
        """Return a selection with only the most useful of the readings that cost anything."""
        fewer = replace(prospect, left_out=tuple(prospect.new_places[1:]))
        return fewer if self._may_leave_out(run, prospect) else prospect

    def _may_leave_out(self, run: LimitedRun, prospect: Prospect) -> bool:
        # A listed budget keeps its whole combination, so that a higher limit gives the results of none.
        return prospect.combined and prospect.wave not in map(run.budget.wave, run.budget.generations)

    async def _for_threshold(self, run: LimitedRun, whole: Prospect) -> Limit:
        """Return about the limit with which a run could select something other than its start."""
        if whole.wave:
            return await self._wanted(run, whole)
        # A first wave that was abandoned has used up what was left for it.
        return self.account.raised_for(self.cell, self.account.for_thresholds(self.cell))

    async def _wanted(self, run: LimitedRun, whole: Prospect) -> Limit:
        """Return about the limit with which a run could make a further wave, and all could select."""
        others = [await r.prospect(r.history.wave) for r in self.runs if r is not run]
        lacking = await self._reserve([whole, *others]) - self.account.for_search(self.cell)
        return self.account.raised_for(self.cell, max(0.0, lacking) + MARGIN * run.dearest_wave)
