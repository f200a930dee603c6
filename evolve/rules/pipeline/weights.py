"""Fitting the weights of a pipeline's readings, and putting them into the form that a strategy stores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from evolve.rules.base import Example
from evolve.rules.pipeline.fitted import TraitWeight
from evolve.rules.pipeline.traits import common_traits, count_forms
from evolve.stats.logit import Rows, Sample, Term, scales
from evolve.stats.stepwise import GROUP_ITEMS, MIN_GROUPS, Allowed, Logit, cross_validated
from evolve.stats.totals import Floats


@dataclass(frozen=True)
class LabelledItems:
    """Labelled items, as the arrays of a `Sample`. `names` has the name of each trait after the first."""

    options: NDArray[np.bool_]
    traits: Floats
    names: tuple[str, ...]
    gold: Rows
    groups: Rows
    # How many common forms the questions have.
    forms: int

    @classmethod
    def of(cls, items: Sequence[Example]) -> Self:
        counts, groups = np.array([len(item.question.options) for item in items]), [i.group for i in items]
        common = common_traits(questions := [item.question for item in items], groups)
        traits = np.zeros((1 + len(common), len(items)))
        for row, places in zip(traits, [range(len(items)), *common.values()], strict=True):
            row[list(places)] = 1
        numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
        gold, numbered = np.array([item.gold for item in items]), np.array([numbers[g] for g in groups])
        return cls(
            np.arange(counts.max())[:, None] < counts,
            traits,
            tuple(common),
            gold,
            numbered,
            count_forms(questions),
        )

    def sample(self, features: Floats, costs: Floats) -> Sample:
        """Return the first items, as many as have `features`, with each reading scaled alike."""
        n, scaled = features.shape[2], features / scales(features)[:, None, None]
        return Sample(
            scaled,
            self.options[:, :n],
            self.traits[:, :n],
            self.gold[:n],
            self.groups[:n],
            costs,
            GROUP_ITEMS * self.forms,
        )


@dataclass(frozen=True)
class FittedWeights:
    """The weights that `Fitted` stores. They are for the readings' own scores, and not for scaled ones."""

    shared: tuple[tuple[float, ...], ...] = ()
    by_question: tuple[TraitWeight, ...] = ()

    @classmethod
    def of(cls, model: Logit, order: Sequence[int], features: Floats, names: Sequence[str]) -> Self:
        """Return a model's weights for a pipeline that has its readings in this order."""
        scale = scales(features)
        # Rounded, so that another machine's arithmetic gives the same strategy.
        rounded = (
            float(f"{round(w, 4) / scale[t.reading]:.4g}")
            for t, w in zip(model.terms, model.weights, strict=True)
        )
        weights = dict(zip(model.terms, rounded, strict=True))
        by_question = [
            TraitWeight(reading=order.index(term.reading) + 1, when=names[term.trait - 1], weight=weight)
            for term, weight in weights.items()
            if term.trait
        ]
        return cls((tuple(weights.get(Term(reading), 0.0) for reading in order),), tuple(by_question))


def fit_weights(items: LabelledItems, features: Floats, stages: Sequence[int]) -> FittedWeights:
    """Return weights for the first readings, as many as each stage has. Only a single stage has traits."""
    if items.groups.max() + 1 < MIN_GROUPS:
        return FittedWeights(tuple((round(1 / count, 4),) * count for count in stages))
    sample, found = items.sample(features, np.zeros_like(features[:, 0])), []
    for count in stages:
        readings = range(count)
        model = cross_validated(
            sample if len(stages) == 1 else sample.without_traits(), Allowed(readings, readings)
        )
        found.append(FittedWeights.of(model, readings, features, items.names))
    return FittedWeights(tuple(each.shared[0] for each in found), found[-1].by_question)
