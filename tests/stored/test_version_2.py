"""Folders of format version 2 open, report, export and verify with the results that their release gave."""

import json
import shutil

import pytest

from tests.stored.comparing import changed_files, differences, logs, parsed, stored_scorings
from tests.stored.release import evolve, rows
from tests.stored.version_2 import COMMANDS, COMPARISONS, STORED, STUDIES, exported, write_study

pytestmark = pytest.mark.usefixtures("unrendered_figures")
FINISHED = [name for name in STUDIES if name != "unfinished"]


def expected(name):
    return json.loads((STORED / f"expected/{name}.json").read_text())


@pytest.fixture
def home(tmp_path):
    return shutil.copytree(STORED, tmp_path.resolve() / "home")


@pytest.mark.parametrize("name", STUDIES)
def test_a_study_opens_and_its_scores_are_verified(home, name):
    before = logs(home / name)
    assert differences(expected(name)["status"], evolve(home, f"status {name}")) == []
    replay = evolve(home, f"replay {name}")
    assert differences(expected(name)["replay"], replay) == []
    assert (replay["scorings"], replay["search_repeated"]) == (stored_scorings(home / name), False)
    assert logs(home / name) == before


@pytest.mark.parametrize("name", STUDIES)
def test_a_study_gives_the_same_report(home, name):
    shutil.rmtree(home / name / "report")
    # That release embedded images by default.
    assert differences(expected(name)["report"], evolve(home, f"report {name} --images")) == []
    assert changed_files(STORED, home, f"{name}/report") == []


@pytest.mark.parametrize("name", FINISHED)
def test_a_finished_study_logs_nothing_and_writes_the_same_results(home, url, name):
    before, results = logs(home / name), [p.relative_to(home) for p in (home / name).rglob("results.json")]
    for path in results:
        (home / path).unlink()
    assert differences(expected(name)["run"], evolve(home, write_study(home, name, url))) == []
    assert logs(home / name) == before
    for path in results:
        assert differences(parsed(STORED / path, home), parsed(home / path, home)) == []


@pytest.mark.parametrize("name", COMMANDS)
def test_the_same_command_makes_no_call_and_writes_the_same_files(home, url, name):
    before = logs(home / name)
    assert differences(expected(name), evolve(home, COMMANDS[name], url)) == []
    assert logs(home / name) == before
    assert changed_files(STORED, home, name) == []


@pytest.mark.parametrize("command", COMPARISONS)
def test_folders_are_compared_with_the_same_numbers(home, command):
    assert differences(expected("compare")[command], evolve(home, command)) == []


@pytest.mark.parametrize("folder", expected("export"))
def test_a_folder_of_any_version_exports_the_same_rows(tmp_path, folder):
    shutil.copytree(STORED.parent / folder, tmp_path / "folder")
    assert differences(expected("export")[folder], exported(tmp_path, "folder")) == []


def test_the_stored_pipelines_have_every_kind_of_reading():
    events = [event for path in STORED.glob("readings/runs/*/*/journal.jsonl") for event in rows(path)]
    starts = [event["candidates"][0]["block"] for event in events if event.get("number") == 0]
    readings = [reading for block in starts for reading in block["readings"]]
    assert {reading["score"] for reading in readings} == {"letters", "option_text", "verify"}
    frames = {reading.get("frames", "all") for reading in readings}
    assert frames == {"all", "each", "named", "reversed", "montage", "none"}
    keys = {key for reading in readings for key in reading}
    assert keys >= {"views", "length", "pool", "max_side", "zoom", "numbered", "think", "examples", "model"}
