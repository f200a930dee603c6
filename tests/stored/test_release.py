"""Folders of format version 1 open, report and verify with the results that their release gave.

`make_release.py` wrote the folders and the expected values.
"""

import json
import shutil
from dataclasses import replace

import pytest

from evolve.data.mapping.question_set import load_set
from tests.stored.comparing import changed_files, differences, logs, stored_scorings
from tests.stored.release import (
    COMPARISONS,
    STORED,
    STUDIES,
    evolve,
    run_study,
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


@each_study
def test_a_study_opens_and_its_scores_are_verified(copy, name):
    home = copy(name)
    before = logs(home / name)
    assert differences(expected(name)["status"], evolve(home, f"status {name}")) == []
    replay = evolve(home, f"replay {name}")
    assert differences(expected(name)["replay"], replay) == []
    assert (replay["scorings"], replay["search_repeated"]) == (stored_scorings(home / name), False)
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


def test_a_finished_study_runs_although_its_data_is_now_read_as_other_items(copy, url, monkeypatch):
    def reworded(source, need):
        loaded = load_set(source, need)
        return replace(loaded, items=[replace(item, question=f"{item.question}?") for item in loaded.items])

    monkeypatch.setattr("evolve.data.reader.load_set", reworded)
    assert differences(expected("fast")["run"], run_study(copy("fast"), "fast", url)) == []


@pytest.mark.parametrize("command", COMPARISONS)
def test_compare_reads_stored_predictions(copy, command):
    assert differences(expected("compare")[command], evolve(copy("eval", "eval-balanced"), command)) == []
