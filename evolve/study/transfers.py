"""Scoring the strategies of a grid's other cells on one cell's test items, with nothing fitted again."""

import logging
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from evolve.data.items import Item
from evolve.errors import ContextOverflow, InputError
from evolve.evaluation.cases import present
from evolve.evaluation.evaluator import Evaluator, Trial
from evolve.evaluation.examples import Pictures
from evolve.evaluation.outcomes import score_in_full
from evolve.evaluation.refusals import RefusedItems
from evolve.evaluation.requirements import check_classes, check_features, needs_features
from evolve.models.calllog import CallLog
from evolve.models.meter import AllowanceSpent, Meter
from evolve.models.open import Models
from evolve.progress import Task, TaskCounter
from evolve.records.events import Positions, Scoring
from evolve.records.folder import now
from evolve.records.journal import Journal
from evolve.records.lease import leased
from evolve.records.plan import GridCell, StoredPlan, Transfer, TransferFolder
from evolve.study.limit.account import TransferLimit
from evolve.study.repair import read_again, repair_log
from evolve.study.stored_items import block_of
from evolve.study.verify import Rescorer, transfer_scorings

log = logging.getLogger(__name__)


def transfer_log(folder: TransferFolder) -> CallLog:
    """Return the call log of a cell's transfers, marked as damaged if its count is gone too."""
    calls = CallLog(folder.calls)
    if not calls.counted and not calls.damaged and folder.begun:
        calls.loss = "has lost its count, and may have lost replies"
    return calls


@dataclass
class TransferScorer:
    """Brings the journal of transfers to `cell` up to date, apart from the hashes in `given_up`."""

    plan: StoredPlan
    cell: GridCell
    # A cell that the study file no longer lists has no items here.
    items: Mapping[GridCell, Mapping[str, Item]]
    models: Models
    pictures: Pictures
    given_up: Collection[str]
    limit: TransferLimit | None = None
    # Why each strategy that could not be scored could not, by its hash.
    obstacles: dict[str, str] = field(default_factory=dict)
    # The sources that have nothing left of the limit for this cell.
    _exhausted: set[GridCell] = field(default_factory=set)
    _counter: TaskCounter = field(default_factory=lambda: TaskCounter("transfers", "scoring", 0))

    def tasks(self) -> list[Task]:
        return self._counter.tasks()

    async def finish(self, max_refused: int) -> None:
        """Repair the cell's call log if it has lost replies, and make the scorings that the cell lacks."""
        folder = self.plan.transfer_folder(self.cell)
        refused = RefusedItems(max_refused, folder.cell.refused())
        with (
            leased(folder.path),
            closing(Journal(folder.journal, "transfers", 0, refused.reasons)) as journal,
            closing(transfer_log(folder)) as calls,
        ):
            async with self.models.confirming([calls], [journal]):
                if calls.damaged:
                    log.warning("%s: the call log %s. The model is asked again.", self._name, calls.loss)
                if calls.needs_model:
                    await self._read_again(calls, refused)
                while not await self._add_missing(journal, calls, refused):
                    folder.cell.add_refused(refused.reasons)
            known = {key: why for key, why in folder.obstacles().items() if key in self.given_up}
            folder.write_obstacles(known | self.obstacles)

    @property
    def _name(self) -> str:
        return f"The journal of transfers to {self.cell.name}"

    async def _read_again(self, calls: CallLog, refused: RefusedItems) -> None:
        """Make the stored scorings again, to replace lost replies and to check unconfirmed ones."""
        scorings = transfer_scorings(self.plan, self.cell, lambda cell: self.items.get(cell, {}))
        # A refusal now is one more reply that differs, and must not change the stored ones.
        rescorer = Rescorer(self.models, calls, self.pictures, RefusedItems(known=refused.reasons))
        replay = rescorer.verify(self._name, [each for each in scorings if each.items])
        await (repair_log(self._name, calls, replay) if calls.damaged else read_again(calls, replay))

    async def _add_missing(self, journal: Journal, calls: CallLog, refused: RefusedItems) -> bool:
        """Add the missing scorings to the journal. Return False as soon as further items are refused."""
        folder, settled = self.plan.transfer_folder(self.cell), len(refused)
        if journal.drop_outdated(refused.reasons):
            folder.cell.discard_results()
        done = folder.scorings()
        wanted = [t for t in self.plan.transfers(self.cell) if t.key not in done and await self._can_run(t)]
        self._counter = TaskCounter("transfers", "scoring", len(wanted))
        async for transfer, result in self._score(wanted, calls, refused):
            if len(refused) > settled:
                return False
            self._counter.advance()
            if isinstance(result, Exception):
                self.obstacles[transfer.key[0]] = str(result)
            else:
                calls.sync()
                journal.add(result)
        return True

    async def _score(
        self, transfers: Sequence[Transfer], calls: CallLog, refused: RefusedItems
    ) -> AsyncIterator[tuple[Transfer, Scoring | Exception]]:
        """Yield each transfer with its scoring, or with the error that prevented it."""
        # These are sorted by id, so their balanced positions are those of the cell's own runs.
        test = [self.items[self.cell][item.id] for item in self.plan.test_items(self.cell)]
        batches: dict[tuple[GridCell, Positions, bool], list[Transfer]] = {}
        for transfer in transfers:
            key = transfer.source, transfer.positions, self._counts(transfer)
            batches.setdefault(key, []).append(transfer)
        for (source, positions, counts), batch in batches.items():
            # A pipeline's worked examples come from the pool that it was evolved on.
            evaluator, cases = Evaluator(self.pictures, self.items[source], refused), present(test, positions)
            try:
                models = self._within_limit(source, calls) if counts else self.models
                clients = [models.client("answerer", calls) for _ in batch]
                trials = [
                    Trial(block_of(transfer.candidate), cases, client.ask, scorer=score_in_full)
                    for transfer, client in zip(batch, clients, strict=True)
                ]
                results = await evaluator.evaluate(trials)
            except AllowanceSpent:
                self._exhausted.add(source)
                for transfer in batch:
                    yield (
                        transfer,
                        AllowanceSpent("It costs more here than its search has left of the limit."),
                    )
                continue
            for transfer, client, result in zip(batch, clients, results, strict=True):
                if isinstance(result, ContextOverflow):
                    yield transfer, result
                else:
                    yield transfer, Scoring(transfer.key[0], "test", positions, result, client.usage, now())

    def _counts(self, transfer: Transfer) -> bool:
        """Whether a transfer counts towards a limit. It does not if the cell's own runs made its calls."""
        own = self.plan.studies[self.cell].runs if self.cell in self.plan.studies else []
        hash_, positions = transfer.key
        return bool(self.limit) and not any((hash_, "test", positions) in run.scorings for run in own)

    def _within_limit(self, source: GridCell, calls: CallLog) -> Models:
        """Return models that raise AllowanceSpent when a source has nothing left for this cell."""
        assert self.limit
        if source in self._exhausted:
            raise AllowanceSpent
        done, limit = self.plan.transfer_folder(self.cell).scorings(), self.limit.limit
        own = [t for t in self.plan.possible_transfers(self.cell) if t.source == source and t.key in done]
        spent = sum(limit.of(done[transfer.key].usage) for transfer in own if self._counts(transfer))
        meter = Meter(self.models, calls, limit)
        meter.allow(self.limit.allowances.get(source, 0) - spent)
        return meter.models

    async def _can_run(self, transfer: Transfer) -> bool:
        """Whether a strategy can be scored here. A feature or a class that is lacking is an obstacle."""
        if transfer.key[0] in self.given_up or transfer.source not in self.items:
            return False
        block, answering = block_of(transfer.candidate), self.models.answering
        features = {
            role: await model.features() for role, model in answering.items() if needs_features(block)
        }
        try:
            check_classes(block, self.items[self.cell].values())
            if features:
                check_features(block, features)
        except InputError as error:
            self.obstacles[transfer.key[0]] = str(error)
            return False
        return True
