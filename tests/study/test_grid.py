import json
import shutil

import pytest

from evolve.data.reader import read_items
from evolve.errors import ContextOverflow, InputError, RunError
from evolve.models.simulated.items import write_items
from evolve.models.simulated.landscape import Landscape
from evolve.models.simulated.model import Simulator
from evolve.records.plan import GridCell, open_plan, study_folders
from evolve.report.grid.results import GridResults
from evolve.study.estimate import estimate_study
from evolve.study.plan import load_plan
from evolve.study.replay import replay_study
from evolve.study.results import ResultRow, plan_rows, results_of, rows_of, write_results
from evolve.study.run import search_study
from evolve.study.status import study_status

TRUTH = {"effects": {"the images": 0.9, "option": 0.6}}
SMALL = {"name": "small", "model": "simulated", "landscape": TRUTH | {"ability": 0.8}}
LARGE = {"name": "large", "model": "simulated", "landscape": TRUTH | {"seed": 1}}
KEYS = {
    "data": ["ct/items.jsonl", "mri/items.jsonl", {"path": "outside/items.jsonl", "test_only": True}],
    "answerer": [SMALL, LARGE],
    "split": {"random": True},
    "strategies": ["fixed"],
    "seeds": [0],
    "budgets": [4],
    "search": {"islands": 2, "mini": 12, "alpha": None, "finalists": 2},
}


@pytest.fixture
def keys(tmp_path):
    for seed, name in enumerate(("ct", "mri", "outside")):
        write_items(tmp_path / name, 36, images=1, group_size=2, seed=seed)
    return KEYS | {"folder": tmp_path}


@pytest.fixture
def grid(keys, tmp_path):
    """Runs a grid up to its results, without the seconds that a report takes."""

    def run(out="out", **changes):
        search_study(load_plan(keys | changes), tmp_path / out)
        results = GridResults(open_plan(tmp_path / out))
        write_results(results.grid)
        return results

    return run


def test_a_cell_has_the_results_of_the_same_study_run_alone(grid, search):
    rows = {(row.data, row.answerer): row for row in plan_rows(grid().grid)}
    assert sorted(rows) == [("ct", "large"), ("ct", "small"), ("mri", "large"), ("mri", "small")]
    answerer = {key: value for key, value in LARGE.items() if key != "name"}
    [alone] = rows_of(search("alone", **KEYS | {"data": "mri/items.jsonl", "answerer": answerer}))
    assert vars(alone).items() <= vars(rows["mri", "large"]).items()
    assert list(vars(alone)) == list(ResultRow.__annotations__)


def test_a_grid_that_is_stopped_and_extended_ends_like_one_run_at_once(grid, tmp_path):
    with pytest.raises(RunError, match="cap of 150 new calls"):
        grid(data=KEYS["data"][:1], max_calls=150)
    assert not study_status(tmp_path / "out").done
    grid(data=KEYS["data"][:1])
    extended, whole = grid(), grid("whole")
    assert results_of(extended.grid) == results_of(whole.grid)
    # Each of four cells in the three others, and on the outside data with both answerers.
    assert [t.seeds for t in whole.transfers] == [1] * 4 * (3 + 2)
    assert any(t.holm for t in whole.transfers)
    status = study_status(tmp_path / "out")
    assert (status.done, status.runs[0].name) == (True, "ct/small/random-0/fixed/seed-0")


def test_the_status_counts_the_transfers_that_are_left(grid, tmp_path):
    grid(answerer=[SMALL])
    shutil.rmtree(tmp_path / "out/cells/outside/small/all/transfers")
    status = study_status(tmp_path / "out")
    assert {run.state for run in status.runs} == {"done"}
    assert status.transfers_left > 0
    assert not status.done


def test_cells_share_calls_and_a_finished_grid_makes_none(grid, keys, serve, tmp_path):
    items = [item for name in ("ct", "outside") for item in read_items(tmp_path / name / "items.jsonl")]
    simulator, asked = Simulator(items, Landscape(**TRUTH)), []
    server = serve(lambda call: asked.append(repr(call)) or simulator.answer(call))
    changes = {
        "data": [KEYS["data"][0], KEYS["data"][2]],
        "answerer": [server.settings],
        "split": [{"random": True, "seed": seed} for seed in (0, 1)],
        "protocol": "paper",
    }
    grid(**changes)
    logs = [path.read_text().splitlines()[1:] for path in (tmp_path / "out").rglob("calls.jsonl")]
    logged = [json.loads(line)["key"] for lines in logs for line in lines]
    about_items = [call for call in asked if "simulated case" in call]
    assert len(set(about_items)) == len(set(logged)) < len(logged)
    # Each of the four cells ends by repeating up to eight calls, to check the model.
    assert len(about_items) - len(set(about_items)) <= 4 * 8
    asked.clear()
    grid(**changes)
    assert asked == []
    assert estimate_study(keys | changes, tmp_path / "out").calls == 0


def test_two_servers_that_give_one_name_to_different_weights_share_nothing(grid, serve, tmp_path):
    items = read_items(tmp_path / "ct/items.jsonl")
    servers = [serve(Simulator(items, Landscape(ability=ability)).answer) for ability in (9, -9)]
    results = grid(data="ct/items.jsonl", answerer=[server.settings for server in servers], budgets=[0])
    assert [row.test for row in plan_rows(results.grid)] == [1, 0]


def test_a_grid_replays_without_its_data_and_finds_a_changed_transfer(grid, tmp_path):
    out = grid(answerer=[SMALL]).grid.path
    assert replay_study(out).data_checked
    (tmp_path / "outside").rename(tmp_path / "moved")
    assert (replay_study(out).runs, replay_study(out).data_checked) == (2, False)
    assert replay_study(out, data=f"outside={tmp_path}/moved/items.jsonl").data_checked
    with pytest.raises(InputError, match="Say which have moved"):
        replay_study(out, data=tmp_path / "moved/items.jsonl")
    stored = json.loads((out / "results.json").read_text())
    stored["transfers"][0]["test"] += 0.1
    (out / "results.json").write_text(json.dumps(stored))
    with pytest.raises(RunError, match=r"diverges in `transfers`.* in test"):
        replay_study(out)
    calls = out / "cells/outside/small/all/transfers/calls.jsonl"
    calls.write_bytes(calls.read_bytes().replace(b'"tokens"', b'"tokenz"', 1))
    with pytest.raises(RunError, match="transfers to outside/small/all diverge"):
        replay_study(out)
    (tmp_path / "moved").rename(tmp_path / "outside")
    assert replay_study(grid(answerer=[SMALL]).grid.path).identical


def test_a_transfer_leaves_out_the_items_that_the_search_met(grid, tmp_path):
    source = grid(data=KEYS["data"][:1], answerer=[SMALL]).grid.studies[GridCell("ct", "small", "random-0")]
    pool, holdout, test = (
        [i for i in source.items.values() if i.part == p] for p in ("pool", "holdout", "test")
    )
    rows = [json.loads(line) for line in (tmp_path / "outside/items.jsonl").read_text().splitlines()]
    rows[0]["group"], rows[1]["group"] = pool[0].group, test[0].group
    rows[2]["images"] = [f"../ct/images/{holdout[0].group}-0.png"]
    # An id that the searched data also has means nothing.
    rows[4]["id"] = pool[0].id
    (tmp_path / "outside/items.jsonl").write_text("\n".join(map(json.dumps, rows)))
    results = grid(data=KEYS["data"][::2], answerer=[SMALL])
    [transfer], [target] = results.transfers, results.record.test_only
    assert (transfer.items, transfer.left_out) == (34, {"group": 1, "image": 1})
    scoring = results.grid.transfer_folder(target).scorings()[source.runs[0].selections[4].hash, "balanced"]
    kept = [o.correct for o in scoring.outcomes if o.id not in (rows[0]["id"], rows[2]["id"])]
    assert transfer.test == pytest.approx(sum(kept) / 34)


def test_a_pipeline_takes_its_weights_and_examples_along_and_is_not_fitted_again(grid, tmp_path):
    start = {"rule": "pipeline", "readings": [{"examples": 1}, {"score": "verify"}], "combine": "fitted"}
    results = grid(answerer=[SMALL], strategies=[{"use": start}], budgets=[0])
    ct, mri = (study.runs[0].candidates[0] for study in results.grid.studies.values())
    assert ct.block["fitted"] != mri.block["fitted"]
    in_mri = results.grid.transfer_folder(GridCell("mri", "small", "random-0")).scorings()
    assert list(in_mri) == [(ct.hash, "balanced")]
    assert replay_study(tmp_path / "out").identical


def test_a_strategy_that_overflows_elsewhere_has_no_score_and_is_tried_again(grid, tmp_path, monkeypatch):
    answer = Simulator.answer

    def short_context(self, call):
        if "case 2-7?" in repr(call.messages):
            raise ContextOverflow("the prompt is too long")
        return answer(self, call)

    changes = {"data": KEYS["data"][::2], "answerer": [SMALL], "budgets": [0]}
    with monkeypatch.context() as patched:
        patched.setattr(Simulator, "answer", short_context)
        [transfer] = grid(**changes).transfers
    assert (transfer.test, transfer.verdict) == (None, "no result")
    assert "too long" in transfer.obstacle
    assert study_status(tmp_path / "out").done
    assert grid(**changes).transfers[0].test > 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"answerer": [SMALL | {"landscape": {}}]}, "ct/small/random-0: .* answerer.landscape"),
        ({"answerer": [LARGE], "protocol": "paper"}, "protocol was 'fast'"),
        (
            {"data": ["ct/items.jsonl", {"path": "mri/items.jsonl", "name": "outside", "test_only": True}]},
            "lacks",
        ),
        ({"data": [{"path": "mri/items.jsonl", "name": "ct"}], "answerer": [LARGE]}, "lacks"),
        ({"folds": 2}, "folds was not set and is now 2"),
    ],
)
def test_a_change_that_would_mix_results_is_refused(grid, changes, message):
    first = {"data": KEYS["data"][::2], "answerer": [SMALL], "budgets": [0]}
    grid(**first)
    with pytest.raises(InputError, match=message):
        grid(**first | changes)


def test_a_dropped_cell_is_kept_if_it_holds_work(grid, tmp_path):
    grid(data=KEYS["data"][:1], answerer=[SMALL], budgets=[0])
    with pytest.raises(RunError, match="cap"):
        grid(
            data=KEYS["data"][:1], answerer=[LARGE, SMALL | {"name": "never begun"}], budgets=[0], max_calls=1
        )
    results = grid(data=KEYS["data"][:1], answerer=[LARGE], budgets=[0])
    assert [cell.answerer for cell in study_folders(tmp_path / "out")] == ["large", "small"]
    assert results.record.dropped == (GridCell("ct", "small", "random-0"),)


def test_a_single_study_and_a_grid_refuse_each_others_folder(grid, search, tmp_path):
    single = KEYS | {"data": "ct/items.jsonl", "answerer": {"model": "simulated"}, "budgets": [0]}
    search(**single)
    with pytest.raises(InputError, match="move it to cells/ct/simulated/random-0"):
        grid(**single | {"data": ["ct/items.jsonl"]})
    shutil.move(tmp_path / "out", tmp_path / "grid/cells/ct/simulated/random-0")
    assert len(plan_rows(grid("grid", **single | {"data": ["ct/items.jsonl"], "max_calls": 1}).grid)) == 1
    with pytest.raises(InputError, match="holds a grid"):
        search("grid", **single)


def test_the_dry_run_counts_transfers_and_writes_nothing(grid, keys, tmp_path):
    estimate = estimate_study(keys, tmp_path / "out")
    alone = estimate_study(keys | {"data": KEYS["data"][:2], "transfer": False}, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    grid()
    logs = (path.read_text().splitlines()[1:] for path in (tmp_path / "out").rglob("calls.jsonl"))
    made = len({json.loads(line)["key"] for lines in logs for line in lines})
    assert estimate.runs == 4
    assert made / 2 < alone.calls < estimate.calls < 2 * made


def test_a_dry_runs_warnings_name_their_data_set_or_answerer(keys, tmp_path, caplog):
    answerers = [{"model": f"org/{name}", "serve": True} for name in ("a", "b")]
    estimate_study(keys | {"answerer": answerers}, tmp_path / "out")
    narrow = [message.partition(":")[0] for message in caplog.messages if "The test part has only" in message]
    assert narrow == ["ct/random-0", "mri/random-0"]
    assert [message for message in caplog.messages if "No time" in message] == [
        f"No time is given for org/{name}: a dry run starts no server." for name in "ab"
    ]


def test_entries_get_distinct_names_and_a_split_may_belong_to_one_data_set():
    cells = load_plan(
        {
            "Data": ["a/items.jsonl", "b/set.csv", "c/set.csv"],
            "answerer": ["lab/vlm", {"model": "x/vlm"}, {"model": "other", "Name": "VLM"}],
            "split": [{"path": "splits/paper.json", "data": "a"}, {"seed": 3, "data": "set"}],
        }
    ).studies
    assert list(dict.fromkeys((c.data, c.split) for c in cells)) == [
        ("a", "paper"),
        ("set", "split-3"),
        ("set-2", "split-0"),
    ]
    assert list(dict.fromkeys(cell.answerer for cell in cells)) == ["vlm-2", "vlm-3", "VLM"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": []}, "data: the list has 0 entries"),
        ({"data": [{"path": "a.csv", "test_only": True}]}, "every data set is `test_only`"),
        ({"data": ["a.csv", {"pth": "b.csv"}]}, "data, entry 2: unknown key 'pth'; did you mean 'path'"),
        ({"data": [{"path": "a.csv", "name": "../up"}]}, "cannot name a folder"),
        ({"answerer": [SMALL, SMALL | {"name": "Small"}]}, "two entries are called"),
        ({"answerer": None}, "'answerer' is missing"),
        ({"split": [0.5, 0.2, 0.3]}, "sizes"),
        ({"split": [{"path": "s.json", "seed": 1}]}, "takes no `seed`"),
        ({"split": [{"data": "outside"}]}, "not a data set that is searched"),
        ({"split": ["s.json"], "folds": 3}, "cannot be a manifest"),
        ({"folds": 1}, "folds: .* greater than or equal to 2"),
        ({"folds": 100, "seeds": list(range(100))}, "over the limit"),
    ],
)
def test_a_mistake_in_a_grid_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        load_plan(KEYS | changes)
