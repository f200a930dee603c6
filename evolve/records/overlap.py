"""Which items a search has already met, itself or through a group or an image."""

import json
import re
from base64 import b64decode, b64encode
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Literal, Self

from evolve.data.groups import patients_of, plain_id
from evolve.records.folder import ItemRecord

Overlap = Literal["item", "image", "group"]

# With 10,000 fingerprints of this size, an image matches by chance once in a hundred million times.
_BYTES = 5
_LINE = re.compile(r"^# searched-images/1: ([A-Za-z0-9+/]+={0,2})\s*?$", re.MULTILINE)


def searched_overlap(study_items: Iterable[ItemRecord], scored: Iterable[ItemRecord]) -> dict[str, Overlap]:
    """Return, by id, what each scored item shares with a study's pool or holdout. Other items are left out.

    The items may come from different data sets, so an id alone proves nothing. Images are compared by their
    files, and groups by their names.
    """
    searched = [item for item in study_items if item.part != "test"]
    contents = set(map(content_of, searched))
    images = {digest for item in searched for digest in item.images}
    groups = {item.group for item in searched}
    # An item that the data gives no group has its id as its group, and two such ids are not a match.
    named_groups = {item.group for item in searched if item.group != item.id}
    found: dict[str, Overlap] = {}
    for item in scored:
        if content_of(item) in contents:
            found[item.id] = "item"
        elif images.intersection(item.images):
            found[item.id] = "image"
        elif item.group in (named_groups if item.group == item.id else groups):
            found[item.id] = "group"
    return found


def met_in_study(
    study_items: Iterable[ItemRecord],
    joined: Mapping[str, str],
    scored: Iterable[ItemRecord],
    copies: Mapping[str, str],
    ignored: Collection[str] = (),
) -> dict[str, Overlap]:
    """Return `searched_overlap` for other data, whose groups may be spelt otherwise and its pictures resized.

    A patient who returns counts as a shared group. A study knows the groups that it `joined` by one of their
    names. `copies` maps the digest of a near copy to that of its picture. Placeholders and the `ignored`
    images link nothing.
    """
    names = {plain_id(group): plain_id(name) for group, name in joined.items()}

    def comparable(item: ItemRecord) -> ItemRecord:
        group = item.group if item.group == item.id else names.get(plain := plain_id(item.group), plain)
        return replace(item, group=group, images=tuple(copies.get(digest, digest) for digest in item.images))

    searched, items = list(map(comparable, study_items)), list(map(comparable, scored))
    idle = placeholders(searched) | {copies.get(digest, digest) for digest in ignored}
    same = {id_: kind for id_, kind in searched_overlap(searched, items).items() if kind == "item"}
    patients: dict[str, Overlap] = dict.fromkeys(_with_searched_patients(searched, items, names), "group")
    return patients | searched_overlap(searched, without_images(items, idle)) | same


def _with_searched_patients(
    study: Sequence[ItemRecord], scored: Sequence[ItemRecord], joined: Mapping[str, str]
) -> list[str]:
    """Return the ids of the scored items whose patient was searched on, whatever their groups are called."""
    held = Counter(
        key
        for item in study
        for key, value in item.metadata.items()
        if joined.get(plain := plain_id(value), plain) == item.group != item.id
    )
    # The study's group may be a column such as `CHI`, which says nothing in data where no patient returns.
    columns = [key for key, count in held.items() if count > len(study) / 2]
    marks = zip(study, _marks(study, columns), strict=True)
    searched = {mark for item, own in marks if item.part != "test" for mark in own}
    # The study has settled that its own test items are apart, perhaps by a group that the user stated.
    tested = {(item.id, content_of(item)) for item in study if item.part == "test"}
    others = [item for item in scored if (item.id, content_of(item)) not in tested]
    met = {item.group for item, own in zip(scored, _marks(scored, columns), strict=True) if own & searched}
    return [item.id for item in others if item.group in met]


def _marks(items: Sequence[ItemRecord], columns: Sequence[str]) -> list[set[tuple[str, str]]]:
    """Return each item's patients, and its value in each of the columns."""
    patients = patients_of([item.metadata for item in items])
    cells = [{key: plain_id(v) for key in columns if (v := item.metadata.get(key))} for item in items]
    # Visits and patients may both be numbered from 1, so a group stands in only where no patient is named.
    if not any(patients):
        patients = [{item.group, *own.values()} - {item.id} for item, own in zip(items, cells, strict=True)]
    return [
        {*(("", name) for name in names), *own.items()} for names, own in zip(patients, cells, strict=True)
    ]


def without_images(items: Iterable[ItemRecord], digests: Collection[str]) -> list[ItemRecord]:
    return [replace(item, images=tuple(d for d in item.images if d not in digests)) for item in items]


def placeholders(items: Collection[ItemRecord]) -> set[str]:
    """Return the digests of the images that most groups have."""
    holders = Counter(digest for digest, _ in {(d, item.group) for item in items for d in item.images})
    most = max(3, len({item.group for item in items}) / 2)
    return {digest for digest, groups in holders.items() if groups > most}


def content_of(item: ItemRecord) -> tuple[object, ...]:
    """Return what makes two items the same, whatever their ids and the order of their options."""
    return item.question, tuple(sorted(set(item.options))), item.images


@dataclass(frozen=True)
class SearchedImages:
    """Short hashes of the image files in a study's pool and holdout, which an exported strategy carries.

    An item without images has the hash of its whole question and options instead. That file gets published,
    and anyone could guess a patient's number and confirm it from its hash, so no id or group is hashed.
    """

    fingerprints: frozenset[bytes]

    @classmethod
    def of(cls, study_items: Iterable[ItemRecord], before: str = "") -> Self:
        """Return the hashes of a study. `before` is the line with those of the studies behind its starts."""
        own = cls(frozenset(each for item in study_items if item.part != "test" for each in _hashes(item)))
        return own | (cls.find(before) or own)

    def __or__(self, other: "SearchedImages") -> Self:
        return type(self)(self.fingerprints | other.fingerprints)

    @classmethod
    def find(cls, text: str) -> Self | None:
        """Return the hashes in a strategy file's text, or None if their line is missing or cut."""
        if not (match := _LINE.search(text)) or len(match[1]) % 4:
            return None
        decoded = b64decode(match[1])
        data, check = decoded[:-_BYTES], decoded[-_BYTES:]
        if check != _digest(data):
            return None
        return cls(frozenset(data[n : n + _BYTES] for n in range(0, len(data), _BYTES)))

    @property
    def line(self) -> str:
        """The comment that `find` reads. It ends with a hash of the others, which shows that it is whole."""
        data = b"".join(sorted(self.fingerprints))
        return f"# searched-images/1: {b64encode(data + _digest(data)).decode()}\n"

    def overlap(self, scored: Iterable[ItemRecord]) -> dict[str, Overlap]:
        """Return the ids of the scored items that have one of these hashes."""
        return {
            item.id: "image" if item.images else "item"
            for item in scored
            if not self.fingerprints.isdisjoint(_hashes(item))
        }


def _hashes(item: ItemRecord) -> list[bytes]:
    return [_digest(text.encode()) for text in item.images or [json.dumps(content_of(item))]]


def _digest(data: bytes) -> bytes:
    return blake2b(data, digest_size=_BYTES).digest()
