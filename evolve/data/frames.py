"""A row's images, and the placeholders that stand for them in its text."""

import re
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

from evolve.data.cells import BadCell, Row, as_text, holds_image, is_blank, unpacked
from evolve.data.columns import Columns
from evolve.data.items import ImageRef
from evolve.data.limits import MAX_IMAGES_PER_ITEM
from evolve.data.refs import IMAGE_SUFFIXES, EmbeddedImage, FileImage, find_image

_PLACEHOLDER = re.compile(r"<image[ _]?([0-9]{1,4})>", re.IGNORECASE)
_PATH_KEYS = ("bytes", "path", "image_path", "image", "file_name", "filename", "file", "src", "url")
_BETWEEN_NAMES = re.compile(
    "(?:" + "|".join(f"(?<={re.escape(suffix)})" for suffix in IMAGE_SUFFIXES) + r")\s*[,;|\n]\s*",
    re.IGNORECASE,
)


class ImageFinder:
    """Gives the same reference each time that rows name the same image."""

    def __init__(self, rows: Sequence[Row], columns: Columns, folders: list[Path]) -> None:
        self._columns, self._folders = columns.images, folders
        self._files: dict[str, FileImage] = {}
        # To save space, a row may give the id of the row that holds its image.
        self._by_id = {
            str(row.cells.get(columns.id[0])).strip(): cell
            for row in (rows if columns.id and columns.images else [])
            if holds_image(cell := row.cells.get(columns.images[0]))
        }

    def slots(self, row: Row) -> list[ImageRef | None]:
        """The row's images by the numbers that its text uses; None where a column is empty."""
        found = [slot for key in self._columns for slot in self._slots(row.cells.get(key))]
        if (total := sum(slot is not None for slot in found)) > MAX_IMAGES_PER_ITEM:
            raise BadCell(f"{total:,} images, over the limit of {MAX_IMAGES_PER_ITEM}. Remove some.")
        return found

    def _slots(self, value: Any) -> list[ImageRef | None]:
        value = unpacked(value)
        if is_blank(value):
            return [None]
        if isinstance(value, EmbeddedImage):
            return [value]
        if isinstance(value, list):
            return [slot for inner in value for slot in self._slots(inner)]
        if isinstance(value, dict) and value.keys() & _PATH_KEYS:
            return self._slots(next((value[key] for key in _PATH_KEYS if value.get(key)), None))
        written = as_text(value, "an image's path", exact=True)
        if written in self._by_id:
            return self._slots(self._by_id[written])
        return [self._file(name) for name in _BETWEEN_NAMES.split(written) if name]

    def _file(self, written: str) -> FileImage:
        if written not in self._files:
            self._files[written] = find_image(written, self._folders)
        return self._files[written]


def numbered(texts: list[str], slots: Sequence[ImageRef | None]) -> list[str]:
    """`texts` with each placeholder as `<image N>`, N counting only the images that are there."""
    there = [slot for slot, image in enumerate(slots, 1) if image is not None]
    if not there:
        return texts
    if not any(map(_PLACEHOLDER.search, texts)):
        if sum(text.count("<image>") for text in texts) != len(there):
            return texts
        numbers = count(1)
        return [re.sub("<image>", lambda _: f"<image {next(numbers)}>", text) for text in texts]

    def renumber(found: re.Match[str]) -> str:
        slot = int(found[1])
        if slot in there:
            return f"<image {there.index(slot) + 1}>"
        if 0 < slot < there[-1]:
            raise BadCell(f"the text names {found[0]}, but that image is empty. Add it, or mend the text.")
        return found[0]

    return [_PLACEHOLDER.sub(renumber, text) for text in texts]
