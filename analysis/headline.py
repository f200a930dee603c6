"""Whether the interval of the mean gain over several studies can be trusted. All simulated.

Each trial runs the product's search and selection in three studies of one simulated model, and pools their
gains as the report does. The true gain is measured on fresh items. The baseline treats the studies as
independent, as an ordinary fixed-effect meta-analysis does.

python analysis/headline.py [--trials N] [DESIGN ...]
"""

import argparse
import time

import numpy as np
from folds import FIXED, MINI, fold_cases, landscape, selection
from pipeline_honesty import rate
from quick_scorer import QuickEvaluator, true_accuracy

from evolve.search.settings import SearchSettings
from evolve.stats.pooled import PooledTerm, pooled

# Without the test on the holdout, a search leaves its start even where nothing is truly better.
SETTINGS = SearchSettings(mini=MINI, feedback="score", alpha=None)
WORLDS = {"gain": 4, "null": 0}
# Each study's split seed, its fold, and its search seed.
DESIGNS = {
    "repeated": [(0, 0, 0)] * 3,
    "same-split": [(0, 0, 0), (0, 0, 1), (0, 0, 2)],
    # The test items of one study are in the others' pools, and some are in their test parts.
    "other-splits": [(0, 0, 0), (1, 0, 0), (2, 0, 0)],
}


def trial(effect_sd, designs, number):
    """Return for each design the true mean gain, the pooled interval, and the baseline's."""
    land = landscape(effect_sd, number)
    evaluator, studies = QuickEvaluator(land), {}
    for split, fold, seed in {study for design in designs for study in DESIGNS[design]}:
        cases = fold_cases(None, split)[fold]
        block, test = selection(evaluator, cases, SETTINGS, 3 * number + seed, None), cases.part("test")
        selected, start = ([o.correct for o in evaluator.outcomes(b, test)] for b in (block, FIXED))
        term = PooledTerm(np.array([selected], float) - start, [case.item.group for case in test], [seed])
        studies[split, fold, seed] = term, true_accuracy(land, block) - true_accuracy(land, FIXED)
    found = {}
    for design in designs:
        terms, gains = zip(*(studies[study] for study in DESIGNS[design]), strict=True)
        apart = [PooledTerm(t.differences, [(n, g) for g in t.groups], t.seeds) for n, t in enumerate(terms)]
        found[design] = [np.mean(gains) / 100, *pooled(terms).ci, *pooled(apart).ci]
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("designs", nargs="*", metavar="DESIGN", default=list(DESIGNS))
    parser.add_argument("--trials", type=int, default=150)
    args = parser.parse_args()
    for world, effect_sd in WORLDS.items():
        began = time.process_time()
        trials = [trial(effect_sd, args.designs, number) for number in range(args.trials)]
        for design in args.designs:
            true, *ends = np.array([each[design] for each in trials]).T
            print(f"{world}, {design}: {args.trials} simulated trials, true gain {100 * true.mean():+.2f}")
            for name, low, high in ("pooled", *ends[:2]), ("baseline", *ends[2:]):
                covers = rate((low <= true) & (true <= high))
                print(f"  {name:9}covers {covers}; claims a gain {rate(low > 0)}")
        print(f"  {time.process_time() - began:.0f} s of CPU", flush=True)


if __name__ == "__main__":
    main()
