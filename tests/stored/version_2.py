"""The commands behind the folders in `v2-folders/`, shared by `make_version_2.py` and the tests."""

import json
from hashlib import sha256
from pathlib import Path
from shlex import quote

from tests.stored import release
from tests.stored.release import URL, evolve, rows

STORED = Path(__file__).parent / "v2-folders"

_SIMULATED = release.STUDIES["fast"]["answerer"]
_SETTINGS = {"landscape": _SIMULATED["landscape"]}
_SCRIPTED = {"model": "answerer", "url": URL}
_SEARCH = {"islands": 2, "mini": 8}
_READINGS = {
    "scores": [
        {"score": "letters", "views": 2},
        {"score": "option_text"},
        {"score": "option_text", "length": "per_token", "frames": "named"},
        {"score": "verify"},
        {"score": "letters", "model": "second"},
    ],
    "frames": [
        {"score": "letters", "frames": "each", "pool": "max"},
        {"score": "letters", "frames": "reversed", "numbered": True},
        {"score": "letters", "frames": "montage", "max_side": 32},
        {"score": "letters", "frames": "none"},
        {"score": "letters", "zoom": "quadrants"},
    ],
    "thinking": [
        {"score": "letters", "examples": 2},
        {"score": "letters", "think": {"tokens": 16}},
        {"score": "verify", "think": {"tokens": 16, "samples": 2}},
    ],
}
_COMBINED = {"scores": {"combine": "fitted"}, "frames": {"combine": "majority"}, "thinking": {"stop_at": 0.7}}


def _study(**keys):
    split = {"sizes": [16, 12, 12]}
    usual = {"data": "data/items.jsonl", "split": split, "answerer": _SIMULATED, "search": _SEARCH}
    return usual | {"seeds": [0], "budgets": [4]} | keys


STUDIES = {
    "grid": _study(
        data=["data/items.jsonl", {"path": "data/external.jsonl", "test_only": True}],
        answerer=[_SIMULATED, _SCRIPTED],
        strategies=["pipeline", "order_vote"],
    ),
    "folds": _study(split={"seed": 1}, folds=3, strategies=["order_vote"], seeds=[0, 1]),
    "proposer": _study(
        proposer={"model": "proposer", "url": URL},
        strategies=["fixed", "order_rerank", "pipeline"],
        primary="fixed",
    ),
    "readings": _study(
        models={"second": _SIMULATED | {"revision": "second", "price": 2}},
        strategies=[
            {"name": name, "use": {"rule": "pipeline", "readings": readings} | _COMBINED[name]}
            for name, readings in _READINGS.items()
        ],
    ),
    # Some of these replies are unclear, and get a follow-up call.
    "text-replies": _study(answerer=_SCRIPTED, strategies=["fixed", "reasoning"], protocol="paper"),
    "unfinished": _study(answerer=_SCRIPTED, strategies=["pipeline", "order_vote"], budgets=[2, 8]),
}
# The study "unfinished" was stopped after this many calls.
UNFINISHED_CALLS = 330

_ITEMS = f"--data data/items.jsonl --model simulated --model-settings {quote(json.dumps(_SETTINGS))}"
COMMANDS = {
    name: release.COMMANDS[name]
    for name in ("eval", "eval-balanced", "eval-text", "audit", "convert", "probe", "describe-correct")
} | {
    "eval-winner": f"eval proposer/report/winner.yaml {_ITEMS} --split proposer/split.json --out eval-winner",
    "predict": f"predict proposer/report/winner.yaml {_ITEMS} --out predict",
}
COMPARISONS = [
    "compare eval eval-text",
    "compare eval eval-balanced --method bootstrap",
    "compare proposer readings",
    "compare folds eval",
    "report proposer readings eval-winner --out combined",
    "report eval eval-text --out evaluations",
]


def write_study(home, name, url):
    """Writes a study's file, and returns the command that runs it."""
    (home / f"{name}.yaml").write_text(json.dumps(STUDIES[name], indent=1).replace(URL, url))
    return f"run {name}.yaml --out {name}"


def exported(home, folder):
    """Returns the number of a folder's exported rows, and a hash of each column."""
    flags = " --finalists --costs" * (not (home / folder / "predictions.jsonl").exists())
    flags += " --transfers" * (home / folder / "grid.json").exists()
    evolve(home, f"export {folder} --out exported.jsonl{flags}")
    # Rounded, since the last bits of `exp` and `log` differ between platforms.
    text = (home / "exported.jsonl").read_text()
    table = [json.loads(line, parse_float=lambda x: round(float(x), 6) + 0.0) for line in text.splitlines()]
    columns = {key: [row[key] for row in table] for key in rows(home / "exported.jsonl")[0]}
    hashes = {key: sha256(json.dumps(column).encode()).hexdigest()[:8] for key, column in columns.items()}
    return {"rows": len(table)} | hashes
