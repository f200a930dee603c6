"""Questions that come from a program and not from a file: their items, and their pictures."""

import asyncio
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from hashlib import sha256
from io import BytesIO
from pathlib import Path
from threading import Lock
from typing import Any

from cachetools import LRUCache
from PIL import Image, ImageOps

from evolve.data.formats.rows import BadCell, Row, as_text, column_key
from evolve.data.images.decode import DECODING_ERRORS, verify
from evolve.data.images.picture import Picture
from evolve.data.images.prepare import ImagePrep, picture_digest, prepared
from evolve.data.images.refs import EmbeddedImage, FileImage
from evolve.data.items import ImageRef, Item
from evolve.data.mapping.choices import written_options
from evolve.data.mapping.conventions import Conventions
from evolve.data.mapping.frames import renumber_placeholders
from evolve.data.mapping.labels import Labelling
from evolve.data.mapping.series import with_series
from evolve.data.source import DataSource
from evolve.errors import InputError
from evolve.limits import MAX_IMAGES_PER_ITEM

GivenImage = Image.Image | bytes | str | os.PathLike[str]
GivenImages = GivenImage | Iterable[GivenImage]
# The options in order, or by their letters.
GivenOptions = Iterable[str] | Mapping[str, str]

_KEPT_BYTES = 16 * 2**20
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
# Pillow reads a file's pixels when they are first needed, which two threads must not do at once.
_loading = Lock()


class QuestionLoader:
    """Reads questions as the rows of `source` are read, and prepares their images without using the disk."""

    def __init__(self, source: DataSource, prep: ImagePrep, columns: Sequence[str]) -> None:
        self._source, self._prep, self._columns = source, prep, columns
        # Each entry also counts for the objects around its bytes.
        self._kept: LRUCache[str, Picture] = LRUCache(_KEPT_BYTES, lambda picture: len(picture.data) + 1000)
        self._lock = Lock()

    def read(
        self, question: str, options: GivenOptions, images: GivenImages, metadata: Mapping[str, Any] | None
    ) -> tuple[Item, tuple[Picture, ...]]:
        """Return a question's item and pictures, or raise InputError. Any thread may call it."""
        conventions, refs = Conventions(), _references(images)
        try:
            choices = self._options(options)
            if not (text := conventions.remove_list(as_text(question, "the question"), choices)):
                raise BadCell("the question is empty. Give its text.")
            text, *texts = renumber_placeholders([text, *choices.values()], refs, 1)
            shown = self._metadata(metadata or {})
        except BadCell as error:
            raise InputError(f"The question cannot be asked: {error}") from None
        # An exported example's group is empty, and it would not be shown to a question of that group.
        item = Item("question", "\0", text, tuple(texts), "".join(choices), "", tuple(refs), shown)
        item = replace(item, positional=self._source.positional)
        [item], _ = with_series([item], self._source.max_frames, conventions.frame_order)
        return item, tuple(map(self._picture, item.images))

    async def pictures(self, item: Item) -> tuple[Picture, ...]:
        """Return the pictures of an item from a question set."""
        return await asyncio.to_thread(lambda: tuple(map(self._picture, item.images)))

    def _options(self, options: GivenOptions) -> dict[str, str]:
        if isinstance(options, str | bytes) or not isinstance(options, Iterable):
            raise BadCell(f'the options are {options!r:.60}. Give a list, such as ["yes", "no"].')
        keyed = isinstance(options, Mapping)
        cell = {str(k): v for k, v in options.items()} if isinstance(options, Mapping) else list(options)
        if not (written := written_options(Row("", {"options": cell}), ["options"])):
            raise BadCell("it has no options. Give a list of 2 to 26.")
        return Labelling.of([written], self._source).settle(written, "", keyed=keyed).texts

    def _metadata(self, metadata: Mapping[str, Any]) -> dict[str, str]:
        given = {column_key(name): value for name, value in metadata.items()}
        if missing := [column for column in self._columns if column_key(column) not in given]:
            raise BadCell(
                f"the strategy shows the model each question's {missing[0]!r}. Give it under `metadata`, "
                "as empty text where it is not known."
            )
        values = {key: given[key] for key in map(column_key, self._columns) if given[key] is not None}
        return {key: as_text(str(value), f"the metadata {key}") for key, value in values.items()}

    def _picture(self, ref: ImageRef) -> Picture:
        stored = ref.read()
        digest = picture_digest(sha256(stored).hexdigest(), self._prep)
        with self._lock:
            if kept := self._kept.get(digest):
                return kept
        verify(stored, ref.name)
        picture = prepared(stored, digest, ref.name, self._prep)
        if len(picture.data) < _KEPT_BYTES // 2:
            with self._lock:
                self._kept[digest] = picture
        return picture


def _references(images: GivenImages) -> list[ImageRef]:
    alone = isinstance(images, str | bytes | bytearray | memoryview) or not isinstance(images, Iterable)
    given = [images] if alone or hasattr(images, "shape") else list(images)  # type: ignore[arg-type]
    if len(given) > MAX_IMAGES_PER_ITEM:
        raise InputError(f"{len(given):,} images are over the limit of {MAX_IMAGES_PER_ITEM}. Remove some.")
    return [_reference(image, f"image {number}") for number, image in enumerate(given, start=1)]


def _reference(image: object, name: str) -> ImageRef:
    if isinstance(image, str | os.PathLike):
        path = os.fspath(image)
        return FileImage(path if "://" in path else str(Path(path).absolute()), path)
    if not isinstance(image, Image.Image | bytes | bytearray | memoryview):
        raise InputError(
            f"{name} is of the type {type(image).__name__}. Give a PIL image, a file's bytes, or a path."
        )
    data = _lossless(image, name) if isinstance(image, Image.Image) else bytes(image)
    return EmbeddedImage(name, lambda: data)


def _lossless(image: Image.Image, name: str) -> bytes:
    """Return a file that holds exactly the image's pixels, upright."""
    file = BytesIO()
    try:
        with _loading:
            upright = ImageOps.exif_transpose(image)
        upright.save(file, "PNG" if upright.mode in _PNG_MODES else "TIFF")
    except DECODING_ERRORS as error:
        raise InputError(
            f"{name} cannot be read ({error}). Give an open image, such as one in RGB."
        ) from None
    return file.getvalue()
