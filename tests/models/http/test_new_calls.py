"""Words, continuations and thoughts over HTTP, against the simulated server and against chat templates."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Mock

from evolve.data.images.picture import Picture
from evolve.errors import InputError, RunError
from evolve.models.http.client import HttpModel
from evolve.models.settings import ModelSettings
from evolve.models.simulated.server import SimServer
from evolve.models.types import Call, Message, Reply

SCORES = {"Yes": -0.25, "No": -2.0, "red": -1.0, "blue": -3.0, "a large mass": -6.0, "ratio: 1 to 2": -9.0}
CALL = Call((Message("user", ("Is it so? Answer yes or no.",)),), prefix="Answer:")


class StandIn:
    """A model that gives each word or continuation its value in SCORES, and keeps the calls."""

    def __init__(self):
        self.calls = []

    def __call__(self, call):
        self.calls.append(call)
        if call.think:
            return Reply("It is round and", truncated=True, completion_tokens=call.max_tokens)
        scores = [SCORES[text] for text in call.words or call.continuations] or [-4.0] * call.letters
        lengths = tuple(len(text.split()) for text in call.continuations)
        return Reply(" A", tuple(scores) or None, 100, 1, cached_tokens=16, lengths=lengths)


@asynccontextmanager
async def connected(url, **settings):
    model = HttpModel(ModelSettings(model="simulated", url=url, **settings))
    try:
        await model.start()
        yield model
    finally:
        await model.close()


def exchange(*calls, **server_settings):
    """Return the replies, the calls that the server's model received, and the backend's features."""
    stand_in = StandIn()

    async def main():
        async with SimServer(stand_in, **server_settings) as server, connected(server.url) as model:
            return await asyncio.gather(*map(model.complete, calls)), stand_in.calls, await model.features()

    return asyncio.run(main())


@pytest.mark.parametrize(
    ("server", "features"),
    [
        ({}, {"words", "continuations", "thought"}),
        ({"token_ids": False}, {"words", "continuations", "thought"}),
        ({"prompt_logprobs": False}, {"words", "thought"}),
        ({"logprobs": False}, {"thought"}),
        ({"prefill": False}, {"thought"}),
    ],
)
def test_features_are_found_even_through_errors(server, features):
    assert exchange(error_rate=0.2, **server)[2] == features


@pytest.mark.parametrize("token_ids", [True, False])
def test_words_get_their_probabilities_in_the_order_asked(token_ids):
    (reply,), calls, _ = exchange(replace(CALL, words=("No", "Yes")), token_ids=token_ids)
    assert (reply.logprobs, reply.truncated, len(calls)) == ((-2.0, -0.25), False, 1)


def test_each_continuation_is_a_request_and_usage_is_their_sum():
    texts = ("a large mass", "red", "ratio: 1 to 2")
    (reply,), calls, _ = exchange(replace(CALL, continuations=texts), error_rate=0.2)
    assert (reply.logprobs, reply.lengths) == ((-6.0, -1.0, -9.0), (3, 1, 4))
    assert (reply.prompt_tokens, reply.completion_tokens, reply.cached_tokens) == (300, 3, 48)
    assert {(call.prefix, *call.continuations) for call in calls} == {("Answer:", text) for text in texts}


def test_a_continuation_is_sent_once_for_each_prompt_whatever_its_place():
    first = replace(CALL, continuations=("a large mass", "red"))
    turned = replace(CALL, continuations=("red", "a large mass"))
    other = replace(first, prefix="It is")
    replies, calls, _ = exchange(first, turned, other, options=SCORES, error_rate=0.2)
    assert [reply.logprobs for reply in replies] == [(-6.0, -1.0), (-1.0, -6.0), (-6.0, -1.0)]
    assert ([reply.prompt_tokens for reply in replies], len(calls)) == ([200] * 3, 4)


@pytest.mark.parametrize(
    ("prefix", "token_ids", "requests"), [("Answer:", True, 1), ("Answer:", False, 3), ("", True, 3)]
)
def test_single_token_continuations_take_one_request_where_ids_can_be_given(prefix, token_ids, requests):
    call = replace(CALL, prefix=prefix, continuations=("blue", "red", "No"))
    (reply,), calls, _ = exchange(call, token_ids=token_ids)
    assert (reply.text, reply.logprobs, reply.lengths) == ("", (-3.0, -1.0, -2.0), (1, 1, 1))
    assert (len(calls), reply.prompt_tokens) == (requests, 100 * requests)


def test_the_server_tells_a_continuation_from_any_prefix_by_the_known_options():
    call = replace(CALL, prefix="I think it is", continuations=("ratio: 1 to 2",))
    _, (received,), _ = exchange(call, options=SCORES)
    assert (received.prefix, received.continuations) == (call.prefix, call.continuations)


def test_a_cut_off_thought_is_read_and_goes_back_before_the_prefix():
    (thought,), _, _ = exchange(replace(CALL, prefix="", think=True, max_tokens=4))
    assert (thought.text, thought.truncated, thought.completion_tokens) == ("It is round and", True, 4)
    kinds = [{"letters": 2}, {"words": ("Yes", "No")}, {"continuations": ("a large mass",)}]
    replies, calls, _ = exchange(*(replace(CALL, thought=thought.text, **kind) for kind in kinds))
    assert [reply.logprobs for reply in replies] == [(-4.0, -4.0), (-0.25, -2.0), (-6.0,)]
    assert {(call.thought, call.prefix, call.think) for call in calls} == {(thought.text, "Answer:", False)}


def test_examples_arrive_as_turns_with_their_own_images():
    turns = (
        Message("user", (Picture("a", b"first"), "Which?")),
        Message("assistant", ("Answer: A",)),
        Message("user", (Picture("b", b"second"), "And here?")),
    )
    _, (received,), _ = exchange(replace(CALL, messages=turns, letters=2))
    parts = [[getattr(part, "data", part) for part in turn.parts] for turn in received.messages]
    assert parts == [[b"first", "Which?"], ["Answer: A"], [b"second", "And here?"]]
    assert [turn.role for turn in received.messages] == ["user", "assistant", "user"]


@pytest.mark.parametrize(
    ("server", "fields", "message"),
    [
        ({"logprobs": False}, {"words": ("Yes", "No")}, "Scoring a word.*`logprobs`"),
        ({"prompt_logprobs": False}, {"continuations": ("red",)}, "text of an option.*`prompt_logprobs`"),
        ({"prefill": False}, {"words": ("Yes", "No")}, "Scoring a word.*`continue_final_message`"),
        ({}, {"words": ("Yes", " ")}, "An empty word"),
    ],
)
def test_a_call_that_cannot_be_answered_is_refused_and_not_replaced(server, fields, message):
    with pytest.raises(InputError, match=message):
        exchange(replace(CALL, **fields), **server)


def test_probabilities_of_words_that_never_come_stop_the_run_and_are_not_replaced_by_text():
    async def main():
        server = SimServer(lambda call: Reply(" Yes"))
        async with server, connected(server.url, patience=0.1) as model:
            await model.complete(replace(CALL, words=("Yes", "No")))

    with pytest.raises(RunError, match="without the probabilities"):
        asyncio.run(main())


class CountingServer(SimServer):
    """Counts every request, those of probes included."""

    requests = 0

    def _draw_fault(self, path, body):
        self.requests += 1


def test_new_features_are_probed_once_and_only_when_needed():
    async def main():
        async with CountingServer(StandIn()) as server, connected(server.url) as model:
            await model.complete(replace(CALL, letters=2))
            # The model list, the version, 52 spellings, 5 probing calls, 3 about images, 4 counts, this call.
            assert server.requests == 67
            await asyncio.gather(model.features(), model.features())
            probed = server.requests
            await asyncio.gather(*(model.complete(replace(CALL, words=("Yes", "No"))) for _ in range(30)))
            # Both spellings of both words, and a space, are tokenised once for all the calls.
            assert server.requests - probed == 30 + 5

    asyncio.run(main())


def reads_the_field(turn):
    return f"<think>\n{turn.get('reasoning', '')}\n</think>\n\n{turn['content']}"


def rewrites_the_tags(turn):
    thought, _, answer = turn["content"].rpartition("</think>")
    return f"<think>\n{thought.removeprefix('<think>').strip()}\n</think>\n\n{answer.lstrip()}"


def drops_the_thought(turn):
    return turn["content"].rpartition("</think>")[2]


@pytest.mark.parametrize(
    ("template", "has_switch", "expected"),
    [
        (reads_the_field, True, "<think>\nIt is <\u200b/think> round.\n</think>\n\nAnswer:"),
        (rewrites_the_tags, True, "<think>\nIt is <\u200b/think> round.\n</think>\n\nAnswer:"),
        (drops_the_thought, True, "It is <\u200b/think> round.\nAnswer:"),
        (lambda turn: turn["content"], False, "It is <\u200b/think> round.\nAnswer:"),
    ],
)
def test_a_thought_is_written_as_the_chat_template_takes_it(template, has_switch, expected):
    prompts = []

    async def chat(request):
        body = await request.json()
        thinking = body.get("chat_template_kwargs", {}).get("enable_thinking")
        prompt = "" if thinking or not has_switch else "<think>\n\n</think>\n\n"
        if body.get("continue_final_message"):
            prompt = template(body["messages"][-1])
            # The check that transformers makes.
            if body["messages"][-1]["content"].strip() not in prompt:
                return web.json_response({"error": "the final message does not appear"}, status=400)
        elif body["messages"][-1]["role"] == "assistant":
            prompt = "a finished turn, and the start of the next " * 3
        prompts.append(prompt)
        usage = {"prompt_tokens": 20 + len(prompt.split())}
        return web.json_response({"choices": [{"message": {"content": " B"}}], "usage": usage})

    async def tokenize(request):
        return web.json_response({"tokens": [1] if (await request.json())["prompt"] == "</think>" else []})

    async def main():
        app = web.Application()
        app.add_routes([web.post("/v1/chat/completions", chat), web.post("/tokenize", tokenize)])
        async with Mock(app) as server, connected(str(server.make_url("/v1"))) as model:
            await model.complete(replace(CALL, thought="\nIt is </think> round.\n"))

    asyncio.run(main())
    assert prompts[-1] == expected
