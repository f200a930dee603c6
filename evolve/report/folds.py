"""The results of a cross-validation: the folds' test parts together, in which every item occurs once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from evolve.errors import InputError
from evolve.records.events import Part, Positions, Scoring, Usage
from evolve.records.folder import Study
from evolve.report.results import Results, RunResult
from evolve.report.sides import Side


@dataclass(frozen=True, eq=False)
class PooledResult(RunResult):
    """What one start and seed selected at one budget in all the folds.

    Scorings and costs cover every fold. Its single run, selection and candidates are the first fold's.
    """

    folds: tuple[RunResult, ...] = ()

    @cached_property
    def usage(self) -> tuple[Usage, Usage]:
        answerer, proposer = zip(*(fold.usage for fold in self.folds), strict=True)
        return sum(answerer, Usage()), sum(proposer, Usage())

    @cached_property
    def unsearched(self) -> "PooledResult":
        folds = tuple(fold.unsearched for fold in self.folds)
        return replace(self, selection=folds[0].selection, folds=folds)

    def leader_after(self, wave: int) -> "PooledResult | None":
        folds = tuple(leader for fold in self.folds if (leader := fold.leader_after(wave)))
        return (
            replace(self, selection=folds[0].selection, folds=folds)
            if len(folds) == len(self.folds)
            else None
        )

    @property
    def generations(self) -> int:
        """The most of any fold, since a limit may have stopped some sooner."""
        return max(fold.generations for fold in self.folds)

    @property
    def hashes(self) -> tuple[str, ...]:
        return tuple(fold.selection.hash for fold in self.folds)

    def cost_per_item(self, part: Part) -> float:
        return sum(fold.cost_per_item(part) for fold in self.folds) / len(self.folds)

    def scoring(self, part: Part, positions: Positions | None = None) -> Scoring:
        scorings = [fold.scoring(part, positions) for fold in self.folds]
        outcomes = tuple(outcome for scoring in scorings for outcome in scoring.outcomes)
        return replace(
            scorings[0], hash="", outcomes=outcomes, usage=sum((s.usage for s in scorings), Usage())
        )

    @property
    def by_fold(self) -> tuple[RunResult, ...]:
        return self.folds


class FoldResults(Results):
    """The results that every fold has reached. They are compared and tested as one study's are."""

    test_part = "The whole data set"

    def __init__(self, folds: Sequence[Study], name: str, budget: int | None = None) -> None:
        self.folds = [Results(fold, f"{name}, fold {number}", budget) for number, fold in enumerate(folds)]
        super().__init__(folds[0], name, budget)
        tested = sorted((item for fold in self.folds for item in fold.items("test")), key=lambda i: i.id)
        if [item.id for item in tested] != sorted(folds[0].items):
            raise InputError(
                f"The folds in {folds[0].folder.path.parent} do not test every item once, so they are not "
                "from one cross-validation. Restore them from a copy, or use a new --out folder."
            )
        self._items["test"] = tested

    def _finished(self) -> dict[tuple[str, int], RunResult]:
        found: dict[tuple[str, int], RunResult] = {}
        for key, first in self.folds[0].reached.items():
            if all(key in fold.reached for fold in self.folds):
                parts = tuple(fold.reached[key] for fold in self.folds)
                # A limit may have stopped the folds at different budgets.
                selection = replace(first.selection, budget=max(part.selection.budget for part in parts))
                found[key] = PooledResult(first.study, first.run, selection, first.prices, parts)
        return found

    @property
    def studies(self) -> list[Study]:
        return [fold.study for fold in self.folds]

    @property
    def missing(self) -> list[str]:
        return [f"fold {number}, {run}" for number, fold in enumerate(self.folds) for run in fold.missing]


def fold_sides(side: Side) -> list[Side]:
    """Return a side's part in each fold. A study without folds has none."""
    folds = side.study.folds if isinstance(side.study, FoldResults) else []
    return [Side(fold, [r.by_fold[number] for r in side.results]) for number, fold in enumerate(folds)]


def strategy_to_keep(study: Results) -> tuple[Results, RunResult] | None:
    """Return the one strategy to use afterwards, and the study or fold that selected it.

    Over folds, the start is the one whose selections did best on the holdouts. Each fold has its own holdout,
    so its selections are then ranked by their lead over that start. No test score is read.
    """
    if not isinstance(study, FoldResults):
        return (study, study.winner) if study.winner else None
    if not study.all:
        return None

    def holdout(result: RunResult) -> float:
        return result.scores("holdout").value

    starts = study.searched or study.strategies
    best = max(starts, key=lambda name: sum(map(holdout, study.at(name))) / len(study.at(name)))
    pairs = [pair for result in study.at(best) for pair in zip(study.folds, result.by_fold, strict=True)]
    return max(
        pairs, key=lambda p: (holdout(p[1]) - holdout(p[1].unsearched), -p[1].cost_per_item("holdout"))
    )
