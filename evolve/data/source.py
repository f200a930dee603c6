"""The settings that say where a question set is and how to read it."""

import os
import re
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Any, Literal, Self

from pydantic import (
    Field,
    PrivateAttr,
    field_validator,
    model_validator,
)

from evolve.config.schema import Settings
from evolve.data.options import PositionalOptions
from evolve.limits import MAX_IMAGES_PER_ITEM

ROLES = ("id", "question", "context", "options", "answer", "images", "group", "hidden")
SKIP_ADVICE = (
    "To go on without the questions that cannot be read, use --skip-unreadable "
    "(`skip_unreadable` in a study file)."
)
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_FILE_NAME = re.compile(r".*\.(jsonl?|ndjson|[ct]sv|txt|parquet|arrow|xls[xm]?)", re.IGNORECASE)


class DataSource(Settings):
    """The location of a question set and how to read it. A plain path or hub id is often enough."""

    path: str = Field(min_length=1)
    """A data file, a folder saved by `datasets` or holding Parquet files, or a hub id."""
    columns: dict[str, str] = Field(default_factory=dict)
    """The column for each role that is not found by its name: `id`, `question`, `context`, `options`,
    `answer`, `images`, `group`, `hidden`. Separate several columns by commas; `none` turns a role off."""
    images: str | None = None
    """The folder that image paths start from. The default is the data file's folder, or `images` in it."""
    max_frames: int = Field(default=8, ge=1, le=MAX_IMAGES_PER_ITEM)
    """The most frames to show of one series: a multi-frame DICOM file, or a folder of slices."""
    answer_base: int | None = Field(default=None, ge=0, le=1)
    """The number of the first option, 0 or 1, if gold answers are given as positions."""
    skip_open: bool = False
    """Skip questions that have no options, with a warning. By default they are errors in a set that has
    options."""
    revision: str | None = None
    """The commit, tag or branch of a hub set."""
    subset: str | None = None
    """The configuration of a hub set or folder, or the sheet of a workbook, where there are several."""
    split: str | None = None
    """The publisher's split (such as `test`), where there are several."""
    encoding: str | None = None
    """The encoding of a text file, such as `cp1250` or `shift_jis`. By default UTF-8, UTF-16, UTF-32 and
    Windows-1252 are detected."""
    answers: str | None = Field(default=None, min_length=1)
    """A file that holds the gold answers, which are joined to the questions by id."""
    skip_multiple: bool = False
    """Skip questions that have several gold answers, with a warning. By default they are errors."""
    option_labels: Literal["strip", "keep"] | None = None
    """Whether letters such as `A.` at the start of every option are labels to `strip`, or text to `keep`, as
    in `A. fumigatus`. By default the data decides."""
    keep_in_place: tuple[str, ...] = ()
    """The texts of further options that depend on their position, as "none of the above" does. They are
    never moved."""
    skip_unreadable: bool = False
    """Skip rows that cannot be read, and items with a missing or damaged image, with a warning. By default
    they are errors."""
    _version: int | None = PrivateAttr(default=None)

    @model_validator(mode="wrap")
    @classmethod
    def _bare_path(cls, value: Any, validate: Callable[[Any], Self]) -> Self:
        return validate({"path": value} if isinstance(value, str | PurePath) else value)

    @field_validator("path", "images", "answers", mode="before")
    @classmethod
    def _path_as_text(cls, value: Any) -> Any:
        return str(value) if isinstance(value, PurePath) else value

    @field_validator("columns")
    @classmethod
    def _known_roles(cls, value: dict[str, str]) -> dict[str, str]:
        columns = {role.strip().lower(): name for role, name in value.items()}
        for role in columns:
            if role not in ROLES:
                raise ValueError(f"unknown role {role!r}; the roles are {', '.join(ROLES)}")
        return columns

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode("utf-8" if name is None else name)
        except LookupError:
            raise ValueError(
                f"unknown text encoding {name!r}; use one of Python's names, such as cp1250 or shift_jis"
            ) from None
        return name

    @property
    def version(self) -> int | None:
        """The earlier format version whose way of reading the data is followed, if any is."""
        return self._version

    @property
    def positional(self) -> PositionalOptions:
        """Which of the set's options depend on their position."""
        return PositionalOptions(
            self.keep_in_place, english_only=self._version == 1, lettered_in_question=self._version is None
        )

    def at_version(self, version: int) -> Self:
        """Return a copy that is read as a folder of that format version reads it."""
        copy = self.model_copy()
        copy._version = version if version in (1, 2) else None
        return copy

    def on_hub(self, base: Path = Path()) -> bool:
        """Return whether `path` has the form owner/name, and `base` has no folder named like the owner."""
        if not _HUB_ID.fullmatch(self.path) or _FILE_NAME.fullmatch(self.path):
            return False
        return not (base / self.path).parent.is_dir()

    def resolved(self, base: Path) -> Self:
        """Return a copy whose local paths are absolute. Relative ones are taken to start at `base`."""
        return self._with_paths(
            lambda path: os.path.normpath(base.absolute() / Path(path).expanduser()), base
        )

    def relative_to(self, base: Path) -> Self:
        """Return a copy whose local paths are relative to `base`."""
        return self._with_paths(lambda path: os.path.relpath(path, base), Path())

    def _with_paths(self, convert: Callable[[str], str], base: Path) -> Self:
        path = self.path if self.on_hub(base) else convert(self.path)
        others = {key: convert(value) for key in ("images", "answers") if (value := getattr(self, key))}
        return self.model_copy(update={"path": path, **others})


def as_source(source: DataSource | str | Path) -> DataSource:
    """Return `source` as a DataSource, converting a plain path or hub id."""
    return source if isinstance(source, DataSource) else DataSource.parse(source, "data")
