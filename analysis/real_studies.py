"""A real model on several splits of one question set, under this search and under an earlier release.

    python analysis/real_studies.py ITEMS.jsonl DIR --release CHECKOUT [--splits 3] [--sizes 0.34,0.16,0.5]

It runs one `pipeline` study for each split and each checkout, with SmolVLM-500M in process, and resumes those
that DIR already holds. It prints the test accuracy for each value of the items' `kind`, if they have one.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from evolve.records.folder import open_study
from evolve.records.scores import outcome_scores
from evolve.stats.contrast import contrast

EDGE = {"longest_edge": 512}
STUDY = {
    "images": {"max_side": 512},
    "answerer": {
        "model": "HuggingFaceTB/SmolVLM-500M-Instruct",
        "processor": {"do_image_splitting": False, "size": EDGE, "max_image_size": EDGE},
    },
    "strategies": ["pipeline"],
    "seeds": [0],
    # These are too slow on a CPU.
    "search": {"space": {"think_tokens": 0, "examples": 0, "transforms": []}},
}


def run(options, name, checkout, budgets, seed, split_file=None):
    """Return one finished study, on a new split unless one is given."""
    out = options.folder / f"{name}-{seed}"
    split = {"sizes": [float(size) for size in options.sizes.split(",")], "seed": seed}
    split = str(split_file.resolve()) if split_file else split
    keys = STUDY | {"data": str(options.items.resolve()), "split": split, "budgets": budgets}
    out.with_suffix(".yaml").write_text(json.dumps(keys))
    if not (out / "results.json").exists():
        words = [sys.executable, "-P", "-m", "evolve", "run", out.with_suffix(".yaml"), "--out", out]
        subprocess.run(words, env=os.environ | {"PYTHONPATH": checkout}, check=True, stdout=sys.stderr)
    return open_study(out)


def tested(study, budget):
    """Return the test outcomes at a budget, where 0 is the start, and the search's tokens up to there."""
    [one] = study.runs
    hash_, wave = (s.hash, s.wave) if (s := one.selections.get(budget)) else (one.candidates[0].hash, 0)
    return one.scorings[hash_, "test", "balanced"].outcomes, one.usage(wave)[0].tokens


def main(options):
    options.folder.mkdir(exist_ok=True)
    budgets, seeds = [int(budget) for budget in options.budgets.split(",")], range(options.splits)
    theirs = [run(options, "release", options.release, [options.release_budget], seed) for seed in seeds]
    # The same seed may give another split in another release, so ours take the release's.
    here = str(Path(__file__).parent.parent)
    ours = [run(options, "ours", here, budgets, seed, theirs[seed].folder.split_file) for seed in seeds]
    sides = {"start": (ours, 0), f"release, {options.release_budget}": (theirs, options.release_budget)}
    sides |= {f"this search, {budget}": (ours, budget) for budget in budgets}
    kind = {id_: item.metadata.get("kind", "") for id_, item in ours[0].items.items()}
    kinds = sorted(set(kind.values()) - {""})
    print("strategy, generations", *kinds, "mean", "each split", "search tokens", sep=" | ")
    for name, (studies, budget) in sides.items():
        outcomes, tokens = zip(*(tested(study, budget) for study in studies), strict=True)
        by_kind = [np.mean([o.correct for each in outcomes for o in each if kind[o.id] == k]) for k in kinds]
        splits = [np.mean([outcome.correct for outcome in each]) for each in outcomes]
        cells = [f"{100 * value:.1f}" for value in (*by_kind, np.mean(splits))]
        print(name, *cells, ", ".join(f"{100 * s:.1f}" for s in splits), f"{np.mean(tokens):,.0f}", sep=" | ")
    for new, old in zip(ours, theirs, strict=True):
        sides = (new, budgets[-1]), (old, options.release_budget)
        tables = [outcome_scores(tested(study, budget)[0], study.items) for study, budget in sides]
        print(f"{new.folder.path.name}, lead over the release:", contrast(*tables).estimate)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("items", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--release", required=True, help="a checkout of the release to compare with")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--sizes", default="0.34,0.16,0.5")
    parser.add_argument("--budgets", default="5,15")
    parser.add_argument("--release-budget", type=int, default=25)
    main(parser.parse_args())
