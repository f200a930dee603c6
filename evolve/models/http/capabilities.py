"""Probing a server, before any long work, for the model that it serves and the fields that it understands."""

import asyncio
import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Container
from dataclasses import dataclass, replace
from itertools import count
from string import ascii_uppercase as LETTERS
from typing import Any, TypeVar

import orjson

from evolve.errors import InputError, RunError
from evolve.models.http.credentials import printable
from evolve.models.http.endpoint import Endpoint, NoResponse, RequestRejected, TransientError
from evolve.models.http.listing import Listing, read_listing
from evolve.models.http.logprobs import MissingLogprobs, NoLetter, check_likeliest
from evolve.models.http.plain_call import LOW_EFFORTS, SHORT_REPLY, accepted_dialect, likely_fix
from evolve.models.http.request import NEUTRAL_SAMPLING, NO_THINKING, PREFILL, Dialect, RequestEncoder
from evolve.models.http.response import EmptyReply, read_reply, reasoning_in
from evolve.models.http.tokens import read_tokens, tokenize_body, tokens_within_text
from evolve.models.settings import ModelSettings
from evolve.models.types import Call, Message, Reply

log = logging.getLogger(__name__)
T = TypeVar("T")

# The `owned_by` under which the simulated server lists its model.
SIMULATOR_OWNER = "vqa-evolve-simulator"
QUESTION = "Which of these is a colour?\nA. table\nB. green\nC. seven\nD. river\nReply with one letter."
# How long an address may give no response at all before it is reported as unreachable.
_SILENT_SECONDS = 1.5
# A feature counts as missing once it has failed this often while plain calls worked. Chance must not
# decide the mode: with 30% of requests failing, fewer than one probe in ten million is misjudged.
_TRIES = 14
# This many replies in a row that are empty and cut off mean that the model is thinking.
_CUT_OFF = 3


class NoServer(InputError):
    """Nothing answers at an address."""


@dataclass(frozen=True, slots=True)
class Capabilities:
    """What the probe learnt about one server."""

    # The path of the API, such as /v1.
    base: str
    listing: Listing
    dialect: Dialect
    # The model's name in responses, which may differ from the name that was requested.
    reply_name: str | None
    version: str
    # How long one short call took.
    seconds: float
    # Whether its prompts put a turn's images apart from the text. None if it does not show its prompts.
    moves_images: bool | None = None
    # Whether a continued turn lacks the empty thought that opens a new one, and cannot be given it.
    lacks_thought: bool = False
    # Who runs the model, where an API routes calls to several.
    provider: str = ""
    # Whether the model thinks although every switch is off.
    thinks: bool = False

    @property
    def simulated(self) -> bool:
        return self.listing.owner == SIMULATOR_OWNER


def probe_call(**fields: Any) -> Call:
    """Return a one-token call that asks the probe's question."""
    return Call((Message("user", (QUESTION,)),), max_tokens=1, **fields)


class CapabilityProbe:
    """Finds out what one server supports by making short calls, since unknown fields are ignored."""

    def __init__(self, endpoint: Endpoint, settings: ModelSettings) -> None:
        self._endpoint = endpoint
        self._settings = settings
        self._encoder = RequestEncoder()
        self._base = endpoint.bases[0]
        self._standard = Dialect(settings.model, extra_body=settings.extra_body)
        self._owner = ""
        # Whether the last reply was all thinking, or came with reasoning.
        self._thinking = False
        # Whether its reasoning was "shown" or "hidden", if it had any.
        self.reasoning = ""
        self._provider = ""
        self._responded = False
        self._reply_name: str | None = None
        self._seconds = 0.0

    async def run(self) -> Capabilities:
        """Probe for what every run needs. Raises NoServer if nothing answers, and RawLogits."""
        listing = await self._locate()
        self._owner = listing.owner
        dialect = await self._with_extras()
        quiet = await self._without_thinking(dialect) if self._thinking else dialect
        dialect = quiet or dialect
        dialect = await self._with_probabilities(dialect)
        dialect = replace(dialect, prefill=await self._prefills(dialect, listing))
        version = printable((await self._at_root("version")).get("version", ""))
        found = Capabilities(self._base, listing, dialect, self._reply_name, version, self._seconds)
        return replace(found, provider=self._provider, thinks=quiet is None)

    async def try_call(self, call: Call, dialect: Dialect, cached: Container[str] = ()) -> Reply | None:
        """Return the reply to a call, or None if the server cannot answer it in this dialect."""
        return await self._optional(lambda: self._chat(call, dialect, cached))

    async def tokenize(self, text: str) -> list[int]:
        """Return the token ids of a text, or none if the server has no /tokenize."""
        return read_tokens(await self._at_root("tokenize", tokenize_body(self._settings.model, text))) or []

    async def render(self, call: Call, dialect: Dialect) -> str:
        """Return the prompt that vLLM or llama.cpp makes of a call, or "" if the server does not show it."""
        request = orjson.loads(self._encoder.body(call, dialect))
        names = {"model", "messages", "chat_template_kwargs", *PREFILL}
        body = orjson.dumps({name: value for name, value in request.items() if name in names})
        shown: dict[str, object] = {}
        if self._owner == "llamacpp":
            shown = await self._at_root("apply-template", body)
        elif self._owner == "vllm" and (tokens := read_tokens(await self._at_root("tokenize", body))):
            shown = await self._at_root(
                "detokenize", orjson.dumps({"model": dialect.model, "tokens": tokens})
            )
        return str(shown.get("prompt", ""))

    async def _locate(self) -> Listing:
        """Find the API's path, and check that one plain call is answered there."""
        name, model = self._endpoint.name, self._settings.model
        bases, listing = self._endpoint.bases, None
        for self._base in bases:
            listing = await self._retry(self._listing)
            if listing is not None:
                bases = (self._base,)
                break
        rejections = []
        for self._base in bases:
            try:
                self._standard = await accepted_dialect(
                    lambda dialect: self._retry(lambda: self._plain_call(dialect)),
                    self._standard,
                    self._settings.answer_tokens,
                )
            except RequestRejected as rejection:
                if rejection.status in (401, 403):
                    raise self._endpoint.key_error(rejection) from None
                rejections.append(rejection)
            else:
                if listing and len(listing.others) == 1 and await self._ignores_names():
                    raise InputError(listing.lacking(self._endpoint, model))
                return listing or Listing()
        # A 404 may only mean that we guessed the wrong path.
        most_specific = min(rejections, key=lambda rejection: rejection.status in (404, 405))
        if listing and listing.others and (most_specific.status == 404 or model in str(most_specific)):
            raise InputError(listing.lacking(self._endpoint, model))
        raise InputError(
            f"{name} refused a plain chat call to {model!r} ({most_specific}); "
            + likely_fix(most_specific, self._standard)
        )

    async def _ignores_names(self) -> bool:
        """Whether the server answers any name with its one model, as llama.cpp does."""
        return await self.try_call(probe_call(), replace(self._standard, model="no-such-model")) is not None

    async def _listing(self) -> Listing | None:
        return await read_listing(self._endpoint, self._base, self._settings.model)

    async def _with_extras(self) -> Dialect:
        """Return a dialect with as many of the non-standard fields as the server accepts."""
        for extras in (NEUTRAL_SAMPLING | NO_THINKING, NEUTRAL_SAMPLING, NO_THINKING):
            dialect = replace(self._standard, extras={**self._standard.extras, **extras})
            if await self.try_call(probe_call(), dialect) is not None:
                return dialect
        return self._standard

    async def _without_thinking(self, dialect: Dialect) -> Dialect | None:
        """Return the dialect with a `reasoning_effort` that stops the model thinking, if one does."""
        call = replace(probe_call(), max_tokens=SHORT_REPLY)
        quiet = [replace(dialect, extras={**dialect.extras, "reasoning_effort": e}) for e in LOW_EFFORTS]
        for variant in (dialect, *quiet):
            if await self.try_call(call, variant) is not None and not self._thinking:
                return variant
        return None

    async def _with_probabilities(self, dialect: Dialect) -> Dialect:
        """Return the dialect with the best way of getting probabilities that works."""
        if token_ids := await self._letter_ids():
            exact = replace(dialect, mode="token ids", token_ids=token_ids)
            if await self.try_call(probe_call(letters=len(LETTERS)), exact) is not None:
                return exact
        for top in (20, 5):
            listed = replace(dialect, mode="top logprobs", top=top)
            if await self.try_call(probe_call(letters=4), listed) is not None:
                return listed
        return dialect

    async def _letter_ids(self) -> tuple[tuple[int, ...], ...]:
        spellings = []
        for letter in LETTERS:
            tokenized = [await self.tokenize(letter), await self.tokenize(" " + letter)]
            ids = tuple(dict.fromkeys(tokens[0] for tokens in tokenized if len(tokens) == 1))
            if len(ids) < 2:
                within = await tokens_within_text(self.tokenize, letter)
                ids = tuple(dict.fromkeys([*ids, *within])) if len(within) == 1 else ids
            if not ids:
                return ()
            spellings.append(ids)
        return tuple(spellings)

    async def _at_root(self, route: str, body: bytes | None = None) -> dict[str, object]:
        path = f"{self._endpoint.root}/{route}"
        return await self._optional(lambda: self._endpoint.look_up(path, body)) or {}

    async def _prefills(self, dialect: Dialect, listing: Listing) -> bool:
        """Whether the server continues an assistant's turn."""
        prefilled = replace(dialect, mode="text", prefill=True)
        continued = await self.try_call(probe_call(prefix="Answer:"), prefilled)
        if continued is None:
            return False
        # Unknown fields are ignored with HTTP 200. A turn that is really left open is shorter
        # than the same turn closed and followed by a new one.
        turns = (Message("user", (QUESTION,)), Message("assistant", ("Answer:",)))
        closed = await self.try_call(Call(turns, max_tokens=1), prefilled)
        if closed is None or continued.prompt_tokens < closed.prompt_tokens:
            return True
        return listing.owner == "vllm" or (dialect.mode == "token ids" and listing.owner != SIMULATOR_OWNER)

    async def _plain_call(self, dialect: Dialect | None = None) -> Reply:
        began = time.monotonic()
        reply = await self._chat(probe_call(), dialect or self._standard)
        self._seconds = time.monotonic() - began
        return reply

    async def _chat(self, call: Call, dialect: Dialect, cached: Container[str] = ()) -> Reply:
        for tries in count(1):
            # A fresh seed keeps a caching proxy from answering for a server that is gone.
            body = self._encoder.body(replace(call, seed=secrets.randbits(31)), dialect, cached)
            response = await self._endpoint.chat(self._base, body)
            try:
                reply = read_reply(response, call, dialect)
            except NoLetter:
                reply = Reply("")
            except EmptyReply as empty:
                if not (empty.silence or empty.cut_off) or dialect.scores_next_token(call):
                    raise
                if tries < (_TRIES if empty.silence else _CUT_OFF):
                    continue
                reply = empty.silence or Reply("", truncated=True)
            break
        if dialect.scores_next_token(call):
            check_likeliest(response)
        self._reply_name = response.get("model")
        self._provider = printable(response.get("provider") or "")
        # Anthropic counts its reasoning among the tokens that were written, and gives no other sign of it.
        unseen = call.think and reply.completion_tokens > len(reply.text) + SHORT_REPLY
        self.reasoning = reasoning_in(response) or ("hidden" if unseen else "")
        self._thinking = bool(self.reasoning) or not reply.spoken
        return reply

    async def _optional(self, attempt: Callable[[], Awaitable[T]]) -> T | None:
        """Return the attempt's result, or None if the server lacks the feature that it needs."""
        missing = 0
        for _ in range(_TRIES):
            try:
                return await attempt()
            except RequestRejected:
                return None
            except MissingLogprobs:
                if (missing := missing + 1) == 3:
                    return None
            except TransientError:
                try:
                    await self._retry(self._plain_call)
                except RequestRejected as rejection:
                    raise RunError(f"{self._endpoint.name} stopped serving the model ({rejection})") from None
        return None

    async def _retry(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Retry an attempt: for `patience` if the server has ever responded, and otherwise only briefly."""
        name, began, warned = self._endpoint.name, time.monotonic(), False
        for failures in count(1):
            try:
                result = await attempt()
            except TransientError as error:
                self._responded |= not isinstance(error, NoResponse)
                waited = time.monotonic() - began
                if not self._responded and failures > 1 and waited > _SILENT_SECONDS:
                    raise NoServer(
                        f"cannot reach {name} ({error}); start the server, or correct `url`"
                    ) from None
                if self._responded and waited >= self._settings.patience:
                    raise RunError(
                        f"{name} still fails after {waited:.0f} s ({error}); see its log"
                    ) from None
                if waited > 5 and not warned:
                    warned = True
                    log.warning(
                        "%s is failing (%s); waiting up to %g s", name, error, self._settings.patience
                    )
                await asyncio.sleep(error.pause(failures))
            else:
                break
        self._responded = True
        return result
