"""Seeded properties of the reader: `check` agrees with `eval`, and bad input gets a clear error."""

import csv
import json
from collections import Counter
from contextlib import suppress
from random import Random

import pytest
from PIL import Image

from evolve import check_data, evaluate
from evolve.data.formats.numbers import formatted
from evolve.data.formats.rows import unpacked
from evolve.data.mapping.listed import separate_options
from evolve.data.mapping.repeated import without_options
from evolve.data.reader import read_items
from evolve.data.source import DataSource
from evolve.errors import InputError

WORDS = ["rib", "a cyst", "5 mm", "E. coli", "Left lung, apex.", "T1 (weighted)", "<5%", "it's", "why?"]
STYLES = ["{}. ", "({}) ", "{}) ", "{}: ", "**{}.** ", "Option {}: "]


def listing(rng, options):
    style, separator = rng.choice(STYLES), rng.choice(["\n", " ", "\n\n"])
    return separator.join(style.format(letter) + text for letter, text in zip("ABCD", options, strict=False))


def some_rows(rng):
    """Return a few rows in one of many layouts, often with a column missing or a cell damaged."""
    layout, rows = rng.choice(["list", "columns", "inline", "chat", "yes/no"]), []
    key = rng.choice(["question", "question", "text", "wording"])
    for n in range(rng.randint(1, 3)):
        options, gold = rng.sample(WORDS, 3), "ABC"[n]
        inline = f"Which?\n{listing(rng, options)}"
        chat = [{"role": "user", "content": inline}, {"role": "assistant", "content": gold}]
        cells = {
            "list": {key: "Which?", "options": options, "answer": gold},
            "columns": {key: "Which?", **dict(zip("ABC", options, strict=True)), "label": gold},
            "inline": {key: inline, "answer": gold},
            "chat": {"messages": chat},
            "yes/no": {key: "Is it?", "answer": rng.choice(["yes", "False", "liver"])},
        }
        rows.append({"id": f"q{n}", "image": "x.png", "group": f"g{n // 2}"} | cells[layout])
    if rng.random() < 0.4:
        dropped = rng.choice(list(rows[0]))
        rows = [{name: cell for name, cell in row.items() if name != dropped} for row in rows]
    if rng.random() < 0.3:
        rows[-1][rng.choice(list(rows[-1]))] = rng.choice([None, "", "AC", "7", [], "cut.png", "gone.png"])
    return rows


def save(rng, rows, path):
    with path.open("w", newline="") as file:
        if rng.random() < 0.5:
            file.write("\n".join(map(json.dumps, rows)))
        else:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)


def test_eval_accepts_whatever_check_finds_no_problem_in(tmp_path):
    Image.new("L", (32, 32)).save(tmp_path / "x.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "x.png").read_bytes()[:45])
    settings = [{}] * 5 + [{"skip_open": True}, {"skip_multiple": True}]
    settings += [{"columns": {role: "none"}} for role in ("question", "answer", "options", "images")]
    verdicts = Counter()
    for seed in range(150):
        rng = Random(seed)
        save(rng, some_rows(rng), tmp_path / "d.txt")
        source = DataSource(path=tmp_path / "d.txt", **rng.choice(settings))
        try:
            result = check_data(source)
        except InputError:
            verdicts["refused"] += 1
            continue
        kinds = {problem.kind for problem in result.problems}
        assert ("no_question" in kinds) == ("question" not in result.columns), seed
        verdicts.update(kinds or ["clean"])
        if not kinds:
            assert evaluate("fixed", source, tmp_path / f"{seed}", "simulated").items == result.items, seed
    assert min(verdicts[kind] for kind in ("clean", "refused", "no_question", "open_ended")) >= 5, verdicts


def test_a_list_in_a_question_is_read_whole_and_removed():
    for seed in range(150):
        rng = Random(seed)
        options = rng.sample(WORDS, rng.randint(2, 4))
        stem = rng.choice(["Which?", "Panels (a) and (b) show it. Which?", "He takes vitamin A. Why?"])
        question = stem + rng.choice([" ", "\n", "\nOptions:\n"]) + listing(rng, options)
        found = separate_options(question)
        assert (list(found.values()), without_options(question, found)) == (options, stem), seed


PIECES = [
    *"\"'[]{}(),;:|\t\n \\.#0?%-*@/E",
    "A. ",
    "(B) ",
    "d) ",
    "<image>",
    "null",
    "1e9",
    "role",
    "\ud83d",
    "é",
]


def damaged(rng, text):
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(text) + 1)
        text = (
            text[:at] + rng.choice(PIECES) * rng.choice([0, 1, 1, 3]) + text[at + rng.choice([0, 0, 1, 9]) :]
        )
    return text


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_damaged_file_is_read_or_refused_with_a_message(tmp_path, version):
    path, verdicts = tmp_path / "d.txt", Counter()
    for seed in range(300):
        rng = Random(seed)
        save(rng, some_rows(rng), path)
        path.write_text(damaged(rng, path.read_text()), errors="backslashreplace")
        source = DataSource(path=path, answers=path if seed % 9 == 0 else None, encoding="utf-8")
        with suppress(InputError):
            items = read_items(source.at_version(version))
            assert all(item.options[item.gold] and set(item.movable) <= {0, 1, 2, 3} for item in items), seed
            verdicts["read"] += 1
    assert 10 < verdicts["read"] < 290


def test_damaged_number_formats_and_list_cells_raise_nothing():
    for seed in range(2000):
        rng = Random(seed)
        style = damaged(rng, rng.choice(['#,##0.0" mm";(0)', "0.0E+00", "# ?/?", "General", "000-00"]))
        assert formatted(rng.choice([0, -1.5, 7, 1e300, 1e-300, 10**30]), style) != ""
        cell = damaged(rng, rng.choice(["['é', -1, None]", "{'A': 1.50}", "['x' 'y']"]))
        assert isinstance(unpacked(cell), str | list | dict)
