"""Fitting the weights of a pipeline's readings, and putting them into the form that a strategy stores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from evolve.data.classes import class_codes
from evolve.rules.base import Example
from evolve.rules.pipeline.fitted import ClassWeight, TraitWeight
from evolve.rules.pipeline.traits import common_traits, count_forms
from evolve.stats.logit import INTERCEPT, Rows, Sample, Term, group_correlation, scales
from evolve.stats.objective import Codes, Objective
from evolve.stats.stepwise import Allowed, Logit
from evolve.stats.totals import Floats
from evolve.stats.validation import MIN_GROUPS, cross_validated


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
    objective: Objective
    codes: Codes

    @classmethod
    def of(cls, items: Sequence[Example], objective: Objective) -> Self:
        counts, groups = np.array([len(item.question.options) for item in items]), [i.group for i in items]
        common = common_traits(questions := [item.question for item in items], groups)
        traits = np.zeros((1 + len(common), len(items)))
        for row, places in zip(traits, [range(len(items)), *common.values()], strict=True):
            row[list(places)] = 1
        numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
        gold, numbered = np.array([item.gold for item in items]), np.array([numbers[g] for g in groups])
        codes = np.full((counts.max(), len(items)), -1)
        for column, question in zip(codes.T, questions, strict=True):
            column[: len(question.options)] = class_codes(question.options, objective.classes)
        return cls(
            np.arange(counts.max())[:, None] < counts,
            traits,
            tuple(common),
            gold,
            numbered,
            count_forms(questions),
            objective,
            codes,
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
            self.codes[:, :n],
            self.objective,
            group_correlation(scaled[:, self.gold[:n], np.arange(n)], self.groups[:n]),
        )


@dataclass(frozen=True)
class FittedWeights:
    """The weights that `Fitted` stores. They are for the readings' own scores, and not for scaled ones."""

    shared: tuple[tuple[float, ...], ...] = ()
    by_question: tuple[TraitWeight, ...] = ()
    by_class: tuple[ClassWeight, ...] = ()

    @classmethod
    def of(cls, model: Logit, order: Sequence[int], features: Floats, items: LabelledItems) -> Self:
        """Return a model's weights for a pipeline that has its readings in this order."""
        scale = scales(features)
        # Rounded, so that another machine's arithmetic gives the same strategy.
        rounded = dict(zip(model.terms, model.weights.round(4).tolist(), strict=True))
        weights = {term: float(f"{rounded[term] / scale[term.reading]:.4g}") for term in model.reading_terms}
        by_question = [
            TraitWeight(
                reading=order.index(term.reading) + 1, when=items.names[term.trait - 1], weight=weight
            )
            for term, weight in weights.items()
            if term.trait
        ]
        by_class = [
            ClassWeight(option=items.objective.classes[term.trait], weight=weight)
            for term, weight in rounded.items()
            if term.reading == INTERCEPT
        ]
        shared = tuple(weights.get(Term(reading), 0.0) for reading in order)
        return cls((shared,), tuple(by_question), tuple(by_class))


def fit_weights(items: LabelledItems, features: Floats, stages: Sequence[int]) -> FittedWeights:
    """Return weights for the first readings, as many as each stage has. One of several has no other terms."""
    if items.groups.max() + 1 < MIN_GROUPS:
        return FittedWeights(tuple((round(1 / count, 4),) * count for count in stages))
    sample, found = items.sample(features, np.zeros_like(features[:, 0])), []
    for count in stages:
        readings = range(count)
        allowed = Allowed(readings, readings, intercepts=len(stages) == 1)
        model = cross_validated(sample if len(stages) == 1 else sample.without_traits(), allowed)
        found.append(FittedWeights.of(model, readings, features, items))
    return replace(found[-1], shared=tuple(each.shared[0] for each in found))
