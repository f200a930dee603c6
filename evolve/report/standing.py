"""How the winner's search compares with its start, the other strategies and a constant answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from evolve.render.plots import GREY, INK, NARROW, Drawing, colour, finish, key, panels
from evolve.render.text import shorten
from evolve.report.contrasts import StudyContrast
from evolve.report.curve import CurvePoint, budget_curve
from evolve.report.folds import strategy_to_keep
from evolve.report.results import Results, RunResult
from evolve.report.sides import Side, main_sides

_MOST_BARS = 6


@dataclass(frozen=True)
class Standing:
    """A study's winner, and what its start's runs selected at the main budget, on which the claims rest."""

    study: Results
    winner: RunResult
    # The study's comparisons, corrected with the rest of the page.
    contrasts: Sequence[StudyContrast]

    @cached_property
    def side(self) -> Side:
        return Side(self.study, self.study.at(self.winner.run.strategy))

    @cached_property
    def others(self) -> list[Side]:
        """The other strategies, best first."""
        sides = (side for side in main_sides(self.study) if side.strategy != self.side.strategy)
        return sorted(sides, key=lambda side: -side.scores().value)

    @cached_property
    def curve(self) -> list[CurvePoint]:
        return budget_curve(self.study, self.side.strategy)

    def about(self, question: str) -> StudyContrast | None:
        """Return its comparison on `evolution` or `budget`, if there is one."""
        own = (c for c in self.contrasts if c.question == question and c.a.strategy == self.side.strategy)
        return next(own, None)

    @cached_property
    def rival(self) -> StudyContrast | None:
        """Its comparison with the best other strategy, with this side first."""
        if not self.others:
            return None
        names = self.side.strategy, self.others[0].strategy
        for c in (c for c in self.contrasts if c.question == "rule"):
            if (c.a.strategy, c.b.strategy) == names:
                return c
            if (c.b.strategy, c.a.strategy) == names:
                # A lead that is no gain for the other side is no loss for this one.
                withheld = c.withheld or "the leader may be no better than a constant answer" * c.trivial
                return replace(c, a=c.b, b=c.a, estimate=-c.estimate, withheld=withheld)
        return None


def standing_of(study: Results, contrasts: Sequence[StudyContrast]) -> Standing | None:
    """Return the standing of a study's winner, or None until a searched strategy is at the main budget."""
    kept = strategy_to_keep(study)
    return Standing(study, kept[1], contrasts) if kept and kept[1].run.strategy in study.searched else None


def score_bars(standing: Standing) -> Drawing:
    """Draw the test score of the search, the best other strategies, the start and a constant answer."""
    side, study = standing.side, standing.study
    bars = [(f"{shorten(side.strategy, 14)}, searched", side, colour(0))] * bool(side.budget)
    bars += [(shorten(other.strategy, 22), other, colour(1)) for other in standing.others[: _MOST_BARS - 1]]
    bars += [("the start", side.start, GREY)]
    rows = [(name, each.scores().estimate, color) for name, each, color in bars]
    labels = [*(name for name, _, _ in rows), "a constant answer"]
    left = 0.2 + 0.068 * max(map(len, labels))
    figure, (axes,) = panels(1, [], height=1.55, left=left, width=NARROW)
    values = [*(100 * estimate.value for _, estimate, _ in rows), 100 * side.constant_scores().value]
    axes.barh(range(len(labels)), values, 0.7, color=[*(color for _, _, color in rows), GREY], alpha=0.55)
    for row, (_, estimate, _) in enumerate(rows):
        axes.plot([100 * end for end in estimate.ci], [row, row], color=INK, linewidth=0.8)
    for row, value in enumerate(values):
        axes.text(116, row, f"{value:.1f}", ha="right", va="center", weight="bold" if row == 0 else "normal")
    axes.set_yticks(range(len(labels)), labels)
    seeds = f", mean of {len(side.results)} seeds" * (len(side.results) > 1)
    axes.set(xlim=(0, 116), xticks=range(0, 101, 25), xlabel=f"Test {study.objective.label}, %{seeds}")
    axes.invert_yaxis()
    axes.grid(False, axis="y")
    caption = f"Test {study.objective.label} of each strategy and of a constant answer, with 95% intervals."
    return finish(figure, "scores", caption, study.record.simulated)


def score_dots(standings: Mapping[str, Standing], measure: str, simulated: bool) -> Drawing:
    """Draw the same scores for several cells, with a row for each and only its best other strategy."""
    keys = [key("searched", colour(0), "o"), key("start", INK, "o", hollow=True), key("constant", INK, "|")]
    keys += [key("best other rule", colour(1), "D")] * any(each.others for each in standings.values())
    labels = [name.replace(" / ", "\n") for name in standings]
    labels = ["\n".join(_middle_cut(line) for line in label.split("\n")) for label in labels]
    lines = [line for label in labels for line in label.split("\n")]
    height, left = max(1.2, 0.1 * len(labels) + 0.15 * len(lines)), 0.25 + 0.068 * max(map(len, lines))
    figure, (axes,) = panels(1, keys, height=height, left=left, width=NARROW)
    for row, each in enumerate(standings.values()):
        estimate = each.side.scores().estimate
        axes.plot([100 * end for end in estimate.ci], [row, row], color=colour(0), alpha=0.5)
        axes.plot(100 * each.side.start.scores().value, row, "o", color=INK, mfc="white", markersize=8)
        axes.plot(100 * each.side.constant_scores().value, row, "|", color=INK, markersize=12)
        for other in each.others[:1]:
            axes.plot(100 * other.scores().value, row, "D", color=colour(1))
        axes.plot(100 * estimate.value, row, "o", color=colour(0))
    axes.set_yticks(range(len(labels)), labels)
    axes.set(ylim=(len(labels) - 0.5, -0.5), xlabel=f"Test {measure}, %")
    caption = f"Test {measure} in each cell: the search with its 95% interval, and what it is compared with."
    return finish(figure, "scores", caption, simulated)


def _middle_cut(name: str) -> str:
    """The names of two models often differ only at the end."""
    return shorten(name if len(name) <= 26 else f"{name[:9]}…{name[-16:]}", 26)
