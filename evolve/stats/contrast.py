"""The paired difference between two tables of scores, and its verdict after Holm's correction."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from evolve.stats.estimate import Estimate
from evolve.stats.holm import holm
from evolve.stats.paired import paired
from evolve.stats.scores import ScoreTable

ALPHA = 0.05
# A strategy compared with itself differs on no item, so its interval has no width.
NO_CHANGE = Estimate(0.0, (0.0, 0.0))


@dataclass(frozen=True)
class Contrast:
    """The difference A - B, paired by item and by seed."""

    estimate: Estimate
    p: float
    items: int
    seeds: int
    # Whether both sides are the same strategy in every seed. This does not depend on their scores.
    unchanged: bool = False
    # The adjusted p-value. It stays 1, so nothing is claimed, until a `Family` corrects it.
    holm: float = 1.0
    # Whether it was declared before the test part was scored. Then `holm` is `p` itself.
    primary: bool = False
    names: tuple[str, str] = ("A", "B")
    # The cell that it belongs to, where a table holds the comparisons of several.
    scope: str = ""

    @property
    def counted(self) -> bool:
        """Whether it is in Holm's family. Comparing a strategy with itself tests nothing."""
        return not (self.unchanged or self.primary)

    @property
    def claimed(self) -> bool:
        """Whether the difference is significant after Holm's correction."""
        return self.holm < ALPHA

    @property
    def verdict(self) -> Literal["gain", "loss", "unresolved", "unchanged"]:
        if self.unchanged:
            return "unchanged"
        if not self.claimed:
            return "unresolved"
        return "gain" if self.estimate.value > 0 else "loss"

    @property
    def label(self) -> str:
        label = " vs ".join(self.names) + " (primary)" * self.primary
        return f"{self.scope}, {label}" if self.scope else label


C = TypeVar("C", bound=Contrast)


def contrast(a: ScoreTable, b: ScoreTable, *, method: str = "jackknife", unchanged: bool = False) -> Contrast:
    """Return A - B, not yet corrected. A table with one seed is paired with every seed of the other."""
    if a.ids != b.ids:
        raise ValueError("The tables have different items.")
    if unchanged:
        return Contrast(NO_CHANGE, 1.0, a.items, a.seeds, unchanged=True)
    tested = paired(a.credit, b.credit, a.groups, method=method)
    return Contrast(tested.estimate, tested.p, tested.items, tested.seeds)


def difference_of_gains(
    first: tuple[ScoreTable, ScoreTable], second: tuple[ScoreTable, ScoreTable]
) -> Estimate:
    """Return one paired difference minus another on the same items. Each is given as its two sides."""
    (a, b), (c, d) = first, second
    # Scores run from 0 to 1, so the difference of two differences is found by halves.
    half = paired((a.credit + d.credit) / 2, (b.credit + c.credit) / 2, a.groups)
    return Estimate(2 * half.delta, (2 * half.ci[0], 2 * half.ci[1]))


class Family:
    """The contrasts on which one page may base a claim, over which Holm's correction is made."""

    def __init__(self, contrasts: Iterable[Contrast]) -> None:
        ps = [each.p for each in contrasts if each.counted]
        self.size = len(ps)
        # The correction gives equal p-values the same result.
        self._adjusted = dict(zip(ps, holm(ps), strict=True))

    def corrected(self, member: C) -> C:
        """Return one of the family's contrasts with its adjusted p-value."""
        return replace(member, holm=self._adjusted[member.p] if member.counted else member.p)
