import csv
import json
import shutil
from pathlib import Path

import pytest

from evolve import compare, write_report
from evolve.errors import InputError

RELEASE = Path(__file__).parent.parent / "stored/0.1.0"
pytestmark = pytest.mark.usefixtures("undrawn")


def table(report, name):
    return list(csv.DictReader((report.path.parent / f"tables/{name}.csv").read_text().splitlines()))


def store_evaluation(path, study, right, part="test", **keys):
    """Writes what `eval` would, for one part of a study's items or for all of them."""
    items = [item for item in study.items.values() if part in (None, item.part)]
    rows = [
        {"id": i.id, "group": i.group, "gold": i.answer, "prediction": i.answer if right(n) else None}
        | {"correct": right(n)}
        for n, i in enumerate(items)
    ]
    record = {"format": "vqa-evolve/eval", "version": 1, "positions": "balanced", "images": {}}
    record |= {"model": {"model": "a-model"}, "block": {"rule": "fixed"}, "items": len(rows)}
    record["accuracy"] = sum(row["correct"] for row in rows) / len(rows)
    path.mkdir()
    (path / "eval.json").write_text(json.dumps(record | keys))
    (path / "predictions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@pytest.mark.parametrize("name", sorted(path.name for path in RELEASE.glob("eval*")))
def test_an_evaluation_of_the_release_is_reported_with_the_figures_that_it_stored(name, tmp_path):
    stored = json.loads((RELEASE / name / "eval.json").read_text())
    report = write_report(RELEASE / name, out=tmp_path)
    [row] = table(report, "main")
    value, low, high = (float(row[f"Accuracy{end}"]) for end in ("", " low", " high"))
    # The interval now also allows for groups that the sample has missed.
    assert value == pytest.approx(stored["accuracy"])
    assert low - 1e-9 <= stored["ci"][0] <= stored["ci"][1] <= high + 1e-9
    assert (report.simulated, list(report.warnings)) == (stored["simulated"], stored["warnings"])
    assert stored["strategy"] in report.path.read_text()


def test_evaluations_and_a_study_are_paired_as_compare_pairs_them(build, store, tmp_path):
    study = build(tmp_path / "study", strategies=("fixed",), budgets=(5,))
    good = store_evaluation(tmp_path / "good", study, lambda n: n % 10 > 0)
    whole = store_evaluation(tmp_path / "whole", study, lambda n: n % 5 == 0, part=None)
    report = write_report([good, store(study), whole])
    rows = {row["Comparison"]: row for row in table(report, "evaluation-comparisons")}
    assert list(rows) == ["good vs trial (fixed)", "trial (fixed) vs whole"]
    for row, sides in zip(
        rows.values(), [(good, study.folder.path), (study.folder.path, whole)], strict=True
    ):
        expected = compare(*sides)
        found = [float(row[key]) for key in ("Difference", "Difference low", "Difference high", "p")]
        assert found == pytest.approx([expected.delta, *expected.ci, expected.p])
        assert float(row["Holm p"]) > float(row["p"])
    assert "good beat trial (fixed)" in report.answers[0]
    assert "good and whole are not paired: their items differ" in report.path.read_text()
    assert report.path == good / "report-combined/index.html"


@pytest.mark.parametrize(
    ("keys", "warning", "paired"),
    [
        ({"model": {"model": "other"}}, "in the model: a has a-model, and b has other.", True),
        ({"positions": "published"}, "in the positions: a has balanced, and b has published.", True),
        ({"data_digest": "2"}, "in their data: the same ids have other text or images.", False),
    ],
)
def test_evaluations_that_differ_get_a_warning(build, tmp_path, keys, warning, paired):
    study = build(tmp_path, budgets=())
    a = store_evaluation(tmp_path / "a", study, lambda n: n % 2 == 0, data_digest="1")
    b = store_evaluation(tmp_path / "b", study, lambda n: n % 2 == 1, **keys)
    report = write_report([a, b])
    assert report.warnings == (f"The results differ {warning}",)
    assert ("None is shown to be better" in report.answers[0]) == paired


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text.replace("true", "false", 1), "accuracy that eval.json records"),
        (lambda text: text.partition("\n")[2], "the items and the accuracy"),
        (lambda text: text.replace('"gold"', '"g"'), "line 1 is not a row"),
        (lambda text: "", "the items and the accuracy"),
    ],
)
def test_predictions_that_do_not_match_their_record_are_refused(tmp_path, edit, message):
    file = shutil.copytree(RELEASE / "eval-winner", tmp_path / "eval") / "predictions.jsonl"
    file.write_text(edit(file.read_text()))
    with pytest.raises(InputError, match=message):
        write_report(file.parent)


def test_what_an_evaluation_lacks_is_refused(tmp_path):
    with pytest.raises(InputError, match="an evaluation has none"):
        write_report(RELEASE / "eval", out=tmp_path, budget=5)
    with pytest.raises(InputError, match="Use one of: answer, group"):
        write_report(RELEASE / "eval", out=tmp_path, by="modality")
    with pytest.raises(InputError, match="no finished evaluation"):
        write_report(RELEASE / "audit", out=tmp_path)
    assert len(table(write_report(RELEASE / "eval-winner", out=tmp_path, by="Group"), "by-group")) == 3
