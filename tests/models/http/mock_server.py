"""A server on loopback whose routes are functions of a request's JSON, for what the simulator never does."""

import asyncio
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import TestServer

from evolve.models.http.client import HttpModel
from evolve.models.settings import ModelSettings
from evolve.models.types import Call, Message

ITEM = "Which one is it?"
CHAT = "/v1/chat/completions"


def question(*parts, **fields):
    return Call((Message("user", parts or (ITEM,)),), **fields)


def completion(text="B", top=None, finish="stop", **usage):
    """Returns a response. `top` maps the alternatives to the first token to their log-probabilities."""
    choice = {"message": {"content": text}, "finish_reason": finish}
    if top:
        listed = [{"token": token, "logprob": value} for token, value in top.items()]
        choice["logprobs"] = {"content": [listed[0] | {"top_logprobs": listed}]}
    return {"model": "m", "choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 1} | usage}


def healthy(body):
    return completion("B", {"B": -0.1, "A": -3.0} if body.get("logprobs") else None)


def for_item(respond):
    """Returns a chat route that is healthy except for calls about ITEM."""
    return lambda body: respond(body) if ITEM in str(body["messages"]) else healthy(body)


@asynccontextmanager
async def serving(routes, owner="", **options):
    """Yields a URL. A route returns JSON, a status with JSON, or a function that handles the request."""
    routes = {"/v1/models": lambda body: {"data": [{"id": "m", "owned_by": owner}]}} | routes

    async def handle(request):
        if request.path not in routes:
            return web.json_response({"error": "no such route"}, status=404)
        result = routes[request.path](await request.json() if request.can_read_body else None)
        if callable(result):
            return await result(request)
        status, content = result if isinstance(result, tuple) else (200, result)
        return web.json_response(content, status=status)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handle)
    server = TestServer(app)
    await server.start_server(**options)
    try:
        yield str(server.make_url("/v1"))
    finally:
        await server.close()


def exchange(routes, *calls, owner="", url=str, ssl=None, **settings):
    """Returns the replies to calls that are made one after another, and then the model's description."""

    async def main():
        async with serving(routes if isinstance(routes, dict) else {CHAT: routes}, owner, ssl=ssl) as address:
            model = HttpModel(ModelSettings(model="m", url=url(address), **settings))
            try:
                await model.start()
                return [*[await model.complete(call) for call in calls], model.describe()]
            finally:
                await model.close()

    return asyncio.run(main())
