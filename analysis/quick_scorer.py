"""The simulator and the rules `fixed` and `order_vote` on arrays, for comparisons that need many searches.

It stands in for the evaluator alone: the search, the mutator and the selection are the real ones.
tests/search/test_quick_scorer.py holds its outcomes and its count of calls to those of the real path.
"""

import asyncio
from dataclasses import dataclass
from functools import cache, lru_cache
from hashlib import blake2b
from math import floor, prod

import numpy as np
from landscapes import GOLD, parts
from scipy.special import ndtri

from evolve.data.images.prepare import ImagePrep
from evolve.models.cache import CachedModel
from evolve.models.calllog import CallLog
from evolve.models.open import Models
from evolve.models.settings import ModelSettings
from evolve.records.events import Outcome
from evolve.records.journal import Run
from evolve.search.selection import choose, finalists
from evolve.stats.spread import t_quantile
from evolve.study.context import RunContext, StudyContext
from evolve.study.run_config import RunConfig
from evolve.study.searching import search_run
from evolve.study.stored_items import block_of

# The orders in which `order_vote` shows six options.
VIEWS = np.array(
    [
        list(map(int, v))
        for v in ["012345", "543210", "123450", "024135", "234501", "345012", "450123", "501234"]
    ]
)
PLACES = np.argsort(VIEWS)
LETTERS = "".join(GOLD)
_QUANTILES = ndtri((np.arange(4096) + 0.5) / 4096)
_FRESH, _GRID = 60_000, 0.1


def normals(names):
    digests = b"".join([blake2b(name.encode()).digest() for name in names])
    return _QUANTILES[np.frombuffer(digests, "H").reshape(-1, 32)[:, :6] >> 4]


@lru_cache(100_000)
def _digest(name):
    return blake2b(name.encode()).digest()[:12]


def kept_normals(names):
    return _QUANTILES[np.frombuffer(b"".join(map(_digest, names)), "H").reshape(-1, 6) >> 4]


def wording(block):
    """As the simulator sees it, on items with one image."""
    caption = block.caption.replace("{n}", "1").replace("{total}", "1")
    return "\n".join([*filter(None, [block.system, caption]), block.instructions, block.prefix])


def effect(land, block):
    return sum(gain for phrase, gain in land.effects.items() if phrase in wording(block))


def vote_settings(block):
    return getattr(block, "views", 1), getattr(block, "tie_break", "earlier")


def bias(land, views):
    return np.array([*land.position_bias, *[0] * 6][:6])[PLACES[:views]]


def vote(utilities, tie_break):
    """Utilities are (items, views, options), with the options in the order that the rule gets them."""
    picked = utilities.argmax(2)[:, :, None] == np.arange(6)
    preference = {
        "earlier": lambda: -np.arange(6),
        "later": lambda: np.arange(6),
        "first_view": lambda: -picked.argmax(1),
        "confident": lambda: utilities.mean(1),
    }[tie_break]()
    return (100 * picked.sum(1) + preference).argmax(1)


class QuickEvaluator:
    """Stands in for `Evaluator` in a search, and counts the distinct calls that the real one would make."""

    def __init__(self, land):
        self._land = land
        # The most views of each wording on each case: as with the log, no call is paid for twice.
        self._asked = {}
        self.calls = 0

    async def fit(self, block, cases, ask, start=None):
        # Neither rule learns anything from the pool.
        return block

    async def evaluate_one(self, trial):
        return self.outcomes(trial.block, trial.cases)

    async def evaluate(self, trials):
        return [self.outcomes(trial.block, trial.cases) for trial in trials]

    def outcomes(self, block, cases):
        land, text, (views, tie_break) = self._land, wording(block), vote_settings(block)
        asked, ids = self._asked.setdefault(text, {}), [case.item.id for case in cases]
        for id_ in ids:
            self.calls += max(0, views - asked.get(id_, 0))
            asked[id_] = max(views, asked.get(id_, 0))
        rows, orders = np.arange(len(cases)), np.array([case.order for case in cases])
        gold = np.array([case.gold for case in cases])
        utilities = self._utilities(block, cases, orders, gold)
        choice = vote(utilities, tie_break)
        logits = utilities.mean(1) * land.sharpness * prod(g for p, g in land.confidence.items() if p in text)
        right = logits[rows, gold]
        chance = 1 / np.exp(logits - logits[rows, choice][:, None]).sum(1)
        logits[rows, gold] = -np.inf
        columns = orders[rows, choice], choice == gold, (right - logits.max(1)).round(4), chance.round(4)
        return tuple(
            Outcome(id_, LETTERS[pick], correct, views, margin=margin, confidence=confidence)
            for id_, pick, correct, margin, confidence in zip(
                ids, *(c.tolist() for c in columns), strict=True
            )
        )

    def _utilities(self, block, cases, orders, gold):
        land, seed, views = self._land, self._land.seed, vote_settings(block)[0]
        name = blake2b(wording(block).encode(), digest_size=8).hexdigest()
        ids, groups = [case.item.id for case in cases], [case.item.group for case in cases]
        ability = land.ability + effect(land, block)
        ability += land.group_sd * kept_normals([f"{seed}/g/{group}" for group in groups])[:, 0]
        if land.group_wording_sd:
            ability += land.group_wording_sd * normals([f"{seed}/gw/{g}/{name}" for g in groups])[:, 0]
        own = kept_normals([f"{seed}/i/{id_}" for id_ in ids])
        own = own + land.wording_noise * normals([f"{seed}/w/{id_}/{name}" for id_ in ids])
        by_view = np.frombuffer(
            b"".join([_view_digests(seed, i, c.order, views) for i, c in zip(ids, cases, strict=True)]), "H"
        )
        utilities = own[:, None] + land.view_noise * _QUANTILES[by_view.reshape(-1, views, 6) >> 4]
        utilities = np.take_along_axis(utilities, orders[:, None], 2) + bias(land, views)
        utilities[np.arange(len(cases)), :, gold] += ability[:, None]
        return utilities


@lru_cache(100_000)
def _view_digests(seed, id_, order, views):
    earlier = _view_digests(seed, id_, order, views - 1) if views > 1 else b""
    shown = [order[place] for place in VIEWS[views - 1].tolist()]
    return earlier + blake2b(f"{seed}/v/{id_}/{shown}".encode()).digest()[:12]


@cache
def _fresh():
    rng = np.random.default_rng(0)
    return rng.standard_normal((_FRESH, 10, 6), dtype=np.float32)


@cache
def _accuracy_at(land, step, views, tie_break, positions):
    ability, position_bias, view_noise, own_sd, group_sd = land
    counts = np.array(list(GOLD.values()) if positions == "published" else [1] * 6)
    gold = np.searchsorted(counts.cumsum() / counts.sum(), (np.arange(_FRESH) + 0.5) / _FRESH)
    draws = _fresh()
    utilities = (
        own_sd * draws[:, 8:9] + view_noise * draws[:, :views] + np.float32(position_bias)[PLACES[:views]]
    )
    utilities[np.arange(_FRESH), :, gold] += ability + step * _GRID + group_sd * draws[:, 9, :1]
    return 100 * float((vote(utilities, tie_break) == gold).mean())


def true_accuracy(land, block, positions="balanced"):
    """In points, on 60,000 fresh items whose noise all blocks share, interpolated between effects."""
    own_sd, group_sd = np.hypot(1, land.wording_noise), np.hypot(land.group_sd, land.group_wording_sd)
    key = land.ability, tuple(bias(land, 1)[0]), land.view_noise, float(own_sd), float(group_sd)
    at = effect(land, block) / _GRID
    low, high = (_accuracy_at(key, floor(at) + up, *vote_settings(block), positions) for up in (0, 1))
    return low + (high - low) * (at - floor(at))


@dataclass(frozen=True)
class SearchResult:
    """A finished search, the strategy that it selected, and its calls."""

    run: Run
    block: object
    search_calls: int
    # With the holdout's.
    calls: int


def study_context(evaluator, settings, backend=None):
    models = Models(answerer=CachedModel(ModelSettings(model="simulated"), backend))
    return StudyContext(parts(settings.positions), evaluator, models)


def run_search(study, start, settings, seed, budget):
    run = Run(start.rule, seed)
    config = RunConfig(start.rule, seed, start, settings, (budget,), ImagePrep(), {None: 1})
    asyncio.run(search_run(RunContext(config, run, run, CallLog()), study, lambda: run.wave >= config.waves))
    return run


def select(evaluator, candidates, settings):
    entrants, cases = finalists(candidates, settings), parts(settings.positions).part("holdout")
    # Only a gate needs the start's score.
    scored = [*entrants, candidates[0]] if entrants and settings.alpha else entrants
    holdout = {c.generation: evaluator.outcomes(block_of(c), cases) for c in scored}
    return block_of(
        choose(candidates[0], entrants, holdout, [case.item.group for case in cases], settings)[0]
    )


def evolve(land, start, settings, budget=50):
    evaluator = QuickEvaluator(land)
    # The mutator reads no feedback, so none is written.
    settings = settings.model_copy(update={"feedback": "score"})
    run = run_search(study_context(evaluator, settings), start, settings, land.seed, budget)
    search_calls = evaluator.calls
    return SearchResult(run, select(evaluator, run.candidates, settings), search_calls, evaluator.calls)


def interval(values):
    """The mean over seeds, and its 95% interval."""
    values = np.asarray(values, dtype=float)
    margin = t_quantile(len(values) - 1, 0.05) * values.std(ddof=1) / len(values) ** 0.5
    return f"{values.mean():+.2f} [{values.mean() - margin:+.2f}, {values.mean() + margin:+.2f}]"
