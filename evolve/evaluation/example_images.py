"""The pixels of a strategy's worked examples, which the files that get shared do not hold by default."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from evolve.data.images import cache
from evolve.data.images.prepare import ImageStore, picture_digest
from evolve.data.reader import read_set
from evolve.errors import InputError
from evolve.evaluation.examples import stored_examples
from evolve.records.plan import enclosing_studies
from evolve.rules.base import Block
from evolve.rules.pipeline import Pipeline
from evolve.rules.pipeline.fitted import ExampleImage


def cache_example_images(strategy: str | Path | Block, block: Block) -> None:
    """Prepare the examples' images from the data of the study whose folder holds the strategy's file.

    They are then in the cache of prepared images, where `load_examples` finds them by their digests.
    """
    images = (image for example in stored_examples(block) for image in example.images)
    lacking = {image.digest for image in images if not image.data and cache.load(image.digest) is None}
    for study in enclosing_studies(strategy) if lacking and not isinstance(strategy, Block) else ():
        record = study.record()
        store, prep = ImageStore(record.image_prep), record.image_prep
        ids = {
            item.id
            for item in study.items().values()
            if lacking.intersection(picture_digest(digest, prep) for digest in item.images)
        }
        # If the study's data is gone, the data that is scored may still hold these items.
        with suppress(InputError):
            items = read_set(record.data_source.resolved(study.path), "choices").items if ids else []
            lacking -= {store.picture(ref).digest for item in items if item.id in ids for ref in item.images}


def without_pixels(block: Block) -> tuple[Block, dict[str, str]]:
    """Return a strategy without its embedded images, and the cache's key for each, by its digest."""
    keys: dict[str, str] = {}

    def moved(image: ExampleImage) -> ExampleImage:
        if image.data:
            data = b64decode(image.data)
            keys[image.digest] = sha256(data).hexdigest()
            cache.save(keys[image.digest], data)
        return image.model_copy(update={"data": ""})

    return _with_images(block, moved), keys


def with_pixels(block: Block, keys: Mapping[str, str]) -> Block:
    """Undo `without_pixels`, as far as the cache still has the images."""

    def restored(image: ExampleImage) -> ExampleImage:
        key = keys.get(image.digest, "")
        data = cache.load(key) if key.isalnum() else None
        return image.model_copy(update={"data": b64encode(data).decode()}) if data else image

    return _with_images(block, restored)


def _with_images(block: Block, change: Callable[[ExampleImage], ExampleImage]) -> Block:
    if not (isinstance(block, Pipeline) and block.fitted):
        return block
    examples = tuple(
        e.model_copy(update={"images": tuple(map(change, e.images))}) for e in block.fitted.examples
    )
    return block.model_copy(update={"fitted": block.fitted.model_copy(update={"examples": examples})})
