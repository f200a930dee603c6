"""Reads and checks a file of `{messages, images}` training rows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from evolve.data.formats.json import documents
from evolve.data.formats.rows import BadCell
from evolve.data.images.prepare import ImageStore, checked_digest, survey
from evolve.data.images.refs import FileImage
from evolve.data.items import Item
from evolve.errors import InputError
from evolve.limits import MAX_IMAGES_PER_ITEM, MAX_TEXT_CHARS
from evolve.messages import abbreviate
from evolve.models.types import Message

_MARK = "<image>"
_EXAMPLE = '{"messages": [{"role": "user", "content": "<image>..."}, ...], "images": ["a.png"]}'
_Role = Literal["system", "user", "assistant"]
_Turn = tuple[_Role, str]
_ROLES: tuple[_Role, ...] = get_args(_Role)
# Keys with which ms-swift and LLaMA-Factory change what a row or a turn teaches.
_UNSUPPORTED = ("videos", "audios", "tools", "objects", "rejected_response", "rejected_messages")
_IS_GOOD_REPLY = ("label", "kto_tag")
_TURN_WEIGHTS = ("loss", "loss_scale", "weight")


@dataclass(frozen=True)
class Dialogue:
    """One training row. Each `<image>` in its turns stands for the next of its images."""

    # The location for error messages, such as "plain.jsonl, line 7".
    place: str
    turns: tuple[_Turn, ...]
    images: tuple[FileImage, ...]

    def messages(self, store: ImageStore) -> tuple[Message, ...]:
        """Return the turns as a model receives them, with prepared pictures in place of the marks."""
        pictures = map(store.picture, self.images)
        return tuple(
            Message(
                role, tuple(next(pictures) if p == _MARK else p for p in re.split(f"({_MARK})", text) if p)
            )
            for role, text in self.turns
        )


def read_dialogues(path: Path, store: ImageStore) -> tuple[list[Dialogue], dict[FileImage, str]]:
    """Return a file's dialogues and the SHA-256 of each image, or one InputError for all bad rows."""
    dialogues, problems = [], []
    for place, row in _rows(path):
        try:
            dialogues.append(_dialogue(place, row, path.parent))
        except BadCell as error:
            problems.append(f"{place}: {error}")
    items = [Item(one.place, "", images=one.images) for one in dialogues]
    digests, faults = survey(items, checked_digest)
    for one in dialogues:
        # This command has no --images: paths are absolute, or relative to the file.
        causes = [
            faults[ref].replace(", or name the folder with --images", "")
            for ref in one.images
            if ref in faults
        ]
        problems += [f"{one.place}: {cause}" for cause in causes[:1]]
    refuse_dialogues(problems)
    if not dialogues:
        raise InputError(f"{path}: holds no dialogues. Give a file that `evolve describe export` wrote.")
    store.reader.expect(items, {item.id: tuple(digests[ref] for ref in item.images) for item in items})
    return dialogues, {ref: digests[ref] for one in dialogues for ref in one.images}


def refuse_dialogues(problems: Sequence[str]) -> None:
    """Raise an InputError that names the bad dialogues, if there are any."""
    if problems:
        lines = abbreviate(problems, 20, "\n  ")
        raise InputError(f"{len(problems):,} of the dialogues cannot be used. Fix or remove them:\n  {lines}")


def _rows(path: Path) -> Iterator[tuple[str, Any]]:
    for line, document in documents(path):
        if isinstance(document, list):
            yield from ((f"{path}, row {n}", row) for n, row in enumerate(document, start=1))
        else:
            yield f"{path}, line {line}", document


def _dialogue(place: str, row: Any, folder: Path) -> Dialogue:
    if not isinstance(row, dict) or not isinstance(row.get("messages"), list):
        raise BadCell(f"it has no list of `messages`. Write rows like {_EXAMPLE}.")
    turns = _turns(row)
    roles = [role for role, _ in turns]
    if "assistant" not in roles:
        raise BadCell("it has no assistant turn, so there is nothing to learn from it.")
    spoken = roles[roles[0] == "system" :]
    if spoken != ["user", "assistant"] * (len(spoken) // 2):
        raise BadCell(
            f"its turns are {abbreviate(roles, 8)}. After an optional system turn, alternate user and "
            "assistant, and end with the assistant."
        )
    names = _image_names(row.get("images") or row.get("image") or row.get("image_path"))
    if any(_MARK in text for role, text in turns if role != "user"):
        raise BadCell(f"only a user's turn may hold {_MARK}.")
    if (marks := sum(text.count(_MARK) for _, text in turns)) != len(names):
        raise BadCell(f"it lists {len(names)} `images`, and has {marks} {_MARK} marks. Write one for each.")
    paths = (name if "://" in name else str((folder / Path(name).expanduser()).absolute()) for name in names)
    return Dialogue(place, turns, tuple(map(FileImage, paths)))


def _turns(row: dict[str, Any]) -> tuple[_Turn, ...]:
    if key := next((key for key in _UNSUPPORTED if row.get(key) not in (None, "", [], {})), None):
        raise BadCell(f"it has `{key}`, and training reads only text and images. Remove the row or that key.")
    if key := next((key for key in _IS_GOOD_REPLY if row.get(key) is False), None):
        raise BadCell(f"`{key}` marks its reply as bad, and training would teach that reply. Remove the row.")
    turns = tuple(_turn(number, message) for number, message in enumerate(row["messages"], start=1))
    # As in LLaMA-Factory, a system turn takes precedence over the key.
    if row.get("system") and "system" not in dict(turns):
        return (_turn(0, {"role": "system", "content": row["system"]}), *turns)
    return turns


def _turn(number: int, message: Any) -> _Turn:
    role, text = (message.get(key) if isinstance(message, dict) else None for key in ("role", "content"))
    known = next((name for name in _ROLES if name == str(role).strip().lower()), None)
    if known is None:
        raise BadCell(f"the `role` of turn {number} is {role!r:.40}. Write system, user or assistant.")
    if isinstance(text, list):
        raise BadCell(f"the `content` of turn {number} is a list. Write one text, with {_MARK} marks.")
    # The reader keeps numbers as text.
    weights = [key for key in _TURN_WEIGHTS if message.get(key) not in (None, True, "1", "1.0")]
    if weights and known == "assistant":
        raise BadCell(
            f"turn {number} sets `{weights[0]}`, but every assistant turn is trained on. Remove it."
        )
    if not isinstance(text, str) or not text.strip():
        raise BadCell(f"the `content` of turn {number} is {text!r:.40}. Give it some text.")
    if len(text) > MAX_TEXT_CHARS:
        raise BadCell(f"turn {number} is over the limit of {MAX_TEXT_CHARS:,} characters. Shorten it.")
    if re.search("[\ud800-\udfff]", text):
        raise BadCell(f"turn {number} holds half of a Unicode character. Remove the lone \\ud... escape.")
    return known, text


def _image_names(value: Any) -> list[str]:
    listed = [] if value is None else value if isinstance(value, list) else [value]
    if len(listed) > MAX_IMAGES_PER_ITEM:
        raise BadCell(f"it is over the limit of {MAX_IMAGES_PER_ITEM} images. Split it.")
    names = [image.get("path") if isinstance(image, dict) else image for image in listed]
    if not all(isinstance(name, str) and name.strip() and name.isprintable() for name in names):
        raise BadCell(f"`images` must be a list of paths, not {value!r:.60}.")
    return [str(name).replace("\\", "/") for name in names]
