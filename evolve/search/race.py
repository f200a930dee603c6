"""Scoring a wave on growing blocks of the mini, so that laggards stop early."""

from collections.abc import Mapping, Sequence
from math import ceil, sqrt
from statistics import fmean, stdev

from evolve.records.facts import Outcome
from evolve.search.fitness import fitness, item_scores
from evolve.search.settings import SearchSettings

# The share of the entrants that go on after each block.
_KEPT = 0.4
# Fewer items than this tell candidates apart no better than a coin.
_LEAST_BLOCK = 8
# How many standard errors behind the best strategy so far a leader must be for its wave to stop.
_BEHIND = 1.0


class Race:
    """Entrants are generations. `best` is the best strategy so far, on the whole mini in its order."""

    def __init__(
        self, settings: SearchSettings, wave: int, entrants: Sequence[int], best: Sequence[Outcome]
    ) -> None:
        self.outcomes: dict[int, list[Outcome]] = {entrant: [] for entrant in entrants}
        self._settings = settings
        self._running = list(entrants)
        size = len(best)
        self._ends = _block_ends(settings, size)
        # Each wave starts elsewhere in the mini, or the search would fit itself to the first block.
        start = (wave - 1) * self._ends[0] % size
        self._best = [*best[start:], *best[:start]]
        self._seen = 0

    def ask(self) -> tuple[list[int], list[str]]:
        """Who is still running, and the ids to score them on. Nobody, once the race is over."""
        if not self._running or not self._ends:
            return [], []
        return list(self._running), [outcome.id for outcome in self._best[self._seen : self._ends[0]]]

    def tell(self, outcomes: Mapping[int, Sequence[Outcome]]) -> None:
        """An entrant that is left out has withdrawn."""
        self._seen = self._ends.pop(0)
        self._running = [entrant for entrant in self._running if entrant in outcomes]
        for entrant in self._running:
            self.outcomes[entrant] += outcomes[entrant]
        if self._ends and self._running:
            ranked = sorted(self._running, key=lambda e: -fitness(self.outcomes[e], self._settings))
            self._running = [] if self._behind(ranked[0]) else sorted(ranked[: ceil(_KEPT * len(ranked))])

    def _behind(self, leader: int) -> bool:
        own = item_scores(self.outcomes[leader], self._settings)
        best = item_scores(self._best[: self._seen], self._settings)
        leads = [a - b for a, b in zip(own, best, strict=True)]
        return fmean(leads) + _BEHIND * stdev(leads) / sqrt(len(leads)) < 0


def _block_ends(settings: SearchSettings, mini: int) -> list[int]:
    ends = {max(_LEAST_BLOCK, round(share * mini)) for share in settings.race}
    return [*sorted(end for end in ends if end < mini), mini]


def expected_items(settings: SearchSettings, mini: int) -> float:
    """About how many answers a wave takes, if one wave in five stops at each block."""
    running, seen, total = settings.islands, 0, 0.0
    for block, end in enumerate(_block_ends(settings, mini)):
        total += running * (end - seen) * 0.8**block
        running, seen = ceil(_KEPT * running), end
    return total
