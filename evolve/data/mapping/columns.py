"""Finding which columns hold the id, question, options, answer, images and group."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from evolve.data.formats.rows import Row, column_key, column_names, holds_image, is_blank
from evolve.data.images.refs import IMAGE_SUFFIXES
from evolve.data.items import LETTERS
from evolve.errors import InputError
from evolve.messages import abbreviate

log = logging.getLogger(__name__)

# For each role, the usual names, best first.
_NAMES = {
    "id": "id question_id qid q_id item_id sample_id uid uuid idx index pid",
    "question": "question questions question_text query stem prompt problem",
    "context": "hint",
    "options": "options choices answer_choices answer_options candidates choice_list",
    "answer": "correct_answer gold_answer gold correct_option correct_choice answer_key "
    "answer_letter answer_label answer answers ground_truth gt_answer gt answer_idx answer_index label "
    "target correct",
    "images": "images image image_list image_paths image_path image_files image_file image_names image_name "
    "img_name img_path img imgs frames file_names file_name image_id",
    "group": "group group_id patient_id patient subject_id video_id video case_id case "
    "study_id exam_id series_id",
}
_RANKED = {role: [name.replace("_", "") for name in names.split()] for role, names in _NAMES.items()}
# Other names for the question. They can mean other things too, so one counts only if it is the only one.
VAGUE_QUESTION_NAMES = ("text", "statement", "sentence", "claim", "instruction", "input", "caption")
_OWN_FORMAT = {"id", "question", "options", "answer", "images"}
_OPTION = re.compile(r"((?:option|choice|answer|opt|op)_?|)\(?([a-z]|\d{1,2})\)?[.:]?")
_FRAME = re.compile(r"(?:image|img|frame)_?(?:path|file)?_?(\d{1,4})(?:_path|_file)?")
_REVEALING = re.compile(
    r"(?:^|_)(?:reasoning|reasons?|rationales?|explanations?|exp|solutions?|justification|cot|thoughts?|lecture"
    r"|answers?|answerkey|gold|correct|truth|gt|response)(?:_|$)|^(?:labels?|target)(?:_text|_name|_idx)?$"
    # Names such as `reasoningChain` arrive in lower case, with no breaks between their words.
    r"|reasoning|rationale|explanation|justification|groundtruth|(?:correct|gold)answer|answer(?:text|\d)"
)
_A_KIND = re.compile(r"_?(?:type|kind|category|format|level)$")


@dataclass(frozen=True, slots=True)
class Columns:
    """The names of the columns for each role, in order. A role that the data lacks has none."""

    id: tuple[str, ...]
    question: tuple[str, ...]
    context: tuple[str, ...]
    options: tuple[str, ...]
    answer: tuple[str, ...]
    images: tuple[str, ...]
    group: tuple[str, ...]
    hidden: tuple[str, ...]
    metadata: tuple[str, ...]
    # Whether the grouping is explicit, so that items must not be grouped by a shared image.
    groups_stated: bool


def known_names(names: Sequence[str], mapping: Mapping[str, str]) -> int:
    """Score how much `names` looks like a header row, by the number of roles that it would fill."""
    keys = [column_key(name) for name in names if len(name) < 100]
    chosen = {column_key(name) for names in mapping.values() for name in names.split(",")}
    roles = {role for role in _NAMES if named(role, keys)}
    # Options such as "image" and "patient" must not make a question's row outrank the header.
    needed = len(_NAMES) if {"question", "answer"} <= roles else 0
    return len(roles) + needed + len(chosen.intersection(keys))


def reveals_answer(name: str) -> bool:
    """Return whether a column's name suggests that it gives the answer away, as `explanation` does."""
    key = column_key(name)
    return bool(_REVEALING.search(key)) and not _A_KIND.search(key)


def named(role: str, keys: Sequence[str]) -> list[str]:
    """Return the `keys` that are a usual name for `role`, best first."""
    squeezed = {key.replace("_", ""): key for key in keys}
    return [squeezed[name] for name in _RANKED[role] if name in squeezed]


def find_columns(rows: Sequence[Row], mapping: Mapping[str, str], where: str) -> Columns:
    """Assign the columns to roles: by the user's `mapping` first, and then by their names and values."""
    keys = column_names(rows)
    roles = {role: _chosen_columns(role, names, keys, where) for role, names in mapping.items()}
    taken = {key for role, names in roles.items() if role != "group" for key in names}
    filled = {key for row in rows for key, value in row.cells.items() if not is_blank(value)}
    free = [key for key in keys if key not in taken]
    # In the project's own format every other key is metadata, whatever its name.
    own_format = _OWN_FORMAT.issubset(keys) and ("images" in filled or not any(map(_FRAME.fullmatch, filled)))
    for role in _NAMES:
        if role in roles:
            continue
        if own_format:
            roles[role] = (role,) if role in free and role != "context" else ()
        else:
            roles[role] = _detected_columns(role, free, filled, rows, where)
    for role in {"options", "group"} - mapping.keys():
        roles[role] = roles[role] if filled.intersection(roles[role]) else ()
    used = {key for role, names in roles.items() if role != "group" for key in names}
    rest = [key for key in keys if key not in used]
    revealing = [key for key in rest if reveals_answer(key) and key not in roles["group"]]
    roles["hidden"] = (*roles.get("hidden", ()), *revealing)
    metadata = tuple(key for key in rest if key not in revealing)
    return Columns(**roles, metadata=metadata, groups_stated=own_format or "group" in mapping)


def vague_question_column(rows: Sequence[Row], columns: Columns, *_: object) -> dict[str, str]:
    """Choose the one unused column, with a name such as `text`, that can hold the missing questions."""
    filled = {
        key: sum(isinstance(cell := row.cells.get(key), str) and bool(cell.strip()) for row in rows)
        for key in VAGUE_QUESTION_NAMES
        if key in columns.metadata
    }
    found = [key for key, count in filled.items() if count == max(filled.values()) > len(rows) / 2]
    # A caption often stands beside a question, and only its absence makes the caption a statement to judge.
    found = [key for key in found if key != "caption"] or found
    return {"question": found[0]} if len(found) == 1 and columns.answer and not columns.question else {}


def option_letters(keys: Sequence[str]) -> str:
    """Return the letter of each option column: from the names if they all have one, else by position."""
    labels = [match[2].upper() if (match := _OPTION.fullmatch(key)) else "?" for key in keys]
    lettered = all(label.isalpha() for label in labels) and len(set(labels)) == len(labels)
    return "".join(labels) if lettered else LETTERS[: len(keys)]


def _chosen_columns(role: str, names: str, keys: list[str], where: str) -> tuple[str, ...]:
    """Return the columns that the user named for `role`, checking that they exist."""
    if column_key(names) in keys:
        return (column_key(names),)
    if column_key(names) == "none":
        return ()
    wanted = tuple(column_key(name) for name in names.split(","))
    for key in wanted:
        if key not in keys:
            similar = get_close_matches(key, keys, n=1)
            fix = f"Did you mean {similar[0]!r}? " if similar else ""
            raise InputError(
                f"{where}: no column {key!r} for the {role}. {fix}The columns are {abbreviate(keys, 40)}."
            )
    if role == "answer" and len(wanted) > 1:
        raise InputError(f"{where}: the answer is in one column, not in {names!r}. Name one.")
    return wanted


def _detected_columns(
    role: str, keys: list[str], filled: set[str], rows: Sequence[Row], where: str
) -> tuple[str, ...]:
    """Return the columns for a role that the user did not name. `filled` are the non-empty columns."""
    names = [key for key in named(role, keys) if key in filled] or named(role, keys)
    if role == "options" and not filled.intersection(names):
        return _option_columns(keys)
    if role == "images":
        return _image_columns(keys, names, rows, where)
    if role == "answer" and len(names) > 1:
        log.info(
            "%s: the gold answer is read from %r, not %s.", where, names[0], abbreviate(map(repr, names[1:]))
        )
    return tuple(names[:1])


def _option_columns(keys: list[str]) -> tuple[str, ...]:
    """Return the longest series of columns named like `A`, `B` or like `option_1`, `option_2`."""
    families: dict[tuple[str, bool], dict[int, str]] = {}
    for key in keys:
        if match := _OPTION.fullmatch(key):
            number = match[2].isdigit()
            rank = int(match[2]) if number else ord(match[2]) - ord("a")
            families.setdefault((match[1].rstrip("_"), number), {})[rank] = key
    runs: list[tuple[str, ...]] = [()]
    for (prefix, _), family in families.items():
        ranks = sorted(family)
        # A lone `x` or `n` next to columns A to D is not an option.
        ranks = ranks if prefix else [rank for count, rank in enumerate(ranks) if rank <= count + 1]
        if len(ranks) > 1:
            runs.append(tuple(family[rank] for rank in ranks))
    return max(runs, key=len)


def _image_columns(keys: list[str], names: list[str], rows: Sequence[Row], where: str) -> tuple[str, ...]:
    """Return the numbered image columns, or else the one column whose name or values suggest images."""

    def where_true(test: Callable[[object], bool]) -> list[str]:
        return [key for key in keys if any(test(row.cells.get(key)) for row in rows[:50])]

    frames = sorted((int(match[1]), key) for key in keys if (match := _FRAME.fullmatch(key)))
    if frames:
        first = [key for key in names if key in ("image", "img")] if frames[0][0] == 2 else []
        return (*first, *(key for _, key in frames))
    embedded = where_true(holds_image)
    by_name = [key for key in names if key in embedded] or [k for k in names if not k.endswith("id")]
    by_value = embedded or where_true(names_image)
    if len(by_value) > 1 and not by_name:
        raise InputError(
            f"{where}: several columns hold images. Name those to show, in order, "
            f"as in --column images={','.join(by_value)}."
        )
    return tuple((by_name or by_value or names)[:1])


def names_image(value: object) -> bool:
    """Return whether a cell holds the local path of an image, going by its suffix."""
    if isinstance(value, list):
        return any(map(names_image, value))
    return (
        isinstance(value, str)
        and "://" not in value
        and value.lower().rstrip("'\"] ").endswith(IMAGE_SUFFIXES)
    )
