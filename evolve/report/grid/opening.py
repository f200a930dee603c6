"""The first screen of a grid or a cross-validation."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from evolve.messages import counted
from evolve.report.classes import winner_at_point
from evolve.report.conclusions import NOT_ABOVE, Conclusion
from evolve.report.curve import curve_figure
from evolve.report.grid.results import GridResults
from evolve.report.objective import measure
from evolve.report.opening import (
    LACK_THRESHOLD,
    Opening,
    actions,
    alerts_of,
    budget_trend,
    cut_short,
    primary_sentences,
    relative_cost,
    rounded,
    set_for,
    study_opening,
    untested,
    versus,
)
from evolve.report.standing import Standing, score_dots, standing_of
from evolve.stats.contrast import Contrast


def grid_opening(results: GridResults, conclusions: Sequence[Conclusion]) -> Opening | None:
    """Return the first screen, or None if no cell has a winner yet. `conclusions` include each cell's."""
    named = {
        results.labels[cell]: standing
        for cell, study in results.cells.items()
        if (standing := standing_of(study, results.within(cell)))
    }
    if not (standings := list(named.values())):
        return None
    cells = [*results.record.cells, *results.record.test_only]
    varied = {"data": {cell.data for cell in cells}, "models": {cell.answerer for cell in cells}}
    single = [name for name, own in varied.items() if len(own) == 1]
    limits = untested(standings, f"other {' or '.join(single or varied)}")
    if len(results.cells) == 1:
        opening = study_opening(standings[0], conclusions, results.primary, "winner.yaml")
        use, better, cost, budget = opening.answers
        better = " ".join([better, *_transfers(results)])
        return replace(opening, answers=(use, better, cost, budget), untested=limits)
    primary = primary_sentences(results.primary, conclusions, standings)
    better = " ".join([*primary, *_at_point(standings), *_better(results, standings)])
    curves = {name: standing.curve for name, standing in named.items() if standing.curve}
    label = measure([standing.study for standing in standings])
    return Opening(
        (_use(standings), better, _cost(standings), _budget(standings)),
        alerts_of(standings, conclusions),
        limits,
        score_dots(named, label, results.simulated),
        curve_figure(curves, label, results.simulated) if curves else None,
    )


def _use(standings: Sequence[Standing]) -> str:
    action, count = Counter(action for each in standings for action in actions(each.winner)).most_common(1)[0]
    point = standings[0].study.record.operating_point
    files = "Each cell's own `winner.yaml`, listed under Cells" + (f", {set_for(point)}" if point else "")
    return f"{files}. In {count} of {len(standings)}, it {action}."


def _at_point(standings: Sequence[Standing]) -> list[str]:
    """Return what the winners reach at their operating point, which counts before any score."""
    if not (point := standings[0].study.record.operating_point):
        return []
    reached = zip(*(winner_at_point(each.study, each.winner, point) for each in standings), strict=True)
    ranges = (_range([f"{share:.0%}" for share in sorted(shares)]) for shares in reached)
    lower = " Their threshold may lower their score." * any(s.study.threshold_moves_score for s in standings)
    return ["The winners have {} sensitivity and {} specificity.".format(*ranges) + lower]


def _tally(name: str, contrasts: Iterable[Contrast | None]) -> list[str]:
    """Return a sentence on how often the search is shown to beat something, and to lose to it."""
    verdicts = Counter(contrast.verdict for contrast in contrasts if contrast)
    if not verdicts:
        return []
    verb = "It beats" if verdicts["gain"] == verdicts.total() else "It is shown to beat"
    losses = f", and loses in {verdicts['loss']}" * bool(verdicts["loss"])
    return [f"{verb} {name} in {verdicts['gain']} of {counted(verdicts.total(), 'cell')}{losses}."]


def _transfers(results: GridResults) -> list[str]:
    gains = [transfer.verdict for transfer in results.transfers if transfer.gain]
    losses = f", and a loss in {gains.count('loss')}" * ("loss" in gains)
    return [f"A gain is shown in {gains.count('gain')} of {counted(len(gains), 'transfer')}{losses}."] * bool(
        gains
    )


def _better(results: GridResults, standings: Sequence[Standing]) -> list[str]:
    sentences = _tally("the start", (each.about("evolution") for each in standings))
    sentences += _tally("the best other rule", (each.rival for each in standings))
    if results.pooled:
        mean = versus("the start", results.pooled.contrast, interval=True)
        sentences.insert(0, mean.replace("It ", "On average the search ", 1))
    if doubtful := sum(not each.side.above_constant() for each in standings):
        sentences.append(f"In {counted(doubtful, 'cell')} it is {NOT_ABOVE}.")
    return [*sentences, *_transfers(results)] or ["Nothing was searched, so the figure shows the starts."]


def _range(texts: Sequence[str]) -> str:
    return " to ".join(dict.fromkeys([texts[0], texts[-1]]))


def _cost(standings: Sequence[Standing]) -> str:
    multiples = _range([f"{multiple:.1f}" for multiple in sorted(map(relative_cost, standings))])
    tokens = [rounded(each) for each in sorted(each.curve[-1].tokens for each in standings if each.curve)]
    search = f" One search took {_range(tokens)} tokens." if tokens else ""
    return f"A question costs {multiples} times as much as with the start.{search}"


def _budget(standings: Sequence[Standing]) -> str:
    if answer := cut_short(standings):
        return answer
    trends = [budget_trend(each) for each in standings if each.curve]
    if any(rising := [rose for rose, _ in trends]):
        return f"Perhaps: the search was still changing in {sum(rising)} of {counted(len(rising), 'cell')}."
    if any(reason == LACK_THRESHOLD for _, reason in trends):
        return f"No clear sign: {LACK_THRESHOLD}."
    if any(each.study.limited for each in standings):
        return "No clear sign, but the limit stopped the search."
    return "No clear sign: every search had levelled off."
