"""Whether a cross-validation's interval can be trusted, and what it can detect. All simulated.

Each study makes the product's five folds, and runs its search and selection in each. The interval is the
report's: the paired difference over all items. The true gain is measured on fresh items.

python analysis/folds.py [--data METADATA] [--scale X] [WORLD ...]

METADATA is MedFrameQA's table, of which only the sizes of the videos are used. Without it, the groups are
drawn to resemble them.
"""

import argparse
import asyncio
import time
from dataclasses import replace
from functools import cache
from random import Random

import numpy as np
import pipeline_worlds
from in_memory import START
from landscapes import BASE, POINT, items
from pipeline_honesty import rate
from quick_scorer import QuickEvaluator, run_search, study_context, true_accuracy

from evolve.data.images.prepare import ImagePrep
from evolve.data.reader import read_items
from evolve.data.source import DataSource
from evolve.data.split.folds import fold_splits
from evolve.data.split.make import SplitSettings
from evolve.data.split.manifest import PARTS
from evolve.proposers.mutator import phrase_bank
from evolve.records.folder import ItemRecord
from evolve.rules.registry import load_strategy
from evolve.search.selection import choose, finalists
from evolve.search.settings import SearchSettings
from evolve.stats.paired import paired
from evolve.stats.power import detectable
from evolve.study.cases import SplitCases
from evolve.study.run_config import RunConfig
from evolve.study.stored_items import block_of

FOLDS, BUDGET, MINI = 5, 20, 128
FIXED = load_strategy("fixed")
# Wordings differ much by item and by group, so that a search has luck to find.
NOISY = {"wording_noise": 0.5, "group_wording_sd": 0.15}
# Each world's SD of a phrase's effect in points, search settings, search seeds and number of studies.
WORLDS = {
    "large-gain": (4, {}, 1, 100),
    "large-gain-3-seeds": (4, {}, 3, 60),
    "small-gain": (1.5, {}, 1, 150),
    "small-gain-3-seeds": (1.5, {}, 3, 60),
    "null": (0, {}, 1, 100),
    # Without the test on the holdout, a search leaves its start whenever a proposal leads on the mini.
    "null-ungated": (0, {"alpha": None}, 1, 200),
    "null-pipeline": (None, {}, 1, 60),
}


def landscape(effect_sd, seed):
    """The same phrases help in every study, so that the studies repeat one method with new noise."""
    sentences, rng = phrase_bank()["sentences"], Random(0)
    phrases = sentences["system"] + sentences["instructions"] if effect_sd else []
    effects = {phrase: rng.gauss(0, effect_sd) * POINT for phrase in phrases}
    return BASE.model_copy(update=NOISY | {"effects": effects, "seed": seed})


@cache
def question_set(metadata):
    made = list(items().values())
    if metadata:
        videos = read_items(DataSource(path=metadata, columns={"group": "video_id"}), need="metadata")
        made = [replace(item, group=video.group) for item, video in zip(made, videos, strict=True)]
    return {item.id: item for item in made}


@cache
def fold_cases(metadata, seed):
    by_id = question_set(metadata)
    splits = fold_splits(list(by_id.values()), SplitSettings(seed=seed), FOLDS)
    parts = [{id_: part for part in PARTS for id_ in split.part(part)} for split in splits]
    records = [
        {i.id: ItemRecord(i.id, i.group, of[i.id], "", (), "", "", (), {}) for i in by_id.values()}
        for of in parts
    ]
    return [SplitCases(by_id, fold, "balanced") for fold in records]


def selection(evaluator, cases, settings, seed, fold):
    context = replace(study_context(evaluator, settings), cases=cases)
    config = RunConfig("fixed", seed, FIXED, settings, (BUDGET,), ImagePrep(), {}, fold=fold)
    candidates = run_search(context, FIXED, settings, config.stream_seed, BUDGET).candidates
    entrants, holdout = finalists(candidates, settings), cases.part("holdout")
    scored = [*entrants, candidates[0]] if entrants else []
    outcomes = {c.generation: evaluator.outcomes(block_of(c), holdout) for c in scored}
    return block_of(choose(candidates[0], entrants, outcomes, [c.item.group for c in holdout], settings)[0])


def wording_study(effect_sd, search, seeds, number, metadata):
    """Return the report's difference, and the true gain of each selection and whether it left the start."""
    land = landscape(effect_sd, number)
    settings = SearchSettings(mini=MINI, feedback="score", **search)
    evaluator, folds = QuickEvaluator(land), fold_cases(metadata, number % 4)
    tests = [fold.part("test") for fold in folds]
    chosen = [
        [selection(evaluator, cases, settings, seeds * number + s, fold) for fold, cases in enumerate(folds)]
        for s in range(seeds)
    ]

    def right(blocks):
        return [o.correct for b, test in zip(blocks, tests, strict=True) for o in evaluator.outcomes(b, test)]

    groups = [case.item.group for test in tests for case in test]
    found = paired([right(blocks) for blocks in chosen], right([FIXED] * FOLDS), groups)
    blocks = [block for row in chosen for block in row]
    gains = [true_accuracy(land, block) - true_accuracy(land, FIXED) for block in blocks]
    return found, gains, [block != FIXED for block in blocks]


async def pipeline_study(number):
    """The same for pipelines, which fit weights, on 120 items of a model that knows nothing."""
    whole = pipeline_worlds.world(pipeline_worlds.at_chance(number), (120, 0, 0))
    by_id = {item.id: item for item in whole.parts["pool"]}
    selected, start, groups, left = [], [], [], []
    for index, split in enumerate(fold_splits(list(by_id.values()), SplitSettings(seed=number), 3)):
        fold = replace(whole, parts={part: [by_id[id_] for id_ in split.part(part)] for part in PARTS})
        _, winner = await fold.evolve(SearchSettings(mini=48), 10, 3 * number + index)
        selected += [outcome.correct for outcome in await fold.outcomes(winner)]
        start += [outcome.correct for outcome in await fold.outcomes(START)]
        groups += [case.item.group for case in fold.study.cases.part("test")]
        left.append(winner.unfitted() != START)
    return paired(selected, start, groups), [0.0] * len(left), left


def summarise(world, studies):
    found, gains, left = zip(*studies, strict=True)
    low, high = 100 * np.array([difference.ci for difference in found]).T
    true, estimates = np.mean(gains, axis=1), np.array([100 * difference.delta for difference in found])
    moved = np.any(left, axis=1)
    print(f"{world}: {len(found)} simulated studies; {np.mean(left):.0%} of the searches left the start")
    print(f"  true gain {true.mean():+.2f}, estimated {estimates.mean():+.2f} points")
    if moved.any():
        covered = (low <= true) & (true <= high)
        print(f"  where a search left the start, the half-width is {np.mean((high - low)[moved]) / 2:.2f},")
        print(f"    and it covers the mean true gain of the folds' selections: {rate(covered[moved])}")
    print(f"  covers the mean true gain of all studies: {rate((low <= true.mean()) & (true.mean() <= high))}")
    print(f"  claims a gain: {rate(low > 0)}")
    if (near := (true >= 2.5) & (true <= 3.5)).any():
        print(f"  claims a gain that is truly 2.5 to 3.5 points: {rate((low > 0)[near])}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("worlds", nargs="*", metavar="WORLD", default=list(WORLDS), help=", ".join(WORLDS))
    parser.add_argument("--data", metavar="METADATA")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of studies")
    args = parser.parse_args()
    groups = [item.group for item in question_set(args.data).values()]
    print(
        f"{len(groups)} items in {len(set(groups))} groups can detect {100 * detectable(groups):.2f} points"
    )
    for world in args.worlds:
        effect_sd, search, seeds, count = WORLDS[world]
        numbers, began = range(round(count * args.scale)), time.process_time()
        if effect_sd is not None:
            summarise(
                world, [wording_study(effect_sd, search, seeds, number, args.data) for number in numbers]
            )
        else:
            summarise(world, [asyncio.run(pipeline_study(number)) for number in numbers])
        print(f"  {time.process_time() - began:.0f} s of CPU", flush=True)


if __name__ == "__main__":
    main()
