import json
from pathlib import Path

import pytest

from evolve.data.reader import read_items
from evolve.data.source import DataSource
from evolve.errors import InputError

ROW = {"question": "Which?", "options": ["cyst", "mass", "gas"], "answer": "B", "images": []}


@pytest.fixture
def read(tmp_path):
    def run(*changes, base=ROW, need="choices", **settings):
        rows = [{"id": f"q{n}"} | base | change for n, change in enumerate(changes, 1)]
        (tmp_path / "d.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return read_items(DataSource(path=tmp_path / "d.jsonl", **settings), need=need)

    return run


@pytest.mark.parametrize(
    ("given", "options"),
    [
        (["None", "NA", "null", "no", "007"], ("None", "NA", "null", "no", "007")),
        (["A large effusion", "A small effusion"], ("A large effusion", "A small effusion")),
        (["A. fumigatus", "C. albicans"], ("A. fumigatus", "C. albicans")),
        (["A. x", "(B) y", "c: z"], ("x", "y", "z")),
        ("['x, y', \"it's\", None, 1.50]", ("x, y", "it's", "1.50")),
        ("['None', 'nan', nan]", ("None", "nan")),
        (["A:B ratio", "B:C ratio"], ("A:B ratio", "B:C ratio")),
        (["(a) and (b)", "(b) and (c)"], ("(a) and (b)", "(b) and (c)")),
        (["A\u3001x", "B\uff0ey"], ("x", "y")),
        ("A. x\ngoes on\nB. y", ("x goes on", "y")),
        ({"A": "B. cereus", "B": "A. niger"}, ("B. cereus", "A. niger")),
        ("['x' 'y'\n 'z']", ("x", "y", "z")),
        (["5\xa0mm", "x"], ("5 mm", "x")),
        ("[['x', 'y']]", ("x", "y")),
        ("x, y | z", ("x, y", "z")),
        ("A. x B. y", ("x", "y")),
        ("A) x\nB) y", ("x", "y")),
        ({"B": "y", "A": "x"}, ("x", "y")),
        ({"label": ["A", "B"], "text": ["x", "y"]}, ("x", "y")),
        ([{"letter": "B", "content": "y"}, {"letter": "A", "content": "x"}], ("x", "y")),
    ],
)
def test_options_keep_their_text(read, given, options):
    assert read({"options": given})[0].options == options


@pytest.mark.parametrize("gold", ["b", "(B)", ["B"], '["B"]', "mass", " Mass.", "B. mass", "Option B"])
def test_gold_is_read_in_any_usual_form(read, gold):
    assert read({"answer": gold})[0].answer == "B"


def test_an_integer_gold_needs_its_base_unless_the_data_settles_it(read):
    with pytest.raises(InputError, match="--answer-base"):
        read({"answer": 1}, {"answer": 2})
    assert read({"answer": 1}, answer_base=0)[0].answer == "B"
    assert read({"answer": 1}, {"answer": 0})[0].answer == "B"
    assert read({"answer": 1}, {"answer": 3})[0].answer == "A"


def test_a_gold_that_is_both_a_position_and_a_text_is_not_guessed(read):
    numbers = ROW | {"options": ["3", "7", "1"]}
    with pytest.raises(InputError, match="could be"):
        read({"answer": 3}, base=numbers)
    assert read({"answer": 3}, {"answer": 7}, base=numbers)[0].answer == "A"


def test_the_column_settles_whether_a_letter_is_an_options_text(read):
    blood = ROW | {"options": ["O", "A", "B"]}
    assert read({"answer": "A"}, {"answer": "C"}, base=blood)[0].answer == "A"
    assert read({"answer": "A"}, {"answer": "O"}, base=blood)[0].answer == "B"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"answer": ["A", "B"]}, "2 gold answers"),
        ({"answer": "A, C"}, "several options"),
        ({"answer": "D"}, "none of the options"),
        ({"answer": "B. gas"}, "none of the options"),
        ({"options": [], "answer": "liver"}, "open question"),
        ({"options": ["one"]}, "only one option"),
        ({"options": "x, y"}, "cannot tell the options apart"),
        ({"options": "[x; y]"}, "cannot tell the options apart"),
        ({"options": ["B. x", "A. y"]}, "a label or a place"),
        ({"options": ["data:image/png;base64," + "A" * 40, "x"]}, "option A is itself an image"),
        ({"options": list("x" * 27)}, "limit of 26"),
        ({"id": "q1"}, "duplicate id: line 1"),
        ({"question": " "}, "no question"),
        ({"question": "x" * 100_001}, "limit of 100,000"),
        ({"question": "\ud83d"}, "half of a Unicode"),
        ({"images": ["a.png"] * 257}, "limit of 256"),
    ],
)
def test_a_bad_row_is_named_with_its_cause(read, change, cause):
    with pytest.raises(InputError, match=rf"d\.jsonl, line 2 \(id q\d\): .*{cause}"):
        read({}, change)


def test_open_questions_are_kept_or_skipped_only_when_asked(read, caplog):
    rows = {}, {"options": [], "answer": "liver"}
    assert [(item.letters, item.answer) for item in read(*rows, need="open")] == [("ABC", "B"), ("", "liver")]
    assert [item.id for item in read(*rows, skip_open=True)] == ["q1"]
    assert "1 of its 2 questions" in caplog.text


def test_gold_stays_with_its_text_past_an_empty_column(read):
    (item,) = read({"A": "", "B": "x", "C": "y"}, base={"question": "?", "answer": "C"})
    assert (item.letters, item.answer, item.options[item.gold]) == ("BC", "C", "y")


@pytest.mark.parametrize(
    "listing",
    [
        "\nAnswer Choices: (A) cyst (B) mass (C) gas",
        "\nA. cyst\nB. mass\nC. gas\n",
        " Options: a) Cyst, b) Mass, or c) Gas.",
        "\nOptions:\n- cyst\n- mass\n- gas",
        "\n**A.** cyst\n**B.** mass\n**C.** gas",
        "\nA - cyst\nB - mass\nC - gas",
        "\nOption A: cyst\nOption B: mass\nOption C: gas",
        "\nA\u3001cyst\nB\u3001mass\nC\u3001gas",
        " (A) cyst (B) mass and (C) gas",
        " Options: ['cyst', 'mass', 'gas']",
        " Choices: cyst, mass, gas",
        "\n1. cyst\n2. mass\n3. gas",
    ],
)
def test_options_repeated_in_the_question_are_removed(read, listing):
    assert read({"question": "A cyst, a mass or gas?" + listing})[0].question == "A cyst, a mass or gas?"


def test_options_repeated_in_the_context_are_removed(read):
    base = {"question": "Which?", "options": ["cyst", "mass"], "answer": "B"}
    assert read({"hint": "Look.\nA. cyst\nB. mass"}, base=base)[0].question == "Look.\nWhich?"


def test_a_longer_list_in_the_question_stays_whole(read):
    question = "Which?\nA. cyst\nB. mass\nC. gas\nD. bone"
    assert read({"question": question})[0].question == question


def test_a_gold_position_keeps_its_text_past_a_skipped_number(read):
    (item,) = read({"options": {"1": "x", "3": "y", "4": "z"}, "answer": 3}, answer_base=1)
    assert item.options[item.gold] == "y"


def test_options_that_are_image_paths_are_shown_as_images(read):
    (item,) = read({"options": ["a.png", "b.png"], "answer": "b.png", "images": ["q.png", "b.png"]})
    assert [ref.written for ref in item.images] == ["q.png", "b.png", "a.png"]
    assert (item.options, item.answer) == (("<image 3>", "<image 2>"), "B")


def test_placeholders_keep_their_images_past_an_absent_column(read):
    base = {"options": ["x", "y"], "answer": "A", "image_1": "a.png", "image_3": "c.png", "image_4": "d.png"}
    assert read({"question": "See <image 3>."}, base=base)[0].question == "See <image 2>."


def test_placeholders_may_count_from_zero_if_every_row_does(read):
    base = ROW | {"images": ["a.png", "b.png"]}
    items = read({"question": "<image 1> or <image 0>?"}, {"question": "<image 1>?"}, base=base)
    assert [item.question for item in items] == ["<image 2> or <image 1>?", "<image 2>?"]
    with pytest.raises(InputError, match=r"line 2.*past the last image"):
        read({"question": "<image 0>?"}, {"question": "<image 2>?"}, base=base)


def test_a_column_of_images_that_is_not_shown_is_named(read, caplog):
    base = {"question": "?", "options": ["x", "y"], "answer": "A", "image": "a.png"}
    read({"image_url": "https://example.org/a.png"}, base=base)
    assert "not shown" not in caplog.text
    read({"follow_up": "b.png"}, base=base)
    assert "the images in follow_up are not shown" in caplog.text


def test_a_rationale_is_hidden_under_any_spelling_and_at_any_depth(read):
    extra = {"reasoningChain": "x", "explanation2": "x", "correctAnswerText": "x", "resolution": "720p"}
    (item,) = read(extra | {"info": {"Explanation": "x", "site": "eye"}})
    assert item.metadata == {"resolution": "720p", "info": '{"site": "eye"}'}


def test_options_found_only_in_the_question_are_taken_from_it(read):
    (item,) = read({}, base={"question": "In Fig. A: which?\nA. cyst\nB. mass", "answer": "b"})
    assert (item.question, item.options, item.answer) == ("In Fig. A: which?", ("cyst", "mass"), "B")


def test_frames_come_in_numeric_order_and_a_url_is_none(read):
    frames = {f"image_{n}": f"{n}.png" for n in (10, 1, 2, 9, 3, 4, 5, 6, 7, 8)}
    (item,) = read(frames | {"images": None, "image_url": ["https://example.org/a.png"]})
    assert [Path(ref.name).stem for ref in item.images] == [str(n) for n in range(1, 11)]


def test_placeholders_keep_their_images(read):
    base = {"options": ["x", "y"], "answer": "A", "image_1": None, "image_2": "a.png", "image_3": "b.png"}
    gap, bare, text = read(
        {"question": "Is <image 3> later than <image_2>?"},
        {"question": "Which?", "options": ["<image>", "<image>"]},
        {"question": "Is {this} an <image> tag?"},
        base=base,
    )
    assert gap.question == "Is <image 2> later than <image 1>?"
    assert bare.options == ("<image 1>", "<image 2>")
    assert text.question == "Is {this} an <image> tag?"


def test_nothing_that_gives_the_answer_away_is_metadata(read):
    extra = {
        "reasoning_chain": "x",
        "Explanation": "x",
        "answer_text": "x",
        "answer_type": "t",
        "Organ": "eye",
    }
    rows = [extra | {"answer": a, "finding": f} for a, f in [("A", "cyst"), ("B", "mass")] * 2]
    assert read(*rows)[0].metadata == {"answer_type": "t", "organ": "eye"}
    assert read(*rows, columns={"hidden": "organ"})[0].metadata == {"answer_type": "t"}


def test_ids_are_kept_whole(read):
    ids = ["-a_b__1", "Crohn\u2019s [2] (x)", "007", "7"]
    assert [item.id for item in read(*({"id": name} for name in ids))] == ids


def test_the_own_format_is_grouped_only_as_it_says(read):
    assert read({"video_id": "v"})[0].group == "q1"
    (item,) = read({"video_id": "v"}, columns={"group": "Video ID"})
    assert (item.group, item.metadata) == ("v", {"video_id": "v"})


def test_a_set_without_options_gives_its_yes_no_rows_grouped_by_image(read, caplog):
    base = {"question": "?", "image_name": "a.jpg"}
    items = read({"answer": "No"}, {"answer": "liver"}, {"answer": "yes"}, base=base)
    assert [(i.id, i.group, i.options[i.gold]) for i in items] == [
        ("q1", "a.jpg", "no"),
        ("q3", "a.jpg", "yes"),
    ]
    assert "1 of its 3 questions are open-ended" in caplog.text
    with pytest.raises(InputError, match="open-ended"):
        read({"answer": "liver"}, base=base)


def test_metadata_alone_will_do_only_where_no_question_is_asked(read):
    base = {"video_id": "v", "correct_answer": "c"}
    assert [(item.group, item.answer) for item in read({}, base=base, need="metadata")] == [("v", "C")]
    with pytest.raises(InputError, match="--column question=NAME"):
        read({}, base=base)


def test_columns_with_odd_names_are_mapped(read):
    base = {"Frage": "?", "eins": "x", "zwei": "y", "richtig": "y"}
    columns = {"question": "Frage", "options": "eins,zwei", "answer": "richtig"}
    assert read({}, base=base, columns=columns)[0].answer == "B"
    with pytest.raises(InputError, match="Did you mean 'frage'"):
        read({}, base=base, columns=columns | {"question": "Frag"})


def test_local_paths_move_with_their_base_and_hub_ids_do_not(tmp_path):
    source = DataSource(path="data/a.csv", images="../pictures")
    assert source.resolved(tmp_path).images == str(tmp_path.parent / "pictures")
    assert source.resolved(tmp_path).relative_to(tmp_path) == source
    assert DataSource.parse("owner/set", "x").resolved(tmp_path).path == "owner/set"


def test_a_group_named_after_its_picture_is_no_unused_image(tmp_path, caplog):
    row = {"id": "q", "question": "Which?", "options": ["x", "y"], "answer": "A", "images": ["a.png"]}
    (tmp_path / "items.jsonl").write_text(json.dumps(row | {"group": "a.png"}))
    assert read_items(tmp_path / "items.jsonl")[0].group == "a.png"
    assert "not shown" not in caplog.text


def test_one_file_gives_only_the_publishers_split_that_was_asked_for(read):
    rows = {"split": "train"}, {"split": "Test"}, {"split": "test"}
    assert [item.id for item in read(*rows, split="test")] == ["q2", "q3"]
    assert len(read(*rows)) == 3
    with pytest.raises(InputError, match="its splits are train, test"):
        read(*rows, split="dev")
    with pytest.raises(InputError, match="line 4: the split is empty"):
        read(*rows, {}, split="test")


def test_a_files_only_list_does_not_pass_for_another_split(tmp_path):
    (tmp_path / "d.json").write_text(json.dumps({"train": [ROW]}))
    assert len(read_items(DataSource(path=tmp_path / "d.json", split="train"))) == 1
    with pytest.raises(InputError, match="holds the list train, and no 'test'"):
        read_items(DataSource(path=tmp_path / "d.json", split="test"))


def test_an_option_column_may_have_a_stop_after_its_letter(read):
    (item,) = read({"A.": "x", "B": "y", "C:": "z"}, base={"question": "Which?", "answer": "A"})
    assert item.options == ("x", "y", "z")


@pytest.mark.parametrize("given", [".", "d.json"])
def test_a_split_column_counts_in_a_wrapped_list_and_in_a_folders_only_file(tmp_path, given):
    rows = [ROW | {"id": name, "split": name} for name in ("train", "test")]
    (tmp_path / "d.json").write_text(json.dumps({"questions": rows}))
    assert [item.id for item in read_items(DataSource(path=tmp_path / given, split="test"))] == ["test"]
