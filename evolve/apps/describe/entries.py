"""Reads what a file holds for each image: a description, short answers, or a tagged draft."""

import logging
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evolve.apps.describe.checklist import category, plain
from evolve.apps.describe.sentences import Sentence, Span, tagged
from evolve.data.column_names import names_patient
from evolve.data.formats.json import documents
from evolve.data.formats.rows import BadCell, column_key
from evolve.data.groups import plain_id
from evolve.errors import InputError
from evolve.limits import MAX_TEXT_CHARS
from evolve.messages import abbreviate

log = logging.getLogger(__name__)
_IMAGE = ("image", "image_path", "images", "file_name", "filename", "image_id", "id")
_TEXT = ("description", "response", "text", "caption")
# Results files often hold a model's output under one of these keys, beside the reference.
_OUTPUT = ("response", "text", "prediction", "pred", "output")
_CATEGORIES = ("categories", "chosen_answer")
_TYPES = {"correct": False, "incorrect": True, "hallucinated": True}


@dataclass(frozen=True, slots=True)
class Failed:
    """A judgment that could not be obtained. It is never counted as a score."""

    cause: str


Categories = frozenset[str]
# A string is a short answer that has not yet been mapped to categories.
ChecklistAnswer = str | Categories | Failed


@dataclass(frozen=True)
class Entry:
    """What one file holds for one image."""

    # The location for error messages, such as "answers.jsonl, line 7".
    place: str
    # The description, or an empty string. For an annotation, this is the draft or its correction.
    text: str = ""
    # The answers, keyed by the file's own wording of each question.
    answers: Mapping[str, ChecklistAnswer] = field(default_factory=dict)
    # The tagged sentences of an annotation's draft.
    sentences: tuple[Sentence, ...] = ()


Entries = dict[str, Entry]


def read_entries(path: str | Path, *, corrected: bool = False) -> Entries:
    """Return a file's entries by image. With `corrected`, an annotation's text is its correction."""
    entries: Entries = {}
    unmatched: list[str] = []
    for place, image, content in _contents(Path(path).expanduser()):
        try:
            row = _as_row(content)
            name = _image_of(row) if image is None else _image(image)
            entry, unmatched_count = _entry(place, row, corrected)
        except BadCell as error:
            raise InputError(f"{place}: {error}") from None
        unmatched += [name] * unmatched_count
        entries[name] = merged(entries[name], entry, name) if name in entries else entry
    if not entries:
        raise InputError(f"{path}: holds no images. Give a file with a description or answers for each.")
    if unmatched:
        log.warning(
            "%s: %d annotated spans are LEFT OUT, since their words are not in the draft (%s).",
            *(path, len(unmatched), abbreviate(dict.fromkeys(unmatched), 3)),
        )
    return entries


def read_groups(path: Path, key: str | None) -> dict[str, str]:
    """Return each image's group, which the file's rows hold under `key`, or else under a patient's key."""
    groups: dict[str, str] = {}
    spellings: dict[str, str] = {}
    if key is None:
        filled = [{k for k, value in _as_row(content).items() if value} for _, _, content in _contents(path)]
        if not filled or not (key := min(filter(names_patient, set.intersection(*filled)), default=None)):
            return {}
    for place, image, content in _contents(path):
        row = _as_row(content)
        name, value = _image_of(row) if image is None else _image(image), row.get(column_key(key))
        if not isinstance(value, str | int) or not (group := str(value).strip()):
            raise InputError(
                f"{place}: it has no text or whole number under {key!r}. Add one, or check --group."
            )
        group = spellings.setdefault(plain_id(group), group)
        if groups.setdefault(name, group) != group:
            raise InputError(f"{place}: {name!r} is in the groups {groups[name]!r} and {group!r}. Keep one.")
    return groups


def merged(first: Entry, second: Entry, image: str) -> Entry:
    """Combine two entries for one image, raising InputError if they disagree."""
    clashes = ["description"] * bool(first.text and second.text and first.text != second.text)
    clashes += ["set of tags"] * bool(first.sentences and second.sentences not in ((), first.sentences))
    clashes += [f"answer to {q!r}" for q, a in second.answers.items() if first.answers.get(q, a) != a]
    if clashes:
        raise InputError(f"{second.place}: {image!r} has another {clashes[0]} in {first.place}. Keep one.")
    answers = {**first.answers, **second.answers}
    return Entry(first.place, first.text or second.text, answers, first.sentences or second.sentences)


def _contents(path: Path) -> Iterator[tuple[str, str | None, Any]]:
    """Yield each entry's location, its image name if that is the JSON key, and its content."""
    for line, document in documents(path):
        if isinstance(document, list):
            yield from ((f"{path}, row {n}", None, row) for n, row in enumerate(document, start=1))
        elif isinstance(document, dict) and not {*_IMAGE, *_TEXT, "answers", "question"} & {
            *map(column_key, document)
        }:
            yield from (
                (f"{path}, image {image!r:.120}", image, content) for image, content in document.items()
            )
        else:
            yield f"{path}, line {line}", None, document


def _as_row(content: Any) -> dict[str, Any]:
    if not isinstance(content, dict):
        return {"answers" if isinstance(content, list) else "description": content}
    row = {column_key(key): value for key, value in content.items()}
    if len(row) < len(content):
        raise BadCell(f"two keys differ only in case or spacing ({abbreviate(content, 12)}). Keep one.")
    return row


def _entry(place: str, row: dict[str, Any], corrected: bool) -> tuple[Entry, int]:
    """Return a row's entry, and the number of its spans that were not found in the draft."""
    if "original_text" in row:
        draft = _text(row["original_text"], "original_text")
        sentences, unmatched_count = tagged(draft, _spans(row.get("annotations") or {}))
        if corrected and "corrections" not in row:
            raise BadCell("the key 'corrections' is missing. Add the text as it should be.")
        text = _text(row["corrections"], "corrections") if corrected else draft
        return Entry(place, text, {}, sentences), unmatched_count
    key = next((key for key in _TEXT if key in row), None)
    if key is None and "answers" not in row and "question" not in row:
        raise BadCell(
            f"expected `description`, `answers` or `original_text`, found {abbreviate(row) or 'no key'}."
        )
    if key:
        # A null output counts as a candidate, because skipping it would score the reference in its place.
        _require_alone(row, key, (*(name for name in _TEXT if name != "caption" or row.get(name)), *_OUTPUT))
    answered = "question" in row and (key is None or any(name in row for name in (*_CATEGORIES, "answer")))
    value = [row] if answered and "answers" not in row else row.get("answers")
    return Entry(place, _text(row[key], key) if key else "", _answers(value or [])), 0


def _require_alone(row: dict[str, Any], key: str, alternatives: tuple[str, ...]) -> None:
    """Refuse a row with two candidate texts, since a wrong guess would score a reference against itself."""
    for other in alternatives:
        if other in row and row[other] != row[key]:
            raise BadCell(f"both `{key}` and `{other}` could be what is scored. Remove or rename one.")


def _image_of(row: dict[str, Any]) -> str:
    key = next((key for key in _IMAGE if key in row), None)
    if key is None:
        raise BadCell('it names no image. Write rows like {"image": "a.jpg", "description": "..."}.')
    return _image(row[key])


def _image(value: Any) -> str:
    if isinstance(value, list):
        if len(value) != 1:
            raise BadCell(f"it lists {len(value)} images. Give each description one image.")
        value = value[0]
    name = _text(value.get("path") if isinstance(value, dict) else value, "the image")
    if not name:
        raise BadCell("the image's name is empty. Give it one.")
    return name.replace("\\", "/").removeprefix("./")


def _answers(value: Any) -> dict[str, ChecklistAnswer]:
    if isinstance(value, dict):
        value = [{"question": question, "answer": answer} for question, answer in value.items()]
    answers: dict[str, ChecklistAnswer] = {}
    for pair in value if isinstance(value, list) else [value]:
        row = _as_row(pair) if isinstance(pair, dict) else {}
        key = next((key for key in (*_CATEGORIES, "answer", "failed") if key in row), None)
        question = _text(row.get("question"), "a question")
        if key is None or not plain(question):
            raise BadCell(f"expected a `question` with its `answer` or `categories`, found {pair!r:.80}.")
        if key == "answer":
            _require_alone(row, key, _OUTPUT)
        answer = _answer(key, row[key])
        if answers.setdefault(question, answer) != answer:
            raise BadCell(f"{question!r} is answered twice. Keep one answer.")
    return answers


def _answer(key: str, value: Any) -> ChecklistAnswer:
    if key == "failed":
        return Failed(_text(value, key))
    words = [
        _text(("no", "yes")[word] if isinstance(word, bool) else word, f"`{key}`")
        for word in (value if isinstance(value, list) else [value])
    ]
    if key == "answer" and not isinstance(value, list) and words[0]:
        return words[0]
    if not isinstance(value, list) and re.search(r"[,;|\[]", words[0]):
        raise BadCell(f'{key} {words[0]!r:.60} is one text. Write a list, as in ["red", "pink"].')
    return frozenset(filter(None, map(category, words)))


def _spans(value: Any) -> Iterator[Span]:
    listed = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else None
    )
    if listed is None:
        raise BadCell(f"annotations must be spans with `text` and `type`, not {value!r:.60}.")
    for key, span in listed:
        row = _as_row(span) if isinstance(span, dict) else {}
        kind = plain(_text(row.get("type"), "type"))
        if "text" not in row or kind not in _TYPES:
            raise BadCell(f"span {key}: give it a `text`, and a `type` that is correct or incorrect.")
        start = re.match(r"\d{1,9}", str(row.get("start", key)))
        yield Span(_text(row["text"], "text"), int(start[0]) if start else 0, _TYPES[kind])


def _text(value: Any, what: str) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        raise BadCell(f"{what} must be text, not {value!r:.60}.")
    if len(value) > MAX_TEXT_CHARS:
        raise BadCell(f"{what} is over the limit of {MAX_TEXT_CHARS:,} characters. Shorten it.")
    if re.search("[\ud800-\udfff]", value):
        raise BadCell(f"{what} holds half of a Unicode character. Remove the lone \\ud... escape.")
    return value.strip()
