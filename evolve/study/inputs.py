"""Reading and splitting question sets. The studies of a grid share one reader, so each is done once."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property

from evolve.data.groups import grouping_of, regrouped
from evolve.data.images.prepare import file_digests
from evolve.data.items import Item
from evolve.data.reader import read_and_warn
from evolve.data.source import DataSource
from evolve.data.split.folds import fold_splits
from evolve.data.split.joins import Joins
from evolve.data.split.make import SplitSettings, split_items
from evolve.data.split.manifest import Split, item_fingerprints
from evolve.records.folder import ItemRecord


class QuestionSet:
    """The items of one source, with the digests and splits that have been asked for so far."""

    def __init__(self, source: DataSource) -> None:
        loaded = read_and_warn(source, "choices")
        self.items, self.left_out = loaded.items, loaded.left_out
        self.grouping = grouping_of(loaded, source)
        self.by_id = {item.id: item for item in self.items}
        self._digests: dict[str, tuple[str, ...]] = {}
        self._splits: dict[tuple[SplitSettings, int | None], list[Split]] = {}

    @cached_property
    def joins(self) -> Joins:
        return Joins(self.items, self.grouping.joined)

    def joined(self, groups: Mapping[str, str]) -> dict[str, Item]:
        """Return the items by id, with these groups renamed."""
        return {item.id: item for item in regrouped(self.items, groups)}

    def joined_as_in(self, stored: Mapping[str, ItemRecord]) -> dict[str, str]:
        """Return the joined groups of a test-only set: none, if it was stored with the data's own."""
        as_read = all(item.group == stored[item.id].group for item in self.items if item.id in stored)
        return {} if stored and as_read else self.grouping.joined

    def digests(self, items: Iterable[Item]) -> dict[str, tuple[str, ...]]:
        """Return the digests of at least these items' image files, by id."""
        self._digests |= file_digests(item for item in items if item.id not in self._digests)
        return self._digests

    def splits(self, settings: SplitSettings, folds: int | None) -> list[Split]:
        """Return a split for each fold, or the only one."""
        if (settings, folds) not in self._splits:
            self.grouping.require_stated()
            items = regrouped(self.items, self.joins.for_split(pictures=settings.join_pictures))
            made = fold_splits(items, settings, folds) if folds else [split_items(items, settings)]
            fingerprints = item_fingerprints(self.items)
            self._splits[settings, folds] = [replace(split, fingerprints=fingerprints) for split in made]
        return self._splits[settings, folds]


class QuestionSets:
    """Reads each source once."""

    def __init__(self) -> None:
        self._read: dict[tuple[str, int | None], QuestionSet] = {}

    def read(self, source: DataSource) -> QuestionSet:
        key = source.model_dump_json(), source.version
        if key not in self._read:
            self._read[key] = QuestionSet(source)
        return self._read[key]
