"""The interface that every backend implements."""

from collections.abc import Mapping
from typing import Protocol, runtime_checkable

from evolve.models.types import Ask, Call, Feature, Reply


class Model(Protocol):
    """A backend: a server, a model in this process, or the simulator."""

    # Whether replies come from the simulator. Known once `start` has returned.
    simulated: bool

    async def start(self) -> None:
        """Load or probe the model, so that a wrong name or address fails before any long work."""

    async def complete(self, call: Call) -> Reply:
        """Answer one call.

        Thousands may be awaited at once: the backend bounds what is in flight, and serves the rest
        in about the order of arrival. Raises ContextOverflow, InputError where the model refuses
        the call, and RunError once a failure has lasted longer than `patience`. A failure is never a Reply.
        """

    async def features(self) -> frozenset[Feature]:
        """Return the optional kinds of call that this backend can answer. Valid after `start`."""

    async def takes_pictures(self) -> bool:
        """Return whether a call may hold pictures. Valid after `start`."""

    async def close(self) -> None:
        """Release connections and threads. Safe after a failed `start`."""

    def describe(self) -> dict[str, str]:
        """Return the backend, its versions and how probabilities are read. Valid after `start`."""


@runtime_checkable
class Server(Protocol):
    """What a backend has besides, if its model runs elsewhere and so may change while it is in use."""

    replica_count: int
    # How often a replica has come into use since the start, as after a restart.
    outages: int

    def replicas(self) -> Mapping[str, Ask]:
        """Return, by address, a way to ask each working replica, past any cache of replies."""
