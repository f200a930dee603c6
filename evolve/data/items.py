"""The item: one question with its images, options, gold answer, group and metadata."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from string import ascii_uppercase as LETTERS
from typing import Protocol

from evolve.data.options import PositionalOptions, movable, named_by_letter
from evolve.errors import InputError

__all__ = ["LETTERS", "ImageRef", "Item"]


class ImageRef(Protocol):
    """A reference to an image. The image is not loaded until `read` is called."""

    @property
    def name(self) -> str:
        """The image's path, or its row and column, for use in messages."""

    def read(self) -> bytes:
        """Return the stored file's bytes, or raise InputError. Safe to call from any thread."""


@dataclass(frozen=True, slots=True)
class Item:
    """One question of a question set. Items with the same `group` are not independent of each other."""

    id: str
    group: str
    # `<image 2>` in the question or an option stands for images[1].
    question: str = ""
    options: tuple[str, ...] = ()
    # The letter that the data gives each option. It is "BC", for example, if column A was empty.
    letters: str = ""
    # The gold letter as in the data. An item without options holds its free-text answer here.
    answer: str = ""
    images: tuple[ImageRef, ...] = ()
    metadata: Mapping[str, str] = field(default_factory=dict)
    positional: PositionalOptions = field(default=PositionalOptions(), compare=False, repr=False)

    @property
    def movable(self) -> tuple[int, ...]:
        """The indices of the options that can be reordered without changing any option's meaning."""
        if self.positional.lettered_in_question and named_by_letter(
            self.question, self.letters, self.options
        ):
            return ()
        return movable(self.options, self.positional)

    @property
    def gold(self) -> int:
        """The index of the correct option. Raises InputError if the item has none."""
        if not self.answer:
            raise InputError(f"The item {self.id!r} has no gold answer, so it cannot be scored. Add one.")
        if self.answer not in tuple(self.letters):
            raise InputError(
                f"The gold answer of the item {self.id!r} is {self.answer!r:.60}, which is not the letter of "
                "one of its options. Only multiple-choice items can be scored."
            )
        return self.letters.index(self.answer)
