"""Converting rows to items. All the bad rows are collected and reported in one error."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from evolve.data.formats.rows import BadCell, Row, as_text, holds_image, is_blank, unpacked
from evolve.data.items import Item
from evolve.data.mapping.choices import names_letters, written_options
from evolve.data.mapping.columns import Columns, reveals_answer
from evolve.data.mapping.frames import ImageFinder, renumber_placeholders
from evolve.data.mapping.gold import (
    Gold,
    SeveralAnswers,
    as_letter,
    fitting_interpretations,
    gold_letter,
    names_several,
    read_gold,
    written_gold,
)
from evolve.data.mapping.labels import Labelling, RowOptions, without_labels
from evolve.data.mapping.listed import has_irregular_list, has_rival_lists, listed_options, without_options
from evolve.data.mapping.row_warnings import ROW_WARNINGS
from evolve.data.source import DataSource
from evolve.errors import InputError
from evolve.messages import abbreviate

# The options that a question without any gets from its answer. Format version 1 knows only the first pair.
_PAIRS = (("yes", "no"), ("true", "false"))
# Further pairs, which count only if they are the answers of the whole set.
_OTHER_PAIRS = (
    *(("correct", "incorrect"), ("sí", "no"), ("sì", "no"), ("si", "no"), ("oui", "non"), ("ja", "nein")),
    *(("ja", "nee"), ("sim", "não"), ("да", "нет"), ("是", "否"), ("对", "错"), ("はい", "いいえ")),
    *(
        ("verdadero", "falso"),
        ("verdadeiro", "falso"),
        ("vrai", "faux"),
        ("wahr", "falsch"),
        ("vero", "falso"),
    ),
)


@dataclass(frozen=True, slots=True)
class _Draft:
    """An item without its answer, and the gold answer that is yet to be interpreted."""

    item: Item
    gold: Gold
    # Keys of ROW_WARNINGS.
    doubts: tuple[str, ...]


def items_from(
    rows: Sequence[Row],
    columns: Columns,
    finder: ImageFinder,
    source: DataSource,
    *,
    keep_open: bool,
    needs_gold: bool = True,
) -> tuple[list[Item], dict[str, tuple[str, ...]]]:
    """Return an item for each row, and the ids of the rows that have each kind of warning.

    One InputError lists all the bad rows. With `keep_open`, a row without options is allowed in a set that
    has them.
    """
    errors: dict[int, BadCell] = {}
    lettered = _answers_are_letters(rows, columns)
    drafts = _drafts(rows, columns, finder, source, lettered, errors)
    interpretations = fitting_interpretations([draft.gold for draft in drafts.values()], source.answer_base)
    with_options = sum(bool(draft.item.options) for draft in drafts.values())
    has_options = bool(columns.options) or with_options > (0 if lettered else len(rows) / 2)
    shared = _shared_pair(drafts.values()) if source.version > 1 else {}
    pairs = shared or {word: pair for pair in _PAIRS[: source.version] for word in pair}
    # Letters with no options anywhere are the answers of a file that holds only metadata.
    letters_only = lettered and (source.version == 1 or not (has_options or shared))
    items = []
    for index, draft in drafts.items():
        with _collect_error(errors, index):
            item = draft.item
            if not (needs_gold or draft.gold.written):
                if not (item.options or keep_open):
                    raise BadCell(
                        "no options. Add them in a column `options`, also if they are only yes and no, "
                        "or leave out open questions with --skip-open."
                    )
            elif item.options and columns.answer:
                options = dict(zip(item.letters, item.options, strict=True))
                item = replace(item, answer=gold_letter(draft.gold, options, interpretations))
            elif not item.options and has_options and not keep_open:
                raise BadCell(
                    "no options, although other rows have them. "
                    "Add them, or leave out open questions with --skip-open."
                )
            elif columns.answer:
                item = _without_choices(item, draft.gold.written, letters_only, pairs)
            items.append(item)
    concerned = {kind: [n for n, draft in drafts.items() if kind in draft.doubts] for kind in ROW_WARNINGS}
    if source.skip_multiple and items:
        concerned["several_answers"] = [n for n in sorted(errors) if isinstance(errors[n], SeveralAnswers)]
    _require_no_errors(rows, columns, errors, concerned["several_answers"], source)
    return items, {
        kind: tuple(_id(rows[n], columns, n) for n in found) for kind, found in concerned.items() if found
    }


def _require_no_errors(
    rows: Sequence[Row], columns: Columns, errors: dict[int, BadCell], skipped: list[int], source: DataSource
) -> None:
    if not (bad := sorted(errors.keys() - skipped)):
        return
    lines = [f"{_place(rows[index], columns)}: {errors[index]}" for index in bad]
    heading = f"{len(lines):,} of {len(rows):,} rows cannot be read:\n  " if len(lines) > 1 else ""
    advice = ""
    if not source.skip_multiple and any(isinstance(errors[index], SeveralAnswers) for index in bad):
        advice = (
            "\nLeave out rows with several answers with --skip-multiple (`skip_multiple` in a study file)."
        )
    raise InputError(heading + abbreviate(lines, 10, "\n  ") + advice)


def _drafts(
    rows: Sequence[Row],
    columns: Columns,
    finder: ImageFinder,
    source: DataSource,
    lettered: bool,
    errors: dict[int, BadCell],
) -> dict[int, _Draft]:
    """Return the draft of each row that has one, by index. The other rows are added to `errors`."""
    written: dict[int, dict[str, str]] = {}
    first_use: dict[str, Row] = {}
    for index, row in enumerate(rows):
        with _collect_error(errors, index):
            if (other := first_use.setdefault(_id(row, columns, index), row)) is not row:
                place = other.place.rpartition(", ")[2]
                raise BadCell(
                    f"duplicate id: {place} has it too. Give each row its own, or use --column id=none."
                )
            written[index] = _written_options(row, columns, lettered, source.version)
    labelling = Labelling.of(written.values(), source)
    drafts = {}
    for index, options in written.items():
        with _collect_error(errors, index):
            row = rows[index]
            drafts[index] = _draft(row, _id(row, columns, index), columns, finder, options, labelling)
    return drafts


@contextmanager
def _collect_error(errors: dict[int, BadCell], index: int) -> Iterator[None]:
    try:
        yield
    except BadCell as error:
        errors[index] = error


def _place(row: Row, columns: Columns) -> str:
    name = row.cells.get(columns.id[0]) if columns.id else None
    return f"{row.place} (id {name:.120})" if isinstance(name, str) and name.strip() else row.place


def _joined(row: Row, keys: Sequence[str], separator: str, what: str) -> str:
    return separator.join(filter(None, (as_text(row.cells.get(key), what) for key in keys)))


def _id(row: Row, columns: Columns, index: int) -> str:
    parts = [as_text(row.cells.get(key), "the id", exact=True) for key in columns.id] or [str(index + 1)]
    if not all(parts):
        raise BadCell(f"no {abbreviate(columns.id)}. Give the row one, or remove the row.")
    return "/".join(parts)


def _answers_are_letters(rows: Sequence[Row], columns: Columns) -> bool:
    """Return whether a set with no options column is still multiple choice, going by its answers."""
    if columns.options or not columns.answer:
        return False
    cells = (row.cells.get(columns.answer[0]) for row in rows)
    return sum(bool(as_letter(str(cell).strip("[]'\" "))) for cell in cells) > len(rows) / 2


def _question(row: Row, columns: Columns) -> str:
    question = _joined(row, columns.question, "\n", "the question")
    if columns.question and not question:
        raise BadCell("no question. Add one, or remove the row.")
    return question


def _gold(row: Row, columns: Columns, options: dict[str, str]) -> str:
    return written_gold(row.cells.get(columns.answer[0]), options) if columns.answer else ""


def _written_options(row: Row, columns: Columns, lettered: bool, version: int) -> dict[str, str]:
    """Return the options in the row's columns or, if the set has no such columns, in its question."""
    question = _question(row, columns)
    if columns.options:
        return written_options(row, columns.options, version)
    listed = listed_options(question, version) if lettered or version > 1 else {}
    if lettered or not listed or not columns.answer or is_blank(row.cells.get(columns.answer[0])):
        return listed
    # An open question can have a list too, so the list holds options only if the answer is among them.
    cell = unpacked(row.cells.get(columns.answer[0]))
    answers = [as_text(one, "the answer") for one in (cell if isinstance(cell, list) else [cell])]
    fits = (
        read_gold(one, options).interpretations.keys() & {"letter", "text"} or names_several(one, options)
        for one in answers
        for options in (listed, without_labels(listed))
    )
    return listed if any(fits) else {}


def _draft(
    row: Row, name: str, columns: Columns, finder: ImageFinder, written: dict[str, str], labelling: Labelling
) -> _Draft:
    version, question = labelling.source.version, _question(row, columns)
    settled = RowOptions(written)
    if written and (columns.options or version > 1):
        keyed = not columns.options or names_letters(row, columns.options)
        settled = labelling.settle(written, _gold(row, columns, written), keyed=keyed)
    options = settled.texts
    gold = read_gold(_gold(row, columns, options), options, settled.places)
    rivals = bool(version > 1 and options and not columns.options and has_rival_lists(question))
    listing = row.cells.get(columns.options[0]) if len(columns.options) == 1 else None
    # A cell with a line for each option is divided at its line breaks, and not at its labels.
    listing = listing if isinstance(unpacked(listing), str) and "\n" not in str(listing) else ""
    irregular = version > 1 and options and has_irregular_list(str(listing) if columns.options else question)
    context = without_options(_joined(row, columns.context, "\n", "the context"), options, version)
    question = f"{context}\n{without_options(question, options, version)}".strip()
    slots = finder.slots(row)
    question, *texts = renumber_placeholders([question, *options.values()], slots, finder.first)
    texts, images = finder.as_placeholders(texts, [image for image in slots if image is not None])
    metadata = {key: _metadata(row.cells[key], key) for key in columns.metadata if key in row.cells}
    item = Item(
        id=name,
        group=_joined(row, columns.group, "/", "the group") or name,
        question=question,
        options=tuple(texts),
        letters="".join(options),
        images=tuple(images),
        metadata={key: text for key, text in metadata.items() if text},
    )
    doubts = {"option_labels": settled.doubtful, "several_lists": rivals, "irregular_list": irregular}
    return _Draft(item, gold, tuple(kind for kind, found in doubts.items() if found))


def _shared_pair(drafts: Iterable[_Draft]) -> dict[str, tuple[str, str]]:
    """Return the options for each answer, if the answers are all Y or N, all T or F, or another pair."""
    answers = {_plain(draft.gold.written) for draft in drafts if draft.item.question}
    fitting = [pair for pair in _PAIRS if answers <= {word[0] for word in pair}]
    fitting += [pair for pair in _OTHER_PAIRS if answers == set(pair)]
    return {answer: pair for pair in fitting for answer in answers}


def _plain(answer: str) -> str:
    return answer.lower().rstrip(".")


def _without_choices(item: Item, written: str, lettered: bool, pairs: dict[str, tuple[str, str]]) -> Item:
    """Set the answer of an item with no options. A yes/no or true/false question gets those two options."""
    if not written:
        raise BadCell("no gold answer. Add one, or remove the row.")
    if lettered:
        if not (letter := as_letter(written)):
            raise BadCell(
                f"the gold answer {written!r:.60} is not one letter, as the others are. Correct it."
            )
        return replace(item, answer=letter)
    if pair := pairs.get(_plain(written)):
        return replace(
            item, options=pair, letters="AB", answer="A" if pair[0].startswith(_plain(written)) else "B"
        )
    return replace(item, answer=written)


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
