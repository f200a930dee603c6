"""Loading a study file, with its starting strategies and its own rules."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import Any, Self

from evolve.config.schema import huge_numbers
from evolve.config.yaml import read_yaml
from evolve.data.source import DataSource
from evolve.errors import InputError
from evolve.evaluation.requirements import check_readings
from evolve.models.settings import ROLES, ModelSettings, told_apart
from evolve.records.folder import StudyRecord
from evolve.rules.base import Block
from evolve.rules.files import RuleFile
from evolve.rules.pipeline import Pipeline
from evolve.rules.registry import complete_block, load_rules, load_strategy
from evolve.search.settings import SearchSettings
from evolve.stats.objective import OperatingPoint
from evolve.study.keys import PAPER_STRATEGIES, StrategyEntry, StudySettings

# The name of a strategy, or of a grid's entry, is also its folder's.
FOLDER_NAME = re.compile(r"\w[\w .+-]{0,79}")
# The keys that make a study a grid when they hold a list.
GRID_KEYS = ("data", "answerer", "split")


@dataclass(frozen=True)
class StudyFile:
    """A loaded study file with its starting strategies. Relative paths start at `base`, which is absolute."""

    settings: StudySettings
    name: str
    base: Path
    starts: dict[str, Block]
    minis: dict[str, int]
    # The file of each rule that a start takes from one.
    rule_files: dict[str, RuleFile] = field(default_factory=dict, kw_only=True)
    # The starts that are scored and not searched.
    baselines: tuple[str, ...] = field(default=(), kw_only=True)
    # Which of `settings.folds` this is, once a cross-validation has been divided into its studies.
    fold: int | None = None
    # In a grid: the other question sets that this study's answerer is asked about.
    other_data: tuple[DataSource, ...] = ()

    @property
    def data(self) -> DataSource:
        return self.settings.data.resolved(self.base)

    @property
    def search(self) -> SearchSettings:
        return self.settings.search.under(self.settings.protocol)

    @property
    def operating_point(self) -> OperatingPoint | None:
        return self.settings.operating_point.point if self.settings.operating_point else None

    @property
    def models(self) -> dict[str, ModelSettings]:
        """Every model of the study by its role: the answerer, the proposer, and then those under `models`."""
        roles = {"answerer": self.settings.answerer, "proposer": self.settings.proposer}
        return {role: model for role, model in roles.items() if model} | self.settings.models

    def with_model(self, role: str, model: ModelSettings) -> Self:
        """Return the study with other settings for one of its models."""
        update = {role: model} if role in ROLES else {"models": self.settings.models | {role: model}}
        return replace(self, settings=self.settings.model_copy(update=update))

    @property
    def runs(self) -> list[tuple[str, int]]:
        """Every pair of a strategy's name and a seed."""
        return [(strategy, seed) for strategy in self.starts for seed in self.settings.seeds]

    def continuing(self, earlier: Iterable[StudyRecord]) -> Self:
        """Return the study with the default strategies of earlier releases, if its folder began with them."""
        names = [str(entry.use) for entry in PAPER_STRATEGIES]
        searched = (record.strategies.keys() - set(record.baselines) for record in earlier)
        if "strategies" in self.settings.model_fields_set or not any({*names} <= own for own in searched):
            return self
        starts = {name: load_strategy(name) for name in names}
        return replace(
            self, starts=starts, minis=dict.fromkeys(names, self.settings.search.mini), baselines=()
        )

    def capped(self, max_calls: int | None) -> Self:
        """Return the study with another cap on new calls, if one is given."""
        if max_calls is None:
            return self
        given = {key: getattr(self.settings, key) for key in self.settings.model_fields_set}
        return replace(
            self, settings=StudySettings.parse(given | {"max_calls": max_calls}, "the cap on calls")
        )


# A study file's path, its keys, or a study that is already loaded.
StudySource = str | Path | Mapping[str, Any] | StudyFile


def load_study(study: StudySource) -> StudyFile:
    """Load one study. `load_plan` also loads a grid."""
    if isinstance(study, StudyFile):
        return study
    keys, path = read_study(study)
    if listed := listed_keys(keys):
        raise InputError(
            f"{path}: `{listed[0]}` is a list, which makes a grid, and this command takes a single study. "
            "Give it a file with one entry. `run` and `launch` take a grid, and start its servers themselves."
        )
    return parse_study(keys, path)


def read_study(study: str | Path | Mapping[str, Any]) -> tuple[Any, Path]:
    """Return a study's keys and its file. Keys given directly count as a file in the working directory."""
    if isinstance(study, Mapping):
        return _paths_as_text(study), Path("study")
    return read_yaml(Path(study)) or {}, Path(study)


def _paths_as_text(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _paths_as_text(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_paths_as_text(inner) for inner in value]
    return str(value) if isinstance(value, PurePath) else value


def listed_keys(keys: Any) -> list[str]:
    """Return those of `data`, `answerer` and `split` that hold a list, as the file spells them."""
    given = keys.items() if isinstance(keys, Mapping) else ()
    return [key for key, value in given if str(key).strip().lower() in GRID_KEYS and isinstance(value, list)]


def parse_study(keys: Any, path: Path) -> StudyFile:
    """Return the study that `keys` describe, as if they had been read from `path`."""
    settings = StudySettings.parse(keys, str(path))
    if key := next(huge_numbers(settings.model_dump(mode="json")), None):
        raise InputError(
            f"{path}: {key}: the number is too large to be stored. Use one of at most 18 digits."
        )
    if settings.operating_point and 0 in settings.budgets:
        raise InputError(
            f"{path}: budget 0 selects the start as it is, without the threshold of operating_point. Give "
            "budgets of 1 or more. The start is scored in any case."
        )
    base = (path.parent / settings.folder).resolve()
    starts: dict[str, Block] = {}
    minis: dict[str, int] = {}
    baselines: list[str] = []
    own = load_rules(settings.rules, base)
    for entry in settings.entries:
        name, block = _start(entry, base, f"{path}: strategies", own)
        if not FOLDER_NAME.fullmatch(name):
            raise InputError(
                f"{path}: {name!r} cannot name a strategy. Give it a `name` of letters and digits."
            )
        if name.lower() in map(str.lower, starts):
            raise InputError(
                f"{path}: two strategies are called {name!r}. Write one as {{use: ..., name: ...}}."
            )
        check_readings(block, settings.models, settings.images, f"{path}: strategies: {name}")
        if settings.operating_point and not (entry.baseline or isinstance(block, Pipeline)):
            raise InputError(
                f"{path}: operating_point sets the threshold of a `pipeline`, and {name} has none. Search "
                f"`pipeline`, and give {name} `baseline: true`."
            )
        starts[name], minis[name] = block, entry.mini or settings.search.mini
        baselines += [name] * entry.baseline
    used = {block.rule: own[block.rule] for block in starts.values() if block.rule in own}
    study = StudyFile(
        settings, settings.name or path.stem, base, starts, minis, rule_files=used, baselines=tuple(baselines)
    )
    for role, model in study.models.items():
        if (identified := model.identified(base)) is not model:
            study = study.with_model(role, identified)
    for role, model in told_apart(study.settings.answerer, study.settings.models).items():
        study = study.with_model(role, model)
    return study


def _start(entry: StrategyEntry, base: Path, where: str, own: Collection[str]) -> tuple[str, Block]:
    if isinstance(entry.use, str):
        block, name = load_strategy(entry.use, base, own), Path(entry.use).stem
        name = block.rule if name.lower() == block.rule else name
    else:
        block = complete_block(entry.use, where, own)
        name = block.rule
    if isinstance(block, Pipeline):
        # Weights and examples must come from this study's own pool.
        block = block.unfitted()
    if entry.metadata is not None:
        block = block.model_copy(update={"metadata": entry.metadata})
    return entry.name or name, block
