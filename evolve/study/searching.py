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


class RunSearch:
    """One run's search, which can be continued. `on_wave` is called on a resume, and after each wave."""

    def __init__(self, run: RunContext, study: StudyContext, on_wave: Callable[[], None]) -> None:
        self._run, self._models, self._on_wave = run, study.models, on_wave
        # A call is counted only in the first wave that needs it.
        self._counted = {key for wave in run.history.waves for key in wave.keys}
        self._client = run.answerer(study.models, self._counted)
        if run.history.waves:
            on_wave()
        self._scorer = _BY_RULE.get(run.config.start.rule, _DIRECT)[0](run, study, self._ask)

    async def until(self, reached: Callable[[], bool]) -> None:
        config, waves = self._run.config, self._run.history.waves
        await search(config.search, config.stream_seed, waves, self._scorer, self._commit, reached)

    async def _ask(self, call: Call) -> Reply:
        return await self._client.ask(call)

    def _commit(self, wave: Wave) -> None:
        client = self._client
        self._run.commit(replace(wave, answerer=client.usage, keys=tuple(sorted(client.keys))), client)
        self._client = self._run.answerer(self._models, self._counted)
        self._on_wave()


async def search_run(
    run: RunContext,
    study: StudyContext,
    reached: Callable[[], bool],
    on_wave: Callable[[], None] = lambda: None,
) -> None:
    """Continue a run's search until `reached`."""
    await RunSearch(run, study, on_wave).until(reached)
