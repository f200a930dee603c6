"""Detecting a changed model. A server does not say which weights it has, so logged calls are repeated."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from math import exp
from statistics import fmean

import numpy as np
from scipy.special import softmax

from evolve.concurrency import gather
from evolve.errors import InputError, Refusal
from evolve.evaluation.evaluator import Trial
from evolve.models.cache import CachedModel
from evolve.models.types import Call, Reply
from evolve.rules.base import Block
from evolve.rules.pipeline import Pipeline
from evolve.study.context import StudyContext

# How many calls are repeated, and among how many cases of the mini they are looked for.
_CALLS = 6
_CASES = 24
# How much of a reply in text is compared. Batching makes long replies diverge even with the same weights.
_CHARACTERS = 100
# Two replies in text are either equal or not, and batching alone can flip a close one.
_TEXT_TOLERANCE = 0.4


class _NotLogged(Exception):
    pass


async def check_drift(study: StudyContext, starts: Sequence[tuple[Block, int]], tolerance: float) -> bool:
    """Repeat a few logged calls, and raise InputError if the replies differ. Return whether any was found.

    The calls are those of the `starts`, each of which comes with the size of its mini.
    """
    logged, repeated = await _logged_calls(study, starts), False
    for role, model in study.models.answering.items():
        # The least confident replies are used: any good model gives the same answer to an easy question.
        # A sampled chain of thought is left out, since a server need not draw the same one twice.
        own = [c for c in logged if (c.model or "answerer") == role and not (c.think and c.temperature)]
        calls = sorted(own, key=lambda call: max(logged[call].logprobs or [0]))[:_CALLS]
        again = zip(calls, await gather(_repeated(model, call) for call in calls), strict=True)
        if not (distances := [_distance(logged[call], reply) for call, reply in again if reply]):
            continue
        drift, repeated = fmean(distances), True
        if drift > (tolerance if logged[calls[0]].logprobs else max(tolerance, _TEXT_TOLERANCE)):
            raise InputError(
                f"The {role if role == 'answerer' else f'model `{role}`'} is not the model that this study "
                f"began with: when {len(distances)} logged calls were repeated, its replies differed by "
                f"{drift:.2f} on average, and `tolerance` is {tolerance:g}. "
                "Serve the same weights in the same way, or use a new --out folder without --reuse."
            )
    return repeated


async def _repeated(model: CachedModel, call: Call) -> Reply | None:
    """Return the model's present reply to a call, or None if the server has begun to refuse it."""
    with suppress(Refusal):
        return await model.uncached(call)
    return None


async def _logged_calls(study: StudyContext, starts: Sequence[tuple[Block, int]]) -> dict[Call, Reply]:
    """Return logged calls of the starts. The log holds only keys, so the starts are run again against it."""
    logged: dict[Call, Reply] = {}

    async def look_up(call: Call) -> Reply:
        model = study.models.get(call.model or "answerer")
        if model is None or (reply := model.known_reply(call)) is None:
            raise _NotLogged
        return reply

    async def recall(call: Call) -> Reply:
        return logged.setdefault(call, await look_up(call))

    for unfitted, mini in starts:
        if len(logged) >= _CALLS and not isinstance(unfitted, Pipeline):
            continue
        try:
            start = await study.evaluator.fit(unfitted, study.cases.mini(mini), look_up)
        except _NotLogged:
            continue
        for block, case in product([start, *_on_further_models(start, study)], study.cases.mini(_CASES)):
            with suppress(_NotLogged):
                await study.evaluator.evaluate_one(Trial(block, [case], recall))
    return logged


def _on_further_models(start: Block, study: StudyContext) -> list[Block]:
    """Return a pipeline's first reading with each further model, which a search tries in its first waves."""
    if not isinstance(start, Pipeline):
        return []
    names = [role for role in study.models.answering if role != "answerer"]
    return [
        start.with_structure([start.readings[0].changed(model=name, examples=0)], "mean") for name in names
    ]


def _distance(old: Reply, new: Reply) -> float:
    """Return the largest change in any letter's probability, or for text 1 if it changed and 0 if not."""
    if old.logprobs and new.logprobs:
        # A long continuation is always unlikely, so only its share among the continuations shows a change.
        if old.lengths:
            return float(np.abs(softmax(old.logprobs) - softmax(new.logprobs)).max())
        return max(abs(exp(a) - exp(b)) for a, b in zip(old.logprobs, new.logprobs, strict=True))
    before, now = (reply.text.strip()[:_CHARACTERS] for reply in (old, new))
    return float(before != now or bool(old.logprobs) != bool(new.logprobs))
