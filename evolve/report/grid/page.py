"""Writes the page of a grid or a cross-validation."""

from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

from evolve.records.plan import GridCell
from evolve.render.page import exports, write_page
from evolve.render.plots import Drawing, house_style
from evolve.render.tables import Table
from evolve.report.calibration import study_calibration
from evolve.report.cases import study_cases
from evolve.report.classes import study_classes
from evolve.report.combined.headline import pooled_table
from evolve.report.conclusions import Conclusion, conclude
from evolve.report.details import contrast_table
from evolve.report.exports import Exporter
from evolve.report.folds import strategy_to_keep
from evolve.report.grid import figures, tables
from evolve.report.grid.conclusions import conclude_between, conclude_grid, grid_warnings
from evolve.report.grid.opening import grid_opening
from evolve.report.grid.results import GridResults
from evolve.report.objective import constant_table, describe_objective, describe_power
from evolve.report.paper.files import Paper
from evolve.report.paper.methods import grid_methods
from evolve.report.paper.tables import comparison_table, mean_gain_table, study_tables, transfer_table
from evolve.report.positions import position_gain_table
from evolve.report.results import Results
from evolve.report.sight import shortcut_table
from evolve.report.thumbnails import PageImages
from evolve.report.winner import Winner, describe_winner

FOLD_GAIN = (
    "With {folds} folds, each gain is the mean of the strategies that these folds selected. Another search "
    "may gain more or less."
)


@dataclass(frozen=True)
class CellSection:
    """The content of one cell's part of the page."""

    cell: GridCell
    study: Results
    conclusions: list[Conclusion]
    objective: str
    power: str
    # The address of the cell's own report, if it has one.
    link: str | None
    # The results by class, of a cell that has no report of its own. Their names are those of a study's.
    tables: dict[str, Table]
    drawings: dict[str, Drawing]
    # The strategy to take away, the study or fold that selected it, and its file's name and text.
    winner: Winner | None = None
    origin: Results | None = None
    file: str = ""
    text: str = ""
    # Whether a gain is claimed for the start that the winner came from.
    gain_shown: bool = False


def write_grid_page(
    results: GridResults, folder: Path, images: PageImages
) -> tuple[Path, list[str], list[str], list[str]]:
    """Write the page and its files into `folder`. Return it, its conclusions, warnings and summary."""
    sections = [_section(results, cell, images) for cell in results.cells]
    conclusions, warnings, all_tables = conclude_grid(results), grid_warnings(results), _tables(results)
    with house_style():
        drawings = list(filter(None, [figures.gain_figure(results), figures.transfer_figure(results)]))
        opening = grid_opening(results, [*conclusions, *(c for each in sections for c in each.conclusions)])
        drawings += opening.drawings if opening else []
        # A cell without folds has a page of its own for this.
        if results.record.folds:
            calibration, curves = study_calibration(
                {results.labels[c]: study for c, study in results.cells.items()}
            )
            all_tables, drawings = all_tables + calibration, drawings + curves
    paper, only = _paper(results), sections[0].winner if len(sections) == 1 else None
    values = {
        "paper": paper,
        "results": results,
        "sections": sections,
        "opening": opening,
        "cases": study_cases(sections[0].study, only.result, images) if only else None,
        "conclusions": conclusions,
        "warnings": warnings,
        "tables": {table.name: table for table in all_tables},
        "drawings": {drawing.name: drawing for drawing in drawings},
    }
    files = {section.file: section.text for section in sections if section.text}
    by_class: dict[str, str | bytes] = {}
    for section in sections:
        prefix = f"cells/{section.cell.name}/" if len(sections) > 1 else ""
        by_class |= exports(prefix, section.tables.values(), section.drawings.values())
    page = write_page(
        folder / "index.html",
        "evolve.report",
        "grid.html",
        values,
        tables=all_tables,
        drawings=drawings,
        files=files | paper.files | by_class,
    )
    answers = [conclusion.text for conclusion in conclusions]
    summary = [*opening.lines, *(each.text for each in conclude_between(results))] if opening else []
    if results.record.folds and files:
        kept = f"The strategy to take away is {folder / 'winner.yaml'}." if "winner.yaml" in files else ""
        kept = kept or f"Each cell's strategy to take away is under {folder / 'cells'}."
        answers.append(f"{FOLD_GAIN.format(folds=results.record.folds)} {kept}")
        summary += answers[-1:] * bool(opening)
    return page, answers, warnings, summary


def _tables(results: GridResults) -> list[Table]:
    found = [tables.grid_table(results), tables.fold_table(results)]
    found += [pooled_table(results.pooled, "Cell")] if results.pooled else []
    found += [make([*results.cells.values()]) for make in (position_gain_table, constant_table)]
    if results.contrasts:
        found.append(contrast_table(results.scoped(results.contrasts), results.tests, results.simulated))
    found += [tables.transfer_table(results, test_only=False), tables.transfer_table(results, test_only=True)]
    return [table for table in (*found, tables.overlap_table(results), _shortcuts(results)) if table]


def _paper(results: GridResults) -> Paper:
    narrow = study_tables(list(results.cells.values()))
    narrow += [
        comparison_table(results.scoped(results.contrasts), results.simulated),
        transfer_table(results),
    ]
    narrow += [mean_gain_table(results.pooled, "Cell")] if results.pooled else []
    return Paper(results.record.name, grid_methods(results), narrow)


def _shortcuts(results: GridResults) -> Table | None:
    """Return the cells' tables of the gain without images as one."""
    own = {
        cell: table
        for cell, study in results.cells.items()
        if (table := shortcut_table(study, results.within(cell)))
    }
    if not own:
        return None
    rows = [[results.labels[cell], *row] for cell, table in own.items() for row in table.rows]
    first = next(iter(own.values()))
    columns = [replace(first.columns[0], title="Cell"), *first.columns]
    return replace(first, columns=columns, rows=rows, simulated=results.simulated)


def _section(results: GridResults, cell: GridCell, images: PageImages) -> CellSection:
    study, contrasts = results.cells[cell], results.within(cell)
    link = quote(f"cells/{cell.name}/index.html") if study.all and not results.record.folds else None
    conclusions = conclude(study, contrasts)
    with house_style():
        by_class, matrices = ([], []) if link else study_classes(study)
    notes = describe_objective(study), describe_power(study.test_part, study.gold("test"))
    named = {table.name: table for table in by_class}, {drawing.name: drawing for drawing in matrices}
    section = CellSection(cell, study, conclusions, *notes, link, *named)
    if not (kept := strategy_to_keep(study)):
        return section
    origin, result = kept
    file = "winner.yaml" if len(results.cells) == 1 else f"cells/{cell.name}/winner.yaml"
    exporter = Exporter(origin, images.to_embed(origin.study))
    # A cell's own report holds its winner already.
    text = "" if link and len(results.cells) > 1 else exporter.selection(file, result)
    gains = [c.a.strategy for c in contrasts if c.question == "evolution" and c.verdict == "gain"]
    winner = describe_winner(origin, result)
    return replace(
        section, winner=winner, origin=origin, file=file, text=text, gain_shown=result.run.strategy in gains
    )
