"""Pairing two sides' items and seeds, and naming what else differs between them."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, replace
from unicodedata import normalize

import numpy as np

from evolve.data.mapping.gold import as_letter
from evolve.errors import InputError
from evolve.evaluation.results.scoring import ItemScores, normalised
from evolve.evaluation.results.source import Predictions
from evolve.messages import abbreviate
from evolve.records.setup import setup_differences
from evolve.stats.scores import ScoreTable

Seeds = list[int | None]


@dataclass(frozen=True)
class Pairing:
    """The items that two sides share, sorted by id, and both sides with only those items."""

    sides: tuple[Predictions, Predictions]
    ids: list[str]
    groups: list[Hashable]
    gold: dict[str, str]
    warnings: list[str]

    def table(self, side: ItemScores, seeds: Seeds) -> ScoreTable:
        """Return the scores of some of a side's seeds. The gold is "" where neither side has it."""
        credit = np.array([[side.by_seed[seed][id_] for id_ in self.ids] for seed in seeds])
        return ScoreTable(self.ids, self.groups, [self.gold.get(id_, "") for id_ in self.ids], credit)


def pair(a: Predictions, b: Predictions) -> Pairing:
    """Pair the items by id. Two files must have the same items, unless one is only a part of its data."""
    choices = [(x, y) for x in (a, _renamed(a)) for y in (b, _renamed(b))]
    # lmms-eval counts from 0, while Inspect and our own row numbers count from 1.
    moved = [(_from_one(x), y) for x, y in choices] + [(x, _from_one(y)) for x, y in choices]
    choices += [(x, y) for x, y in moved if _ids(x) == _ids(y) and _gold_confirms(x, y)]
    a, b = next(((x, y) for x, y in choices if _ids(x) == _ids(y)), (a, b))
    unconfirmed = [side.name for side in (a, b) if side.positional == "ids" and not _gold_confirms(a, b)]
    shared = _ids(a) & _ids(b)
    only = [
        f"only {side.name} has {abbreviate(map(repr, sorted(_ids(side) - shared)), 10)}"
        for side in (a, b)
        if _ids(side) - shared
    ]
    if only and (unconfirmed or not (shared and (a.setup.is_part or b.setup.is_part))):
        raise InputError(
            f"The two sides have different items: {'; '.join(only)}. Score both on the same items, or "
            f"name the column of their ids with --column id=NAME.{_offset_advice(a, b)}"
        )
    _require_same_questions(a, b)
    setups = {label: replace(side.setup, ids=frozenset(_ids(side))) for label, side in (("A", a), ("B", b))}
    warnings = setup_differences(setups, "The two sides")
    warnings += [
        f"{side.name}: its strategy's search has met {len(met):,} of the {len(shared):,} items that are "
        "compared, so its accuracy may be too high. Their rows have `searched`."
        for side in (a, b)
        if (met := side.setup.searched & shared)
    ]
    if len(unconfirmed) == 1 and a.positional != b.positional:
        warnings.append(
            f"{unconfirmed[0]}: its `doc_id` is only a position in the data, and the gold answers do not "
            "confirm the pairing. Check that the other side's ids are the same positions."
        )
    if only:
        a, b = (replace(side, answers=[x for x in side.answers if x.id in shared]) for side in (a, b))
    ids, gold, groups = sorted(shared), _agreed(a, b, "gold"), _agreed(a, b, "group")
    if not groups:
        warnings.append("Neither file has a `group` column, so items are taken to be independent.")
    # An item without a group forms its own. The tuple keeps its id from matching a group's name.
    return Pairing((a, b), ids, [groups.get(id_) or (id_,) for id_ in ids], gold, warnings)


def shifted(side: Predictions, offset: int) -> Predictions:
    """Return a side with a number added to each of its ids, or to its other ids if only those are numbers."""
    side = side if _numbers(side) else _renamed(side)
    if not _numbers(side):
        raise InputError(f"{side.name}: its ids are not all whole numbers. Leave out --id-offset.")
    answers = [replace(answer, id=str(int(answer.id) + offset)) for answer in side.answers]
    return replace(side, answers=answers, other_ids={}, description=f"{side.description}, ids {offset:+}")


def shared_seeds(a: Seeds, b: Seeds) -> tuple[tuple[Seeds, Seeds], list[str]]:
    """Return the seeds to use from each side. A single one is paired with all of the other side's."""
    if len(a) == len(b) or 1 in (len(a), len(b)):
        return (a, b), []
    both, count = [seed for seed in a if seed in b], min(len(a), len(b))
    used = (both, both) if len(both) == count else (a[:count], b[:count])
    warning = (
        f"A has {len(a)} seeds and B has {len(b)}, so only A's seeds {abbreviate(used[0], 10)} and B's "
        f"{abbreviate(used[1], 10)} are compared."
    )
    return used, [warning]


def _ids(side: Predictions) -> set[str]:
    return {answer.id for answer in side.answers}


def _renamed(side: Predictions) -> Predictions:
    if not side.other_ids:
        return side
    answers = [replace(answer, id=side.other_ids[answer.id]) for answer in side.answers]
    return replace(side, answers=answers, positional=side.positional and "ids")


def _numbers(side: Predictions) -> list[int]:
    """Return a side's ids in order, or [] unless all are whole numbers."""
    ids = _ids(side)
    return sorted(map(int, ids)) if all(re.fullmatch("0|[1-9][0-9]{0,17}", id_) for id_ in ids) else []


def _from_one(side: Predictions) -> Predictions:
    if side.positional != "ids" or not _numbers(side):
        return side
    note = f"{side.name}: 1 is added to each `doc_id`, which makes the ids and every gold answer agree."
    return replace(shifted(side, 1), warnings=(*side.warnings, note))


def _gold_confirms(a: Predictions, b: Predictions) -> bool:
    """Return whether every shared item has the same gold on both sides, and not all have the same one."""
    first, second = ({x.id: normalised(x.gold) for x in side.answers[::-1]} for side in (a, b))
    pairs = {(first[id_], second[id_]) for id_ in first.keys() & second}
    return len(pairs) > 1 and all(one and one == other for one, other in pairs)


def _require_same_questions(a: Predictions, b: Predictions) -> None:
    """Raise InputError if the files show that an id stands for different questions on the two sides."""
    for kind in dict.fromkeys(kind for answer in a.answers for kind in answer.contents):
        first, second = (
            {x.id: x.contents[kind] for x in s.answers[::-1] if kind in x.contents} for s in (a, b)
        )
        shared, theirs = first.keys() & second, set(second.values())
        differing = sorted(id_ for id_ in shared if first[id_] != second[id_])
        moved = any(first[id_] in theirs for id_ in differing)
        # Prompts differ on purpose, and some tools' hashes of one document differ in every run.
        telling = kind == "question" or (kind.startswith("doc") and len(differing) < len(shared))
        if moved or (differing and telling and "ids" in (a.positional, b.positional)):
            hashed = all("doc_hash" in side.answers[0].contents for side in (a, b))
            raise InputError(
                f"{a.name} and {b.name} have different questions under the ids "
                f"{abbreviate(map(repr, differing), 10)}, going by `{kind}`. Name a column that identifies "
                f"the items in both, as in --column id={'doc_hash' if hashed else 'NAME'}."
            )


def _offset_advice(a: Predictions, b: Predictions) -> str:
    first, second = (_numbers(side) or _numbers(_renamed(side)) for side in (a, b))
    label = "A" if a.positional or (first[:1] == [0] and not b.positional) else "B"
    one_apart = [n + 1 for n in min(first, second)] == max(first, second)
    if not (first and second and (one_apart or a.positional or b.positional)):
        return ""
    return (
        f" If both number the same items in the same order, use --id-offset {label}:1 where {label} counts "
        f"from 0 and the other from 1, or --id-offset {label}:0 where they count alike."
    )


def _agreed(a: Predictions, b: Predictions, role: str) -> dict[str, str]:
    """Return each item's gold or group from whichever side has it, or raise InputError if they disagree."""
    # The first row of an item with rotations has the published order.
    first, second = (
        {x.id: text for x in side.answers[::-1] if (text := getattr(x, role))} for side in (a, b)
    )

    def conflict(one: str, other: str) -> bool:
        if role == "group":
            return len({normalize("NFC", name).removesuffix(".0") for name in (one, other)}) > 1
        # One side's letter may stand for the other side's text.
        return bool(as_letter(one)) == bool(as_letter(other)) and normalised(one) != normalised(other)

    if role == "group":
        for fine, coarse in (first, second), (second, first):
            if _joins(fine, coarse):
                return fine | coarse
    if conflicts := sorted(id_ for id_ in first.keys() & second if conflict(first[id_], second[id_])):
        file = "A" if b.setup.items else "B"
        raise InputError(
            f"{a.name} and {b.name} disagree on the {role} of {abbreviate(map(repr, conflicts))}. Use the "
            f"same data for both, or ignore a file's with --column {file}:{role}=none."
        )
    return first | second


def _joins(fine: dict[str, str], coarse: dict[str, str]) -> bool:
    """Whether one side has only joined the other's groups, as is done for a patient or a shared picture."""
    ids = fine.keys() & coarse
    own, theirs = {fine[id_] for id_ in ids}, {coarse[id_] for id_ in ids}
    whole = len({(fine[id_], coarse[id_]) for id_ in ids}) == len(own)
    return bool(ids) and whole and (theirs < own or own == ids)
