from math import inf

import numpy as np
import pytest

from evolve.search.allocation import DepthSchedule, allowed, contributions, deepen
from evolve.search.settings import SearchSettings
from evolve.stats.stepwise import stepwise
from tests.stats.samples import Items

FAST = SearchSettings()


def raised(sample, depths, items=inf, max_cost=24):
    """Returns the new depths, when the readings that have every item are combined."""
    whole = [reading for reading, depth in enumerate(depths) if depth == len(sample)]
    model = stepwise(sample, allowed(FAST, whole, range(len(depths))))
    return deepen(sample, model, depths, [None] * len(depths), items, max_cost)


def test_each_wave_adds_a_share_of_the_pool_and_the_common_depth_grows_to_all_of_it():
    schedule = DepthSchedule(FAST, pool=1000, groups=1000, forms=1)
    assert (schedule.first, schedule.allowance) == (8, 300)
    assert [schedule.depth(wave) for wave in (1, 10, 100)] == [35, 278, 1000]


def test_each_form_of_question_needs_its_own_items_and_a_large_group_says_little():
    assert (DepthSchedule(FAST, 200, 200, 3).first, DepthSchedule(FAST, 200, 200, 3).allowance) == (24, 192)
    assert DepthSchedule(FAST, 10_000, 100, 1).allowance == 120
    assert (DepthSchedule(FAST, 3, 1, 1).first, DepthSchedule(FAST, 3, 1, 1).depth(1)) == (3, 3)
    assert DepthSchedule(FAST.under("paper"), 1000, 1000, 1).first == 256


def test_items_go_first_to_the_reading_that_might_add_most_and_no_further_than_the_common_depth():
    items = Items(100)
    sample = items.sample(items.reading(1), items.reading(0), items.reading(2), items.reading(2))
    assert raised(sample, [100, 32, 32, 0], items=1) == {2: 64}
    assert raised(sample, [100, 0, 0, 64]) == {3: 100}
    assert raised(sample, [100, 32, 32, 32], items=0) == {}


def test_a_reading_that_keeps_repeating_the_combination_gets_no_further_items():
    items = Items(100)
    best = items.reading(2)
    sample = items.sample(best, best, items.reading(0.5))
    assert raised(sample, [100, 32, 32]) == {2: 64}
    # On a few items, two different ways of asking may agree by chance.
    assert raised(sample, [100, 8, 0]) == {1: 16}


def test_a_reading_that_began_badly_waits_for_the_better_ones_and_then_comes_back():
    items = Items(128)
    late = items.reading(np.where(np.arange(128) < 8, 0, 3))
    sample, depths, order = items.sample(items.reading(1), late, items.reading(1.5)), [128, 8, 8], []
    while new := raised(sample, depths, items=1):
        [(reading, depths[reading])] = new.items()
        order.append(reading)
    assert (order[0], depths) == (2, [128, 128, 128])
    assert stepwise(sample, allowed(FAST, [0, 1, 2], [0, 1, 2])).readings[0] == 1


def test_a_reading_that_helps_on_one_kind_and_harms_on_the_rest_gets_more_items():
    items = Items(128)
    kind = items.every(4)
    sample = items.sample(items.reading(1), items.reading(np.where(kind, 3, -2)), traits=[kind])
    assert raised(sample, [128, 64]) == {1: 128}
    assert raised(sample.without_traits(), [128, 64]) == {}


def test_of_two_equal_readings_the_cheaper_comes_first_and_one_above_the_cap_never():
    items = Items(100)
    other = items.reading(2)
    sample = items.sample(items.reading(1), other, other, costs=[1, 9, 2])
    assert raised(sample, [100, 16, 16], items=1) == {2: 32}
    assert raised(sample, [100, 16, 16], max_cost=8) == {2: 32}


def test_a_reading_contributes_what_the_others_lose_without_it():
    items = Items(200)
    sample = items.sample(items.reading(2), items.reading(1))
    both, first = (stepwise(sample, allowed(FAST, readings, readings)) for readings in ([0, 1], [0]))
    two, one = (sample.of_gold(sample.logprobs(m.terms, m.weights)).mean() for m in (both, first))
    assert contributions(sample, both)[1] == pytest.approx(two - one, abs=1e-4)
    assert contributions(sample, first) == {0: pytest.approx(one - np.log(1 / 4), abs=1e-4)}
