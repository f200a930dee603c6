"""Figures of the search itself: every proposal's score, and the winner's lineage across islands."""

from itertools import accumulate, pairwise

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from evolve.records.events import Candidate
from evolve.records.journal import Run
from evolve.render.plots import GREY, INK, Drawing, colour, finish, key, panels
from evolve.render.text import shorten
from evolve.report.results import OUT_OF_FOLD, Results, RunResult
from evolve.report.winner import ancestry

_INVALID = "#b42318"


def _label_generations(axes: Axes, last: int) -> None:
    axes.set(xlabel="Generation", xlim=(-0.04 * max(last, 1), 1.04 * max(last, 1)))
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))


def _trace(axes: Axes, study: Results, run: Run, color: str) -> None:
    candidates = run.candidates
    scores = {c.generation: 100 * score for c in candidates if (score := study.search_score(c)) is not None}
    axes.plot(
        list(scores), list(scores.values()), "o", color=color, alpha=0.35, markersize=3.5, markeredgewidth=0
    )
    if scores:
        best = list(accumulate(scores.values(), max))
        axes.plot([*scores, len(candidates) - 1], [*best, best[-1]], color=color, drawstyle="steps-post")
    # Pruned and invalid proposals have no score, so they are marked along the bottom of the panel.
    for status, symbol, symbol_color, height in (
        ("stopped", "|", GREY, 0.025),
        ("invalid", "x", _INVALID, 0.07),
    ):
        xs = [c.generation for c in candidates if c.status == status]
        axes.plot(
            xs,
            [height] * len(xs),
            symbol,
            color=symbol_color,
            markersize=4,
            transform=axes.get_xaxis_transform(),
        )


def search_traces(study: Results) -> Drawing:
    """Draw every proposal's search accuracy, with a panel for each strategy."""
    runs = [run for run in study.study.runs if run.waves]
    names = list(dict.fromkeys(run.strategy for run in runs))
    keys = [key("a proposal", GREY, "o"), key("best so far", INK, line="-")]
    keys += [key("stopped early", GREY, "|"), key("invalid", _INVALID, "x")]
    figure, all_axes = panels(len(names), keys, across=2 if len(names) == 4 else 3)
    for axes, name in zip(all_axes, names, strict=True):
        for run in runs:
            if run.strategy == name:
                _trace(axes, study, run, colour(list(study.record.strategies).index(name)))
        axes.set_title(shorten(name, 32))
        _label_generations(axes, max(len(run.candidates) for run in runs) - 1)
    low, high = min(axes.get_ylim()[0] for axes in all_axes), max(axes.get_ylim()[1] for axes in all_axes)
    for axes in all_axes:
        axes.set_ylim(low - 0.1 * (high - low), high)
    all_axes[0].set_ylabel("Search accuracy, %")
    caption = (
        "Accuracy of each proposal that was scored on the whole mini (the run's sample of search items), "
        "with a line for each seed's best so far. Proposals marked along the bottom have no score. The best "
        "of many noisy scores rises by chance alone, so this is not evidence of a gain."
    )
    if study.has_pipeline:
        caption += f" {OUT_OF_FOLD} A pipeline that costs more than max_cost counts as invalid."
    return finish(figure, "search", caption, study.record.simulated)


def lineage(study: Results, result: RunResult) -> Drawing:
    """Draw the selected strategy's ancestors among all the proposals of its run."""
    color = colour(list(study.record.strategies).index(result.run.strategy))
    keys = [key("ancestor", color, "o", "-"), key("winner", color, "*"), key("scored", GREY, "o")]
    keys.append(key("stopped or invalid", GREY, "o", hollow=True))
    islands = sorted({c.island for c in result.candidates if c.island is not None})
    figure, (axes,) = panels(1, keys, height=0.4 + 0.25 * len(islands), left=0.8)
    ancestors = ancestry(result)

    def place(candidate: Candidate) -> tuple[int, int]:
        # The start belongs to every island. It is drawn on the island of its child in this lineage.
        return candidate.generation, (candidate if candidate.parent is not None else ancestors[1]).island or 0

    for scored in (True, False):
        points = [place(c) for c in result.candidates[1:] if (c.status == "scored") == scored]
        face = GREY if scored else "white"
        axes.plot(
            [x for x, _ in points],
            [y for _, y in points],
            "o",
            color=GREY,
            markerfacecolor=face,
            markersize=4,
        )
    for (x0, y0), (x1, y1) in pairwise(map(place, ancestors)):
        axes.plot([x0, x1], [y0, y1], color=color, marker="o", linestyle="-" if y0 == y1 else "--")
    axes.plot(*place(result.selected), "*", color=color, markersize=15)
    axes.set_yticks(islands, [f"Island {island}" for island in islands])
    axes.set_ylim(islands[-1] + 0.6, islands[0] - 0.6)
    _label_generations(axes, result.generations)
    caption = "The winner's ancestors among all the proposals of its run. A dashed step crosses islands."
    return finish(figure, "lineage", caption, study.record.simulated)
