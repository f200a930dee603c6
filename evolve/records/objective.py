"""Choosing the objective for a set of items."""

from collections import Counter
from collections.abc import Sequence
from typing import Protocol

from scipy.special import chdtrc

from evolve.data.classes import class_of, shared_classes
from evolve.errors import InputError
from evolve.stats.objective import OBJECTIVES, Objective

# Classes are skewed if the commonest is this many times the rarest, and equal shares are rejected.
_SKEW = 2


class Answered(Protocol):
    """An item or its record."""

    @property
    def options(self) -> tuple[str, ...]: ...
    @property
    def letters(self) -> str: ...
    @property
    def answer(self) -> str: ...


def gold_class(item: Answered) -> str:
    return class_of(item.options[item.letters.index(item.answer)])


def choose_objective(
    items: Sequence[Answered], name: str | None = None, subject: str = "the pool"
) -> Objective:
    """Return the objective of this name with the items' classes, or without a name the one that suits them.

    `subject` is what the reason and any error call the items.
    """
    named = next((each for each in OBJECTIVES if each == name), None)
    if name is not None and named is None:
        raise InputError(f"There is no objective {name!r}. Choose one of {', '.join(OBJECTIVES)}.")
    golds = Counter(map(gold_class, items))
    classes = tuple(sorted(shared_classes(item.options for item in items), key=lambda each: -golds[each]))
    counts = {each: golds[each] for each in classes if golds[each]}
    if len(counts) < 2:
        cause = f"the items of {subject} share no small set of options"
        cause = f"fewer than two classes are gold answers in {subject}" if classes else cause
        if named not in (None, "accuracy"):
            raise InputError(
                f"The objective {name} is a mean over classes, such as Present and Absent, and {cause}. "
                "Use accuracy, or give every item the same option texts and each class some items."
            )
        return Objective("accuracy", classes, "it was asked for" if named else cause)
    if named:
        return Objective(named, classes, "it was asked for")
    (common, most), *_, (rare, least) = counts.items()
    shares = f"{most / len(items):.0%} of {subject} is {common!r} and {least / len(items):.0%} is {rare!r}"
    even = sum(counts.values()) / len(counts)
    chi_square = sum((count - even) ** 2 / even for count in counts.values())
    if most >= _SKEW * least and chdtrc(len(counts) - 1, chi_square) < 0.05:
        return Objective("balanced_accuracy", classes, f"the classes are skewed: {shares}")
    return Objective("accuracy", classes, f"the classes are not clearly skewed: {shares}")
