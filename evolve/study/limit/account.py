"""What a study has spent of its limit, what it still owes, and what each cell may spend on its searches."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from math import ceil, floor, log10
from pathlib import Path
from statistics import median

from evolve.concurrency import run_blocking
from evolve.errors import InputError
from evolve.records.events import Limit, Part, Scoring, Usage
from evolve.records.journal import Run
from evolve.records.plan import GridCell
from evolve.records.spending import read_spending
from evolve.study.context import RunContext
from evolve.study.limit.estimates import LEAST_PICTURE_TOKENS, Workload, workloads
from evolve.study.prepare_plan import PreparedPlan
from evolve.study.workload import stored_runs

# A cell or fold, the name of a starting strategy, and a seed.
CellRun = tuple[GridCell, str, int]
# What is kept for the starts and baselines that are not yet scored, as a multiple of their estimate.
_MARGIN = 1.1
# No journal has the checks of a model, the calls that a kill loses, or the call that passes an allowance.
# For these a study keeps this part of its limit and the cost of each search's start on this many items, or
# what they have really cost if that is more.
_UNCOUNTED, _UNCOUNTED_ITEMS = 0.02, 24
# In a grid, an answerer is checked at each of its turns: for its starts, its searches and its transfers.
_MOST_TURNS = 3


@dataclass(frozen=True)
class TransferLimit:
    """What each source cell may spend on transfers to one target."""

    limit: Limit
    allowances: Mapping[GridCell, float]


@dataclass
class Account:
    """The costs of some runs, which pay once for the calls that they share.

    It reads only their committed events, and never the clock, so an interruption changes no decision.
    """

    limit: Limit
    works: Mapping[tuple[GridCell, str], Workload]
    runs: dict[CellRun, RunContext]
    # What the study's earlier commands have spent outside the call logs, and what this one may.
    unlogged: float
    # The part of the limit that these runs have. It is less than all only in a Slurm task.
    part: float = 1.0
    # By answerer: what some calls have cost as a multiple of their estimate, for the time before any wave.
    sampled: dict[str, float] = field(default_factory=dict)
    # Whether baselines and thresholds are taken at their highest estimate. No limit is refused on that.
    cautious: bool = False

    def only(self, runs: Collection[CellRun], part: float) -> "Account":
        return replace(self, runs={key: self.runs[key] for key in runs}, part=part)

    def paid(self, answerer: str) -> set[str]:
        """Return the keys of the calls that an answerer's runs have paid for."""
        histories = (run.history for (cell, _, _), run in self.runs.items() if cell.answerer == answerer)
        return {key for run in histories for key in run.paid}

    def lacks_starts(self, cell: GridCell) -> bool:
        return not all(start_is_scored(run) for key, run in self.runs.items() if key[0] == cell)

    @property
    def amount(self) -> float:
        return self.part * self.limit.amount

    @property
    def unspent(self) -> float:
        """What the runs may still spend on anything."""
        uncounted = max(_UNCOUNTED * self.amount + self._checks, self.part * self.unlogged)
        return self.amount - uncounted - self._spent(self.runs)

    def for_search(self, cell: GridCell) -> float:
        """Return what a cell may still spend on waves and selections. Later cells get what it leaves."""
        free, sharing = self._free, self._sharing(cell)
        own = self._searched(key for key in sharing if key[0] == cell)
        return min(free, self._fraction(cell, sharing) * (free + self._searched(sharing)) - own)

    def raised_for(self, cell: GridCell, lacking: float) -> Limit:
        """Return about the limit that gives a cell this much more."""
        fraction = self.part * self._fraction(cell, self._searches) * (1 - _UNCOUNTED)
        return rounded_up(self.limit, self.limit.amount + lacking / fraction)

    def for_thresholds(self, cell: GridCell) -> float:
        """Return a high estimate of the first waves and selections that a cell's operating point needs."""
        return sum(map(replace(self, cautious=True)._threshold, (k for k in self._searches if k[0] == cell)))

    def transfers(self, key: CellRun) -> dict[GridCell, float]:
        """Return what it costs to score a strategy like a run's start in each other cell."""
        cell, strategy, _ = key
        costs = self.works[cell, strategy].transfers
        # A Slurm task does not know what other answerers take.
        own = self._scale(cell, strategy)
        return {to: cost * (self._measured_scale(to, strategy) or own) for to, cost in costs.items()}

    def for_transfers(self, target: GridCell) -> TransferLimit:
        """Return each source's allowance once the searches have ended: what it kept, and part of the rest."""
        kept = {key: self._kept(key) for key in self._searches}
        owed = sum(sum(each.values()) for each in kept.values())
        unspent, total = max(0.0, self.unspent), sum(sum(self.transfers(key).values()) for key in kept)
        covered, rest = min(1.0, unspent / owed) if owed else 0.0, max(0.0, unspent - owed)
        allowances = dict.fromkeys((cell for cell, _, _ in kept), 0.0)
        for key in (key for key in kept if target in kept[key] and total):
            allowances[key[0]] += covered * kept[key][target] + rest * self.transfers(key)[target] / total
        return TransferLimit(self.limit, allowances)

    def parts(self) -> dict[CellRun, float]:
        """Divide the limit among runs that cannot wait for each other: what they need, and then the rest."""
        counted = self.limit.amount - max(_UNCOUNTED * self.limit.amount, self.unlogged)
        left, owed = max(0.0, counted - self._spent(self.runs)), {key: self._owed(key) for key in self.runs}
        weights = {key: self._weight(key) for key in self._searches if not self.runs[key].finished}
        # Before any call, hours have no estimate, and only the tokens can be compared.
        if not all(weights.values()):
            weights = {key: self.works[key[:2]].selection for key in weights}
        amounts, needed = {key: self._spent([key]) for key in self.runs}, sum(owed.values())
        for key in (key for key in owed if needed):
            amounts[key] += owed[key] * min(1.0, left / needed)
        for key, weight in weights.items():
            amounts[key] += max(0.0, left - needed) * weight / sum(weights.values())
        total = sum(amounts.values()) or 1.0
        return {key: amount / total for key, amount in amounts.items()}

    @property
    def least(self) -> float:
        """The lowest limit, or part of one, that covers these runs' starts, baselines and thresholds."""
        counted = self._spent(self.runs) + sum(map(self._owed, self.runs))
        counted += sum(map(self._threshold, self._searches))
        return max((counted + self._checks) / (1 - _UNCOUNTED), counted + self.part * self.unlogged)

    @property
    def falls_short(self) -> bool:
        """Whether the limit is not expected to cover the starts that have no score yet."""
        return not all(map(self._is_measured, self._searches)) and self.least > self.amount

    def too_small(self, basis: str, least: float = 0.0) -> InputError:
        has, advice = str(self.limit), "Raise the limit, or give fewer strategies."
        if round(self.part, 6) < 1:
            has = f"this task's {self.part:.0%} of {self.limit}"
            advice = "When the other tasks have ended, `evolve launch` divides the rest by the real costs."
        search = "no search"
        if any(map(self._threshold, self._searches)):
            search = "only the one wave that a threshold needs"
        return InputError(
            f"limit: {has} cannot cover the holdout and the test part, even with {search}. That takes "
            f"about {rounded_up(self.limit, least or self.least)}, {basis}. {advice}"
        )

    def require_enough(self) -> None:
        """Raise an InputError if the limit cannot cover the work that is left."""
        if all(run.finished for run in self.runs.values()):
            return
        if self._spent(self.runs) > self.limit.amount:
            raise InputError(
                f"limit: the study's runs have already spent more than {self.limit}. Raise it to "
                f"{rounded_up(self.limit, self.least)} or more."
            )
        if self.falls_short:
            if any(run.history.waves for run in self.runs.values()):
                raise self.too_small("by the first replies, which are kept")
            basis = f"if an image takes {LEAST_PICTURE_TOKENS} tokens (--dry-run measures that)"
            raise replace(self, cautious=True).too_small(basis)

    def _is_measured(self, key: CellRun) -> bool:
        """Whether any seed has scored a run's start."""
        return any(start_is_scored(self.runs[seed]) for seed in self._seeds(key))

    @property
    def _searches(self) -> list[CellRun]:
        return [key for key in self.runs if key[:2] in self.works]

    def _seeds(self, key: CellRun) -> list[CellRun]:
        return [other for other in self.runs if other[:2] == key[:2]]

    def _sharing(self, cell: GridCell) -> list[CellRun]:
        """Return the searches of this cell, and of every other that is unfinished."""
        cells = {cell, *(key[0] for key in self._searches if not self.runs[key].finished)}
        return [key for key in self._searches if key[0] in cells]

    def _fraction(self, cell: GridCell, searches: Iterable[CellRun]) -> float:
        """Return a cell's part of what some searches have, by what their selections would cost."""
        weights = {key: self._weight(key) for key in searches}
        own = sum(weight for key, weight in weights.items() if key[0] == cell)
        return own / sum(weights.values()) if own else 1.0

    def _spent(self, runs: Iterable[CellRun]) -> float:
        return sum(self.limit.of(self.runs[key].history.spent) for key in runs)

    def _searched(self, runs: Iterable[CellRun]) -> float:
        """Return what some runs have spent since they scored their starts."""
        histories, of = (self.runs[key].history for key in runs), self.limit.of
        return sum(of(run.spent) - of(_spent_on_start(run)) for run in histories)

    @property
    def _free(self) -> float:
        return self.unspent - sum(map(self._owed, self.runs))

    @property
    def _checks(self) -> float:
        items: dict[str, list[float]] = {}
        for key in self._searches:
            items.setdefault(key[0].answerer, []).append(self.works[key[:2]].item * self._scale(*key[:2]))
        turns = min(len(items), _MOST_TURNS)
        return _UNCOUNTED_ITEMS * sum(max(sum(own), turns * max(own)) for own in items.values())

    def _threshold(self, key: CellRun) -> float:
        """Return a run's part of a first wave and selection, if it has no result without them."""
        run, work = self.runs[key], self.works[key[:2]]
        if not run.config.operating_point or run.history.wave:
            return 0.0
        minis, selections = (run.config.search.islands, 2) if self.cautious else (1, 1)
        cost = minis * work.mini + selections * work.selection
        return cost * self._scale(*key[:2]) / len(self._seeds(key))

    def _weight(self, key: CellRun) -> float:
        own = self.works[key[:2]].selection * self._scale(*key[:2])
        return own + sum(self.transfers(key).values())

    def _owed(self, key: CellRun) -> float:
        """Return a run's part of the starts and baselines that have no score yet, and of the transfers."""
        cell, strategy, _ = key
        if self.runs[key].config.baseline:
            return self._baselines_owe(cell) / len(self._baselines(cell))
        seeds, start = self._seeds(key), _MARGIN * self._scale(cell, strategy) * self.works[key[:2]].start
        owed = 0.0 if self._is_measured(key) else max(0.0, start - self._spent(seeds))
        return owed / len(seeds) + sum(self._kept(key).values())

    def _baselines(self, cell: GridCell) -> list[CellRun]:
        return [key for key, run in self.runs.items() if key[0] == cell and run.config.baseline]

    def _baselines_owe(self, cell: GridCell) -> float:
        """Return what a cell's baselines still need. The first wave shows how often their views disagree."""
        own, strategy = self._baselines(cell), next(name for other, name in self.works if other == cell)
        if all(self.runs[key].finished for key in own):
            return 0.0
        work, runs = self.works[cell, strategy], [self.runs[key].history for key in own]
        if all(run.charges for run in runs):
            firsts = (self.limit.of(r.charges[0].usage) / len(r.candidates[0].outcomes) for r in runs)
            cost = work.baseline_items * sum(firsts)
        else:
            cost = self._scale(cell, strategy) * (max if self.cautious else min)(work.baselines)
        return max(0.0, _MARGIN * cost - self._spent(own))

    def _kept(self, key: CellRun) -> dict[GridCell, float]:
        """Return what is kept for the transfers of a run's start and selections, by target."""
        charges, work = self.runs[key].history.charges, self.works[key[:2]]
        selected, start = sum(charge.transfers for charge in charges), _MARGIN / len(self._seeds(key))
        return {
            target: cost * (selected + start * (target in work.lack_start))
            for target, cost in self.transfers(key).items()
        }

    def _scale(self, cell: GridCell, strategy: str) -> float:
        """Return what turns a cell's estimates into costs. Hours cannot be estimated before a reply."""
        return self._measured_scale(cell, strategy) or float(self.limit.unit != "hours")

    def _measured_scale(self, cell: GridCell, strategy: str) -> float | None:
        """Return the scale by a cell's own replies, or else by others of its answerer."""
        known = [k for k in self._searches if k[0].answerer == cell.answerer and self.runs[k].history.waves]
        if not known:
            return self.sampled.get(cell.answerer)
        key = max(known, key=lambda key: (key[0] == cell, key[1] == strategy))
        run, work = self.runs[key].history, self.works[key[:2]]
        if tests := [self.limit.of(s.usage) for s in start_scorings(run, "test") if not s.blind]:
            return max(tests) / work.test
        first = run.waves[0]
        usage, item = first.answerer, self.limit.of(first.answerer) / len(first.candidates[0].outcomes)
        if first.blind:
            # The calls without images cost about their text, and half of the replies.
            tokens = max(1, usage.tokens)
            text = work.blind_item * (self.limit.of(usage) / tokens if self.limit.unit == "hours" else 1)
            item -= min(item / 2, text + item * usage.completion_tokens / tokens / 2)
        return item / work.item


def open_account(prepared: PreparedPlan) -> Account | None:
    """Return the account of all a study's runs, or None if it has no limit."""
    if (limit := next(iter(prepared.studies.values())).record.limit) is None:
        return None
    runs = {
        (cell, run.config.strategy, run.config.seed): run
        for cell, study in prepared.studies.items()
        for run in stored_runs(study)
    }
    earlier = [spent.unlogged[limit.unit] for spent in read_spending(prepared.path)]
    unlogged = sum(earlier) + max(earlier, default=0.0)
    if earlier:
        # Every answerer but one has two more turns.
        unlogged += 2 * (len(prepared.plan.answerers) - 1) * median(earlier)
    return Account(limit, run_blocking(workloads(prepared, limit)), runs, unlogged)


def require_enough(prepared: PreparedPlan) -> Account | None:
    """Return a study's account, or raise an InputError if its limit cannot cover the work that is left."""
    if account := open_account(prepared):
        account.require_enough()
        # Once the new limit is stored, the results at the last one no longer count as finished.
        if not all(run.finished for run in account.runs.values()):
            require_unspent(account.limit, prepared.path)
    return account


def require_unspent(limit: Limit | None, study: Path) -> None:
    """Raise an InputError if the limit does not even cover another command's checks of the models."""
    if limit and (earlier := read_spending(study)):
        unlogged = [spent.unlogged[limit.unit] for spent in earlier]
        total = sum(spent.total(limit.unit) for spent in earlier)
        if total + max(unlogged) > limit.amount:
            raise InputError(
                f"limit: the study has used up {limit}. Checks of the models and interrupted requests took "
                f"{sum(unlogged) / total:.0%} of that. Raise the limit to "
                f"{rounded_up(limit, total + sum(unlogged))} or more."
            )


def start_scorings(run: Run, part: Part) -> list[Scoring]:
    start = run.waves[0].candidates[0].hash if run.waves else None
    return [s for s in (*run.scorings.values(), *run.blind.values()) if (s.hash, s.part) == (start, part)]


def _spent_on_start(run: Run) -> Usage:
    return next((charge.usage for charge in reversed(run.charges) if charge.start), Usage())


def start_is_scored(run: RunContext) -> bool:
    return run.finished if run.config.baseline else bool(start_scorings(run.history, "test"))


def rounded_up(limit: Limit, amount: float) -> Limit:
    """Return a limit in the same unit, with an amount that is raised to three significant digits."""
    digits = floor(log10(amount)) - 2
    return Limit(limit.unit, float(f"{ceil(amount / 10**digits)}e{digits}"))
