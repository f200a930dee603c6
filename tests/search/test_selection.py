from random import Random

import pytest

from evolve.search.selection import choose, finalists
from evolve.search.settings import SearchSettings

FAST = SearchSettings()
PAPER = FAST.under("paper")
GROUPS = [str(n // 4) for n in range(120)]
START = [Random(n).gauss(0, 2) for n in range(120)]


@pytest.fixture
def winner(scored, outcomes):
    def pick(settings, *entrants, groups=GROUPS, start=START):
        holdout = dict(enumerate(map(outcomes, [start, *entrants])))
        first, *others = [scored(generation, 0.5, outcomes=outcomes(START[:8])) for generation in holdout]
        return choose(first, others, holdout, groups, settings)[0].generation

    return pick


def shifted(by):
    return [margin + by for margin in START]


def test_paper_sends_the_top_three_and_fast_only_what_beat_the_start(scored):
    field = [scored(generation, score) for generation, score in enumerate([0.5, 0.4, 0.6, 0.5, 0.3])]
    assert [c.generation for c in finalists(field, PAPER)] == [2, 0, 3]
    assert [c.generation for c in finalists(field, SearchSettings(finalists=3))] == [2]
    assert finalists(field[:2], FAST) == []


def test_paper_takes_the_best_finalist_and_the_earlier_of_equals(winner):
    assert winner(PAPER, shifted(-2), shifted(-1), shifted(-1)) == 2


def test_a_clear_lead_replaces_the_start(winner):
    assert winner(FAST, shifted(0.5)) == 1


def test_the_start_stays_without_a_finalist_or_against_a_worse_one(winner):
    assert winner(FAST) == winner(FAST, shifted(-0.5)) == 0


def test_partial_credit_without_one_more_right_answer_wins_nothing(winner):
    assert winner(FAST, [3 * margin if margin > 0 else margin for margin in START]) == 0


def test_a_lead_within_one_group_is_not_trusted(winner):
    lucky = shifted(3)[:40] + START[40:]
    assert winner(FAST, lucky) == 1
    assert winner(FAST, lucky, groups=["big"] * 40 + GROUPS[40:]) == 0
    assert winner(FAST, lucky, groups=["only"] * 120) == 0


@pytest.mark.parametrize("count", [1, 3])
def test_noise_alone_seldom_moves_the_selection(winner, count):
    rng, moved = Random(0), 0
    for _ in range(200):
        start, *entrants = ([margin + rng.gauss(0, 0.5) for margin in START] for _ in range(count + 1))
        moved += winner(FAST, *entrants, start=start) != 0
    # At a true 5%, more than 17 in 200 has a chance of about 1 in 80.
    assert moved <= 17


@pytest.mark.parametrize(("groups", "generation"), [(2, 0), (12, 1)])
def test_a_few_groups_that_happen_to_agree_are_not_a_clear_lead(winner, groups, generation):
    # One more right answer in each group of four. A sign test gives p = 1/4 for 2 groups, and 1/4096 for 12.
    start, better = [1, 1, -1, -1] * groups, [1, 1, 1, -1] * groups
    keys = {"groups": GROUPS[: 4 * groups], "start": start}
    assert winner(SearchSettings(fitness="accuracy"), better, **keys) == generation
