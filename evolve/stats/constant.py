"""The best constant answer, which a strategy must beat for its lead to count as a gain."""

from dataclasses import dataclass, replace

import numpy as np

from evolve.stats.objective import UNANSWERED
from evolve.stats.scores import ScoreTable


@dataclass(frozen=True)
class Constant:
    """A system that gives the same answer to every item. With neither field, it gives any one letter."""

    label: str
    # The codes of classes, of which it gives the first that an item offers.
    classes: tuple[int, ...] = ()
    # Or the one answer that it gives, as the gold answers are written.
    gold: str = ""

    def scores(self, like: ScoreTable) -> ScoreTable:
        """Return its table on the items of another, under the same objective."""
        if self.gold:
            return like.always(self.gold)
        if not self.classes:
            return like.with_credit(1 / np.array(like.options or [len(set(like.gold))] * like.items))
        answers, order = like.answers[0][0], np.array(self.classes)
        offered = answers.offered[:, order]
        predicted = np.where(offered.any(axis=1), order[offered.argmax(axis=1)], UNANSWERED)
        own = replace(answers, predicted=predicted, probabilities=np.full(answers.offered.shape, 0.5))
        return replace(like.with_credit(predicted == answers.gold), answers=[[own]])


def best_constant(items: ScoreTable, *, balanced: bool = False) -> Constant:
    """Return the constant answer that does best on a table's items. Only their gold answers are read.

    On `balanced` positions every letter is right equally often.
    """
    candidates: list[Constant] = []
    if items.answers:
        answers, names = items.answers[0][0], items.objective.classes
        order = np.argsort(-np.bincount(answers.gold, minlength=len(names))[: len(names)], kind="stable")
        first = f"always answering {names[order[0]]!r}"
        label = first if answers.offered[:, order[0]].all() else "always the commonest class on offer"
        candidates.append(Constant(label, tuple(order.tolist())))
    if not items.by_class:
        letter = Constant(f"always answering {items.commonest_gold}", gold=items.commonest_gold)
        candidates.append(Constant("any one letter") if balanced else letter)
    return max(candidates, key=lambda each: round(each.scores(items).accuracy, 12))
