"""Scoring a continuation on vLLM's route for tokens, which can resume the prompt from its cache.

The route for chat computes the whole prompt again for each continuation.
"""

import asyncio
import math
from collections.abc import Container
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from operator import eq
from typing import Any

import orjson

from evolve.errors import InputError
from evolve.models.http.endpoint import TransientError
from evolve.models.http.logprobs import continuation_logprobs
from evolve.models.http.request import PREFILL, Dialect
from evolve.models.http.routing import Replica
from evolve.models.http.shortcuts import InSlot, Shortcuts
from evolve.models.http.tokens import TokenCache, read_tokens, tokenize_body
from evolve.models.http.usage import token_counts
from evolve.models.types import Call, Message, Reply

_TEMPLATE_FIELDS = {"model", "messages", "chat_template_kwargs", *PREFILL}
# The tokens in which a prompt must end like the short one from which its continuations' tokens are taken.
_OVERLAP = 2


@dataclass(frozen=True, slots=True)
class _Context:
    """The prompt before a continuation, which the server has computed."""

    # With each picture as its placeholder, which the server expands.
    tokens: list[int]
    expanded_length: int
    # A space that is a token of its own counts towards the continuation's score.
    ends_in_space: bool


class TokenRoute:
    """Scores the continuations of one call, whose tokens it gets from the server's own template."""

    def __init__(self, shortcuts: Shortcuts, tokens: TokenCache, call: Call, dialect: Dialect) -> None:
        self._shortcuts, self._tokens, self._dialect = shortcuts, tokens, dialect
        self._call = replace(call, continuations=())
        self._contexts: dict[Replica, _Context | None] = {}
        # The tokens that were computed for a context, which the next reply counts as its own.
        self._uncounted = 0
        self._computing = asyncio.Lock()

    async def shortcut(self, continuation: str) -> InSlot | None:
        """Return the function that scores a continuation, or None if the server cannot tokenise it."""
        # The user's other fields would not reach this route.
        if self._dialect.extra_body.keys() - _TEMPLATE_FIELDS:
            return None
        try:
            before, after = await self._short_prompt(), await self._short_prompt(continuation)
        except InputError:
            return None
        return partial(self._score, continuation, before, after)

    async def _short_prompt(self, *continuations: str) -> list[int]:
        """Return the tokens of a prompt that ends like the call's. Many calls share it."""
        short = replace(self._call, messages=(Message("user", ("?",)),), continuations=continuations)
        request = orjson.loads(self._shortcuts.encoder.body(short, self._dialect))
        return await self._tokens.tokenize(
            orjson.dumps({name: value for name, value in request.items() if name in _TEMPLATE_FIELDS})
        )

    async def _score(self, text: str, before: list[int], after: list[int], replica: Replica) -> Reply | None:
        async with self._computing:
            if replica not in self._contexts:
                self._contexts[replica] = await self._context(replica)
        # The continuation may change the last tokens before it.
        same = len(list(takewhile(bool, map(eq, before, after))))
        dropped, ending = len(before) - same, before[max(0, same - _OVERLAP) :]
        if (context := self._contexts[replica]) is None or context.tokens[-len(ending) :] != ending:
            return None
        tokens = [*context.tokens[: len(context.tokens) - dropped], *after[same:]]
        # The position that predicts the first token to be scored.
        start = context.expanded_length - dropped - 1 - context.ends_in_space
        body = partial(self._body, tokens, start)
        response = await self._shortcuts.post(replica, "inference/v1/generate", body, self._call.pictures)
        reply = _read(response, text, start, context.expanded_length + len(after) - len(before))
        if reply is None or reply.cached_tokens is None:
            return reply
        cached, self._uncounted = reply.cached_tokens - self._uncounted, 0
        return replace(reply, cached_tokens=cached)

    async def _context(self, replica: Replica) -> _Context | None:
        response = await self._shortcuts.prefill(replica, self._call, self._dialect, return_prompt_text=True)
        text, (length, generated, cached) = response.get("prompt_text"), token_counts(response)
        self._uncounted += length - (cached or 0) + generated
        if not (isinstance(text, str) and length):
            return None
        # Not through the cache of tokens, whose request would wait for a slot.
        body = tokenize_body(self._dialect.model, text)
        tokens = read_tokens(await self._shortcuts.post(replica, "tokenize", lambda _: body))
        return _Context(tokens, length, text.endswith(" ")) if tokens else None

    def _body(self, tokens: list[int], start: int, cached: Container[str]) -> bytes:
        sampling = {
            "max_tokens": 1,
            "temperature": 0.0,
            "prompt_logprobs": 0,
            "prompt_logprob_start": start,
            "skip_reading_prefix_cache": False,
        }
        encoder, dialect = self._shortcuts.encoder, self._dialect
        parts = [encoder.flat_image_part(p, dialect, p.digest in cached) for p in self._call.pictures]
        request = {"model": dialect.model, "token_ids": tokens, "sampling_params": sampling}
        return orjson.dumps(request | {"content_parts": parts} if parts else request)


def _read(response: dict[str, Any], continuation: str, start: int, length: int) -> Reply | None:
    """Return the reply, if the prompt had this length and was scored just after `start`."""
    try:
        positions = response["prompt_logprobs"]
        if list(map(bool, positions)) != [False] * (start + 1) + [True] * (length - start - 1):
            return None
        values = continuation_logprobs(positions, continuation)
    except (LookupError, TypeError, AttributeError, ValueError, TransientError, InputError):
        return None
    return (
        Reply("", (math.fsum(values),), *token_counts(response), lengths=(len(values),)) if values else None
    )
