"""Showing a DICOM frame as a viewer first does: rescaled, and through the file's own window or palette."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut, apply_voi

from evolve.limits import MAX_IMAGE_PIXELS

_Values = NDArray[np.float64]
# pydicom converts these to RGB.
_COLOUR = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")


def displayed(stored: NDArray[Any], header: Any, index: int) -> Image.Image:
    """Return the 8-bit image, with square pixels, for the `stored` values of the frame at `index`."""
    kind = header.PhotometricInterpretation
    if kind == "PALETTE COLOR":
        brightness = _palette(stored, header)
    elif kind in _COLOUR:
        brightness = stored / (2**header.BitsStored - 1)
    elif kind.startswith("MONOCHROME"):
        brightness = _grey(stored, header, index)
        if header.get("PixelPresentation") in ("COLOR", "MIXED") and _has_palette(header):
            # A supplemental palette colours the values from its first entry upwards (PS3.3 C.8.16.2.1.1.1).
            coloured = stored >= header.RedPaletteColorLookupTableDescriptor[1]
            brightness = np.where(coloured[..., None], _palette(stored, header), brightness[..., None])
    else:
        raise ValueError(f"the colour space {kind} is not supported")
    return _with_square_pixels(_image(np.clip(brightness, 0, 1)), header, index)


def of_frame(header: Any, index: int, group: str) -> Any:
    """Return the attributes of a functional `group` for one frame: its own, the shared, or the file's."""
    own = header.get("PerFrameFunctionalGroupsSequence") or []
    for groups in (
        *([own[index]] if index < len(own) else []),
        *(header.get("SharedFunctionalGroupsSequence") or []),
    ):
        if groups.get(group):
            return groups.get(group)[0]
    return header


def _image(brightness: _Values) -> Image.Image:
    return Image.fromarray(np.rint(255 * brightness).astype(np.uint8))


def _grey(stored: NDArray[Any], header: Any, index: int) -> _Values:
    """Return each pixel's brightness, from 0 to 1. Padding is black, and does not count in a stretch."""
    rescale = of_frame(header, index, "PixelValueTransformationSequence")
    window = of_frame(header, index, "FrameVOILUTSequence")
    if rescale.get("ModalityLUTSequence"):
        table = rescale.ModalityLUTSequence[0]
        values = _looked_up(stored, table.LUTDescriptor, table.LUTData, header)
    else:
        slope, intercept = (
            float(rescale.get("RescaleSlope") or 1),
            float(rescale.get("RescaleIntercept") or 0),
        )
        values = stored.astype(np.float64) * slope + intercept
    blank = ~np.isfinite(values) | _padding(stored, header)
    if window.get("WindowCenter") is not None and window.get("WindowWidth"):
        grey = _windowed(values, window)
    elif window.get("VOILUTSequence"):
        table = window.VOILUTSequence[0]
        grey = _looked_up(values, table.LUTDescriptor, table.LUTData, header) / (
            2 ** table.LUTDescriptor[2] - 1
        )
    elif (shown := values[~blank]).size and np.ptp(shown):
        grey = (values - shown.min()) / np.ptp(shown)
    elif blank.any():
        # This is a mask that calls its background padding.
        grey = np.ones(values.shape)
    else:
        # A flat image has no range to stretch, so its value is placed in the range of its bits.
        grey = stored / (2 ** header.get("BitsStored", 1) - 1) + header.get("PixelRepresentation", 0) / 2
    # A file that is both MONOCHROME1 and INVERSE states the same inversion twice.
    inverted = (
        header.PhotometricInterpretation == "MONOCHROME1" or header.get("PresentationLUTShape") == "INVERSE"
    )
    return np.where(blank, 0.0, 1 - grey if inverted else grey)


def _padding(stored: NDArray[Any], header: Any) -> NDArray[np.bool_]:
    """Return which pixels lie outside the scanned field."""
    ends = [header.get(key) for key in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    # Writers often store a negative padding value as unsigned.
    signed = stored.dtype.kind == "i"
    ends = [end - 2**16 if signed and end >= 2**15 else end for end in ends if isinstance(end, int)]
    return (stored >= min(ends)) & (stored <= max(ends)) if ends else np.zeros(stored.shape, bool)


def _windowed(values: NDArray[np.float64], file: Any) -> NDArray[np.float64]:
    """Apply the file's first window, using whichever function of DICOM PS3.3 C.11.2 it names."""
    centre, width = (float(np.ravel(value)[0]) for value in (file.WindowCenter, file.WindowWidth))
    function = file.get("VOILUTFunction")
    if function == "SIGMOID":
        return 0.5 + np.tanh(2 * (values - centre) / width) / 2
    if function == "LINEAR_EXACT":
        return 0.5 + (values - centre) / width
    return 0.5 + (values - centre + 0.5) / max(width - 1, 1e-9)


def _has_palette(header: Any) -> bool:
    return "RedPaletteColorLookupTableData" in header


def _palette(stored: NDArray[Any], header: Any) -> _Values:
    """Return each pixel's red, green and blue, from 0 to 1."""
    if not _has_palette(header):
        # The palette is stored in segments.
        colours = apply_color_lut(stored, header)[..., :3]
        return np.asarray(colours / np.iinfo(colours.dtype).max)
    descriptor = header.RedPaletteColorLookupTableDescriptor
    tables = [header.get(f"{colour}PaletteColorLookupTableData") for colour in ("Red", "Green", "Blue")]
    # Many files keep 8-bit colours in 16-bit entries, whatever their descriptor says.
    deep = any(_entries(descriptor, table, header).max() > 255 for table in tables)
    channels = [_looked_up(stored, descriptor, table, header) for table in tables]
    return np.stack(channels, axis=-1) / (65535 if deep else 255)


def _looked_up(values: NDArray[Any], descriptor: Any, table: Any, header: Any) -> _Values:
    """Apply a lookup table. Values beyond either of its ends take the entry at that end."""
    entries = _entries(descriptor, table, header)
    places = np.clip(np.nan_to_num(values.astype(np.float64)) - descriptor[1], 0, len(entries) - 1)
    return np.asarray(entries[places.astype(np.intp)], np.float64)


def _entries(descriptor: Any, table: Any, header: Any) -> NDArray[Any]:
    """Return a lookup table's entries. It is stored as 16-bit words, each with one entry or two."""
    order = "<" if header.file_meta.TransferSyntaxUID.is_little_endian else ">"
    words = (np.frombuffer(table, f"{order}u2") if isinstance(table, bytes) else np.ravel(table)).astype(
        "<u2"
    )
    count = descriptor[0] % 2**16 or 2**16
    return (words.view(np.uint8) if len(words) == (count + 1) // 2 < count else words)[:count]


def _with_square_pixels(image: Image.Image, header: Any, index: int) -> Image.Image:
    """Stretch the image along the side on which its pixels are longer."""
    spacing = of_frame(header, index, "PixelMeasuresSequence").get("PixelSpacing")
    sides = np.ravel(spacing or header.get("ImagerPixelSpacing") or header.get("PixelAspectRatio") or ())
    if len(sides) != 2 or sides.dtype.kind not in "fi" or not (sides > 0).all():
        return image
    tall = float(sides[0] / sides[1])
    size = round(image.width * max(1, 1 / tall)), round(image.height * max(1, tall))
    if size[0] * size[1] > MAX_IMAGE_PIXELS:
        raise ValueError(f"with square pixels it is over the limit of {MAX_IMAGE_PIXELS:,} pixels")
    return image if abs(tall - 1) < 0.01 else image.resize(size, Image.Resampling.LANCZOS)


def as_mask(file: Any) -> Image.Image:
    """Return a single-frame file as a mask: unlike in `displayed`, at its stored size, and black if flat."""
    return _image(_mask_brightness(file))


def _mask_brightness(file: Any) -> _Values:
    stored, kind = file.pixel_array, file.PhotometricInterpretation
    if kind == "PALETTE COLOR":
        colours = apply_color_lut(stored, file)
        return np.asarray(colours / np.iinfo(colours.dtype).max)
    if not kind.startswith("MONOCHROME"):
        return np.asarray(stored / (2**file.BitsStored - 1))
    values = apply_modality_lut(stored, file)
    if file.get("WindowCenter") is not None and file.get("WindowWidth"):
        grey = _windowed(values.astype(np.float64), file)
    elif file.get("VOILUTSequence"):
        grey = apply_voi(values.astype(np.int64), file) / (2 ** file.VOILUTSequence[0].LUTDescriptor[2] - 1)
    else:
        values = values.astype(np.float64)
        grey = (values - values.min()) / (np.ptp(values) or 1)
    grey = np.clip(grey, 0, 1)
    return np.asarray(1 - grey if kind == "MONOCHROME1" else grey)
