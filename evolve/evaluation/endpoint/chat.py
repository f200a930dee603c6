"""OpenAI's chat completions: reading a request's question and images, and writing the response."""

import re
import time
from dataclasses import dataclass
from itertools import pairwise
from math import log
from secrets import token_hex
from typing import Annotated, Any, Literal

import orjson
from pybase64 import b64decode
from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from evolve.errors import InputError
from evolve.evaluation.answering import PredictorAnswer
from evolve.evaluation.endpoint.prompts import Asked, read_prompt, reply_prefix
from evolve.limits import MAX_IMAGES_PER_ITEM, MAX_TEXT_CHARS

_DATA_URL = re.compile(r"data:[^,]{0,200};base64,", re.IGNORECASE)
# What OpenAI gives as the log-probability of a token that has none.
_IMPOSSIBLE = -9999.0


class TooLarge(InputError):
    """A request is over one of the limits on size."""


class _ImageUrl(BaseModel):
    url: str


class _Part(BaseModel):
    type: str
    text: str = ""
    image_url: _ImageUrl | str | None = None


def _as_parts(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


class _ChatTurn(BaseModel):
    role: str
    content: Annotated[list[_Part], Field(fail_fast=True, max_length=4096), BeforeValidator(_as_parts)] = []


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class _Body(BaseModel):
    messages: Annotated[list[_ChatTurn], Field(fail_fast=True, max_length=4096)]
    n: Literal[1] | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    logprobs: bool | None = None
    top_logprobs: int | None = Field(None, ge=0)
    metadata: dict[str, Any] | None = None


@dataclass(frozen=True)
class ChatRequest:
    """What a request asks, and how it wants the answer."""

    asked: Asked
    images: list[bytes]
    # What must stand before the letter.
    prefix: str
    body: _Body

    def response(self, answer: PredictorAnswer, model: str) -> bytes:
        """Return the body of the response: JSON, or events if a stream was asked for."""
        head = {"id": f"chatcmpl-{token_hex(12)}", "created": int(time.time()), "model": model}
        content = self.prefix + answer.prediction if answer.prediction else ""
        message = {"role": "assistant", "content": content}
        choice = {"index": 0, "logprobs": self._logprobs(answer), "finish_reason": "stop"}
        usage = {"prompt_tokens": answer.prompt_tokens, "completion_tokens": answer.completion_tokens}
        usage["total_tokens"] = sum(usage.values())
        if not self.body.stream:
            choices = [choice | {"message": message}]
            return orjson.dumps(head | {"object": "chat.completion", "choices": choices, "usage": usage})
        chunks: list[dict[str, Any]] = [
            {"choices": [choice | {"delta": message, "finish_reason": None}]},
            {"choices": [choice | {"delta": {}, "logprobs": None}]},
        ]
        if self.body.stream_options and self.body.stream_options.include_usage:
            chunks.append({"choices": [], "usage": usage})
        events = [orjson.dumps(head | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks]
        return b"".join(b"data: " + event + b"\n\n" for event in (*events, b"[DONE]"))

    def _logprobs(self, answer: PredictorAnswer) -> dict[str, Any] | None:
        if not (self.body.logprobs and answer.prediction and answer.probabilities):
            return None
        tokens = {
            letter: {"token": letter, "logprob": log(p) if p else _IMPOSSIBLE, "bytes": [ord(letter)]}
            for letter, p in sorted(answer.probabilities.items(), key=lambda entry: -entry[1])
        }
        top = list(tokens.values())[: self.body.top_logprobs or 0]
        return {"content": [tokens[answer.prediction] | {"top_logprobs": top}]}


def read_request(raw: bytes) -> ChatRequest:
    """Return the question in a request's last user message, or raise an InputError that names the cause."""
    try:
        body = _Body.model_validate(orjson.loads(raw))
    except orjson.JSONDecodeError as error:
        raise InputError(f"The request is not valid JSON: {error}.") from None
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        # Pydantic's own message would name a class of this module.
        cause = "Input should be a JSON object" if first["type"] == "model_type" else first["msg"]
        raise InputError(f"{'.'.join(map(str, first['loc'])) or 'The request'}: {cause}.") from None
    if not (users := [turn for turn in body.messages if turn.role == "user"]):
        raise InputError("The request has no user message. Put the question and its images in one.")
    pieces = [_piece(part) for part in users[-1].content]
    count, length = (
        sum(isinstance(p, bytes) for p in pieces),
        sum(len(p) for p in pieces if isinstance(p, str)),
    )
    if count > MAX_IMAGES_PER_ITEM or length > MAX_TEXT_CHARS:
        raise TooLarge(
            f"The message has {count:,} images and {length:,} characters, and the limits are "
            f"{MAX_IMAGES_PER_ITEM} and {MAX_TEXT_CHARS:,}. Send less."
        )
    if not count and any(part.type == "image_url" for turn in users for part in turn.content):
        raise InputError(
            "Only the last user message is read, and the images are in an earlier one. Move them."
        )
    text, images = _with_placeholders(pieces)
    system = [
        part.text for turn in body.messages if turn.role in ("system", "developer") for part in turn.content
    ]
    prefix = reply_prefix(text) or reply_prefix("\n".join(system)[:MAX_TEXT_CHARS])
    # The images are held only once, decoded.
    return ChatRequest(read_prompt(text), images, prefix, body.model_copy(update={"messages": []}))


def _piece(part: _Part) -> str | bytes:
    """Return a part's text, or the bytes of its image."""
    if part.type == "text":
        return part.text
    if part.type != "image_url" or part.image_url is None:
        raise InputError(f"A part of the type {part.type!r:.40} cannot be read. Send `text` and `image_url`.")
    url = part.image_url if isinstance(part.image_url, str) else part.image_url.url
    if not (header := _DATA_URL.match(url)):
        raise InputError(
            "No address is fetched and no path is read. Send each image as a base64 `data:` URL."
        )
    try:
        return b64decode(url[header.end() :])
    except ValueError:
        raise InputError("An image's `data:` URL is not valid base64. Encode the file again.") from None


def _with_placeholders(pieces: list[str | bytes]) -> tuple[str, list[bytes]]:
    """Return a message's text and images. If any image is inside the text, each gets a placeholder there."""
    texts = [n for n, piece in enumerate(pieces) if isinstance(piece, str) and piece.strip()]
    images = [piece for piece in pieces if isinstance(piece, bytes)]
    if not texts or all(isinstance(piece, str) for piece in pieces[texts[0] : texts[-1]]):
        return "\n".join(piece for piece in pieces if isinstance(piece, str)), images
    # A text that names an image twice is sent with two copies of it.
    numbers = {image: number for number, image in enumerate(dict.fromkeys(images), start=1)}
    text = ""
    for previous, piece in pairwise(["", *pieces]):
        # Tools either cut one text at its placeholders, or send paragraphs, with no space between them.
        if isinstance(piece, bytes):
            text += "\n" * (text[-1:].isalnum() or text.endswith((".", "?"))) + f"<image {numbers[piece]}>"
        else:
            text += "\n" * (isinstance(previous, str) or piece[:1].isupper()) + piece
    return text.strip(), list(numbers)
