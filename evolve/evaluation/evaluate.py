"""`evaluate`: one strategy on one set of items."""

import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from evolve.data.source import DataSource
from evolve.evaluation.cases import check_positions, present
from evolve.evaluation.diagnostics import warn_of_answers, warn_of_tie_break
from evolve.evaluation.objective import task_objective, with_options
from evolve.evaluation.output import claim_folder, note_test_use, predicted_rows, settings_of, write_result
from evolve.evaluation.overlap import keeps_searched, without_searched
from evolve.evaluation.refusals import refusal_notes
from evolve.evaluation.task import Condition, Given, load_task, run_task, source_for
from evolve.messages import counted, follow_up_lines, simulated_prefix
from evolve.models.settings import ModelSettings
from evolve.progress import Watcher
from evolve.records.events import Positions
from evolve.records.scores import outcome_scores, predicted_scores
from evolve.rules.base import Block
from evolve.rules.registry import RulePaths
from evolve.stats.calibration import calibration_error
from evolve.stats.constant import best_constant
from evolve.stats.contrast import beats
from evolve.stats.objective import Objective, ObjectiveName

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    """One strategy's scores on a set of items, and what it cost."""

    accuracy: float
    # The 95% interval, over groups.
    ci: tuple[float, float]
    items: int
    unanswered: int
    # The distinct calls it needed, and those of them that were not in the folder's log.
    calls: int
    new_calls: int
    tokens: int
    # The share of prompt tokens that the model had cached, where it says.
    cached_rate: float | None
    # The strategy's content hash.
    strategy: str
    positions: Positions
    simulated: bool
    warnings: tuple[str, ...]
    predictions: Path
    # Those of the calls that asked again for the letter, after a reply that was not clear.
    follow_ups: int = 0
    # The ids of the items that are unanswered because the server refused them.
    refused: tuple[str, ...] = ()
    # The expected calibration error, or None if the model gives no probabilities.
    calibration_error: float | None = None
    # The items that the strategy's search had met, themselves or through an image or a group. Unless they
    # were kept, they are not among the `items`.
    searched: int = 0
    # The objective, its classes and the reason for it, and its value with the 95% interval.
    objective: ObjectiveName = "accuracy"
    classes: tuple[str, ...] = ()
    objective_reason: str = ""
    score: float = 0.0
    score_ci: tuple[float, float] = (0.0, 1.0)
    # What the best constant answer scores, and whether the strategy is shown to beat it.
    constant_score: float = 0.0
    above_constant: bool = False

    def __str__(self) -> str:
        refusals = "".join(f" {note}" for note in refusal_notes(self.refused))
        cached = "" if self.cached_rate is None else f", {self.cached_rate:.0%} of prompt tokens cached"
        objective, (low, high) = Objective(self.objective, reason=self.objective_reason), self.score_ci
        why = (
            ""
            if self.objective == "accuracy"
            else f"{objective.sentence} The accuracy is {self.accuracy:.1%}.\n"
        )
        verdict = "beats" if self.above_constant else "is not shown to beat"
        return (
            f"{simulated_prefix(self.simulated)}{objective.label[0].upper()}{objective.label[1:]} "
            f"{self.score:.1%} (95% interval {low:.1%} to {high:.1%}) on {counted(self.items, 'item')}, "
            f"{self.positions} positions; {self.unanswered} unanswered.{refusals}\n{why}"
            f"It {verdict} the best constant answer, which scores {self.constant_score:.1%}.\n"
            f"{counted(self.calls, 'call')} ({self.new_calls:,} new), {self.tokens:,} tokens{cached}.\n"
            + "".join(f"{line}\n" for line in follow_up_lines(self.follow_ups, self.calls))
            + f"Predictions: {self.predictions}"
        )


def evaluate(
    strategy: str | Path | Block,
    data: DataSource | str | Path,
    out: str | Path,
    model: str | Given | ModelSettings,
    *,
    split: str | Path | None = None,
    part: str | None = None,
    positions: Positions = "published",
    images: Given | None = None,
    models: Mapping[str, str | Given | ModelSettings] | None = None,
    rules: RulePaths = (),
    max_calls: int | None = None,
    max_refused: int = 0,
    progress: Watcher | None = None,
    objective: str | None = None,
    keep_searched: bool = False,
) -> Evaluation:
    """Score a strategy, and write `out/predictions.jsonl`. The same call resumes.

    `model` is a name, or a mapping with the keys of a study file's `answerer`; `images` has those of its
    `images`. With a `split`, only its `part` (by default the test) is scored. `models` maps names to
    the further models that the readings of a pipeline ask. `rules` is a Python file, or several,
    with rules of your own. Up to `max_refused` items that the server refuses count as unanswered.
    `objective` is as in a study file. Left out, it is that of the study, or is chosen from the data.
    Items that the strategy's search has met are left out, unless you give `keep_searched`.
    """
    check_positions(positions)
    folder = Path(out)
    source = source_for(data, folder)
    claim_folder(folder, "eval")
    task = load_task(strategy, source, model, split, part, images, models, rules)
    task, searched = without_searched(strategy, task, keep=keeps_searched(keep_searched, part, source))
    cases, chosen = present(task.items, positions), task_objective(task, objective)
    task = replace(task, needs_probabilities=chosen.name == "auc", objective=objective)
    warnings = [*searched.warnings, *task.warnings]
    warnings += warn_of_tie_break(task.block.rule, task.block, cases)
    if task.study and task.study.positions != positions:
        log.info(
            "The study's own scores are on %s positions. Give --positions to match them.",
            task.study.positions,
        )
    scored = run_task(task, {"all": Condition(cases)}, positions, folder, max_calls, progress, max_refused)
    outcomes = scored.outcomes["all"]
    rows = predicted_rows(task.items, outcomes, scored.simulated, searched.items)
    rows = with_options(rows, task.items, chosen)
    note_test_use(task, "evolve eval", scored, "all", positions)
    scores = outcome_scores(outcomes, {item.id: item for item in task.items}, chosen)
    constant = best_constant(scores, balanced=positions == "balanced").scores(scores)
    refused = tuple(outcome.id for outcome in outcomes if outcome.refused)
    result = Evaluation(
        accuracy=scores.accuracy,
        ci=scores.as_accuracy.estimate.ci,
        items=scores.items,
        unanswered=scores.unanswered,
        calls=scored.usage.calls,
        follow_ups=scored.usage.follow_ups,
        new_calls=scored.new_calls,
        tokens=scored.usage.tokens,
        cached_rate=scored.usage.cached_rate,
        strategy=scored.block.hash(),
        positions=positions,
        simulated=scored.simulated,
        warnings=(*warnings, *refusal_notes(refused), *warn_of_answers(task.block.rule, outcomes)),
        predictions=folder / "predictions.jsonl",
        refused=refused,
        calibration_error=calibration_error(predicted_scores(rows)),
        searched=len(searched.items),
        objective=chosen.name,
        classes=chosen.classes,
        objective_reason=chosen.reason,
        score=scores.value,
        score_ci=scores.estimate.ci,
        constant_score=constant.value,
        above_constant=beats(scores, constant),
    )
    record = asdict(result) | {"searched_left_out": searched.left_out} | settings_of(task, scored)
    write_result(folder, "eval", source, task, rows, record)
    return result
