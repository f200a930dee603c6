"""The order in which a pipeline's readings get the pool's items."""

from collections import Counter
from collections.abc import Hashable, Sequence

from evolve.stats.objective import Objective


def pool_order(groups: Sequence[str], golds: Sequence[Hashable], objective: Objective) -> list[int]:
    """Return the places of some stratified items, in an order in which every prefix tells most.

    A prefix has each group in proportion to its size, since a score is a mean over items. Where the objective
    counts all classes alike, it has equally many of each gold class for as long as they last.
    """
    sizes = Counter(groups)
    # Items of one rank in groups of one size keep their order, and are spread evenly.
    kinds = [(rank, sizes[group]) for rank, group in zip(_ranks(groups), groups, strict=True)]
    counts = Counter(kinds)
    way = [
        (rank + (place + 0.5) / counts[rank, size]) / size
        for (rank, size), place in zip(kinds, _ranks(kinds), strict=True)
    ]
    order = sorted(range(len(groups)), key=way.__getitem__)
    if objective.name not in ("balanced_accuracy", "auc"):
        return order
    in_class = dict(zip(order, _ranks([golds[place] for place in order]), strict=True))
    return sorted(order, key=in_class.__getitem__)


def _ranks(values: Sequence[Hashable]) -> list[int]:
    """Return how often each value has occurred before."""
    seen, ranks = Counter[Hashable](), []
    for value in values:
        ranks.append(seen[value])
        seen[value] += 1
    return ranks
