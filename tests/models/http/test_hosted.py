"""Hosted APIs and Ollama, each as a small stand-in for what its source or documentation says."""

import asyncio

import pytest

from evolve.errors import ContextOverflow, InputError, Refusal
from evolve.models.http.client import HttpModel
from evolve.models.open import started
from evolve.models.parsing.choice import ask_choice
from evolve.models.settings import ModelSettings
from tests.models.http.mock_server import (
    CHAT,
    ITEM,
    completion,
    exchange,
    for_item,
    healthy,
    question,
    serving,
)


def listing(*names):
    return {"/v1/models": lambda body: {"data": [{"id": name} for name in names]}}


def only_m(body):
    return healthy(body) if body["model"] == "m" else (404, {"error": "no such deployment"})


@pytest.mark.parametrize(
    "routes",
    [
        listing("m:latest"),
        listing("models/m"),
        listing("base"),
        listing("a", "b"),
        {"/v1/models": lambda body: (401, {})},
    ],
)
def test_a_name_is_valid_if_a_chat_call_is_answered(routes):
    assert exchange(routes | {CHAT: only_m}, question())[0].text == "B"


@pytest.mark.parametrize("chat", [healthy, lambda body: (404, {})], ids=["answers any name", "refuses"])
def test_a_name_that_is_not_served_is_refused_with_the_list(chat):
    with pytest.raises(InputError, match="does not serve the model 'm'; it serves 'other'"):
        exchange(listing("other") | {CHAT: chat})


def test_the_provider_is_recorded_and_may_not_change():
    def chat(body):
        return healthy(body) | {"provider": "Second" if ITEM in str(body) else "First"}

    assert exchange(chat)[0]["provider"] == "First"
    with pytest.raises(
        InputError, match=r"'First' and another to 'Second'.*\{provider: \{only: \[First\], \w+: true\}\}"
    ):
        exchange(chat, question())


def test_a_filter_that_gives_its_reason_withholds_the_reply():
    with pytest.raises(Refusal, match="content filter"):
        exchange(
            for_item(lambda body: completion("A", finish="content_filter: PROHIBITED_CONTENT")), question()
        )


def gemini(efforts, totals=True):
    """`efforts` has the tokens of thinking for each effort that it accepts."""

    def chat(body):
        if (thinking := efforts.get(body.get("reasoning_effort"))) is None:
            return 400, {"error": "invalid effort"}
        answered = body["max_tokens"] > thinking
        total = 9 + min(thinking + 1, body["max_tokens"]) if totals or answered else 9
        finish = "stop" if answered else "length"
        return completion(
            "B" if answered else None, finish=finish, completion_tokens=int(answered), total_tokens=total
        )

    return chat


@pytest.mark.parametrize("totals", [True, False])
@pytest.mark.parametrize(
    ("efforts", "chosen"),
    [({None: 900, "none": 0}, "none"), ({None: 900, "low": 200}, "low"), ({None: 900}, None)],
)
def test_a_model_whose_thinking_uses_up_the_limit_is_quietened_or_given_room(efforts, chosen, totals):
    reply, details = exchange(gemini(efforts, totals), question(prefix="Answer:", letters=2), patience=1)
    assert (reply.text, details.get("reasoning effort")) == ("B", chosen)
    assert reply.completion_tokens == efforts[chosen] + 1


def test_a_model_that_never_finishes_thinking_is_refused_until_it_has_more_tokens():
    with pytest.raises(InputError, match="Raise its `answer_tokens`"):
        exchange(gemini({None: 3000}))
    assert exchange(gemini({None: 3000}), question(letters=2), answer_tokens=4000)[0].text == "B"


def openai(body):
    if body.get("reasoning_effort") != "low":
        return completion("At once.")
    if "temperature" in body:
        return 400, {"error": "Unsupported value: 'temperature'"}
    text = "Reasoned." if body["max_tokens"] > 700 else ""
    return completion(text, completion_tokens=700, completion_tokens_details={"reasoning_tokens": 698})


def anthropic(body):
    if "thinking" not in body:
        return completion("At once.")
    if not 1024 <= body["thinking"]["budget_tokens"] < body["max_tokens"] or body.get("temperature", 1) != 1:
        return 400, {"error": "invalid_request_error"}
    return completion("Reasoned.", completion_tokens=700)


def openrouter(body):
    response = completion("At once.")
    if body.get("reasoning", {}).get("effort"):
        response = completion("", completion_tokens=700)
        response["choices"][0]["message"]["reasoning"] = "Reasoned."
    return response


@pytest.mark.parametrize("chat", [openai, anthropic, openrouter])
def test_a_thought_uses_the_servers_own_switch_and_other_calls_do_not(chat):
    thought, plain, _ = exchange(chat, question(think=True, max_tokens=256), question())
    assert (thought.text, thought.completion_tokens, plain.text) == ("Reasoned.", 700, "At once.")


def test_a_server_that_cannot_continue_gets_a_thought_as_a_finished_turn():
    seen = []
    call = question(thought="It is round.", prefix="Answer:", letters=2)
    assert exchange(lambda body: seen.append(body) or healthy(body), call)[0].logprobs
    asked, thought, last = seen[-1]["messages"]
    assert (asked["content"], thought) == (ITEM, {"role": "assistant", "content": "It is round."})
    assert (last["role"], last["content"].endswith("\nAnswer:")) == ("user", True)
    assert "continue_final_message" not in seen[-1]


@pytest.mark.parametrize(
    ("leaves_open", "goes_on", "prefill"), [(True, True, "yes"), (False, True, "no"), (True, False, "no")]
)
def test_a_silent_continuation_is_known_by_its_tokens_and_its_reply(leaves_open, goes_on, prefill):
    def chat(body):
        turns = body["messages"]
        is_open = leaves_open and turns[-1]["role"] == "assistant"
        tokens = sum(5 + len(str(turn["content"])) // 4 for turn in turns) + (-2 if is_open else 3)
        rest = str(turns[0]["content"]).partition(turns[-1]["content"] if len(turns) == 2 else "\0")[2]
        return completion(rest if goes_on and rest else "B", prompt_tokens=tokens)

    assert exchange(chat)[0]["prefill"] == prefill


def test_an_item_is_not_lost_to_our_own_limit_on_a_wordy_reply():
    def wordy(body):
        return (
            completion("Well, it is B. Answer: B")
            if body["max_tokens"] > 99
            else completion("Well, it", finish="length")
        )

    async def main():
        async with (
            serving({CHAT: wordy}) as url,
            started(HttpModel(ModelSettings(model="m", url=url))) as model,
        ):
            return await ask_choice(model.complete, question(prefix="Answer:", letters=2), ["cyst", "mass"])

    assert asyncio.run(main()).place == 1


@pytest.mark.parametrize(
    "message",
    [
        "max_tokens is too large: 2048. This model supports at most 1024 completion tokens",
        "max_tokens: 2048 > 1024, which is the maximum allowed number of output tokens",
        "`max_completion_tokens` must be less than or equal to `1024`",
        "Invalid max_tokens value, the valid range of max_tokens is [1, 1024]",
    ],
)
def test_a_cap_on_replies_is_not_blamed_on_an_item(message):
    chat = for_item(lambda body: (400, {"error": {"message": message}}))
    with pytest.raises(ContextOverflow, match="allows no reply as long as 2048 tokens"):
        exchange(chat, question(think=True, max_tokens=2048))
    with pytest.raises(InputError, match="ask for fewer tokens") as error:
        exchange(chat, question(max_tokens=2048))
    assert not isinstance(error.value, Refusal)


def test_a_follow_up_gets_as_much_room_as_the_server_allows():
    def chat(body):
        if (tokens := body.get("max_tokens") or body["max_completion_tokens"]) > 600:
            return 400, {"error": {"message": f"max_tokens is too large: {tokens}"}}
        return completion("Answer: B") if tokens == 512 else completion("Well, first", finish="length")

    async def main():
        async with (
            serving({CHAT: for_item(chat)}) as url,
            started(HttpModel(ModelSettings(model="m", url=url))) as model,
        ):
            return await ask_choice(model.complete, question(letters=4), ["w", "x", "y", "z"])

    assert asyncio.run(main()).place == 1
