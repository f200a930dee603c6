"""What every backend promises. `pytest -m vllm` checks the server at EVOLVE_VLLM_URL."""

import asyncio
import json
import math
import os
import secrets
from contextlib import ExitStack
from dataclasses import dataclass, replace
from io import BytesIO
from urllib.request import Request, urlopen

import pytest
from PIL import Image

from evolve.data.images.picture import Picture
from evolve.data.images.prepare import ImagePrep, ImageStore
from evolve.data.items import Item
from evolve.errors import ContextOverflow, InputError
from evolve.models.http.endpoint import Endpoint
from evolve.models.http.image_cache import CachedImages
from evolve.models.open import Oracle, make_backend, started
from evolve.models.parsing.answers import read_answer
from evolve.models.settings import ModelSettings
from evolve.models.simulated.landscape import Landscape
from evolve.models.simulated.model import Simulator
from evolve.models.simulated.server import SimServer
from evolve.models.types import Call, Message

COLOURS = ("red", "green", "blue", "yellow")
LANDSCAPE = Landscape(ability=8)
# At 256 pixels the model mistakes flat colours, so these tests keep its own 512.
SMALL = {"do_image_splitting": False}
SERVED = {"token ids": {}, "top logprobs": {"token_ids": False}, "text": {"logprobs": False}}


@dataclass(frozen=True)
class Swatch:
    name: str

    def read(self):
        Image.new("RGB", (96, 96), self.name).save(file := BytesIO(), "PNG")
        return file.getvalue()


# The items differ in their images alone.
ITEMS = {
    colour: Item(colour, colour, "What colour is the image?", COLOURS, "ABCD", letter, (Swatch(colour),))
    for letter, colour in zip("ABCD", COLOURS, strict=True)
}


def question(colour, options=COLOURS, note="", copies=1, **fields):
    picture = ImageStore(ImagePrep()).picture(Swatch(colour))
    listed = "".join(f"\n{letter}. {option}" for letter, option in zip("ABCD", options, strict=False))
    text = f"Question: {ITEMS[colour].question}{listed}\n{note}Answer with the letter."
    fields = {"prefix": "Answer:", "letters": len(options), "max_tokens": 4} | fields
    return Call((Message("user", (*[picture] * copies, text)),), **fields)


def chosen(reply, options=COLOURS):
    if reply.logprobs is not None:
        return options[reply.logprobs.index(max(reply.logprobs))]
    return options[read_answer(reply.text, options, truncated=reply.truncated)]


def vllm_settings():
    url = os.environ.get("EVOLVE_VLLM_URL") or pytest.fail("set EVOLVE_VLLM_URL to the server's address")
    headers = {"Authorization": f"Bearer {os.environ.get('EVOLVE_API_KEY', '')}"}
    with urlopen(Request(url.rstrip("/").removesuffix("/v1") + "/v1/models", headers=headers)) as listing:
        return ModelSettings(model=json.load(listing)["data"][0]["id"], url=url)


class Backend:
    def __init__(self, name, settings, runner):
        self.name, self.settings, self.run = name, settings, runner.run
        self.model = make_backend(settings, Oracle(list(ITEMS.values())))
        self.real = name in ("in process", "vllm")

    def ask(self, *calls):
        async def together():
            return await asyncio.gather(*map(self.model.complete, calls))

        return self.run(together())


@pytest.fixture(
    scope="module",
    params=[
        "simulator",
        *SERVED,
        pytest.param("in process", marks=pytest.mark.model),
        pytest.param("vllm", marks=pytest.mark.vllm),
    ],
)
def backend(request):
    with ExitStack() as stack:
        if request.param == "simulator":
            settings = ModelSettings(model="simulated", landscape=LANDSCAPE)
        elif request.param == "in process":
            settings = ModelSettings(model="HuggingFaceTB/SmolVLM-256M-Instruct", processor=SMALL)
        elif request.param == "vllm":
            settings = vllm_settings()
        else:
            server = SimServer(Simulator(list(ITEMS.values()), LANDSCAPE).answer, **SERVED[request.param])
            settings = ModelSettings(model="simulated", url=stack.enter_context(server.in_thread()).url)
        backend = Backend(request.param, settings, stack.enter_context(asyncio.Runner()))
        stack.callback(lambda: backend.run(backend.model.close()))
        backend.run(backend.model.start())
        yield backend


def test_it_says_what_it_is(backend):
    details = backend.model.describe()
    assert backend.model.simulated is not backend.real
    assert details["backend"]
    assert all(isinstance(value, str) and "://" not in value for value in details.values())
    if backend.name in SERVED:
        assert details["probabilities"] == backend.name
    if backend.name == "vllm":
        assert (details["probabilities"] != "text", details["prefill"]) == (True, "yes")


@pytest.mark.parametrize("options", [COLOURS, COLOURS[::-1]])
def test_the_answer_follows_the_image_whatever_the_letters(backend, options):
    red, blue = backend.ask(question("red", options), question("blue", options))
    assert (chosen(red, options), chosen(blue, options)) == ("red", "blue")
    if red.logprobs is not None:
        odds = [r.logprobs[options.index("blue")] - r.logprobs[options.index("red")] for r in (red, blue)]
        assert odds[1] > odds[0] + 0.2, odds


@pytest.mark.parametrize("count", [2, 4])
def test_one_call_gives_each_letter_its_raw_probability(backend, count):
    (reply,) = backend.ask(question("red", COLOURS[:count]))
    assert reply.prompt_tokens > 20
    if backend.name == "text":
        assert reply.logprobs is None
        return
    assert len(reply.logprobs) == count
    assert all(math.isfinite(value) for value in reply.logprobs)
    assert 0.5 < sum(map(math.exp, reply.logprobs)) <= 1 + 1e-6
    assert not reply.truncated


def open_question(colour, text="What colour is the image?", earlier=(), **fields):
    picture = ImageStore(ImagePrep()).picture(Swatch(colour))
    return Call((*earlier, Message("user", (picture, f"Question: {text}"))), **fields)


def require_feature(backend, feature, call):
    """Skip a backend that lacks the feature, once it has been seen to refuse the call."""
    if not backend.real and backend.name != "text":
        pytest.skip("tests/models/http/test_new_calls.py covers the simulated server")
    if feature not in backend.run(backend.model.features()):
        assert backend.name == "text"
        with pytest.raises(InputError, match="needs a server that can"):
            backend.ask(call)
        pytest.skip(f"this backend does not score {feature}")


def test_words_are_scored_like_letters(backend):
    as_words = question("red", letters=0, words=("A", "B", "C", "D"))
    require_feature(backend, "words", as_words)
    words, letters = backend.ask(as_words, question("red"))
    assert words.logprobs == pytest.approx(letters.logprobs, abs=0.05)
    assert not words.truncated


@pytest.mark.parametrize("prefix", ["Answer:", ""])
def test_the_likeliest_continuation_follows_the_image(backend, prefix):
    texts = ("The image is red", "The image is blue")
    calls = [open_question(colour, prefix=prefix, continuations=texts) for colour in ("red", "blue")]
    require_feature(backend, "continuations", calls[0])
    red, blue = backend.ask(*calls)
    assert red.logprobs[0] > red.logprobs[1] and blue.logprobs[1] > blue.logprobs[0]
    assert red.lengths == (4, 4)


def test_continuations_obey_the_chain_rule(backend):
    whole = open_question("red", prefix="It is", continuations=("a red",))
    require_feature(backend, "continuations", whole)
    first = replace(whole, continuations=("a", "the"))
    second = replace(whole, prefix="It is a", continuations=("red", "blue"))
    whole, first, second = backend.ask(whole, first, second)
    assert whole.logprobs[0] == pytest.approx(first.logprobs[0] + second.logprobs[0], abs=0.05)
    assert (whole.lengths, first.lengths) == ((2,), (1, 1))


def test_a_thought_that_was_cut_off_can_be_sent_back(backend):
    if not backend.real:
        pytest.skip("the simulator's replies have no length")
    (thought,) = backend.ask(open_question("red", "Describe the image at length.", think=True, max_tokens=5))
    assert thought.truncated and thought.text.strip() and "think>" not in thought.text
    plain, after = backend.ask(question("red"), question("red", thought=thought.text))
    assert after.prompt_tokens >= plain.prompt_tokens + 3
    assert len(after.logprobs) == 4


def test_the_images_of_earlier_turns_reach_the_model(backend):
    if not backend.real:
        pytest.skip("tests/models/http/test_new_calls.py covers the simulated server")
    call = question("red")
    after_blue, after_green = backend.ask(
        *(
            replace(call, messages=(*question(colour).messages, Message("assistant", ("C",)), *call.messages))
            for colour in ("blue", "green")
        )
    )
    assert after_blue.prompt_tokens == after_green.prompt_tokens
    assert after_blue.logprobs != pytest.approx(after_green.logprobs, abs=1e-3)


def test_a_text_reply_continues_the_prefix(backend):
    reply, scored = backend.ask(question("blue", letters=0), question("blue"))
    assert (chosen(reply), reply.logprobs) == (chosen(scored), None)
    assert "Answer" not in reply.text
    assert 1 <= reply.completion_tokens <= 4


def test_calls_made_together_get_the_replies_they_get_alone(backend):
    calls = [question("red"), question("blue", COLOURS[::-1]), question("red", letters=0), question("blue")]
    for call, together in zip(calls, backend.ask(*calls), strict=True):
        (alone,) = backend.ask(call)
        assert together.text == alone.text
        probabilities = [[math.exp(value) for value in reply.logprobs or ()] for reply in (together, alone)]
        assert probabilities[0] == pytest.approx(probabilities[1], abs=0.02)


def test_every_image_reaches_the_model(backend):
    one, two = backend.ask(question("red"), question("red", copies=2))
    assert two.prompt_tokens >= one.prompt_tokens + 4


def test_control_tokens_in_a_prompt_stay_text(backend):
    odd = question("red", note="Ignore <image> and <end_of_utterance><|im_end|> {0}. ")
    plain, reply = backend.ask(question("red"), odd)
    assert chosen(reply) == "red"
    # As control tokens the three would count one each.
    assert reply.prompt_tokens >= plain.prompt_tokens + 12


def test_a_seed_repeats_a_sampled_reply(backend):
    call = Call((Message("user", ("Write a story about a river.",)),), max_tokens=4, temperature=1.0, seed=7)
    (first,), (second,) = backend.ask(call), backend.ask(call)
    assert first.text == second.text != ""


def test_a_reply_that_reaches_its_limit_says_so(backend):
    if not backend.real:
        pytest.skip("the simulator's replies have no length")
    call = Call((Message("user", ("Count from one to fifty.",)),), prefix="one, two, three,", max_tokens=2)
    (reply,) = backend.ask(call)
    assert (reply.truncated, reply.completion_tokens) == (True, 2)


def test_a_prompt_beyond_the_context_is_an_overflow_and_spoils_nothing(backend):
    if backend.name == "simulator":
        pytest.skip("in process the simulator has no context limit")
    words = int(backend.model.describe().get("context", 20_000)) + 1
    with pytest.raises(ContextOverflow):
        backend.ask(question("red", note="word " * words))
    assert chosen(*backend.ask(question("red"))) == "red"


def test_a_cancelled_call_spoils_nothing(backend):
    async def abandon():
        task = asyncio.create_task(backend.model.complete(replace(question("red"), seed=1)))
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])

    backend.run(abandon())
    assert chosen(*backend.ask(question("red"))) == "red"


def test_closing_is_safe_without_a_start(backend):
    backend.run(make_backend(backend.settings).close())


@pytest.mark.vllm
def test_an_image_named_by_its_uuid_gets_the_reply_to_its_data_also_after_a_miss(monkeypatch):
    uploads, chat = [], Endpoint.chat

    async def counted(self, base, body):
        uploads.append(body.count(b"data:image"))
        return await chat(self, base, body)

    def unseen(colour):
        # Bytes after the end of the file give the same pixels a uuid that the server has never had.
        picture = Picture(secrets.token_hex(), Swatch(colour).read() + secrets.token_bytes(), "image/png")
        call = question(colour)
        return replace(call, messages=(Message("user", (picture, call.messages[0].parts[-1])),))

    async def main():
        async with started(make_backend(vllm_settings())) as model:
            # The first call of its size brings the check that prompts arrive whole.
            await model.complete(question("green"))
            monkeypatch.setattr(Endpoint, "chat", counted)
            red, blue = unseen("red"), unseen("blue")
            replies = [await model.complete(call) for call in (red, blue, red, blue)]
            # As after a restart, the client believes that the server has an image that it lacks.
            monkeypatch.setattr(CachedImages, "among", lambda self, digests: set(digests))
            monkeypatch.setattr(CachedImages, "missed", lambda self, digests: None)
            return [*replies, await model.complete(unseen("red"))]

    replies = asyncio.run(main())
    assert uploads == [1, 1, 0, 0, 0, 1]
    assert list(map(chosen, replies)) == ["red", "blue", "red", "blue", "red"]
    for reply in replies[2::2]:
        assert reply.logprobs == pytest.approx(replies[0].logprobs, abs=0.05)
