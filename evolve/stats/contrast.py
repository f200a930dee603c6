"""The paired difference between two tables of scores, and its verdict after correction."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import numpy as np

from evolve.stats.bootstrap import percentile, resampled_means
from evolve.stats.estimate import Effect, Estimate
from evolve.stats.holm import holm
from evolve.stats.objective import ACCURACY, Objective
from evolve.stats.paired import check_method, paired
from evolve.stats.pooled import pooled
from evolve.stats.scores import ScoreTable
from evolve.stats.totals import by_group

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
    # Whether it was declared before the test part was scored. If it is the only one, `holm` is `p` itself.
    primary: bool = False
    # Why nothing may be claimed whatever the p-value, if there is a reason.
    withheld: str = ""
    # Whether A is shown to beat the best constant answer. If it is not, a lead for A is not a gain.
    above_constant: bool = True
    objective: Objective = ACCURACY
    names: tuple[str, str] = ("A", "B")
    # The cell that it belongs to, where a table holds the comparisons of several.
    scope: str = ""

    @property
    def counted(self) -> bool:
        """Whether it is in Holm's family. Comparing a strategy with itself tests nothing."""
        return not (self.unchanged or self.primary)

    @property
    def significant(self) -> bool:
        """Whether the difference is significant after the page's correction."""
        return self.holm < ALPHA and not self.withheld

    @property
    def claimed(self) -> bool:
        return self.verdict in ("gain", "loss")

    @property
    def trivial(self) -> bool:
        """Whether A has a significant lead that is no gain."""
        return self.verdict == "not above constant"

    @property
    def verdict(self) -> Literal["gain", "loss", "not above constant", "unresolved", "unchanged"]:
        if self.unchanged:
            return "unchanged"
        if not self.significant:
            return "unresolved"
        if self.estimate.value < 0:
            return "loss"
        return "gain" if self.above_constant else "not above constant"

    @property
    def label(self) -> str:
        label = " vs ".join(self.names) + " (primary)" * self.primary
        return f"{self.scope}, {label}" if self.scope else label


C = TypeVar("C", bound=Contrast)


def contrast(a: ScoreTable, b: ScoreTable, *, method: str = "jackknife", unchanged: bool = False) -> Contrast:
    """Return A - B, not yet corrected. A table with one seed is paired with every seed of the other."""
    if a.ids != b.ids:
        raise ValueError("The tables have different items.")
    if a.objective.name != b.objective.name:
        raise ValueError("The tables have different objectives.")
    if unchanged:
        return Contrast(NO_CHANGE, 1.0, a.items, a.seeds, unchanged=True, objective=a.objective)
    tested = _by_class(a, b, method) if a.by_class else paired(a.credit, b.credit, a.groups, method=method)
    return Contrast(tested.estimate, tested.p, a.items, max(a.seeds, b.seeds), objective=a.objective)


def _by_class(a: ScoreTable, b: ScoreTable, method: str) -> Effect:
    check_method(method)
    units = range(a.items) if method == "item-bootstrap" else a.groups
    term, delta = replace(a, groups=units).term(b), a.value - b.value
    if method == "jackknife":
        return replace(pooled([term]), delta=delta)
    low, high, p = percentile(resampled_means(by_group(term.differences, units), 0), ALPHA)
    # As for accuracy, a bootstrap is widened to what a sample can miss.
    found = pooled([replace(term, differences=np.full_like(term.differences, delta))])
    ci = max(-1.0, min(low, found.ci[0])), min(1.0, max(high, found.ci[1]))
    return Effect(delta, ci, max(p, found.p))


def beats(scores: ScoreTable, constant: ScoreTable) -> bool:
    """Whether a system is shown to beat a constant answer.

    A gain needs this as well as its own test. Requiring both can only remove claims, so it takes no share of
    a page's 5%.
    """
    return lead_over(scores, constant).sign > 0


def lead_over(scores: ScoreTable, constant: ScoreTable) -> Estimate:
    """Return a system's lead over a constant answer.

    Where the constant's score is the same on any sample, the interval is the system's own, moved by that.
    """
    if not scores.by_class or np.ptp(constant.contributions) > 1e-12:
        return contrast(scores, constant).estimate
    own, fixed = scores.estimate, constant.value
    return Estimate(own.value - fixed, (own.ci[0] - fixed, own.ci[1] - fixed))


def difference_of_gains(
    first: tuple[ScoreTable, ScoreTable], second: tuple[ScoreTable, ScoreTable]
) -> Estimate:
    """Return one paired difference minus another on the same items. Each is given as its two sides."""
    (a, b), (c, d) = first, second
    # Scores run from 0 to 1, so the difference of two differences is found by halves.
    more, less = (a.contributions + d.contributions) / 2, (b.contributions + c.contributions) / 2
    if a.by_class:
        term = a.term(b)
        half = pooled([replace(term, differences=more - less, unseen=term.unseen / 2)])
    else:
        half = paired(more, less, a.groups)
    return Estimate(2 * half.delta, (2 * half.ci[0], 2 * half.ci[1]))


class Family:
    """The contrasts on which one page may base a claim. The chance that any claim is false is at most 5%.

    Any primary comparisons are tested first. The others follow only if all of those show a difference. Each
    of the two steps has Holm's correction.
    """

    def __init__(self, contrasts: Iterable[Contrast]) -> None:
        tested = [each for each in contrasts if not each.unchanged]
        steps = {primary: [each.p for each in tested if each.primary == primary] for primary in (True, False)}
        self.size = len(steps[False])
        # The correction gives equal p-values the same result.
        self._adjusted = {primary: dict(zip(ps, holm(ps), strict=True)) for primary, ps in steps.items()}
        self._gated = any(p >= ALPHA for p in self._adjusted[True].values())

    def corrected(self, member: C) -> C:
        """Return one of the family's contrasts with its adjusted p-value."""
        adjusted = member.p if member.unchanged else self._adjusted[member.primary][member.p]
        gate = "the primary comparison shows no difference" * (self._gated and member.counted)
        return replace(member, holm=adjusted, withheld=member.withheld or gate)
