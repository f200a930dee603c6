"""The sentences of a methods paragraph on the search, the selection and the testing."""

from collections.abc import Iterator, Sequence

from evolve.messages import counted
from evolve.records.events import Positions
from evolve.render.text import listing
from evolve.report.blocks import is_pipeline
from evolve.report.contrasts import OTHER_POSITIONS
from evolve.report.folds import by_fold
from evolve.report.paper.materials import role_phrase, span
from evolve.report.results import Results, RunResult

ORDERS: dict[Positions, str] = {
    "published": "in their published order",
    "balanced": "permuted to spread the correct answers evenly over the letters",
}


def procedure_sentences(cells: Sequence[Results]) -> Iterator[str]:
    """Yield what was done in one study, or in a grid's cells, which share their settings."""
    study = cells[0]
    runs = [fold for cell in cells for name in cell.strategies for r in cell.at(name) for fold in by_fold(r)]
    starts = [
        name if name == block["rule"] else f"{name} (rule {block['rule']})"
        for name, block in study.record.strategies.items()
        if any(name in cell.strategies for cell in cells)
    ]
    named = f"the starting {'strategies' if starts[1:] else 'strategy'} {listing(starts)}"
    if any(run.generations for run in runs):
        yield from _search(study, runs, named)
        yield from _selection(study, runs)
        scored = "Each selected strategy and its start were"
    else:
        yield f"No search was run, and we scored {named}."
        scored = "They were"
    own, other = study.record.positions, OTHER_POSITIONS[study.record.positions]
    yield (
        f"{scored} scored on the test items with the options {ORDERS[own]} ({own} positions), which is the "
        f"order of the main results, and again {ORDERS[other]} ({other} positions)."
    )
    if blind := [bool(run.blind) for run in runs if run.run.blind]:
        whole = len(blind) == len(runs) and all(blind)
        yield f"{'They' if whole else 'Some'} were also scored with the images withheld."
    yield "An item with no readable answer counted as wrong."


def _search(study: Results, runs: Sequence[RunResult], named: str) -> Iterator[str]:
    record, search = study.record, study.record.settings.get("search", {})
    seeds = sorted({run.run.seed for run in runs})
    islands = f" on {counted(search['islands'], 'island')}" if "islands" in search else ""
    budgets = listing([str(budget) for budget in sorted({run.selection.budget for run in runs})])
    yield (
        f"From {named} we ran an evolutionary search{islands} (protocol {record.protocol}) with "
        f"{counted(len(seeds), 'seed')} and a budget of {budgets}, which gave "
        f"{span((run.generations for run in runs), 'proposal')} in each run."
    )
    proposer = record.settings.get("proposer")
    writer = role_phrase(study, "proposer", proposer) if proposer else "the built-in mutator"
    sample = span((len(run.start.outcomes) for run in runs), "pool item")
    yield (
        f"Proposals were written by {writer} and scored on a fixed sample of {sample}, on {record.positions} "
        f"positions{_fitness(study, runs)}."
    )
    statuses = [candidate.status for run in runs for candidate in run.candidates[1:]]
    fates = {"stopped": "pruned by successive halving", "invalid": "invalid"}
    if found := [
        f"{statuses.count(key):,} {'was' if statuses.count(key) == 1 else 'were'} {fate}"
        for key, fate in fates.items()
        if key in statuses
    ]:
        yield f"Of {counted(len(statuses), 'proposal')} in all, {listing(found)}."
    if any(is_pipeline(run.start.block) for run in runs) and "max_cost" in search:
        yield (
            f"A pipeline could cost up to {search['max_cost']:g} times the tokens of its start, weighted by "
            "price, and paid a small penalty for each further reading. Any weights were fitted on that "
            "sample, and its search score was out of fold."
        )


def _fitness(study: Results, runs: Sequence[RunResult]) -> str:
    search = study.record.settings.get("search", {})
    if "fitness" not in search:
        return ""
    margins = [outcome.margin is not None for run in runs for outcome in run.start.outcomes]
    if search["fitness"] == "accuracy" or not any(margins):
        measure = "accuracy"
    else:
        measure = "the ranked log-probability margin of the correct option"
        measure += "" if all(margins) else " (or by correctness, where probabilities were missing)"
    return f", by {measure}" + (f", with a cost penalty of {search['cost']:g}" if search.get("cost") else "")


def _selection(study: Results, runs: Sequence[RunResult]) -> Iterator[str]:
    search = study.record.settings.get("search", {})
    pipelines = [is_pipeline(run.start.block) for run in runs]
    if any(pipelines):
        yield (
            "The best pipelines, and the best at lower costs, were scored on the holdout. One could replace "
            "the start only if, over the holdout and the sample, it was more accurate and still led in score "
            "after a discount for selection on the sample. The largest such lead was selected."
        )
    if not all(pipelines) and "finalists" in search:
        subject = "For the other rules, the" if any(pipelines) else "The"
        yield f"{subject} {_finalists(search['finalists'], search['alpha'])}."
    kept = sum(run.selection.generation == 0 for run in runs)
    yield f"The start was kept in {kept:,} of {counted(len(runs), 'run')}. No selection used a test score."


def _finalists(count: int, alpha: float | None) -> str:
    if alpha is None:
        if count == 1:
            return "best strategy on that sample was selected"
        return f"{count} best strategies were scored on the holdout, and the best there was selected"
    scored = "best proposal that beat the start was scored on the holdout, and"
    level = f"{alpha:g}"
    if count > 1:
        scored = f"best proposals that beat the start, up to {count}, were scored on the holdout. The leader"
        level += ", divided among them,"
    return (
        f"{scored} replaced the start only if its lead there passed a one-sided test over groups at level "
        f"{level} and it was the more accurate on the sample and the holdout together"
    )
