"""The tables of a grid's report."""

from collections.abc import Sequence
from statistics import fmean

from evolve.records.overlap import Overlap
from evolve.records.plan import GridCell
from evolve.render.tables import Cell, Column, Table
from evolve.render.text import capitalised
from evolve.report.folds import fold_sides
from evolve.report.grid.results import GridResults
from evolve.report.grid.transfers import TransferResult
from evolve.report.objective import measure, mixed_note
from evolve.report.sides import all_sides, searched_sides
from evolve.report.table import KEY_COLUMNS, SCORE_COLUMNS, key_cells, score_cells

CELL_COLUMNS = [Column("Data"), Column("Answerer"), Column("Split")]
_PAIR_COLUMNS = [Column("Evolved in"), Column("Scored in"), Column("Strategy")]
_OVERLAPS: dict[Overlap, str] = {"item": "Same item", "image": "Same image", "group": "Same group name"}


def _names(cell: GridCell) -> list[Cell]:
    return [cell.data, cell.answerer, cell.split]


def grid_table(results: GridResults) -> Table:
    """Return the main table, with a row for each cell, strategy and budget."""
    columns = [*CELL_COLUMNS, *KEY_COLUMNS, Column("Test items", "count")]
    columns += [*SCORE_COLUMNS, Column("Gain", "points", "interval"), Column("Search calls", "count")]
    rows: list[list[Cell]] = [
        [
            *(*_names(cell), *key_cells(side), len(study.items("test")), *score_cells(side)),
            None if side.is_baseline else side.gain().estimate,
            fmean(run.search_calls for run in side.results),
        ]
        for cell, study in results.cells.items()
        for side in all_sides(study)
    ]
    positions = next(iter(results.cells.values())).record.positions
    cells = [*results.cells.values()]
    note = (
        f"{capitalised(measure(cells))} of the selected strategies on {positions} positions, mean ± SD over "
        f"seeds.{mixed_note(cells)} The gain "
        "over the start is paired by item, with a 95% interval over groups and seeds that is not corrected "
        "for multiple comparisons. Search calls are a mean over seeds."
    ) + max(study.holdout_note for study in results.cells.values())
    note += " Baselines have budget 0." * any(study.record.baselines for study in results.cells.values())
    if folds := results.record.folds:
        note += (
            f" Each seed is a cross-validation with {folds} folds: every item is scored once, by the "
            "strategy that was selected without its group, and the calls are those of all the folds. So the "
            "gain is the mean of the folds' selections."
        )
    return Table("main", "Main results", note, columns, rows, results.simulated)


def fold_table(results: GridResults) -> Table | None:
    """Return the table of each fold's own figures at the main budget, if there are folds."""
    columns = [*CELL_COLUMNS, Column("Strategy"), Column("Fold", "id"), Column("Test items", "count")]
    columns += [Column("Seeds that left the start", "id")]
    columns += [*SCORE_COLUMNS, Column("Gain", "points", "interval")]
    rows: list[list[Cell]] = []
    for cell, study in results.cells.items():
        for side in searched_sides(study):
            for number, fold in enumerate(fold_sides(side)):
                left = sum(not run.kept_start for run in fold.results)
                row: list[Cell] = [*_names(cell), side.strategy, number, len(fold.study.items("test"))]
                row += [f"{left} of {len(fold.results)}", *score_cells(fold), fold.gain().estimate]
                rows.append(row)
    note = (
        "Each fold alone, at the budget of the conclusions. A fold has few test items, so folds differ by "
        "chance. Do not report the best one, or choose a strategy by these test scores."
    )
    return Table("folds", "Each fold", note, columns, rows, results.simulated) if rows else None


def _pair(results: GridResults, transfer: TransferResult) -> list[Cell]:
    return [results.labels[transfer.source], results.labels[transfer.target], transfer.strategy]


def transfer_measures(results: GridResults, transfers: Sequence[TransferResult]) -> str:
    """Return a sentence on the objective of each target, unless all have accuracy."""
    each = dict.fromkeys(f"{t.objective.label} in {results.labels[t.target]}" for t in transfers)
    return f" The score is {'; '.join(each)}." * any(t.objective.name != "accuracy" for t in transfers)


def transfer_table(results: GridResults, *, test_only: bool) -> Table | None:
    """Return the table of selections scored in the other cells, or on test-only data."""
    if not (transfers := results.transfers_to(test_only=test_only)):
        return None
    published = next(iter(results.cells.values())).record.positions == "published"
    columns = [*_PAIR_COLUMNS, *(Column(title, "count") for title in ("Seeds", "Items", "Left out"))]
    columns += [Column("Start", "percent"), Column("Transferred", "percent")]
    columns += [Column("Evolved there", "percent")] * (not test_only) + [Column("Gain", "points", "interval")]
    columns += [Column("Gain on balanced positions", "points", "interval")] * published
    columns += [Column("Holm p", "p"), Column("Verdict")]
    rows: list[list[Cell]] = [
        [
            *(*_pair(results, t), t.seeds, t.items, sum(t.left_out.values()), t.start_test, t.test),
            *([t.own_test] * (not test_only)),
            *(t.estimate, *([t.gain_balanced] * published), t.holm, t.verdict),
        ]
        for t in transfers
    ]
    note = (
        f"The strategies selected at budget {transfers[0].budget}, scored with nothing fitted again: "
        "weights, letter priors and worked examples stay those of the cell that they were evolved in. The "
        "gain is over their start on the same items, with a 95% interval over groups and seeds. Items that "
        "the search or the selection met, themselves or through a group or an image, are left out."
    )
    note += transfer_measures(results, transfers)
    if not test_only:
        note += " Evolved there is the score, on those items, of the other cell's own selections."
    if results.record.folds:
        note += (
            " Every fold's selection is scored on all the items, and the scores are averaged."
            if test_only
            else " Each fold's selection is scored on the test part of the other cell's fold of that number."
        )
    name, title = ("external", "On test-only data") if test_only else ("transfers", "In the other cells")
    return Table(name, title, note, columns, rows, results.simulated)


def overlap_table(results: GridResults) -> Table | None:
    """Return the table of the items that were left out of transfers, if any were."""
    columns = [*_PAIR_COLUMNS, *(Column(title, "count") for title in (*_OVERLAPS.values(), "Items kept"))]
    columns += [Column(title, "points", "interval") for title in ("Gain", "Gain if none is left out")]
    rows: list[list[Cell]] = [
        [
            *_pair(results, t),
            *(t.left_out.get(kind, 0) for kind in _OVERLAPS),
            t.items,
            t.estimate,
            t.gain_with_overlap,
        ]
        for t in results.transfers
        if t.left_out
    ]
    note = (
        "Test items that share something with the pool or the holdout on which the strategy was evolved, "
        "each under the first reason that applies. The last column includes them, so it may be too high, and "
        "no verdict uses it. It is fair only if two data sets use the same names for different groups."
    )
    return Table("overlap", "Items left out", note, columns, rows, results.simulated) if rows else None
