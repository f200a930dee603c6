"""Reports on a finding that one item in nine has. Each test chooses who gets which item right."""

import csv
from dataclasses import replace
from random import Random

import pytest
from sklearn import metrics

from evolve.records.folder import TestUse
from evolve.records.primary import Declaration, DeclaredSide, write_declarations
from evolve.report.write import write_report

pytestmark = pytest.mark.usefixtures("undrawn")
ONE_RUN = {"strategies": ("fixed",), "seeds": (0,), "budgets": (5,), "tests": 180, "per_group": 1}


def finding(item):
    """One item in nine is Present. The options' order varies, so the letters say nothing."""
    index = int(item.id[-4:])
    options = ("Present", "Absent", "absent.", "ABSENT")
    present = index % 9 == 0
    gold = "ABCD".index(item.answer)
    others = ["Absent"] * 3 if present else ["Present"] * 3
    return replace(item, options=(*others[:gold], options[0 if present else 1 + index % 3], *others[gold:]))


def timid(strategy, seed, generation, part, positions, index):
    """The start finds 13 of 20 positives and clears 69% of the others. The winner finds 2, and clears 97%."""
    if index % 9 == 0:
        return index // 9 < (2 if generation else 13)
    return index % 40 != 1 if generation else index % 16 > 4


def objective(name):
    return {"objective": {"name": name, "classes": ["absent", "present"], "reason": "it was asked for"}}


def table(folder, name):
    return list(csv.DictReader((folder / "report/tables" / f"{name}.csv").read_text().splitlines()))


def test_a_winner_below_a_constant_answer_is_no_gain_however_far_it_leads_its_start(build, store, tmp_path):
    report = write_report(store(build(tmp_path, timid, edit=finding, **ONE_RUN)))
    assert "helped" not in report.answers[1]
    assert "Holm p < 0.001, but it is not shown to beat a constant answer" in report.answers[1]
    assert table(tmp_path, "comparisons")[0]["Verdict"] == "not above constant"
    assert float(table(tmp_path, "constant")[0]["Constant on test"]) == pytest.approx(160 / 180)


@pytest.mark.parametrize("name", ["balanced_accuracy", "macro_f1"])
def test_the_report_has_scikit_learns_scores_and_each_classs_figures(build, store, tmp_path, name):
    report = write_report(store(build(tmp_path, timid, edit=finding, settings=objective(name), **ONE_RUN)))
    gold = [index % 9 == 0 for index in range(180)]
    start, winner = ([g == timid(0, 0, n, 0, 0, i) for i, g in enumerate(gold)] for n in (0, 1))
    score = metrics.recall_score if name == "balanced_accuracy" else metrics.f1_score
    [main], [_, present] = table(tmp_path, "main"), table(tmp_path, "classes")
    for column, said in ("Start on test", start), ("Test", winner):
        assert float(main[column]) == pytest.approx(score(gold, said, average="macro"))
    assert float(main["Test accuracy"]) == pytest.approx(metrics.accuracy_score(gold, winner))
    assert (float(present["Start recall"]), float(present["Winner recall"])) == (13 / 20, 2 / 20)
    assert float(present["Winner precision"]) == pytest.approx(metrics.precision_score(gold, winner))
    counts = [[int(row[f"Said {c}"]) for c in ("absent", "present")] for row in table(tmp_path, "confusion")]
    assert counts[2:] == metrics.confusion_matrix(gold, winner).tolist()
    by_modality = {row["modality"]: float(row["fixed"]) for row in table(tmp_path, "by-modality")}
    assert by_modality["CT"] == pytest.approx(score(gold[:45], winner[:45], average="macro"))
    label = name.replace("_", " ").replace("f1", "F1")
    assert f"points of {label}" in report.answers[1] and "helped" not in report.answers[1]
    methods = " ".join((tmp_path / "report/paper/methods.tex").read_text().split())
    assert f"The objective was {label}" in methods and f"Differences in {label} were paired" in methods


def test_studies_with_different_objectives_are_not_paired(build, store, tmp_path):
    names = "accuracy", "balanced_accuracy"
    folders = [
        store(build(tmp_path / n, timid, edit=finding, settings=objective(n), **ONE_RUN)) for n in names
    ]
    report = write_report(folders)
    assert "one is judged by accuracy and the other by balanced accuracy" in report.answers[0]
    assert "evolution helped" not in report.headline


def test_leads_below_a_constant_answer_make_no_mean_gain(build, store, tmp_path):
    folders = [store(build(tmp_path / name, timid, edit=finding, **ONE_RUN)) for name in "ab"]
    assert "rests on strategies that are not shown to beat a constant" in write_report(folders).headline


def test_with_a_primary_comparison_at_most_one_page_in_twenty_has_a_false_claim(build, store, tmp_path):
    """If the primary comparison shows nothing, it has used the page's 5%, and nothing else is claimed."""

    def right(strategy, seed, generation, part, positions, index):
        return Random(f"{strategy}{generation}{index}").random() < (
            0.9 if generation and strategy == "b" else 0.5
        )

    folder = store(build(tmp_path, right, **ONE_RUN | {"strategies": ("a", "b")}))
    verdicts = {}
    for name in "ab":
        sides = DeclaredSide(name, 5), DeclaredSide(name, 0)
        write_declarations(folder, (Declaration("2026-01-01", sides, (0,), late=False),))
        write_report(folder)
        verdicts[name] = [row["Verdict"] for row in table(folder, "comparisons")]
    assert verdicts == {"a": ["unresolved"] * 3, "b": ["gain", "gain", "unresolved"]}


def test_a_gain_is_claimed_only_for_the_runs_that_were_made(build, store, tmp_path):
    def right(strategy, seed, generation, part, positions, index):
        return index % 10 < (9 if generation else 5)

    report = write_report(store(build(tmp_path, right, **ONE_RUN)))
    assert report.answers[1].startswith("Evolution helped fixed in these runs.")
    assert "not for other searches" in " ".join((tmp_path / "report/paper/methods.tex").read_text().split())


@pytest.mark.parametrize(("model", "counted"), [("simulated", False), ("a-model", True)])
def test_a_smoke_test_on_the_simulator_is_no_use_of_the_test_part(build, store, tmp_path, model, counted):
    study = build(tmp_path, **ONE_RUN)
    store(study)
    study.folder.note_test_use(TestUse("2026-01-02", "evolve eval", model, "abc", "published", 180, 0.5))
    write_report(tmp_path)
    methods = " ".join((tmp_path / "report/paper/methods.tex").read_text().split())
    assert ("outside these runs" in methods) == counted
