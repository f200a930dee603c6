"""Which readings one run may propose: the user's space, less what the models and the data rule out."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from evolve.errors import InputError
from evolve.evaluation.requirements import REQUIRED_FEATURE, unsupported
from evolve.rules.base import Question
from evolve.rules.pipeline import Pipeline
from evolve.rules.pipeline.keys import MIN_THINK_TOKENS, Thinking
from evolve.rules.pipeline.kinds import KINDS
from evolve.rules.pipeline.mentions import named_frames, plain_mentions
from evolve.rules.pipeline.reading import Reading
from evolve.search.space import Space

# In the order in which they are tried. `each` and `reversed` have never been part of a real study's winner.
_USUAL_FRAMES = "all", "named", "described", "none", "montage"


@dataclass(frozen=True)
class Limits:
    """The space of one run's search, and the facts about its pool that decide which moves make sense."""

    space: Space
    start: Pipeline
    # Each model's optional kinds of call, by its role.
    features: Mapping[str, Collection[str]]
    max_cost: float
    # The study's own limit on the longer side of an image.
    max_side: int
    # The pool's questions, and the number of groups in the mini.
    questions: Sequence[Question]
    groups: int
    # The limit that the mutator gives a chain of thought, or 0 for no thinking.
    think_tokens: int = 0

    @cached_property
    def options(self) -> int:
        return max(len(question.options) for question in self.questions)

    @cached_property
    def pictures(self) -> int:
        return max(len(question.pictures) for question in self.questions)

    @cached_property
    def scores(self) -> list[str]:
        """The kinds of reading that are allowed, that a model can give, and that apply to a question."""
        return [
            score
            for score, kind in KINDS.items()
            if score in (self.space.scores or KINDS) and self.available(f"score: {score}")
            if not kind.applies or any(map(kind.applies, self.questions))
            if not kind.thinks or self.space.think_tokens >= MIN_THINK_TOKENS
        ]

    @property
    def can_think(self) -> bool:
        """Whether any allowed reading may think."""
        kinds = [KINDS[score] for score in self.scores]
        in_two_calls = self.available("think") and any("think" in kind.keys for kind in kinds)
        return self.space.think_tokens >= MIN_THINK_TOKENS and (in_two_calls or any(k.thinks for k in kinds))

    @property
    def frames(self) -> Sequence[str]:
        return self.space.frames or _USUAL_FRAMES

    @cached_property
    def _names_frames(self) -> bool:
        return any(len(named_frames(q, plain_mentions)) < len(q.pictures) for q in self.questions)

    def matters(self, reading: Reading) -> bool:
        """Whether a reading could differ from a plainer one on this pool."""
        asks = reading.calls_per_item(self.options, self.pictures)
        return (reading.frames != "named" or self._names_frames) and bool(asks or not reading.model)

    def has_kind(self, score: str) -> bool:
        return score in self.scores and bool(self.think_tokens or not KINDS[score].thinks)

    def as_kind(self, reading: Reading, score: str) -> dict[str, Any]:
        """Return the keys that turn a reading into another kind, which inherits its own instructions."""
        kept = None if reading.kind.thinks else reading.think
        think = (reading.think or Thinking(tokens=self.think_tokens)) if KINDS[score].thinks else kept
        return {"score": score, "instructions": None, "think": think}

    @property
    def models(self) -> list[str | None]:
        """The values that a reading's `model` may have. None is the answerer."""
        roles = [role for role in self.features if role in (self.space.models or self.features)]
        return [None if role == "answerer" else role for role in roles]

    @property
    def most_examples(self) -> int:
        """The most examples in a reading. Each comes from another group than the item's."""
        return min(self.space.examples, self.groups - 1)

    def available(self, setting: str) -> bool:
        """Whether the backend of any allowed model can give a setting, such as `score: verify` or `think`."""
        needed = REQUIRED_FEATURE.get(setting)
        return needed is None or any(needed in self.features[name or "answerer"] for name in self.models)

    def problem(self, reading: Reading) -> str | None:
        """Return why a reading may not be proposed, starting with the key, or None if it may."""
        space, think = self.space, reading.think
        if reading.model not in self.models:
            return f"model: use one of {', '.join(name or 'answerer' for name in self.models)}"
        if lacking := unsupported(reading, self.features[reading.model or "answerer"]):
            return f"{lacking[0]} is not available with this model"
        if reading.score not in self.scores:
            return f"score: use one of {', '.join(self.scores)}"
        if "frames" in reading.kind.keys and reading.frames not in self.frames:
            return f"frames: use one of {', '.join(self.frames)}"
        for key in ("max_side", "zoom", "numbered"):
            if key not in space.transforms and getattr(reading, key) != Reading.model_fields[key].default:
                return f"{key}: it is not available in this study"
        if reading.max_side and reading.max_side >= self.max_side:
            return f"max_side: give less than {self.max_side}, or leave it out"
        if think and space.think_tokens < MIN_THINK_TOKENS:
            return "think: it is not available in this study"
        if think and (think.tokens > space.think_tokens or think.samples > space.think_samples):
            return f"think: the limits are {space.think_tokens} tokens and {space.think_samples} samples"
        if reading.examples and not space.examples:
            return "examples: it is not available in this study"
        if reading.examples > self.most_examples:
            return f"examples: the limit is {self.most_examples}"
        return None

    def nearest(self, reading: Reading) -> Reading:
        """Return an allowed reading as it is, and any other with the keys changed that rule it out.

        A start may lie outside the space by more keys than one move changes.
        """
        if not self.problem(reading):
            return reading
        model = reading.model if reading.model in self.models else self.models[0]
        features = self.features[model or "answerer"]
        keys: dict[str, Any] = {"model": model, "examples": min(reading.examples, self.most_examples)}
        scores = [
            s for s in KINDS if self.has_kind(s) and REQUIRED_FEATURE.get(f"score: {s}") in (None, *features)
        ]
        if reading.frames not in self.frames:
            keys["frames"] = self.frames[0]
        extras = {key: Reading.model_fields[key].default for key in ("max_side", "zoom", "numbered", "think")}
        score = reading.score if reading.score in scores or not scores else scores[0]
        plain = keys | ({} if score == reading.score else self.as_kind(reading, score)) | extras
        if KINDS[score].thinks:
            plain["think"] = Thinking(tokens=max(MIN_THINK_TOKENS, self.think_tokens))
        allowed = reading.changed(**plain)
        for key in (key for key in extras if getattr(reading, key) != extras[key]):
            with_extra = allowed.changed(**{key: getattr(reading, key)})
            allowed = allowed if self.problem(with_extra) else with_extra
        return allowed

    def check(self, block: Pipeline) -> None:
        """Raise an InputError, written for the proposer, if a pipeline has a reading outside the limits."""
        readings = block.worded_readings
        for number, reading in enumerate(readings, start=1):
            if (first := readings.index(reading) + 1) < number:
                raise InputError(f"reading {number}: it repeats reading {first}; remove it.")
            if reading not in self.start.worded_readings and (problem := self.problem(reading)):
                raise InputError(f"reading {number}: {problem}.")
