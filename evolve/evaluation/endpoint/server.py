"""`serve_endpoint`: the HTTP server that answers chat completions with a strategy."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from hmac import compare_digest
from ipaddress import ip_address
from pathlib import Path

import orjson
from aiohttp import web
from aiohttp.typedefs import Handler

from evolve.concurrency import run_blocking
from evolve.data.source import DataSource
from evolve.errors import ContextOverflow, InputError, RunError
from evolve.evaluation.answering import Answerer, answering, load_answering
from evolve.evaluation.endpoint.chat import TooLarge, read_request
from evolve.evaluation.task import Given
from evolve.messages import abbreviate, simulated_prefix
from evolve.models.settings import ModelSettings
from evolve.rules.base import Block
from evolve.rules.registry import RulePaths

log = logging.getLogger(__name__)

KEY_VARIABLE = "EVOLVE_ENDPOINT_KEY"
MAX_REQUEST_BYTES = 64 * 2**20
# Further requests wait with their bodies unread, which bounds the memory that a burst of them takes.
_OPEN_REQUESTS = 256


@dataclass
class EndpointUse:
    """An endpoint's address, and how many requests it has answered, left unanswered, refused or failed."""

    url: str = ""
    answered: int = 0
    unanswered: int = 0
    refused: int = 0
    failed: int = 0
    simulated: bool = False

    def __str__(self) -> str:
        return (
            f"{simulated_prefix(self.simulated)}Answered {self.answered:,}; {self.unanswered:,} unanswered, "
            f"{self.refused:,} refused, {self.failed:,} failed."
        )


def serve_endpoint(
    strategy: str | Path | Block,
    model: str | Given | ModelSettings,
    *,
    port: int,
    host: str = "127.0.0.1",
    key: str | None = None,
    models: Mapping[str, str | Given | ModelSettings] | None = None,
    images: Given | None = None,
    rules: RulePaths = (),
    data: DataSource | str | Path | None = None,
    ready: Callable[[str], object] | None = None,
) -> EndpointUse:
    """Serve a strategy as an OpenAI-compatible model until it is interrupted.

    Clients must send `key`, which defaults to $EVOLVE_ENDPOINT_KEY. Without one, `host` must be a loopback
    address. `ready` is called with the URL, which names the port if `port` is 0. The other arguments are
    those of `Predictor`.
    """
    key = (key or os.environ.get(KEY_VARIABLE, "")).strip()
    if not (key or _is_loopback(host)):
        raise InputError(
            f"Other machines can reach {host!r}, so clients must send a key. Set {KEY_VARIABLE} to a long "
            "random text, or leave --host out."
        )
    if not 0 <= port <= 65535:
        raise InputError(f"There is no port {port}. Give one from 1 to 65535, or 0 for any that is free.")
    task, loader = load_answering(strategy, model, models, images, rules, data)
    name, use = task.block.rule if isinstance(strategy, Block) else Path(strategy).stem, EndpointUse()
    if task.block.metadata:
        log.warning(
            "The strategy shows each question's %s, so a request without that in its `metadata` is refused.",
            abbreviate(task.block.metadata),
        )

    async def serve() -> None:
        async with answering(task, loader) as answerer, ChatServer(answerer, name, key, use).at(host, port):
            log.info("%sServing %s at %s. Ctrl-C stops it.", simulated_prefix(use.simulated), name, use.url)
            if ready:
                ready(use.url)
            await asyncio.Event().wait()

    try:
        run_blocking(serve())
    except KeyboardInterrupt:
        if not use.url:
            raise
    return use


class ChatServer:
    """Answers HTTP requests with `answerer`, as the model `name`, and counts them in `use`."""

    def __init__(self, answerer: Answerer, name: str, key: str, use: EndpointUse) -> None:
        self._answerer, self._name, self._key, self._use = answerer, name, key, use
        self._slots = asyncio.Semaphore(_OPEN_REQUESTS)
        use.simulated = answerer.models.simulated

    @asynccontextmanager
    async def at(self, host: str, port: int) -> AsyncIterator[None]:
        """Listen at an address for as long as the block lasts."""
        app = web.Application(client_max_size=MAX_REQUEST_BYTES, middlewares=[self._guarded])
        app.add_routes([web.post("/v1/chat/completions", self._chat), web.get("/v1/models", self._models)])
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=1)
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, host, port, backlog=1024).start()
            except OSError as error:
                raise InputError(
                    f"Cannot listen at {host}, port {port}: {error.strerror}. Give another --port or --host."
                ) from None
            self._use.url = f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}/v1"
            yield
        finally:
            await runner.cleanup()

    @web.middleware
    async def _guarded(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Check who asks, and turn each error into OpenAI's form."""
        sent = request.headers.get("Authorization", "").partition(" ")[2].strip()
        if self._key and not compare_digest(*(text.encode(errors="replace") for text in (sent, self._key))):
            return self._error(
                401, "Send the endpoint's key as `Authorization: Bearer KEY`.", "invalid_api_key"
            )
        # Otherwise a web page could reach it, under a name of its own that leads to this machine.
        if not (self._key or _is_loopback(_host_name(request.host))):
            return self._error(
                403, f"Use localhost or 127.0.0.1, or give the endpoint a key in {KEY_VARIABLE}."
            )
        try:
            return await handler(request)
        except web.HTTPRequestEntityTooLarge:
            limit = MAX_REQUEST_BYTES // 2**20
            return self._error(413, f"The request is over the limit of {limit} MiB. Send smaller images.")
        except web.HTTPClientError as error:
            return self._error(error.status, "This serves POST /v1/chat/completions and GET /v1/models.")
        except ContextOverflow as error:
            return self._error(400, str(error), "context_length_exceeded")
        except InputError as error:
            return self._error(413 if isinstance(error, TooLarge) else 400, str(error))
        except RunError as error:
            return self._error(502, str(error))
        except Exception as error:  # noqa: BLE001 (a mistake in a user's own rule, which fails one request)
            return self._error(500, f"The strategy raised {error!r:.300}.")

    async def _models(self, request: web.Request) -> web.Response:
        entry = {"id": self._name, "object": "model", "created": 0, "owned_by": "vqa-evolve"}
        return web.json_response({"object": "list", "data": [entry]})

    async def _chat(self, request: web.Request) -> web.Response:
        if (size := request.content_length or 0) > MAX_REQUEST_BYTES:
            raise web.HTTPRequestEntityTooLarge(MAX_REQUEST_BYTES, size)
        # A browser sends other types to any address without asking.
        if request.content_type != "application/json":
            return self._error(415, "Send the request with `Content-Type: application/json`.")
        async with self._slots:
            chat = read_request(await request.read())
            asked = chat.asked
            answer = await self._answerer(asked.question, asked.options, chat.images, chat.body.metadata)
        self._use.answered += answer.prediction is not None
        self._use.unanswered += answer.prediction is None
        # The whole answer is known before a stream begins, so a failure still has its HTTP status.
        kind = "text/event-stream" if chat.body.stream else "application/json"
        return web.Response(body=chat.response(answer, self._name), content_type=kind)

    def _error(self, status: int, message: str, code: str | None = None) -> web.Response:
        self._use.refused += status < 500
        self._use.failed += status >= 500
        # Evaluation tools hide a failed request's message, and may score a guess in its place.
        log.warning("HTTP %d: %s", status, message)
        kind = "invalid_request_error" if status < 500 else "server_error"
        body = orjson.dumps({"error": {"message": message, "type": kind, "param": None, "code": code}})
        return web.Response(status=status, body=body, content_type="application/json")


def _host_name(header: str) -> str:
    return header[1:].partition("]")[0] if header.startswith("[") else header.partition(":")[0]


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host.lower() == "localhost"
