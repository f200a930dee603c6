"""The settings of one search, and where the two protocols differ."""

from itertools import pairwise
from typing import Any, Literal, Self

from pydantic import Field, field_validator

from evolve.config.schema import Settings
from evolve.records.events import Positions
from evolve.search.space import Space

Protocol = Literal["fast", "paper"]

_PAPER: dict[str, Any] = {
    "positions": "published",
    "fitness": "accuracy",
    "race": (),
    "share_best": False,
    "milestone_every": 10,
    "finalists": 3,
    "alpha": None,
    "feedback": "score",
}


class SearchSettings(Settings):
    """The settings of the island model, the race and the selection."""

    islands: int = Field(5, ge=1, le=64)
    """Each island makes one proposal a wave."""
    archive: int = Field(40, ge=1)
    """How many strategies may be parents. A better newcomer replaces the worst."""
    pressure: float = Field(10, ge=0)
    """How sharply the draw of a parent favours scores above the median."""
    archive_inspirations: int = Field(4, ge=0)
    """Strategies of the island, drawn from the archive, that the proposer sees."""
    top_inspirations: int = Field(2, ge=0)
    """The island's best strategies, which the proposer sees too."""
    diff_share: float = Field(0.85, ge=0, le=1)
    """The share of patches asked for as search-and-replace; the rest are whole blocks."""
    attempts: int = Field(3, ge=1)
    """Tries at a valid, new block, each told the last one's error."""
    temperatures: tuple[float, ...] = Field((0, 0.4, 0.8), min_length=1)
    """The proposer's temperature is drawn from these."""
    migration_every: int = Field(10, ge=0)
    """Generations between migrations; 0 for none."""
    migration_share: float = Field(0.1, ge=0, le=1)
    """The share of an island that leaves, and at least one."""
    mini: int = Field(256, ge=1)
    """Pool items that candidates are scored on, stratified by answer and modality."""
    cost: float = Field(0, ge=0)
    """Fitness given up for each call per item: at 0.01, a second call must earn one point. For
    `pipeline`, it is charged for each multiple of the start's tokens."""
    finalists: int = Field(1, ge=1)
    """The best by search score, which go to the holdout."""
    positions: Positions = "balanced"
    """Options as published, or permuted to spread gold over the letters."""
    fitness: Literal["ranked_margin", "accuracy"] = "ranked_margin"
    """What candidates are ranked by."""
    race: tuple[float, ...] = (0.125, 0.3125)
    """The shares of the mini after which weak candidates are pruned. If empty, none is pruned."""
    share_best: bool = True
    """Give a new best strategy to every island at once."""
    milestone_every: int = Field(0, ge=0)
    """Generations between scorings of the best strategy on the whole pool; 0 for none."""
    alpha: float | None = Field(0.05, gt=0, le=0.5)
    """A finalist replaces the start only if its lead on the holdout passes a one-sided test at this level,
    shared among the finalists. Null: the holdout's best wins."""
    feedback: Literal["failures", "score"] = "failures"
    """What the proposer is told of the parent."""
    max_cost: float = Field(100, ge=1)
    """For `pipeline`: the most that a strategy may cost, as a multiple of the start's priced tokens."""
    space: Space = Space()
    """For `pipeline`: the readings that the search may try."""

    @field_validator("race")
    @classmethod
    def _growing(cls, shares: tuple[float, ...]) -> tuple[float, ...]:
        if not all(a < b for a, b in pairwise((0, *shares, 1))):
            raise ValueError("give growing shares between 0 and 1, like [0.125, 0.375]")
        return shares

    def under(self, protocol: Protocol) -> Self:
        """Return the settings with the protocol's own value for each key that was not given."""
        own = _PAPER if protocol == "paper" else {}
        return self.model_copy(update={key: own[key] for key in own.keys() - self.model_fields_set})

    def waves(self, budget: int) -> int:
        """Return the number of waves that a budget of generations takes, rounded up."""
        return -(-budget // self.islands)

    def due(self, every: int, wave: int) -> bool:
        """Whether a multiple of `every` generations falls within this wave."""
        return bool(every and wave) and wave * self.islands // every > (wave - 1) * self.islands // every
