"""Replacing each series among an item's images by an even sample of its frames."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from evolve.data.images.dicom.order import FrameOrder
from evolve.data.images.refs import FileImage
from evolve.data.images.series import frames_of, holds_dicom
from evolve.data.items import ImageRef, Item
from evolve.errors import InputError
from evolve.files.notices import collected_notices
from evolve.limits import MAX_IMAGES_PER_ITEM
from evolve.messages import abbreviate

_PLACEHOLDER = re.compile(r"<image ([0-9]{1,4})>")


@dataclass(frozen=True, slots=True)
class _Unusable:
    """A series that cannot be read. Like any bad image, it is reported when it is used."""

    name: str
    message: str

    def read(self) -> bytes:
        raise InputError(self.message)


def with_series(items: list[Item], max_frames: int, order: FrameOrder) -> tuple[list[Item], dict[str, str]]:
    """Return the items with up to `max_frames` frames for each series, and the warnings by kind."""
    refs = dict.fromkeys(ref for item in items for ref in item.images)
    # Reading every embedded image would be slow, so the first one speaks for the rest.
    embedded = next((ref for ref in refs if not isinstance(ref, FileImage)), None)
    all_kinds = embedded is not None and holds_dicom(embedded)
    shown: dict[ImageRef, list[ImageRef]] = {}
    long: list[int] = []
    # The names of the series, by the kind and the words of a notice about them.
    noticed: dict[tuple[str, str], list[str]] = {}
    for ref in (ref for ref in refs if all_kinds or isinstance(ref, FileImage)):
        with collected_notices() as notices:
            try:
                frames = frames_of(ref, order)
            except InputError as error:
                frames = [_Unusable(ref.name, str(error))]
        for each in notices.items():
            noticed.setdefault(each, []).append(ref.written if isinstance(ref, FileImage) else ref.name)
        if frames != [ref]:
            shown[ref] = [frames[index] for index in even_sample(len(frames), max_frames)]
        if len(frames) > max_frames:
            long.append(len(frames))
    warning = (
        f"{len(long):,} of its series have more than {max_frames} frames (up to {max(long, default=0):,}), "
        f"so {max_frames} evenly spaced frames of each are shown. Set the number with --max-frames "
        "(`max_frames` in a study file)."
    )
    expanded = [_expanded(item, shown) if shown.keys() & item.images else item for item in items]
    warnings = {
        kind: f"{len(names):,} of its series {words}: {abbreviate(names)}. "
        "To show other frames, list their files."
        for (kind, words), names in noticed.items()
    }
    return expanded, warnings | {"sampled_frames": warning if long else ""}


def even_sample(total: int, most: int) -> Sequence[int]:
    """Return up to `most` evenly spaced indices, from the first to the last. A single one is the middle."""
    if total <= most:
        return range(total)
    return [round(n * (total - 1) / (most - 1)) for n in range(most)] if most > 1 else [total // 2]


def _expanded(item: Item, shown: dict[ImageRef, list[ImageRef]]) -> Item:
    """Put in the frames, and turn a series' placeholder into those of all its frames."""
    parts = [shown.get(ref, [ref]) for ref in item.images]
    starts = list(accumulate(map(len, parts), initial=1))
    images = tuple(frame for part in parts for frame in part)
    if len(images) > MAX_IMAGES_PER_ITEM:
        raise InputError(
            f"The item {item.id!r} has {len(images):,} frames, over the limit of {MAX_IMAGES_PER_ITEM}. "
            "Lower --max-frames (`max_frames` in a study file)."
        )

    def renumber(match: re.Match[str]) -> str:
        number = int(match[1])
        if number > len(parts):
            # It named no image, and must not come to name a frame.
            return f"<image {number + len(images) - len(parts)}>"
        return " ".join(f"<image {n}>" for n in range(starts[number - 1], starts[number])) or match[0]

    question, *options = (_PLACEHOLDER.sub(renumber, text) for text in (item.question, *item.options))
    return replace(item, question=question, options=tuple(options), images=images)
