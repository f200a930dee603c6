"""Getting a wave's new readings: what their proposer is told, and the limits that it must keep to."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil, log2
from statistics import median
from typing import cast

from evolve.errors import ContextOverflow, InputError
from evolve.models.http.dispatch import REPLY_CAPPED
from evolve.models.types import Ask, Call, Reply
from evolve.proposers.base import ProposalContext
from evolve.proposers.pipeline.guide import reading_feedback, reading_guide
from evolve.proposers.pipeline.known import Known, Measured
from evolve.proposers.pipeline.limits import Limits
from evolve.proposers.pipeline.mutator import PipelineMutator
from evolve.records.events import Candidate, Usage
from evolve.rules.base import Block
from evolve.rules.pipeline import Pipeline
from evolve.rules.pipeline.keys import MIN_THINK_TOKENS, Thinking
from evolve.rules.pipeline.reading import Reading
from evolve.rules.pipeline.scores import read
from evolve.search.islands import Request
from evolve.study.context import RunContext, StudyContext
from evolve.study.scorers.pool import RunReadings, readings_of
from evolve.study.scorers.steps import Proposing, child_of
from evolve.study.stored_items import block_of

# A chain of thought may be this many times the median of this many real ones, and at least this long.
# A small model may answer at once when the options are listed, and still write at length when they are not.
_CHAIN_ROOM, _CHAINS, _LEAST_CHAIN = 3, 4, 256
# For a server that reports no usage. It is low, so that a chain is not cut off.
_CHARACTERS_PER_TOKEN = 3


class NewReadings:
    """Gets one run's proposals, each of which must bring a reading that is not yet in the table."""

    def __init__(self, run: RunContext, study: StudyContext, pool: RunReadings, ask: Ask) -> None:
        self._run, self._study, self._pool, self._ask = run, study, pool, ask
        self._proposing = Proposing(run, study)
        self._limits: Limits | None = None

    async def propose(self, requests: Sequence[Request]) -> tuple[list[Candidate], Usage]:
        """Return a child for each request, and what the proposer's calls cost."""
        limits = self._limits = self._limits or await self._find_limits()
        history, pool = self._run.history, self._pool
        measured = dict(zip(pool.readings, map(self._measured, pool.readings, pool.depths), strict=True))
        known = Known(measured, readings_of(history.leader), history.candidates)

        def check(block: Block) -> None:
            limits.check(pipeline := cast(Pipeline, block))
            if all(reading in known.readings for reading in pipeline.worded_readings):
                raise InputError("each of its readings has been scored already; write a new one.")

        def context(request: Request, feedback: str) -> ProposalContext:
            parent = cast(Pipeline, block_of(request.parent)).unfitted()
            feedback = (
                feedback and f"With the best combination: {feedback}\n{reading_feedback(known, parent)}"
            )
            return ProposalContext(
                request, parent, feedback, self._proposing.tried, guide=reading_guide(limits), check=check
            )

        async def as_written(block: Block) -> Block:
            return block

        proposals, usage = await self._proposing.propose(
            requests, context, PipelineMutator(known, limits), as_written, history.leader.outcomes
        )
        return [child_of(r, proposal, None) for r, proposal in zip(requests, proposals, strict=True)], usage

    def _measured(self, reading: Reading, depth: int) -> Measured:
        if not depth:
            return Measured(0, 0.0, 0.0)
        sample = self._pool.table.sample([reading], depth, self._pool.unit)
        [scores] = sample.features
        answered = int(scores.any(0).sum())
        return Measured(answered, sample.is_right(scores).sum() / max(1, answered), sample.costs.mean())

    async def _find_limits(self) -> Limits:
        config, study, table = self._run.config, self._study, self._pool.table
        groups = len({case.item.group for case in study.cases.mini(config.search.mini)})
        space, cap = config.search.space, config.search.max_cost
        limits = Limits(
            space, table.start, study.features, cap, config.images.max_side, table.questions, groups
        )
        return await self._with_chains(limits) if limits.can_think else limits

    async def _with_chains(self, limits: Limits) -> Limits:
        """Return limits with the tokens that a chain of thought may take, from a few real ones."""
        most, table, lengths = limits.space.think_tokens, self._pool.table, list[int]()

        async def measuring(call: Call) -> Reply:
            reply = await self._ask(call)
            if call.think:
                lengths.append(reply.completion_tokens or len(reply.text) // _CHARACTERS_PER_TOKEN)
            return reply

        reading = Reading(score="reasoned", think=Thinking(tokens=most), model=limits.models[0])
        worded = table.start.with_inherited_wording(reading)
        try:
            await self._study.evaluator.map(
                table.start, table.cases[:_CHAINS], lambda item: read(worded, item.question, measuring)
            )
        except ContextOverflow as error:
            if REPLY_CAPPED in str(error) and most // 2 >= MIN_THINK_TOKENS:
                space = limits.space.model_copy(update={"think_tokens": most // 2})
                return await self._with_chains(replace(limits, space=space))
        # Where the longest chain does not fit the context, a quarter of it may.
        room = _CHAIN_ROOM * median(lengths) if lengths else most / 4
        return replace(limits, think_tokens=min(most, 1 << ceil(log2(max(_LEAST_CHAIN, room)))))
