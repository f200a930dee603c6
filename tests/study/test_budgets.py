import pytest

from evolve import compare, look_up_item
from evolve.errors import RunError
from evolve.records.folder import open_study
from evolve.report.diagnostics import study_warnings
from evolve.report.results import Results
from evolve.study.replay import replay_study
from evolve.study.results import rows_of
from evolve.study.run import search_study
from evolve.study.status import study_status


def test_lowering_the_budgets_finishes_a_study_that_was_too_long(search, tmp_path):
    with pytest.raises(RunError, match="cap"):
        search(strategies=["fixed"], budgets=[30, 300], max_calls=200)
    study = search(strategies=["fixed"], budgets=[33])
    assert (study.record.budgets, Results(study).missing) == ((33,), [])
    assert study_status(tmp_path / "out").done


def test_lowered_budgets_lose_nothing_and_are_raised_again_for_free(search, tmp_path):
    whole = rows_of(search(strategies=["fixed"], budgets=[3, 9]))
    lowered = search(strategies=["fixed"], budgets=[3])
    assert (Results(lowered).budget, rows_of(lowered)) == (3, whole)
    assert any("lowered after results at 9" in warning for warning in study_warnings(Results(lowered)))
    assert replay_study(tmp_path / "out").results == 2
    logs = {path: path.read_bytes() for path in (tmp_path / "out/runs").rglob("*.jsonl")}
    raised = search(strategies=["fixed"], budgets=[9])
    assert (raised.record.budgets, Results(raised).budget) == ((3, 9), 9)
    assert {path: path.read_bytes() for path in logs} == logs


def test_a_study_given_as_a_dict_has_paths_from_the_working_directory(
    search, study_file, tmp_path, monkeypatch
):
    keys = {"answerer": {"model": "simulated"}, "strategies": ("fixed",), "seeds": [0], "budgets": [0]}
    expected = search(**keys, search={})
    monkeypatch.chdir(tmp_path)
    given = keys | {"data": "data/items.jsonl", "split": expected.folder.split_file}
    search_study(given, "from-dict")
    assert rows_of(open_study("from-dict")) == rows_of(expected)


def test_compare_and_item_follow_the_lowered_budget(search, tmp_path):
    search(strategies=["fixed"], budgets=[3, 9])
    study, out = search(strategies=["fixed"], budgets=[3]), tmp_path / "out"
    assert "selected at budget 3," in compare(out, {"path": out, "budget": 9}).sides[0]
    tested = next(item.id for item in study.items.values() if item.part == "test")
    assert "selected at budget 3" in str(look_up_item(out, tested))
