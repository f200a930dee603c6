import json
import subprocess
import sys
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evolve.data.formats import sizes
from evolve.data.reader import read_items
from evolve.data.source import DataSource
from evolve.errors import InputError

ROW = {"question": "Which?", "options": ["rib", "hip"], "answer": "A"}
# The cap is set after the imports, 100 MB above what they take.
CAPPED = """
import re, resource, sys
import evolve.data.formats.arrow, evolve.data.formats.xlsx
from evolve import DataSource, InputError, read_items
used = int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (used + 100 * 2**20,) * 2)
for source in [*(DataSource(path=path, encoding="utf-8") for path in sys.argv[1:]), sys.argv[1]]:
    try:
        read_items(source)
    except InputError as error:
        print(error)
"""


def write_huge(file, before, after):
    file.write(before.encode())
    for _ in range(120):
        file.write(b"x" * 2**20)
    file.write(after.encode())


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_a_cell_larger_than_the_memory_cap_is_refused_in_each_format(tmp_path):
    texts = {"d.csv": ("question,answer\nIs it?,no\n", ",yes\n"), "d.jsonl": ('\n\n{"question": "', '"}')}
    for name, ends in texts.items():
        with (tmp_path / name).open("wb") as file:
            write_huge(file, *ends)
    book = openpyxl.Workbook()
    book.active.append(["question", "HUGE"])
    book.save(tmp_path / "small.xlsx")
    with ZipFile(tmp_path / "small.xlsx") as small, ZipFile(tmp_path / "d.xlsx", "w", ZIP_DEFLATED, 1) as big:
        for name in small.namelist():
            before, huge, after = small.read(name).decode().partition("HUGE")
            with big.open(name, "w") as file:
                write_huge(file, before, after) if huge else file.write(before.encode())
    table = pa.table({"question": ["x" * 120 * 2**20, *"Is it?"]})
    pq.write_table(table, tmp_path / "d.parquet", compression="zstd", write_statistics=False)
    paths = [tmp_path / name for name in (*texts, "d.xlsx", "d.parquet")]
    run = subprocess.run([sys.executable, "-c", CAPPED, *paths], capture_output=True, text=True, check=False)
    for path in paths:
        path.unlink()
    causes = ["line 3: a row is over the limit of 50,000,000"] * 2 + ["unpacks to 120 MB, over the limit"] * 2
    causes.append("its encoding cannot be detected. Name it with --encoding")
    assert run.returncode == 0, run.stderr
    assert all(cause in line for cause, line in zip(causes, run.stdout.splitlines(), strict=True)), run.stdout


@pytest.fixture
def _small_limits(monkeypatch):
    for name, limit in {"row_chars": 300, "line_chars": 3000}.items():
        monkeypatch.setitem(vars(sizes.LIMITS), name, limit)
    monkeypatch.setattr(sizes, "_BLOCK_CHARS", 100)


@pytest.mark.usefixtures("_small_limits")
def test_many_rows_may_share_a_line_of_json_up_to_a_larger_limit(tmp_path):
    (tmp_path / "d.json").write_text(json.dumps([ROW] * 30))
    assert len(read_items(tmp_path / "d.json")) == 30
    (tmp_path / "d.json").write_text(json.dumps([ROW] * 60))
    with pytest.raises(InputError, match=r"over the limit of 3,000 .*JSON Lines"):
        read_items(tmp_path / "d.json")


@pytest.mark.usefixtures("_small_limits")
def test_a_quoted_cell_of_many_lines_has_the_limit_of_a_row_except_in_version_1(tmp_path):
    lines = "line\n" * 100
    (tmp_path / "d.csv").write_text(f'question,answer\n"{lines}",yes\n')
    with pytest.raises(InputError, match=r"line 2: .* over the limit"):
        read_items(tmp_path / "d.csv")
    assert len(read_items(DataSource(path=tmp_path / "d.csv").at_version(1))) == 1


@pytest.mark.usefixtures("_small_limits")
def test_an_answers_file_is_measured_before_it_is_parsed(tmp_path, items_of):
    (tmp_path / "a.json").write_text(json.dumps({"1": "A" * 500}))
    with pytest.raises(InputError, match=r"a\.json, line 1: .*over the limit"):
        items_of(ROW | {"id": 1}, answers=tmp_path / "a.json")


def test_too_many_columns_are_refused(tmp_path):
    (tmp_path / "d.csv").write_text("question,answer" + "," * 20_000)
    with pytest.raises(InputError, match="20,002 columns, over the limit"):
        read_items(tmp_path / "d.csv")
