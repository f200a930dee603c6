"""The digests of pictures in a stored call log. Format version 1 sent other pixels, under other digests."""

from evolve.data.images.prepare import ImagePrep, picture_digest


def logged_digest(file_digest: str, prep: ImagePrep, version: int) -> str:
    """Return the digest that a file's picture has in a folder of this format version."""
    if version == 1:
        return picture_digest(file_digest, prep, "picture/1")
    return picture_digest(file_digest, prep)
