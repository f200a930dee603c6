"""Scoring continuations of several tokens, with a request for each."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from weakref import WeakValueDictionary

from cachetools import LRUCache

from evolve.concurrency import gather
from evolve.models.http.capabilities import QUESTION, Capabilities
from evolve.models.http.dispatch import Dispatcher
from evolve.models.http.refusals import noise_picture
from evolve.models.http.request import ThoughtFormat
from evolve.models.http.routing import CHECKED, Replica
from evolve.models.http.shortcuts import InSlot
from evolve.models.http.token_route import TokenRoute
from evolve.models.http.tokens import TokenCache
from evolve.models.tickets import take_ticket
from evolve.models.types import Call, Message, Reply


class ContinuationScorer:
    """Scores on the route for tokens if the server has it, and otherwise on the route for chat."""

    def __init__(self, server: Capabilities, dispatcher: Dispatcher, tokens: TokenCache) -> None:
        self._server, self._dispatcher = server, dispatcher
        self._route = partial(TokenRoute, dispatcher.shortcuts, tokens)
        self._has_route: bool | None = None
        self._probing = asyncio.Lock()
        self._scored: LRUCache[str, Reply] = LRUCache(1 << 16)
        self._scoring: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def score(self, call: Call, thought_format: ThoughtFormat) -> Reply:
        """Score each continuation once. Calls with the same options in another order need the same scores."""
        dialect = replace(self._server.dialect, thought_format=thought_format)
        route = self._route(call, dialect) if await self.finds_route() else None

        async def one(text: str, shortcut: InSlot | None) -> Reply:
            key = (single := replace(call, continuations=(text,))).key(dialect.model)
            ask = partial(self._dispatcher.chat, single, shortcut, thought_format=thought_format)
            if CHECKED.get():
                # A check of the model needs a new reply.
                return await ask()
            async with self._scoring.setdefault(key, asyncio.Lock()):
                if key not in self._scored:
                    self._scored[key] = await ask()
                return self._scored[key]

        texts = call.continuations
        # All are tokenised first, so that their requests follow each other.
        shortcuts = await gather(map(route.shortcut, texts)) if route else [None] * len(texts)
        reply = _combine(await gather(map(one, texts, shortcuts)), shared=route is not None)
        if reply.logprobs is None:
            self._dispatcher.warn(
                "the text of an option was not found at the end of the prompt that the server scored, "
                "so such calls have no probabilities"
            )
        return reply

    async def finds_route(self) -> bool:
        """Whether the server has the route for tokens. It is probed once."""
        async with self._probing:
            if self._has_route is None:
                self._has_route = self._server.listing.owner == "vllm" and await self._probe()
        return self._has_route

    async def _probe(self) -> bool:
        call = Call((Message("user", (noise_picture(), QUESTION)),))
        if (shortcut := await self._route(call, self._server.dialect).shortcut("the colour green")) is None:
            return False

        async def attempt(replica: Replica) -> bool:
            return await shortcut(replica) is not None

        return await self._dispatcher.retry(attempt, take_ticket(), frozenset())


def _combine(replies: Sequence[Reply], *, shared: bool) -> Reply:
    """Join the replies for single continuations. It has probabilities only if all of them have.

    A `shared` prompt is counted once. The cached tokens are then negative if more than that were computed.
    """
    complete = all(reply.logprobs for reply in replies)
    lengths = tuple(length for reply in replies for length in reply.lengths) if complete else ()
    sent = sum(reply.prompt_tokens for reply in replies)
    counted = (
        min(reply.prompt_tokens - sum(reply.lengths) for reply in replies) + sum(lengths) if shared else sent
    )
    cached = [reply.cached_tokens for reply in replies if reply.cached_tokens is not None]
    return Reply(
        text="",
        logprobs=tuple(value for reply in replies for value in reply.logprobs or ()) if complete else None,
        prompt_tokens=counted,
        completion_tokens=sum(reply.completion_tokens for reply in replies),
        cached_tokens=sum(cached) - (sent - counted) if cached else None,
        lengths=lengths,
        repeated_tokens=sent - counted,
    )
