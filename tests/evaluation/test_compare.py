import json

import pytest
from scipy import stats

from evolve import compare
from evolve.errors import InputError


def write(path, rows):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def rows(right):
    return [
        {"id": f"q{n}", "group": f"g{n // 10}", "gold": "A", "prediction": "A" if ok else None, "correct": ok}
        for n, ok in enumerate(right)
    ]


def test_equal_groups_give_the_paired_t_test_on_their_means_in_any_row_order(tmp_path):
    a, b = [9, 4, 8, 10, 3, 9, 7, 10], [3, 5, 2, 6, 4, 1, 6, 3]
    first, second = (rows([n < count for count in counts for n in range(10)]) for counts in (a, b))
    write(tmp_path / "a/predictions.jsonl", first)
    result = compare(tmp_path / "a", write(tmp_path / "b.jsonl", second[::-1]))
    expected = stats.ttest_rel([x / 10 for x in a], [x / 10 for x in b])
    assert (result.delta, result.items, result.groups) == (30 / 80, 80, 8)
    assert (*result.ci, result.p) == pytest.approx((*expected.confidence_interval(), expected.pvalue))


def test_another_tools_table_borrows_the_groups_of_ours(tmp_path):
    (other := tmp_path / "other.csv").write_text(
        "Question ID;answer;pred\n" + "".join(f"q{n};a;{'(A)' if n < 5 else ''}\n" for n in range(20))
    )
    result = compare(write(tmp_path / "a.jsonl", rows([True] * 20)), other)
    assert (result.delta, result.groups) == (0.75, 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"id": "new"}, "only .*a.jsonl has 'q0'; only .*b.jsonl has 'new'"),
        ({"id": "q1"}, "line 2: the id 'q1' is repeated"),
        ({"gold": "B", "prediction": "B"}, "disagree on the gold of 'q0'"),
        ({"group": "g1"}, "disagree on the group of 'q0'"),
        ({"prediction": "C"}, "line 1: `correct` is true, with gold A and prediction C"),
        ({"correct": None, "prediction": "It is A, I think"}, "not both letters"),
    ],
)
def test_files_that_cannot_be_paired_are_refused(tmp_path, change, message):
    good = rows([True] * 12)
    with pytest.raises(InputError, match=message):
        compare(write(tmp_path / "a.jsonl", good), write(tmp_path / "b.jsonl", [good[0] | change, *good[1:]]))


@pytest.mark.parametrize(
    ("table", "accuracy"),
    [
        ("id,gold,pred\n1,1,1.0\n2,10,10.0\n3,2,\n4,1,10\n", 0.5),
        ("id,gold,pred\n1,yes,Yes.\n2,no,YES\n", 0.5),
        ("id,answer,label,pred,correct\n1,A,B,B,1\n2,A,C,C,1\n", 1),
    ],
)
def test_one_answer_written_two_ways_is_the_same(tmp_path, caplog, table, accuracy):
    (path := tmp_path / "a.csv").write_text(table)
    assert compare(path, path).a == accuracy
    assert "match no" not in caplog.text


def test_free_text_that_matches_no_gold_answer_is_warned_of(tmp_path, caplog):
    (path := tmp_path / "a.csv").write_text("id,gold,pred\n1,yes,yes it is\n2,no,no\n")
    assert compare(path, path).a == 0.5
    assert "1 of the predictions, such as 'yes it is'" in caplog.text


def test_a_column_that_may_not_be_gold_is_not_taken_for_it(tmp_path):
    (path := tmp_path / "a.csv").write_text("id,answer,label,pred\n1,A,B,B\n")
    with pytest.raises(InputError, match="answer or label could be the gold"):
        compare(path, path)
    path.write_text("id,answer,correct\nq0,A,1\nq1,C,0\n")
    assert compare(write(tmp_path / "b.jsonl", rows([True, True])), path).delta == 0.5
