"""`predict`: one strategy's answers and probabilities, for items that need have no gold answer."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from evolve.data.source import DataSource
from evolve.errors import InputError
from evolve.evaluation.cases import present
from evolve.evaluation.diagnostics import warn, warn_of_answers, warn_of_tie_break
from evolve.evaluation.objective import task_objective, with_options
from evolve.evaluation.output import claim_folder, note_test_use, predicted_rows, settings_of, write_result
from evolve.evaluation.overlap import keeps_searched, studies_behind, without_searched
from evolve.evaluation.task import Condition, EvalTask, Given, load_task, run_task, source_for
from evolve.messages import abbreviate, counted, follow_up_lines, simulated_prefix
from evolve.models.settings import ModelSettings
from evolve.progress import Watcher
from evolve.records.scores import PredictedRow, predicted_scores
from evolve.records.setup import settings_differences
from evolve.rules.base import Block
from evolve.rules.registry import RulePaths
from evolve.stats.calibration import calibration_error
from evolve.stats.objective import Objective, ObjectiveName


@dataclass(frozen=True)
class Labelled:
    """The result of `predict`: how many items got an answer, and what that cost."""

    items: int
    # The items for which no answer could be read, and those whose answer the threshold withheld.
    unanswered: int
    abstained: int
    threshold: float | None
    # The distinct calls it needed, and those of them that were not in the folder's log.
    calls: int
    new_calls: int
    follow_ups: int
    tokens: int
    # The items that have a gold answer, without any searched ones that are left out. The next three figures
    # are about these, and None without any.
    with_gold: int
    # Without the threshold, as `evaluate` gives it, and on the items that are answered with it.
    accuracy: float | None
    answered_accuracy: float | None
    calibration_error: float | None
    # The items that the strategy's search had met, themselves or through an image or a group.
    searched: int
    # The ids of the items that are unanswered because the server refused them.
    refused: tuple[str, ...]
    # The strategy's content hash.
    strategy: str
    simulated: bool
    warnings: tuple[str, ...]
    predictions: Path
    # The objective, its classes and the reason for it, and its value without the threshold.
    objective: ObjectiveName = "accuracy"
    classes: tuple[str, ...] = ()
    objective_reason: str = ""
    score: float | None = None

    def __str__(self) -> str:
        answered = self.items - self.unanswered - self.abstained
        withheld = (
            "" if self.threshold is None else f", {self.abstained:,} abstained below {self.threshold:g}"
        )
        lines = [
            f"{simulated_prefix(self.simulated)}Answered {answered:,} of {counted(self.items, 'item')}; "
            f"{self.unanswered:,} unanswered{withheld}."
        ]
        if self.accuracy is not None:
            figures = f"With gold answers: {self.with_gold:,}. Accuracy {self.accuracy:.1%}"
            if self.threshold is not None and self.answered_accuracy is not None:
                figures += f" without the threshold, and {self.answered_accuracy:.1%} on those answered"
            if self.objective != "accuracy":
                figures += f"; {Objective(self.objective).label} {self.score:.1%}"
            if self.calibration_error is not None:
                figures += f"; calibration error {100 * self.calibration_error:.1f} points"
            lines.append(f"{figures}.")
        lines.append(f"{counted(self.calls, 'call')} ({self.new_calls:,} new), {self.tokens:,} tokens.")
        lines += follow_up_lines(self.follow_ups, self.calls)
        return "\n".join([*lines, f"Predictions: {self.predictions}"])


def predict(
    strategy: str | Path | Block,
    data: DataSource | str | Path,
    out: str | Path,
    model: str | Given | ModelSettings,
    *,
    threshold: float | None = None,
    split: str | Path | None = None,
    part: str | None = None,
    images: Given | None = None,
    models: Mapping[str, str | Given | ModelSettings] | None = None,
    rules: RulePaths = (),
    max_calls: int | None = None,
    max_refused: int = 0,
    progress: Watcher | None = None,
    keep_searched: bool = False,
) -> Labelled:
    """Answer items that need no gold answer, and write `out/predictions.jsonl`. The same call resumes.

    A prediction whose probability is below `threshold` is withheld. Another threshold in the same folder
    needs no new calls. The other arguments are those of `evaluate`, and options are shown as published.
    """
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"The threshold is {threshold}. Give a probability from 0 to 1, such as 0.8.")
    folder = Path(out)
    source = source_for(data, folder)
    claim_folder(folder, "predict")
    task = load_task(strategy, source, model, split, part, images, models, rules, "unlabelled")
    task, searched = without_searched(strategy, task, keep=keeps_searched(keep_searched, part, source))
    cases = present(task.items, "published")
    warnings = [*searched.warnings, *task.warnings, *_warn_of_settings(strategy, task)]
    if all_gold := all(item.answer for item in task.items):
        warnings += warn_of_tie_break(task.block.rule, task.block, cases)
    scored = run_task(task, {"all": Condition(cases)}, "published", folder, max_calls, progress, max_refused)
    outcomes = scored.outcomes["all"]
    note_test_use(task, "evolve predict", scored, "all", "published")
    warnings += warn_of_answers(task.block.rule, outcomes, labelled=all_gold)
    if refused := tuple(outcome.id for outcome in outcomes if outcome.refused):
        warnings += warn(f"The server refused {abbreviate(map(repr, refused))}. These are unanswered.")
    rows = predicted_rows(task.items, outcomes, scored.simulated, searched.items)
    objective = task_objective(task)
    if objective.name == "auc" and not any(row.probabilities for row in rows):
        objective = task_objective(task, "balanced_accuracy")
    rows = with_options(rows, task.items, objective)
    if threshold is not None:
        warnings += _check_probabilities(rows)
        rows = [_at_threshold(row, threshold) for row in rows]
    fair = [row for row in rows if not (searched.left_out and row.searched)]
    scores = predicted_scores(fair, objective)
    answered = predicted_scores(row for row in fair if row.prediction)
    result = Labelled(
        items=len(rows),
        unanswered=sum(row.answer is None for row in rows),
        abstained=sum(row.withheld is not None for row in rows),
        threshold=threshold,
        calls=scored.usage.calls,
        new_calls=scored.new_calls,
        follow_ups=scored.usage.follow_ups,
        tokens=scored.usage.tokens,
        with_gold=scores.items,
        accuracy=scores.accuracy if scores.items else None,
        answered_accuracy=answered.accuracy if answered.items else None,
        calibration_error=calibration_error(scores),
        searched=len(searched.items),
        refused=refused,
        strategy=scored.block.hash(),
        simulated=scored.simulated,
        warnings=tuple(warnings),
        predictions=folder / "predictions.jsonl",
        objective=objective.name,
        classes=objective.classes,
        objective_reason=objective.reason,
        score=scores.value if scores.items else None,
    )
    record = asdict(result) | {"positions": "published", "searched_left_out": searched.left_out}
    write_result(folder, "predict", source, task, rows, record | settings_of(task, scored))
    return result


def _warn_of_settings(strategy: str | Path | Block, task: EvalTask) -> list[str]:
    """Log and return a warning for each setting that differs from those of the strategy's study."""
    model, images = task.model.identity(), task.prep.model_dump(mode="json")
    each = [settings_differences(study.record(), model, images) for study in studies_behind(strategy, task)]
    return warn(
        *(
            f"The strategy was selected with other settings for {difference}. The study's accuracy may not "
            "hold here. The comment at the top of the strategy's file has its settings."
            for difference in min(each, key=len, default=[])
        )
    )


def _check_probabilities(rows: Sequence[PredictedRow]) -> list[str]:
    """Return a warning if some predictions have no probability, and raise an InputError if none has one."""
    answered = [row for row in rows if row.prediction]
    if not (lacking := [row.id for row in answered if not row.probabilities]):
        return []
    if len(lacking) == len(answered):
        raise InputError(
            "--threshold needs probabilities, and this model and strategy gave none. The replies are logged: "
            "repeat the command without --threshold to get the predictions."
        )
    return warn(
        f"{len(lacking):,} predictions have no probability, so the threshold withholds them: "
        f"{abbreviate(map(repr, lacking))}."
    )


def _at_threshold(row: PredictedRow, threshold: float) -> PredictedRow:
    if row.prediction is None or (row.confidence is not None and row.confidence >= threshold):
        return replace(row, abstained=False)
    correct = False if row.gold else None
    return replace(row, prediction=None, correct=correct, abstained=True, withheld=row.prediction)
