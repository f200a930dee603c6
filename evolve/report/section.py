"""Collects everything that the page shows about one study."""

from collections.abc import Sequence
from dataclasses import dataclass

from evolve.render.plots import Drawing
from evolve.render.tables import Table
from evolve.report import budgets, details, frontier, sight, traces
from evolve.report.breakdowns import study_breakdowns
from evolve.report.calibration import study_calibration
from evolve.report.cases import Cases, study_cases
from evolve.report.classes import study_classes
from evolve.report.combined.overview import PageTests
from evolve.report.conclusions import Conclusion, conclude
from evolve.report.curve import curve_table
from evolve.report.diagnostics import study_warnings
from evolve.report.exports import strategy_files
from evolve.report.objective import constant_table, describe_objective, describe_power
from evolve.report.opening import Opening, study_opening
from evolve.report.paper.files import Paper
from evolve.report.paper.methods import study_methods
from evolve.report.paper.tables import class_tables, comparison_table, study_tables
from evolve.report.pipelines import reading_table
from evolve.report.positions import position_gain_table
from evolve.report.primary import Primary
from evolve.report.results import Results
from evolve.report.standing import standing_of
from evolve.report.table import main_table
from evolve.report.thumbnails import PageImages
from evolve.report.winner import Winner, describe_winner


@dataclass(frozen=True)
class Section:
    """The content of one study's part of the page."""

    study: Results
    # The path of its files within the report's folder: "" or "studies/NAME/".
    prefix: str
    opening: Opening | None
    conclusions: list[Conclusion]
    objective: str
    power: str
    warnings: list[str]
    tables: dict[str, Table]
    drawings: dict[str, Drawing]
    winner: Winner | None
    cases: Cases | None
    # The exported strategies' YAML, by path within `prefix`.
    strategy_files: dict[str, str]
    primary: Primary | None
    paper: Paper


def build_section(
    study: Results, tested: PageTests, prefix: str, images: PageImages, by: Sequence[str]
) -> Section:
    """Return one study's section. `tested` holds the comparisons of every study on the page."""
    contrasts = [c for c in tested.contrasts if c.question != "study" and c.a.study is study]
    winner = describe_winner(study, study.winner) if study.winner else None
    tables, drawings = _tables_and_figures(study, by) if study.all else ([], [])
    if contrasts:
        tables.append(details.contrast_table(contrasts, tested.count, study.record.simulated))
    if any(len(run.candidates) > 1 for run in study.study.runs):
        drawings.append(traces.search_traces(study))
    tables += filter(None, [sight.sight_table(study), sight.shortcut_table(study, contrasts)])
    if points := frontier.cost_points(study):
        tables.append(frontier.frontier_table(study, points))
        drawings.append(frontier.frontier_figure(study, points))
    if winner and winner.pipeline:
        tables.append(reading_table(study, winner.result))
    if winner and not winner.result.kept_start:
        tables.append(winner.lineage)
    tables.append(details.scorings_table(study))
    primary, standing = tested.primaries.get(study), standing_of(study, contrasts)
    conclusions = [*([primary.conclusion(contrasts)] if primary else []), *conclude(study, contrasts)]
    opening = study_opening(standing, conclusions, primary, f"{prefix}winner.yaml") if standing else None
    drawings += opening.drawings if opening else []
    narrow = [*study_tables([study]), comparison_table(contrasts, study.record.simulated)]
    narrow += class_tables(tables)
    return Section(
        study,
        prefix,
        opening,
        conclusions,
        describe_objective(study),
        describe_power(study.test_part, study.gold("test")),
        study_warnings(study),
        {table.name: table for table in tables},
        {drawing.name: drawing for drawing in drawings},
        winner,
        study_cases(study, winner.result, images, by) if winner else None,
        strategy_files(study, points, images.to_embed(study.study)),
        primary,
        Paper(study.name, study_methods(study, primary, tested.count), narrow),
    )


def _tables_and_figures(study: Results, by: Sequence[str]) -> tuple[list[Table], list[Drawing]]:
    tables = [
        main_table(study),
        budgets.budget_table(study),
        budgets.cost_table(study),
        budgets.scoring_cost_table(study),
        budgets.gap_table(study),
        budgets.gain_table(study),
        details.position_table(study),
        *study_breakdowns(study, by),
        details.run_table(study),
    ]
    tables += filter(None, [position_gain_table([study]), constant_table([study]), curve_table(study)])
    calibration, curves = study_calibration({study.name: study})
    by_class, matrices = study_classes(study)
    return tables + calibration + by_class, curves + matrices
