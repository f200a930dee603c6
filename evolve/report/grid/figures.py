"""The figures of a grid's report: the gain in each cell and fold, and the matrix of transfers."""

from textwrap import wrap

from matplotlib import colormaps
from matplotlib.colors import CenteredNorm
from matplotlib.patches import Rectangle

from evolve.records.plan import GridCell
from evolve.render.plots import GREY, INK, Drawing, canvas, colour, finish, key
from evolve.render.text import one_line, shorten
from evolve.report.figures import forest_plot
from evolve.report.folds import fold_sides
from evolve.report.grid.results import GridResults
from evolve.stats.estimate import Estimate

# Beyond this many columns, the matrix's figures would not fit their boxes.
_MOST_COLUMNS = 12


def gain_figure(results: GridResults) -> Drawing | None:
    """Draw each start's gain in each cell, and in each of its folds."""
    contrasts = results.scoped([c for c in results.contrasts if c.question == "evolution"])
    if not contrasts:
        return None
    keys = [key("one fold", colour(1), "|")] if results.record.folds else []
    # Names are wrapped and never cut, because those of two models often differ only at the end.
    wrapped = [
        wrap(one_line(f"{c.scope}: {c.a.strategy}" if c.scope else c.a.strategy), 50) for c in contrasts
    ]
    labels, tall = ["\n".join(lines) for lines in wrapped], 0.12 + 0.18 * max(map(len, wrapped))
    figure, axes = forest_plot(contrasts, labels, 0.4 + tall * len(labels), keys)
    for row, contrast in enumerate(contrasts):
        for fold in fold_sides(contrast.a):
            axes.plot(100 * fold.gain().estimate.value, row, "|", color=colour(1), markersize=12, zorder=1.9)
    axes.set_xlabel("Test gain over the start, points")
    caption = "The selected strategies minus their start, with 95% intervals over groups and seeds."
    return finish(figure, "gains", caption, results.simulated)


def transfer_figure(results: GridResults) -> Drawing | None:
    """Draw, for each start, a matrix of gains with a row for each source and a column for each target."""
    # The gain, whether it is claimed, and whether items were left out.
    boxes: dict[tuple[str, GridCell, GridCell], tuple[Estimate, bool, bool]] = {
        (t.strategy, t.source, t.target): (t.gain.estimate, t.gain.claimed, bool(t.left_out))
        for t in results.transfers
        if t.gain
    }
    targets = [*results.cells, *results.record.test_only]
    if not boxes or len(targets) > _MOST_COLUMNS:
        return None
    for cell, study in results.cells.items():
        for c in results.within(cell):
            if c.question == "evolution" and study.listed_budget == max(study.budgets):
                boxes[c.a.strategy, cell, cell] = c.estimate, c.claimed, False
    strategies = list(dict.fromkeys(strategy for strategy, _, _ in boxes))
    shade = CenteredNorm(0, 2 * max(0.01, *(abs(gain.value) for gain, _, _ in boxes.values())))
    rows = {cell: wrap(one_line(results.labels[cell]), 36) for cell in results.cells}
    left = 0.3 + 0.072 * max(len(line) for lines in (["Evolved in"], *rows.values()) for line in lines)
    width = min(1.7, (8.8 - left) / len(targets))
    columns = {
        target: [
            line for name in results.labels[target].split(" / ") for line in wrap(name, int(width / 0.07))
        ]
        + ["(test only)"] * (target in results.record.test_only)
        for target in targets
    }
    tall = max(0.42, 0.1 + 0.16 * max(map(len, rows.values())))
    heading = 0.6 + 0.14 * max(map(len, columns.values()))
    block = heading + tall * len(results.cells)
    figure, axes = canvas(0.25 + block * len(strategies))
    for index, strategy in enumerate(strategies):
        top = index * block + heading + 0.1
        axes.text(0.15, top - heading + 0.3, shorten(strategy, 36), weight="bold", size=10)
        axes.text(left - 0.1, top - 0.06, "Evolved in", ha="right", color=GREY, size=8)
        axes.text(
            left + width * len(targets) / 2, top - heading + 0.3, "Scored in", ha="center", color=GREY, size=8
        )
        for column, lines in enumerate(columns.values()):
            axes.text(left + (column + 0.5) * width, top - 0.06, "\n".join(lines), ha="center", size=8)
        for row, source in enumerate(results.cells):
            y = top + row * tall
            axes.text(left - 0.1, y + tall / 2, "\n".join(rows[source]), ha="right", va="center")
            for column, target in enumerate(targets):
                x = left + column * width
                gain, claimed, partial = boxes.get((strategy, source, target), (None, False, False))
                face = colormaps["RdBu"](shade(gain.value)) if gain else "white"
                edge = INK if source == target else "#dde2e8"
                axes.add_patch(Rectangle((x + 0.02, y + 0.02), width - 0.04, tall - 0.04, fc=face, ec=edge))
                text = f"{100 * gain.value:+z.1f}{'*' * claimed}{'†' * partial}" if gain else "n/a"
                weight = "bold" if claimed else "normal"
                axes.text(x + width / 2, y + tall / 2, text, ha="center", va="center", weight=weight)
    caption = (
        "Gain over the start in points, for the strategies evolved in each row's cell and scored in each "
        "column's. Outlined boxes are a cell's own results. * marks a difference that is shown after Holm's "
        "correction, and † a figure from which items that the search had met are left out."
    )
    return finish(figure, "transfers", caption, results.simulated)
