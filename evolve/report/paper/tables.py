"""The narrow tables of a paper. In each, the first column heads the rows and the second names them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

from evolve.messages import counted
from evolve.records.evaluation import StoredEvaluation
from evolve.records.events import Positions
from evolve.render.tables import Cell, Column, Table
from evolve.render.text import capitalised, listing
from evolve.report.combined.headline import PooledGain, pooled_table
from evolve.report.conclusions import constant_caveat
from evolve.report.grid.results import GridResults
from evolve.report.grid.tables import transfer_measures
from evolve.report.objective import measure, mixed_note
from evolve.report.results import Results
from evolve.report.sides import main_sides, over_seeds, searched_sides
from evolve.stats.contrast import ALPHA, Contrast
from evolve.stats.objective import measure_of

_HEADING = Column("")
_POSITIONS = [Column(title, "points", "interval") for title in ("Published", "Balanced")]
_INTERVALS = "with 95% intervals over groups and seeds"


def study_tables(studies: Sequence[Results]) -> list[Table]:
    """Return the scores, and the gains on both positions, of studies or cells at their main budget."""
    finished = [study for study in studies if study.all]
    accuracies: list[list[Cell]] = []
    gains: list[list[Cell]] = []
    for study in finished:
        heading = f"{study.name}: {_scope(study)}"
        for side in searched_sides(study):
            published, balanced = (side.gain("test", p).estimate for p in get_args(Positions))
            own = published if study.record.positions == "published" else balanced
            start, selected = side.start.scores().value, over_seeds(side.scores())
            accuracies.append([heading, side.strategy, start, selected, own])
            gains += [[heading, side.strategy, published, balanced]] if study.budget else []
        baselines = (side for side in main_sides(study) if side.is_baseline)
        accuracies += [[heading, side.label, side.scores().value, None, None] for side in baselines]
        constant = study.constants[study.record.positions].scores(study.gold("test"))
        accuracies.append([heading, "Constant answer", constant.value, None, None])
    only = finished[0] if len(finished) == 1 else None
    scope = f" {_scope(only)}." if only else ""
    positions = {study.record.positions for study in finished}
    shown = f"{positions.pop()} positions" if len(positions) == 1 else "each study's own positions"
    if any(len(study.studies) > 1 for study in finished):
        scope += " With folds, the gain is the mean of the folds' selections."
    if any(study.missing for study in studies):
        scope += " Some runs are not finished."
    columns = [
        _HEADING,
        Column("Strategy"),
        Column("Start", "percent"),
        Column("Selected", "percent", "spread"),
    ]
    columns.append(Column("Gain", "points", "interval"))
    simulated = any(study.record.simulated for study in finished)
    scope += mixed_note(finished)
    accuracy = f"In percent, on {shown}, mean ± SD over seeds. Gains are in points, {_INTERVALS}.{scope}"
    both = (
        f"Points over the start, with the options as published and with gold balanced, {_INTERVALS}.{scope}"
    )
    return [
        Table("results", f"Test {measure(finished)}", accuracy, columns, accuracies, simulated),
        Table("positions", "Gain by option order", both, [*columns[:2], *_POSITIONS], gains, simulated),
    ]


def _scope(study: Results) -> str:
    seeds = sorted({len(study.at(strategy)) for strategy in study.strategies})
    searches = f"{seeds[0]} to " * (len(seeds) > 1) + counted(seeds[-1], "seed")
    folds = f" in {len(study.studies)} folds" if len(study.studies) > 1 else ""
    return f"{counted(len(study.items('test')), 'item')}{folds}, budget {study.budget}, {searches}"


def comparison_table(contrasts: Sequence[Contrast], simulated: bool) -> Table:
    rows: list[list[Cell]] = [
        [c.scope, replace(c, scope="").label, c.estimate, None if c.unchanged else c.holm] for c in contrasts
    ]
    if any(row[0] for row in rows):
        rows = [[row[0] or "Between cells", *row[1:]] for row in rows]
    unit = f"points of {measure_of(c.objective for c in contrasts)}"
    note = f"Differences in {unit}, paired by item, {_INTERVALS}. The p-values are Holm-adjusted"
    if any(c.primary for c in contrasts):
        note += ", except that of the primary comparison, which was declared beforehand"
    note += ". A dash marks sides that are the same strategy." if any(row[3] is None for row in rows) else "."
    for reason in dict.fromkeys(c.withheld for c in contrasts if c.withheld and c.holm < ALPHA):
        labels = listing([c.label for c in contrasts if c.withheld == reason and c.holm < ALPHA])
        note += f" Nothing is claimed for {labels}, because {reason}."
    note += constant_caveat(c.label for c in contrasts if c.trivial)
    columns = [_HEADING, Column("Comparison"), Column("Difference", "points", "interval"), Column("p", "p")]
    return Table("comparisons", "Paired comparisons", note, columns, rows, simulated)


def mean_gain_table(gain: PooledGain, noun: str) -> Table:
    full = pooled_table(gain, noun)
    rows: list[list[Cell]] = [["", row[0], *row[-2:]] for row in full.rows]
    note = (
        f"Points over the start on each order of the options, averaged over starts and seeds, {_INTERVALS}. "
        "The mean weighs every row the same, and its interval counts shared test items once."
    )
    return Table("mean-gain", "Mean gain", note, [_HEADING, Column(noun), *_POSITIONS], rows, gain.simulated)


def transfer_table(results: GridResults) -> Table:
    def target(name: str, strategy: str, test_only: bool) -> str:
        return name + " (test only)" * test_only + f", {strategy}" * (len(starts) > 1)

    starts = {transfer.strategy for transfer in results.transfers}
    rows: list[list[Cell]] = [
        [
            f"Evolved in {results.labels[t.source]}",
            target(results.labels[t.target], t.strategy, t.target in results.record.test_only),
            *(t.items, t.estimate, t.holm),
        ]
        for t in results.transfers
    ]
    columns = [_HEADING, Column("Scored in"), Column("Items", "count"), Column("Gain", "points", "interval")]
    note = (
        f"Points over the start, {_INTERVALS}, on the items that the search never met. The p-values are "
        "Holm-adjusted. A dash marks what was not scored or not tested."
    )
    note += transfer_measures(results, results.transfers)
    note += constant_caveat(
        str(row[1]) for row, t in zip(rows, results.transfers, strict=True) if t.gain and t.gain.trivial
    )
    if len({row[0] for row in rows}) == 1:
        note += f" {rows[0][0]}."
    return Table("transfers", "Transfer", note, [*columns, Column("p", "p")], rows, results.simulated)


def class_tables(tables: Sequence[Table]) -> list[Table]:
    """Return the recall and the precision from a page's tables as one narrow table, if it has them."""
    narrow = []
    for full in (table for table in tables if table.name == "classes"):
        rows: list[list[Cell]] = [
            [heading, row[0], *row[place : place + 2]]
            for heading, place in (("Recall", 2), ("Precision", 4))
            for row in full.rows
        ]
        columns = [
            _HEADING,
            Column("Class"),
            *(Column(t, "percent", "interval") for t in ("Start", "Winner")),
        ]
        narrow.append(replace(full, columns=columns, rows=rows))
    return narrow


def mixed_evaluations(evaluations: Sequence[StoredEvaluation]) -> str:
    """Return a sentence that names each evaluation's objective, if they have several."""
    each = "; ".join(f"{e.scores.objective.label} in {e.name}" for e in evaluations)
    return f" The score is {each}." * (len({e.scores.objective.name for e in evaluations}) > 1)


def accuracy_table(evaluations: Sequence[StoredEvaluation]) -> Table:
    rows: list[list[Cell]] = [
        [f"{e.model}, {e.record.positions} positions", e.name, e.scores.items, e.scores.estimate]
        for e in evaluations
    ]
    title = capitalised(measure_of(e.scores.objective for e in evaluations))
    note = f"In percent, with 95% intervals over groups.{mixed_evaluations(evaluations)}"
    if len({row[0] for row in rows}) == 1:
        note += f" The model is {rows[0][0]}."
    columns = [
        _HEADING,
        Column("Evaluation"),
        Column("Items", "count"),
        Column(title, "percent", "interval"),
    ]
    simulated = any(evaluation.record.simulated for evaluation in evaluations)
    return Table("evaluations", title, note, columns, sorted(rows, key=lambda row: str(row[0])), simulated)
