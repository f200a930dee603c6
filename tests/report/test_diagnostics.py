from dataclasses import replace
from functools import partial

import pytest

from evolve.records.folder import TestUse
from evolve.report.diagnostics import study_warnings
from evolve.report.results import Results


@pytest.fixture
def build(build):
    return partial(build, seeds=(0, 1, 2))


def changed(study, change):
    for run in study.runs:
        for key, scoring in run.scorings.items():
            outcomes = tuple(replace(o, **change(index)) for index, o in enumerate(scoring.outcomes))
            run.scorings[key] = replace(scoring, outcomes=outcomes)
    return study


def only_warning(study):
    (found,) = study_warnings(Results(study))
    return found


def test_a_healthy_study_has_no_warnings(build, tmp_path):
    assert study_warnings(Results(build(tmp_path))) == []


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda index: {"prediction": "C"}, "100% of the answers are the same letter, C"),
        (lambda index: {"shown": "AA"}, "100% of the answers are the same letter, A"),
        (lambda index: {"prediction": None} if index < 12 else {}, "read for 36 of 360 items (10%)"),
        (lambda index: {"mass": 0.2}, "only 20% of its probability"),
    ],
)
def test_odd_answers_are_warned_of(build, tmp_path, change, expected):
    assert expected in only_warning(changed(build(tmp_path, strategies=("fixed",)), change))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"budgets": (5,)}, "budget is too small"),
        ({"budgets": (0,)}, "budget is too small"),
        ({"per_group": 50}, "few effective groups, 2.7 of 3 groups"),
        ({"reached": {("fixed", seed): () for seed in range(3)}}, "Missing: fixed/seed-0 at budget 5, 15"),
    ],
)
def test_a_small_or_unfinished_study_is_warned_of(build, tmp_path, options, expected):
    assert expected in only_warning(build(tmp_path, **options))


@pytest.mark.parametrize(
    ("skewed", "positional", "positions", "warned"),
    [
        (True, True, "published", True),
        (False, True, "published", False),
        (True, False, "published", False),
        (True, True, "balanced", False),
    ],
)
def test_only_skewed_gold_meeting_a_positional_tie_break_is_warned_of(
    build, tmp_path, skewed, positional, positions, warned
):
    def skew(item):
        return replace(item, answer="A") if skewed and item.answer == "B" else item

    def ties(index):
        return {"tied": "AC", "prediction": "A" if positional or index % 2 else "C"} if index < 30 else {}

    study = changed(build(tmp_path, strategies=("vote",), edit=skew, positions=positions), ties)
    expected = "decided up to 25% of the test items, and 50% of the gold answers are A"
    assert [expected in warning for warning in study_warnings(Results(study))] == [True] * warned


def test_scoring_the_test_part_outside_the_study_is_warned_of(build, tmp_path):
    study = build(tmp_path)
    study.folder.note_test_use(
        TestUse("2026-02-01T00:00:00+00:00", "eval", "m", "abc", "published", 120, 0.5)
    )
    assert "also scored 1 time outside" in only_warning(study)
