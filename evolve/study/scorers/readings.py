"""Searching over pipelines. The islands invent readings, and each wave fits the best combination of them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal, cast

from evolve.errors import InputError
from evolve.models.types import Ask
from evolve.records.events import Candidate, Milestone, Wave
from evolve.rules.pipeline import Pipeline
from evolve.search.allocation import ROUNDS, DepthSchedule, contributions, deepen
from evolve.search.islands import Islands, Request
from evolve.stats.stepwise import stepwise
from evolve.stats.validation import cross_validated, for_vote
from evolve.study.blind import has_images
from evolve.study.context import RunContext, StudyContext
from evolve.study.scorers.new_readings import NewReadings
from evolve.study.scorers.pool import RunReadings, origins, readings_of
from evolve.study.scorers.steps import first_wave
from evolve.study.stored_items import block_of

# Only the check on the images needs the start on the whole mini. Without images, it gets this many items.
_START_ITEMS = 32


class ReadingScorer:
    """Keeps one table of readings by pool items, and spends each wave's calls where they tell most."""

    def __init__(self, run: RunContext, study: StudyContext, ask: Ask) -> None:
        self._run, self._study, self._ask, self._settings = run, study, ask, run.config.search
        self._pool = RunReadings(run, study)
        self._new = NewReadings(run, study, self._pool, ask)

    @cached_property
    def _schedule(self) -> DepthSchedule:
        items = self._pool.table.labelled
        return DepthSchedule(self._settings, len(items.gold), int(items.groups.max()) + 1, items.forms)

    async def start(self) -> Wave:
        run, study, pool, ask = self._run, self._study, self._pool, self._ask
        fitted = await study.evaluator.fit(pool.table.start, study.cases.mini(self._settings.mini), ask)
        block, cases = cast(Pipeline, fitted).with_images(run.config.images), pool.table.cases
        cases = cases[: self._settings.mini]
        wave = await first_wave(block, cases if has_images(cases) else cases[:_START_ITEMS], run, study, ask)
        if not any(outcome.calls for outcome in wave.candidates[0].outcomes):
            raise InputError(
                f"{run.config.strategy}: the start makes no call on the pool's first items, so no cost can "
                "be measured against it. Add a reading that applies to every question, like `score: letters`."
            )
        # The start is the first parent, and any reading that adds something outranks it.
        start = replace(wave.candidates[0], fitness=0.0, cost=1.0)
        await pool.restore(origins([start]), [len(start.outcomes)] * len(readings_of(start)), start, ask)
        return replace(wave, candidates=(start,), depths=tuple(pool.depths))

    async def children(self, requests: Sequence[Request], best: Candidate) -> Wave:
        history, pool, number = self._run.history, self._pool, requests[0].wave
        if not pool.origins:
            # After a resume, the table is read back from the call log.
            earlier = history.candidates
            await pool.restore(origins(earlier), history.waves[-1].depths, earlier[0], self._ask)
        children, usage = await self._new.propose(requests)
        first = len(pool.origins)
        pool.origins |= {r: child for r, child in origins(children).items() if r not in pool.origins}
        pool.depths += [0] * (len(pool.origins) - first)
        new = dict.fromkeys(range(first, len(pool.depths)), self._schedule.first)
        await self._allocate(new, depth := self._schedule.depth(number), history.leader)
        model = cross_validated(sample := pool.sample(depth), pool.allowed(depth))
        added = contributions(sample, model)
        scored = tuple(self._with_worth(child, added) for child in children)
        combined = pool.candidate(sample, model)
        return Wave(number, scored, proposer=usage, depths=tuple(pool.depths), combined=combined)

    async def _allocate(self, new: dict[int, int], depth: int, leader: Candidate) -> None:
        """Score the new readings, deepen the leader's, and spend the rest of the allowance on the others."""
        pool = self._pool
        behind = [number for number in pool.numbers(leader) if pool.depths[number] < depth]
        left = self._schedule.allowance - sum(depth - pool.depths[number] for number in behind)
        # Together, since the few items of the new readings would not fill a server.
        await pool.deepen(new | dict.fromkeys(behind, depth), self._ask)
        if not all(pool.depths[number] for number in behind):
            # The start stands in. If an item is too long even for it, only blind readings would be left.
            await pool.require(dict.fromkeys(pool.numbers(self._run.history.candidates[0]), depth), self._ask)
        fitted = cast(Pipeline, block_of(leader)).fitted
        by_question = self._schedule.forms > 1 or bool(fitted and fitted.by_question)
        for rounds in range(ROUNDS, 0, -1):
            sample, allowed = pool.sample(depth), pool.allowed(depth)
            if not by_question:
                sample, allowed = for_vote(sample, allowed)
            model = stepwise(sample, allowed)
            models = [reading.model for reading in pool.origins]
            raised = deepen(sample, model, pool.depths, models, left / rounds, self._settings.max_cost)
            if not raised:
                break
            left -= sum(new - pool.depths[number] for number, new in raised.items())
            await pool.deepen(raised, self._ask)

    def _with_worth(self, child: Candidate, added: dict[int, float]) -> Candidate:
        """Return a proposal as part of the combination, as set aside for now, or as invalid."""
        pool = self._pool
        own = {n: reading for n, (reading, origin) in enumerate(pool.origins.items()) if origin is child}
        if error := child.error or next(filter(None, map(pool.errors.get, own.values())), None):
            return replace(child, error=error)
        tokens = sum(float(pool.table.costs([reading], pool.depths[n]).mean()) for n, reading in own.items())
        fitness = max((added[number] for number in own if number in added), default=None)
        status: Literal["scored", "stopped"] = "stopped" if fitness is None else "scored"
        return replace(child, status=status, fitness=fitness, cost=round(tokens / pool.unit, 4))

    async def milestone(self, islands: Islands) -> Milestone | None:
        """The combination is scored on more of the pool with each wave, so there is no milestone."""
        return None
