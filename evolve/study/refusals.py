"""Keeping a study's journals in step with its refused items.

An item may be refused under only some prompts, or only after other strategies were scored on it. Every event
in which it was answered is then computed again, so the results are those of a study that never asked.
"""

import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import cast

from evolve.evaluation.refusals import RefusedItems
from evolve.records.events import Event, Scoring, Wave
from evolve.records.folder import Folder, TestUse
from evolve.records.journal import Journal
from evolve.study.context import RunContext

log = logging.getLogger(__name__)


class _NewRefusals(Exception):
    pass


@dataclass(frozen=True)
class _CheckedJournal:
    """An event sink that takes no event once further items are refused."""

    journal: Journal
    check: Callable[[], None]

    def add(self, event: Event) -> None:
        self.check()
        self.journal.add(event)


async def with_refusals(
    work: Callable[[], Awaitable[object]], runs: Sequence[RunContext], refused: RefusedItems, folder: Folder
) -> None:
    """Do a study's work, and begin it again from the call logs whenever further items are refused.

    The items are stored only when an event is due. A prompt that is refused on every item then normally
    passes the limit first, and leaves none behind.
    """
    journals = [cast(Journal, run.sink) for run in runs]

    def check() -> None:
        # Other jobs of the study may have stored some too.
        refused.reasons |= folder.refused()
        if len(refused) > settled:
            raise _NewRefusals

    while True:
        settled = len(refused)
        for run, journal in zip(runs, journals, strict=True):
            if dropped := journal.drop_outdated(refused.reasons):
                folder.discard_results()
                _note_dropped(run, dropped, folder)
            run.history, run.sink, run.failure = journal.run, _CheckedJournal(journal, check), None
            run.pending.clear()
        try:
            await work()
            return check()
        except _NewRefusals:
            folder.add_refused(refused.reasons)


def _note_dropped(run: RunContext, events: Sequence[Event], folder: Folder) -> None:
    """Say if a search begins again, and keep a record of its test scorings, which may now find no match."""
    waves = [event for event in events if isinstance(event, Wave)]
    if not waves or waves[0].number > 0:
        return
    log.warning(
        "%s: the mini's refused items have changed, so the search begins again. Logged replies are reused.",
        run.history.name,
    )
    start, model = waves[0].candidates[0].hash, folder.record().answerer_model
    for s in (e for e in events if isinstance(e, Scoring) and e.part == "test" and not e.blind):
        if s.hash != start:
            by = f"{run.history.name}, before it began again"
            folder.note_test_use(TestUse.of(s, by, model))
