"""Reading the results in a folder that `eval` or `run` wrote."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from evolve.errors import InputError
from evolve.evaluation.outcomes import probabilities
from evolve.evaluation.results.files import read_file
from evolve.evaluation.results.source import Answer, Predictions, ResultSource
from evolve.messages import abbreviate
from evolve.records.evaluation import holds_plan, is_evaluation, read_eval_record, read_predicted
from evolve.records.events import Outcome, Positions, Selection
from evolve.records.folder import ItemRecord, Study, StudyRecord, open_study
from evolve.records.journal import Run
from evolve.records.plan import SINGLE, read_plan
from evolve.records.scores import outcome_scores
from evolve.records.setup import evaluation_setup, study_setup

T = TypeVar("T")


def is_study(path: Path) -> bool:
    """Return whether a path is a folder that `run` wrote, and that `eval` did not also write to."""
    return holds_plan(path) and not (path / "predictions.jsonl").exists()


def read_predictions(source: ResultSource) -> Predictions:
    """Return the results of a file, or of a folder from `eval`."""
    path = Path(source.path).expanduser()
    if path.is_dir():
        if not (path / "predictions.jsonl").exists():
            inside = abbreviate(sorted(entry.name for entry in path.iterdir()), 8) or "nothing"
            raise InputError(
                f"{path} holds neither predictions.jsonl nor a study, but {inside}. Give a results file, or "
                "the --out folder of a finished `evolve eval` or `evolve run`."
            )
        path /= "predictions.jsonl"
    results = read_file(path, source)
    if path.name != "predictions.jsonl" or not is_evaluation(path.parent):
        return results
    try:
        record = read_eval_record(path.parent)
    except InputError as error:
        return replace(results, warnings=(*results.warnings, f"Its settings are not compared: {error}"))
    setup = evaluation_setup(record, (answer.id for answer in results.answers))
    # An edited file can still be compared, as any other tool's can.
    with suppress(InputError):
        searched = frozenset(row.id for row in read_predicted(path.parent)[1] if row.searched)
        setup = replace(setup, searched=searched)
        if record.searched_left_out:
            results = replace(results, answers=[each for each in results.answers if each.id not in searched])
    return replace(results, setup=setup)


def open_studies(source: ResultSource) -> list[Study]:
    """Return the study in a folder, or the chosen cell of a grid. With folds, there is one for each."""
    path = Path(source.path).expanduser()
    cells = read_plan(path).cells
    # A single study ignores --cell, which may be meant for the other side.
    matching = [cell for cell in cells if cell == SINGLE or cell.matches(source.cell or "")]
    if len({cell.whole for cell in matching}) != 1:
        names = abbreviate(dict.fromkeys(cell.whole.name for cell in matching or cells), 20)
        raise InputError(f"{path}: its cells are {names}. Choose one with --cell.")
    return [open_study(cell.folder(path).path) for cell in matching]


def study_results(studies: Sequence[Study], source: ResultSource, positions: Positions) -> Predictions:
    """Return how each seed's selection did on the test part. Folds are pooled."""
    record, name = studies[0].record, source.path
    runs = [run for study in studies for run in study.runs]
    if source.strategy is not None:
        _require(source.strategy, record.strategies, f"{name}: its strategies", "--strategy")
    if source.seed is not None:
        _require(source.seed, record.seeds, f"{name}: its seeds", "--seed")
    runs = [r for r in runs if source.strategy in (None, r.strategy) and source.seed in (None, r.seed)]
    runs = [run for run in runs if run.strategy not in record.baselines] or runs
    budget = _budget(runs, record, source)
    strategy = _strategy(studies, runs, budget, source)
    runs = [run for run in runs if run.strategy == strategy]
    unfinished = sorted({run.seed for run in runs if not _selected(run, budget, record)})
    if not (seeds := sorted({run.seed for run in runs} - set(unfinished))):
        raise InputError(f"{name}: no seed of {strategy} has finished in every fold. Resume the study first.")
    answers = [
        _answer(o, study.items[o.id], run.seed)
        for study in studies
        for run in study.runs
        if run.strategy == strategy and run.seed in seeds
        for o in run.scorings[_selected(run, budget, record), "test", positions].outcomes
    ]
    what = f"the start of {strategy}"
    if budget and strategy not in record.baselines:
        reached = max(s.budget for run in runs if (s := run.at(budget, record.limit)))
        what = f"{strategy} as selected at budget {reached}"
    several = len(record.strategies) - len(record.baselines) > 1
    best = " (the best on the holdout)" if source.strategy is None and several else ""
    where = f"the test items of {len(studies)} folds" if len(studies) > 1 else "the test part"
    left_out = f"{name}: the seeds {abbreviate(unfinished)} are unfinished, and are left out."
    return Predictions(
        name,
        f"{what}{best}, on {where}, {positions} positions, seeds {abbreviate(seeds, 10)}",
        answers,
        simulated=record.simulated,
        setup=study_setup(studies, positions),
        warnings=(left_out,) if unfinished else (),
    )


def _answer(outcome: Outcome, item: ItemRecord, seed: int) -> Answer:
    options = dict(zip(item.letters, item.options, strict=False))
    given = item.id, item.group, item.answer, outcome.prediction or "", float(outcome.correct)
    return Answer(*given, options, seed, probabilities=probabilities(outcome, item.letters) or {})


def _require(wanted: T, present: Collection[T], what: str, flag: str) -> None:
    if wanted not in present:
        raise InputError(f"{what} are {abbreviate(present, 20)}, and not {wanted}. Choose one with {flag}.")


def _budget(runs: Sequence[Run], record: StudyRecord, source: ResultSource) -> int:
    """Return the chosen budget. As in the report, the default is the largest that most runs have reached."""
    listed = record.budgets
    finished = Counter(b for run in runs for b in {*run.selections, *listed} if run.at(b, record.limit))
    if not finished:
        raise InputError(f"{source.path}: no run has selected a strategy yet. Resume the study first.")
    if source.budget is None:
        # A budget that was taken out of the study file keeps its results, but is no longer the main one.
        return max(finished, key=lambda budget: (budget in listed, finished[budget], budget))
    _require(source.budget, sorted({0, *finished}), f"{source.path}: its finished budgets", "--budget")
    return source.budget


def _selected(run: Run, budget: int, record: StudyRecord) -> str:
    """Return the hash of the run's strategy at a budget, or "" if it has not been tested yet."""
    if budget == 0:
        return (run.candidates[0].hash or "") if run.selections else ""
    selection = run.at(budget, record.limit)
    return selection.hash if selection else ""


def _strategy(studies: Sequence[Study], runs: Sequence[Run], budget: int, source: ResultSource) -> str:
    """Return the only strategy, or else the one with the best selection on the holdout."""
    names = list(dict.fromkeys(run.strategy for run in runs))
    if len(names) == 1:
        return names[0]
    # One fold's holdout is another's test part, and the best start need not be the one that was meant.
    if len(studies) > 1 or budget == 0:
        raise InputError(
            f"{source.path}: its strategies are {abbreviate(names, 20)}. Choose one with --strategy."
        )

    record = studies[0].record

    def rank(run: Run, selection: Selection) -> tuple[float, int]:
        scoring = run.scorings[run.on_holdout(selection), "holdout", record.positions]
        return -outcome_scores(
            scoring.outcomes, studies[0].items, record.objective
        ).value, scoring.usage.calls

    selected = [(run, selection) for run in runs if (selection := run.at(budget, record.limit))]
    return min(selected, key=lambda pair: rank(*pair))[0].strategy
