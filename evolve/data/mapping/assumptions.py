"""Warnings about the columns of a question set that were not found, or are not used."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

from evolve.data.formats.rows import Row, holds_image, is_blank
from evolve.data.mapping.columns import Columns, names_image
from evolve.data.source import DataSource
from evolve.messages import abbreviate

_YES_FIRST = re.compile(r"\W*(?:yes\W+no|true\W+false)\W*", re.IGNORECASE)


def _unused_images(rows: Sequence[Row], columns: Columns, source: DataSource) -> list[str]:
    """Return the metadata columns that hold images, which the model will not see."""
    if "images" in source.columns:
        return []
    # If the images are embedded, a column of file names only records where they came from.
    embedded = any(holds_image(row.cells.get(key)) for row in rows for key in columns.images)
    is_image = holds_image if embedded else lambda cell: holds_image(cell) or names_image(cell)
    # Groups are often named after their picture.
    others = [key for key in columns.metadata if key not in columns.group]
    return [key for key in others if any(is_image(row.cells.get(key)) for row in rows)]


def _numbered_yes_no(row: Row, columns: Columns) -> bool:
    """Return whether a row's answer is 0 or 1, and its first option is one that 1 often stands for."""
    options = " ".join(str(row.cells.get(key)) for key in columns.options)
    return row.cells.get(columns.answer[0]) in ("0", "1") and bool(_YES_FIRST.fullmatch(options))


def assumptions(rows: Sequence[Row], columns: Columns, source: DataSource) -> dict[str, str]:
    """Return a warning, by kind, for each assumption that the reader had to make about the columns."""
    warnings = {}
    if not columns.id and "id" not in source.columns:
        warnings["no_ids"] = (
            "there is no id column, so row numbers are used as ids. "
            "Keep the rows in order, or name the column with --column id=NAME."
        )
    if columns.question and not columns.images and "images" not in source.columns:
        warnings["no_images"] = (
            "there is no image column, so the model sees only text. Name one with --column images=NAME."
        )
    if unshown_images := _unused_images(rows, columns, source):
        warnings["unused_images"] = (
            f"the images in {abbreviate(unshown_images)} are not shown. "
            f"Name the columns to show, in order, "
            f"as in --column images={','.join((*unshown_images, *columns.images))}."
        )
    unshown: list[str] = [key for key in ("context", "hint", "system_prompt") if key in columns.metadata]
    # In Alpaca's layout, `input` is the rest of the question.
    if columns.question == ("instruction",) and any(not is_blank(row.cells.get("input")) for row in rows):
        unshown += [key for key in columns.metadata if key == "input"]
    if columns.question and unshown and "context" not in source.columns:
        warnings["unused_context"] = (
            f"the column {unshown[0]} is not shown to the model. "
            f"Put it before the question with --column context={unshown[0]}, "
            "or silence this warning with --column context=none."
        )
    alike = [key for key in columns.metadata if get_close_matches(key, columns.options, cutoff=0.78)]
    if alike and len(columns.options) > 1 and "options" not in source.columns:
        warnings["unused_option"] = (
            f"the column {alike[0]} is named almost like an option, but is not shown as one. "
            "Correct its name, or list the options with --column options=NAME,NAME,..."
        )
    if source.answer_base is None and columns.answer and all(_numbered_yes_no(row, columns) for row in rows):
        warnings["numeric_answers"] = (
            "the answers 0 and 1 are read as positions, so 0 is yes or true, the first option. If that is "
            "meant, say so with --answer-base 0. If 1 is, use --column options=none."
        )
    ungrouped = sum(all(is_blank(row.cells.get(key)) for key in columns.group) for row in rows)
    if columns.group and ungrouped:
        warnings["empty_groups"] = (
            f"{ungrouped:,} rows have no {abbreviate(columns.group)}, so each is its own group."
        )
    return warnings
