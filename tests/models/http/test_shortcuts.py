"""Primers and the route for tokens, against a stand-in for vLLM that has a token for each word."""

import asyncio
import re
from collections import Counter
from dataclasses import replace
from zlib import crc32

import pytest

from evolve.concurrency import gather
from evolve.data.images.picture import Picture
from evolve.models.http.client import HttpModel
from evolve.models.http.limiter import Limiter
from evolve.models.prices import billed
from evolve.models.settings import ModelSettings
from evolve.models.tickets import one_ticket
from evolve.models.types import Call, Message
from tests.models.http.mock_server import CHAT, serving

GENERATE = "/inference/v1/generate"
IMAGE_TOKENS = 200
ASKED = "Question: Which of these findings is the best explanation of the pale edge of the upper lobe?"


class Vllm:
    """A hybrid model resumes only where an earlier prompt ended, less one token. Others do anywhere."""

    def __init__(self, hybrid=True, owner="vllm", route=True):
        self.hybrid, self.owner, self.route = hybrid, owner, route
        self.counted = 0
        self.words, self.saved, self.requests, self.computed, self.order = [], set(), Counter(), 0, []

    def encode(self, text):
        words = re.findall(r"<\w+>| ?[A-Za-z]+|\s|\S", text)
        self.words += [word for word in dict.fromkeys(words) if word not in self.words]
        return [self.words.index(word) for word in words]

    def render(self, body):
        turns, images = [], []
        for message in body["messages"]:
            parts = (
                message["content"] if isinstance(message["content"], list) else [{"text": message["content"]}]
            )
            turns.append(f"<{message['role']}> " + "".join(part.get("text", "<image>") for part in parts))
            images += [(part["image_url"] or {}).get("url") for part in parts if "text" not in part]
        return "<end>".join(turns if body.get("continue_final_message") else [*turns, "<assistant>"]), images

    def run(self, tokens, images, start=None, reads=None):
        """Returns a response. `start` is the first position whose prediction is scored."""
        if None in images:
            return 400, {"error": "Cache miss"}
        images, words = iter(images), [self.words[token] for token in tokens]
        prompt = tuple(t for w in words for t in ([next(images)] * IMAGE_TOKENS if w == "<image>" else [w]))
        most = len(prompt) - 1 if reads is None else reads
        cached = next((n for n in range(most, 0, -1) if hash(prompt[:n]) in self.saved), 0)
        self.saved |= {hash(prompt[:n]) for n in ([len(prompt) - 1] if self.hybrid else range(len(prompt)))}
        self.computed += len(prompt) - cached + 1
        self.counted += len(prompt) + 1
        scores = [
            {"1": {"logprob": -crc32(repr(prompt[: n + 1]).encode()) / 2**31, "decoded_token": prompt[n]}}
            for n in range(
                max(start + 1, len(prompt) - 20) if start is not None else len(prompt), len(prompt)
            )
        ]
        usage = {
            "prompt_tokens": len(prompt),
            "completion_tokens": 1,
            "prompt_tokens_details": {"cached_tokens": cached},
        }
        choices = [{"message": {"content": f"B{crc32(repr(prompt).encode())}"}, "finish_reason": "stop"}]
        return {
            "model": "m",
            "choices": choices,
            "usage": usage,
            "prompt_logprobs": [None] * (len(prompt) - len(scores)) + scores,
        }

    def chat(self, body):
        text, images = self.render(body)
        primer = body.get("continue_final_message") and body["messages"][-1]["role"] == "user"
        self.requests["primer" if primer else "scored" if "prompt_logprobs" in body else "chat"] += 1
        self.order += re.findall(r"item \w+", text)
        response = self.run(self.encode(text), images, *([0, 0] if "prompt_logprobs" in body else []))
        return response | {"prompt_text": text} if body.get("return_prompt_text") else response

    def generate(self, body):
        self.requests["generate"] += 1
        start = body["sampling_params"]["prompt_logprob_start"]
        return self.run(
            body["token_ids"], [part["url"] for part in body.get("content_parts", [])], start, start
        )

    def tokenize(self, body):
        return {"tokens": self.encode(body["prompt"] if "prompt" in body else self.render(body)[0])}

    def answer(self, work, **settings):
        """Returns what `work` makes of the model's `complete`. Only its own requests are counted."""
        routes = {CHAT: self.chat, "/tokenize": self.tokenize} | (
            {GENERATE: self.generate} if self.route else {}
        )

        async def main():
            async with serving(routes, self.owner) as url:
                model = HttpModel(ModelSettings(model="m", url=url, **settings))
                try:
                    await model.start()
                    await model.features()
                    # The first call of its size brings the check that prompts arrive whole.
                    await model.complete(about("first", "Reply.", max_tokens=1))
                    self.requests, self.computed = Counter(), 0
                    return await work(model.complete)
                finally:
                    await model.close()

        return asyncio.run(main())

    def replies(self, calls, **settings):
        return self.answer(lambda ask: gather(map(ask, calls)), **settings)


def about(item, text, **fields):
    pictures = [Picture(f"{item}-{n}", f"{item}-{n}".encode()) for n in range(3)]
    return Call((Message("user", (*pictures, f"{ASKED}\n{text}")),), **fields)


VIEWS = [about(item, f"View {view}", max_tokens=1) for item in range(8) for view in range(6)]
OPTIONS = ("a small mass", "2 cysts", "fluid in the lobe")


def results(replies):
    return [replace(reply, cached_tokens=None) for reply in replies]


def test_primers_save_a_hybrid_most_of_its_work_and_change_no_reply():
    primed, plain = Vllm(), Vllm(owner="other")
    assert results(primed.replies(VIEWS)) == results(plain.replies(VIEWS))
    assert primed.computed < 0.35 * plain.computed
    assert primed.requests["primer"] <= 2 * 8 + 1


def test_the_replies_count_every_token_that_the_primers_took():
    server = Vllm()

    async def work(ask):
        await gather(map(ask, VIEWS[:12]))
        server.computed = 0
        return await gather(map(ask, VIEWS[12:]))

    counted = sum(r.prompt_tokens - r.cached_tokens + r.completion_tokens for r in server.answer(work))
    assert counted == pytest.approx(server.computed, rel=0.01)


@pytest.mark.parametrize(
    "calls", [VIEWS, [about(item, "Reply.", continuations=OPTIONS) for item in range(8)]]
)
def test_the_replies_with_their_repeated_tokens_add_up_to_the_servers_own_count(calls):
    server = Vllm()

    async def work(ask):
        await gather(map(ask, calls[: len(calls) // 4]))
        server.counted = 0
        return await gather(map(ask, calls[len(calls) // 4 :]))

    replies = server.answer(work)
    assert sum(sum(billed(reply)) for reply in replies) == server.counted
    assert sum(reply.repeated_tokens for reply in replies) > 0.1 * server.counted


@pytest.mark.parametrize(
    ("server", "calls", "probes"),
    [(Vllm(hybrid=False), VIEWS, 4), (Vllm(owner="openai"), VIEWS, 0), (Vllm(), VIEWS[::6], 0)],
)
def test_no_primer_is_sent_where_it_would_only_cost(server, calls, probes):
    server.replies(calls)
    assert server.requests.total() == len(calls) + probes


def test_primers_end_if_the_server_keeps_losing_them(monkeypatch):
    class Crowded(Vllm):
        def run(self, tokens, images, *scoring):
            self.saved = set() if images else self.saved
            return super().run(tokens, images, *scoring)

    monkeypatch.setattr("evolve.models.http.primers._MOST_MISSES", 8)
    (server := Crowded()).replies(VIEWS, concurrency=2)
    assert 2 <= server.requests["primer"] <= 5


def test_the_call_after_a_thought_finds_the_pictures_computed():
    async def think_and_answer(ask):
        await ask(about(0, "Think.", think=True))
        server.computed = 0
        await ask(about(0, "Answer.", thought="It is pale."))

    (server := Vllm()).answer(think_and_answer)
    assert 0 < server.computed < 30


def test_a_refused_primer_costs_no_answer():
    class Strict(Vllm):
        def chat(self, body):
            refused = body.get("continue_final_message") and "image_url" in str(body)
            return (400, {"error": "no"}) if refused else super().chat(body)

    assert results(Strict().replies(VIEWS)) == results(Vllm().replies(VIEWS))


def test_an_items_second_call_does_not_wait_behind_other_items():
    async def work(ask):
        async def item(name):
            with one_ticket():
                for text in ("First", "Second"):
                    await ask(Call((Message("user", (f"{text}, item {name}",)),)))

        await gather(map(item, "abcdefgh"))

    (server := Vllm()).answer(work, concurrency=1)
    assert server.order[:4] == ["item a", "item b", "item a", "item b"]


@pytest.mark.parametrize(
    ("hybrid", "fields"),
    [(True, {}), (False, {"prefix": "Answer:"}), (True, {"thought": "It is pale.", "prefix": "So:"})],
)
def test_both_routes_give_the_same_scores_and_one_computes_the_prompt_once(hybrid, fields):
    calls = [about(item, "Reply.", continuations=OPTIONS, **fields) for item in range(6)]
    new, old = Vllm(hybrid), Vllm(hybrid, route=False)
    # With one slot, a request that waited for another's would never be sent.
    ours, theirs = new.replies(calls, concurrency=1), old.replies(calls)
    assert [(r.logprobs, r.lengths) for r in ours] == [(r.logprobs, r.lengths) for r in theirs]
    assert len({value for reply in ours for value in reply.logprobs}) == 18
    assert (new.requests["scored"], old.requests["scored"], old.requests["primer"]) == (0, 18, 0)
    assert new.computed < 0.5 * old.computed
    assert (
        ours[0].prompt_tokens - sum(ours[0].lengths) == (theirs[0].prompt_tokens - sum(ours[0].lengths)) / 3
    )


@pytest.mark.parametrize(
    "spoil",
    [
        lambda response: (500, {"error": "broken"}),
        lambda response: response | {"model": "another"},
        # Fewer images' tokens than the route for chat makes, and scores for the cached tokens too.
        lambda response: response | {"prompt_logprobs": response["prompt_logprobs"][5:]},
        lambda response: (
            response
            | {"prompt_logprobs": response["prompt_logprobs"][-1:] * response["usage"]["prompt_tokens"]}
        ),
    ],
)
def test_a_doubtful_response_on_the_route_for_tokens_is_never_a_score(spoil):
    class Spoilt(Vllm):
        def generate(self, body):
            response = super().generate(body)
            return spoil(response) if len(body["content_parts"]) == 3 else response

    calls, server = [about(0, "Reply.", continuations=OPTIONS)], Spoilt()
    assert results(server.replies(calls)) == results(Vllm().replies(calls))
    assert server.requests["scored"] == 3


def test_the_users_own_fields_keep_a_call_on_the_route_for_chat():
    (server := Vllm()).replies([about(0, "Reply.", continuations=OPTIONS)], extra_body={"cache_salt": "s"})
    assert (server.requests["generate"], server.requests["scored"]) == (0, 3)


def test_the_queue_is_shortened_when_it_pushes_primers_out_of_the_cache():
    def filled(hits):
        for _ in range(hits):
            limiter.reused(True, limiter.limit)
            limiter.answered(0.1, limiter.limit, "call")
        return limiter.limit

    limiter = Limiter(600)
    assert filled(64 * 76) == 100
    for _ in range(50):
        limiter.reused(False, 100)
    assert (limiter.limit, filled(256)) == (70, 71)
