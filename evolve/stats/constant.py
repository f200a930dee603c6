"""The best constant answer, which a strategy must beat for its lead to count as a gain."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import bdtrc

from evolve.stats.objective import UNANSWERED
from evolve.stats.scores import ScoreTable

# An option's text is usually right if this many items offer it, and chance explains that with less than this
# probability.
_FEWEST_OFFERS, _USUAL_P = 5, 0.01


@dataclass(frozen=True)
class Constant:
    """A system that gives the same answer to every item. With only a label, it gives any one letter."""

    label: str
    # The codes of classes, of which it gives the first that an item offers.
    classes: tuple[int, ...] = ()
    # Or the one answer that it gives, as the gold answers are written.
    gold: str = ""
    # Or option texts, of which it gives the first that an item offers, and otherwise any.
    texts: tuple[str, ...] = ()

    def scores(self, like: ScoreTable) -> ScoreTable:
        """Return its table on the items of another, under the same objective."""
        if self.gold:
            return like.always(self.gold)
        if not (self.classes or like.options):
            return like.with_credit([1 / len(set(like.gold))] * like.items)
        if not self.classes:
            return like.with_credit(list(map(self._credit, like.options, like.gold)))
        answers, order = like.answers[0][0], np.array(self.classes)
        offered = answers.offered[:, order]
        predicted = np.where(offered.any(axis=1), order[offered.argmax(axis=1)], UNANSWERED)
        own = replace(answers, predicted=predicted, probabilities=np.full(answers.offered.shape, 0.5))
        return replace(like.with_credit(predicted == answers.gold), answers=[[own]])

    def _credit(self, options: Mapping[str, str], gold: str) -> float:
        said = next((text for text in self.texts if text in options.values()), None)
        return 1 / len(options) if said is None else float(options.get(gold) == said)


def _usual_texts(items: ScoreTable) -> tuple[str, ...]:
    """Return the option texts that are right clearly more often than by chance, the most often first."""
    offers = Counter(text for options in items.options for text in set(options.values()) if text)
    right: Counter[str] = Counter()
    expected: defaultdict[str, float] = defaultdict(float)
    for options, gold in zip(items.options, items.gold, strict=False):
        right[options.get(gold, "")] += 1
        for text in options.values():
            expected[text] += 1 / len(options)
    usual = [
        text
        for text, count in offers.items()
        if count >= _FEWEST_OFFERS and bdtrc(right[text] - 1, count, expected[text] / count) < _USUAL_P
    ]
    return tuple(sorted(usual, key=lambda text: (-right[text] / offers[text], text)))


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
        if not items.answers and (texts := _usual_texts(items)):
            candidates.append(Constant("always an option whose text is usually right", texts=texts))
    return max(candidates, key=lambda each: round(each.scores(items).accuracy, 12))
