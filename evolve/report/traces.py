"""The figure of the search itself: every proposal's score."""

from itertools import accumulate

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from evolve.records.journal import Run
from evolve.render.plots import GREY, INK, Drawing, colour, finish, key, panels
from evolve.render.text import shorten
from evolve.report.results import Results, combines

_INVALID = "#b42318"
# By status: the symbol, colour and height of a proposal that has no score, along the bottom of its panel.
_MARKS = {"stopped": ("|", GREY, 0.025), "scored": ("^", INK, 0.025), "invalid": ("x", _INVALID, 0.07)}


def _label_generations(axes: Axes, last: int) -> None:
    axes.set(xlabel="Generation", xlim=(-0.04 * max(last, 1), 1.04 * max(last, 1)))
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))


def _draw_proposals(axes: Axes, study: Results, run: Run, color: str) -> None:
    candidates = run.candidates
    scores = {c.generation: 100 * score for c in candidates if (score := study.search_score(c)) is not None}
    axes.plot(
        list(scores), list(scores.values()), "o", color=color, alpha=0.35, markersize=3.5, markeredgewidth=0
    )
    if scores:
        best = list(accumulate(scores.values(), max))
        axes.plot([*scores, len(candidates) - 1], [*best, best[-1]], color=color, drawstyle="steps-post")


def _draw_combinations(axes: Axes, study: Results, run: Run, color: str) -> None:
    xs = [wave.candidates[-1].generation for wave in run.waves]
    ys = [100 * study.score(wave.combined or wave.candidates[0]) for wave in run.waves]
    axes.plot(xs, ys, color=color, marker="s", markersize=3.5)


def _trace(axes: Axes, study: Results, run: Run, color: str) -> None:
    (_draw_combinations if combines(run) else _draw_proposals)(axes, study, run, color)
    unscored = [candidate for candidate in run.candidates if study.search_score(candidate) is None]
    along_bottom = axes.get_xaxis_transform()
    for status, (symbol, ink, height) in _MARKS.items():
        if xs := [candidate.generation for candidate in unscored if candidate.status == status]:
            axes.plot(xs, [height] * len(xs), symbol, color=ink, markersize=4, transform=along_bottom)


def search_traces(study: Results) -> Drawing:
    """Draw the search score of every proposal or combination, with a panel for each strategy."""
    runs = [run for run in study.study.runs if run.wave]
    names, combining = list(dict.fromkeys(run.strategy for run in runs)), {combines(run) for run in runs}
    keys, sentences = [], []
    if False in combining:
        keys += [key("a proposal", GREY, "o"), key("best so far", INK, line="-")]
        sentences.append(
            "The score of each proposal that was scored on the whole mini (the run's sample of search "
            "items), with a line for each seed's best so far."
        )
    if True in combining:
        keys += [key("combination", INK, "s", "-"), key("joined it", INK, "^")]
        sentences.append("A pipeline has a line for each seed's combination of readings after each wave.")
    keys += [key("set aside" if True in combining else "stopped early", GREY, "|")]
    keys += [key("invalid", _INVALID, "x")]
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
    all_axes[0].set_ylabel(f"Search {study.objective.label}, %")
    caption = (
        f"{' '.join(sentences)} Proposals marked along the bottom have no score. The best of many noisy "
        f"scores rises by chance alone, so this is not evidence of a gain.{study.search_note}"
    )
    return finish(figure, "search", caption, study.record.simulated)
