"""What all figures share: the style, the panel layout, the label for simulated data and the file formats."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import ceil
from typing import Literal

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from evolve.render.text import shorten

INK, GREY = "#1f2933", "#9aa5b1"
# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
_COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"
_MARKERS = "osD^vP"
# In inches. A narrow figure stands beside text, and can be read on a phone.
_WIDTH, NARROW = 9.0, 4.8
_PIXELS = 1440
_STYLE = {
    # Names from users and models must not be read as formulas.
    "text.parse_math": False,
    "font.size": 9,
    "text.color": INK,
    "axes.titlesize": 9.5,
    # With a fixed title height, matplotlib skips a trial layout of every axis.
    "axes.titley": 1.0,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e9edf1",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "lines.markersize": 5,
    "lines.linewidth": 1.4,
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Drawing:
    """A finished figure as PNG and PDF, with its file name and caption."""

    name: str
    caption: str
    png: bytes
    pdf: bytes


@contextmanager
def house_style() -> Iterator[None]:
    """Apply the reports' matplotlib style, ignoring the caller's settings and restoring them afterwards."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # A name in a script that the font lacks is drawn as boxes; the tables show it correctly.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def marker(index: int) -> str:
    return _MARKERS[index % len(_MARKERS)]


def key(
    label: str, color: str, symbol: str = "", line: Literal["none", "-"] = "none", *, hollow: bool = False
) -> Artist:
    """Return a legend entry."""
    face = "white" if hollow else color
    return Line2D(
        [], [], label=shorten(label, 28), color=color, marker=symbol, linestyle=line, markerfacecolor=face
    )


def panels(
    count: int,
    keys: Sequence[Artist],
    *,
    across: int = 3,
    height: float = 2.2,
    left: float = 0.7,
    width: float = _WIDTH,
    between: float = 0.6,
) -> tuple[Figure, list[Axes]]:
    """Return a figure with a legend of `keys` and `count` panels, at most `across` in a row.

    Margins are set in inches, because an automatic layout draws every figure twice.
    """
    columns = min(count, across)
    rows = ceil(count / columns)
    # The legend leaves the top right corner free for the label on simulated data.
    longest = max((len(str(entry.get_label())) for entry in keys), default=0)
    legend_columns = max(1, int((width - 1.2) / (0.55 + 0.075 * longest)))
    # Narrow panels have no titles.
    top = (0.4 if width > NARROW else 0.25) + 0.2 * ceil(len(keys) / legend_columns)
    bottom, between_x, between_y = 0.5, between, 0.8
    figure_height = top + bottom + rows * height + (rows - 1) * between_y
    panel_width = (width - left - 0.2 - (columns - 1) * between_x) / columns
    figure = Figure(figsize=(width, figure_height))
    all_axes = []
    for index in range(count):
        row, column = divmod(index, columns)
        x, y = (
            left + column * (panel_width + between_x),
            figure_height - top - height - row * (height + between_y),
        )
        axes = figure.add_axes((x / width, y / figure_height, panel_width / width, height / figure_height))
        for axis in axes.xaxis, axes.yaxis:
            axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        all_axes.append(axes)
    # A legend drops labels that start with an underscore.
    labels = [f" {entry.get_label()}" for entry in keys]
    if keys:
        figure.legend(
            keys, labels, loc="upper left", ncols=legend_columns, handletextpad=0.2, columnspacing=1.2
        )
    return figure, all_axes


def canvas(height: float) -> tuple[Figure, Axes]:
    """Return a blank figure for a diagram. Its coordinates are inches from the top left corner."""
    figure = Figure(figsize=(_WIDTH, height))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, _WIDTH), ylim=(height, 0))
    axes.set_axis_off()
    return figure, axes


def finish(figure: Figure, name: str, caption: str, simulated: bool) -> Drawing:
    """Render the figure as PNG and PDF, with a label if its data is simulated."""
    if simulated:
        corner = 1 - 0.1 / figure.get_figwidth(), 1 - 0.1 / figure.get_figheight()
        figure.text(*corner, "SIMULATED", ha="right", va="top", color="#b42318", weight="bold")
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", dpi=_PIXELS / figure.get_figwidth(), pil_kwargs={"compress_level": 3})
    # Without a date, the same study gives the same file.
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Drawing(name, caption, png.getvalue(), pdf.getvalue())
