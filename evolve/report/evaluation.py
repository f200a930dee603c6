"""Collects everything that the page shows about one evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass

from evolve.config.yaml import dump_yaml
from evolve.messages import counted
from evolve.records.evaluation import StoredEvaluation
from evolve.render.plots import Drawing
from evolve.render.tables import Cell, Column, Table
from evolve.render.text import one_line
from evolve.report.breakdowns import evaluation_breakdowns
from evolve.report.calibration import ForecastSeries, calibration_parts
from evolve.report.conclusions import Conclusion, describe_groups
from evolve.report.paper.files import Paper
from evolve.report.paper.methods import evaluation_methods
from evolve.report.paper.tables import accuracy_table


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
    tables = [main, *evaluation_breakdowns(evaluation, by), *calibration]
    return EvalSection(
        evaluation,
        prefix,
        [_conclusion(evaluation)],
        describe_groups("The scored set", evaluation.scores.groups),
        [one_line(warning) for warning in evaluation.record.warnings],
        {table.name: table for table in tables},
        {drawing.name: drawing for drawing in drawings},
        dump_yaml({key: value for key, value in evaluation.record.block.items() if key != "fitted"}),
        Paper(evaluation.name, evaluation_methods(evaluation), [accuracy_table([evaluation])]),
    )


def _conclusion(evaluation: StoredEvaluation) -> Conclusion:
    scores = evaluation.scores
    accuracy, letter = scores.estimate, scores.commonest_gold
    headline = (
        f"{evaluation.rule} scored {accuracy.value:.1%} (95% interval {accuracy.ci[0]:.1%} to "
        f"{accuracy.ci[1]:.1%}) on {counted(scores.items, 'item')}."
    )
    baseline = f"As published, always answering {letter} scores {scores.always(letter).accuracy:.1%}."
    return Conclusion("How accurate is it?", headline, (baseline,))


def evaluation_table(evaluations: Sequence[StoredEvaluation], name: str, title: str) -> Table:
    """Return the table with a row for each evaluation."""
    columns = [*map(Column, ("Evaluation", "Answerer", "Rule", "Positions"))]
    columns += [
        Column("Items", "count"),
        Column("Groups", "count"),
        Column("Accuracy", "percent", "interval"),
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
    return Table(name, title, note, columns, rows, any(e.record.simulated for e in evaluations))
