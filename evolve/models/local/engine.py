"""Chooses the fastest path that gives a model's plain answers, and runs batches within memory."""

import gc
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from io import BytesIO
from threading import Event

import torch
import transformers
from PIL import Image

from evolve.data.images.picture import Picture
from evolve.errors import EvolveError, InputError, RunError
from evolve.models.local.chat import Chat
from evolve.models.local.load import load, use_onednn
from evolve.models.local.memory import Caches, cache_capacity
from evolve.models.local.packed import Packed, can_pack
from evolve.models.local.replies import Logits, finite_logits, scored_reply
from evolve.models.local.sequential import FeatureCached, PrefixShared, Sequential
from evolve.models.settings import ModelSettings
from evolve.models.templates import IMAGES_MOVED, has_captions, image_order
from evolve.models.types import Call, Message, Reply

log = logging.getLogger(__name__)

CPU_BATCH, GPU_BATCH = 32, 64
# What a model raises when it is given inputs that it was not written for.
UNSUPPORTED = (ValueError, TypeError, RuntimeError, AttributeError, IndexError, KeyError)


class Engine:
    """A loaded model that answers batches of calls. It blocks, and is used from one thread at a time."""

    def __init__(self, settings: ModelSettings, stop: Event) -> None:
        self.chat = Chat(load(settings))
        self._moves_images, self._warned = self.chat.moves_images(), False
        model = self.chat.weights.model
        self.batch_size = settings.concurrency or (CPU_BATCH if model.device.type == "cpu" else GPU_BATCH)
        self._onednn = use_onednn(model)
        self._caches = Caches(cache_capacity(model.device))
        self._interrupter = _Interrupter(stop)
        for layers in model.modules():
            if isinstance(layers, torch.nn.ModuleList):
                for layer in layers:
                    layer.register_forward_pre_hook(self._interrupter)
        with torch.inference_mode():
            self.path = self._choose_path()

    def describe(self) -> dict[str, str]:
        """Return the library versions, the device, the model's revision and the shortcuts in use."""
        model = self.chat.weights.model
        return {
            "transformers": transformers.__version__,
            "torch": str(torch.__version__),
            "device": str(model.device),
            "dtype": str(model.dtype).removeprefix("torch."),
            "revision": self.chat.weights.revision,
            "probabilities": "logits",
            "shortcuts": self.path.shortcuts,
            "linear layers": "oneDNN" if self._onednn else "torch",
            **({"image order": order} if (order := image_order(self._moves_images)) else {}),
        }

    def answer(self, calls: Sequence[Call], abandoned: Callable[[], bool]) -> list[Reply | EvolveError]:
        """Return a reply or a refusal for each call. Either all the calls ask for text, or none does.

        Raises RunError as soon as `abandoned` returns true, which means that no caller is waiting.
        """
        if self._moves_images and not self._warned and any(map(has_captions, calls)):
            self._warned = True
            log.warning("%s: %s", self.chat.weights.name, IMAGES_MOVED)
        self._interrupter.abandoned = abandoned
        try:
            with torch.inference_mode():
                return self._answer(calls)
        finally:
            self._interrupter.abandoned = lambda: False

    def _answer(self, calls: Sequence[Call]) -> list[Reply | EvolveError]:
        while len(calls) <= self.batch_size:
            try:
                return [*self._replies(calls)]
            except InputError as error:
                if len(calls) == 1:
                    return [error]
                # Halving the batch finds the call that was refused, and the others are still answered.
                break
            except torch.OutOfMemoryError:
                # Memory is freed outside the handler, whose traceback keeps the tensors alive.
                pass
            self._free_memory(len(calls))
        half = len(calls) // 2
        return self._answer(calls[:half]) + self._answer(calls[half:])

    def _replies(self, calls: Sequence[Call]) -> list[Reply]:
        if not (calls[0].letters or calls[0].words or calls[0].continuations):
            return self.path.generate(calls)
        replies = {i: scored_reply(self.chat, calls[i], logits) for i, logits in self.path.logits(calls)}
        return [replies[i] for i in range(len(calls))]

    def _free_memory(self, failed_size: int) -> None:
        """Halve the batch size and the caches. Raises RunError if a single call failed without caches."""
        if failed_size == 1 and not self._caches.capacity:
            raise RunError(
                f"{self.chat.weights.name} ran out of memory on a single call; use smaller images "
                "(`processor`), a smaller `dtype`, or a GPU with more free memory"
            )
        if failed_size > 1:
            self.batch_size = failed_size // 2
            log.warning("The model ran out of memory. Continuing with batches of %d.", self.batch_size)
        self._caches.reset(self._caches.capacity // 2 if failed_size > 1 else 0)
        gc.collect()
        torch.cuda.empty_cache()

    def _choose_path(self) -> Sequential | Packed:
        """Return the fastest path whose logits for a test question match those of a plain forward pass."""
        plain, calls = Sequential(self.chat), _test_calls(with_image=self.chat.weights.processor is not None)
        try:
            [(_, expected)] = plain.logits(calls[-1:])
        except UNSUPPORTED as error:
            raise InputError(
                f"{self.chat.weights.name} fails on a small test question ({error}); check `processor` "
                "(SmolVLM's sizes are multiples of 64), or serve the model with vLLM"
            ) from error
        paths: list[Sequential | Packed] = [
            PrefixShared(self.chat, self._caches),
            FeatureCached(self.chat, self._caches),
        ]
        if can_pack(self.chat):
            paths.insert(0, Packed(self.chat, self._caches))
        chosen = next((path for path in paths if self._agrees(path, calls, expected)), plain)
        if chosen is not paths[0]:
            log.warning(
                "Some shortcuts would change the answers of %s, so it runs more slowly. In use: %s.",
                self.chat.weights.name,
                chosen.shortcuts,
            )
        return chosen

    def _agrees(self, path: Sequential | Packed, calls: list[Call], expected: Logits) -> bool:
        """Return whether the path can generate text, and gives the expected logits for the last call."""
        try:
            # The second run uses what the first has cached.
            results = [dict(path.logits(batch))[len(batch) - 1] for batch in (calls, calls[-1:])]
            path.generate([replace(calls[-1], continuations=(), max_tokens=n) for n in (1, 2)])
        except UNSUPPORTED as error:
            log.debug("%s failed: %r", type(path).__name__, error)
            return False
        # Half precision rounds differently in every batch shape, by a few hundredths of the logits' spread.
        tolerance = 0.001 if self.chat.weights.model.dtype == torch.float32 else 0.1
        reference = finite_logits(self.chat, expected.values[0])
        return all(
            result.prompt_tokens == expected.prompt_tokens
            and (result.values[0].float().cpu() - reference).std() <= tolerance * reference.std()
            for result in results
        )


class _Interrupter:
    """A hook that runs before every layer, so that cancelled work ends within one layer's time."""

    def __init__(self, stop: Event) -> None:
        self._stop = stop
        self.abandoned: Callable[[], bool] = lambda: False

    def __call__(self, *_: object) -> None:
        if self._stop.is_set() or self.abandoned():
            raise RunError("the model was stopped before it had answered")


def _test_calls(*, with_image: bool) -> list[Call]:
    """Return two calls that share a prefix and differ in length: for letters, then for a continuation."""
    file = BytesIO()
    # The image is wide, so that a processor that cuts images into tiles makes few.
    Image.radial_gradient("L").resize((256, 64)).save(file, "PNG")
    image = ("Image 1:", Picture("probe", file.getvalue(), "image/png")) if with_image else ()
    longer, shorter = (
        (Message("user", (*image, f"Which part is the darkest one here?\n{options}")),)
        for options in ("A. the edge\nB. the middle\nGive one letter only.", "A. middle\nB. edge")
    )
    return [Call(longer, "Answer:", letters=2), Call(shorter, "Answer:", continuations=("A. middle",))]
