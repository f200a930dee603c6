"""The keys of a study file, with their defaults and limits."""

from collections.abc import Callable, Mapping, Sized
from typing import Annotated, Any, Self, get_args

from pydantic import Discriminator, Field, NonNegativeInt, Tag, field_validator, model_validator

from evolve.config.schema import Settings
from evolve.data.images.prepare import ImagePrep
from evolve.data.source import DataSource
from evolve.data.split.make import SplitSettings
from evolve.limits import MAX_RUNS, MAX_STUDY_LIST
from evolve.messages import abbreviate
from evolve.models.identity import TOLERANCE
from evolve.models.prices import TokenPrices
from evolve.models.settings import ModelSettings, check_model_names
from evolve.rules.pipeline.keys import Frames
from evolve.rules.pipeline.kinds import KINDS
from evolve.search.settings import Protocol, SearchSettings
from evolve.stats.objective import ObjectiveName
from evolve.study.objective import OperatingPointSettings
from evolve.study.primary import PrimarySettings
from evolve.study.slurm_settings import SlurmSettings


class StrategyEntry(Settings):
    """One starting strategy. A name or path alone stands for `{use: ...}`."""

    use: str | dict[str, Any]
    """A built-in name, a YAML file, or the block itself."""
    name: str | None = None
    """What the results call it. Left out: the built-in's or the file's name."""
    mini: int | None = Field(None, ge=1)
    """This strategy's own `search.mini`."""
    metadata: tuple[str, ...] | None = None
    """The data's columns that its prompts show, in place of the block's own list."""
    baseline: bool = False
    """Score it as it starts, for comparison. It is not searched, scored without images, or transferred."""

    @model_validator(mode="wrap")
    @classmethod
    def _bare(cls, given: Any, validate: Callable[[Any], Self]) -> Self:
        return validate({"use": given} if isinstance(given, str) else given)


# A baseline is scored on the pool only to show that it runs.
_BASELINES = tuple(
    StrategyEntry(use=rule, baseline=True, mini=16)
    for rule in ("fixed", "reasoning", "order_vote", "order_rerank", "order_vote_plus")
)
# The default under `protocol: paper`, and that of every study before release 0.3.0.
PAPER_STRATEGIES = (StrategyEntry(use="fixed"), StrategyEntry(use="order_vote"))


class LimitSettings(Settings):
    """The most that a whole study may spend, with all its cells, runs and models. Give one key."""

    tokens: int | None = Field(None, ge=1)
    """Prompt and generated tokens, cached or not."""
    money: float | None = Field(None, gt=0)
    """In the currency of the models' `price`, which each of them must then give."""
    hours: float | None = Field(None, gt=0)
    """The time for which the models are busy."""

    @model_validator(mode="after")
    def _one_unit(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise ValueError("give one of tokens, money and hours, as in `limit: {tokens: 3000000}`")
        return self


class ReportSettings(Settings):
    """What a study's report shows."""

    images: bool = True
    """Keep small copies of the cases' images in `case-images`, to which the page links."""


_Split = Annotated[
    Annotated[str, Tag("file")] | Annotated[SplitSettings, Tag("settings")],
    Discriminator(lambda given: "file" if isinstance(given, str) else "settings"),
]


class StudySettings(Settings):
    """The keys of a study file."""

    data: DataSource
    """The question set. A list of them makes a grid."""
    answerer: ModelSettings
    """The model under study, or a list of them."""
    proposer: ModelSettings | None = None
    """The language model that writes new strategies. Left out: the built-in mutator."""
    models: dict[str, ModelSettings] = Field(default_factory=dict)
    """Further models by name, which the readings of a `pipeline` may ask."""
    objective: ObjectiveName | None = None
    """What is optimised and reported: `accuracy`, `balanced_accuracy`, `macro_f1` or `auc`. Left out:
    balanced accuracy if the pool's items share a small set of classes that is skewed, and else accuracy."""
    operating_point: OperatingPointSettings | None = None
    """With two classes: the sensitivity or specificity that a `pipeline`'s threshold is set to reach."""
    split: _Split = SplitSettings()
    """A split manifest, or the settings of a split to make on the first run, or a list of either."""
    folds: int | None = Field(None, ge=2, le=100)
    """Cross-validation: search and select this many times, so that every item is tested once."""
    transfer: bool = True
    """In a grid: score each cell's selections in the other cells. Test-only data is scored either way."""
    strategies: tuple[StrategyEntry, ...] = (StrategyEntry(use="pipeline"), *_BASELINES)
    """The starting strategies. Of the default ones, all but `pipeline` are baselines. Under `protocol: paper`
    the default is to search `fixed` and `order_vote`."""
    rules: str | tuple[str, ...] = ()
    """A Python file that holds rules of your own, or a list of them. Loading the study file runs them."""
    seeds: tuple[NonNegativeInt, ...] = (0, 1, 2)
    """One search for each strategy and seed."""
    budgets: tuple[NonNegativeInt, ...] = (50,)
    """Generations after the start, rounded up to whole waves. One search serves them all."""
    limit: LimitSettings | None = None
    """The most tokens, money or hours for the whole study, holdout and test included."""
    primary: PrimarySettings | None = None
    """The comparison that leads the report. It is recorded before the test part is scored."""
    protocol: Protocol = "fast"
    """Ours, or the published one. It sets the defaults of `search`."""
    search: SearchSettings = SearchSettings()
    """The search, in detail."""
    images: ImagePrep = ImagePrep()
    """How images are prepared."""
    report: ReportSettings = ReportSettings()
    """What the report shows."""
    slurm: SlurmSettings = SlurmSettings()
    """For `evolve launch`."""
    max_calls: int | None = Field(None, ge=1)
    """Stop, resumably, after this many new answerer calls in one command."""
    max_refused: NonNegativeInt = 0
    """How many items the server may refuse. Each then counts as unanswered for every strategy."""
    tolerance: float = Field(TOLERANCE, ge=0, le=1)
    """How far the probabilities of repeated calls may differ, on average, if the model is the same."""
    name: str | None = None
    """The report's title. Left out: the study file's name."""
    folder: str = "."
    """Where relative paths start, as seen from the study file."""

    @property
    def entries(self) -> tuple[StrategyEntry, ...]:
        """The starting strategies, with the protocol's own default."""
        is_paper = self.protocol == "paper" and "strategies" not in self.model_fields_set
        return PAPER_STRATEGIES if is_paper else self.strategies

    @model_validator(mode="before")
    @classmethod
    def _empty_sections(cls, given: Any) -> Any:
        """A heading with nothing under it means the same as none."""
        if not isinstance(given, Mapping):
            return given
        return {k: v for k, v in given.items() if v is not None or k not in cls.model_fields}

    @field_validator("strategies", "seeds", "budgets", mode="before")
    @classmethod
    def _not_huge(cls, given: Any) -> Any:
        if isinstance(given, Sized) and len(given) > MAX_STUDY_LIST:
            raise ValueError(f"{len(given):,} entries are over the limit of {MAX_STUDY_LIST:,}; give fewer")
        return given

    @model_validator(mode="after")
    def _few_enough_runs(self) -> Self:
        if (runs := len(self.entries) * len(self.seeds) * (self.folds or 1)) > MAX_RUNS:
            raise ValueError(
                f"{runs:,} runs are over the limit of {MAX_RUNS:,}; give fewer strategies, seeds or folds"
            )
        return self

    @field_validator("strategies", "seeds", "budgets")
    @classmethod
    def _not_empty(cls, given: tuple[Any, ...]) -> tuple[Any, ...]:
        # Not `min_length`, which also complains when the only entry is a bad one.
        if not given:
            raise ValueError("the list is empty; give at least one, or delete the line")
        return given

    @field_validator("models")
    @classmethod
    def _plain_names(cls, models: dict[str, ModelSettings]) -> dict[str, ModelSettings]:
        check_model_names(models)
        return models

    @model_validator(mode="after")
    def _one_is_searched(self) -> Self:
        if all(entry.baseline for entry in self.entries):
            raise ValueError(
                "strategies: every one is a baseline. Add one to search, or write `budgets: [0]` instead"
            )
        return self

    @model_validator(mode="after")
    def _prices_are_known(self) -> Self:
        answering = {"answerer": self.answerer} | self.models
        every = answering | ({"proposer": self.proposer} if self.proposer else {})
        lacking = [role for role, model in every.items() if not isinstance(model.price, TokenPrices)]
        example = "as in `price: {new: 2.5, cached: 1.25, generated: 10}` for a million tokens"
        if lacking and self.limit and self.limit.money:
            raise ValueError(f"limit.money: `{lacking[0]}` has no prices in money. Give them, {example}")
        if 0 < len(answering.keys() & lacking) < len(answering):
            raise ValueError(
                f"`{lacking[0]}` has no prices in money, so its cost cannot be compared with that of the "
                f"models that have. Give them, {example}"
            )
        return self

    @model_validator(mode="after")
    def _space_is_known(self) -> Self:
        space = self.search.space
        for key, given, known in ("scores", space.scores, KINDS), ("frames", space.frames, get_args(Frames)):
            if unknown := [value for value in given or () if value not in known]:
                raise ValueError(
                    f"search.space.{key}: there is no {unknown[0]!r}; choose from {', '.join(known)}"
                )
        for name in self.search.space.models or ():
            if name not in ("answerer", *self.models):
                raise ValueError(
                    f"search.space.models: {name!r} is neither `answerer` nor a name under `models`"
                )
        return self

    @model_validator(mode="after")
    def _folds_make_their_splits(self) -> Self:
        if self.folds and isinstance(self.split, str):
            raise ValueError(
                "`folds` makes its own splits, so `split` cannot be a manifest. Delete one of the two; "
                "settings such as `split: {seed: 1}` may stay"
            )
        return self

    @field_validator("seeds", "budgets")
    @classmethod
    def _each_once(cls, numbers: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(numbers)) < len(numbers):
            raise ValueError(f"[{abbreviate(numbers, 20)}] repeats a number; list each once")
        if max(numbers) >= 2**63:
            raise ValueError(f"{max(numbers)} is too large to store; give a number below 2**63")
        return tuple(sorted(numbers))
