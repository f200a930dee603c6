"""Successive halving: a wave is scored on growing parts of the mini, and weak candidates are pruned."""

from collections.abc import Mapping, Sequence
from math import ceil, sqrt

import numpy as np

from evolve.records.events import Outcome
from evolve.search.fitness import Fitness
from evolve.search.settings import SearchSettings
from evolve.stats.totals import Floats

# The share of the candidates that continue after each round.
KEEP_FRACTION = 0.4
# Fewer items than this cannot tell candidates apart.
MIN_ROUND_ITEMS = 8
# How many standard errors a candidate may trail the best strategy so far, and still continue.
MAX_DEFICIT_SE = 0.2
# A costlier strategy raises the cost of every later wave, so it must lead by this many more standard
# errors for twice the calls.
COST_PENALTY_SE = 3.0


class Race:
    """The successive halving of one wave. Call `ask` and `tell` in turn while it is `running`.

    `best` holds the outcomes of the best strategy so far, on the whole mini and in the mini's order.
    """

    def __init__(
        self,
        settings: SearchSettings,
        fitness: Fitness,
        wave: int,
        entrants: Sequence[int],
        best: Sequence[Outcome],
    ) -> None:
        # The generations that are to be scored in the next round. Empty once the race is over.
        self.running = list(entrants)
        self.outcomes: dict[int, list[Outcome]] = {entrant: [] for entrant in entrants}
        self._fitness = fitness
        self._seen, self._ends = 0, round_ends(settings, len(best))
        # Each wave starts elsewhere in the mini, or the search would overfit the first round's items.
        start = (wave - 1) * self._ends[0] % len(best)
        self._best = [*best[start:], *best[:start]]

    def ask(self) -> list[str]:
        """Return the ids of the items of the next round."""
        return [outcome.id for outcome in self._best[self._seen : self._ends[0]]]

    def tell(self, outcomes: Mapping[int, Sequence[Outcome]]) -> None:
        """Take the outcomes of a round, and prune. A candidate that is left out has withdrawn."""
        present = [entrant for entrant in self.running if entrant in outcomes]
        for entrant in present:
            self.outcomes[entrant] += outcomes[entrant]
        self._seen, free = self._ends.pop(0), list(filter(self._is_free, present))
        paying = sorted(set(present) - set(free), key=lambda e: (-self._fitness(self.outcomes[e]), e))
        leaders = paying[: ceil(KEEP_FRACTION * len(paying))]
        self.running = sorted([*free, *filter(self._has_a_chance, leaders)]) if self._ends else []

    def _is_free(self, entrant: int) -> bool:
        """Whether this candidate has the best one's views and no more calls, and so is never pruned."""
        pairs = list(zip(self.outcomes[entrant], self._best, strict=False))
        return any(best.margin is not None for _, best in pairs) and all(
            own.margin == best.margin and own.calls <= best.calls for own, best in pairs
        )

    def _has_a_chance(self, entrant: int) -> bool:
        own, best = self.outcomes[entrant], self._best[: self._seen]
        extra_calls = max(0, sum(o.calls for o in own) / max(1, sum(o.calls for o in best)) - 1)
        leads = np.subtract(self._fitness.item_scores(own), self._fitness.item_scores(best))
        return leads_by(leads, COST_PENALTY_SE * extra_calls - MAX_DEFICIT_SE)


def leads_by(leads: Floats, standard_errors: float) -> bool:
    """Whether the mean of the leads on single items is at least this many standard errors."""
    return bool(leads.mean() >= standard_errors * leads.std(ddof=1) / sqrt(len(leads)))


def round_ends(settings: SearchSettings, mini: int) -> list[int]:
    """Return how many items have been scored at the end of each round."""
    ends = {max(MIN_ROUND_ITEMS, round(share * mini)) for share in settings.race}
    return [*sorted(end for end in ends if end < mini), mini]


def expected_items(settings: SearchSettings, mini: int) -> float:
    """Return about how many answers a wave takes, if a quarter of the leaders are pruned in each round."""
    running, seen, total = settings.islands, 0, 0.0
    for number, end in enumerate(round_ends(settings, mini)):
        total += running * (end - seen) * 0.75**number
        running, seen = ceil(KEEP_FRACTION * running), end
    return total
