import json
from base64 import b64encode
from datetime import date
from io import BytesIO
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from evolve.data.reader import fetch_data, read_items
from evolve.data.source import DataSource
from evolve.errors import InputError

CSV = 'id,question,A,B,answer,patient\n01,"Où, ""là""?",None,007,B,p\n02,Why?,NA,1.50,A,p\n'
TSV = 'id\tquestion\tA\tB\tanswer\tpatient\n01\tOù, "là"?\tNone\t007\tB\tp\n02\tWhy?\tNA\t1.50\tA\tp\n'
KEYS = ["id", "question", "A", "B", "answer", "patient"]
CELLS = [["01", 'Où, "là"?', "None", "007", "B", "p"], ["02", "Why?", "NA", "1.50", "A", "p"]]
ROWS = [dict(zip(KEYS, cells, strict=True)) for cells in CELLS]
CLEAN = [("01", "p", 'Où, "là"?', ("None", "007"), "B"), ("02", "p", "Why?", ("NA", "1.50"), "A")]
SAVED = {
    "csv": CSV,
    "tsv": TSV,
    "semicolons under a title": "My questions, v2\n\n" + TSV.replace("\t", ";") + ";;;;;\n",
    "excel hint": "sep=|\r\n" + TSV.replace("\t", "|").replace("\n", "\r\n"),
    "upper case": CSV.replace("id,question,A,B,answer", " ID,Question,Option A,Option B,ANSWER "),
    "header twice": CSV.replace("02,", "id,question,A,B,answer,patient\n02,"),
    "lines": "\n\n".join(map(json.dumps, ROWS)).replace('"1.50"', "1.50"),
    "array": json.dumps(ROWS, indent=2),
    "wrapped": json.dumps({"version": 1, "data": ROWS}),
    "by id": json.dumps({row["id"]: {k: v for k, v in row.items() if k != "id"} for row in ROWS}),
    "by column": json.dumps({key: [row[key] for row in ROWS] for key in KEYS}),
}


def summary(source):
    return [(i.id, i.group, i.question, i.options, i.answer) for i in read_items(source)]


def png(shade):
    buffer = BytesIO()
    Image.new("L", (2, 2), shade).save(buffer, "png")
    return buffer.getvalue()


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them_give_the_clean_result(tmp_path, form):
    (tmp_path / "d.txt").write_bytes(SAVED[form].encode("utf-8-sig"))
    assert summary(tmp_path / "d.txt") == CLEAN


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CSV + "03,One, two?,x,y,A,p", "line 4: 7 cells"),
        (CSV + '03,"Open?,x,y,A,p\n04,Q,x,y,A,p', "line 4: a quoted cell"),
        (CSV.replace("patient", "Answer"), "two columns are named 'answer'"),
        ('{"id": 1}\n{"id": 2, "id": 3}', "line 2: the key 'id' is given twice"),
        ('{"id": 1}\n{"id": 2,\n{"id": 3}', "line 2: not valid JSON"),
        ("id,question\n", "holds no questions"),
        ("PAR1 cut short", "not a whole Parquet"),
        ("PK\x03\x04 cut short", "not a readable workbook"),
    ],
)
def test_a_broken_file_names_its_cause(tmp_path, text, cause):
    (tmp_path / "d.txt").write_text(text, encoding="utf-8")
    with pytest.raises(InputError, match=cause):
        read_items(tmp_path / "d.txt")


def test_two_stray_quotes_do_not_join_rows_in_silence(tmp_path, caplog):
    text = 'id,question,A,B,answer\n1,"Ring,x,y,A\n2,Over 5",x,y,B\n'
    (tmp_path / "d.tsv").write_text(text.replace(",", "\t"))
    assert [item.question for item in read_items(tmp_path / "d.tsv")] == ['"Ring', 'Over 5"']
    (tmp_path / "d.csv").write_text(text)
    read_items(tmp_path / "d.csv")
    assert "d.csv, lines 2 to 3: a quoted cell seems to hold whole rows" in caplog.text


def test_options_that_sound_like_columns_are_no_header(tmp_path):
    (tmp_path / "d.csv").write_text("question,A,B,C,answer\nOne?,x,y,z,A\nTwo?,image,patient,label,B\n")
    assert [item.question for item in read_items(tmp_path / "d.csv")] == ["One?", "Two?"]


def test_a_workbook_reads_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Set")
    for cells in [["Title"], [], KEYS, *CELLS]:
        sheet.append(cells)
    for cell, value, style in [("D4", 7, "000"), ("D5", 1.5, "0.00")]:
        sheet[cell].value, sheet[cell].number_format = value, style
    book.save(tmp_path / "d.xlsx")
    assert summary(tmp_path / "d.xlsx") == CLEAN
    for value, cause in [(date(2024, 1, 2), "stored as a date"), ("=1+1", "formula")]:
        sheet["C5"] = value
        book.save(tmp_path / "d.xlsx")
        with pytest.raises(InputError, match=f"row 5.*{cause}"):
            read_items(tmp_path / "d.xlsx")


def test_base64_images_may_be_one_a_list_or_another_rows(tmp_path):
    one, two = (b64encode(png(shade)).decode() for shade in (1, 2))
    lines = ["index\tquestion\thint\tA\tB\tanswer\timage", f'1\t"Ring" sign?\tLook.\tx\ty\tA\t{one}']
    lines += [f"2\tQ\t\tx\ty\tB\t{[two, one]}", "3\tQ\t\tx\ty\tB\t1"]
    (tmp_path / "d.tsv").write_text("\n".join(lines))
    items = read_items(tmp_path / "d.tsv")
    assert [[ref.read() for ref in item.images] for item in items] == [[png(1)], [png(2), png(1)], [png(1)]]
    assert items[0].question == 'Look.\n"Ring" sign?'


def medframeqa(count=40):
    return [
        {
            "question_id": f"q{n}",
            "video_id": f"v{n // 2}",
            "question": "?",
            "options": ["x", "y"],
            "correct_answer": "B",
            "reasoning_chain": "It is y.",
            "image_url": ["https://example.org/a.jpg"],
            "image_1": {"bytes": png(n), "path": None},
            "image_2": {"bytes": png(100 + n), "path": "b.png"} if n % 3 else None,
        }
        for n in range(count)
    ]


def assert_medframeqa(items):
    assert len(items) == 40
    for n in [39, 0, 17, 21, 20]:
        assert [ref.read() for ref in items[n].images] == [png(n), png(100 + n)][: 2 if n % 3 else 1]
        assert (items[n].id, items[n].group, items[n].answer) == (f"q{n}", f"v{n // 2}", "B")
        assert set(items[n].metadata) == {"video_id", "image_url"}


def test_parquet_shards_give_each_row_its_own_images_in_any_order(tmp_path):
    table = pa.Table.from_pylist(medframeqa())
    pq.write_table(table[:35], tmp_path / "test-00000-of-00002.parquet", row_group_size=20)
    pq.write_table(table[35:], tmp_path / "test-00001-of-00002.parquet")
    assert_medframeqa(read_items(tmp_path))
    pq.write_table(table[:1], tmp_path / "train-00000-of-00001.parquet")
    with pytest.raises(InputError, match="splits are test, train"):
        read_items(tmp_path)
    assert_medframeqa(read_items(DataSource(path=tmp_path, split="test")))


def test_a_list_of_embedded_images_fills_bare_placeholders(tmp_path):
    row = {"idx": 4, "question": "Like <image>?", "options": ["<image>", "no"], "answer": "(A)"}
    row["image_list"] = [{"bytes": png(n), "path": None} for n in (1, 2)]
    pq.write_table(pa.Table.from_pylist([row]), tmp_path / "d.parquet")
    (item,) = read_items(tmp_path / "d.parquet")
    assert (item.id, item.question, item.options[0]) == ("4", "Like <image 1>?", "<image 2>")
    assert [ref.read() for ref in item.images] == [png(1), png(2)]


def test_a_datasets_folder_is_read_with_its_class_names(tmp_path):
    import datasets

    rows = [row | {"correct_answer": 0} for row in medframeqa()]
    saved = datasets.Dataset.from_list(rows).cast_column(
        "correct_answer", datasets.ClassLabel(names=["B", "A"])
    )
    datasets.DatasetDict(test=saved.cast_column("image_1", datasets.Image())).save_to_disk(tmp_path)
    assert_medframeqa(read_items(tmp_path))


def test_a_hub_id_goes_through_datasets_at_its_revision(tmp_path, monkeypatch):
    import datasets

    pq.write_table(pa.Table.from_pylist(medframeqa()), tmp_path / "test.parquet")
    local = datasets.Dataset.from_parquet(str(tmp_path / "test.parquet"), cache_dir=str(tmp_path / "c"))
    folder = Path(local.cache_files[0]["filename"]).parent.rename(tmp_path / ("a" * 40))
    cached = datasets.DatasetDict(test=datasets.Dataset.from_file(str(next(folder.glob("*.arrow")))))
    asked = []
    monkeypatch.setattr(
        datasets, "load_dataset", lambda name, *_, **k: asked.append((name, k["revision"])) or cached
    )
    assert_medframeqa(read_items(DataSource(path="owner/set", revision="a" * 40)))
    assert asked == [("owner/set", "a" * 40)]
    assert fetch_data("owner/set") == "a" * 40
    with pytest.raises(InputError, match="the cache holds revision"):
        read_items(DataSource(path="owner/set", revision="b" * 40))


def test_real_multiple_choice_samples_have_their_own_gold(real_data):
    for name, key in [("medxpertqa.jsonl", "label"), ("mmmu-pro/data.jsonl", "answer")]:
        path = real_data / "formats" / name
        for item, line in zip(read_items(path), path.read_text().splitlines(), strict=True):
            row = json.loads(line)
            option = row["options"][ord(row[key][0]) - ord("A")]
            assert item.answer == row[key][0]
            assert item.options[item.gold] == (option if key == "answer" else option["content"]).strip()
            assert item.question == row["question"].partition("\nAnswer Choices:")[0].strip()


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("formats/slake.json", "answer"),
        ("formats/pathvqa.json", "Answers"),
        ("vqa-rad/questions.json", "answer"),
    ],
)
def test_real_open_sets_give_their_yes_no_rows(real_data, name, key):
    answers = [str(row[key]).strip().lower() for row in json.loads((real_data / name).read_text())]
    closed = [item.options[item.gold] for item in read_items(real_data / name)]
    assert closed == [answer for answer in answers if answer in ("yes", "no")]
    assert len(read_items(real_data / name, need="open")) == len(answers)


def test_a_markdown_fence_is_named_as_the_cause(tmp_path):
    (tmp_path / "d.tsv").write_text(f"```tsv\n{TSV}```\n")
    with pytest.raises(InputError, match="Markdown fence"):
        read_items(tmp_path / "d.tsv")


@pytest.mark.parametrize(("last", "warned"), [("Opton C", True), ("Option C", False), ("option_type", False)])
def test_a_misspelt_option_column_is_warned_of(tmp_path, caplog, last, warned):
    (tmp_path / "d.csv").write_text(f"id,question,Option A,Option B,{last},answer\n1,Which?,x,y,z,A\n")
    read_items(tmp_path / "d.csv")
    assert ("named almost like an option" in caplog.text) == warned
