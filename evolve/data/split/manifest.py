"""The split manifest: writing a split to a file, reading it, and checking it against the data."""

import json
import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

from evolve.data.items import Item
from evolve.data.reader import read_set
from evolve.data.source import DataSource
from evolve.errors import InputError
from evolve.files.atomic import write_atomic
from evolve.files.text import read_text
from evolve.messages import abbreviate

log = logging.getLogger(__name__)

PARTS = ("pool", "holdout", "test")
FORMAT = "vqa-evolve/split"
VERSION = 1
_ITEM_FINGERPRINT = re.compile(r"[0-9a-f]{8} [0-9a-f]{8}")
_PAPER_NAMES = {"evolution_pool": "pool", "selection_holdout": "holdout", "independent_final_test": "test"}


@dataclass(frozen=True, slots=True)
class Split:
    """The item ids in the pool, the holdout and the test part. Only these count towards equality."""

    pool: tuple[str, ...]
    holdout: tuple[str, ...]
    test: tuple[str, ...]
    # For each item of the data, digests of its group and its answer.
    fingerprints: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)
    settings: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    figures: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)

    def part(self, name: str) -> tuple[str, ...]:
        """Return the ids of `pool`, `holdout` or `test`."""
        key = _part_name(name)
        if key not in PARTS:
            raise InputError(f"A split has no part {name!r}. Choose pool, holdout or test.")
        ids: tuple[str, ...] = getattr(self, key)
        return ids


def item_fingerprints(items: Iterable[Item]) -> dict[str, str]:
    """Return the digests of each item's group and answer, by id."""
    # Digests, so that a manifest can be published without the answers or the patients' ids.
    return {i.id: f"{_digest([i.group])[:8]} {_digest([i.id, i.answer])[:8]}" for i in items}


def manifest_text(split: Split) -> str:
    """Return the manifest as JSON text. The same split always gives the same text."""
    manifest: dict[str, Any] = {"format": FORMAT, "version": VERSION}
    manifest |= {"settings": split.settings, "figures": split.figures}
    manifest["splits"] = {name: split.part(name) for name in PARTS}
    if split.fingerprints:
        manifest["fingerprint"] = {
            "parts": _parts_digest(split),
            "items": dict(sorted(split.fingerprints.items())),
        }
    return json.dumps(manifest, indent=1, ensure_ascii=False, allow_nan=False) + "\n"


def write_split(path: Path, split: Split) -> None:
    write_atomic(Path(path), manifest_text(split))


def read_split(
    path: Path,
    items: Sequence[Item],
    *,
    used_only: bool = False,
    source: DataSource | None = None,
    joined: Mapping[str, str] | None = None,
) -> Split:
    """Read a manifest, and raise InputError unless it fits `items`.

    The file can be one of ours, the paper's, or a hand-made one with only `splits`. With `used_only`, `items`
    need hold only the items that are in a part. With the `source` of the items, a split also passes if it
    fits the data as an earlier release read it, and it loses the items that the source skips as unreadable.
    `joined` has the groups that a study has renamed in `items`.
    """
    path = Path(path)
    if path.name == "split.json" and path.with_name("study.json").exists() and split_ids(path) is None:
        raise InputError(
            f"{path} is damaged or missing. Repeat the `evolve run` command, which rebuilds it and keeps all "
            "the work. If you wrote the file yourself, correct it."
        )
    manifest = _load(path)
    parts = _parts(manifest["splits"], path)
    settings, figures = (_section(manifest, key) for key in ("settings", "figures"))
    split = Split(parts["pool"], parts["holdout"], parts["test"], item_fingerprints(items), settings, figures)
    _check_overlap(split, path)
    skips = bool(source and source.skip_unreadable)
    if "format" in manifest and "fingerprint" in manifest:
        try:
            names = set(joined.values()) if joined else set()
            renamed = {item.id for item in items if item.group in names}
            _check_fingerprint(manifest["fingerprint"], split, path, used_only or skips, renamed)
        except InputError:
            earlier = _earlier_items(manifest["fingerprint"], split, path, source) if source else []
            if not earlier:
                raise
            log.warning(
                "%s was made by a release that read some items differently. Its parts are kept.", path
            )
            split = _with_present_ids(split, earlier, items)
    if skips and source:
        split = _without_skipped(split, source)
    _check_items(split, items, path)
    _compare_answer_counts(manifest.get("stats"), split, items, path)
    return split


def split_ids(path: Path) -> set[str] | None:
    """Return every id that a manifest lists, or None if the file is missing or is no longer JSON."""
    try:
        document = json.loads(read_text(path))
    except (InputError, OSError, ValueError, RecursionError):
        return None
    splits = document.get("splits") if isinstance(document, dict) else None
    parts = splits.values() if isinstance(splits, dict) else ()
    return {str(id_) for ids in parts if isinstance(ids, list) for id_ in ids}


def listed_ids(path: Path) -> set[str]:
    """Return the ids that a manifest puts in any part."""
    return {id_ for ids in _parts(_load(path)["splits"], path).values() for id_ in ids}


def _load(path: Path) -> dict[str, Any]:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if repeated := _repeated(key for key, _ in pairs):
            raise InputError(f"{path} gives the key {repeated[0]!r} twice. Keep one.")
        return dict(pairs)

    if not path.is_file():
        raise InputError(
            f"There is no split file {path}. Check the path, fetch it, or make one with `evolve split`."
        )
    if not (text := read_text(path)).strip():
        raise InputError(f"{path} is empty. Restore it, or make a split with `evolve split`.")
    try:
        document = json.loads(text, object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid JSON: {error}. Restore it, or correct it there. "
            "JSON allows no comments, trailing commas or Markdown fences."
        ) from None
    try:
        json.dumps(document, ensure_ascii=False).encode()
    except (UnicodeEncodeError, RecursionError):
        raise InputError(f"{path} holds text or nesting that cannot be stored. Restore the file.") from None
    manifest = (
        {key.strip().lower(): value for key, value in document.items()} if isinstance(document, dict) else {}
    )
    if "format" in manifest:
        _check_format(manifest, path)
    if not isinstance(manifest.get("splits"), dict):
        raise InputError(f'{path} needs "splits": {{"pool": [ids], "holdout": [ids], "test": [ids]}}.')
    return manifest


def _check_format(manifest: Mapping[str, Any], path: Path) -> None:
    if manifest["format"] != FORMAT:
        raise InputError(f"{path} has the format {manifest['format']!r}. Give a file from `evolve split`.")
    version = manifest.get("version")
    if not re.fullmatch(r"[0-9]{1,9}(\.0)?", str(version)):
        raise InputError(f"{path}: its version is {version!r:.60}, not a whole number. Restore the file.")
    if float(str(version)) > VERSION:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to {VERSION}. "
            "Upgrade vqa-evolve."
        )


def _section(manifest: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    section = manifest.get(key)
    return section if isinstance(section, dict) else {}


def _part_name(name: str) -> str:
    key = name.strip().lower()
    return _PAPER_NAMES.get(key, key)


def _parts(splits: Mapping[str, Any], path: Path) -> dict[str, tuple[str, ...]]:
    if sorted(map(_part_name, splits)) != sorted(PARTS):
        raise InputError(f"{path}: splits has the parts {list(splits)}. Name them pool, holdout and test.")
    for name, ids in splits.items():
        if not isinstance(ids, list):
            raise InputError(f"{path}: splits.{name} is {ids!r:.60}. Give a list of ids.")
        if bad := [id_ for id_ in ids if type(id_) not in (str, int)]:
            raise InputError(f"{path}: splits.{name} holds {bad[0]!r:.60}. Write each id in quotes.")
    return {_part_name(name): tuple(map(str, ids)) for name, ids in splits.items()}


def _check_overlap(split: Split, path: Path) -> None:
    if repeated := _repeated(split.pool + split.holdout + split.test):
        where = " and ".join(name for name in PARTS if repeated[0] in split.part(name))
        raise InputError(
            f"{path} lists ids more than once: {_quoted_list(repeated)}, the first in {where}. "
            "List each id once."
        )


def _check_fingerprint(
    stored: Any, split: Split, path: Path, used_only: bool, renamed: Set[str] = frozenset()
) -> None:
    """Raise InputError if the data or the parts have changed since the manifest was written."""
    old = stored.get("items") if isinstance(stored, dict) else None
    if not isinstance(old, dict) or not all(
        _ITEM_FINGERPRINT.fullmatch(str(digests)) for digests in old.values()
    ):
        raise InputError(f"{path}: the fingerprint is damaged. Restore the file.")
    new = split.fingerprints
    both = old.keys() & new.keys()
    changes = {
        "ids missing from the data": set() if used_only else old.keys() - both,
        "ids new in the data": new.keys() - both,
        "the group changed for": {id_ for id_ in both - renamed if old[id_][:8] != new[id_][:8]},
        "the answer changed for": {id_ for id_ in both if old[id_][8:] != new[id_][8:]},
    }
    if differences := [f"{what}: {_quoted_list(ids)}" for what, ids in changes.items() if ids]:
        column = split.settings.get("group")
        grouped = f", grouped by {column!r}" if column and changes["the group changed for"] else ""
        raise InputError(
            f"The data has changed since {path} was made; {'; '.join(differences)}. "
            f"Use the data it was made from{grouped}, or make a new split with `evolve split`."
        )
    if stored.get("parts") != _parts_digest(split):
        raise InputError(
            f"The parts in {path} were edited after it was frozen. "
            'Restore the file, or delete its "fingerprint" to use it as a hand-made split.'
        )


def _earlier_items(stored: Any, split: Split, path: Path, source: DataSource) -> list[Item]:
    """Return the items as the earlier release that made the split read them, or [] if none did."""
    for version in (2, 1):
        with suppress(InputError):
            items = read_set(source.at_version(version), "metadata").items
            _check_fingerprint(stored, replace(split, fingerprints=item_fingerprints(items)), path, False)
            return items
    return []


def _without_skipped(split: Split, source: DataSource) -> Split:
    """Return the split without the items that cannot be read. Other ids that the data lacks stay."""
    if not (lacking := {*split.pool, *split.holdout, *split.test} - split.fingerprints.keys()):
        return split
    skipped = lacking.intersection(read_set(source, "metadata").ids.get("unreadable", ()))
    pool, holdout, test = (tuple(id_ for id_ in split.part(name) if id_ not in skipped) for name in PARTS)
    return replace(split, pool=pool, holdout=holdout, test=test)


def _with_present_ids(split: Split, earlier: Sequence[Item], items: Sequence[Item]) -> Split:
    """Return the split with the ids that its rows have now. A workbook's number format can change them."""
    if len(earlier) != len(items) or {item.id for item in earlier} == split.fingerprints.keys():
        return split
    ids = {old.id: new.id for old, new in zip(earlier, items, strict=True)}
    pool, holdout, test = (tuple(ids[id_] for id_ in split.part(name)) for name in PARTS)
    return replace(split, pool=pool, holdout=holdout, test=test)


def _check_items(split: Split, items: Sequence[Item], path: Path) -> None:
    part_of = {id_: name for name in PARTS for id_ in split.part(name)}
    if unknown := part_of.keys() - {item.id for item in items}:
        raise InputError(
            f"{path} lists ids that the data lacks: {_quoted_list(unknown)}. "
            "Use the data it was made for, and check which column is read as the id."
        )
    places = {(item.group, part_of[item.id]) for item in items if item.id in part_of}
    if divided := _repeated(group for group, _ in places):
        where = " and ".join(name for name in PARTS if (divided[0], name) in places)
        raise InputError(
            f"{path} puts groups in more than one part: {_quoted_list(divided)}, the first in {where}. "
            "That leaks between parts. Keep each group whole, or make a split with `evolve split`."
        )
    if unused := [item.id for item in items if item.id not in part_of]:
        log.warning(
            "%s puts %d items in no part, so they are not used: %s.", path, len(unused), _quoted_list(unused)
        )


def _compare_answer_counts(stats: Any, split: Split, items: Sequence[Item], path: Path) -> None:
    """Warn if the answer counts in the paper's manifest, which has no fingerprint, differ from ours."""
    answers = {item.id: item.answer for item in items}
    for name in _PAPER_NAMES:
        part = stats.get(name) if isinstance(stats, dict) else None
        stated = part.get("answer_distribution") if isinstance(part, dict) else None
        actual = dict(sorted(Counter(answers[id_] for id_ in split.part(name)).items()))
        if stated and stated != actual:
            log.warning("%s counts the answers of %s as %s, and the data has %s.", path, name, stated, actual)


def _repeated(names: Iterable[str]) -> list[str]:
    return sorted(name for name, count in Counter(names).items() if count > 1)


def _quoted_list(names: Iterable[str]) -> str:
    return abbreviate(map(repr, sorted(names)))


def _parts_digest(split: Split) -> str:
    return _digest([sorted(split.part(name)) for name in PARTS])


def _digest(values: list[Any]) -> str:
    return sha256(json.dumps(values).encode()).hexdigest()
