from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax

from evolve.stats.logit import SHARED_RIDGE, TRAIT_RIDGE, Term, evidence, fit, group_correlation
from tests.stats.samples import Items


def uneven_sample():
    """Some items lack their last option, and the first twelve are one group, with a design effect of 2."""
    items = Items(90)
    half = items.every(2)
    sample = items.sample(
        items.reading(1.5), items.reading(np.where(half, -2, 1)), items.reading(0.3), traits=[half]
    )
    options = sample.options.copy()
    options[3] = (items.gold == 3) | ~items.every(3)
    return replace(sample, options=options, groups=np.maximum(sample.groups - 11, 0), correlation=90 / 132)


def optimum(sample, terms):
    """Returns the weights and the penalised log-likelihood that a general optimiser finds, item by item."""

    def loss(weights):
        total = sum(
            (TRAIT_RIDGE if t.trait else SHARED_RIDGE) * w**2 / 2 for t, w in zip(terms, weights, strict=True)
        )
        for item, gold in enumerate(sample.gold):
            used = [w * sample.traits[t.trait, item] for t, w in zip(terms, weights, strict=True)]
            scores = used @ sample.features[[t.reading for t in terms], : sample.options[:, item].sum(), item]
            total -= (scores[gold] - np.log(np.exp(scores).sum())) / 2
        return total

    found = minimize(loss, np.zeros(len(terms)))
    return found.x, -found.fun


@pytest.mark.parametrize("start", [(), (9, -9)])
def test_the_weights_are_those_of_an_independent_optimiser_from_any_start(start):
    sample, terms = uneven_sample(), [Term(0), Term(1), Term(1, 1)]
    weights = fit(sample, terms, start)
    assert weights == pytest.approx(optimum(sample, terms)[0], abs=1e-4)
    assert weights[1] > 0 > weights[1] + weights[2]


@pytest.mark.parametrize("new", [Term(2), Term(0, 1)])
def test_the_score_test_predicts_the_weight_and_gain_of_a_further_term(new):
    sample, terms = uneven_sample(), [Term(0), Term(1, 1)]
    found = evidence(sample, terms, fit(sample, terms), [0, 1, 2])
    (_, before), (weights, after) = optimum(sample, terms), optimum(sample, [*terms, new])
    assert found.weight[new] == pytest.approx(weights[-1], rel=0.2)
    assert found.gain[new] == pytest.approx(after - before, rel=0.2)


def test_an_option_that_an_item_lacks_gets_no_probability():
    sample = uneven_sample()
    item = np.flatnonzero(~sample.options[3])[0]
    expected = [*log_softmax(2 * sample.features[0, :3, item]), -np.inf]
    assert sample.logprobs([Term(0)], np.array([2.0]))[:, item] == pytest.approx(expected)


def test_an_item_about_which_no_reading_says_anything_is_not_right():
    sample = replace(Items(3).sample(np.ones((4, 3))), gold=np.array([0, 0, 1]))
    scores = np.array([[0, 0, 0, 0], [1, 1, 0, 0], [1, 1, 0, 0]]).T
    assert sample.is_right(scores).tolist() == [False, True, False]


def test_a_reading_repeats_another_at_any_scale_but_not_itself_its_opposite_or_silence():
    items = Items(40)
    one = items.reading(1)
    sample = items.sample(
        one, 3 * one + 1e-3 * items.reading(0), -one, one + 0.2 * items.reading(0), 0 * one, 0 * one
    )
    assert sample.repeats([0, 1, 2, 3, 4], [0, 5]).tolist() == [False, True, False, False, False]


@pytest.mark.parametrize("shared", [0, 0.3, 0.8])
def test_the_correlation_within_groups_is_found_from_readings_of_any_depth(shared):
    rng, groups = np.random.default_rng(0), np.arange(1200) % 200
    results = 1 + shared**0.5 * rng.normal(size=(5, 200))[:, groups]
    results += (1 - shared) ** 0.5 * rng.normal(size=(5, 1200))
    results[2:, 500:] = 0
    assert group_correlation(results, groups) == pytest.approx(shared, abs=0.05)
    assert group_correlation(results, np.arange(1200)) == 0
