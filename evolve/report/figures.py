"""Figures of the results: comparisons, budgets, and how scores change from stage to stage."""

from collections.abc import Callable, Sequence
from statistics import fmean

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from evolve.render.plots import GREY, INK, Drawing, colour, finish, key, marker, panels
from evolve.render.text import capitalised, shorten
from evolve.report.budgets import estimates, search_cost, stage_gains
from evolve.report.results import Results, RunResult
from evolve.report.sides import budget_sides, main_sides
from evolve.stats.contrast import Contrast
from evolve.stats.estimate import Estimate
from evolve.stats.objective import measure_of


def _style(study: Results, strategy: str) -> tuple[str, str]:
    """Return the colour and marker of a strategy, which are the same in every figure."""
    index = list(study.record.strategies).index(strategy)
    return colour(index), marker(index)


def _legend(study: Results, strategies: Sequence[str]) -> list[Artist]:
    return [key(strategy, *_style(study, strategy)) for strategy in strategies]


def _error_bars(
    axes: Axes, xs: Sequence[float], estimates: Sequence[Estimate], color: str, symbol: str
) -> None:
    lows, highs = ([100 * estimate.ci[end] for estimate in estimates] for end in (0, 1))
    axes.vlines(xs, lows, highs, color=color, alpha=0.45)
    axes.plot(xs, [100 * estimate.value for estimate in estimates], color=color, marker=symbol)


def _from_zero(axes: Axes, largest: float) -> None:
    span = largest or 1
    axes.set_xlim(-0.06 * span, 1.06 * span)
    if largest >= 2000:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def forest_plot(
    contrasts: Sequence[Contrast], labels: Sequence[str], height: float, keys: Sequence[Artist] = ()
) -> tuple[Figure, Axes]:
    """Return a panel with a row for each difference and its interval. `keys` are added to its legend."""
    keys = [key("claimed", colour(0), "o", "-"), key("not claimed", INK, "o", "-", hollow=True), *keys]
    longest = max(len(line) for label in labels for line in label.split("\n"))
    figure, (axes,) = panels(1, keys, height=height, left=0.4 + 0.075 * longest)
    axes.axvline(0, color=GREY, zorder=1.8)
    for row, contrast in enumerate(contrasts):
        color, face = (colour(0), colour(0)) if contrast.claimed else (INK, "white")
        axes.plot([100 * end for end in contrast.estimate.ci], [row, row], color=color)
        axes.plot(100 * contrast.estimate.value, row, "o", color=color, markerfacecolor=face)
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    return figure, axes


def comparisons(contrasts: Sequence[Contrast], simulated: bool) -> Drawing:
    """Draw each paired difference with its interval."""
    labels = [shorten(contrast.label, 60) for contrast in contrasts]
    figure, axes = forest_plot(contrasts, labels, 0.3 + 0.26 * len(contrasts))
    axes.set_xlabel(f"Difference in test {measure_of(c.objective for c in contrasts)}, points")
    caption = (
        "Paired differences with 95% intervals over groups and seeds. An interval can exclude zero and "
        "still be unresolved after the correction for multiple comparisons."
    )
    return finish(figure, "comparisons", caption, simulated)


def budget_curves(study: Results) -> Drawing:
    """Draw the holdout score, the test score and test gain against generations."""
    figure, (holdout, test, gain) = panels(3, _legend(study, study.searched))
    steps = {strategy: budget_sides(study, strategy) for strategy in study.searched}
    largest = max(sides[-1].generations for sides in steps.values())
    gain.axhline(0, color=GREY)
    for index, (strategy, searched) in enumerate(steps.items()):
        sides = [searched[0].start, *searched] if searched[0].generations else searched
        # Strategies are offset slightly, so that their intervals do not overlap.
        offset = 0.02 * (largest or 1) * (index - (len(steps) - 1) / 2)
        xs, curves = [side.generations + offset for side in sides], zip(*map(estimates, sides), strict=True)
        for axes, curve in zip((holdout, test, gain), curves, strict=True):
            _error_bars(axes, xs, curve, *_style(study, strategy))
    label = study.objective.label
    titles = f"Holdout {label}, %", f"Test {label}, %", "Test gain over the start, points"
    for axes, title in zip((holdout, test, gain), titles, strict=True):
        axes.set(title=title, xlabel="Generations")
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    caption = (
        "What each budget would have selected: mean over seeds with 95% intervals. Generation 0 is the start."
    )
    return finish(figure, "budgets", caption, study.record.simulated)


def cost_curves(study: Results) -> Drawing:
    """Draw the test score against the cumulative calls, tokens and seconds of the search."""
    figure, all_axes = panels(3, _legend(study, study.searched))
    steps = {strategy: budget_sides(study, strategy) for strategy in study.searched}
    tests = {strategy: [side.scores().estimate for side in sides] for strategy, sides in steps.items()}
    units = {"calls": "calls", "tokens": "tokens", "seconds": "server seconds"}
    for axes, (measure, unit) in zip(all_axes, units.items(), strict=True):
        costs = {name: [search_cost(side, measure) for side in sides] for name, sides in steps.items()}
        for strategy in steps:
            _error_bars(axes, costs[strategy], tests[strategy], *_style(study, strategy))
        axes.set_xlabel(f"Cumulative {unit}")
        _from_zero(axes, max(map(max, costs.values())))
    all_axes[0].set_ylabel(f"Test {study.objective.label}, %")
    caption = "The test score at each budget against the cost of one search, with the proposer's calls."
    return finish(figure, "costs", caption, study.record.simulated)


def _scatter(
    study: Results, strategies: Sequence[str], axes: Axes, read: Callable[[RunResult], tuple[float, float]]
) -> None:
    """Draw a point for each seed, and the diagonal on which both scores are equal."""
    values = []
    for strategy in strategies:
        xs, ys = ([100 * read(result)[side] for result in study.at(strategy)] for side in (0, 1))
        color, symbol = _style(study, strategy)
        axes.plot(xs, ys, symbol, color=color, alpha=0.75, markersize=6)
        values += xs + ys
    margin = max(1.0, 0.1 * (max(values) - min(values)))
    ends = min(values) - margin, max(values) + margin
    axes.plot(ends, ends, color=GREY, linewidth=1, zorder=1)
    axes.set(xlim=ends, ylim=ends)


def generalisation(study: Results) -> Drawing:
    """Draw how the selected strategies' scores carry over from the search and holdout to the test."""
    figure, (start, holdout, gains) = panels(3, _legend(study, study.searched))
    _scatter(
        study,
        study.searched,
        start,
        lambda r: (r.unsearched.scores("test").value, r.scores("test").value),
    )
    start.set(title="Start against selected", xlabel="Start on test, %", ylabel="Selected on test, %")
    _scatter(study, study.searched, holdout, lambda r: (r.scores("holdout").value, r.scores("test").value))
    holdout.set(title="Holdout against test", xlabel="Selected on holdout, %", ylabel="Selected on test, %")
    gains.axhline(0, color=GREY)
    for strategy in study.searched:
        color, symbol = _style(study, strategy)
        lines = [[100 * gain for gain in stage_gains(result)] for result in study.at(strategy)]
        for line in lines:
            gains.plot(line, color=color, alpha=0.25, linewidth=0.8)
        gains.plot([fmean(stage) for stage in zip(*lines, strict=True)], color=color, marker=symbol)
    gains.set_xticks(range(3), ["Search", "Holdout", "Test"])
    gains.set(title="Gain at each stage", ylabel="Over the start, points", xlim=(-0.2, 2.2))
    caption = (
        f"Budget {study.budget}, a point or thin line for each seed. On the diagonal both scores are equal. "
        "A gain that shrinks from search to test may be overfitted to the search items."
    )
    return finish(figure, "generalisation", caption, study.record.simulated)


def calls_and_positions(study: Results) -> Drawing:
    """Draw the test score against cost per item, and published against balanced positions."""
    figure, (calls, positions) = panels(
        2, [*_legend(study, study.strategies), key("start", INK, "o", hollow=True)], height=2.5
    )
    largest = 0.0
    for selected in main_sides(study):
        color, symbol = _style(study, selected.strategy)
        for side, face, size in (selected.start, "white", 9), (selected, color, 5):
            xs = [result.cost_per_item("test") for result in side.results]
            ys = [100 * result.scores("test").value for result in side.results]
            calls.plot(xs, ys, symbol, color=color, markerfacecolor=face, markersize=size, alpha=0.85)
            largest = max(largest, *xs)
    unit = "priced tokens" if study.has_pipeline else "calls"
    calls.set(
        title=f"{capitalised(study.objective.label)} against {unit}", xlabel=f"{unit.capitalize()} per item"
    )
    calls.set_ylabel(f"Test {study.objective.label}, %")
    _from_zero(calls, largest)
    _scatter(
        study,
        study.strategies,
        positions,
        lambda r: (r.scores("test", "balanced").value, r.scores("test", "published").value),
    )
    positions.set(title="Published against balanced positions", xlabel="Balanced, %", ylabel="Published, %")
    caption = (
        f"The selected strategies on the test part at budget {study.budget}, a point for each seed. "
        "A point well above the diagonal gains from the positions of the gold answers."
    )
    return finish(figure, "calls-and-positions", caption, study.record.simulated)
