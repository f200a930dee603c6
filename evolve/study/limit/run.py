"""A run under a limit. It takes one step at a time, so that timing never decides what it can afford."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import inf

from evolve.errors import InputError
from evolve.models.meter import AllowanceSpent, Meter
from evolve.models.spending import SPENDING
from evolve.records.events import Event, Selection, Usage
from evolve.records.journal import Run
from evolve.search.budget import Share, selections_usage, settled_hashes
from evolve.study.context import RunContext, StudyContext
from evolve.study.limit.logged import LoggedCosts
from evolve.study.limit.shares import too_small
from evolve.study.scorers.pool import readings_of
from evolve.study.searching import RunSearch, chooser_for
from evolve.study.selection import Scorings, Selector

log = logging.getLogger(__name__)


@dataclass
class _HeldBack:
    """An event sink that holds a selection's events back until it is complete."""

    history: Run
    events: list[Event] = field(default_factory=list)

    def add(self, event: Event) -> None:
        self.history.add(event)
        self.events.append(event)


class LimitedRun:
    """Brings a run to its last budget, or as far as its share of the limit allows.

    A wave or a selection that costs more than is left for it is abandoned, and commits nothing.
    """

    def __init__(
        self, run: RunContext, study: StudyContext, share: Share, on_wave: Callable[[], None]
    ) -> None:
        self._run, self._history, self._share, self._budget = run, run.history, share, run.config.budget
        self._meter = Meter(study.models, run.log, share.limit)
        self._costs = LoggedCosts(run, study, share.limit)
        self._study = replace(study, models=self._meter.models)
        self._search = RunSearch(run, self._study, on_wave)
        # After work is abandoned: what it cost, and the most that is then left.
        self._abandoned, self._most = Usage(), inf

    async def finish(self) -> None:
        await self._score_start()
        for generations in (
            each for each in self._budget.generations if each not in self._history.selections
        ):
            wave = self._budget.wave(generations)
            if not (await self._search_to(wave) and await self._select(generations, wave)):
                return await self._stop()
        return None

    async def _score_start(self) -> None:
        """Score the start, or raise an InputError as soon as its cost shows that the limit is too small."""
        share, history = self._share, self._history
        scale = share.scale(history) or 0.0
        try:
            self._allow(share.left(history))
            await self._search.until(lambda: True)
            scale = scale or await self._costs.scale()
            if share.scale(history) is None and share.least(scale) > share.limit.amount:
                raise self._too_small(share.least(scale))
            self._allow(share.left(history, scale))
            scorings = Scorings(self._run, self._study)
            scorings.throttle.lift()
            await scorings.score_fully(history.candidates[0])
        except AllowanceSpent:
            scale = max(scale, self._meter.scale(self._costs.estimates.of_call))
            raise self._too_small(max(share.least(scale), 1.25 * share.limit.amount)) from None
        if not (history.wave or history.selections) and share.left(history) < 0:
            raise self._too_small(share.least(share.scale(history) or scale, share.spent(history)))

    def _too_small(self, least: float) -> InputError:
        # This command's checks are spent, and the next one repeats them.
        least += 2 * SPENDING.get().unlogged
        basis = f"by the first replies of {self._history.name}, which are kept"
        return too_small(self._share.limit, least, basis)

    async def _search_to(self, wave: int) -> bool:
        """Add waves while the run could still select after them, and return whether it has reached `wave`."""
        history = self._history
        while history.wave < wave:
            # The next wave may find a first finalist.
            multiples, number = await self._costs.of_finalists(history.wave) or [1.0], history.wave
            if self._budget.reached(history, multiples):
                return False
            reserve = self._share.reserve(history, multiples)
            self._allow(self._share.left(history) - reserve)
            try:
                await self._search.until(lambda: history.wave > number)  # noqa: B023 (it is awaited at once)
            except AllowanceSpent:
                self._abandon(reserve)
                return False
        return True

    async def _stop(self) -> None:
        """Select at the last wave that the run can afford, or else with fewer readings, or else the start."""
        history, budget = self._history, self._budget
        waves = range(min(history.wave, budget.waves), 0, -1)
        for wave in waves:
            if await self._select_last(wave):
                return
        # A listed budget keeps its whole combination, so that a higher limit gives the results of none.
        for wave in [each for each in waves if each not in map(budget.wave, budget.generations)][:1]:
            if (left_out := await self._too_dear(wave)) and await self._select_last(wave, left_out):
                return
        if self._run.config.operating_point:
            raise InputError(
                f"limit: {self._share.limit} leaves {history.name} too little to set its threshold, and the "
                "start has none. Raise the limit and repeat the command, which keeps the replies, or give "
                "fewer seeds or strategies."
            )
        await self._select_last(0)

    async def _select_last(self, wave: int, left_out: tuple[int, ...] = ()) -> bool:
        made = (budget for budget, selection in self._history.selections.items() if selection.wave == wave)
        generations = max(made, default=wave * self._run.config.search.islands)
        if selected := await self._select(generations, wave, left_out, last=True):
            say = log.info if wave else log.warning
            say("%s stops at the limit, after %d generations.", self._history.name, generations)
        return selected

    async def _too_dear(self, wave: int) -> tuple[int, ...]:
        """Return the places of the readings that a wave's combination must do without, unless that is all."""
        combined = self._history.waves[wave].combined
        places = range(len(readings_of(combined)) if combined else 0)
        left_out = tuple(places)
        # They are in the order in which they were chosen, so the most useful are kept.
        for place in places:
            fewer = tuple(other for other in left_out if other != place)
            left_out = fewer if await self._affords(wave, fewer) else left_out
        return left_out if len(left_out) < len(places) else ()

    @property
    def _left(self) -> float:
        return max(0.0, min(self._most, self._share.left(self._history)))

    async def _affords(self, wave: int, left_out: tuple[int, ...]) -> bool:
        return (
            self._share.reserve(self._history, await self._costs.of_finalists(wave, left_out)) <= self._left
        )

    async def _select(
        self, generations: int, wave: int, left_out: tuple[int, ...] = (), *, last: bool = False
    ) -> bool:
        """Commit the selection at a wave, and return True, unless the run cannot afford it."""
        history = self._history
        self._allow(self._left)
        events: Sequence[Event] = [s for s in history.selections.values() if s.wave == wave][:1]
        if not events:
            if not await self._affords(wave, left_out):
                return False
            try:
                events = await self._draft(generations, wave, left_out)
            except AllowanceSpent:
                self._abandon(0.0)
                return False
        *scorings, selection = events
        assert isinstance(selection, Selection)
        usage = selections_usage(history) + self._abandoned + self._meter.usage
        limited = self._share.limit if last else None
        for event in *scorings, replace(selection, budget=generations, limited=limited, usage=usage):
            self._run.sink.add(event)
        return True

    async def _draft(self, generations: int, wave: int, left_out: tuple[int, ...]) -> list[Event]:
        """Return the events of a selection. It has the same cost whether or not it was interrupted before."""
        history, settled = self._history, settled_hashes(self._history)
        draft = _HeldBack(
            replace(
                history,
                scorings={key: s for key, s in history.scorings.items() if s.hash in settled},
                blind={key: s for key, s in history.blind.items() if key in settled},
                selections={},
                ablations=dict(history.ablations),
                combinations=dict(history.combinations),
            )
        )
        selector = Selector(
            replace(self._run, history=draft.history, sink=draft), self._study, chooser_for(self._run)
        )
        selector.scorings.throttle.lift()
        await selector.select(generations, wave, left_out)
        return draft.events

    def _allow(self, amount: float) -> None:
        self._meter.allow(amount, (key for wave in self._history.waves for key in wave.keys))

    def _abandon(self, left: float) -> None:
        self._abandoned, self._most = self._abandoned + self._meter.usage, left
        self._run.pending.clear()
