"""Reading a set in which some or all of the gold answers are missing."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from evolve.data.formats.rows import BadCell, Row, is_blank
from evolve.data.mapping.choices import written_options
from evolve.data.mapping.columns import Columns, find_columns
from evolve.data.mapping.fields import question_of
from evolve.data.mapping.gold import read_gold
from evolve.data.mapping.labels import without_labels
from evolve.data.mapping.listed import listed_options

# What publishers put in place of the answers that they withhold. `datasets` marks a test split with -1.
_WITHHELD = ("?", "hidden", "-1")
_AUXILIARY = re.compile(
    r"(?:is|are|was|were|do|does|did|has|have|had|can|could|will|would|should)\b", re.IGNORECASE
)


def with_answer_column(rows: Sequence[Row], chosen: Mapping[str, str], where: str) -> list[Row]:
    """Return the rows with an answer column, so that the others get the roles of a labelled copy's."""
    if find_columns(rows, chosen, where).answer:
        return list(rows)
    return [replace(row, cells={"answer": ""} | row.cells) for row in rows]


def with_blank_answers(rows: Sequence[Row], columns: Columns) -> tuple[list[Row], int]:
    """Return the rows with a blank in place of each missing or withheld answer, and the number of those."""
    lacking = [bool(columns.answer) and not row.fault and _lacks_answer(row, columns) for row in rows]
    blanked = [
        replace(row, cells=row.cells | {columns.answer[0]: ""}) if lacks else row
        for row, lacks in zip(rows, lacking, strict=True)
    ]
    return blanked, sum(lacking)


def _lacks_answer(row: Row, columns: Columns) -> bool:
    cell = row.cells.get(columns.answer[0])
    if (written := str(cell).strip()).lower() not in _WITHHELD:
        return is_blank(cell)
    try:
        options = (
            written_options(row, columns.options)
            if columns.options
            else listed_options(question_of(row, columns))
        )
    except BadCell:
        # The row's fault is reported when it is read.
        return False
    return not any(read_gold(written, each).interpretations for each in (options, without_labels(options)))


def asks_yes_or_no(question: str) -> bool:
    """Return whether a question's last line is worded like "Is there a mass?", and offers no alternatives."""
    line = question.rpartition("\n")[2].lstrip()
    return bool(_AUXILIARY.match(line)) and not re.search(r"\bor\b(?! not?\W*$)", line, re.IGNORECASE)
