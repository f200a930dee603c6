"""Finding logged calls of a study, which a resumed study's models must be able to repeat."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import product

from evolve.evaluation.evaluator import Trial
from evolve.models.types import Call, Reply
from evolve.rules.base import Block
from evolve.rules.pipeline import Pipeline
from evolve.study.context import StudyContext

# How many calls are enough, and among how many cases of the mini they are looked for.
_CALLS = 8
_CASES = 24


class _NotLogged(Exception):
    pass


async def check_drift(study: StudyContext, starts: Sequence[tuple[Block, int]]) -> bool:
    """Repeat a few logged calls, and raise InputError if the replies differ. Return whether any was found.

    The log holds only keys, so the `starts` are run again against it. Each comes with the size of its mini.
    """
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
    await study.models.confirm()
    return bool(logged)


def _on_further_models(start: Block, study: StudyContext) -> list[Block]:
    """Return a pipeline's first reading with each further model, which a search tries in its first waves."""
    if not isinstance(start, Pipeline):
        return []
    names = [role for role in study.models.answering if role != "answerer"]
    return [
        start.with_structure([start.readings[0].changed(model=name, examples=0)], "mean") for name in names
    ]
