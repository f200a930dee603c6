"""Reading a chat-completions response as a Reply."""

import math
from typing import Any, Literal

from evolve.limits import MAX_REPLY_CHARS_PER_TOKEN, MAX_TEXT_CHARS
from evolve.models.http.endpoint import ReplyTooLarge, RequestRejected, TransientError
from evolve.models.http.logprobs import continuation_logprobs, next_token_logprobs
from evolve.models.http.request import Dialect, echoes
from evolve.models.http.usage import hidden_tokens, token_counts, usage_count
from evolve.models.parsing.thinking import without_marks
from evolve.models.types import Call, Reply


class EmptyReply(TransientError):
    """A response with no text, no probabilities and no reason for that.

    If the response says that the model ended its turn or ran out of tokens, `silence` is that reply. It can
    be believed only if it is repeated while the server answers other calls. `cut_off` is whether
    it blames the limit on tokens, as Gemini does, without a count, when thinking has used them up.
    """

    def __init__(self, silence: Reply | None, cut_off: bool) -> None:
        super().__init__("an empty reply")
        self.silence, self.cut_off = silence, cut_off


def read_reply(response: Any, call: Call, dialect: Dialect) -> Reply:
    """Return the reply in a response.

    Raises TransientError if the response is malformed or empty, RequestRejected if it was filtered or is too
    long, NoLetter if only text can answer the call, and RawLogits.
    """
    try:
        return _read(response, call, dialect)
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError):
        raise TransientError("a reply that is not a chat completion") from None


def reasoning_in(response: Any) -> Literal["shown", "hidden", ""]:
    """Return whether a readable response has reasoning apart from its content: as text, or only as tokens."""
    if _reasoning(response["choices"][0].get("message") or {}):
        return "shown"
    counted = usage_count(response, "completion_tokens_details", "reasoning_tokens")
    return "hidden" if counted or hidden_tokens(response) else ""


def _read(response: Any, call: Call, dialect: Dialect) -> Reply:
    choice = response["choices"][0]
    finish = choice.get("finish_reason")
    if finish in ("abort", "error"):
        raise TransientError(f"a reply that the server broke off ({finish})")
    # Gemini adds its reason after a colon.
    if str(finish).startswith("content_filter"):
        raise RequestRejected(200, "the server's content filter withheld the reply")
    text = _text(choice.get("message", {}) if finish == "length" else choice["message"], call, dialect)
    positions = response.get("prompt_logprobs") if call.continuations else None
    scored = dialect.scores_next_token(call) and not call.continuations
    tokens = (choice.get("logprobs") or {}).get("content") or [] if scored else []
    # A reply that was cut off may have had room for nothing but a space or a line break.
    said = text if finish == "length" else text.strip()
    if not (said or positions or tokens or call.continuations):
        _check_empty(response, call.max_tokens, scored)
    logprobs: tuple[float, ...] | None = None
    lengths: tuple[int, ...] = ()
    if call.continuations:
        text = ""
        if values := continuation_logprobs(positions, call.continuations[0]):
            logprobs, lengths = (math.fsum(values),), (len(values),)
    elif scored:
        logprobs = next_token_logprobs(tokens, call, dialect)
    truncated = finish == "length" and logprobs is None and not (call.words or call.continuations)
    return Reply(text, logprobs, *token_counts(response), truncated=truncated, lengths=lengths)


def _check_empty(response: Any, max_tokens: int, scored: bool) -> None:
    """Raise EmptyReply, unless the response shows that the model thought, declined or ran out of tokens."""
    choice, written = response["choices"][0], usage_count(response, "completion_tokens")
    message, finish = choice.get("message", {}), choice.get("finish_reason")
    if reasoning_in(response) or message.get("refusal") or message.get("tool_calls"):
        return
    cut_off = finish == "length" and not scored
    if cut_off and (written or 0) >= max_tokens:
        return
    # The token that ends a turn is counted too. Without a count, nothing shows that the tokens ran out.
    possible = (finish == "stop" and written != 0) or (cut_off and written is None)
    raise EmptyReply(
        Reply("", None, *token_counts(response), truncated=cut_off) if possible else None, cut_off
    )


def _reasoning(message: Any) -> Any:
    return message.get("reasoning") or message.get("reasoning_content") or ""


def _text(message: Any, call: Call, dialect: Dialect) -> str:
    text = message.get("content") or ""
    if not isinstance(text, str):
        text = "".join(part.get("text", "") for part in text)
    # A server with a reasoning parser returns the reasoning apart. Others leave it in the content.
    reasoning = str(_reasoning(message)) if call.think else ""
    if dialect.echo or not dialect.continues(call):
        starts = echoes(call, dialect) if dialect.echo else [call.prefix]
        bare = text.lstrip()
        text = next((bare.removeprefix(start) for start in starts if bare.startswith(start)), text)
    if len(reasoning) + len(text) > (
        most := max(MAX_TEXT_CHARS, MAX_REPLY_CHARS_PER_TOKEN * call.max_tokens)
    ):
        raise ReplyTooLarge(f"{most:,} characters")
    if call.think:
        text = without_marks(f"{reasoning}</think>{text}")
    # A reply that is cut off inside an emoji can end in half a surrogate pair, which UTF-8 cannot store.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
