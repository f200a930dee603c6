"""Dividing items into pool, holdout and test, by whole groups."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from evolve.config.schema import Settings
from evolve.data.groups import grouping_of, regrouped
from evolve.data.items import Item
from evolve.data.reader import read_and_warn
from evolve.data.source import DataSource, as_source
from evolve.data.split.annealing import balanced_layout
from evolve.data.split.balance import columns_of, figures_of
from evolve.data.split.joins import SHARING_ALLOWED, Joins
from evolve.data.split.manifest import PARTS, Split, item_fingerprints, manifest_text, write_split
from evolve.data.split.sizes import Ints, apportion, fit_sizes, part_sizes, random_layout
from evolve.errors import InputError

log = logging.getLogger(__name__)

_FEW_GROUPS = 10


class SplitSettings(Settings):
    """The settings for dividing a question set into pool, holdout and test."""

    sizes: tuple[float, ...] = (0.47, 0.23, 0.30)
    """Pool, holdout and test: counts that add up to the number of items, or fractions that add up to 1."""
    balance: tuple[str, ...] | None = None
    """The columns to balance. The default is `modality` and `answer`, if the data has them."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    """The same seed and data give the same split."""
    random: bool = False
    """Assign groups at random, using their sizes but no labels."""
    join_pictures: bool = True
    """Keep groups that share a picture in one part. Turn it off if pictures are reused on purpose."""

    @field_validator("sizes", "balance", mode="before")
    @classmethod
    def _commas(cls, value: Any) -> Any:
        match value:
            case str(text) | [str(text)]:
                return [word.strip() for word in text.split(",") if word.strip()]
        return value

    @field_validator("sizes")
    @classmethod
    def _counts_or_fractions(cls, sizes: tuple[float, ...]) -> tuple[float, ...]:
        if len(sizes) != 3 or min(sizes) <= 0:
            raise ValueError("give three numbers above 0, for pool, holdout and test, like 0.5,0.2,0.3")
        if all(size.is_integer() for size in sizes):
            return sizes
        if abs(sum(sizes) - 1) > 0.0101:
            raise ValueError(f"these add up to {sum(sizes):g}; give fractions that add up to 1, or counts")
        return sizes

    @model_validator(mode="after")
    def _blind_or_balanced(self) -> Self:
        if self.random and self.balance:
            raise ValueError("a random split balances nothing; leave out `balance` or `random`")
        return self

    def recorded(self) -> dict[str, Any]:
        """Return the settings as a manifest holds them."""
        return self.model_dump(mode="json") | ({} if self.join_pictures else SHARING_ALLOWED)


@dataclass(frozen=True, slots=True)
class SplitSummary:
    """The result of `make_split`: the manifest's path, its balance, and figures for each part."""

    path: str
    # The balance objective: 0 is perfect.
    objective: float
    # For each part: items, wanted, groups, effective_groups, largest_group and counts.
    parts: dict[str, dict[str, Any]]

    def __str__(self) -> str:
        lines = [f"{'':8}{'items':>7}{'groups':>8}{'effective':>11}{'largest':>9}"]
        for name, part in self.parts.items():
            counts = f"{part['items']:7}{part['groups']:8}{part['effective_groups']:11.1f}"
            lines.append(f"{name:8}{counts}{part['largest_group']:9}")
        if columns := ", ".join(self.parts["test"]["counts"]):
            lines.append(f"Imbalance of {columns}: {self.objective:.2f} (0 is perfect).")
        return "\n".join([*lines, f"The split is in {self.path}."])


def make_split(
    data: DataSource | str | Path,
    out: str | Path,
    *,
    sizes: Sequence[float] | str | None = None,
    balance: Sequence[str] | str | None = None,
    seed: int = 0,
    random: bool = False,
    join_pictures: bool = True,
    force: bool = False,
) -> SplitSummary:
    """Split a question set and write the manifest to `out`.

    If `out` already holds a different file, InputError is raised unless `force` is set.
    """
    options = {"balance": balance, "seed": seed, "random": random, "join_pictures": join_pictures}
    settings = SplitSettings.parse(options if sizes is None else options | {"sizes": sizes}, "split")
    source, path = as_source(data), Path(out)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {path / 'split.json'}.")
    if path.exists() and Path(source.path).exists() and path.samefile(source.path):
        raise InputError(f"{path} is the data itself. Write the split to another file.")
    loaded = read_and_warn(source, "metadata")
    items, grouping = loaded.items, grouping_of(loaded, source)
    grouping.require_stated()
    joined = Joins(items, grouping.joined).for_split(pictures=join_pictures)
    # The fingerprint is that of the data as it is read, so that using the split needs no image.
    split = replace(split_items(regrouped(items, joined), settings), fingerprints=item_fingerprints(items))
    if "group" in source.columns:
        split = replace(split, settings={**split.settings, "group": source.columns["group"]})
    if force or not path.exists():
        write_split(path, split)
    elif path.read_bytes().replace(b"\r\n", b"\n") != manifest_text(split).encode():
        raise InputError(
            f"{path} exists and differs from this split. Results may depend on it, so it was kept. "
            "Choose another file, or replace it with --force."
        )
    return SplitSummary(str(path), split.figures["objective"], split.figures["parts"])


def split_items(items: Sequence[Item], settings: SplitSettings) -> Split:
    """Divide the items. The same items, in any order, and the same settings give the same split."""
    items = sorted(items, key=lambda item: item.id)
    columns = columns_of(items, settings.balance)
    groups = whole_groups(items)
    wanted = _wanted(settings.sizes, len(items))
    sizes = np.array([len(group) for group in groups], dtype=np.int64)
    # Unlike numpy's newer generators, this one's stream is fixed for all releases.
    rng = np.random.RandomState(settings.seed)
    layout = fit_sizes(sizes, random_layout(sizes, wanted, rng), wanted)
    if not settings.random:
        layout = balanced_layout(groups, columns, layout, wanted, rng)
    parts: dict[str, list[Item]] = {name: [] for name in PARTS}
    for group, part in zip(groups, layout, strict=True):
        parts[PARTS[part]] += group
    figures = figures_of(parts, columns)
    for name, count in zip(PARTS, wanted.tolist(), strict=True):
        figures["parts"][name]["wanted"] = count
    _warn(part_sizes(sizes, layout), wanted, figures)
    recorded = settings.recorded() | {
        "sizes": [int(size) if size.is_integer() else size for size in settings.sizes],
        "balance": [] if settings.random else [column.name for column in columns],
    }
    pool, holdout, test = (tuple(sorted(item.id for item in parts[name])) for name in PARTS)
    return Split(pool, holdout, test, item_fingerprints(items), recorded, figures)


def whole_groups(items: Sequence[Item]) -> list[list[Item]]:
    """Return the items of each group."""
    members: dict[str, list[Item]] = {}
    for item in items:
        members.setdefault(item.group, []).append(item)
    if len(members) < 3:
        raise InputError(
            f"Pool, holdout and test need a group each, and these {len(items)} items make {len(members)}. "
            "Add items, or group them by a finer column."
        )
    return list(members.values())


def _wanted(sizes: tuple[float, ...], items: int) -> Ints:
    """Return the three sizes as counts that add up to `items`."""
    if min(sizes) >= 1 and sum(sizes) != items:
        fractions = ",".join(f"{size / sum(sizes):.3g}" for size in sizes)
        raise InputError(
            f"The sizes add up to {sum(sizes):.0f}, and the data has {items} items. "
            f"Give counts that add up to {items}, or the fractions {fractions}."
        )
    return apportion(sizes, items)


def _warn(reached: Ints, wanted: Ints, figures: dict[str, Any]) -> None:
    if (reached != wanted).any():
        got, asked = (", ".join(map(str, counts)) for counts in (reached, wanted))
        log.warning("Whole groups did not give the sizes %s. The nearest found are %s.", asked, got)
    effective = figures["parts"]["test"]["effective_groups"]
    if effective < _FEW_GROUPS:
        log.warning("The test part has only %.1f effective groups, so its intervals will be wide.", effective)
