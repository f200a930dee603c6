import json
import shutil
from dataclasses import replace

import pytest
from sklearn import metrics

from evolve import audit, compare, evaluate, export_outcomes, predict, run_study, write_report
from evolve.data.reader import read_items
from evolve.errors import InputError
from evolve.models.simulated.items import write_items
from evolve.models.simulated.model import Simulator
from evolve.models.simulated.server import SimServer

SKILLED = {"model": "simulated", "landscape": {"ability": 1.6, "option_bias": {"Present": 0.7}}}
TIMID = {"model": "simulated", "landscape": {"ability": 1.2, "option_bias": {"Absent": 4}}}


@pytest.fixture
def data(tmp_path):
    return write_items(tmp_path / "data", 180, classes=("Present", "Absent"), skew=(1, 8), group_size=1)


def rows(folder):
    return [json.loads(line) for line in (folder / "predictions.jsonl").read_text().splitlines()]


def test_eval_predict_and_audit_judge_skewed_classes_by_balanced_accuracy(data, tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    result = evaluate("fixed", data, tmp_path / "eval", TIMID)
    gold, said = zip(*((row["gold"], row["prediction"]) for row in rows(tmp_path / "eval")), strict=True)
    assert result.score == pytest.approx(metrics.balanced_accuracy_score(gold, said))
    assert (result.accuracy > 0.85, result.constant_score, result.above_constant) == (True, 0.5, False)
    assert str(result).startswith(f"[simulated] Balanced accuracy {result.score:.1%}")
    [answer] = write_report(tmp_path / "eval").answers
    assert f"{result.score:.1%} in balanced accuracy" in answer and "not shown to beat a constant" in answer
    assert (tmp_path / "eval/report/figures/roc.png").exists()
    assert predict("fixed", data, tmp_path / "predict", TIMID).score == pytest.approx(result.score)
    assert audit("fixed", data, tmp_path / "audit", TIMID).effects["over_constant"].sign == 0


def test_compare_uses_the_objective_and_calls_no_constant_answer_better(data, tmp_path, evolve_cli):
    evaluate("fixed", data, timid := tmp_path / "timid", TIMID)
    area = evaluate("fixed", data, skilled := tmp_path / "skilled", SKILLED, objective="auc").score
    own = rows(skilled)
    truth = metrics.roc_auc_score([r["gold"] == "A" for r in own], [r["probabilities"]["A"] for r in own])
    assert area == pytest.approx(truth)
    assert evolve_cli("compare", timid, skilled, "--objective", "auc")[1]["b"] == pytest.approx(truth)
    assert "B is better" in str(by_default := compare(timid, skilled))
    assert by_default.objective == "balanced_accuracy"
    by_accuracy = str(compare(timid, skilled, objective="accuracy"))
    assert "A scores higher, but is not shown to beat a constant answer" in by_accuracy


def test_compare_finds_the_classes_of_other_tools_files_by_their_text(tmp_path):
    gold = ["yes" if index % 9 == 0 else "no" for index in range(90)]
    said = {"a": ["Yes." if index % 3 == 0 else "No" for index in range(90)], "b": ["no"] * 89 + [""]}
    for name, answers in said.items():
        lines = [f"{index},{g},{a}" for index, (g, a) in enumerate(zip(gold, answers, strict=True))]
        (tmp_path / f"{name}.csv").write_text("\n".join(["id,gold,prediction", *lines]))
    a, b = tmp_path / "a.csv", tmp_path / "b.csv"
    assert (compare(a, b).a, compare(a, b).b) == pytest.approx(((1 + 0.75) / 2, 79 / 160))
    plain = [answer.lower().strip(".") for answer in said["a"]]
    assert compare(a, b, objective="macro_f1").a == pytest.approx(
        metrics.f1_score(gold, plain, average="macro")
    )
    with pytest.raises(InputError, match="auc needs each option's probability"):
        compare(a, b, objective="auc")
    a.write_text(
        a.read_text().replace(",yes,", ",A,").replace(",no,", ",B,").replace("Yes.", "A").replace("No", "B")
    )
    assert compare(a, a).objective == "accuracy"
    with pytest.raises(InputError, match="text of its gold option"):
        compare(a, a, objective="balanced_accuracy")


def test_auc_without_probabilities_is_refused_after_a_few_calls(data, tmp_path, evolve_cli):
    with SimServer(Simulator(read_items(data)).answer, logprobs=False).in_thread() as server:
        model = {"model": server.model, "url": server.url}
        with pytest.raises(InputError, match="fixed gave none with this model"):
            evaluate("fixed", data, tmp_path / "eval", model, objective="auc")
        (tmp_path / "study.yaml").write_text(
            json.dumps({"data": str(data), "answerer": model, "objective": "auc"})
        )
        for flags in ["--dry-run"], []:
            status, _, message = evolve_cli("run", tmp_path / "study.yaml", "--out", tmp_path / "out", *flags)
            assert status == 2 and "auc needs each option's probability" in message
    assert max(len(log.read_text().splitlines()) for log in tmp_path.rglob("calls.jsonl")) < 12


def test_a_lead_on_items_that_the_search_met_is_not_claimed(data, tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    evaluate("fixed", data, timid := tmp_path / "timid", TIMID)
    evaluate("fixed", data, skilled := tmp_path / "skilled", SKILLED)
    assert "skilled beat timid" in write_report([timid, skilled]).answers[0]
    met = [json.dumps(row | {"searched": "item"}) for row in rows(skilled)]
    (skilled / "predictions.jsonl").write_text("\n".join(met))
    assert "B scores higher, but on items that its search had met" in str(compare(timid, skilled))
    assert "but the leader's search had met some of these items" in write_report([timid, skilled]).answers[0]


@pytest.mark.parametrize("objective", ["auc", "accuracy", None])
def test_a_copied_winner_is_judged_as_in_its_studys_folder(data, tmp_path, monkeypatch, objective):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    keys = {"data": str(data), "answerer": SKILLED, "strategies": ["fixed"], "seeds": [0], "budgets": [0]}
    run_study(keys | {"objective": objective}, tmp_path / "study")
    copy = shutil.copy(winner := tmp_path / "study/report/winner.yaml", tmp_path / "copy.yaml")
    at_home = evaluate(winner, data, tmp_path / "home", SKILLED)
    assert at_home.objective == (objective or "balanced_accuracy")
    for command in evaluate, predict:
        away = command(copy, data, tmp_path / command.__name__, SKILLED)
        assert (away.objective, away.score) == (at_home.objective, at_home.score)

    rows = export_outcomes(tmp_path / "study", tmp_path / "rows.jsonl").path.read_text().splitlines()
    tested = [row for row in rows if '"part":"test","positions":"published"' in row]
    (file := tmp_path / "tested.jsonl").write_text("\n".join(tested))
    assert (compare(file, file).objective, compare(file, file).a) == (at_home.objective, at_home.score)

    evaluate(winner, data, tmp_path / "kept", SKILLED, keep_searched=True)
    kept = export_outcomes(tmp_path / "kept", tmp_path / "kept.csv").path
    assert compare(kept, kept).searched == compare(tmp_path / "kept", tmp_path / "kept").searched > (0, 0)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
@pytest.mark.parametrize("objective", ["auc", "accuracy", None])
def test_exports_compare_as_their_folders_do(data, tmp_path, objective, suffix):
    folders = tmp_path / "timid", tmp_path / "skilled"
    for folder, model in zip(folders, (TIMID, SKILLED), strict=True):
        evaluate("fixed", data, folder, model, objective=objective, positions="balanced")
    expected = compare(*folders)
    found = compare(*(export_outcomes(folder, folder.with_suffix(suffix)).path for folder in folders))
    assert found.objective == (objective or "balanced_accuracy")
    assert replace(found, warnings=()) == replace(expected, warnings=())
