"""`export` and `item`: what a folder holds, read back without a model."""

import csv
import json
import shutil
from collections import defaultdict
from dataclasses import asdict
from pathlib import Path
from statistics import fmean, stdev

import pyarrow.parquet as pq
import pytest

from evolve import InputError, evaluate, export_outcomes, look_up_item, predict, run_study
from evolve.data.images.transforms import rendered
from evolve.models.simulated.items import write_items
from evolve.models.simulated.model import Simulator
from evolve.records.folder import open_study
from evolve.report.exports import strategy_files
from evolve.report.results import Results
from evolve.rules.pipeline.fitted import TraitWeight
from evolve.rules.pipeline.weights import FittedWeights
from evolve.rules.registry import complete_block
from evolve.study.run import search_study
from evolve.study.status import study_status

FORMULA = '=HYPERLINK("x"),<b>é'
ANSWERER = {"model": "simulated", "landscape": {"effects": {"the images": 0.8, "option": 0.4}}}


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def finished(home, *, report=False, **settings):
    small = {"data": "data/items.jsonl", "answerer": ANSWERER, "strategies": ["fixed"], "seeds": [0]}
    small |= {"budgets": [3], "search": {"islands": 3, "mini": 16}}
    (home / "study.yaml").write_text(json.dumps(small | settings))
    if report:
        run_study(home / "study.yaml", home / "out")
    else:
        search_study(home / "study.yaml", home / "out")
    return home / "out"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    home = tmp_path_factory.mktemp("export")
    data = write_items(home / "data", 60, images=2)
    rows = [row | {"id": FORMULA + row["id"]} for row in lines_of(data)]
    data.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return finished(home, report=True, strategies=["order_vote", "pipeline"], seeds=[0, 1], budgets=[3, 9])


def exported(folder, tmp_path, **options):
    return lines_of(export_outcomes(folder, tmp_path / "rows.jsonl", force=True, **options).path)


def grouped(rows, *keys):
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(row)
    return groups


def accuracy(rows):
    return fmean(row["correct"] for row in rows)


def test_the_main_table_can_be_recomputed_from_the_export_alone(study, tmp_path):
    rows = exported(study, tmp_path, costs=True)
    [positions] = {row["positions"] for row in rows if row["part"] == "holdout"}
    scorings = grouped([r for r in rows if r["positions"] == positions], "strategy", "budget", "part", "seed")
    table = list(csv.DictReader((study / "report/tables/main.csv").read_text().splitlines()))
    assert len(table) == 4
    for line in table:
        name, budget = line.pop("Strategy"), int(line.pop("Budget"))
        by_seed = {
            title: [own for key, own in scorings.items() if key[:3] == (name, at, part)]
            for title, at, part in [
                ("Holdout", budget, "holdout"),
                ("Test", budget, "test"),
                ("Start on test", 0, "test"),
            ]
        }
        tests = by_seed["Test"]
        again = {"Seeds": len(tests), "Unanswered": fmean(sum(not r["prediction"] for r in t) for t in tests)}
        for title, seeds in by_seed.items():
            again |= {title: fmean(map(accuracy, seeds)), f"{title} SD": stdev(map(accuracy, seeds))}
        costs = {f"Test {cost}": f"scoring_{cost}" for cost in ("calls", "tokens", "seconds")}
        costs |= {
            "Invalid": "search_invalid",
            "Search calls": "search_calls",
            "Search tokens": "search_tokens",
        }
        again |= {title: fmean(test[0][column] for test in tests) for title, column in costs.items()}
        assert (line.pop("Simulated"), rows[0]["simulated"]) == ("simulated", True)
        assert (line.pop("Cached"), tests[0][0]["scoring_cache_reported_tokens"]) == ("", 0)
        assert {title: float(value) for title, value in line.items()} == pytest.approx(again)


@pytest.mark.parametrize("strategy", ["order_vote", "pipeline"])
@pytest.mark.parametrize("positions", ["published", "balanced"])
def test_its_rows_are_those_of_eval_and_of_predict(study, tmp_path, strategy, positions):
    file, data = study / f"report/selected/{strategy}-seed-1-budget-9.yaml", study.parent / "data/items.jsonl"
    out, split = tmp_path / "eval", study / "split.json"
    results = [lines_of(evaluate(file, data, out, ANSWERER, split=split, positions=positions).predictions)]
    if positions == "published":
        results.append(lines_of(predict(file, data, tmp_path / "new", ANSWERER, split=split).predictions))
    scorings = grouped(exported(study, tmp_path), "strategy", "seed", "budget", "part", "positions")
    for rows in results:
        ours = [{key: row[key] for key in rows[0]} for row in scorings[strategy, 1, 9, "test", positions]]
        assert ours == sorted(rows, key=lambda row: row["id"])
        assert all(row["probabilities"] for row in ours)


def test_with_finalists_it_holds_every_scoring_with_images(study, tmp_path):
    rows = exported(study, tmp_path, finalists=True)
    stored = {(run.strategy, run.seed, *key) for run in open_study(study).runs for key in run.scorings}
    assert set(grouped(rows, "strategy", "seed", "hash", "part", "positions")) == stored
    assert {row["budget"] for row in rows} == {0, 3, 9, None}
    assert [row for row in rows if row["budget"] is not None] == exported(study, tmp_path)


@pytest.fixture(scope="module")
def refitted(tmp_path_factory):
    """A pipeline study whose winner has weights, so that its last fit is another strategy."""
    home = tmp_path_factory.mktemp("refitted")
    write_items(home / "data", 120, images=1)
    truth = {"ability": 0.3, "gains": {"option_text": 1.2, "verify": 1.2}, "blind_overlap": 0}
    search = {"islands": 3, "mini": 16, "space": {"think_tokens": 0}}
    out = finished(
        home, strategies=["pipeline"], answerer={"model": "simulated", "landscape": truth}, search=search
    )
    result = Results(open_study(out)).winner
    assert result.refitted
    return out, result


def test_a_winner_that_was_fitted_again_has_the_holdout_rows_of_its_finalist(refitted, tmp_path):
    out, result = refitted
    rows = exported(out, tmp_path, finalists=True)
    own = grouped([row for row in rows if row["budget"] == 3], "part", "hash")
    assert set(own) == {("holdout", result.finalist.hash), ("test", result.selection.hash)}
    assert {key: len(rows) for key, rows in grouped(rows, "hash", "part", "positions").items()} == {
        key: len(scoring.outcomes) for key, scoring in result.run.scorings.items()
    }
    for (part, hash_), (row, *_) in own.items():
        shown = look_up_item(out, row["id"], positions=row["positions"])
        assert (shown.probabilities, hash_ in shown.strategy) == (row["probabilities"], True)
        assert ("before its last fit" in shown.strategy) == (part == "holdout")


def test_eval_knows_a_winner_that_was_fitted_again_and_status_names_its_readings(refitted, tmp_path):
    out, result = refitted
    (out / "winner.yaml").write_text(strategy_files(Results(result.study), [], None)["winner.yaml"])
    data, split = out.parent / "data/items.jsonl", out / "split.json"
    scored = evaluate(out / "winner.yaml", data, tmp_path, "simulated", split=split, part="holdout")
    assert (scored.searched, any("this copy" in w for w in scored.warnings)) == (scored.items, False)
    [status] = study_status(out).runs
    assert status.best == accuracy([asdict(outcome) for outcome in result.run.waves[-1].combined.outcomes])
    assert "(2) " in status.leader
    assert "option text" in status.leader


def test_item_says_which_readings_ran_and_why_the_others_did_not(tmp_path):
    def uses(readings, weights=None, **keys):
        block = complete_block({"rule": "pipeline", "readings": readings} | keys, "test")
        block = block.with_fitted(weights, []) if weights else block
        item = {"id": "q", "question": "Which is not shown?", "options": ["x", "y"]}
        (tmp_path / "item.jsonl").write_text(json.dumps(item))
        predict(block, tmp_path / "item.jsonl", tmp_path / block.hash(), "simulated")
        return look_up_item(tmp_path / block.hash(), "q", out=tmp_path / "page")

    extra = TraitWeight(reading=4, when='has the word "not"', weight=-2)
    readings = ["letters", "verify", "agreement", "option_text"]
    shown = uses(readings, FittedWeights(((1.0, 0.0, 1.0, 0.0),), (extra,)), combine="fitted")
    assert [(use.weight, use.skipped, use.calls) for use in shown.readings] == [
        (1, "", (1,)),
        (0, "its weight is 0 for this question", ()),
        (1, "it does not apply to this question", ()),
        (-2, "", (2,)),
    ]
    best = "AB"[max((0, 1), key=lambda option: shown.calls[1].logprobs[option][1])]
    a, b = shown.readings[3].probabilities.values()
    assert (a > b, a + b) == (best == "A", pytest.approx(1))
    line = f"option text: weight -2; scores {best} highest; A {a:.0%}, B {b:.0%}; call 2."
    assert f"Reading 4, {line}" in str(shown)
    assert line in shown.page.read_text()
    assert [use.skipped for use in uses(["letters", "verify"], stop_at=0.1).readings] == [
        "",
        "the earlier readings were sure enough",
    ]


def test_the_three_formats_agree_and_a_spreadsheet_gets_no_formula(study, tmp_path):
    rows = exported(study, tmp_path)
    assert pq.read_table(export_outcomes(study, tmp_path / "a.parquet").path).to_pylist() == rows
    with export_outcomes(study, tmp_path / "a.CSV").path.open(encoding="utf-8", newline="") as file:
        cells = list(csv.DictReader(file))
    assert [(c["id"], c["correct"], c["fold"], json.loads(c["probabilities"])) for c in cells] == [
        ("'" + r["id"], str(r["correct"]), "", r["probabilities"]) for r in rows
    ]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("rows.xlsx", "no known format"),
        ("out/items.jsonl", "a record of"),
        ("data/items.jsonl", "is the data"),
    ],
)
def test_it_replaces_neither_records_nor_data(study, name, message):
    with pytest.raises(InputError, match=message):
        export_outcomes(study, study.parent / name)


def test_a_version_1_folder_needs_no_data_and_is_left_as_it_is(tmp_path):
    out = shutil.copytree(Path(__file__).parent.parent / "stored/v1/out", tmp_path / "out")
    before = {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    rows, results = exported(out, tmp_path), json.loads((out / "results.json").read_text())
    scorings = grouped(rows, "strategy", "seed", "budget", "part", "positions")
    for run in results["runs"]:
        key = run["strategy"], run["seed"], run["budget"], "test", results["positions"]
        assert accuracy(scorings[key]) == pytest.approx(run["test"])
    assert all(row["probabilities"] for row in rows)
    assert look_up_item(out, rows[0]["id"]).calls
    assert {path: path.read_bytes() for path in out.rglob("*") if path.is_file()} == before
    for log in out.glob("runs/*/*/calls.jsonl"):
        log.unlink()
    result = export_outcomes(out, tmp_path / "rows.jsonl", force=True)
    assert lines_of(result.path) == [row | {"probabilities": None} for row in rows]
    assert "a call log lacks their replies" in result.warnings[0]


def test_a_grid_with_folds_names_its_cells_and_tests_each_item_once(tmp_path):
    write_items(tmp_path / "data", 48, images=1)
    write_items(tmp_path / "other", 8, images=1, seed=1)
    data = [
        {"name": "own", "path": "data/items.jsonl"},
        {"name": "new", "path": "other/items.jsonl", "test_only": True},
    ]
    out = finished(tmp_path, report=True, data=data, folds=2, budgets=[1, 3])
    rows, results = exported(out, tmp_path), json.loads((out / "results.json").read_text())
    tests = [row for row in rows if (row["part"], row["positions"]) == ("test", results["positions"])]
    keys = ("data", "answerer", "split", "fold", "strategy", "seed", "budget")
    for run in results["runs"]:
        assert accuracy(grouped(tests, *keys)[tuple(map(run.get, keys))]) == pytest.approx(run["test"])
    selected = [row for row in tests if row["budget"] == 3]
    assert (len(selected), len({row["id"] for row in selected})) == (48, 48)
    last = selected[-1]
    shown = look_up_item(out, last["id"])
    assert (shown.part, shown.probabilities, last["fold"]) == ("test", last["probabilities"], 1)
    moved = [row for row in exported(out, tmp_path, transfers=True) if row["from_data"]]
    assert {(row["data"], row["from_data"], bool(row["probabilities"])) for row in moved} == {
        ("new", "own", True)
    }
    assert {row["budget"] for row in moved} == {0, 3}
    [transfer] = results["transfers"]
    at_budget = [row for row in moved if (row["budget"], row["positions"]) == (3, results["positions"])]
    assert accuracy(at_budget) == pytest.approx(transfer["test"])


@pytest.fixture
def received(monkeypatch):
    """The calls that reach the simulator, with its replies."""
    calls, answer = {}, Simulator.answer
    monkeypatch.setattr(Simulator, "answer", lambda self, call: calls.setdefault(call, answer(self, call)))
    return calls


def test_an_items_prompts_and_images_are_exactly_those_that_the_model_received(study, tmp_path, received):
    readings = [{"score": "letters", "views": 2}, {"score": "option_text", "max_side": 28}]
    block = complete_block({"rule": "pipeline", "readings": readings, "combine": "mean"}, "test")
    result = evaluate(
        block, study.parent / "data/items.jsonl", tmp_path / "eval", "simulated", positions="balanced"
    )
    row = lines_of(result.predictions)[7]
    sent = {call: reply for call, reply in received.items() if "case 0-7?" in call.messages[-1].parts[-1]}
    received.clear()
    shown = look_up_item(tmp_path / "eval", row["id"], out=tmp_path / "page")
    assert (received, len(shown.calls), len(sent)) == ({}, 3, 3)
    for ours, (call, reply) in zip(shown.calls, sent.items(), strict=True):
        parts = [part for message in ours.messages for part in message.parts]
        assert [p if isinstance(p, str) else (tmp_path / "page" / p.file).read_bytes() for p in parts] == [
            p if isinstance(p, str) else rendered(p).data for message in call.messages for p in message.parts
        ]
        assert (ours.prefix, ours.reply) == (call.prefix, reply.text)
        assert [logprob for _, logprob in ours.logprobs] == pytest.approx(reply.logprobs, abs=1e-5)
    assert (shown.prediction, shown.probabilities) == (row["prediction"], row["probabilities"])
    assert "<b>é" not in shown.page.read_text()
    assert "[image 2, at most 28 pixels]" in str(shown)


def test_item_chooses_among_a_studys_strategies_and_says_what_was_never_asked(study, tmp_path, evolve_cli):
    scorings = grouped(exported(study, tmp_path), "strategy", "seed", "budget", "part", "positions")
    for budget in (0, 9):
        row = scorings["order_vote", 1, budget, "test", "published"][0]
        words = ["--strategy", "order_vote", "--seed", 1, "--budget", budget, "--positions", "published"]
        status, shown, _ = evolve_cli("item", study, row["id"], *words, "--out", tmp_path / "page")
        assert (status, shown["probabilities"], row["hash"] in shown["strategy"]) == (
            0,
            row["probabilities"],
            True,
        )
    held = next(row for key, rows in scorings.items() for row in rows if key[3] == "holdout")
    with pytest.raises(InputError, match="in the holdout part"):
        look_up_item(study, held["id"], budget=0, strategy="pipeline", positions="published")
    stored = open_study(study)
    pool = {item.id for item in stored.items.values() if item.part == "pool"}
    run = next(run for run in stored.runs if run.strategy == "order_vote")
    unasked = min(pool - {outcome.id for outcome in run.candidates[0].outcomes})
    with pytest.raises(InputError, match="about only some of the pool"):
        look_up_item(study, unasked, strategy="order_vote")
    with pytest.raises(InputError, match="Did you mean"):
        look_up_item(study, held["id"] + "x")
    with pytest.raises(InputError, match="--seed one of 0, 1"):
        look_up_item(study, held["id"], seed=5)


def test_item_never_shows_an_image_that_has_changed_or_acts_on_a_terminal(study, tmp_path):
    data = shutil.copytree(study.parent / "data", tmp_path / "moved") / "items.jsonl"
    item = next(item for item in open_study(study).items.values() if item.part == "test")
    assert look_up_item(study, item.id, data=data, out=tmp_path / "page").page.is_file()
    shutil.copy(data.parent / f"images/{item.group}-0.png", data.parent / f"images/{item.group}-1.png")
    with pytest.raises(InputError, match="not those that the study showed"):
        look_up_item(study, item.id, data=data, out=tmp_path / "page")
    data.write_text(json.dumps({"id": "q", "question": "Which\x1b[2J?", "options": ["x", "y"]}))
    predict("fixed", data, tmp_path / "predict", "simulated")
    assert "Which\\x1b[2J?" in str(look_up_item(tmp_path / "predict", "q"))
    [row] = exported(tmp_path / "predict", tmp_path)
    assert (row["id"], row["gold"], list(row["probabilities"])) == ("q", None, ["A", "B"])


OWN_RULE = """
from typing import Literal
from evolve import Block, Decision, show

class InReverse(Block):
    rule: Literal["in_reverse"]

    async def decide(self, question, ask):
        view = await show(self, question, ask, tuple(range(len(question.options)))[::-1], self.instructions)
        return Decision(view.choice, (view,))
"""


def test_a_file_of_rules_is_run_only_if_it_is_named(tmp_path, monkeypatch):
    data, rule = write_items(tmp_path / "data", 24), tmp_path / "rule.py"
    rule.write_text(OWN_RULE)
    start = {"rule": "in_reverse", "system": "", "caption": "", "instructions": "Pick one.", "prefix": ""}
    (tmp_path / "start.yaml").write_text(json.dumps(start))
    out = finished(tmp_path, rules=["rule.py"], strategies=["start.yaml"])
    predict(tmp_path / "start.yaml", data, tmp_path / "predict", "simulated", rules=rule)
    # As in a new process.
    monkeypatch.setattr("evolve.rules.registry._FROM_FILES", {})
    result = export_outcomes(out, tmp_path / "rows.jsonl", force=True)
    assert result.warnings == ()
    assert all(row["probabilities"] for row in lines_of(result.path))
    id_ = lines_of(result.path)[0]["id"]
    for folder in (out, tmp_path / "predict"):
        with pytest.raises(InputError, match="run only if you ask"):
            look_up_item(folder, id_)
        assert len(look_up_item(folder, id_, rules=rule).calls) == 1
    assert all(row["probabilities"] for row in exported(out, tmp_path, rules=rule))


@pytest.mark.parametrize(
    ("files", "stopped"), [([], False), (["calls.jsonl"], True), (["calls.jsonl", "audit.json"], False)]
)
def test_a_folder_without_results_is_refused_with_the_commands_that_write_them(tmp_path, files, stopped):
    for name in files:
        (tmp_path / name).touch()
    for command in (
        lambda: export_outcomes(tmp_path, tmp_path / "o.csv"),
        lambda: look_up_item(tmp_path, "q"),
    ):
        with pytest.raises(InputError, match="`evolve run`, `evolve eval` or `evolve predict`") as caught:
            command()
        assert ("repeat it first" in str(caught.value)) == stopped
