"""A grid's `results.json`: the rows of its studies, each cell's gains, and the transfers."""

from dataclasses import asdict, dataclass
from typing import Any

from evolve.records.folder import write_record
from evolve.records.jsonl import refuse_newer
from evolve.records.plan import StoredPlan
from evolve.report.grid.results import GridResults, gain_of
from evolve.report.grid.transfers import TransferResult
from evolve.stats.estimate import Estimate
from evolve.study.results import ResultRow, rows_of, write_results


@dataclass(frozen=True)
class GridRow(ResultRow):
    """The result of one strategy and seed at one budget, in one cell or fold."""

    data: str
    answerer: str
    split: str
    fold: int | None


def grid_rows(grid: StoredPlan) -> list[GridRow]:
    return [
        GridRow(**asdict(row), **asdict(cell))
        for cell, study in grid.studies.items()
        for row in rows_of(study)
    ]


def _interval(name: str, estimate: Estimate | None) -> dict[str, Any]:
    return {name: estimate and estimate.value, f"{name}_ci": estimate and list(estimate.ci)}


def _gains(results: GridResults) -> list[dict[str, Any]]:
    rows = []
    for cell, study in results.cells.items():
        for strategy, budget, runs in study.by_strategy_and_budget():
            gain = gain_of(study, runs)
            names = {"data": cell.data, "answerer": cell.answerer, "split": cell.split}
            rows.append(
                names | {"strategy": strategy, "budget": budget} | vars(gain) | _interval("gain", gain.gain)
            )
    return rows


def _transfer(result: TransferResult) -> dict[str, Any]:
    row: dict[str, Any] = asdict(result) | {"verdict": result.verdict}
    del row["source"]["fold"], row["target"]["fold"]
    for name in ("gain", "gain_balanced", "gain_with_overlap"):
        row |= _interval(name, getattr(result, name))
    return row


def grid_results_of(results: GridResults) -> dict[str, Any]:
    """Return the content of `results.json`."""
    record = next(iter(results.cells.values())).record
    return {
        "simulated": results.simulated,
        "protocol": record.protocol,
        "positions": record.positions,
        "folds": results.record.folds,
        "runs": [asdict(row) for row in grid_rows(results.grid)],
        "gains": _gains(results),
        "transfers": [_transfer(result) for result in results.transfers],
    }


def write_grid_results(results: GridResults) -> None:
    """Write the grid's `results.json`, and that of each of its studies."""
    path = results.grid.path / "results.json"
    refuse_newer(path, "results")
    for study in results.grid.studies.values():
        write_results(study)
    write_record(path, "results", grid_results_of(results))
