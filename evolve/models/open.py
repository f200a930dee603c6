"""Opening models. Studies, one-off commands, dry runs and replays all do it here."""

import logging
from collections.abc import AsyncIterator, Iterable, Mapping, MutableMapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass
from itertools import chain, product
from pathlib import Path

from evolve.data.images.prepare import ImageStore
from evolve.data.items import Item
from evolve.errors import EvolveError, InputError
from evolve.models.cache import CachedModel, CapReached
from evolve.models.calllog import CallLog, is_reply, log_version
from evolve.models.client import ModelClient
from evolve.models.identity import TOLERANCE
from evolve.models.protocol import Model
from evolve.models.settings import SIMULATED, ModelSettings
from evolve.models.watch import ModelWatch
from evolve.records.fingerprints import Fingerprint, add_fingerprints, read_fingerprints
from evolve.records.journal import Journal
from evolve.records.lease import leased

log = logging.getLogger(__name__)
# The role whose calls are neither capped, nor shared between runs, nor counted in progress reports.
PROPOSER = "proposer"


@dataclass(frozen=True)
class Oracle:
    """The items that the simulator will be asked about. It must know their answers; no other backend does."""

    items: Sequence[Item] = ()
    images: ImageStore | None = None


class Models(dict[str, CachedModel]):
    """Started models by their role."""

    @property
    def answering(self) -> dict[str, CachedModel]:
        return {role: model for role, model in self.items() if role != PROPOSER}

    @property
    def answered(self) -> int:
        """How many calls were sent and answered, without the proposer's."""
        return sum(model.answered for model in set(self.answering.values()))

    @property
    def simulated(self) -> bool:
        return any(model.simulated for model in self.answering.values())

    def client(self, role: str, log: CallLog, counted: set[str] | None = None) -> ModelClient:
        """Return a client that asks the model of this role, and logs the replies in `log`."""
        return ModelClient(self[role], log, counted, self.answering)

    @property
    def _watches(self) -> dict[str, ModelWatch]:
        return {model.identity: model.watch for model in self.values() if model.watch}

    async def fingerprints(
        self, stored: Mapping[str, Fingerprint], items: Iterable[Item]
    ) -> dict[str, Fingerprint]:
        """Return the fingerprints by identity, for work on `items`. Raises InputError if one has changed."""
        pictures = any(item.images for item in items)
        # The simulator in this process has no weights that could differ.
        weighted = (
            model for model in self.values() if model.describe().get("backend", "simulator") != "simulator"
        )
        watches = {model.identity: model.watch for model in weighted if model.watch}
        return {
            identity: await watch.fingerprint(stored.get(identity), pictures=pictures)
            for identity, watch in watches.items()
        }

    async def confirm(self) -> None:
        """Raise an error unless every reply so far, logged or new, comes from the models as they are now."""
        for watch in self._watches.values():
            await watch.confirm()

    def _is_unconfirmed(self, key: str) -> bool:
        return any(model.watch and model.watch.is_unconfirmed(key) for model in self.values())

    def _unchecked(self, calls: CallLog) -> list[str]:
        """Return the replies of an interrupted command that this one could not check."""
        return list(filter(self._is_unconfirmed, calls.unread))

    @asynccontextmanager
    async def confirming(
        self, logs: Sequence[CallLog], journals: Sequence[Journal] = ()
    ) -> AsyncIterator[None]:
        """Confirm the block's replies on leaving. If a model has changed, remove what rests on them.

        The block must read again whatever its journals hold of a log's `unread` replies.
        """
        watches, inherited = list(self._watches.values()), [list(calls.unconfirmed) for calls in logs]
        for watch in watches:
            watch.inherit(inherited)
        for calls in logs:
            calls.is_unconfirmed = self._is_unconfirmed
            for model, key in product(self.answering.values(), calls.unconfirmed):
                model.share(key, calls.lines[key])
        try:
            yield
        except (CapReached, InputError):
            # The next command would build on these replies.
            with suppress(EvolveError):
                await self.confirm()
                # This command may have stopped before it came to the inherited ones.
                for calls in (calls for calls in logs if not self._unchecked(calls)):
                    calls.confirm()
            raise
        else:
            await self.confirm()
            for calls in logs:
                # Nothing rests on these, and a later command would take them on trust.
                calls.discard(unchecked := self._unchecked(calls))
                for model, key in product(self.answering.values(), unchecked):
                    model.forget(key)
                calls.confirm()
        finally:
            if failed := [(watch, watch.failure) for watch in watches if watch.failure]:
                keys = [key for watch, _ in failed for key in watch.unconfirmed]
                if stale := any(watch.inherited_another for watch in watches):
                    keys += chain.from_iterable(inherited)
                for journal in journals:
                    if stale:
                        # No event says which replies it rests on. Those that hold come back from the log.
                        journal.clear()
                    else:
                        journal.drop_since(min(watch.unconfirmed_since for watch, _ in failed))
                for calls in logs:
                    calls.discard(keys)
                raise failed[0][1] from None


@asynccontextmanager
async def open_models(
    wanted: Mapping[str, ModelSettings],
    *,
    known: Iterable[CallLog] = (),
    max_calls: int | None = None,
    oracle: Oracle | None = None,
    base: Path | None = None,
    tolerance: float = TOLERANCE,
    replies: MutableMapping[str, bytes] | None = None,
) -> AsyncIterator[Models]:
    """Start the models of the given roles, and close them on leaving. Equal settings are started once.

    Replies in the `known` logs are reused. `max_calls` caps each model's new calls. A model's name may be
    a folder under `base`. Log replies within `models.confirming`. `replies` holds the known replies by
    their keys, in place of a dict that keeps them all.
    """
    if max_calls is not None and max_calls < 1:
        raise InputError(f"The cap on calls is {max_calls}. Give 1 or more.")
    async with AsyncExitStack() as stack:
        opened: dict[str, CachedModel] = {}
        replies = {} if replies is None else replies
        # Servers come first, so that a wrong address is reported before any weights are loaded.
        for role, settings in sorted(wanted.items(), key=lambda entry: not entry[1].url):
            twin = next((model for model in opened.values() if model.settings == settings), None)
            backend = twin.backend if twin else None
            if not twin:
                located = settings.located(base) if base else settings
                backend = await stack.enter_async_context(started(make_backend(located, oracle)))
            if role == PROPOSER:
                opened[role] = CachedModel(settings, backend)
            elif twin and twin is not opened.get(PROPOSER):
                opened[role] = twin
            else:
                opened[role] = CachedModel(settings, backend, replies, max_calls, role, tolerance)
        for calls in known:
            # An unconfirmed reply is shared only within `confirming`, which can discard it from its own log.
            replies.update(
                (k, line) for k, line in calls.lines.items() if is_reply(line) and k not in calls.unread
            )
        yield Models({role: opened[role] for role in wanted})


@asynccontextmanager
async def open_logged_models(
    folder: Path,
    wanted: Mapping[str, ModelSettings],
    *,
    max_calls: int | None = None,
    oracle: Oracle | None = None,
) -> AsyncIterator[tuple[Models, CallLog]]:
    """Lock a command's output folder, and open its call log and its models. The log lets the command resume.

    Ask through `models.client(role, log)`.
    """
    with leased(folder), closing(CallLog(folder / "calls.jsonl")) as calls:
        if calls.loss:
            log.warning(
                "%s: the call log %s. Replies that are needed are asked for again, and may differ slightly.",
                folder,
                calls.loss,
            )
        async with open_models(wanted, max_calls=max_calls, oracle=oracle) as models:
            if calls.loss:
                calls.rewrite()
            async with models.confirming([calls]):
                stored = read_fingerprints(folder) if calls.lines else {}
                found = await models.fingerprints(stored, oracle.items if oracle else ())
                # An older folder has none, and its replies may still prove to be another model's.
                if not calls.lines:
                    add_fingerprints(folder, found)
                yield models, calls
            add_fingerprints(folder, found)


def require_resumable(folder: Path) -> None:
    """Raise an InputError if a command may not add to its output folder. Call it before any other work."""
    if log_version(folder / "calls.jsonl") != 1:
        return
    if (folder / "eval.json").exists():
        opens = "It still opens with `evolve report`, `compare`, `export` and `item`"
    elif (folder / "audit.json").exists():
        opens = "Its predictions still open with `evolve compare`"
    else:
        opens = "The files that were written there still open, and are unchanged"
    raise InputError(
        f"{folder} has format version 1, which can no longer be resumed or added to. {opens}. "
        "Use a new --out."
    )


def make_backend(settings: ModelSettings, oracle: Oracle | None = None) -> Model:
    """Return the backend that the settings ask for, not yet started."""
    # Each backend is imported only when used, since their libraries are slow to load.
    if settings.url:
        from evolve.models.http.client import HttpModel

        return HttpModel(settings)
    if settings.model == SIMULATED:
        from evolve.models.simulated.model import Simulator

        oracle = oracle or Oracle()
        return Simulator(oracle.items, settings.landscape, oracle.images)
    from evolve.models.local.model import LocalModel

    return LocalModel(settings)


@asynccontextmanager
async def started(model: Model) -> AsyncIterator[Model]:
    """Start a backend, and close it on leaving."""
    try:
        await model.start()
        yield model
    finally:
        await model.close()
