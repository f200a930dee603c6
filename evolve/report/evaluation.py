"""Collects everything that the page shows about one evaluation."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evolve.config.yaml import dump_yaml
from evolve.messages import counted
from evolve.records.evaluation import StoredEvaluation
from evolve.render.plots import Drawing
from evolve.render.tables import Cell, Column, Table
from evolve.render.text import one_line
from evolve.report.calibration import ForecastSeries, calibration_parts
from evolve.report.conclusions import Conclusion, describe_groups
from evolve.report.contrasts import SeedScores, accuracy_estimate
from evolve.stats.estimate import Estimate

# An evaluation stores no metadata, so these are all that its accuracy can be broken down by.
EVAL_COLUMNS = ("answer", "group")


class EvalResults:
    """One evaluation under its name on the page. Scores and groups are in the order of its rows."""

    def __init__(self, stored: StoredEvaluation, name: str) -> None:
        self.path, self.record, self.rows, self.name = stored.path, stored.record, stored.rows, name
        self.groups = [row.group for row in self.rows]
        self.scores: SeedScores = np.array([[row.correct for row in self.rows]], dtype=float)
        self.rule, self.model = str(self.record.block.get("rule")), str(self.record.model.get("model"))
        self.unanswered = sum(row.prediction is None for row in self.rows)

    @cached_property
    def accuracy(self) -> Estimate:
        return accuracy_estimate(self.scores, self.groups)


@dataclass(frozen=True)
class EvalSection:
    """The content of one evaluation's part of the page. Every table and drawing in it is shown."""

    evaluation: EvalResults
    # The path of its files within the report's folder: "" or "evaluations/NAME/".
    prefix: str
    conclusions: list[Conclusion]
    power: str
    warnings: list[str]
    tables: dict[str, Table]
    drawings: dict[str, Drawing]
    # The strategy's YAML, without a pipeline's fitted state, which may hold images.
    block: str


def build_eval_section(evaluation: EvalResults, prefix: str, by: Sequence[str]) -> EvalSection:
    columns = [column for column in EVAL_COLUMNS if column in {name.strip().lower() for name in by}]
    tables = [evaluation_table([evaluation], "main", "Main results")]
    tables += [_breakdown(evaluation, column) for column in columns or ["answer"]]
    forecasts = [
        (r.probabilities[r.prediction], r.correct) if r.probabilities and r.prediction else None
        for r in evaluation.rows
    ]
    series = [ForecastSeries(evaluation.rule, [forecasts], evaluation.groups)]
    more, drawings = calibration_parts(series, "", evaluation.record.simulated)
    tables += more
    return EvalSection(
        evaluation,
        prefix,
        [_conclusion(evaluation)],
        describe_groups("The scored set", evaluation.groups),
        [one_line(warning) for warning in evaluation.record.warnings],
        {table.name: table for table in tables},
        {drawing.name: drawing for drawing in drawings},
        dump_yaml({key: value for key, value in evaluation.record.block.items() if key != "fitted"}),
    )


def _conclusion(evaluation: EvalResults) -> Conclusion:
    accuracy, golds = evaluation.accuracy, [row.gold for row in evaluation.rows]
    headline = (
        f"{evaluation.rule} scored {accuracy.value:.1%} (95% interval {accuracy.ci[0]:.1%} to "
        f"{accuracy.ci[1]:.1%}) on {counted(len(golds), 'item')}."
    )
    letter = max(sorted(set(golds)), key=golds.count)
    baseline = f"As published, always answering {letter} scores {golds.count(letter) / len(golds):.1%}."
    return Conclusion("How accurate is it?", headline, (baseline,))


def evaluation_table(evaluations: Sequence[EvalResults], name: str, title: str) -> Table:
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
            *(e.name, e.model, e.rule, e.record.positions, len(e.rows), len(set(e.groups)), e.accuracy),
            *(e.unanswered, e.record.calls, e.record.tokens),
        ]
        for e in evaluations
    ]
    note = (
        "The 95% interval is over groups. An item with no readable answer is unanswered, and counts as wrong."
    )
    return Table(name, title, note, columns, rows, any(e.record.simulated for e in evaluations))


def _breakdown(evaluation: EvalResults, column: str) -> Table:
    strata = defaultdict(list)
    for index, row in enumerate(evaluation.rows):
        strata[row.gold if column == "answer" else row.group].append(index)
    rows: list[list[Cell]] = []
    for value, members in sorted(strata.items()):
        groups = [evaluation.groups[index] for index in members]
        accuracy = accuracy_estimate(evaluation.scores[:, members], groups)
        rows.append([value, len(members), len(set(groups)), accuracy])
    columns = [Column(column), Column("Items", "count"), Column("Groups", "count")]
    columns.append(Column("Accuracy", "percent", "interval"))
    note = "The 95% intervals are uncorrected, so only exploratory."
    return Table(f"by-{column}", f"Accuracy by {column}", note, columns, rows, evaluation.record.simulated)
