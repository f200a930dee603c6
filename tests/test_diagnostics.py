import pytest

from evolve.diagnostics import GoldSkew, answer_warnings, gold_skew, positional_tie_share, sight_warnings
from evolve.records.events import Outcome


def answers(letters, *, correct=False, **fields):
    return [Outcome(str(n), None if x == "-" else x, correct, **fields) for n, x in enumerate(letters)]


@pytest.mark.parametrize(
    ("outcomes", "warning"),
    [
        (answers("ABC" * 33 + "-"), None),
        (answers("AB" * 49 + "--"), "no answer could be read for 2 of 100 items"),
        (answers("A" * 94 + "B" * 6), None),
        (answers("A" * 95 + "B" * 5), "95% of the answers are the same letter, A"),
        (answers("AAA"), None),
        (answers("AAAA", correct=True), None),
        (answers("ABCD", shown="CC"), "100% of the answers are the same letter, C"),
        (answers("ABCD", mass=0.5), None),
        (answers("ABCD", mass=0.49), "only 49% of its probability"),
        ([], None),
        (answers("ABCD") + answers("--", refused=True), None),
        (answers("ABC-") + answers("--", refused=True), "no answer could be read for 1 of 4 items"),
    ],
)
def test_answers_are_warned_of_only_past_each_threshold(outcomes, warning):
    assert [warning in text for text in answer_warnings("vote", outcomes)] == ([True] if warning else [])


@pytest.mark.parametrize(
    ("golds", "skew"),
    [
        ("ABCD" * 25, None),
        ("BC" * 50, None),
        ("AAAB", GoldSkew("A", 0.75)),
        ("AABD", None),
        ("AABD" * 25, GoldSkew("A", 0.5)),
        ("ACDD" * 25, GoldSkew("D", 0.5)),
    ],
)
def test_gold_is_skewed_when_it_leans_to_one_end_by_more_than_chance(golds, skew):
    assert gold_skew([(gold, "ABCD") for gold in golds]) == skew


@pytest.mark.parametrize(("winners", "share"), [("AAAAA", 0.25), ("CCCCA", 0.25), ("AAACC", 0), ("AAAA", 0)])
def test_a_tie_break_is_positional_when_enough_ties_go_to_one_end(winners, share):
    assert positional_tie_share(answers(winners, tied="AC") + answers("B" * 15)) == share


BLIND = [1, 1, 1, 1, 1, 1, -1, -1, -2, -2, -2, -3, -3, -3, -4, -4]


def warned(seeing, *, with_margins=True):
    sides = (
        [Outcome("", "A", margin > 0, margin=margin if with_margins else None) for margin in margins]
        for margins in (seeing, BLIND)
    )
    return bool(sight_warnings("The start", *sides, [4] * len(BLIND)))


def test_margins_clear_a_model_that_accuracy_on_so_few_items_cannot():
    seeing = [margin + 1.5 for margin in BLIND]
    assert not warned(seeing)
    assert warned(seeing, with_margins=False)


def test_a_clear_lead_in_accuracy_clears_a_model_that_is_sure_of_its_mistakes():
    # 45% right with images and 22% without, with no item in common, which is the weakest such lead.
    margins = [0.5] * 29 + [-6] * 35, [-0.5] * 50 + [0.5] * 14
    seeing, blind = ([Outcome("", "A", margin > 0, margin=margin) for margin in side] for side in margins)
    assert sight_warnings("The start", seeing, blind, [4] * 64) == []


def test_a_change_of_confidence_is_not_taken_for_sight():
    assert warned([margin / 10 for margin in BLIND])
    assert warned([margin / 10 for margin in [*BLIND[:5], -1, 1, 1, *BLIND[8:]]])


def test_refused_items_do_not_make_a_model_look_blind():
    refused = answers("-" * 36, refused=True)
    seeing, blind = answers("ABCD" * 3, correct=True) + refused, answers("ABCD" * 3) + refused
    assert sight_warnings("vote", seeing, blind, [4] * 48) == []
    assert sight_warnings("vote", refused, refused, [4] * 36) == []


def test_a_model_that_finds_a_rare_class_sees_although_its_blind_accuracy_is_higher():
    present = [index % 9 == 0 for index in range(180)]
    seeing = [Outcome(str(n), "A", rare or n % 4 > 0) for n, rare in enumerate(present)]
    blind = [Outcome(str(n), "B", not rare) for n, rare in enumerate(present)]
    weights = [4.5 if rare else 9 / 16 for rare in present]
    assert sight_warnings("The start", seeing, blind, [2] * 180)
    assert sight_warnings("The start", seeing, blind, [2] * 180, weights) == []
