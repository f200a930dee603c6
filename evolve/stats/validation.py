"""Cross-validation by group, which decides how freely a conditional logit is fitted."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import log_softmax

from evolve.stats.logit import Sample, Term, fit, scales
from evolve.stats.stepwise import Allowed, Logit, stepwise
from evolve.stats.totals import Floats

# A way to choose and fit a model.
Method = Callable[[Sample, Allowed], Logit]

# With fewer groups than this, nothing can be cross-validated.
MIN_GROUPS = _FOLDS = 5
# The standard errors by which free weights must lead the vote, and weights for traits must lead both.
FREE_LEAD_SE, TRAIT_LEAD_SE = 2.0, 1.0
# Under this ridge, a reading's weight is about proportional to how well it does alone.
VOTE_RIDGE = 300.0


def for_vote(sample: Sample, allowed: Allowed) -> tuple[Sample, Allowed]:
    """Return the sample and the limits under which any reading that helps joins, with a cautious weight."""
    return replace(sample.without_traits(), ridge=VOTE_RIDGE), replace(allowed, least_gain=0)


def as_vote(sample: Sample, allowed: Allowed) -> Logit:
    """Return a weighted vote of the best readings. It needs fewer items than freely fitted weights do."""
    model = stepwise(*for_vote(sample, allowed))
    terms = model.reading_terms
    intercepts, weights = model.terms[: -len(terms)], model.weights[-len(terms) :]
    # The ridge leaves every probability too near to chance, so the sum is scaled again.
    total = np.tensordot(weights, sample.columns(terms), 1)[None]
    [size] = scales(total)
    *shifts, scale = fit(replace(sample, features=total / size, ridge=1.0), [*intercepts, Term(0)])
    return Logit(model.terms, np.r_[shifts, weights * scale / size])


def with_shared_weights(sample: Sample, allowed: Allowed) -> Logit:
    return stepwise(sample.without_traits(), allowed)


def best_method(sample: Sample, allowed: Allowed) -> Method:
    """Return the simplest method that no freer one clearly beats. The freest depends on the question."""
    if len(np.unique(sample.groups)) < MIN_GROUPS:
        return as_vote
    vote, free = (_gold_probabilities(sample, allowed, method) for method in (as_vote, with_shared_weights))
    if len(sample.traits) > 1 and stepwise(sample, allowed).has_traits:
        better = max(vote, free, key=lambda each: each @ sample.weights)
        if _leads(sample, _gold_probabilities(sample, allowed, stepwise) - better, TRAIT_LEAD_SE):
            return stepwise
    return with_shared_weights if _leads(sample, free - vote, FREE_LEAD_SE) else as_vote


def _leads(sample: Sample, by_item: Floats, standard_errors: float) -> bool:
    leads = np.bincount(sample.groups, by_item * sample.weights)[np.unique(sample.groups)]
    return bool(leads.sum() > standard_errors * leads.std(ddof=1) * np.sqrt(len(leads)) + 1e-6)


def cross_validated(sample: Sample, allowed: Allowed) -> Logit:
    """Return the model of the method that does best on unseen groups."""
    return best_method(sample, allowed)(sample, allowed)


def _gold_probabilities(sample: Sample, allowed: Allowed, method: Method) -> Floats:
    logprobs = out_of_fold(sample, lambda part: method(part, allowed))
    # Each method gets its best temperature, or the one with the weaker ridge would win by confidence.
    scaled = [sample.of_gold(log_softmax(factor * logprobs, 0)) for factor in np.geomspace(0.5, 4, 19)]
    # Not logarithms, on whose scale one confident mistake outweighs everything else.
    return np.asarray(np.exp(max(scaled, key=lambda each: each @ sample.weights)))


def refitted(model: Logit) -> Callable[[Sample], Logit]:
    """Return a function that fits the same terms on other items."""
    return lambda sample: replace(model, weights=fit(sample, model.terms, model.weights.tolist()))


def out_of_fold(sample: Sample, train: Callable[[Sample], Logit]) -> Floats:
    """Return the log-probabilities by option and item, from models trained without each item's group."""
    folds, logprobs = sample.groups % _FOLDS, np.zeros(sample.options.shape)
    for fold in np.unique(folds):
        held, rest = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        # A single group has no other to learn from.
        logprobs[:, held] = train(sample.on(rest if len(rest) else held)).logprobs(sample.on(held))
    return logprobs
