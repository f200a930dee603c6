import pytest
from hypothesis import given
from hypothesis import strategies as st

from evolve.errors import InputError
from evolve.stats.holm import holm


def test_adjusted_values_step_down_and_keep_their_places():
    assert holm([0.04, 0.01, 0.03, 0.6, 0.7]) == pytest.approx([0.12, 0.05, 0.12, 1, 1])
    assert holm([]) == []


def test_a_missing_p_value_is_refused():
    with pytest.raises(InputError, match="nan"):
        holm([0.1, float("nan")])


def test_agrees_with_statsmodels():
    multitest = pytest.importorskip("statsmodels.stats.multitest")
    ps = [0.2, 0.001, 0.03, 0.03, 0.011, 0.9, 0.0004]
    assert holm(ps) == pytest.approx(multitest.multipletests(ps, method="holm")[1])


@given(st.lists(st.floats(0, 1), max_size=8))
def test_adjusted_values_lie_between_raw_and_bonferroni(ps):
    assert all(p <= adjusted <= min(1, p * len(ps)) for p, adjusted in zip(ps, holm(ps), strict=True))
