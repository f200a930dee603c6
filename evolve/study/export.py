"""`export_outcomes`: a folder's outcomes as one flat table."""

import filecmp
import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from evolve.errors import InputError
from evolve.evaluation.objective import with_options
from evolve.evaluation.outcomes import predicted_row
from evolve.evaluation.overlap import keeps_searched
from evolve.messages import abbreviate, counted, simulated_prefix
from evolve.records.evaluation import holds_predictions, read_predicted, require_results
from evolve.records.events import Candidate, Scoring
from evolve.records.folder import ItemRecord, Study
from evolve.records.history import met_behind
from evolve.records.journal import Run
from evolve.records.objective import carried_over, study_objective
from evolve.records.plan import StoredPlan, Transfer, open_plan
from evolve.render.rows import RowSchema, check_format, write_table
from evolve.report.results import Results, RunResult
from evolve.rules.registry import RulePaths
from evolve.stats.objective import Objective
from evolve.study.logged import LoggedScorings, study_log, transfer_log
from evolve.study.rule_files import use_stored_rules

log = logging.getLogger(__name__)

ExportRow = dict[str, Any]
_KEYS = {"strategy": str, "seed": int, "budget": int, "fold": int, "part": str, "positions": str}
_OUTCOME = {"id": str, "group": str, "gold": str, "prediction": str, "correct": bool}
_STRATEGY = {"hash": str, "generation": int, "simulated": bool}
_CELL = {"data": str, "answerer": str, "split": str}
_COSTS = dict.fromkeys(("calls", "tokens", "follow_ups"), int) | {"seconds": float}
_COSTS |= dict.fromkeys(("cached_tokens", "cache_reported_tokens"), int)
_SEARCH = dict.fromkeys(("invalid", "calls", "tokens"), int)
_OPTIONAL = {"abstained": bool, "withheld": str, "searched": str}
# The files of a folder that an export could be named like.
_RECORDS = ("items.jsonl", "journal.jsonl", "calls.jsonl", "predictions*.jsonl")


@dataclass(frozen=True)
class Exported:
    """The result of `export_outcomes`: the file, and its number of rows."""

    path: Path
    rows: int
    simulated: bool
    warnings: tuple[str, ...]

    def __str__(self) -> str:
        return f"{simulated_prefix(self.simulated)}Wrote {self.rows:,} rows to {self.path}."


def export_outcomes(
    folder: str | Path,
    out: str | Path,
    *,
    finalists: bool = False,
    transfers: bool = False,
    costs: bool = False,
    rules: RulePaths = (),
    force: bool = False,
) -> Exported:
    """Write a row for each item of each holdout and test scoring, to a .jsonl, .csv or .parquet file.

    `folder` comes from `run_study`, `evaluate` or `predict`. The rows are those of each run's start (budget
    0) and selections. A pipeline that was fitted again with the holdout has its holdout rows from before.
    `finalists` adds the holdout rows of the finalists that were not selected, and `transfers` those of a
    grid's strategies in its other cells, less the items that their search has met. `costs` adds what each
    scoring and search cost. `rules` names the Python files of the study's own rules, without which their
    probabilities are null. A file at `out` that has other content is replaced only with `force`.
    """
    path, file = Path(folder), Path(out)
    check_format(file)
    require_results(path)
    if holds_predictions(path):
        return _export_predictions(path, file, force)
    plan = open_plan(path)
    studies = plan.studies
    if transfers and not plan.is_grid:
        raise InputError(f"{path} holds one study, and only a grid has transfers. Leave out --transfers.")
    if not any(run.scorings for study in studies.values() for run in study.runs):
        raise InputError(f"{path}: no run has scored the holdout yet. Resume the study with `evolve run`.")
    _protect(file, path, [s.record.data_source.resolved(s.folder.path).path for s in studies.values()])
    if rules:
        use_stored_rules(studies.values(), rules)
    problems: dict[str, None] = {}

    def rows() -> Iterator[ExportRow]:
        for cell, study in studies.items():
            names = asdict(cell)
            yield from (names | row for row in _study_rows(study, finalists, problems))
        if transfers:
            yield from _transfer_rows(plan, problems)

    items = [item for study in studies.values() for item in study.items.values()]
    items += [item for cell in plan.record.test_only for item in plan.test_items(cell)]
    schema = {**_schema("".join(item.letters for item in items)), **(_CELL if plan.is_grid else {})}
    schema |= {f"from_{name}": kind for name, kind in _CELL.items() if transfers}
    if costs:
        schema |= {f"scoring_{name}": kind for name, kind in _COSTS.items()}
        schema |= {f"search_{name}": kind for name, kind in _SEARCH.items()}
    count = _write(file, schema, rows(), force)
    warnings = [f"Some probabilities are null, because {problem}" for problem in problems]
    missing = [cell.label(run) for cell, study in studies.items() for run in Results(study).missing]
    warnings += [f"Not finished, and so not in the file: {abbreviate(missing, 5, '; ')}."] if missing else []
    warnings += _unscored_transfers(plan) if transfers else []
    for warning in warnings:
        log.warning("%s", warning)
    return Exported(file, count, plan.simulated, tuple(warnings))


def _unscored_transfers(grid: StoredPlan) -> Iterator[str]:
    for target in grid.targets:
        left, reasons = grid.transfers_left(target, retry=True), grid.transfer_folder(target).obstacles()
        by_reason: dict[str, list[Transfer]] = {}
        for transfer in left:
            unfinished = "Repeat the `evolve run` command to score them."
            by_reason.setdefault(reasons.get(transfer.key[0], unfinished), []).append(transfer)
        for reason, lacking in by_reason.items():
            sources = abbreviate(dict.fromkeys(transfer.source.name for transfer in lacking))
            yield (
                f"Not scored, and so not in the file: {counted(len(lacking), 'transfer')} from {sources} to "
                f"{target.name}. {reason}"
            )


def _schema(letters: str) -> RowSchema:
    keys = sorted(set(letters)) or ["A"]
    numbers, texts = dict.fromkeys(keys, float), dict.fromkeys(keys, str)
    return {**_KEYS, **_OUTCOME, "probabilities": numbers, **_STRATEGY, "objective": str, "options": texts}


def _protect(file: Path, folder: Path, data: list[str]) -> None:
    """Raise an InputError if the file is a record or the data."""
    own = file.resolve().is_relative_to(folder.resolve()) and any(map(file.match, _RECORDS))
    if own or any(file.resolve() == Path(path).resolve() for path in data):
        what = f"has the name of a record of {folder}" if own else f"is the data of {folder}"
        raise InputError(f"{file} {what}, and is not written. Give --out another name.")


def _write(file: Path, schema: RowSchema, rows: Iterable[ExportRow], force: bool) -> int:
    """Write the rows, and return their count. Without `force`, a file that exists must hold just these."""
    if force or not file.exists():
        return write_table(file, schema, rows)
    with TemporaryDirectory() as folder:
        count = write_table(new := Path(folder, file.name), schema, rows)
        if filecmp.cmp(new, file, shallow=False):
            return count
    raise InputError(
        f"{file} has other content than this export, so it will not be replaced. Give --out another name, "
        "or replace it with --force."
    )


def _study_rows(study: Study, finalists: bool, problems: dict[str, None]) -> Iterator[ExportRow]:
    objective = study_objective(study)
    for run in study.runs:
        logged, results = study_log(study, run, problems), _by_budget(study, run)
        entries = [
            (candidate, key, cells)
            for result, cells in results
            for part, candidate in (("holdout", result.finalist), ("test", result.selected))
            for key in sorted(run.scorings)
            if key[:2] == (candidate.hash, part)
        ]
        if finalists:
            written, candidates = {key for _, key, _ in entries}, run.by_hash
            hashes = list(dict.fromkeys(hash_ for hash_, _, _ in run.scorings))
            others = sorted(run.scorings.keys() - written, key=lambda key: (hashes.index(key[0]), key))
            entries += [(candidates[key[0]], key, _run_cells(study, run, None)) for key in others]
        for candidate, key, cells in entries:
            yield from (
                cells | row
                for row in _scoring_rows(candidate, run.scorings[key], study.items, logged, objective)
            )


def _by_budget(study: Study, run: Run) -> list[tuple[RunResult, ExportRow]]:
    """Return the start and each selection of a run, with the cells that all its rows share."""
    entries = {0: (RunResult.of_start(study, run), _run_cells(study, run, 0))} if run.waves else {}
    for budget, selection in () if run.strategy in study.record.baselines else sorted(run.selections.items()):
        result = RunResult(study, run, selection)
        cost = result.invalid, result.search_calls, result.search_tokens
        search = {f"search_{name}": value for name, value in zip(_SEARCH, cost, strict=True)}
        entries[budget] = result, _run_cells(study, run, budget) | search
    return list(entries.values())


def _run_cells(study: Study, run: Run, budget: int | None) -> ExportRow:
    cells = {"strategy": run.strategy, "seed": run.seed, "budget": budget, "fold": study.record.fold}
    return cells | {"simulated": study.record.simulated}


def _transfer_rows(grid: StoredPlan, problems: dict[str, None]) -> Iterator[ExportRow]:
    for target in grid.targets:
        scorings = grid.transfer_folder(target).scorings()
        items = {item.id: item for item in grid.test_items(target)} if scorings else {}
        for source in grid.record.sources(target) if scorings else ():
            study, logged = grid.studies[source], transfer_log(grid, source, target, problems)
            names = {name: getattr(target, name) for name in _CELL} | {"simulated": grid.simulated}
            names |= {f"from_{name}": getattr(source, name) for name in _CELL}
            met = met_behind(study.record, study.items.values(), items.values(), grid.record.copies or {})
            own = grid.studies.get(target)
            objective = (
                study_objective(own)
                if own
                else carried_over(study_objective(study), [*items.values()], "the test-only data")
            )
            if keeps_searched(False, "test", study.record.data_source):
                met = {}
            # At a smaller budget, only the selections that lasted to the largest were scored: no fair sample.
            entries = (
                (result, cells)
                for run in study.runs
                if run.strategy not in study.record.baselines
                for result, cells in _by_budget(study, run)
                if not cells["budget"]
                or result.selection is run.at(max(study.record.budgets), study.record.limit)
            )
            for result, cells in entries:
                for key in sorted(key for key in scorings if key[0] == result.selection.hash):
                    rows = _scoring_rows(result.selected, scorings[key], items, logged, objective)
                    yield from (cells | names | row for row in rows if row["id"] not in met)


def _scoring_rows(
    candidate: Candidate,
    scoring: Scoring,
    items: Mapping[str, ItemRecord],
    logged: LoggedScorings,
    objective: Objective,
) -> Iterator[ExportRow]:
    cells: ExportRow = {"part": scoring.part, "positions": scoring.positions, "hash": scoring.hash}
    cells |= {f"scoring_{name}": getattr(scoring.usage, name) for name in _COSTS}
    cells |= {"generation": candidate.generation, "objective": objective.name}
    rows = [predicted_row(items[outcome.id], outcome) for outcome in logged.in_full(candidate, scoring)]
    for row in with_options(rows, [items[row.id] for row in rows], objective):
        yield cells | row.stored()


def _export_predictions(folder: Path, file: Path, force: bool) -> Exported:
    record, rows = read_predicted(folder)
    _protect(file, folder, [record.data.resolved(folder.resolve()).path] if record.data else [])
    cells = {"strategy": record.block.get("rule"), "positions": record.positions, "hash": record.strategy}
    cells["objective"] = record.objective
    schema = {**_schema("".join(letter for row in rows for letter in row.options or row.probabilities or ()))}
    schema |= {key: kind for key, kind in _OPTIONAL.items() if any(getattr(r, key) is not None for r in rows)}
    count = _write(file, schema, (r.stored() | cells | {"simulated": record.simulated} for r in rows), force)
    return Exported(file, count, record.simulated, ())
