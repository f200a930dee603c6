"""The budget curve: the test score of the start, of earlier leaders and of each budget's selection."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from matplotlib.ticker import EngFormatter, MaxNLocator

from evolve.records.journal import earlier_waves
from evolve.render.plots import INK, NARROW, Drawing, colour, finish, key, panels
from evolve.render.tables import Cell, Column, Table
from evolve.render.text import capitalised
from evolve.report.results import Results
from evolve.report.sides import Side, budget_sides

# With more curves, a legend would take the whole figure, and the intervals would hide each other.
_MOST_NAMED, _MOST_WITH_INTERVALS = 6, 2


@dataclass(frozen=True)
class CurvePoint:
    """What a strategy's runs had after some generations. A `leader` was not checked on the holdout."""

    side: Side
    leader: bool = False

    @property
    def tokens(self) -> float:
        """The mean tokens of one search so far, the proposer's included."""
        searches = [fold for result in self.side.results for fold in result.by_fold]
        return fmean(sum(usage.tokens for usage in search.usage) for search in searches)


def budget_curve(study: Results, strategy: str) -> list[CurvePoint]:
    """Return the points in order. An earlier leader is among them only if every seed has scored its own."""
    sides = [side for side in budget_sides(study, strategy) if side.generations]
    if not sides:
        return []
    selected = {fold.selection.wave for side in sides for result in side.results for fold in result.by_fold}
    points = [CurvePoint(side) for side in (sides[0].start, *sides)]
    for wave in {earlier for last in selected for earlier in earlier_waves(last)} - selected:
        leaders = [leader for result in sides[-1].results if (leader := result.leader_after(wave))]
        if len(leaders) == len(sides[-1].results):
            points.append(CurvePoint(Side(study, leaders), leader=True))
    return sorted(points, key=lambda point: point.side.generations)


def curve_table(study: Results) -> Table | None:
    """Return the table of every searched strategy's curve, if any has one."""
    columns = [Column("Strategy"), Column("Generations", "count"), Column("Search tokens", "count")]
    columns += [Column("Point"), Column("Test", "percent", "interval")]
    rows: list[list[Cell]] = [
        [
            *(strategy, point.side.generations, point.tokens),
            "leader" if point.leader else "selected" if point.side.generations else "start",
            point.side.scores().estimate,
        ]
        for strategy in study.searched
        for point in budget_curve(study, strategy)
    ]
    note = (
        f"Test {study.objective.label}, as a mean over seeds with an uncorrected 95% interval. A leader is "
        "the search's best at that time. It was scored afterwards, and no choice or claim rests on it. "
        "Unlike a selection, it was neither checked on the holdout nor fitted again with it."
    )
    if study.record.operating_point:
        note += " Only the selections have the operating point's threshold."
    return Table("curve", "The budget curve", note, columns, rows, study.record.simulated) if rows else None


def curve_figure(curves: Mapping[str, Sequence[CurvePoint]], measure: str, simulated: bool) -> Drawing:
    """Draw each named curve against generations, and against tokens."""
    keys = [key(name, colour(index), line="-") for index, name in enumerate(curves)]
    keys = keys if 1 < len(curves) <= _MOST_NAMED else []
    if leaders := [point.side for curve in curves.values() for point in curve if point.leader]:
        unlike = any(side.study.threshold_moves_score for side in leaders)
        keys.append(key("leader, no threshold" if unlike else "leader so far", INK, "o", hollow=True))
    figure, (generations, tokens) = panels(
        2, [key("selected", INK, "o"), *keys], height=1.35, left=0.6, width=NARROW, between=0.2
    )
    tokens.sharey(generations)
    for index, curve in enumerate(curves.values()):
        color, estimates = colour(index), [point.side.scores().estimate for point in curve]
        ys, (lows, highs) = (
            [100 * e.value for e in estimates],
            ([100 * e.ci[n] for e in estimates] for n in (0, 1)),
        )
        for axes, xs in (
            (generations, [p.side.generations for p in curve]),
            (tokens, [p.tokens for p in curve]),
        ):
            axes.plot(xs, ys, color=color)
            if len(curves) <= _MOST_WITH_INTERVALS:
                axes.fill_between(xs, lows, highs, color=color, alpha=0.12, linewidth=0)
            faces = ["white" if point.leader else color for point in curve]
            axes.scatter(xs, ys, 24, faces, edgecolors=color, zorder=3)
    generations.set(xlabel="Generations", ylabel=f"{capitalised(measure)}, %")
    tokens.set_xlabel("Tokens of one search")
    tokens.tick_params(labelleft=False)
    for axes in generations, tokens:
        axes.set_xlim(left=-0.05 * axes.get_xlim()[1])
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=True))
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    caption = f"Test {measure} against the generations and the tokens of the search, as a mean over seeds."
    return finish(figure, "budgets", caption, simulated)
