"""The changes that the mutator can make to one reading."""

from collections.abc import Iterable, Iterator
from itertools import product
from random import Random
from typing import Any

from evolve.proposers.mutator import phrase_bank, reword
from evolve.proposers.pipeline.limits import Limits
from evolve.rules.pipeline.keys import Thinking
from evolve.rules.pipeline.kinds import KINDS
from evolve.rules.pipeline.reading import Reading

# How often each kind of change is drawn before the run has shown which ones pay.
READING_MOVES = {
    "score": 2.0,
    "frames": 3.0,
    "model": 3.0,
    "views": 1.5,
    "think": 1.0,
    "transform": 1.5,
    "examples": 0.5,
    "wording": 3.0,
}
_LEAST_SIDE = 112


def variants(move: str, reading: Reading, limits: Limits) -> list[Reading]:
    """Return the allowed readings that differ from `reading` by one move other than `wording`.

    A start that lies outside the space is first brought into it.
    """
    base = limits.nearest(reading)
    return _allowed((base.changed(**keys) for keys in ({}, *_changes(move, base, limits))), reading, limits)


def _allowed(readings: Iterable[Reading], old: Reading, limits: Limits) -> list[Reading]:
    worded = dict.fromkeys(map(limits.start.with_inherited_wording, readings))
    return [
        reading
        for reading in worded
        if reading != old and not limits.problem(reading) and limits.matters(reading)
    ]


def _changes(move: str, reading: Reading, limits: Limits) -> Iterator[dict[str, Any]]:
    """Yield the keys of each change, those that are most often worth trying first."""
    if move == "score":
        yield from (
            limits.as_kind(reading, score)
            for score in KINDS
            if score != reading.score and limits.has_kind(score)
        )
        yield {"length": "per_token" if reading.length == "sum" else "sum"}
    elif move == "views":
        every = min(8, limits.options)
        yield from ({"views": n} for n in (every, 2, 1) if n <= limits.max_cost)
    elif move == "model":
        yield from ({"model": name} for name in limits.models)
    elif move == "frames" and limits.pictures:
        for frames, pool in product(limits.frames, ("max", "mean")):
            if limits.pictures > 1 or frames in ("all", "none"):
                yield {"frames": frames, "pool": pool}
    elif move == "transform" and limits.pictures:
        yield from ({"numbered": numbered} for numbered in (True, False) if limits.pictures > 1)
        yield from ({"zoom": zoom} for zoom in ("centre", "quadrants", "none"))
        sides = [side for side in (limits.max_side // 2, limits.max_side // 4) if side >= _LEAST_SIDE]
        yield from ({"max_side": side} for side in (*sides, None))
    elif move == "think" and limits.think_tokens:
        written = reading.think and reading.think.instructions
        for samples in (1, limits.space.think_samples):
            yield {"think": Thinking(tokens=limits.think_tokens, samples=samples, instructions=written)}
        yield from [] if reading.kind.thinks else [{"think": None}]
    elif move == "examples":
        yield from ({"examples": count} for count in (2, 1, 4, 0))


def crossed(reading: Reading, other: Reading, origin: Reading, limits: Limits) -> list[Reading]:
    """Return a reading with the changes by which `other` differs from `origin`, if that one is allowed."""
    keys = {key: value for key, value in other if getattr(reading, key) == getattr(origin, key)}
    # Instructions are written for one kind of score.
    score = keys.get("score", reading.score)
    keys["instructions"] = (reading if score == reading.score else other).instructions
    if KINDS[score].thinks:
        keys["think"] = keys.get("think") or reading.think or other.think
    return _allowed([reading.changed(**keys)], reading, limits)


def reworded(old: Reading, rng: Random, limits: Limits) -> list[Reading]:
    """Return the reading with one piece of its wording changed, if that is allowed."""
    reading = limits.start.with_inherited_wording(limits.nearest(old))
    if not limits.space.wording or not reading.calls_per_item(limits.options, limits.pictures):
        return []
    bank, whole_question = reading.kind.wording or reading.score, "frames" in reading.kind.keys
    weights = {
        "instructions": 4.0 * (not reading.kind.thinks),
        "prefix": 1.5 * bool(reading.kind.wording),
        "system": 1.0,
        "caption": 0.5 * whole_question,
        "think": 4.0 * bool(reading.think),
    }
    [key] = rng.choices(list(weights), list(weights.values()))
    new: Any
    if key == "think" and reading.think:
        text = reword("think_instructions", reading.think.instructions or "", rng)
        new = reading.think.model_copy(update={"instructions": text})
    elif key == "prefix" and not reading.kind.lists_options:
        new = rng.choice(phrase_bank()["whole"]["text_prefix"])
    else:
        new = reword(bank if key == "instructions" else key, getattr(reading, key), rng)
    return _allowed([reading.changed(**{key: new})], old, limits)
