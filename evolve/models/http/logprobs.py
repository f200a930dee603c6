"""Reading the log-probabilities of letters, words and continuations from a response."""

import math
import re
import unicodedata
from collections.abc import Sequence
from string import ascii_uppercase as LETTERS
from typing import Any

from evolve.errors import InputError
from evolve.models.http.endpoint import TransientError
from evolve.models.http.request import Dialect, scored_text
from evolve.models.types import Call

# Servers write minus infinity, and padding, as -9999.
_ABSENT, _LOWEST = -9000.0, -9999.0
# How far rounding can lift a log-probability above 0.
_ROUNDING = 0.02
# The likeliest token of a vocabulary of a million has more than this log-probability.
_LEAST_TOP = -14.0
# A leading space as text, and as SentencePiece and byte-level vocabularies write it.
_SPACES = " \u2581\u0120"
_SPELLINGS = {space + letter: i for i, letter in enumerate(LETTERS) for space in ("", *_SPACES)}
# What a token decodes to that holds only some bytes of a character.
_BROKEN = "\ufffd"
# The same, as SentencePiece names it.
_BYTE = re.compile("<0x[89A-F][0-9A-F]>")
# What shows a letter to be no answer: the rest of a word or sentence, or a second letter as in "A/B".
_CONTINUED = re.compile(r" *[^\W_]|['\u2019/-]")


class MissingLogprobs(TransientError):
    """The response lacks the probabilities that were requested. vLLM drops them from some mixed batches."""


class InvalidLogprobs(TransientError):
    """The probabilities in a response are not numbers."""

    def __init__(self) -> None:
        super().__init__("probabilities that are NaN or null; a model that overflows needs --dtype bfloat16")


class PlaceholderLogprobs(MissingLogprobs):
    """Every listed token is given as certain, so the server has filled in zeros."""

    def __init__(self) -> None:
        super().__init__("a reply that gives every token a log-probability of 0")


class RawLogits(InputError):
    """A server's log-probabilities cannot be those of any distribution."""

    def __init__(self, value: float) -> None:
        super().__init__(
            f"the server gave {value:.3g} as the log-probability of a likely token, so it sends raw logits "
            "or other scores; start vLLM without --logprobs-mode, or with --logprobs-mode raw_logprobs"
        )


class NoLetter(Exception):
    """None of the model's likeliest next tokens is an option's letter."""


def check_likeliest(response: Any) -> None:
    """Raise RawLogits if the first token of a greedy reply is too unlikely to have been the likeliest."""
    try:
        values = [value for _, value in _listed(response["choices"][0]["logprobs"]["content"][0])]
    except (LookupError, TypeError, AttributeError, OverflowError):
        return
    if values and _ABSENT < max(values) < _LEAST_TOP:
        raise RawLogits(max(values))


def next_token_logprobs(tokens: list[Any], call: Call, dialect: Dialect) -> tuple[float, ...] | None:
    """Return the log-probability of each of the call's letters or words, or None if the text must be read."""
    token = (tokens[0] if tokens else {}) if dialect.continues(call) else _answer_token(tokens, call)
    if token is None:
        return None
    listed = _listed(token)
    if len(listed) > 1 and not any(value for _, value in listed):
        raise PlaceholderLogprobs
    names = {name for name, _ in listed}
    seen = sorted((name, value) for name, value in listed if value > _ABSENT)
    spellings = _spellings(names, call, dialect)
    matches = [[value for name, value in seen if name in spelling] for spelling in spellings]
    if not all(matches):
        if len(seen) < 2 or (dialect.mode == "token ids" and not all(spellings)):
            raise MissingLogprobs("a reply without the probabilities that were asked for")
        if not any(matches):
            if call.words:
                return None
            raise NoLetter
    # A token outside the list is less likely than any token in it.
    floor = min(value for _, value in seen) - math.log(2)
    sums = [_log_sum(values) if values else floor for values in matches]
    # Only scores that are not normalised can add up to more than 1. Their ratios are right all the same.
    excess = max(sums) if max(sums) > _ROUNDING else 0.0
    return tuple(min(0.0, value - excess) for value in sums)


def _listed(token: Any) -> set[tuple[str, float]]:
    """Return the alternatives to a written token, with their log-probabilities."""
    entries = token.get("top_logprobs") or ()
    # Null stands for NaN and for minus infinity. Only a token that was not written can have the latter.
    if token.get("logprob", 0.0) is None or (entries and all(entry["logprob"] is None for entry in entries)):
        raise InvalidLogprobs
    _checked(token.get("logprob", 0.0))
    pairs, written = [(entry["token"], entry["logprob"]) for entry in entries], token.get("token")
    return {
        (name, _LOWEST if value is None and name != written else _checked(value)) for name, value in pairs
    }


def _checked(value: Any) -> float:
    """Return a log-probability as a finite number."""
    if value is None or math.isnan(value) or value == math.inf:
        raise InvalidLogprobs
    if value > _ROUNDING:
        raise RawLogits(value)
    return max(float(value), _LOWEST)


def _spellings(names: set[str], call: Call, dialect: Dialect) -> list[set[str]]:
    """Return, for each of the call's letters or words, the listed tokens that stand for it."""
    if not call.words:
        return [{name for name in names if _SPELLINGS.get(name) == index} for index in range(call.letters)]
    if dialect.mode == "token ids":
        return [names & {f"token_id:{token}" for token in ids} for ids in dialect.word_ids]
    spellings = []
    for word in call.words:
        # Without the tokenizer, the longest listed beginning of a word is taken as its first token.
        beginnings = {name: bare for name in names if (bare := _bare(name)) and word.startswith(bare)}
        longest = max(beginnings.values(), key=len, default="")
        spellings.append({name for name, bare in beginnings.items() if bare == longest})
    return spellings


def _bare(token: str) -> str:
    return token[1:] if token.startswith(tuple(_SPACES)) else token


def _answer_token(tokens: list[Any], call: Call) -> Any:
    """Return the letter that opens a freely written reply, unless it is a word ("A mass", "I'd")."""
    written = ""
    for token, following in zip(tokens, [*tokens[1:], {"token": ""}], strict=False):
        at_start = written.strip(" \n*(") in ("", call.prefix.strip())
        if at_start and _SPELLINGS.get(token["token"], call.letters) < call.letters:
            return None if _CONTINUED.match(following["token"]) else token
        written += token["token"]
    return None


def continuation_logprobs(positions: Sequence[Any] | None, continuation: str) -> list[float]:
    """Return the log-probabilities of the tokens that spell a continuation at the end of the prompt.

    The tokens are found by their text, from the end. A count made in the client would be wrong, since the
    server expands images and a token can span the start of the continuation. The list is empty if the
    prompt does not end with that text.
    """
    if not positions:
        raise MissingLogprobs("a reply without the probabilities of the prompt's tokens")
    sent, covered = scored_text(continuation), ""
    wanted = _comparable(sent)
    # The first position is null: nothing predicts the first token.
    entries = (next(iter(position.values())) for position in reversed(positions) if position)
    values = []
    for entry in entries:
        text = _BYTE.sub(_BROKEN, entry["decoded_token"])
        if _BROKEN in covered + text and not continuation.isascii():
            # A word that is split into bytes ends at a space, or at a token that is whole.
            at_start = covered[:1].isspace() or not (text in ("", " ") or text.endswith(_BROKEN))
            if at_start and _spells(covered, sent):
                break
            if len(covered) > len(sent.encode()) + 1:
                return []
        elif len(_comparable(covered)) >= len(wanted):
            # The first bytes of a character have no text, and the space before a digit is often a token.
            is_space = text == " " and not covered[:1].isspace()
            if text != "" and not is_space:
                break
        covered = text + covered
        values.append(_checked(entry["logprob"]))
    return values if wanted and _spells(covered, sent) else []


def _spells(covered: str, sent: str) -> bool:
    """Whether decoded tokens end with a text. Each piece of a character that is split may be U+FFFD."""
    text = _comparable(covered)
    if _BROKEN not in text:
        return text.endswith(_comparable(sent))
    ends = {len(text)}
    for character in reversed(sent):
        forms = [_comparable(character), *(_BROKEN * n for n in range(2, len(character.encode()) + 1))]
        ends = {end - len(form) for end in ends for form in forms if text.endswith(form, 0, end)}
    return bool(ends) and covered.strip().count(" ") >= sent.count(" ")


def _comparable(text: str) -> str:
    """Return text without what a tokenizer may change: whitespace, and the Unicode form."""
    return "".join(unicodedata.normalize("NFKD", text).split())


def _log_sum(values: list[float]) -> float:
    top = max(values)
    return top + math.log(sum(math.exp(value - top) for value in values))
