"""The items that a folder stores, as a replay needs them: with the digests of their images, and no pixels."""

from collections.abc import Iterable
from dataclasses import dataclass

from evolve.data.images.picture import Picture
from evolve.data.items import Item
from evolve.data.source import DataSource
from evolve.data.v1.pictures import logged_digest
from evolve.errors import InputError
from evolve.evaluation.examples import Pictures
from evolve.records.events import Candidate
from evolve.records.folder import ItemRecord, StudyRecord
from evolve.rules.base import Block
from evolve.rules.registry import parse_block


@dataclass(frozen=True)
class _Unloaded:
    # The digest of the image's file.
    name: str

    def read(self) -> bytes:
        raise InputError(f"A study's folder holds no pixels, so image {self.name} cannot be read.")


def stored_items(records: Iterable[ItemRecord], source: DataSource) -> dict[str, Item]:
    """Return the items by id. `source` says which of their options depend on their position."""
    positional = source.positional
    return {
        r.id: Item(
            r.id,
            r.group,
            r.question,
            r.options,
            r.letters,
            r.answer,
            tuple(map(_Unloaded, r.images)),
            r.metadata,
            positional,
        )
        for r in records
    }


def stored_pictures(record: StudyRecord) -> Pictures:
    """Return the function that gives a stored item's pictures, with their digests in the study."""
    prep = record.image_prep

    async def pictures(item: Item) -> tuple[Picture, ...]:
        return tuple(Picture(logged_digest(ref.name, prep, record.version), b"") for ref in item.images)

    return pictures


def block_of(candidate: Candidate) -> Block:
    return parse_block(candidate.block, f"generation {candidate.generation}")
