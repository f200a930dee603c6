import random
from base64 import b64encode
from contextlib import suppress

import pytest

from evolve.errors import InputError
from evolve.files.text import read_text, text_file

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
BASE64 = b64encode(random.Random(0).randbytes(30_000)).decode()


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "f").write_bytes(data)
        return read_text(tmp_path / "f")

    return read


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_text_and_line_endings_read_alike_in_any_common_encoding(read, encoding):
    assert read("lésion\r\n5 µm\rend".encode(encoding)) == "lésion\n5 µm\nend"


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize("cell", ["€5", "½ ± ¾", "Ã©", "ж中λ한😀", BASE64], ids=range(5))
def test_text_that_looks_like_noise_is_read_exactly(read, caplog, encoding, cell):
    for rows in (1, 40):
        text = "id,question,A,B,answer\n" + f"1,{cell[: 80_000 // rows]},a,b,A\n" * rows
        assert read(text.encode(encoding)) == text
    assert not caplog.records


@pytest.mark.parametrize("encoding", UNICODE)
def test_a_few_control_characters_are_read_exactly(read, encoding):
    text = "id,question,answer\n" + "1,Is the lesion benign?,yes\n" * 20 + "2,\x1b[0m\x07\x01,no\n\x1a"
    assert read(text.encode(encoding)) == text


def test_a_file_full_of_control_characters_is_read_only_if_its_encoding_is_named(read, tmp_path):
    text = "id,question\n" + "1,\x1b[0m\x07\x01\n" * 40
    with pytest.raises(InputError, match="--encoding"):
        read(text.encode())
    with text_file(tmp_path / "f", "utf-8").open() as file:
        assert file.read() == text


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_full_of_control_characters_is_never_read_in_the_wrong_byte_order(read, encoding):
    rng = random.Random(0)
    for letters in ("abc def", "жук", "肺部骨折") * 4:
        text = "id,question\n1," + "".join(rng.choices(letters + "\x01\x07\x1b\x7f\x85\x90", k=200))
        with suppress(InputError):
            assert read(text.encode(encoding)) == text


@pytest.mark.parametrize("start", ["BMI,", "MZ,", "# coding: latin-1\n", '<meta charset="windows-1252">'])
def test_utf_8_that_starts_like_another_kind_of_file_is_read_as_utf_8(read, start):
    text = f"{start}question\n1,a lésion\n"
    assert read(text.encode()) == text


@pytest.mark.parametrize("text", ["", "x", "é", "ab"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_empty_and_tiny_files_are_read(read, encoding, text):
    assert read(text.encode(encoding)) == text


def test_one_windows_1252_byte_late_in_a_large_file_is_found(read, caplog):
    text = f"{BASE64}\n" * 60 + "a lésion here\n"
    assert read(text.encode("cp1252")) == text
    (warning,) = caplog.messages
    assert "Windows-1252, which gives 'lésion'" in warning
    assert "--encoding" in warning


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16"])
def test_a_large_file_of_wide_characters_is_read_exactly(read, encoding):
    text = "question 肺部😀 and so on\n" * 60_000
    assert read(text.encode(encoding)) == text


@pytest.mark.parametrize(
    "data",
    ["どれですか。".encode("shift_jis"), b"id,question\n1,a\0b\n", "abc".encode("utf-16")[:-1] + b"\xd8"],
    ids=["shift-jis", "nul", "cut-utf-16"],
)
def test_bytes_that_fit_no_detected_encoding_are_refused_with_the_fix(read, data):
    with pytest.raises(InputError, match="--encoding"):
        read(data)


def test_cyrillic_is_refused_and_not_read_as_western_text(read):
    with pytest.raises(InputError, match="--encoding"):
        read("id,question\n1,Какой орган показан\n".encode("cp1251"))


def test_a_stray_nul_byte_is_located(read):
    with pytest.raises(InputError, match="line 2: a NUL byte"):
        read(b"id,question,answer\n1,Is the lesion\0 benign?,yes\n")
