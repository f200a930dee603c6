"""Which kinds, keys and moves of the pipeline search have been part of a winner.

    python analysis/winning_readings.py STUDY... [--table ITEMS.jsonl SCORES.jsonl]

It counts the runs that proposed each, and those in which a selected strategy has it, at any budget. A move
counts for the reading that it made. The studies may be from any release, and no test score is read.
SCORES has a line for each item, which maps ways of asking to the log-probabilities of its options. With it,
those ways are counted instead: the search's fit combines them on each study's pool and holdout.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

import numpy as np

from evolve import read_items
from evolve.evaluation.cases import present
from evolve.evaluation.evaluator import blank_question
from evolve.records.folder import open_study
from evolve.rules.base import Example
from evolve.rules.pipeline.combine import ScoreMatrix
from evolve.rules.pipeline.weights import LabelledItems
from evolve.rules.registry import load_strategy
from evolve.search.allocation import allowed
from evolve.search.settings import SearchSettings
from evolve.stats.objective import ACCURACY
from evolve.stats.validation import cross_validated
from evolve.study.scorers.pool import origins, readings_of
from evolve.study.stored_items import block_of

WORDING = "system", "caption", "instructions", "prefix"


def features(reading, origin, start):
    keys = start.without_inherited_wording(reading).model_dump(mode="json")
    found = {"wording" if key in WORDING else f"{key}: {value}" for key, value in keys.items()}
    return found | {f"move: {attempt.move}" for attempt in origin.attempts[-1:] if attempt.move}


def in_run(run):
    """Return what a run tried, and what its winners have."""
    start = block_of(run.candidates[0])
    tried = {r: features(r, origin, start) for r, origin in origins(run.candidates).items()}
    combined = [wave.combined for wave in run.waves] + [c.candidate for c in run.combinations.values()]
    by_hash = {candidate.hash: candidate for candidate in (*run.candidates, *combined) if candidate}
    won = [r for selection in run.selections.values() for r in readings_of(by_hash[selection.hash])]
    return set().union(*tried.values()), set().union(*map(tried.get, won))


def in_table(study, items, scores):
    """Return a table's ways of asking, and those that the fit chooses."""
    start, lines = load_strategy("pipeline"), map(json.loads, scores.read_text().splitlines())
    every = zip(present(read_items(items), "published"), lines, strict=True)
    cases, rows = zip(*(pair for pair in every if study.items[pair[0].item.id].part != "test"), strict=True)
    examples = [Example(blank_question(start, case), case.gold, case.item.group, "") for case in cases]
    labelled = LabelledItems.of(examples, ACCURACY)
    matrix = ScoreMatrix.of([list(row.values()) for row in rows], [len(case.order) for case in cases])
    by_way, ways = matrix.features().transpose(1, 2, 0), list(rows[0])
    general = np.flatnonzero(by_way.any(1).all(1)).tolist()
    limits = allowed(SearchSettings(), range(len(ways)), general)
    model = cross_validated(labelled.sample(by_way, np.zeros_like(by_way[:, 0])), limits)
    return ways, [ways[number] for number in model.readings]


def main(options):
    tried, won = Counter(), Counter()
    for study in map(open_study, options.studies):
        for own, winning in [in_table(study, *options.table)] if options.table else map(in_run, study.runs):
            tried.update(own)
            won.update(winning)
    for feature in sorted(tried):
        print(f"{feature}: in a winner in {won[feature]} of the {tried[feature]} runs that tried it")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("studies", type=Path, nargs="+")
    parser.add_argument("--table", type=Path, nargs=2)
    main(parser.parse_args())
