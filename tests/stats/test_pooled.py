import numpy as np
import pytest

from evolve.stats.paired import paired
from evolve.stats.pooled import PooledTerm, pooled


def draw(seed, items=240, seeds=3):
    rng = np.random.default_rng(seed)
    groups = np.sort(rng.integers(0, items // 4, items)).tolist()
    return rng.random((seeds, items)) < 0.6, rng.random(items) < 0.5, groups


def figures(effect):
    return pytest.approx([effect.delta, *effect.ci, effect.p], rel=1e-9)


@pytest.mark.parametrize("copies", [1, 4])
@pytest.mark.parametrize("seeds", [1, 3])
def test_copies_of_one_study_add_no_evidence(copies, seeds):
    a, b, groups = draw(0, seeds=seeds)
    effect = pooled([PooledTerm(1.0 * a - b, groups, range(seeds))] * copies)
    assert [effect.delta, *effect.ci, effect.p] == figures(paired(a, b, groups))


def test_studies_on_the_same_items_are_the_paired_test_of_their_mean():
    (a, b, groups), (c, d, _) = draw(0), draw(1)
    effect = pooled([PooledTerm(1.0 * a - b, groups, "xyz", 3), PooledTerm(1.0 * c - d, groups, "xyz", 1)])
    assert [effect.delta, *effect.ci, effect.p] == figures(paired(0.75 * a + c / 4, 0.75 * b + d / 4, groups))


def test_independent_studies_have_the_textbook_standard_error():
    rng = np.random.default_rng(0)
    small, large = rng.integers(-1, 2, (1, 400)), rng.integers(-1, 2, (1, 4000))
    effect = pooled([PooledTerm(small, range(400), [0]), PooledTerm(large, range(400, 4400), [0])])
    error = np.sqrt(small.var(ddof=1) / 400 + large.var(ddof=1) / 4000) / 2
    assert effect.delta == pytest.approx((small.mean() + large.mean()) / 2)
    assert effect.ci[1] - effect.delta == pytest.approx(1.965 * error, rel=1e-3)


def test_a_few_groups_that_agree_prove_nothing():
    gains = np.zeros((1, 100))
    gains[0, :5] = 1
    assert pooled([PooledTerm(gains, range(100), [0])] * 10).p == pytest.approx(2**-4, rel=1e-6)
    assert pooled([PooledTerm(gains, [0] * 100, [0]), PooledTerm(gains, range(100), [0])]).ci == (-1, 1)


def test_the_interval_covers_the_truth_when_studies_overlap_in_part():
    rng, covered, naive = np.random.default_rng(0), 0, 0
    windows = [slice(start, start + 120) for start in (0, 12, 24, 36)]
    for _ in range(300):
        groups, gains = np.arange(156) // 3, np.repeat(rng.uniform(-0.5, 0.6, 52), 3)
        shared = np.sign(gains) * (rng.random(156) < np.abs(gains))
        low, high = pooled([PooledTerm(shared[None, part], groups[part], [0]) for part in windows]).ci
        covered += low <= 0.05 <= high
        low, high = pooled([PooledTerm(shared[None, w], groups[w] + 99 * w.start, [0]) for w in windows]).ci
        naive += low <= 0.05 <= high
    assert 0.92 <= covered / 300 <= 0.98
    assert naive / 300 < 0.8
