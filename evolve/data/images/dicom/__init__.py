"""DICOM files: decoding a frame, displaying it, and putting slices in order."""

from evolve.data.images.dicom.files import is_dicom, open_dicom, open_mask

__all__ = ["is_dicom", "open_dicom", "open_mask"]
