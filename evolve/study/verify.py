"""Scoring stored strategies again on logged replies. No search code is needed, so any revision will do."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from evolve.data.items import Item
from evolve.errors import ContextOverflow
from evolve.evaluation.cases import Case, present
from evolve.evaluation.evaluator import Evaluator, Trial
from evolve.evaluation.examples import Pictures
from evolve.evaluation.outcomes import score_in_full
from evolve.evaluation.refusals import RefusedItems
from evolve.models.cache import CachedModel, MissingReply
from evolve.models.calllog import CallLog
from evolve.models.open import Models
from evolve.models.settings import ModelSettings
from evolve.records.events import Candidate, Scoring
from evolve.records.folder import Study, StudyRecord
from evolve.records.journal import Run
from evolve.records.plan import GridCell, StoredPlan
from evolve.study.blind import without_pictures
from evolve.study.cases import SplitCases
from evolve.study.divergence import Divergence, LostReply, difference
from evolve.study.run_config import StoredSettings
from evolve.study.stored_items import block_of, stored_items, stored_pictures

# Gives the items of a cell, by id.
CellItems = Callable[[GridCell], Mapping[str, Item]]


@dataclass(frozen=True)
class StoredScoring:
    """A scoring from a journal, with what it takes to make it again."""

    scoring: Scoring
    candidate: Candidate
    cases: Sequence[Case]
    # The items from which a pipeline takes its worked examples.
    items: Mapping[str, Item]

    @property
    def name(self) -> str:
        scoring = self.scoring
        return f"the {scoring.part} scoring of {scoring.hash}{' without images' * scoring.blind}"


@dataclass(frozen=True)
class Rescorer:
    """Makes scorings again through one call log."""

    models: Models
    log: CallLog
    pictures: Pictures
    refused: RefusedItems

    async def rescore(self, stored: StoredScoring) -> Scoring:
        """Return the scoring as its strategy and the replies give it now, with every probability."""
        client = self.models.client("answerer", self.log)
        ask = without_pictures(client.ask) if stored.scoring.blind else client.ask
        trial = Trial(block_of(stored.candidate), stored.cases, ask, scorer=score_in_full)
        outcomes = await Evaluator(self.pictures, stored.items, self.refused).evaluate_one(trial)
        return replace(stored.scoring, outcomes=outcomes, usage=client.usage)

    async def verify(self, name: str, scorings: Iterable[StoredScoring]) -> None:
        """Raise Divergence at the first scoring that does not follow from its strategy and the replies."""
        for stored in scorings:
            try:
                again = _without_added(await self.rescore(stored), stored.scoring)
            except (MissingReply, ContextOverflow) as error:
                kind = LostReply if isinstance(error, MissingReply) else Divergence
                raise kind(f"{name} diverges at {stored.name}: {error}.", stored.name) from None
            if again != stored.scoring:
                found = difference(stored.scoring, again)
                raise Divergence(f"{name} diverges at {stored.name}{found}.", stored.name)


def offline_models(settings: Mapping[str, ModelSettings]) -> Models:
    """Return models that answer from a call log alone, and raise MissingReply for any other call."""
    return Models({role: CachedModel(model, None) for role, model in settings.items()})


def offline_rescorer(record: StudyRecord, log: CallLog, refused: Mapping[str, str]) -> Rescorer:
    """Return a rescorer that needs neither data nor models."""
    models = offline_models(StoredSettings.of(record).by_role)
    return Rescorer(models, log, stored_pictures(record), RefusedItems(known=refused))


def _without_added(again: Scoring, stored: Scoring) -> Scoring:
    """Drop the probabilities that the stored outcomes lack. Older journals have them only for some rules."""
    lacking = {outcome.id for outcome in stored.outcomes if outcome.logprobs is None}
    outcomes = (replace(o, logprobs=None) if o.id in lacking else o for o in again.outcomes)
    return replace(again, outcomes=tuple(outcomes))


def run_scorings(study: Study) -> Callable[[Run], list[StoredScoring]]:
    """Return a function that lists a run's holdout and test scorings. The runs share the study's cases."""
    items = stored_items(study.items.values(), study.record.data_source)
    cases = SplitCases(items, study.items, study.record.positions, study.record.objective.classes)

    def of(run: Run) -> list[StoredScoring]:
        candidates = run.by_hash
        scorings = [*run.scorings.values(), *run.blind.values()]
        if unknown := [scoring.hash for scoring in scorings if scoring.hash not in candidates]:
            raise Divergence(f"{run.name} diverges: it scored {unknown[0]}, which it never proposed.")
        return [
            StoredScoring(s, candidates[s.hash], cases.part(s.part, s.positions), items) for s in scorings
        ]

    return of


def cell_items(plan: StoredPlan) -> CellItems:
    """Return a function that gives a cell's stored items, which have no pixels."""

    @cache
    def of(cell: GridCell) -> Mapping[str, Item]:
        records = plan.studies[cell].items.values() if cell in plan.studies else plan.test_items(cell)
        return stored_items(records, plan.data_source(cell))

    return of


def transfer_scorings(plan: StoredPlan, target: GridCell, items: CellItems) -> list[StoredScoring]:
    """Return the scorings of other cells' strategies in `target`, without those that no cell selected."""
    done = plan.transfer_folder(target).scorings()
    test = [items(target)[record.id] for record in plan.test_items(target)]
    cases = cache(lambda positions: present(test, positions))
    return [
        StoredScoring(
            done[transfer.key], transfer.candidate, cases(transfer.positions), items(transfer.source)
        )
        for transfer in plan.possible_transfers(target)
        if transfer.key in done
    ]
