"""The steps of the search loop that ask a model: scoring the start, proposing, and racing."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

from evolve.errors import ContextOverflow
from evolve.evaluation.evaluator import Trial
from evolve.evaluation.outcomes import Outcomes
from evolve.models.open import PROPOSER
from evolve.models.types import Ask
from evolve.proposers.base import ProposalContext, Proposer, Tried
from evolve.proposers.feedback import failure_feedback, score_feedback
from evolve.proposers.language_model import LanguageModel
from evolve.proposers.mutator import Mutator
from evolve.proposers.wave import Proposal, propose_wave
from evolve.records.events import Candidate, Milestone, Outcome, Usage
from evolve.rules.base import Block
from evolve.rules.registry import parse_block
from evolve.search.fitness import Fitness
from evolve.search.islands import Islands, Request
from evolve.search.race import Race
from evolve.search.streams import stream
from evolve.study.blind import has_images, score_blind
from evolve.study.context import RunContext, StudyContext


def block_of(candidate: Candidate) -> Block:
    return parse_block(candidate.block, f"generation {candidate.generation}")


class SearchSteps:
    """Carries out the steps of one run's search on its mini."""

    def __init__(self, run: RunContext, study: StudyContext) -> None:
        self.run, self.study, self.settings = run, study, run.config.search
        self.mini = {case.item.id: case for case in study.cases.mini(self.settings.mini)}

    @cached_property
    def fitness(self) -> Fitness:
        """The run's fitness function. It exists once the start is committed."""
        return self.fitness_for(self.run.history.candidates[0].outcomes)

    def fitness_for(self, start: Sequence[Outcome]) -> Fitness:
        return Fitness.for_run(self.settings, start)

    @cached_property
    def tried(self) -> Tried:
        return Tried(block_of(candidate) for candidate in self.run.history.candidates if candidate.block)

    async def fit(self, block: Block, ask: Ask) -> Block:
        return await self.study.evaluator.fit(block, list(self.mini.values()), ask, self.run.config.start)

    async def score_start(self, ask: Ask) -> Candidate:
        block = await self.fit(self.run.config.start, ask)
        outcomes = await self.study.evaluator.evaluate_one(Trial(block, list(self.mini.values()), ask))
        start = Candidate(0, None, None, "scored", block.hash(), block.plain(), outcomes=outcomes)
        return replace(start, fitness=self.fitness_for(outcomes)(outcomes))

    async def score_blind(self, start: Candidate, ask: Ask) -> Outcomes:
        """Return the start's outcomes on the mini without images, which show whether the model sees."""
        trial = Trial(block_of(start), list(self.mini.values()), ask)
        return await score_blind(self.study.evaluator, trial) if has_images(trial.cases) else ()

    async def propose(self, requests: Sequence[Request], ask: Ask) -> tuple[list[Proposal], Usage]:
        """Return one proposal for each request, and what the proposer's calls cost."""
        models = self.study.models
        client = models.client(PROPOSER, self.run.log) if PROPOSER in models else None
        contexts = [self.context(request, self.feedback(request) if client else "") for request in requests]
        proposer = LanguageModel(client.ask) if client else self.mutator()
        proposals = await propose_wave(proposer, contexts, self.settings.attempts, partial(self.fit, ask=ask))
        return proposals, client.usage if client else Usage()

    def mutator(self) -> Proposer:
        return Mutator()

    def context(self, request: Request, feedback: str) -> ProposalContext:
        return ProposalContext(request, block_of(request.parent), feedback, self.tried)

    def feedback(self, request: Request) -> str:
        """Return what a language-model proposer is told about the parent."""
        if self.settings.feedback == "score":
            return score_feedback(request.parent.outcomes)
        rng = stream(request.seed, request.wave, request.island, "feedback")
        return failure_feedback(request.parent.outcomes, self.study.cases.pool_items, rng)

    async def race(
        self, requests: Sequence[Request], proposals: Sequence[Proposal], best: Candidate, ask: Ask
    ) -> tuple[Candidate, ...]:
        """Score the proposals by successive halving against `best`, and return them as candidates."""
        blocks = {r.generation: p.block for r, p in zip(requests, proposals, strict=True) if p.block}
        race = Race(self.settings, self.fitness, requests[0].wave, list(blocks), best.outcomes)
        errors: dict[int, str] = {}
        while race.running:
            cases = [self.mini[id_] for id_ in race.ask()]
            trials = [Trial(blocks[generation], cases, ask) for generation in race.running]
            results = dict(zip(race.running, await self.study.evaluator.evaluate(trials), strict=True))
            errors |= {g: str(r) for g, r in results.items() if isinstance(r, ContextOverflow)}
            race.tell({g: r for g, r in results.items() if not isinstance(r, ContextOverflow)})
        return tuple(
            self.child(r, proposal, race.outcomes.get(r.generation, ()), errors.get(r.generation))
            for r, proposal in zip(requests, proposals, strict=True)
        )

    def child(
        self, request: Request, proposal: Proposal, outcomes: Sequence[Outcome], error: str | None
    ) -> Candidate:
        """Return the record of a proposal: invalid, stopped in the race, or scored on the whole mini."""
        child = Candidate(
            request.generation,
            request.island,
            request.parent.generation,
            "invalid",
            inspirations=tuple(other.generation for other in request.inspirations),
            attempts=proposal.attempts,
            error=error or proposal.attempts[-1].error,
        )
        if proposal.block:
            child = replace(child, hash=proposal.block.hash(), block=proposal.block.plain())
        if child.error:
            return child
        by_id = {outcome.id: outcome for outcome in outcomes}
        ordered = tuple(by_id[id_] for id_ in self.mini if id_ in by_id)
        if len(ordered) < len(self.mini):
            return replace(child, status="stopped", outcomes=ordered)
        return replace(child, status="scored", fitness=self.fitness(ordered), outcomes=ordered)

    async def milestone(self, islands: Islands, ask: Ask) -> Milestone | None:
        """Return the best strategy's outcomes on the whole pool, if that is due and it is a new best."""
        scored = {wave.milestone.generation for wave in self.run.history.waves if wave.milestone}
        best = islands.best
        if not self.settings.due(self.settings.milestone_every, islands.wave) or best.generation in scored:
            return None
        trial = Trial(block_of(best), self.study.cases.part("pool"), ask)
        [outcomes] = await self.study.evaluator.evaluate([trial])
        return None if isinstance(outcomes, ContextOverflow) else Milestone(best.generation, outcomes)
