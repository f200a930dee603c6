"""Selecting a strategy for each budget: finalists are scored on the holdout, and the winner on the test."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace

from evolve.concurrency import Throttle, gather
from evolve.errors import ContextOverflow
from evolve.evaluation.evaluator import Trial
from evolve.evaluation.outcomes import Outcomes, score_in_full
from evolve.records.events import Candidate, Part, Positions, Scoring, Selection
from evolve.records.folder import now
from evolve.search.selection import choose, finalists
from evolve.study.blind import has_images, score_blind
from evolve.study.context import RunContext, StudyContext
from evolve.study.steps import block_of

# While a run searches, this many of its holdout and test items are in progress at once. They keep the
# model busy between the rounds of a race and while the proposer writes, without holding up the search.
_BACKGROUND_ITEMS = 64


class Selector:
    """Makes one run's selections. `work` runs beside the search, which calls `notify` after each wave."""

    def __init__(self, run: RunContext, study: StudyContext) -> None:
        self.run, self.study, self.settings = run, study, run.config.search
        self._committed, self._turn = asyncio.Event(), asyncio.Lock()
        self.throttle = Throttle(_BACKGROUND_ITEMS)

    def notify(self) -> None:
        self._committed.set()
        if self.run.history.wave >= self.run.config.waves:
            self.throttle.lift()

    async def work(self) -> None:
        """Score the start, and then select for each budget as soon as the search has reached it."""
        await self._committed.wait()
        start = self.run.history.candidates[0]
        await self._require_scores(start, "holdout", [self.settings.positions])
        # The finalists need only the start's holdout scores, so they do not wait for its other scorings.
        await gather([self._score_fully_in_turn(start), self._select_for_each_budget()])

    async def _select_for_each_budget(self) -> None:
        for budget in self.run.config.budgets:
            while self.run.history.wave < self.settings.waves(budget):
                self._committed.clear()
                await self._committed.wait()
            if budget not in self.run.history.selections:
                await self.select(budget)

    async def select(self, budget: int) -> None:
        """Choose among the candidates within a budget, score the winner, and commit the selection."""
        wave, positions = self.settings.waves(budget), self.settings.positions
        candidates = self.run.history.candidates[: 1 + wave * self.settings.islands]
        entrants = self.finalists(candidates)
        # A finalist that overflows the context on a holdout item gets no scoring, and drops out.
        await self.score(entrants, "holdout", [positions])
        holdout = {
            candidate.generation: _as_on_the_mini(scoring.outcomes, candidate)
            for candidate in (candidates[0], *entrants)
            if (scoring := self.run.history.scorings.get((candidate.hash or "", "holdout", positions)))
        }
        entrants = [entrant for entrant in entrants if entrant.generation in holdout]
        winner, reason = self.choose(candidates, entrants, holdout)
        await self._score_fully_in_turn(winner)
        generations = tuple(entrant.generation for entrant in entrants)
        self.run.sink.add(Selection(budget, wave, generations, winner.generation, winner.hash or "", reason))

    def finalists(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        return finalists(candidates, self.settings)

    def choose(
        self, candidates: Sequence[Candidate], entrants: Sequence[Candidate], holdout: Mapping[int, Outcomes]
    ) -> tuple[Candidate, str]:
        groups = [case.item.group for case in self.study.cases.part("holdout")]
        return choose(candidates[0], entrants, holdout, groups, self.settings)

    async def score_fully(self, candidate: Candidate) -> None:
        """Score a candidate on the holdout, and on the test part under both positions and without images."""
        run, test, positions = self.run, self.study.cases.part("test"), self.settings.positions
        await self._require_scores(candidate, "holdout", [positions])
        testing = self._require_scores(candidate, "test", ["published", "balanced"])
        if not has_images(test) or candidate.hash in run.history.blind:
            return await testing
        client = run.answerer(self.study.models)
        trial = Trial(block_of(candidate), test, client.ask, scorer=score_in_full)
        blind = score_blind(self.study.evaluator, trial, self.throttle)
        _, outcomes = await gather([testing, blind])
        if outcomes:
            scoring = Scoring(candidate.hash or "", "test", positions, outcomes, client.usage, now())
            run.commit(replace(scoring, blind=True), client)

    async def _score_fully_in_turn(self, candidate: Candidate) -> None:
        """Wait until the start is scored, because a selection rests on that, and the winner may be it."""
        async with self._turn:
            await self.score_fully(candidate)

    async def _require_scores(self, candidate: Candidate, part: Part, positions: Sequence[Positions]) -> None:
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
        trials = [
            Trial(block_of(candidate), study.cases.part(part, placed), client.ask, scorer=score_in_full)
            for (candidate, placed), client in zip(wanted, clients, strict=True)
        ]
        results = await study.evaluator.evaluate(trials, self.throttle)
        for (candidate, placed), client, result in zip(wanted, clients, results, strict=True):
            if not isinstance(result, ContextOverflow):
                run.commit(Scoring(candidate.hash or "", part, placed, result, client.usage, now()), client)
        return [result for result in results if isinstance(result, ContextOverflow)]


def _as_on_the_mini(outcomes: Outcomes, candidate: Candidate) -> Outcomes:
    """Return outcomes that keep `logprobs` only if they are the rule's own, which the fitness asks."""
    own = any(outcome.logprobs for outcome in candidate.outcomes)
    return outcomes if own else tuple(replace(outcome, logprobs=None) for outcome in outcomes)
