"""Figures of the results: comparisons, budgets, and how scores change from stage to stage."""

from collections.abc import Callable, Sequence
from statistics import fmean

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from evolve.render.plots import GREY, INK, Drawing, colour, finish, key, marker, panels
from evolve.render.text import shorten
from evolve.report.budgets import BudgetStep, stage_gains
from evolve.report.results import Results, RunResult
from evolve.report.sides import Side
from evolve.stats.contrast import NO_CHANGE, Contrast
from evolve.stats.estimate import Estimate


def _style(study: Results, strategy: str) -> tuple[str, str]:
    """Return the colour and marker of a strategy, which are the same in every figure."""
    index = list(study.record.strategies).index(strategy)
    return colour(index), marker(index)


def _legend(study: Results) -> list[Artist]:
    return [key(strategy, *_style(study, strategy)) for strategy in study.strategies]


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
    axes.axvline(0, color=GREY)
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
    axes.set_xlabel("Difference in test accuracy, points")
    caption = (
        "Paired differences with 95% intervals over groups and seeds. An interval can exclude zero and "
        "still be unresolved after the correction for multiple comparisons."
    )
    return finish(figure, "comparisons", caption, simulated)


def budget_curves(study: Results, steps: Sequence[BudgetStep]) -> Drawing:
    """Draw holdout accuracy, test accuracy and test gain against generations."""
    figure, (holdout, test, gain) = panels(3, _legend(study))
    largest = max(step.generations for step in steps)
    gain.axhline(0, color=GREY)
    for index, strategy in enumerate(study.strategies):
        own_steps = [step for step in steps if step.side.strategy == strategy]
        # Strategies are offset slightly, so that their intervals do not overlap.
        offset = 0.02 * (largest or 1) * (index - (len(study.strategies) - 1) / 2)
        xs = [step.generations + offset for step in own_steps]
        curves = [
            [s.holdout for s in own_steps],
            [s.test for s in own_steps],
            [s.test_gain for s in own_steps],
        ]
        if own_steps[0].generations:
            start = Side(study, study.at(strategy)).start
            xs.insert(0, offset)
            curves[0].insert(0, start.scores("holdout").estimate)
            curves[1].insert(0, start.scores().estimate)
            curves[2].insert(0, NO_CHANGE)
        for axes, curve in zip((holdout, test, gain), curves, strict=True):
            _error_bars(axes, xs, curve, *_style(study, strategy))
    titles = "Holdout accuracy, %", "Test accuracy, %", "Test gain over the start, points"
    for axes, title in zip((holdout, test, gain), titles, strict=True):
        axes.set(title=title, xlabel="Generations")
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    caption = (
        "What each budget would have selected: mean over seeds with 95% intervals. Generation 0 is the start."
    )
    return finish(figure, "budgets", caption, study.record.simulated)


def cost_curves(study: Results, steps: Sequence[BudgetStep]) -> Drawing:
    """Draw test accuracy against the cumulative calls, tokens and seconds of the search."""
    figure, all_axes = panels(3, _legend(study))
    labels = {
        "calls": "Cumulative calls",
        "tokens": "Cumulative tokens",
        "seconds": "Cumulative server seconds",
    }
    for axes, (measure, label) in zip(all_axes, labels.items(), strict=True):
        for strategy in study.strategies:
            own_steps = [step for step in steps if step.side.strategy == strategy]
            _error_bars(
                axes,
                [s.cost(measure) for s in own_steps],
                [s.test for s in own_steps],
                *_style(study, strategy),
            )
        axes.set_xlabel(label)
        _from_zero(axes, max(step.cost(measure) for step in steps))
    all_axes[0].set_ylabel("Test accuracy, %")
    caption = "Test accuracy at each budget against the cost of one search, including the proposer's calls."
    return finish(figure, "costs", caption, study.record.simulated)


def _scatter(study: Results, axes: Axes, read: Callable[[RunResult], tuple[float, float]]) -> None:
    """Draw a point for each seed, and the diagonal on which both scores are equal."""
    values = []
    for strategy in study.strategies:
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
    figure, (start, holdout, gains) = panels(3, _legend(study))
    _scatter(study, start, lambda r: (r.scores("test", start=True).accuracy, r.scores("test").accuracy))
    start.set(title="Start against selected", xlabel="Start on test, %", ylabel="Selected on test, %")
    _scatter(study, holdout, lambda r: (r.scores("holdout").accuracy, r.scores("test").accuracy))
    holdout.set(title="Holdout against test", xlabel="Selected on holdout, %", ylabel="Selected on test, %")
    gains.axhline(0, color=GREY)
    for strategy in study.strategies:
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
    """Draw test accuracy against cost per item, and published against balanced positions."""
    figure, (calls, positions) = panels(2, [*_legend(study), key("start", INK, "o", hollow=True)], height=2.5)
    largest = 0.0
    for strategy in study.strategies:
        color, symbol = _style(study, strategy)
        for start in (True, False):
            tests = [result.scores("test", start=start) for result in study.at(strategy)]
            xs = [result.cost_per_item("test", start=start) for result in study.at(strategy)]
            face, size = ("white", 9) if start else (color, 5)
            ys = [100 * test.accuracy for test in tests]
            calls.plot(xs, ys, symbol, color=color, markerfacecolor=face, markersize=size, alpha=0.85)
            largest = max(largest, *xs)
    unit = "priced tokens" if study.has_pipeline else "calls"
    calls.set(
        title=f"Accuracy against {unit}", xlabel=f"{unit.capitalize()} per item", ylabel="Test accuracy, %"
    )
    _from_zero(calls, largest)
    _scatter(
        study,
        positions,
        lambda r: (r.scores("test", "balanced").accuracy, r.scores("test", "published").accuracy),
    )
    positions.set(title="Published against balanced positions", xlabel="Balanced, %", ylabel="Published, %")
    caption = (
        f"The selected strategies on the test part at budget {study.budget}, a point for each seed. "
        "A point well above the diagonal gains accuracy from the positions of the gold answers."
    )
    return finish(figure, "calls-and-positions", caption, study.record.simulated)
