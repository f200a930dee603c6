"""Responses that are empty, impossible, huge or errors in disguise. None may become a reply."""

import asyncio
import gzip
import json
import math
import tracemalloc
from contextlib import suppress
from copy import deepcopy
from itertools import chain, repeat
from random import Random

import pytest
from aiohttp import web

from evolve.errors import ContextOverflow, EvolveError, InputError
from evolve.models.calllog import read_reply as read_line
from evolve.models.calllog import reply_line
from evolve.models.http.endpoint import Endpoint, RequestRejected, TransientError
from evolve.models.http.listing import read_listing
from evolve.models.http.logprobs import InvalidLogprobs, MissingLogprobs, NoLetter, RawLogits, check_likeliest
from evolve.models.http.request import Dialect
from evolve.models.http.response import EmptyReply, read_reply
from evolve.models.settings import ModelSettings
from evolve.models.types import Reply
from tests.models.http.mock_server import ITEM, completion, exchange, for_item, healthy, question

LETTERS = question(letters=2)
LISTED = Dialect("m", "top logprobs")


def at_first(response, times):
    """Returns a chat route that gives this response to the item so many times, and then recovers."""
    faults = chain(repeat(True, times), repeat(False))
    return for_item(lambda body: response if next(faults) else healthy(body))


@pytest.mark.parametrize("shift", [25.0, -100.0])
def test_a_server_that_sends_logits_is_refused_at_the_start(shift):
    with pytest.raises(InputError, match=r"raw logits.*--logprobs-mode"):
        exchange(lambda body: completion("B", {"B": shift, "A": shift - 3}))


def test_logits_that_appear_later_stop_the_run():
    with pytest.raises(InputError, match=r"127.0.0.1.*raw logits"):
        exchange(for_item(lambda body: completion("B", {"B": 21.0, "A": 18.0})), LETTERS)


def test_scores_below_zero_that_are_not_normalised_keep_their_ratio():
    top = {"B": 0.0, " B": 0.0, "A": -0.2, " A": -0.2}
    assert read_reply(completion("B", top), LETTERS, LISTED).logprobs == pytest.approx((-0.2, 0.0))


def test_a_log_probability_that_is_rounded_above_zero_is_read_as_zero():
    assert read_reply(completion("B", {"B": 1e-6, "A": -15.0}), LETTERS, LISTED).logprobs == (-15.0, 0.0)


EMPTY = [
    completion(""),
    completion(None),
    completion("", completion_tokens=0),
    completion("", finish=None),
    completion("", finish="length"),
    completion(None, finish="length") | {"usage": None},
]


@pytest.mark.parametrize("empty", EMPTY)
@pytest.mark.parametrize(("call", "logprobs"), [(question(), None), (LETTERS, (-3.0, -0.1))])
def test_an_empty_reply_is_asked_for_again(empty, call, logprobs):
    assert exchange(at_first(empty, 2), call)[0] == Reply("B", logprobs, 9, 1)


def test_a_model_that_always_ends_its_turn_at_once_has_said_nothing():
    assert exchange(for_item(lambda body: completion("")), question())[0] == Reply("", None, 9, 1)


def test_a_server_that_has_begun_to_say_nothing_to_everything_is_failing():
    broken = []

    def chat(body):
        broken.extend([True] * (ITEM in str(body)))
        return completion("") if broken else healthy(body)

    with pytest.raises(EvolveError, match="an empty reply"):
        exchange(chat, question(), patience=0.1)


def test_an_empty_reply_for_which_no_token_was_written_is_never_believed():
    with pytest.raises(EvolveError, match="an empty reply"):
        exchange(for_item(lambda body: completion("", completion_tokens=0)), question(), patience=0.1)


def test_a_model_that_ran_out_of_tokens_or_only_thought_is_believed_at_once():
    cut_off = completion(None, finish="length", completion_tokens=32)
    assert read_reply(cut_off, question(), LISTED) == Reply("", None, 9, 32, truncated=True)
    thought = completion("")
    thought["choices"][0]["message"]["reasoning"] = "Hard to say."
    assert read_reply(thought, question(), LISTED) == Reply("", None, 9, 1)
    with pytest.raises(EmptyReply):
        read_reply(completion(None, finish="length", completion_tokens=0), question(), LISTED)


@pytest.mark.parametrize("call", [LETTERS, question()])
def test_a_reply_of_whitespace_is_empty_unless_it_was_cut_off(call):
    def response(finish):
        return {"choices": [{"message": {"content": " \n"}, "finish_reason": finish}]}

    with pytest.raises(EmptyReply):
        read_reply(response("stop"), call, LISTED)
    assert read_reply(response("length"), question(), LISTED).truncated


def test_zeros_in_place_of_probabilities_are_not_read_as_a_tie():
    with pytest.raises(MissingLogprobs):
        read_reply(completion("B", {"A": 0.0, "B": 0.0}), LETTERS, LISTED)


def test_a_filtered_reply_is_a_refusal_and_not_an_answer():
    with pytest.raises(InputError, match="content filter"):
        exchange(for_item(lambda body: completion("", finish="content_filter")), question())


@pytest.mark.parametrize(
    "top",
    [
        {"B": math.nan, "A": math.nan},
        {"B": -0.1, "A": math.nan},
        {"B": None, "A": None},
        {"B": None, "A": -3.0, "The": -4.0},
        {"B": math.inf, "A": -3.0},
    ],
)
def test_probabilities_that_are_not_numbers_are_asked_for_again_and_then_named(top):
    assert exchange(at_first(completion("B", top), 2), LETTERS)[0].logprobs == (-3.0, -0.1)
    with pytest.raises(EvolveError, match="NaN or null"):
        exchange(for_item(lambda body: completion("B", top)), LETTERS, patience=0.02)


@pytest.mark.parametrize("impossible", [None, -math.inf])
def test_a_token_that_cannot_follow_is_less_likely_than_all_the_others(impossible):
    reply = read_reply(completion("B", {"B": -0.1, "The": -3.0, "A": impossible}), LETTERS, LISTED)
    assert reply.logprobs == (-3.0 - math.log(2), -0.1)


def scored_prompt(value):
    return completion() | {"prompt_logprobs": [None, {"7": {"decoded_token": "mass", "logprob": value}}]}


@pytest.mark.parametrize(
    ("value", "error"), [(math.nan, InvalidLogprobs), (None, InvalidLogprobs), (12.0, RawLogits)]
)
def test_a_continuation_is_checked_like_a_letter(value, error):
    with pytest.raises(error):
        read_reply(scored_prompt(value), question(continuations=("mass",)), LISTED)


def test_half_a_surrogate_pair_is_read_as_a_replacement_character():
    reply, _ = exchange(for_item(lambda body: completion("B \U0001f600 \ud83d")), question())
    assert reply.text == "B \U0001f600 \ufffd"


@pytest.mark.parametrize("count", [1e30, 10**30, -5, math.nan, math.inf, "many", [], {}])
def test_an_impossible_count_of_tokens_is_ignored(count):
    usage = {"prompt_tokens": count, "completion_tokens": count}
    response = completion(**usage, prompt_tokens_details={"cached_tokens": count})
    assert exchange(lambda body: response, question())[0] == Reply("B")


@pytest.mark.parametrize("how", ["declared", "endless", "compressed"])
def test_a_huge_response_is_refused_without_being_held_in_memory(how):
    bomb, piece = gzip.compress(bytes(100 << 20), 1) if how == "compressed" else b"", bytes(1 << 18)

    async def huge(request):
        if bomb:
            return web.Response(body=bomb, headers={"Content-Encoding": "gzip"})
        response = web.StreamResponse(headers={"Content-Length": str(1 << 40)} if how == "declared" else {})
        await response.prepare(request)
        with suppress(ConnectionError):
            while True:
                await response.write(piece)
        return response

    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="over the limit of 16 MiB"):
            exchange(for_item(lambda body: huge), question())
        assert tracemalloc.get_traced_memory()[1] < 80 << 20
    finally:
        tracemalloc.stop()


def test_a_compressed_response_is_read():
    async def compressed(request):
        body = gzip.compress(json.dumps(completion()).encode())
        return web.Response(body=body, headers={"Content-Encoding": "gzip"})

    assert exchange(lambda body: compressed, question())[0].text == "B"


def test_a_text_is_limited_by_the_tokens_that_its_call_allows():
    long = completion("x" * 200_000)
    assert len(read_reply(long, question(max_tokens=10_000), LISTED).text) == 200_000
    with pytest.raises(RequestRejected, match="100,000 characters"):
        read_reply(long, question(), LISTED)


@pytest.mark.parametrize(
    ("response", "error"),
    [
        ({"error": {"message": "Out of credit"}}, EvolveError),
        ({"error": "Out of credit", "choices": []}, EvolveError),
        ({"object": "error", "message": "Out of credit", "code": 402}, InputError),
        (completion() | {"error": {"message": "Out of credit", "code": "503"}}, EvolveError),
        ({"choices": [{"error": {"message": "Out of credit"}, "message": {"content": "B"}}]}, EvolveError),
        ({"error": {"message": "Out of credit: over the maximum context length"}}, ContextOverflow),
    ],
)
def test_an_error_inside_a_200_is_quoted_and_treated_by_its_own_status(response, error):
    with pytest.raises(error, match="Out of credit"):
        exchange(for_item(lambda body: response), question(), patience=0.02)


def test_an_error_inside_a_200_that_passes_is_waited_out():
    assert exchange(at_first({"error": {"message": "Loading", "code": 503}}, 2), question())[0].text == "B"


ODD = [
    None,
    True,
    0,
    -1,
    1e30,
    10**400,
    math.nan,
    math.inf,
    -math.inf,
    "",
    "A",
    "\ud800",
    [],
    [[]],
    {},
    {"": 1},
]


def damaged(value, rng):
    """Returns JSON with one value somewhere in it replaced or removed."""
    if not isinstance(value, dict | list) or not value or rng.random() < 0.1:
        return deepcopy(rng.choice(ODD))
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = damaged(value[key], rng)
    return value


def test_any_response_gives_a_known_error_or_a_reply_that_can_be_logged():
    rng, read = Random(0), 0
    whole = scored_prompt(-2.0) | completion("B", {"B": -0.1, " A": -3.0, "Yes": -4.0, "No": -5.0})
    kinds = [{}, {"think": True}, {"letters": 2}, {"words": ("Yes", "No")}, {"continuations": ("mass",)}]
    dialects = [
        LISTED,
        Dialect("m"),
        Dialect("m", "token ids", prefill=True, echo=True, word_ids=((1,), (2,))),
    ]
    for _ in range(10_000):
        response = json.loads(json.dumps(whole))
        for _ in range(rng.randint(1, 3)):
            response = damaged(response, rng)
        call = question(prefix=rng.choice(["", "Answer:"]), **rng.choice(kinds))
        with suppress(TransientError, RequestRejected, NoLetter, RawLogits):
            reply = read_reply(response, call, rng.choice(dialects))
            assert all(-1e9 < value <= 0.02 for value in reply.logprobs or ())
            logged, _ = read_line(reply_line("0" * 24, reply, 0.0))
            assert (logged.text, logged.prompt_tokens) == (reply.text, reply.prompt_tokens)
            read += 1
    assert read > 3000


def test_any_error_or_list_of_models_gives_a_known_error_or_text_that_can_be_stored():
    rng, endpoint = Random(0), Endpoint("http://127.0.0.1:1/v1", ModelSettings(model="m"), None)
    bodies = [
        {"error": {"message": "No.", "code": 400, "status": 503}},
        {"choices": [{"error": {"message": "No.", "code": 502}}]},
        {"data": [{"id": "m", "owned_by": "vllm", "root": "m", "max_model_len": 8, "meta": {"n_ctx": 8}}]},
        completion("B", {"B": -0.1}),
    ]

    async def request(*_, **__):
        return damaged(deepcopy(rng.choice(bodies)), rng)

    async def outcome():
        try:
            check_likeliest(await endpoint.chat("/v1", b""))
            listing = await read_listing(endpoint, "/v1", "m")
            return InputError(listing.lacking(endpoint, "m")) if listing and listing.others else listing
        except (TransientError, RequestRejected, InputError) as error:
            return error

    async def main():
        return [await outcome() for _ in range(5000)]

    endpoint.request = request
    found = {type(result).__name__: str(result).encode() for result in asyncio.run(main())}
    assert found.keys() >= {"Listing", "Busy", "RequestRejected", "InputError", "RawLogits"}
