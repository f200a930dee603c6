"""Runs the product's search loop and selector in memory, with no study file, folder or report."""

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
from evolve.study.run_config import RunConfig
from evolve.study.searching import chooser_for, search_run
from evolve.study.selection import Scorings, Selector
from evolve.study.stored_items import block_of

START = load_strategy("pipeline")


class Unrendered(CachedModel):
    """A model that is sent no pixels. The simulator knows a transformed picture by its recipe."""

    async def uncached(self, call):
        return self.backend.answer(call)


class NoTest(Scorings):
    """The product's scorings, without those on the test part."""

    async def score_test(self, candidate):
        pass


class OneTest(Scorings):
    """The product's scorings, with only the one on the test part that the report's verdict rests on."""

    async def score_test(self, candidate):
        await self.require(candidate, "test", [self.positions])


@dataclass
class World:
    """Split items, and the models that answer them. All the searches of one world share its replies."""

    # The items of the pool, the holdout and the test part.
    parts: dict
    # The backend of each role, with the answerer first.
    backends: dict
    positions: str = "balanced"
    features: tuple = ()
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

    async def evolve(self, settings, budget, seed, *, test=False):
        """Return a finished run's events, and the strategy that it selected."""
        config = RunConfig("pipeline", seed, START, settings, (budget,), ImagePrep(), {None: 1.0})
        history = Run("pipeline", seed)
        run = RunContext(config, history, history, CallLog())
        await search_run(run, self.study, lambda: history.wave >= config.waves)
        selector = Selector(run, self.study, chooser_for(run))
        selector.scorings = (OneTest if test else NoTest)(run, self.study)
        selector.notify()
        await selector.work()
        return history, block_of(history.selected(history.selections[budget]))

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
