"""Running a stored strategy again on its logged replies, for what the journal does not hold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

from evolve.concurrency import run_blocking
from evolve.data.items import Item
from evolve.errors import ContextOverflow, InputError
from evolve.evaluation.cases import Case, present
from evolve.evaluation.evaluator import Evaluator, Trial
from evolve.evaluation.outcomes import Outcomes, score_in_full
from evolve.models.cache import CachedModel, MissingReply
from evolve.models.calllog import CallLog
from evolve.models.open import Models
from evolve.models.settings import ModelSettings
from evolve.models.types import Ask
from evolve.records.events import Candidate, Part, Positions, Scoring
from evolve.records.folder import Study, StudyRecord
from evolve.records.journal import Run
from evolve.records.plan import GridCell, StoredPlan
from evolve.study.cases import SplitCases
from evolve.study.run_config import StoredSettings
from evolve.study.steps import block_of
from evolve.study.stored_items import stored_items, stored_pictures


def logged_ask(models: Mapping[str, ModelSettings], log: Path) -> Ask:
    """Return an `ask` that answers from a call log alone, and raises MissingReply for any other call."""
    offline = Models({role: CachedModel(settings, None) for role, settings in models.items()})
    return offline.client("answerer", CallLog(log)).ask


@dataclass
class LoggedScorings:
    """Finds the log-probabilities of one call log's scorings. A journal has them only for some rules."""

    record: StudyRecord
    log: Path
    # The items that a pipeline may show as examples.
    items: Mapping[str, Item]
    cases: Callable[[Part, Positions], Sequence[Case]]
    # Gains a phrase for each reason that some could not be found.
    problems: dict[str, None]
    _done: dict[tuple[str, Part, Positions], Outcomes] = field(default_factory=dict)

    def in_full(self, candidate: Candidate, scoring: Scoring) -> Outcomes:
        """Return the scoring's stored outcomes, with `logprobs` wherever the model gave them."""
        key = scoring.hash, scoring.part, scoring.positions
        if key not in self._done:
            found = self._logprobs(candidate, scoring)
            self._done[key] = tuple(
                replace(o, logprobs=found.get(o.id, o.logprobs)) for o in scoring.outcomes
            )
        return self._done[key]

    @cached_property
    def _ask(self) -> Ask:
        return logged_ask(StoredSettings.of(self.record).by_role, self.log)

    def _logprobs(self, candidate: Candidate, scoring: Scoring) -> dict[str, tuple[float, ...] | None]:
        wanted = {o.id: o for o in scoring.outcomes if o.confidence is not None and o.logprobs is None}
        if not wanted:
            return {}
        rule = (candidate.block or {})["rule"]
        try:
            block = block_of(candidate)
        except InputError:
            fix = (
                "Give its file with --rules"
                if rule in self.record.settings.get("rules", {})
                else "Install it"
            )
            self.problems[f"the rule {rule!r} is needed to read them from the replies. {fix}."] = None
            return {}
        cases = [case for case in self.cases(scoring.part, scoring.positions) if case.item.id in wanted]
        trial = Trial(block, cases, self._ask, scorer=score_in_full)
        try:
            outcomes = run_blocking(Evaluator(stored_pictures(self.record), self.items).evaluate_one(trial))
        except (MissingReply, ContextOverflow):
            self.problems["a call log lacks their replies. `evolve run` repairs it."] = None
            return {}
        same = {o.id: o.logprobs for o in outcomes if replace(o, logprobs=None) == wanted[o.id]}
        if len(same) < len(wanted):
            self.problems["the logged replies no longer give the stored outcomes. See `evolve replay`."] = (
                None
            )
        return same


def study_log(study: Study, run: Run, problems: dict[str, None]) -> LoggedScorings:
    """Return the logged scorings of one run."""
    items = stored_items(study.items.values(), study.record.data_source)
    cases = SplitCases(items, study.items, study.record.positions)
    log = study.folder.run_dir(run.strategy, run.seed) / "calls.jsonl"
    return LoggedScorings(study.record, log, items, cases.part, problems)


def transfer_log(
    grid: StoredPlan, source: GridCell, target: GridCell, problems: dict[str, None]
) -> LoggedScorings:
    """Return the logged scorings of one cell's strategies on another's test items."""
    test = list(stored_items(grid.test_items(target), grid.data_source(target)).values())
    return LoggedScorings(
        grid.answering_study(target).record,
        grid.transfer_folder(target).calls,
        stored_items(grid.studies[source].items.values(), grid.data_source(source)),
        cache(lambda part, positions: present(test, positions)),
        problems,
    )
