"""Reading a DICOM file's header, and decoding one of its frames."""

import struct
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from io import BytesIO
from typing import TYPE_CHECKING, Any, BinaryIO

from evolve.errors import InputError
from evolve.limits import MAX_IMAGE_PIXELS

if TYPE_CHECKING:
    from PIL.Image import Image

# How many of a file's first bytes `is_dicom` needs.
HEAD_BYTES = 132
_INSTALL = "In your clone, run: pip install '.[dicom]'"
# pydicom has no error class of its own for most kinds of damage.
_DAMAGE = (
    *(AttributeError, LookupError, RuntimeError, TypeError, ValueError, ArithmeticError),
    *(EOFError, OSError, StopIteration, struct.error, zlib.error),
)

# pydicom warns of every departure from the standard that it can read past, without naming the file.
warnings.filterwarnings("ignore", module=r"pydicom\.")


def is_dicom(data: bytes) -> bool:
    """Return whether a file has DICOM's marker or, as old files do, starts with a tag of group 2 or 8."""
    return data[128:HEAD_BYTES] == b"DICM" or data[:2] in (b"\x02\x00", b"\x08\x00", b"\x00\x08")


def open_dicom(data: bytes, name: str) -> "Image":
    """Return a single-frame file as an 8-bit image. `name` is used in error messages."""
    return open_frame(_single_frame(data, name), 0, name)


def open_mask(data: bytes, name: str) -> "Image":
    """Return a single-frame file on its stored pixel grid, on which masks and positions are given."""
    stream = _single_frame(data, name)
    with reading(name):
        # Importing `codecs` lets pydicom fall back on them.
        from evolve.data.images.dicom import codecs  # noqa: F401
        from evolve.data.images.dicom.display import as_mask

        return as_mask(_dataset(stream, pixels=True))


def _single_frame(data: bytes, name: str) -> BinaryIO:
    stream = BytesIO(data)
    with reading(name):
        if (frames := frame_count(read_header(stream), name)) > 1:
            raise InputError(
                f"{name}: holds {frames} frames, and one image is needed here. Give its path as an item's "
                "image, with the suffix .dcm, or save each frame to show as a file of its own."
            )
    return stream


def open_frame(stream: BinaryIO, index: int, name: str) -> "Image":
    """Return one frame as an 8-bit image. No other frame is decoded."""
    with reading(name):
        from pydicom import uid
        from pydicom.pixels.utils import pixel_array

        from evolve.data.images.dicom import codecs
        from evolve.data.images.dicom.display import displayed

        header = read_header(stream)
        frame_count(header, name)
        syntax = header.file_meta.TransferSyntaxUID
        if syntax in uid.MPEGTransferSyntaxes:
            raise InputError(f"{name}: holds a video ({syntax.name}). Save its frames as images in a folder.")
        plugin = codecs.PLUGIN if codecs.is_available(syntax) else ""
        # pydicom can seek to a frame, but it checks the length of the data only when it holds all of it.
        seek = frame_count(header, name) > 1 and syntax != uid.DeflatedExplicitVRLittleEndian
        source = stream if seek else _dataset(stream, pixels=True)
        options: dict[str, Any] = {"transfer_syntax_uid": syntax} if seek else {}
        return displayed(pixel_array(source, index=index, decoding_plugin=plugin, **options), header, index)


def read_header(stream: BinaryIO) -> Any:
    """Return everything that comes before a file's pixels. Call it inside `reading`."""
    return _dataset(stream, pixels=False)


def frame_count(header: Any, name: str) -> int:
    """Return the number of frames, or raise InputError if the file holds no image or too large a one."""
    if not (header.get("Rows") and header.get("Columns")):
        kind = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
        what = f" (it is {kind.name})" if kind and kind.name != kind else ""
        raise InputError(f"{name}: this DICOM file holds no image{what}. Name an image file instead.")
    if header.Rows * header.Columns > MAX_IMAGE_PIXELS:
        raise InputError(f"{name}: over the limit of {MAX_IMAGE_PIXELS:,} pixels. Scale it down.")
    return max(1, int(header.get("NumberOfFrames") or 1))


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn a missing extra, and whatever pydicom raises on a bad file, into an InputError."""
    try:
        from pydicom.errors import BytesLengthException, InvalidDicomError
    except ImportError:
        raise InputError(f"{name}: DICOM needs an extra. {_INSTALL}") from None
    try:
        yield
    except InputError:
        raise
    except (InvalidDicomError, BytesLengthException, *_DAMAGE) as error:
        from evolve.data.images.dicom.codecs import PLUGIN

        cause = " ".join(str(error).rpartition(f"{PLUGIN}: ")[2].split()) or "it is cut short"
        lacking = "plugins" in str(error) and not find_spec("imagecodecs")
        fix = _INSTALL if lacking else "Copy it again, or export it uncompressed."
        raise InputError(f"{name}: cannot decode this DICOM file ({cause:.300}). {fix}") from None


def _dataset(stream: BinaryIO, *, pixels: bool) -> Any:
    from pydicom import dcmread, uid

    stream.seek(0)
    file = dcmread(stream, stop_before_pixels=not pixels, force=True)
    if not file.file_meta.get("TransferSyntaxUID"):
        implicit, little = file.original_encoding
        explicit = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
        file.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
    return file
