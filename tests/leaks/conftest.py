import csv
import json
from random import Random

import pytest
from PIL import Image


@pytest.fixture
def picture(tmp_path):
    """Writes the picture of a seed, under its own name or another, and gives the name."""

    def write(seed, name=None, side=96):
        name = name or f"{seed}.png"
        if not (tmp_path / name).exists():
            blobs = Image.frombytes("L", (16, 16), Random(seed).randbytes(256)).resize((192, 192))
            blobs.resize((side, side)).save(tmp_path / name)
        return name

    return write


@pytest.fixture
def write_set(tmp_path):
    """Writes `count` distinct questions, each with the changes of its number, as items or as a table."""

    def write(count, change=lambda n: {}, name="items.jsonl"):
        rows = [
            {"id": f"q{n}", "question": f"Question {n}?", "options": ["cyst", "stone", "mass"], "images": []}
            | {"answer": "ABC"[n % 3]}
            | change(n)
            for n in range(count)
        ]
        if name.endswith(".jsonl"):
            (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        else:
            rows = [{key: value for key, value in row.items() if key != "images"} for row in rows]
            with (tmp_path / name).open("w", newline="", encoding="utf-8") as file:
                writer = csv.DictWriter(file, rows[0])
                writer.writeheader()
                writer.writerows(rows)
        return tmp_path / name

    return write


@pytest.fixture
def small_study():
    """Gives the keys of a simulated study that searches little."""

    def keys(data, **changes):
        small = {"answerer": {"model": "simulated"}, "strategies": ["fixed"], "seeds": [0], "budgets": [2]}
        return {"data": str(data), "search": {"islands": 2, "mini": 8}, **small} | changes

    return keys


@pytest.fixture(autouse=True)
def _no_figures(monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
