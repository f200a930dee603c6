"""The simulator's ground truth."""

from typing import Annotated, Literal

from pydantic import Field

from evolve.config.schema import Settings

# The ways in which a call can differ from asking for a letter about all the images, as they are.
Way = Literal[
    "option_text",
    "verify",
    "think",
    "example",
    "single_frame",
    "some_frames",
    "reversed",
    "montage",
    "zoom",
    "numbered",
    "low_resolution",
]
_OWN_NOISE: dict[Way, float] = {"option_text": 0.3, "verify": 0.3, "think": 0.3}


class Landscape(Settings):
    """Each option gets a utility, in units of the noise that an item's options carry anyway."""

    ability: float = 1.6
    """What the gold option gains."""
    blind_ability: float = 0.0
    """The ability left when an item's images are withheld."""
    position_bias: tuple[float, ...] = ()
    """What the options shown as A, B, ... gain."""
    option_bias: dict[str, float] = Field(default_factory=dict)
    """What an option with this text gains, wherever it is shown."""
    view_noise: float = Field(0.45, ge=0)
    """SD of the noise drawn afresh for each order of the options."""
    wording_noise: float = Field(0.3, ge=0)
    """SD of the noise drawn afresh for each wording."""
    group_sd: float = Field(0.3, ge=0)
    """SD of the ability between groups."""
    group_wording_sd: float = Field(0.0, ge=0)
    """SD, between groups, of a wording's effect on ability."""
    sharpness: float = Field(2.0, gt=0)
    """Logits are utilities times this."""
    effects: dict[str, float] = Field(default_factory=dict)
    """What each phrase adds to the ability when the prompt holds it."""
    confidence: dict[str, float] = Field(default_factory=dict)
    """What each phrase multiplies the sharpness by. It leaves accuracy alone."""
    gains: dict[Way, float] = Field(default_factory=dict)
    """What each way of asking adds to the ability, when the images are shown. The ways are `option_text`,
    `verify`, `think`, `example` (for each one), `single_frame`, `some_frames` (several, but not all),
    `reversed`, `montage`, `zoom`, `numbered` and `low_resolution` (for each halving of the side). The last
    four are recognised only in process."""
    shortcuts: dict[Way, float] = Field(default_factory=dict)
    """What each way of asking adds to the ability, with or without the images."""
    own_noise: dict[Way, Annotated[float, Field(ge=0, le=1)]] = Field(default_factory=_OWN_NOISE.copy)
    """The share of the noise's variance that each way of asking draws afresh. It leaves that way's accuracy
    alone, and makes combining it with others worthwhile. A way that is not listed has none."""
    blind_overlap: float | None = Field(None, ge=0, le=1)
    """The correlation of the noise with and without the images. The higher it is, the more is gained by
    subtracting the scores without images. Left out: 1 for a letter with no thought, and otherwise 0.3."""
    thought_tokens: int = Field(150, ge=8)
    """The length of a whole chain of thought. One that is cut off gets only its share of the gain."""
    thought_noise: float = Field(0.45, ge=0)
    """SD of the noise drawn afresh for each chain of thought."""
    unclear: float = Field(0.0, ge=0, le=1)
    """The share of calls for an option that get a reply in text which names two, the preferred one first."""
    stays_unclear: float = Field(0.0, ge=0, le=1)
    """The share of those whose follow-up is not clear either."""
    sees: bool = True
    """False: the model answers every call as it would without the images."""
    seed: int = 0
    """Seeds all the noise."""
