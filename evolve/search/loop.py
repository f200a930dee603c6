"""The search loop of one run: ask the islands, have their children proposed and scored, tell, commit."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

from evolve.records.events import Candidate, Milestone, Wave
from evolve.search.islands import Islands, Request
from evolve.search.settings import SearchSettings


class Scorer(Protocol):
    """The steps of a search that ask a model."""

    async def start(self) -> Wave:
        """Return wave 0, which holds the scored start."""

    async def children(self, requests: Sequence[Request], best: Candidate) -> Wave:
        """Return the wave that has a proposal for each request, scored or set aside."""

    async def milestone(self, islands: Islands) -> Milestone | None:
        """Return the best strategy's outcomes on the whole pool, if they are due."""


async def search(
    settings: SearchSettings,
    seed: int,
    waves: Sequence[Wave],
    scorer: Scorer,
    commit: Callable[[Wave], None],
    reached: Callable[[], bool],
) -> None:
    """Continue a run from its committed `waves`, to which `commit` adds, until its budget is `reached`.

    No step reads the budget, so a longer run contains every shorter one.
    """
    if not waves:
        commit(await scorer.start())
    islands = Islands.restored(settings, seed, waves)
    while not reached():
        wave = await scorer.children(islands.ask(), islands.best)
        migrations = islands.tell(wave.candidates)
        commit(replace(wave, migrations=migrations, milestone=await scorer.milestone(islands)))
