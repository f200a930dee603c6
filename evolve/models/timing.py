"""Timing a local model, to find what its cached and generated tokens cost beside new ones."""

import math
import secrets
from collections.abc import Callable, Sequence
from dataclasses import replace
from io import BytesIO
from itertools import accumulate
from time import monotonic
from typing import NamedTuple

from evolve.concurrency import gather
from evolve.data.images.picture import Picture
from evolve.models.prices import Ratios
from evolve.models.types import Ask, Call, Message

# A GPU generates cheaply only for many calls at once, so the batch grows while it is answered quickly.
_BATCHES, _ENOUGH_SECONDS = (2, 8, 32), 2.0
# A shorter time is mostly that of the client and the network.
_LEAST_SECONDS = 0.25
# The tokens of the replies. A call for just one would be sent without the primer that the longer ones get.
_SHORT, _LONG, _LEAST_GENERATED = 2, 34, 8
# Timings vary between runs, so a ratio is rounded to a power of this.
_BASE = 4


class _Batch(NamedTuple):
    seconds: float
    prompt: int
    generated: int


async def measure_ratios(
    ask: Ask, size: tuple[int, int] | None, clock: Callable[[], float] = monotonic, allowed: float = math.inf
) -> Ratios:
    """Time new prompts with an image of this size, the same prompts again, and then with longer replies.

    A ratio about which the timings say nothing keeps its default. Beyond the first call, they take at most
    the `allowed` tokens.
    """

    async def timed(calls: Sequence[Call], tokens: int, seed: int) -> _Batch:
        began = clock()
        replies = await gather(_asked(ask, replace(call, max_tokens=tokens, seed=seed)) for call in calls)
        return _Batch(clock() - began, *map(sum, zip(*replies, strict=True)))

    # The first call of a kind also pays for probes and for compiling.
    each = (await timed([_new_call(size)], _SHORT, 0)).prompt + _LONG
    # The last batch is sent three times.
    batches = [
        n for n, sent in zip(_BATCHES, accumulate(_BATCHES), strict=True) if (sent + 2 * n) * each <= allowed
    ]
    if not batches:
        return Ratios()
    for count in batches:
        calls = [_new_call(size) for _ in range(count)]
        if (new := await timed(calls, _SHORT, 0)).seconds >= _ENOUGH_SECONDS:
            break
    if new.seconds < _LEAST_SECONDS or not new.prompt:
        return Ratios()
    cached, longer = await timed(calls, _SHORT, 1), await timed(calls, _LONG, 2)
    ratios = Ratios(cached=_rounded(cached.seconds / new.seconds, -3, 0))
    tokens, seconds = longer.generated - cached.generated, longer.seconds - cached.seconds
    if tokens < _LEAST_GENERATED * count or seconds <= 0:
        return ratios
    return ratios._replace(generated=_rounded(seconds / tokens * new.prompt / new.seconds, 0, 3))


async def _asked(ask: Ask, call: Call) -> tuple[int, int]:
    reply = await ask(call)
    return reply.prompt_tokens, reply.completion_tokens


def _rounded(ratio: float, least: int, most: int) -> float:
    return float(_BASE ** min(most, round(math.log(max(ratio, _BASE**least), _BASE))))


def _new_call(size: tuple[int, int] | None) -> Call:
    """Return a call of which no cache holds any part."""
    from PIL import Image

    name, pictures = secrets.token_hex(32), []
    if size:
        file = BytesIO()
        Image.frombytes("RGB", (8, 8), secrets.token_bytes(192)).resize(size).save(file, "JPEG")
        pictures.append(Picture(name, file.getvalue(), "image/jpeg"))
    text = f"This is request {name}. Count from 1 to 100, with commas between the numbers."
    return Call((Message("user", (*pictures, text)),), prefix="1, 2, 3, 4,")
