import numpy as np
import pytest

from evolve.errors import InputError
from evolve.stats.paired import paired
from evolve.stats.power import detectable, effective_groups


def test_effective_groups_fall_when_one_group_is_big():
    assert effective_groups("aabbcc") == 3
    assert effective_groups("aaaabc") == 2


def test_many_independent_items_give_the_textbook_figure():
    textbook = (1.960 + 0.842) * (0.2 / 10_000) ** 0.5
    assert detectable(range(10_000), disagreement=0.2) == pytest.approx(textbook, rel=0.002)


def test_five_groups_can_show_nothing():
    assert detectable(list("abcde") * 1000) == 1


def test_points_in_place_of_fractions_are_refused():
    with pytest.raises(InputError, match="fractions"):
        detectable(range(100), group_sd=5)


@pytest.mark.parametrize("sizes", [[130, 110, 90] + [30] * 7 + [10] * 30, [40] * 8, [1] * 150, [2] * 15])
def test_a_gain_of_that_size_is_shown_four_times_in_five(sizes):
    groups, rng = np.repeat(range(len(sizes)), sizes), np.random.default_rng(0)
    delta, shown = detectable(groups), []
    for _ in range(500):
        lead, luck = rng.normal(delta, 0.05, len(sizes))[groups], rng.random(len(groups))
        differ = np.maximum(0.2, abs(lead))
        shown.append(paired(luck < (differ + lead) / 2, luck > 1 - (differ - lead) / 2, groups).ci[0] > 0)
    assert np.mean(shown) == pytest.approx(0.8, abs=0.07)
