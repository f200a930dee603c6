"""The folder that `eval` or `predict` writes: its record and its predictions."""

from codecs import BOM_UTF8
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from math import isclose
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from evolve.data.source import DataSource
from evolve.errors import InputError
from evolve.records.events import Positions
from evolve.records.folder import Folder, read_record
from evolve.records.plan import is_grid
from evolve.records.scores import PredictedRow, predicted_scores
from evolve.stats.objective import Objective, ObjectiveName
from evolve.stats.scores import ScoreTable


@dataclass(frozen=True)
class EvalRecord:
    """How an evaluation was made and what it found, as stored in `eval.json` or `predict.json`."""

    positions: Positions
    model: dict[str, Any]
    images: dict[str, Any]
    # The strategy's content hash, and its keys.
    strategy: str = ""
    block: dict[str, Any] = field(default_factory=dict)
    models: dict[str, dict[str, Any]] = field(default_factory=dict)
    accuracy: float | None = None
    items: int | None = None
    calls: int | None = None
    tokens: int | None = None
    simulated: bool = False
    warnings: tuple[str, ...] = ()
    versions: dict[str, str] = field(default_factory=dict)
    # Version 0.1.0 did not write these. A relative path in `data` is relative to the folder.
    data_digest: str = ""
    data: DataSource | None = None
    # The name and the digest of the Python file that holds the rule, if one does.
    rule_file: dict[str, str] | None = None
    # The number of the data's rows that gave no item, by the kind of their warning.
    left_out: dict[str, int] = field(default_factory=dict)
    # If the strategy shows examples: the groups that were joined, so that none is a copy of its item.
    joined: dict[str, str] = field(default_factory=dict)
    # The cache's key for each image that the strategy's file embedded, by its digest.
    embedded: dict[str, str] = field(default_factory=dict)
    # Only `predict` writes these. Its accuracy is that on the items with gold, without the threshold.
    with_gold: int | None = None
    threshold: float | None = None
    # The objective, if it was recorded, with its classes and the reason for it.
    objective: ObjectiveName | None = None
    classes: tuple[str, ...] = ()
    objective_reason: str = ""
    # Whether some of the data's items are not scored, because the strategy's search had met them.
    searched_left_out: bool = False

    def scored(self, rows: Iterable[PredictedRow]) -> list[PredictedRow]:
        """Return the rows that its figures are about."""
        return [row for row in rows if row.gold and not (self.searched_left_out and row.searched)]


@dataclass(frozen=True)
class StoredEvaluation:
    """A finished evaluation. Its scores are those of the items with gold answers, sorted by id."""

    # The folder's name, unless a page needs another to tell it apart.
    name: str
    record: EvalRecord
    scores: ScoreTable
    # The ids of those items that the strategy's search had met.
    searched: frozenset[str]

    @property
    def rule(self) -> str:
        return str(self.record.block.get("rule"))

    @property
    def model(self) -> str:
        return str(self.record.model.get("model"))


def is_evaluation(path: str | Path) -> bool:
    """Whether `eval` or `predict` has finished in a folder."""
    return _record_file(Path(path)).is_file()


def holds_plan(path: Path) -> bool:
    """Whether `run` has begun a study or a grid in a folder."""
    return is_grid(path) or Folder(path).record_file.is_file()


def holds_predictions(path: Path) -> bool:
    """Whether `eval` or `predict` has finished in a folder that holds no study."""
    return is_evaluation(path) and not holds_plan(path)


def require_results(path: Path) -> None:
    """Raise InputError unless a folder holds a study, a grid, or a finished `eval` or `predict`."""
    if not (holds_plan(path) or is_evaluation(path)):
        Folder(path).explain_lost_record()
        stopped = (path / "calls.jsonl").is_file() and not (path / "audit.json").is_file()
        raise InputError(
            f"{path} holds no study and no finished evaluation. Give the folder that was `--out` of "
            "`evolve run`, `evolve eval` or `evolve predict`."
            + " If a command was stopped there, or its eval.json or predict.json is lost, repeat it first."
            * stopped
        )


def read_eval_record(folder: Path) -> EvalRecord:
    file = _record_file(folder)
    return read_record(file, file.stem, EvalRecord)


def read_predicted(folder: Path) -> tuple[EvalRecord, list[PredictedRow]]:
    """Return a folder's record and its rows as written, and raise an InputError unless the two agree."""
    record, file = read_eval_record(folder), folder / "predictions.jsonl"
    command = _record_file(folder).stem
    rerun = f"Repeat the `evolve {command}` command, which takes its replies from the folder's log."
    moved = f"{rerun} If you have edited the file, move it away first."
    if not file.is_file():
        raise InputError(f"{file} is missing. {rerun}")
    shape, rows = TypeAdapter(PredictedRow), []
    for number, line in enumerate(file.read_bytes().removeprefix(BOM_UTF8).splitlines(), start=1):
        try:
            rows += [shape.validate_json(line)] if line.strip() else []
        except ValidationError:
            raise InputError(f"{file}, line {number} is not a row that `{command}` wrote. {moved}") from None
    scores = predicted_scores(record.scored(rows))
    whole = (
        all(row.options or not record.classes for row in rows)
        and rows
        and len(rows) == len({row.id for row in rows}) == record.items
    )
    if (
        not whole
        or scores.items != (len(rows) if record.with_gold is None else record.with_gold)
        or not isclose(scores.accuracy if scores.items else 0, record.accuracy or 0)
    ):
        raise InputError(
            f"{file} does not have the items and the accuracy that {command}.json records, so it was changed "
            f"or comes from another command. {moved}"
        )
    return record, rows


def open_evaluation(path: str | Path) -> StoredEvaluation:
    """Read the items of a folder that have gold answers. A prediction that was withheld counts as given."""
    folder = Path(path)
    record, rows = read_predicted(folder)
    if record.searched_left_out and not record.with_gold and record.accuracy is None:
        raise InputError(
            f"{folder} has no gold answer for an item that the strategy's search had not met, so there is no "
            "accuracy to report. Add such items, or repeat the `evolve predict` command with --keep-searched."
        )
    if not (scored := sorted(record.scored(rows), key=lambda row: row.id)):
        raise InputError(
            f"{folder} holds predictions for items without gold answers, so there is no accuracy to report. "
            "Add the answers to the data, and repeat the `evolve predict` command. It needs no new calls."
        )
    notes = []
    if len(scored) < len(rows):
        which = "have a gold answer" + " and that the search had not met" * record.searched_left_out
        notes.append(f"The figures cover the {len(scored):,} of {len(rows):,} items that {which}.")
    if record.threshold:
        notes.append(f"The accuracy is that without the threshold of {record.threshold:g}.")
    record = replace(record, warnings=(*record.warnings, *notes))
    searched = frozenset(row.id for row in scored if row.searched)
    objective = Objective(record.objective or "accuracy", record.classes, record.objective_reason)
    return StoredEvaluation(folder.resolve().name, record, predicted_scores(scored, objective), searched)


def _record_file(folder: Path) -> Path:
    return folder / ("predict.json" if (folder / "predict.json").is_file() else "eval.json")
