"""Reading and splitting question sets. The studies of a grid share one reader, so each is done once."""

from collections.abc import Iterable

from evolve.data.images.prepare import file_digests
from evolve.data.items import Item
from evolve.data.reader import read_and_warn
from evolve.data.source import DataSource
from evolve.data.split.folds import fold_splits
from evolve.data.split.make import SplitSettings, split_items
from evolve.data.split.manifest import Split


class QuestionSet:
    """The items of one source, with the digests and splits that have been asked for so far."""

    def __init__(self, source: DataSource) -> None:
        loaded = read_and_warn(source, "choices")
        self.items, self.left_out = loaded.items, loaded.left_out
        self.by_id = {item.id: item for item in self.items}
        self._digests: dict[str, tuple[str, ...]] = {}
        self._splits: dict[tuple[SplitSettings, int | None], list[Split]] = {}

    def digests(self, items: Iterable[Item]) -> dict[str, tuple[str, ...]]:
        """Return the digests of at least these items' image files, by id."""
        self._digests |= file_digests(item for item in items if item.id not in self._digests)
        return self._digests

    def splits(self, settings: SplitSettings, folds: int | None) -> list[Split]:
        """Return a split for each fold, or the only one."""
        if (settings, folds) not in self._splits:
            made = fold_splits(self.items, settings, folds) if folds else [split_items(self.items, settings)]
            self._splits[settings, folds] = made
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
