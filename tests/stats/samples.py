"""Made-up readings of items, for the tests of fitting and allocating."""

import numpy as np

from evolve.stats.logit import Sample, scales


class Items:
    """Items with four options, each in a group of its own."""

    def __init__(self, count, seed=0):
        self.count, self.rng = count, np.random.default_rng(seed)
        self.gold = self.rng.integers(4, size=count)

    def every(self, step):
        """Returns a trait of every so many items."""
        return np.arange(self.count) % step == 0

    def reading(self, lead):
        """Returns scores with noise of their own, in which gold gains `lead`: one number, or one by item."""
        scores = lead * (np.arange(4)[:, None] == self.gold) + self.rng.normal(size=(4, self.count))
        return scores - scores.mean(0)

    def sample(self, *readings, traits=(), costs=None):
        features, ones = np.array(readings), np.ones(self.count)
        return Sample(
            features / scales(features)[:, None, None],
            np.ones((4, self.count), bool),
            np.array([ones, *traits]),
            self.gold,
            np.arange(self.count),
            np.outer(costs or [1] * len(readings), ones),
            np.tile(np.arange(4)[:, None], self.count),
        )
