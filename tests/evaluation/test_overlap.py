"""The items that a strategy's search has met stay out of its scores."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from evolve import InputError, audit, compare, evaluate, predict, run_study
from evolve.models.simulated.items import write_items
from evolve.records.evaluation import open_evaluation
from evolve.records.folder import open_study
from evolve.records.overlap import SearchedImages
from evolve.records.plan import open_plan
from evolve.report.exports import strategy_files
from evolve.report.grid.conclusions import grid_warnings
from evolve.report.grid.results import GridResults
from evolve.report.paper.methods import evaluation_methods, grid_methods
from evolve.report.results import Results
from evolve.study.run import search_study


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A study, and new data with one item for each kind of overlap and three with none."""
    home = tmp_path_factory.mktemp("overlap")
    data = write_items(home / "data", 40, images=1)
    settings = {"data": "data/items.jsonl", "answerer": {"model": "simulated"}, "strategies": ["fixed"]}
    (home / "study.yaml").write_text(json.dumps(settings | {"seeds": [0], "budgets": [2]}))
    search_study(home / "study.yaml", home / "study")
    files = strategy_files(Results(open_study(home / "study")), [], None)
    (home / "study/report").mkdir()
    (home / "study/report/winner.yaml").write_text(files["winner.yaml"])
    parts, rows = open_study(home / "study").items, map(json.loads, data.read_text().splitlines())
    pool, holdout, test = map({parts[row["id"]].part: row for row in rows}.get, ("pool", "holdout", "test"))
    new = {"question": "A new question?", "options": ["x", "y"], "answer": "A", "images": [], "group": "new"}
    shutil.copy(home / "data" / holdout["images"][0], home / "data/renamed.png")
    rows = [
        pool | {"id": "item", "group": "renamed"},
        new | {"id": "image", "images": ["renamed.png"]},
        new | {"id": "group", "group": pool["group"], "question": "Another?"},
        new | {"id": pool["id"], "question": "Only the id is the same?"},
        new | {"id": "fresh", "question": "And this?"},
        test,
    ]
    (home / "data/new.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return home


ALL = {"item": "item", "image": "image", "group": "group"}


def searched(strategy, home, out, command=evaluate):
    result = command(strategy, home / "data/new.jsonl", out, "simulated", keep_searched=True)
    rows = map(json.loads, result.predictions.read_text().splitlines())
    found = {row["id"]: row["searched"] for row in rows if "searched" in row}
    assert result.searched == len(found)
    return found, " ".join(result.warnings)


@pytest.mark.parametrize("command", [evaluate, predict])
def test_the_winner_in_its_folder_counts_each_kind_of_overlap(home, tmp_path, command):
    found, warnings = searched(home / "study/report/winner.yaml", home, tmp_path, command)
    assert found == ALL
    assert "has met 3 of these 6 items" in warnings
    assert "1 through a shared image file" in warnings
    assert "this copy" not in warnings


@pytest.mark.parametrize("command", [evaluate, predict])
def test_by_default_only_unseen_items_are_scored_and_compared(home, tmp_path, command):
    data = home / "data/new.jsonl"
    result = command(home / "study/report/winner.yaml", data, tmp_path / "winner", "simulated")
    rows = [json.loads(row) for row in result.predictions.read_text().splitlines()]
    scored = [row for row in rows if "searched" not in row]
    assert (len(rows), result.searched) == (3 if command is evaluate else 6, 3)
    assert len(scored) == 3 and ALL.keys().isdisjoint(row["id"] for row in scored)
    assert result.accuracy == sum(row["correct"] for row in scored) / 3
    assert open_evaluation(tmp_path / "winner").scores.items == 3
    evaluate("fixed", data, tmp_path / "start", "simulated")
    assert compare(tmp_path / "winner", tmp_path / "start").items == 3


def test_a_group_in_another_spelling_is_met_and_nothing_is_scored_if_every_item_is(home, tmp_path):
    groups = {item.group for item in open_study(home / "study").items.values() if item.part == "pool"}
    rows = [
        {
            "id": f"later-{n}",
            "group": group.upper(),
            "question": f"{n}?",
            "options": ["x", "y"],
            "answer": "A",
        }
        for n, group in enumerate(sorted(groups))
    ]
    (data := tmp_path / "later.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    for command in evaluate, audit:
        with pytest.raises(InputError, match=r"through a shared group name.*--keep-searched"):
            command(home / "study/report/winner.yaml", data, tmp_path / "out", "simulated")


def test_a_copy_of_the_winner_is_checked_by_its_hashes_and_says_so(home, tmp_path):
    text = (home / "study/report/winner.yaml").read_text()
    (tmp_path / "mine.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    found, warnings = searched(tmp_path / "mine.yaml", home, tmp_path / "out")
    # The last two are in the group of the item with the searched image.
    assert found.pop("item") == found.pop("image") == "image"
    assert ("fresh" in found, list(found.values())) == (True, ["group", "group"])
    assert "this copy names no group" in warnings


def test_a_copied_winner_knows_its_items_without_images_and_through_them_their_groups(tmp_path):
    data = write_items(tmp_path / "data", 40, images=0)
    settings = {"data": data, "answerer": {"model": "simulated"}, "strategies": ["fixed"]}
    run_study(settings | {"seeds": [0], "budgets": [0]}, tmp_path / "study")
    copy = shutil.copy(tmp_path / "study/report/winner.yaml", tmp_path / "copy.yaml")
    items = open_study(tmp_path / "study").items
    rows = [json.loads(row) for row in data.read_text().splitlines()]
    met = next(row for row in rows if items[row["id"]].part == "pool")
    rows.append(met | {"id": "later", "question": "Another question about this patient?"})
    renamed = (row | {"id": f"new-{row['id']}", "group": f"new-{row['group']}"} for row in rows)
    data.write_text("".join(json.dumps(row) + "\n" for row in renamed))
    result = evaluate(copy, data, tmp_path / "out", "simulated")
    scored = {json.loads(row)["id"] for row in result.predictions.read_text().splitlines()}
    assert scored == {f"new-{item.id}" for item in items.values() if item.part == "test"}


def test_the_hashes_in_a_file_depend_on_nothing_but_the_images(home):
    items = open_study(home / "study").items.values()
    renamed = [replace(item, id="x", group="y", question="z", options=("1", "2")) for item in items]
    assert (home / "study/report/winner.yaml").read_text().endswith(SearchedImages.of(renamed).line)


def test_the_winner_of_folds_is_checked_against_its_own_fold(home, tmp_path):
    settings = {"data": home / "data/items.jsonl", "answerer": {"model": "simulated"}, "folds": 2}
    run_study(settings | {"strategies": ["fixed"], "seeds": [0], "budgets": [0]}, tmp_path / "folds")
    result = evaluate(tmp_path / "folds/report/winner.yaml", settings["data"], tmp_path / "out", "simulated")
    scored = {json.loads(row)["id"] for row in result.predictions.read_text().splitlines()}
    folds = open_plan(tmp_path / "folds").studies.values()
    assert scored in [{item.id for item in fold.items.values() if item.part == "test"} for fold in folds]
    assert not any("this copy" in warning for warning in result.warnings)
    results = GridResults(open_plan(tmp_path / "folds"))
    assert "scored 1 time outside these runs" in grid_methods(results)
    assert any("scored 1 time outside" in warning for warning in grid_warnings(results))


def test_other_items_with_the_same_ids_are_no_use_of_the_test_part(home, tmp_path):
    study = open_study(shutil.copytree(home / "study", tmp_path / "study"))
    rows = [{"id": id_, "question": "Other?", "options": ["x", "y"], "answer": "A"} for id_ in study.items]
    (tmp_path / "other.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    winner, before = tmp_path / "study/report/winner.yaml", len(study.test_uses)
    evaluate(winner, tmp_path / "other.jsonl", tmp_path / "other", "simulated")
    assert len(open_study(tmp_path / "study").test_uses) == before
    evaluate(winner, home / "data/new.jsonl", tmp_path / "new", "simulated")
    assert len(open_study(tmp_path / "study").test_uses) == before + 1


def test_compare_and_the_methods_say_it_too(home, tmp_path):
    searched(home / "study/report/winner.yaml", home, tmp_path / "winner")
    searched("fixed", home, tmp_path / "start")
    [warning] = compare(tmp_path / "winner", tmp_path / "start").warnings
    assert "winner/predictions.jsonl: its strategy's search has met 3 of the 6 items" in warning
    methods = evaluation_methods(open_evaluation(tmp_path / "winner"))
    assert "had met 3 of these items" in methods


def test_predict_names_each_setting_that_is_not_the_studys(home, tmp_path):
    def differences(model, **options):
        winner, data = home / "study/report/winner.yaml", home / "data/new.jsonl"
        return [
            w for w in predict(winner, data, tmp_path, model, **options).warnings if "other settings" in w
        ]

    assert differences("simulated") == []
    model, images = differences({"model": "simulated", "revision": "2"}, images={"max_side": 30})
    assert "the study has simulated, and this command has simulated (revision 2)" in model
    assert "max_side: the study has 768, and this command has 30" in images


def test_audit_says_it_too(home, tmp_path):
    result = audit(home / "study/report/winner.yaml", home / "data/new.jsonl", tmp_path, "simulated")
    assert any("has met 3 of these 6 items" in sentence for sentence in result.sentences)


def test_the_test_part_and_built_in_strategies_give_no_warning(home, tmp_path):
    data, split = home / "data/items.jsonl", home / "study/split.json"
    winner = home / "study/report/winner.yaml"
    assert evaluate(winner, data, tmp_path, "simulated", split=split).searched == 0
    assert evaluate("fixed", data, tmp_path, "simulated", split=split, part="pool").searched == 0
    on_pool = evaluate(winner, data, tmp_path, "simulated", split=split, part="pool")
    assert on_pool.searched == on_pool.items


@pytest.mark.parametrize("cut", [4, 5])
def test_a_copy_whose_hashes_are_cut_says_that_it_cannot_be_checked(home, tmp_path, cut):
    (tmp_path / "w.yaml").write_text((home / "study/report/winner.yaml").read_text().rstrip()[:-cut])
    found, warnings = searched(tmp_path / "w.yaml", home, tmp_path / "out")
    assert (found, "cannot be checked for overlap" in warnings) == ({}, True)
    with pytest.raises(InputError, match="cannot show which items"):
        evaluate(tmp_path / "w.yaml", home / "data/new.jsonl", tmp_path / "out", "simulated")


def test_a_winner_of_the_first_release_is_checked_against_its_folder(tmp_path):
    home = shutil.copytree(Path(__file__).parent.parent / "stored/v1", tmp_path / "v1")
    study = open_study(home / "out")
    block = study.runs[0].candidates[0].block
    (home / "out/w.yaml").write_text(f"# Selected on the holdout by the study x.\n{json.dumps(block)}")
    result = evaluate(home / "out/w.yaml", home / "data/items.jsonl", tmp_path / "out", "simulated")
    assert result.searched == sum(item.part != "test" for item in study.items.values()) > 0
