"""Input far past a limit is refused by a process that could not hold it in memory."""

import os
import resource
import subprocess
import sys

import pytest

from evolve.errors import InputError
from evolve.study.settings import load_study

_CAP = 900 * 2**20
_PROGRAM = """
import sys
from pathlib import Path
from evolve.errors import EvolveError
from evolve.models.calllog import CallLog
from evolve.records.folder import Folder
from evolve.study.plan import load_plan

folder = Path(sys.argv[1])
keys = {"data": "items.jsonl", "answerer": {"model": "simulated"}}
for work in (
    lambda: load_plan(keys | {"seeds": range(10**12)}),
    lambda: load_plan(keys | {"seeds": list(range(10**6))}),
    lambda: load_plan(keys | {"seeds": list(range(1000)), "folds": 20}),
    lambda: load_plan(folder / "study.yaml"),
    lambda: Folder(folder).record(),
    lambda: CallLog(folder / "runs/fixed/seed-0/calls.jsonl").loss,
):
    try:
        print(work())
    except EvolveError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory needs Linux")
def test_huge_lists_and_lines_are_refused_under_a_memory_cap(search):
    folder = search(strategies=["fixed"], budgets=[0]).folder.path
    (folder / "study.yaml").write_text("seeds: [" + "0, " * 10_000)
    for path in (folder / "study.yaml", folder / "study.json", folder / "runs/fixed/seed-0/calls.jsonl"):
        # A sparse file takes no space on the disk.
        with path.open("ab") as file:
            file.truncate(_CAP + 1)
            file.write(b"\n")
    done = subprocess.run(
        [sys.executable, "-c", _PROGRAM, folder],
        capture_output=True,
        text=True,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (_CAP, _CAP)),
    )
    assert done.returncode == 0, done.stderr
    said = done.stdout.splitlines()
    wanted = [*["limit of 1,000"] * 2, "limit of 10,000", "1,000,000", "limit", "damaged"]
    assert [word in line for word, line in zip(wanted, said, strict=True)] == [True] * 6, said


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"search": {"archive": 10**30}}, "search.archive"),
        ({"answerer": {"model": "m", "processor": {"size": [1, 2**64]}}}, "answerer.processor.size.1"),
        ({"strategies": ["fixed" + "x" * 5000]}, "is not built in"),
    ],
)
def test_a_number_or_a_name_that_cannot_be_stored_is_refused(keys, named):
    with pytest.raises(InputError, match=named):
        load_study({"data": "items.jsonl", "answerer": {"model": "m"}, "strategies": ["fixed"]} | keys)
