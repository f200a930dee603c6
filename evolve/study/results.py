"""Writes `results.json`, which has one row for each finished strategy, seed and budget.

A grid's also has each cell's gains, and the transfers. The figures come from the report's results, so the
file and the page always agree.
"""

from dataclasses import asdict, dataclass
from typing import Any

from evolve.records.folder import Study, write_record
from evolve.records.jsonl import refuse_newer
from evolve.records.plan import GridCell, StoredPlan
from evolve.report.grid.results import GridResults
from evolve.report.grid.transfers import TransferResult, transfer_results
from evolve.report.results import Results, RunResult
from evolve.report.sides import Side, all_sides
from evolve.stats.contrast import contrast


@dataclass(frozen=True)
class ResultRow:
    """The result of one strategy and seed at one budget."""

    strategy: str
    seed: int
    budget: int
    # The selected strategy's content hash, and the generation that proposed it.
    selected: str
    generation: int
    # Accuracies under the protocol's own positions.
    holdout: float
    test: float
    start_test: float
    test_published: float
    test_balanced: float
    unanswered: int
    invalid: int
    search_calls: int
    # The prompt and generated tokens of those calls, not weighted by price.
    search_tokens: int
    # Test accuracies without images. None where that was not scored.
    test_blind: float | None
    start_test_blind: float | None
    # The objective, and its values under the protocol's own positions.
    objective: str
    holdout_score: float
    test_score: float
    start_test_score: float
    constant_test_score: float


@dataclass(frozen=True)
class GridRow(ResultRow):
    """The result of one strategy and seed at one budget, in one cell or fold."""

    data: str
    answerer: str
    split: str
    fold: int | None


def plan_rows(plan: StoredPlan) -> list[ResultRow]:
    """Return the finished results of every cell. A grid's rows also name their cell."""
    return [
        GridRow(**asdict(row), **asdict(cell)) if plan.is_grid else row
        for cell, study in plan.studies.items()
        for row in rows_of(study)
    ]


def results_of(plan: StoredPlan) -> dict[str, Any]:
    """Return the content of `results.json`."""
    record = next(iter(plan.studies.values())).record
    summary = {"simulated": plan.simulated, "protocol": record.protocol, "positions": record.positions}
    runs = [asdict(row) for row in plan_rows(plan)]
    if not plan.is_grid:
        return summary | {"runs": runs}
    grid = GridResults(plan)
    by_class = any(t.objective.name != "accuracy" for t in grid.transfers)
    by_accuracy = transfer_results(plan, grid.cells, by_accuracy=True) if by_class else grid.transfers
    return summary | {
        "folds": plan.record.folds,
        "runs": runs,
        "gains": [
            _gain(cell, side)
            for cell, study in grid.cells.items()
            for side in all_sides(study)
            if not side.is_baseline
        ],
        "transfers": list(map(_transfer, by_accuracy, grid.transfers)),
    }


def write_results(plan: StoredPlan) -> None:
    """Write `results.json`, and that of each cell of a grid, unless a newer release wrote the file."""
    path = plan.path / "results.json"
    refuse_newer(path, "results")
    for study in plan.studies.values() if plan.is_grid else ():
        write_results(StoredPlan.of(study))
    write_record(path, "results", results_of(plan))


def rows_of(study: Study) -> list[ResultRow]:
    """Return the study's finished results, sorted by strategy, seed and budget."""
    runs, results = sorted(study.runs, key=lambda run: (run.strategy, run.seed)), Results(study)
    constant = results.constants[study.record.positions].scores(results.gold("test")).value
    return [
        _row(RunResult(study, run, run.selections[budget]), constant)
        for run in runs
        for budget in sorted(run.selections)
    ]


def _row(result: RunResult, constant: float) -> ResultRow:
    blind, start_blind = result.blind, result.unsearched.blind
    return ResultRow(
        strategy=result.run.strategy,
        seed=result.run.seed,
        budget=result.selection.budget,
        selected=result.selection.hash,
        generation=result.selection.generation,
        holdout=result.scores("holdout").accuracy,
        test=result.scores("test").accuracy,
        start_test=result.unsearched.scores("test").accuracy,
        test_published=result.scores("test", "published").accuracy,
        test_balanced=result.scores("test", "balanced").accuracy,
        unanswered=result.scores("test").unanswered,
        invalid=result.invalid,
        search_calls=result.search_calls,
        search_tokens=result.search_tokens,
        test_blind=blind.accuracy if blind else None,
        start_test_blind=start_blind.accuracy if start_blind else None,
        objective=result.objective.name,
        holdout_score=result.scores("holdout").value,
        test_score=result.scores("test").value,
        start_test_score=result.unsearched.scores("test").value,
        constant_test_score=constant,
    )


def _gain(cell: GridCell, side: Side) -> dict[str, Any]:
    scores, start, by_objective = side.scores(), side.start.scores(), side.gain().estimate
    gain = contrast(scores.as_accuracy, start.as_accuracy, unchanged=side.kept_start)
    return _names(cell) | {
        "strategy": side.strategy,
        "budget": side.budget,
        "seeds": gain.seeds,
        "items": gain.items,
        "test": scores.accuracy,
        "start_test": start.accuracy,
        "gain": gain.estimate.value,
        "gain_ci": list(gain.estimate.ci),
        "objective": scores.objective.name,
        "test_score": scores.value,
        "start_test_score": start.value,
        "constant_test_score": side.constant_scores().value,
        "score_gain": by_objective.value,
        "score_gain_ci": list(by_objective.ci),
    }


def _transfer(t: TransferResult, tested: TransferResult) -> dict[str, Any]:
    """Return a transfer's figures by accuracy, `t`, with its figures and its test by the objective."""
    plain = "strategy", "budget", "items", "left_out", "seeds", "test", "start_test", "own_test"
    gains = {"gain": t.estimate, "gain_balanced": t.gain_balanced, "gain_with_overlap": t.gain_with_overlap}
    gains["score_gain"] = tested.estimate
    return {
        "source": _names(t.source),
        "target": _names(t.target),
        **{key: getattr(t, key) for key in plain},
        **{key: gain and gain.value for key, gain in gains.items()},
        "objective": tested.objective.name,
        "test_score": tested.test,
        "start_test_score": tested.start_test,
        "p": tested.gain.p if tested.gain and tested.gain.counted else None,
        "holm": tested.holm,
        "obstacle": t.obstacle,
        "verdict": tested.verdict,
        **{f"{key}_ci": gain and list(gain.ci) for key, gain in gains.items()},
    }


def _names(cell: GridCell) -> dict[str, Any]:
    return {"data": cell.data, "answerer": cell.answerer, "split": cell.split}
