"""Makes `tests/stored/0.1.0` again. With a checkout of commit 188535f in RELEASE, from the repository's root:

    PYTHONPATH=RELEASE:. python -P -m tests.stored.make_release

The folders stand for those that users of release 0.1.0 have, so no other code may write them. Run this only
to add a folder. The questions are made up, and every model is simulated or scripted.
"""

import csv
import json
import os
import shutil
import subprocess
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from PIL import Image

import evolve as package
from tests.stored.release import COMMANDS, COMPARISONS, HOME, STORED, STUDIES, evolve, run_study, summary
from tests.stored.scripted_server import COLOURS, SHAPES, gold_of, scripted_server

# Locks name their host. Pages, figures and LaTeX tables are large, and hold the same numbers as the rest.
LEFT_OUT = ("*.lock", "lock", "*.html", "figures", "*.tex")


def require_release(commit):
    checkout = Path(package.__file__).parent.parent
    head, changes = (
        subprocess.check_output(["git", "-C", checkout, *words], text=True)
        for words in (["rev-parse", "HEAD"], ["status", "--porcelain", "evolve", "strategies"])
    )
    if not head.startswith(commit) or changes:
        raise SystemExit(f"`evolve` was imported from {checkout}, which is not a clean checkout of {commit}.")


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_questions(data):
    """Writes questions with none, one or two images, three or four options, and some that cannot move."""
    (data / "images").mkdir(parents=True)
    for number in range(20):
        pixels = Random(number).randbytes(12 * 10)
        Image.frombytes("L", (12, 10), pixels).save(data / f"images/{number}.png")
    items = []
    for case in range(40):
        group, count = case // 4, 3 if case % 7 == 3 else 4
        options = [f"finding {case}{letter}" for letter in "abcd"[:count]]
        gold = gold_of(case, count)
        if case % 9 == 4 and gold < count - 1:
            options[-1] = "None of the above"
        frames = [] if case == 17 else [2 * group, 2 * group + 1][: 1 + case % 2]
        items.append(
            {
                "id": f"q{case}",
                "question": f"Which finding belongs to case {case}, of {count} options?",
                "options": options,
                "answer": "ABCD"[gold],
                "images": [f"images/{frame}.png" for frame in frames],
                "group": f"g{group}",
                "modality": ("CT", "MRI")[group % 2],
            }
        )
    write_rows(data / "items.jsonl", items)
    answers = ["liver", "left kidney", "spleen", "yes", "aorta", "gall bladder", "colon"]
    write_rows(
        data / "open.jsonl",
        (
            {
                "id": f"o{n}",
                "question": f"What does scan {n} show?",
                "answer": answer,
                "image": f"images/{n}.png",
            }
            for n, answer in enumerate(answers)
        ),
    )
    (data / "prior.yaml").write_text("rule: prob_vote\nprior_removal: 1\nviews: 1\n")


def write_descriptions(data):
    answers, annotations, descriptions = {}, {}, {}
    for number in range(6):
        name, shape, colour = f"images/{number}.png", SHAPES[number % 2], COLOURS[number % 3]
        drafted = COLOURS[(number + number % 2) % 3]
        first, second = f"The picture shows a {shape}.", f"It is {drafted}."
        answers[name] = {"answers": {"shape": shape, "colour": colour}}
        annotations[name] = {
            "original_text": f"{first} {second}",
            "corrections": f"{first} It is {colour}.",
            "annotations": [
                {"text": first, "type": "correct"},
                {"text": second, "type": "correct" if drafted == colour else "incorrect"},
            ],
        }
        descriptions[name] = f"A {colour} {SHAPES[number // 3]}."
    questions = [
        {"id": "shape", "question": "What is the shape?", "categories": SHAPES},
        {"id": "colour", "question": "What colour is it?", "categories": COLOURS},
    ]
    files = {
        "answers.json": answers,
        "annotations.json": annotations,
        "descriptions.json": descriptions,
        "checklist.yaml": {"questions": questions},
    }
    for name, content in files.items():
        (data / name).write_text(json.dumps(content, indent=1) + "\n")


def write_probe_cases(home):
    """Takes the labels of synthetic cases, and gives them the small images."""
    evolve(home, "probe synth --out fundus --count 12")
    with (home / "fundus/cases.csv").open() as source, (home / "data/cases.csv").open("w") as target:
        reader = csv.DictReader(source)
        writer = csv.DictWriter(target, reader.fieldnames, lineterminator="\n")
        writer.writeheader()
        writer.writerows(row | {"image": f"images/{number}.png"} for number, row in enumerate(reader))
    shutil.rmtree(home / "fundus")
    evolve(home, "probe train --cases data/cases.csv --policy optimal --out data/policy.json")


def make(home, url):
    write_questions(home / "data")
    write_descriptions(home / "data")
    write_probe_cases(home)
    evolve(home, "split data/items.jsonl --sizes 16,8,16 --out data/split.json")
    expected = {name: {"run": run_study(home, name, url)} for name in STUDIES}
    for command in COMMANDS.values():
        evolve(home, command, url)
    # Only now, since `eval` records its use of a study's test part, and the report lists it.
    for name in STUDIES:
        expected[name] |= {verb: evolve(home, f"{verb} {name}") for verb in ("status", "replay", "report")}
        expected[name]["run"] = run_study(home, name, url)
        (home / f"{name}.yaml").unlink()
    expected["compare"] = {command: evolve(home, command) for command in COMPARISONS}
    for name in [*STUDIES, *COMMANDS]:
        copy = shutil.copytree(home, home.with_name(name))
        if name in COMMANDS:
            expected[name] = evolve(copy, COMMANDS[name], url)
        else:
            results = run_study(copy, name, url, extended=True)["runs"]
            expected[name]["extended"] = {"results": results, "runs": summary(copy / name)}
    (home / "expected").mkdir()
    for name, content in expected.items():
        (home / f"expected/{name}.json").write_text(json.dumps(content, indent=1) + "\n")
    for path in home.glob("describe-export/*.jsonl"):
        path.write_text(path.read_text().replace(str(home), HOME))


def store(commit, make_folders, target):
    """Replaces `target` with the folders that `make_folders` writes under a release's commit."""
    require_release(commit)
    with TemporaryDirectory() as temporary, scripted_server() as address:
        os.environ["EVOLVE_CACHE"] = f"{temporary}/cache"
        made = Path(temporary).resolve() / "home"
        make_folders(made, address)
        shutil.rmtree(target, ignore_errors=True)
        shutil.copytree(made, target, ignore=shutil.ignore_patterns(*LEFT_OUT))


if __name__ == "__main__":
    store("188535f", make, STORED)
