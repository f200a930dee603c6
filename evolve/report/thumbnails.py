"""The images of the cases, which a page links to, embeds on request, or leaves out."""

import os
import re
from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from urllib.parse import quote

from evolve.data.images.picture import mime_of
from evolve.data.images.prepare import ImageStore
from evolve.data.items import ImageRef
from evolve.errors import EvolveError
from evolve.files.atomic import write_atomic
from evolve.records.folder import ItemRecord, Study
from evolve.records.report_settings import images_allowed

_MAX_SIDE = 320
# It is beside the report's folder and not in it, so that the report can be shared whole.
CASE_IMAGES = "case-images"
_NAME = re.compile(r"[0-9a-f]{20}\.(jpeg|png)")


@dataclass(frozen=True)
class Thumbnails:
    """The addresses of the cases' images, keyed by item id."""

    by_id: dict[str, list[str]] = field(default_factory=dict)
    # What the page says about them.
    note: str = ""


@dataclass
class StudyImages:
    """The images of a study's data as it is now. The data is read once, and only if it is needed."""

    study: Study
    # What the command should say about images that it could not embed.
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def by_id(self) -> dict[str, tuple[ImageRef, ...]] | None:
        """Each item's images, or None if the data cannot be read where the study found it."""
        from evolve.data.reader import read_items

        try:
            source = self.study.record.data_source.resolved(self.study.folder.path)
            return {item.id: item.images for item in read_items(source)}
        except (EvolveError, OSError):
            # The error is not passed on, because it would put local paths in files that are to be shared.
            return None

    @cached_property
    def _store(self) -> ImageStore:
        return ImageStore(self.study.record.image_prep.model_copy(update={"max_side": _MAX_SIDE}))

    def small(self, item: ItemRecord) -> list[bytes] | None:
        """Return small copies of an item's images: those of an earlier report, or else new ones.

        It is None if there are none, and the item's files are missing or have changed.
        """
        folder = self.study.folder.path / CASE_IMAGES
        with suppress(EvolveError, OSError):
            refs = (self.by_id or {}).get(item.id, ())
            if tuple(sha256(ref.read()).hexdigest() for ref in refs) == item.images:
                return [self._store.picture(ref).data for ref in refs]
        kept = [path for digest in item.images for path in sorted(folder.glob(f"{digest[:20]}.*"))[:1]]
        return [path.read_bytes() for path in kept] if len(kept) == len(item.images) else None


@dataclass(frozen=True)
class PageImages:
    """How the page in `folder` shows images. `embed` is the user's flag, or None if there was none."""

    folder: Path
    embed: bool | None
    # What the command should say about images that it could not find.
    warnings: list[str] = field(default_factory=list)

    def to_embed(self, study: Study) -> StudyImages | None:
        return StudyImages(study, self.warnings) if self.embed else None

    def thumbnails(self, study: Study, items: Sequence[ItemRecord]) -> Thumbnails:
        """Return the images of these items. Unless embedded, they stay in the study's folder."""
        top, kept = study.folder.top, study.folder.path / CASE_IMAGES
        at_home = self.folder.resolve().is_relative_to(top.resolve())
        with_images = [item for item in items if item.images]
        if not (images_allowed(study) if self.embed is None else self.embed):
            if at_home:
                remove_case_images(kept)
            return Thumbnails(note="Images are left out on request." * bool(with_images))
        if not with_images:
            return Thumbnails()
        if not (self.embed or at_home):
            return Thumbnails(note="Images are left out. The option --images of `evolve report` embeds them.")
        source, shown = StudyImages(study), {}
        for item in with_images:
            if pictures := source.small(item):
                pairs = zip(item.images, pictures, strict=True)
                shown[item.id] = [
                    _data_url(data) if self.embed else linked(data, digest, kept, self.folder)
                    for digest, data in pairs
                ]
        note = "" if self.embed else "The images are linked, so a copy of this page has none."
        if missing := len(with_images) - len(shown):
            note = (
                "Images are left out: the data cannot be read where the study found it."
                if source.by_id is None
                else f"Images are left out of {missing} cases: their files are missing or have changed."
            )
            self.warnings.append(f"{study.record.name}: {note} Restore the data, and repeat `evolve report`.")
        return Thumbnails(shown, note)


def linked(data: bytes, digest: str, kept_in: Path, page_folder: Path) -> str:
    """Store a small image under its digest, as a file's name may be a patient's, and return its address."""
    path = kept_in / f"{digest[:20]}.{mime_of(data).removeprefix('image/')}"
    if not path.is_file() or path.read_bytes() != data:
        write_atomic(path, data)
    return quote(Path(os.path.relpath(path.resolve(), page_folder.resolve())).as_posix())


def remove_case_images(folder: Path) -> None:
    for path in folder.glob("*"):
        if _NAME.fullmatch(path.name):
            path.unlink()
    # It stays if the user has put other files there.
    with suppress(OSError):
        folder.rmdir()


def _data_url(data: bytes) -> str:
    return f"data:{mime_of(data)};base64,{b64encode(data).decode()}"
