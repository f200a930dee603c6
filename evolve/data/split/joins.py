"""Joining groups that share a picture or hold the same item, and keeping them out of each other's parts."""

import logging
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace

from evolve.data.groups import joined_by, regrouped, then
from evolve.data.items import ImageRef, Item
from evolve.data.split.manifest import Split
from evolve.errors import InputError
from evolve.messages import abbreviate

log = logging.getLogger(__name__)

# A manifest's settings have this if its maker chose to let groups in different parts share pictures.
SHARING_ALLOWED = {"shared_pictures": "allowed"}
# The most that one joined group may hold of the items, for the other two parts to be of any use.
_LARGEST_SHARE = 0.7


def shared_content(
    items: Sequence[Item], pictures: Mapping[ImageRef, int] | None = None
) -> tuple[list[set[str]], list[set[str]]]:
    """Return the sets of groups that hold the same item, and those that share a picture or a near copy.

    What most groups have, such as a placeholder, says nothing about any of them, and is left out.
    `pictures` is the result of `picture_clusters`, if that is at hand.
    """
    if pictures is None and any(item.images for item in items):
        from evolve.data.images.duplicates import picture_clusters

        pictures = picture_clusters(items)
    copies: dict[Hashable, set[str]] = {}
    holders: dict[int | ImageRef, set[str]] = {}
    for item in items:
        # An image that cannot be read is known by its name alone.
        shown = frozenset((pictures or {}).get(ref, ref) for ref in item.images)
        for picture in shown:
            holders.setdefault(picture, set()).add(item.group)
        if item.question:
            content = _wording(item.question), frozenset(map(_wording, item.options)), shown
            copies.setdefault(content, set()).add(item.group)
    most = max(3, len({item.group for item in items}) / 2)

    def linking(sets: Iterable[set[str]]) -> list[set[str]]:
        return sorted((groups for groups in sets if 1 < len(groups) <= most), key=sorted)

    return linking(copies.values()), linking(holders.values())


def _wording(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip(" .?")


class Joins:
    """A set's groups, joined by patient and then by what they share.

    Every image is read once, unless pictures are to be compared `by_name`.
    """

    def __init__(self, items: Sequence[Item], patients: Mapping[str, str], *, by_name: bool = False) -> None:
        self._items, self._patients = regrouped(items, patients), patients
        self._copies, self._pictures = shared_content(self._items, {} if by_name else None)

    def groups(self, *, pictures: bool) -> dict[str, str]:
        """Return the new name of each group that has one."""
        return then(self._patients, self._joined(pictures))

    def _joined(self, pictures: bool) -> dict[str, str]:
        return joined_by(self._items, [*self._copies, *(self._pictures if pictures else ())])

    def leaves_too_few(self, *, pictures: bool) -> bool:
        """Whether what the groups share joins so many that the rest cannot be divided."""
        before = Counter(item.group for item in self._items)
        after = Counter(item.group for item in regrouped(self._items, self._joined(pictures)))
        return len(after) < len(before) and (
            len(after) < max(3, min(10, len(before) / 10))
            or max(before.values()) <= _LARGEST_SHARE * len(self._items) < max(after.values())
        )

    def for_split(self, *, pictures: bool) -> dict[str, str]:
        """Return `groups`, or raise an InputError if they are too few to split."""
        joined, groups = self._joined(pictures), len({item.group for item in self._items})
        if self.leaves_too_few(pictures=pictures):
            by_pictures = not self.leaves_too_few(pictures=False)
            largest = max(self._pictures if by_pictures else self._copies, key=len)
            size = max(Counter(joined.get(item.group, item.group) for item in self._items).values())
            fix = (
                "If the pictures are reused on purpose and show no case of their own, give "
                "--no-join-pictures (`split: {join_pictures: false}` in a study file). Otherwise remove the "
                "copies, or add items."
                if by_pictures
                else "Remove the copies, or name the column that tells these items apart with --column."
            )
            raise InputError(
                f"Groups that {'share a picture' if by_pictures else 'hold the same item'} must stay in one "
                f"part, such as {abbreviate(map(repr, sorted(largest)), 3)}. That joins {groups:,} groups "
                f"into {groups - len(joined):,}, the largest with {size:,} of the {len(self._items):,} "
                f"items, which is too few to split. {fix}"
            )
        if joined:
            log.info(
                "%s groups are joined into %s, because they share a picture or an item.",
                f"{groups:,}",
                f"{groups - len(joined):,}",
            )
        return then(self._patients, joined)


def leaking(split: Split, items: Iterable[Item]) -> list[str]:
    """Return the ids in the pool and the holdout whose group also has items in a later part."""
    group = {item.id: item.group for item in items}
    tested, held = ({group[id_] for id_ in part} for part in (split.test, split.holdout))
    found = [id_ for id_ in split.holdout if group[id_] in tested]
    return sorted([*found, *(id_ for id_ in split.pool if group[id_] in tested or group[id_] in held)])


def without(split: Split, ids: Iterable[str]) -> Split:
    """Return the split without these items of its pool and holdout."""
    gone = set(ids)
    pool, holdout = (tuple(id_ for id_ in part if id_ not in gone) for part in (split.pool, split.holdout))
    return replace(split, pool=pool, holdout=holdout, figures={}) if gone else split
