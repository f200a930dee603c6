"""Whether probabilities can be trusted, and what abstaining gains: calibration, accuracy and coverage."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from matplotlib.axes import Axes

from evolve.render.plots import GREY, Drawing, colour, finish, key, marker, panels
from evolve.render.tables import Cell, Column, MeanAndSd, Table
from evolve.render.text import listing
from evolve.report.results import Results
from evolve.report.sides import main_sides
from evolve.stats.calibration import (
    BINS,
    calibration_error,
    confidence_bins,
    coverage_curve,
    forecasts,
    mean_confidence,
)
from evolve.stats.scores import ScoreTable

_THRESHOLDS = (0.0, 0.5, 0.7, 0.8, 0.9, 0.95)
# The accuracy on fewer answers than this is mostly noise, which a line would make look like a trend.
_FEWEST_DRAWN = 5
_MOST_POINTS = 500


@dataclass(frozen=True)
class ForecastSeries:
    """One strategy's scores, under its name in the tables and the figure."""

    name: str
    scores: ScoreTable
    # Which colour and marker it has in the page's other figures.
    style: int = 0


def study_calibration(studies: Mapping[str, Results]) -> tuple[list[Table], list[Drawing]]:
    """Return the tables and the figure for the selected strategies of a study, or of several by name."""
    series = [
        each for name, study in studies.items() for each in _series(study, name if len(studies) > 1 else "")
    ]
    if len(studies) > 1:
        series = [replace(each, style=index) for index, each in enumerate(series)]
    budgets = listing([str(budget) for budget in sorted({study.budget for study in studies.values()})])
    records = [study.record for study in studies.values()]
    scope = (
        f" These are the selected strategies at budget {budgets}, on the test items and on "
        f"{records[0].positions} positions."
    )
    return calibration_parts(series, scope, any(record.simulated for record in records))


def _series(study: Results, label: str) -> list[ForecastSeries]:
    styles = list(study.record.strategies)
    return [
        ForecastSeries(f"{label}: " * bool(label) + side.strategy, side.scores(), styles.index(side.strategy))
        for side in main_sides(study)
    ]


def calibration_parts(
    series: Sequence[ForecastSeries], scope: str, simulated: bool
) -> tuple[list[Table], list[Drawing]]:
    """Return two tables and a figure, or nothing if no model gave probabilities. `scope` ends each note."""
    if not (series := [each for each in series if forecasts(each.scores).items]):
        return [], []
    tables = [_calibration_table(series, scope, simulated), _coverage_table(series, scope, simulated)]
    return tables, [_figure(series, scope, simulated)]


def _share(pooled: ScoreTable, whole: ScoreTable) -> float:
    return pooled.items / (whole.seeds * whole.items)


def _calibration_table(series: Sequence[ForecastSeries], scope: str, simulated: bool) -> Table:
    rows: list[list[Cell]] = []
    for each in series:
        known, errors = forecasts(each.scores), map(calibration_error, each.scores.by_seed())
        error = MeanAndSd.of(error for error in errors if error is not None)
        rows.append([each.name, _share(known, each.scores), mean_confidence(known), known.accuracy, error])
    titles = "Items with a probability", "Mean probability", "Their accuracy"
    columns = [Column("Strategy"), *(Column(title, "percent") for title in titles)]
    columns.append(Column("Calibration error", "percent", "spread"))
    note = (
        "The probability is that of the predicted option. The expected calibration error is the mean gap "
        f"between probability and accuracy over {BINS} bins of equal width, weighted by their items. Chance "
        "alone makes it several points on a few hundred items."
    )
    note += " It is the mean ± SD over seeds." * any(each.scores.seeds > 1 for each in series)
    return Table("calibration", "Calibration", note + scope, columns, rows, simulated)


def _coverage_table(series: Sequence[ForecastSeries], scope: str, simulated: bool) -> Table:
    rows: list[list[Cell]] = []
    for each in series:
        for threshold in _THRESHOLDS:
            answered = forecasts(each.scores, threshold)
            accuracy = answered.estimate if answered.items else None
            rows.append([each.name, threshold, _share(answered, each.scores), accuracy])
    columns = [Column("Strategy"), Column("Threshold", "id"), Column("Coverage", "percent")]
    columns.append(Column("Accuracy", "percent", "interval"))
    note = (
        "The share of items that `evolve predict --threshold` would answer, and the accuracy on those. The "
        "95% intervals are over groups, with any seeds pooled. A threshold that is chosen from this table "
        "needs other items to confirm its accuracy."
    )
    return Table("coverage", "Accuracy against coverage", note + scope, columns, rows, simulated)


def _figure(series: Sequence[ForecastSeries], scope: str, simulated: bool) -> Drawing:
    keys = [key(each.name, colour(each.style), marker(each.style), "-") for each in series]
    figure, (left, right) = panels(2, [*keys, key("perfectly calibrated", GREY, line="-")], height=2.8)
    left.plot([0, 100], [0, 100], color=GREY, linewidth=1)
    for each in series:
        _draw_bins(left, each)
        _draw_coverage(right, each)
    left.set(title="Calibration", xlabel="Probability of the prediction, %", ylabel="Accuracy, %")
    left.set(xlim=(0, 103), ylim=(-4, 104))
    right.set(title="Accuracy against coverage", xlabel="Items answered, most probable first, %")
    right.set(ylabel="Accuracy on those, %", xlim=(0, 103))
    caption = (
        f"Left: the accuracy in each of {BINS} bins of probability, with a marker's area growing with its "
        "items. Points below the diagonal are overconfident. Right: the accuracy when only the most probable "
        f"predictions are given. The lines leave out points of fewer than {_FEWEST_DRAWN} items."
    )
    caption += " Seeds are pooled." * any(each.scores.seeds > 1 for each in series)
    return finish(figure, "calibration", caption + scope, simulated)


def _draw_bins(axes: Axes, series: ForecastSeries) -> None:
    bins = confidence_bins(series.scores)
    xs, ys = [100 * each.confidence for each in bins], [100 * each.accuracy for each in bins]
    areas = [8 + 220 * each.items / sum(other.items for other in bins) for each in bins]
    joined = [n for n, each in enumerate(bins) if each.items >= _FEWEST_DRAWN * series.scores.seeds]
    axes.plot([xs[n] for n in joined], [ys[n] for n in joined], color=colour(series.style), linewidth=1)
    axes.scatter(xs, ys, areas, color=colour(series.style), marker=marker(series.style), zorder=3)


def _draw_coverage(axes: Axes, series: ForecastSeries) -> None:
    *curve, last = coverage_curve(series.scores)
    curve = [point for point in curve if round(point.coverage * series.scores.items, 6) >= _FEWEST_DRAWN]
    points = [*curve[:: len(curve) // _MOST_POINTS + 1], last]
    xs, ys = [100 * point.coverage for point in points], [100 * point.accuracy for point in points]
    axes.plot(xs, ys, color=colour(series.style), marker=marker(series.style), markevery=[-1])
