"""No command replaces a file that it did not write, and no damaged file is a dead end."""

import json
import shutil

import pytest

import evolve
from evolve import InputError, evaluate, export_outcomes, look_up_item, predict, run_study, write_report
from evolve.models.simulated.items import write_items
from evolve.records.plan import open_plan
from evolve.study.results import write_results
from evolve.study.run import search_study

MINE = '{"id": "q0", "answer": "mine"}\n'
SMALL = {"answerer": {"model": "simulated"}, "strategies": ["fixed"], "seeds": [0], "budgets": [2]}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A study with a primary comparison, and a grid with a test-only set."""
    home = tmp_path_factory.mktemp("finished")
    write_items(home / "data", 32, images=1)
    write_items(home / "other", 8, seed=1)
    both = ["data/items.jsonl", {"path": "other/items.jsonl", "name": "other", "test_only": True}]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
        for name, keys in ("study", {"data": both[0], "primary": "fixed"}), ("grid", {"data": both}):
            (home / f"{name}.yaml").write_text(json.dumps(SMALL | keys | {"search": {"islands": 2}}))
            run_study(home / f"{name}.yaml", home / name)
    return home


@pytest.fixture
def home(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "home")


COMMANDS = {
    "eval": lambda data, out: evaluate("fixed", data, out, "simulated"),
    "predict": lambda data, out: predict("fixed", data, out, "simulated"),
    "audit": lambda data, out: evolve.audit("fixed", data, out, "simulated"),
    "run": lambda data, out: run_study(SMALL | {"data": data}, out),
}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("eval", "predictions.jsonl"),
        ("eval", "eval.json"),
        ("eval", "predict.json"),
        ("eval", "calls.jsonl"),
        ("predict", "predictions.jsonl"),
        ("predict", "image-digests.json"),
        ("audit", "predictions-blind.jsonl"),
        ("audit", "audit.json"),
        ("run", "slurm/study.yaml"),
    ],
)
def test_a_file_of_the_users_stops_a_command_before_it_begins(finished, tmp_path, command, name):
    (file := tmp_path / "out" / name).parent.mkdir(parents=True)
    file.write_text(MINE)
    with pytest.raises(InputError, match=name):
        COMMANDS[command](finished / "data/items.jsonl", tmp_path / "out")
    assert [(path, path.read_text()) for path in tmp_path.rglob("*") if path.is_file()] == [(file, MINE)]


@pytest.mark.parametrize(("first", "second"), [("eval", "predict"), ("predict", "eval")])
def test_a_command_keeps_anothers_results_and_renews_its_own(finished, tmp_path, first, second):
    data = finished / "data/items.jsonl"
    COMMANDS[first](data, tmp_path)
    with pytest.raises(InputError, match=f"results of `evolve {first}`"):
        COMMANDS[second](data, tmp_path)
    assert (tmp_path / f"{first}.json").exists()
    (tmp_path / "written-files.json").unlink()
    assert COMMANDS[first](finished / "other/items.jsonl", tmp_path).items == 8


def test_an_edited_output_is_kept_and_a_cut_one_is_rebuilt(finished, tmp_path):
    file = COMMANDS["eval"](finished / "data/items.jsonl", tmp_path).predictions
    whole = file.read_text()
    file.write_text(whole[:200])
    COMMANDS["eval"](finished / "data/items.jsonl", tmp_path)
    assert file.read_text() == whole
    file.write_text(MINE)
    with pytest.raises(InputError, match="was changed after `evolve eval` wrote it"):
        COMMANDS["eval"](finished / "data/items.jsonl", tmp_path)
    assert file.read_text() == MINE


@pytest.mark.parametrize("name", ["key.csv", "key.parquet", "other/items.jsonl", "grid/results.jsonl"])
def test_an_export_replaces_no_other_content_unless_forced(home, name):
    (home / name).write_text(MINE)
    with pytest.raises(InputError, match="--force"):
        export_outcomes(home / "study", home / name)
    assert (home / name).read_text() == MINE
    rows = export_outcomes(home / "study", home / name, force=True, costs=True).rows
    assert export_outcomes(home / "study", home / name, costs=True).rows == rows
    written = (home / name).read_bytes()
    with pytest.raises(InputError, match="--force"):
        export_outcomes(home / "grid", home / name)
    assert (home / name).read_bytes() == written


def test_an_export_keeps_an_earlier_one_that_was_edited(home):
    file = export_outcomes(home / "study", home / "edited.csv").path
    file.write_bytes(edited := file.read_bytes().replace(b",A,", b",B,", 1))
    with pytest.raises(InputError, match="--force"):
        export_outcomes(home / "study", file)
    assert file.read_bytes() == edited


def test_an_export_keeps_another_studys_log(home):
    log = next((home / "grid").rglob("calls.jsonl"))
    with pytest.raises(InputError, match="will not be replaced"):
        export_outcomes(home / "study", log)


def test_an_export_names_the_transfers_that_are_not_scored(home):
    next((home / "grid").rglob("transfers/journal.jsonl")).unlink()
    [warning] = export_outcomes(home / "grid", home / "all.csv", transfers=True).warnings
    assert warning.startswith("Not scored, and so not in the file")
    assert "to other/" in warning


def test_an_items_page_does_not_replace_a_report(home):
    id_ = next(
        i.id
        for study in open_plan(home / "study").studies.values()
        for i in study.items.values()
        if i.part == "test"
    )
    look_up_item(home / "study", id_, out=home / "study/report")
    assert (home / "study/report/winner.yaml").exists()
    write_report(home / "study")
    assert (home / "study/report/item.html").exists()


def test_a_report_keeps_what_the_user_has_edited(home):
    (home / "study/report/paper/methods.tex").write_text("My methods.")
    write_report(home / "study")
    assert (home / "study/report/paper/methods.edited-1.tex").read_text() == "My methods."


def damage(path, how):
    content = path.read_bytes()
    path.unlink()
    if how != "missing":
        end = content.rfind(b"\n", 0, len(content) // 2) + 1
        path.write_bytes(content[: end if how == "cut" else end + 5])


@pytest.mark.parametrize(
    ("folder", "pattern", "how"),
    [
        ("study", "items.jsonl", "cut"),
        ("study", "split.json", "torn"),
        ("study", "study.json", "missing"),
        ("study", "primary.json", "missing"),
        ("grid", "grid.json", "missing"),
        ("grid", "grid.json", "torn"),
        ("grid", "cells/other/**/items.jsonl", "cut"),
        ("grid", "cells/other/**/data.json", "missing"),
    ],
)
def test_a_damaged_record_is_named_and_then_rebuilt_by_run(home, folder, pattern, how):
    [file] = (home / folder).glob(pattern)
    whole, results = file.read_bytes(), (home / folder / "results.json").read_bytes()
    damage(file, how)
    command = evolve.replay_study if file.name in ("split.json", "data.json") else write_report
    with pytest.raises(InputError, match=f"{file.name} is .*Repeat the `evolve run` command"):
        command(home / folder)
    search_study(home / f"{folder}.yaml", home / folder)
    write_results(open_plan(home / folder))
    assert (file.read_bytes(), (home / folder / "results.json").read_bytes()) == (whole, results)


def test_items_are_not_rebuilt_from_data_that_has_changed(home):
    damage(home / "study/items.jsonl", "missing")
    data = home / "data/items.jsonl"
    data.write_text(data.read_text().replace("Which", "What"))
    with pytest.raises(InputError, match="the data or the split has changed since"):
        run_study(home / "study.yaml", home / "study")


@pytest.mark.parametrize("how", ["torn", "missing"])
def test_a_report_rebuilds_its_list_of_files(home, how):
    whole = (file := home / "study/report/report-files.json").read_bytes()
    damage(file, how)
    write_report(home / "study")
    assert file.read_bytes() == whole
