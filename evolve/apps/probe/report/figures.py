"""The figures of a probe's report: the policy as a tree, and the Beta summaries."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import beta

from evolve.apps.probe.game import Game
from evolve.apps.probe.play import Episode
from evolve.apps.probe.report.comparison import ModelComparison
from evolve.messages import counted
from evolve.render.plots import GREY, INK, Drawing, colour, finish, key, panels
from evolve.render.text import shorten

_MAX_PATHS = 24
# In inches.
_COLUMN, _ROW = 0.95, 0.38


@dataclass
class _Node:
    text: str = ""
    grade: str | None = None
    cases: int = 0
    after: dict[bool | None, "_Node"] = field(default_factory=dict)


def policy_tree(game: Game, name: str, ideal: list[Episode]) -> Drawing:
    """Draw the policy as a tree.

    A no continues along the row and a yes starts a new row, so the search for one concept is one line.
    """
    paths = Counter(ideal).most_common(_MAX_PATHS)
    root = _Node()
    for stream, cases in paths:
        node = root
        for question, answer in stream.turns:
            node.text = "\n".join(shorten(part.replace("_", " "), 13) for part in game.questions[question])
            node = node.after.setdefault(answer, _Node())
        node.grade, node.cases = stream.grade, cases
    columns = 1 + max(len(stream.turns) for stream, _ in paths)
    figure = Figure(figsize=(max(9, columns * _COLUMN), (len(paths) + 0.4) * _ROW))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set(xlim=(-0.5, figure.get_figwidth() / _COLUMN - 0.5), ylim=(len(paths) - 0.3, -0.7))
    axes.set_axis_off()
    _draw(axes, game, root, 0, 0)
    shown = sum(cases for _, cases in paths)
    extent = f"all {shown:,}" if shown == len(ideal) else f"the commonest paths, {shown:,} of {len(ideal):,}"
    caption = (
        f"The {name} policy when every answer is true, on {extent} cases. "
        "Branches that none of those cases takes are not drawn."
    )
    return finish(figure, "policy", caption, False)


def _draw(axes: Axes, game: Game, node: _Node, column: int, row: int) -> int:
    """Draw a subtree, and return the first row that it leaves free."""
    shade = INK if node.grade is None else colour(sorted(game.grades).index(node.grade))
    text = node.text or f"{shorten(node.grade or 'inconclusive', 13)}\n{counted(node.cases, 'case')}"
    box = {"boxstyle": "round,pad=0.25", "fc": "white" if node.after else shade, "ec": GREY, "lw": 0.7}
    axes.text(
        column, row, text, ha="center", va="center", size=7, color=INK if node.after else "white", bbox=box
    )
    free = row
    for answer in (answer for answer in (False, True) if answer in node.after):
        axes.plot([column, column, column + 1], [row, free, free], color=GREY, linewidth=0.8)
        axes.text(column + 0.5, free - 0.06, "yes" if answer else "no", ha="center", va="bottom", size=6.5)
        free = _draw(axes, game, node.after[answer], column + 1, free)
    return max(free, row + 1)


def beta_curves(comparison: ModelComparison) -> Drawing:
    """Draw each model's Beta density, with a panel for each policy."""
    keys = [key("", colour(at), line="-") for at in range(len(comparison.models))]
    for entry, model in zip(keys, comparison.models, strict=True):
        # Names that `key` would cut often differ only at their ends.
        entry.set_label(shorten(model.finding.name, 90))
    figure, every = panels(len(comparison.policies), keys)
    a, b = np.array([shape for view in comparison.policies for shape in view.betas]).T
    x = np.linspace(beta.ppf(1e-4, a, b).min(), beta.ppf(1 - 1e-4, a, b).max(), 800)
    for axes, view in zip(every, comparison.policies, strict=True):
        for at, shape in enumerate(view.betas):
            axes.plot(100 * x, beta.pdf(x, *shape), color=colour(at))
            axes.fill_between(100 * x, beta.pdf(x, *shape), color=colour(at), alpha=0.12, linewidth=0)
        radius = "" if view.radius is None else f", radius {view.radius:.3f}"
        axes.set(title=shorten(view.name, 20) + radius, xlabel="Accuracy on the questions asked, %")
        axes.set_ylim(bottom=0)
    every[0].set_ylabel("Density")
    caption = (
        "Each model's Beta summary. It treats answers as independent, so it is narrower than an interval."
    )
    return finish(figure, "betas", caption, comparison.simulated)
