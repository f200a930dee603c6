"""Cases: items with their options in published or balanced positions."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import get_args

from evolve.data.classes import class_of
from evolve.data.formats.rows import column_key
from evolve.data.items import Item
from evolve.errors import InputError
from evolve.messages import abbreviate
from evolve.records.events import Positions

# How many pool items a strategy is fitted on where no study says. It equals a study's default mini.
MINI_ITEMS = 256


@dataclass(frozen=True, slots=True)
class Case:
    """An item with its options in the order in which a rule gets them."""

    item: Item
    # Indices into the item's options.
    order: tuple[int, ...]

    @property
    def gold(self) -> int:
        return self.order.index(self.item.gold)


def present(items: Sequence[Item], positions: Positions) -> list[Case]:
    """Return the items as cases, with options as published or permuted to spread gold over the letters.

    Balanced positions depend on the set of items alone, and not on their order, a seed or a library.
    """
    if positions == "published":
        return [Case(item, tuple(range(len(item.options)))) for item in items]
    golds: dict[int, Counter[int]] = defaultdict(Counter)
    orders = {}
    # Items whose gold cannot move come first, so that the others make up for them.
    for item in sorted(items, key=lambda item: (item.gold in item.movable, _draw(item.id))):
        places, used = item.movable, golds[len(item.options)]
        shuffled = sorted(places, key=lambda option: _draw(item.id, option))
        if item.gold in places:
            target = min(places, key=lambda place: (used[place], _draw(item.id, "place", place)))
            shuffled.remove(item.gold)
            shuffled.insert(places.index(target), item.gold)
        moved = dict(zip(places, shuffled, strict=True))
        orders[item.id] = tuple(moved.get(place, place) for place in range(len(item.options)))
        used[orders[item.id].index(item.gold)] += 1
    return [Case(item, orders[item.id]) for item in items]


def stratified(cases: Iterable[Case], classes: Sequence[str] = ()) -> list[Case]:
    """Return the cases in an order in which every slice is like the whole.

    It has the whole's shares of any `classes`, and as far as they allow, of gold letters and modalities.
    """
    strata: dict[tuple[object, ...], list[Case]] = defaultdict(list)
    for case in sorted(cases, key=lambda case: _draw(case.item.id, "mini")):
        strata[case.gold, case.item.metadata.get("modality", "")].append(case)
    if not classes:
        return _interleaved(strata)
    by_class: dict[tuple[object, ...], list[Case]] = defaultdict(list)
    for case in _interleaved(strata):
        name = class_of(case.item.options[case.item.gold])
        by_class["class", name if name in classes else None].append(case)
    return _interleaved(by_class)


def _interleaved(strata: Mapping[tuple[object, ...], Sequence[Case]]) -> list[Case]:
    places = {
        case.item.id: (rank + _draw(*stratum)) / len(members)
        for stratum, members in strata.items()
        for rank, case in enumerate(members)
    }
    every = (case for members in strata.values() for case in members)
    return sorted(every, key=lambda case: (places[case.item.id], case.item.id))


def check_positions(positions: str) -> None:
    if positions not in get_args(Positions):
        raise InputError(f"There are no {positions!r} positions. Choose published or balanced.")


def check_metadata(columns: Iterable[str], items: Sequence[Item]) -> None:
    present = {column for item in items for column in item.metadata}
    if missing := [column for column in columns if column_key(column) not in present]:
        raise InputError(
            f"metadata: the data has no column {missing[0]!r} that a prompt may show. "
            f"It has: {abbreviate(sorted(present)) or 'none'}."
        )


def _draw(*name: object) -> float:
    return int.from_bytes(sha256("/".join(map(str, name)).encode()).digest()[:6]) / 2**48
