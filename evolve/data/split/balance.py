"""Measuring a split's balance: each value's count in a part, compared with the part's share of items."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from evolve.data.classes import class_of, shared_classes
from evolve.data.formats.rows import column_key
from evolve.data.items import Item
from evolve.errors import InputError
from evolve.messages import abbreviate, spelled_alike

log = logging.getLogger(__name__)

# For each column, its weight in the paper and how many of its commonest values are balanced.
_PUBLISHED = {"modality": (4.0, 26), "answer": (1.5, 26), "organ": (0.25, 10)}
_OTHER = (1.0, 10)
# The text of the gold option. It is balanced with `answer`, wherever the letter does not already tell it.
_CLASS, _CLASS_WEIGHT = "answer_class", 4.0


@dataclass(frozen=True, slots=True)
class BalanceColumn:
    """A column to balance, with its weight in the objective."""

    name: str
    weight: float
    # The number of items with each value that is balanced.
    totals: Mapping[str, int]


def value_of(item: Item, column: str) -> str:
    """Return the item's answer or metadata value for `column`, or an empty string."""
    if column == _CLASS and item.answer in tuple(item.letters):
        return class_of(item.options[item.gold])
    return item.answer if column == "answer" else item.metadata.get(column, "")


def columns_of(items: Sequence[Item], names: Sequence[str] | None) -> list[BalanceColumn]:
    """Return the named columns. With None, return `modality` and `answer` if the data has them."""
    present = sorted({key for item in items for key, value in item.metadata.items() if value})
    known = {key.lower(): key for key in present}
    if any(item.answer for item in items):
        known["answer"] = "answer"
    if names is None:
        names = [name for name in ("modality", "answer") if name in known]
    columns = {}
    for name in (name for name in map(column_key, names) if name != _CLASS):
        if name not in known:
            choices = ", ".join(sorted(known.values())) or "none"
            raise InputError(f"There is no column {name!r} to balance. The data has: {choices}.")
        key = name if name in present else known[name]
        weight, limit = _PUBLISHED.get(key.lower(), _OTHER)
        counts = Counter(value for item in items if (value := value_of(item, key)))
        if alike := spelled_alike(sorted(counts)):
            log.warning(
                "These values of %s are balanced separately: %s. Use one spelling for each.",
                key,
                abbreviate(alike),
            )
        commonest = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))[:limit]
        columns[key] = BalanceColumn(key, weight, dict(commonest))
    if {"answer", _CLASS} & {*map(column_key, names)}:
        columns |= {column.name: column for column in _class_column(items)}
    return [columns[key] for key in sorted(columns)]


def _class_column(items: Sequence[Item]) -> list[BalanceColumn]:
    classes = shared_classes(item.options for item in items)
    pairs = [(item.answer, name) for item in items if (name := value_of(item, _CLASS)) in classes]
    if len(set(pairs)) == len({letter for letter, _ in pairs}):
        return []
    return [BalanceColumn(_CLASS, _CLASS_WEIGHT, dict(sorted(Counter(name for _, name in pairs).items())))]


def figures_of(parts: Mapping[str, Sequence[Item]], columns: Sequence[BalanceColumn]) -> dict[str, Any]:
    """Return the objective (0 is perfect balance), and each part's size, groups and value counts."""
    item_count = sum(map(len, parts.values()))
    objective, described = 0.0, {}
    for name, items in parts.items():
        counts = {}
        for column in columns:
            in_part = Counter(value_of(item, column.name) for item in items)
            counts[column.name] = {value: in_part[value] for value in column.totals}
            for value, total in column.totals.items():
                expected = total * len(items) / item_count
                objective += column.weight * abs(in_part[value] - expected) / expected
        sizes = Counter(item.group for item in items).values()
        described[name] = {
            "items": len(items),
            "groups": len(sizes),
            "effective_groups": round(len(items) ** 2 / sum(size**2 for size in sizes), 2),
            "largest_group": max(sizes),
            "counts": counts,
        }
    return {"objective": round(objective, 4), "parts": described}
