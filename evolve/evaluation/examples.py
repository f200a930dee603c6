"""Turning the worked examples that a strategy stores into questions with pictures."""

import binascii
from base64 import b64decode
from collections.abc import Awaitable, Callable, Mapping, Sequence
from hashlib import sha256
from textwrap import shorten

from evolve.data.images import cache
from evolve.data.images.changes import ImageChanged
from evolve.data.images.picture import Picture, mime_of
from evolve.data.images.prepare import ImagePrep, checked_digest, picture_digest, survey
from evolve.data.items import LETTERS, Item
from evolve.data.options import movable
from evolve.data.split.joins import Joins
from evolve.errors import InputError
from evolve.rules.base import Block, Example, Question
from evolve.rules.pipeline import Pipeline
from evolve.rules.pipeline.fitted import StoredExample

Pictures = Callable[[Item], Awaitable[tuple[Picture, ...]]]


def stored_examples(block: Block) -> tuple[StoredExample, ...]:
    return block.fitted.examples if isinstance(block, Pipeline) and block.fitted else ()


def shows_examples(block: Block) -> bool:
    return isinstance(block, Pipeline) and block.most_examples > 0


def joined_for(block: Block, items: Sequence[Item], patients: Mapping[str, str]) -> dict[str, str]:
    """Return the groups' new names, with which no item's example is a copy of it or has one of its pictures.

    An example never comes from the item's own group. Where pictures are reused throughout a set, only copies
    are joined, since no example could be shown otherwise.
    """
    if not shows_examples(block):
        return dict(patients)
    joins = Joins(items, patients)
    return joins.groups(pictures=not joins.leaves_too_few(pictures=True))


def with_example_ids(block: Block, items: Sequence[Item], prep: ImagePrep) -> Block:
    """Return the strategy with the id and group of each example that lacks them and is among the items."""
    if not (isinstance(block, Pipeline) and block.fitted and block.fitted.examples):
        return block
    examples = []
    for example in block.fitted.examples:
        item = None if example.id else _item_of(example, items, block.fitted.images or prep)
        examples.append(example.model_copy(update={"id": item.id, "group": item.group}) if item else example)
    return block.model_copy(update={"fitted": block.fitted.model_copy(update={"examples": tuple(examples)})})


def _item_of(example: StoredExample, items: Sequence[Item], prep: ImagePrep) -> Item | None:
    """Return the first item with an example's question, options and image files."""
    alike = [
        i for i in items if (i.question, sorted(i.options)) == (example.question, sorted(example.options))
    ]
    files, _ = survey(alike, checked_digest)
    digests = {ref: picture_digest(digest, prep) for ref, digest in files.items()}
    wanted = [image.digest for image in example.images]
    return next((item for item in alike if [digests.get(ref) for ref in item.images] == wanted), None)


def _name(example: StoredExample) -> str:
    return repr(example.id or shorten(example.question, 60))


async def load_examples(block: Block, items: Mapping[str, Item], pictures: Pictures) -> list[Example]:
    """Return a strategy's examples. Images that it does not embed are taken from `items`, by id."""
    examples, fitted = [], block.fitted if isinstance(block, Pipeline) else None
    for stored in stored_examples(block):
        item = items.get(stored.id)
        item = item if item and item.question == stored.question else None
        if all(image.data for image in stored.images):
            shown = tuple(_embedded(stored, image.data) for image in stored.images)
            shown = await _same_in_data(shown, item, pictures) if item else shown
        else:
            shown = await _from_data(stored, items, pictures, fitted.images if fitted else None)
        places = movable(stored.options, item.positional if item else None)
        question = Question(stored.question, stored.options, shown, stored.metadata, places)
        # The data may be grouped in another way than in the study. An item must still not be its own example.
        group = item.group if item else stored.group
        examples.append(Example(question, LETTERS.index(stored.answer), group, stored.id))
    return examples


async def _same_in_data(embedded: tuple[Picture, ...], item: Item, pictures: Pictures) -> tuple[Picture, ...]:
    """Return the item's own pictures if they have the embedded bytes, and otherwise the embedded ones.

    Their digests give the calls the keys that they had in the study, and so the same sampled chains.
    """
    try:
        own = await pictures(item)
    except ImageChanged:
        raise
    except InputError:
        return embedded
    return own if [picture.data for picture in own] == [picture.data for picture in embedded] else embedded


def _embedded(example: StoredExample, text: str) -> Picture:
    from evolve.data.images.decode import verify

    try:
        data = b64decode(text, validate=True)
    except (binascii.Error, ValueError):
        raise InputError(
            f"An image of the strategy's example {_name(example)} is not valid base64. Export it again."
        ) from None
    verify(data, f"an image of the strategy's example {_name(example)}")
    # The digest comes from the bytes, so that an edited image cannot be answered from the log.
    digest = sha256(b"embedded/1 " + data).hexdigest()
    return Picture(digest, data, mime_of(data))


async def _from_data(
    example: StoredExample, items: Mapping[str, Item], pictures: Pictures, prep: ImagePrep | None
) -> tuple[Picture, ...]:
    """Return an example's pictures from its item, or else from the cache of prepared images."""
    wanted, item = [image.digest for image in example.images], items.get(example.id)
    found = await pictures(item) if item else ()
    if [picture.digest for picture in found] == wanted:
        return found
    if item:
        raise InputError(
            f"The images of item {_name(example)} are not those of the strategy's example. Use the study's "
            "data and image settings, or a file that `evolve report STUDY --images` wrote."
        )
    cached = [(digest, cache.load(digest)) for digest in wanted if digest.isalnum()]
    if all(data for _, data in cached) and len(cached) == len(wanted):
        made = f"image/{prep.format}" if prep else None
        return tuple(
            Picture(digest, data, mime_of(data), transform_mime=made) for digest, data in cached if data
        )
    raise InputError(
        f"The strategy shows item {_name(example)} as an example, and the data lacks it. Give the "
        "strategy's file in its study's folder, with that study's data in place, or use a file that holds "
        "its examples' images, as `evolve report STUDY --images` writes it."
    )
