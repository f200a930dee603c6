"""A study file as a plan of cells, each an ordinary study. Without lists or `folds`, it has one cell."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, product
from pathlib import Path, PurePath
from typing import Any, Self

from evolve.config.schema import Settings
from evolve.data.source import DataSource
from evolve.data.split.make import SplitSettings
from evolve.errors import InputError
from evolve.limits import MAX_RUNS, MAX_STUDY_LIST
from evolve.models.settings import ModelSettings, model_settings
from evolve.records.plan import ALL_ITEMS, SINGLE, GridCell
from evolve.study.primary import Choices
from evolve.study.settings import (
    FOLDER_NAME,
    GRID_KEYS,
    StudyFile,
    StudySource,
    listed_keys,
    parse_study,
    read_study,
)

# Files with these names are better known by their folder's.
_GENERIC_STEMS = {"items", "data", "questions", "metadata", "train", "test", "split"}


class GridEntry(Settings):
    """The keys that an entry of a list may have beside its usual ones."""

    name: str | None = None
    """What the results call it, and its folder's name. Left out: the file's or the model's name."""
    test_only: bool = False
    """For `data`: nothing is searched on it, and the other cells' selections are scored on all its items."""
    path: str | None = None
    """For `split`: a manifest, where the entry also needs other keys."""
    data: str | None = None
    """For `split`: the name of the data set that it belongs to. Left out: it applies to all of them."""


_OWN_KEYS = {"data": ("name", "test_only"), "answerer": ("name",), "split": ("name", "path", "data")}


@dataclass(frozen=True)
class Plan:
    """A loaded study file."""

    # An ordinary study for each cell and fold. They differ in their data, answerer, split and fold alone.
    studies: dict[GridCell, StudyFile]
    # For each test-only data set and answerer: a study with those two, which is never searched.
    test_only: dict[GridCell, StudyFile] = field(default_factory=dict)
    # None where the keys were given directly.
    file: Path | None = None

    @property
    def is_grid(self) -> bool:
        """Whether it has lists or folds, so that each cell has a folder of its own."""
        return SINGLE not in self.studies

    @property
    def first(self) -> StudyFile:
        """A study from which to read the settings that all of them share."""
        return next(iter(self.studies.values()))

    @property
    def every(self) -> dict[GridCell, StudyFile]:
        return self.studies | self.test_only

    @property
    def answerers(self) -> list[str]:
        return list(dict.fromkeys(cell.answerer for cell in self.studies))

    def of_answerer(self, answerer: str) -> "Plan":
        """Return the searched cells of one answerer."""
        return Plan({cell: study for cell, study in self.studies.items() if cell.answerer == answerer})

    def changed(self, change: Callable[[GridCell, StudyFile], StudyFile]) -> Self:
        """Return the plan with `change` applied to each study."""
        studies, test_only = (
            {cell: change(cell, study) for cell, study in each.items()}
            for each in (self.studies, self.test_only)
        )
        return replace(self, studies=studies, test_only=test_only)

    def capped(self, max_calls: int | None) -> Self:
        """Return the plan with another cap on new calls, if one is given."""
        return self.changed(lambda _, study: study.capped(max_calls))


# A study file's path, its keys, or what is already loaded.
PlanSource = StudySource | Plan


def load_plan(study: PlanSource) -> Plan:
    """Load a study file, and divide it into its cells."""
    if isinstance(study, Plan):
        return study
    if isinstance(study, StudyFile):
        values = study.settings.data, study.settings.answerer, study.settings.split
        data, answerer, split = map(_default_name, values)
        cell = GridCell(data, answerer, split) if study.settings.folds else SINGLE
        return _plan({cell: study}, {})
    keys, path = read_study(study)
    plan = _parse_grid(keys, path) if listed_keys(keys) else load_plan(parse_study(keys, path))
    return replace(plan, file=None if isinstance(study, Mapping) else path)


def _plan(cells: Mapping[GridCell, StudyFile], test_only: dict[GridCell, StudyFile]) -> Plan:
    studies = {
        replace(cell, fold=fold): replace(study, fold=fold)
        for cell, study in cells.items()
        for fold in (range(study.settings.folds) if study.settings.folds else [None])
    }
    plan = Plan(studies, test_only)
    if primary := plan.first.settings.primary:
        Choices(plan.first.starts, plan.first.settings.budgets, list(cells)).sides(primary)
    sources = {cell.data: study.data for cell, study in plan.every.items()}
    return plan.changed(
        lambda cell, study: replace(study, other_data=tuple(s for n, s in sources.items() if n != cell.data))
    )


@dataclass(frozen=True)
class _Entry:
    own: GridEntry
    value: DataSource | ModelSettings | SplitSettings | str
    name: str = ""


def _parse_grid(given: Mapping[Any, Any], path: Path) -> Plan:
    keys = _plain_keys(given, str(path))
    if missing := [key for key in ("data", "answerer") if keys.get(key) is None]:
        raise InputError(f"{path}: the key {missing[0]!r} is missing; add it")
    data, answerers, splits = (_entries(key, keys.get(key), path) for key in GRID_KEYS)
    data, answerers = _named(data, f"{path}: data"), _named(answerers, f"{path}: answerer")
    searched = [entry for entry in data if not entry.own.test_only]
    if not searched:
        raise InputError(f"{path}: every data set is `test_only`. Add one to search on.")
    names = [entry.name for entry in searched]
    if unknown := [split.own.data for split in splits if split.own.data not in (None, *names)]:
        raise InputError(
            f"{path}: split: {unknown[0]!r} is not a data set that is searched. Those are {', '.join(names)}."
        )

    def study(*values: object) -> StudyFile:
        return parse_study(keys | dict(zip(GRID_KEYS, values, strict=True)), path)

    if len(data) * len(answerers) > MAX_RUNS:
        raise InputError(f"{path}: the grid is over the limit of {MAX_RUNS:,} cells. Give fewer entries.")
    chosen: dict[GridCell, tuple[object, ...]] = {}
    for source in searched:
        own = [split for split in splits if split.own.data in (None, source.name)]
        own = _named(own or [_Entry(GridEntry(), SplitSettings())], f"{path}: split")
        for model, split in product(answerers, own):
            chosen[GridCell(source.name, model.name, split.name)] = source.value, model.value, split.value
        if len(chosen) > MAX_RUNS:
            break
    first = study(*next(iter(chosen.values())))
    if (runs := len(chosen) * (first.settings.folds or 1) * len(first.runs)) > MAX_RUNS:
        raise InputError(
            f"{path}: {runs:,} runs or more are over the limit of {MAX_RUNS:,}. Give fewer entries."
        )
    test_only = {
        GridCell(source.name, model.name, ALL_ITEMS): study(source.value, model.value, None)
        for source, model in product(data, answerers)
        if source.own.test_only
    }
    return _plan({cell: study(*values) for cell, values in chosen.items()}, test_only)


def _plain_keys(given: Mapping[Any, Any], where: str) -> dict[str, Any]:
    try:
        return Settings.plain_keys(given)
    except ValueError as error:
        raise InputError(f"{where}: {error}") from None


def _entries(key: str, given: Any, path: Path) -> list[_Entry]:
    if not isinstance(given, list):
        return [_entry(key, {} if given is None else given, f"{path}: {key}")]
    if not 0 < len(given) <= MAX_STUDY_LIST:
        raise InputError(f"{path}: {key}: the list has {len(given):,} entries. Give 1 to {MAX_STUDY_LIST:,}.")
    return [_entry(key, entry, f"{path}: {key}, entry {n}") for n, entry in enumerate(given, start=1)]


def _entry(key: str, given: Any, where: str) -> _Entry:
    own = GridEntry()
    if isinstance(given, Mapping):
        keys = _plain_keys(given, where)
        own = GridEntry.parse({k: v for k, v in keys.items() if k in _OWN_KEYS[key]}, where)
        given = {k: v for k, v in keys.items() if k not in _OWN_KEYS[key]}
    if key == "data":
        return _Entry(own, DataSource.parse(given, where))
    if key == "answerer":
        return _Entry(own, model_settings(given, where))
    if re.fullmatch(r"[\d.]+", str(given)):
        raise InputError(
            f"{where}: {given} is a number. For a split's sizes, write `split: {{sizes: [...]}}`."
        )
    if own.path and given:
        raise InputError(f"{where}: a manifest is already made, so it takes no `{next(iter(given))}`.")
    return _Entry(own, own.path or (given if isinstance(given, str) else SplitSettings.parse(given, where)))


def _named(entries: Sequence[_Entry], where: str) -> list[_Entry]:
    """Return the entries with distinct names. A default name that is taken gets a number."""
    taken: set[str] = set()
    for name in (entry.own.name for entry in entries if entry.own.name is not None):
        if not FOLDER_NAME.fullmatch(name):
            raise InputError(f"{where}: {name!r} cannot name a folder. Give a `name` of letters and digits.")
        if name.lower() in taken:
            raise InputError(f"{where}: two entries are called {name!r}. Give each its own `name`.")
        taken.add(name.lower())
    named = []
    for entry in entries:
        name = entry.own.name or _first_free(_default_name(entry.value), taken)
        taken.add(name.lower())
        named.append(replace(entry, name=name))
    return named


def _first_free(stem: str, taken: Iterable[str]) -> str:
    names = (stem if copy == 1 else f"{stem}-{copy}" for copy in count(1))
    return next(name for name in names if name.lower() not in taken)


def _default_name(value: DataSource | ModelSettings | SplitSettings | str) -> str:
    if isinstance(value, SplitSettings):
        name = f"{'random' if value.random else 'split'}-{value.seed}"
    elif isinstance(value, ModelSettings):
        name = PurePath(value.model).name
    else:
        file = PurePath(value if isinstance(value, str) else value.path)
        name = file.parent.name if file.stem.lower() in _GENERIC_STEMS else ""
        name = name.strip(".") or file.stem
    return re.sub(r"[^\w.+-]+", "-", name).strip(".+-")[:60] or "unnamed"
