"""A server on loopback that speaks vLLM's protocol for a simulated model, with faults on demand."""

import asyncio
import heapq
import random
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from hashlib import sha256
from threading import Thread
from typing import Any, Self

import orjson
from aiohttp import web
from cachetools import LRUCache

from evolve.data.images.picture import Picture
from evolve.errors import EvolveError, InputError
from evolve.models.http.capabilities import QUESTION, SIMULATOR_OWNER
from evolve.models.identity import FINGERPRINT_OPENING
from evolve.models.settings import SIMULATED
from evolve.models.simulated import wire
from evolve.models.types import Call, Reply

FAULTS = ("500", "429", "503", "drop", "garbage", "truncated", "hang", "error-in-200", "empty", "nan")
_KINDS = {400: "BadRequestError", 404: "NotFoundError", 500: "InternalServerError"}
_CHAT = "/v1/chat/completions"
# For each capability of the server, the request fields that it ignores when that is switched off.
_FIELDS = {
    "token_ids": ("logprob_token_ids", "return_tokens_as_token_ids"),
    "logprobs": ("logprobs", "prompt_logprobs"),
    "prompt_logprobs": ("prompt_logprobs",),
    "prefill": ("continue_final_message",),
}


@dataclass
class ServerStats:
    """Counts of chat requests, leaving out a client's probes and checks. Times are `time.monotonic()`."""

    requests: int = 0
    answered: int = 0
    # Requests that had been answered before, or was being answered.
    duplicates: int = 0
    # Injected faults, on any route.
    faults: int = 0
    # Images that came with their data, and requests that left out an image that is not cached.
    uploads: int = 0
    image_misses: int = 0
    # The sum of the simulated latencies. The time that this process spends computing is not counted.
    busy_seconds: float = 0.0
    first: float | None = None
    last: float | None = None
    in_flight: int = 0
    peak_in_flight: int = 0

    def utilisation(self, slots: int) -> float:
        """Return the share of the slots in use from the first request to the last reply."""
        if self.first is None or self.last is None or self.last <= self.first:
            return 0.0
        return self.busy_seconds / (slots * (self.last - self.first))


@dataclass(eq=False)
class SimServer:
    """An HTTP server that hands each request to `answer` as a Call.

    Use it as `async with SimServer(answer) as server`, or `with SimServer(answer).in_thread() as server`.

    Every field but `port`, `slots` and `image_cache` may be changed while it runs.
    """

    answer: Callable[[Call], Reply]
    model: str = SIMULATED
    # 0 takes a free port. Leaving the context and entering it again restarts on the same port.
    port: int = 0
    # Calls answered at once. The others queue without bound.
    slots: int = 64
    latency: float = 0.0
    max_context: int = 32768
    max_images: int = 64
    key: str | None = None
    # Capabilities. As in vLLM, the fields of a missing one are ignored with HTTP 200.
    token_ids: bool = True
    logprobs: bool = True
    prefill: bool = True
    prompt_logprobs: bool = True
    # How many images are cached by their uuid, until a restart. With 0, uuids are ignored.
    image_cache: int = 4096
    # The texts of the items' options, by which a continuation is told from the prefix before it.
    options: Collection[str] = frozenset()
    # The share of requests that meet one of `faults`: decided by the seed, the body and the attempt.
    # Replicas with one seed fail on the same calls, so give each its own.
    error_rate: float = 0.0
    faults: tuple[str, ...] = ("500",)
    seed: int = 0
    # While true, every connection is dropped.
    outage: bool = False
    # The HTTP status with which to refuse a call, as a content filter does, or None to answer it.
    refuse: Callable[[Call], int | None] | None = None
    # Another model behind the same name: replies and the listing's `root` give this instead.
    swapped: str | None = None
    # Decides the replies to the questions by which a client knows a model, as weights would.
    weights: int = 0
    # The same, for those that hold a picture only.
    vision_weights: int = 0

    def __post_init__(self) -> None:
        if unknown := set(self.faults) - set(FAULTS):
            raise InputError(f"There is no fault {min(unknown)!r}. Choose from {', '.join(FAULTS)}.")
        self.stats = ServerStats()
        self._attempts: Counter[bytes] = Counter()
        self._accepted: set[bytes] = set()

    @property
    def url(self) -> str:
        """The address of the API."""
        return f"http://127.0.0.1:{self.port}/v1"

    async def __aenter__(self) -> Self:
        # When each slot is next free. Like a GPU, a slot starts on the next queued call at once,
        # however busy the process that handles HTTP may be.
        self._free = [0.0] * self.slots
        self._images = LRUCache[str, Picture](self.image_cache) if self.image_cache else None
        app = web.Application(client_max_size=1 << 28, middlewares=[self._middleware])
        app.router.add_post(_CHAT, self._chat)
        app.router.add_post("/tokenize", self._tokenize)
        app.router.add_get("/{path:v1/models|health|version|stats}", self._info)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, backlog=2048).start()
        self.port = self._runner.addresses[0][1]
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()

    @contextmanager
    def in_thread(self) -> Iterator[Self]:
        """Serve from a background thread for the duration of a `with` block."""
        loop = asyncio.new_event_loop()
        thread = Thread(target=loop.run_forever, daemon=True)
        thread.start()
        try:
            asyncio.run_coroutine_threadsafe(self.__aenter__(), loop).result()
            try:
                yield self
            finally:
                asyncio.run_coroutine_threadsafe(self.__aexit__(), loop).result()
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()

    @web.middleware
    async def _middleware(
        self, request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        """Count the request, inject any fault, check the key, and turn a bad request into a 400."""
        if request.path == "/stats":
            return await handler(request)
        body = await request.read()
        if request.path == _CHAT and not (_is_probe(body) or _is_check(request)):
            self.stats.requests += 1
        if fault := "drop" if self.outage else self._draw_fault(request.path, body):
            self.stats.faults += 1
            return await _fail(request, fault)
        guarded = self.key and request.path.startswith("/v1")
        if guarded and request.headers.get("Authorization") != f"Bearer {self.key}":
            return _json({"error": "Unauthorized"}, 401)
        try:
            return await handler(request)
        except (ValueError, LookupError, TypeError, AttributeError, EvolveError) as error:
            return _error(400, str(error))

    def _draw_fault(self, path: str, body: bytes) -> str | None:
        """Return the fault to inject into this attempt at a request, if any."""
        if not self.error_rate:
            return None
        name = sha256(path.encode() + body).digest()[:12]
        self._attempts[name] += 1
        draw = random.Random(f"{self.seed} {name.hex()} {self._attempts[name]}")
        return draw.choice(self.faults) if draw.random() < self.error_rate else None

    async def _info(self, request: web.Request) -> web.Response:
        if request.path == "/stats":
            use = self.stats.utilisation(self.slots)
            return _json(asdict(self.stats) | {"slots": self.slots, "utilisation": use, "simulated": True})
        if request.path == "/v1/models":
            entry = {"id": self.model, "object": "model", "owned_by": SIMULATOR_OWNER}
            details = {"root": self.swapped or self.model, "max_model_len": self.max_context}
            return _json({"object": "list", "data": [entry | details]})
        return _json({"version": "simulated"}) if request.path == "/version" else web.Response()

    async def _tokenize(self, request: web.Request) -> web.Response:
        tokens = wire.tokenize(orjson.loads(await request.read())["prompt"])
        return _json({"count": len(tokens), "max_model_len": self.max_context, "tokens": tokens})

    async def _chat(self, request: web.Request) -> web.Response:
        body = await request.read()
        ignored = {name for switch, names in _FIELDS.items() if not getattr(self, switch) for name in names}
        fields = {name: value for name, value in orjson.loads(body).items() if name not in ignored}
        if fields["model"] != self.model:
            return _error(404, f"The model `{fields['model']}` does not exist. Valid aliases: {self.model}.")
        parts, probe = wire.image_parts(fields), _is_probe(body)
        try:
            call = wire.read_call(fields, wire.read_pictures(parts, self._images), self.options)
        except wire.ImageCacheMiss:
            self.stats.image_misses += not (probe or _is_check(request))
            raise
        self._check(call, fields.get("top_logprobs", 0))
        if self.refuse and (status := self.refuse(call)):
            return _error(status, "The request was blocked.")
        if probe:
            reply = _probe_reply(call)
        elif question := _fingerprint_question(call):
            weights = (self.weights, self.vision_weights) if call.pictures else self.weights
            reply = _probe_reply(call, random.Random(f"{weights} {question:.80}").randrange(4))
        elif _is_check(request):
            counting = call.max_tokens == 1 and not (call.letters or call.words or call.continuations)
            reply = _probe_reply(call) if counting else self.answer(call)
        else:
            self.stats.uploads += sum(part["image_url"] is not None for part in parts)
            # A request is the same one with and without its images' data.
            for part, picture in zip(parts, call.pictures, strict=True):
                part["image_url"] = picture.digest
            reply = await self._serve(call, sha256(orjson.dumps(fields)).digest()[:12])
        return _json(wire.completion(self.swapped or self.model, fields, call, reply))

    def _check(self, call: Call, top: int) -> None:
        if top > 20:
            raise ValueError(f"Requested sample logprobs of {top}, which is greater than max allowed: 20")
        if len(call.pictures) > self.max_images:
            raise ValueError(f"At most {self.max_images} image(s) may be provided in one prompt.")
        if (length := wire.prompt_tokens(call) + call.max_tokens) > self.max_context:
            raise ValueError(
                f"Input length ({length}) exceeds model's maximum context length ({self.max_context})."
            )

    async def _serve(self, call: Call, name: bytes) -> Reply:
        stats = self.stats
        stats.duplicates += name in self._accepted
        self._accepted.add(name)
        stats.first = stats.first or time.monotonic()
        stats.in_flight += 1
        stats.peak_in_flight = max(stats.peak_in_flight, stats.in_flight)
        try:
            now, latency = time.monotonic(), self.latency
            heapq.heapreplace(self._free, end := max(now, self._free[0]) + latency)
            await asyncio.sleep(end - now)
            reply = self.answer(call)
        except asyncio.CancelledError:
            # The client left without its answer, so asking again is no duplicate.
            self._accepted.discard(name)
            raise
        finally:
            stats.in_flight -= 1
        stats.answered += 1
        stats.busy_seconds += latency
        stats.last = time.monotonic()
        return reply


def _is_probe(body: bytes) -> bool:
    return orjson.dumps(QUESTION) in body[:1000]


def _fingerprint_question(call: Call) -> str:
    texts = (part for part in call.messages[0].parts if isinstance(part, str))
    return next((text for text in texts if text.startswith(FINGERPRINT_OPENING)), "")


def _is_check(request: web.Request) -> bool:
    return request.headers.get("Cache-Control") == "no-cache"


def _probe_reply(call: Call, choice: int = 1) -> Reply:
    """Answer a client's probe, which `answer` is never asked about."""
    count = call.letters or len(call.words or call.continuations)
    return Reply(
        f" {'ABCD'[choice]}",
        tuple(-0.01 if i == choice else -9.0 for i in range(count)) or None,
        completion_tokens=1,
    )


async def _fail(request: web.Request, fault: str) -> web.StreamResponse:
    if fault.isdigit():
        return _error(int(fault), "Internal server error" if fault == "500" else "The engine is busy.")
    if fault == "garbage":
        return web.Response(text="<html>Bad gateway</html>", content_type="text/html")
    if fault in ("empty", "nan") and request.path == _CHAT:
        # A text call is not affected by probabilities, so it gets no text either.
        token = {"token": "A", "logprob": None}
        logprobs = {"content": [token | {"top_logprobs": [token]}]} if fault == "nan" else None
        choice = {"message": {"content": ""}, "logprobs": logprobs, "finish_reason": "stop"}
        return _json({"choices": [choice], "usage": {"completion_tokens": 1}})
    if fault in ("error-in-200", "empty", "nan"):
        return _json({"error": {"message": "The upstream server failed."}})
    if fault == "hang":
        await asyncio.Event().wait()
    if request.transport is not None:
        if fault == "truncated":
            request.transport.write(b'HTTP/1.1 200 OK\r\nContent-Length: 400\r\n\r\n{"choices": [{"mess')
        request.transport.close()
    return web.Response()


def _error(status: int, message: str) -> web.Response:
    kind = _KINDS.get(status, "Service Unavailable")
    return _json({"error": {"message": message, "type": kind, "param": None, "code": status}}, status)


def _json(content: Any, status: int = 200) -> web.Response:
    return web.Response(body=orjson.dumps(content), status=status, content_type="application/json")
