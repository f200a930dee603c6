"""The readings that a search over pipelines may try."""

from typing import Literal

from pydantic import Field

from evolve.config.schema import Settings


class Space(Settings):
    """Limits on the readings that proposers may write. They do not apply to the start."""

    scores: tuple[str, ...] | None = Field(None, min_length=1)
    """The values of `score` to try. Left out: all of them."""
    frames: tuple[str, ...] | None = Field(None, min_length=1)
    """The values of `frames` to try. Left out: all but `each` and `reversed`."""
    transforms: tuple[Literal["max_side", "zoom", "numbered"], ...] = ("max_side", "zoom", "numbered")
    """The image transforms to try. Each makes the model encode the images again."""
    think_tokens: int = Field(2048, ge=0, le=16384)
    """The most tokens that a reading may think for. The search takes less if the model's chains are short.
    0 turns thinking off."""
    think_samples: int = Field(5, ge=1, le=8)
    """The most chains of thought in a reading."""
    examples: int = Field(0, ge=0, le=4)
    """The most worked examples in a reading. 0 tries none."""
    models: tuple[str, ...] | None = Field(None, min_length=1)
    """The models to try: `answerer`, and names under `models`. Left out: all of them."""
    wording: bool = True
    """Whether the mutator also changes the wording."""
