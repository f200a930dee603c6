"""The CPU time of a `pipeline` study whose replies are all logged. The model is simulated.

A study is run once, its journal is deleted, and it is run again from its call log. The time covers reading
the data and the log, the search, the selection and the test part, but not the report. Questions vary in their
words and forms. The script uses nothing that an earlier release lacks, so PYTHONPATH may name its checkout.

python analysis/search_speed.py [ITEMS ...] [--budget 100] [--images N] [--folder DIR]
"""

import argparse
import json
import logging
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from questions import varied_items

from evolve.models.simulated.items import write_items
from evolve.study.run import search_study
from evolve.study.settings import load_study

SHARES = 0.47, 0.70
LANDSCAPE = {"ability": 0.8, "gains": {"option_text": 0.3, "think": 0.3}}


def write_study(folder, count, images, budget):
    data, items = write_items(folder, count, images=images), varied_items(count)
    rows = (
        json.loads(line) | {key: getattr(item, key) for key in ("question", "options", "answer")}
        for line, item in zip(data.read_text().splitlines(), items, strict=True)
    )
    data.write_text("".join(json.dumps(row) + "\n" for row in rows))
    ids, (pool, holdout) = [item.id for item in items], (4 * round(share * count / 4) for share in SHARES)
    parts = {"pool": ids[:pool], "holdout": ids[pool:holdout], "test": ids[holdout:]}
    (folder / "split.json").write_text(json.dumps({"splits": parts}))
    keys = {"data": str(data), "split": str(folder / "split.json"), "strategies": ["pipeline"], "seeds": [0]}
    return load_study(
        keys | {"answerer": {"model": "simulated", "landscape": LANDSCAPE}, "budgets": [budget]}
    )


def measure(folder, count, images, budget):
    study, run = write_study(folder, count, images, budget), folder / "out/runs/pipeline/seed-0"
    search_study(study, folder / "out")
    (run / "journal.jsonl").unlink()
    logged, began = (run / "calls.jsonl").read_bytes(), time.process_time()
    search_study(study, folder / "out")
    seconds = time.process_time() - began
    assert (run / "calls.jsonl").read_bytes() == logged, "the second run made new calls"
    print(f"{count:,} items: {seconds:.1f} s of CPU for {logged.count(10) - 1:,} logged calls", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("items", type=int, nargs="*", default=[2000, 20000])
    parser.add_argument("--budget", type=int, default=100)
    parser.add_argument("--images", type=int, default=0, help="for each item")
    parser.add_argument("--folder", type=Path, help="keeps the studies, so that the first run is made once")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    with TemporaryDirectory() as temporary:
        for count in args.items:
            measure(
                (args.folder or Path(temporary)) / f"{count}-{args.images}", count, args.images, args.budget
            )


if __name__ == "__main__":
    main()
