"""The main table as plain text, with only the columns that fit a terminal."""

from collections.abc import Sequence
from dataclasses import replace

from evolve.messages import counted
from evolve.records.plan import SINGLE, StoredPlan
from evolve.render.tables import Table, as_text
from evolve.render.text import one_line
from evolve.report.grid.results import GridResults, cell_results
from evolve.report.grid.tables import CELL_COLUMNS, grid_table
from evolve.report.objective import describe_objective
from evolve.report.results import Results
from evolve.report.table import main_table


def summary_text(plan: StoredPlan) -> str:
    reason = "at least one model is a simulator"
    if plan.is_grid:
        grid = GridResults(plan)
        table = grid_table(grid)
        constant = [c.title for i, c in enumerate(CELL_COLUMNS) if len({row[i] for row in table.rows}) < 2]
        omitted = [*constant, "Holdout", "Search calls"]
        runs = sum(len(study.missing) for study in grid.cells.values())
        missing = counted(runs, "run") if runs else ""
    else:
        study = Results(plan.studies[SINGLE])
        table = main_table(study)
        omitted = ["Invalid", "Test seconds", "Cached"]
        omitted += ["Test calls", "Search calls"] if study.has_pipeline else ["Test tokens"]
        missing = "; ".join(study.missing) if table.rows else ""
        reason = "no real model answered" if study.wholly_simulated else reason
    lines = [f"SIMULATED: {reason}."] if table.simulated else []
    lines.append(as_text(_without(table, omitted)) if table.rows else "No run has reached a budget yet.")
    if missing:
        lines.append(one_line(f"Not finished: {missing}."))
    return "\n".join(lines)


def objective_text(plan: StoredPlan) -> str:
    """Return a line on the objective and the best constant answer, for the study or for each cell."""
    cells = [*cell_results(plan).values()] if plan.is_grid else [Results(plan.studies[SINGLE])]
    return "\n".join(one_line(f"{c.name}: " * (len(cells) > 1) + describe_objective(c)) for c in cells)


def _without(table: Table, titles: Sequence[str]) -> Table:
    kept = [index for index, column in enumerate(table.columns) if column.title not in titles]
    rows = [[row[index] for index in kept] for row in table.rows]
    return replace(table, columns=[table.columns[index] for index in kept], rows=rows)
