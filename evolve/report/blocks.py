"""Reads what the report needs from a stored strategy, which it has only as plain keys and values."""

from collections.abc import Mapping, Sequence
from typing import Any

from evolve.data.classes import class_of
from evolve.records.events import Candidate

# A stored strategy, or one of its readings. A reading leaves out the keys that have their defaults.
StoredKeys = Mapping[str, Any]
ANSWERER = "answerer"
# The pipeline's key from which a kind of reading inherits its instructions, if it does.
_INSTRUCTIONS = {
    "letters": "instructions",
    "option_text": "text_instructions",
    "verify": "verify_instructions",
}


def is_pipeline(block: StoredKeys | None) -> bool:
    return bool(block and block.get("rule") == "pipeline")


def readings_of(candidate: Candidate) -> list[StoredKeys]:
    """Return a pipeline's readings, or none for a strategy of another rule."""
    return list(candidate.block["readings"]) if candidate.block and is_pipeline(candidate.block) else []


def worded_readings(candidate: Candidate) -> list[StoredKeys]:
    """Return the readings with the wording that they inherit, so that two pipelines' can be compared."""
    block, worded = candidate.block or {}, list[StoredKeys]()
    for reading in readings_of(candidate):
        keys = {key: block.get(key) for key in ("system", "caption", "prefix")}
        keys |= {"instructions": block.get(_INSTRUCTIONS.get(reading["score"], "")), **reading}
        if think := reading.get("think"):
            keys["think"] = {"instructions": block.get("think_instructions"), **think}
        worded.append(keys)
    return worded


def role_of(reading: StoredKeys) -> str:
    """Return the study's name for the model that a reading asks."""
    return str(reading.get("model") or ANSWERER)


def roles_of(candidate: Candidate) -> list[str]:
    """Return the study's names for the models that a strategy asks."""
    return list(dict.fromkeys(map(role_of, readings_of(candidate)))) or [ANSWERER]


def fitted_state(candidate: Candidate) -> StoredKeys:
    """Return a pipeline's weights, examples and image settings, or nothing for another rule."""
    return (candidate.block.get("fitted") or {}) if candidate.block and is_pipeline(candidate.block) else {}


def class_weights(block: StoredKeys, options: Sequence[str]) -> list[float]:
    """Return what a pipeline adds to the score of each option, for its class."""
    fitted = (block.get("fitted") or {}) if is_pipeline(block) else {}
    weights = {each["option"]: each["weight"] for each in fitted.get("by_class", ())}
    return [weights.get(class_of(option), 0.0) for option in options] if weights else [0.0] * len(options)


def evolved_keys(candidate: Candidate) -> dict[str, Any]:
    """Return a strategy without a pipeline's fitted state, which is long and does not evolve."""
    hidden = "fitted" if is_pipeline(candidate.block) else None
    return {key: value for key, value in (candidate.block or {}).items() if key != hidden}
