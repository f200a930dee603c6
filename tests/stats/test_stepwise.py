from dataclasses import replace

import numpy as np
import pytest

from evolve.stats.logit import Term
from evolve.stats.stepwise import Allowed, stepwise
from evolve.stats.validation import as_vote, best_method, cross_validated, out_of_fold, with_shared_weights
from tests.stats.samples import Items


def allowed(sample, **limits):
    every = range(len(sample.features))
    return Allowed(every, **{"general": every} | limits)


def chosen(sample, **limits):
    return stepwise(sample, allowed(sample, **limits)).readings


def test_readings_join_in_the_order_of_what_they_add_and_one_that_repeats_never_does():
    items = Items(300)
    best = items.reading(2)
    sample = items.sample(items.reading(0.8), best, best, items.reading(1.4), 0 * best)
    assert chosen(sample) == [1, 3, 0]
    assert chosen(sample, most=2) == chosen(sample, most_shared=2) == [1, 3]
    assert chosen(sample, given=[4])[:2] == [4, 1]


def test_a_specialist_that_is_worst_overall_is_kept_and_run_only_on_its_questions():
    items = Items(240)
    kind = items.every(6)
    general = [items.reading(np.where(kind, 0, lead)) for lead in (2, 1.5)]
    sample = items.sample(*general, items.reading(np.where(kind, 4, 0)), traits=[items.every(5), kind])
    alone = [sample.is_right(scores).mean() for scores in sample.features]
    assert alone[2] < min(alone[:2]) - 0.15
    model = cross_validated(sample, allowed(sample, price=0.01))
    assert model.runs(sample)[2].tolist() == kind.tolist()
    assert sample.is_right(sample.logprobs(model.terms, model.weights))[kind].mean() > 0.9


def test_a_reading_that_finds_the_wrong_option_of_one_kind_counts_against_it_there():
    items = Items(160)
    negated = items.every(3)
    sample = items.sample(items.reading(np.where(negated, -3, 3)), traits=[negated])
    model = cross_validated(sample, allowed(sample))
    assert model.terms == (Term(0), Term(0, 1))
    assert model.weights[0] > 0.5 and model.weights.sum() < -0.5


def test_where_kinds_do_not_differ_the_traits_that_luck_offers_are_dropped():
    offered = kept = 0
    for seed in range(12):
        items = Items(100, seed)
        traits = items.rng.random((24, 100)) < 0.3
        sample = items.sample(*(items.reading(lead) for lead in (1, 0.8, 0.5, 0)), traits=traits)
        offered += stepwise(sample, allowed(sample)).has_traits
        kept += cross_validated(sample, allowed(sample)).has_traits
    assert offered >= 8 and kept <= 1


def test_with_too_few_groups_to_cross_validate_nothing_depends_on_the_question():
    items = Items(160)
    sample = items.sample(items.reading(np.where(items.every(3), -3, 3)), traits=[items.every(3)])
    four = replace(sample, groups=sample.groups % 4)
    assert stepwise(four, allowed(four)).has_traits and not cross_validated(four, allowed(four)).has_traits


@pytest.mark.parametrize(
    ("limits", "readings"),
    [
        ({}, [1, 0, 2]),
        ({"max_cost": 6}, [1, 0]),
        ({"max_cost": 4}, [0, 2]),
        ({"price": 0.12}, [0, 2]),
        ({"price": 1}, [0]),
    ],
)
def test_a_reading_must_fit_under_the_cap_and_earn_its_price(limits, readings):
    items = Items(400)
    sample = items.sample(*(items.reading(lead) for lead in (1.5, 2, 1.2)), costs=[1, 5, 1])
    assert chosen(sample, **limits) == readings


def test_large_groups_do_not_raise_the_price():
    items = Items(800)
    sample = replace(items.sample(items.reading(1.5), items.reading(1.2)), groups=np.arange(800) // 20)
    assert chosen(sample, price=0.1) == [0, 1]


def test_a_reading_above_the_cap_may_serve_the_questions_that_fit_under_it():
    items = Items(200)
    sample = items.sample(items.reading(1), items.reading(4), traits=[items.every(4)], costs=[1, 4])
    assert stepwise(sample, allowed(sample, max_cost=2)).terms == (Term(0), Term(1, 1))


def test_a_model_begins_with_a_reading_that_answers_any_question_even_above_the_cap():
    items = Items(100)
    sample = items.sample(items.reading(1), items.reading(2), items.reading(3), costs=[1.1, 1.2, 0])
    assert chosen(sample, general=[0, 1]) == [1, 2, 0]
    assert chosen(sample, general=[0, 1], max_cost=1) == [0, 2]
    assert chosen(sample, general=[])[0] == 2


def test_out_of_fold_no_item_is_scored_with_weights_from_its_own_group():
    items = Items(48)
    sample = replace(items.sample(items.reading(2), items.reading(1)), groups=np.arange(48) // 4)

    def scored(sample):
        return out_of_fold(sample, lambda part: stepwise(part, allowed(part)))

    for group in range(12):
        own = sample.groups == group
        changed = scored(replace(sample, gold=np.where(own, (sample.gold + 1) % 4, sample.gold))) != scored(
            sample
        )
        assert changed.any() and not changed[:, own].any()


def test_readings_that_err_independently_vote_and_the_votes_probabilities_are_calibrated():
    items = Items(4000)
    sample = items.sample(*(items.reading(lead) for lead in (1.2, 1.1, 1)))
    few = sample.on(slice(100))
    assert best_method(few, allowed(few)) is as_vote
    logprobs = as_vote(few, allowed(few)).logprobs(sample)
    assert np.exp(logprobs.max(0)).mean() == pytest.approx(sample.is_right(logprobs).mean(), abs=0.06)


def test_weights_are_fitted_freely_where_one_reading_cancels_anothers_error():
    items = Items(150)
    error = 3 * items.reading(0)
    sample = items.sample(items.reading(3) + error, 0.2 * items.reading(0) + error)
    assert best_method(sample, allowed(sample)) is with_shared_weights
    assert cross_validated(sample, allowed(sample)).weights[1] < 0
