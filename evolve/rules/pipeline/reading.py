"""A reading: one way of asking, which gives a score for each option."""

from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import model_validator

from evolve.rules.pipeline.keys import ReadingKeys
from evolve.rules.pipeline.kinds import KINDS
from evolve.rules.pipeline.kinds.base import Kind

if TYPE_CHECKING:
    Score = str
else:
    Score = Literal[tuple(KINDS)]

# Keys that mean something only with some values of `frames`.
_WITH_IMAGES = ("all", "each", "named", "reversed", "montage")
_NEEDS_FRAMES = {"pool": ("each",), "max_side": _WITH_IMAGES, "zoom": _WITH_IMAGES, "numbered": _WITH_IMAGES}
_OF_SOME_KINDS = sorted({key for kind in KINDS.values() for key in kind.keys})


class Reading(ReadingKeys):
    """One way of asking. It gives a log-probability for each option."""

    score: Score = "letters"
    """The kind of reading, which says how the options are scored."""

    @model_validator(mode="after")
    def _keys_apply(self) -> Self:
        for key, other in _without_effect(dict(self)).items():
            if getattr(self, key) != Reading.model_fields[key].default:
                raise ValueError(f"{key}: it has no effect with `{other}: {getattr(self, other)}`; remove it")
        if self.kind.thinks and not self.think:
            raise ValueError(f"think: `score: {self.score}` needs it, as in `think: {{tokens: 1024}}`")
        return self

    @property
    def kind(self) -> Kind:
        return KINDS[self.score]

    def changed(self, **keys: Any) -> "Reading":
        """Return the reading with other values, and without the keys that no longer apply."""
        values = dict(self) | keys
        return Reading(**{key: value for key, value in values.items() if key not in _without_effect(values)})

    def calls_per_item(self, options: int, pictures: int) -> int:
        calls = self.kind.calls(self, options, pictures)
        return (
            calls * max(1, pictures)
            if self.frames == "each"
            else calls + pictures * (self.frames == "described")
        )


def _without_effect(values: dict[str, Any]) -> dict[str, str]:
    """Return the keys that mean nothing in a reading with these values, each with the key that decides so."""
    unused = {key: "score" for key in _OF_SOME_KINDS if key not in KINDS[values["score"]].keys}
    frames = "all" if "frames" in unused else values["frames"]
    return {key: "frames" for key, allowed in _NEEDS_FRAMES.items() if frames not in allowed} | unused
