"""Figures of paired differences."""

from collections.abc import Sequence

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from evolve.render.plots import GREY, INK, Drawing, colour, finish, key, panels
from evolve.render.text import shorten
from evolve.stats.contrast import Contrast
from evolve.stats.objective import measure_of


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
