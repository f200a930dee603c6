"""The last fit of a pipeline, on the pool and the holdout, and what it is expected to gain."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import hypot

import numpy as np

from evolve.errors import InputError
from evolve.evaluation.outcomes import Outcomes
from evolve.records.events import ReadingValue
from evolve.search.scoring import OutcomeScores
from evolve.stats.logit import INTERCEPT, Sample, Term, fit
from evolve.stats.objective import OperatingPoint
from evolve.stats.stepwise import Allowed, Logit
from evolve.stats.thresholds import threshold_for_recall
from evolve.stats.totals import Floats
from evolve.stats.validation import Method, best_method, out_of_fold
from evolve.study.scorers.pool import RunReadings

# A reading is not worth its calls unless it changes this share of the answers.
_LEAST_CHANGED = 0.01


@dataclass(frozen=True)
class LastFit:
    """A combination of some readings, which have been scored on every item of `pool`."""

    pool: RunReadings
    readings: Sequence[int]
    scores: OutcomeScores

    @cached_property
    def sample(self) -> Sample:
        return self.pool.sample(len(self.pool.table.cases))

    @cached_property
    def _allowed(self) -> Allowed:
        return replace(self.pool.allowed(len(self.sample)), readings=self.readings)

    @cached_property
    def _method(self) -> Method:
        return best_method(self.sample, self._allowed)

    @cached_property
    def model(self) -> Logit:
        model = self._method(self.sample, self._allowed)
        # The AUC depends on more than the answers.
        while self.sample.objective.name != "auc" and (idle := self._idle(model)) is not None:
            others = [reading for reading in model.readings if reading != idle]
            model = self._method(self.sample, replace(self._allowed, readings=others))
        return model

    def _idle(self, model: Logit) -> int | None:
        """Return the last reading, after the first, without which nearly every answer is the same."""
        answers = model.logprobs(self.sample).argmax(0)
        for reading in reversed(model.readings[1:]):
            kept = model.weights * [term.reading != reading for term in model.terms]
            changed = self.sample.logprobs(model.terms, kept).argmax(0) != answers
            if np.average(changed, weights=self.sample.weights) < _LEAST_CHANGED:
                return reading
        return None

    @cached_property
    def _unseen(self) -> Floats:
        """Each item's log-probabilities under a model that was chosen and fitted without its group."""
        return out_of_fold(self.sample, lambda part: self._method(part, self._allowed))

    def _outcomes(self, model: Logit, logprobs: Floats) -> Outcomes:
        return self.pool.table.outcomes(self.pool.readings, model.runs(self.sample), logprobs)

    def lead_over(self, other: Outcomes) -> tuple[float, float]:
        """Return the cross-validated lead in the objective, summed over items, and its standard error."""
        own = {outcome.id: outcome for outcome in self._outcomes(self.model, self._unseen)}
        shared = [outcome for outcome in other if outcome.id in own and not outcome.refused]
        differences = self.scores([own[outcome.id] for outcome in shared]) - self.scores(shared)
        leads: Counter[str] = Counter()
        for outcome, difference in zip(shared, differences.tolist(), strict=True):
            leads[self.scores.items[outcome.id].group] += difference
        return round(leads.total(), 6), round(hypot(*leads.values()), 6)

    def at(self, point: OperatingPoint) -> Logit:
        """Return the model with the threshold between its two classes moved to an operating point."""
        sample, model = self.sample, self.model
        classes = sample.objective.classes
        found = classes.index(point.found(classes))
        own, other = sample.codes == found, sample.codes == 1 - found
        answered = np.array([bool(each.prediction) for each in self._outcomes(model, self._unseen)])
        has, both = sample.of_gold(own), own.any(0) & other.any(0)
        if not (has & both & answered).any():
            raise InputError(
                f"operating_point: no item of the class {classes[found]!r} got a readable answer, so no "
                "threshold can be set. Look at the replies with `evolve item`."
            )
        # No threshold finds an unanswered item, so more of the others must be found.
        target = min(1.0, point.target / answered[has & both].mean())
        both &= answered

        def threshold(logprobs: Floats) -> float:
            odds = np.where(own, logprobs, 0).sum(0) - np.where(other, logprobs, 0).sum(0)
            return threshold_for_recall(odds[both], has[both], target)

        # The model's own items flatter it, and the folds' models do not share its ties. The lower is safe.
        shift = min(threshold(model.logprobs(sample)), threshold(self._unseen))
        moved = np.array([term == Term(INTERCEPT, found) for term in model.terms])
        model = replace(model, weights=model.weights - shift * moved)
        if (np.take_along_axis(own, model.logprobs(sample).argmax(0)[None], 0)[0] | ~both).all():
            raise InputError(
                f"operating_point: the only threshold that reaches a {point.measure} of {point.target:g} "
                f"answers {classes[found]!r} to every item. Use a lower target, or a model that tells the "
                "classes apart better or gives probabilities, with a new --out folder and --reuse."
            )
        return model

    def values(self, depth: int) -> tuple[tuple[ReadingValue, ...], float | None]:
        """Return what each reading is worth after the first items, and the score of several together."""
        pool, model = self.sample.on(slice(depth)), self.model

        def score(terms: Sequence[Term], weights: Floats | None = None) -> float:
            fitted = Logit(tuple(terms), fit(pool, terms) if weights is None else weights)
            return float(self.scores(self._outcomes(fitted, fitted.logprobs(self.sample))[depth:]).mean())

        values, several = [], len(model.readings) > 1
        for reading in model.readings:
            without = score([term for term in model.terms if term.reading != reading]) if several else None
            tokens = round(self.pool.table.tokens(self.pool.readings[reading], depth), 1)
            values.append(ReadingValue(tokens, score([Term(reading)], np.ones(1)), without))
        return tuple(values), score(model.terms) if several else None
