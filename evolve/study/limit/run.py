"""A run under a limit, whose steps are paid for from the study's account."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace

from evolve.errors import InputError
from evolve.models.meter import AllowanceSpent, Meter
from evolve.models.spending import SPENDING
from evolve.records.events import Charge, Event, Limit, Selection, Usage
from evolve.records.journal import Run
from evolve.records.plan import GridCell
from evolve.study.context import RunContext, StudyContext
from evolve.study.limit.account import Account
from evolve.study.limit.estimates import CostModel
from evolve.study.limit.selections import MARGIN, Prospect, Prospects
from evolve.study.searching import RunSearch, chooser_for
from evolve.study.selection import Selector


@dataclass
class _HeldBack:
    """An event sink that holds a step's events back until it is complete."""

    history: Run
    events: list[Event] = field(default_factory=list)

    def add(self, event: Event) -> None:
        self.history.add(event)
        self.events.append(event)


class LimitedRun:
    """Takes one run's steps. A step that costs more than it is allowed commits nothing but that cost."""

    def __init__(
        self,
        run: RunContext,
        study: StudyContext,
        account: Account,
        cell: GridCell,
        on_wave: Callable[[], None],
    ) -> None:
        self.context, self.history, self.budget = run, run.history, run.config.budget
        self.prospects = Prospects(run, study, account.limit)
        self._account, self._key = account, (cell, run.config.strategy, run.config.seed)
        self._meter = Meter(study.models, run.log, account.limit)
        self._study = replace(study, models=self._meter.models)
        self._search = RunSearch(run, self._study, on_wave)

    @property
    def dearest_wave(self) -> float:
        of = self._account.limit.of
        return max((of(wave.answerer) + of(wave.proposer) for wave in self.history.waves[1:]), default=0.0)

    async def prospect(self, wave: int) -> Prospect:
        return await self.prospects.at(wave, sum(self._account.transfers(self._key).values()))

    def selected_at(self, wave: int) -> Selection | None:
        return next((each for each in self.history.selections.values() if each.wave == wave), None)

    async def begin(self) -> None:
        """Score the start on the pool's first items, or raise an InputError if the limit is too small."""
        if not (self.history.waves or await self._step(self._account.unspent, self._add_wave, start=True)):
            raise self.too_small(ran_out=True)

    async def score_start(self) -> None:
        """Score the start on the holdout and the test part, or raise the same error."""
        account, history, baseline = self._account, self.history, self.context.config.baseline

        async def score(selector: Selector) -> None:
            await selector.scorings.score_fully(history.candidates[0])
            # A baseline has nothing else to do.
            for budget in self.budget.generations if baseline else ():
                if budget not in history.selections:
                    await selector.select(budget, 0)

        async def commit() -> None:
            self._commit(await self._draft(score))

        if not await self._step(account.unspent, commit, start=True):
            raise self.too_small(ran_out=True)

    async def add_wave(self, allowance: float) -> bool:
        return await self._step(allowance, self._add_wave)

    async def select(
        self,
        generations: int,
        prospect: Prospect,
        allowance: float,
        *,
        last: bool,
        wanted: Limit | None = None,
    ) -> bool:
        """Commit a selection, and return True, unless it costs more than it is allowed."""
        history, earlier = self.history, self.selected_at(prospect.wave)

        async def commit() -> None:
            *scorings, made = (
                [earlier]
                if earlier
                else await self._draft(lambda s: s.select(generations, prospect.wave, prospect.left_out))
            )
            assert isinstance(made, Selection)
            limited = self._account.limit if last else None
            self._commit([*scorings, replace(made, budget=generations, limited=limited, wanted=wanted)])

        if not await self._step(allowance, commit):
            return False
        made = history.selections[generations]
        # The transfers of what an earlier limit had selected are already kept for.
        if (
            self.context.finished
            and made.generation
            and prospect.transfers
            and not (earlier and earlier.limited)
        ):
            start = history.candidates[0].hash or ""
            own, usual = (history.scorings[h, "test", "balanced"].usage.tokens for h in (made.hash, start))
            multiple, left = MARGIN * own / max(1, usual), self._account.for_search(self._key[0])
            # A transfer that does not fit must not take from the cells that have yet to search.
            self._commit(
                [Charge(history.spent, transfers=min(multiple, max(0.0, left) / prospect.transfers))]
            )
        return True

    async def _add_wave(self) -> None:
        waves = len(self.history.waves)
        await self._search.until(lambda: len(self.history.waves) > waves)

    async def _step(self, allowance: float, work: Callable[[], Awaitable[None]], start: bool = False) -> bool:
        """Do some work, and charge the run for the calls that no run has paid for yet."""
        history, meter = self.history, self._meter
        before, waves = history.spent, len(history.waves)
        meter.allow(allowance, self._account.paid(self._key[0].answerer))
        try:
            await work()
        except AllowanceSpent:
            self.context.pending.clear()
            # A start is taken up again under a higher limit, and is paid for then.
            if not start:
                self._commit([Charge(before + _at_most(meter.usage, allowance, self._account.limit))])
            return False
        if meter.keys or history.spent != before:
            in_waves = {key for wave in history.waves[waves:] for key in wave.keys}
            self._commit([Charge(before + meter.usage, tuple(sorted(meter.keys - in_waves)), start)])
        return True

    async def _draft(self, work: Callable[[Selector], Awaitable[None]]) -> list[Event]:
        """Return the events of some scorings, which so cost the same whether or not they were interrupted."""
        history = self.history
        draft = _HeldBack(
            replace(
                history,
                scorings=dict(history.scorings),
                blind=dict(history.blind),
                selections={},
                ablations=dict(history.ablations),
                combinations=dict(history.combinations),
            )
        )
        run = replace(self.context, history=draft.history, sink=draft)
        selector = Selector(run, self._study, chooser_for(run))
        selector.scorings.throttle.lift()
        await work(selector)
        return draft.events

    def _commit(self, events: Sequence[Event]) -> None:
        # The replies must reach the disk before a charge says that they are free.
        self.context.log.sync()
        for event in events:
            self.context.sink.add(event)

    def too_small(self, *, ran_out: bool = False) -> InputError:
        account, limit = self._account, self._account.limit
        if ran_out:
            costs = CostModel(limit, {role: model.settings for role, model in self._study.models.items()})
            account.sampled[self._key[0].answerer] = self._meter.scale(costs.of_call)
        # This command's checks are spent, and the next one repeats them.
        least = max(account.least, 1.25 * account.amount * ran_out) + 2 * SPENDING.get().unlogged
        return account.too_small("by the first replies, which are kept", least)


def _at_most(usage: Usage, allowance: float, limit: Limit) -> Usage:
    """Return the cost of abandoned work. By how much it passed its allowance depends on timing."""
    part = min(1.0, max(0.0, allowance) / cost) if (cost := limit.of(usage)) else 0.0
    tokens = round(part * (usage.tokens + usage.repeated_tokens))
    return Usage(prompt_tokens=tokens, seconds=part * usage.seconds, money=part * usage.money)
