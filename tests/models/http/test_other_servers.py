"""Servers, tokenizers and chat templates that differ from the simulator's, each as a small stand-in."""

import math
import re

import pytest

from evolve.data.images.picture import Picture
from evolve.errors import InputError
from evolve.models.settings import ModelSettings
from tests.models.http.mock_server import CHAT, ITEM, completion, exchange, healthy, question

LETTERS = question(prefix="Answer:", letters=2)


def llama_cpp(echo):
    """Continues any final assistant's turn, whatever the request's fields say."""

    def prompt(body):
        last = body["messages"][-1]
        return f"model: {last['content']}" if last["role"] == "assistant" else "model:"

    def chat(body):
        last = body["messages"][-1]
        if last["role"] == "user":
            return completion("The", {"The": -0.1, "It": -3.0})
        return completion(last["content"] * echo + " B", {" B": -0.1, " A": -3.0})

    return {CHAT: chat, "/apply-template": lambda body: {"prompt": prompt(body)}}


@pytest.mark.parametrize(("echo", "owner"), [(True, "llamacpp"), (True, "a proxy"), (False, "llamacpp")])
def test_a_server_that_continues_by_default_gives_probabilities_and_no_echo(echo, owner):
    calls = [LETTERS, question(prefix="It is <image>"), question(prefix="Answer:", thought="It is round.")]
    scored, free, after_thought, details = exchange(llama_cpp(echo), *calls, owner=owner)
    assert (scored.logprobs, details["prefill"]) == ((-3.0, -0.1), "yes")
    assert scored.text == free.text == after_thought.text == " B"


def test_a_model_that_writes_the_prefix_itself_is_not_taken_to_continue():
    assert exchange(lambda body: completion("Answer: B"))[0]["prefill"] == "no"


def hosted(seen, efforts, thinking):
    """Rejects `max_tokens`, and any call whose limit leaves no room after `thinking` tokens."""

    def chat(body):
        seen.append(body)
        if "max_tokens" in body:
            return 400, {"error": "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'."}
        if body.get("reasoning_effort") not in (None, *efforts):
            return 400, {"error": "Unsupported value: 'reasoning_effort'."}
        if body["max_completion_tokens"] < (16 if "reasoning_effort" in body else max(16, thinking)):
            return 400, {"error": "Not finished, because max_tokens or model output limit was reached."}
        return healthy(body)

    return chat


@pytest.mark.parametrize(
    ("efforts", "thinking", "settings", "sent"),
    [
        ([], 0, {}, (16, None)),
        (["none"], 500, {}, (16, "none")),
        (["minimal"], 500, {}, (16, "minimal")),
        ([], 500, {"answer_tokens": 600}, (600, None)),
    ],
)
def test_a_server_that_rejects_one_token_is_asked_for_more(efforts, thinking, settings, sent):
    reply, _ = exchange(hosted(seen := [], efforts, thinking), question(letters=2), **settings)
    assert reply.logprobs == (-3.0, -0.1)
    assert (seen[-1]["max_completion_tokens"], seen[-1].get("reasoning_effort")) == sent


def test_a_hosted_model_that_must_think_is_told_to_be_given_room():
    with pytest.raises(InputError, match="raise its `answer_tokens`"):
        exchange(hosted([], [], 500))


def ollama(body):
    """Ignores the template's switch. The first token is the mark that opens the thought."""
    if body.get("reasoning_effort") == "none":
        return healthy(body)
    response = completion("", finish="length", completion_tokens=body["max_tokens"])
    response["choices"][0]["message"]["reasoning"] = "Let me see" if body["max_tokens"] > 1 else ""
    return response


def test_thinking_is_switched_off_by_its_effort_and_on_again_for_a_thought():
    answer, thought, details = exchange(ollama, question(letters=2), question(think=True))
    assert (answer.logprobs, thought.text, details["reasoning effort"]) == (
        (-3.0, -0.1),
        "Let me see",
        "none",
    )


def test_no_effort_is_sent_to_a_model_that_does_not_think():
    assert "reasoning effort" not in exchange(healthy)[0]


def test_extra_body_is_added_to_every_request_and_null_leaves_a_field_out():
    seen, extra = [], {"service_tier": "flex", "chat_template_kwargs": {"style": 1}, "temperature": None}
    exchange(lambda body: seen.append(body) or healthy(body), question(), extra_body=extra)
    assert all(body["service_tier"] == "flex" and "temperature" not in body for body in seen)
    assert seen[-1]["chat_template_kwargs"] == {"enable_thinking": False, "style": 1}


def test_extra_body_is_part_of_a_calls_key_only_if_it_is_given():
    assert ModelSettings(model="m").identity() == {"model": "m"}
    assert ModelSettings(model="m", extra_body={"a": None}).identity() == {
        "model": "m",
        "extra_body": {"a": None},
    }


@pytest.mark.parametrize("extra", [{"stream": True}, {"temperature": 1}, {"messages": None}, {"a": 10**30}])
def test_extra_body_cannot_change_what_a_call_is(extra):
    with pytest.raises(InputError, match="extra_body"):
        ModelSettings.parse({"model": "m", "extra_body": extra}, "answerer")


class Vllm:
    """vLLM's routes for a given chat template, with a tokenizer that works as SentencePiece does."""

    def __init__(self, template):
        self.template, self.vocabulary, self.prompts = template, [], []
        self.routes = {CHAT: self.chat, "/tokenize": self.tokenize, "/detokenize": self.detokenize}

    def render(self, body):
        turns = [(m["role"], m["content"]) for m in body["messages"]]
        parts = [(r, [c] if isinstance(c, str) else [p.get("text", "<img>") for p in c]) for r, c in turns]
        return self.template(parts, body.get("continue_final_message"))

    def tokenize(self, body):
        text = self.render(body) if "messages" in body else " " + body["prompt"].removeprefix(" ")
        pieces = re.findall(r" ?\w+|.", text, re.DOTALL)
        self.vocabulary += [piece for piece in dict.fromkeys(pieces) if piece not in self.vocabulary]
        return {"tokens": [self.vocabulary.index(piece) for piece in pieces]}

    def detokenize(self, body):
        return {"prompt": "".join(self.vocabulary[token] for token in body["tokens"])}

    def chat(self, body):
        """After a bracket the model writes "B" or "No", and nearly never a token with a space."""
        self.prompts.append(self.render(body))
        likely = {"B": 0.8, "A": 0.1, "No": 0.06, "Yes": 0.02, " A": 1e-6, " Yes": 1e-6}
        top = {
            f"token_id:{i}" if body.get("return_tokens_as_token_ids") else self.vocabulary[i]: math.log(
                likely.get(self.vocabulary[i], 1e-7)
            )
            for i in body.get("logprob_token_ids", [])
        }
        return completion("B", {"\n": math.log(0.01)} | top if top else None)

    def ask(self, *calls, **options):
        return exchange(self.routes, *calls, owner="vllm", **options)


def plain(turns, continued):
    text = "".join(f"[{role}]{''.join(parts)}" for role, parts in turns)
    return text if continued else text + "[assistant]"


def test_a_letter_or_word_after_a_bracket_is_scored_on_its_token_without_a_space():
    calls = question(prefix="(", letters=2), question(prefix="(", words=("Yes", "No"))
    letters, words, _ = Vllm(plain).ask(*calls)
    assert [math.exp(value) for value in letters.logprobs] == pytest.approx([0.1, 0.8], abs=1e-5)
    assert [math.exp(value) for value in words.logprobs] == pytest.approx([0.02, 0.06], abs=1e-5)


def opening_with(thought, clean=str):
    def template(turns, continued):
        return plain([(role, map(clean, parts)) for role, parts in turns], continued) + thought * (
            not continued
        )

    return template


CHANNEL, THINK = "<|channel>thought\n<channel|>", "<think>\n\n</think>\n\n"


def without_channels(text):
    return re.sub(r"(?s)<\|channel>.*?(<channel\|>|$)|<channel\|>", "", text).strip()


@pytest.mark.parametrize(
    ("template", "opening"),
    [
        (opening_with(CHANNEL, without_channels), CHANNEL),
        (opening_with(THINK), THINK),
        # An answer must not be put inside a thought that is still open.
        (opening_with("<think>\n"), ""),
    ],
)
def test_a_continued_turn_gets_the_empty_thought_that_a_new_turn_has(template, opening):
    (server := Vllm(template)).ask(LETTERS)
    assert server.prompts[-1] == f"[user]{ITEM}[assistant]{opening}Answer:"


def test_an_empty_thought_that_cannot_be_added_gives_a_warning(caplog):
    server = Vllm(opening_with(CHANNEL, lambda text: text.replace("channel", "")))
    assert server.ask(LETTERS)[-1]["empty thought"] == "missing"
    assert server.prompts[-1].endswith("[assistant]Answer:")
    assert "empty thought" in caplog.text


def images_first(turns, continued):
    return plain(
        [(role, sorted(parts, key=lambda part: part != "<img>")) for role, parts in turns], continued
    )


@pytest.mark.parametrize(
    ("template", "caption", "order", "warned"),
    [
        (plain, ["Image 1:"], "as sent", 0),
        (images_first, ["Image 1:"], "all together", 1),
        (images_first, [], "all together", 0),
    ],
)
def test_a_server_that_moves_images_away_from_their_captions_gives_one_warning(
    template, caption, order, warned, caplog
):
    call = question(*caption, Picture("d", b"x"), ITEM)
    assert Vllm(template).ask(call, call)[-1]["image order"] == order
    assert caplog.text.count("--interleave-mm-strings") == warned


def test_the_order_of_images_is_unknown_where_a_server_does_not_show_its_prompts():
    assert "image order" not in exchange(healthy, owner="vllm")[0]
