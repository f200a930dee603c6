"""Encoding a call as the body of a chat-completions request."""

from base64 import b64encode
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any, Literal

import orjson
from cachetools import LRUCache

from evolve.data.images.picture import Picture
from evolve.models.http.image_cache import MOST_IMAGES
from evolve.models.parsing.special_tokens import escape_special_tokens
from evolve.models.types import Call

# vLLM takes any setting that is not sent from the model's generation config, which would silently change
# the replies.
NEUTRAL_SAMPLING = {
    "top_k": -1,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
}
NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}
THINKING = {"chat_template_kwargs": {"enable_thinking": True}}
PREFILL = {"continue_final_message": True, "add_generation_prompt": False}

# Common fields that some servers reject, with the field to send instead. None means that the field can be
# dropped: an answer at temperature 0 needs no seed, and `top_p` is only ever 1.
REPLACEMENTS = {"max_tokens": "max_completion_tokens", "seed": None, "top_p": None}

# How the probabilities of the next token are requested.
ProbabilityMode = Literal["token ids", "top logprobs", "text"]
# How an earlier thought is put in the assistant's turn: in the message's `reasoning` field, between
# <think> tags in its content, or as plain text.
ThoughtFormat = Literal["field", "tags", "plain"]
# The field that switches reasoning on: the chat template's, or that of OpenAI, OpenRouter or Anthropic.
ReasoningSwitch = Literal["template", "reasoning_effort", "reasoning", "thinking"]
# The most tokens of reasoning that each effort stands for. Anthropic's smallest budget is the first.
_EFFORTS = {1024: "low", 8192: "medium", 24576: "high"}
# Follows a thought that had to be sent as a finished turn.
_AFTER_THOUGHT = "Now answer the question, in the form that it asks for."


@dataclass(frozen=True, slots=True)
class ReasoningMode:
    """How a server is made to reason."""

    switch: ReasoningSwitch = "template"
    # Whether it withholds the reasoning. A reply that is cut off there is worthless, so it gets extra room.
    hidden: bool = False
    # Whether it rejects a temperature while it reasons.
    samples: bool = False


@dataclass(frozen=True, slots=True)
class Dialect:
    """The request fields that one server understands, and the token ids to put in them."""

    model: str
    mode: ProbabilityMode = "text"
    # Whether the server can continue an assistant's turn.
    prefill: bool = False
    # Non-standard fields that the server accepts, which are sent with every request.
    extras: Mapping[str, Any] = field(default_factory=dict)
    # For each letter from A, the tokens that spell it.
    token_ids: tuple[tuple[int, ...], ...] = ()
    # The value of `top_logprobs`.
    top: int = 20
    # The keys of REPLACEMENTS that the server rejects.
    rejected: frozenset[str] = frozenset()
    thought_format: ThoughtFormat = "plain"
    reasoning: ReasoningMode = ReasoningMode()
    # For each of a call's `words`, the tokens that begin it. Set for that call alone.
    word_ids: tuple[tuple[int, ...], ...] = ()
    # Whether the server caches an image under its `uuid`, after which the data can be left out.
    image_uuids: bool = False
    # Whether a reply begins with the turn that it continues.
    echo: bool = False
    # The text parts that give a continued turn the empty thought with which the template opens a new one.
    empty_thought: tuple[str, ...] = ()
    # The smallest `max_tokens` that the server accepts.
    least_tokens: int = 1
    # The user's own fields, which replace ours.
    extra_body: Mapping[str, Any] = field(default_factory=dict)

    def scores_next_token(self, call: Call) -> bool:
        """Whether the request for this call asks for the probabilities of the next token."""
        return bool(call.letters or call.words) and self.mode != "text"

    def continues(self, call: Call) -> bool:
        """Whether the server's reply starts where the call's prefix ends."""
        return self.prefill or not call.prefix


def scored_text(continuation: str) -> str:
    """Return a continuation as it is sent. Outer whitespace is dropped, as many templates would drop it."""
    return escape_special_tokens(continuation.strip())


def echoes(call: Call, dialect: Dialect) -> list[str]:
    """Return the texts with which a server may repeat a call's unfinished turn, longest first."""
    texts = [_open_turn(call, dialect.thought_format)["content"], escape_special_tokens(call.prefix)]
    # Some templates trim the turn, and a reasoning parser takes the thought out of it.
    forms = [form for text in texts for form in (text.lstrip(), text.strip()) if form]
    return [opening + form for opening in ("".join(dialect.empty_thought), "") for form in forms]


class RequestEncoder:
    """Builds request bodies, and caches the most recently used pictures in their encoded form."""

    def __init__(self, cache_bytes: int = 64 << 20) -> None:
        self._pictures: LRUCache[str, bytes] = LRUCache(
            cache_bytes, lambda url: max(len(url), cache_bytes // MOST_IMAGES)
        )
        self._uuids: LRUCache[str, str] = LRUCache(MOST_IMAGES)

    def body(self, call: Call, dialect: Dialect, cached: Container[str] = ()) -> bytes:
        """Return the JSON body for a call, without the data of the pictures whose digests are in `cached`.

        One request can score only one continuation.
        """
        messages = self._messages(call, dialect, cached)
        request: dict[str, Any] = {
            "model": dialect.model,
            "messages": messages,
            "max_tokens": call.max_tokens,
            "temperature": call.temperature,
            "top_p": 1.0,
            **dialect.extras,
        }
        if call.think:
            request = _merged(request, _reasoning_fields(call, dialect))
        if call.seed is not None:
            request["seed"] = call.seed % 2**63
        if dialect.prefill and len(messages) > len(call.messages):
            request |= PREFILL
        request |= _output_fields(call, dialect)
        request["max_tokens"] = max(request["max_tokens"], dialect.least_tokens)
        for name in dialect.rejected & request.keys():
            value = request.pop(name)
            if replacement := REPLACEMENTS[name]:
                request[replacement] = value
        return orjson.dumps(_merged(request, dialect.extra_body))

    def _messages(self, call: Call, dialect: Dialect, cached: Container[str]) -> list[dict[str, Any]]:
        turns = [(message.role, list(message.parts)) for message in call.messages]
        if call.thought.strip() and not dialect.prefill:
            turns += [("assistant", [call.thought.strip()]), ("user", [_AFTER_THOUGHT])]
        if call.prefix and not dialect.prefill:
            # The next best place for the start of the reply is the end of the question.
            turns[-1][1].append(call.prefix)
        messages = [{"role": role, "content": self._content(parts, dialect, cached)} for role, parts in turns]
        if dialect.prefill and (call.prefix or call.thought.strip() or call.continuations):
            turn = _open_turn(call, dialect.thought_format)
            has_marks = call.think or (call.thought.strip() and dialect.thought_format != "plain")
            if dialect.empty_thought and not has_marks:
                *first, last = dialect.empty_thought
                texts = [*first, last + turn["content"]]
                turn["content"] = [{"type": "text", "text": text} for text in texts] if first else texts[0]
            messages.append(turn)
        return messages

    def _content(
        self, parts: list[str | Picture], dialect: Dialect, cached: Container[str]
    ) -> str | list[Any]:
        # Some servers take only plain strings for text, so a turn without pictures becomes one.
        texts = [part for part in parts if isinstance(part, str)]
        if len(texts) == len(parts):
            return escape_special_tokens("\n".join(texts))
        return [
            {"type": "text", "text": escape_special_tokens(part)}
            if isinstance(part, str)
            else self._image_part(part, dialect, part.digest in cached)
            for part in parts
        ]

    def flat_image_part(self, picture: Picture, dialect: Dialect, cached: bool) -> dict[str, Any]:
        """Return a picture as vLLM's route for tokens takes it."""
        part = {"type": "image_url", "url": None if cached else orjson.Fragment(self._url(picture))}
        return part | {"uuid": self._uuid(picture)} if dialect.image_uuids else part

    def _image_part(self, picture: Picture, dialect: Dialect, cached: bool) -> dict[str, Any]:
        part = self.flat_image_part(picture, dialect, cached)
        url = part.pop("url")
        return part | {"image_url": None if cached else {"url": url}}

    def _uuid(self, picture: Picture) -> str:
        # The server trusts a uuid over the data, for all its clients, so it must name the very bytes.
        # A digest does not: two versions of the image library may encode one source differently.
        uuid = self._uuids.get(picture.digest)
        if uuid is None:
            uuid = self._uuids[picture.digest] = sha256(picture.data).hexdigest()
        return uuid

    def _url(self, picture: Picture) -> bytes:
        encoded = self._pictures.get(picture.digest)
        if encoded is None:
            encoded = b'"data:%b;base64,%b"' % (picture.mime.encode(), b64encode(picture.data))
            if len(encoded) <= self._pictures.maxsize:
                self._pictures[picture.digest] = encoded
        return encoded


def _merged(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> dict[str, Any]:
    """Return our fields with the user's. Mappings are merged, and null removes a field."""
    merged = dict(ours)
    for name, value in theirs.items():
        if value is None:
            merged.pop(name, None)
        elif isinstance(value, Mapping) and isinstance(ours.get(name), Mapping):
            merged[name] = _merged(ours[name], value)
        else:
            merged[name] = value
    return merged


def _reasoning_fields(call: Call, dialect: Dialect) -> dict[str, Any]:
    """Return the changes to a request that switch reasoning on. None removes a field."""
    how, budget = dialect.reasoning, next((n for n in _EFFORTS if n >= call.max_tokens), max(_EFFORTS))
    switches: dict[ReasoningSwitch, object] = {
        "reasoning_effort": _EFFORTS[budget],
        "reasoning": {"effort": _EFFORTS[budget]},
        "thinking": {"type": "enabled", "budget_tokens": budget},
    }
    fields: dict[str, Any] = {"reasoning_effort": None, how.switch: switches.get(how.switch)}
    if "chat_template_kwargs" in dialect.extras:
        fields |= THINKING
    if how.hidden:
        fields["max_tokens"] = call.max_tokens + budget + min(_EFFORTS)
    return fields | dict.fromkeys(["temperature", "top_p"] if how.samples else [])


def _open_turn(call: Call, thought_format: ThoughtFormat) -> dict[str, Any]:
    """Return the unfinished assistant's turn: the thought, the prefix, and the continuation to score."""
    text = escape_special_tokens(call.prefix)
    if call.continuations:
        (continuation,) = call.continuations
        text += (" " if text else "") + scored_text(continuation)
    thought = escape_special_tokens(call.thought.strip())
    if not thought:
        return {"role": "assistant", "content": text}
    if thought_format == "field":
        # The template writes its own marks and newlines. Older servers know only the second name.
        return {"role": "assistant", "content": text, "reasoning": thought, "reasoning_content": thought}
    if thought_format == "tags":
        # Qwen's template takes the turn apart and writes it again with exactly these newlines. If the
        # result differs from what was sent, the request is rejected.
        return {"role": "assistant", "content": f"<think>\n{thought}\n</think>\n\n{text.lstrip()}"}
    return {"role": "assistant", "content": f"{thought}\n{text}"}


def _output_fields(call: Call, dialect: Dialect) -> dict[str, Any]:
    """Return the fields that say what the response should hold: probabilities, or JSON of a schema."""
    if call.continuations:
        # 0 asks for each prompt token's own probability and no alternatives.
        return {"max_tokens": 1, "prompt_logprobs": 0}
    if not dialect.scores_next_token(call):
        if call.schema is None:
            return {}
        schema = {"name": "reply", "schema": orjson.loads(call.schema)}
        return {"response_format": {"type": "json_schema", "json_schema": schema}}
    fields: dict[str, Any] = {"logprobs": True}
    if dialect.continues(call):
        fields["max_tokens"] = 1
    if dialect.mode == "top logprobs":
        return fields | {"top_logprobs": dialect.top}
    spellings = dialect.word_ids if call.words else dialect.token_ids[: call.letters]
    fields["logprob_token_ids"] = list(dict.fromkeys(token for ids in spellings for token in ids))
    if call.words:
        # A word's first token may be a fragment of a character, which has no text to be recognised by.
        fields["return_tokens_as_token_ids"] = True
    return fields
