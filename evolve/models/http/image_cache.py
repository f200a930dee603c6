"""Keeping track of the images that a server has cached, so that requests can leave their data out."""

from collections import OrderedDict
from collections.abc import Awaitable, Callable, Collection, Container, Iterable
from typing import Any

from evolve.models.http.endpoint import RequestRejected, TransientError

# More than fit in vLLM's cache of 4 GiB at usual sizes, and few enough to keep a long-lived client small.
MOST_IMAGES = 8192
# After a miss the capacity is halved, and it then grows by this much for each image that is uploaded.
_GROWTH = 0.25


class CachedImages:
    """The digests of the pictures that one server probably holds, least recently used first.

    vLLM evicts the least recently used image and does not report its capacity, so that is estimated from the
    misses. Otherwise a study that cycles through more images than fit would send every request twice.
    A wrong guess costs a request and never changes a reply.
    """

    def __init__(self) -> None:
        self._digests: OrderedDict[str, None] = OrderedDict()
        self._capacity: float = MOST_IMAGES

    async def send(self, digests: Collection[str], post: Callable[[Container[str]], Awaitable[Any]]) -> Any:
        """Return the response to a request. `post` is told which pictures can do without their data."""
        cached = self.among(digests)
        try:
            response = await post(cached)
        except RequestRejected as rejection:
            if not cached:
                raise
            if "cache miss" in str(rejection).lower():
                self.missed(cached)
            self.discard(cached)
            # Only the rejection of a complete request says anything about the call.
            response = await post(())
        except TransientError:
            # vLLM reports a miss inside its engine as HTTP 500.
            self.discard(cached)
            raise
        self.add(digests)
        return response

    def among(self, digests: Iterable[str]) -> set[str]:
        """Return those of the digests whose data can be left out."""
        return {digest for digest in digests if digest in self._digests}

    def add(self, digests: Iterable[str]) -> None:
        """Record that the server answered a request with these pictures."""
        for digest in digests:
            if digest not in self._digests:
                self._capacity = min(MOST_IMAGES, self._capacity + _GROWTH)
            self._digests[digest] = None
            self._digests.move_to_end(digest)
        self._evict()

    def missed(self, digests: Collection[str]) -> None:
        """Record that the server lacked one of these pictures, and so also every picture used before it."""
        # The requests in flight miss together, and only the first of them says anything new.
        if len(self.among(digests)) < len(digests):
            return
        while self._digests.popitem(last=False)[0] not in digests:
            pass
        self.discard(digests)
        self._capacity = len(self._digests) / 2
        self._evict()

    def discard(self, digests: Iterable[str]) -> None:
        """Forget these pictures, so that their data is sent again."""
        for digest in digests:
            self._digests.pop(digest, None)

    def clear(self) -> None:
        """Forget every picture, as after a restart."""
        self._digests.clear()

    def _evict(self) -> None:
        while len(self._digests) > self._capacity:
            self._digests.popitem(last=False)
