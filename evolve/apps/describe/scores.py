"""The scores of several systems, and their text report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from evolve.apps.describe.metrics import Figure, Gap, System, SystemDifference, Tagging
from evolve.messages import counted, simulated_prefix
from evolve.render.text import one_line, shorten

_NONE = "-"


@dataclass(frozen=True)
class Scores:
    """The outcome of `score_descriptions` or `correct_descriptions`. Printing it gives the report."""

    # The first system's scores. `rsim` runs from 1 to 5.
    qaas: float | None
    ci: tuple[float, float] | None
    rsim: float | None
    # The number of images that have a reference, and the number of reference answers.
    images: int
    answers: int
    empty_references: int
    unjudged_references: int
    # The last system is the floor.
    systems: tuple[System, ...]
    differences: tuple[SystemDifference, ...]
    # The floor's answers, and whether they come from `train` or from the `references`.
    commonest: dict[str, str]
    commonest_from: str
    # The QAAS of the references' own descriptions, where their answers are given as well.
    judge_agreement: Figure | None = None
    tagging: Tagging | None = None
    calls: int = 0
    new_calls: int = 0
    tokens: int = 0
    simulated: bool = False
    warnings: tuple[str, ...] = ()
    out: Path | None = None
    # The number of groups that the intervals are computed over, or None if each image is its own.
    groups: int | None = None
    # The tagging of the model before it was tuned, where that model is compared too.
    untuned_tagging: Tagging | None = None

    def __str__(self) -> str:
        source = "the training set" if self.commonest_from == "train" else "these same references"
        units = "images" if self.groups is None else counted(self.groups, "group")
        lines = [
            f"{simulated_prefix(self.simulated)}{self.answers:,} reference answers "
            f"on {counted(self.images, 'image')}; "
            f"left out: {self.empty_references:,} empty, {self.unjudged_references:,} unjudged.",
            f"The floor gives each question's commonest answer in {source}. Intervals are 95%, over {units}.",
            *self._sample_notes(),
            "",
            *_table(_side_by_side(self.systems)),
            "",
            *_table(_pairs(self.differences, any(s.unjudged for s in self.systems))),
        ]
        if self.judge_agreement:
            lines += ["", f"The references' own descriptions get a QAAS of {_figure(self.judge_agreement)}."]
        if tagging := self.tagging:
            lines += [
                "",
                f"Tagging, %: {_precision_and_recall(tagging)}.",
                f"Truly hallucinated, %: {_share(tagging.hallucinated)}; {tagging.untagged:,} untagged.",
            ]
        if untuned := self.untuned_tagging:
            lines += [f"Untuned, %: {_precision_and_recall(untuned)}; {untuned.untagged:,} untagged."]
        if self.calls:
            lines += ["", f"{counted(self.calls, 'call')} ({self.new_calls:,} new), {self.tokens:,} tokens."]
        return "\n".join(lines + [f"Files: {self.out}"] * bool(self.out))

    def _sample_notes(self) -> Iterator[str]:
        shared, rated = self.systems[0].answers, [s.rsim.count for s in self.systems if s.rsim]
        if shared < self.answers:
            yield f"Every QAAS is on the {shared:,} answers judged for all; `could be` adds the rest."
        if rated and any(s.unrated for s in self.systems):
            yield f"Every R-Sim is on the same {rated[0]:,} images."


def _side_by_side(systems: Sequence[System]) -> list[list[str]]:
    rows = [
        ["", *(one_line(s.name) for s in systems)],
        ["QAAS, %", *(_span(s.qaas, s.ci) for s in systems)],
        ["R-Sim, 1 to 5", *(_figure(s.rsim, 1, ".2f") for s in systems)],
        ["Missing images", *(f"{s.missing:,}" for s in systems)],
    ]
    if any(s.unjudged or s.unrated for s in systems):
        rows += [
            ["Unjudged answers", *(f"{s.unjudged:,}" for s in systems)],
            ["QAAS could be", *(f"{100 * s.bounds[0]:.1f} to {100 * s.bounds[1]:.1f}" for s in systems)],
            ["Unrated images", *(f"{s.unrated:,}" for s in systems)],
        ]
    for question in systems[0].questions:
        rows.append([f"  {shorten(question, 40)}", *(_figure(s.questions[question]) for s in systems)])
    return rows


def _pairs(differences: Sequence[SystemDifference], unjudged: bool) -> list[list[str]]:
    rows = [["Difference", "QAAS, points", "p (Holm)", *["Could be"] * unjudged, "R-Sim"]]
    for one in differences:
        p = _NONE if one.p_holm is None else f"{one.p_holm:.2g}"
        bounds = [f"{100 * one.bounds[0]:+.1f} to {100 * one.bounds[1]:+.1f}"] * unjudged
        name = one_line(f"{one.a} - {one.b}")
        rows.append([name, _gap(one.qaas, 100, "+.1f"), p, *bounds, _gap(one.rsim, 1, "+.2f")])
    return rows


def _span(value: float | None, ci: tuple[float, float] | None, scale: int = 100, form: str = ".1f") -> str:
    if value is None or ci is None:
        return _NONE
    return f"{scale * value:{form}} [{scale * ci[0]:{form}}, {scale * ci[1]:{form}}]"


def _figure(figure: Figure | None, scale: int = 100, form: str = ".1f") -> str:
    return _span(figure.value, figure.ci, scale, form) if figure else _NONE


def _gap(gap: Gap | None, scale: int, form: str) -> str:
    return _span(gap.delta, gap.ci, scale, form) if gap else _NONE


def _precision_and_recall(tagging: Tagging) -> str:
    return f"precision {_share(tagging.precision)}, recall {_share(tagging.recall)}"


def _share(figure: Figure | None) -> str:
    return f"{_figure(figure)} of {figure.count:,} sentences" if figure else "undefined (of 0 sentences)"


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
