"""The steps that both scorers take: scoring the start, and getting each island's proposal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from evolve.evaluation.cases import Case
from evolve.evaluation.evaluator import Trial
from evolve.evaluation.outcomes import Outcomes, score, score_in_full
from evolve.models.open import PROPOSER
from evolve.models.types import Ask
from evolve.proposers.base import ProposalContext, Proposer, Tried
from evolve.proposers.feedback import failure_feedback, score_feedback
from evolve.proposers.language_model import LanguageModel
from evolve.proposers.wave import Fit, Proposal, propose_wave
from evolve.records.events import Candidate, Usage, Wave
from evolve.rules.base import Block
from evolve.search.fitness import Fitness
from evolve.search.islands import Request
from evolve.search.scoring import OutcomeScores
from evolve.search.streams import stream
from evolve.study.blind import has_images, score_blind
from evolve.study.context import RunContext, StudyContext
from evolve.study.stored_items import block_of


def run_objective(run: RunContext, study: StudyContext) -> OutcomeScores:
    """Return the run's objective on the items that may decide anything: the pool's and the holdout's."""
    holdout = {case.item.id: case.item for case in study.cases.part("holdout")}
    return OutcomeScores(run.config.objective, study.cases.pool_items | holdout)


def pool_trial(block: Block, cases: Sequence[Case], run: RunContext, ask: Ask) -> Trial:
    """Return a trial whose outcomes have what the objective needs. Only the AUC needs all probabilities."""
    return Trial(block, cases, ask, scorer=score_in_full if run.config.objective.name == "auc" else score)


async def first_wave(
    block: Block, cases: Sequence[Case], run: RunContext, study: StudyContext, ask: Ask
) -> Wave:
    """Score the fitted start, and again without images, which shows whether the model sees."""
    outcomes = await study.evaluator.evaluate_one(trial := pool_trial(block, cases, run, ask))
    fitness = Fitness.for_run(run.config.search, outcomes, run_objective(run, study))(outcomes)
    start = Candidate(
        0, None, None, "scored", block.hash(), block.plain(), fitness=fitness, outcomes=outcomes
    )
    checked = has_images(cases) and not run.config.baseline
    return Wave(0, (start,), blind=await score_blind(study.evaluator, trial) if checked else ())


@dataclass
class Proposing:
    """Gets one run's proposals, from the study's language model if it has one."""

    run: RunContext
    study: StudyContext

    @cached_property
    def tried(self) -> Tried:
        return Tried(block_of(candidate) for candidate in self.run.history.candidates if candidate.block)

    async def propose(
        self,
        requests: Sequence[Request],
        context: Callable[[Request, str], ProposalContext],
        mutator: Proposer,
        fit: Fit,
        outcomes: Outcomes = (),
    ) -> tuple[list[Proposal], Usage]:
        """Return one proposal for each request, and what the proposer's calls cost.

        `context` gets a request and the feedback on it, which is about `outcomes`, or else the parent's.
        """
        models = self.study.models
        client = models.client(PROPOSER, self.run.log) if PROPOSER in models else None
        contexts = [
            context(r, self._feedback(r, outcomes or r.parent.outcomes) if client else "") for r in requests
        ]
        proposer = LanguageModel(client.ask) if client else mutator
        proposals = await propose_wave(proposer, contexts, self.run.config.search.attempts, fit)
        return proposals, client.usage if client else Usage()

    def _feedback(self, request: Request, outcomes: Outcomes) -> str:
        goal = ""
        if (objective := self.run.config.objective).name != "accuracy":
            value = run_objective(self.run, self.study)(outcomes).mean()
            goal = f"\nWhat counts is the {objective.label} over the classes, which is {value:.1%}."
        if self.run.config.search.feedback == "score":
            return score_feedback(outcomes) + goal
        rng = stream(request.seed, request.wave, request.island, "feedback")
        return failure_feedback(outcomes, self.study.cases.pool_items, rng) + goal


def child_of(request: Request, proposal: Proposal, error: str | None) -> Candidate:
    """Return the record of a proposal, which is invalid until it is given a score."""
    child = Candidate(
        request.generation,
        request.island,
        request.parent.generation,
        "invalid",
        inspirations=tuple(other.generation for other in request.inspirations),
        attempts=proposal.attempts,
        error=error or proposal.attempts[-1].error,
    )
    return (
        replace(child, hash=proposal.block.hash(), block=proposal.block.plain()) if proposal.block else child
    )
