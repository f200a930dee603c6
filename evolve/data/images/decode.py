"""Decoding image files to upright 8-bit RGB."""

import struct
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from evolve.data.images.dicom import is_dicom, open_dicom
from evolve.data.images.sizes import padded, scaled_size
from evolve.errors import InputError
from evolve.limits import MAX_IMAGE_PIXELS

# Only plain raster formats are allowed, because some of Pillow's other readers run external programs.
_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "JPEG2000", "PPM")
# TIFF tags, each followed by the value that needs special handling.
_PHOTOMETRIC, _WHITE_IS_ZERO = 262, 0
_PLANAR, _SEPARATE_PLANES = 284, 2
_SAMPLE_FORMAT, _SIGNED = 339, 2
_BITS = 258
# The EXIF tag, and its values that swap width and height.
_ORIENTATION, _SIDEWAYS = 0x0112, (5, 6, 7, 8)
# Pillow keeps only the top byte of 16-bit colour. Told the other byte order, it keeps the bottom one.
_OTHER_ORDER = {"16B": "16L", "16L": "16B", "16N": "16B" if sys.byteorder == "little" else "16L"}
_TOO_LARGE = f"over the limit of {MAX_IMAGE_PIXELS:,} pixels. Scale it down."
# What Pillow raises for a damaged file.
DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, TypeError, IndexError, struct.error)

# Pillow's warning is redundant, because MAX_IMAGE_PIXELS is lower and exceeding it is an error.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def decode(data: bytes, name: str, *, max_side: int, background: str, rough: bool = False) -> Image.Image:
    """Return the image upright, in RGB, on `background`, and scaled down to at most `max_side` pixels.

    With `rough`, a JPEG may be decoded at a fraction of its size, which is faster and less exact.
    """
    with _reading(name):
        image = _open(data, name)
        if rough:
            image.draft(None, (max_side // 2, max_side // 2))
        image = _plain(data, image, background).convert("RGB")
    scale = max_side / max(image.size)
    if scale >= 1:
        return image
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    return image.resize(size, Image.Resampling.LANCZOS, reducing_gap=3)


def decode_for_model(data: bytes, name: str, *, max_side: int, background: str) -> Image.Image:
    """Return the image as `decode` does, but with faster scaling, and at a size that models accept."""
    with _reading(name):
        image = _open(data, name)
        size = scaled_size(image.size, max_side)
        if image.format in ("JPEG", "MPO"):
            # The decoder can halve the size, up to three times, for less than the cost of not doing so.
            image.draft(None, size)
            size = size[::-1] if image.getexif().get(_ORIENTATION) in _SIDEWAYS else size
            image = _plain(data, image, background)
        else:
            image = _plain(data, image, background)
            size = scaled_size(image.size, max_side)
    if image.size != size:
        image = image.resize(size, Image.Resampling.BICUBIC, reducing_gap=2)
    return padded(image if image.mode == "RGB" else image.convert("RGB"), background)


def _plain(data: bytes, image: Image.Image, background: str) -> Image.Image:
    """Return a newly opened image upright and on `background`, in 8-bit grey or RGB."""
    negative = image.format == "TIFF" and image.getexif().get(_PHOTOMETRIC) == _WHITE_IS_ZERO
    low = _low_bytes(data, image)
    stored = _misread_type(image)
    ImageOps.exif_transpose(image, in_place=True)
    if stored:
        image = Image.fromarray(np.asarray(image).view(stored).astype(np.float32))
    image = _eight_bit(image, negative) if low is None else _deep_colour(image, low)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, background), image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("RGB")


def verify(data: bytes, name: str) -> None:
    """Raise InputError if `decode` would. Decoding is skipped if a checksum or an end marker suffices."""
    with _reading(name):
        image = _open(data, name)
        if image.format == "PNG":
            image.verify()
        elif not (image.format == "JPEG" and data.endswith(b"\xff\xd9")):
            image.load()


def varies(data: bytes, name: str) -> bool:
    """Return whether the stored pixel values differ at all, even if a palette or transparency hides it."""
    with _reading(name):
        return bool(np.ptp(np.asarray(_open(data, name), dtype=np.float32), axis=(0, 1)).any())


def _open(data: bytes, name: str) -> Image.Image:
    if is_dicom(data):
        return open_dicom(data, name)
    image = Image.open(BytesIO(data), formats=_FORMATS)
    if image.width * image.height > MAX_IMAGE_PIXELS:
        raise InputError(f"{name}: {image.width} x {image.height} is {_TOO_LARGE}")
    # A camera's MPO file is one photograph with its previews.
    if image.format != "MPO" and (frames := getattr(image, "n_frames", 1)) > 1:
        raise InputError(f"{name}: holds {frames} frames. Save each frame to show as a file of its own.")
    tags = getattr(image, "tag_v2", {})
    # Pillow scrambles these without an error.
    if tags.get(_PLANAR) == _SEPARATE_PLANES and 16 in tags.get(_BITS, ()) and len(image.getbands()) > 1:
        raise InputError(f"{name}: 16-bit colour in separate planes cannot be read. Save it as PNG.")
    return image


def _misread_type(image: Image.Image) -> str | None:
    """Return a grey TIFF's true dtype if Pillow reads it with the wrong sign, and otherwise None."""
    tags = getattr(image, "tag_v2", {})
    signed = _SIGNED in tags.get(_SAMPLE_FORMAT, ())
    if image.mode == "L" and signed:
        return "int8"
    return "uint32" if image.mode == "I" and 32 in tags.get(_BITS, ()) and not signed else None


def _eight_bit(image: Image.Image, negative: bool) -> Image.Image:
    """Stretch a grey image of more than 8 bits over 0 to 255. Pillow would clip it at 255."""
    if not image.mode.startswith(("I", "F")):
        return image
    values = np.array(image, dtype=np.float32)
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    values = np.nan_to_num(values, nan=low, posinf=high, neginf=low)
    grey = np.rint((values - low) * (255 / (high - low or 1))).astype(np.uint8)
    # Pillow inverts a white-is-zero image by itself only up to 8 bits.
    shown = Image.fromarray(255 - grey if negative else grey)
    if (clear := image.info.get("transparency")) is not None:
        shown.putalpha(Image.fromarray(values != clear))
    return shown


def _low_bytes(data: bytes, image: Image.Image) -> Image.Image | None:
    """Return the low bytes that Pillow drops from a 16-bit colour image, or None for other images.

    `image` must not have been loaded yet. The result is upright.
    """
    if image.format not in ("PNG", "TIFF"):
        return None
    args = image.tile[0].args  # type: ignore[attr-defined]
    bands, _, order = (args if isinstance(args, str) else args[0]).partition(";")
    if bands not in ("RGB", "RGBA", "RGBX", "LA") or order not in _OTHER_ORDER:
        return None
    # Grey with alpha has no other order, but its four bytes can be read as four bands.
    layout = "RGBA" if bands == "LA" else f"{bands};{_OTHER_ORDER[order]}"
    low: Any = Image.open(BytesIO(data), formats=_FORMATS)
    low.tile = [
        tile._replace(args=layout if isinstance(args, str) else (layout, *tile.args[1:])) for tile in low.tile
    ]
    upright = ImageOps.exif_transpose(low)
    return (upright.getchannel("G") if bands == "LA" else upright).convert("RGB")


def _deep_colour(high: Image.Image, low: Image.Image) -> Image.Image:
    """Combine the high and low bytes of a 16-bit colour image, and stretch the result over 8 bits.

    Unless the image is all grey, its zero stays at zero, because moving it would change the hues.
    """
    values = np.asarray(high)[..., :3] * np.uint16(256) + np.asarray(low)
    darkest = int(values.min()) if (values == values[..., :1]).all() and np.ptp(values) else 0
    scale = np.float32(255 / (int(values.max()) - darkest or 1))
    shown = Image.fromarray(np.rint((values - darkest) * scale).astype(np.uint8))
    if high.mode == "RGBA":
        shown.putalpha(high.getchannel("A"))
    elif (clear := high.info.get("transparency")) is not None:
        shown.putalpha(Image.fromarray((values != clear).any(axis=2)))
    return shown


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError:
        raise InputError(f"{name}: {_TOO_LARGE}") from None
    except UnidentifiedImageError:
        raise InputError(f"{name}: not an image. Use PNG, JPEG, TIFF, WebP, BMP, GIF or DICOM.") from None
    except DECODING_ERRORS as error:
        raise InputError(f"{name}: the image is damaged ({error}). Copy or export it again.") from None
