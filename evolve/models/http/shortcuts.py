"""Requests that only save a server work. If one fails, the call is answered without it."""

import time
from collections.abc import Awaitable, Callable, Container, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from evolve.data.images.picture import Picture
from evolve.models.http.endpoint import Busy, NoResponse, RequestRejected, TransientError
from evolve.models.http.health import HealthMonitor
from evolve.models.http.request import Dialect, RequestEncoder
from evolve.models.http.routing import Replica
from evolve.models.http.usage import token_counts
from evolve.models.types import Call, Reply

# Tries to answer a call, on the replica on which it has a slot.
InSlot = Callable[[Replica], Awaitable[Reply | None]]


class Shortcuts:
    """Sends such requests in a slot that their call holds, and sees that their tokens are counted."""

    def __init__(self, monitor: HealthMonitor, encoder: RequestEncoder) -> None:
        self._monitor, self.encoder = monitor, encoder
        # The tokens that no reply shows yet: those that the server has computed, and all that it has counted.
        self._uncounted = self._repeated = 0

    async def prefill(
        self, replica: Replica, call: Call, dialect: Dialect, **fields: object
    ) -> dict[str, Any]:
        """Have the server compute a call's prompt, and return its response."""
        call, dialect = replace(call, max_tokens=1), replace(dialect, extras={**dialect.extras, **fields})
        body = partial(self.encoder.body, call, dialect)
        response = await self.post(replica, "v1/chat/completions", body, call.pictures)
        self._repeated += sum(token_counts(response)[:2])
        return response

    def count(self, response: dict[str, Any]) -> None:
        """Note the tokens of a response that is not part of any reply."""
        prompt, generated, cached = token_counts(response)
        self._uncounted += prompt - (cached or 0) + generated

    async def post(
        self,
        replica: Replica,
        route: str,
        body: Callable[[Container[str]], bytes],
        pictures: Sequence[Picture] = (),
    ) -> dict[str, Any]:
        """Return a route's response, or an empty one. `body` is told which pictures the server has cached.

        Raises a TransientError only if the server is busy or silent, so that the call waits for it.
        """
        link, began, in_flight = self._monitor.links[replica], time.monotonic(), replica.held
        assert link.server is not None
        digests = [picture.digest for picture in pictures] if link.server.dialect.image_uuids else []
        replica.sending += 1
        try:
            response = await link.images.send(
                digests, lambda cached: link.endpoint.request(f"{link.endpoint.root}/{route}", body(cached))
            )
        except (Busy, NoResponse):
            raise
        except (TransientError, RequestRejected):
            return {}
        finally:
            replica.sending -= 1
        if (
            not isinstance(response, dict)
            or response.get("model", link.server.reply_name) != link.server.reply_name
        ):
            return {}
        if "usage" in response:
            self._monitor.answered(replica)
            replica.limiter.answered(time.monotonic() - began, in_flight, (len(pictures), route))
        return response

    def counted(self, reply: Reply) -> Reply:
        """Return a reply with the tokens of other requests as repeated, and not as cached if they were new.

        Its other counts stay, because a search weighs them and they must not depend on timing. What cannot
        be taken from this reply, such as a negative count, is taken from later ones.
        """
        if repeated := self._repeated:
            reply, self._repeated = replace(reply, repeated_tokens=reply.repeated_tokens + repeated), 0
        if reply.cached_tokens is None:
            return reply
        saved = reply.cached_tokens - self._uncounted
        cached, self._uncounted = max(0, saved), max(0, -saved)
        return reply if cached == reply.cached_tokens else replace(reply, cached_tokens=cached)
