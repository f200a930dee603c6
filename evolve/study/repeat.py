"""Repeating a run's search from its replies, and comparing each event with the journal."""

from dataclasses import replace

from evolve.errors import ContextOverflow
from evolve.evaluation.evaluator import Evaluator
from evolve.evaluation.refusals import RefusedItems
from evolve.models.cache import MissingReply
from evolve.records.events import Ablation, Combination, Event, Scoring, Selection, Wave
from evolve.records.folder import Study
from evolve.records.journal import Run
from evolve.study.cases import SplitCases
from evolve.study.context import RunContext, StudyContext
from evolve.study.divergence import Divergence, LostReply, difference
from evolve.study.run_config import StoredSettings
from evolve.study.searching import chooser_for, search_run
from evolve.study.selection import Scorings, Selector
from evolve.study.stored_items import stored_items, stored_pictures
from evolve.study.verify import offline_models


def offline_context(study: Study) -> StudyContext:
    """Return a stored study with neither its data nor its models. Only logged calls can be answered."""
    stored = StoredSettings.of(study.record)
    items = stored_items(study.items.values(), study.record.data_source)
    refused = RefusedItems(known=study.folder.refused())
    evaluator = Evaluator(stored_pictures(study.record), items, refused, study.record.objective)
    cases = SplitCases(items, study.items, study.record.positions, study.record.objective.classes)
    return StudyContext(cases, evaluator, offline_models(stored.by_role), stored.features)


class _Comparer:
    """An event sink that raises Divergence unless each event equals the stored one."""

    def __init__(self, stored: Run) -> None:
        self.stored, self.history = stored, Run(stored.strategy, stored.seed)

    def add(self, event: Event) -> None:
        stored: Event | None
        if isinstance(event, Wave):
            where, stored = f"wave {event.number}", self.stored.waves[event.number]
        elif isinstance(event, Combination):
            hash_ = event.candidate.hash or ""
            where, stored = f"the combination {hash_}", self.stored.combinations.get((event.wave, hash_))
        elif isinstance(event, Ablation):
            where, stored = f"the readings of {event.hash}", self.stored.ablations.get(event.hash)
        elif isinstance(event, Scoring) and event.blind:
            where, stored = f"the scoring of {event.hash} without images", self.stored.blind.get(event.hash)
        elif isinstance(event, Scoring):
            where = f"the {event.part} scoring of {event.hash}"
            stored = self.stored.scorings.get((event.hash, event.part, event.positions))
        else:
            assert isinstance(event, Selection)
            where, stored = f"the selection at budget {event.budget}", self.stored.selections[event.budget]
        if stored != event:
            raise Divergence(f"{self.history.name} diverges at {where}{difference(stored, event)}.", where)
        self.history.add(event)


async def repeat_search(stored: RunContext, study: StudyContext) -> None:
    """Compute every event of a run again, and raise Divergence at the first that differs."""
    if not stored.history.waves:
        return
    comparer = _Comparer(stored.history)
    run, history = replace(stored, history=comparer.history, sink=comparer, pending=[]), comparer.history
    try:
        await search_run(run, study, lambda: history.wave >= stored.history.wave)
        selector = Selector(run, study, chooser_for(run))
        for budget, selection in sorted(stored.history.selections.items()):
            await selector.scorings.score_fully(history.candidates[0])
            await selector.select(budget, selection.wave, selection.left_out, curve=False)
        await _repeat_unselected(selector.scorings, stored.history)
    except (MissingReply, ContextOverflow) as error:
        searching = len(history.waves) < len(stored.history.waves)
        where = f"wave {len(history.waves)}" if searching else "the holdout or test"
        kind = LostReply if isinstance(error, MissingReply) else Divergence
        raise kind(f"{history.name} diverges at {where}: {error}.", where) from None


async def _repeat_unselected(scorings: Scorings, stored: Run) -> None:
    """Compute the scorings on which no selection rests: the budget curve's, and an unfinished run's."""
    candidates = stored.by_hash
    for hash_, part, positions in stored.scorings:
        await scorings.score([candidates[hash_]], part, [positions])
    for hash_ in stored.blind:
        await scorings.score_test(candidates[hash_])
