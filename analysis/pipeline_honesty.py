"""Whether the pipeline search claims gains that are not there, and keeps those that are. All simulated.

Each study runs the product's search and selector with the default space and 25 generations. A claim is the
report's own verdict on the test part.

python analysis/pipeline_honesty.py null|planted|small [--studies N] [--first SEED]
"""

import argparse
import time
from types import SimpleNamespace

import numpy as np
from in_memory import START, interval
from pipeline_worlds import LEVERS, at_chance, planted, start_is_best, true_gain, world
from scipy.stats import binomtest

from evolve.concurrency import run_blocking
from evolve.report.contrasts import contrasts_within
from evolve.report.results import Results
from evolve.search.settings import SearchSettings
from evolve.stats.contrast import Family
from evolve.stats.objective import ACCURACY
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
        limit=None,
        objective=ACCURACY,
        baselines={},
        positions="balanced",
        strategies={run.strategy: START.plain()},
    )
    study = SimpleNamespace(record=record, runs=[run], items=place.records)
    contrasts = list(contrasts_within(Results(study)))
    return any(Family(contrasts).corrected(contrast).verdict == "gain" for contrast in contrasts)


async def null_study(landscape, fresh=False):
    """Return whether a study left its start, whether it claims a gain, and with `fresh` its true gain."""
    place = world(landscape, SIZES)
    run, winner = await place.evolve(SearchSettings(mini=SIZES[0]), BUDGET, landscape.seed, test=True)
    gain = await true_gain(place, winner) if fresh else np.nan
    return run.selections[BUDGET].generation > 0, claims_a_gain(place, run), gain


async def planted_study(seed, points, pool):
    """Return whether the planted way was in any wave's combination, and whether the winner uses it."""
    way, landscape = planted(seed, points)
    place = world(landscape, (pool, SIZES[1], 0))
    run, winner = await place.evolve(SearchSettings(mini=pool), BUDGET, seed)
    combined = [block_of(wave.combined) for wave in run.waves[1:]]
    found = any(LEVERS[way](reading) for block in combined for reading in block.readings)
    return found, any(map(LEVERS[way], winner.readings)), await true_gain(place, winner)


def null(seeds, fresh):
    for landscape in start_is_best, at_chance:
        left, claimed, gains = np.array(
            [run_blocking(null_study(landscape(seed), fresh)) for seed in seeds]
        ).T
        print(f"{landscape.__name__}\n  claims a gain: {rate(claimed)}\n  leaves the start: {rate(left)}")
        if fresh:
            print(f"  true gain of the winner: {interval(gains)}", flush=True)


def control(seeds):
    """Show that the same check does report a gain where there is one."""
    claimed = [run_blocking(null_study(planted(seed, 20)[1]))[1] for seed in seeds]
    print(f"control, with 20 points planted\n  claims a gain: {rate(claimed)}")


def gain_kept(seeds, points, pool):
    found, kept, gains = np.array([run_blocking(planted_study(seed, points, pool)) for seed in seeds]).T
    print(f"{points} points planted, a pool of {pool}\n  found: {rate(found)}")
    print(f"  kept where found: {rate(kept[found > 0])}\n  true gain of the winner: {interval(gains)}")
    ways = np.array([list(LEVERS)[seed % len(LEVERS)] for seed in seeds])
    print("  found, by way:", {way: f"{found[ways == way].mean():.0%}" for way in LEVERS}, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("check", choices=["null", "planted", "small"])
    parser.add_argument("--studies", type=int, default=100)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first study")
    parser.add_argument("--pools", type=int, nargs="+", default=[16, 32, 64], help="for `small`")
    parser.add_argument("--fresh", action="store_true", help="for `null`: also measure the true gain")
    args = parser.parse_args()
    seeds = range(args.first, args.first + args.studies)
    if args.check == "null":
        null(seeds, args.fresh)
        control(seeds[:4])
    elif args.check == "planted":
        gain_kept(seeds, 20, SIZES[0])
    else:
        for pool in args.pools:
            gain_kept(seeds, 25, pool)
    print(f"{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
