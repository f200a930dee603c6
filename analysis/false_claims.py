"""How often the report claims a difference where there is none. Everything here is simulated.

Each study runs through the real search, selection and records, with its own items and noise; only the drawing
is left out. On the flat landscape wordings and groups differ by chance, and no strategy is truly better.

python analysis/false_claims.py [--studies N] [--protocol fast|paper] [--first SEED]
"""

import argparse
import logging
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from scipy.stats import binomtest

from evolve.config.yaml import dump_yaml
from evolve.models.simulated.items import write_items
from evolve.records.folder import open_study
from evolve.report.combined.overview import compare_inputs
from evolve.report.conclusions import conclude
from evolve.report.inputs import ReportInputs
from evolve.report.results import Results
from evolve.stats.contrast import ALPHA
from evolve.study.run import search_study

# With noise between views, a vote over more of them would be a true gain.
FLAT = {"ability": 1.0, "view_noise": 0, "wording_noise": 0.6, "group_wording_sd": 0.3}
# The control: a vote over several orders undoes this bias, so here there is something to find.
BIASED = {"ability": 2.0, "position_bias": [3.0]}
# Studies take turns at these numbers of seeds, since the intervals differ much between them.
SEEDS = 1, 2, 3, 5


def run(seed, protocol, landscape, strategies):
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_items(folder, 180, group_size=3, seed=seed)
        settings = {
            "data": "items.jsonl",
            "split": {"sizes": [30, 30, 120], "balance": []},
            "answerer": {"model": "simulated", "landscape": landscape | {"seed": seed}},
            "strategies": strategies,
            "seeds": [10 * seed + n for n in range(SEEDS[seed % len(SEEDS)])],
            "budgets": [5, 10],
            "protocol": protocol,
            "search": {"mini": 30},
        }
        (folder / "study.yaml").write_text(dump_yaml(settings))
        search_study(folder / "study.yaml", folder / "out")
        return Results(open_study(folder / "out"))


def claims(study):
    contrasts = compare_inputs(ReportInputs([study])).contrasts
    return {
        "the report claims a gain": any(c.verdict == "gain" for c in contrasts),
        "the report claims a gain or a loss": any(
            conclusion.claim for conclusion in conclude(study, contrasts)
        ),
        "baseline: a gain without Holm": any(c.p < ALPHA and c.estimate.value > 0 for c in contrasts),
        "some run left its start": any(result.selection.generation for result in study.all),
    }


def tally(title, studies):
    counts, total = Counter(), 0
    for study in studies:
        counts.update({name: int(made) for name, made in claims(study).items()})
        total += 1
    print(f"{title}, {total} simulated studies")
    for name, count in counts.items():
        low, high = binomtest(count, total).proportion_ci(method="wilson")
        print(
            f"  {name:36}{count:5} {count / total:7.1%}  (95% interval {low:.1%} to {high:.1%})", flush=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--studies", type=int, default=120, help="flat studies for each protocol")
    parser.add_argument("--protocol", choices=["fast", "paper"], help="default: both")
    parser.add_argument("--first", type=int, default=0, help="the first study's seed")
    args = parser.parse_args()
    # Every one of these small studies would be warned that it is small.
    logging.getLogger("evolve").setLevel(logging.ERROR)
    seeds = range(args.first, args.first + args.studies)
    for protocol in [args.protocol] if args.protocol else ["fast", "paper"]:
        tally(f"Flat, {protocol}", (run(seed, protocol, FLAT, ["fixed", "order_vote"]) for seed in seeds))
    voters = ["fixed", {"use": {"rule": "prob_vote", "threshold": 1, "aggregation": "log_mean"}}]
    tally("Control with a true gain, fast", (run(seed, "fast", BIASED, voters) for seed in seeds[:4]))


if __name__ == "__main__":
    main()
