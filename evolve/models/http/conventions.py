"""Probing how a server treats an unfinished assistant's turn and images."""

import re
import secrets
from dataclasses import replace
from io import BytesIO

from PIL import Image

from evolve.data.images.picture import Picture
from evolve.models.http.capabilities import (
    QUESTION,
    SIMULATOR_OWNER,
    Capabilities,
    CapabilityProbe,
    probe_call,
)
from evolve.models.http.request import Dialect
from evolve.models.templates import missing_thought, moves_images, order_calls
from evolve.models.types import Call, Message, Reply

# No model writes this by itself in a reply of one token.
_PREFIX = "Of these four, the colour is option"
_BEGUN, _REST = "The old boat was painted", "green and white"
# The fewest tokens with which a template ends one turn and opens the next.
_TURN_TOKENS = 4


async def with_conventions(probe: CapabilityProbe, server: Capabilities) -> Capabilities:
    """Return a server's capabilities with what it does to continued turns and to images."""
    owner, dialect = server.listing.owner, server.dialect
    prompts = [await probe.render(call, dialect) for call in order_calls(plain_picture("grey"))]
    if owner not in ("vllm", SIMULATOR_OWNER):
        dialect = await _with_continuation(probe, dialect)
    lacks_thought = False
    if dialect.prefill:
        dialect, lacks_thought = await _with_empty_thought(probe, dialect)
    # Other servers answer a part without data with HTTP 500, or charge for the image.
    if owner in ("vllm", SIMULATOR_OWNER) or dialect.mode == "token ids":
        dialect = replace(dialect, image_uuids=await _caches_images(probe, dialect))
    return replace(server, dialect=dialect, lacks_thought=lacks_thought, moves_images=moves_images(prompts))


async def _with_continuation(probe: CapabilityProbe, dialect: Dialect) -> Dialect:
    """Recognise a server that continues every final assistant's turn, as llama.cpp and Ollama do."""
    call, prefilled = probe_call(prefix=_PREFIX), replace(dialect, prefill=True)
    reply = await probe.try_call(call, prefilled)
    if reply is None:
        return dialect
    if reply.text.lstrip().startswith(_PREFIX):
        return replace(prefilled, echo=True)
    if prompt := await probe.render(call, prefilled):
        return prefilled if prompt.rstrip().endswith(_PREFIX) else dialect
    return prefilled if dialect.prefill or await _leaves_turn_open(probe, prefilled) else dialect


async def _leaves_turn_open(probe: CapabilityProbe, prefilled: Dialect) -> bool:
    """Whether both the counts of tokens and a reply show that a final assistant's turn is continued."""
    ask, begun = Message("user", (f"Write this sentence and nothing else: {_BEGUN} {_REST}.",)), (_BEGUN,)
    turns = ask, Message("assistant", begun), Message("user", begun)
    calls = Call(turns[:1], max_tokens=1), Call(turns[:1], _BEGUN, max_tokens=8), Call(turns, max_tokens=1)
    one, two, three = [await probe.try_call(call, prefilled) for call in calls]
    if not (one and two and three):
        return False
    # The same words cost less in a turn that is left open than in one that needs its marks. The reply alone
    # proves nothing, since a model may go on with an unfinished sentence in a new turn.
    marks = (three.prompt_tokens - two.prompt_tokens) - (two.prompt_tokens - one.prompt_tokens)
    return marks >= _TURN_TOKENS and two.spoken.startswith(_REST.split()[0])


async def _with_empty_thought(probe: CapabilityProbe, dialect: Dialect) -> tuple[Dialect, bool]:
    """Return a dialect whose continued turns open like new ones, and whether that proved impossible."""
    call, new_turn = probe_call(prefix=_PREFIX), await probe.render(probe_call(), dialect)
    thought = new_turn and missing_thought(new_turn, await probe.render(call, dialect), _PREFIX)
    if not thought:
        return dialect, False
    # Gemma 4's template deletes thinking marks from each text part, so there every mark must span two parts.
    for parts in ((thought,), tuple(re.split("(?<=<)", thought))):
        opened = replace(dialect, empty_thought=parts)
        if (await probe.render(call, opened)).rstrip() == new_turn + _PREFIX:
            return opened, False
    return dialect, True


async def _caches_images(probe: CapabilityProbe, dialect: Dialect) -> bool:
    """Whether the server finds an image that it has seen by its uuid, and refuses an unknown uuid."""

    async def ask(picture: Picture, *cached: str) -> Reply | None:
        call = Call((Message("user", (QUESTION, picture)),), max_tokens=1)
        return await probe.try_call(call, replace(dialect, image_uuids=True), cached)

    # A server that skipped such a part would answer without the image.
    if await ask(Picture("unknown", secrets.token_bytes()), "unknown") is not None:
        return False
    picture = plain_picture("green")
    # With several API processes behind one address, each has a cache of its own.
    for _ in range(3):
        if (uploaded := await ask(picture)) is None:
            return False
        if (found := await ask(picture, picture.digest)) is not None:
            return found.prompt_tokens == uploaded.prompt_tokens
    return False


def plain_picture(colour: str) -> Picture:
    """Return a small picture of one colour."""
    file = BytesIO()
    Image.new("RGB", (64, 64), colour).save(file, "PNG")
    return Picture(colour, file.getvalue(), "image/png")
