"""Finding the call logs that have lost replies, and asking for those replies again."""

import logging
from collections.abc import Awaitable, Sequence

from evolve.concurrency import run_blocking
from evolve.models.calllog import CallLog
from evolve.records.folder import Folder, Study
from evolve.study.context import RunContext
from evolve.study.divergence import Divergence, LostReply
from evolve.study.repeat import offline_context, repeat_search

log = logging.getLogger(__name__)


def check_logs(folder: Folder, runs: Sequence[RunContext], prefix: str) -> None:
    """Mark each call log that lacks replies as damaged, and say what it has lost. No model is needed.

    `prefix` goes before each run's name.
    """
    if unsure := [run for run in runs if _needs_replay(run)]:
        run_blocking(_check_by_replay(folder, unsure))
    for run in runs:
        if run.log.loss:
            log.warning(
                "%s: the call log %s. The journal and its results are intact, but `evolve replay` needs "
                "those replies, so they are asked for again.",
                prefix + run.history.name,
                run.log.loss,
            )
        elif run.log.unrepaired:
            log.warning("%s%s", prefix, run.log.unrepaired)


def _needs_replay(run: RunContext) -> bool:
    """Whether a log's count cannot show that it is whole."""
    calls, waves = run.log, run.history.waves
    if calls.damaged or not waves:
        return False
    listed = all(key in calls.lines for wave in waves for key in wave.keys)
    return not calls.counted or not listed or calls.unrepaired is not None


async def _check_by_replay(folder: Folder, runs: Sequence[RunContext]) -> None:
    study = offline_context(Study(folder, folder.record(), folder.items(), []))
    for run in runs:
        try:
            await repeat_search(run, study)
        except Divergence as divergence:
            if isinstance(divergence, LostReply) and not run.log.unrepaired:
                run.log.loss = f"lacks replies, first for {divergence.where}"
        else:
            run.log.unrepaired = None
        run.log.sync()


async def read_again(calls: CallLog, replay: Awaitable[object]) -> None:
    """Read the replies behind an interrupted journal by a `replay`, so that its model can be checked."""
    try:
        await replay
    except Divergence:
        # The journal may rest on those that were not reached, so they must not be discarded.
        calls.unread.clear()


async def repair_log(name: str, calls: CallLog, replay: Awaitable[object]) -> None:
    """Ask again for the replies that a call log has lost, by a `replay` with live models. Journals stay."""
    loss, before = calls.loss, len(calls.lines)
    try:
        await replay
    except Divergence as divergence:
        # Going on would cost model time, and could not make the results replay.
        calls.unrepaired = (
            f"{name}: the call log {loss}, and the model's new replies differ from those. "
            f"The journal and its results are kept, but `evolve replay` cannot confirm {divergence.where} or "
            f"what follows, unless you restore calls.jsonl from a copy. {divergence}"
        )
        log.warning("%s", calls.unrepaired)
    else:
        calls.unrepaired = None
        log.warning("%s: the call log is repaired, with %s replies.", name, f"{len(calls.lines) - before:,}")
    calls.rewrite()
