import numpy as np
import pytest

from evolve.stats.thresholds import threshold_for_recall


@pytest.mark.parametrize("positives", [9, 25, 99])
def test_new_items_of_the_class_exceed_the_threshold_about_as_often_as_asked_and_no_less(positives):
    rng, has = np.random.default_rng(0), np.arange(200) < positives
    thresholds = [threshold_for_recall(rng.normal(size=200) + has, has, 0.9) for _ in range(2000)]
    assert 0.89 < (rng.normal(1, size=(50, 2000)) > thresholds).mean() < 0.93


def test_tied_scores_are_all_on_the_side_that_reaches_the_target():
    scores, has = np.repeat([1.0, 0, 0, -1], 10), np.arange(40) < 20
    assert [threshold_for_recall(scores, has, target) for target in (0.4, 0.6)] == [0.5, -0.5]
    assert threshold_for_recall(scores[:30], has[:30], 0.9) < 0
