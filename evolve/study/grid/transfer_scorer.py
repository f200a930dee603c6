"""Bringing one cell's journal of transfers up to date, also after refused items and lost replies."""

import logging
from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import dataclass, field

from evolve.data.items import Item
from evolve.evaluation.examples import Pictures
from evolve.evaluation.refusals import RefusedItems
from evolve.models.calllog import CallLog
from evolve.models.open import Models
from evolve.progress import Task, TaskCounter
from evolve.records.events import Scoring
from evolve.records.journal import Journal
from evolve.records.lease import leased
from evolve.records.plan import GridCell, StoredPlan, Transfer, TransferFolder
from evolve.study.grid.transfer import lacking_feature, score_transfers

log = logging.getLogger(__name__)


def transfer_log(folder: TransferFolder) -> CallLog:
    """Return the call log of a cell's transfers, marked as damaged if its count is gone too."""
    calls = CallLog(folder.calls)
    if not calls.counted and not calls.damaged and folder.begun:
        calls.loss = "has lost its count, and may have lost replies"
    return calls


@dataclass
class TransferScorer:
    """Scores the strategies of a grid's other cells in `cell`, apart from the hashes in `given_up`."""

    grid: StoredPlan
    cell: GridCell
    items: Mapping[GridCell, Mapping[str, Item]]
    models: Models
    pictures: Pictures
    given_up: Collection[str]
    # Why each strategy that could not be scored could not, by its hash.
    obstacles: dict[str, str] = field(default_factory=dict)
    _counter: TaskCounter = field(default_factory=lambda: TaskCounter("transfers", "scoring", 0))

    def tasks(self) -> list[Task]:
        return self._counter.tasks()

    async def finish(self, max_refused: int, loss: str | None) -> None:
        """Make the scorings that the cell lacks. `loss` is what `transfer_log` found."""
        folder = self.grid.transfer_folder(self.cell)
        refused = RefusedItems(max_refused, folder.cell.refused())
        with (
            leased(folder.path),
            closing(Journal(folder.journal, "transfers", 0, refused.reasons)) as journal,
            closing(CallLog(folder.calls)) as calls,
        ):
            if loss:
                calls.loss, calls.unrepaired = loss, None
                log.warning(
                    "The transfers to %s: the call log %s. The model is asked again.", self.cell.name, loss
                )
            while not await self._score(journal, calls, refused):
                folder.cell.add_refused(refused.reasons)
            if calls.damaged:
                log.warning("%s", calls.unrepaired or f"The transfers to {self.cell.name} are repaired.")
                calls.rewrite()
            known = {key: why for key, why in folder.obstacles().items() if key in self.given_up}
            folder.write_obstacles(known | self.obstacles)

    async def _score(self, journal: Journal, calls: CallLog, refused: RefusedItems) -> bool:
        """Add the missing scorings to the journal. Return False as soon as further items are refused."""
        if journal.drop_outdated(refused.reasons):
            self.grid.transfer_folder(self.cell).cell.discard_results()
        done, settled = self.grid.transfer_folder(self.cell).scorings(), len(refused)
        wanted = [t for t in self.grid.transfers(self.cell) if t.key not in done]
        if calls.damaged:
            # Scoring a strategy again asks for any replies that the log has lost.
            wanted += [t for t in self.grid.possible_transfers(self.cell) if t.key in done]
        wanted = [t for t in wanted if await self._can_run(t)]
        self._counter = TaskCounter("transfers", "scoring", len(wanted))
        test = [self.items[self.cell][item.id] for item in self.grid.test_items(self.cell)]
        async for transfer, result in score_transfers(
            wanted, test, self.items.__getitem__, self.pictures, self.models, calls, refused
        ):
            if len(refused) > settled:
                return False
            self._counter.advance()
            if not isinstance(result, Scoring):
                self.obstacles[transfer.key[0]] = str(result)
            elif transfer.key not in done:
                calls.sync()
                journal.add(result)
            elif result != done[transfer.key]:
                calls.unrepaired = (
                    f"The transfers to {self.cell.name}: the call log {calls.loss}, and the model's new "
                    "replies differ from those. The scorings are kept, but `evolve replay` cannot confirm "
                    "them, unless you restore calls.jsonl and call-count.json from a copy."
                )
        return True

    async def _can_run(self, transfer: Transfer) -> bool:
        hash_ = transfer.key[0]
        # A cell that the study file no longer lists has no items at hand.
        if hash_ in self.given_up or transfer.source not in self.items:
            return False
        if why := await lacking_feature(transfer, self.models):
            self.obstacles[hash_] = why
        return not why
