"""What `eval`, `audit` and `predict` write: rows of predictions, settings, and uses of a test part."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from evolve import __version__
from evolve.data.items import Item
from evolve.data.source import DataSource
from evolve.errors import InputError
from evolve.evaluation.example_images import without_pixels
from evolve.evaluation.examples import shows_examples
from evolve.evaluation.outcomes import Outcomes, predicted_row
from evolve.evaluation.overlap import records_of
from evolve.evaluation.task import EvalResult, EvalTask
from evolve.records.data_digest import data_digest
from evolve.records.events import Positions
from evolve.records.folder import TestUse, now, write_record
from evolve.records.outputs import Outputs, is_record, json_lines
from evolve.records.overlap import Overlap, content_of
from evolve.records.scores import PredictedRow, outcome_scores

log = logging.getLogger(__name__)


def predicted_rows(
    items: Sequence[Item], outcomes: Outcomes, simulated: bool, searched: Mapping[str, Overlap]
) -> list[PredictedRow]:
    """Return the lines of a predictions file."""
    by_id = {item.id: item for item in items}
    return [
        replace(predicted_row(by_id[o.id], o), searched=searched.get(o.id), simulated=simulated or None)
        for o in outcomes
    ]


def claim_folder(folder: Path, kind: str) -> Outputs:
    """Return the outputs of `eval` or `predict`, or raise an InputError if they would replace other files."""
    other = "eval" if kind == "predict" else "predict"
    if is_record(folder / f"{other}.json"):
        raise InputError(
            f"{folder} holds the results of `evolve {other}`, which are kept. Give another --out."
        )
    outputs = Outputs(folder, kind, f"{kind}.json")
    outputs.require_free(["predictions.jsonl", f"{kind}.json", f"{other}.json"])
    return outputs


def write_result(
    folder: Path,
    kind: str,
    source: DataSource,
    task: EvalTask,
    rows: Sequence[PredictedRow],
    record: Mapping[str, Any],
) -> None:
    """Write `predictions.jsonl`, and the record of the command `kind`, which is eval or predict."""
    lines = json_lines(row.stored() for row in rows)
    claim_folder(folder, kind).write({"predictions.jsonl": lines}, outdated=f"{kind}.json")
    where = source.resolved(Path()).relative_to(folder.resolve())
    data = {"data": where.model_dump(mode="json"), "data_digest": data_digest(task.items, task.digests)}
    files = {"predictions": "predictions.jsonl", **data, "left_out": task.left_out}
    joined = {"joined": task.joined} if shows_examples(task.block) else {}
    write_record(folder / f"{kind}.json", kind, {**record, **files, **joined})


def note_test_use(
    task: EvalTask, command: str, result: EvalResult, condition: str, positions: Positions
) -> None:
    """Record in each source study that this command scored items of its test part."""
    labelled, when = {item.id: item for item in records_of(task) if item.answer}, now()
    for study in task.sources:
        test = [item for item in study.items().values() if item.part == "test"]
        contents, ids = set(map(content_of, test)), {item.id for item in test}
        # Other data may number its items in the same way, so an id counts only under the study's own split.
        own_split = study.path == task.split_folder
        used = {
            id_
            for id_, item in labelled.items()
            if content_of(item) in contents or (own_split and id_ in ids)
        }
        if seen := [outcome for outcome in result.outcomes[condition] if outcome.id in used]:
            model, strategy = task.model.model, result.block.hash()
            accuracy = outcome_scores(seen, labelled).accuracy
            use = TestUse(when, command, model, strategy, positions, len(seen), accuracy, result.simulated)
            try:
                study.note_test_use(use)
            except OSError as error:
                log.warning(
                    "This use of the test part could not be recorded in %s: %s.", study.path, error.strerror
                )


def settings_of(task: EvalTask, result: EvalResult) -> dict[str, Any]:
    """Return the strategy, model, image settings and versions to store with a result."""
    file, (block, embedded) = task.rule_file, without_pixels(result.block)
    return {
        "block": block.plain(),
        **({"embedded": embedded} if embedded else {}),
        **({"rule_file": {"file": file.path.name, "sha256": file.digest}} if file else {}),
        "model": task.model.identity(),
        **({"models": {name: m.identity() for name, m in task.models.items()}} if task.models else {}),
        "images": task.prep.model_dump(mode="json"),
        "versions": {"vqa-evolve": __version__} | result.versions,
    }
