"""Sets in which some or all of the gold answers are missing."""

import json

import pytest

from evolve import DataSource, InputError, check_data, make_split, read_items
from evolve.data.split.manifest import read_split

LISTED = "Which?\nA. left\nB. right"
# Each gives the row that has the answer A or B, or none.
LAYOUTS = {
    "options": lambda n: {"question": "Which?", "options": ["left", "right"], "answer": "AB"[n]},
    "positions": lambda n: {"question": "Which?", "choices": ["left", "right"], "label": n},
    "columns": lambda n: {"question": "Which?", "A": "left", "B": "right", "gold": ("left", "right")[n]},
    "listed": lambda n: {"question": LISTED, "answer": "AB"[n]},
    "yes/no": lambda n: {"question": "Is there a mass?", "answer": ("yes", "no")[n]},
    "1/0": lambda n: {"question": "Is there a mass?", "answer": 1 - n},
    "true/false": lambda n: {"statement": "There is a mass.", "label": ("true", "false")[n]},
    "ja/nein": lambda n: {"question": "Gibt es einen Tumor?", "answer": ("ja", "nein")[n]},
    "conversation": lambda n: {
        "messages": [{"role": "user", "content": LISTED}, {"role": "assistant", "content": "AB"[n]}]
    },
}


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def unanswered(row, blank=None):
    *_, key = row
    return row | {key: row[key][:1] if key == "messages" else blank}


def content(items):
    return [(item.id, item.group, item.question, item.options, item.letters) for item in items]


@pytest.mark.parametrize("blank", [None, "?", -1])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_study_gets_the_labelled_rows_and_predict_gets_all(layout, blank, tmp_path):
    rows = [LAYOUTS[layout](n % 2) for n in range(8)]
    whole = read_items(write(tmp_path / "whole.jsonl", rows))
    partly = write(tmp_path / "partly.jsonl", [*(unanswered(row, blank) for row in rows[:6]), *rows[6:]])
    assert read_items(partly) == whole[6:]
    every = read_items(partly, need="unlabelled")
    assert (content(every), [item.answer for item in every]) == (content(whole), [""] * 6 + ["A", "B"])
    [problem] = [problem for problem in check_data(partly).problems if problem.kind == "unlabelled"]
    assert problem.ids == tuple("123456")


@pytest.mark.parametrize("layout", sorted(LAYOUTS.keys() - {"true/false", "ja/nein"}))
def test_a_set_without_answers_has_the_items_of_its_labelled_copy(layout, tmp_path):
    rows = [LAYOUTS[layout](n % 2) for n in range(4)]
    whole = read_items(write(tmp_path / "whole.jsonl", rows))
    bare = write(tmp_path / "bare.jsonl", map(unanswered, rows))
    assert content(read_items(bare, need="unlabelled")) == content(whole)
    with pytest.raises(InputError, match="answer"):
        read_items(bare)


def test_only_questions_worded_as_yes_or_no_get_those_options(tmp_path, caplog):
    questions = ["Is there a mass?", "Is this CT or MRI?", "Where is it?", "Does it enhance or not?"]
    data = write(tmp_path / "q.jsonl", [{"question": question} for question in questions])
    assert [item.id for item in read_items(data, need="unlabelled")] == ["1", "4"]
    assert "worded as yes/no" in caplog.text
    assert "2 of its 4 questions are open-ended and are LEFT OUT" in caplog.text


@pytest.mark.parametrize("need", ["choices", "unlabelled"])
@pytest.mark.parametrize("text", ["hidden", "-1", "?"])
def test_an_answer_that_is_an_options_text_is_not_withheld(text, need, tmp_path):
    rows = [
        {"question": "Which?", "options": ["other", text], "answer": answer} for answer in (text, "other")
    ]
    assert [item.answer for item in read_items(write(tmp_path / "q.jsonl", rows), need=need)] == ["B", "A"]


def test_an_answers_file_may_cover_some_questions(tmp_path):
    data = write(tmp_path / "q.jsonl", [{"id": name, "question": LISTED} for name in "abc"])
    source = DataSource(path=data, answers=write(tmp_path / "a.jsonl", [{"id": "b", "answer": "B"}]))
    assert [item.id for item in read_items(source)] == ["b"]
    assert [item.answer for item in read_items(source, need="unlabelled")] == ["", "B", ""]


def test_a_split_holds_the_labelled_rows(tmp_path):
    rows = [LAYOUTS["options"](n % 2) | {"question": f"Which {n}?"} for n in range(30)]
    data = write(tmp_path / "q.jsonl", [*rows[:20], *(row | {"answer": ""} for row in rows[20:])])
    make_split(data, tmp_path / "split.json")
    split = read_split(tmp_path / "split.json", read_items(data))
    assert sorted(map(int, split.pool + split.holdout + split.test)) == list(range(1, 21))
