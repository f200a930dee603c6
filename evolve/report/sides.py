"""The sides of a study's comparisons: what one start's runs selected at one budget."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from evolve.records.events import Part, Positions
from evolve.render.tables import MeanAndSd
from evolve.report.results import Results, RunResult
from evolve.stats.contrast import Contrast, beats, contrast
from evolve.stats.scores import ScoreTable, stacked


@dataclass(frozen=True)
class Side:
    """A strategy's results at one budget, one for each seed. At budget 0 they are those of its start."""

    study: Results
    results: Sequence[RunResult]

    @property
    def strategy(self) -> str:
        return self.results[0].run.strategy

    @property
    def budget(self) -> int:
        """The largest of its runs' budgets. They differ only where a limit has stopped some."""
        return max(result.selection.budget for result in self.results)

    @property
    def is_baseline(self) -> bool:
        return self.strategy in self.study.record.baselines

    @property
    def label(self) -> str:
        return self.strategy + " (baseline)" * self.is_baseline

    @property
    def generations(self) -> float:
        return fmean(result.generations for result in self.results)

    @property
    def start(self) -> "Side":
        return Side(self.study, [result.unsearched for result in self.results])

    @property
    def kept_start(self) -> bool:
        """Whether every run selected its start."""
        return self.same_as(self.start)

    def same_as(self, other: "Side") -> bool:
        """Whether both sides come from one search, and have the same strategy in every seed."""
        own, others = ([result.hashes for result in side.results] for side in (self, other))
        return self.study is other.study and self.strategy == other.strategy and own == others

    def scores(self, part: Part = "test", positions: Positions | None = None) -> ScoreTable:
        """Return the scores on a part. `positions` defaults to those of the study's protocol."""
        return stacked(result.scores(part, positions) for result in self.results)

    def blind_scores(self) -> ScoreTable:
        """Return the test scores without images, of the seeds that have them."""
        return stacked(result.blind for result in self.results if result.blind)

    def minus(
        self,
        other: "Side",
        part: Part = "test",
        positions: Positions | None = None,
        method: str = "jackknife",
    ) -> Contrast:
        a, b = self.scores(part, positions), other.scores(part, positions)
        return contrast(a, b, method=method, unchanged=self.same_as(other))

    def gain(self, part: Part = "test", positions: Positions | None = None) -> Contrast:
        """Return this side minus its start."""
        return self.minus(self.start, part, positions)

    def constant_scores(self, positions: Positions | None = None) -> ScoreTable:
        """Return the test scores of the study's best constant answer."""
        return self.study.constants[positions or self.study.record.positions].scores(self.scores())

    def above_constant(self, positions: Positions | None = None) -> bool:
        """Whether it is shown to beat the best constant answer on the test part."""
        return beats(self.scores("test", positions), self.constant_scores(positions))


def main_sides(study: Results) -> list[Side]:
    """Return the selections of each strategy at the main budget."""
    return [Side(study, study.at(strategy)) for strategy in study.strategies]


def searched_sides(study: Results) -> list[Side]:
    """Return the main sides that are not baselines."""
    return [Side(study, study.at(strategy)) for strategy in study.searched]


def _distinct(study: Results, steps: Iterable[Sequence[RunResult]]) -> list[Side]:
    """Return a side for each step. A baseline, or a run at its limit, has one result at several budgets."""
    by_runs = {tuple((r.run.name, r.selection.budget) for r in results): results for results in steps}
    return [Side(study, results) for results in by_runs.values()]


def all_sides(study: Results) -> list[Side]:
    """Return the selections of each strategy at each budget that has results."""
    every = (study.at(strategy, budget) for strategy in study.record.strategies for budget in study.budgets)
    return _distinct(study, filter(None, every))


def budget_sides(study: Results, strategy: str) -> list[Side]:
    """Return a strategy's selections at each budget, all from the seeds that have reached the main budget."""
    seeds = {result.run.seed for result in study.at(strategy)}
    steps = ([r for r in study.at(strategy, budget) if r.run.seed in seeds] for budget in study.budgets)
    return _distinct(study, (results for results in steps if len(results) == len(seeds)))


def on_shared_seeds(a: Side, b: Side) -> tuple[Side, Side]:
    """Return both sides with only the seeds that they share, in the same order."""
    other = {result.run.seed: result for result in b.results}
    shared = [result for result in a.results if result.run.seed in other]
    return replace(a, results=shared), replace(b, results=[other[result.run.seed] for result in shared])


def over_seeds(scores: ScoreTable) -> MeanAndSd:
    """Return the mean and the SD of the seeds' scores."""
    return MeanAndSd.of(seed.value for seed in scores.by_seed())
