"""Options that several commands have."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from evolve.cli.app import given
from evolve.errors import InputError

DataArgument = Annotated[str, Argument(metavar="DATA", help="A data file, a folder or a hub id.")]
StudyArgument = Annotated[Path, Argument(metavar="STUDY", help="The study file.")]
Revision = Annotated[str | None, Option(metavar="REV", help="The revision of the model's weights.")]
Concurrency = Annotated[
    int | None, Option(metavar="N", help="The most requests to send at once. Default: adaptive.")
]
MaxCalls = Annotated[
    int | None, Option(metavar="N", help="Stop after N new calls to one model. The same command resumes.")
]
MaxSide = Annotated[int | None, Option(metavar="PX", help="Scale images down to this longest side.")]
JpegQuality = Annotated[int | None, Option(metavar="N", help="The JPEG quality of the images that are sent.")]
Lossless = Annotated[bool, Option("--lossless", help="Send images as PNG, without JPEG's loss of detail.")]


def image_settings(max_side: int | None, jpeg_quality: int | None, lossless: bool) -> dict[str, Any]:
    """Return the image settings that the options give."""
    if lossless and jpeg_quality is not None:
        raise InputError("--lossless sends PNG, which has no --jpeg-quality. Give one of the two.")
    return given(max_side=max_side, quality=jpeg_quality, format="png" if lossless else None)
