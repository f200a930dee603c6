from dataclasses import replace
from html import unescape

import pytest

from evolve.records.folder import open_study
from evolve.records.plan import StoredPlan
from evolve.report.combined.overview import compare_inputs
from evolve.report.conclusions import conclude
from evolve.report.diagnostics import study_warnings
from evolve.report.inputs import ReportInputs
from evolve.report.results import Results
from evolve.report.sight import blind_check, shortcut_table, sight_table
from evolve.report.write import write_report
from evolve.study.results import results_of
from evolve.study.run import search_study


def corrected_contrasts(studies):
    return compare_inputs(ReportInputs(studies)).contrasts


def first_right(outcomes, count):
    return tuple(replace(outcome, correct=index < count) for index, outcome in enumerate(outcomes))


@pytest.fixture
def checked(build, tmp_path):
    """Of 120 test items the start gets 48 right, and 30 without images. Each test sets the selection's."""

    def make(seeing, blind, blind_on_mini=2, strategies=("fixed",), **options):
        def right(strategy, seed, generation, part, positions, index):
            return index < (16 if part == "pool" else seeing if generation and strategy == "fixed" else 48)

        study = build(tmp_path, right, strategies=strategies, budgets=(15,), per_group=1, **options)
        for run in study.runs:
            start = run.candidates[0]
            run.waves[0] = replace(run.waves[0], blind=first_right(start.outcomes, blind_on_mini))
            selected = blind if run.strategy == "fixed" else 30
            for name, count in ((start.hash, 30), (run.selections[15].hash, selected)):
                scoring = run.scorings[name, "test", "balanced"]
                run.add(replace(scoring, outcomes=first_right(scoring.outcomes, count), blind=True))
        return study

    return make


def conclusions(study):
    results = Results(study)
    return conclude(results, corrected_contrasts([results]))


@pytest.mark.parametrize(
    ("seeing", "blind", "verdict", "words"),
    [
        (96, 78, "all", "found a shortcut in the text, which may explain all of the gain"),
        (108, 54, "part", "found a shortcut in the text, for part of the gain"),
        (96, 30, "none", "No text shortcut was found: the gain seems to come from the images"),
        (56, 33, "unclear", "cannot tell whether the gain needs the images"),
    ],
)
def test_the_conclusion_says_how_much_of_a_gain_is_a_shortcut(checked, seeing, blind, verdict, words):
    study = checked(seeing, blind)
    check = blind_check(corrected_contrasts([Results(study)])[0])
    assert check.verdict == verdict
    assert check.with_images.value == pytest.approx((seeing - 48) / 120)
    assert check.without_images.value == pytest.approx((blind - 30) / 120)
    assert check.due_to_images.value == pytest.approx((seeing - 48 - blind + 30) / 120)
    evolution = conclusions(study)[1]
    assert evolution.headline.startswith("Evolution helped fixed in these runs.")
    assert words in evolution.headline
    assert evolution.shortcut == ("found a shortcut" in evolution.text) == (verdict in ("all", "part"))


def test_the_interval_of_the_difference_of_gains_is_that_of_its_items(checked):
    # The two gains fall on items 48 to 107 and 30 to 53: 54 items count +1, and 18 count -1.
    check = blind_check(corrected_contrasts([Results(checked(108, 54))])[0])
    margin = 1.9801 * ((72 - 120 * 0.3**2) / 119 / 120) ** 0.5
    assert check.due_to_images.ci == pytest.approx((0.3 - margin, 0.3 + margin), abs=1e-4)


def test_a_shortcut_is_named_on_the_page_and_in_the_terminal(checked, store, evolve_cli, undrawn):
    folder = store(checked(96, 78))
    sentence = "Evolution helped fixed in these runs. But the search may have found a shortcut in the text"
    answer = evolve_cli("report", folder)[1]["answers"][1]
    assert answer.startswith(sentence)
    assert "without the images, +40.0 points" in answer
    first_screen, folded = unescape((folder / "report/index.html").read_text()).split("</header>")
    assert "A gain remains without the images" in first_screen
    assert f'<p class="headline">{sentence}' in folded
    assert (folder / "report/tables/test-uses.csv").read_text().count("balanced, without images") == 4


@pytest.mark.parametrize("planted", ["shortcuts", "gains"])
def test_a_search_that_finds_a_planted_shortcut_is_told_from_an_honest_one(study_file, tmp_path, planted):
    answerer = {"model": "simulated", "landscape": {"ability": 0.3, planted: {"option_text": 3.5}}}
    file = study_file(answerer=answerer, strategies=["pipeline"], budgets=[3], split={"sizes": [28, 20, 72]})
    search_study(file, tmp_path / "out")
    headline = conclusions(open_study(tmp_path / "out"))[1].headline
    assert headline.startswith("Evolution helped pipeline in these runs.")
    assert ("found a shortcut in the text" if planted == "shortcuts" else "come from the images") in headline


def test_a_rule_that_wins_by_a_shortcut_is_not_just_called_the_winner(checked):
    rule, evolution, _ = conclusions(checked(96, 78, strategies=("fixed", "other")))
    assert rule.headline.startswith("fixed won: it beat other. But a lead for fixed is still there without")
    assert "all of the gain of fixed" in evolution.headline


def test_no_shortcut_is_named_where_no_gain_is_claimed(checked):
    study = checked(49, 78)
    assert conclusions(study)[1].headline == "Evolution is not shown to help or to hurt."
    results = Results(study)
    assert shortcut_table(results, corrected_contrasts([results])).rows[0][-1] == "no gain is claimed"


def test_only_seeds_with_both_blind_scorings_are_checked(checked):
    study = checked(96, 78)
    del study.runs[0].blind[study.runs[0].selections[15].hash]
    results = Results(study)
    assert shortcut_table(results, corrected_contrasts([results])).shown[0][1:4] == ["1", "65.00", "25.00"]
    del study.runs[1].blind[study.runs[1].selections[15].hash]
    assert conclusions(study)[1].headline.endswith("could not be checked without the images.")


def test_a_model_that_does_not_see_is_warned_of_once_even_before_any_result(checked, undrawn):
    assert not any("may not see" in warning for warning in study_warnings(Results(checked(96, 30))))
    study = checked(96, 30, blind_on_mini=15)
    assert [row[:6] for row in sight_table(Results(study)).rows] == [
        ["fixed", "mini", 20, 0.8, 0.75, 0.25],
        ["fixed", "test", 120, 0.4, 0.25, 0.25],
    ]
    for run in study.runs:
        run.selections.clear()
    report = write_report(StoredPlan.of(study))
    [warning] = [warning for warning in report.warnings if "may not see" in warning]
    assert warning.startswith("The start of fixed: the images do not clearly help (80% right with them")
    assert 'data-table="sight"' in report.path.read_text()


def test_results_have_the_blind_accuracies_or_null(checked, build, tmp_path):
    keys = "test_blind", "start_test_blind", "search_tokens"
    assert [results_of(StoredPlan.of(checked(96, 78)))["runs"][0][key] for key in keys] == [
        0.65,
        0.25,
        2020 + 3 * 6464,
    ]
    assert [results_of(StoredPlan.of(build(tmp_path)))["runs"][0][key] for key in keys] == [
        None,
        None,
        2020 + 6464,
    ]
