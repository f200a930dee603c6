"""Draws a pipeline as a flow chart. All positions are in inches, from the top left."""

from dataclasses import dataclass
from textwrap import fill

from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch

from evolve.records.events import Candidate
from evolve.render.plots import GREY, INK, Drawing, canvas, colour, finish
from evolve.render.text import one_line
from evolve.report.blocks import readings_of
from evolve.report.pipelines import final_weights, trait_weights
from evolve.report.readings import reading_label

_TOP, _GAP, _LINE, _LINE_CHARS = 0.35, 0.34, 0.16, 42
_COMBINE = {"mean": "Mean", "majority": "Majority vote", "fitted": "Weighted sum"}
# The left and right edges of the four columns.
_QUESTION, _READINGS, _DECISION, _ANSWER = (0.15, 1.1), (1.4, 4.4), (5.55, 7.4), (7.95, 8.85)


@dataclass(frozen=True)
class _Row:
    top: float
    bottom: float

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2


def pipeline_diagram(candidate: Candidate, simulated: bool) -> Drawing:
    """Draw the way from a question through a pipeline's readings to the answer."""
    labels = [fill(one_line(reading_label(reading)), _LINE_CHARS) for reading in readings_of(candidate)]
    rows: list[_Row] = []
    for label in labels:
        top = rows[-1].bottom + _GAP if rows else _TOP
        rows.append(_Row(top, top + 0.22 + _LINE * (label.count("\n") + 2)))
    figure, axes = canvas(rows[-1].bottom + 0.15)
    for number, (label, row) in enumerate(zip(labels, rows, strict=True), start=1):
        _box(axes, _READINGS, row, f"Reading {number}", label, highlighted=True)
    block, whole = candidate.block or {}, _Row(rows[0].top, rows[-1].bottom)
    _box(axes, _QUESTION, whole, "Question", "and images")
    _box(axes, _ANSWER, whole, "Answer")
    if block.get("stop_at") and len(rows) > 1:
        _cascade(axes, rows, _COMBINE[block["combine"]], block["stop_at"])
    else:
        method = _COMBINE[block["combine"]] if len(rows) > 1 else "Highest score"
        _side_by_side(axes, rows, method, _weight_labels(candidate))
    caption = "How the winner answers one question. Each reading gives a score for every option."
    return finish(figure, "pipeline", caption, simulated)


def _weight_labels(candidate: Candidate) -> list[str]:
    varying = {extra["reading"] for extra in trait_weights(candidate)}
    return [
        "weight varies" if number in varying else f"weight {weight:z.4g}"
        for number, weight in enumerate(final_weights(candidate), start=1)
    ]


def _side_by_side(axes: Axes, rows: list[_Row], method: str, weights: list[str]) -> None:
    whole = _Row(rows[0].top, rows[-1].bottom)
    for index, row in enumerate(rows):
        _across(axes, _QUESTION, _READINGS, row)
        _across(axes, _READINGS, _DECISION, row, weights[index] if weights else "")
    _box(axes, _DECISION, whole, method)
    _across(axes, _DECISION, _ANSWER, whole)


def _cascade(axes: Axes, rows: list[_Row], method: str, stop_at: float) -> None:
    _across(axes, _QUESTION, _READINGS, rows[0])
    for count, row in enumerate(rows, start=1):
        last = count == len(rows)
        _across(axes, _READINGS, _DECISION, row)
        title = "Reading 1 alone" if count == 1 else f"{method}, 1 to {count}"
        _box(axes, _DECISION, row, title, "" if last else f"leader at least {100 * stop_at:g}%?")
        _across(axes, _DECISION, _ANSWER, row, "" if last else "yes")
        if not last:
            start, end, between = sum(_DECISION) / 2, sum(_READINGS) / 2, row.bottom + 0.4 * _GAP
            axes.plot([start, start, end], [row.bottom, between, between], color=INK, linewidth=1)
            _arrow(axes, (end, between), (end, rows[count].top))
            axes.text(start + 0.08, between, "no", va="center", fontsize=8.5)


def _box(
    axes: Axes, edges: tuple[float, float], row: _Row, title: str, text: str = "", highlighted: bool = False
) -> None:
    face, edge = ("#e8f2f9", colour(0)) if highlighted else ("#f6f8fa", GREY)
    size = edges[1] - edges[0], row.bottom - row.top
    style = "round,pad=0,rounding_size=0.06"
    axes.add_patch(FancyBboxPatch((edges[0], row.top), *size, boxstyle=style, facecolor=face, edgecolor=edge))
    lines = text.splitlines()
    x, y = sum(edges) / 2, row.middle - _LINE * len(lines) / 2
    axes.text(x, y, title, ha="center", va="center", weight="bold", fontsize=8.5)
    for number, line in enumerate(lines, start=1):
        axes.text(x, y + _LINE * number, line, ha="center", va="center", fontsize=8.5)


def _across(
    axes: Axes, left: tuple[float, float], right: tuple[float, float], row: _Row, label: str = ""
) -> None:
    _arrow(axes, (left[1], row.middle), (right[0], row.middle))
    axes.text((left[1] + right[0]) / 2, row.middle - 0.06, label, ha="center", va="bottom", fontsize=8)


def _arrow(axes: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    arrow = FancyArrowPatch(start, end, arrowstyle="-|>", mutation_scale=10, shrinkA=0, shrinkB=0, color=INK)
    axes.add_patch(arrow)
