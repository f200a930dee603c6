"""Searching over pipelines. The islands invent readings, and each wave fits the best combination of them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from math import ceil, log2
from statistics import median
from typing import cast

import numpy as np

from evolve.errors import ContextOverflow, InputError
from evolve.models.types import Ask, Call, Reply
from evolve.proposers.base import ProposalContext
from evolve.proposers.pipeline.guide import reading_feedback, reading_guide
from evolve.proposers.pipeline.known import Known, Measured
from evolve.proposers.pipeline.limits import Limits
from evolve.proposers.pipeline.mutator import PipelineMutator
from evolve.records.events import Candidate, Milestone, Usage, Wave
from evolve.rules.base import Block
from evolve.rules.pipeline import Pipeline
from evolve.rules.pipeline.keys import MIN_THINK_TOKENS, Thinking
from evolve.rules.pipeline.reading import Reading
from evolve.rules.pipeline.scores import read
from evolve.search.allocation import ROUNDS, Schedule, deepen, worths
from evolve.search.islands import Islands, Request
from evolve.stats.logit import Sample, fit
from evolve.stats.stepwise import Logit, cross_validated, stepwise
from evolve.study.blind import has_images
from evolve.study.context import RunContext, StudyContext
from evolve.study.scorers.pool import RunReadings, origins, readings_of
from evolve.study.scorers.steps import Proposing, child_of, first_wave
from evolve.study.stored_items import block_of

# A chain of thought may be this many times the median of this many real ones, and at least this long.
_CHAIN_ROOM, _CHAINS, _LEAST_CHAIN = 3, 4, 64
_FIRST_ITEMS = 32


class ReadingScorer:
    """Keeps one table of readings by pool items, and spends each wave's calls where they tell most."""

    def __init__(self, run: RunContext, study: StudyContext, ask: Ask) -> None:
        self._run, self._study, self._ask, self._settings = run, study, ask, run.config.search
        self._pool = RunReadings(run, study, study.cases.spread_pool)
        self._proposing = Proposing(run, study)
        self._think_tokens: int | None = None

    @cached_property
    def _schedule(self) -> Schedule:
        items = self._pool.table.labelled
        return Schedule(self._settings, len(items.gold), int(items.groups.max()) + 1, items.forms)

    async def start(self) -> Wave:
        cases = self._pool.table.cases[: self._settings.mini]
        # Only the check on the images needs as many items as the mini has.
        wave = await first_wave(
            self._run, self._study, cases if has_images(cases) else cases[:_FIRST_ITEMS], self._ask
        )
        [start] = wave.candidates
        await self._restore([start], [len(start.outcomes)] * len(readings_of(start)))
        # The start is the first parent, and any reading that adds something outranks it.
        start = replace(start, fitness=0.0, cost=1.0)
        return replace(wave, candidates=(start,), depths=tuple(self._pool.depths))

    async def _restore(self, candidates: Sequence[Candidate], depths: Sequence[int]) -> None:
        """Fill the table as it stood after some candidates. After a resume, this reads the call log."""
        pool = self._pool
        pool.origins, pool.depths = origins(candidates), list(depths)
        for error in (await pool.deepen(dict(enumerate(depths)), self._ask)).values():
            raise ContextOverflow(error)
        await pool.measure(candidates[0], self._ask)

    async def children(self, requests: Sequence[Request], best: Candidate) -> Wave:
        history, pool, number = self._run.history, self._pool, requests[0].wave
        if not pool.origins:
            await self._restore(history.candidates, history.waves[-1].depths)
        children, usage = await self._propose(requests, history.leader)
        first = len(pool.origins)
        pool.origins |= {r: child for r, child in origins(children).items() if r not in pool.origins}
        pool.depths += [0] * (len(pool.origins) - first)
        errors = await pool.deepen(
            dict.fromkeys(range(first, len(pool.depths)), self._schedule.first), self._ask
        )
        sample, model = await self._allocate(self._schedule.depth(number), history.leader)
        added = self._added(sample, model)
        scored = tuple(self._with_worth(child, added, model, errors) for child in children)
        combined = pool.candidate(sample, model)
        return Wave(number, scored, proposer=usage, depths=tuple(pool.depths), combined=combined)

    async def _allocate(self, depth: int, leader: Candidate) -> tuple[Sample, Logit]:
        """Bring the leader's readings to a new depth, spend the rest of the allowance, and combine."""
        pool = self._pool
        behind = [n for n in map(pool.readings.index, readings_of(leader)) if 0 < pool.depths[n] < depth]
        left = self._schedule.allowance - sum(depth - pool.depths[number] for number in behind)
        errors = await pool.deepen(dict.fromkeys(behind, depth), self._ask)
        if not pool.allowed(depth).readings:
            # They have all overflowed, so the search goes on from the start, which must fit the context.
            errors = await pool.deepen({0: depth}, self._ask) or errors
        if not pool.allowed(depth).readings:
            raise ContextOverflow(min(errors.values()))
        fitted = cast(Pipeline, block_of(leader)).fitted
        by_question = self._schedule.forms > 1 or bool(fitted and fitted.by_question)
        for rounds in range(ROUNDS, 0, -1):
            sample = pool.sample(depth) if by_question else pool.sample(depth).without_traits()
            model = stepwise(sample, pool.allowed(depth))
            raised = deepen(sample, model, pool.depths, left / rounds, self._settings.max_cost)
            if not raised:
                break
            left -= sum(new - pool.depths[number] for number, new in raised.items())
            await pool.deepen(raised, self._ask)
        return (sample := pool.sample(depth)), cross_validated(sample, pool.allowed(depth))

    def _added(self, sample: Sample, model: Logit) -> dict[int, float]:
        """Return the log-likelihood that each reading adds for an item: to the others, or to the model."""
        plain = sample if model.has_traits else sample.without_traits()
        added = {number: worth.expected for number, worth in worths(plain, model, self._pool.depths).items()}
        whole = sample.of_gold(sample.logprobs(model.terms, model.weights)).mean()
        for number in model.readings:
            rest = [term for term in model.terms if term.reading != number]
            added[number] = round(
                float(whole - sample.of_gold(sample.logprobs(rest, fit(sample, rest))).mean()), 5
            )
        return added

    def _with_worth(
        self, child: Candidate, added: dict[int, float], model: Logit, errors: dict[Reading, str]
    ) -> Candidate:
        """Return a proposal as part of the combination, as set aside for now, or as invalid."""
        pool = self._pool
        own = {n: reading for n, (reading, origin) in enumerate(pool.origins.items()) if origin is child}
        if error := child.error or next(filter(None, map(errors.get, own.values())), None):
            return replace(child, error=error)
        costs = [pool.table.costs([r], pool.depths[n]).mean() for n, r in own.items() if pool.depths[n]]
        child = replace(child, status="stopped", cost=round(float(sum(costs)) / pool.unit, 4))
        if own.keys().isdisjoint(model.readings):
            return child
        return replace(child, status="scored", fitness=max(added.get(number, 0.0) for number in own))

    async def _propose(self, requests: Sequence[Request], leader: Candidate) -> tuple[list[Candidate], Usage]:
        limits = replace(self._limits, think_tokens=await self._chain_limit())
        known = Known(self._measured(), readings_of(leader), self._run.history.candidates)

        def check(block: Block) -> None:
            limits.check(pipeline := cast(Pipeline, block))
            if all(reading in known.readings for reading in pipeline.worded_readings):
                raise InputError("each of its readings has been scored already; write a new one.")

        def context(request: Request, feedback: str) -> ProposalContext:
            parent = cast(Pipeline, block_of(request.parent)).unfitted()
            feedback = feedback and f"{feedback}\n{reading_feedback(known, parent)}"
            return ProposalContext(
                request, parent, feedback, self._proposing.tried, guide=reading_guide(limits), check=check
            )

        async def as_written(block: Block) -> Block:
            return block

        mutator = PipelineMutator(known, limits)
        proposals, usage = await self._proposing.propose(
            requests, context, mutator, as_written, leader.outcomes
        )
        return [child_of(r, proposal, None) for r, proposal in zip(requests, proposals, strict=True)], usage

    def _measured(self) -> dict[Reading, Measured]:
        pool, found = self._pool, {}
        for reading, depth in zip(pool.origins, pool.depths, strict=True):
            found[reading] = Measured(0, 0.0, 0.0)
            if not depth:
                continue
            sample = pool.table.sample([reading], depth, pool.unit)
            answered = sample.features[0].any(0)
            right = np.where(sample.options, sample.features[0], -np.inf).argmax(0) == sample.gold
            items = int(answered.sum())
            found[reading] = Measured(
                items, right[answered].sum() / max(1, items), float(sample.costs.mean())
            )
        return found

    @cached_property
    def _limits(self) -> Limits:
        config, table = self._run.config, self._pool.table
        groups = len({case.item.group for case in self._study.cases.mini(self._settings.mini)})
        space, cap = self._settings.space, self._settings.max_cost
        return Limits(
            space, table.start, self._study.features, cap, config.images.max_side, table.questions, groups
        )

    async def _chain_limit(self) -> int:
        """Return the tokens that a chain of thought may take, from the lengths of a few real ones."""
        most, table = self._settings.space.think_tokens, self._pool.table
        if self._think_tokens is None and most >= MIN_THINK_TOKENS:
            lengths: list[int] = []

            async def measuring(call: Call) -> Reply:
                reply = await self._ask(call)
                lengths.extend([reply.completion_tokens or len(reply.text) // 3] * call.think)
                return reply

            reasoned = table.start.with_inherited_wording(
                Reading(score="reasoned", think=Thinking(tokens=most))
            )
            with suppress(ContextOverflow):
                await self._study.evaluator.map(
                    table.start, table.cases[:_CHAINS], lambda e: read(reasoned, e.question, measuring)
                )
            # Where the longest chain does not fit the context, a quarter of it may.
            room = _CHAIN_ROOM * median(lengths) if lengths else most / 4
            self._think_tokens = min(most, 2 ** ceil(log2(max(_LEAST_CHAIN, room))))
        return self._think_tokens or 0

    async def milestone(self, islands: Islands) -> Milestone | None:
        """The combination is scored on more of the pool with each wave, so there is no milestone."""
        return None
