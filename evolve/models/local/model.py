"""The in-process backend: a queue of calls in front of a model that runs on its own thread."""

import asyncio
from collections import OrderedDict, deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from threading import Event, Thread
from time import monotonic
from typing import TYPE_CHECKING

from evolve.errors import InputError, RunError
from evolve.models.prices import billed
from evolve.models.settings import ModelSettings
from evolve.models.spending import SPENDING
from evolve.models.types import Call, Feature, Reply

if TYPE_CHECKING:
    from evolve.models.local.engine import Engine

_Waiting = tuple[Call, asyncio.Future[Reply]]


class LocalModel:
    """A model that runs in this process with transformers. Calls that wait together are batched."""

    simulated = False

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._engine: Engine | None = None
        self._loading: Future[Engine] | None = None
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="model")
        self._worker: asyncio.Task[None] | None = None
        self._stop = Event()
        # One queue for each kind of call (scores or text) and list of pictures, so that calls that
        # share a prefix land in the same batch.
        self._queues: OrderedDict[tuple[bool, tuple[str, ...]], deque[_Waiting]] = OrderedDict()

    async def start(self) -> None:
        """Load the model, downloading it if necessary."""
        if self._engine is not None:
            return
        if self._settings.extra_body:
            raise InputError(
                f"{self._settings.model} runs in process, where `extra_body` has no effect; delete it, "
                "or give the `url` of a server"
            )
        if missing := [name for name in ("torch", "transformers") if find_spec(name) is None]:
            raise InputError(
                f"running {self._settings.model} in process needs {' and '.join(missing)}; in your clone of "
                'vqa-evolve run `pip install ".[local]"`, or give the `url` of a server'
            )
        if self._loading is None:
            self._loading = Future()
            self._loading.set_running_or_notify_cancel()
            # A download cannot be interrupted; a daemon thread at least does not hold up Ctrl-C.
            Thread(target=self._load, args=(self._loading,), daemon=True).start()
        self._engine = await asyncio.wrap_future(self._loading)

    async def complete(self, call: Call) -> Reply:
        """Queue a call and return its reply."""
        await self.start()
        reply: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        wants_scores = bool(call.letters or call.words or call.continuations)
        key = wants_scores, tuple(picture.digest for picture in call.pictures)
        self._queues.setdefault(key, deque()).append((call, reply))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._serve())
        answer = await reply
        SPENDING.get().bill(self._settings.price, billed(answer), answer.seconds or 0.0)
        return answer

    async def features(self) -> frozenset[Feature]:
        """Return every optional kind of call, since the logits are at hand."""
        return frozenset({"words", "continuations", "thought"})

    async def takes_pictures(self) -> bool:
        return self._engine is not None and self._engine.chat.weights.processor is not None

    async def close(self) -> None:
        """Fail the waiting calls and release the model. It can be started again."""
        self._stop.set()
        for queue in self._queues.values():
            _fail(list(queue), RunError(f"{self._settings.model} was closed with calls waiting"))
        self._queues.clear()
        if self._worker is not None and not self._worker.done():
            await self._worker
        self._thread.shutdown()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="model")
        self._engine = self._loading = None
        self._stop = Event()

    def describe(self) -> dict[str, str]:
        """Return the backend's name and, once the model is loaded, its versions and shortcuts."""
        return {"backend": "transformers", **(self._engine.describe() if self._engine else {})}

    def _load(self, loading: "Future[Engine]") -> None:
        stop = self._stop
        try:
            from evolve.models.local.engine import Engine

            loading.set_result(Engine(self._settings, stop))
        except Exception as error:  # noqa: BLE001 (raised again in `start`)
            loading.set_exception(error)

    async def _serve(self) -> None:
        while self._engine is not None and (batch := self._next_batch(self._engine.batch_size)):
            await self._run(self._engine, batch)
            # Callers that were just answered may ask again about the same pictures.
            await asyncio.sleep(0)

    def _next_batch(self, size: int) -> list[_Waiting]:
        """Remove and return the oldest waiting calls of one kind, keeping an item's calls together."""
        batch: list[_Waiting] = []
        batch_kind = False
        for key, queue in list(self._queues.items()):
            if batch and key[0] != batch_kind:
                continue
            if batch and len(batch) + len(queue) > size:
                break
            batch_kind = key[0]
            while queue and len(batch) < size:
                if not (waiting := queue.popleft())[1].done():
                    batch.append(waiting)
            if queue:
                self._queues.move_to_end(key)
            else:
                del self._queues[key]
        return batch

    async def _run(self, engine: "Engine", batch: list[_Waiting]) -> None:
        replies, start_time = [reply for _, reply in batch], monotonic()
        job = self._thread.submit(
            engine.answer, [call for call, _ in batch], lambda: all(reply.done() for reply in replies)
        )
        answering = asyncio.wrap_future(job)
        try:
            await asyncio.wait([answering])
        except asyncio.CancelledError:
            answering.cancel()
            for reply in replies:
                reply.cancel()
            raise
        if (error := answering.exception()) is not None:
            _fail(batch, error)
            return
        share = (monotonic() - start_time) / len(batch)
        for reply, outcome in zip(replies, answering.result(), strict=True):
            with suppress(asyncio.InvalidStateError):
                if isinstance(outcome, Reply):
                    reply.set_result(replace(outcome, seconds=share))
                else:
                    reply.set_exception(outcome)


def _fail(batch: list[_Waiting], error: BaseException) -> None:
    for _, reply in batch:
        if not reply.done():
            reply.set_exception(error)
