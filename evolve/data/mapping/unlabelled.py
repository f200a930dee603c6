"""Reading a set in which some or all of the gold answers are missing."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from evolve.data.formats.rows import Row, is_blank
from evolve.data.mapping.columns import find_columns

# What publishers put in place of the answers that they withhold.
_WITHHELD = ("?", "hidden")


def with_blank_answers(rows: Sequence[Row], chosen: Mapping[str, str], where: str) -> list[Row]:
    """Return the rows with an answer column, which is blank wherever the answer is missing or withheld.

    The column is added if there is none, so that the other columns get the roles that they would have in a
    labelled copy of the set.
    """
    key, *_ = find_columns(rows, chosen, where).answer or ("answer",)
    written = [str(row.cells.get(key)).strip().lower() for row in rows]
    # `datasets` marks a test split with -1, which in a single row may be an option's text.
    withheld = (*_WITHHELD, "-1") if set(written) == {"-1"} else _WITHHELD
    return [
        replace(row, cells=row.cells | {key: ""}) if text in withheld or is_blank(row.cells.get(key)) else row
        for row, text in zip(rows, written, strict=True)
    ]
