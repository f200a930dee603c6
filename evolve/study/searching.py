"""Joining the search loop to one run: its scorer, its call log and its journal."""

from collections.abc import Callable
from dataclasses import replace

from evolve.models.types import Ask, Call, Reply
from evolve.records.events import Wave
from evolve.search.loop import Scorer, search
from evolve.study.context import RunContext, StudyContext
from evolve.study.scorers.combinations import choose_combination
from evolve.study.scorers.direct import DirectScorer, choose_candidate
from evolve.study.scorers.readings import ReadingScorer
from evolve.study.selection import Chooser

_Parts = tuple[Callable[[RunContext, StudyContext, Ask], Scorer], Chooser]
_DIRECT: _Parts = DirectScorer, choose_candidate
_BY_RULE: dict[str, _Parts] = {"pipeline": (ReadingScorer, choose_combination)}


def chooser_for(run: RunContext) -> Chooser:
    return _BY_RULE.get(run.config.start.rule, _DIRECT)[1]


async def search_run(
    run: RunContext,
    study: StudyContext,
    reached: Callable[[], bool],
    on_wave: Callable[[], None] = lambda: None,
) -> None:
    """Continue a run's search until `reached`. `on_wave` is called on a resume, and after each wave."""
    # A call is counted only in the first wave that needs it.
    counted = {key for wave in run.history.waves for key in wave.keys}
    client = run.answerer(study.models, counted)

    async def ask(call: Call) -> Reply:
        return await client.ask(call)

    def commit(wave: Wave) -> None:
        nonlocal client
        run.commit(replace(wave, answerer=client.usage, keys=tuple(sorted(client.keys))), client)
        client = run.answerer(study.models, counted)
        on_wave()

    if run.history.waves:
        on_wave()
    scorer = _BY_RULE.get(run.config.start.rule, _DIRECT)[0](run, study, ask)
    await search(run.config.search, run.config.stream_seed, run.history.waves, scorer, commit, reached)
