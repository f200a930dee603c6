"""Validates per-item scores and sums them by group, which is all that the intervals need."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evolve.errors import InputError

Floats = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Totals:
    """The sum of the scores for each seed and group, and the size of each group."""

    sums: Floats  # (seeds, groups)
    sizes: Floats  # (groups,)

    @property
    def items(self) -> int:
        return int(self.sizes.sum())

    @property
    def seeds(self) -> int:
        return len(self.sums)

    @property
    def mean(self) -> float:
        return float(self.sums.sum() / (self.items * self.seeds))

    @property
    def effective_groups(self) -> float:
        return float(self.items**2 / (self.sizes**2).sum())

    @property
    def freedom(self) -> float:
        """The degrees of freedom over groups. A few large groups give far fewer than the group count."""
        return max(1.0, self.effective_groups - 1)


def checked_scores(scores: ArrayLike, name: str) -> Floats:
    """Return the scores as an array of shape (seeds, items), or raise `InputError` if they are invalid."""
    try:
        table = np.atleast_2d(np.asarray(scores, dtype=float))
    except (TypeError, ValueError):
        raise InputError(f"{name} is not a table of numbers. Give each seed one score per item.") from None
    if table.ndim != 2 or not table.size:
        raise InputError(f"{name} has shape {table.shape}. Give (items,) or (seeds, items), not empty.")
    bad = np.argwhere(~((table >= 0) & (table <= 1)))
    if len(bad):
        seed, item = bad[0]
        raise InputError(f"{name} has the score {table[seed, item]} for item {item}. Scores run from 0 to 1.")
    return table


def numbered(groups: Iterable[Hashable]) -> NDArray[np.int64]:
    """Return the number of each item's group, counting groups in the order in which they first occur."""
    codes: dict[Hashable, int] = {}
    return np.array([codes.setdefault(group, len(codes)) for group in groups], dtype=np.int64)


def by_group(table: Floats, groups: Iterable[Hashable]) -> Totals:
    """Sum a (seeds, items) table by group. `groups` has the group of each item."""
    index = numbered(groups)
    if not len(index) or len(index) != table.shape[1]:
        raise InputError(
            f"There are {table.shape[1]} items and {len(index)} group labels. Give one per item."
        )
    sums = np.array([np.bincount(index, weights=row) for row in table], dtype=float)
    return Totals(sums, np.bincount(index).astype(float))
