"""Deciding how many pool items each reading of a run is scored on, and which readings are combined.

The pool has one order, and a reading is scored on its first items, up to the reading's depth. The
combination is made of readings that have the common depth, which grows with each wave. Any other reading
stays in the table, and gets twice the items whenever what it might add is large for its cost.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from evolve.limits import MAX_READINGS
from evolve.search.settings import SearchSettings
from evolve.stats.logit import Sample, ScoreTest, Term, evidence, fit
from evolve.stats.stepwise import TRAIT_GAIN, Allowed, Logit
from evolve.stats.totals import Floats

# For each form of question: the items that a new reading is scored on, and the fewest that a wave then adds.
FIRST_ITEMS, LEAST_ALLOWANCE = 8, 64
# Otherwise a wave adds this share of the pool, counted over all readings, in this many rounds.
ALLOWANCE_SHARE, ROUNDS = 0.3, 2
# A group's items of one form say no more than this many items of different groups.
_GROUP_ITEMS = 4
# Each wave raises the common depth by this share of its allowance.
DEPTH_SHARE = 0.09
# What a reading might add is judged with its weight this many standard errors above the estimate, which is
# shrunk as if by this many items that said nothing.
OPTIMISM, PRIOR_ITEMS = 1.6, 8
# The most readings of a combination that are run on every item.
MOST_SHARED = 5
# Accuracy grows by about half as much as the log-likelihood. Cost always counts a little, to break ties.
_ACCURACY_PER_NAT, _LEAST_PRICE = 0.5, 2e-4
# A reading that has said little may still say more on further items.
_LEAST_CURVATURE = 0.3
# A reading that has only repeated a deeper one of its model has this share of its worth, and none once
# it has done so on this many items.
_REPEAT_SHARE, _REPEATED_ITEMS = 0.02, 32


@dataclass(frozen=True)
class DepthSchedule:
    """How many items one run's waves may add."""

    settings: SearchSettings
    # The pool's items and groups.
    pool: int
    groups: int
    # How many common forms the pool's questions have.
    forms: int

    @property
    def first(self) -> int:
        """The depth of a new reading. Without a race, it is the whole mini."""
        return min(self.pool, FIRST_ITEMS * self.forms if self.settings.race else self.settings.mini)

    @property
    def allowance(self) -> int:
        telling = min(self.pool, _GROUP_ITEMS * self.forms * self.groups)
        return max(LEAST_ALLOWANCE * self.forms, round(ALLOWANCE_SHARE * telling))

    def depth(self, wave: int) -> int:
        """Return the common depth in a wave."""
        return min(self.pool, self.first + round(DEPTH_SHARE * self.allowance * wave))


def allowed(settings: SearchSettings, readings: Sequence[int], general: Collection[int]) -> Allowed:
    """Return the limits on a combination of these readings, whose costs are multiples of the start's."""
    price = _LEAST_PRICE + settings.cost / _ACCURACY_PER_NAT
    return Allowed(readings, (), general, MAX_READINGS, MOST_SHARED, price, settings.max_cost)


def contributions(sample: Sample, model: Logit) -> dict[int, float]:
    """Return the log-likelihood that each reading of the model adds to the others, for each item."""

    def likelihood(terms: Sequence[Term]) -> float:
        logprobs = sample.logprobs(terms, fit(sample, terms))
        return float(np.average(sample.of_gold(logprobs), weights=sample.weights))

    whole = likelihood(model.terms)
    return {
        reading: round(whole - likelihood([term for term in model.terms if term.reading != reading]), 5)
        for reading in model.readings
    }


def worths(sample: Sample, model: Logit, depths: Sequence[int], models: Sequence[object]) -> dict[int, float]:
    """Return the log-likelihood that each reading short of the common depth might add, for each item.

    A depth of 0 marks a reading that is withdrawn. `models` has the model that each reading asks. The
    sample has the common depth.
    """
    by_depth: dict[int, list[int]] = {}
    for reading, depth in enumerate(depths):
        if 0 < depth < len(sample) and reading not in model.readings:
            by_depth.setdefault(depth, []).append(reading)
    found: dict[int, float] = {}
    for depth, readings in by_depth.items():
        seen = sample.on(slice(depth))
        test = evidence(seen, model.terms, model.weights, readings)
        deeper = [n for n, own in enumerate(depths) if own > depth or n in model.readings]
        repeats = [seen.repeats([r], [n for n in deeper if models[n] == models[r]])[0] for r in readings]
        shares = np.where(repeats, _REPEAT_SHARE * (depth < _REPEATED_ITEMS), 1)
        gains = _gains(test) * shares / seen.weights.sum()
        found |= {reading: round(gain, 6) for reading, gain in zip(readings, gains.tolist(), strict=True)}
    return found


def _gains(test: ScoreTest) -> Floats:
    """Return what each reading might add on every item, or else on the trait where it helps most."""
    precision = test.curvature[:, 0] + PRIOR_ITEMS
    weight = np.maximum(test.slope[:, 0] / precision + OPTIMISM / np.sqrt(precision), 0)
    on_all = weight**2 * (test.curvature[:, 0] + _LEAST_CURVATURE) / 2
    on_some = np.max(test.gain[:, 1:] - TRAIT_GAIN, 1, initial=0)
    return np.asarray(np.maximum(on_all, on_some))


def deepen(
    sample: Sample,
    model: Logit,
    depths: Sequence[int],
    models: Sequence[object],
    items: float,
    max_cost: float,
) -> dict[int, int]:
    """Return new depths for the readings whose worth is most in doubt, which add about this many items."""
    priorities = {}
    for reading, worth in worths(sample, model, depths, models).items():
        cost = sample.costs[reading, : depths[reading]].mean()
        # A reading above the cap can still serve some of the questions.
        if worth > 0 and (cost <= max_cost or len(sample.traits) > 1):
            priorities[reading] = worth / max(1.0, cost) ** 0.25
    raised = {}
    for reading in sorted(priorities, key=lambda reading: (-round(priorities[reading], 9), reading)):
        if items <= 0:
            break
        raised[reading] = min(len(sample), 2 * depths[reading])
        items -= raised[reading] - depths[reading]
    return raised
