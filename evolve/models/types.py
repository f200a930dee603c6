"""A call to a model, its reply, and the key under which the call log stores it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Literal

import orjson

from evolve.data.images.picture import Picture
from evolve.models.parsing.reader import READER, Reader

# Enough for a letter and its option's text.
ANSWER_TOKENS = 32

# What a backend may or may not be able to do. Each is named after its field of `Call`.
Feature = Literal["words", "continuations", "thought"]


@dataclass(frozen=True, slots=True)
class Message:
    """One turn of a chat: a `role` (system, user or assistant), and `parts`, its texts and pictures."""

    role: Literal["system", "user", "assistant"]
    parts: tuple[str | Picture, ...]


@dataclass(frozen=True, slots=True)
class Call:
    """One request to a model: `messages`, and a `prefix` with which the model's reply is made to start.

    It asks for up to `max_tokens` of text, unless one of three fields asks for log-probabilities:
    `letters` (that many letters from A, as the next token), `words` (each word, as the next token) or
    `continuations` (each text, as the reply). Identical calls are sent only once, so give each sample
    of one prompt its own `seed`.
    """

    messages: tuple[Message, ...]
    # The first words of the assistant's turn, which the model continues.
    prefix: str = ""
    # Above 0, the call asks for the probabilities of that many letters from A as the next token.
    # `max_tokens` then applies only where the backend has no probabilities and must reply in text.
    letters: int = 0
    max_tokens: int = ANSWER_TOKENS
    temperature: float = 0.0
    # Seeds the sampler, and gives different samples of one prompt different keys.
    seed: int | None = None
    # A JSON Schema, as JSON text, that the reply should follow.
    schema: str | None = None
    # Asks for the probability of each word as the next token, as `letters` does for letters. A word of
    # several tokens is scored by its first.
    words: tuple[str, ...] = ()
    # Asks for the log-probability of each text as the start of the reply: after the prefix and a space,
    # or with no prefix as the reply's first words. No end-of-turn token is scored.
    continuations: tuple[str, ...] = ()
    # For a text call: use the model's own thinking mode, if it has one. The reply's text is then all that
    # the model wrote within `max_tokens`, its reasoning first, without the template's thinking marks.
    think: bool = False
    # The text of an earlier `think` call. It stands in the assistant's turn before the prefix: inside the
    # template's thinking marks if the model has them, and otherwise as plain text followed by a newline.
    thought: str = ""
    # A name under the study's `models`. None is the answerer. The key holds the model itself, not this name.
    model: str | None = None

    @property
    def pictures(self) -> list[Picture]:
        return [part for message in self.messages for part in message.parts if isinstance(part, Picture)]

    def key(self, model: str) -> str:
        """Return the call's key for a model's identity. What it hashes is part of the call log's format."""
        messages = [
            [message.role, [part if isinstance(part, str) else [part.digest] for part in message.parts]]
            for message in self.messages
        ]
        sampling = [self.letters, self.max_tokens, float(self.temperature), self.seed, self.schema]
        content = [model, messages, self.prefix, sampling]
        # These fields are hashed only when one is set, so that the keys in older logs stay valid.
        if self.words or self.continuations or self.think or self.thought:
            content.append([self.words, self.continuations, self.think, self.thought])
        return blake2b(orjson.dumps(content), digest_size=12).hexdigest()


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's answer to one call.

    `text` is what followed the prefix, and `spoken` is that text without any thinking. `logprobs` has the
    raw log-probability of each letter, word or continuation, or is None if the backend gave none.
    """

    # What followed the prefix. Null content is "".
    text: str
    # The natural log of the raw probability of each letter or word ("A" and " A" added), or of each
    # continuation (summed over its tokens). Finite and not renormalised. None where the backend gave
    # no probabilities, or none were asked for.
    logprobs: tuple[float, ...] | None = None
    # For continuations, this includes their own tokens.
    prompt_tokens: int = 0
    completion_tokens: int = 0
    # None where the server does not report it.
    cached_tokens: int | None = None
    # Whether a text reply was cut off at `max_tokens`.
    truncated: bool = False
    # This call's share of the model's time, from a backend that knows its own batches.
    seconds: float | None = field(default=None, compare=False)
    # The number of tokens in each continuation.
    lengths: tuple[int, ...] = ()
    # The tokens that the server counted beside these: those of primers, and of a prompt that was sent again
    # for each continuation. They depend on timing, so only a limit counts them.
    repeated_tokens: int = field(default=0, compare=False)
    # That of the call log that holds the reply.
    reader: Reader = field(default=READER, compare=False, repr=False)

    @property
    def spoken(self) -> str:
        """The text without its thinking, finished or not."""
        return self.reader.without_thinking(self.text).strip()


Ask = Callable[[Call], Awaitable[Reply]]
