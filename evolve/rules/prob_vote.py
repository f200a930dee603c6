"""The rule `prob_vote`: probabilities averaged over rotations of the options."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from math import exp, log
from statistics import fmean
from typing import ClassVar, Literal, Self

from pydantic import Field

from evolve.models.types import Ask
from evolve.rules.base import Block, Decision, Example, Question, TrainingSet, View
from evolve.rules.views import as_given, mean_logprobs, rotations, show


class ProbVote(Block):
    """Option probabilities, averaged over rotations of the options until the leader is likely enough."""

    frozen_keys: ClassVar[tuple[str, ...]] = (*Block.frozen_keys, "letter_prior")

    rule: Literal["prob_vote"]
    views: int = Field(ge=1, le=8)
    """The most rotations to show, two steps at a time first."""
    threshold: float = Field(ge=0, le=1)
    """Stop once the leader's mean probability is above this."""
    aggregation: Literal["mean", "log_mean", "borda", "majority"]
    """How the views are combined. Ties go to the higher mean probability."""
    prior_removal: float = Field(ge=0, le=1)
    """How much of the letter prior to take out of each view."""
    letter_prior: tuple[float, ...] = ()
    """The model's liking for A, B, ... in log units. A study learns it on the pool when first needed."""

    async def decide(self, question: Question, ask: Ask) -> Decision:
        options = as_given(question)
        views: list[View] = []
        read: list[View] = []
        mean: list[float] = []
        for order in rotations(question, self.views):
            views.append(self._without_prior(await show(self, question, ask, order, self.instructions)))
            read = [view for view in views if view.choice is not None]
            mean = [sum(column) / len(read) for column in zip(*map(_probabilities, read), strict=True)]
            # One reply in text does not show how confident the model is.
            if read and max(mean) > self.threshold and (read[0].logprobs or len(read) > 1):
                break
        if not read:
            return Decision(None, tuple(views))
        merit = list(zip(self._scores(read, mean), mean, strict=True))
        picks = [view.choice for view in read]
        leaders = [option for option in options if merit[option] == max(merit)]
        leaders.sort(key=lambda option: picks.index(option) if option in picks else len(picks))
        return Decision(leaders[0], tuple(views), tuple(leaders) if len(leaders) > 1 else ())

    def _scores(self, views: Sequence[View], mean: list[float]) -> Sequence[float]:
        if self.aggregation == "majority":
            return [sum(view.choice == option for view in views) for option in range(len(mean))]
        if self.aggregation == "borda":
            beaten = [[sum(q < p for q in row) for p in row] for row in map(_probabilities, views)]
            return [sum(column) for column in zip(*beaten, strict=True)]
        return (self.aggregation == "log_mean" and mean_logprobs(views, len(mean))) or mean

    def _without_prior(self, view: View) -> View:
        if not (view.logprobs and self.prior_removal):
            return view
        prior = self.letter_prior + (0.0,) * len(view.order)
        logits = [logprob - self.prior_removal * p for logprob, p in zip(view.logprobs, prior, strict=False)]
        top = max(logits)
        total = top + log(sum(exp(logit - top) for logit in logits))
        return replace(view, choice=view.order[logits.index(top)], logprobs=tuple(x - total for x in logits))

    def calls_per_item(self, options: int, pictures: int = 1) -> float:
        # A rough guess at the share of items that stay below the threshold.
        return 1 + (min(self.views, options) - 1) * self.threshold**3

    @property
    def needs_fit(self) -> bool:
        return self.prior_removal > 0 and not self.letter_prior

    async def fit(self, training: TrainingSet, ask: Ask) -> Self:
        return self.model_copy(update={"letter_prior": await _learn_letter_prior(training, ask)})

    def unfitted(self) -> Self:
        return self.model_copy(update={"letter_prior": ()})


def _probabilities(view: View) -> list[float]:
    """Return the probability of each option. A reply in text gives all of it to its choice."""
    if view.logprobs is None:
        return [float(option == view.choice) for option in range(len(view.order))]
    return [exp(logprob) for _, logprob in sorted(zip(view.order, view.logprobs, strict=True))]


async def _learn_letter_prior(training: TrainingSet, ask: Ask) -> tuple[float, ...]:
    """Return how far each letter's log-probability lies above the others' when it holds a wrong option.

    Gold is left out, so that skewed answers are not mistaken for bias. The calls are the start's first
    views, which a study has already paid for.
    """
    start = training.start

    async def wrong_options(example: Example) -> dict[int, float]:
        view = await show(start, example.question, ask, as_given(example.question), start.instructions)
        return {place: p for place, p in enumerate(view.logprobs or ()) if place != example.gold}

    by_place = defaultdict(list)
    for wrong in await training.map(wrong_options):
        for place, logprob in wrong.items():
            by_place[place].append(logprob - (fmean(wrong.values()) if len(wrong) > 1 else 0))
    prior = [fmean(by_place[place] or [0]) for place in range(max(by_place, default=0) + 1)]
    return tuple(round(bias - fmean(prior), 3) for bias in prior)
