"""The sentences of a methods paragraph on the search, the selection and the testing."""

from collections.abc import Iterator, Mapping, Sequence

from evolve.messages import counted
from evolve.records.events import Positions
from evolve.render.text import listing, span
from evolve.report.blocks import is_pipeline
from evolve.report.contrasts import OTHER_POSITIONS
from evolve.report.paper.materials import role_phrase
from evolve.report.pipelines import trait_weights
from evolve.report.results import Results, RunResult, combines

ORDERS: dict[Positions, str] = {
    "published": "in their published order",
    "balanced": "permuted to spread the correct answers evenly over the letters",
}


def procedure_sentences(cells: Sequence[Results]) -> Iterator[str]:
    """Yield what was done in one study, or in a grid's cells, which share their settings."""
    study = cells[0]
    runs = [fold for cell in cells for name in cell.searched for r in cell.at(name) for fold in r.by_fold]
    starts = [
        name if name == block["rule"] else f"{name} (rule {block['rule']})"
        for name, block in study.record.strategies.items()
        if any(name in cell.searched for cell in cells)
    ]
    named = f"the starting {'strategies' if starts[1:] else 'strategy'} {listing(starts)}"
    if any(run.generations for run in runs):
        yield from _search(study, runs, named)
        yield f"The start was kept in {sum(r.kept_start for r in runs):,} of {counted(len(runs), 'run')}."
        yield "No selection used a test score."
        scored = "Each selected strategy and its start were"
    else:
        yield f"No search was run, and we scored {named if starts else 'only baselines'}."
        scored = "They were"
    own, other = study.record.positions, OTHER_POSITIONS[study.record.positions]
    yield (
        f"{scored} scored on the test items with the options {ORDERS[own]} ({own} positions), which is the "
        f"order of the main results, and again {ORDERS[other]} ({other} positions)."
    )
    if blind := [bool(run.blind) for run in runs if run.run.blind]:
        whole = len(blind) == len(runs) and all(blind)
        yield f"{'They' if whole else 'Some'} were also scored with the images withheld."
    if baselines := study.record.baselines:
        yield f"As baselines, we scored {listing(baselines)} in both orders, with no search."
    if limit := study.record.limit:
        stopped = counted(sum(len(cell.limited) for cell in cells), "run")
        yield f"Spending was limited to {limit}, which stopped {stopped} early."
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
    combining = [run for run in runs if combines(run.run)]
    if direct := [run for run in runs if not combines(run.run)]:
        subject = "For rules other than pipeline, proposals" if combining else "Proposals"
        yield from _direct_search(study, direct, f"{subject} were written by {writer}")
        yield from _selection(study, direct)
    if combining:
        yield from _combining_search(study, combining, writer)


def _fates(runs: Sequence[RunResult], fates: Mapping[str, str]) -> Iterator[str]:
    """Yield how many proposals had each status. `fates` has the words for those that are told."""
    statuses = [candidate.status for run in runs for candidate in run.candidates[1:]]
    if found := [
        f"{statuses.count(key):,} {'was' if statuses.count(key) == 1 else 'were'} {fate}"
        for key, fate in {**fates, "invalid": "invalid"}.items()
        if key in statuses
    ]:
        yield f"Of {counted(len(statuses), 'proposal')} in all, {listing(found)}."


def _combining_search(study: Results, runs: Sequence[RunResult], writer: str) -> Iterator[str]:
    search = study.record.settings["search"]
    waves = [run.run.waves[run.selection.wave] for run in runs]
    scored = span((depth for wave in waves for depth in wave.depths if depth), "pool item")
    fitted = span((len((wave.combined or wave.candidates[0]).outcomes) for wave in waves), "pool item")
    penalty = f", with a cost penalty of {search['cost']:g}" if search["cost"] else ""
    yield (
        f"A pipeline's proposals were new ways of asking (readings), written by {writer}. Each was scored on "
        f"{scored}, on {study.record.positions} positions, with more items for those whose worth was most in "
        "doubt. After each wave of proposals, a conditional logit with a ridge penalty combined readings "
        f"that were chosen stepwise, in the end on {fitted}. Its weights could depend on the question's "
        "words and form, if that helped in cross-validation by group. It could cost up to "
        f"{search['max_cost']:g} times the tokens of its start, weighted by price{penalty}."
    )
    yield from _fates(runs, {"scored": "used in the combination at once"})
    further = ", any further ones that its threshold needed," * bool(study.record.operating_point)
    yield (
        "The last combination was scored on the holdout. It was then fitted again on those pool items"
        f"{further} and the holdout, which could drop readings, so its holdout score is from before that fit."
    )
    if not study.record.operating_point:
        yield f"Its {study.objective.label} in cross-validation by group decided if it replaced the start."
    if varying := sum(bool(trait_weights(run.selected)) for run in runs):
        yield f"The selected weights depended on the question in {counted(varying, 'run')}."


def _direct_search(study: Results, runs: Sequence[RunResult], written: str) -> Iterator[str]:
    search = study.record.settings.get("search", {})
    sample = span((len(run.start.outcomes) for run in runs), "pool item")
    yield (
        f"{written} and scored on a fixed sample of {sample}, on {study.record.positions} "
        f"positions{_fitness(study, runs)}."
    )
    yield from _fates(runs, {"stopped": "pruned by successive halving"})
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
        measure = study.objective.label
    else:
        measure = "the ranked log-probability margin of the correct option"
        measure += "" if all(margins) else " (or by correctness, where probabilities were missing)"
    return f", by {measure}" + (f", with a cost penalty of {search['cost']:g}" if search.get("cost") else "")


def _selection(study: Results, runs: Sequence[RunResult]) -> Iterator[str]:
    search = study.record.settings.get("search", {})
    # Only studies of earlier revisions proposed whole pipelines.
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
        f"{level} and it had the higher score on the sample and the holdout together"
    )
