import json

import pytest

from evolve import run_study
from evolve.data.source import DataSource
from evolve.errors import InputError
from evolve.records.folder import Folder

QUESTIONS = [{"id": name, "question": "Which?", "options": ["rib", "hip"]} for name in ("Q-1", "007")]


@pytest.fixture
def joined(tmp_path, items_of):
    def read(name, text, rows=QUESTIONS, **settings):
        (tmp_path / name).write_text(text)
        return [(i.id, i.answer, i.metadata) for i in items_of(*rows, answers=tmp_path / name, **settings)]

    return read


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "id,answer,note\n007,A,x\nQ-1,B,y\n"),
        ("a.csv", "Our key\n\nQuestion ID;Solution\r\n007;rib\r\nQ-1;hip\r\n"),
        ("a.jsonl", '{"qid": "007", "label": 0}\n{"qid": "Q-1", "label": 1}'),
        ("a.json", '{"annotations": [{"id": "007", "gt": "a"}, {"id": "Q-1", "gt": "b"}]}'),
        ("a.json", '{"007": "A", "Q-1": ["B"]}'),
        ("a.json", '{"007": {"answer": "A"}, "Q-1": {"answer": "B"}}'),
    ],
)
def test_answers_are_joined_by_id_and_not_by_order(joined, name, text):
    assert joined(name, text) == [("Q-1", "B", {}), ("007", "A", {})]


def test_the_answers_file_replaces_a_withheld_answer_and_has_the_named_column(joined):
    rows = [row | {"correct_answer": "?"} for row in QUESTIONS]
    text = "id,first,second\n007,B,A\nQ-1,A,B\n"
    assert joined("a.csv", text, rows, columns={"answer": "second"}) == [("Q-1", "B", {}), ("007", "A", {})]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("id,answer\nQ-1,B\n7,A", "no answer for 1 of the 2 questions, with the ids '007'.*ids '7' instead"),
        ("id,answer\nQ-1,B\n007,A\nQ-1,A", r"repeats the ids 'Q-1' \(line 2, line 4\)"),
        ("id,answer\nQ-1,B\n,A", "line 3: no id"),
        ("Q-1,B\n007,A", "no id column.*header"),
        ("id,first,second\nQ-1,A,B", "--column answer=NAME"),
        ("id,answer\n", "holds no answers"),
    ],
)
def test_a_faulty_answers_file_is_named_with_its_ids(joined, text, cause):
    with pytest.raises(InputError, match=rf"a\.csv.*{cause}"):
        joined("a.csv", text)


def test_ids_are_joined_after_a_program_has_respelled_them_unless_that_merges_two(joined):
    rows = [QUESTIONS[0] | {"id": name} for name in (4, "\u00e9")]
    assert joined("a.csv", "id,answer\ne\u0301,A\n4.0,B", rows) == [("4", "B", {}), ("\u00e9", "A", {})]
    rows[1]["id"] = "4.0"
    assert joined("a.csv", "id,answer\n4.0,B", rows) == [("4.0", "B", {})]


def test_a_study_reads_its_answers_file_and_notices_a_change_to_it(tmp_path, source_of, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    source_of(*(QUESTIONS[0] | {"id": n, "question": f"Which, {n}?"} for n in range(12)))
    gold = {str(n): "AB"[n % 2] for n in reversed(range(12))}
    (tmp_path / "key.json").write_text(json.dumps(gold))
    settings = {"data": {"path": "d.jsonl", "answers": "key.json"}, "answerer": {"model": "simulated"}}
    settings |= {"strategies": ["order_vote"], "seeds": [0], "budgets": [0], "split": {"random": True}}
    (tmp_path / "study.yaml").write_text(json.dumps(settings))
    run_study(tmp_path / "study.yaml", tmp_path / "out")
    assert {name: item.answer for name, item in Folder(tmp_path / "out").items().items()} == gold
    (tmp_path / "key.json").write_text(json.dumps(dict.fromkeys(gold, "A")))
    with pytest.raises(InputError, match="changed"):
        run_study(tmp_path / "study.yaml", tmp_path / "out")


def test_answers_without_a_question_are_warned_of(joined, caplog):
    assert len(joined("a.csv", "id,answer\n007,A\nQ-1,B\nQ-2,B")) == 2
    assert "match no question: the ids 'Q-2'" in caplog.text


def test_questions_without_ids_are_not_joined_by_row_number(joined):
    with pytest.raises(InputError, match="no id column to join"):
        joined("a.csv", "id,answer\n1,A", [{"question": "Which?", "options": ["rib", "hip"]}])


def test_the_path_of_the_answers_moves_with_the_study_file(tmp_path):
    source = DataSource(path="d.csv", answers="keys/a.csv")
    assert source.resolved(tmp_path).answers == str(tmp_path / "keys/a.csv")
    assert source.resolved(tmp_path).relative_to(tmp_path) == source
