"""How often a study warns that the model may not see its images. Everything here is simulated.

The start is scored with and without images on 4,000 items, and each trial draws a mini of whole groups.

python analysis/sight.py [--trials N] [--seed SEED]
"""

import argparse
import asyncio
from random import Random

from in_memory import START
from pipeline_worlds import BASE, GROUP_SIZE, OPTIONS, ability_for, world

from evolve.diagnostics import sight_warnings
from evolve.evaluation.evaluator import Trial
from evolve.models.calllog import CallLog
from evolve.study.blind import score_blind

ITEMS = 4000
MINIS = 16, 32, 48, 64, 256
# The accuracy with the images and without them. In the first two the images only change the noise.
MODELS = (0.25, 0.25), (0.5, 0.5), (0.45, 0.25), (0.7, 0.4), (0.7, 0.25), (0.85, 0.25)


async def both_ways(seeing, blind, seed):
    abilities = {"ability": ability_for(seeing), "blind_ability": ability_for(blind), "seed": seed}
    place = world(BASE.model_copy(update=abilities), (0, 0, ITEMS))
    ask = place.study.models.client("answerer", CallLog()).ask
    without = await score_blind(place.study.evaluator, Trial(START, place.study.cases.part("test"), ask))
    groups = {}
    for pair in zip(await place.outcomes(START), without, strict=True):
        groups.setdefault(place.records[pair[0].id].group, []).append(pair)
    return list(groups.values())


def warned(groups, mini, rng):
    pairs = [pair for group in rng.sample(groups, mini // GROUP_SIZE) for pair in group]
    return bool(sight_warnings("", *zip(*pairs, strict=True), [OPTIONS] * mini))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    print(f"Simulated: the share of studies that are warned, for minis of {MINIS}")
    for seeing, blind in MODELS:
        groups, rng = asyncio.run(both_ways(seeing, blind, args.seed)), Random(args.seed)
        shares = [sum(warned(groups, mini, rng) for _ in range(args.trials)) / args.trials for mini in MINIS]
        print(f"{seeing:.0%} with images, {blind:.0%} without:", *(f"{share:7.1%}" for share in shares))


if __name__ == "__main__":
    main()
