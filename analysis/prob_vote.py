"""`prob_vote` against the two-view vote, on three real models' logits for MMBench (VLM-Uncertainty-Bench).

The real rules decide, and each call is answered with the logits recorded for that order of the options. Only
rotations were recorded, so a rotation stands in for the vote's reversed view; all three are tried.

python analysis/prob_vote.py FOLDER    with items.jsonl, and a file of logits for each model
"""

import argparse
import asyncio
import json
from pathlib import Path

import numpy as np
from scipy.special import log_softmax

from evolve.records.calls import Reply
from evolve.rules.block import Question
from evolve.rules.strategies import complete_block, load_strategy
from evolve.stats.spread import t_quantile

LETTERS = "ABCD"
# Rotation k of item i has the index i + STRIDE * k.
STRIDE = 1_000_000


def read(path):
    return {row["index"]: row for row in map(json.loads, path.read_text().splitlines())}


def whole_items(rows):
    """For each item whose four rows hold the same four options: its gold, and the row of each order."""
    for index, first in rows.items():
        turns = [index + STRIDE * k for k in range(4)]
        if index >= STRIDE or not all(turn in rows for turn in turns):
            continue
        shown = [[rows[turn][letter] for letter in LETTERS] for turn in turns]
        options = shown[0]
        four = all(isinstance(option, str) for option in options) and len(set(options)) == 4
        if four and all(set(other) == set(options) for other in shown):
            orders = [tuple(map(options.index, other)) for other in shown]
            yield LETTERS.index(first["answer"]), dict(zip(orders, turns, strict=True))


async def answer(block, orders, logits, step):
    """The choice and the calls. The reversed order is answered from the rotation by `step`."""
    calls = []

    async def ask(call):
        lines = call.messages[-1].parts[-1].splitlines()
        asked = tuple(int(line[3:]) for line in lines[1:5])
        shown = tuple((option + step) % 4 for option in range(4)) if asked == (3, 2, 1, 0) else asked
        calls.append(asked)
        logprobs = log_softmax(logits[orders[shown]]["logits"][:4])
        return Reply("", tuple(float(logprobs[shown.index(option)]) for option in asked))

    decision = await block.decide(Question("", ("0", "1", "2", "3"), (), {}, (0, 1, 2, 3)), ask)
    return decision.choice, len(calls)


async def measure(block, step, items, models):
    """(models, items, [right, calls])."""
    table = np.zeros((len(models), len(items), 2))
    for row, logits in zip(table, models.values(), strict=True):
        for cell, (gold, orders) in zip(row, items, strict=True):
            choice, calls = await answer(block, orders, logits, step)
            cell[:] = 100 * (choice == gold), calls
    return table


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    items = list(whole_items(read(folder / "items.jsonl")))
    models = {path.stem: read(path) for path in sorted(folder.glob("*.jsonl")) if path.stem != "items"}
    confident = complete_block({"rule": "order_vote", "tie_break": "confident"}, "the baseline")
    entrants = {"prob_vote": (load_strategy("prob_vote"), 0), "one call": (load_strategy("fixed"), 0)}
    entrants |= {f"vote, rotation by {step}": (load_strategy("order_vote"), step) for step in (1, 2, 3)}
    entrants["vote by 2, ties by probability"] = confident, 2
    tables = {name: asyncio.run(measure(*entrant, items, models)) for name, entrant in entrants.items()}
    print(f"{len(items)} items. Accuracy of {', '.join(models)}; their mean; calls; the lead of prob_vote")
    for name, table in tables.items():
        right, calls = table.mean(1).T
        leads = (tables["prob_vote"] - table)[:, :, 0].mean(0)
        margin = t_quantile(len(leads) - 1, 0.05) * leads.std(ddof=1) / len(leads) ** 0.5
        print(
            f"{name:31}{''.join(f'{share:7.2f}' for share in right)}{right.mean():9.2f}{calls.mean():7.2f}   "
            f"{leads.mean():+.2f} [{leads.mean() - margin:+.2f}, {leads.mean() + margin:+.2f}]"
        )


if __name__ == "__main__":
    main()
