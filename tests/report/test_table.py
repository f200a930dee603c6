import subprocess
import sys
from dataclasses import replace

import pytest

from evolve.errors import InputError
from evolve.records.folder import TestUse
from evolve.records.plan import StoredPlan
from evolve.report import budgets, details
from evolve.report.breakdowns import check_columns, study_breakdowns
from evolve.report.curve import CurvePoint
from evolve.report.results import Results
from evolve.report.sides import budget_sides
from evolve.report.summary import summary_text
from evolve.report.table import main_table


def rows(table):
    return [dict(zip([column.title for column in table.columns], row, strict=True)) for row in table.shown]


def test_the_papers_counts_give_its_means_and_sds(build, tmp_path):
    # Test items right of 855 in each of five runs: Li, Hao and Liu, arXiv:2607.27564.
    counts = {
        "fixed": [448, 456, 453, 448, 449],
        "order_vote": [498, 488, 491, 502, 496],
        "order_rerank": [478, 477, 478, 471, 481],
    }
    study = build(
        tmp_path,
        lambda strategy, seed, generation, part, positions, index: index < counts[strategy][seed],
        strategies=tuple(counts),
        seeds=(0, 1, 2, 3, 4),
        budgets=(5,),
        tests=855,
    )
    published = ["52.73 ± 0.42", "57.89 ± 0.65", "55.79 ± 0.43"]
    assert [row["Test"] for row in rows(main_table(Results(study)))] == published
    assert all(figure in summary_text(StoredPlan.of(study)) for figure in published)


def test_the_main_table_counts_only_what_lies_within_each_budget(build, tmp_path):
    first, second = rows(main_table(Results(build(tmp_path, strategies=("fixed",)))))
    assert (first["Invalid"], first["Search calls"]) == ("1.0", "84")
    assert (second["Invalid"], second["Search calls"]) == ("3.0", "212")
    costs = [first[title] for title in ("Test calls", "Test tokens", "Test seconds", "Cached")]
    assert costs == ["120", "12,120", "12.0", "25.00"]


def test_one_seed_has_no_sd(build, tmp_path):
    assert "±" not in summary_text(StoredPlan.of(build(tmp_path, seeds=(3,))))


def test_the_summary_says_what_is_simulated_and_what_is_missing(build, tmp_path):
    text = summary_text(StoredPlan.of(build(tmp_path, simulated=True, reached={("fixed", 1): (5,)})))
    assert text.startswith("SIMULATED")
    assert text.endswith("Not finished: fixed/seed-1 at budget 15.")


def test_the_summary_loads_no_plotting_library():
    code = "import sys, evolve.report.table; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_budgets_cost_includes_the_proposer(build, tmp_path):
    study = Results(build(tmp_path, budgets=(5, 12)))
    _, side = budget_sides(study, "fixed")
    assert (side.budget, side.generations) == (12, 15)
    assert CurvePoint(side).tokens == 2020 + 3 * (6464 + 1000)
    row = rows(budgets.cost_table(study))[1]
    assert (row["Answerer cached"], row["Proposer cached"], row["Proposer tokens"]) == (
        "25.00",
        "n/a",
        "3,000",
    )


def test_gaps_and_gains_follow_the_selected_strategy_through_the_stages(build, tmp_path):
    right_of = {"pool": {0: 10, 13: 18}, "holdout": {0: 20, 13: 28}, "test": {0: 60, 3: 63, 13: 66}}
    study = Results(build(tmp_path, lambda s, _, g, part, p, index: index < right_of[part].get(g, 0)))
    assert [cell.mean for cell in budgets.gap_table(study).rows[1][3:]] == pytest.approx(
        [0.9, 0.7, 0.55, -0.2, -0.15]
    )
    search, holdout, test = budgets.gain_table(study).rows[1][3:]
    assert [search.mean, holdout.value, test.value] == pytest.approx([0.4, 0.2, 0.05])
    first, second = (row[-1] for row in budgets.budget_table(study).rows[:2])
    assert first is None
    assert second.value == pytest.approx(3 / 120)


def test_breakdowns_split_the_test_items_by_a_column(build, tmp_path):
    study = Results(build(tmp_path, lambda *given: given[-1] < 45))
    count, modality = study_breakdowns(study, ["Modality"])
    assert [(row[0], row[1], row[3].value) for row in modality.rows] == [("CT", 30, 1), ("MRI", 90, 15 / 90)]
    assert [(row[0], row[3].value) for row in count.rows] == [("1", 23 / 60), ("2", 22 / 60)]


def test_an_unknown_column_is_refused_with_the_known_ones(build, tmp_path):
    with pytest.raises(InputError, match=r"'organ'.*modality, image count, answer, group"):
        check_columns([Results(build(tmp_path))], ["organ"])


def test_every_use_of_the_test_part_is_listed(build, tmp_path):
    study = build(tmp_path, strategies=("fixed",), seeds=(0,), budgets=(5,))
    study.folder.note_test_use(
        TestUse("2026-02-01T00:00:00+00:00", "eval", "m", "abc", "published", 120, 0.5)
    )
    table = details.scorings_table(Results(study))
    assert [row["By"] for row in rows(table)] == ["fixed/seed-0"] * 4 + ["eval"]
    assert "5 times" in table.note


def test_no_reply_is_called_clear_where_a_view_gave_no_letter(build, tmp_path):
    study, claim = build(tmp_path), "No reply in the search or in these test scorings was unclear"
    assert claim in main_table(Results(study)).note
    run = study.runs[0]
    scoring = run.scorings[run.selections[15].hash, "test", "balanced"]
    first, *others = scoring.outcomes
    run.add(replace(scoring, outcomes=(replace(first, votes="A-"), *others)))
    assert claim not in main_table(Results(study)).note
