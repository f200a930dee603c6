"""Setting a threshold on scores, so that it reaches a sensitivity or a specificity."""

from math import ceil, floor

import numpy as np
from numpy.typing import NDArray

from evolve.stats.totals import Floats


def fewest_for_recall(target: float) -> int:
    """Return how many items of a class it takes for any threshold among them to be expected to reach this."""
    return ceil(target / (1 - target) - 1e-9)


def threshold_for_recall(scores: Floats, has: NDArray[np.bool_], target: float) -> float:
    """Return the highest threshold that a new item of a class is expected to exceed with this probability.

    `has` marks the items of the class. With too few of them for that, the threshold is below them all.
    """
    own = np.sort(scores[has])
    # A new item is as likely to fall in any of the gaps that these leave, and there is one more than items.
    lowest_kept = own[max(0, floor((1 - target) * (len(own) + 1) + 1e-9) - 1)]
    below = scores[scores < lowest_kept - 1e-9]
    return float((lowest_kept + below.max()) / 2 if len(below) else lowest_kept - 1)
