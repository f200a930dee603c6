"""Running a grid. Its answerers take turns, and each is started once for all the cells that it answers in."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from evolve.concurrency import run_blocking
from evolve.data.images.prepare import ImageStore
from evolve.errors import RunError
from evolve.models.cache import CapReached
from evolve.models.calllog import CallLog
from evolve.models.open import Models, Oracle, open_models
from evolve.progress import Progress, Watcher, polling, with_progress
from evolve.records.lease import live_owners, read_heartbeat
from evolve.records.plan import GridCell, StoredPlan, Transfer, TransferFolder, open_plan
from evolve.serving.placement import required_servers
from evolve.study.context import open_runs
from evolve.study.execute import check_same_models, finish_runs
from evolve.study.grid.prepare import PreparedGrid
from evolve.study.grid.transfer_scorer import TransferScorer, transfer_log
from evolve.study.images import items_in_order_of_need
from evolve.study.machine import require_machine
from evolve.study.repair import check_logs
from evolve.study.run_config import run_config
from evolve.study.serve import Served, serving
from evolve.study.workload import calls_left, stored_runs

log = logging.getLogger(__name__)
# A cell or fold, the name of a starting strategy, and a seed.
GridRun = tuple[GridCell, str, int]
_Logs = dict[GridRun | GridCell, CallLog]


def grid_runs(grid: PreparedGrid, answerer: str) -> list[GridRun]:
    """Return all the runs of one answerer."""
    return [(cell, *run) for cell, each in grid.of_answerer(answerer).items() for run in each.study.runs]


def require_not_running(grid: PreparedGrid) -> None:
    """Raise a RunError if a process on this node works on the grid. Leases would say so only later."""
    folders = [beat.parent for beat in (grid.path / "cells").rglob("pulse.json")]
    local = [f for f in folders if (beat := read_heartbeat(f)) and beat.local and not beat.mine]
    for folder, beat in live_owners(local).items():
        raise RunError(
            f"{folder} is in use: process {beat.pid} on {beat.host} is already writing to it. "
            "Wait for it, or stop it."
        )


@dataclass
class GridRunner:
    """Does the work that a frozen grid has left, for one command."""

    grid: PreparedGrid
    progress: Watcher | None = None
    # Why runs ended early while the others went on.
    failures: list[str] = field(default_factory=list)
    # The answerers that this machine is known to be able to run.
    runnable: set[str] = field(default_factory=set)
    # New calls so far, which count towards `max_calls`.
    _answered: int = 0
    # The answerers that have been compared with their logs.
    _checked: set[str] = field(default_factory=set)
    # About how many calls each answerer needs whose turn has not come.
    _waiting: Counter[str] = field(default_factory=Counter)
    # The targets and strategies that could not be scored in this command.
    _given_up: set[tuple[GridCell, str]] = field(default_factory=set)

    def run_all(self) -> None:
        """Finish every run, and then the transfers that had to wait for a later answerer's selections."""
        # A model that cannot run here is found now, and not after the others have had their turn.
        for cell, study in self.grid.studies.items():
            runs = stored_runs(study)
            if not all(run.finished for run in runs):
                self._require_machine(cell.answerer)
                self._waiting[cell.answerer] += calls_left(runs, study.cases)
        for answerer in self.grid.plan.answerers:
            del self._waiting[answerer]
            self.visit(answerer, grid_runs(self.grid, answerer), transfers=True)
        for answerer in self.grid.plan.answerers[:-1]:
            self.visit(answerer, [], transfers=True)

    def visit(self, answerer: str, runs: Collection[GridRun], *, transfers: bool) -> None:
        """Finish some of an answerer's runs, and if asked, its transfers. Without work, nothing starts."""
        logs = dict(self._logs(answerer))
        work = {
            cell: own for cell in self.grid.of_answerer(answerer) if (own := self._left(cell, runs, logs))
        }
        if not work and not (transfers and self._targets(open_plan(self.grid.path), answerer, logs)):
            return
        first = self.grid.of_answerer(answerer)[next(iter(work or self.grid.of_answerer(answerer)))]
        self._require_machine(answerer)
        cap = first.study.settings.max_calls
        images = ImageStore(first.record.image_prep, first.record.version)
        for cell, records in self.grid.records.items():
            images.reader.expect(self.grid.items[cell].values(), {i: r.images for i, r in records.items()})
        try:
            if cap and self._answered >= cap:
                raise CapReached
            needed = [item for cell in work for item in items_in_order_of_need(self.grid.studies[cell])]
            with (
                images.preparing(needed),
                serving(first.study, required_servers(first.study.models)) as served,
            ):
                run_blocking(self._work(answerer, work, transfers, served, images, logs))
        except CapReached:
            raise CapReached(
                f"Stopped at the cap of {cap:,} new calls. The same command goes on from here."
            ) from None

    def _require_machine(self, answerer: str) -> None:
        if answerer not in self.runnable:
            require_machine(next(iter(self.grid.of_answerer(answerer).values())).study)
            self.runnable.add(answerer)

    def _logs(self, answerer: str) -> Iterator[tuple[GridRun | GridCell, CallLog]]:
        """Yield the logs whose replies an answerer's cells may reuse, by run, or by cell for transfers."""
        plan, record = self.grid.plan, self.grid.record
        models = {cell.answerer: study.settings.answerer for cell, study in plan.studies.items()}
        own = models[answerer]

        def shares(name: str) -> bool:
            if name not in models or models[name].identity() == own.identity():
                # Two servers may give one name to different weights.
                return name == answerer or models.get(name) == own
            return bool(plan.first.settings.models)

        for cell in (cell for cell in (*record.cells, *record.test_only) if shares(cell.answerer)):
            folder = cell.folder(self.grid.path)
            yield cell, transfer_log(TransferFolder(folder))
            if cell in record.cells:
                stored = folder.record()
                for run in ((name, seed) for name in stored.strategies for seed in stored.seeds):
                    yield (cell, *run), CallLog(folder.run_dir(*run) / "calls.jsonl")

    def _left(self, cell: GridCell, runs: Collection[GridRun], logs: _Logs) -> list[GridRun]:
        """Return those of the runs that belong to a cell, if any is unfinished or its log needs repair."""
        if not any(run[0] == cell for run in runs):
            return []
        named = {(cell, r.config.strategy, r.config.seed): r for r in stored_runs(self.grid.studies[cell])}
        own = {key: replace(run, log=logs[key]) for key, run in named.items() if key in runs}
        check_logs(self.grid.studies[cell].folder, list(own.values()), f"{cell.name}/")
        # The finished ones are opened too, because an item that is refused outdates their scorings.
        return list(own) if any(not run.finished or run.log.damaged for run in own.values()) else []

    def _targets(self, stored: StoredPlan, answerer: str, logs: _Logs) -> list[GridCell]:
        return [
            cell
            for cell in stored.targets
            if cell.answerer == answerer and cell in self.grid.items
            if logs[cell].damaged or self._transfers_left(stored, cell)
        ]

    def _transfers_left(self, stored: StoredPlan, cell: GridCell) -> list[Transfer]:
        return [t for t in stored.transfers_left(cell, retry=True) if (cell, t.key[0]) not in self._given_up]

    async def _work(
        self,
        answerer: str,
        work: dict[GridCell, list[GridRun]],
        transfers: bool,
        served: Served,
        images: ImageStore,
        logs: _Logs,
    ) -> None:
        cells, cap = self.grid.of_answerer(answerer), served.study.settings.max_calls
        sets = {cell.data: items for cell, items in self.grid.items.items()}
        oracle = Oracle([item for items in sets.values() for item in items.values()], images)
        async with open_models(
            served.study.models,
            known=logs.values(),
            max_calls=cap and cap - self._answered,
            oracle=oracle,
            base=served.study.base,
        ) as models:
            if answerer not in self._checked:
                self._checked.add(answerer)
                await check_same_models(list(cells.values()), models, images)
            later = {
                cell: calls_left(stored_runs(cells[cell], [r[1:] for r in own]), cells[cell].cases)
                for cell, own in work.items()
            }

            async def search(cell: GridCell, own: list[GridRun]) -> None:
                log.info("Searching in %s.", cell.name)
                each, budgets = cells[cell], served.study.settings.budgets
                later.pop(cell, None)
                configs = [run_config(each.record, strategy, seed, budgets) for _, strategy, seed in own]
                with open_runs(each.folder, configs) as runs:
                    for key, run in zip(own, runs, strict=True):
                        run.log.loss = run.log.loss or logs[key].loss
                        logs[key].loss = None
                    await finish_runs(
                        each, served, models, runs, images, self._watcher(cell, sum(later.values()))
                    )
                self.failures += [f"{cell.name}/{run.failure}" for run in runs if run.failure]

            for cell, own in work.items():
                await search(cell, own)
            if transfers:
                stored = open_plan(self.grid.path)
                for cell in self._targets(stored, answerer, logs):
                    scoring = self._transfer(stored, cell, models, images, logs[cell].loss)
                    await polling(images.reader.watching(scoring), served.check)
                    # A transfer may have been refused on an item that the cell's own runs had answered.
                    now = stored_runs(cells[cell]) if cell in cells else []
                    if own := [(cell, r.config.strategy, r.config.seed) for r in now if r.history.outdated]:
                        await search(cell, own)
            self._answered += models.answered

    async def _transfer(
        self, stored: StoredPlan, cell: GridCell, models: Models, images: ImageStore, loss: str | None
    ) -> None:
        """Score in one cell the strategies from other cells that it lacks."""
        given_up = {key for target, key in self._given_up if target == cell}
        scorer = TransferScorer(stored, cell, self.grid.items, models, images.pictures, given_up)
        limit = self.grid.plan.first.settings.max_refused
        await with_progress(scorer.finish(limit, loss), scorer.tasks, models, self._watcher(cell, 0))
        self._given_up |= {(cell, key) for key in scorer.obstacles}

    def _watcher(self, cell: GridCell, later_calls: int) -> Watcher | None:
        """Return a callback that names the cell, and counts the calls before it and those of later runs."""
        if (progress := self.progress) is None:
            return None

        def watch(now: Progress) -> None:
            tasks = tuple(replace(task, name=f"{cell.name}/{task.name}") for task in now.tasks)
            later = (
                (later_calls + self._waiting.total()) / now.calls_per_second if now.calls_per_second else 0
            )
            seconds = None if now.seconds_left is None else now.seconds_left + later
            progress(replace(now, tasks=tasks, calls=self._answered + now.calls, seconds_left=seconds))

        return watch
