from collections import Counter

from evolve.search.order import pool_order
from evolve.stats.objective import ACCURACY, Objective


def test_items_without_groups_keep_their_order_and_equal_groups_take_turns():
    assert pool_order(list("abcd"), "xxxx", ACCURACY) == [0, 1, 2, 3]
    assert pool_order(list("aabcbc"), "xxxxxx", ACCURACY) == [0, 2, 3, 1, 4, 5]


def test_a_prefix_has_each_group_in_proportion_to_its_size():
    groups = ["large"] * 24 + ["middle"] * 8 + list("abcdefgh")
    first = Counter(groups[place] for place in pool_order(groups, "x" * 40, ACCURACY)[:10])
    assert (first["large"], first["middle"], len(first)) == (6, 2, 4)


def test_a_rare_class_comes_first_only_where_all_classes_count_alike():
    golds, groups = ["yes" if n % 9 == 4 else "no" for n in range(90)], list(map(str, range(90)))
    for name, found in ("balanced_accuracy", 10), ("auc", 10), ("macro_f1", 2), ("accuracy", 2):
        order = pool_order(groups, golds, Objective(name, ("no", "yes")))
        assert [golds[place] for place in order[:20]].count("yes") == found
        assert sorted(order) == list(range(90))
