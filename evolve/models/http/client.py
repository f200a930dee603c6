"""The backend for vLLM and other OpenAI-compatible servers."""

import asyncio
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial

import aiohttp

from evolve.errors import ContextOverflow, InputError
from evolve.models.http.arrival import ArrivalCheck
from evolve.models.http.capabilities import QUESTION, Capabilities
from evolve.models.http.continuations import ContinuationScorer
from evolve.models.http.dispatch import REPLY_CAPPED, Dispatcher
from evolve.models.http.features import OptionalSupport, probe_optional
from evolve.models.http.health import HealthMonitor
from evolve.models.http.reasoning import ROOM_TO_REASON, probe_reasoning
from evolve.models.http.refusals import noise_picture
from evolve.models.http.request import ReasoningMode, ThoughtFormat
from evolve.models.http.routing import CHECKED, Replica
from evolve.models.http.tokens import TokenCache, first_tokens, single_tokens
from evolve.models.parsing.answers import read_answer
from evolve.models.parsing.choice import is_follow_up
from evolve.models.settings import ModelSettings
from evolve.models.templates import IMAGES_MOVED, has_captions, image_order
from evolve.models.types import Ask, Call, Feature, Message, Reply

# vLLM closes idle connections after 5 s, and a request sent as it does so is lost.
_KEEP_ALIVE = 3.0


class HttpModel:
    """A model behind one or more OpenAI-compatible servers. It implements `Model` and `Server`."""

    # Set by `start`.
    _monitor: HealthMonitor
    _dispatcher: Dispatcher
    _tokens: TokenCache
    _scorer: ContinuationScorer
    _arrival: ArrivalCheck

    def __init__(self, settings: ModelSettings) -> None:
        self.simulated = False
        self.replica_count = len(set(settings.url))
        self._settings = settings
        self._resources = AsyncExitStack()
        self._support: OptionalSupport | None = None
        self._reasoning: ReasoningMode | None = None
        self._probing = asyncio.Lock()

    async def start(self) -> None:
        if not self._settings.url:
            raise InputError(f"no server is given for the model {self._settings.model!r}; set `url`")
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEP_ALIVE)
        session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
        self._resources.push_async_callback(session.close)
        self._monitor = HealthMonitor(self._settings, session)
        self._resources.push_async_callback(self._monitor.close)
        self._dispatcher = Dispatcher(self._settings, self._monitor)
        self._arrival = ArrivalCheck(self._monitor)
        self._tokens = TokenCache(self._dispatcher.tokenize)
        self._resources.push_async_callback(self._tokens.close)
        await self._monitor.start()
        self._scorer = ContinuationScorer(self._server, self._dispatcher, self._tokens)
        self.simulated = self._server.simulated
        if self._server.lacks_thought:
            self._dispatcher.warn(
                "the chat template opens a new reply with an empty thought, and a reply that begins with a "
                "prefix cannot be given one, so the model may be less accurate with a prefix than without"
            )

    async def features(self) -> frozenset[Feature]:
        features = (await self._optional_support()).features
        if "continuations" in features:
            # Later, the probe would wait behind the queue, and the calls that need it would lose their turn.
            await self._scorer.finds_route()
        return features | {"thought"}

    async def takes_pictures(self) -> bool:
        # Some servers of text models answer a picture with 404 or 500, which would stop any call but a probe.
        call = Call((Message("user", (QUESTION, noise_picture())),), max_tokens=1)
        return await self._monitor.live_probe().try_call(call, self._server.dialect) is not None

    async def close(self) -> None:
        await self._resources.aclose()

    def describe(self) -> dict[str, str]:
        server = self._server
        details = {
            "backend": "http",
            "server": server.listing.owner,
            "server_version": server.version,
            "provider": server.provider,
            "context": server.listing.context,
            "replicas": str(len(self._monitor.links)),
            "probabilities": server.dialect.mode,
            "prefill": "yes" if server.dialect.prefill else "no",
            "image uuids": "yes" if server.dialect.image_uuids else "",
            "image order": image_order(server.moves_images),
            "reasoning effort": server.dialect.extras.get("reasoning_effort", ""),
            "empty thought": "added" if server.dialect.empty_thought else "missing" * server.lacks_thought,
        }
        return {name: value for name, value in details.items() if value}

    @property
    def outages(self) -> int:
        return self._monitor.outages

    def replicas(self) -> Mapping[str, Ask]:
        links = self._monitor.links
        working = [replica for replica in links if replica.up] or links
        return {links[replica].endpoint.name: partial(self._check, replica) for replica in working}

    async def _check(self, replica: Replica, call: Call) -> Reply:
        token = CHECKED.set(replica)
        try:
            return await self._answer(call)
        finally:
            CHECKED.reset(token)

    async def complete(self, call: Call) -> Reply:
        await self._arrival.require(call)
        reply = await self._answer(call)
        await self._arrival.require(call, reply.prompt_tokens // (len(call.continuations) or 1))
        return self._dispatcher.shortcuts.counted(reply)

    async def _answer(self, call: Call) -> Reply:
        if self._server.moves_images and has_captions(call):
            self._dispatcher.warn(IMAGES_MOVED)
        if not (call.words or call.continuations or call.thought):
            return await self._letters_or_text(call)
        support = await self._optional_support()
        if call.words or call.continuations:
            self._require_support(call, support)
        if call.continuations:
            return await self._continuations(call, support)
        if call.words:
            return await self._words(call, support.thought_format)
        return await self._letters_or_text(call, thought_format=support.thought_format)

    @property
    def _server(self) -> Capabilities:
        assert self._monitor.reference is not None, "start the model first"
        return self._monitor.reference

    async def _optional_support(self) -> OptionalSupport:
        if self._support is None:
            async with self._probing:
                if self._support is None:
                    self._support = await probe_optional(self._monitor.live_probe(), self._server.dialect)
        return self._support

    async def _reasoning_switch(self) -> ReasoningMode:
        if self._reasoning is None:
            async with self._probing:
                self._reasoning = self._reasoning or await probe_reasoning(
                    self._monitor.live_probe(), self._server
                )
        return self._reasoning

    def _require_support(self, call: Call, support: OptionalSupport) -> None:
        if not self._server.dialect.prefill:
            lack = "continue an assistant's turn (`continue_final_message`)"
        elif call.continuations and "continuations" not in support.features:
            lack = "score the tokens of a prompt (`prompt_logprobs`)"
        elif call.words and "words" not in support.features:
            lack = "give the probabilities of tokens (`logprobs`)"
        else:
            return
        need = "the text of an option" if call.continuations else "a word such as Yes or No"
        raise InputError(
            f"Scoring {need} needs a server that can {lack}, and the server of {self._settings.model!r} "
            "cannot. Serve the model with vLLM, run it in this process, or use a strategy that does not need "
            "this."
        )

    async def _letters_or_text(self, call: Call, **overrides: ThoughtFormat | ReasoningMode) -> Reply:
        if call.think:
            overrides["reasoning"] = await self._reasoning_switch()
        if not call.letters:
            return await self._dispatcher.chat(call, **overrides)
        if (room := self._settings.answer_tokens) > call.max_tokens:
            call = replace(call, max_tokens=room)
        reply = await self._dispatcher.chat(call, **overrides)
        if reply.truncated and read_answer(reply.text, [""] * call.letters, truncated=True) is None:
            # No call comes after a follow-up, so our own limit would make the item count as wrong.
            room = ROOM_TO_REASON * is_follow_up(call)
            while room > call.max_tokens:
                try:
                    return await self._dispatcher.chat(replace(call, max_tokens=room), **overrides)
                except ContextOverflow as error:
                    room = room // 2 if REPLY_CAPPED in str(error) else 0
            self._dispatcher.warn(
                f"a reply was cut off at {call.max_tokens} tokens, before any letter. If the model reasons "
                f"first, raise the answerer's `answer_tokens` (`--model-settings '{{answer_tokens: "
                f"{max(1024, 2 * call.max_tokens)}}}'`); a study then needs a new --out folder"
            )
        return reply

    async def _words(self, call: Call, thought_format: ThoughtFormat) -> Reply:
        if not all(word.strip() for word in call.words):
            raise InputError(f"An empty word has no probability, and these were asked for: {call.words}.")
        word_ids: list[tuple[int, ...]] = []
        if self._server.dialect.mode == "token ids":
            word_ids = [await first_tokens(self._tokens.tokenize, word) for word in call.words]
        return await self._dispatcher.chat(call, thought_format=thought_format, word_ids=tuple(word_ids))

    async def _continuations(self, call: Call, support: OptionalSupport) -> Reply:
        """Score all continuations in one request if each is one token, and otherwise in one request each."""
        texts, thought_format = call.continuations, support.thought_format
        by_ids = self._server.dialect.mode == "token ids" and "words" in support.features
        if by_ids and (tokens := await single_tokens(self._tokens.tokenize, call.prefix, texts)):
            as_words = replace(call, words=texts, continuations=())
            word_ids = tuple((token,) for token in tokens)
            reply = await self._dispatcher.chat(as_words, thought_format=thought_format, word_ids=word_ids)
            return replace(reply, text="", lengths=(1,) * len(texts) if reply.logprobs else ())
        return await self._scorer.score(call, thought_format)
