"""Tables of scores by a column of the data."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from evolve.data.column_names import KINDS, words_of
from evolve.data.groups import FULL_NAME
from evolve.errors import InputError
from evolve.records.evaluation import StoredEvaluation
from evolve.records.folder import ItemRecord
from evolve.render.tables import Cell, Column, Table
from evolve.render.text import file_names
from evolve.report.results import Results
from evolve.report.sides import main_sides
from evolve.stats.scores import ScoreTable

# An evaluation stores no metadata, so these are all that its score can be broken down by.
EVAL_COLUMNS = ("answer", "group")
# Without `by`, this many metadata columns are shown, each with at most this many values.
_MAX_COLUMNS, _MAX_VALUES = 4, 12
# Words that say only what a kind is of, as in `question_type`.
_OF_THE_ITEM = frozenset({"question", "q", "answer", "image", "img", "body", "content", "sub"})
# A person's title, a name as DICOM writes it, an e-mail address, or a number as long as a record's.
_PERSONAL = re.compile(r"\b(?:Dr|Prof|Mr|Mrs|Ms|dr|prof)\b[. ]+\w|\w[\^@]\w|\d{5}")
_BUILT_IN: dict[str, Callable[[ItemRecord], str]] = {
    "image count": lambda item: str(len(item.images)),
    "answer": lambda item: item.answer,
    "group": lambda item: item.group,
}
_EXPLORATORY = "The 95% intervals are uncorrected, so only exploratory."
_LACKING = " A row that lacks a class has no score."


def check_columns(studies: Sequence[Results], by: Sequence[str], others: Sequence[str] = ()) -> None:
    """Raise `InputError` if `by` names a column that is in none of the studies, nor among `others`."""
    for column in by:
        if column.strip().lower() not in others and not any(_find_column(column, s) for s in studies):
            known = dict.fromkeys(
                [*(key for study in studies for key in (*_metadata_columns(study), *_BUILT_IN)), *others]
            )
            raise InputError(
                f"--by {column!r}: the items have no such column. Use one of: {', '.join(known)}."
            )


def category_values(study: Results, by: Sequence[str]) -> dict[str, list[str]]:
    """Return each test item's value in the columns of `by`, or else in those that sort items into kinds."""
    if by:
        chosen = [name for column in by if (name := _find_column(column, study))]
    else:
        chosen = [column for column in _metadata_columns(study) if _is_category(study, column)][:_MAX_COLUMNS]
    return {column: _values(study, column) for column in chosen}


def study_breakdowns(study: Results, by: Sequence[str]) -> list[Table]:
    """Return tables of test scores by image count, and by the columns in `by` or the default ones."""
    columns = list(dict.fromkeys(["image count", *category_values(study, by), *["answer"] * (not by)]))
    scores = {side.strategy: side.scores() for side in main_sides(study)}
    note = f"Budget {study.budget}, mean over seeds. {_EXPLORATORY}"
    tables = []
    for column, name in zip(columns, file_names(columns), strict=True):
        own = {strategy: _scored_for(column, table) for strategy, table in scores.items()}
        content, first = _breakdown(column, _values(study, column), own), next(iter(own.values()))
        title, lacking = f"Test {first.objective.label} by {column}", _LACKING * first.by_class
        tables.append(Table(f"by-{name}", title, note + lacking, *content, study.record.simulated))
    return tables


def evaluation_breakdowns(evaluation: StoredEvaluation, by: Sequence[str]) -> list[Table]:
    """Return tables of scores by those of `EVAL_COLUMNS` that are in `by`, or else by the answer."""
    scores, simulated, tables = evaluation.scores, evaluation.record.simulated, []
    for column in [c for c in EVAL_COLUMNS if c in {name.strip().lower() for name in by}] or ["answer"]:
        values = scores.gold if column == "answer" else [str(group) for group in scores.groups]
        content = _breakdown(column, values, {"Accuracy": _scored_for(column, scores)})
        tables.append(Table(f"by-{column}", f"Accuracy by {column}", _EXPLORATORY, *content, simulated))
    return tables


def _scored_for(column: str, scores: ScoreTable) -> ScoreTable:
    """One answer or one group seldom has every class, so these columns are broken down by accuracy."""
    return scores.as_accuracy if column in EVAL_COLUMNS else scores


def _classes(scores: ScoreTable) -> list[int]:
    return scores.objective.present(scores.answers[0][0].gold) if scores.by_class else []


def _breakdown(
    column: str, values: Sequence[str], scores: Mapping[str, ScoreTable]
) -> tuple[list[Column], list[list[Cell]]]:
    """Return a table's columns, and a row for each value. `values` has that of each item."""
    strata = defaultdict(list)
    for place, value in enumerate(values):
        strata[value].append(place)
    rows: list[list[Cell]] = []
    for value in sorted(strata, key=lambda value: (value.isdecimal() and len(value), value)):
        own = [table.where(strata[value]) for table in scores.values()]
        whole = _classes(own[0]) == _classes(next(iter(scores.values())))
        rows.append(
            [value, own[0].items, len(set(own[0].groups)), *(t.estimate if whole else None for t in own)]
        )
    columns = [Column(column), Column("Items", "count"), Column("Groups", "count")]
    return columns + [Column(title, "percent", "interval") for title in scores], rows


def _is_category(study: Results, column: str) -> bool:
    """Whether a column is known to sort the items into a few kinds. Any other may hold people's names."""
    groups: dict[str, set[str]] = defaultdict(set)
    for item in study.study.items.values():
        groups[item.metadata.get(column, "")].add(item.group)
    words, values = words_of(column), set(_values(study, column))
    # "Art History" cannot be told from a name, so it passes only if every word of the column vouches for it.
    vouched = (KINDS | _OF_THE_ITEM).issuperset(words)
    return (
        not KINDS.isdisjoint(words[-1:])
        and 1 < len(values) <= _MAX_VALUES
        and not any(_PERSONAL.search(value) or (not vouched and FULL_NAME.match(value)) for value in values)
        # Otherwise it is the group, under another name.
        and any(len(own) > 1 for own in groups.values())
    )


def _values(study: Results, column: str) -> list[str]:
    """Return each test item's value in a column."""
    read = None if column in _metadata_columns(study) else _BUILT_IN[column]
    return [(read(item) if read else item.metadata.get(column)) or "(none)" for item in study.items("test")]


def _metadata_columns(study: Results) -> list[str]:
    return sorted({key for item in study.study.items.values() for key in item.metadata})


def _find_column(column: str, study: Results) -> str | None:
    """Return the study's name for a column, ignoring case and separators, or None if it has none."""

    def normalise(name: str) -> str:
        return name.strip().lower().replace("_", " ").replace("-", " ")

    known = [*_metadata_columns(study), *_BUILT_IN]
    if column in known:
        return column
    return next((name for name in known if normalise(name) == normalise(column)), None)
