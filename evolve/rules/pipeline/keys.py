"""The keys of a reading. Which of them apply depends on its kind, which `reading.py` checks."""

from typing import Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, field_validator, model_serializer

from evolve.config.schema import Settings
from evolve.rules.base import Wording

Frames = Literal["all", "each", "named", "reversed", "montage", "described", "none"]
MAX_EXAMPLES = 4
MIN_THINK_TOKENS = 8


class Sparse(Settings):
    """Settings that are stored without the keys that have their defaults, apart from the first."""

    @model_serializer(mode="wrap")
    def _without_defaults(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        fields = type(self).model_fields
        first = next(iter(fields))
        return {k: v for k, v in dump(self).items() if k == first or getattr(self, k) != fields[k].default}


class Thinking(Sparse):
    """The model writes first. A second call scores the options, except with `score: reasoned`."""

    tokens: int = Field(200, ge=MIN_THINK_TOKENS, le=16384)
    """The most tokens that the model may write."""
    samples: int = Field(1, ge=1, le=8)
    """The most chains of thought to draw. One chain is greedy; several are sampled."""
    instructions: Wording | None = None
    """What the model is asked to write. Left out: the strategy's `think_instructions`."""


class ReadingKeys(Sparse):
    """The settings of one way of asking."""

    score: str = "letters"
    views: int = Field(1, ge=1, le=8)
    """For `letters`: how many rotations of the options are shown and averaged."""
    length: Literal["sum", "per_token"] = "sum"
    """For `option_text`: whether the log-probabilities of an option's tokens are summed or averaged."""
    frames: Frames = "all"
    """Which images are shown: all; each in a call of its own; those that the question names; all in
    reverse; all in one montage; a few words in which the model describes each; or none."""
    pool: Literal["mean", "max"] = "mean"
    """For `frames: each`: how an option's scores from the frames are pooled."""
    max_side: int | None = Field(None, ge=16, le=16384)
    """Scales the images down to this longer side. It cannot exceed the study's own."""
    zoom: Literal["none", "centre", "quadrants"] = "none"
    """Adds enlarged crops after each image."""
    numbered: bool = False
    """Draws each frame's number on it."""
    think: Thinking | None = None
    """Lets the model write before the options are scored."""
    examples: int = Field(0, ge=0, le=MAX_EXAMPLES)
    """How many solved pool items are shown first, as earlier turns."""
    model: str | None = None
    """A name under the study's `models`. Left out: the answerer."""
    system: Wording | None = None
    """Replaces the strategy's `system` in this reading."""
    caption: Wording | None = None
    """Replaces the strategy's `caption` in this reading."""
    instructions: Wording | None = None
    """Replaces the strategy's instructions for this kind of `score`."""
    prefix: Wording | None = None
    """Replaces the strategy's `prefix` in this reading."""

    @field_validator("think", mode="before")
    @classmethod
    def _on_or_off(cls, given: Any) -> Any:
        word = str(given).lower()
        return {} if word in ("true", "yes", "on") else None if word in ("false", "no", "off") else given

    @field_validator("zoom", mode="before")
    @classmethod
    def _either_spelling(cls, given: Any) -> Any:
        return "centre" if str(given).lower() == "center" else given

    @field_validator("model")
    @classmethod
    def _answerer_is_default(cls, given: str | None) -> str | None:
        return None if given == "answerer" else given
