"""A study's stored settings, typed. Runs are configured from these alone, so a replay needs no study file."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from pydantic import Field

from evolve.config.schema import Settings
from evolve.data.images.prepare import ImagePrep
from evolve.data.source import DataSource
from evolve.models.prices import Ratios, TokenPrices
from evolve.models.settings import ModelSettings
from evolve.records.events import Limit
from evolve.records.folder import StudyRecord
from evolve.rules.base import Block
from evolve.rules.registry import parse_block
from evolve.search.budget import Budget
from evolve.search.settings import SearchSettings
from evolve.stats.objective import ACCURACY, Objective, OperatingPoint


class StoredSettings(Settings):
    """The part of a study's record that its runs need. A model here has no address."""

    data: DataSource
    answerer: ModelSettings
    proposer: ModelSettings | None
    models: dict[str, ModelSettings]
    # By role: the price of a new token where it is not 1, the prices in money where there are any, the
    # measured ratios between prices, and the optional kinds of call that can be answered.
    prices: dict[str, float]
    token_prices: dict[str, TokenPrices] = Field(default_factory=dict)
    ratios: dict[str, dict[str, float]] = Field(default_factory=dict)
    features: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    search: SearchSettings
    minis: dict[str, int]
    images: ImagePrep

    @classmethod
    def of(cls, record: StudyRecord) -> Self:
        needed = {key: value for key, value in record.settings.items() if key in cls.model_fields}
        return cls.parse(needed, "the settings in study.json")

    @property
    def by_role(self) -> dict[str, ModelSettings]:
        roles = {"answerer": self.answerer, "proposer": self.proposer}
        return {role: model for role, model in roles.items() if model} | self.models

    @property
    def prices_by_model(self) -> dict[str | None, float | TokenPrices]:
        """The prices of tokens, by the name of each further model. None is the answerer."""
        timed = {role: Ratios(**own).prices(self.prices.get(role, 1.0)) for role, own in self.ratios.items()}
        by_role: dict[str, float | TokenPrices] = {**self.prices, **timed, **self.token_prices}
        return {name: by_role.get(name or "answerer", 1.0) for name in (None, *self.models)}


@dataclass(frozen=True)
class RunConfig:
    """The settings of one run: a starting strategy, a seed, and the budgets to reach."""

    strategy: str
    seed: int
    start: Block
    search: SearchSettings
    budgets: tuple[int, ...]
    images: ImagePrep
    # The prices of tokens, by the name of each further model. None is the answerer.
    prices: Mapping[str | None, float | TokenPrices]
    fold: int | None = None
    baseline: bool = False
    limit: Limit | None = None
    objective: Objective = ACCURACY
    operating_point: OperatingPoint | None = None

    @property
    def stream_seed(self) -> int:
        """The seed of the run's random streams.

        Each fold has its own. With the same proposals in all of them, the folds would measure the luck of one
        search, and not the method.
        """
        return self.seed if self.fold is None else self.seed + (self.fold + 1) * 2**63

    @property
    def budget(self) -> Budget:
        return Budget(self.search, self.budgets, self.baseline)

    @property
    def waves(self) -> int:
        return self.budget.waves


def run_config(record: StudyRecord, strategy: str, seed: int, budgets: tuple[int, ...] = ()) -> RunConfig:
    stored = StoredSettings.of(record)
    search = stored.search.model_copy(update={"mini": stored.minis[strategy]})
    start = parse_block(record.strategies[strategy], f"the stored strategy {strategy!r}")
    prices = stored.prices_by_model
    baseline = strategy in record.baselines
    return RunConfig(
        *(strategy, seed, start, search, budgets, stored.images, prices, record.fold, baseline, record.limit),
        objective=record.objective,
        operating_point=record.operating_point,
    )
