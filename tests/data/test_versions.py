"""A folder of an earlier format version keeps that version's way of reading data, even where it was wrong."""

import json
from pathlib import Path

import openpyxl
import pytest
from PIL import Image

from evolve import DataSource, evaluate, look_up_item, read_items, replay_study, run_study
from evolve.data.split.make import make_split
from evolve.data.split.manifest import read_split
from evolve.errors import InputError
from evolve.records.jsonl import encode_line, header

STORED = Path(__file__).parents[1] / "stored/0.1.0"
GAP = {"question": "Which?", "options": ["a. rib", "b. hip", "d. jaw", "e. toe"], "answer": "d"}
# Each row, with the question and the options that release 0.1.0 read from it.
RELEASED = [
    (GAP, "Which?", ("a. rib", "b. hip", "d. jaw", "e. toe")),
    (GAP | {"options": ["A. niger", "B. cereus"], "answer": "A. niger"}, "Which?", ("niger", "cereus")),
    ({"question": "Sort a. x b. y c. z\nOptions: (A) abc (B) cba", "answer": "A"}, None, ("x", "y", "z")),
    ({"question": "Which? (A) rib . (B) hip", "answer": "A"}, "Which? (A) rib . (B) hip", ("rib .", "hip")),
]


@pytest.mark.parametrize(("row", "question", "options"), RELEASED)
def test_version_1_reads_what_the_release_read(items_of, row, question, options):
    (item,) = items_of(row, version=1)
    assert (item.question, item.options) == (question or "Sort\nOptions: (A) abc (B) cba", options)
    assert items_of(row) != [item]


def test_version_1_counts_places_where_a_gold_letter_is_now_ambiguous(items_of):
    assert items_of(GAP | {"answer": "c"}, version=1)[0].gold == 2
    with pytest.raises(InputError, match="a label or a place"):
        items_of(GAP | {"answer": "c"})


def test_version_1_makes_options_only_of_yes_and_no(items_of):
    rows = [{"question": "Is it?", "answer": answer} for answer in ("No.", "true")]
    items = items_of(*rows, version=1, need="open")
    assert [(item.options, item.answer) for item in items] == [(("yes", "no"), "B"), ((), "true")]


def test_version_1_removes_a_list_only_if_it_holds_exactly_the_options(items_of):
    questions = ["Which?\nOptions: (A) rib (B) hip", "Which? (A) rib (B) hip (C) jaw"]
    rows = [{"question": text, "options": ["rib", "hip"], "answer": "A"} for text in questions]
    assert [item.question for item in items_of(*rows, version=1)] == ["Which?", questions[1]]


def test_version_1_moves_options_that_depend_on_position_in_other_languages(items_of):
    row = {"question": "¿Cuál?", "options": ["cadera", "codo", "Ninguna de las anteriores"], "answer": "A"}
    assert [items_of(row, version=n)[0].movable for n in (1, 2)] == [(0, 1, 2), (0, 1)]


def test_version_1_names_a_bad_row(items_of):
    with pytest.raises(InputError, match="line 2: the gold answer 'z' is none of the options"):
        items_of(GAP, GAP | {"answer": "z"}, version=1)


@pytest.fixture
def study(tmp_path, source_of, monkeypatch):
    """Writes a small study some of whose options depend on their position."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    spanish = {"options": ["cadera", "codo", "otra cosa", "Ninguna de las anteriores"]}
    source_of(*(GAP | {"question": f"Which, {n}?"} | (spanish if n % 2 else {}) for n in range(12)))

    def write(budget, **data):
        settings = {"data": {"path": "d.jsonl", **data}, "answerer": {"model": "simulated"}, "seeds": [0]}
        settings |= {"strategies": ["order_vote"], "budgets": [budget], "split": {"random": True}}
        (tmp_path / "study.yaml").write_text(json.dumps(settings | {"search": {"islands": 2}}))
        return tmp_path / "study.yaml"

    return write


def test_a_study_replays_its_named_options_and_refuses_a_change_to_them(tmp_path, study):
    run_study(study(2, keep_in_place="otra cosa"), tmp_path / "out")
    assert replay_study(tmp_path / "out").results == 1
    with pytest.raises(InputError, match=r"data\.keep_in_place was \['otra cosa'\]"):
        run_study(study(2), tmp_path / "out")


def test_a_split_of_version_1_opens_unless_the_data_has_changed(tmp_path, source_of):
    rows = [GAP | {"answer": "d. jaw"}] * 12
    make_split(source_of(*rows, version=1), tmp_path / "split.json", random=True)
    stored = json.loads((tmp_path / "split.json").read_text())["splits"]["test"]
    result = evaluate("fixed", source_of(*rows), tmp_path / "out", "simulated", split=tmp_path / "split.json")
    predictions = map(json.loads, result.predictions.read_text().splitlines())
    assert {(row["id"], row["gold"]) for row in predictions} == {(name, "D") for name in stored}
    changed = source_of(*rows[1:], GAP | {"answer": "a. rib"})
    with pytest.raises(InputError, match="The data has changed"):
        read_split(tmp_path / "split.json", read_items(changed), source=changed)


def test_a_split_of_version_1_follows_ids_that_are_now_read_with_their_format(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["id", "question", "answer"])
    for n in range(12):
        book.active.append([n, "Is it?", "yes"])
        book.active.cell(n + 2, 1).number_format = '"Q"0'
    book.save(tmp_path / "d.xlsx")
    source = DataSource(path=tmp_path / "d.xlsx")
    make_split(source.at_version(1), tmp_path / "split.json", random=True)
    stored = json.loads((tmp_path / "split.json").read_text())["splits"]["test"]
    split = read_split(tmp_path / "split.json", read_items(source), source=source)
    assert split.test == tuple(f"Q{name}" for name in stored)


@pytest.mark.parametrize(("folder", "id_"), [("fast", "q12"), ("eval", "q0")])
def test_an_item_of_version_1_is_found_with_its_calls_and_images(tmp_path, folder, id_):
    found = look_up_item(STORED / folder, id_, data=STORED / "data/items.jsonl", out=tmp_path)
    assert found.calls
    # The files are 12 by 10 pixels, and are enlarged as for a model today.
    assert {Image.open(path).size for path in (tmp_path / "images").iterdir()} == {(34, 28)}


def test_an_evaluation_of_version_2_keeps_its_items_and_says_so(tmp_path, source_of, caplog):
    source = source_of(
        {"key": "k7", "question": "Which? ① rib ② hip", "options": ["rib", "hip"], "answer": "A"}
    )
    (tmp_path / "old").mkdir()
    (tmp_path / "old/calls.jsonl").write_bytes(encode_line(header("calls", 2)))
    for name in ("old", "new"):
        evaluate("fixed", source, tmp_path / name, "simulated")
    assert caplog.text.count("is from an earlier release") == 1
    assert "①" in str(look_up_item(tmp_path / "old", "1"))
    assert "①" not in str(look_up_item(tmp_path / "new", "k7"))


def test_a_split_of_version_2_follows_rows_whose_ids_are_now_read_from_a_column(tmp_path, source_of):
    rows = [{"key": f"k{n + 1}", "question": f"Is it {n}?", "answer": "yes"} for n in range(12)]
    make_split(source_of(*rows, version=2), tmp_path / "split.json", random=True)
    stored = json.loads((tmp_path / "split.json").read_text())["splits"]["test"]
    split = read_split(tmp_path / "split.json", read_items(source := source_of(*rows)), source=source)
    assert set(split.test) == {f"k{name}" for name in stored}
