import pytest

from evolve.data.reader import read_items
from evolve.data.source import DataSource
from evolve.errors import InputError

FILES = {
    "d.csv": "id,question,A,B,answer\n1,%s,yes,no,A\n",
    "d.jsonl": '{"id": 1, "question": "%s", "options": ["yes", "no"], "answer": "A"}\n',
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    ("encoding", "question"), [("cp1250", "żyła?"), ("shift_jis", "どれですか。"), ("cp1251", "Какой?")]
)
def test_a_named_encoding_is_used_without_a_warning(tmp_path, caplog, name, encoding, question):
    (tmp_path / name).write_bytes((FILES[name] % question).encode(encoding))
    (item,) = read_items(DataSource(path=tmp_path / name, encoding=encoding))
    assert item.question == question
    assert "UTF-8" not in caplog.text


@pytest.mark.parametrize("name", FILES)
def test_windows_1252_is_warned_of_once(tmp_path, caplog, name):
    (tmp_path / name).write_bytes((FILES[name] % "Sjögren?").encode("cp1252"))
    assert read_items(tmp_path / name)[0].question == "Sjögren?"
    assert sum("Windows-1252" in message for message in caplog.messages) == 1


def test_a_byte_order_mark_is_skipped_when_utf_8_is_named(tmp_path):
    (tmp_path / "d.txt").write_bytes((FILES["d.jsonl"] % "é?").encode("utf-8-sig"))
    assert read_items(DataSource(path=tmp_path / "d.txt", encoding="UTF-8"))[0].question == "é?"


def test_a_named_encoding_that_does_not_fit_is_an_error(tmp_path):
    (tmp_path / "d.csv").write_bytes((FILES["d.csv"] % "é?").encode("cp1252"))
    with pytest.raises(InputError, match=r"d\.csv: the text is not valid utf-8"):
        read_items(DataSource(path=tmp_path / "d.csv", encoding="utf-8"))


@pytest.mark.parametrize("name", ["klingon", "base64", ""])
def test_an_unknown_encoding_is_refused(name):
    with pytest.raises(InputError, match="encoding: unknown text encoding"):
        DataSource.parse({"path": "d.csv", "encoding": name}, "data")


def test_the_encoding_is_stored_with_the_source():
    source = DataSource(path="d.csv", encoding="cp1250")
    assert DataSource.parse(source.model_dump(mode="json"), "data") == source


def test_the_warning_shows_a_garbled_word_even_if_the_first_words_are_right(tmp_path, caplog):
    (tmp_path / "d.csv").write_bytes((FILES["d.csv"] % "Který nový řez").encode("cp1250"))
    read_items(tmp_path / "d.csv")
    assert "which gives 'Který', 'øez'." in caplog.text
