import asyncio
from dataclasses import replace
from functools import cache
from math import copysign
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evolve.evaluation.cases import present
from evolve.evaluation.evaluator import Evaluator, Trial
from evolve.models.simulated.items import make_items
from evolve.models.simulated.landscape import Landscape
from evolve.models.simulated.model import Simulator
from evolve.records.events import Outcome, accuracy
from evolve.rules.registry import load_strategy
from evolve.search.fitness import Fitness
from evolve.search.settings import SearchSettings

BY_MARGIN = Fitness("margin")
MARGINS = [Random(n).gauss(0.5, 2) for n in range(200)]


def test_credit_grows_with_the_rank_of_the_margin(outcomes):
    # The sizes rank at 1/8, 3/8, 5/8 and 7/8; credit is full from 0.85.
    expected = [0.5 + 0.125 / 1.7, 0.5 - 0.375 / 1.7, 0.5 + 0.625 / 1.7, 0]
    assert BY_MARGIN.item_scores(outcomes([0.1, -1, 2, -30])) == pytest.approx(expected)


@pytest.mark.parametrize(
    "rescale", [lambda m: 5 * m, lambda m: m / 5, lambda m: m**3, lambda m: m + copysign(9, m)]
)
def test_confidence_alone_changes_no_score(outcomes, rescale):
    assert BY_MARGIN.item_scores(outcomes(map(rescale, MARGINS))) == BY_MARGIN.item_scores(outcomes(MARGINS))


def test_a_more_confident_but_less_accurate_strategy_loses(outcomes):
    assert BY_MARGIN(outcomes([10 * (m - 0.1) for m in MARGINS])) < BY_MARGIN(outcomes(MARGINS))


def test_with_the_same_views_the_better_decision_wins(outcomes):
    plain = outcomes([-1, 2, 3, 4])
    rescued = (replace(plain[0], correct=True), *plain[1:])
    assert BY_MARGIN(rescued) - BY_MARGIN(plain) == pytest.approx(0.1 / 4)


def test_replies_in_text_score_as_right_or_wrong():
    replies = [Outcome("1", "A", True), Outcome("2", "B", False), Outcome("3", None, False)]
    assert Fitness.for_run(SearchSettings(), replies).item_scores(replies) == [1, 0, 0]


def test_cost_is_charged_for_each_call(outcomes):
    paper = Fitness.for_run(SearchSettings(cost=0.01).under("paper"), outcomes(MARGINS))
    assert paper(outcomes([1, 1, 1, -1], calls=3)) == pytest.approx(0.72)
    fast = Fitness.for_run(SearchSettings(cost=0.01), outcomes(MARGINS))
    assert fast(outcomes(MARGINS, 2)) - fast(outcomes(MARGINS, 5)) == pytest.approx(0.03)


def test_a_deciding_call_breaks_even_when_it_earns_its_cost(outcomes):
    plain = outcomes([-1, 2, 3, 4])
    # One more call on every item, and one more right answer in four.
    reranked = [replace(outcome, calls=2, correct=True) for outcome in plain]
    fitness = Fitness("margin", cost=0.25)
    assert fitness(reranked) == pytest.approx(fitness(plain))


def test_with_its_own_final_scores_a_rule_pays_for_every_call(outcomes):
    plain = outcomes([-1, 2, 3, 4])
    reranked = [replace(outcome, calls=2, logprobs=(-0.1, -2.4)) for outcome in plain]
    fitness = Fitness("margin", cost=0.25)
    assert fitness(plain) - fitness(reranked) == pytest.approx(0.25)


def in_text(outcomes, chosen=lambda outcome: True):
    """The same answers, without probabilities on the chosen items."""
    return [replace(outcome, margin=None) if chosen(outcome) else outcome for outcome in outcomes]


@cache
def simulated(ability, items, rule="fixed", probabilities=True):
    made = make_items(items)
    simulator = Simulator(made, Landscape(ability=ability))

    async def ask(call):
        reply = simulator.answer(call)
        return reply if probabilities else replace(reply, logprobs=None)

    async def no_pictures(item):
        return ()

    trial = Trial(load_strategy(rule), present(made, "balanced"), ask)
    return asyncio.run(Evaluator(no_pictures).evaluate_one(trial))


@given(st.sampled_from([1.4, 2.4, 3.2]), st.floats(0, 1), st.floats(0, 1), st.integers(0, 999))
def test_removing_probabilities_from_some_items_never_raises_fitness(ability, of_right, of_wrong, seed):
    whole, rng = simulated(ability, 200), Random(seed)
    assert accuracy(whole) > 0.5
    partial = in_text(whole, lambda outcome: rng.random() < (of_right if outcome.correct else of_wrong))
    assert BY_MARGIN(partial) <= BY_MARGIN(whole)


@pytest.mark.parametrize("ability", [1.4, 3.2])
def test_even_the_most_favourable_items_to_remove_probabilities_from_raise_nothing(ability):
    whole = current = simulated(ability, 40)
    assert accuracy(whole) > 0.5
    while left := [outcome for outcome in current if outcome.margin is not None]:
        current = max((in_text(current, outcome.__eq__) for outcome in left), key=BY_MARGIN)
        assert BY_MARGIN(current) <= BY_MARGIN(whole) + 1e-12


@pytest.mark.parametrize("rule", ["fixed", "order_vote", "order_rerank", "prob_vote"])
@pytest.mark.parametrize(
    "chosen",
    [
        lambda o: True,
        lambda o: not o.correct,
        lambda o: o.correct,
        lambda o: abs(o.margin) < 1,
        lambda o: 0 < o.margin < 1,
        lambda o: o.margin < -1,
    ],
    ids=["all", "wrong", "right", "close", "narrow wins", "clear misses"],
)
def test_removing_probabilities_from_one_kind_of_answer_lowers_fitness(rule, chosen):
    whole = simulated(2.4, 200, rule)
    assert BY_MARGIN(in_text(whole, chosen)) < BY_MARGIN(whole)


def test_removing_probabilities_gains_nothing_even_if_the_wrong_answers_are_the_most_confident(outcomes):
    whole = outcomes([*range(1, 22), *range(-40, -21)])
    assert accuracy(whole) == 21 / 40
    for count in range(1, 41):
        assert BY_MARGIN([*in_text(whole[:count]), *whole[count:]]) < BY_MARGIN(whole)


def test_a_vote_that_is_right_against_its_margin_gains_nothing_in_text(outcomes):
    whole = [replace(outcome, correct=True) for outcome in outcomes([1, 2, 3, -9])]
    assert BY_MARGIN([*whole[:3], *in_text(whole[3:])]) <= BY_MARGIN(whole) + 1e-12


def test_an_answer_in_text_gets_a_tenth_if_right_and_raises_no_other_rank(outcomes):
    text = [Outcome("right", "A", True), Outcome("wrong", "B", False), Outcome("unanswered", None, False)]
    # Of five answers, the two margins rank at 1/10 and 3/10.
    expected = [0.5 - 0.1 / 1.7, 0.5 + 0.3 / 1.7, 0.1, 0, 0]
    assert BY_MARGIN.item_scores([*outcomes([-1, 2]), *text]) == pytest.approx(expected)


def test_a_worse_strategy_in_text_does_not_outrank_a_better_one_with_probabilities():
    better, worse = simulated(2.4, 2000), simulated(2.1, 2000, probabilities=False)
    assert (accuracy(better), accuracy(worse)) == pytest.approx((0.822, 0.777), abs=0.002)
    fitness = Fitness.for_run(SearchSettings(), better)
    assert (fitness(better), fitness(worse)) == pytest.approx((0.736, accuracy(worse) / 10), abs=0.002)
    # If the start answers in text, both are ranked by accuracy.
    from_text = Fitness.for_run(SearchSettings(), worse)
    assert (from_text(better), from_text(worse)) == (accuracy(better), accuracy(worse))


@pytest.mark.parametrize(
    ("margins", "texts", "unanswered", "scale"),
    [
        (3, 2, 0, "margin"),
        (2, 2, 0, "accuracy"),
        (0, 4, 0, "accuracy"),
        (1, 0, 9, "margin"),
        (0, 0, 4, "accuracy"),
    ],
)
def test_a_run_ranks_by_margin_if_most_of_the_starts_answers_have_one(
    outcomes, margins, texts, unanswered, scale
):
    start = [
        *outcomes([1] * margins),
        *in_text(outcomes([1] * texts)),
        *[Outcome("", None, False)] * unanswered,
    ]
    assert Fitness.for_run(SearchSettings(), start).scale == scale
    assert Fitness.for_run(SearchSettings(fitness="accuracy"), start).scale == "accuracy"
