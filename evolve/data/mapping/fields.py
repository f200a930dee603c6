"""Reading an item's fields from a row, once its columns have their roles."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from evolve.data.formats.rows import BadCell, Row, as_text, holds_image, is_blank
from evolve.data.items import Item
from evolve.data.mapping.columns import Columns, reveals_answer
from evolve.data.mapping.frames import ImageFinder, renumber_placeholders
from evolve.data.mapping.gold import as_letter, written_gold
from evolve.messages import abbreviate


def item_of(
    row: Row,
    index: int,
    columns: Columns,
    finder: ImageFinder,
    options: dict[str, str],
    remove_list: Callable[[str, dict[str, str]], str],
) -> Item:
    """Return the row's item, without its answer. `remove_list` takes a copy of the options out of a text."""
    name = id_of(row, columns, index)
    context = remove_list(_joined(row, columns.context, "\n", "the context"), options)
    question = f"{context}\n{remove_list(question_of(row, columns), options)}".strip()
    slots = finder.slots(row)
    question, *texts = renumber_placeholders([question, *options.values()], slots, finder.first)
    texts, images = finder.as_placeholders(texts, [image for image in slots if image is not None])
    metadata = {key: _metadata(row.cells[key], key) for key in columns.metadata if key in row.cells}
    return Item(
        id=name,
        group=_joined(row, columns.group, "/", "the group") or name,
        question=question,
        options=tuple(texts),
        letters="".join(options),
        images=tuple(images),
        metadata={key: text for key, text in metadata.items() if text},
    )


def _joined(row: Row, keys: Sequence[str], separator: str, what: str) -> str:
    return separator.join(filter(None, (as_text(row.cells.get(key), what) for key in keys)))


def id_of(row: Row, columns: Columns, index: int) -> str:
    """Return the row's id, which is its number from 1 if the set has no id column."""
    parts = [as_text(row.cells.get(key), "the id", exact=True) for key in columns.id] or [str(index + 1)]
    if not all(parts):
        raise BadCell(f"no {abbreviate(columns.id)}. Give the row one, or remove the row.")
    return "/".join(parts)


def answers_are_letters(rows: Sequence[Row], columns: Columns) -> bool:
    """Return whether a set with no options column is still multiple choice, going by its answers."""
    if columns.options or not columns.answer:
        return False
    cells = [cell for row in rows if not is_blank(cell := row.cells.get(columns.answer[0]))]
    return sum(bool(as_letter(str(cell).strip("[]'\" "))) for cell in cells) > len(cells) / 2


def question_of(row: Row, columns: Columns) -> str:
    question = _joined(row, columns.question, "\n", "the question")
    if columns.question and not question:
        raise BadCell("no question. Add one, or remove the row.")
    return question


def gold_of(row: Row, columns: Columns, options: dict[str, str]) -> str:
    return written_gold(row.cells.get(columns.answer[0]), options) if columns.answer else ""


def _without_answers(value: Any) -> Any:
    """Remove the keys that could give the answer away from nested metadata."""
    if isinstance(value, dict):
        return {key: _without_answers(inner) for key, inner in value.items() if not reveals_answer(key)}
    return list(map(_without_answers, value)) if isinstance(value, list) else value


def _metadata(value: Any, key: str) -> str:
    if is_blank(value) or holds_image(value):
        return ""
    if isinstance(value, list | dict):
        value = json.dumps(_without_answers(value), ensure_ascii=False, default=str)
    return as_text(str(value), f"the column {key}")
