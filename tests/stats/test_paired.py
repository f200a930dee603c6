import json
from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from evolve.errors import InputError
from evolve.stats.paired import METHODS, mean_interval, paired

UNEQUAL = np.repeat(np.arange(40), [130, 110, 90] + [30] * 7 + [10] * 30)


def scores(*shape, seed=0):
    return np.random.default_rng(seed).random((2, *shape)) < 0.6


def test_single_item_groups_give_the_paired_t_test():
    a, b = scores(200)
    ours, theirs = paired(a, b, range(200)), stats.ttest_rel(a * 1.0, b * 1.0)
    assert ours.p == pytest.approx(theirs.pvalue)
    assert ours.ci == pytest.approx(tuple(theirs.confidence_interval()))


def test_equal_groups_give_the_t_test_on_group_means():
    a, b = scores(12, 25)
    ours = paired(a.ravel(), b.ravel(), np.repeat(range(12), 25), level=0.9)
    theirs = stats.ttest_rel(a.mean(axis=1), b.mean(axis=1))
    assert ours.p == pytest.approx(theirs.pvalue)
    assert ours.ci == pytest.approx(tuple(theirs.confidence_interval(0.9)))
    assert (ours.items, ours.groups, ours.effective_groups, ours.seeds) == (300, 12, 12, 1)


def test_equal_groups_give_the_cluster_robust_interval_of_statsmodels():
    linear = pytest.importorskip("statsmodels.regression.linear_model")
    (a, b), groups = scores(300), np.repeat(range(12), 25)
    fit = linear.OLS(a * 1.0 - b, np.ones(300)).fit("pinv", "cluster", {"groups": groups}, use_t=True)
    assert paired(a, b, groups).ci == pytest.approx(tuple(fit.conf_int()[0]))


def test_unequal_groups_are_left_out_one_at_a_time():
    a, b = scores(len(UNEQUAL))
    gaps = a * 1.0 - b
    without = np.array([gaps[group != UNEQUAL].mean() for group in range(40)])
    error = np.sqrt(39 / 40 * ((without - without.mean()) ** 2).sum())
    expected = stats.t.interval(0.95, 840**2 / 46400 - 1, gaps.mean(), error)
    assert paired(a, b, UNEQUAL).ci == pytest.approx(expected)


def test_both_bootstraps_agree_with_scipy():
    a, b = scores(len(UNEQUAL))
    gaps = a * 1.0 - b
    for method, units in (("bootstrap", UNEQUAL), ("item-bootstrap", np.arange(len(gaps)))):
        theirs = stats.bootstrap(
            (np.bincount(units, gaps), np.bincount(units)),
            lambda sums, sizes, axis: sums.sum(axis) / sizes.sum(axis),
            paired=True,
            method="percentile",
            n_resamples=4000,
            random_state=0,
        )
        ours = paired(a, b, UNEQUAL, method=method)
        assert ours.ci == pytest.approx(tuple(theirs.confidence_interval), abs=0.004)
        assert (ours.method, ours.groups) == (method, 40)


def test_repeating_one_seed_adds_no_certainty():
    a, b = scores(len(UNEQUAL))
    repeated = paired([a] * 5, b, UNEQUAL)
    assert repeated.ci == pytest.approx(paired(a, b, UNEQUAL).ci)
    assert repeated.seeds == 5


def test_seeds_that_alone_differ_give_the_t_test_over_seeds():
    leads = np.array([0.02, 0.2, 0.11])
    ours = paired(0.5 + np.outer(leads, np.ones(5000)), np.full(5000, 0.5), range(5000))
    theirs = stats.ttest_1samp(leads, 0)
    assert ours.ci == pytest.approx(tuple(theirs.confidence_interval()))
    assert ours.p == pytest.approx(theirs.pvalue)


@pytest.mark.parametrize(
    ("seeds", "seed_sd", "group_sd"), [(1, 0, 0), (1, 0, 0.1), (2, 0.04, 0.05), (3, 0, 0.05)]
)
def test_the_default_interval_covers_a_true_zero(seeds, seed_sd, group_sd):
    rng, covered = np.random.default_rng(1), []
    for _ in range(600):
        lead = rng.normal(0, group_sd, 40)[UNEQUAL] + rng.normal(0, seed_sd, (seeds, 1))
        a, b = rng.random(lead.shape) < 0.5 + lead, rng.random(lead.shape) < 0.5
        low, high = paired(a, b, UNEQUAL.tolist()).ci
        covered.append(low <= 0 <= high)
    # Two seeds that truly differ often agree by luck, which the docs and the report warn of.
    assert (0.89 if seeds == 2 else 0.93) <= np.mean(covered) <= (0.97 if seeds == 1 else 0.995)


def test_groups_and_seeds_add_as_in_welchs_test():
    rng = np.random.default_rng(0)
    by_group, by_seed = rng.normal(0, 0.1, 12), rng.normal(0, 0.05, 3)
    ours = paired(0.5 + np.repeat(by_group + by_seed[:, None], 50, axis=1), [0.5] * 600, np.arange(600) // 50)
    theirs = stats.ttest_ind(by_group, -by_seed, equal_var=False)
    assert ours.ci == pytest.approx(tuple(theirs.confidence_interval()))


@pytest.mark.parametrize("seeds", [2, 3])
def test_ten_points_on_300_items_mostly_survive_nine_comparisons(seeds):
    rng, shown = np.random.default_rng(0), []
    for _ in range(200):
        luck = np.where(rng.random(300) < 0.7, rng.random(300), rng.random((seeds, 300)))
        shown.append(paired(luck < 0.15, luck > 0.95, np.arange(300) // 3).p < 0.05 / 9)
    assert np.mean(shown) > 0.7


@pytest.mark.parametrize("method", METHODS)
def test_identical_answers_do_not_prove_equality(method):
    result = paired([1, 0] * 50, [1, 0] * 50, range(100), method=method)
    assert (result.delta, result.p) == (0, 1)
    assert result.ci == pytest.approx((-0.03, 0.03), abs=0.003)  # the rule of three


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("wins", [1, 2, 3, 4, 5])
def test_a_handful_of_wins_is_no_more_significant_than_the_sign_test(method, wins):
    result = paired(np.arange(800) < wins, np.zeros(800), range(800), method=method)
    assert result.ci[0] < 0
    assert result.p >= min(0.47, stats.binomtest(wins, wins).pvalue * 0.999)


@pytest.mark.parametrize("method", ["jackknife", "bootstrap"])
def test_groups_that_gain_alike_count_as_a_sign_test(method):
    for count, claimed in ((1, False), (2, False), (5, False), (6, True), (20, True)):
        result = paired([1, 0] * 50 * count, [0] * 100 * count, np.repeat(range(count), 100), method=method)
        assert result.p >= 2.0 ** (1 - count) * 0.999
        assert (result.ci[0] > 0) == claimed
        assert result.ci[1] - result.ci[0] > 0.1


@given(
    st.lists(st.tuples(st.integers(0, 14), st.integers(0, 7), st.integers(0, 2)), min_size=1, max_size=60),
    st.integers(1, 3),
    st.sampled_from(METHODS),
    st.sampled_from([0.8, 0.95, 0.99]),
)
def test_p_agrees_with_the_interval_and_swapping_mirrors_both(rows, seeds, method, level):
    groups, bits, other = map(np.array, zip(*rows, strict=True))
    a, b = [(bits >> seed) & 1 for seed in range(seeds)], other == 2
    result = paired(a, b, groups, method=method, level=level)
    json.dumps(asdict(result), allow_nan=False)
    low, high = result.ci
    assert -1 <= low <= result.delta <= high <= 1 and low < high and 0 < result.p <= 1
    assert (result.p < 1 - level - 1e-9) == (low > 0 or high < 0)
    if method == "jackknife":
        assert paired(b, a, groups, level=level).ci == pytest.approx((-high, -low))


def test_the_bootstrap_ignores_the_order_of_rows():
    a, b = scores(len(UNEQUAL))
    backwards = paired(a[::-1], b[::-1], UNEQUAL[::-1], method="bootstrap")
    assert backwards == paired(a, b, UNEQUAL, method="bootstrap")


@pytest.mark.parametrize(
    ("a", "b", "options", "message"),
    [
        ([1, 0], [1], {}, "cannot be paired"),
        ([[1, 0]] * 2, [[1, 0]] * 3, {}, "cannot be paired"),
        ([1, None], [1, 0], {}, "nan for item 1"),
        ([1, 0], [55, 0], {}, "from 0 to 1"),
        ([[1, 0], [1]], [1, 0], {}, "not a table"),
        ([], [], {}, "not empty"),
        ([1, 0, 1], [1, 0, 0], {}, "3 items and 2 group labels"),
        ([1, 0], [1, 0], {"level": 95}, "0.95"),
        ([1, 0], [1, 0], {"method": "t"}, "jackknife"),
    ],
)
def test_bad_input_is_named(a, b, options, message):
    with pytest.raises(InputError, match=message):
        paired(a, b, "xy", **options)


@pytest.mark.parametrize("right", [0, 30, 500, 1000])
def test_one_accuracy_over_independent_items_is_wilsons_interval(right):
    result = mean_interval(np.arange(1000) < right, range(1000))
    assert result.mean == right / 1000
    theirs = stats.binomtest(right, 1000).proportion_ci(method="wilson")
    assert result.ci == pytest.approx(tuple(theirs), abs=1e-4)


def test_one_accuracy_has_a_wider_interval_when_groups_differ():
    right = np.arange(200) < 100
    assert mean_interval(right, np.arange(200) // 20).ci[0] < 0.25
    assert 0.40 < mean_interval(right, np.arange(200) % 10).ci[0] < 0.45
    assert mean_interval(right, ["one"] * 200).ci == (0, 1)


@pytest.mark.parametrize("truth", [0.01, 0.95, 0.99])
def test_one_accuracy_is_covered_when_its_exceptions_fill_a_few_groups(truth):
    rng, groups = np.random.default_rng(0), np.arange(500) // 5
    samples = ((rng.random(100) < truth)[groups] for _ in range(400))
    low, high = np.transpose([mean_interval(right, groups).ci for right in samples])
    assert np.mean((low <= truth) & (truth <= high)) >= 0.93
