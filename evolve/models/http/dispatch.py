"""Sending requests to a model's replicas, and retrying them until they are answered."""

import asyncio
import logging
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, TypeVar

from cachetools import LRUCache

from evolve.errors import ContextOverflow, EvolveError, InputError, Refusal, RunError
from evolve.models.http.capabilities import probe_call
from evolve.models.http.credentials import printable
from evolve.models.http.endpoint import (
    Busy,
    Endpoint,
    ReplyTooLarge,
    RequestRejected,
    TimedOut,
    TransientError,
)
from evolve.models.http.health import HealthMonitor, Link
from evolve.models.http.image_cache import MOST_IMAGES
from evolve.models.http.logprobs import MissingLogprobs, NoLetter, RawLogits
from evolve.models.http.plain_call import SHORT_REPLY, TOO_FEW_TOKENS
from evolve.models.http.primers import Primers
from evolve.models.http.refusals import RefusalCheck
from evolve.models.http.request import Dialect, RequestEncoder
from evolve.models.http.response import EmptyReply, read_reply
from evolve.models.http.routing import CHECKED, Replica
from evolve.models.http.shortcuts import InSlot, Shortcuts
from evolve.models.http.tokens import read_tokens, tokenize_body
from evolve.models.settings import ModelSettings
from evolve.models.tickets import take_ticket
from evolve.models.types import Call, Reply

log = logging.getLogger(__name__)
T = TypeVar("T")

# After this many responses without their probabilities, a call for letters is asked for text.
_MOST_MISSING = 12
# A model is believed to have said nothing after this many rounds, each of as many empty replies followed by
# an answer to another call. If 30% of a server's replies are lost, that happens to one call in two million.
_SILENT_ROUNDS, _SILENT_REPLIES = 3, 4
# Tokenising takes the server no time and calls are waiting for it, so it goes ahead of every ticket.
_FIRST_IN_LINE = -1
_OVERFLOW = re.compile(
    r"context (?:length|size|window)|max_model_len|maximum model length|prompt is too long"
)
_TOO_MANY_TOKENS = re.compile(
    r"max_?\w{0,12}tokens.{0,80}(?:too large|at most|less than|<=|maximum|exceed|range|should be \[)"
)
# The start of the error for a server's cap on replies. A call log keeps only an overflow's text.
REPLY_CAPPED = "the server allows no reply as long as"


class Dispatcher:
    """Sends each request to a replica that has room, and retries it for as long as `patience` allows."""

    def __init__(self, settings: ModelSettings, monitor: HealthMonitor) -> None:
        self._settings = settings
        self._monitor = monitor
        self._encoder = RequestEncoder()
        self.shortcuts = Shortcuts(monitor, self._encoder)
        self._primers = Primers(monitor, self.shortcuts)
        self._seen: LRUCache[str, bool] = LRUCache(MOST_IMAGES)
        self._takes_schemas = True
        self._warned: set[str] = set()

    async def chat(self, call: Call, shortcut: InSlot | None = None, /, **overrides: Any) -> Reply:
        """Answer a call by its shortcut, or else with one chat request.

        `overrides` replaces fields of the server's dialect.
        """
        missing, check = 0, RefusalCheck(self._settings.patience)

        async def attempt(replica: Replica) -> Reply | None:
            nonlocal call, missing
            if shortcut and (reply := await shortcut(replica)):
                return reply
            send = partial(self._send, replica, overrides=overrides)
            try:
                return await send(call)
            except NoLetter:
                call = replace(call, letters=0)
            except RequestRejected as rejection:
                try:
                    call = self._amended(replica, call, rejection)
                except Refusal as refusal:
                    await check.rejected(call, refusal, send)
            except MissingLogprobs:
                missing += 1
                if missing < _MOST_MISSING or not call.letters:
                    raise
                self.warn("the server keeps dropping probabilities; those calls are answered in text")
                call = replace(call, letters=0)
            except TransientError as error:
                await check.failed(call, error, send)
            return None

        pictures = frozenset(picture.digest for picture in call.pictures)
        # The route for chat scores a continuation without the cache, so a primer would be wasted.
        uncached = call.continuations and not shortcut
        with nullcontext(attempt) if uncached else self._primers.waiting(call, attempt) as primed:
            # Where the first request's followers wait for it anyway, it needs no head start.
            upload = self._is_first(pictures) and not (shortcut or self._primers.wanted)
            return await self.retry(primed, take_ticket(), pictures, upload)

    async def tokenize(self, text: str | bytes) -> list[int]:
        """Return the token ids of a text, from vLLM's /tokenize."""

        async def attempt(replica: Replica) -> list[int]:
            endpoint = self._monitor.links[replica].endpoint
            body = tokenize_body(self._settings.model, text)
            try:
                tokens = read_tokens(await endpoint.request(f"{endpoint.root}/tokenize", body))
            except RequestRejected as rejection:
                self._stop_if_fatal(endpoint, rejection)
                raise InputError(f"{endpoint.name} refused to tokenise {text!r:.80} ({rejection})") from None
            if tokens is None:
                raise TransientError("a reply that is not a list of tokens")
            return tokens

        return await self.retry(attempt, _FIRST_IN_LINE, frozenset())

    def warn(self, message: str) -> None:
        """Log a warning about this model, once. A check's calls give none, since no result holds them."""
        if message not in self._warned and not CHECKED.get():
            self._warned.add(message)
            log.warning("%s: %s", self._settings.model, message)

    def _is_first(self, pictures: frozenset[str]) -> bool:
        """Whether a call is the first about one of these pictures, for a server that will cache them."""
        server = self._monitor.reference
        if not (server and server.dialect.image_uuids) or all(map(self._seen.get, pictures)):
            return False
        self._seen.update(dict.fromkeys(pictures, True))
        return True

    async def retry(
        self,
        attempt: Callable[[Replica], Awaitable[T | None]],
        ticket: int,
        pictures: frozenset[str],
        upload: bool = False,
    ) -> T:
        """Repeat an attempt until it has a result: at once after None, with a pause after a failure."""
        monitor, failures = self._monitor, 0
        deadline: float | None = None
        avoid: Replica | None = None
        while monitor.stopped is None:
            replica = await monitor.router.acquire(ticket, pictures, avoid, upload=upload)
            try:
                if (result := await attempt(replica)) is not None:
                    return result
            except TransientError as error:
                failures += 1
                avoid = replica if failures > 1 else None
                deadline = deadline or time.monotonic() + self._settings.patience
                await self._back_off(replica, error, failures, deadline)
            finally:
                monitor.router.release(replica)
        raise type(monitor.stopped)(str(monitor.stopped))

    async def _send(self, replica: Replica, call: Call, overrides: Mapping[str, Any]) -> Reply:
        """Return a replica's reply. It is empty only if the model said nothing, time after time."""
        for empties in count(1):
            try:
                return await self._send_once(replica, call, overrides)
            except EmptyReply as empty:
                if empty.silence is None:
                    raise
                silence = empty.silence
            if empties % _SILENT_REPLIES == 0:
                await self._send_once(replica, replace(probe_call(), max_tokens=SHORT_REPLY), {})
            if empties == _SILENT_ROUNDS * _SILENT_REPLIES:
                break
        return silence

    async def _send_once(self, replica: Replica, call: Call, overrides: Mapping[str, Any]) -> Reply:
        link = self._monitor.links[replica]
        server = link.server
        assert server is not None
        dialect = replace(server.dialect, **overrides) if overrides else server.dialect
        if call.letters and dialect.mode == "text":
            self.warn("the server gives no token probabilities, so answers are read from text")
        replica.sending += 1
        # Calls that are pausing before a retry hold slots too, and the limit must leave room for some.
        in_flight, began = min(replica.held, 2 * replica.sending), time.monotonic()
        try:
            response = await self._post(link, server.base, call, dialect)
        finally:
            replica.sending -= 1
        seconds = time.monotonic() - began
        name = response.get("model")
        if name and name not in (server.reply_name, dialect.model):
            raise self._monitor.stop(
                _model_changed(link.endpoint, f"now answers as {printable(name)!r}", dialect.model)
            )
        if (provider := printable(response.get("provider") or "")) and provider != server.provider:
            raise self._monitor.stop(_provider_changed(link.endpoint, server.provider, provider))
        try:
            reply = read_reply(response, call, dialect)
        except RawLogits as error:
            # This is the server's setting, so it holds for every call.
            raise self._monitor.stop(InputError(f"{link.endpoint.name}: {error}")) from None
        self._monitor.answered(replica)
        # Scoring a continuation is slower than other calls of its size: it cannot use the prefix cache.
        kind = (len(set(call.pictures)), reply.completion_tokens.bit_length(), bool(call.continuations))
        replica.limiter.answered(seconds, in_flight, kind)
        return reply

    async def _post(self, link: Link, base: str, call: Call, dialect: Dialect) -> Any:
        """Return the response to a call. The data of the pictures that the server has cached is left out."""
        if not self._takes_schemas:
            call = replace(call, schema=None)
        digests = [picture.digest for picture in call.pictures] if dialect.image_uuids else []
        return await link.images.send(
            digests, lambda cached: link.endpoint.chat(base, self._encoder.body(call, dialect, cached))
        )

    async def _back_off(
        self, replica: Replica, error: TransientError, failures: int, deadline: float
    ) -> None:
        """Pause before a retry. The call keeps its slot, so a failing server is not sent the whole queue."""
        if isinstance(error, Busy | TimedOut):
            replica.limiter.overloaded()
        if not isinstance(error, MissingLogprobs):
            self._monitor.failed(replica, error)
        remaining = deadline - time.monotonic()
        if remaining <= 0:
            raise self._monitor.out_of_patience(self._monitor.links[replica], error) from None
        await asyncio.sleep(min(remaining, error.pause(failures)))

    def _amended(self, replica: Replica, call: Call, rejection: RequestRejected) -> Call:
        """Return the call to send instead of a rejected one, or raise the error for the user."""
        endpoint = self._monitor.links[replica].endpoint
        self._stop_if_fatal(endpoint, rejection)
        if call.schema is not None and re.search(r"response_format|schema|grammar", str(rejection), re.I):
            self.warn(f"the server cannot follow a JSON Schema ({rejection}); asking without one")
            self._takes_schemas = False
            return replace(call, schema=None)
        raise _explain(endpoint, call, rejection) from None

    def _stop_if_fatal(self, endpoint: Endpoint, rejection: RequestRejected) -> None:
        """Fail every call if the key is refused or the model is gone."""
        if rejection.status == 401:
            raise self._monitor.stop(endpoint.key_error(rejection)) from None
        if rejection.status in (404, 405):
            error = _model_changed(endpoint, f"now says {rejection}", self._settings.model)
            raise self._monitor.stop(error) from None


def _model_changed(endpoint: Endpoint, change: str, model: str) -> RunError:
    return RunError(
        f"{endpoint.name} {change}; serve {model!r} there again, then run the same command to resume"
    )


def _provider_changed(endpoint: Endpoint, before: str, now: str) -> InputError:
    return InputError(
        f"{endpoint.name} sent one call to the provider {before!r} and another to {now!r}, which may run the "
        f"model differently. Choose one with `extra_body: {{provider: {{only: [{before}], "
        "require_parameters: true}}`; a study that has begun then needs a new --out folder"
    )


def _explain(endpoint: Endpoint, call: Call, rejection: RequestRejected) -> EvolveError:
    """Return the error for a rejected call, with the likely fix."""
    message = str(rejection).lower()
    # An overflow names no address, since it is stored with the strategy that it made invalid.
    if _OVERFLOW.search(message):
        return ContextOverflow(
            f"a prompt does not fit the model's context ({rejection}); shorten the prompt "
            "or `max_tokens`, use smaller images, or start the server with a larger --max-model-len"
        )
    if "at most" in message and "image" in message:
        fix = f"""start the server with --limit-mm-per-prompt '{{"image": {len(call.pictures)}}}' or more"""
        # A strategy's examples and crops add images, so there the strategy is at fault. Jobs that ask for
        # text skip an item that overflows, and would silently lose items to a server's setting.
        if call.letters or call.words or call.continuations or call.think:
            return ContextOverflow(f"a prompt has more images than the server allows ({rejection}); {fix}")
    elif isinstance(rejection, ReplyTooLarge):
        fix = "check that it honours `max_tokens`, or ask for fewer tokens"
    elif TOO_FEW_TOKENS.search(message):
        fix = "the model reasons before it answers, so raise its `answer_tokens`"
    elif _TOO_MANY_TOKENS.search(message):
        fix = "ask for fewer tokens"
        # As with images, only a strategy's calls count as overflows.
        if call.letters or call.words or call.continuations or call.think:
            return ContextOverflow(f"{REPLY_CAPPED} {call.max_tokens} tokens ({rejection}); {fix}")
    elif re.search(r"\bnan\b|out of range float", message):
        fix = "its probabilities are NaN; a model that overflows needs --dtype bfloat16"
    elif rejection.status == 413:
        return _refusal(rejection, "use smaller images, or raise the limit on a request's size")
    elif "system" in message and call.messages[0].role == "system" and call.pictures:
        fix = 'if the model takes no system message, write `system: ""` in the strategy'
    elif "multimodal" in message:
        fix = "serve a model that takes images"
    elif "image" in message:
        return _refusal(rejection, "check the item's images with `evolve check`")
    else:
        return _refusal(rejection, "change the strategy or the server's settings so that it accepts the call")
    return InputError(f"{endpoint.name} refused a call ({rejection}); {fix}")


def _refusal(rejection: RequestRejected, fix: str) -> Refusal:
    """Return the error for a rejection that may be due to the call's item."""
    return Refusal(f"the server refused a call ({rejection}); {fix}")
