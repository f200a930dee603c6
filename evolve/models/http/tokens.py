"""Finding the token ids of words and continuations with the server's tokenizer."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from functools import partial
from typing import Any

import orjson
from cachetools import LRUCache

from evolve.models.http.request import scored_text
from evolve.models.parsing.special_tokens import escape_special_tokens

Tokenize = Callable[[str], Awaitable[list[int]]]

# vLLM's limit on `logprob_token_ids`.
_MOST_TOKEN_IDS = 128
_MOST_CACHED = 1 << 21


class TokenCache:
    """Remembers tokenised texts. Calls that need the same text at the same time share one request."""

    def __init__(self, request: Callable[[str | bytes], Coroutine[Any, Any, list[int]]]) -> None:
        self._request = request
        self._known: LRUCache[str | bytes, list[int]] = LRUCache(
            _MOST_CACHED, getsizeof=lambda ids: len(ids) + 16
        )
        self._pending: dict[str | bytes, asyncio.Task[list[int]]] = {}

    async def tokenize(self, text: str | bytes) -> list[int]:
        """Return the token ids of a text, or of the chat in the body of a request."""
        if text in self._known:
            return self._known[text]
        if text not in self._pending:
            self._pending[text] = asyncio.create_task(self._request(text))
            self._pending[text].add_done_callback(partial(self._store, text))
        # Shielded, so that cancelling one caller does not fail the others.
        return await asyncio.shield(self._pending[text])

    async def close(self) -> None:
        """Cancel the requests that are under way."""
        for task in self._pending.values():
            task.cancel()
        await asyncio.gather(*self._pending.values(), return_exceptions=True)

    def _store(self, text: str | bytes, task: asyncio.Task[list[int]]) -> None:
        del self._pending[text]
        if not task.cancelled() and task.exception() is None and len(task.result()) < _MOST_CACHED // 2:
            self._known[text] = task.result()


def tokenize_body(model: str, text: str | bytes) -> bytes:
    """Return the body of a request to vLLM's /tokenize. Bytes are such a body already."""
    if isinstance(text, bytes):
        return text
    return orjson.dumps({"model": model, "prompt": text, "add_special_tokens": False})


def read_tokens(response: Any) -> list[int] | None:
    """Return the ids in a response from /tokenize, or None if it is anything else."""
    tokens = response.get("tokens") if isinstance(response, dict) else None
    valid = isinstance(tokens, list) and all(isinstance(i, int) and 0 <= i < 2**63 for i in tokens)
    return tokens if valid else None


async def tokens_within_text(tokenize: Tokenize, text: str) -> list[int]:
    """Return the tokens of a text that directly follows other text, or none if they merge with it.

    SentencePiece puts a space before whatever it is given, so "A" by itself has the token of " A".
    """
    before, both = await tokenize("\n"), await tokenize("\n" + text)
    return both[len(before) :] if both[: len(before)] == before else []


async def first_tokens(tokenize: Tokenize, word: str) -> tuple[int, ...]:
    """Return the distinct first tokens of a word, written with and without a leading space."""
    word, space = scored_text(word), await tokenize(" ")
    firsts: list[int] = []
    for tokens in (await tokenize(word), await tokenize(" " + word)):
        # A space that is a token of its own, as before a digit, says nothing about the word.
        firsts += [token for token in tokens if token not in space][:1]
    if len(set(firsts)) < 2:
        firsts += (await tokens_within_text(tokenize, word))[:1]
    return tuple(dict.fromkeys(firsts))


async def single_tokens(tokenize: Tokenize, prefix: str, continuations: Sequence[str]) -> list[int] | None:
    """Return the token of each continuation if each is exactly one token after the prefix, or else None."""
    texts = [scored_text(continuation) for continuation in continuations]
    # With no prefix, only the chat template knows whether the reply's first token has a space.
    if not prefix or prefix[-1].isspace() or len(texts) > _MOST_TOKEN_IDS:
        return None
    if any(len(text.split()) != 1 for text in texts):
        return None
    prefix = escape_special_tokens(prefix)
    before, tokens = await tokenize(prefix), []
    for text in texts:
        ids = await tokenize(f"{prefix} {text}")
        if not ids or ids[:-1] != before:
            return None
        tokens.append(ids[-1])
    return tokens
