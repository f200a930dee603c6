"""`init` writes a study that runs, or none."""

import csv

import pytest

from evolve import InputError, estimate_study, init_study
from evolve.models.simulated.items import write_items
from evolve.study.settings import load_study


@pytest.fixture
def table(tmp_path, monkeypatch):
    """A table whose columns have none of the usual names."""
    monkeypatch.chdir(tmp_path)
    rows = [(f"Which {n}?", "left|right", "AB"[n % 2], f"v{n // 2}") for n in range(40)]
    with (tmp_path / "q.csv").open("w") as file:
        csv.writer(file).writerows([("frage", "options", "loesung", "besuch"), *rows])
    return "q.csv"


def test_the_flags_of_check_are_written_into_the_study(table, tmp_path, evolve_cli):
    words = ["init", "new", "--data", table, "--model", "simulated"]
    status, result, _ = evolve_cli(*words)
    assert (status, "--column question=" in result["error"], (tmp_path / "new").exists()) == (2, True, False)
    flags = ["--column", "question=frage", "--column", "answer=loesung", "--group", "besuch"]
    assert evolve_cli(*words, *flags, "--keep-in-place", "no: other")[0] == 0
    data = load_study("new/study.yaml").data
    assert data.columns == {"question": "frage", "answer": "loesung", "group": "besuch"}
    assert (data.path, data.keep_in_place) == (str(tmp_path / table), ("no: other",))
    assert estimate_study("new/study.yaml", "new/out").runs > 0
    assert evolve_cli("init", "other", "--model", "simulated", *flags)[0] == 2


@pytest.mark.parametrize(("items", "lost", "cause"), [(2, False, "group|empty"), (24, True, "no such image")])
def test_data_that_no_study_could_use_is_refused(items, lost, cause, tmp_path):
    data = write_items(tmp_path / "data", items, images=1)
    if lost:
        next(path for path in data.parent.rglob("*.*") if path != data).unlink()
    with pytest.raises(InputError, match=cause):
        init_study(tmp_path / "new", data=data, model="simulated")
    assert not (tmp_path / "new").exists()


def test_a_model_in_process_needs_its_libraries(tmp_path, monkeypatch):
    monkeypatch.setattr("evolve.study.init.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"\[local\]"):
        init_study(tmp_path / "new")
    assert not (tmp_path / "new").exists()
