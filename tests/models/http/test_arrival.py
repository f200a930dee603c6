"""Every image and the whole prompt reach the model, or the run stops."""

import json
import math

import pytest

from evolve import evaluate
from evolve.errors import InputError
from evolve.models.http.conventions import plain_picture
from evolve.models.http.logprobs import continuation_logprobs
from evolve.models.simulated import wire
from evolve.models.simulated.server import SimServer
from evolve.models.types import Reply
from tests.models.http.mock_server import ITEM, completion, exchange, question

FRAMES = [plain_picture(colour) for colour in ("red", "green", "blue")]


def sizes(body):
    """Returns the tokens of each part of a request, as a negative number for an image."""
    contents = [m["content"] for m in body["messages"]]
    parts = [p for c in contents for p in ([{"text": c}] if isinstance(c, str) else c)]
    return [len(part["text"]) // 4 if "text" in part else -300 for part in parts]


def images_kept(choose):
    return lambda parts: sum(n for n in parts if n >= 0) - sum(choose([n for n in parts if n < 0]))


def whole(parts):
    return sum(map(abs, parts))


def earliest_dropped(parts, context=800):
    return whole(next((parts[n:] for n in range(len(parts)) if whole(parts[n:]) <= context), parts[-1:]))


def counting(count, seen=None):
    def chat(body):
        if seen is not None:
            seen.append(body)
        tokens = count(sizes(body))
        return completion(prompt_tokens=tokens) if tokens else (400, {"error": "maximum context length"})

    return chat


@pytest.mark.parametrize(
    "kept", [lambda each: [], lambda each: each[-1:], lambda each: each[:1], lambda each: each[:2]]
)
def test_a_server_that_drops_images_is_refused(kept):
    with pytest.raises(InputError, match=r"drops images.*image \d of 3"):
        exchange(counting(images_kept(kept)), question(ITEM), question(*FRAMES, ITEM))


@pytest.mark.parametrize(
    ("count", "parts"),
    [
        (lambda parts: min(whole(parts), 2048), [FRAMES[0], "pulse 70. " * 900]),
        (lambda parts: min(whole(parts), 777), [*FRAMES, ITEM]),
        (earliest_dropped, ["Image 1:", FRAMES[0], "Image 2:", FRAMES[1], "Image 3:", FRAMES[2], ITEM]),
        (lambda parts: whole([min(n, 1000) for n in parts]), [FRAMES[0], "pulse 70. " * 500]),
    ],
    ids=["text", "images", "earliest parts", "each text"],
)
def test_a_server_that_cuts_a_long_prompt_is_refused_and_still_answers_short_ones(count, parts):
    short = question(*FRAMES[:2], ITEM)
    assert exchange(counting(count), short)[0].text == "B"
    with pytest.raises(InputError, match=r"cuts the prompt.*OLLAMA_CONTEXT_LENGTH"):
        exchange(counting(count), short, question(*parts))


@pytest.mark.parametrize(
    "count",
    [
        whole,
        lambda parts: 9,
        lambda parts: whole(parts) if whole(parts) < 3150 else None,
        lambda parts: min(whole(parts), 3200),
        lambda parts: whole(parts) + 900 * (sum(n < 0 for n in parts) == 1),
    ],
    ids=["plain", "constant", "rejects", "nearly full", "tiles a single image"],
)
def test_a_sound_server_raises_no_alarm_and_few_calls_are_tested(count):
    calls = [question(*FRAMES[: 1 + n % 3], "pulse 70. " * (800 + n)) for n in range(40)]
    *replies, _ = exchange(counting(count, seen := []), *calls)
    assert {reply.text for reply in replies} == {"B"}
    assert count is not whole or len(seen) < 40 + 30


def test_a_server_that_counts_no_images_is_believed_if_the_model_sees_them():
    shown = {picture.digest: picture for picture in FRAMES}

    def chat(body):
        pictures = wire.read_pictures(wire.image_parts(body), None)
        colour = next((name for name, p in shown.items() if pictures and p.data == pictures[0].data), "none")
        return completion(colour, prompt_tokens=images_kept(lambda each: [])(sizes(body)))

    assert exchange(chat, question(*FRAMES, ITEM))[0].text == "red"


def test_eval_names_the_item_whose_prompt_was_cut_and_scores_nothing(tmp_path, monkeypatch):
    rows = [
        {"id": id_, "question": text, "options": ["x", "y"], "answer": "A"}
        for id_, text in [("brief", "Which?"), ("diary", "pulse 70. " * 700)]
    ]
    (tmp_path / "items.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    tokens = wire.prompt_tokens
    monkeypatch.setattr(wire, "prompt_tokens", lambda call: min(tokens(call), 1024))
    with (
        SimServer(lambda call: Reply("A"), logprobs=False).in_thread() as server,
        pytest.raises(InputError, match=r"'diary'.*cuts the prompt"),
    ):
        evaluate(
            "fixed", tmp_path / "items.jsonl", tmp_path / "out", {"model": "simulated", "url": server.url}
        )
    assert not (tmp_path / "out/predictions.jsonl").exists()


def pieces(text, size):
    """Returns a text's bytes in tokens of a size, each decoded by itself."""
    data = text.encode()
    return [data[n : n + size].decode(errors="replace") for n in range(0, len(data), size)]


@pytest.mark.parametrize("option", ["嚢胞", "異常 なし", "낭종이 보임", "œdème aigu", "größer 🙂", "が"])
@pytest.mark.parametrize("prefix", ["Answer:", "答えは"])
@pytest.mark.parametrize("size", [1, 2])
def test_a_character_that_is_split_over_tokens_is_scored_whole(option, prefix, size):
    own = pieces(f" {option}", size)
    tokens = [(text, -5.0) for text in pieces(f"所見\n{prefix}", size)] + [(text, -1.0) for text in own]
    positions = [None, *({"1": {"logprob": value, "decoded_token": text}} for text, value in tokens)]
    assert math.fsum(continuation_logprobs(positions, option)) == -len(own)
    assert not continuation_logprobs(positions, option + "x")


def test_a_token_that_is_named_after_its_byte_is_part_of_a_character():
    tokens = ["Answer", ":", " ", "<0xE9>", "<0xAA>", "<0xA8>", "折"]
    positions = [None, *({"1": {"logprob": -1.0, "decoded_token": text}} for text in tokens)]
    assert continuation_logprobs(positions, "骨折") == [-1.0] * 5
