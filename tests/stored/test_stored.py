"""Studies that earlier releases wrote, one for each format version. `make.py` says how they were made."""

import json
import shutil
from pathlib import Path

import pytest

from evolve import replay_study, run_study, study_status
from evolve.errors import InputError, RunError
from evolve.records.folder import open_study
from evolve.records.jsonl import encode_line, header, newest_version
from evolve.records.plan import StoredPlan
from evolve.study.results import results_of
from evolve.study.run import search_study
from tests.stored.comparing import stored_scorings
from tests.stored.release import rows

RUN = "runs/order_vote/seed-0"


@pytest.fixture(params=sorted(path.name for path in Path(__file__).parent.glob("v[0-9]")))
def home(request, tmp_path):
    return shutil.copytree(Path(__file__).parent / request.param, tmp_path / "moved")


def contents(home, pattern):
    return {path: path.read_bytes() for path in (home / "out").glob(pattern)}


def stored_rows(home):
    return json.loads((home / "out/results.json").read_text())["runs"]


def holds(rows, earlier):
    """A later release may add keys to a row."""
    return all(any(old.items() <= row.items() for row in rows) for old in earlier)


def test_it_opens_without_its_data_and_gives_the_stored_results(home):
    shutil.rmtree(home / "data")
    study = open_study(home / "out")
    assert (len(study.items), [len(run.candidates) for run in study.runs]) == (16, [5, 5])
    assert len(stored_rows(home)) == 4
    assert holds(results_of(StoredPlan.of(study))["runs"], stored_rows(home))
    assert study_status(home / "out").done


def test_its_scores_are_verified_with_no_data(home):
    shutil.rmtree(home / "data")
    replay = replay_study(home / "out")
    assert (replay.results, replay.scorings) == (4, stored_scorings(home / "out"))


@pytest.mark.parametrize("key", ["correct", "calls"])
def test_an_edited_score_is_found_without_repeating_the_search(home, key):
    journal = home / "out" / RUN / "journal.jsonl"
    events = [{k: v for k, v in row.items() if k != "crc"} for row in rows(journal)]
    outcome = next(event for event in events if event.get("part") == "test")["outcomes"][0]
    outcome[key] = not outcome[key] if key == "correct" else 99
    journal.write_bytes(b"".join(map(encode_line, events)))
    with pytest.raises(RunError, match=rf"order_vote/seed-0 diverges at the test scoring .*\]\.{key}"):
        replay_study(home / "out")


def test_lost_replies_are_found(home):
    log = home / "out" / RUN / "calls.jsonl"
    log.write_bytes(b"".join(log.read_bytes().splitlines(keepends=True)[:20]))
    with pytest.raises(RunError, match=r"has no reply to call .* Restore it from a copy\.$"):
        replay_study(home / "out")


def test_the_same_command_asks_nothing_and_reports_it_whole(home, asked):
    logs, rows = contents(home, "runs/*/*/*.jsonl"), stored_rows(home)
    result = run_study(home / "study.yaml", home / "out")
    assert (asked, contents(home, "runs/*/*/*.jsonl")) == ([], logs)
    assert holds(stored_rows(home), rows)
    page = result.report.read_text()
    assert all(row["selected"] in page and row["strategy"] in page for row in rows)
    assert "simulated" in page
    assert not [warning for warning in result.warnings if "finished" in warning]
    assert list(result.report.parent.glob("figures/*.png"))
    assert list(result.report.parent.glob("tables/*.csv"))


@pytest.mark.parametrize(
    ("name", "commands"),
    [
        ("study.json", "run replay report status"),
        ("items.jsonl", "run replay report"),
        ("split.json", "run replay"),
        ("results.json", "run replay"),
        (f"{RUN}/journal.jsonl", "run replay report status"),
        (f"{RUN}/calls.jsonl", "replay"),
        (f"{RUN}/pulse.json", "status"),
        ("test-uses/later.json", "report"),
    ],
)
def test_a_newer_format_is_refused_by_each_command_that_reads_it(home, evolve_cli, name, commands):
    path = home / "out" / name
    path.parent.mkdir(exist_ok=True)
    kind = "test-use" if "test-uses" in name else path.stem
    version = newest_version(kind) + 1
    if path.suffix == ".jsonl":
        _, *lines = path.read_bytes().splitlines(keepends=True)
        path.write_bytes(b"".join([encode_line(header(kind, version)), *lines]))
    else:
        path.write_text(json.dumps(header(kind, version)))
    before = path.read_bytes()
    for command in commands.split():
        first = [home / "study.yaml", "--out"] if command == "run" else []
        status, _, message = evolve_cli(command, *first, home / "out")
        assert status == 2, command
        assert f"{name} has format version {version}" in message
        assert "Upgrade vqa-evolve" in message
    assert path.read_bytes() == before


def test_an_event_of_an_unknown_kind_is_refused_and_kept(home):
    journal = home / "out" / RUN / "journal.jsonl"
    journal.write_bytes(before := journal.read_bytes() + encode_line({"fact": "later"}))
    with pytest.raises(InputError, match=r"journal\.jsonl, line \d+ .* Upgrade"):
        search_study(home / "study.yaml", home / "out")
    with pytest.raises(InputError, match="Upgrade"):
        replay_study(home / "out")
    assert journal.read_bytes() == before
