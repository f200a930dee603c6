"""Preparing images for a model. Each is prepared once."""

import asyncio
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from hashlib import sha256
from io import BytesIO
from threading import Event, Lock
from typing import Any, Literal, TypeVar

from cachetools import LRUCache
from pydantic import Field, field_validator

from evolve.config.schema import Settings
from evolve.data.images import cache
from evolve.data.images.changes import ImageReader
from evolve.data.images.picture import Picture, mime_of
from evolve.data.items import ImageRef, Item
from evolve.data.source import SKIP_ADVICE
from evolve.errors import EvolveError, InputError
from evolve.messages import abbreviate

T = TypeVar("T")
THREADS = min(8, os.cpu_count() or 1)
# Images for each job of the thread pool. A future for each image would cost more than reading a small one.
_CHUNK = 32
_QUALITY = 90


class ImagePrep(Settings):
    """How images are prepared for the answerer."""

    max_side: int = Field(default=768, ge=1, le=16384)
    """The longer side is scaled down to this many pixels. Only an image with a side under 28 is enlarged."""
    format: Literal["jpeg", "png"] = "jpeg"
    """How images are encoded, unless they are sent as they are. `png` is lossless, and larger."""
    quality: int = Field(default=_QUALITY, ge=1, le=100)
    """JPEG quality. Below 90, files that already fit are encoded again too."""
    background: str = "white"
    """The colour behind transparent pixels: a name, or `"#rrggbb"` in quotes."""

    @field_validator("format", mode="before")
    @classmethod
    def _any_spelling(cls, given: Any) -> Any:
        return given.lower().replace("jpg", "jpeg") if isinstance(given, str) else given

    @field_validator("background")
    @classmethod
    def _a_colour(cls, given: str) -> str:
        if len(_rgb(given)) != 3:
            raise ValueError("the background must be opaque; leave out the alpha value")
        return given


def picture_digest(file_digest: str, prep: ImagePrep, scheme: str = "picture/2") -> str:
    """Return a file's `Picture.digest`. Stored studies depend on it.

    `scheme` names the way of preparing images, so that different pixels never share a digest.
    """
    quality = prep.quality if prep.format == "jpeg" else 0
    red, green, blue = _rgb(prep.background)
    fields = f"{file_digest} {prep.max_side} {prep.format} {quality} {red},{green},{blue}"
    return sha256(f"{scheme} {fields}".encode()).hexdigest()


class ImageStore:
    """Prepares images on worker threads, and keeps them on disk and, up to `memory` bytes, in memory."""

    def __init__(self, prep: ImagePrep, *, memory: int = 256 * 2**20) -> None:
        self.prep = prep
        self.reader = ImageReader()
        self._kept: LRUCache[ImageRef, Picture] = LRUCache(
            memory, getsizeof=lambda picture: len(picture.data)
        )
        self._pending: dict[ImageRef, Future[Picture]] = {}
        self._lock = Lock()
        self._pool = ThreadPoolExecutor(THREADS, thread_name_prefix="images")

    async def pictures(self, item: Item) -> tuple[Picture, ...]:
        found = [self._request(ref) for ref in item.images]
        # Shielded, because other callers may be waiting for the same work.
        return tuple(
            [
                one if isinstance(one, Picture) else await asyncio.shield(asyncio.wrap_future(one))
                for one in found
            ]
        )

    def picture(self, ref: ImageRef) -> Picture:
        found = self._request(ref)
        return found if isinstance(found, Picture) else found.result()

    @contextmanager
    def preparing(self, items: Iterable[Item]) -> Iterator[None]:
        """Prepare the items' images in the background, in order, for as long as the `with` block lasts."""
        refs, left = iter([*dict.fromkeys(ref for item in items for ref in item.images)]), Event()

        def work() -> None:
            # Each thread queues one image at a time, so an image that is needed now never waits long.
            while not left.is_set() and (ref := next(refs, None)):
                # A failure is raised when the image is needed.
                with suppress(EvolveError):
                    self.picture(ref)

        # One core is left for the event loop.
        with ThreadPoolExecutor(count := max(1, THREADS - 1)) as threads:
            for _ in range(count):
                threads.submit(work)
            try:
                yield
            finally:
                left.set()
                self._cancel_queued()

    def _cancel_queued(self) -> None:
        """Drop the work that has not begun, for which an interrupted command would otherwise wait."""
        with self._lock:
            self._pending = {ref: future for ref, future in self._pending.items() if not future.cancel()}

    def _request(self, ref: ImageRef) -> Picture | Future[Picture]:
        with self._lock:
            if (kept := self._kept.get(ref)) is not None:
                return kept
            if ref not in self._pending:
                self._pending[ref] = self._pool.submit(self._load, ref)
            return self._pending[ref]

    def _load(self, ref: ImageRef) -> Picture:
        try:
            picture = self._prepare(ref)
            with self._lock:
                if len(picture.data) <= self._kept.maxsize:
                    self._kept[ref] = picture
            return picture
        finally:
            with self._lock:
                del self._pending[ref]

    def _prepare(self, ref: ImageRef) -> Picture:
        stored, file_digest = self.reader.read(ref)
        digest = picture_digest(file_digest, self.prep)
        if (data := cache.load(digest)) is None:
            cache.save(digest, data := _encoded(stored, ref.name, self.prep))
        return _picture(digest, data, self.prep)


def prepared(stored: bytes, digest: str, name: str, prep: ImagePrep) -> Picture:
    """Return the picture that an `ImageStore` gives for a file's bytes, without using the disk."""
    return _picture(digest, _encoded(stored, name, prep), prep)


def _picture(digest: str, data: bytes, prep: ImagePrep) -> Picture:
    return Picture(digest, data, mime_of(data), transform_mime=f"image/{prep.format}")


def file_digests(items: Iterable[Item]) -> dict[str, tuple[str, ...]]:
    """Return the SHA-256 of each item's image files, by id, or one InputError for all unusable files."""
    listed = list(items)
    digests, faults = survey(listed, checked_digest)
    require_usable(listed, faults)
    return {item.id: tuple(digests[ref] for ref in item.images) for item in listed}


def survey(
    items: Iterable[Item], measure: Callable[[ImageRef], T]
) -> tuple[dict[ImageRef, T], dict[ImageRef, str]]:
    """Return `measure` of each distinct image, and the error message of each on which it failed."""
    results: dict[ImageRef, T] = {}
    faults: dict[ImageRef, str] = {}

    def attempt(start: int) -> None:
        for ref in refs[start : start + _CHUNK]:
            try:
                results[ref] = measure(ref)
            except InputError as error:
                faults[ref] = str(error)

    refs = list(dict.fromkeys(ref for item in items for ref in item.images))
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(attempt, range(0, len(refs), _CHUNK)))
    return {r: results[r] for r in refs if r in results}, {r: faults[r] for r in refs if r in faults}


def require_usable(items: Iterable[Item], faults: dict[ImageRef, str]) -> None:
    if faults:
        lines = abbreviate(describe_faults(items, faults), 10, "\n  ")
        raise InputError(f"{len(faults):,} of the images cannot be used:\n  {lines}\n{SKIP_ADVICE}")


def describe_faults(items: Iterable[Item], faults: dict[ImageRef, str]) -> list[str]:
    users: dict[ImageRef, list[str]] = {ref: [] for ref in faults}
    for item in items:
        for ref in faults.keys() & item.images:
            users[ref].append(item.id)
    return [f"item {abbreviate(users[ref], 3)}: {message}" for ref, message in faults.items()]


def checked_digest(ref: ImageRef) -> str:
    """Return the SHA-256 of an image file, or raise InputError if it is not a usable image."""
    from evolve.data.images.decode import verify

    data = ref.read()
    verify(data, ref.name)
    return sha256(data).hexdigest()


def _encoded(stored: bytes, name: str, prep: ImagePrep) -> bytes:
    """Return what a model is sent for a file."""
    from evolve.data.images.as_is import as_is
    from evolve.data.images.decode import decode_for_model

    lossy = prep.format == "jpeg"
    # A lower quality asks for compression, which a file sent as it is would not get.
    if not (lossy and prep.quality < _QUALITY):
        formats = ("jpeg", "png") if lossy else ("png",)
        if bare := as_is(stored, prep.max_side, formats, compact=lossy):
            return bare
    image = decode_for_model(stored, name, max_side=prep.max_side, background=prep.background)
    # Comments and colour profiles can name a patient, or no longer fit the pixels.
    image.info = {}
    buffer = BytesIO()
    image.save(buffer, prep.format, quality=prep.quality, compress_level=1)
    return buffer.getvalue()


def _rgb(colour: str) -> tuple[int, ...]:
    from PIL.ImageColor import getrgb

    return getrgb(colour)
