"""Joining gold answers from a file of their own to the questions, by id."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from evolve.data.formats.json import documents
from evolve.data.formats.rows import BadCell, Row, SeveralSheets, as_text, column_key, column_names, is_blank
from evolve.data.formats.sizes import LIMITS
from evolve.data.formats.table import data_files, read_rows
from evolve.data.mapping.columns import Columns, named
from evolve.data.source import SKIP_ADVICE, DataSource
from evolve.errors import InputError
from evolve.files.text import text_file
from evolve.messages import abbreviate


def with_answers(rows: Sequence[Row], columns: Columns, source: DataSource) -> tuple[list[Row], str]:
    """Return the rows with the answers file's gold in the column `answer`, and a warning or ""."""
    table = _answer_rows(source, columns)
    ours, theirs = _id_columns(rows, columns, table, source)
    key = _answer_column(table, theirs, source)
    by_id: dict[str, list[Row]] = defaultdict(list)
    for row in table:
        by_id[_id(row, theirs)].append(row)
    if repeated := [name for name, found in by_id.items() if len(found) > 1]:
        places = (f"{name!r} ({abbreviate(_line(row) for row in by_id[name])})" for name in repeated)
        raise InputError(
            f"{source.answers}: it repeats the ids {abbreviate(places, 10)}. Keep one row of each."
        )
    rows = [_with_id(row, ours) for row in rows]
    ids = _as_spelled_in([_id(row, ours) for row in rows if not row.fault], list(by_id))
    unused = list(by_id.keys() - set(ids))
    others = f"the ids {abbreviate(map(repr, sorted(unused)), 10)}"
    given = {name: found[0].cells.get(key) for name, found in by_id.items()}
    missing = [name for name in ids if is_blank(given.get(name))]
    # Answers that match no question, beside questions that have none, are a sign of misspelled ids.
    misspelled = unused and not by_id.keys() >= set(ids) and not source.skip_unreadable
    if len(missing) == len(ids) > 0 or misspelled:
        raise InputError(
            f"{source.answers}: no answer for {len(missing):,} of the {len(ids):,} questions, with the ids "
            f"{abbreviate(map(repr, missing), 10)}. "
            + (f"It has answers for {others} instead. " if unused else "")
            + "Add the answers, or remove the questions."
            + f" {SKIP_ADVICE}" * (len(missing) < len(ids))
        )
    golds = map(given.get, ids)
    joined = [replace(row, cells=row.cells | {"answer": None if row.fault else next(golds)}) for row in rows]
    return (
        joined,
        f"{len(unused):,} answers in {source.answers} match no question: {others}." if unused else "",
    )


def _as_spelled_in(ids: list[str], others: list[str]) -> list[str]:
    """Return the ids as `others` spell them, which can differ in a final `.0` or in Unicode form."""

    def plain(name: str) -> str:
        return re.sub(r"^(\d+)\.0$", r"\1", unicodedata.normalize("NFC", name))

    spelling = {plain(name): name for name in others}
    distinct = len(spelling) == len(others) and len(set(map(plain, ids))) == len(set(ids))
    return [spelling.get(plain(name), name) for name in ids] if distinct else ids


def _answer_rows(source: DataSource, columns: Columns) -> list[Row]:
    # The names only help to find the header.
    names = {"id": ",".join(columns.id), "answer": source.columns.get("answer", "")}
    answers = DataSource(path=source.answers, columns=names, split=source.split, encoding=source.encoding)
    files = data_files(answers)
    if files[0].suffix.lower() == ".json":
        text = text_file(files[0], source.encoding)
        LIMITS.require_short_lines(text, json=True)
        first, *more = [value for _, value in islice(documents(text.path, text.encoding), 2)] or [None]
        # Read as a row, a map from ids to answers would have its ids turned into column names.
        if isinstance(first, dict) and not more and _maps_ids(first):
            return [Row(f"{files[0]}, key {name}", {"id": name, "answer": first[name]}) for name in first]
    try:
        return read_rows(files, answers)
    except SeveralSheets:
        raise InputError(
            f"{files[0]}: it has several sheets. Save the answers in a file of their own."
        ) from None
    except InputError as error:
        raise InputError(str(error).replace("holds no questions", "holds no answers")) from None


def _maps_ids(document: dict[str, object]) -> bool:
    values = (
        inner for value in document.values() for inner in (value if isinstance(value, list) else [value])
    )
    keys = [column_key(key) for key in document]
    return not named("id", keys) and not any(isinstance(value, dict) for value in values)


def _id_columns(
    rows: Sequence[Row], columns: Columns, table: Sequence[Row], source: DataSource
) -> tuple[Sequence[str], Sequence[str]]:
    """Return the columns to join by: those of the questions, and those of the answers."""
    keys = column_names(table)
    if not columns.id:
        raise InputError(
            f"{source.path}: it has no id column to join the answers by. Name one with --column id=NAME."
        )
    if set(columns.id) <= set(keys):
        return columns.id, columns.id
    usual = named("id", keys)
    if shared := [key for key in usual if key in column_names(rows) and "id" not in source.columns]:
        return shared[:1], shared[:1]
    if not usual:
        raise InputError(
            f"{source.answers}: found no id column among {abbreviate(keys, 40)}. "
            f"Give it a header with the columns {', '.join(columns.id)} and answer."
        )
    return columns.id, usual[:1]


def _answer_column(table: Sequence[Row], ids: Sequence[str], source: DataSource) -> str:
    keys = [key for key in column_names(table) if key not in ids]
    if "answer" in source.columns:
        found = [key for key in keys if key == column_key(source.columns["answer"])]
    else:
        found = named("answer", keys) or (keys if len(keys) == 1 else [])
    if not found:
        raise InputError(
            f"{source.answers}: found no answer column among {abbreviate([*ids, *keys], 40)}. "
            "Name it with --column answer=NAME (`columns` in a study file)."
        )
    return found[0]


def _id(row: Row, keys: Sequence[str]) -> str:
    try:
        parts = [as_text(row.cells.get(key), "the id", exact=True) for key in keys]
    except BadCell as error:
        raise InputError(f"{row.place}: {error}") from None
    if not all(parts):
        raise InputError(f"{row.place}: no {abbreviate(keys)}. Give the row one, or remove the row.")
    return "/".join(parts)


def _with_id(row: Row, keys: Sequence[str]) -> Row:
    """Return the row, with a fault if it has no id."""
    try:
        _id(row, keys)
    except InputError as error:
        return replace(row, fault=row.fault or str(error))
    return row


def _line(row: Row) -> str:
    return row.place.rpartition(", ")[2]
