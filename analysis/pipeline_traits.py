"""What it costs that weights may depend on the question, where kinds of question do not differ. Simulated.

Questions vary in their words and forms, and every way of asking is as good on one as on another. Each way has
errors of its own, so combining helps. A study of 25 generations is run as it is, and again with no traits.
The two winners are compared on fresh items.

python analysis/pipeline_traits.py [--studies N] [--all]

Without --all, a study whose last combination and winner have no weight for a trait is not run again, and
counts as a difference of 0. That leaves out what traits changed in the allocation of its items.
"""

import argparse
import time
from unittest.mock import patch

import numpy as np
from in_memory import interval
from pipeline_honesty import BUDGET, rate
from pipeline_worlds import BASE, true_gain, world
from questions import varied_items

from evolve.concurrency import run_blocking
from evolve.search.settings import SearchSettings
from evolve.study.stored_items import block_of

SIZES = 96, 48, 0
# The simulator answers the other kinds better on some forms of question than on others.
SETTINGS = SearchSettings(
    mini=32, space={"scores": ["letters", "option_text", "verify", "reasoned"]}, max_cost=6
)


def has_traits(block):
    return bool(block.fitted.by_question)


async def study(seed, always):
    """Return whether the winner depends on the question, and its lead over that of a search that cannot."""
    place = world(BASE.model_copy(update={"seed": seed}), SIZES, varied_items)
    run, winner = await place.evolve(SETTINGS, BUDGET, seed)
    if not (always or has_traits(winner) or has_traits(block_of(run.leader))):
        return False, 0.0
    with patch("evolve.rules.pipeline.weights.common_traits", lambda *_: {}):
        _, plain = await place.evolve(SETTINGS, BUDGET, seed)
    return has_traits(winner), await true_gain(place, winner, plain)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--studies", type=int, default=100)
    parser.add_argument("--first", type=int, default=0, help="the seed of the first study")
    parser.add_argument("--all", action="store_true", help="run every study again with no traits")
    args = parser.parse_args()
    seeds = range(args.first, args.first + args.studies)
    dependent, leads = np.array([run_blocking(study(seed, args.all)) for seed in seeds]).T
    print(f"Simulated: the winner depends on the question in {rate(dependent)}")
    print(f"Its lead over a search with no traits: {interval(leads)} points")
    print(f"{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
