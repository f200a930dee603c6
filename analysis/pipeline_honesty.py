"""Whether the pipeline search claims gains that are not there, and keeps those that are. All simulated.

Each study runs the product's search and selector with the default space and 25 generations. A claim is the
report's own verdict on the test part.

python analysis/pipeline_honesty.py null|planted|small [--studies N] [--first SEED]
"""

import argparse
import asyncio
from types import SimpleNamespace

import numpy as np
from in_memory import START, interval
from pipeline_worlds import LEVERS, at_chance, planted, start_is_best, true_gain, world
from scipy.stats import binomtest

from evolve.report.combined.overview import compare_inputs
from evolve.report.inputs import ReportInputs
from evolve.report.results import Results
from evolve.search.settings import SearchSettings
from evolve.study.stored_items import block_of

BUDGET = 25
# The pool, which is also the mini, then 8 holdout groups and 20 test groups.
SIZES = 48, 32, 80


def rate(events):
    """Return how often something happened, with Wilson's 95% interval."""
    count, total = int(np.sum(events)), len(events)
    low, high = binomtest(count, total).proportion_ci(method="wilson")
    return f"{count} of {total}, {count / total:.1%} [{low:.1%}, {high:.1%}]"


def claims_a_gain(place, run):
    record = SimpleNamespace(
        name="",
        settings={"answerer": {}},
        budgets=[BUDGET],
        positions="balanced",
        strategies={run.strategy: START.plain()},
    )
    results = Results(SimpleNamespace(record=record, runs=[run], items=place.records))
    return any(contrast.verdict == "gain" for contrast in compare_inputs(ReportInputs([results])).contrasts)


async def null_study(landscape):
    place = world({"answerer": landscape}, SIZES)
    run, winner = await place.evolve(SearchSettings(mini=SIZES[0]), BUDGET, landscape.seed, test=True)
    return run.selections[BUDGET].generation > 0, claims_a_gain(place, run), await true_gain(place, winner)


async def planted_study(seed, points, mini):
    """Return whether the search scored the planted way on the whole mini, and whether the winner uses it."""
    way, landscape = planted(seed, points)
    place = world({"answerer": landscape}, (mini, SIZES[1], 0))
    run, winner = await place.evolve(SearchSettings(mini=mini), BUDGET, seed)
    scored = [block_of(candidate) for candidate in run.candidates if candidate.status == "scored"]
    found = any(LEVERS[way](reading) for block in scored for reading in block.readings)
    return found, any(map(LEVERS[way], winner.readings)), await true_gain(place, winner)


def null(seeds):
    for landscape in start_is_best, at_chance:
        left, claimed, gains = np.array([asyncio.run(null_study(landscape(seed))) for seed in seeds]).T
        print(f"{landscape.__name__}\n  claims a gain: {rate(claimed)}\n  leaves the start: {rate(left)}")
        print(f"  true gain of the winner: {interval(gains)}", flush=True)


def control(seeds):
    """Show that the same check does report a gain where there is one."""
    claimed = [asyncio.run(null_study(planted(seed, 20)[1]))[1] for seed in seeds]
    print(f"control, with 20 points planted\n  claims a gain: {rate(claimed)}")


def gain_kept(seeds, points, mini):
    found, kept, gains = np.array([asyncio.run(planted_study(seed, points, mini)) for seed in seeds]).T
    print(f"{points} points planted, a mini of {mini}\n  found: {rate(found)}")
    print(f"  kept where found: {rate(kept[found > 0])}\n  true gain of the winner: {interval(gains)}")
    ways = np.array([list(LEVERS)[seed % len(LEVERS)] for seed in seeds])
    print("  found, by way:", {way: f"{found[ways == way].mean():.0%}" for way in LEVERS}, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("check", choices=["null", "planted", "small"])
    parser.add_argument("--studies", type=int, default=100)
    parser.add_argument("--first", type=int, default=0, help="the search was tuned on seeds from 1000")
    parser.add_argument("--minis", type=int, nargs="+", default=[16, 32, 64], help="for `small`")
    args = parser.parse_args()
    seeds = range(args.first, args.first + args.studies)
    if args.check == "null":
        null(seeds)
        control(seeds[:4])
    elif args.check == "planted":
        gain_kept(seeds, 20, SIZES[0])
    else:
        for mini in args.minis:
            gain_kept(seeds, 25, mini)


if __name__ == "__main__":
    main()
