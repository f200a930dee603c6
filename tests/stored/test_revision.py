"""The course of some simulated searches is pinned, so that it cannot change without a new revision.

After raising `REVISION`, write the new course with `python -m tests.stored.test_revision`.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from evolve.records.upgrade import REVISION
from evolve.study.run import search_study
from tests.stored.release import STORED, URL, summary
from tests.stored.scripted_server import scripted_server

PINNED = Path(__file__).with_name("revision.json")
_USUAL = {
    "data": str(STORED / "data/items.jsonl"),
    "split": str(STORED / "data/split.json"),
    "answerer": {"model": "answerer", "url": URL},
    "seeds": [0],
    "budgets": [6],
    "search": {"islands": 2, "mini": 12},
}
STUDIES = {
    "fast": _USUAL | {"strategies": ["pipeline", "order_vote"]},
    "paper": _USUAL | {"strategies": ["order_rerank"], "protocol": "paper"},
    "proposer": _USUAL | {"strategies": ["pipeline", "fixed"], "proposer": {"model": "proposer", "url": URL}},
}


def course(folder, url):
    for name, study in STUDIES.items():
        search_study(json.loads(json.dumps(study).replace(URL, url)), folder / name)
    return {"revision": REVISION} | {name: summary(folder / name) for name in STUDIES}


def test_the_same_replies_give_the_same_search_at_the_same_revision(tmp_path, url):
    assert course(tmp_path, url) == json.loads(PINNED.read_text()), __doc__


if __name__ == "__main__":
    if PINNED.exists() and json.loads(PINNED.read_text())["revision"] == REVISION:
        raise SystemExit(f"Revision {REVISION} is already pinned. Raise REVISION first.")
    with TemporaryDirectory() as temporary, scripted_server() as address:
        PINNED.write_text(json.dumps(course(Path(temporary), address), indent=1) + "\n")
