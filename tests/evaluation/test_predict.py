"""`predict`: the answers of `eval` without gold, their probabilities, and abstaining."""

import json
from math import log

import pytest

from evolve import InputError, RunError, evaluate, predict, read_items
from evolve.models.simulated.items import write_items
from evolve.models.simulated.model import Simulator
from evolve.models.simulated.server import SimServer
from evolve.models.types import Reply
from evolve.rules.registry import RULES, complete_block


def rows_of(result):
    return [json.loads(line) for line in result.predictions.read_text().splitlines()]


def rewritten(data, name, change):
    rows = [change(json.loads(line)) for line in data.read_text().splitlines()]
    data.with_name(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return data.with_name(name)


def without_answer(row):
    return {key: value for key, value in row.items() if key != "answer"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_items(tmp_path_factory.mktemp("data"), 16, images=2)


@pytest.fixture(scope="module")
def unlabelled(data):
    return rewritten(data, "new.jsonl", without_answer)


@pytest.fixture(scope="module")
def served(data):
    """A model that does well on the items, whether or not the client has their answers."""
    with SimServer(Simulator(read_items(data)).answer).in_thread() as server:
        yield {"model": "simulated", "url": server.url}


TWO_MODELS = {
    "rule": "pipeline",
    "readings": [{"score": "letters"}, {"score": "option_text", "model": "large"}],
    "combine": "mean",
}


@pytest.mark.parametrize("strategy", [*RULES, TWO_MODELS], ids=[*RULES, "two models"])
def test_it_agrees_with_eval_without_seeing_gold(strategy, data, unlabelled, served, tmp_path):
    block = strategy if isinstance(strategy, str) else complete_block(strategy, "test")
    models = {"large": served | {"revision": "other"}}
    scored = evaluate(block, data, tmp_path / "eval", served, models=models)
    labelled = predict(block, unlabelled, tmp_path / "predict", served, models=models)
    shared = ("id", "group", "prediction", "probabilities", "simulated")
    assert rows_of(labelled) == [{key: row[key] for key in shared} for row in rows_of(scored)]
    assert (labelled.items, labelled.calls, labelled.unanswered) == (16, scored.calls, 0)
    assert (labelled.with_gold, labelled.accuracy, labelled.calibration_error) == (0, None, None)
    assert scored.accuracy > 0.4
    for row in rows_of(labelled):
        assert list(row["probabilities"]) == list("ABCD")
        assert sum(row["probabilities"].values()) == pytest.approx(1, abs=1e-12)


@pytest.fixture
def scripted(monkeypatch):
    """Makes the simulator give each option the raw probability that is its text, or reply in text alone."""

    def answer(self, call):
        lines = call.messages[-1].parts[-1].splitlines()
        shown = [float(line[3:]) for line in lines if line[1:3] == ". "]
        letter = "ABCD"[shown.index(max(shown))]
        return Reply(letter, None if "in text" in lines[0] else tuple(map(log, shown)))

    monkeypatch.setattr(Simulator, "answer", answer)


def write_csv(tmp_path, *lines):
    (tmp_path / "items.csv").write_text("\n".join(["id,question,A,B,C,D,answer", *lines]) + "\n")
    return tmp_path / "items.csv"


@pytest.mark.parametrize("positions", ["published", "balanced"])
def test_probabilities_are_in_the_datas_own_letters(scripted, tmp_path, positions):
    data = write_csv(tmp_path, *(f"q{n},Which {n}?,,0.1,0.3,0.1,C" for n in range(4)))
    result = evaluate("order_vote", data, tmp_path / "out", "simulated", positions=positions)
    for row in rows_of(result):
        assert row["probabilities"] == pytest.approx({"B": 0.2, "C": 0.6, "D": 0.2}, abs=1e-4)
    assert result.calibration_error == pytest.approx(0.4, abs=1e-4)


def test_a_threshold_withholds_unlikely_answers_and_costs_no_calls(scripted, tmp_path):
    lines = ["a,One?,0.9,0.1,,,A", "b,Two?,0.4,0.6,,,A", "c,Three?,0.55,0.45,,,A", "d,Four?,0.2,0.8,,,?"]
    data, out = write_csv(tmp_path, *lines, "e,Five in text?,0.9,0.1,,,"), tmp_path / "out"
    plain = predict("fixed", data, out, "simulated")
    assert [row["prediction"] for row in rows_of(plain)] == list("ABABA")
    assert rows_of(plain)[4]["probabilities"] is None
    result = predict("fixed", data, out, "simulated", threshold=0.7)
    rows = rows_of(result)
    assert [row["prediction"] for row in rows] == ["A", None, None, "B", None]
    assert [row.get("withheld") for row in rows] == [None, "B", "A", None, "A"]
    assert [row.get("correct") for row in rows] == [True, False, False, None, None]
    assert (result.new_calls, result.abstained, result.unanswered, result.with_gold) == (0, 3, 0, 3)
    assert (result.accuracy, result.answered_accuracy) == (2 / 3, 1)
    assert result.calibration_error == pytest.approx((0.1 + 0.6 + 0.45) / 3, abs=1e-4)
    assert any("no probability" in warning and "'e'" in warning for warning in result.warnings)


def test_a_threshold_needs_probabilities(scripted, tmp_path):
    data = write_csv(tmp_path, "a,One in text?,0.9,0.1,,,")
    with pytest.raises(InputError, match="without --threshold"):
        predict("fixed", data, tmp_path / "out", "simulated", threshold=0.5)
    assert predict("fixed", data, tmp_path / "out", "simulated").new_calls == 0


@pytest.mark.parametrize("threshold", [80, -0.1, float("nan")])
def test_a_threshold_is_a_probability(unlabelled, tmp_path, threshold):
    with pytest.raises(InputError, match="from 0 to 1"):
        predict("fixed", unlabelled, tmp_path, "simulated", threshold=threshold)


def test_it_resumes_and_shows_progress(unlabelled, tmp_path):
    with pytest.raises(RunError, match="cap of 10"):
        predict("order_vote", unlabelled, tmp_path / "a", "simulated", max_calls=10)
    assert not (tmp_path / "a/predictions.jsonl").exists()
    seen = []
    resumed = predict("order_vote", unlabelled, tmp_path / "a", "simulated", progress=seen.append)
    whole = predict("order_vote", unlabelled, tmp_path / "b", "simulated")
    assert (rows_of(resumed), resumed.new_calls) == (rows_of(whole), whole.calls - 10)
    assert seen


@pytest.mark.parametrize("missing", ["absent", None, "", "?", "hidden", -1])
def test_missing_answers_change_nothing_else_about_the_items(data, missing):
    def change(row):
        return (without_answer(row) if missing == "absent" else row | {"answer": missing}) | {"hint": "Look."}

    labelled = read_items(rewritten(data, "a.jsonl", lambda row: row | {"hint": "Look."}))
    items = read_items(rewritten(data, "b.jsonl", change), need="unlabelled")
    assert [(i.question, i.options, i.group, i.metadata, i.answer) for i in items] == [
        (i.question, i.options, i.group, i.metadata, "") for i in labelled
    ]


def test_options_in_the_question_are_found_with_and_without_an_answer(tmp_path):
    text = '"Which?\nA. left\nB. right"'
    (tmp_path / "q.csv").write_text(f"id,question,answer\na,{text},B\nb,{text},\nc,{text},\n")
    items = read_items(tmp_path / "q.csv", need="unlabelled")
    assert [(item.options, item.answer) for item in items] == [(("left", "right"), x) for x in ("B", "", "")]


def test_a_question_without_options_or_a_wrong_answer_is_refused(tmp_path):
    (tmp_path / "q.csv").write_text("id,question\na,Where is the mass?\n")
    with pytest.raises(InputError, match="it has no options"):
        predict("fixed", tmp_path / "q.csv", tmp_path / "out", "simulated")
    with pytest.raises(InputError, match="'E' is none of the options"):
        predict("fixed", write_csv(tmp_path, "a,One?,x,y,,,E"), tmp_path / "out", "simulated")


def test_eval_points_to_predict_and_the_two_never_share_a_record(data, unlabelled, tmp_path, evolve_cli):
    words = ["fixed", "--out", tmp_path, "--model", "simulated", "--data"]
    status, result, _ = evolve_cli("eval", *words, unlabelled)
    assert (status, "evolve predict" in result["error"]) == (2, True)
    assert evolve_cli("eval", *words, data)[0] == 0
    assert evolve_cli("predict", *words, unlabelled)[0] == 2
    words[2] = tmp_path / "new"
    status, result, _ = evolve_cli("predict", *words, unlabelled, "--threshold", "0")
    assert (status, result["items"], result["calls"], result["unanswered"]) == (0, 16, 16, 0)
    assert [(tmp_path / name).exists() for name in ("eval.json", "predict.json")] == [True, False]
