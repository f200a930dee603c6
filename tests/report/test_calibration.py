"""Calibration and accuracy against coverage, against figures worked out by hand."""

import csv
import json

import numpy as np
import pytest

from evolve import InputError, compare, evaluate, predict, write_report
from evolve.models.simulated.items import write_items
from evolve.records.folder import open_study
from evolve.report.calibration import ForecastSeries, calibration_parts, study_calibration
from evolve.report.results import Results
from evolve.stats.calibration import CoveragePoint, calibration_error, coverage_curve
from evolve.stats.scores import ScoreTable
from evolve.study.run import search_study

FORECASTS = [(1.0, True), (0.9, False), (0.6, True), (0.6, False), (0.3, False)]
UNKNOWN = [(None, True)] * 5


def scores_of(forecasts):
    confidence, credit = np.array(forecasts, dtype=float).T[:, np.newaxis]
    ids = [str(n) for n in range(len(forecasts))]
    return ScoreTable(ids, ids, ["A"] * len(ids), credit, np.where(credit, "A", "B"), confidence)


def test_the_calibration_error_weighs_each_bin_by_its_items():
    assert calibration_error(scores_of(FORECASTS + UNKNOWN)) == pytest.approx((2 * 0.45 + 2 * 0.1 + 0.3) / 5)
    assert calibration_error(scores_of(UNKNOWN)) is None


def test_equal_probabilities_are_covered_together_and_items_without_one_never_are():
    assert coverage_curve(scores_of(FORECASTS + UNKNOWN)) == [
        CoveragePoint(1.0, 0.1, 1),
        CoveragePoint(0.9, 0.2, 0.5),
        CoveragePoint(0.6, 0.4, 0.5),
        CoveragePoint(0.3, 0.5, 0.4),
    ]


def test_a_model_without_probabilities_gets_no_section():
    assert calibration_parts([ForecastSeries("fixed", scores_of(UNKNOWN))], "", False) == ([], [])


def table_of(report, name):
    return list(csv.DictReader((report.path.parent / f"tables/{name}.csv").read_text().splitlines()))


def test_the_report_on_partly_labelled_predictions_shows_what_the_threshold_did(tmp_path):
    data = write_items(tmp_path / "data", 40)
    rows = [json.loads(line) for line in data.read_text().splitlines()]
    data.write_text(
        "".join(json.dumps(r | {"answer": ""} if n < 8 else r) + "\n" for n, r in enumerate(rows))
    )
    result = predict("fixed", data, tmp_path / "out", "simulated", threshold=0.7)
    report = write_report(tmp_path / "out")
    [main], [calibration] = table_of(report, "main"), table_of(report, "calibration")
    assert (main["Items"], float(main["Accuracy"])) == ("32", pytest.approx(result.accuracy))
    assert float(calibration["Calibration error"]) == pytest.approx(result.calibration_error)
    written = [json.loads(line) for line in result.predictions.read_text().splitlines()][8:]
    [at] = (row for row in table_of(report, "coverage") if row["Threshold"] == "0.7")
    assert 0 < float(at["Coverage"]) == sum(not row["abstained"] for row in written) / 32 < 1
    assert float(at["Accuracy"]) == pytest.approx(result.answered_accuracy)
    assert any("32 of 40 items" in warning for warning in report.warnings)
    assert 'data-figure="calibration"' in report.path.read_text()


def test_predictions_are_reported_and_compared_only_with_gold(tmp_path):
    data = write_items(tmp_path / "data", 8)
    predict("fixed", data, tmp_path / "a", "simulated")
    evaluate("fixed", data, tmp_path / "b", "simulated")
    assert compare(tmp_path / "a", tmp_path / "b").delta == 0
    predict("fixed", {"path": str(data), "columns": {"answer": "none"}}, tmp_path / "c", "simulated")
    with pytest.raises(InputError, match="without gold answers"):
        write_report(tmp_path / "c")


def test_a_studys_figures_are_those_of_its_selections_on_the_test_part(study_file, tmp_path):
    search_study(study_file(seeds=[0, 1], budgets=[3]), tmp_path / "out")
    study = Results(open_study(tmp_path / "out"))
    (calibration, coverage), _ = study_calibration({"": study})
    tested = [o for result in study.all for o in result.scoring("test").outcomes]
    confident = [o.correct for o in tested if o.confidence >= 0.5]
    assert calibration.rows[0][2] == pytest.approx(sum(o.confidence for o in tested) / len(tested))
    _, threshold, share, accuracy = coverage.rows[1]
    assert (threshold, share) == (0.5, len(confident) / len(tested))
    assert accuracy.value == pytest.approx(sum(confident) / len(confident))
