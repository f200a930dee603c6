"""The table of cases: every test item, with what the start, the winner and each of its readings said."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from math import exp

from evolve.data.column_names import names_patient
from evolve.data.groups import patients_of, plain_id
from evolve.records.events import Outcome
from evolve.records.folder import ItemRecord
from evolve.records.objective import gold_class
from evolve.report.blocks import class_weights, readings_of
from evolve.report.breakdowns import category_values
from evolve.report.readings import change_of, reading_label, why_silent
from evolve.report.results import Results, RunResult, best_on_holdout
from evolve.report.thumbnails import PageImages, Thumbnails

_CHANGES = "broken", "fixed", "still wrong", "still right"
# Of each change but the last, this many cases show their images.
_PICTURED = 12
# A column with more values is no filter.
_MOST_VALUES = 50


@dataclass(frozen=True)
class CaseLine:
    """One line of an opened case: a text for each option, or else a remark."""

    label: str
    cells: Sequence[str] = ()
    remark: str = ""
    weight: float | None = None
    # The place of the option that it favours.
    highest: int | None = None
    # Whether it is a whole strategy's answer, and not a reading's vote.
    is_answer: bool = False


@dataclass(frozen=True)
class CaseRow:
    """A test item with its outcomes."""

    item: ItemRecord
    # What the page calls it.
    label: str
    start: Outcome
    winner: Outcome
    lines: list[CaseLine]
    # Its value under each of the filters.
    values: dict[str, str]

    @property
    def change(self) -> str:
        return change_of(self.start, self.winner)


@dataclass(frozen=True)
class Cases:
    """The cases of one study, with those that the winner changed first."""

    rows: list[CaseRow]
    # By the filter's name: each value's number of cases.
    filters: dict[str, dict[str, int]]
    thumbnails: Thumbnails
    # Whether the winner has readings whose votes the study did not record.
    lacks_votes: bool

    @property
    def changes(self) -> dict[str, int]:
        return self.filters["change"]


def study_cases(study: Results, winner: RunResult, images: PageImages, by: Sequence[str] = ()) -> Cases:
    """Return the cases of a winner. Over folds, an item has what the same seed selected in its own fold."""
    winner = next(result for result in study.all if winner in result.by_fold)
    start, items = _by_id(winner.unsearched), study.items("test")
    best = {name: best_on_holdout(study.at(name)) for name in study.strategies}
    others = {
        f"Strategy {name}": _by_id(result) for name, result in best.items() if name != winner.run.strategy
    }
    columns = category_values(study, by)
    if study.objective.classes:
        columns = {"class": [gold_class(item) for item in items]} | columns
    columns = {name: own for name, own in columns.items() if name != "change" and len({*own}) <= _MOST_VALUES}
    found = {
        outcome.id: (outcome, lines)
        for fold in winner.by_fold
        for lines in [_line_maker(fold)]
        for outcome in fold.scoring("test").outcomes
    }
    rows, labels = [], _labels([*study.study.items.values()])
    for place, item in enumerate(items):
        (own, lines), before = found[item.id], start[item.id]
        answers = {"The winner": own, "The start": before} | {
            n: by_id[item.id] for n, by_id in others.items()
        }
        shown = [*lines(item, own), *(_answer_line(name, item, each) for name, each in answers.items())]
        values = {"change": change_of(before, own)} | {name: each[place] for name, each in columns.items()}
        rows.append(CaseRow(item, labels[item.id], before, own, shown, values))
    rows.sort(key=lambda row: _CHANGES.index(row.change))
    filters = {"change": dict(Counter(row.change for row in rows))}
    filters |= {name: dict(sorted(Counter(values).items())) for name, values in columns.items()}
    pictured = [
        row for change in _CHANGES[:-1] for row in [r for r in rows if r.change == change][:_PICTURED]
    ]
    thumbnails = images.thumbnails(study.study, [row.item for row in pictured])
    lacks_votes = len(readings_of(winner.selected)) > 1 and not any(row.winner.readings for row in rows)
    return Cases(rows, filters, thumbnails, lacks_votes)


def _labels(items: Sequence[ItemRecord]) -> dict[str, str]:
    """Return the ids if they only count the items, as `q17` does, and else each item's line in items.jsonl.

    Any other id may hold a record number or a name, which no rule could tell from other text.
    """
    stems = {re.sub(r"\d{1,4}$", "", item.id) for item in items}
    stem = min(stems)
    counted = len(stems) == 1 and not stem[-1:].isdecimal() and not names_patient(stem)
    patients = patients_of([item.metadata for item in items])
    if counted and not any(plain_id(item.id) in own for item, own in zip(items, patients, strict=True)):
        return {item.id: item.id for item in items}
    # The first line is the header.
    return {item.id: f"line {number}" for number, item in enumerate(items, start=2)}


def _by_id(result: RunResult) -> Mapping[str, Outcome]:
    return {outcome.id: outcome for outcome in result.scoring("test").outcomes}


def _line_maker(result: RunResult) -> Callable[[ItemRecord, Outcome], list[CaseLine]]:
    """Return the function that gives a line for each of a strategy's readings, and for its class weights."""
    selected = result.selected
    labels = [f"{n}. {reading_label(reading)}" for n, reading in enumerate(readings_of(selected), start=1)]

    def lines(item: ItemRecord, outcome: Outcome) -> list[CaseLine]:
        found = [
            _shares(label, vote.probabilities, vote.weight)
            if vote and vote.probabilities
            else CaseLine(label, remark=why_silent(vote))
            for label, vote in (zip_longest(labels, outcome.readings) if outcome.readings else ())
        ]
        if any(weights := class_weights(selected.block or {}, item.options)):
            found.append(CaseLine("Added for each class", [f"{weight:+z.2f}" for weight in weights]))
        return found

    return lines


def _shares(label: str, shares: Sequence[float], weight: float | None = None) -> CaseLine:
    highest = shares.index(max(shares)) if shares.count(max(shares)) == 1 else None
    return CaseLine(label, [f"{share:.0%}" for share in shares], weight=weight, highest=highest)


def _answer_line(name: str, item: ItemRecord, outcome: Outcome) -> CaseLine:
    if outcome.prediction is None:
        return CaseLine(name, remark="no answer", is_answer=True)
    chosen = item.letters.index(outcome.prediction)
    # A rule's probabilities are the mean of its views, which need not agree with their vote.
    if len(outcome.votes) > 1 and not outcome.readings:
        name += f" (views {' '.join(outcome.votes)}{', by tie-break' * bool(outcome.tied)})"
    cells = [f"{exp(p):.0%}" for p in outcome.logprobs or ()]
    return CaseLine(
        name,
        cells or ["•" * (letter == outcome.prediction) for letter in item.letters],
        highest=chosen,
        is_answer=True,
    )
