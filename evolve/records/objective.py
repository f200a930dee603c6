"""Choosing the objective for a set of items."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from scipy.special import chdtrc

from evolve.data.classes import class_of, shared_classes
from evolve.errors import InputError
from evolve.records.answers import LabelledItem
from evolve.records.folder import Study
from evolve.stats.objective import ACCURACY, OBJECTIVES, Objective, ObjectiveName

# Classes are skewed if the commonest is this many times the rarest, and equal shares are rejected.
_SKEW = 2


def gold_class(item: LabelledItem) -> str:
    return class_of(item.options[item.letters.index(item.answer)])


def check_objective(name: str | None) -> ObjectiveName | None:
    """Return the name, or raise an InputError if no objective has it."""
    if name not in (None, *OBJECTIVES):
        raise InputError(f"There is no objective {name!r}. Choose one of {', '.join(OBJECTIVES)}.")
    return next((each for each in OBJECTIVES if each == name), None)


def lacks_classes(objective: Objective, items: Iterable[LabelledItem]) -> bool:
    """Whether an objective is a mean over classes, and the items have fewer than two of them."""
    return objective.name != "accuracy" and len({*map(gold_class, items)} & {*objective.classes}) < 2


def choose_objective(
    items: Sequence[LabelledItem], name: str | None = None, subject: str = "the pool"
) -> Objective:
    """Return the objective of this name with the items' classes, or without a name the one that suits them.

    `subject` is what the reason and any error call the items.
    """
    named = check_objective(name)
    golds = Counter(map(gold_class, items))
    classes = tuple(sorted(shared_classes(item.options for item in items), key=lambda each: -golds[each]))
    counts = {each: golds[each] for each in classes if golds[each]}
    if len(counts) < 2:
        cause = f"no small set of options is shared across {subject}"
        cause = f"fewer than two classes are gold answers in {subject}" if classes else cause
        if named not in (None, "accuracy"):
            raise InputError(
                f"The objective {name} is a mean over classes, such as Present and Absent, and {cause}. "
                "Use accuracy, or give every item the same option texts and each class some items."
            )
        return Objective("accuracy", classes, "it was asked for" if named else cause, not named)
    if named:
        return Objective(named, classes, "it was asked for")
    (common, most), *_, (rare, least) = counts.items()
    shares = (
        f"{common!r} makes up {most / len(items):.0%} of {subject}, and {rare!r} {least / len(items):.0%}"
    )
    even = sum(counts.values()) / len(counts)
    chi_square = sum((count - even) ** 2 / even for count in counts.values())
    if most >= _SKEW * least and chdtrc(len(counts) - 1, chi_square) < 0.05:
        if others := len(items) - sum(counts.values()):
            shares += f", while {others:,} of its {len(items):,} items have no class and do not count"
        return Objective("balanced_accuracy", classes, f"the classes are skewed: {shares}", True)
    return Objective("accuracy", classes, f"the classes are not clearly skewed: {shares}", True)


def study_objective(study: Study) -> Objective:
    """Return a study's objective. One from before there was a choice gets the classes of its pool."""
    if study.record.objective != ACCURACY:
        return study.record.objective
    pool = [item for item in study.items.values() if item.part == "pool"]
    return replace(choose_objective(pool, "accuracy"), reason="the study began before there was a choice")


def carried_over(objective: Objective, items: Sequence[LabelledItem], subject: str) -> Objective:
    """Return the objective by which other items judge a strategy that was selected under `objective`.

    It has the same name if their classes allow that. An accuracy that was only a default is chosen afresh.
    """
    own = choose_objective(items, None, subject)
    same = Objective(objective.name, own.classes, "the strategy was selected by it")
    return (
        own if (objective.name == "accuracy" and objective.automatic) or lacks_classes(same, items) else same
    )
