"""The results by class: recall and precision, the confusion matrix, the ROC curve and the operating point."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from matplotlib.axes import Axes

from evolve.render.plots import GREY, INK, Drawing, canvas, colour, finish, key, panels
from evolve.render.tables import Cell, Column, Table
from evolve.render.text import shorten
from evolve.report.folds import strategy_to_keep
from evolve.report.results import Results, RunResult
from evolve.stats.answers import ClassAnswers
from evolve.stats.confusion import confusion_matrix, precision, recall
from evolve.stats.objective import OperatingPoint, ranking
from evolve.stats.scores import ScoreTable

_NO_CLASS = "no answer or other"
# With more classes, the counts would not fit their boxes.
_MOST_WRITTEN = 10


@dataclass(frozen=True)
class ClassResults:
    """Some systems' answers to the same items, by the systems' names. Each table has one seed."""

    systems: Mapping[str, ScoreTable]
    # A sentence on what the systems and the items are.
    scope: str
    simulated: bool
    point: OperatingPoint | None = None

    @property
    def answers(self) -> dict[str, ClassAnswers]:
        return {name: scores.answers[0][0] for name, scores in self.systems.items()}

    @property
    def first(self) -> ScoreTable:
        return next(iter(self.systems.values()))

    @property
    def classes(self) -> tuple[str, ...]:
        return self.first.objective.classes

    @property
    def positive(self) -> int:
        """Of two classes, the operating point's, or else the rarer."""
        return self.classes.index(self.point.positive) if self.point else 1


def study_classes(study: Results) -> tuple[list[Table], list[Drawing]]:
    """Return the tables and figures of a study's start and winner, or nothing if it has no classes."""
    if not (study.objective.classes and (kept := strategy_to_keep(study))):
        return [], []
    winner = _over_folds(study, kept[1])
    scope = f"The winner is {winner.run.name} at budget {winner.selection.budget}, on the test part."
    if len(winner.by_fold) > 1:
        scope = f"The winner is what {winner.run.name} selected in each fold, on that fold's test part."
    systems = {"Start": winner.unsearched.scores("test"), "Winner": winner.scores("test")}
    return class_parts(ClassResults(systems, scope, study.record.simulated, study.record.operating_point))


def _over_folds(study: Results, winner: RunResult) -> RunResult:
    return next(result for result in study.all if winner in result.by_fold)


def winner_at_point(study: Results, winner: RunResult, point: OperatingPoint) -> tuple[float, float]:
    """Return the winner's sensitivity and specificity on the test part, as in the operating point's table."""
    scores = _over_folds(study, winner).scores("test")
    answers, positive = scores.answers[0][0], scores.objective.classes.index(point.positive)
    right = answers.predicted == answers.gold
    return float(right[answers.gold == positive].mean()), float(right[answers.gold == 1 - positive].mean())


def class_parts(results: ClassResults) -> tuple[list[Table], list[Drawing]]:
    tables, drawings = [_class_table(results), _confusion_table(results)], [_confusion_figure(results)]
    if results.point:
        tables.append(_point_table(results, results.point))
    both = len(results.classes) == len(results.first.objective.present(results.first.answers[0][0].gold)) == 2
    if both and any(answers.has_probabilities for answers in results.answers.values()):
        drawings.append(_roc_figure(results))
    return tables, drawings


def _class_table(results: ClassResults) -> Table:
    groups, gold, shares = results.first.groups, results.first.answers[0][0].gold, (recall, precision)
    columns = [Column("Class"), Column("Items", "count")]
    titles = [f"{name} {share.__name__}" for share in shares for name in results.systems]
    columns += [Column(title, "percent", "interval") for title in titles]
    rows: list[list[Cell]] = [
        [
            name,
            int((gold == code).sum()),
            *(f(a, groups, code) for f in shares for a in results.answers.values()),
        ]
        for code, name in enumerate(results.classes)
    ]
    note = (
        f"{results.scope} Recall is the share of a class's items that were given it, and precision the share "
        "of the items given it that have it. The 95% intervals are over groups, and are not corrected."
    )
    if others := int((gold >= len(results.classes)).sum()):
        note += f" The gold answer of {others:,} of the items is none of these classes."
    return Table("classes", "Recall and precision", note, columns, rows, results.simulated)


def _confusion_table(results: ClassResults) -> Table:
    columns = [Column("Strategy"), Column("Gold")]
    columns += [Column(f"Said {name}", "count") for name in results.classes] + [
        Column(_NO_CLASS.capitalize(), "count")
    ]
    rows: list[list[Cell]] = [
        [system, name, *counts]
        for system, answers in results.answers.items()
        for name, counts in zip(results.classes, confusion_matrix(answers).tolist(), strict=True)
    ]
    note = f"{results.scope} The number of items with each gold class and each answer."
    return Table("confusion", "Confusion matrix", note, columns, rows, results.simulated)


def _point_table(results: ClassResults, point: OperatingPoint) -> Table:
    columns = [Column("Strategy"), Column(f"Target {point.measure}", "percent")]
    columns += [Column(f"Test {name}", "percent", "interval") for name in ("sensitivity", "specificity")]
    codes = results.positive, 1 - results.positive
    rows: list[list[Cell]] = [
        [
            name,
            point.target if name == "Winner" else None,
            *(recall(a, results.first.groups, c) for c in codes),
        ]
        for name, a in results.answers.items()
    ]
    note = (
        f"{results.scope} The positive class is {point.positive!r}. The winner's threshold was set without "
        "the test part, so its test value may miss the target. The 95% intervals are over groups."
    )
    return Table("operating-point", "The operating point", note, columns, rows, results.simulated)


def _confusion_figure(results: ClassResults) -> Drawing:
    matrices = {name: confusion_matrix(answers) for name, answers in results.answers.items()}
    names = [shorten(name, 18) for name in results.classes]
    said = [*names, _NO_CLASS] if any(matrix[:, -1].any() for matrix in matrices.values()) else names
    margin, slanted = 0.45 + 0.065 * max(map(len, names)), len(said) > 3
    box = min(0.9, (4.3 - margin) / len(said))
    bottom = 0.45 + 0.05 * max(map(len, said)) if slanted else 0.65
    figure, page = canvas(height := 0.55 + box * len(names) + bottom)
    for index, (system, matrix) in enumerate(matrices.items()):
        counts = matrix[:, : len(said)]
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        place = 4.4 * index + margin + 0.1, height - bottom, box * len(said), -box * len(names)
        axes = page.inset_axes((place[0], place[1] + place[3], place[2], -place[3]), transform=page.transData)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        for (row, column), count in np.ndenumerate(counts) if len(names) <= _MOST_WRITTEN else ():
            ink = "white" if shares[row, column] > 0.6 else INK
            axes.text(
                column, row, f"{count:,}", ha="center", va="center", color=ink, size=8 + 2 * (box > 0.5)
            )
        size = min(8.5, 60 * box)
        axes.set_yticks(range(len(names)), names, size=size)
        labels = said if slanted else [name.replace(" or ", "\nor ") for name in said]
        axes.set_xticks(
            range(len(said)), labels, size=size, rotation=40 * slanted, ha="right" if slanted else "center"
        )
        axes.set(title=system, xlabel="Answer", ylabel="Gold")
        axes.grid(False)
    caption = f"{results.scope} A box is darker the more of its row's items it has."
    return finish(figure, "confusion", caption, results.simulated)


def _roc_figure(results: ClassResults) -> Drawing:
    systems = {name: s for name, s in results.systems.items() if s.answers[0][0].has_probabilities}
    colours = dict(zip(reversed(systems), (colour(0), colour(1)), strict=False))
    keys = [key(name, colours[name], "o", "-") for name in systems]
    keys += [key("target", INK, line="-")] if results.point else []
    figure, (axes,) = panels(1, keys, height=3.2)
    axes.plot([0, 100], [0, 100], color=GREY, linewidth=1)
    areas = []
    for name, scores in systems.items():
        answers = replace(scores.answers[0][0], objective=replace(scores.objective, name="auc"))
        _draw_roc(axes, answers, results.positive, colours[name])
        area = replace(scores, answers=[[answers]]).estimate
        areas.append(f"{name}: AUC {area.value:.1%} (95% interval {area.ci[0]:.1%} to {area.ci[1]:.1%}).")
    if (point := results.point) and point.measure == "sensitivity":
        axes.axhline(100 * point.target, color=INK, linewidth=0.8)
    elif point:
        axes.axvline(100 * (1 - point.target), color=INK, linewidth=0.8)
    axes.set(xlim=(-2, 102), ylim=(-2, 102), xlabel="100 - specificity, %", ylabel="Sensitivity, %")
    axes.set_aspect("equal", anchor="W")
    caption = (
        f"The ROC curve for {results.classes[results.positive]!r}. {results.scope} A dot marks the answers "
        f"that were given. {' '.join(areas)}"
    )
    return finish(figure, "roc", caption, results.simulated)


def _draw_roc(axes: Axes, answers: ClassAnswers, positive: int, color: str) -> None:
    from sklearn.metrics import roc_curve

    parts = list(answers.parts())
    for _, (gold, _, probabilities) in parts:
        false, true, _ = roc_curve(gold == positive, ranking(gold, probabilities, positive))
        axes.plot(100 * false, 100 * true, color=color, alpha=1 if len(parts) == 1 else 0.45)
    right = answers.predicted == answers.gold
    has = answers.gold == positive
    axes.plot(
        100 * (1 - right[~has].mean()), 100 * right[has].mean(), "o", color=color, markersize=8, zorder=3
    )
