"""Reading where and when each frame of a DICOM file was taken."""

from typing import Any

import numpy as np

from evolve.data.images.dicom.display import of_frame
from evolve.data.images.dicom.order import Place

# The fields that tell apart frames in the same position, those that change most slowly first. Each has the
# group that holds it in an enhanced file, and its names.
_FIELDS = (
    ("FrameContentSequence", "StackID"),
    ("FrameContentSequence", "TemporalPositionIndex", "TemporalPositionIdentifier"),
    ("FrameContentSequence", "FrameAcquisitionNumber", "AcquisitionNumber"),
    ("CardiacSynchronizationSequence", "NominalCardiacTriggerDelayTime", "TriggerTime"),
    ("CardiacSynchronizationSequence", "NominalPercentageOfCardiacPhase"),
    ("MREchoSequence", "EffectiveEchoTime", "EchoTime", "EchoNumbers"),
    ("MRDiffusionSequence", "DiffusionBValue"),
    ("MRModifierSequence", "InversionTime"),
    ("MRTimingAndRelatedParametersSequence", "FlipAngle"),
    ("CTXRayDetailsSequence", "KVP"),
    ("CTReconstructionSequence", "ConvolutionKernel"),
    ("FrameContentSequence", "AcquisitionDate", "ContentDate"),
    ("FrameContentSequence", "FrameAcquisitionDateTime", "AcquisitionDateTime", "AcquisitionTime"),
    ("FrameContentSequence", "FrameReferenceTime", "ContentTime"),
    ("ContrastBolusUsageSequence", "ContrastBolusAgentPhase", "ContrastBolusAgent"),
    ("MRImageFrameTypeSequence", "FrameType", "ImageType"),
)


def places(header: Any, frames: int) -> list[Place]:
    """Return the place of each of a file's frames."""
    # Values that were never asked for are still bytes, and a damaged one cannot raise an error.
    others = {int(each.tag): each.value for each in header.values() if each.is_raw and each.length <= 64}
    if header.get("PerFrameFunctionalGroupsSequence"):
        return [_place(header, index, others) for index in range(frames)]
    return [_place(header, 0, others)] * frames


def _place(header: Any, index: int, others: dict[int, bytes]) -> Place:
    number = header.get("InstanceNumber")
    instance = int(number) if isinstance(number, int | float) else None
    fields = tuple(_value(of_frame(header, index, group), names) for group, *names in _FIELDS)
    scout = "LOCALIZER" in (header.get("ImageType") or ())
    position = np.ravel(of_frame(header, index, "PlanePositionSequence").get("ImagePositionPatient"))
    axes = np.ravel(of_frame(header, index, "PlaneOrientationSequence").get("ImageOrientationPatient"))
    if (len(position), len(axes)) != (3, 6):
        return Place(None, None, instance, fields, scout, others)
    normal = np.cross(*axes.astype(float).reshape(2, 3))
    # Whichever way the image faces, depth grows towards the head, the back or the patient's left.
    normal *= np.sign(normal[np.abs(normal).argmax()])
    depth = round(float(normal @ position.astype(float)), 2)
    return Place(tuple(normal), depth, instance, fields, scout, others)


def _value(attributes: Any, names: list[str]) -> tuple[float, str]:
    """Return the first of some attributes that is set, in a form that sorts numbers and texts alike."""
    value = next((found for name in names if (found := attributes.get(name)) not in (None, "")), "")
    return (float(value), "") if isinstance(value, int | float) else (0, str(value))
