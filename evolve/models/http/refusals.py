"""Telling a call that a server will never answer from a server that is failing.

A harmless control call is sent between the attempts. Only a call that keeps failing while the controls are
answered is refused, so an outage, a spent quota or a broken image encoder is never blamed on an item.
"""

import os
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from hashlib import sha256
from io import BytesIO

from evolve.data.images.picture import Picture
from evolve.errors import InputError, Refusal
from evolve.models.http.capabilities import QUESTION
from evolve.models.http.endpoint import Busy, NoResponse, RequestRejected, TransientError
from evolve.models.http.logprobs import MissingLogprobs, NoLetter
from evolve.models.types import ANSWER_TOKENS, Call, Message, Reply

Send = Callable[[Call], Awaitable[Reply]]

# A call that gets server errors is first retried for this long, or for half of `patience` if that is less.
_RETRY_SECONDS = 60.0
# It is then refused once the answered controls outnumber the failed ones by this many. If requests fail at
# random, at whatever rate, each step has a chance of at most one in four.
_LEAD = 12
# A rejected call is sent this many times, with an answered control between them.
_REJECTIONS = 3
_SIDE = 64


class RefusalCheck:
    """The evidence, over the attempts at one call, that the call is at fault and the server is not."""

    def __init__(self, patience: float) -> None:
        self._wait = min(_RETRY_SECONDS, patience / 2)
        self._failing_since: float | None = None
        self._lead = self._rejections = 0

    async def rejected(self, call: Call, refusal: Refusal, send: Send) -> None:
        """Return if a rejected call is to be sent again, and otherwise raise the error for the user."""
        if self._rejections + 1 == _REJECTIONS:
            raise refusal from None
        try:
            await _send_control(call, send)
        except RequestRejected as rejection:
            raise InputError(f"{refusal}. It refuses a plain test call too ({rejection})") from None
        self._rejections += 1

    async def failed(self, call: Call, error: TransientError, send: Send) -> None:
        """Return if a failed call is to be sent again at once. Otherwise raise `error`, or a Refusal."""
        if isinstance(error, Busy | NoResponse):
            raise error
        self._failing_since = self._failing_since or time.monotonic()
        if time.monotonic() - self._failing_since < self._wait:
            raise error
        try:
            await _send_control(call, send)
        except (TransientError, RequestRejected):
            self._lead = max(0, self._lead - 1)
            raise error from None
        self._lead += 1
        if self._lead == _LEAD:
            raise Refusal(
                f"the server always fails on this call ({error}), and answers others; its log may say why"
            ) from None


async def _send_control(call: Call, send: Send) -> None:
    """Send a call of the same kind that has none of the item's text or images."""
    control = replace(
        call,
        messages=(Message("user", (QUESTION, noise_picture()) if call.pictures else (QUESTION,)),),
        prefix="",
        thought="",
        continuations=("green",) if call.continuations else (),
        max_tokens=min(call.max_tokens, ANSWER_TOKENS),
    )
    try:
        await send(control)
    except (NoLetter, MissingLogprobs):
        return


def noise_picture() -> Picture:
    """Return a new picture, for which a server cannot answer from its caches."""
    from PIL import Image

    file = BytesIO()
    Image.frombytes("RGB", (_SIDE, _SIDE), os.urandom(3 * _SIDE**2)).save(file, "PNG")
    return Picture(sha256(file.getvalue()).hexdigest(), file.getvalue(), "image/png")
