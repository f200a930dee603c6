"""The study file's `objective` and `operating_point`: checking them against the pool, and recording them."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, replace
from typing import Any, Self

from pydantic import Field, model_validator

from evolve.config.schema import Settings
from evolve.data.classes import class_of
from evolve.errors import InputError
from evolve.messages import abbreviate
from evolve.records.folder import ItemRecord, StudyRecord
from evolve.records.objective import gold_class, lacks_classes
from evolve.stats.objective import Objective, OperatingPoint
from evolve.stats.thresholds import fewest_for_recall


class OperatingPointSettings(Settings):
    """The threshold of a `pipeline` with two classes. Give the class, and one of the two targets."""

    class_: str
    """The positive class, by its option's text."""
    sensitivity: float | None = Field(None, gt=0, lt=1)
    """The share of this class's items to find."""
    specificity: float | None = Field(None, gt=0, lt=1)
    """The share of the other class's items to get right."""

    @model_validator(mode="wrap")
    @classmethod
    def _class_key(cls, given: Any, validate: Callable[[Any], Self]) -> Self:
        if not isinstance(given, Mapping):
            return validate(given)
        keys = {"class_" if key == "class" else key: value for key, value in cls.plain_keys(given).items()}
        if "class_" not in keys or (keys.get("sensitivity") is None) == (keys.get("specificity") is None):
            raise ValueError("give a class and one target, as in `{class: Present, sensitivity: 0.9}`")
        # YAML reads the options `1` and `true` as a number and a boolean.
        return validate(keys | {"class_": str(keys["class_"])})

    @property
    def point(self) -> OperatingPoint:
        if self.sensitivity is not None:
            return OperatingPoint(class_of(self.class_), "sensitivity", self.sensitivity)
        return OperatingPoint(class_of(self.class_), "specificity", self.specificity or 0)


def with_objective(record: StudyRecord, objective: Objective, point: OperatingPoint | None) -> StudyRecord:
    """Return a new study's record with its objective, and its operating point if the classes allow it."""
    stored: dict[str, Any] = {"objective": asdict(objective) | {"classes": list(objective.classes)}}
    if point:
        classes = abbreviate(map(repr, objective.classes))
        if len(objective.classes) != 2:
            found = f"has {classes}" if classes else "has no small set of options"
            raise InputError(f"operating_point needs two classes, and the pool {found}. Delete the key.")
        if point.positive not in objective.classes:
            raise InputError(
                f"operating_point: there is no class {point.positive!r}. Choose one of {classes}."
            )
        stored["operating_point"] = asdict(point)
    return replace(record, settings=record.settings | stored)


def require_classes(objective: Objective, items: Collection[ItemRecord]) -> None:
    """Raise an InputError if the holdout or the test part has too few classes to give the objective."""
    for part in "holdout", "test":
        if (own := [item for item in items if item.part == part]) and lacks_classes(objective, own):
            raise InputError(
                f"{objective.sentence} But the split's {part} part has fewer than two of the classes "
                f"{abbreviate(map(repr, objective.classes))}. Add items of the rare class from more groups, "
                "use another split or `folds`, or write `objective: accuracy`."
            )


def require_enough_for(point: OperatingPoint, objective: Objective, items: Collection[ItemRecord]) -> None:
    """Raise an InputError if the pool and the holdout have too few items of a class to set its threshold."""
    found, fewest = point.found(objective.classes), fewest_for_recall(point.target)
    if (count := sum(item.part != "test" and gold_class(item) == found for item in items)) < fewest:
        raise InputError(
            f"operating_point: a threshold for a {point.measure} of {point.target:g} takes at least {fewest} "
            f"items of the class {found!r}, and the pool and the holdout have {count}. Add items of that "
            "class, or lower the target."
        )


def objective_changes(stored: StudyRecord, name: str | None, point: OperatingPoint | None) -> list[str]:
    """Return how the study file departs from what its study began with. A file without a name accepts any."""

    def shown(each: OperatingPoint | None) -> str:
        return f"a {each.measure} of {each.target:g} for {each.positive!r}" if each else "not set"

    was = stored.objective.name
    changes = [f"objective was {was} and is now {name}"] if name not in (None, was) else []
    if point != stored.operating_point:
        changes.append(f"operating_point was {shown(stored.operating_point)} and is now {shown(point)}")
    return changes
