"""The finished results of a study, one for each strategy, seed and budget."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean

from evolve.errors import InputError
from evolve.messages import abbreviate
from evolve.records.events import Candidate, Limit, Outcome, Part, Positions, Scoring, Selection, Usage
from evolve.records.folder import ItemRecord, Study
from evolve.records.journal import Run
from evolve.records.objective import study_objective
from evolve.records.scores import gold_scores, outcome_scores
from evolve.report.blocks import ANSWERER, StoredKeys, is_pipeline
from evolve.report.prices import Prices
from evolve.stats.constant import Constant, best_constant
from evolve.stats.objective import Objective
from evolve.stats.scores import ScoreTable

_OUT_OF_FOLD = "A pipeline's search score is out of fold: no item's own group helped to fit its weights."
_GROWING = (
    "A pipeline's search score is on a growing sample of the pool, and is optimistic, because its "
    "readings were chosen there."
)
_REFITTED = " A pipeline's holdout figure is from before its last fit, which used the holdout too."


def combines(run: Run) -> bool:
    """Return whether a run's proposals are readings that it combines, and not whole strategies."""
    return bool(run.waves and run.waves[0].depths)


@dataclass(frozen=True, eq=False)
class RunResult:
    """The strategy that one run selected at one budget, with its scores and cost."""

    study: Study
    run: Run
    selection: Selection
    # Set in a study with pipelines, where cost is measured in priced tokens instead of calls.
    prices: Prices | None = None
    _tables: dict[tuple[Part, Positions | None], ScoreTable] = field(default_factory=dict, init=False)

    @classmethod
    def of_start(cls, study: Study, run: Run, prices: Prices | None = None) -> "RunResult":
        """Return a run's result at budget 0, which is its start."""
        return cls(
            study, run, Selection(0, 0, (), 0, run.waves[0].candidates[0].hash or "", "the start"), prices
        )

    @cached_property
    def objective(self) -> Objective:
        return study_objective(self.study)

    @property
    def positions(self) -> Positions:
        return self.study.record.positions

    @cached_property
    def candidates(self) -> list[Candidate]:
        """The candidates within the budget, indexed by generation."""
        return [c for wave in self.run.waves[: self.selection.wave + 1] for c in wave.candidates]

    @property
    def start(self) -> Candidate:
        return self.candidates[0]

    @property
    def selected(self) -> Candidate:
        return self.run.selected(self.selection)

    @property
    def refitted(self) -> bool:
        """Whether the selected strategy was fitted again with the holdout, and so has no scoring there."""
        return self.run.on_holdout(self.selection) != self.selection.hash

    @property
    def finalist(self) -> Candidate:
        """The selected strategy as it was scored on the holdout, which is before any such fit."""
        made = self.run.combinations.get((self.selection.wave, self.run.on_holdout(self.selection)))
        return made.candidate if made else self.selected

    @property
    def kept_start(self) -> bool:
        return self.selection.hash == self.start.hash

    @cached_property
    def unsearched(self) -> "RunResult":
        """The same run's result at budget 0."""
        return RunResult.of_start(self.study, self.run, self.prices)

    def leader_after(self, wave: int) -> "RunResult | None":
        """Return the result of the search's leader after an earlier wave, if it was scored on the test."""
        if wave >= self.selection.wave:
            return None
        leader = self.run.leader_after(wave)
        if (leader.hash, "test", self.positions) not in self.run.scorings:
            return None
        generations = sum(len(each.candidates) for each in self.run.waves[1 : wave + 1])
        selection = Selection(generations, wave, (), leader.generation, leader.hash or "", "the leader")
        return RunResult(self.study, self.run, selection, self.prices)

    @property
    def generations(self) -> int:
        """The number of proposals made: the budget, rounded up to whole waves."""
        return len(self.candidates) - 1

    @cached_property
    def usage(self) -> tuple[Usage, Usage]:
        """The cost of the search within the budget: the answerer's, then the proposer's."""
        return self.run.usage(self.selection.wave)

    @property
    def invalid(self) -> int:
        """The number of invalid proposals within the budget."""
        return sum(candidate.status == "invalid" for candidate in self.candidates)

    @property
    def search_calls(self) -> int:
        """The number of answerer calls that the search made within the budget."""
        return self.usage[0].calls

    @property
    def search_tokens(self) -> int:
        """The prompt and generated tokens of the search's answerer calls, not weighted by price."""
        return self.usage[0].tokens

    @property
    def hashes(self) -> tuple[str, ...]:
        """The hash of the selected strategy. A result over folds has one for each."""
        return (self.selection.hash,)

    def cost_per_item(self, part: Part) -> float:
        """Return the mean priced tokens for an item in a study with pipelines, and else the mean calls."""
        if self.prices:
            scored = self.finalist if part == "holdout" else self.selected
            return self.prices.tokens_per_item(self.run, scored, self.scoring(part))
        return fmean(outcome.calls for outcome in self.scoring(part).outcomes)

    def scoring(self, part: Part, positions: Positions | None = None) -> Scoring:
        """Return a scoring of the selected strategy. `positions` defaults to the study's own."""
        hash_ = self.run.on_holdout(self.selection) if part == "holdout" else self.selection.hash
        return self.run.scorings[hash_, part, positions or self.positions]

    def scores(self, part: Part, positions: Positions | None = None) -> ScoreTable:
        """Return the table of a `scoring`, sorted by id. For the pool, it is that of the search."""
        if (part, positions) not in self._tables:
            self._tables[part, positions] = (
                self._table(self.selected.outcomes)
                if part == "pool"
                else self._table(*(fold.scoring(part, positions).outcomes for fold in self.by_fold))
            )
        return self._tables[part, positions]

    @cached_property
    def blind(self) -> ScoreTable | None:
        """The test scores without images, if there are any."""
        scorings = [fold.run.blind.get(fold.selection.hash) for fold in self.by_fold]
        return self._table(*(s.outcomes for s in scorings if s)) if all(scorings) else None

    @property
    def by_fold(self) -> tuple["RunResult", ...]:
        """Its part in each fold, or the result itself if there are no folds."""
        return (self,)

    def _table(self, *folds: Iterable[Outcome]) -> ScoreTable:
        rows = sorted(((o, fold) for fold, own in enumerate(folds) for o in own), key=lambda row: row[0].id)
        return outcome_scores([o for o, _ in rows], self.study.items, self.objective, [f for _, f in rows])


class Results:
    """The results that a study has so far, which may be none.

    The conclusions are based on the main budget: the one that most runs have reached, and the largest of
    those. If one is given instead, larger budgets are left out. It is `listed_budget` in the study file, and
    `budget` is less if a limit stopped every run before it. `strategies` lists the strategies that have a
    result there, and `searched` those of them that are not baselines.
    """

    # The subject of sentences about the items that are tested.
    test_part = "The test part"

    def __init__(self, study: Study, name: str | None = None, budget: int | None = None) -> None:
        self.study, self.record = study, study.record
        self.name, self.objective = name or study.record.name, study_objective(study)
        listed = sorted(set(study.record.budgets))
        self.budgets = [each for each in listed if budget is None or each <= budget]
        self.has_pipeline = any(map(is_pipeline, study.record.strategies.values()))
        settings = study.record.settings
        # The settings of each model that answers, by the study's name for it.
        self.models: dict[str, StoredKeys] = {ANSWERER: settings["answerer"], **settings.get("models", {})}
        self.prices = Prices(settings.get("prices", {}))
        self.reached = self._finished()
        reported = {key: result for key, result in self.reached.items() if key[1] in self.budgets}
        # One result can stand for several budgets.
        self.all = list({(r.run.name, r.selection.budget): r for r in reported.values()}.values())
        # A partly finished extension must not replace a budget that every run has reached.
        finished = Counter(each for _, each in reported)
        self.listed_budget = max(self.budgets, key=lambda each: (finished[each], each), default=0)
        if budget is not None:
            if not finished[budget]:
                done = abbreviate(sorted({each for _, each in self.reached} & {*listed}), 20)
                raise InputError(
                    f"--budget {budget}: {self.name} has no result at that budget. "
                    + (f"Choose one of {done}, or add it" if done else "Add it")
                    + " to the study file's `budgets` and repeat the `evolve run` command."
                )
            self.listed_budget = budget
        self.strategies = [strategy for strategy in study.record.strategies if self.at(strategy)]
        self.searched = [strategy for strategy in self.strategies if strategy not in study.record.baselines]
        main = (result.selection.budget for strategy in self.strategies for result in self.at(strategy))
        self.budget = max(main, default=self.listed_budget)
        self._items = {
            part: sorted((item for item in study.items.values() if item.part == part), key=lambda i: i.id)
            for part in ("pool", "holdout", "test")
        }

    def _finished(self) -> dict[tuple[str, int], RunResult]:
        """Return the result that stands for each run's name and budget. A baseline's is that of budget 0."""
        found, priced = {}, self.prices if self.has_pipeline else None
        for run in self.study.runs:
            for budget in sorted({*run.selections, *self.record.budgets}):
                if selection := run.at(budget, self.record.limit):
                    result = RunResult(self.study, run, selection, priced)
                    found[run.name, budget] = (
                        result.unsearched if run.strategy in self.record.baselines else result
                    )
        return found

    @property
    def studies(self) -> list[Study]:
        """The studies that the results come from: this one, or one for each fold."""
        return [self.study]

    def at(self, strategy: str, budget: int | None = None) -> list[RunResult]:
        """Return one result for each seed that has reached `budget`, by default the main budget."""
        wanted = strategy, self.listed_budget if budget is None else budget
        return [result for (_, each), result in self.reached.items() if (result.run.strategy, each) == wanted]

    @property
    def missing(self) -> list[str]:
        """A description of each unfinished run, with the budgets that it has not reached."""
        missing_budgets = {
            r.name: [str(b) for b in self.budgets if not r.at(b, self.record.limit)] for r in self.study.runs
        }
        return [
            f"{name} at budget {', '.join(budgets)}" for name, budgets in missing_budgets.items() if budgets
        ]

    @property
    def left_out(self) -> list[int]:
        """The study's larger budgets that have results, and that the choice of a budget leaves out."""
        reached = {budget for (_, budget), r in self.reached.items() if r.selection.budget > self.budget}
        return sorted(reached & {*self.record.budgets} - {*self.budgets})

    @property
    def limited(self) -> list[int]:
        """The budget at which the limit stopped each run that it kept from the main budget."""
        return [each.budget for each in self._last_selections if each.budget < self.listed_budget]

    @property
    def _last_selections(self) -> list[Selection]:
        """The selection that stands for the listed budget, in each run that has one."""
        runs = (run for study in self.studies for run in study.runs)
        return [each for run in runs if (each := run.at(self.listed_budget, self.record.limit))]

    @property
    def wanted_limit(self) -> Limit | None:
        """About the limit that would let every run check what it has found, if this one does not."""
        wanted = (each.wanted for each in self._last_selections if each.wanted)
        return max(wanted, key=lambda limit: limit.amount, default=None)

    @property
    def wholly_simulated(self) -> bool:
        """Whether every model that answers is known to be a simulator. One is enough to label a study."""
        names = {model["model"] for model in self.models.values()}
        return self.record.simulated and len(names) == 1

    @property
    def search_note(self) -> str:
        """What to add to a note on search scores, in a study with pipelines."""
        if not self.has_pipeline:
            return ""
        return f" {_GROWING if any(map(combines, self.study.runs)) else _OUT_OF_FOLD}"

    @property
    def threshold_moves_score(self) -> bool:
        """Whether selections have a threshold that changes their score. No threshold changes the AUC."""
        return bool(self.record.operating_point) and self.objective.name != "auc"

    @property
    def holdout_note(self) -> str:
        """What to add to a note on holdout scores, if any is from before a last fit."""
        runs = (run for study in self.studies for run in study.runs)
        return _REFITTED * any(made.finalist for run in runs for made in run.combinations.values())

    @property
    def winner(self) -> RunResult | None:
        """The result with the best holdout score, if any. It is a baseline only while no other has one."""
        selected = [result for result in self.all if result.run.strategy not in self.record.baselines]
        return best_on_holdout(selected or self.all) if self.all else None

    def items(self, part: Part) -> list[ItemRecord]:
        """Return the items of a part, sorted by id."""
        return self._items[part]

    def groups(self, part: Part) -> list[str]:
        """Return the group of each of `items(part)`."""
        return [item.group for item in self._items[part]]

    def gold(self, part: Part) -> ScoreTable:
        """Return a table that holds the gold answers of `items(part)`."""
        return gold_scores(self._items[part], self.objective)

    @cached_property
    def constants(self) -> dict[Positions, Constant]:
        """The constant answer that does best on the pool and the holdout, on each of the positions."""
        seen = gold_scores([*self._items["pool"], *self._items["holdout"]], self.objective)
        return {"published": best_constant(seen), "balanced": best_constant(seen, balanced=True)}

    def score(self, scored: Candidate | Scoring) -> float:
        """Return the objective's value for any scoring, or for a candidate in the search."""
        return outcome_scores(scored.outcomes, self.study.items, self.objective).value

    def search_score(self, candidate: Candidate) -> float | None:
        """Return a candidate's score in the search, or None if it was pruned, or has no outcomes."""
        return self.score(candidate) if candidate.status == "scored" and candidate.outcomes else None


def best_on_holdout(results: Iterable[RunResult]) -> RunResult:
    """Return the result with the best holdout score.

    Ties go to the lower cost, then to the smaller budget, then to the order in the study file.
    """

    def rank(result: RunResult) -> tuple[float, float, int]:
        return -result.scores("holdout").value, result.cost_per_item("holdout"), result.selection.budget

    return min(results, key=rank)
