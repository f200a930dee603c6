"""Coverage of every objective's 95% intervals with a rare class, and false claims on a page. All simulated.

Tables of scores are drawn directly, so no search runs. The intervals and verdicts are the product's own.

python analysis/objectives.py [coverage] [pages] [power] [--trials N]
"""

import argparse
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, ndtr

from evolve.stats.answers import ClassAnswers
from evolve.stats.confusion import precision, recall
from evolve.stats.contrast import ALPHA, Family, contrast
from evolve.stats.holm import holm
from evolve.stats.objective import OBJECTIVES, Objective
from evolve.stats.pooled import pooled
from evolve.stats.power import detectable_in
from evolve.stats.scores import ScoreTable, stacked

CLASSES, ITEMS, POSITIVES = ("absent", "present"), 180, 20
# The mean margin on positives and on negatives, in SDs. Phi of it is the sensitivity and the specificity.
START, SHARP, TIMID, BETTER = (0.6, 0.8), (1.6, 1.6), (-1.0, 2.3), (1.1, 0.9)
PAIRS = {"equal": (START, START), "better": (BETTER, START), "timid": (TIMID, START)}
PAIRS |= {"near 100%": (SHARP, BETTER)}
# The correlation of two systems' margins, and the share of a margin's variance that a group has in common.
ALIKE, IN_GROUP = 0.66, 0.2


class Answers(ClassAnswers):
    """Skips scikit-learn, which would be most of the time. A test shows that the values are the same."""

    @property
    def value(self):
        return float(self.contributions.mean())


@dataclass(frozen=True)
class Design:
    """A test part: the group and the class of each item."""

    groups: np.ndarray
    gold: np.ndarray

    def noise(self, rng):
        by_group = rng.normal(size=(self.groups.max() + 1, 2))[self.groups, self.gold]
        return IN_GROUP**0.5 * by_group + (1 - IN_GROUP) ** 0.5 * rng.normal(size=len(self.gold))

    def margins(self, rng, systems):
        """Return each system's margin for the gold class. The systems share part of their noise."""
        shared = ALIKE**0.5 * self.noise(rng)
        return [np.where(self.gold, *s) + shared + (1 - ALIKE) ** 0.5 * self.noise(rng) for s in systems]

    def table(self, name, margins, folds=None):
        positive = expit(np.where(self.gold, margins, -margins))
        predicted = (positive > 0.5).astype(int)
        probabilities = np.column_stack([1 - positive, positive])
        answers = Answers(
            Objective(name, CLASSES), self.gold, predicted, probabilities, probabilities >= 0, folds
        )
        credit = (predicted == self.gold)[None].astype(float)
        return ScoreTable(range(len(self.gold)), self.groups.tolist(), [], credit, answers=[[answers]])


def design(rng, kind, scale=1):
    """Groups are single items, or uneven. Positives are spread over them, or fill whole ones."""
    items, positives = ITEMS * scale, POSITIVES * scale
    if kind == "single items":
        return Design(np.arange(items), (np.arange(items) < positives).astype(int))
    sizes = np.ceil(rng.lognormal(0.5, 0.9, items)).astype(int)
    groups = np.repeat(np.arange(items), sizes)[:items]
    places = rng.permutation(items) if kind == "uneven groups" else np.arange(items)
    return Design(groups, (places < positives).astype(int))


KINDS = "single items", "uneven groups", "positive groups"


def truth(name, system):
    sensitivity, specificity, share = ndtr(system[0]), ndtr(system[1]), POSITIVES / ITEMS
    found, cleared = share * sensitivity, (1 - share) * specificity
    wrong = 1 - found - cleared
    return {
        "accuracy": found + cleared,
        "balanced_accuracy": (sensitivity + specificity) / 2,
        "macro_f1": found / (2 * found + wrong) + cleared / (2 * cleared + wrong),
        "auc": ndtr(sum(system) / 2**0.5),
        "recall": sensitivity,
        "precision": found / (found + (1 - share) * (1 - specificity)),
    }[name]


def rate(hits):
    return f"{np.mean(hits):6.1%} ± {100 * (np.mean(hits) * (1 - np.mean(hits)) / len(hits)) ** 0.5:3.1f}"


def covers(estimate, value):
    return estimate.ci[0] <= value <= estimate.ci[1]


def wald(each):
    """The baseline: the mean of independent items, plus or minus 1.96 standard errors."""
    return abs(each.mean()) <= 1.96 * each.std() / each.size**0.5


def coverage(trials):
    print(f"Coverage ± its standard error, in {trials} trials each. In brackets: Wald's interval over items.")
    print(f"{'':50}{'the first system':>26}{'the difference':>26}  half-width")
    for kind in KINDS:
        for pair, systems in PAIRS.items():
            rng, hits = np.random.default_rng(0), {name: [] for name in (*OBJECTIVES, "recall", "precision")}
            for _ in range(trials):
                test = design(rng, kind)
                margins = test.margins(rng, systems)
                for name in OBJECTIVES:
                    (a, b), (x, y) = (test.table(name, m) for m in margins), (truth(name, s) for s in systems)
                    found, each = contrast(a, b).estimate, a.contributions
                    own = covers(a.estimate, x), wald(each - x)
                    paired = covers(found, x - y), wald(each - b.contributions - x + y)
                    hits[name].append((*own, *paired, (found.ci[1] - found.ci[0]) / 2))
                for name, share in ("recall", recall), ("precision", precision):
                    if found := share(a.answers[0][0], a.groups, 1):
                        hits[name].append(covers(found, truth(name, systems[0])))
            for name, rows in hits.items():
                columns, text = np.array(rows).T, ""
                if name in OBJECTIVES:
                    text = "".join(f"{rate(columns[n]):>18} ({columns[n + 1].mean():5.1%})" for n in (0, 2))
                    text += f"{100 * np.median(columns[4]):8.1f}"
                print(f"{kind:18}{pair:12}{name:20}{text or f'{rate(rows):>18}'}", flush=True)


def page(rng, name, seeds, folds, cells, primary):
    """Return whether a page makes a false claim, and whether it would if a primary comparison stood alone.

    Each cell has two searches and a baseline. With a primary comparison that is true, the first search is
    better, and the comparisons with it are left out of the count. Every other true difference is zero.
    """
    tested, false, terms = [], [], []
    for cell in range(cells):
        test = design(rng, "uneven groups")
        fold = test.groups % folds if folds else None
        first = SHARP if primary == "true" and not cell else START
        margins = test.margins(rng, [START] * 2 + [first] * seeds + [START] * seeds)
        start, baseline, *selected = (test.table(name, each, fold) for each in margins)
        a, b = stacked(selected[:seeds]), stacked(selected[seeds:])
        tested += [contrast(x, y) for x, y in ((a, start), (a, b), (a, baseline), (b, start), (b, baseline))]
        false += [first is START] * 3 + [True] * 2
        terms.append(replace(b.term(start), groups=[(cell, group) for group in b.groups]))
    if cells > 1:
        mean = pooled(terms)
        tested, false = [*tested, replace(tested[0], estimate=mean.estimate, p=mean.p)], [*false, True]
    tested[0] = replace(tested[0], primary=bool(primary))
    family, ps = Family(tested), [each.p for each in tested]
    apart = [ps[0], *holm(ps[1:])] if primary else holm(ps)
    return (
        any(family.corrected(each).claimed and wrong for each, wrong in zip(tested, false, strict=True)),
        any(p < ALPHA and wrong for p, wrong in zip(apart, false, strict=True)),
    )


def pages(trials):
    print(f"Pages with a false claim, of {trials}. In brackets: if a primary comparison had 5% of its own.")
    layouts = {"one seed": (1, 0, 1), "two seeds": (2, 0, 1), "folds": (1, 5, 1), "grid": (1, 0, 2)}
    for layout, shape in layouts.items():
        for primary in (None, "null", "true") if layout == "one seed" else (None, "null"):
            rng, cells = np.random.default_rng(1), []
            for name in OBJECTIVES:
                ours, apart = np.array([page(rng, name, *shape, primary) for _ in range(trials)]).T
                cells.append(f"{name} {rate(ours)} ({apart.mean():.1%})")
            print(f"{layout:10}primary {primary!s:6}", *cells, flush=True)


def power(trials):
    print(f"Trials that show a gain of the size called detectable, of {trials}. The aim is 80%.")
    test = design(np.random.default_rng(2), "uneven groups", scale=3)
    for name in OBJECTIVES:
        rng, size = np.random.default_rng(0), detectable_in(test.table(name, np.zeros(len(test.gold))))

        def systems(shift):
            return [(0.674 + sign * shift,) * 2 for sign in (1, -1)]

        shift = brentq(
            lambda s, name=name, size=size: np.subtract(*(truth(name, x) for x in systems(s))) - size, 0, 2
        )
        pairs = (test.margins(rng, systems(shift)) for _ in range(trials))
        shown = [contrast(*(test.table(name, m) for m in pair)).estimate.sign > 0 for pair in pairs]
        print(f"{name:20}{100 * size:5.1f} points, shown in {rate(shown)}")


def main():
    parts = {"coverage": coverage, "pages": pages, "power": power}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--trials", type=int, default=1000)
    args = parser.parse_args()
    for part in args.parts:
        parts[part](args.trials)


if __name__ == "__main__":
    main()
