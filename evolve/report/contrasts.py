"""The paired comparisons behind the conclusions on studies."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal

from evolve.records.events import Positions
from evolve.report.results import Results, best_on_holdout
from evolve.report.sides import Side, budget_sides, main_sides, on_shared_seeds, searched_sides
from evolve.stats.contrast import Contrast
from evolve.stats.estimate import Estimate

ContrastKind = Literal["rule", "evolution", "budget", "study", "declared"]
OTHER_POSITIONS: dict[Positions, Positions] = {"published": "balanced", "balanced": "published"}


@dataclass(frozen=True, kw_only=True)
class StudyContrast(Contrast):
    """A contrast on the test part, with its two sides and the question that it answers."""

    question: ContrastKind
    a: Side
    b: Side

    def recompute(self, *, positions: Positions | None = None, method: str = "jackknife") -> Estimate:
        """Return the same difference on other positions, or with another interval method."""
        return self.a.minus(self.b, "test", positions, method).estimate


def study_contrast(question: ContrastKind, a: Side, b: Side, names: tuple[str, str]) -> StudyContrast:
    """Return A - B on the test part, not yet corrected."""
    # A baseline's lead is the other side's loss, which is reported whatever a constant answer scores.
    found = replace(a.minus(b), names=names, above_constant=a.is_baseline or a.above_constant())
    return StudyContrast(**vars(found), question=question, a=a, b=b)


def _leader_first(question: Literal["rule", "study"], a: Side, b: Side) -> Iterator[StudyContrast]:
    """Yield the comparison on shared seeds, if any, with the better side first.

    The test is two-sided, so the order only makes the result easier to read.
    """

    def name(side: Side) -> str:
        return side.label if question == "rule" else f"{side.study.name} ({side.strategy})"

    if (shared := on_shared_seeds(a, b))[0].results:
        a, b = sorted(shared, key=lambda side: -side.scores().value)
        yield study_contrast(question, a, b, (name(a), name(b)))


def contrasts_within(study: Results) -> Iterator[StudyContrast]:
    """Yield one study's comparisons: between rules, against the start, and between budgets."""
    for a, b in combinations(main_sides(study), 2):
        if not (a.is_baseline and b.is_baseline):
            yield from _leader_first("rule", a, b)
    if study.budget > 0:
        for side in searched_sides(study):
            yield study_contrast("evolution", side, side.start, (f"{side.strategy}: selected", "start"))
    for strategy in study.searched:
        searched = [side for side in budget_sides(study, strategy) if side.budget > 0]
        # Two budgets that round up to the same wave give the same search, so they are not compared.
        if searched and searched[-1].generations > searched[0].generations:
            a, b = searched[-1], searched[0]
            yield study_contrast("budget", a, b, (f"{strategy}: budget {a.budget}", str(b.budget)))


def pairing_obstacle(a: Results, b: Results) -> str | None:
    """Return the reason that two studies cannot be paired, or None if they can."""

    def content(study: Results) -> list[object]:
        return [replace(item, metadata={}) for item in study.items("test")]

    if not (a.all and b.all):
        return "one of them has no finished run"
    if a.record.simulated != b.record.simulated:
        return "one of them is simulated"
    if content(a) != content(b):
        return "their test items differ"
    if a.objective.name != b.objective.name:
        return f"one is judged by {a.objective.label} and the other by {b.objective.label}"
    if a.record.positions != b.record.positions:
        return f"one uses {a.record.positions} positions and the other {b.record.positions} positions"
    if not any(on_shared_seeds(*sides)[0].results for sides in _counterparts(a, b)):
        return "they have no finished seed in common"
    return None


def _counterparts(a: Results, b: Results) -> list[tuple[Side, Side]]:
    """Return the pairs of strategies to compare: those of the same name, or else each study's best."""

    def best(study: Results) -> str:
        starts = study.searched or study.strategies
        return best_on_holdout(r for name in starts for r in study.at(name)).run.strategy

    names = [(name, name) for name in a.searched if name in b.searched] or [(best(a), best(b))]
    return [(Side(a, a.at(x)), Side(b, b.at(y))) for x, y in names]


def contrasts_between(a: Results, b: Results) -> Iterator[StudyContrast]:
    """Yield the comparisons of two studies' strategies, if the studies can be paired."""
    if pairing_obstacle(a, b) is None:
        for sides in _counterparts(a, b):
            yield from _leader_first("study", *sides)
