"""Writes the report of one or more studies, grids and evaluations."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path

from evolve.errors import InputError
from evolve.messages import simulated_prefix
from evolve.records.plan import StoredPlan
from evolve.records.report_settings import note_report_settings
from evolve.render.page import exports, write_page
from evolve.render.plots import house_style
from evolve.render.text import file_names, one_line
from evolve.report.breakdowns import EVAL_COLUMNS, check_columns
from evolve.report.combined.overview import Overview, build_overview, compare_inputs
from evolve.report.evaluation import EvalSection, build_eval_section
from evolve.report.grid.page import write_grid_page
from evolve.report.grid.results import GridResults
from evolve.report.inputs import ReportInputs, open_inputs
from evolve.report.section import Section, build_section
from evolve.report.thumbnails import PageImages


@dataclass(frozen=True)
class Report:
    """The result of `write_report`: where the page is, and its conclusions and warnings."""

    # The page. Tables, figures and strategy files are in the same folder.
    path: Path
    # The page's conclusions, each with its strongest evidence.
    answers: tuple[str, ...]
    # Whether any of the studies is simulated.
    simulated: bool
    warnings: tuple[str, ...]
    # For several studies: the conclusion on their mean gain, which comes before the others on the page.
    headline: str | None = None
    # For one study or grid: the page's first screen, as lines of text.
    summary: tuple[str, ...] = ()


def write_report(
    studies: str | Path | Sequence[str | Path] | StoredPlan,
    *,
    out: str | Path | None = None,
    images: bool | None = None,
    by: Sequence[str] = (),
    budget: int | None = None,
) -> Report:
    """Write a page, with its tables, figures and selected strategies as files beside it.

    `studies` are folders written by `evolve run`, finished or not, or by `evolve eval`. `out` is the folder
    to write: by default `report` in the given folder, or `report-combined` in the first of several. With
    `images=True` the page and the exported examples embed their images, and with False they show none. By
    default they hold none, and a page in the study's folder links to its cases' images. `by` names
    the columns to break accuracy down by. With a `budget`, studies are reported as they stood at that budget.
    """
    by = [by] if isinstance(by, str) else by
    if isinstance(studies, StoredPlan):
        inputs, first = ReportInputs(), studies.path
        inputs.add(studies, studies.name, budget)
    else:
        paths = [Path(studies)] if isinstance(studies, str | Path) else [Path(path) for path in studies]
        inputs, first = open_inputs(paths, budget), paths[0]
    only_grid = next(iter(inputs.grids.values()), None) if inputs.count == 1 else None
    if by and only_grid and only_grid.record.folds:
        raise InputError(
            "The report of a cross-validation has no breakdowns. For one fold's, give its folder, such as "
            f"{next(iter(only_grid.grid.studies.values())).folder.path}."
        )
    # A column that only some of the data sets have is used where it exists.
    check_columns(inputs.searched, by, EVAL_COLUMNS if inputs.evaluations else ())
    folder = Path(out or first / ("report-combined" if inputs.count > 1 else "report"))
    for top in {study.folder.top for each in inputs.searched for study in each.studies}:
        # A choice for the folder's own report holds for later ones.
        if images is not None and folder.resolve().is_relative_to(top.resolve()):
            note_report_settings(top, images=images)
    shown = PageImages(folder, images)
    report = _write_grid(only_grid, folder, shown, by) if only_grid else _write(inputs, folder, shown, by)
    return replace(report, warnings=(*report.warnings, *dict.fromkeys(shown.warnings)))


def _write(inputs: ReportInputs, folder: Path, images: PageImages, by: Sequence[str]) -> Report:
    names = [*(s.name for s in inputs.studies), *inputs.grids, *(e.name for e in inputs.evaluations)]
    stems = dict(zip(names, file_names(names), strict=True))

    def prefix(kind: str, name: str) -> str:
        return f"{kind}/{stems[name]}/" if inputs.count > 1 else ""

    tested, images = compare_inputs(inputs), replace(images, folder=folder)
    with house_style():
        sections = [build_section(s, tested, prefix("studies", s.name), images, by) for s in inputs.studies]
        evaluations = [build_eval_section(e, prefix("evaluations", e.name), by) for e in inputs.evaluations]
        overview = build_overview(inputs, tested) if inputs.count > 1 else None
    files: dict[str, str | bytes] = {**overview.paper.files} if overview else {}
    parts: list[Section | EvalSection] = [*sections, *evaluations]
    for part in parts:
        files |= exports(part.prefix, part.tables.values(), part.drawings.values())
        files |= {part.prefix + name: text for name, text in part.paper.files.items()}
    for section in sections:
        files |= {section.prefix + name: text for name, text in section.strategy_files.items()}
    links = {name: f"{prefix('grids', name)}index.html" for name in inputs.grids}
    values = {"inputs": inputs, "title": ", ".join(names), "overview": overview, "grids": links}
    page = write_page(
        folder / "index.html",
        "evolve.report",
        "page.html",
        values | {"sections": sections, "evaluations": evaluations},
        tables=overview.tables if overview else (),
        drawings=overview.drawings if overview else (),
        files=files,
    )
    grids = {
        name: _write_grid(grid, folder / prefix("grids", name), images, by)
        for name, grid in inputs.grids.items()
    }
    return _summary(page, inputs, parts, grids, overview)


def _write_grid(results: GridResults, folder: Path, images: PageImages, by: Sequence[str]) -> Report:
    """Write a grid's page, and each cell's own. Folds are many, so they get theirs only on request."""
    grid = results.grid
    for cell, study in () if grid.record.folds else results.cells.items():
        if study.all:
            own = copy(study)
            own.name = f"{grid.record.name}: {cell.name}"
            _write(ReportInputs([own]), folder / "cells" / cell.name, images, by)
    page, answers, warnings, summary = write_grid_page(results, folder, images)
    label = simulated_prefix(results.simulated)
    labelled, lines = (tuple(label + line for line in each) for each in (answers, summary))
    return Report(page, labelled, results.simulated, tuple(warnings), summary=lines)


def _summary(
    path: Path,
    inputs: ReportInputs,
    parts: Sequence[Section | EvalSection],
    grids: Mapping[str, Report],
    overview: Overview | None,
) -> Report:
    simulated = bool(inputs.simulated)
    answers = [simulated_prefix(simulated) + overview.comparison.text] if overview else []
    warnings = [*overview.warnings] if overview else []
    for part in parts:
        source = part.study if isinstance(part, Section) else part.evaluation
        name = one_line(f"{source.name}: ") if overview else ""
        answers += [simulated_prefix(source.record.simulated) + name + each.text for each in part.conclusions]
        warnings += [name + warning for warning in part.warnings]
    for name, grid in grids.items():
        label = simulated_prefix(grid.simulated)
        answers += [one_line(f"{label}{name}: {answer.removeprefix(label)}") for answer in grid.answers]
        warnings += [one_line(f"{name}: {warning}") for warning in grid.warnings]
    headline = (
        simulated_prefix(simulated) + overview.headline.text if overview and overview.headline else None
    )
    opening = parts[0].opening if not overview and isinstance(parts[0], Section) else None
    summary = tuple(simulated_prefix(simulated) + line for line in opening.lines) if opening else ()
    return Report(path, tuple(answers), simulated, tuple(warnings), headline, summary)
