"""Finding the frames of a multi-frame DICOM file or of a folder of slices. Only headers are read."""

import os
import re
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from evolve.data.images.dicom.files import HEAD_BYTES, frame_count, is_dicom, open_frame, read_header, reading
from evolve.data.images.dicom.order import FrameOrder, anatomical_order
from evolve.data.images.refs import IMAGE_SUFFIXES, FileImage
from evolve.data.items import ImageRef
from evolve.errors import InputError
from evolve.limits import MAX_SERIES_FRAMES
from evolve.messages import abbreviate

_RASTER = tuple(suffix for suffix in IMAGE_SUFFIXES if suffix != ".dcm")
_TOO_MANY = f"over the limit of {MAX_SERIES_FRAMES:,} frames for one series. Keep the part to show."


@dataclass(frozen=True, slots=True)
class Frame:
    """One frame of a multi-frame DICOM file."""

    file: ImageRef
    index: int

    @property
    def name(self) -> str:
        return f"{self.file.name}, frame {self.index + 1}"

    def read(self) -> bytes:
        """Return the displayed frame as Netpbm, which is uncompressed, so only pixels set its digest."""
        with reading(self.name), _open(self.file) as stream:
            image = open_frame(stream, self.index, self.name)
        buffer = BytesIO()
        image.save(buffer, "PPM")
        return buffer.getvalue()


def frames_of(ref: ImageRef, order: FrameOrder = anatomical_order) -> list[ImageRef]:
    """Return all the frames that `ref` stands for, in order. An ordinary image stands for itself."""
    if isinstance(ref, FileImage) and ref.name.lower().endswith(_RASTER):
        return [ref]
    # Unlike Path.is_dir, this answers False for a name that is too long.
    if isinstance(ref, FileImage) and os.path.isdir(ref.name):  # noqa: PTH112
        return _folder_frames(ref, order)
    return (holds_dicom(ref) and _dicom_frames([ref], ref.name, order)) or [ref]


def holds_dicom(ref: ImageRef) -> bool:
    """Return whether an image is a DICOM file. One that cannot be read is reported when it is used."""
    if isinstance(ref, FileImage) and not os.path.isfile(ref.name):  # noqa: PTH113
        return False
    try:
        with _open(ref) as stream:
            return is_dicom(stream.read(HEAD_BYTES))
    except (OSError, InputError):
        return False


def _open(ref: ImageRef) -> BinaryIO:
    return Path(ref.name).open("rb") if isinstance(ref, FileImage) else BytesIO(ref.read())


def _folder_frames(folder: FileImage, order: FrameOrder) -> list[ImageRef]:
    """Return a folder's DICOM frames or, if it has none, its other images in the order of their names."""
    try:
        entries = [entry for entry in os.scandir(folder.name) if not entry.name.startswith(".")]
    except OSError as error:
        raise InputError(f"{folder.name}: {error.strerror}. Check the folder's permissions.") from None
    if len(entries) > MAX_SERIES_FRAMES:
        raise InputError(f"{folder.name}: {_TOO_MANY}")
    entries.sort(key=lambda entry: (_natural(entry.name), entry.name))
    written = folder.written.rstrip("/")
    files = [FileImage(entry.path, f"{written}/{entry.name}") for entry in entries if not entry.is_dir()]
    rasters: list[ImageRef] = [file for file in files if file.name.lower().endswith(_RASTER)]
    slices: list[ImageRef] = []
    for file in files:
        if not file.name.lower().endswith(_RASTER) and holds_dicom(file):
            slices.append(file)
        elif file.name.lower().endswith(".dcm"):
            raise InputError(f"{file.name}: cannot be read as DICOM. Copy it again, or remove it.")
    if frames := _dicom_frames(slices, folder.name, order) or rasters:
        return frames
    inner = abbreviate(entry.name for entry in entries if entry.is_dir())
    advice = f"Name one of the folders in it: {inner}." if inner else "Correct the path."
    raise InputError(f"{folder.name}: this folder holds no images. {advice}")


def _natural(name: str) -> list[str | int]:
    """Return a sort key that puts `2.png` before `10.png`."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split("([0-9]+)", name.casefold()))]


def _dicom_frames(files: list[ImageRef], name: str, order: FrameOrder) -> list[ImageRef]:
    """Return the frames of one series' files. Files of other kinds, such as DICOMDIR, are passed over."""
    frames: list[ImageRef] = []
    found = []
    # The first file of each series, by its UID.
    series: dict[str | None, str] = {}
    for file in files:
        with reading(file.name), _open(file) as stream:
            from evolve.data.images.dicom.places import places

            header = read_header(stream)
            kind = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
            # An image file that has no size is damaged, and `frame_count` refuses it.
            if "Rows" not in header and kind and "Image" not in kind.name:
                continue
            count = frame_count(header, file.name)
            if len(frames) + count > MAX_SERIES_FRAMES:
                raise InputError(f"{name}: {_TOO_MANY}")
            if count == len(files) == 1:
                return [file]
            frames += [file] if count == 1 else [Frame(file, index) for index in range(count)]
            found += places(header, count)
            series.setdefault(header.get("SeriesInstanceUID"), Path(file.name).name)
    if len(series) > 1:
        raise InputError(
            f"{name}: holds {len(series):,} series (those of {abbreviate(series.values())}). "
            "Put each in a folder of its own, or list the files to show."
        )
    return [frames[index] for index in order(found)] if frames else []
