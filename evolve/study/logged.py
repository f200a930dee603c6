"""The probabilities that journals of format versions 1 and 2 lack, found from the logged replies."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

from evolve.concurrency import run_blocking
from evolve.data.items import Item
from evolve.errors import ContextOverflow, InputError
from evolve.evaluation.cases import Case, present
from evolve.evaluation.outcomes import Outcomes
from evolve.models.cache import MissingReply
from evolve.models.calllog import CallLog
from evolve.records.events import Candidate, Part, Positions, Scoring
from evolve.records.folder import Study, StudyRecord
from evolve.records.journal import Run
from evolve.records.plan import GridCell, StoredPlan
from evolve.study.cases import SplitCases
from evolve.study.stored_items import block_of, stored_items
from evolve.study.verify import Rescorer, StoredScoring, offline_rescorer


@dataclass
class LoggedScorings:
    """Finds the log-probabilities of one call log's scorings."""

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
    def _rescorer(self) -> Rescorer:
        return offline_rescorer(self.record, CallLog(self.log), {})

    def _logprobs(self, candidate: Candidate, scoring: Scoring) -> dict[str, tuple[float, ...] | None]:
        wanted = {o.id: o for o in scoring.outcomes if o.confidence is not None and o.logprobs is None}
        if not wanted:
            return {}
        rule = (candidate.block or {})["rule"]
        try:
            block_of(candidate)
        except InputError:
            fix = (
                "Give its file with --rules"
                if rule in self.record.settings.get("rules", {})
                else "Install it"
            )
            self.problems[f"the rule {rule!r} is needed to read them from the replies. {fix}."] = None
            return {}
        cases = [case for case in self.cases(scoring.part, scoring.positions) if case.item.id in wanted]
        stored = StoredScoring(scoring, candidate, cases, self.items)
        try:
            outcomes = run_blocking(self._rescorer.rescore(stored)).outcomes
        except (MissingReply, ContextOverflow):
            self.problems["a call log lacks their replies. Restore it from a copy."] = None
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
    cases = SplitCases(items, study.items, study.record.positions, study.record.objective.classes)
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
