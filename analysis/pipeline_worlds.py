"""The simulated worlds in which the pipeline search is measured. They were fixed before any tuning.

Items have four options and two frames, and come in groups of four. Each seed draws its own items and noise.
"""

from dataclasses import replace
from math import sqrt
from typing import get_args

import numpy as np
from in_memory import START, World
from scipy.optimize import brentq
from scipy.stats import norm

from evolve.data.images.picture import Picture
from evolve.data.images.prepare import ImagePrep
from evolve.models.simulated.items import make_items
from evolve.models.simulated.landscape import Landscape, Way
from evolve.models.simulated.model import Simulator
from evolve.models.types import Feature

OPTIONS, FRAMES, GROUP_SIZE = 4, 2, 4
WAYS = get_args(Way)
# The gains of the other two ways count several times over one draw of noise, so they are given none.
PLAIN_WAYS = [way for way in WAYS if way not in ("example", "low_resolution")]
# The ways on which a large gain may be planted, and whether a reading asks in that way.
LEVERS = {
    "option_text": lambda reading: reading.score in ("option_text", "content"),
    "verify": lambda reading: reading.score in ("verify", "presence"),
    "single_frame": lambda reading: reading.frames == "each" or reading.score in ("content", "presence"),
    "think": lambda reading: reading.think is not None,
}
# The start is right on about 45% of the items.
# Every way has noise of its own. Otherwise subtracting one reading from another would reveal the answer.
BASE = Landscape(ability=0.8, own_noise=dict.fromkeys(WAYS, 0.3), blind_overlap=0.3, thought_tokens=16)
# Items on which the true accuracy of a selected strategy is measured.
FRESH = 300


class Pictures:
    """Stands in for the image store. The simulator needs only to tell an item's pictures apart."""

    prep = ImagePrep()

    def picture(self, name):
        return Picture(name, name.encode())

    async def __call__(self, item):
        return tuple(map(self.picture, item.images))


def world(landscape, sizes, make=make_items, frames=FRAMES):
    """Return a world from the sizes of its pool, holdout and test part, with the items that `make` gives."""
    items = make(sum(sizes) + FRESH, group_size=GROUP_SIZE, seed=landscape.seed)
    items = [replace(item, images=tuple(f"{item.id}/{n}" for n in range(frames))) for item in items]
    ends = np.cumsum([0, *sizes, FRESH])
    parts = {
        name: items[ends[n] : ends[n + 1]] for n, name in enumerate(("pool", "holdout", "test", "fresh"))
    }
    backends = {"answerer": Simulator(items, landscape, Pictures())}
    return World(parts, backends, features=get_args(Feature), pictures=Pictures())


async def true_gain(world, block, other=START):
    """Return a strategy's lead over another in points, on items that no search has seen."""
    if other in (block, block.unfitted()):
        return 0.0
    own, start = await world.outcomes(block, "fresh"), await world.outcomes(other, "fresh")
    return 100 * np.mean([a.correct - b.correct for a, b in zip(own, start, strict=True)])


def ability_for(accuracy, landscape=BASE, extra_noise=0.0):
    """Return the ability at which a single call has this accuracy."""
    noise = sqrt(1 + landscape.wording_noise**2 + landscape.view_noise**2 + extra_noise**2)
    draws = norm.ppf((np.arange(200) + 0.5) / 200) * sqrt(1 + (landscape.group_sd / noise) ** 2)
    return brentq(lambda a: np.mean(norm.cdf(draws + a / noise) ** (OPTIONS - 1)) - accuracy, -1, 9)


def planted(seed, points):
    """Return a way of asking, and a landscape in which it is this many points better than a start at 45%."""
    way = list(LEVERS)[seed % len(LEVERS)]
    ability = ability_for(0.45)
    gain = ability_for(0.45 + points / 100, extra_noise=BASE.thought_noise * (way == "think")) - ability
    return way, BASE.model_copy(update={"ability": ability, "gains": {way: gain}, "seed": seed})


def at_chance(seed):
    """Nothing helps, because the model knows nothing. Every reading makes its own errors."""
    return BASE.model_copy(update={"ability": 0, "group_sd": 0, "seed": seed})


def start_is_best(seed):
    """Nothing helps, because each other way of asking gives the start's scores with noise added.

    Each such way costs about 3 points, and no combination can beat the start. Wording changes nothing.
    """
    ability, own = 1.2, 0.15
    return Landscape(
        ability=ability,
        view_noise=0,
        wording_noise=0,
        group_sd=0,
        own_noise=dict.fromkeys(PLAIN_WAYS, own),
        gains=dict.fromkeys(PLAIN_WAYS, (sqrt(1 - own) - 1) * ability),
        blind_overlap=0,
        thought_tokens=16,
        seed=seed,
    )
