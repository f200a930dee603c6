"""What a default study does with a rare class: on the simulator, and with SmolVLM.

python analysis/rare_class.py simulated [--seeds 50] [--objective accuracy]
python analysis/rare_class.py real PRODUCE/items.jsonl DIR

In the simulated studies one item in nine is Present, and the model has real skill and leans towards Present.
The real study asks eight questions such as "Does the picture show banana?" about each photograph whose kind
the produce set names. One of the eight is true.
"""

import argparse
import json
import logging
import re
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import numpy as np

from evolve.models.simulated.items import write_items
from evolve.records.folder import open_study
from evolve.report.combined.overview import compare_inputs
from evolve.report.inputs import ReportInputs
from evolve.report.results import Results
from evolve.stats.confusion import recall
from evolve.study.run import run_study, search_study

# Without a search, sensitivity and specificity are both about 75%.
LANDSCAPE = {"ability": 1.1, "option_bias": {"Present": 0.1}, "effects": {"the images": 0.2}}
EDGE = {"longest_edge": 512}
REAL = {
    "images": {"max_side": 512},
    "answerer": {
        "model": "HuggingFaceTB/SmolVLM-256M-Instruct",
        "processor": {"do_image_splitting": False, "size": EDGE, "max_image_size": EDGE},
    },
    "budgets": [5],
    # These are too slow on a CPU.
    "search": {"space": {"think_tokens": 0, "examples": 0, "transforms": [], "frames": ["all", "none"]}},
}
ONE_RUN = {"strategies": ["pipeline"], "seeds": [0]}


def figures(result):
    """Return the sensitivity, specificity, balanced accuracy and accuracy on the test part."""
    scores = result.scores("test")
    specificity, sensitivity = (recall(scores.answers[0][0], scores.groups, code).value for code in (0, 1))
    return sensitivity, specificity, (sensitivity + specificity) / 2, scores.accuracy


def simulated_study(seed, options):
    with TemporaryDirectory() as name:
        classes = {"classes": ("Present", "Absent"), "skew": (1, 8)}
        data = write_items(Path(name), options.items, group_size=2, seed=seed, **classes)
        keys = {"data": data, "answerer": {"model": "simulated", "landscape": LANDSCAPE | {"seed": seed}}}
        keys |= ONE_RUN | {"budgets": [options.budget], "objective": options.objective}
        search_study(keys, Path(name) / "out")
        study = Results(open_study(Path(name) / "out"))
    [tested] = compare_inputs(ReportInputs([study])).contrasts
    trivial = tested.a.scores().value <= tested.a.constant_scores().value
    claims = tested.verdict == "gain", tested.verdict == "gain" and trivial, tested.verdict == "loss"
    flags = study.objective.name == "balanced_accuracy", not study.winner.kept_start, *claims
    return *figures(study.winner.unsearched), *figures(study.winner), *flags


def simulated(options):
    logging.getLogger("evolve").setLevel(logging.ERROR)
    found = np.array([simulated_study(seed, options) for seed in range(options.seeds)], dtype=float)
    print(f"{options.seeds} simulated studies of {options.items} items; means ± their standard errors")
    for place, name in enumerate(("sensitivity", "specificity", "balanced accuracy", "accuracy")):
        start, winner = 100 * found[:, place], 100 * found[:, place + 4]
        error = (winner - start).std(ddof=1) / options.seeds**0.5
        gain = f"{(winner - start).mean():+.1f} ± {error:.1f}"
        print(f"  {name:20}start {start.mean():5.1f}, winner {winner.mean():5.1f}, gain {gain}")
    names = "had balanced accuracy as the objective", "left the start", "claimed a gain"
    names += "claimed a gain with no more than a constant answer's score", "claimed a loss"
    for name, count in zip(names, found[:, 8:].sum(axis=0), strict=True):
        print(f"  {count:3.0f} {name}")


def produce_questions(source):
    rows = [row for row in map(json.loads, source.read_text().splitlines()) if row["kind"] == "named frame"]
    kinds = sorted({option for row in rows for option in row["options"]})
    for row in rows:
        image = source.parent / row["images"][int(re.search(r"\d", row["question"])[0]) - 1]
        shown = row["options"]["ABCD".index(row["answer"])]
        for kind in [shown, *Random(row["id"]).sample([each for each in kinds if each != shown], 7)]:
            asked = {"question": f"Does the picture show {kind}?", "options": ["Yes", "No"]}
            rest = {"answer": "AB"[kind != shown], "images": [str(image.resolve())], "group": row["group"]}
            yield {"id": f"{row['id']}-{kind}", **asked, **rest}


def real(options):
    options.folder.mkdir(exist_ok=True)
    data = options.folder / "items.jsonl"
    data.write_text("".join(json.dumps(row) + "\n" for row in produce_questions(options.items)))
    result = run_study(REAL | ONE_RUN | {"data": data}, options.folder / "out")
    print(result.objective, result.table, *result.answers, sep="\n")
    winner = Results(open_study(options.folder / "out")).winner
    print("sensitivity, specificity, balanced accuracy, accuracy")
    for name, each in ("start", winner.unsearched), ("winner", winner):
        print(name, *(f"{value:.1%}" for value in figures(each)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    modes = parser.add_subparsers(required=True)
    (mode := modes.add_parser("simulated")).set_defaults(run=simulated)
    mode.add_argument("--seeds", type=int, default=50)
    mode.add_argument("--items", type=int, default=540)
    mode.add_argument("--budget", type=int, default=10)
    mode.add_argument("--objective")
    (mode := modes.add_parser("real")).set_defaults(run=real)
    mode.add_argument("items", type=Path)
    mode.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    arguments.run(arguments)
