"""Collects everything that the page shows about one evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass

from evolve.config.yaml import dump_yaml
from evolve.messages import counted
from evolve.records.evaluation import StoredEvaluation
from evolve.render.plots import Drawing
from evolve.render.tables import Cell, Column, Table
from evolve.render.text import capitalised, one_line
from evolve.report.breakdowns import evaluation_breakdowns
from evolve.report.calibration import ForecastSeries, calibration_parts
from evolve.report.classes import ClassResults, class_parts
from evolve.report.conclusions import NOT_ABOVE, Conclusion
from evolve.report.objective import describe_power
from evolve.report.paper.files import Paper
from evolve.report.paper.methods import evaluation_methods
from evolve.report.paper.tables import accuracy_table, mixed_evaluations
from evolve.stats.constant import best_constant
from evolve.stats.contrast import beats
from evolve.stats.objective import measure_of


@dataclass(frozen=True)
class EvalSection:
    """The content of one evaluation's part of the page. Every table and drawing in it is shown."""

    evaluation: StoredEvaluation
    # The path of its files within the report's folder: "" or "evaluations/NAME/".
    prefix: str
    conclusions: list[Conclusion]
    power: str
    warnings: list[str]
    tables: dict[str, Table]
    drawings: dict[str, Drawing]
    # The strategy's YAML, without a pipeline's fitted state, which may hold images.
    block: str
    paper: Paper


def build_eval_section(evaluation: StoredEvaluation, prefix: str, by: Sequence[str]) -> EvalSection:
    series = [ForecastSeries(evaluation.rule, evaluation.scores)]
    calibration, drawings = calibration_parts(series, "", evaluation.record.simulated)
    main = evaluation_table([evaluation], "main", "Main results")
    by_class = ClassResults(
        {"Strategy": evaluation.scores}, "On the scored items.", evaluation.record.simulated
    )
    class_tables, matrices = class_parts(by_class) if evaluation.scores.answers else ([], [])
    tables, drawings = (
        [main, *class_tables, *evaluation_breakdowns(evaluation, by), *calibration],
        matrices + drawings,
    )
    return EvalSection(
        evaluation,
        prefix,
        [_conclusion(evaluation)],
        f"{evaluation.scores.objective.sentence} {describe_power('The scored set', evaluation.scores)}",
        [one_line(warning) for warning in evaluation.record.warnings],
        {table.name: table for table in tables},
        {drawing.name: drawing for drawing in drawings},
        dump_yaml({key: value for key, value in evaluation.record.block.items() if key != "fitted"}),
        Paper(evaluation.name, evaluation_methods(evaluation), [accuracy_table([evaluation])]),
    )


def _conclusion(evaluation: StoredEvaluation) -> Conclusion:
    scores = evaluation.scores
    score, constant = scores.estimate, best_constant(scores)
    unit = f" in {scores.objective.label}" if scores.by_class else ""
    headline = (
        f"{evaluation.rule} scored {score.value:.1%}{unit} (95% interval {score.ci[0]:.1%} to "
        f"{score.ci[1]:.1%}) on {counted(scores.items, 'item')}."
    )
    on_own = best_constant(scores, balanced=evaluation.record.positions == "balanced").scores(scores)
    if not beats(scores, on_own):
        headline += f" It is {NOT_ABOVE}."
    baseline = f"As published, {constant.label} scores {constant.scores(scores).value:.1%}."
    return Conclusion("How accurate is it?", headline, (one_line(baseline),))


def evaluation_table(evaluations: Sequence[StoredEvaluation], name: str, title: str) -> Table:
    """Return the table with a row for each evaluation."""
    columns = [*map(Column, ("Evaluation", "Answerer", "Rule", "Positions"))]
    columns += [
        Column("Items", "count"),
        Column("Groups", "count"),
        Column(capitalised(measure_of(e.scores.objective for e in evaluations)), "percent", "interval"),
    ]
    columns += [Column(title, "count") for title in ("Unanswered", "Calls", "Tokens")]
    rows: list[list[Cell]] = [
        [
            *(e.name, e.model, e.rule, e.record.positions, e.scores.items, len(set(e.scores.groups))),
            *(e.scores.estimate, e.scores.unanswered, e.record.calls, e.record.tokens),
        ]
        for e in evaluations
    ]
    note = (
        "The 95% interval is over groups. An item with no readable answer is unanswered, and counts as wrong."
    )
    note += mixed_evaluations(evaluations)
    return Table(name, title, note, columns, rows, any(e.record.simulated for e in evaluations))
