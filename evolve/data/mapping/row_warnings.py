"""The warnings that concern particular rows of a question set."""

from collections.abc import Sequence

from evolve.data.mapping.labels import LABEL_ADVICE
from evolve.messages import abbreviate

# What is said of the rows that have each kind of warning.
ROW_WARNINGS = {
    "several_answers": "have several gold answers and are LEFT OUT: {ids}.",
    "unlabelled": "have no gold answer and are LEFT OUT: {ids}. `evolve predict --part unlabelled` answers "
    "them.",
    "assumed_yes_no": "have no options and no answer, and are worded as yes/no questions, so they get those "
    "two options: {ids}. To give them others, add a column `options`.",
    "option_labels": "have options that start with letters which may or may not be labels: {ids}. "
    + LABEL_ADVICE,
    "irregular_list": "have a list whose labels repeat, are out of order or differ in style, or whose last "
    "entry runs on, so an option may be merged, cut or lost: {ids}. Correct the list, or give the options "
    'in a column, as ["one", "two"].',
    "several_lists": "have several lettered lists in the question, and the longest is taken for the options: "
    "{ids}. If that is wrong, write `Options:` before the right one, or use --column options=NAME.",
}


def row_warning(kind: str, ids: Sequence[str], rows: int) -> str:
    """Return the message about the rows with these ids, in a set of `rows` rows."""
    return f"{len(ids):,} of its {rows:,} rows " + ROW_WARNINGS[kind].format(ids=abbreviate(ids))
