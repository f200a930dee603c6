"""Simulated coverage of the 95% intervals, and the power behind `detectable`, on a real test part's groups.

python analysis/coverage.py metadata.jsonl published-split.json [--only one-seed|seeds|selections|...]
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
from objectives import Design

from evolve.data.reader import read_items
from evolve.data.split.manifest import read_split
from evolve.stats.confusion import recall
from evolve.stats.paired import METHODS, mean_interval, paired
from evolve.stats.power import detectable, effective_groups

DISAGREEMENT = 0.2


def simulate(rng, groups, *, delta=0.0, group_sd=0.0, seeds=1, seed_sd=0.0, shared=0.0):
    """Two systems' right answers. `shared` is the share of items on which every seed has the same luck."""
    lead = delta + rng.normal(0, group_sd, groups.max() + 1)[groups] + rng.normal(0, seed_sd, (seeds, 1))
    luck = np.where(rng.random(len(groups)) < shared, rng.random(len(groups)), rng.random(lead.shape))
    # A lead of x needs the systems to disagree on at least x of the items.
    differ = np.maximum(DISAGREEMENT, np.abs(lead))
    return luck < (differ + lead) / 2, luck > 1 - (differ - lead) / 2


def cover(rng, groups, studies, method="jackknife", **world):
    labels = groups.tolist()
    ends = np.array(
        [paired(*simulate(rng, groups, **world), labels, method=method, seed=n).ci for n in range(studies)]
    )
    return np.mean((ends[:, 0] <= 0) & (ends[:, 1] >= 0)), np.median(ends[:, 1] - ends[:, 0]) / 2


def cell(covered, margin):
    return f"{covered:8.1%} ±{100 * margin:4.1f}"


def one_seed(rng, groups, studies):
    print("No true difference: coverage and median half-width in points, by group SD 0, 5 and 10")
    for method in METHODS:
        count = studies if method == "jackknife" else studies // 5
        cells = [cell(*cover(rng, groups, count, method, group_sd=sd)) for sd in (0, 0.05, 0.1)]
        print(f"{method:16}{''.join(cells)}  ({count} studies each)")


def several_seeds(rng, groups, studies):
    print(f"Default interval, by 2, 3, 5 and 10 seeds ({studies // 4} studies each)")
    usual = [(0.05, 0.7, seed_sd) for seed_sd in (0, 0.02, 0.06)]
    for group_sd, shared, seed_sd in [(0.05, 1, 0), *usual, (0, 0, 0), (0, 0, 0.04)]:
        world = {"group_sd": group_sd, "seed_sd": seed_sd, "shared": shared}
        cells = [cell(*cover(rng, groups, studies // 4, seeds=n, **world)) for n in (2, 3, 5, 10)]
        print(f"group SD {100 * group_sd:.0f}, seed SD {100 * seed_sd:.0f}, shared {shared:4.0%}", *cells)


def selections(rng, groups, studies):
    print(
        f"Coverage of the selected strategies' own mean gain, by 1, 2, 3 and 5 seeds ({studies} studies each)"
    )
    for seed_sd in 0.02, 0.06:
        cells = []
        for seeds in 1, 2, 3, 5:
            hits = 0
            for gains in rng.normal(0, seed_sd, (studies, seeds, 1)):
                scores = simulate(rng, groups, delta=gains, group_sd=0.05, seeds=seeds, shared=0.7)
                low, high = paired(*scores, groups.tolist()).ci
                hits += low <= gains.mean() <= high
            cells.append(f"{hits / studies:8.1%}")
        print(f"seed SD {100 * seed_sd:.0f}", *cells)


def one_system(rng, groups, studies):
    print(f"Coverage and median half-width, by the correlation of errors in a group ({studies} studies each)")
    for truth, correlation in product((0.55, 0.9, 0.95, 0.99), (0.001, 0.2, 0.5, 0.99)):
        weight, ends = 1 / correlation - 1, {name: [] for name in ("accuracy", "balanced", "recall", "items")}
        for _ in range(studies):
            rates = rng.beta(truth * weight, (1 - truth) * weight, groups.max() + 1)
            right, gold = rng.random(len(groups)) < rates[groups], (rng.random(len(groups)) < 1 / 9) * 1
            table = Design(groups, gold).table("balanced_accuracy", right - 0.5)
            ends["accuracy"].append(table.as_accuracy.estimate.ci)
            ends["balanced"].append(table.estimate.ci)
            ends["recall"].append(recall(table.answers[0][0], table.groups, 1).ci)
            ends["items"].append(mean_interval(right, range(len(right))).ci)
        print(f"true {truth:.0%}, correlation {correlation:.2f}", end="")
        for name, (low, high) in ((name, np.transpose(own)) for name, own in ends.items()):
            print(
                f"  {name}{cell(np.mean((low <= truth) & (truth <= high)), np.median(high - low) / 2)}",
                end="",
            )
        print()


def power(rng, groups, studies):
    print(f"Studies that show a gain of the size called detectable (aim 80%; {studies // 2} studies each)")
    for sd in (0, 0.05, 0.1):
        delta = detectable(groups.tolist(), disagreement=DISAGREEMENT, group_sd=sd)
        worlds = (simulate(rng, groups, delta=delta, group_sd=sd) for _ in range(studies // 2))
        shown = np.mean([paired(a, b, groups.tolist()).ci[0] > 0 for a, b in worlds])
        print(f"group SD {100 * sd:2.0f}: {100 * delta:4.1f} points, shown in {shown:.1%}")


def main():
    tables = {"one-seed": one_seed, "seeds": several_seeds, "selections": selections}
    tables |= {"one-system": one_system, "power": power}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("split", type=Path)
    parser.add_argument("--studies", type=int, default=5000)
    parser.add_argument("--only", choices=tables, action="append")
    args = parser.parse_args()
    items = read_items(args.data, need="metadata")
    test = set(read_split(args.split, items).test)
    groups = np.unique([item.group for item in items if item.id in test], return_inverse=True)[1]
    print(f"{len(groups)} items, {groups.max() + 1} groups, {effective_groups(groups):.1f} effective")
    for name in args.only or tables:
        print()
        tables[name](np.random.default_rng(0), groups, args.studies)


if __name__ == "__main__":
    main()
