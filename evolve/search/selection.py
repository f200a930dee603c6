"""Which strategy a budget selects: finalists by their search score, and then the holdout decides."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np

from evolve.records.events import Candidate, Outcome
from evolve.search.fitness import BY_ACCURACY, Fitness
from evolve.search.islands import best_first
from evolve.search.scoring import OutcomeScores
from evolve.search.settings import SearchSettings
from evolve.stats.paired import jackknife_p
from evolve.stats.totals import by_group


def finalists(candidates: Sequence[Candidate], settings: SearchSettings) -> list[Candidate]:
    """Return the candidates that are scored on the holdout."""
    ranked = best_first(candidates)
    if settings.alpha is not None:
        # A finalist must beat the start on the holdout, so it must first have beaten it on the mini.
        ranked = ranked[: [candidate.generation for candidate in ranked].index(0)]
    return ranked[: settings.finalists]


def choose(
    start: Candidate,
    entrants: Sequence[Candidate],
    holdout: Mapping[int, Sequence[Outcome]],
    groups: Sequence[str],
    settings: SearchSettings,
    objective: OutcomeScores = BY_ACCURACY,
) -> tuple[Candidate, str]:
    """Return the winner and the reason. `holdout` has the outcomes by generation, the start's included."""
    if not entrants:
        return start, "no proposal beat the start in the search"
    fitness = Fitness.for_run(settings, start.outcomes, objective)
    scores = {generation: fitness.item_scores(outcomes) for generation, outcomes in holdout.items()}
    leader = min(entrants, key=lambda entrant: (-fmean(scores[entrant.generation]), entrant.generation))
    if settings.alpha is None:
        return leader, "best on the holdout"
    leads = np.subtract(scores[leader.generation], scores[0])
    if _one_sided_p(leads, groups) > settings.alpha / len(entrants):
        return start, "no finalist's lead on the holdout was more than noise"
    # Partial credit could be won without one more right answer.
    whole = Fitness("accuracy", settings.cost, objective)
    if whole([*leader.outcomes, *holdout[leader.generation]]) <= whole([*start.outcomes, *holdout[0]]):
        return start, f"the best finalist's {objective.objective.label} was not above the start's"
    return leader, "clearly ahead of the start in fitness on the holdout"


def _one_sided_p(leads: np.ndarray, groups: Sequence[str]) -> float:
    totals = by_group(np.atleast_2d(leads), groups)
    if totals.mean <= 0 or len(totals.sizes) < 2:
        return 1.0
    return jackknife_p(totals) / 2
