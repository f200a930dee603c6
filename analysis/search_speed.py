"""The CPU time of a `pipeline` study whose replies are all logged. The model is simulated.

A study is run once, its journal is deleted, and it is run again from its call log. The time covers reading
the data and the log, the search, the selection and the test part, but not the report. Questions vary in their
words and forms. The script uses nothing that an earlier release lacks, so PYTHONPATH may name its checkout.

python analysis/search_speed.py [ITEMS ...] [--budget 100] [--images N] [--once]

With --once, it times the first run instead, less the simulator's own time. That includes writing the log.
"""

import argparse
import json
import logging
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from questions import varied_items

from evolve.models.simulated.items import write_items
from evolve.models.simulated.model import Simulator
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


def timed(study, out):
    """Return the CPU seconds of a run, without those in which the simulator answered."""
    answer, began = Simulator.answer, time.process_time()

    def uncounted(self, call):
        nonlocal began
        asked = time.process_time()
        reply = answer(self, call)
        began += time.process_time() - asked
        return reply

    with patch.object(Simulator, "answer", uncounted):
        search_study(study, out)
    return time.process_time() - began


def measure(folder, count, args):
    study, run = write_study(folder, count, args.images, args.budget), folder / "out/runs/pipeline/seed-0"
    seconds, logged = timed(study, folder / "out"), (run / "calls.jsonl").read_bytes()
    if not args.once:
        (run / "journal.jsonl").unlink()
        seconds = timed(study, folder / "out")
        assert (run / "calls.jsonl").read_bytes() == logged, "the second run made new calls"
    print(f"{count:,} items: {seconds:.1f} s of CPU for {logged.count(10) - 1:,} logged calls", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("items", type=int, nargs="*", default=[2000, 20000])
    parser.add_argument("--budget", type=int, default=100)
    parser.add_argument("--images", type=int, default=0, help="for each item")
    parser.add_argument("--once", action="store_true")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    for count in args.items:
        with TemporaryDirectory() as folder:
            measure(Path(folder), count, args)


if __name__ == "__main__":
    main()
