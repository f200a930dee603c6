"""A real language model as proposer: the share of its patches that are valid and new.

    python analysis/proposer.py FOLDER [--model HuggingFaceTB/SmolLM2-360M-Instruct] [--budget 20]

The answerer is simulated, since it has no part in whether a patch is valid.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

from evolve.models.simulated.items import write_items
from evolve.records.folder import open_study
from evolve.study.run import search_study


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--budget", type=int, default=20)
    args = parser.parse_args()
    write_items(args.folder, 200)
    settings = {"data": "items.jsonl", "answerer": {"model": "simulated"}, "proposer": {"model": args.model}}
    settings |= {"strategies": ["order_vote"], "seeds": [0], "budgets": [args.budget]}
    (study := args.folder / "study.yaml").write_text(json.dumps(settings))
    try:
        search_study(study, args.folder / "out")
    finally:
        children = open_study(args.folder / "out").runs[0].candidates[1:]
        attempts = [attempt for child in children for attempt in child.attempts]
        print(
            f"{sum(not attempt.error for attempt in attempts)} of {len(attempts)} patches were valid and new;"
        )
        print(
            f"{sum(child.status != 'invalid' for child in children)} of {len(children)} generations got one."
        )
        for error, count in Counter(
            attempt.error[:60] for attempt in attempts if attempt.error
        ).most_common():
            print(f"{count:4}  {error}")


if __name__ == "__main__":
    main()
