"""The table of scores, the contrast of two tables, and its verdict."""

from dataclasses import replace

import numpy as np
import pytest

from evolve.stats.contrast import NO_CHANGE, Contrast, Family, contrast
from evolve.stats.estimate import Estimate
from evolve.stats.holm import holm
from evolve.stats.paired import paired
from evolve.stats.scores import ScoreTable, stacked

GOLD = "ABAB"


def table(*seeds):
    """Each seed is its four predictions, with a space for no answer."""
    predictions = np.array([[letter.strip() for letter in seed] for seed in seeds])
    credit = (predictions == np.array(list(GOLD))).astype(float)
    return ScoreTable(list("wxyz"), list("gghh"), list(GOLD), credit, predictions, credit / 2)


def test_accuracy_is_the_mean_over_seeds_and_items():
    scores = stacked([table("ABAB"), table("A  A")])
    assert (scores.accuracy, scores.unanswered) == (5 / 8, 2)
    assert [seed.accuracy for seed in scores.by_seed()] == [1, 1 / 4]
    assert (scores.commonest_gold, scores.always("B").accuracy) == ("A", 1 / 2)


def test_chosen_items_keep_their_own_group_gold_and_answers():
    scores = table("ABAB", "A  A").of("zw")
    assert (scores.ids, scores.groups, scores.gold) == (["z", "w"], ["h", "g"], ["B", "A"])
    assert scores.predictions.tolist() == [["B", "A"], ["A", "A"]]
    assert scores.credit.tolist() == (2 * scores.confidence).tolist() == [[1, 1], [0, 1]]
    pooled = scores.pooled()
    assert (pooled.groups, pooled.credit.tolist()) == (["h", "g", "h", "g"], [[1, 1, 0, 1]])


def test_a_contrast_pairs_one_seed_with_each_of_the_other_side():
    a, b = table("ABAB", "ABAA"), table("BBBB")
    found, expected = contrast(a, b), paired(a.credit, b.credit, a.groups)
    assert (found.estimate, found.p, found.seeds) == (expected.estimate, expected.p, 2)


def test_tables_with_items_in_another_order_are_neither_paired_nor_stacked():
    a = table("ABAB")
    with pytest.raises(ValueError, match="different items"):
        contrast(a, a.of("zyxw"))
    with pytest.raises(ValueError, match="different items"):
        stacked([a, a.of("zyxw")])


def test_only_what_is_tested_and_not_primary_is_corrected():
    gain = Contrast(Estimate(0.1, (0.01, 0.19)), 0.01, items=100, seeds=1)
    tested = [gain, replace(gain, estimate=-gain.estimate), replace(gain, p=0.04), replace(gain, p=0.5)]
    others = [replace(gain, p=0.04, primary=True), contrast(table(GOLD), table(GOLD), unchanged=True)]
    assert not gain.claimed
    family = Family(tested + others)
    found = [family.corrected(each) for each in tested + others]
    assert (family.size, found[-1].estimate) == (4, NO_CHANGE)
    assert [each.holm for each in found] == [*holm([0.01, 0.01, 0.04, 0.5]), 0.04, 1]
    assert [each.verdict for each in found] == [
        "gain",
        "loss",
        "unresolved",
        "unresolved",
        "gain",
        "unchanged",
    ]
