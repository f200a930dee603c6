import random
from dataclasses import replace

import pytest

from evolve.report.combined.overview import compare_inputs
from evolve.report.conclusions import conclude, conclude_across
from evolve.report.details import contrast_table
from evolve.report.inputs import ReportInputs
from evolve.report.objective import describe_power
from evolve.report.results import Results
from evolve.stats.power import detectable


def corrected_contrasts(studies):
    return compare_inputs(ReportInputs(studies)).contrasts


def headlines(study):
    results = Results(study)
    return [conclusion.headline for conclusion in conclude(results, corrected_contrasts([results]))]


def with_accuracy(chance):
    """Items have a fixed difficulty, so that a difference in chance is a paired difference."""

    def right(strategy, seed, generation, part, positions, index):
        return random.Random(f"{part} {index}").random() < chance(strategy, generation, positions)

    return right


def test_a_large_lead_wins_and_nothing_else_is_claimed(build, tmp_path):
    study = build(tmp_path, with_accuracy(lambda s, g, p: 0.8 if s == "order_vote" else 0.4))
    assert headlines(study) == [
        "order_vote won: it beat fixed.",
        "Evolution is not shown to help or to hurt.",
        "More budget is not shown to help or to hurt.",
    ]


def test_gains_and_losses_are_named_by_strategy(build, tmp_path):
    def chance(strategy, generation, positions):
        return {0: 0.5, 3: 0.5, 13: 0.85 if strategy == "fixed" else 0.15}.get(generation, 0.5)

    assert headlines(build(tmp_path, with_accuracy(chance)))[1:] == [
        "Evolution helped fixed; it hurt order_vote in these runs.",
        "More budget helped fixed; it hurt order_vote in these runs.",
    ]


def test_two_leaders_are_no_single_winner(build, tmp_path):
    study = build(
        tmp_path, with_accuracy(lambda s, g, p: 0.3 if s == "c" else 0.8), strategies=("a", "b", "c")
    )
    assert headlines(study)[0] == "No rule is shown to beat all the others, but a beat c; b beat c."


def test_an_interval_that_misses_zero_is_not_claimed_unless_it_survives_holm(build, tmp_path):
    def right(strategy, seed, generation, part, positions, index):
        return index >= 60 or (strategy == "order_vote" and index < 7)

    study = build(tmp_path, right, per_group=1)
    contrasts = corrected_contrasts([Results(study)])
    rule = contrasts[0]
    assert len(contrasts) == 5
    assert rule.estimate.value == pytest.approx(7 / 120)
    assert rule.estimate.ci[0] > 0
    assert rule.holm == pytest.approx(5 * rule.p)
    assert rule.p < 0.05
    many = build(tmp_path, right, per_group=1, strategies=("order_vote", "a", "b", "c", "d"))
    assert headlines(many)[0] == "No rule is shown to be better than another."
    results = Results(many)
    assert "suggestive, but it fails Holm's" in conclude(results, corrected_contrasts([results]))[0].text


def test_a_strategy_against_itself_does_not_count_in_holms_correction(build, tmp_path):
    study = build(tmp_path, with_accuracy(lambda s, g, p: 0.6 if s == "order_vote" else 0.4))
    for run in study.runs:
        kept = {b: replace(s, generation=0, hash=run.candidates[0].hash) for b, s in run.selections.items()}
        run.selections.update(kept)
    rule, *others = corrected_contrasts([Results(study)])
    assert rule.holm == rule.p
    assert [(c.verdict, c.claimed) for c in others] == [("unchanged", False)] * 4


def test_an_answer_for_the_terminal_has_only_its_clearest_figure(build, tmp_path):
    def chance(strategy, generation, positions):
        return 0.9 if (strategy, generation) == ("d", 13) else 0.5

    results = Results(build(tmp_path, with_accuracy(chance), strategies="abcde"))
    evolution = conclude(results, corrected_contrasts([results]))[1]
    assert evolution.text.startswith(
        "Evolution helped d in these runs. No effect is shown for a, b, c and e. d: selected"
    )
    assert (evolution.text.count("interval"), len(evolution.evidence)) == (1, 5)


def test_a_lead_on_published_positions_alone_shows_in_a_balanced_study(build, tmp_path):
    def right(strategy, seed, generation, part, positions, index):
        return index < (90 if (strategy, positions) == ("order_vote", "published") else 60)

    family = corrected_contrasts([Results(build(tmp_path, right))])
    table = contrast_table(family, len(family), False)
    row = dict(zip((column.title for column in table.columns), table.rows[0], strict=True))
    assert (row["Difference"].value, abs(row["On published positions"].value)) == (0, 0.25)


def test_pure_noise_is_seldom_claimed(build, tmp_path):
    def claims(study_seed):
        def right(strategy, seed, generation, part, positions, index):
            return hash((study_seed, len(strategy), generation and seed, generation, index)) % 1009 < 505

        study = Results(build(tmp_path, right, tests=60, budgets=(5, 10)))
        return any(conclusion.claim for conclusion in conclude(study, corrected_contrasts([study])))

    # At a true rate of 5%, more than 6 of 40 has a chance of 0.3%.
    assert sum(map(claims, range(40))) <= 6


def test_a_win_that_needs_the_published_positions_says_so(build, tmp_path):
    def chance(strategy, generation, positions):
        return 0.8 if (strategy, positions) == ("order_vote", "published") else 0.4

    results = Results(build(tmp_path, with_accuracy(chance), positions="published"))
    rule = conclude(results, corrected_contrasts([results]))[0]
    assert "balanced positions do not confirm" in rule.headline
    assert "on balanced positions, +0.0 points" in rule.evidence[0]


def test_questions_that_the_study_cannot_answer_are_said_to_be_untested(build, tmp_path):
    rule, evolution, budget = headlines(build(tmp_path, strategies=("fixed",), seeds=(0,), budgets=(0,)))
    assert "no rules are compared" in rule
    assert "not tested" in evolution
    assert "not tested" in budget


def test_runs_that_keep_their_start_are_said_to_have_changed_nothing(build, tmp_path):
    study = build(tmp_path)
    for run in study.runs:
        kept = {b: replace(s, generation=0, hash=run.candidates[0].hash) for b, s in run.selections.items()}
        run.selections.update(kept)
    assert ["changed nothing" in headline for headline in headlines(study)] == [False, True, True]


def test_budgets_that_end_in_one_wave_are_not_compared(build, tmp_path):
    assert "not tested" in headlines(build(tmp_path, budgets=(0, 2, 4)))[2]


def test_a_partly_finished_extension_leaves_the_answers_at_the_finished_budget(build, tmp_path):
    study = Results(build(tmp_path, reached={("fixed", 1): (5,), ("order_vote", 0): (5,)}))
    contrasts = corrected_contrasts([study])
    assert study.missing == ["fixed/seed-1 at budget 15", "order_vote/seed-0 at budget 15"]
    assert [(c.question, c.a.budget, len(c.a.results)) for c in contrasts] == [
        ("rule", 5, 2),
        ("evolution", 5, 2),
        ("evolution", 5, 2),
    ]


def test_rules_are_paired_on_the_seeds_that_both_have(build, tmp_path):
    study = build(tmp_path, seeds=(0, 1, 2), reached={("fixed", 0): (), ("order_vote", 2): ()})
    rule = corrected_contrasts([Results(study)])[0]
    assert [[result.run.seed for result in side.results] for side in (rule.a, rule.b)] == [[1], [1]]


def test_outcomes_are_paired_by_id_whatever_their_order(build, tmp_path):
    study = build(tmp_path)
    before = [contrast.estimate for contrast in corrected_contrasts([Results(study)])]
    scorings = study.runs[0].scorings
    scorings.update({key: replace(s, outcomes=s.outcomes[::-1]) for key, s in scorings.items()})
    assert [contrast.estimate for contrast in corrected_contrasts([Results(study)])] == before


def test_the_winner_is_chosen_on_the_holdout_even_if_it_loses_the_test(build, tmp_path):
    def right(strategy, seed, generation, part, positions, index):
        return ((strategy, seed, generation) == ("fixed", 1, 3)) == (part == "holdout")

    winner = Results(build(tmp_path, right)).winner
    assert (winner.run.name, winner.selection.budget, winner.scoring("test").accuracy) == (
        "fixed/seed-1",
        5,
        0,
    )


def test_the_detectable_difference_is_that_of_the_test_groups(build, tmp_path):
    expected = 100 * detectable([index // 3 for index in range(120)])
    sentence = describe_power("The test part", Results(build(tmp_path)).gold("test"))
    assert (
        f"120 items in 40 groups (40.0 effective), can detect a difference of about {expected:.1f}"
        in sentence
    )
    assert "too small" in describe_power(
        "The test part", Results(build(tmp_path, per_group=120)).gold("test")
    )


def test_studies_on_the_same_items_are_paired_within_one_family(build, tmp_path):
    weak = Results(build(tmp_path, with_accuracy(lambda *_: 0.3), strategies=("fixed",)), "weak")
    strong = Results(build(tmp_path, with_accuracy(lambda *_: 0.8), strategies=("fixed",)), "strong")
    family = corrected_contrasts([weak, strong])
    # Two contrasts in each study, this one, and their mean gain.
    assert family[-1].holm == pytest.approx(6 * family[-1].p, rel=1e-6, abs=0)
    assert conclude_across([weak, strong], family).headline == "strong (fixed) beat weak (fixed)."


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"tests": 90}, "test items differ"),
        ({"edit": lambda item: replace(item, question="Other?")}, "test items differ"),
        ({"positions": "published"}, "published positions"),
        ({"simulated": True}, "simulated"),
        ({"seeds": (7,)}, "no finished seed in common"),
    ],
)
def test_incomparable_studies_are_not_paired(build, tmp_path, change, reason):
    studies = [Results(build(tmp_path), "a"), Results(build(tmp_path, **change), "b")]
    family = corrected_contrasts(studies)
    assert all(contrast.question != "study" for contrast in family)
    assert reason in conclude_across(studies, family).text
