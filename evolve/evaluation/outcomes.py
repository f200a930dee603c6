"""Scoring a strategy's decision against the gold answer."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from math import exp, isfinite, log
from numbers import Integral, Real

from evolve.data.items import LETTERS, Item
from evolve.errors import InputError
from evolve.evaluation.cases import Case
from evolve.models.types import Call, Reply
from evolve.records.events import Outcome
from evolve.records.folder import ItemRecord
from evolve.records.scores import PredictedRow
from evolve.rules.base import Decision, Question, View
from evolve.rules.views import mean_logprobs

Outcomes = tuple[Outcome, ...]


@dataclass(frozen=True, slots=True)
class Prediction:
    """A strategy's decision on one question, and the number of calls that it took."""

    decision: Decision
    calls: int
    asked: Sequence[tuple[Call, Reply]] = ()


def check_decision(decision: object, question: Question) -> None:
    """Raise an InputError if a rule returned something that cannot be scored."""
    count = len(question.options)
    if not isinstance(decision, Decision):
        raise InputError(f"`decide` returned {decision!r:.80}. It must return a Decision.")
    if decision.choice is not None and not _is_index(decision.choice, count):
        raise InputError(
            f"`decide` chose {decision.choice!r:.80}. It must choose an index from 0 to {count - 1}, or None."
        )
    logprobs = decision.logprobs
    if logprobs is not None and not _are_scores(logprobs, count):
        raise InputError(
            f"`decide` gave the logprobs {logprobs!r:.80}. It must give a finite number for each of the "
            f"{count} options, or None."
        )
    if not isinstance(decision.views, Collection) or not all(_is_view(v, count) for v in decision.views):
        raise InputError(
            f"`decide` gave the views {decision.views!r:.80}. It must give a tuple of results of `show`."
        )
    if not isinstance(decision.tied, Collection) or not all(_is_index(i, count) for i in decision.tied):
        raise InputError(
            f"`decide` gave {decision.tied!r:.80} as tied. It must give indices from 0 to {count - 1}."
        )


def _is_index(value: object, count: int) -> bool:
    return isinstance(value, int | Integral) and 0 <= int(value) < count


def _are_scores(values: object, count: int) -> bool:
    if not isinstance(values, Collection) or isinstance(values, Mapping) or len(values) != count:
        return False
    return all(isinstance(value, float | Real) and isfinite(value) for value in values)


def _is_view(view: object, count: int) -> bool:
    return isinstance(view, View) and (view.choice is None or _is_index(view.choice, count))


def score(case: Case, prediction: Prediction) -> Outcome:
    """Return the outcome of a prediction, with options named by the data's own letters."""
    return _outcome(case, prediction, case.gold, keep_views=False)


def score_in_full(case: Case, prediction: Prediction) -> Outcome:
    """Return the outcome with `logprobs` also where they come from the views, which a journal does not store.

    An item without a gold answer has no margin, and its `correct` means nothing.
    """
    return _outcome(case, prediction, case.gold if case.item.answer else None, keep_views=True)


def probabilities(outcome: Outcome, letters: str) -> dict[str, float] | None:
    """Return the probability of each of an item's letters, or None if the outcome has no `logprobs`."""
    if outcome.logprobs is None:
        return None
    # The stored logarithms are rounded, so they are normalised again.
    weights = [exp(logprob) for logprob in outcome.logprobs]
    return {letter: weight / sum(weights) for letter, weight in zip(letters, weights, strict=True)}


def predicted_row(item: Item | ItemRecord, outcome: Outcome) -> PredictedRow:
    """Return an outcome as a line of predictions. Only an item with gold has `gold` and `correct`."""
    return PredictedRow(
        id=item.id,
        group=item.group,
        gold=item.answer or None,
        prediction=outcome.prediction,
        correct=outcome.correct if item.answer else None,
        probabilities=probabilities(outcome, item.letters),
        refused=outcome.refused or None,
    )


def _outcome(case: Case, prediction: Prediction, gold: int | None, *, keep_views: bool) -> Outcome:
    decision = prediction.decision
    letters = [case.item.letters[option] for option in case.order]
    # A rule may compute with NumPy, whose numbers cannot be stored.
    choice, views = None if decision.choice is None else int(decision.choice), decision.views
    own = [] if decision.logprobs is None else [float(logprob) for logprob in decision.logprobs]
    margin = confidence = final = None
    if choice is not None and (logprobs := own or mean_logprobs(views, len(letters))):
        if gold is not None:
            margin = round(logprobs[gold] - max(logprobs[:gold] + logprobs[gold + 1 :]), 4)
        top = max(logprobs)
        total = sum([exp(p - top) for p in logprobs])
        confidence = round(exp(logprobs[choice] - top) / total, 4)
        if own or keep_views:
            in_data_order = sorted(zip(case.order, logprobs, strict=True))
            final = tuple([round(p - top - log(total), 4) for _, p in in_data_order])
    masses = [view.mass for view in views if view.mass is not None]
    return Outcome(
        id=case.item.id,
        prediction=None if choice is None else letters[choice],
        correct=choice is not None and choice == gold,
        calls=prediction.calls,
        votes="".join(["-" if view.choice is None else letters[view.choice] for view in views]),
        shown="".join(["-" if v.choice is None else LETTERS[v.order.index(v.choice)] for v in views]),
        tied="".join([letters[option] for option in decision.tied]),
        margin=margin,
        confidence=confidence,
        mass=round(sum(masses) / len(masses), 4) if masses else None,
        logprobs=final,
    )
