"""`evolve endpoint`: a strategy behind OpenAI's chat completions."""

import asyncio
import json
import re
import signal
import subprocess
import sys
from base64 import b64encode
from contextlib import asynccontextmanager
from math import exp
from urllib.request import Request, urlopen

import aiohttp
import pytest

from evolve import InputError, predict, read_items, serve_endpoint
from evolve.evaluation.answering import answering, load_answering
from evolve.evaluation.endpoint.chat import read_request
from evolve.evaluation.endpoint.server import ChatServer, EndpointUse
from evolve.models.simulated.items import write_items
from evolve.models.simulated.model import Simulator
from evolve.models.simulated.server import SimServer
from evolve.models.types import Reply

ASKED = "Which?\nA. left\nB. right"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_items(tmp_path_factory.mktemp("data"), 6, images=2)


@pytest.fixture
def upstream(data):
    with SimServer(Simulator(read_items(data)).answer).in_thread() as server:
        yield server


def image(file):
    url = file if isinstance(file, str) else f"data:image/png;base64,{b64encode(file).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def chat(*pieces, **fields):
    parts = [{"type": "text", "text": piece} if isinstance(piece, str) else piece for piece in pieces]
    return {"model": "any", "messages": [{"role": "user", "content": parts}], **fields}


def chat_about(item, **fields):
    options = [f"{letter}. {text}" for letter, text in zip(item.letters, item.options, strict=True)]
    text = "\n".join([item.question, *options, "Answer with the letter."])
    return chat(*(image(ref.read()) for ref in item.images), text, **fields)


@asynccontextmanager
async def served(upstream, key=""):
    """Yields a function that posts a request, and returns the status and the text of the response."""
    model, use = {"model": "simulated", "url": upstream.url, "patience": 0.2}, EndpointUse()
    async with (
        answering(*load_answering("order_vote", model, None, None, (), None)) as answerer,
        ChatServer(answerer, "winner", key, use).at("127.0.0.1", 0),
        aiohttp.ClientSession() as session,
    ):

        async def post(body=None, path="chat/completions", method="POST", **arguments):
            async with session.request(method, f"{use.url}/{path}", json=body, **arguments) as response:
                return response.status, await response.text()

        yield post


def test_the_command_agrees_with_predict_and_stops_cleanly(data, upstream, tmp_path):
    model = ["--model", "simulated", "--url", upstream.url]
    words = [sys.executable, "-m", "evolve", "endpoint", "order_vote", *model, "--port", "0", "--json"]
    result = predict("order_vote", data, tmp_path, {"model": "simulated", "url": upstream.url})
    rows = map(json.loads, result.predictions.read_text().splitlines())
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = next(line for line in process.stderr if "Serving" in line)
            url = re.search(r"http://127\.0\.0\.1:\d+/v1", line)[0]
            assert json.load(urlopen(f"{url}/models"))["data"][0]["id"] == "order_vote"
            for item, row in zip(read_items(data), rows, strict=True):
                body = json.dumps(chat_about(item, logprobs=True, top_logprobs=20)).encode()
                request = Request(f"{url}/chat/completions", body, {"Content-Type": "application/json"})
                [choice] = json.load(urlopen(request))["choices"]
                top = choice["logprobs"]["content"][0]["top_logprobs"]
                assert choice["message"]["content"] == row["prediction"]
                assert {each["token"]: exp(each["logprob"]) for each in top} == pytest.approx(
                    row["probabilities"]
                )
        finally:
            process.send_signal(signal.SIGTERM)
        assert (json.load(process.stdout)["answered"], process.wait()) == (6, 0)


def test_a_stream_holds_the_same_letter_in_the_format_that_the_prompt_names(data, upstream):
    async def check():
        body = chat_about(read_items(data)[0])
        async with served(upstream) as post:
            whole = json.loads((await post(body))[1])
            body["messages"].insert(0, {"role": "system", "content": "End with 'ANSWER: $LETTER'."})
            _, text = await post(body | {"stream": True, "stream_options": {"include_usage": True}})
        *events, done = [event.removeprefix("data: ") for event in text.strip().split("\n\n")]
        first, last, usage = map(json.loads, events)
        assert (
            first["choices"][0]["delta"]["content"] == "ANSWER: " + whole["choices"][0]["message"]["content"]
        )
        assert (last["choices"][0]["finish_reason"], usage["usage"], done) == (
            "stop",
            whole["usage"],
            "[DONE]",
        )

    asyncio.run(check())


def test_bad_requests_get_their_cause_and_reach_no_model(data, upstream, monkeypatch):
    monkeypatch.setattr("evolve.evaluation.endpoint.server.MAX_REQUEST_BYTES", 2**20)
    file, as_json = read_items(data)[0].images[0], {"Content-Type": "application/json"}
    earlier = {"messages": [*chat(image(file.read()))["messages"], *chat(ASKED)["messages"]]}

    async def chunks():
        yield b" " * 2**21

    cases = [
        ({"body": chat("What is this?")}, 400, "no options"),
        ({"body": chat(image(f"{upstream.url}/chat/completions"), ASKED)}, 400, "No address is fetched"),
        ({"body": chat(image(file.name), ASKED)}, 400, "no path is read"),
        ({"body": chat(image(f"file://{file.name}"), ASKED)}, 400, "no path is read"),
        ({"body": chat(image(file.name.encode()), ASKED)}, 400, "not an image"),
        ({"body": chat(image("data:image/png;base64,A"), ASKED)}, 400, "not valid base64"),
        ({"body": chat({"type": "video_url"}, ASKED)}, 400, "video_url"),
        ({"body": earlier}, 400, "earlier one"),
        ({"body": chat(ASKED, n=2)}, 400, "n: "),
        ({"body": {"messages": []}}, 400, "no user message"),
        ({"body": []}, 400, "The request: Input should be a JSON object."),
        ({"data": b"{", "headers": as_json}, 400, "not valid JSON"),
        ({"data": json.dumps(chat(ASKED))}, 415, "Content-Type"),
        ({"body": chat("x" * 100_001)}, 413, "100,001 characters"),
        ({"body": chat(*[image(b"x")] * 257, ASKED)}, 413, "257 images"),
        ({"body": chat("x" * 2**20)}, 413, "1 MiB"),
        ({"data": chunks(), "headers": as_json}, 413, "1 MiB"),
        ({"body": chat(ASKED), "path": "responses"}, 404, "/v1/chat/completions"),
        ({"body": chat(ASKED), "headers": {"Host": "example.test"}}, 403, "localhost"),
    ]

    async def check():
        async with served(upstream) as post:
            before = upstream.stats.requests
            for arguments, status, cause in cases:
                found, text = await post(**arguments)
                assert (found, cause in json.loads(text)["error"]["message"]) == (status, True), text
            assert upstream.stats.requests == before

    asyncio.run(check())


def test_a_failure_or_an_unreadable_reply_is_never_a_letter(upstream):
    async def check():
        async with served(upstream) as post:
            upstream.error_rate = 1
            assert [(await post(chat(ASKED, stream=stream)))[0] for stream in (False, True)] == [502, 502]
            upstream.error_rate, upstream.answer = 0, lambda call: Reply("I cannot tell.")
            status, text = await post(chat(ASKED))
            assert (status, json.loads(text)["choices"][0]["message"]["content"]) == (200, "")
            upstream.max_context = 4
            status, text = await post(chat(f"And {ASKED}"))
            assert (status, json.loads(text)["error"]["code"]) == (400, "context_length_exceeded")

    upstream.logprobs = False
    asyncio.run(check())


def test_a_key_is_demanded_on_every_route(upstream):
    async def check():
        async with served(upstream, key="secret") as post:
            for route in {"body": chat(ASKED)}, {"path": "models", "method": "GET"}:
                sent = [{}, *({"Authorization": f"Bearer {key}"} for key in ("", "sécret", "secret"))]
                assert [(await post(**route, headers=each))[0] for each in sent] == [401, 401, 401, 200]

    asyncio.run(check())


@pytest.mark.parametrize("host", ["0.0.0.0", "", "::", "node7"])
def test_any_address_but_loopback_needs_a_key(host, monkeypatch):
    monkeypatch.delenv("EVOLVE_ENDPOINT_KEY", raising=False)
    monkeypatch.delattr("aiohttp.web.TCPSite")
    with pytest.raises(InputError, match="EVOLVE_ENDPOINT_KEY"):
        serve_endpoint("fixed", "simulated", port=0, host=host, key=" ")


def test_a_port_in_use_is_named(upstream):
    with pytest.raises(InputError, match="another --port"):
        serve_endpoint("fixed", "simulated", port=upstream.port)


def test_images_inside_the_text_become_placeholders():
    one, two = image(b"1"), image(b"2")

    def read(*pieces):
        request = read_request(json.dumps(chat(*pieces)).encode())
        return request.asked.question, *request.asked.options.values(), request.images

    assert read(one, one, ASKED) == read(ASKED, one, one) == ("Which?", "left", "right", [b"1", b"1"])
    pieces = "Question: Which is like ", one, "?\nA. ", two, "\nB. ", one
    assert read(*pieces) == ("Which is like <image 1>?", "<image 2>", "<image 1>", [b"1", b"2"])
    assert read(ASKED, one, "Answer with the letter.")[1:] == ("left", "right", [b"1"])
