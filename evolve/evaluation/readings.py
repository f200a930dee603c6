"""The table of readings by items. A reading is paid for once, and any combination is then free."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from evolve.concurrency import first_overflow, gather, or_overflow
from evolve.data.images.prepare import ImagePrep
from evolve.errors import ContextOverflow, InputError, Refusal
from evolve.evaluation.cases import Case
from evolve.evaluation.evaluator import CaseTrainingSet, Evaluator, blank_question
from evolve.evaluation.outcomes import Outcomes, Prediction, score
from evolve.evaluation.refusals import refused_outcome
from evolve.models.prices import TokenPrices, priced
from evolve.models.types import Ask
from evolve.rules.base import Example, Question
from evolve.rules.pipeline.block import Pipeline, decision_from
from evolve.rules.pipeline.combine import ScoreMatrix
from evolve.rules.pipeline.fitted import choose_examples, with_examples
from evolve.rules.pipeline.reading import Reading
from evolve.rules.pipeline.scores import NOT_READ, ReadingScore, read
from evolve.rules.pipeline.weights import FittedWeights, LabelledItems
from evolve.stats.logit import Sample
from evolve.stats.objective import Objective
from evolve.stats.stepwise import Logit
from evolve.stats.totals import Floats


@dataclass
class _ReadingRow:
    """One reading's scores on the first items, with its features and its priced tokens on each."""

    features: Floats
    costs: Floats
    scores: list[ReadingScore] = field(default_factory=list)


class ReadingTable:
    """The scores of readings on the first of some cases. Readings must have their wording filled in.

    `prices` has the prices of tokens by the name of each further model, with None for the answerer. Worked
    examples come from the `mini`.
    """

    def __init__(
        self,
        start: Pipeline,
        cases: Sequence[Case],
        mini: Sequence[Case],
        evaluator: Evaluator,
        prices: Mapping[str | None, float | TokenPrices],
        objective: Objective,
    ) -> None:
        self.start, self.cases, self._objective = start, cases, objective
        self._mini, self._evaluator, self._prices = mini, evaluator, prices
        self._rows: dict[Reading, _ReadingRow] = {}
        self._examples: list[Example] = []

    @cached_property
    def questions(self) -> list[Question]:
        """The cases as a rule sees them, with no pixels."""
        return [blank_question(self.start, case) for case in self.cases]

    @cached_property
    def labelled(self) -> LabelledItems:
        pairs = zip(self.questions, self.cases, strict=True)
        examples = [Example(question, case.gold, case.item.group, case.item.id) for question, case in pairs]
        return LabelledItems.of(examples, self._objective)

    async def fill(self, depths: Mapping[Reading, int], ask: Ask) -> dict[Reading, str]:
        """Score each reading up to its depth, and return the error of each that overflowed the context."""
        shape = self.labelled.options.shape
        for reading in depths.keys() - self._rows.keys():
            self._rows[reading] = _ReadingRow(np.zeros(shape), np.zeros(shape[1]))
        spans = {r: range(len(self._rows[r].scores), depth) for r, depth in depths.items()}
        if not self._examples and any(reading.examples for reading in depths):
            self._examples = await choose_examples(CaseTrainingSet(self._evaluator, self._mini, self.start))
        places = {self.cases[place].item.id: place for span in spans.values() for place in span}

        async def one_item(example: Example) -> tuple[int, dict[Reading, ReadingScore | ContextOverflow]]:
            missing = [reading for reading, span in spans.items() if places[example.id] in span]
            question = with_examples(example.question, example.group, self._examples)

            # The inner coroutine is made late, so that a job cancelled before it began leaves none.
            async def one_reading(reading: Reading) -> ReadingScore | ContextOverflow:
                return await or_overflow(read(reading, question, ask))

            try:
                results = await gather(map(one_reading, missing))
            except Refusal:
                raise
            except InputError as error:
                raise InputError(f"Item {example.id!r}, under a pipeline: {error}") from None
            return places[example.id], dict(zip(missing, results, strict=True))

        cases = [self.cases[place] for place in sorted(places.values())]
        answered, errors = dict(await self._evaluator.map(self.start, cases, one_item)), {}
        for reading, span in spans.items():
            # A refused item has no results.
            results = [answered[place][reading] if place in answered else NOT_READ for place in span]
            scores = first_overflow(results)
            if isinstance(scores, ContextOverflow):
                errors[reading] = f"Item {self.cases[span[results.index(scores)]].item.id!r}: {scores}"
            elif scores:
                self._append(reading, span, list(scores))
        return errors

    def _append(self, reading: Reading, span: range, scores: list[ReadingScore]) -> None:
        row, counts = self._rows[reading], [len(self.cases[place].order) for place in span]
        features = ScoreMatrix.of([[each.logprobs] for each in scores], counts).features()[:, 0].T
        row.features[: len(features), span.start : span.stop] = features
        row.costs[span.start : span.stop] = [priced(self._prices[reading.model], s.alone) for s in scores]
        row.scores += scores

    def features(self, readings: Sequence[Reading], depth: int) -> Floats:
        """Return the features by reading, option and item. They are 0 where a reading is not yet scored."""
        return np.array([self._rows[reading].features[:, :depth] for reading in readings])

    def costs(self, readings: Sequence[Reading], depth: int) -> Floats:
        """Return the priced tokens by reading and item."""
        return np.array([self._rows[reading].costs[:depth] for reading in readings])

    def tokens(self, reading: Reading, first: int) -> float:
        """Return a reading's mean tokens, not weighted by price, on the items from `first` on."""
        return float(np.mean([sum(score.tokens.values()) for score in self._rows[reading].scores[first:]]))

    def sample(self, readings: Sequence[Reading], depth: int, unit: float) -> Sample:
        """Return the first items, with costs as multiples of `unit`."""
        return self.labelled.sample(self.features(readings, depth), self.costs(readings, depth) / unit)

    def pipeline(self, readings: Sequence[Reading], model: Logit, depth: int, images: ImagePrep) -> Pipeline:
        """Return the strategy that a model stands for, which was fitted on the first items."""
        chosen = [readings[number] for number in model.readings]
        if len(model.terms) == 1 and model.weights[0] >= 0:
            return self.start.with_structure(chosen, "mean").with_fitted(
                FittedWeights(), self._examples, images
            )
        weights = FittedWeights.of(model, model.readings, self.features(readings, depth), self.labelled)
        block = self.start.with_structure(chosen, "fitted").model_copy(update={"combine": "fitted"})
        return block.with_fitted(weights, self._examples, images)

    def outcomes(self, readings: Sequence[Reading], runs: Floats, logprobs: Floats) -> Outcomes:
        """Return the first items' outcomes, from the readings that `runs` marks and the final `logprobs`."""
        outcomes = []
        for place, case in enumerate(self.cases[: runs.shape[1]]):
            if case.item.id in self._evaluator.refused:
                outcomes.append(refused_outcome(case.item.id))
                continue
            scores = [
                self._rows[readings[number]].scores[place]
                for number in np.flatnonzero(runs[:, place]).tolist()
            ]
            calls = len({call for each in scores for call in each.tokens})
            outcomes.append(score(case, Prediction(decision_from(logprobs[:, place], scores), calls)))
        return tuple(outcomes)
