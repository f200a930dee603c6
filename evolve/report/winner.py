"""Describes the strategy that did best on the holdout."""

from dataclasses import dataclass
from difflib import Differ
from itertools import pairwise

from evolve.config.yaml import dump_yaml
from evolve.records.events import Candidate
from evolve.render.tables import Cell, Column, Table
from evolve.report.blocks import evolved_keys, is_pipeline, readings_of, worded_readings
from evolve.report.changes import describe_changes, move_of
from evolve.report.pipelines import PipelineDescription, describe_pipeline
from evolve.report.readings import reading_label
from evolve.report.results import Results, RunResult, combines


@dataclass(frozen=True)
class Winner:
    """The winning strategy: its YAML, its differences from the start, and its lineage."""

    result: RunResult
    block: str
    # Each line with its prefix: "+", "-" or " ". Empty if the start itself won.
    diff: list[tuple[str, str]]
    lineage: Table
    # None for any other rule.
    pipeline: PipelineDescription | None


def describe_winner(study: Results, result: RunResult) -> Winner:
    start, block = (dump_yaml(evolved_keys(candidate)) for candidate in (result.start, result.selected))
    lines = Differ().compare(start.splitlines(), block.splitlines()) if start != block else ()
    diff = [(line[0], line[2:]) for line in lines if line[0] != "?"]
    pipeline = describe_pipeline(study, result) if is_pipeline(result.selected.block) else None
    lineage = _reading_origins if combines(result.run) else _lineage
    return Winner(result, block, diff, lineage(study, result), pipeline)


def _origins(result: RunResult) -> list[Candidate | None]:
    """Return the first proposal that had each reading of a combination."""
    proposed = [(candidate, worded_readings(candidate)) for candidate in result.candidates]
    return [
        next((candidate for candidate, own in proposed if reading in own), None)
        for reading in worded_readings(result.selected)
    ]


def _ancestry(result: RunResult, candidate: Candidate) -> list[Candidate]:
    """Return the chain of parents from the start to a candidate, including both."""
    ancestors = [candidate]
    while (parent := ancestors[-1].parent) is not None:
        ancestors.append(result.candidates[parent])
    return ancestors[::-1]


def _reading_origins(study: Results, result: RunResult) -> Table:
    rows: list[list[Cell]] = []
    for number, (reading, c) in enumerate(
        zip(readings_of(result.selected), _origins(result), strict=True), 1
    ):
        origin: list[Cell] = [c.generation, c.island, c.parent, move_of(c) or "the start"] if c else []
        rows.append([number, reading_label(reading), *(origin or [None] * 4)])
    columns = [Column("Reading", "id"), Column("Asks by")]
    columns += [*(Column(title, "id") for title in ("Generation", "Island", "Parent")), Column("Move")]
    note = f"The proposal that first had each of the winner's readings, in {result.run.name}."
    return Table("lineage", "The winner's lineage", note, columns, rows, study.record.simulated)


def _lineage(study: Results, result: RunResult) -> Table:
    ancestors = _ancestry(result, result.selected)
    rows: list[list[Cell]] = [[0, "all", "the start", "", "", study.search_score(ancestors[0])]]
    for parent, child in pairwise(ancestors):
        origin = f"generation {parent.generation}"
        if parent.island not in (None, child.island):
            origin += f", which came from island {parent.island}"
        changed, inspirations = describe_changes(parent, child), ", ".join(map(str, child.inspirations))
        rows.append(
            [child.generation, child.island, origin, changed, inspirations, study.search_score(child)]
        )
    columns = [Column("Generation", "id"), Column("Island", "id"), Column("Parent"), Column("Changed")]
    columns += [Column("Inspired by"), Column(f"Search {study.objective.label}", "percent")]
    note = f"Each step from the start to the winner, in {result.run.name}."
    if is_pipeline(result.selected.block):
        columns = [*columns[:3], Column("Move"), *columns[3:], Column("Cost, times the start's", "number")]
        rows = [[*row[:3], move_of(c), *row[3:], c.cost] for row, c in zip(rows, ancestors, strict=True)]
        note += (
            " A move can bring in readings that were first tried anywhere in the run. The search score is "
            "out of fold, and cost is in priced tokens on the mini."
        )
    return Table("lineage", "The winner's lineage", note, columns, rows, study.record.simulated)
