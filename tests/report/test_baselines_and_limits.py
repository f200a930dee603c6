"""What reads a study that has baselines, or whose runs a limit has stopped. The studies are built by hand."""

import csv
import json
from dataclasses import replace

import pytest

from evolve import compare, export_outcomes
from evolve.records.events import Limit
from evolve.records.folder import open_study
from evolve.records.plan import StoredPlan
from evolve.report.combined.headline import pool_gains
from evolve.report.contrasts import contrasts_between
from evolve.report.curve import budget_curve
from evolve.report.folds import FoldResults
from evolve.report.paper.methods import study_methods
from evolve.report.results import Results
from evolve.report.sides import all_sides
from evolve.report.write import write_report
from evolve.study.status import study_status

LIMIT = Limit("tokens", 3000)
SETTINGS = {"models": {}, "prices": {}, "search": {}, "minis": {}}
# How many of 120 test items each is right on. The last baseline is always right on the holdout.
RIGHT = {"start": 40, "selected": 90, "weak": 40, "close": 88}


def right(strategy, seed, generation, part, positions, index):
    if part != "test":
        return strategy == "close" or index % 2
    return index < RIGHT.get(strategy, RIGHT["selected" if generation else "start"])


@pytest.fixture
def with_baselines(build):
    def make(path, **keys):
        names, settings = ("searched", "weak", "close"), SETTINGS | {"baselines": ["weak", "close"]}
        reached = {(name, seed): (0,) for name in names[1:] for seed in (0, 1)} | keys.pop("reached", {})
        study = build(path, right, strategies=names, settings=settings, reached=reached, **keys)
        for run in study.runs[2:]:
            start = run.selections.pop(0)
            run.selections |= {budget: replace(start, budget=budget) for budget in study.record.budgets}
        return study

    return make


@pytest.fixture
def limited(build):
    def make(path, reached=((5, 10), (5, 15)), limit=LIMIT):
        settings = SETTINGS | {"limit": {limit.unit: limit.amount}}
        stops = {("fixed", seed): budgets for seed, budgets in enumerate(reached)}
        study = build(path, strategies=("fixed",), budgets=(5, 20, 40), reached=stops, settings=settings)
        for run, budgets in zip(study.runs, reached, strict=True):
            run.add(replace(run.selections[budgets[-1]], limited=LIMIT))
        return study

    return make


def column(report, table, *titles):
    rows = csv.DictReader((report.path.parent / f"tables/{table}.csv").read_text().splitlines())
    return [" ".join(row[title] for title in titles) for row in rows]


def test_baselines_are_compared_with_the_search_and_are_no_searches(with_baselines, tmp_path, undrawn):
    report = write_report(StoredPlan.of(with_baselines(tmp_path)))
    assert report.answers[0].startswith(
        "searched beat weak. It is not shown to differ from close. searched vs close (baseline), +1.7 points"
    )
    assert report.answers[1].startswith(
        "Evolution helped searched in these runs. searched: selected vs start"
    )
    assert column(report, "comparisons", "Comparison") == [
        "searched vs weak (baseline)",
        "searched vs close (baseline)",
        "searched: selected vs start",
        "searched: budget 15 vs 5",
    ]
    assert column(report, "main", "Strategy", "Budget") == ["searched 5", "searched 15", "weak 0", "close 0"]
    for table in ("budgets", "costs", "gains", "gaps", "position-gains", "runs"):
        assert set(column(report, table, "Strategy")) == {"searched"}
    assert not any("weak" in warning for warning in report.warnings)
    assert "searched/seed-0" in (report.path.parent / "winner.yaml").read_text()
    page = report.path.read_text()
    assert "From the starting strategy searched (rule fixed) we" in page
    assert "As baselines, we scored weak and close" in page


def test_a_study_in_which_only_baselines_have_finished_says_so(with_baselines, tmp_path, undrawn):
    study = with_baselines(tmp_path, reached={("searched", 0): (), ("searched", 1): ()})
    report = write_report(StoredPlan.of(study))
    assert report.answers[0] == "Only baselines have results so far."
    assert "Missing: searched/seed-0" in report.warnings[0]


def test_baselines_stay_out_of_the_mean_gain_and_of_comparisons_between_studies(with_baselines, tmp_path):
    studies = [Results(with_baselines(tmp_path / name, name=name)) for name in "ab"]
    assert pool_gains(studies).contrast.estimate.value == pytest.approx(50 / 120)
    assert [c.a.strategy for c in contrasts_between(*studies)] == ["searched"]


def test_compare_export_and_status_tell_a_baseline_from_a_search(with_baselines, store, tmp_path):
    folder = store(with_baselines(tmp_path / "study"))
    assert compare(folder, folder).a == 90 / 120
    lines = export_outcomes(folder, tmp_path / "rows.jsonl").path.read_text().splitlines()
    assert {row["budget"] for row in map(json.loads, lines) if row["strategy"] == "weak"} == {0}
    status = study_status(folder)
    assert (status.done, [run.waves for run in status.runs]) == (True, [3, 3, 0, 0, 0, 0])
    assert "weak/seed-0      done     baseline\n" in str(status)


def test_a_run_at_its_limit_is_finished_and_its_last_row_is_the_budget_that_it_reached(
    limited, store, tmp_path, undrawn
):
    folder = store(limited(tmp_path))
    report = write_report(folder)
    assert column(report, "main", "Budget", "Seeds") == ["5 2", "15 2"]
    assert column(report, "runs", "Seed", "Budget") == ["0 5", "0 10", "1 5", "1 15"]
    assert "fixed: budget 15 vs 5" in column(report, "comparisons", "Comparison")
    assert report.warnings[0].startswith(
        "The limit of 3,000 tokens stopped 2 runs after 10 to 15 generations"
    )
    methods = study_methods(Results(open_study(folder)), None, 1)
    assert "limited to 3,000 tokens, which stopped 2 runs early" in methods
    assert "also made and tested at budget 5." in methods
    assert "as selected at budget 15" in repr(compared := compare(folder, folder))
    assert compared.seeds == 2
    assert export_outcomes(folder, tmp_path / "rows.jsonl").warnings == ()
    status = study_status(folder)
    assert status.done
    assert "wave 2/8, at the limit" in str(status)


def test_a_run_is_unfinished_again_once_its_limit_is_raised(limited, tmp_path):
    results = Results(limited(tmp_path, limit=Limit("tokens", 9000)))
    assert (results.budget, results.limited, len(results.missing)) == (5, [], 2)


def test_folds_that_a_limit_stopped_at_different_budgets_are_pooled(limited, tmp_path):
    folds = [limited(tmp_path, reached) for reached in (((5, 10), (5, 10)), ((5, 15), (5, 15)))]
    swapped = {"pool": "test", "holdout": "test", "test": "pool"}
    items = {id_: replace(item, part=swapped[item.part]) for id_, item in folds[1].items.items()}
    results = FoldResults([folds[0], replace(folds[1], items=items)], "folds")
    assert [(side.budget, len(side.results)) for side in all_sides(results)] == [(5, 2), (15, 2)]
    assert (results.missing, results.limited) == ([], [10, 10, 15, 15])
    assert [point.side.generations for point in budget_curve(results, "fixed")] == [0, 5, 15]


def test_a_selection_that_the_limit_cut_short_is_not_reported_as_finding_nothing(limited, tmp_path, undrawn):
    study = limited(tmp_path)
    study.runs[0].add(replace(study.runs[0].selections[10], wanted=Limit("tokens", 4500)))
    report = write_report(StoredPlan.of(study))
    assert any(line.endswith("A limit of about 4,500 tokens would do that.") for line in report.summary)
