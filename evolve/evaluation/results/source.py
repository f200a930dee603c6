"""One side of a comparison: where its results are, and what they say."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any, Literal

from pydantic import Field, field_validator

from evolve.config.schema import Settings
from evolve.records.setup import Setup

ROLES = ("id", "group", "gold", "prediction", "correct", "options")


class ResultSource(Settings):
    """A results file or folder, and how to read it. A setting that does not apply to its kind is ignored."""

    path: str = Field(min_length=1)
    """A file of predictions, or a folder that `eval` or `run` wrote."""
    columns: dict[str, str] = Field(default_factory=dict)
    """The column for each role that is not found by its name. `none` turns a role off."""
    data_split: str | None = None
    """The publisher's split, in a file that holds several."""
    data_subset: str | None = None
    """The sheet of a workbook, or the filter of a log that has each item once for each filter."""
    encoding: str | None = None
    """The encoding of a text file."""
    id_offset: int | None = None
    """A number to add to each of a file's ids, if the two sides count their items from different starts."""
    strategy: str | None = None
    """One of a study's strategies. The default is the one that did best on the holdout."""
    seed: int | None = None
    """One of a study's seeds. The default is all of them."""
    budget: int | None = Field(default=None, ge=0)
    """One of a study's budgets, or 0 for the start. The default is the largest that is finished."""
    positions: Literal["published", "balanced"] | None = None
    """Which of a study's two scorings of the test part to take."""
    cell: str | None = None
    """A grid's cell, as DATA/ANSWERER/SPLIT, or as few of these names as tell it from the others."""

    @field_validator("path", mode="before")
    @classmethod
    def _path_as_text(cls, value: Any) -> Any:
        return str(value) if isinstance(value, PurePath) else value

    @field_validator("columns")
    @classmethod
    def _known_roles(cls, value: dict[str, str]) -> dict[str, str]:
        columns = {role.strip().lower(): name for role, name in value.items()}
        # This is the role's name for a question set.
        columns = {"gold" if role == "answer" else role: name for role, name in columns.items()}
        for role in columns:
            if role not in ROLES:
                raise ValueError(f"unknown role {role!r}; the roles are {', '.join(ROLES)}")
        return columns


@dataclass(frozen=True, slots=True)
class Answer:
    """What a file says about one answer to one item. Texts are as written, and empty where it is silent."""

    id: str
    group: str
    gold: str
    # None if the row has no such cell, as opposed to an empty one.
    prediction: str | None
    # The file's own score, from 0 to 1.
    verdict: float | None
    options: Mapping[str, str] = field(default_factory=dict)
    seed: int | None = None
    # Where the row is, for messages.
    place: str = ""
    # What tells which question it is apart from its id, by kind: its text, its document, or a hash.
    contents: Mapping[str, str] = field(default_factory=dict)
    # By letter.
    probabilities: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Predictions:
    """A side's answers. An item has several if it has epochs, rotations of its options, or seeds."""

    name: str
    # What was read, as a phrase.
    description: str
    answers: list[Answer]
    simulated: bool = False
    # Whether an item is right only if all its answers are. Otherwise it scores their mean.
    circular: bool = False
    setup: Setup = field(default_factory=Setup)
    # Another id for each item, to try if the two sides' ids differ.
    other_ids: Mapping[str, str] = field(default_factory=dict)
    # The ids, if any, that are only positions in the data, and so say nothing of which item is which.
    positional: Literal["ids", "other_ids"] | None = None
    # A file's columns, as a phrase, and the roles for which the user named a column that it lacks.
    columns: str = ""
    lacking: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
