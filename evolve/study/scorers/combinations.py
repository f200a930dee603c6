"""Selecting a pipeline: its finalists go to the holdout, and the best of them is fitted again."""

from collections.abc import Collection
from dataclasses import replace

from evolve.evaluation.outcomes import Outcomes
from evolve.records.events import Ablation, Candidate, Combination
from evolve.stats.stepwise import stepwise
from evolve.stats.validation import cross_validated
from evolve.study.scorers.last_fit import LastFit
from evolve.study.scorers.pool import RunReadings, origins, readings_of
from evolve.study.scorers.steps import run_objective
from evolve.study.selection import Chosen, Scorings

# Beside the whole combination, the best ones of this many readings go to the holdout, for the cost curve.
_CHEAPER = (3, 2, 1)


async def choose_combination(scorings: Scorings, wave: int, left_out: Collection[int]) -> Chosen:
    """Return the combination of a wave, fitted again with the holdout, unless the start is as good."""
    return await _Choice(scorings, wave).make(left_out)


class _Choice:
    """The selection among what one run had after one wave."""

    def __init__(self, scorings: Scorings, wave: int) -> None:
        self._scorings, self._run, self._study, self._wave = scorings, scorings.run, scorings.study, wave
        history = self._run.history
        self._start = history.candidates[0]
        self._whole = history.waves[wave].combined or self._start
        self._depth, self._generations = len(self._whole.outcomes), wave * self._run.config.search.islands
        self._pool = RunReadings(self._run, self._study, self._depth)
        self._ask = self._study.models.client("answerer", self._run.log).ask

    async def make(self, left_out: Collection[int]) -> Chosen:
        start, point = self._start, self._run.config.operating_point
        if not self._wave:
            return Chosen(start, "nothing was proposed")
        finalists = await self._finalists(left_out)
        entrants = [each for each in finalists if each.hash != start.hash]
        for entrant in entrants:
            self._commit(entrant)
        holdout = await self._scorings.holdout([start, *entrants])
        await self._pool.deepen(dict.fromkeys(range(len(self._pool.depths)), self._items), self._ask)
        self._run.log.sync()
        # A finalist that overflows the context on a holdout item drops out.
        errors = self._pool.errors.keys()
        usable = (each for each in entrants if each.hash in holdout and errors.isdisjoint(readings_of(each)))
        if (finalist := next(usable, None)) is None:
            if not point:
                return Chosen(start, "no other way of asking added anything")
            finalist, own = start, origins([start])
            await self._pool.restore(own, [self._items] * len(own), start, self._ask)
            self._run.log.sync()
        last = LastFit(self._pool, self._pool.numbers(finalist), run_objective(self._run, self._study))
        model = last.at(point) if point else last.model
        refit = self._numbered(self._pool.candidate(last.sample, model, point))
        refit = replace(refit, outcomes=finalist.outcomes)
        await self._record_values(refit, last)
        # The start is not at the operating point, however well it scores.
        if not point and not self._replaces_start(refit, last, holdout[start.hash or ""]):
            return Chosen(start, "no combination did well enough against the start, in cross-validation")
        winner = next((entrant for entrant in entrants if entrant.hash == refit.hash), refit)
        self._commit(winner, finalist.hash)
        return Chosen(winner, "the best combination, fitted again on the pool and the holdout")

    @property
    def _items(self) -> int:
        return len(self._pool.table.cases)

    async def _finalists(self, left_out: Collection[int]) -> list[Candidate]:
        """Return the whole combination, and then the best ones with fewer of its readings."""
        pool, whole, depth = self._pool, self._whole, self._depth
        every = origins(self._run.history.candidates[: 1 + self._generations])
        own = {reading: every[reading] for n, reading in enumerate(readings_of(whole)) if n not in left_out}
        await pool.restore(own, [depth] * len(own), self._start, self._ask)
        sample, allowed = pool.sample(depth), pool.allowed(depth)
        if left_out:
            whole = pool.candidate(sample, cross_validated(sample, allowed))
        sample, distinct = sample.without_traits(), {whole.hash: whole}
        for size in (size for size in _CHEAPER if size < len(own)):
            cheaper = pool.candidate(sample, stepwise(sample, replace(allowed, most=size)))
            distinct.setdefault(cheaper.hash, cheaper)
        return list(map(self._numbered, distinct.values()))

    def _numbered(self, candidate: Candidate) -> Candidate:
        """Generation 0 means the start, so another use of its readings counts as the last generation."""
        if candidate.generation:
            return candidate
        return replace(candidate, generation=self._generations, parent=0)

    def _commit(self, candidate: Candidate, finalist: str | None = None) -> None:
        """Add a combination to the journal, unless it is there as a finalist or from before a resume."""
        if (self._wave, candidate.hash) not in self._run.history.combinations:
            self._run.sink.add(Combination(self._wave, candidate, finalist))

    async def _record_values(self, refit: Candidate, last: LastFit) -> None:
        if refit.hash not in self._run.history.ablations:
            # Only its own calls are counted, so that the event is the same whichever budget comes first.
            client = self._run.answerer(self._study.models)
            await self._pool.costs_on(self._pool.table.cases[self._depth :], readings_of(refit), client.ask)
            values, together = last.values(self._pool.from_pool)
            self._run.commit(Ablation(refit.hash or "", values, client.usage, together=together), client)

    def _replaces_start(self, refit: Candidate, last: LastFit, on_holdout: Outcomes) -> bool:
        lead, error = last.lead_over((*self._start.outcomes, *on_holdout))
        # Readings that were added to the start must earn their cost, since luck helped to choose them. But
        # where another reading has done better than the start's, the start has no claim to any doubt.
        needed = error if readings_of(refit)[0] in readings_of(self._start) else -error
        return refit.hash != self._start.hash and lead > needed
