"""A study's cases, by part of the split."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from evolve.data.items import Item
from evolve.evaluation.cases import Case, present, stratified
from evolve.records.events import Part, Positions
from evolve.records.folder import ItemRecord


class SplitCases:
    """The cases of the pool, holdout and test, in the order of their ids. All the runs share them."""

    def __init__(
        self,
        items: Mapping[str, Item],
        records: Mapping[str, ItemRecord],
        positions: Positions,
        classes: Sequence[str] = (),
    ) -> None:
        self._items = [(records[id_].part, items[id_]) for id_ in sorted(records)]
        self._positions, self._classes = positions, classes
        self._cases: dict[tuple[Part, Positions], list[Case]] = {}

    def part(self, part: Part, positions: Positions | None = None) -> list[Case]:
        """Return one part's cases, by default under the study's own positions."""
        key = part, positions or self._positions
        if key not in self._cases:
            self._cases[key] = present([item for where, item in self._items if where == part], key[1])
        return self._cases[key]

    @cached_property
    def pool_items(self) -> dict[str, Item]:
        return {case.item.id: case.item for case in self.part("pool")}

    def mini(self, size: int) -> list[Case]:
        """Return the fixed, stratified sample of the pool on which candidates are scored."""
        return self._stratified[:size]

    @cached_property
    def _stratified(self) -> list[Case]:
        return stratified(self.part("pool"), self._classes)
