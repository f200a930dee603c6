"""Running a plan. Its answerers take turns, and each is started once for all the cells that it answers in."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

from evolve.concurrency import run_blocking
from evolve.data.images.prepare import ImageStore
from evolve.models.cache import CapReached
from evolve.models.calllog import CallLog
from evolve.models.open import Models, Oracle, open_models
from evolve.models.spending import Spending
from evolve.progress import Progress, Watcher, polling, with_progress
from evolve.records.lease import STALE_SECONDS, in_use, live_owners, read_heartbeat
from evolve.records.plan import GridCell, StoredPlan, Transfer, TransferFolder, open_plan
from evolve.serving.placement import required_servers
from evolve.study.checks.machine import require_machine
from evolve.study.context import RunContext, open_runs
from evolve.study.execute import Paying, check_same_models, finish_runs
from evolve.study.images import image_store, items_in_order_of_need
from evolve.study.limit.account import Account, CellRun, require_unspent
from evolve.study.prepare import freeze
from evolve.study.prepare_plan import PreparedPlan
from evolve.study.repair import check_logs
from evolve.study.run_config import run_config
from evolve.study.serve import Served, serving
from evolve.study.transfers import TransferScorer, transfer_log
from evolve.study.workload import calls_left, stored_runs

log = logging.getLogger(__name__)
_Logs = dict[CellRun | GridCell, CallLog]


class _CellWork(NamedTuple):
    cell: GridCell
    runs: list[CellRun]
    starts_only: bool = False


def answerer_runs(prepared: PreparedPlan, answerer: str) -> list[CellRun]:
    """Return all the runs of one answerer."""
    return [(cell, *run) for cell, each in prepared.of_answerer(answerer).items() for run in each.study.runs]


def require_not_running(prepared: PreparedPlan) -> None:
    """Raise a RunError if another process does this plan's work. Leases would say so only after a freeze."""
    folders = [each.folder.run_dir(*run) for each in prepared.studies.values() for run in each.study.runs]
    folders += [TransferFolder(cell.folder(prepared.path)).path for cell in prepared.plan.every]
    others = [folder for folder in folders if (beat := read_heartbeat(folder)) and not beat.mine]
    if any((beat := read_heartbeat(folder)) and beat.alive and not beat.local for folder in others):
        log.info(
            "It was in use on another node. Waiting up to %g s to see whether it still is.", STALE_SECONDS
        )
    for folder, beat in live_owners(others).items():
        raise in_use(folder, beat)


@dataclass
class Runner:
    """Does the work that a frozen plan has left, for one command."""

    prepared: PreparedPlan
    # None unless the study has a limit.
    account: Account | None
    progress: Watcher | None = None
    # Why runs ended early while the others went on.
    failures: list[str] = field(default_factory=list)
    # The answerers that this machine is known to be able to run.
    runnable: set[str] = field(default_factory=set)
    # New calls so far, which count towards `max_calls`.
    _answered: int = 0
    # About how many calls each answerer needs whose turn has not come.
    _waiting: Counter[str] = field(default_factory=Counter)
    # The targets and strategies that could not be scored in this command.
    _given_up: set[tuple[GridCell, str]] = field(default_factory=set)
    # Holds the runs of one cell open. A grid has too many for the limit on open files.
    _held: ExitStack = field(default_factory=ExitStack)
    _opened: list[RunContext] = field(default_factory=list)

    def run_all(self) -> None:
        """Finish every run, and then the transfers that had to wait for a later answerer's selections."""
        # A model that cannot run here is found now, and not after the others have had their turn.
        for cell, study in self.prepared.studies.items():
            stored = stored_runs(study)
            if not all(run.finished for run in stored):
                self._require_machine(cell.answerer)
                self._waiting[cell.answerer] += calls_left(stored, study.cases)
        answerers, account = self.prepared.plan.answerers, self.account
        # What the searches may spend is known only once every start and baseline is paid for. The first
        # answerer scores its own just before it searches, so its server is not started twice for that.
        if account:
            for answerer in answerers[1:]:
                if runs := [r for r in answerer_runs(self.prepared, answerer) if account.lacks_starts(r[0])]:
                    self.visit(answerer, runs, transfers=False, starts_only=True)
        for answerer in answerers:
            del self._waiting[answerer]
            # Under a limit, the transfers get what all the searches have left.
            transfers = not account or answerer == answerers[-1]
            self.visit(answerer, answerer_runs(self.prepared, answerer), transfers=transfers)
        for answerer in answerers[:-1]:
            self.visit(answerer, [], transfers=True)

    def visit(
        self, answerer: str, runs: Collection[CellRun], *, transfers: bool, starts_only: bool = False
    ) -> None:
        """Finish some of an answerer's runs, and if asked, its transfers. Without work, nothing starts."""
        logs = dict(self._logs(answerer))
        work = {
            cell: own for cell in self.prepared.of_answerer(answerer) if (own := self._left(cell, runs, logs))
        }
        if not work and not (transfers and self._targets(answerer, logs)):
            return
        limit = self.account.limit if self.account else None
        require_unspent(limit, self.prepared.path)
        self._require_machine(answerer)
        study, images = self.prepared.plan.of_answerer(answerer).first, image_store(self.prepared)
        cap = study.settings.max_calls
        needed = [item for cell in work for item in items_in_order_of_need(self.prepared.studies[cell])]
        steps = self._steps(work, starts_only)
        try:
            if cap and self._answered >= cap:
                raise CapReached
            with self._held:
                # These runs are leased while the models load, so that the status shows them and any failure.
                self._opened = self._open(steps[0].cell, steps[0].runs, logs) if work else []
                with (
                    images.preparing(needed),
                    serving(study, required_servers(study.models)) as served,
                    Spending(limit, self.prepared.path).counting(),
                ):
                    run_blocking(self._work(answerer, steps, transfers, served, images, logs))
        except CapReached:
            raise CapReached(
                f"Stopped at the cap of {cap:,} new calls. The same command goes on from here."
            ) from None

    def _steps(self, work: dict[GridCell, list[CellRun]], starts_only: bool) -> list[_CellWork]:
        """Return the work in order. Under a limit, the later cells score their starts before any searches."""
        steps = [_CellWork(cell, own, starts_only) for cell, own in work.items()]
        if starts_only or not (account := self.account):
            return steps
        return [
            _CellWork(cell, own, True) for cell, own, _ in steps[1:] if account.lacks_starts(cell)
        ] + steps

    def _open(self, cell: GridCell, own: list[CellRun], logs: _Logs) -> list[RunContext]:
        """Lease and open some runs of a cell, until `_held` is closed."""
        each = self.prepared.studies[cell]
        configs = [run_config(each.record, name, seed, each.study.settings.budgets) for _, name, seed in own]
        runs = self._held.enter_context(open_runs(each.folder, configs))
        if not each.bound and each.folder.record() != each.record:
            # Another command has begun in this folder too. Now that the runs are leased, it cannot again.
            freeze(each)
        for key, run in zip(own, runs, strict=True):
            run.log.loss = run.log.loss or logs[key].loss
            logs[key] = run.log
        return runs

    def _require_machine(self, answerer: str) -> None:
        if answerer not in self.runnable:
            require_machine(self.prepared.plan.of_answerer(answerer))
            self.runnable.add(answerer)

    def _logs(self, answerer: str) -> Iterator[tuple[CellRun | GridCell, CallLog]]:
        """Yield the logs whose replies an answerer's cells may reuse, by run, or by cell for transfers."""
        plan, record = self.prepared.plan, self.prepared.record
        models = {
            cell.answerer: [study.settings.answerer, *study.settings.models.values()]
            for cell, study in plan.studies.items()
        }

        def shares(name: str) -> bool:
            pairs = [
                (a, b) for a in models[answerer] for b in models.get(name, ()) if a.identity() == b.identity()
            ]
            # Two servers may give one name to different weights.
            return name == answerer or (bool(pairs) and all(a == b for a, b in pairs))

        for cell in (cell for cell in (*record.cells, *record.test_only) if shares(cell.answerer)):
            folder = cell.folder(self.prepared.path)
            yield cell, transfer_log(TransferFolder(folder))
            for run, path in folder.call_logs().items() if cell in record.cells else ():
                yield (cell, *run), CallLog(path)

    def _left(self, cell: GridCell, runs: Collection[CellRun], logs: _Logs) -> list[CellRun]:
        """Return those of the runs that belong to a cell, if any is unfinished or its log needs a model."""
        if not any(run[0] == cell for run in runs):
            return []
        named = {
            (cell, r.config.strategy, r.config.seed): r for r in stored_runs(self.prepared.studies[cell])
        }
        own = {key: replace(run, log=logs[key]) for key, run in named.items() if key in runs}
        check_logs(self.prepared.studies[cell].folder, list(own.values()), cell.label(""))
        # The finished ones are opened too, because an item that is refused outdates their scorings.
        return list(own) if any(not run.finished or run.log.needs_model for run in own.values()) else []

    def _targets(self, answerer: str, logs: _Logs) -> list[GridCell]:
        """Return an answerer's cells that lack transfers, or whose log of them needs a model."""
        plan, record = self.prepared.plan, self.prepared.record
        if not (cells := [cell for cell in plan.every if cell.answerer == answerer and record.sources(cell)]):
            return []
        stored = open_plan(self.prepared.path)
        return [cell for cell in cells if logs[cell].needs_model or self._transfers_left(stored, cell)]

    def _transfers_left(self, stored: StoredPlan, cell: GridCell) -> list[Transfer]:
        return [t for t in stored.transfers_left(cell, retry=True) if (cell, t.key[0]) not in self._given_up]

    async def _work(
        self,
        answerer: str,
        steps: list[_CellWork],
        transfers: bool,
        served: Served,
        images: ImageStore,
        logs: _Logs,
    ) -> None:
        cells, cap = self.prepared.of_answerer(answerer), served.study.settings.max_calls
        sets = {cell.data: items for cell, items in self.prepared.items.items()}
        oracle = Oracle([item for items in sets.values() for item in items.values()], images)
        async with open_models(
            served.study.models,
            known=logs.values(),
            max_calls=cap and cap - self._answered,
            oracle=oracle,
            base=served.study.base,
            tolerance=served.study.settings.tolerance,
        ) as models:
            has_replies = any(calls.lines for calls in logs.values())
            await check_same_models(list(cells.values()), models, images, has_replies)
            later = {
                cell: calls_left(stored_runs(cells[cell], [r[1:] for r in own]), cells[cell].cases)
                for cell, own, _ in steps
            }

            async def search(cell: GridCell, own: list[CellRun], starts_only: bool = False) -> None:
                if cell.name:
                    log.info("%s in %s.", "Scoring the starts" if starts_only else "Searching", cell.name)
                later.pop(cell, None)
                paying = Paying(self.account, cell, starts_only) if self.account else None
                with self._held:
                    runs, self._opened = self._opened or self._open(cell, own, logs), []
                    watcher = self._watcher(cell, sum(later.values()))
                    await finish_runs(cells[cell], served, models, runs, images, watcher, paying)
                self.failures += [cell.label(run.failure) for run in runs if run.failure]

            for step in steps:
                await search(*step)
            stored = cache(lambda: open_plan(self.prepared.path))
            for cell in self._targets(answerer, logs) if transfers else ():
                scoring = self._transfer(stored(), cell, models, images)
                await polling(images.reader.watching(scoring), served.check)
                # A transfer may have been refused on an item that the cell's own runs had answered.
                now = stored_runs(cells[cell]) if cell in cells else []
                if own := [(cell, r.config.strategy, r.config.seed) for r in now if r.history.outdated]:
                    await search(cell, own)
            self._answered += models.answered

    async def _transfer(self, stored: StoredPlan, cell: GridCell, models: Models, images: ImageStore) -> None:
        """Score in one cell the strategies from other cells that it lacks."""
        given_up = {key for target, key in self._given_up if target == cell}
        settings = self.prepared.plan.first.settings
        limit = self.account.for_transfers(cell) if self.account else None
        scorer = TransferScorer(stored, cell, self.prepared.items, models, images.pictures, given_up, limit)
        await with_progress(scorer.finish(settings.max_refused), scorer.tasks, models, self._watcher(cell, 0))
        self._given_up |= {(cell, key) for key in scorer.obstacles}

    def _watcher(self, cell: GridCell, later_calls: int) -> Watcher | None:
        """Return a callback that names the cell, and counts the calls before it and those of later runs."""
        if (progress := self.progress) is None:
            return None

        def watch(now: Progress) -> None:
            tasks = tuple(replace(task, name=cell.label(task.name)) for task in now.tasks)
            later = (
                (later_calls + self._waiting.total()) / now.calls_per_second if now.calls_per_second else 0
            )
            seconds = None if now.seconds_left is None else now.seconds_left + later
            progress(replace(now, tasks=tasks, calls=self._answered + now.calls, seconds_left=seconds))

        return watch
