"""Classes: the option texts that most items of a question set share, such as Present and Absent."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

_MOST_CLASSES = 30
# A class is offered by this many items at least, and by this share of them.
_FEWEST_OFFERS, _SMALLEST_SHARE = 5, 0.02
# The share of the items that must offer nothing but classes, or else the very same options.
_COVERED, _SAME_OPTIONS = 0.9, 2 / 3


@lru_cache(maxsize=65536)
def class_of(option: str) -> str:
    """Return the class that an option's text names. Case, spacing and a final full stop do not matter."""
    return " ".join(option.casefold().split()).removesuffix(".").removesuffix("。").rstrip()


def shared_classes(options: Iterable[Sequence[str]]) -> tuple[str, ...]:
    """Return the sorted classes of the items that have these options, or () if they share no small set."""
    offered = [frozenset(map(class_of, texts)) for texts in options]
    counts = Counter(name for names in offered for name in names)
    least = max(_FEWEST_OFFERS, _SMALLEST_SHARE * len(offered))
    classes = {name for name, count in counts.items() if count >= least}
    if len(classes) > _MOST_CLASSES or sum(names <= classes for names in offered) < _COVERED * len(offered):
        [(commonest, count)] = Counter(offered).most_common(1)
        classes &= commonest if count >= _SAME_OPTIONS * len(offered) else set()
    return tuple(sorted(classes)) if 2 <= len(classes) <= _MOST_CLASSES else ()


@lru_cache(maxsize=65536)
def class_codes(options: tuple[str, ...], classes: tuple[str, ...]) -> tuple[int, ...]:
    """Return the index in `classes` of each option. One that is no class gets `len(classes)` + its place."""
    names = map(class_of, options)
    return tuple(classes.index(n) if n in classes else len(classes) + place for place, n in enumerate(names))
