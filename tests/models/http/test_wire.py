import math

import orjson
import pytest

from evolve.data.images.picture import Picture
from evolve.models.http.endpoint import TransientError
from evolve.models.http.logprobs import MissingLogprobs
from evolve.models.http.request import NEUTRAL_SAMPLING, Dialect, RequestEncoder
from evolve.models.http.response import read_reply
from evolve.models.types import Call, Message

CALL = Call((Message("user", ("Which?",)),), prefix="Answer:", letters=2, seed=3)
EXACT = Dialect("m", "token ids", True, NEUTRAL_SAMPLING, ((1, 11), (2, 12), (3, 13)))


def response(*tokens, content=" A", finish="length"):
    listed = [
        {"token": next(iter(top)), "top_logprobs": [{"token": t, "logprob": v} for t, v in top.items()]}
        for top in tokens
    ]
    choice = {"message": {"content": content}, "logprobs": {"content": listed}, "finish_reason": finish}
    return {"choices": [choice], "usage": {"prompt_tokens": 9, "prompt_tokens_details": {"cached_tokens": 4}}}


def test_one_token_is_asked_for_with_every_sampling_setting():
    body = orjson.loads(RequestEncoder().body(CALL, EXACT))
    assert body["messages"][-1] == {"role": "assistant", "content": "Answer:"}
    assert (body["max_tokens"], body["logprob_token_ids"]) == (1, [1, 11, 2, 12])
    assert (body["temperature"], body["top_p"], body["top_k"], body["repetition_penalty"]) == (0, 1, -1, 1)
    assert "top_logprobs" not in body


def test_pictures_are_right_after_the_cache_has_turned_over():
    encoder = RequestEncoder(cache_bytes=150)
    for data, encoded in [(b"one", "b25l"), (b"two", "dHdv"), (b"six", "c2l4"), (b"one", "b25l")]:
        body = encoder.body(Call((Message("user", (Picture(data.decode(), data),)),)), EXACT)
        (part,) = orjson.loads(body)["messages"][0]["content"]
        assert part["image_url"]["url"] == f"data:image/jpeg;base64,{encoded}"


def test_a_picture_larger_than_the_cache_is_still_sent():
    body = RequestEncoder(cache_bytes=10).body(Call((Message("user", (Picture("d", b"one"),)),)), EXACT)
    assert b"base64,b25l" in body


def score(continuation, *tokens):
    """Read a continuation from prompt tokens whose log-probabilities are -1, -2, -4, ... from the end."""
    entries = [{"decoded_token": text, "logprob": -(2.0**i)} for i, text in enumerate(reversed(tokens))]
    scored = response() | {"prompt_logprobs": [None, *({"7": entry} for entry in reversed(entries))]}
    reply = read_reply(scored, Call(CALL.messages, continuations=(continuation,)), EXACT)
    return reply.logprobs, reply.lengths


@pytest.mark.parametrize(
    ("continuation", "tokens", "length"),
    [
        ("a mass", ["<image>", "a", " mass", ":", " a", " mass"], 2),
        ("12 mm", [":", " ", "1", "2", " mm"], 4),
        ("mass", ["assistant", "\n", "mass"], 1),
        (".5", ["Answer", ": .", "5"], 2),
        ("\u80ba", [":", " ", "", "", "\u80ba"], 4),
        ("cafe\u0301 ", [":", " caf", "\u00e9"], 2),
        ("a mass", [":", "a", "mass"], 2),
        ("<image>", [":", " <", "\u200b", "image", ">"], 4),
    ],
)
def test_a_continuation_is_found_by_its_text_at_the_end_of_the_prompt(continuation, tokens, length):
    assert score(continuation, *tokens) == ((1.0 - 2**length,), (length,))


@pytest.mark.parametrize(("continuation", "tokens"), [("mass", [":", " mass", "<eot>"]), (" ", [":", " "])])
def test_a_prompt_that_does_not_end_with_the_continuation_gives_no_probability(continuation, tokens):
    assert score(continuation, *tokens) == (None, ())


def test_without_token_ids_a_word_is_scored_by_its_longest_listed_beginning():
    top = {" Yes": 0.4, "Yes": 0.1, " Y": 0.05, " Un": 0.2, " U": 0.02}
    call = Call(CALL.messages, prefix="Answer:", words=("Yes", "Unsure", "No"))
    listed = response({token: math.log(p) for token, p in top.items()})
    reply = read_reply(listed, call, Dialect("m", "top logprobs", prefill=True))
    assert [math.exp(value) for value in reply.logprobs] == pytest.approx([0.5, 0.2, 0.01])


def test_words_that_are_all_outside_the_list_have_no_probabilities():
    call = Call(CALL.messages, words=("Yes", "No"))
    reply = read_reply(response({"The": -0.1, "It": -3.0}), call, Dialect("m", "top logprobs", prefill=True))
    assert (reply.logprobs, reply.truncated) == (None, False)


@pytest.mark.parametrize(
    ("message", "text"),
    [
        ({"reasoning": "\nIt is round.\n", "content": "\n\nB"}, "It is round.\nB"),
        ({"reasoning_content": "It is", "content": None}, "It is"),
        ({"content": "<think>\nIt is round.\n</think>\n\nB"}, "It is round.\nB"),
        ({"content": "It is round.\n</think>\n\nB"}, "It is round.\nB"),
        ({"content": "<think>\nIt is"}, "It is"),
    ],
)
def test_a_thought_is_all_that_the_model_wrote_without_its_marks(message, text):
    written = {"choices": [{"message": message, "finish_reason": "length"}]}
    reply = read_reply(written, Call(CALL.messages, think=True), EXACT)
    assert (reply.text, reply.truncated) == (text, True)


def test_both_spellings_of_a_letter_are_added_and_nothing_is_renormalised():
    top = {" The": 0.5, " A": 0.2, "A": 0.1, " B": 0.04, "B": 0.01}
    reply = read_reply(response({token: math.log(p) for token, p in top.items()}), CALL, EXACT)
    assert [math.exp(value) for value in reply.logprobs] == pytest.approx([0.3, 0.05])
    assert (reply.prompt_tokens, reply.cached_tokens, reply.truncated) == (9, 4, False)


def test_a_letter_that_was_asked_for_by_id_must_be_there():
    with pytest.raises(MissingLogprobs):
        read_reply(response({" A": -0.1, " The": -3.0, " It": -4.0}), CALL, EXACT)


def test_an_article_is_not_scored_as_a_letter_where_the_model_wrote_freely():
    written = response({"A": -0.1, "B": -3.0}, {" mass": -0.1}, content="A mass", finish="stop")
    assert read_reply(written, CALL, Dialect("m", "top logprobs")).logprobs is None


def test_null_content_is_an_empty_reply():
    out_of_tokens = response(content=None) | {"usage": {"completion_tokens": CALL.max_tokens}}
    reply = read_reply(out_of_tokens, CALL, Dialect("m"))
    assert (reply.text, reply.logprobs, reply.truncated) == ("", None, True)


@pytest.mark.parametrize(
    "broken",
    [None, [], {}, {"choices": []}, {"choices": [{}]}, response(content=3), response(finish="abort")],
)
def test_a_malformed_response_is_a_transient_error(broken):
    with pytest.raises(TransientError):
        read_reply(broken, CALL, Dialect("m"))
