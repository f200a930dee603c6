"""The experiment of Li, Hao and Liu with a real model, at a size that a CPU allows.

    python analysis/paper_study.py ITEMS.jsonl DIR [--groups 3,3,8] [--budgets 2,6] [--reuse OLD_DIR]

ITEMS.jsonl has a `group` and an `images` list in each row. The script keeps the first groups, and in each the
questions about the same images as its first question, because those share most of their prompt. It runs or
resumes the study in DIR/out with SmolVLM-256M in process, and prints the table. As a control, it then
searches `pipeline` on the same split, in DIR/control.
"""

import argparse
import json
from itertools import groupby, islice
from pathlib import Path

import evolve
from evolve.records.events import accuracy
from evolve.records.folder import open_study

EDGE = {"longest_edge": 512}
STUDY = {
    "name": "paper",
    "data": "items.jsonl",
    "images": {"max_side": 512},
    "answerer": {
        "model": "HuggingFaceTB/SmolVLM-256M-Instruct",
        "processor": {"do_image_splitting": False, "size": EDGE, "max_image_size": EDGE},
    },
    "protocol": "paper",
    "strategies": ["fixed", "reasoning", "order_vote", "order_rerank"],
    "seeds": [0, 1, 2],
    "search": {"islands": 2},
}
CONTROL = {
    "name": "control",
    "split": "out/split.json",
    "protocol": "fast",
    "strategies": ["pipeline"],
    "seeds": [0],
    "budgets": [5],
    # These are too slow on a CPU.
    "search": {"space": {"think_tokens": 0, "examples": 0, "transforms": []}},
}


def subset(path, groups):
    rows = map(json.loads, path.read_text().splitlines())
    for _, members in islice(groupby(rows, lambda row: row["group"]), groups):
        first, *others = members
        images = [str(path.resolve().parent / image) for image in first["images"]]
        yield from (row | {"images": images} for row in (first, *others) if row["images"] == first["images"])


def run(options, name, keys):
    (options.folder / f"{name}.yaml").write_text(json.dumps(STUDY | keys))
    reuse = options.reuse and options.reuse / name
    return evolve.run_study(options.folder / f"{name}.yaml", options.folder / name, reuse=reuse)


def show(result, folder):
    """Print the means over seeds, and the accuracy of each start and selection on each kind of question."""
    print(result.table, *result.answers, sep="\n")
    study = open_study(folder)
    kinds = sorted({item.metadata.get("kind", "") for item in study.items.values()})
    print(
        "strategy, budget",
        "test",
        "balanced",
        "without images",
        *kinds,
        "runs that left the start",
        sep=" | ",
    )
    for strategy in study.record.strategies:
        runs = [run for run in study.runs if run.strategy == strategy]
        for budget in 0, *study.record.budgets:
            chosen = [
                (run, run.selections[budget].hash if budget else run.candidates[0].hash) for run in runs
            ]
            published, balanced = (
                [o for run, hash_ in chosen for o in run.scorings[hash_, "test", positions].outcomes]
                for positions in ("published", "balanced")
            )
            blind = [o for run, hash_ in chosen for o in run.blind[hash_].outcomes]
            by_kind = [
                [o for o in published if study.items[o.id].metadata.get("kind", "") == k] for k in kinds
            ]
            cells = [f"{100 * accuracy(each):.1f}" for each in (published, balanced, blind, *by_kind)]
            moved = sum(hash_ != run.candidates[0].hash for run, hash_ in chosen)
            print(f"{strategy}, {budget}", *cells, moved, sep=" | ")


def main(options):
    groups, budgets = ([int(n) for n in text.split(",")] for text in (options.groups, options.budgets))
    options.folder.mkdir(exist_ok=True)
    rows = "".join(json.dumps(row) + "\n" for row in subset(options.items, sum(groups)))
    (options.folder / "items.jsonl").write_text(rows)
    split = {"sizes": [n / sum(groups) for n in groups], "seed": 0}
    for name, keys in ("out", {"split": split, "budgets": budgets}), ("control", CONTROL):
        show(run(options, name, keys), options.folder / name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("items", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--groups", default="3,3,8", help="in the pool, the holdout and the test part")
    parser.add_argument("--budgets", default="2,6")
    parser.add_argument("--reuse", type=Path, help="an earlier DIR, whose replies are used again")
    main(parser.parse_args())
