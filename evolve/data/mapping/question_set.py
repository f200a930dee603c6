"""Reading a source's rows, giving its columns their roles, and checking the items as a set."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Literal

from evolve.data.formats.rows import Row, column_names, is_blank
from evolve.data.formats.table import data_files, rows_and_faults, unused_settings
from evolve.data.images.refs import FileImage
from evolve.data.items import ImageRef, Item
from evolve.data.mapping.answers import with_answers
from evolve.data.mapping.assumptions import assumptions
from evolve.data.mapping.columns import Columns, find_columns, vague_question_column
from evolve.data.mapping.conventions import Conventions
from evolve.data.mapping.conversations import conversation_column, unfolded
from evolve.data.mapping.frames import ImageFinder
from evolve.data.mapping.items import items_from
from evolve.data.mapping.row_warnings import row_warning
from evolve.data.mapping.series import with_series
from evolve.data.mapping.unlabelled import with_answer_column, with_blank_answers
from evolve.data.mapping.unreadable import refusal, skipped_warning, with_usable_images
from evolve.data.source import DataSource
from evolve.errors import InputError
from evolve.messages import abbreviate

log = logging.getLogger(__name__)

Need = Literal["choices", "unlabelled", "metadata", "open"]


@dataclass(frozen=True, slots=True)
class LoadedSet:
    """A question set's items, the columns that they came from, and the reader's warnings."""

    items: list[Item]
    columns: Columns
    # A message, by kind, for each thing that was left out or assumed and could mislead.
    warnings: dict[str, str]
    # A message, by kind, for each reason that the set could not be evaluated as it was read.
    obstacles: dict[str, str]
    # The ids of the rows that a kind of warning concerns, if it concerns particular rows.
    ids: dict[str, tuple[str, ...]]

    @property
    def left_out(self) -> dict[str, int]:
        """The number of rows that give no item, by the kind of their warning."""
        kinds = ("unreadable", "several_answers", "open_questions", "unlabelled")
        return {kind: len(self.ids[kind]) for kind in kinds if kind in self.ids}


def load_set(source: DataSource, need: Need, conventions: Conventions) -> LoadedSet:
    """Return the source's items and warnings, or raise InputError."""
    files = data_files(source)
    rows, columns, notes = _table(files, source, need, conventions)
    if missing := _missing_column(rows, columns, source, need):
        # The column may be in a row that cannot be read.
        raise InputError("\n".join([*[row.fault for row in rows if row.fault][:1], missing]))
    blanked, lacking = with_blank_answers(rows, columns)
    needs_gold = need != "unlabelled" and (
        need == "open" or lacking in (0, sum(not row.fault for row in rows))
    )
    rows = conventions.plain_answers(rows if needs_gold else blanked, columns, source.columns)
    finder = ImageFinder(rows, columns, image_folders(source, files[0]))
    keep_open = need == "open" or source.skip_open
    all_items, ids, bad = items_from(
        rows, columns, finder, source, conventions, keep_open=keep_open, needs_gold=needs_gold
    )
    all_items = without_gold_copies(grouped_by_image(all_items, columns), columns, source.path)
    items = all_items if need == "open" else multiple_choice_items(all_items, columns, source, need)
    items = [replace(item, positional=source.positional) for item in items]
    choices = len(items)
    if not needs_gold and need != "unlabelled":
        ids.pop("assumed_yes_no", None)
        if unlabelled := tuple(item.id for item in items if not item.answer):
            ids["unlabelled"], items = unlabelled, [item for item in items if item.answer]
        if not items:
            raise InputError(_open_ended(source))
    notes |= {kind: row_warning(kind, concerned, len(rows)) for kind, concerned in ids.items()}
    notes |= assumptions([row for row in rows if not row.fault], columns, source) | {
        "unused_setting": unused_settings(rows, source)
    }
    items, series_notes = with_series(items, source.max_frames, conventions.frame_order)
    notes |= series_notes
    warnings = {kind: f"{source.path}: {message}" for kind, message in notes.items() if message}
    if choices < len(all_items):
        ids["open_questions"] = tuple(item.id for item in all_items if not item.options)
        kind = "yes/no" if all(item.options == ("yes", "no") for item in items) else "multiple-choice"
        warnings["open_questions"] = (
            f"{source.path}: {len(all_items) - choices:,} of its {len(all_items):,} questions are "
            f"open-ended and are LEFT OUT. Results cover only the {len(items):,} {kind} questions."
        )
    if source.skip_unreadable:
        items, without_images = with_usable_images(items)
        if bad := bad + without_images:
            if not items:
                raise refusal(bad, len(bad))
            ids["unreadable"] = tuple(row.name for row in bad)
            warnings["unreadable"] = f"{source.path}: {skipped_warning(bad, len(rows))}"
    return LoadedSet(items, columns, warnings, _obstacles(rows, items, columns, source), ids)


def _table(
    files: list[Path], source: DataSource, need: Need, conventions: Conventions
) -> tuple[list[Row], Columns, dict[str, str]]:
    """Return a row for each question, with its answer, the roles of the columns, and any warnings by kind."""
    rows, chosen, notes = rows_and_faults(files, source), dict(source.columns), {}
    if key := conversation_column(rows, chosen):
        rows, notes["several_turns"] = unfolded(rows, key)
        chosen["question"] = key
    if source.answers:
        # The user's name for the answer is that of a column in the answers file.
        chosen.pop("answer", None)
        own = _columns(rows, chosen, source, conventions)
        rows, notes["unused_answers"] = with_answers(rows, own, source)
        chosen["answer"] = "answer"
        if own.answer:
            log.info(
                "%s: its column %s is not used, since there is an answers file.", source.path, *own.answer
            )
    if need == "unlabelled":
        rows = with_answer_column(rows, chosen, source.path)
    return rows, _columns(rows, chosen, source, conventions), notes


def _columns(
    rows: list[Row], chosen: dict[str, str], source: DataSource, conventions: Conventions
) -> Columns:
    """Return the roles of the columns: as the user chose them, by their names, and then by their contents."""
    rows, roles = [row for row in rows if not row.fault] or rows, dict(chosen)
    columns = find_columns(rows, roles, source.path)
    for check in (vague_question_column, *conventions.column_checks):
        if (more := check(rows, columns, chosen, source.path) | roles) != roles:
            columns = find_columns(rows, roles := more, source.path)
    return columns


def _missing_column(rows: Sequence[Row], columns: Columns, source: DataSource, need: Need) -> str | None:
    """Return the message for the first column that is needed and absent, if there is one."""
    needed = ["question"] if need == "unlabelled" else ["question", "answer"]
    if need == "metadata" and not (columns.question or columns.options):
        needed = [] if columns.answer or columns.group else ["id"]
    for role in needed:
        if not getattr(columns, role) and (
            role not in source.columns or (role == "answer" and need != "metadata")
        ):
            return _no_column(role, rows, source)
    return None


def _no_column(role: str, rows: Sequence[Row], source: DataSource) -> str:
    other = ", or give a file of answers with --answers" if role == "answer" else ""
    if role == "question" and {"instruction", "input", "output"} <= set(column_names(rows)):
        other = ". For Alpaca's layout, use --column question=instruction,input --column answer=output"
    hint = " `evolve predict` needs no answers." if role == "answer" else ""
    # An unlabelled set is given an empty column of answers, which its file does not have.
    unlabelled = role != "answer" and all(is_blank(row.cells.get("answer")) for row in rows)
    names = [name for name in column_names(rows) if not (unlabelled and name == "answer")]
    return (
        f"{source.path}: found no {role} column among {abbreviate(names, 40)}. "
        f"Name it with --column {role}=NAME (`columns` in a study file){other}.{hint}"
    )


def _obstacles(
    rows: Sequence[Row], items: list[Item], columns: Columns, source: DataSource
) -> dict[str, str]:
    obstacles = {
        f"no_{role}": f"{_no_column(role, rows, source)} Without one, the set can only be split."
        for role in ("question", "answer")
        if not getattr(columns, role)
    }
    if not obstacles and not any(item.options for item in items):
        obstacles["open_ended"] = _open_ended(source)
    return obstacles


def _open_ended(source: DataSource) -> str:
    return (
        f"{source.path}: this set is open-ended: it has no options, and no yes/no or true/false answers, "
        "so it cannot be evaluated. If it has options, name their columns with "
        "--column options=NAME,NAME,... If its answers are 1 for yes and 0 for no, use --column options=none."
    )


def image_folders(source: DataSource, data_file: Path) -> list[Path]:
    """Return the folders in which to look for the images that a data file names."""
    if source.images is None:
        data_folder = data_file.parent.absolute()
        return [data_folder, data_folder / "images", data_folder / "imgs"]
    folder = Path(source.images).expanduser().absolute()
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder of images. Check --images (`images` in a study file).")
    return [folder]


def multiple_choice_items(items: list[Item], columns: Columns, source: DataSource, need: Need) -> list[Item]:
    """Return the items that have options, or all of a set that holds only metadata."""
    with_options = [item for item in items if item.options]
    if need == "metadata" and not (with_options and columns.question):
        return items
    if not with_options:
        raise InputError(_open_ended(source))
    return with_options


def grouped_by_image(items: list[Item], columns: Columns) -> list[Item]:
    """Group questions that share their only image, if the data has no group column."""
    if columns.group or columns.groups_stated or any(len(item.images) > 1 for item in items):
        return items
    names = {ref: _image_name(ref) for ref in dict.fromkeys(ref for item in items for ref in item.images)}
    if len(set(names.values())) == sum(len(item.images) for item in items):
        return items
    return [replace(item, group=names[item.images[0]]) if item.images else item for item in items]


def _image_name(ref: ImageRef) -> str:
    if isinstance(ref, FileImage):
        return ref.written
    try:
        return f"image-{sha256(ref.read()).hexdigest()[:16]}"
    except InputError:
        # Like any bad image, it is reported when it is used.
        return ref.name


def without_gold_copies(items: list[Item], columns: Columns, where: str) -> list[Item]:
    """Drop metadata columns that repeat the gold answer, so that they can never reach a prompt."""

    def repeats(key: str, item: Item) -> bool:
        gold = item.options[item.gold] if item.options else item.answer
        return item.metadata.get(key, "").casefold() in (item.answer.casefold(), gold.casefold())

    # With very few rows, or only one distinct answer, a column can match by chance.
    labelled = [item for item in items if item.answer]
    if len(labelled) < 4 or len({item.answer for item in labelled}) < 2:
        return items
    candidates = [key for key in columns.metadata if key not in columns.group]
    copies = [key for key in candidates if all(repeats(key, item) for item in labelled)]
    if not copies:
        return items
    log.info("%s: %s repeats the gold answer, and is kept out of the metadata.", where, abbreviate(copies))
    return [replace(i, metadata={k: v for k, v in i.metadata.items() if k not in copies}) for i in items]
