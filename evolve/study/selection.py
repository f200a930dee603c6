"""Selecting a strategy for each budget: finalists are scored on the holdout, and the winner on the test."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, replace

from evolve.concurrency import Throttle, gather
from evolve.errors import ContextOverflow
from evolve.evaluation.evaluator import Trial
from evolve.evaluation.outcomes import Outcomes, score_in_full
from evolve.records.events import Candidate, Part, Positions, Scoring, Selection
from evolve.records.folder import now
from evolve.study.blind import has_images, score_blind
from evolve.study.context import RunContext, StudyContext
from evolve.study.curve import score_earlier
from evolve.study.details import detailed_scorer
from evolve.study.stored_items import block_of

# While a run searches, this many of its holdout and test items are in progress at once. They keep the
# model busy between the rounds of a race and while the proposer writes, without holding up the search.
_BACKGROUND_ITEMS = 64


class Scorings:
    """Scores one run's strategies on the holdout and the test part, and commits what the journal lacks."""

    def __init__(self, run: RunContext, study: StudyContext) -> None:
        self.run, self.study, self.positions = run, study, run.config.search.positions
        self.throttle = Throttle(_BACKGROUND_ITEMS)

    async def holdout(self, candidates: Sequence[Candidate]) -> dict[str, Outcomes]:
        """Return the holdout outcomes by hash. A candidate that overflows the context on an item has none."""
        await self.score(candidates, "holdout", [self.positions])
        found = (self.run.history.scorings.get((c.hash or "", "holdout", self.positions)) for c in candidates)
        return {scoring.hash: scoring.outcomes for scoring in found if scoring}

    async def score_fully(self, candidate: Candidate) -> None:
        await self.require(candidate, "holdout", [self.positions])
        await self.score_test(candidate)

    async def score_test(self, candidate: Candidate) -> None:
        """Score a candidate on the test part, under both positions and without images."""
        run, test = self.run, self.study.cases.part("test")
        testing = self.require(candidate, "test", ["published", "balanced"])
        if run.config.baseline or not has_images(test) or candidate.hash in run.history.blind:
            return await testing
        client = run.answerer(self.study.models)
        trial = Trial(block_of(candidate), test, client.ask, scorer=score_in_full)
        _, outcomes = await gather([testing, score_blind(self.study.evaluator, trial, self.throttle)])
        if outcomes:
            scoring = Scoring(candidate.hash or "", "test", self.positions, outcomes, client.usage, now())
            run.commit(replace(scoring, blind=True), client)

    async def require(self, candidate: Candidate, part: Part, positions: Sequence[Positions]) -> None:
        if overflows := await self.score([candidate], part, positions):
            # Choosing again would let the test part decide, and skipping the item would score a failure.
            raise overflows[0]

    async def score(
        self, candidates: Sequence[Candidate], part: Part, positions: Sequence[Positions]
    ) -> list[ContextOverflow]:
        """Commit the scorings that the journal lacks, and return the overflows that prevented any."""
        run, study = self.run, self.study
        wanted = [
            (c, p) for c in candidates for p in positions if (c.hash, part, p) not in run.history.scorings
        ]
        clients = [run.answerer(study.models) for _ in wanted]
        trials = []
        for (candidate, placed), client in zip(wanted, clients, strict=True):
            scorer = detailed_scorer(run.config.prices, votes=(part, placed) == ("test", self.positions))
            trials.append(
                Trial(block_of(candidate), study.cases.part(part, placed), client.ask, None, scorer)
            )
        results = await study.evaluator.evaluate(trials, self.throttle)
        for (candidate, placed), client, result in zip(wanted, clients, results, strict=True):
            if not isinstance(result, ContextOverflow):
                run.commit(Scoring(candidate.hash or "", part, placed, result, client.usage, now()), client)
        return [result for result in results if isinstance(result, ContextOverflow)]


@dataclass(frozen=True)
class Chosen:
    """The strategy that a budget selects, and why. `finalists` has generations, and no combinations."""

    winner: Candidate
    reason: str
    finalists: tuple[int, ...] = ()


# Chooses among what a run had after a wave. The start has been scored on the holdout. A pipeline does without
# the readings at the given places in that wave's combination.
Chooser = Callable[[Scorings, int, Collection[int]], Awaitable[Chosen]]


class Selector:
    """Makes one run's selections. `work` runs beside the search, which calls `notify` after each wave."""

    def __init__(self, run: RunContext, study: StudyContext, choose: Chooser) -> None:
        self.run, self.scorings, self._choose = run, Scorings(run, study), choose
        self._committed, self._turn = asyncio.Event(), asyncio.Lock()

    def notify(self) -> None:
        self._committed.set()
        if self.run.history.wave >= self.run.config.waves:
            self.scorings.throttle.lift()

    async def work(self) -> None:
        """Score the start, and then select for each budget as soon as the search has reached it."""
        await self._committed.wait()
        start = self.run.history.candidates[0]
        await self.scorings.require(start, "holdout", [self.scorings.positions])
        # The finalists need only the start's holdout scores, so they do not wait for its other scorings.
        await gather([self._test_in_turn(start), self._select_for_each_budget()])

    async def _select_for_each_budget(self) -> None:
        for budget in self.run.config.budgets:
            wave = self.run.config.budget.wave(budget)
            while self.run.history.wave < wave:
                self._committed.clear()
                await self._committed.wait()
            if budget not in self.run.history.selections:
                await self.select(budget, wave)

    async def select(
        self, budget: int, wave: int, left_out: tuple[int, ...] = (), *, curve: bool = True
    ) -> None:
        """Choose among what the run had after a budget's last wave, score the winner, and commit that.

        With `curve`, some earlier leaders are scored too, after the choice is made.
        """
        chosen = await self._choose(self.scorings, wave, left_out)
        await self._test_in_turn(winner := chosen.winner)
        if curve:
            await score_earlier(self.run, self.scorings.study, wave, winner)
        made = Selection(budget, wave, chosen.finalists, winner.generation, winner.hash or "", chosen.reason)
        self.run.sink.add(replace(made, left_out=left_out))

    async def _test_in_turn(self, candidate: Candidate) -> None:
        """Wait until the start is scored, because a selection rests on that, and the winner may be it."""
        async with self._turn:
            await self.scorings.score_test(candidate)
