"""Checking, from `usage.prompt_tokens`, that a server gives the model every image and the whole prompt.

No count can be predicted without the server's tokenizer. But a prompt that arrives whole grows when words are
added to it, and changes when an image is left out.
"""

import asyncio
from dataclasses import replace
from itertools import count

from evolve.concurrency import gather
from evolve.errors import PromptCut
from evolve.models.http.capabilities import probe_call
from evolve.models.http.conventions import plain_picture
from evolve.models.http.endpoint import RequestRejected, TimedOut, TransientError, Unreachable
from evolve.models.http.health import HealthMonitor
from evolve.models.http.request import RequestEncoder
from evolve.models.http.routing import CHECKED, Replica
from evolve.models.http.usage import prompt_tokens
from evolve.models.types import Call, Message

_WORDS = 16
# It is added in two places, so a server that loses either shows half the growth at most.
_PADDING, _LEAST_GROWTH = " word" * _WORDS, 0.75
# Few texts have less than this many bytes for each token.
_BYTES_PER_TOKEN = 2
_LEAST_ROOM = 256
_TRIES = 10


class _NoCount(Exception):
    """A replica failed on a request for a count."""


class ArrivalCheck:
    """Tests each call that is larger than those before it, with room to spare so that few are."""

    def __init__(self, monitor: HealthMonitor) -> None:
        self._monitor, self._encoder, self._turn = monitor, RequestEncoder(), asyncio.Lock()
        self._forget()

    def _forget(self) -> None:
        self._outages = self._monitor.outages
        # What is known to arrive: the bytes of text beside each number of images, and a count of tokens.
        self._bytes: dict[int, int] = {}
        self._tokens = 0
        # What the padding adds to a short prompt, by replica.
        self._growth: dict[Replica, int] = {}
        self._failing = False

    async def require(self, call: Call, tokens: int | None = None) -> None:
        """Raise PromptCut if a call would not arrive whole. Call it again with the `tokens` of its reply."""
        size = len(call.pictures), sum(len(text.encode(errors="replace")) for text in _texts(call))
        if self._is_settled(*size, tokens):
            return
        async with self._turn:
            if self._is_settled(*size, tokens):
                return
            working = [replica for replica in self._monitor.links if replica.up]
            found = await gather(self._room(replica, _plain(call), size[1]) for replica in working)
            counts = [each for each in found if each]
            # During an outage the check waits for the call's reply, which shows that the server is back.
            self._failing = not counts and tokens is None
            if not self._failing:
                base, room = min(counts, key=sum, default=(0, 0))
                self._bytes[size[0]] = max(self._bytes.get(size[0], 0), size[1] + _BYTES_PER_TOKEN * room)
                self._tokens = max(self._tokens, base + room, tokens or 0)

    def _is_settled(self, images: int, size: int, tokens: int | None) -> bool:
        if self._outages != self._monitor.outages:
            self._forget()
        if tokens is None and self._failing:
            return True
        if self._growth and not any(self._growth.values()):
            return True
        fits = any(images <= shown and size <= most for shown, most in self._bytes.items())
        return fits and (tokens or 0) <= self._tokens

    async def _room(self, replica: Replica, call: Call, size: int) -> tuple[int, int] | None:
        """Return a call's tokens, and how many more are known to arrive. None if the replica is failing."""
        token = CHECKED.set(replica)
        try:
            if not await self._padding_tokens(replica) or not (base := await self._count(replica, call)):
                return 0, 0
            room = await self._grown(replica, call, base, size)
            if len(call.pictures) > max(self._bytes, default=0):
                await self._require_images(replica, call, base)
            return base, room
        except _NoCount:
            return None
        finally:
            CHECKED.reset(token)

    async def _padding_tokens(self, replica: Replica) -> int:
        """Return what the padding adds to a short prompt, or 0 if the server's counts mean nothing."""
        if replica not in self._growth:
            short, long = [await self._count(replica, c) for c in (probe_call(), _padded(probe_call(), 1))]
            self._growth[replica] = long - short if short and long - short >= _WORDS else 0
        return self._growth[replica]

    async def _grown(self, replica: Replica, call: Call, base: int, size: int) -> int:
        """Return the tokens that padding adds to a call: much padding if that fits, or else a little."""
        for times in max(_LEAST_ROOM, size // 4) // (2 * _WORDS), 1:
            padded = await self._count(replica, _padded(call, times))
            if padded - base >= _LEAST_GROWTH * times * self._growth[replica]:
                return padded - base
        # A server that rejects a long prompt does not cut it.
        if not padded:
            return 0
        raise PromptCut(
            f"{self._monitor.links[replica].endpoint.name} cuts the prompt short without an error: the model "
            f"got {base:,} tokens, and {padded:,} when {2 * _WORDS} words were added, so it lacks text or "
            "images. Give the server a larger context (for Ollama, set OLLAMA_CONTEXT_LENGTH), or use fewer "
            "or smaller images"
        )

    async def _require_images(self, replica: Replica, call: Call, base: int) -> None:
        # Some models spend more on one image than on two, so any change will do.
        for place in {0, len(call.pictures) - 1}:
            if await self._count(replica, _without_image(call, place)) == base:
                if await self._sees_without_counting(replica):
                    return
                raise PromptCut(
                    f"{self._monitor.links[replica].endpoint.name} drops images, so they do not reach the "
                    f"model: `usage.prompt_tokens` is {base:,} both with and without image {place + 1} of "
                    f"{len(call.pictures)}. Serve a vision model with its projector, on a server that passes "
                    "on every image"
                )

    async def _sees_without_counting(self, replica: Replica) -> bool:
        """Whether the server leaves all images out of its count, although the model can name their colour."""
        link = self._monitor.links[replica]
        assert link.probe and link.server
        for colour in "red", "green", "blue":
            call = Call((Message("user", (plain_picture(colour), "What colour is this image? One word.")),))
            reply = await link.probe.try_call(call, replace(link.server.dialect, image_uuids=False))
            if reply is None or colour not in reply.spoken.lower():
                return False
        with_image, without = [await self._count(replica, _plain(c)) for c in (call, _without_image(call, 0))]
        return with_image == without

    async def _count(self, replica: Replica, call: Call) -> int:
        """Return the tokens that the model got, or 0 if the server rejects the call or does not say."""
        link = self._monitor.links[replica]
        assert link.server
        body = self._encoder.body(call, replace(link.server.dialect, image_uuids=False))
        for failures in count(1):
            try:
                return prompt_tokens(await link.endpoint.chat(link.server.base, body))
            except RequestRejected:
                return 0
            except TransientError as error:
                if failures == _TRIES or isinstance(error, Unreachable | TimedOut):
                    break
                await asyncio.sleep(error.pause(failures))
        raise _NoCount


def _texts(call: Call) -> list[str]:
    parts = [part for message in call.messages for part in message.parts if isinstance(part, str)]
    return [*parts, call.prefix, call.thought, max(call.continuations, key=len, default="")]


def _plain(call: Call) -> Call:
    """Return a call for one token whose prompt is as long as this one's, and which any server can answer."""
    plain = Call(call.messages, call.prefix, max_tokens=1)
    return _opened(plain, rest) if (rest := "".join(_texts(call)[-2:])) else plain


def _opened(call: Call, text: str) -> Call:
    """Return the call with a text before all else that the user says, which is what Ollama drops first."""
    messages = list(call.messages)
    first = next((n for n, message in enumerate(messages) if message.role == "user"), 0)
    messages[first] = replace(messages[first], parts=(text, *messages[first].parts))
    return replace(call, messages=tuple(messages))


def _padded(call: Call, times: int) -> Call:
    """Return the call with padding at its start and after its longest text."""
    padding, messages = _PADDING * times, list(call.messages)
    texts = [(n, k, p) for n, m in enumerate(messages) for k, p in enumerate(m.parts) if isinstance(p, str)]
    n, k, text = max(texts, key=lambda found: len(found[2]), default=(0, len(messages[0].parts), ""))
    parts = messages[n].parts
    messages[n] = replace(messages[n], parts=(*parts[:k], f"{text}\n{padding}", *parts[k + 1 :]))
    return _opened(replace(call, messages=tuple(messages)), padding)


def _without_image(call: Call, place: int) -> Call:
    places = count()
    messages = (
        replace(m, parts=tuple(p for p in m.parts if isinstance(p, str) or next(places) != place))
        for m in call.messages
    )
    return replace(call, messages=tuple(messages))
