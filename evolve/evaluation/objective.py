"""The objective of an `eval`, `audit` or `predict`, and what their rows need for it."""

from collections.abc import Sequence
from dataclasses import replace

from evolve.data.items import Item
from evolve.evaluation.task import EvalTask
from evolve.records.folder import ItemRecord
from evolve.records.objective import carried_over, choose_objective, lacks_classes
from evolve.records.scores import PredictedRow
from evolve.stats.objective import ACCURACY, Objective

_SUBJECT = "the scored items"


def task_objective(task: EvalTask, name: str | None = None) -> Objective:
    """Return the objective of this name, or else that of the split's or the strategy's study, or the default.

    Without a pool, the choice is made on the scored items.
    """
    items = [item for item in task.items if item.answer]
    if name:
        return choose_objective(items, name, _SUBJECT)
    if task.study:
        if (chosen := task.study.objective) == ACCURACY:
            return carried_over(chosen, items, _SUBJECT)
    elif selected_by := task.block.selected_with.objective or next(
        (folder.record().objective for folder in task.sources), None
    ):
        return carried_over(selected_by, items, _SUBJECT)
    else:
        chosen = choose_objective(task.pool) if task.pool else choose_objective(items, None, _SUBJECT)
    return choose_objective(items, None, _SUBJECT) if lacks_classes(chosen, items) else chosen


def with_options(
    rows: Sequence[PredictedRow], items: Sequence[Item | ItemRecord], objective: Objective
) -> list[PredictedRow]:
    """Return the rows with the texts of their options, if there are classes."""
    texts = {item.id: dict(zip(item.letters, item.options, strict=True)) for item in items}
    return [replace(row, options=texts[row.id]) if objective.classes else row for row in rows]
