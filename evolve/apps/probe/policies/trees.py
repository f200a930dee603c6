"""Decision trees that classify the grade from another policy's question histories."""

from random import Random

import numpy as np

from evolve.apps.probe.game import Game, IntArray
from evolve.apps.probe.play import interrogate, truthful
from evolve.apps.probe.policies.network import encode
from evolve.apps.probe.policies.types import Policy, TreePolicy


def fit_tree(game: Game, teacher: Policy, truths: IntArray, seed: int) -> TreePolicy:
    """Fit a tree that predicts the grade from the answers that `teacher` collects."""
    from sklearn.tree import DecisionTreeClassifier

    rng = Random(seed)
    ends = [interrogate(game, teacher, truthful(game, truth), rng).state for truth in truths.tolist()]
    yes, no, _ = np.array(ends, np.int64).T
    grades = [game.true_grade(truth) for truth in truths.tolist()]
    tree = DecisionTreeClassifier(random_state=seed).fit(encode(yes, no, game.size), grades).tree_
    parts = tree.feature, tree.threshold, tree.children_left, tree.children_right
    nodes = zip(*(part.tolist() for part in parts), strict=True)
    rest = rng.sample(range(game.size), game.size)
    return TreePolicy(tuple(node if node[2] >= 0 else None for node in nodes), tuple(rest))
