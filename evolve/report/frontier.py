"""The score against cost on the holdout, and the best strategy at each cost. It reads no test score."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from evolve.records.events import Candidate
from evolve.records.journal import Run
from evolve.render.plots import INK, Drawing, colour, finish, key, marker, panels
from evolve.render.tables import Cell, Column, Table
from evolve.render.text import capitalised
from evolve.report.blocks import is_pipeline
from evolve.report.readings import pipeline_label
from evolve.report.results import Results

NO_THRESHOLD = "The frontier's strategies lack the operating point's threshold. Only the selections have it."


@dataclass(frozen=True)
class CostPoint:
    """A strategy that was scored on the holdout, with its priced tokens per item there."""

    run: Run
    candidate: Candidate
    cost: float
    score: float
    winner: bool
    exact: bool
    # Where it is exported, if it is on the frontier: better than everything that costs no more.
    file: str = ""

    @property
    def is_start(self) -> bool:
        return self.candidate.hash == self.run.waves[0].candidates[0].hash


def cost_points(study: Results) -> list[CostPoint]:
    """Return the starts, selections and pipeline finalists of a study with pipelines, cheapest first."""
    ordered = sorted(_distinct_points(study), key=lambda p: (p.cost, -p.score, not p.winner))
    points, best, rank = [], -1.0, 0
    for point in ordered:
        if point.score > best:
            best, rank = point.score, rank + 1
            point = replace(point, file=f"frontier/{rank:02}-{point.cost:.0f}-tokens.yaml")
        points.append(point)
    return points


def _distinct_points(study: Results) -> Iterator[CostPoint]:
    winner = study.winner
    if winner is None or not study.has_pipeline:
        return
    seen = set()
    for result in study.all:
        run, selection = result.run, result.selection
        finalists = result.run.finalists(selection) if is_pipeline(result.start.block) else ()
        for candidate in (result.start, result.finalist, *finalists):
            # A finalist that overflowed the context on the holdout has no scoring.
            scoring = run.scorings.get((candidate.hash or "", "holdout", result.positions))
            if scoring and (identity := (run.strategy, candidate.hash)) not in seen:
                seen.add(identity)
                cost = study.prices.tokens_per_item(run, candidate, scoring)
                won = identity == (winner.run.strategy, winner.finalist.hash)
                yield CostPoint(
                    run, candidate, cost, study.score(scoring), won, study.prices.is_exact(candidate, scoring)
                )


def frontier_table(study: Results, points: Sequence[CostPoint]) -> Table:
    """Return the table of every point of the figure, with the file of each that is on the frontier."""
    columns = [Column("Priced tokens per item", "count"), Column("Holdout", "percent"), Column("Strategy")]
    columns += [Column("Seed", "id"), Column("Generation", "id"), Column("Readings"), Column("Role")]
    columns.append(Column("On the frontier, as"))
    rows: list[list[Cell]] = [
        [
            *(p.cost, p.score, p.run.strategy, p.run.seed, p.candidate.generation),
            *(pipeline_label(p.candidate), _role(study, p), p.file),
        ]
        for p in points
    ]
    note = (
        "A strategy is on the frontier if it scores higher on the holdout than every other that costs no "
        "more. Those are exported. The test part is not used here, and a finalist that no run selected has "
        "no test score. Priced tokens are weighted by their price."
    )
    if study.record.operating_point:
        note += f" {NO_THRESHOLD}"
    if not all(point.exact for point in points):
        note += " Where one pipeline's models differ in price, its cost is estimated from the search."
    return Table(
        "frontier",
        f"{capitalised(study.objective.label)} against cost",
        note,
        columns,
        rows,
        study.record.simulated,
    )


def _role(study: Results, point: CostPoint) -> str:
    if point.is_start:
        return "start and winner" if point.winner else "start"
    identity = point.run.strategy, point.candidate.hash
    selecting = [result for result in study.all if (result.run.strategy, result.finalist.hash) == identity]
    if not selecting:
        return "finalist"
    before = ", before its last fit" * all(result.refitted for result in selecting)
    return ("winner" if point.winner else "selected") + before


def frontier_figure(study: Results, points: Sequence[CostPoint]) -> Drawing:
    """Draw the holdout score against priced tokens per item."""
    index = {name: number for number, name in enumerate(study.record.strategies)}
    names = [name for name in index if any(point.run.strategy == name for point in points)]
    keys = [key(name, colour(index[name]), marker(index[name])) for name in names]
    keys += [key("start", INK, "o", hollow=True), key("winner", INK, "*", hollow=True)]
    figure, (axes,) = panels(1, [*keys, key("frontier", INK, line="-")], height=2.8)
    for point in points:
        color, symbol = colour(index[point.run.strategy]), marker(index[point.run.strategy])
        place = point.cost, 100 * point.score
        if point.winner:
            axes.plot(*place, "*", color=INK, markerfacecolor="white", markersize=19, zorder=2.5)
        if not point.is_start:
            axes.plot(*place, symbol, color=color, alpha=0.8, markeredgewidth=0, markersize=6, zorder=3)
        else:
            axes.plot(*place, symbol, color=color, markerfacecolor="none", markersize=9, zorder=3)
    frontier = [point for point in points if point.file]
    xs, ys = [p.cost for p in (*frontier, points[-1])], [100 * p.score for p in (*frontier, frontier[-1])]
    axes.plot(xs, ys, color=INK, linewidth=1, drawstyle="steps-post")
    axes.margins(0.05, 0.12)
    _cost_axis(axes, points[0].cost, points[-1].cost)
    axes.set_ylabel(f"Holdout {study.objective.label}, %")
    low, high = axes.get_ylim()
    axes.set_yticks([tick for tick in axes.get_yticks() if max(0, low) <= tick <= min(100, high)])
    caption = (
        f"Every start, selection and pipeline finalist, on the {len(study.items('holdout')):,} items of the "
        "holdout. The line is the best score at each cost. The best of several scores is biased upwards. "
        "A run selects by the pool as well as the holdout, so the winner can lie below the line."
    ) + study.holdout_note
    return finish(figure, "frontier", caption, study.record.simulated)


def _cost_axis(axes: Axes, lowest: float, highest: float) -> None:
    # A server that reports no usage gives a cost of 0, which a log scale cannot show.
    logarithmic = lowest > 0 and highest > 6 * lowest
    axes.set_xlabel("Priced tokens per item" + (" (log scale)" if logarithmic else ""))
    if logarithmic:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.tick_params(which="minor", length=0)
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
