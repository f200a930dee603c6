"""How the strategies that one cell selected did in another, on the items that its searches never met."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

from evolve.records.events import Positions, Scoring
from evolve.records.folder import ItemRecord
from evolve.records.history import met_behind
from evolve.records.objective import carried_over
from evolve.records.overlap import Overlap
from evolve.records.plan import GridCell, StoredPlan
from evolve.records.scores import outcome_scores
from evolve.report.results import Results, RunResult
from evolve.report.sides import Side
from evolve.stats.constant import best_constant
from evolve.stats.contrast import Contrast, beats, contrast
from evolve.stats.estimate import Estimate
from evolve.stats.objective import ACCURACY, Objective
from evolve.stats.scores import ScoreTable, stacked

_OTHER_BUDGET = (
    "Selections are scored in other cells only at the largest budget. To score them at this one, lower the "
    "study file's `budgets` and repeat the `evolve run` command."
)


@dataclass(frozen=True)
class TransferResult:
    """One start's selections from a source cell, against that start, on a target cell's test items."""

    source: GridCell
    target: GridCell
    strategy: str
    budget: int
    # The test items that the source's searches never met, and the number of the others by what they share.
    items: int
    left_out: dict[Overlap, int]
    objective: Objective
    seeds: int = 0
    # The objective's values on the other items. `own_test` is that of the target's own selections.
    test: float | None = None
    start_test: float | None = None
    own_test: float | None = None
    gain: Contrast | None = None
    gain_balanced: Estimate | None = None
    # With the items that are left out, if there are any. It is biased, and supports no claim.
    gain_with_overlap: Estimate | None = None
    # Why there are no figures, if there are none.
    obstacle: str | None = None

    @property
    def verdict(self) -> str:
        return self.gain.verdict if self.gain else "no result"

    @property
    def estimate(self) -> Estimate | None:
        return self.gain.estimate if self.gain else None

    @property
    def holm(self) -> float | None:
        """The adjusted p-value. None where nothing is tested, as when every run kept its start."""
        return self.gain.holm if self.gain and self.gain.counted else None


@dataclass
class _Target:
    """The test items of a cell, or of its folds in order, and the scorings made on them."""

    grid: StoredPlan
    parts: list[GridCell]
    own: Results | None
    # Whether to score by accuracy, whatever the objective.
    by_accuracy: bool
    scorings: list[dict[tuple[str, Positions], Scoring]] = field(init=False)

    def __post_init__(self) -> None:
        self.scorings = [self.grid.transfer_folder(part).scorings() for part in self.parts]

    @cached_property
    def items(self) -> dict[str, ItemRecord]:
        """The items by id, in the order of their ids."""
        tested = (item for part in self.parts for item in self.grid.test_items(part))
        return {item.id: item for item in sorted(tested, key=lambda item: item.id)}

    @cached_property
    def obstacles(self) -> list[dict[str, str]]:
        return [self.grid.transfer_folder(part).obstacles() for part in self.parts]

    def objective(self, source: Results) -> Objective:
        if self.by_accuracy:
            return ACCURACY
        if self.own:
            return self.own.objective
        return carried_over(source.objective, [*self.items.values()], "the test-only data")

    def constant(self, like: ScoreTable, positions: Positions) -> ScoreTable:
        """Return the best constant answer's scores. Without a pool, it is the best on these very items."""
        if self.own and not self.by_accuracy:
            return self.own.constants[positions].scores(like)
        return best_constant(like, balanced=positions == "balanced").scores(like)

    def part_for(self, fold: int) -> int:
        """Return the part on which a fold's strategies are scored. Test-only data has one for all."""
        return fold if len(self.parts) > 1 else 0

    def overlap(self, source: Results) -> dict[str, Overlap]:
        found: dict[str, Overlap] = {}
        for fold, study in enumerate(source.studies):
            tested = self.grid.test_items(self.parts[self.part_for(fold)])
            copies = self.grid.record.copies or {}
            found = met_behind(study.record, study.items.values(), tested, copies) | found
        return found

    def obstacle(self, result: RunResult) -> str | None:
        reasons = (
            self.obstacles[self.part_for(fold)].get(each)
            for side in (result.unsearched, result)
            for fold, each in enumerate(side.hashes)
        )
        return next(filter(None, reasons), None)

    def scores(self, result: RunResult, positions: Positions, objective: Objective) -> ScoreTable | None:
        """Return the scores of a run's strategies here, or None if a scoring is missing."""
        folds = []
        for fold, each in enumerate(result.hashes):
            if (scoring := self.scorings[self.part_for(fold)].get((each, positions))) is None:
                return None
            folds.append(scoring.outcomes)
        if len(folds) == len(self.parts):
            numbers = [number for number, outcomes in enumerate(folds) for _ in outcomes]
            return outcome_scores([*chain(*folds)], self.items, objective, numbers).of(self.items)
        # On test-only data every fold's strategy is scored on every item, which gets their mean.
        return stacked(
            outcome_scores(each, self.items, objective).of(self.items) for each in folds
        ).averaged()

    def sides(self, result: RunResult, objective: Objective) -> list[ScoreTable] | None:
        """Return the selection's and the start's scores, on the study's positions and on balanced ones."""
        both: tuple[Positions, ...] = result.positions, "balanced"
        tables = [
            self.scores(side, positions, objective)
            for positions in both
            for side in (result, result.unsearched)
        ]
        return None if None in tables else [table for table in tables if table]


def transfer_results(
    grid: StoredPlan, cells: Mapping[GridCell, Results], *, by_accuracy: bool = False
) -> list[TransferResult]:
    """Return a result for each source, target and start, at the largest budget, not yet corrected."""
    results = []
    for whole in dict.fromkeys(target.whole for target in grid.targets):
        parts = [target for target in grid.targets if target.whole == whole]
        target = _Target(grid, parts, cells.get(whole), by_accuracy)
        for source in dict.fromkeys(source.whole for source in grid.record.sources(parts[0])):
            study, overlap = cells[source], target.overlap(cells[source])
            objective = target.objective(study)
            unseen = [id_ for id_ in target.items if id_ not in overlap]
            dropped = {source, whole} & {cell.whole for cell in grid.record.dropped}
            for strategy in (name for name in study.record.strategies if name not in study.record.baselines):
                left_out = dict(Counter(overlap.values()))
                empty = TransferResult(
                    source, whole, strategy, max(study.budgets), len(unseen), left_out, objective
                )
                runs = study.at(strategy, empty.budget)
                result = _measured(empty, runs, target, unseen)
                # Only the seeds whose selection lasted to the largest budget are scored: no fair sample.
                if study.left_out and result.seeds < len(runs):
                    result = replace(empty, obstacle=_OTHER_BUDGET)
                if result.seeds or not dropped:
                    results.append(replace(result, budget=Side(study, runs).budget) if runs else result)
    order = list(cells)
    return sorted(results, key=lambda result: order.index(result.source))


def _measured(
    empty: TransferResult, results: Sequence[RunResult], target: _Target, unseen: Sequence[str]
) -> TransferResult:
    # Leaving out only the seeds that cannot run here would flatter the others.
    if obstacle := next(filter(None, map(target.obstacle, results)), None):
        return replace(empty, obstacle=obstacle)
    scored = {result: sides for result in results if (sides := target.sides(result, empty.objective))}
    if not scored:
        return replace(empty, obstacle="It is not scored yet.")
    whole = [stacked(seeds) for seeds in zip(*scored.values(), strict=True)]
    unchanged = all(result.hashes == result.unsearched.hashes for result in scored)
    with_overlap = contrast(whole[0], whole[1], unchanged=unchanged).estimate if empty.left_out else None
    result = replace(empty, seeds=len(scored), gain_with_overlap=with_overlap)
    if not unseen:
        return replace(result, obstacle="The search met every one of these items, or its group or an image.")
    selected, start, balanced, balanced_start = (table.of(unseen) for table in whole)
    own = target.own.at(empty.strategy, empty.budget) if target.own else []
    theirs = Side(target.own, own).scores().of(unseen) if target.own and own else None
    above = beats(selected, target.constant(selected, results[0].positions))
    return replace(
        result,
        test=selected.value,
        start_test=start.value,
        own_test=None if theirs is None else theirs.accuracy if target.by_accuracy else theirs.value,
        gain=replace(contrast(selected, start, unchanged=unchanged), above_constant=above),
        gain_balanced=contrast(balanced, balanced_start, unchanged=unchanged).estimate,
    )
