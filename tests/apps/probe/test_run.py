import csv
import json
import re

import pytest

from evolve import InputError, run_probe
from evolve.apps.probe import run
from evolve.models.simulated.server import SimServer
from evolve.models.types import Reply
from evolve.rules.pipeline.fitted import Fitted
from tests.pipeline.helpers import pipeline


@pytest.fixture
def no_page(monkeypatch):
    monkeypatch.setattr(run, "write_probe_page", lambda folder, *_: folder / "index.html")


def probe(fundus, out, *more):
    return "probe", "run", "--cases", fundus.table, "--out", out, "--policy", "textbook", *more


def test_models_probed_into_one_folder_are_compared_on_one_page(evolve_cli, fundus, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run, "write_probe_page", lambda folder, *_: folder / "index.html")
        sure = {"model": "simulated", "landscape": {"ability": 50}}
        alone = run_probe(
            fundus.table, tmp_path, sure, policy="textbook", positions="balanced", name="<b>sure"
        )
    assert not any("overlap" in warning for warning in alone.warnings)
    assert alone.information_radius == {"textbook": None, "random": None}
    with SimServer(lambda call: Reply(" B", (-9.0, -0.01)), model="nay").in_thread() as server:
        status, result, _ = evolve_cli(*probe(fundus, tmp_path, "--model", "nay", "--url", server.url))
    rows = list(csv.DictReader(fundus.table.read_text().splitlines()))
    healthy = sum(row["grade"] == "grade 0" for row in rows)
    noes = sum(list(row.values()).count("no") for row in rows)
    sure, nay = result["models"]
    assert (status, result["calls"]) == (0, 150)
    assert (sure["grade_accuracy"], sure["accuracy_all"], sure["beta"][1]) == (1, 1, 1)
    assert (nay["grade_accuracy"], nay["questions"], nay["beta"]) == (
        healthy / 10,
        1,
        [1 + healthy, 11 - healthy],
    )
    assert nay["accuracy_all"] == pytest.approx(noes / 150)
    assert result["information_radius"]["textbook"] > 0.6
    assert any("100% of all answers are no" in warning for warning in result["warnings"])
    page = (tmp_path / "report/index.html").read_text()
    assert "&lt;b&gt;sure" in page and "<b>sure" not in page and "[simulated]" in page
    assert page.count('src="../case-images/') == 10 and 'data-figure="policy"' in page
    assert "data:image/jpeg" not in page
    assert re.findall('<li class="wrong">(.*?)<', page) == ["exudate, whole? "] * (10 - healthy)


def test_a_run_resumes_and_another_policy_costs_no_calls(evolve_cli, fundus, tmp_path, no_page, monkeypatch):
    monkeypatch.setattr("evolve.apps.probe.play._EPISODES", 1)
    words = probe(fundus, tmp_path, "--model", "simulated", "--strategy", "order_vote")
    assert evolve_cli(*words, "--max-calls", 100)[0] == 1
    assert evolve_cli(*words)[1]["new_calls"] == 200
    evolve_cli("probe", "train", "--cases", fundus.table, "--policy", "random", "--out", tmp_path / "p.json")
    _, result, _ = evolve_cli(*words, "--policy", tmp_path / "p.json", "--criteria", "extra-U-A")
    assert (result["policy"], result["new_calls"], len(result["models"])) == ("random", 0, 1)


def test_unreadable_replies_are_inconclusive_and_other_questions_are_not_compared(
    fundus, chest_file, tmp_path, no_page
):
    run_probe(fundus.table, tmp_path, "simulated", policy="random")
    image = fundus.folder / "images/synthetic_0001.png"
    (tmp_path / "chest.csv").write_text(
        f"image,fluid_left,fluid_right,drain_left,drain_right\n{image},0,0,0,0"
    )
    with SimServer(lambda call: Reply("Cannot tell."), model="shy", logprobs=False).in_thread() as server:
        model = {"model": "shy", "url": server.url}
        [shy] = run_probe(tmp_path / "chest.csv", tmp_path, model, task=chest_file, policy="optimal").models
    assert (shy.grade_accuracy, shy.inconclusive, shy.unanswered, shy.beta) == (0, 1, 6, (1, 7))
    stream = json.loads((tmp_path / "streams.jsonl").read_text().splitlines()[1])
    assert (stream["truth"], stream["grade"], stream["turns"][0]) == (
        "clear",
        None,
        ["fluid", "whole", None, False],
    )


def test_a_task_that_misgrades_true_answers_is_warned_of(fundus, chest_file, tmp_path, no_page):
    grades = "    right: {at: {fluid: right}}\n    other: {present: fluid}\ntextbook: [{ask: fluid}]"
    chest_file.write_text(chest_file.read_text().split("    drained")[0] + grades)
    image = fundus.folder / "images/synthetic_0001.png"
    (tmp_path / "chest.csv").write_text(
        f"id,image,fluid_left,fluid_right,drain_left,drain_right\nboth,{image},1,1,0,0\nleft,{image},1,0,0,0"
    )
    result = run_probe(tmp_path / "chest.csv", tmp_path, "simulated", task=chest_file, policy="textbook")
    assert "wrong grade in 1 of 2 cases (both)" in result.warnings[-1]


def test_a_report_is_not_written_among_the_images_that_the_next_run_reads(evolve_cli, fundus):
    words = "--cases", fundus.folder, "--out", fundus.folder / "out", "--model", "simulated"
    status, result, _ = evolve_cli("probe", "run", *words)
    assert status == 2 and "--out outside" in result["error"]


def test_training_does_not_write_over_another_file(evolve_cli, fundus, chest_file):
    status, result, _ = evolve_cli("probe", "train", "--cases", fundus.table, "--out", chest_file)
    assert status == 2 and "Give another --out" in result["error"]
    assert "name: chest" in chest_file.read_text()


@pytest.mark.parametrize(
    ("block", "message"),
    [
        (pipeline({"examples": 1}), "a probe has no pool.* Use a study's winner.yaml"),
        (pipeline({"model": "large"}), "further model 'large', and a probe asks one model"),
        (pipeline({"max_side": 4000}), "reading 1: max_side: 4000 is above"),
    ],
)
def test_a_pipeline_that_a_probe_cannot_run_is_refused(fundus, tmp_path, block, message):
    with pytest.raises(InputError, match=message):
        run_probe(fundus.table, tmp_path, "simulated", policy="textbook", strategy=block)


def test_a_fitted_pipeline_is_probed_with_its_own_image_settings(fundus, tmp_path, no_page):
    block = pipeline("option_text")
    fitted = Fitted(structure=block.hash(), images={"max_side": 48})
    block = block.model_copy(update={"fitted": fitted})
    run_probe(fundus.table, tmp_path, "simulated", policy="textbook", strategy=block)
    [answers] = (tmp_path / "answers").glob("*.json")
    assert json.loads(answers.read_text())["settings"]["images"]["max_side"] == 48
