"""What a language-model proposer is told about pipelines, and about the readings that the run has scored."""

import json

from evolve.proposers.pipeline.known import Known
from evolve.proposers.pipeline.limits import Limits
from evolve.rules.pipeline import Pipeline
from evolve.rules.pipeline.keys import Thinking
from evolve.rules.pipeline.kinds import KINDS
from evolve.rules.pipeline.reading import Reading

# The most known readings that a prompt lists.
_LISTED = 12


def reading_guide(limits: Limits) -> str:
    """Return the keys of a reading, with the values that this run allows."""
    space, fields = limits.space, Reading.model_fields
    scores = limits.scores
    thinking = (
        f"with the keys {', '.join(Thinking.model_fields)}; up to {space.think_samples} samples and "
        f"{space.think_tokens} tokens, of which this model needs about {limits.think_tokens}"
    )
    transforms = space.transforms if limits.pictures else ()

    def takes(key: str) -> bool:
        return any(key in KINDS[score].keys for score in scores)

    allowed = {
        "score": " or ".join(scores),
        "views": takes("views") and "1 to 8",
        "length": takes("length") and "sum or per_token",
        "frames": " or ".join(limits.frames),
        "pool": "each" in limits.frames and "mean or max",
        "max_side": "max_side" in transforms and f"below {limits.max_side}",
        "zoom": "zoom" in transforms and "none or centre or quadrants",
        "numbered": "numbered" in transforms and "true or false",
        "think": limits.can_think and thinking,
        "examples": limits.most_examples and f"0 to {limits.most_examples}",
        "model": limits.models != [None] and " or ".join(model or "answerer" for model in limits.models),
        "instructions": "text",
        "prefix": "text",
    }
    keys = [
        f"- {key} ({values}): {' '.join((fields[key].description or '').split())}"
        for key, values in allowed.items()
        if values
    ]
    kinds = [f"- {score} {KINDS[score].description}." for score in scores]
    advice = (
        "Write a reading that has not been scored yet. The search keeps every reading and fits how they are "
        "combined, so one that is right where the others are wrong helps most. A change of score, frames or "
        "think usually matters far more than a sentence. A change of `combine` or `stop_at` does nothing."
    )
    return "\n".join(
        ["Each entry of `readings` may have these keys:", *keys, "The values of `score`:", *kinds, advice]
    )


def reading_feedback(known: Known, parent: Pipeline) -> str:
    """Return the accuracy and cost of the parent's readings, of the combined ones, and of the best others."""
    best = sorted(known.readings, key=lambda reading: -known.readings[reading].accuracy)
    lines = ["These readings have been scored:"]
    for reading in list(dict.fromkeys([*parent.worded_readings, *known.combined, *best]))[:_LISTED]:
        keys = parent.without_inherited_wording(reading).model_dump(mode="json")
        measured = known.readings[reading]
        used = "; it is in the best combination" * (reading in known.combined)
        lines.append(
            f"- {json.dumps(keys, ensure_ascii=False)}: {measured.accuracy:.0%} of {measured.items} right "
            f"alone, cost {measured.cost:.1f}{used}."
        )
    return "\n".join(lines)
