"""Runs the product's search loop and selector in memory, with no study file, folder or report."""

import gc
from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np

from evolve.data.images.picture import Picture
from evolve.data.images.prepare import ImagePrep
from evolve.evaluation.evaluator import Evaluator, Trial
from evolve.models.cache import CachedModel
from evolve.models.calllog import CallLog
from evolve.models.open import Models
from evolve.models.settings import ModelSettings
from evolve.records.folder import ItemRecord
from evolve.records.journal import Run
from evolve.rules.registry import load_strategy
from evolve.stats.spread import t_quantile
from evolve.study.cases import SplitCases
from evolve.study.context import RunContext, StudyContext
from evolve.study.loop import search
from evolve.study.pipeline_selection import PipelineSelector
from evolve.study.run_config import RunConfig
from evolve.study.stored_items import block_of

START = load_strategy("pipeline")
# A search makes millions of small objects and few cycles.
gc.set_threshold(100_000)


class Unrendered(CachedModel):
    """A model that is sent no pixels. The simulator knows a transformed picture by its recipe."""

    async def uncached(self, call):
        return self.backend.answer(call)


class QuickSelector(PipelineSelector):
    """The product's selector, without the scorings that no conclusion rests on."""

    parts = ("holdout",)

    async def score_fully(self, candidate):
        for part in self.parts:
            await self.score([candidate], part, [self.settings.positions])


@dataclass
class World:
    """Split items, and the models that answer them. All the searches of one world share its replies."""

    # The items of the pool, the holdout and the test part.
    parts: dict
    # The backend of each role, with the answerer first.
    backends: dict
    positions: str = "balanced"
    features: tuple = ()
    # The price of each further model's tokens, where it is not 1.
    prices: dict | None = None
    pictures: object = None

    @cached_property
    def records(self):
        return {
            i.id: ItemRecord(i.id, i.group, name, i.question, i.options, i.letters, i.answer, (), {})
            for name, part in self.parts.items()
            for i in part
        }

    @cached_property
    def study(self):
        items = {item.id: item for part in self.parts.values() for item in part}
        models = Models(
            {role: Unrendered(ModelSettings(model=role), backend) for role, backend in self.backends.items()}
        )
        return StudyContext(
            SplitCases(items, self.records, self.positions),
            Evaluator(self.pictures or _no_pictures, items),
            models,
            dict.fromkeys(self.backends, self.features),
        )

    def new_run(self, settings, budget, seed):
        prices = {None: 1.0} | dict.fromkeys(list(self.backends)[1:], 1.0) | (self.prices or {})
        config = RunConfig("pipeline", seed, START, settings, (budget,), ImagePrep(), prices)
        history = Run("pipeline", seed)
        return RunContext(config, history, history, CallLog())

    async def evolve(self, settings, budget, seed, *, test=False):
        """Return a finished run's events, and the strategy that it selected."""
        run = self.new_run(settings, budget, seed)
        await search(run, self.study, run.config.waves)
        selector = QuickSelector(run, self.study)
        selector.parts += ("test",) * test
        selector.notify()
        await selector.work()
        return run.history, block_of(run.history.candidates[run.history.selections[budget].generation])

    async def outcomes(self, block, part="test", model="answerer"):
        """Return a strategy's outcomes on one part. No run is charged for the calls."""
        ask = self.study.models.client(model, CallLog()).ask
        return await self.study.evaluator.evaluate_one(Trial(block, self.study.cases.part(part), ask))


async def _no_pictures(item) -> tuple[Picture, ...]:
    return ()


def interval(values):
    """Return the mean of independent values with its 95% interval, as text."""
    values = np.asarray(values, float)
    margin = t_quantile(len(values) - 1, 0.05) * values.std(ddof=1) / sqrt(len(values))
    return f"{values.mean():+.2f} [{values.mean() - margin:+.2f}, {values.mean() + margin:+.2f}]"


def describe(block):
    """Return a pipeline's structure on one line."""
    plain = block.plain()
    readings = [" ".join(f"{key}={value}" for key, value in r.items())[:70] for r in plain["readings"]]
    return f"{' | '.join(readings)}; {plain['combine']}; stop_at {plain['stop_at']}"
