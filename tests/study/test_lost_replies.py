import json
import shutil

import pytest

from evolve import evaluate, replay_study
from evolve.errors import EvolveError, RunError
from evolve.models.calllog import CallLog
from evolve.report.diagnostics import study_warnings
from evolve.report.results import Results

RUN = "runs/order_vote/seed-0"
ITEMS = 24


@pytest.fixture
def study_size():
    return ITEMS, 8


def lines_of(path):
    return path.read_bytes().splitlines(keepends=True)


def cut(path, how):
    lines = lines_of(path)
    kept = {
        "last line": lines[:-1],
        "half": lines[: len(lines) // 2],
        "within a line": [*lines[:20], lines[20][:30]],
        "one in the middle": lines[:25] + lines[26:],
        "empty": [],
        "deleted": [],
    }[how]
    path.unlink() if how == "deleted" else path.write_bytes(b"".join(kept))
    return len(lines) - 1 - sum(line.endswith(b"\n") for line in kept[1:])


@pytest.mark.parametrize("how", ["last line", "within a line", "one in the middle", "empty", "deleted"])
def test_a_finished_study_says_what_its_log_lost_and_repairs_it(search, caplog, how):
    whole = search(budgets=[3])
    log = whole.folder.path / RUN / "calls.jsonl"
    keys, lost = set(CallLog(log).lines), cut(log, how)
    with pytest.raises(RunError, match=f"has lost {lost:,} of its {len(keys):,} replies.*evolve run"):
        replay_study(whole.folder.path)
    assert search(budgets=[3]).runs == whole.runs
    assert f"has lost {lost:,} of its {len(keys):,} replies" in caplog.text
    assert (set(CallLog(log).lines), replay_study(whole.folder.path).results) == (keys, 1)
    caplog.clear()
    search(budgets=[3])
    assert "call log" not in caplog.text


@pytest.mark.parametrize("strategy", ["order_vote", "pipeline"])
def test_an_unfinished_study_and_an_interrupted_repair_end_whole(search, tmp_path, strategy):
    keys = {"strategies": [strategy], "budgets": [6]}
    whole = search("whole", **keys)
    run = tmp_path / f"out/runs/{strategy}/seed-0"
    shutil.copytree(tmp_path / "whole", tmp_path / "out")
    events = lines_of(run / "journal.jsonl")
    # The start's scorings are there, and no selection rests on them yet.
    last = next(n for n, line in enumerate(events) if json.loads(line).get("blind") is True)
    (run / "journal.jsonl").write_bytes(b"".join(events[: last + 1]))
    (run / "calls.jsonl").unlink()
    with pytest.raises(RunError, match="cap of 20"):
        search(max_calls=20, **keys)
    assert search(**keys).runs == whole.runs
    assert replay_study(tmp_path / "out").results == 1


def test_without_a_server_the_loss_is_named_and_the_command_fails(search, serve, caplog):
    server = serve()
    settings = server.settings | {"patience": 0}
    cut(search(answerer=settings, budgets=[0]).folder.path / RUN / "calls.jsonl", "last line")
    server.outage = True
    with pytest.raises(EvolveError):
        search(answerer=settings, budgets=[0])
    assert "has lost 1 of its" in caplog.text


def test_replies_that_cannot_be_had_again_are_reported_until_the_log_is_restored(search, serve, caplog):
    whole = search(answerer=serve().settings, budgets=[0])
    log = whole.folder.path / RUN / "calls.jsonl"
    copy, other = log.read_bytes(), serve(landscape={"seed": 1})
    log.unlink()
    said = "`evolve replay` cannot confirm wave 0 or what follows"
    assert search(answerer=other.settings, budgets=[0]).runs == whole.runs
    other.outage = True
    caplog.clear()
    again = search(answerer=other.settings, budgets=[0])
    assert said in caplog.text
    assert any(said in warning for warning in study_warnings(Results(again)))
    with pytest.raises(RunError, match=said):
        replay_study(whole.folder.path)
    log.write_bytes(copy)
    assert not any(said in w for w in study_warnings(Results(search(answerer=other.settings, budgets=[0]))))
    assert replay_study(whole.folder.path).results == 1


@pytest.mark.parametrize("how", ["last line", "deleted"])
def test_a_log_that_has_lost_its_count_too_is_repaired(search, caplog, how):
    log = search().folder.path / RUN / "calls.jsonl"
    keys = set(CallLog(log).lines)
    cut(log, how)
    log.with_name("call-count.json").unlink()
    folder = search().folder.path
    assert "the call log lacks replies, first for" in caplog.text
    assert (set(CallLog(log).lines), replay_study(folder).results) == (keys, 1)


@pytest.mark.parametrize("how", ["half", "deleted"])
def test_an_evaluation_says_what_its_log_lost_and_asks_again(study_file, tmp_path, caplog, how):
    def run():
        return evaluate("fixed", study_file.data, tmp_path / "eval", "simulated")

    first, lost = run(), cut(tmp_path / "eval/calls.jsonl", how)
    second = run()
    assert (second.accuracy, second.new_calls) == (first.accuracy, lost)
    assert f"has lost {lost} of its {ITEMS} replies" in caplog.text
    caplog.clear()
    assert (run().new_calls, "has lost" in caplog.text) == (0, False)


def test_a_folder_whose_line_ends_became_crlf_is_replayed_and_extended(search, study_file, tmp_path, caplog):
    whole, folder = search("whole"), search(budgets=[3]).folder.path
    for path in [*folder.rglob("*.json"), *folder.rglob("*.jsonl")]:
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert replay_study(folder).results == 1
    assert search().runs[0].waves == whole.runs[0].waves
    assert replay_study(folder).results == 2
    assert not [word for word in ("damaged", "call log") if word in caplog.text]
