"""The splits of a cross-validation by group, in which every item is in exactly one test part."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from evolve.data.items import Item
from evolve.data.split.balance import BalanceColumn, columns_of, figures_of, value_of
from evolve.data.split.make import SplitSettings, whole_groups
from evolve.data.split.manifest import PARTS, Split, item_fingerprints
from evolve.data.split.sizes import Ints
from evolve.errors import InputError

# The weight of the parts' sizes, beside the weights of the balanced columns.
_SIZE_WEIGHT = 40.0
# A group that would fill more of the holdout than this goes to the pool, while the pool has room.
_LARGEST_HOLDOUT_SHARE = 0.05


def fold_splits(items: Sequence[Item], settings: SplitSettings, folds: int) -> list[Split]:
    """Return a split for each fold. The same items, in any order, and settings give the same splits.

    The test parts are about equal. The other items go to the pool and the holdout in the ratio of the first
    two of `settings.sizes`.
    """
    items = sorted(items, key=lambda item: item.id)
    columns = columns_of(items, settings.balance)
    groups = whole_groups(items)
    if len(groups) < max(folds, 4):
        raise InputError(
            f"{folds} folds need at least {max(folds, 4)} groups, and these {len(items)} items make "
            f"{len(groups)}. Lower `folds`, add items, or group them by a finer column."
        )
    balanced = [] if settings.random else columns
    counts, weights = _counts(groups, balanced)
    # Unlike numpy's newer generators, this one's stream is fixed for all releases.
    rng = np.random.RandomState(settings.seed)
    fold_of = _assign(counts, weights, np.ones(folds), rng, least=2 if folds == 2 else 1)
    recorded = settings.recorded() | {"balance": [c.name for c in balanced], "folds": folds}
    fingerprints, splits = item_fingerprints(items), []
    for fold in range(folds):
        layout, rest = np.full(len(groups), PARTS.index("test")), fold_of != fold
        layout[rest] = _assign(counts[rest], weights, np.array(settings.sizes[:2]), rng, large_to_first=True)
        parts = {
            name: [item for index in np.flatnonzero(layout == part) for item in groups[index]]
            for part, name in enumerate(PARTS)
        }
        pool, holdout, test = (tuple(sorted(item.id for item in parts[name])) for name in PARTS)
        figures = figures_of(parts, columns)
        splits.append(Split(pool, holdout, test, fingerprints, recorded | {"fold": fold}, figures))
    return splits


def _counts(
    groups: Sequence[Sequence[Item]], columns: Sequence[BalanceColumn]
) -> tuple[Ints, NDArray[np.float64]]:
    """Return a row for each group, with its size and its count of each balanced value, and their weights."""
    keys = [(column, value) for column in columns for value in column.totals]
    place = {(column.name, value): index for index, (column, value) in enumerate(keys, start=1)}
    counts = np.zeros((len(groups), 1 + len(keys)), dtype=np.int64)
    for row, group in zip(counts, groups, strict=True):
        row[0] = len(group)
        for key in ((column.name, value_of(item, column.name)) for item in group for column in columns):
            if key in place:
                row[place[key]] += 1
    return counts, np.array([_SIZE_WEIGHT, *(column.weight for column, _ in keys)])


def _assign(
    counts: Ints,
    weights: NDArray[np.float64],
    shares: NDArray[np.float64],
    rng: np.random.RandomState,
    *,
    least: int = 1,
    large_to_first: bool = False,
) -> Ints:
    """Return each group's part. Large groups go first, each to the part whose chi-square it raises least.

    Every part gets at least `least` groups.
    """
    sizes = counts[:, 0]
    expected = np.outer(shares / shares.sum(), np.maximum(counts.sum(axis=0), 1))
    totals, members = np.zeros(expected.shape), np.zeros(len(shares), dtype=np.int64)
    layout = np.zeros(len(counts), dtype=np.int64)
    # The order is only roughly by size, so that each seed gives other folds.
    order = np.argsort(-sizes * rng.uniform(0.5, 1, len(sizes)), kind="stable")
    for done, group in enumerate(order):
        row, lacking = counts[group], np.maximum(least - members, 0)
        large = sizes[group] > max(_LARGEST_HOLDOUT_SHARE * expected[-1, 0], 2 * sizes.mean())
        if lacking.sum() >= len(order) - done:
            part = int(np.argmax(lacking))
        elif large_to_first and large and totals[0, 0] + sizes[group] < 0.75 * expected[0, 0]:
            part = 0
        else:
            # Rounded, so that the last bit of a sum cannot decide a tie.
            part = int(np.argmin((weights * row * (2 * totals + row) / expected).sum(axis=1).round(9)))
        layout[group] = part
        totals[part] += row
        members[part] += 1
    return layout
