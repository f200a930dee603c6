"""A command's folder of format version 1 is never resumed or added to."""

import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).parent / "0.1.0"
# The inputs do not exist, so a command that read one before it refused would fail in another way.
_ITEMS = "fixed --data missing.jsonl --model simulated"
_DESCRIPTIONS = "--references missing.json --model simulated"
_OPENS, _UNCHANGED = "`evolve report`, `compare`, `export` and `item`", "still open, and are unchanged"
CASES = [
    *((f"eval {_ITEMS}", folder.name, _OPENS) for folder in sorted(STORED.glob("eval*"))),
    (f"predict {_ITEMS}", "eval", _OPENS),
    (f"audit {_ITEMS}", "audit", "`evolve compare`"),
    ("convert missing.jsonl --model writer", "convert/items.jsonl", _UNCHANGED),
    ("convert missing.jsonl --model writer --method naive", "convert-naive/items.jsonl", _UNCHANGED),
    ("convert-report missing.jsonl --model simulated", "convert-report", _UNCHANGED),
    ("probe run --cases missing.csv --model simulated", "probe", _UNCHANGED),
    (f"describe score missing.json {_DESCRIPTIONS}", "describe-score", _UNCHANGED),
    ("describe score missing.json --references missing.json", "describe-letters", _UNCHANGED),
    (f"describe correct {_DESCRIPTIONS}", "describe-correct", _UNCHANGED),
]


def files(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(("command", "out", "opens"), CASES)
def test_the_folder_is_refused_and_no_file_changes(tmp_path, monkeypatch, evolve_cli, command, out, opens):
    name = Path(out).parts[0]
    shutil.copytree(STORED / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    before = files(tmp_path)
    status, printed, _ = evolve_cli(*command.split(), "--out", out)
    assert (status, files(tmp_path)) == (2, before)
    assert all(words in printed["error"] for words in ("format version 1", opens, "Use a new --out"))
