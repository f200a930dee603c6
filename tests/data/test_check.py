import json

import numpy as np
import pytest
from openpyxl import Workbook
from PIL import Image
from typer.testing import CliRunner

from evolve.cli import application
from evolve.data.check import check_data
from evolve.data.reader import read_items
from evolve.data.source import DataSource
from evolve.errors import InputError


def write(folder, change=lambda n: {}):
    base = {"question": "Which?", "images": []}
    rows = [
        base | {"id": f"q{n}", "options": [f"{x}{n}" for x in "xyz"], "answer": "ABC"[n % 3]} | change(n)
        for n in range(60)
    ]
    (folder / "d.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder / "d.jsonl"


@pytest.mark.parametrize(
    ("change", "kinds"),
    [
        (lambda n: {}, []),
        (lambda n: {"answer": "B"}, ["skewed_answers"]),
        (lambda n: {"options": [f"{k}{n}" * (1 + (k == n % 3)) for k in range(3)]}, ["longest_option"]),
        (lambda n: {"group": max(n, 20)}, ["huge_groups"]),
        (lambda n: {"ward": f"W-{n // 3:03}"}, ["unstated_group"]),
        (lambda n: {"options": ["x", "X", "y"]}, ["duplicate_options"]),
        (lambda n: {"options": ["x", "y", "None of the above"]}, ["positional_options"]),
        (lambda n: {"question": "Which? (A) one (B) two (C) three"}, ["options_in_question"]),
        (
            lambda n: {"question": f"Which? A. x{n} B. y{n} C. z{n} D. more"},
            ["positional_options", "options_in_question"],
        ),
        (
            lambda n: {"question": "Which? A. y B. x", "options": ["x", "y"], "answer": "AB"[n % 2]},
            ["options_in_question"],
        ),
        (lambda n: {"question": f"Which?\none: x{n}\ntwo: y{n}\nthree: z{n}"}, ["options_in_question"]),
        (lambda n: {"context": "A smoker of 65."}, ["unused_context"]),
        (lambda n: {"question": "In <image 1>?"}, ["absent_image"]),
        (lambda n: {"images": ["gone.png"]}, ["unreadable_images"]),
    ],
)
def test_each_problem_gives_its_warning_and_no_other(tmp_path, change, kinds):
    assert [problem.kind for problem in check_data(write(tmp_path, change)).problems] == kinds


def test_a_near_copy_in_another_group_is_leakage(tmp_path):
    for seed in range(3):
        blobs = np.random.default_rng(seed).integers(0, 256, (16, 16), dtype=np.uint8)
        Image.fromarray(blobs).resize((200, 200)).save(tmp_path / f"{seed}.png")
    Image.open(tmp_path / "0.png").resize((120, 120)).save(tmp_path / "copy.jpg", quality=50)
    images = dict(enumerate([["0.png"], ["copy.jpg"], ["1.png"], ["1.png"], ["2.png"]]))
    path = write(tmp_path, lambda n: {"images": images.get(n, []), "group": 2 if n == 3 else n})
    assert [(p.kind, p.ids) for p in check_data(path).problems] == [("shared_pictures", ("q0", "q1"))]


def test_the_command_prints_the_counts_or_exits_with_2(tmp_path):
    path = str(write(tmp_path, lambda n: {"ward": n // 2}))
    result = json.loads(
        CliRunner().invoke(application(), ["check", path, "--group", "ward", "--json"]).stdout
    )
    assert (result["items"], result["groups"], result["problems"]) == (60, 30, [])
    assert CliRunner().invoke(application(), ["check", path, "--column", "group=bed"]).exit_code == 2


def test_real_metadata_is_checked_without_text_or_images(real_data):
    result = check_data(real_data / "medframeqa/metadata.jsonl")
    assert result.items == 2851
    assert [problem.kind for problem in result.problems] == ["no_question", "skewed_answers", "huge_groups"]


HEADER = "id,question,A,B,answer,images\n"


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        ((HEADER + "1,Lésion?,x,y,A,\n").encode("cp1252"), "encoding"),
        ((HEADER + "1,Which?,x,y,A,\n2,Which?,x,y,B\n").encode(), "short_rows"),
        ((HEADER + '1,"Big" or not?,x,y,A,\n').replace(",", "\t").encode(), "stray_quotes"),
        ((HEADER + '1,"Which?,x,y,A,\n2,Which?",x,y,A,\n').encode(), "stray_quotes"),
    ],
)
def test_an_assumption_about_the_file_is_a_problem_and_is_said_once(tmp_path, caplog, content, kind):
    (tmp_path / "d.csv").write_bytes(content)
    (problem,) = check_data(tmp_path / "d.csv").problems
    assert (problem.kind, caplog.messages) == (kind, [])
    read_items(tmp_path / "d.csv")
    assert caplog.messages == [problem.message]


def test_a_number_format_that_is_not_applied_is_a_problem(tmp_path):
    book = Workbook()
    for row in (HEADER.strip().split(","), [1, "Size?", 5, 6, "A"]):
        book.active.append(row)
    book.active["C2"].number_format = '[>5]0" cm";0'
    book.save(tmp_path / "d.xlsx")
    source = DataSource(path=tmp_path / "d.xlsx", subset="Sheet")
    assert [problem.kind for problem in check_data(source).problems] == ["number_formats"]


def test_an_assumption_about_the_file_is_logged_before_an_error(tmp_path, caplog):
    (tmp_path / "d.csv").write_bytes((HEADER + "1,Lésion?,x,y,Z,\n").encode("cp1252"))
    with pytest.raises(InputError):
        check_data(tmp_path / "d.csv")
    assert "Windows-1252" in caplog.text


@pytest.mark.parametrize(
    ("row", "settings", "kind"),
    [
        ({"answer": ["A", "C"]}, {"skip_multiple": True}, "several_answers"),
        ({"options": [], "answer": "liver"}, {"skip_open": True}, "open_questions"),
        ({"options": ["A. niger", "B. cereus"], "answer": "B"}, {}, "option_labels"),
    ],
)
def test_a_warning_about_rows_has_all_their_ids(tmp_path, row, settings, kind):
    path = write(tmp_path, lambda n: row if n < 7 else {})
    found = {problem.kind: problem.ids for problem in check_data(DataSource(path=path, **settings)).problems}
    assert found[kind] == ("q0", "q1", "q2", "q3", "q4", "q5", "q6")


@pytest.mark.parametrize("key", ["split", "subset", "revision"])
def test_a_setting_that_chooses_nothing_in_the_file_is_a_problem(tmp_path, key):
    (problem,) = check_data(DataSource(path=write(tmp_path), **{key: "test"})).problems
    assert problem.kind == "unused_setting"
    assert f"the whole file is read, in spite of --data-{key} " in problem.message


def test_a_split_that_chooses_rows_is_no_problem(tmp_path):
    path = write(tmp_path, lambda n: {"split": "test" if n < 30 else "train"})
    result = check_data(DataSource(path=path, split="test"))
    assert (result.items, result.problems) == (30, ())
