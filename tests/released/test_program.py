"""A program written from the released manual, with only the imports that it gives.

Edit it only as the changelog tells users to edit theirs.
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import evolve
from tests.stored.release import STORED

WORDING = {
    "system": "You answer multiple-choice questions about images.",
    "caption": "Image {n}:",
    "instructions": "Reply with the letter of the best option.",
    "prefix": "Answer:",
}
STRATEGIES = {
    "backwards": {"reminder": "Take your time."},
    "debiased": {"strength": 1},
    "second_opinion": {"metadata": ["modality"]},
}
ENTRY_POINTS = """\
[vqa_evolve.rules]
backwards = third_party_rules:Backwards
debiased = third_party_rules:Debiased
second_opinion = third_party_rules:SecondOpinion
"""
PERFECT = {"model": "simulated", "landscape": {"ability": 20}}
# It knows every answer, but prefers the letter A by far more.
BIASED = {"model": "simulated", "landscape": {"ability": 10, "position_bias": [30]}}


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    """Works in a folder with data and strategy files, and with the package of rules installed."""
    shutil.copytree(STORED / "data", tmp_path / "data")
    record = tmp_path / "site/third_party_rules-1.0.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: third-party-rules\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text(ENTRY_POINTS)
    shutil.copy(Path(__file__).with_name("third_party_rules.py"), record.parent)
    for rule, keys in STRATEGIES.items():
        (tmp_path / f"{rule}.yaml").write_text(json.dumps({"rule": rule} | WORDING | keys))
    monkeypatch.syspath_prepend(record.parent)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


def test_items_are_read_with_their_fields():
    items = evolve.read_items(evolve.DataSource(path="data/items.jsonl", columns={"group": "modality"}))
    item, row = items[1], json.loads(Path("data/items.jsonl").read_text().splitlines()[1])
    assert (len(items), item.id, item.group, item.letters) == (40, "q1", "CT", "ABCD")
    assert (item.question, list(item.options), item.answer) == (
        row["question"],
        row["options"],
        row["answer"],
    )
    assert item.gold == "ABCD".index(row["answer"])
    assert [image.read() for image in item.images] == [Path("data", p).read_bytes() for p in row["images"]]
    assert evolve.read_items("data/items.jsonl")[4].metadata["modality"] == "MRI"


@pytest.mark.parametrize(("rule", "calls"), [("backwards", 40), ("second_opinion", 80)])
def test_a_rule_from_an_entry_point_is_evaluated_and_resumed(rule, calls):
    seen = []
    result = evolve.evaluate(f"{rule}.yaml", "data/items.jsonl", "out", PERFECT, progress=seen.append)
    assert (result.accuracy, result.items, result.unanswered) == (1, 40, 0)
    assert (result.calls, result.new_calls, result.simulated) == (calls, calls, True)
    assert [(task.unit, task.done, task.total) for task in seen[-1].tasks] == [("item", 40, 40)]
    assert len(result.predictions.read_text().splitlines()) == 40
    assert evolve.evaluate(f"{rule}.yaml", "data/items.jsonl", "out", PERFECT).new_calls == 0


def test_a_block_made_in_python_is_evaluated():
    from third_party_rules import Backwards

    block = Backwards(rule="backwards", reminder=" Take your time. ", **WORDING)
    result = evolve.evaluate(block, Path("data/items.jsonl"), Path("out"), PERFECT, positions="balanced")
    assert (result.accuracy, result.strategy) == (1, block.hash())
    assert (block.hash(), block.plain()["reminder"]) == ("d386787720af", "Take your time.")


def test_a_rule_from_a_file_makes_its_own_calls_which_are_exported_and_looked_up():
    keys = {"rule": "describe_first", "describe": "Describe these images."}
    Path("describe.yaml").write_text(json.dumps(keys | WORDING))
    rules = Path("site/third_party_rules.py").rename("my_rules.py")
    shutil.rmtree("site")
    result = evolve.predict("describe.yaml", "data/items.jsonl", "out", PERFECT, rules=rules)
    assert (result.items, result.accuracy, result.unanswered) == (40, 1, 0)
    assert evolve.export_outcomes("out", "rows.csv").rows == 40
    item = evolve.look_up_item("out", "q1", rules=rules)
    assert (len(item.calls), item.prediction) == (2, item.gold)


def test_a_rule_learns_from_the_pool():
    evolve.make_split("data/items.jsonl", "split.json", sizes=[16, 8, 16])
    plain = evolve.evaluate("fixed", "data/items.jsonl", "plain", BIASED, split="split.json")
    debiased = evolve.evaluate("debiased.yaml", "data/items.jsonl", "debiased", BIASED, split="split.json")
    gold = [json.loads(line)["gold"] for line in plain.predictions.read_text().splitlines()]
    assert (plain.accuracy, debiased.accuracy) == (gold.count("A") / 16, 1)
    difference = evolve.compare("debiased", plain.predictions)
    assert (difference.items, difference.groups) == (16, 4)
    assert difference.delta == pytest.approx(1 - plain.accuracy)
    assert difference.ci[0] < difference.delta <= difference.ci[1]
    assert 0 < difference.p < 1


def test_a_study_of_such_rules_stops_resumes_reports_its_progress_and_replays():
    study = {
        "data": "data/items.jsonl",
        "split": "data/split.json",
        "answerer": BIASED,
        "strategies": [f"{rule}.yaml" for rule in STRATEGIES],
        "seeds": [0],
        "budgets": [4],
        "search": {"islands": 2, "mini": 16},
    }
    Path("study.yaml").write_text(json.dumps(study))
    assert evolve.estimate_study("study.yaml", "out").runs == 3
    with pytest.raises(evolve.RunError):
        evolve.run_study("study.yaml", "out", max_calls=20)
    assert not evolve.study_status("out").done

    seen = []
    result = evolve.run_study("study.yaml", "out", progress=seen.append)
    last = seen[-1]
    assert (last.simulated, last.calls > 0, last.calls_per_second >= 0) == (True, True, True)
    assert last.seconds_left is None or last.seconds_left >= 0
    assert [(task.unit, task.done, task.total) for task in last.tasks] == [("wave", 2, 2)] * 3
    assert all(
        rule in task.name and isinstance(task.note, str)
        for rule, task in zip(STRATEGIES, last.tasks, strict=True)
    )

    runs = {row.strategy: row for row in result.runs}
    assert (list(runs), runs["debiased"].start_test) == (list(STRATEGIES), 1)
    assert runs["backwards"].start_test < 0.5
    assert [row.invalid for row in result.runs] == [0, 0, 0]
    assert "debiased" in result.table
    assert "debiased" in result.report.read_text()
    assert evolve.study_status("out").done
    replay = evolve.replay_study("out")
    assert (replay.identical, replay.runs, replay.waves, replay.data_checked) == (True, 3, 6, True)

    # The exported winner holds its learnt prior, so it needs no pool.
    winner = evolve.evaluate(
        "out/report/winner.yaml", "data/items.jsonl", "winner", BIASED, keep_searched=True
    )
    assert (winner.accuracy, winner.strategy, winner.calls) == (1, runs["debiased"].selected, 40)


def test_bad_input_raises_the_public_error_and_exits_with_status_2():
    with pytest.raises(evolve.InputError, match=r"missing\.jsonl") as raised:
        evolve.check_data("missing.jsonl")
    assert isinstance(raised.value, evolve.EvolveError)
    words = [sys.executable, "-m", "evolve", "check", "missing.jsonl", "--json"]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert json.loads(done.stdout).items() >= {"error": str(raised.value), "status": 2}.items()


def test_the_documented_command_serves_the_simulator():
    Path("landscape.yaml").write_text("ability: 20\n")
    flags = "--port 0 --slots 8 --latency 0 --error-rate 0 --seed 1 --landscape landscape.yaml"
    words = [sys.executable, "-m", "evolve.models.simserver", "data/items.jsonl", *flags.split()]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            model = {"model": "simulated", "url": server.stdout.readline().strip()}
            result = evolve.evaluate("fixed", "data/items.jsonl", "out", model)
        finally:
            server.terminate()
    assert (result.accuracy, result.simulated, server.returncode) == (1, True, 0)
