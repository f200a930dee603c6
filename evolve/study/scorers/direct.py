"""Searching by running each proposed strategy on the mini. Every rule but `pipeline` is searched this way."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

from evolve.errors import ContextOverflow
from evolve.evaluation.outcomes import Outcomes
from evolve.models.types import Ask
from evolve.proposers.base import ProposalContext
from evolve.proposers.mutator import Mutator
from evolve.records.events import Candidate, Milestone, Outcome, Wave
from evolve.rules.base import Block
from evolve.search.fitness import Fitness
from evolve.search.islands import Islands, Request
from evolve.search.race import Race
from evolve.search.selection import choose, finalists
from evolve.study.context import RunContext, StudyContext
from evolve.study.scorers.steps import Proposing, child_of, first_wave, pool_trial, run_objective
from evolve.study.selection import Chosen, Scorings
from evolve.study.stored_items import block_of


class DirectScorer:
    """Races each wave's proposals against the best strategy so far."""

    def __init__(self, run: RunContext, study: StudyContext, ask: Ask) -> None:
        self._run, self._study, self._ask, self._settings = run, study, ask, run.config.search
        self._mini = {case.item.id: case for case in study.cases.mini(self._settings.mini)}
        self._proposing = Proposing(run, study)

    @cached_property
    def _fitness(self) -> Fitness:
        start = self._run.history.candidates[0]
        return Fitness.for_run(self._settings, start.outcomes, run_objective(self._run, self._study))

    async def start(self) -> Wave:
        block = await self._fit(self._run.config.start)
        return await first_wave(block, list(self._mini.values()), self._run, self._study, self._ask)

    async def _fit(self, block: Block) -> Block:
        cases = list(self._mini.values())
        return await self._study.evaluator.fit(block, cases, self._ask, self._run.config.start)

    async def children(self, requests: Sequence[Request], best: Candidate) -> Wave:
        def context(request: Request, feedback: str) -> ProposalContext:
            return ProposalContext(request, block_of(request.parent), feedback, self._proposing.tried)

        proposals, usage = await self._proposing.propose(requests, context, Mutator(), self._fit)
        blocks = {r.generation: p.block for r, p in zip(requests, proposals, strict=True) if p.block}
        race = Race(self._settings, self._fitness, requests[0].wave, list(blocks), best.outcomes)
        errors: dict[int, str] = {}
        while race.running:
            cases = [self._mini[id_] for id_ in race.ask()]
            trials = [pool_trial(blocks[g], cases, self._run, self._ask) for g in race.running]
            results = dict(zip(race.running, await self._study.evaluator.evaluate(trials), strict=True))
            errors |= {g: str(r) for g, r in results.items() if isinstance(r, ContextOverflow)}
            race.tell({g: r for g, r in results.items() if not isinstance(r, ContextOverflow)})
        children = (
            child_of(r, p, errors.get(r.generation)) for r, p in zip(requests, proposals, strict=True)
        )
        scored = (self._with_outcomes(child, race.outcomes.get(child.generation, ())) for child in children)
        return Wave(requests[0].wave, tuple(scored), proposer=usage)

    def _with_outcomes(self, child: Candidate, outcomes: Sequence[Outcome]) -> Candidate:
        """Return a proposal as stopped in the race or as scored on the whole mini, unless it is invalid."""
        if child.error:
            return child
        by_id = {outcome.id: outcome for outcome in outcomes}
        ordered = tuple(by_id[id_] for id_ in self._mini if id_ in by_id)
        if len(ordered) < len(self._mini):
            return replace(child, status="stopped", outcomes=ordered)
        return replace(child, status="scored", fitness=self._fitness(ordered), outcomes=ordered)

    async def milestone(self, islands: Islands) -> Milestone | None:
        scored = {wave.milestone.generation for wave in self._run.history.waves if wave.milestone}
        best = islands.best
        if not self._settings.due(self._settings.milestone_every, islands.wave) or best.generation in scored:
            return None
        trial = pool_trial(block_of(best), self._study.cases.part("pool"), self._run, self._ask)
        [outcomes] = await self._study.evaluator.evaluate([trial])
        return None if isinstance(outcomes, ContextOverflow) else Milestone(best.generation, outcomes)


async def choose_candidate(scorings: Scorings, wave: int, left_out: Collection[int]) -> Chosen:
    """Score the fittest candidates on the holdout, which decides among them and the start."""
    settings = scorings.run.config.search
    start, *others = scorings.run.history.candidates[: 1 + wave * settings.islands]
    entrants = finalists([start, *others], settings)
    scored = await scorings.holdout([*entrants, *[start] * (start not in entrants)])
    entrants = [entrant for entrant in entrants if entrant.hash in scored]
    holdout = {c.generation: _as_on_the_mini(scored[c.hash or ""], c) for c in (start, *entrants)}
    groups = [case.item.group for case in scorings.study.cases.part("holdout")]
    objective = run_objective(scorings.run, scorings.study)
    winner, reason = choose(start, entrants, holdout, groups, settings, objective)
    return Chosen(winner, reason, tuple(entrant.generation for entrant in entrants))


def _as_on_the_mini(outcomes: Outcomes, candidate: Candidate) -> Outcomes:
    """Return outcomes that keep `logprobs` only if they are the rule's own, which the fitness asks."""
    own = any(outcome.logprobs for outcome in candidate.outcomes)
    return outcomes if own else tuple(replace(outcome, logprobs=None) for outcome in outcomes)
