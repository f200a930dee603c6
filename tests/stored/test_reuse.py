"""Continuing a folder of an earlier release in a new one, with `run --reuse`."""

import json
import shlex
import shutil
from contextlib import closing
from random import Random

import pytest

from evolve import estimate_study, launch_study, replay_study, run_study
from evolve.errors import InputError, RunError
from evolve.files.atomic import write_atomic
from evolve.models.calllog import CallLog, reply_line
from evolve.models.types import Reply
from evolve.records.folder import outside_uses
from evolve.records.plan import open_plan
from evolve.records.primary import read_declarations
from evolve.slurm.jobs import run_task
from evolve.slurm.snapshot import snapshot, snapshot_file
from evolve.study.plan import load_plan
from evolve.study.prepare_plan import freeze_plan, prepare_plan
from evolve.study.run import search_study
from tests.stored import release
from tests.stored.comparing import files
from tests.stored.release import call_keys
from tests.stored.version_2 import STORED, STUDIES, write_study

pytestmark = pytest.mark.usefixtures("unrendered_figures")


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "it's home"))
    return tmp_path / "it's home"


def study(name, url, **changes):
    return json.loads(json.dumps(STUDIES[name] | changes).replace(release.URL, url))


def contents(folder):
    return {path: path.read_bytes() for path in files(folder)}


def parts(folder):
    return [
        {id_: item.part for id_, item in each.items.items()} for each in open_plan(folder).studies.values()
    ]


def logged(folder):
    return {key for path in folder.rglob("calls.jsonl") for key in call_keys(path)}


def test_an_unfinished_folder_prints_the_command_that_continues_it(home, url, evolve_cli, asked):
    write_study(home, "unfinished", url)
    old, before = home / "unfinished", contents(home / "unfinished")
    status, _, message = evolve_cli("run", home / "unfinished.yaml", "--out", old)
    program, *words = shlex.split(message.strip().splitlines()[-1])
    assert (status, program, asked) == (2, "evolve", [])
    assert words == ["run", str(home / "unfinished.yaml"), "--out", f"{old}-continued", "--reuse", str(old)]

    assert evolve_cli(*words, "--max-calls", 5)[0] == 1
    # Only the largest items come first, and they alone may be logged calls.
    checks = len(asked) - 5
    assert 1 <= checks <= 3
    assert not set(asked[checks:]) & logged(old)
    asked.clear()
    status, result, _ = evolve_cli(*words)
    assert (status, len(result["runs"])) == (0, 4)
    assert asked[checks:] and not set(asked[checks:]) & logged(old)

    assert contents(old) == before
    assert (
        shlex.split(evolve_cli("run", home / "unfinished.yaml", "--out", old)[2].splitlines()[-1])[1:]
        == words
    )
    shutil.rmtree(old)
    assert replay_study(f"{old}-continued").search_repeated


@pytest.mark.parametrize("name", ["grid", "folds", "proposer", "readings", "text-replies"])
def test_a_reused_study_keeps_its_split_and_test_uses_and_pays_only_for_checks(home, url, asked, name):
    old = open_plan(name)
    search_study(study(name, url), "new", reuse=name)
    new = open_plan("new")
    assert parts("new") == parts(name)
    assert logged(home / name) <= logged(home / "new")
    # Six calls for each model show whether it has changed, and each cell sends its largest items first.
    assert sum(key in logged(home / name) for key in asked) <= 3 * len(old.studies)
    for cell, each in new.studies.items():
        assert outside_uses([each]) == len(old.studies[cell].test_uses) > 0
    assert read_declarations(home / "new") == read_declarations(home / name)
    assert replay_study("new").search_repeated


def test_extending_a_finished_folder_is_refused_by_every_command(home, url):
    longer, before = study("proposer", url, budgets=[4, 8]), contents(home / "proposer")
    for command in run_study, estimate_study, lambda *given: launch_study(*given, dry_run=True):
        with pytest.raises(InputError, match=r"revision 2 of the search(.|\n)*-continued., reuse="):
            command(longer, "proposer")
    assert contents(home / "proposer") == before
    assert estimate_study(study("proposer", url), "proposer").calls == 0


def test_a_model_that_has_changed_is_refused_even_under_other_starts(home, url, monkeypatch):
    # The same name and revision, as when a server is started with other weights.
    monkeypatch.setattr("tests.stored.scripted_server.Random", lambda seed: Random(f"other {seed}"))
    other = [{"use": {"rule": "fixed", "instructions": "Choose."}}]
    with pytest.raises(InputError, match="is not the model that this folder began with"):
        search_study(study("unfinished", url, strategies=other), "new", reuse="unfinished")


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("proposer", {"split": {"sizes": [20, 10, 10]}}, "split.sizes was"),
        ("proposer", {"split": "data/split.json"}, "another holdout part"),
        ("folds", {"folds": 4}, "has `folds: 3`"),
        ("grid", {"data": [{"path": "data/items.jsonl", "name": "other"}]}, "no cell of this study"),
    ],
)
def test_another_split_is_refused_before_anything_is_written(home, url, name, changes, cause):
    with pytest.raises(InputError, match=cause.replace("holdout", r"\w+")):
        run_study(study(name, url, **changes), "new", reuse=name)
    assert not (home / "new").exists()


@pytest.mark.parametrize(
    ("out", "old", "cause"),
    [
        ("proposer", "proposer", "must be a new folder outside"),
        ("new", "data", "holds no study"),
        ("text-replies", "proposer", "began without --reuse"),
    ],
)
def test_the_folders_must_be_an_old_study_and_a_new_one(home, url, out, old, cause):
    with pytest.raises(InputError, match=cause):
        run_study(study("proposer", url), out, reuse=old)


SCRIPTED, SIMULATED = STUDIES["text-replies"]["answerer"], STUDIES["folds"]["answerer"]


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("text-replies", {"answerer": [SIMULATED, SCRIPTED]}),
        ("text-replies", {"data": ["data/items.jsonl", {"path": "data/items.jsonl", "name": "second"}]}),
        ("grid", {"answerer": SCRIPTED, "data": "data/items.jsonl"}),
        ("grid", {"answerer": [SCRIPTED | {"name": "renamed"}]}),
    ],
    ids=["single-to-second-answerer", "single-to-first-data", "second-answerer-to-single", "renamed"],
)
def test_replies_follow_their_model_into_another_layout(home, url, asked, name, changes):
    search_study(study(name, url, transfer=False, **changes), "new", reuse=name)
    assert parts("new")[0] == parts(name)[0]
    # The largest items of each cell.
    assert sum(key in logged(home / name) for key in asked) <= 3 * len(parts("new"))


def test_a_cell_that_is_added_later_is_reused_too(home, url, asked):
    search_study(study("grid", url, answerer=[SIMULATED]), "new", reuse="grid")
    asked.clear()
    search_study(study("grid", url), "new", reuse="grid")
    assert sum(key in logged(home / "grid") for key in asked) <= 3 * len(parts("new"))
    assert all(outside_uses([each]) for each in open_plan("new").studies.values())


def test_a_second_command_does_not_replace_a_log_that_the_first_is_writing(home, url):
    first, second = (prepare_plan(load_plan(study("unfinished", url)), "new", "unfinished") for _ in range(2))
    freeze_plan(first)
    with closing(CallLog(home / "new/runs/pipeline/seed-0/calls.jsonl")) as calls:
        calls.add("a" * 24, reply_line("a" * 24, Reply("A"), 0))
        freeze_plan(second)
        calls.add("b" * 24, reply_line("b" * 24, Reply("B"), 0))
    assert {"a" * 24, "b" * 24} <= logged(home / "new")


@pytest.mark.parametrize(
    "changes", [{"answerer": [SIMULATED]}, {"search": {"islands": 1, "mini": 8}}], ids=["grid", "search"]
)
def test_the_primary_comparison_of_a_changed_study_counts_as_late(home, url, changes):
    result = run_study(study("proposer", url, strategies=["fixed"], **changes), "new", reuse="proposer")
    assert "declared after test results existed" in result.answers[0]


def test_a_finished_grid_takes_every_edit_that_needs_no_work(home, url, asked):
    edits = [{"answerer": [SCRIPTED, SIMULATED]}, {"answerer": [SCRIPTED]}, {"transfer": False}, {}]
    for changes in edits:
        search_study(study("grid", url, **changes) | {"name": "grid"}, "grid")
    assert asked == []
    assert open_plan("grid").record == open_plan(STORED / "grid").record


def test_an_older_single_study_is_reused_and_not_moved_to_become_a_grid(home, url):
    with pytest.raises(InputError, match="To keep its work, add --reuse unfinished"):
        run_study(study("unfinished", url, answerer=[SCRIPTED]), "unfinished")


def test_a_job_that_an_earlier_release_queued_asks_for_another_launch(home, url):
    out = home / "unfinished"
    write_atomic(snapshot_file(out), snapshot(load_plan(study("unfinished", url)), out))
    with pytest.raises(InputError, match="Repeat the `evolve launch` command"):
        run_task(out, 0, 1)


def test_a_damaged_folder_is_continued_and_needs_no_flag_to_resume(home, url):
    journal = home / "text-replies/runs/fixed/seed-0/journal.jsonl"
    journal.write_bytes(journal.read_bytes().replace(b'"number":1', b'"number":7'))
    longer = study("text-replies", url, budgets=[4, 12])
    with pytest.raises(InputError, match="reuse="):
        run_study(study("text-replies", url), "text-replies")
    with pytest.raises(RunError, match="cap of 1 "):
        run_study(longer, "new", reuse="text-replies", max_calls=1)
    assert len(run_study(longer, "new").runs) == 4


def test_a_version_1_folder_gives_its_split_and_test_uses_but_no_reply(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(shutil.copytree(release.STORED.parent / "v1", tmp_path / "v1"))
    journal = tmp_path / "v1/out/runs/order_vote/seed-0/journal.jsonl"
    journal.write_bytes(b"".join(journal.read_bytes().splitlines(keepends=True)[:3]))
    command = "but not its replies(.|\n)*evolve run study.yaml --out out-continued --reuse out$"
    with pytest.raises(InputError, match=command):
        run_study("study.yaml", "out")
    search_study("study.yaml", "out-continued", reuse="out")
    assert "is not reused" in caplog.text
    assert parts("out-continued") == parts("out")
    assert outside_uses(open_plan("out-continued").studies.values()) > 0
    assert not logged(tmp_path / "v1/out") & logged(tmp_path / "v1/out-continued")
