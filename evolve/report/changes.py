"""Names what changed between a strategy and its parent."""

import json
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from evolve.records.events import Candidate
from evolve.render.text import listing
from evolve.report.blocks import StoredKeys, evolved_keys, is_pipeline, readings_of
from evolve.report.readings import reading_label

# Their text is long, so only the key is named.
_WORDING_KEYS = "system", "caption", "instructions", "prefix", "think.instructions"


def describe_changes(parent: Candidate, child: Candidate) -> str:
    """Return the keys that changed and, for a pipeline, what happened to its readings."""
    before, after = evolved_keys(parent), evolved_keys(child)
    keys = [key for key in before | after if before.get(key) != after.get(key)]
    if not is_pipeline(child.block):
        return ", ".join(keys)
    changes: list[str] = []
    for key in keys:
        if key == "readings":
            changes += _reading_changes(readings_of(parent), readings_of(child))
        elif key in ("combine", "stop_at"):
            changes.append(f"{key} from {before.get(key) or 'none'} to {after.get(key) or 'none'}")
        else:
            changes.append(key)
    return "; ".join(changes)


def _reading_changes(before: Sequence[StoredKeys], after: Sequence[StoredKeys]) -> Iterator[str]:
    old, new = ([json.dumps(reading, sort_keys=True) for reading in side] for side in (before, after))
    removed = [index for index, reading in enumerate(old) if reading not in new]
    added = [index for index, reading in enumerate(new) if reading not in old]
    for gone, come in zip_longest(removed, added):
        if gone is None:
            yield f"added reading {come + 1} ({reading_label(after[come])})"
        elif come is None:
            yield f"removed the parent's reading {gone + 1} ({reading_label(before[gone])})"
        else:
            moved = "" if gone == come else f", which was the parent's reading {gone + 1}"
            yield f"reading {come + 1}{moved}: {', '.join(_key_changes(before[gone], after[come]))}"
    kept = [old.index(reading) + 1 for reading in new if reading in old]
    if kept != sorted(kept):
        yield f"put the parent's readings in the order {listing([str(number) for number in kept])}"


def _key_changes(before: StoredKeys, after: StoredKeys) -> Iterator[str]:
    old, new = _flattened(before), _flattened(after)
    for key in (key for key in old | new if old.get(key) != new.get(key)):
        if key in _WORDING_KEYS:
            yield f"reworded {key}"
        elif key not in new:
            yield f"dropped {key} {old[key]}"
        else:
            yield f"{key} from {old[key]} to {new[key]}" if key in old else f"set {key} to {new[key]}"


def _flattened(reading: StoredKeys) -> dict[str, str]:
    think = {f"think.{key}": value for key, value in (reading.get("think") or {}).items()}
    keys = {key: value for key, value in reading.items() if key != "think"} | think
    return {key: str(value).lower() if value is True else str(value) for key, value in keys.items()}


def move_of(candidate: Candidate) -> str:
    """Return the kind of move by which the mutator made a pipeline, or the kind of a model's patch."""
    return next((attempt.move or f"{attempt.kind} patch" for attempt in candidate.attempts[-1:]), "")
