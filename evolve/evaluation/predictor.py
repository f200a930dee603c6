"""`Predictor`: a strategy that a program can call, from any thread or event loop."""

import asyncio
import weakref
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from threading import Lock, Thread
from typing import Any, Self

from evolve.data.source import DataSource
from evolve.errors import RunError
from evolve.evaluation.answering import Answerer, PredictorAnswer, answering, load_answering
from evolve.evaluation.questions import GivenImages, GivenOptions
from evolve.evaluation.task import Given
from evolve.models.settings import ModelSettings
from evolve.rules.base import Block
from evolve.rules.registry import RulePaths

_CLOSED = "The Predictor has been closed. Ask inside its `with` block, or make another."


class Predictor:
    """Answers questions with a strategy, from images in memory. Use it in `with` or `async with`.

    `model`, `models`, `images` and `rules` are as for `predict`. `data` is the study's question set, for
    its settings, such as `keep_in_place`, and its worked examples. A strategy in its study's folder needs
    none. The models are opened and checked once, and any number of threads and tasks may ask at once.
    """

    def __init__(
        self,
        strategy: str | Path | Block,
        model: str | Given | ModelSettings,
        models: Mapping[str, str | Given | ModelSettings] | None = None,
        *,
        images: Given | None = None,
        rules: RulePaths = (),
        data: DataSource | str | Path | None = None,
    ) -> None:
        self._thread = _ModelThread(answering(*load_answering(strategy, model, models, images, rules, data)))
        weakref.finalize(self, self._thread.stop)
        self._thread.start()

    def __call__(
        self,
        question: str,
        options: GivenOptions,
        images: GivenImages = (),
        metadata: Mapping[str, Any] | None = None,
    ) -> PredictorAnswer:
        """Return the answer to one question.

        `options` are texts, or a map from letters to texts. `images` are PIL images, the bytes of files,
        or paths. `metadata` has the columns that the strategy shows, if any. A failure raises an error.
        """
        self._thread.opened.result()
        answer = self._thread.submit(question, options, images, metadata)
        try:
            return answer.result()
        finally:
            answer.cancel()

    async def acall(
        self,
        question: str,
        options: GivenOptions,
        images: GivenImages = (),
        metadata: Mapping[str, Any] | None = None,
    ) -> PredictorAnswer:
        """Return the same answer as a call does, without blocking the event loop."""
        if not self._thread.opened.done():
            await asyncio.wrap_future(self._thread.opened)
        return await asyncio.wrap_future(self._thread.submit(question, options, images, metadata))

    def close(self) -> None:
        """Close the models. Questions that are under way raise a RunError."""
        self._thread.stop()
        self._thread.join()

    def __enter__(self) -> Self:
        try:
            self._thread.opened.result()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        try:
            await asyncio.wrap_future(self._thread.opened)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)


class _ModelThread(Thread):
    """Runs the event loop to which the models belong, so that callers need none and may have their own."""

    def __init__(self, opening: AbstractAsyncContextManager[Answerer]) -> None:
        super().__init__(name="predictor", daemon=True)
        self.opened: Future[Answerer] = Future()
        # A caller that stops waiting must not cancel it for the others.
        self.opened.set_running_or_notify_cancel()
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop = self._runner.get_loop()
        self._holding = self._loop.create_task(self._hold(opening))
        self._lock, self._closed = Lock(), False

    def run(self) -> None:
        with self._runner:
            self._loop.run_until_complete(asyncio.wait([self._holding]))
            with self._lock:
                self._closed = True
            if not self.opened.done():
                failure = None if self._holding.cancelled() else self._holding.exception()
                self.opened.set_exception(failure or RunError(_CLOSED))

    def submit(self, *question: Any) -> Future[PredictorAnswer]:
        answerer = self.opened.result()
        with self._lock:
            if self._closed:
                raise RunError(_CLOSED)
            return asyncio.run_coroutine_threadsafe(self._answer(answerer, *question), self._loop)

    def stop(self) -> None:
        with self._lock:
            if not self._closed:
                self._closed = True
                self._loop.call_soon_threadsafe(self._holding.cancel)

    async def _hold(self, opening: AbstractAsyncContextManager[Answerer]) -> None:
        async with opening as answerer:
            self.opened.set_result(answerer)
            await asyncio.Event().wait()

    async def _answer(self, answerer: Answerer, *question: Any) -> PredictorAnswer:
        try:
            return await answerer(*question)
        except (asyncio.CancelledError, RunError):
            if self._closed:
                raise RunError(_CLOSED) from None
            raise
