"""Converting rows to items. All the bad rows are collected and reported in one error."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from evolve.data.formats.rows import BadCell, Row, as_text, is_blank, unpacked
from evolve.data.items import Item
from evolve.data.mapping.choices import names_letters, written_options
from evolve.data.mapping.columns import Columns
from evolve.data.mapping.conventions import Conventions
from evolve.data.mapping.fields import answers_are_letters, gold_of, id_of, item_of, question_of
from evolve.data.mapping.frames import ImageFinder
from evolve.data.mapping.gold import (
    Gold,
    SeveralAnswers,
    as_letter,
    fitting_interpretations,
    gold_letter,
    names_several,
    read_gold,
)
from evolve.data.mapping.labels import Labelling, RowOptions, without_labels
from evolve.data.mapping.listed import has_irregular_list, has_rival_lists, listed_options
from evolve.data.mapping.row_warnings import ROW_WARNINGS
from evolve.data.mapping.unlabelled import asks_yes_or_no
from evolve.data.mapping.unreadable import Unreadable, refusal
from evolve.data.source import DataSource

# The options that a question without any gets from its answer.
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
    conventions: Conventions,
    *,
    keep_open: bool,
    needs_gold: bool = True,
) -> tuple[list[Item], dict[str, tuple[str, ...]], list[Unreadable]]:
    """Return the items, the ids of the rows that have each kind of warning, and the bad rows.

    One InputError lists the bad rows, unless the source skips them. With `keep_open`, a row without options
    is allowed in a set that has them.
    """
    errors: dict[int, BadCell] = {}
    lettered = answers_are_letters(rows, columns)
    drafts = _drafts(rows, columns, finder, source, conventions, lettered, errors)
    interpretations = fitting_interpretations([draft.gold for draft in drafts.values()], source.answer_base)
    with_options = sum(bool(draft.item.options) for draft in drafts.values())
    has_options = bool(columns.options) or with_options > (0 if lettered else len(rows) / 2)
    shared = _shared_pair(drafts.values())
    pairs = shared or {word: pair for pair in _PAIRS for word in pair}
    # Letters with no options anywhere are the answers of a file that holds only metadata.
    letters_only = lettered and not (has_options or shared)
    answered = {pairs.get(_plain(d.gold.written)) for d in drafts.values() if d.gold.written}
    only_pair = answered.pop() if len(answered) == 1 else None
    items = []
    for index, draft in drafts.items():
        with _collect_error(errors, index):
            item = draft.item
            if not item.options and has_options and not keep_open:
                raise BadCell(
                    "no options, although other rows have them. "
                    "Add them, or leave out open questions with --skip-open."
                )
            if not (needs_gold or draft.gold.written):
                if not (item.options or letters_only) and (only_pair or asks_yes_or_no(item.question)):
                    item = replace(item, options=only_pair or _PAIRS[0], letters="AB")
                    drafts[index] = draft if only_pair else replace(draft, doubts=("assumed_yes_no",))
            elif item.options and columns.answer:
                options = dict(zip(item.letters, item.options, strict=True))
                item = replace(item, answer=gold_letter(draft.gold, options, interpretations))
            elif columns.answer:
                item = _without_choices(item, draft.gold.written, letters_only, pairs)
            items.append(item)
    concerned = {kind: [n for n, draft in drafts.items() if kind in draft.doubts] for kind in ROW_WARNINGS}
    if source.skip_multiple and items:
        concerned["several_answers"] = [n for n in sorted(errors) if isinstance(errors[n], SeveralAnswers)]
    failed = sorted(errors.keys() - concerned["several_answers"])
    bad = [_unreadable(rows[n], n, columns, errors[n]) for n in failed]
    if bad and not (source.skip_unreadable and items):
        several = not source.skip_multiple and any(isinstance(errors[n], SeveralAnswers) for n in failed)
        advice = (
            "\nLeave out rows with several answers with --skip-multiple (`skip_multiple` in a study file)."
        )
        raise refusal(bad, len(rows), advice * several)
    ids = {
        kind: tuple(id_of(rows[n], columns, n) for n in found) for kind, found in concerned.items() if found
    }
    return items, ids, bad


def _drafts(
    rows: Sequence[Row],
    columns: Columns,
    finder: ImageFinder,
    source: DataSource,
    conventions: Conventions,
    lettered: bool,
    errors: dict[int, BadCell],
) -> dict[int, _Draft]:
    """Return the draft of each row that has one, by index. The other rows are added to `errors`."""
    written: dict[int, dict[str, str]] = {}
    first_use: dict[str, Row] = {}
    for index, row in enumerate(rows):
        with _collect_error(errors, index):
            if row.fault:
                raise BadCell(row.fault)
            if (other := first_use.setdefault(id_of(row, columns, index), row)) is not row:
                place = other.place.rpartition(", ")[2]
                raise BadCell(
                    f"duplicate id: {place} has it too. Give each row its own, or use --column id=none."
                )
            written[index] = _written_options(row, columns, conventions, lettered)
    labelling = Labelling.of(written.values(), source)
    drafts = {}
    for index, options in written.items():
        with _collect_error(errors, index):
            drafts[index] = _draft(rows[index], index, columns, finder, options, labelling, conventions)
    return drafts


@contextmanager
def _collect_error(errors: dict[int, BadCell], index: int) -> Iterator[None]:
    try:
        yield
    except BadCell as error:
        errors[index] = error


def _unreadable(row: Row, index: int, columns: Columns, error: BadCell) -> Unreadable:
    try:
        name = id_of(row, columns, index)
    except BadCell:
        return Unreadable(row.place.rpartition(", ")[2], row.fault or f"{row.place}: {error}")
    place = f"{row.place} (id {name:.120})" if columns.id else row.place
    return Unreadable(name, row.fault or f"{place}: {error}")


def _written_options(row: Row, columns: Columns, conventions: Conventions, lettered: bool) -> dict[str, str]:
    """Return the options in the row's columns or, if the set has no such columns, in its question."""
    question = question_of(row, columns)
    if columns.options:
        return written_options(row, columns.options)
    listed = conventions.find_list(question)
    if lettered and not listed and listed_options(question):
        raise BadCell(
            "the letters in its question are part of its sentences, and no list of options. "
            'Give the options in a column `options`, such as ["image A", "image B"].'
        )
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
    row: Row,
    index: int,
    columns: Columns,
    finder: ImageFinder,
    written: dict[str, str],
    labelling: Labelling,
    conventions: Conventions,
) -> _Draft:
    question = question_of(row, columns)
    settled = RowOptions(written)
    if written:
        keyed = not columns.options or names_letters(row, columns.options)
        settled = labelling.settle(written, gold_of(row, columns, written), keyed=keyed)
    options = settled.texts
    gold = read_gold(gold_of(row, columns, options), options, settled.places)
    rivals = bool(options and not columns.options and has_rival_lists(question))
    listing = row.cells.get(columns.options[0]) if len(columns.options) == 1 else None
    # A cell with a line for each option is divided at its line breaks, and not at its labels.
    listing = listing if isinstance(unpacked(listing), str) and "\n" not in str(listing) else ""
    irregular = options and has_irregular_list(str(listing) if columns.options else question)
    item = item_of(row, index, columns, finder, options, conventions.remove_list)
    doubts = {"option_labels": settled.doubtful, "several_lists": rivals, "irregular_list": irregular}
    return _Draft(item, gold, tuple(kind for kind, found in doubts.items() if found))


def _shared_pair(drafts: Iterable[_Draft]) -> dict[str, tuple[str, str]]:
    """Return the options for each answer, if the answers are all Y or N, all T or F, or another pair."""
    answers = {_plain(draft.gold.written) for draft in drafts if draft.item.question} - {""}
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
