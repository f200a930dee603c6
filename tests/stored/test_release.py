"""Folders that release 0.1.0 wrote must open, resume, extend and replay as they did under that release.

`make_release.py` wrote the folders and the expected values. A later release may add keys, columns and files,
and may reword its sentences. It may not change a number, a selection, a call or a data file.
"""

import json
import shutil

import pytest

from tests.stored.comparing import changed_files, differences, files, logs, parsed
from tests.stored.release import (
    COMMANDS,
    COMPARISONS,
    STORED,
    STUDIES,
    call_keys,
    evolve,
    rows,
    run_study,
    summary,
)

pytestmark = pytest.mark.usefixtures("unrendered_figures")
each_study = pytest.mark.parametrize("name", STUDIES)


@pytest.fixture
def copy(tmp_path):
    """Copies the data and the named folders, and returns the folder that holds them."""

    def copied(*names):
        for name in {"data", *names}:
            shutil.copytree(STORED / name, tmp_path / name)
        return tmp_path.resolve()

    return copied


def expected(name):
    return json.loads((STORED / f"expected/{name}.json").read_text())


def without_seconds(result):
    """Drops the printed table, which holds the seconds that the calls took."""
    return {key: value for key, value in result.items() if key != "table"}


@each_study
def test_a_study_opens_and_replays(copy, name):
    home = copy(name)
    before = logs(home / name)
    assert differences(expected(name)["status"], evolve(home, f"status {name}")) == []
    assert differences(expected(name)["replay"], evolve(home, f"replay {name}")) == []
    assert logs(home / name) == before


@each_study
def test_a_study_gives_the_same_report(copy, name):
    home = copy(name)
    shutil.rmtree(home / name / "report")
    assert differences(expected(name)["report"], evolve(home, f"report {name}")) == []
    assert changed_files(STORED, home, f"{name}/report") == []


@pytest.mark.parametrize("name", ["fast", "proposer-paper"])
def test_a_finished_study_logs_nothing_and_prints_the_same_table(copy, url, name):
    home = copy(name)
    before = logs(home / name)
    assert differences(expected(name)["run"], run_study(home, name, url)) == []
    assert logs(home / name) == before


@each_study
def test_a_study_resumes_from_the_middle_of_its_search(copy, url, name):
    home = copy(name)
    (home / name / "results.json").unlink()
    for number, journal in enumerate(sorted((home / name).glob("runs/*/*/journal.jsonl"))):
        header, *events = journal.read_bytes().splitlines(keepends=True)
        waves = [event for event in events if json.loads(event)["fact"] == "wave"]
        journal.write_bytes(b"".join([header, *waves[:2], waves[2][:50]]))
        if number % 2:
            # Every second run also loses the replies that came later, and must make the same calls again.
            kept = {key for wave in waves[:2] for key in json.loads(wave)["keys"]}
            header, *lines = journal.with_name("calls.jsonl").read_bytes().splitlines(keepends=True)
            last = max(index for index, line in enumerate(lines) if json.loads(line)["key"] in kept)
            journal.with_name("calls.jsonl").write_bytes(b"".join([header, *lines[: last + 1]]))
    assert not evolve(home, f"status {name}")["done"]
    result = run_study(home, name, url)
    assert summary(home / name) == summary(STORED / name)
    assert differences(without_seconds(expected(name)["run"]), result) == []
    assert differences(*(parsed(root / name / "results.json", home) for root in (STORED, home))) == []


@each_study
def test_a_study_extends_to_the_results_of_the_release(copy, url, name):
    home, extended = copy(name), expected(name)["extended"]
    before = logs(home / name)
    result = run_study(home, name, url, extended=True)
    assert differences(extended["runs"], summary(home / name), reworded=False) == []
    assert differences(extended["results"], result["runs"]) == []
    assert all(path.read_bytes().startswith(old) for path, old in before.items())
    assert evolve(home, f"replay {name}")["identical"]


@pytest.mark.parametrize("name", COMMANDS)
def test_the_same_command_makes_no_call_and_writes_the_same_files(copy, url, name):
    home = copy(name, *(folder for folder in [*STUDIES, *COMMANDS] if f" {folder}/" in COMMANDS[name]))
    before = logs(home / name)
    for path in (home / name).rglob("*.jsonl"):
        if path not in before:
            path.unlink()
    result = evolve(home, COMMANDS[name], url)
    assert logs(home / name) == before
    assert result.get("new_calls", 0) == 0
    assert differences(expected(name), result) == []
    assert changed_files(STORED, home, name) == []


@pytest.mark.parametrize("name", ["eval-text", "audit", "convert", "probe", "describe-correct"])
def test_an_interrupted_command_makes_the_calls_that_the_release_made(copy, url, name):
    home = copy(name)
    for path in files(home / name):
        if path.name == "calls.jsonl":
            log, lines = path, path.read_bytes().splitlines(keepends=True)
            log.write_bytes(b"".join(lines[: len(lines) // 2]))
        else:
            path.unlink()
    assert differences(expected(name), evolve(home, COMMANDS[name], url)) == []
    assert call_keys(log) == call_keys(STORED / log.relative_to(home))


@pytest.mark.parametrize("command", COMPARISONS)
def test_compare_reads_stored_predictions(copy, command):
    assert differences(expected("compare")[command], evolve(copy("eval", "eval-balanced"), command)) == []


def test_the_stored_proposals_include_every_kind_of_attempt():
    events = [event for path in STORED.glob("proposer-*/runs/*/*/journal.jsonl") for event in rows(path)]
    candidates = [candidate for event in events for candidate in event.get("candidates", ())]
    seen = {(n, a["kind"], not a["error"]) for c in candidates for n, a in enumerate(c["attempts"], start=1)}
    early = {(n, kind, valid) for n in (1, 2) for kind in ("diff", "full") for valid in (True, False)}
    # A third attempt asks for new instructions alone, and turns a usable reply into an edit.
    assert seen == early | {(3, "diff", True), (3, "full", False)}
