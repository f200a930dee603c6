"""Sending a study's largest items first, so that a context that is too small cannot end it midway.

These calls go past the call log, so they change no result.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from heapq import nlargest
from io import BytesIO

from evolve.data.images.picture import Picture
from evolve.errors import ContextOverflow, InputError, PromptCut
from evolve.evaluation.cases import Case
from evolve.evaluation.evaluator import question_of
from evolve.evaluation.examples import Pictures
from evolve.models.open import Models
from evolve.models.prices import CHARACTERS_PER_TOKEN
from evolve.models.types import Call, Reply
from evolve.rules.base import Block, Example, Question
from evolve.rules.pipeline import Pipeline
from evolve.rules.pipeline.scores import read
from evolve.rules.registry import load_strategy
from evolve.serving.placement import setting_path

# Of the items with the most images, this many are prepared to find the one with the most pixels.
_MEASURED = 32
# The calls about one item that are compared.
_MOST_CALLS = 1000


class _Enough(Exception):
    """Ends a strategy that has made `_MOST_CALLS` calls."""


@dataclass(frozen=True)
class LargeCall:
    """A call that a starting strategy makes about one of the largest items."""

    call: Call
    item: str
    strategy: str


async def largest_calls(
    starts: Mapping[str, Block], cases: Sequence[Case], pictures: Pictures
) -> dict[str, list[LargeCall]]:
    """Return, for each role, the starts' calls with the most images, the most pixels and the most text.

    Which of them has the most tokens depends on the model. Often they are one and the same call.
    """
    if not cases:
        return {}
    shown = {
        case.item.id: await pictures(case.item)
        for case in nlargest(_MEASURED, cases, key=lambda c: (len(c.item.images), _item_characters(c)))
    }
    area = {id_: sum(map(_pixels, found)) for id_, found in shown.items()}
    measured = [case for case in cases if case.item.id in shown]
    chosen = [
        max(measured, key=lambda case: (len(case.item.images), area[case.item.id], _item_characters(case))),
        max(measured, key=lambda case: (area[case.item.id], _item_characters(case))),
        max(cases, key=lambda case: (_item_characters(case), len(case.item.images))),
    ]
    found: dict[str, dict[Call, LargeCall]] = {}
    for case in {case.item.id: case for case in chosen}.values():
        calls: dict[str, list[LargeCall]] = {}
        for name, block in starts.items():
            question = question_of(block, case, await pictures(case.item))
            if isinstance(block, Pipeline):
                question = replace(question, examples=await _examples(block, cases, pictures))
            for call in await planned_calls(block, question):
                calls.setdefault(call.model or "answerer", []).append(LargeCall(call, case.item.id, name))
        for role, made in calls.items():
            for large in (max(made, key=_size), max(made, key=lambda large: _size(large)[::-1])):
                found.setdefault(role, {})[large.call] = large
    return {role: list(calls.values()) for role, calls in found.items()}


async def send_largest(models: Models, role: str, large: LargeCall) -> Reply:
    """Return the reply to a large call, or raise an error that names the item and the setting to change."""
    model, count = models[role], len(large.call.pictures)
    what = f"Item {large.item!r}, one of the largest ({count} images), under the strategy {large.strategy}"
    try:
        return await model.uncached(large.call)
    except ContextOverflow as error:
        key = f"{setting_path(role)}.serve"
        fix = (
            f" In the study file, these are `{key}.context` and `{key}.images`."
            if model.settings.serve
            else ""
        )
        raise ContextOverflow(f"{what}: {error}.{fix}") from None
    except InputError as error:
        raise type(error)(f"{what}: {error}") from None


async def require_largest_fit(
    starts: Mapping[str, Block], cases: Sequence[Case], pictures: Pictures, models: Models
) -> None:
    """Raise an InputError if a start's prompt for one of the largest items does not fit its model."""
    for role, calls in (await largest_calls(starts, cases, pictures)).items():
        for large in calls:
            try:
                await send_largest(models, role, large)
            except (ContextOverflow, PromptCut):
                raise
            except InputError:
                # A refusal for any other reason is dealt with when the study reaches that item.
                continue


async def planned_calls(block: Block, question: Question) -> list[Call]:
    """Return the calls that a strategy makes if every reply is "A". No model is asked."""
    calls: list[Call] = []

    async def record(call: Call) -> Reply:
        if len(calls) == _MOST_CALLS:
            raise _Enough
        calls.append(call)
        return Reply("A")

    if isinstance(block, Pipeline):
        for reading in block.worded_readings:
            with suppress(_Enough):
                await read(reading, question, record)
    elif block.needs_fit:
        # It cannot decide before it has learnt, so a plain question stands in for its own.
        await load_strategy("fixed").decide(question, record)
    else:
        # A user's rule may fail on replies that no model gave, or ask until it gets another.
        with suppress(Exception):
            await block.decide(question, record)
    return calls


async def _examples(block: Pipeline, cases: Iterable[Case], pictures: Pictures) -> tuple[Example, ...]:
    """Return stand-ins for the examples that a fit will choose."""
    # The smallest items, so that no study that would run is refused.
    smallest = sorted(cases, key=lambda case: (len(case.item.images), _item_characters(case)))
    return tuple(
        [
            Example(
                question_of(block, case, await pictures(case.item)), case.gold, case.item.group, case.item.id
            )
            for case in smallest[: block.most_examples]
        ]
    )


def _item_characters(case: Case) -> int:
    return sum(map(len, [case.item.question, *case.item.options]))


def _size(large: LargeCall) -> tuple[int, int]:
    """Return a call's number of images, and roughly its tokens of text with room for the reply."""
    call = large.call
    texts = [part for message in call.messages for part in message.parts if isinstance(part, str)]
    characters = sum(map(len, texts)) + max(map(len, call.continuations), default=0)
    return len(call.pictures), characters // CHARACTERS_PER_TOKEN + call.max_tokens


def _pixels(picture: Picture) -> int:
    from PIL import Image

    with Image.open(BytesIO(picture.data)) as image:
        return image.width * image.height
