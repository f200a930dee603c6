"""The two checks without images: whether the model sees, and whether a gain needs the images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from evolve.diagnostics import sight_warnings
from evolve.records.events import Outcome
from evolve.records.scores import outcome_scores
from evolve.render.tables import Cell, Column, Table
from evolve.render.text import capitalised
from evolve.report.contrasts import StudyContrast
from evolve.report.results import Results
from evolve.report.sides import Side, on_shared_seeds, over_seeds
from evolve.stats.contrast import NO_CHANGE, contrast, difference_of_gains
from evolve.stats.estimate import Estimate
from evolve.stats.scores import ScoreTable

ShortcutVerdict = Literal["all", "part", "none", "unclear"]
_VERDICTS: dict[ShortcutVerdict, str] = {
    "all": "shortcut, which may be all of the gain",
    "part": "shortcut, for part of the gain",
    "none": "no shortcut shown",
    "unclear": "cannot tell",
}


@dataclass(frozen=True)
class BlindCheck:
    """A comparison on the test part, with and without images, on the seeds that have both."""

    contrast: StudyContrast
    # The scores of both sides without images.
    blind: tuple[ScoreTable, ScoreTable]
    with_images: Estimate
    without_images: Estimate
    # The first minus the second: the part of the difference that needs the images.
    due_to_images: Estimate

    @property
    def verdict(self) -> ShortcutVerdict:
        """How much of a gain a shortcut in the text may explain."""
        remains, needs_images = self.without_images.ci[0] > 0, self.due_to_images.ci[0] > 0
        if remains:
            return "part" if needs_images else "all"
        return "none" if needs_images else "unclear"


def blind_check(tested: StudyContrast) -> BlindCheck | None:
    """Return a comparison repeated without images, or None if no seed has both sides scored that way."""
    scored = (Side(side.study, [r for r in side.results if r.blind]) for side in (tested.a, tested.b))
    a, b = on_shared_seeds(*scored)
    if not a.results:
        return None
    seeing, blind = (a.scores(), b.scores()), (a.blind_scores(), b.blind_scores())
    if tested.unchanged:
        return BlindCheck(tested, blind, NO_CHANGE, NO_CHANGE, NO_CHANGE)
    with_images, without_images = contrast(*seeing).estimate, contrast(*blind).estimate
    return BlindCheck(tested, blind, with_images, without_images, difference_of_gains(seeing, blind))


def _starts_on_mini(study: Results) -> dict[str, tuple[Sequence[Outcome], Sequence[Outcome]]]:
    """Return each start's outcomes on the mini, with and without images. A strategy's seeds share them."""
    firsts = [(run.strategy, run.waves[0]) for run in study.study.runs if run.waves and run.waves[0].blind]
    return {strategy: (wave.candidates[0].outcomes, wave.blind) for strategy, wave in firsts}


def blindness_warnings(study: Results, only: str | None = None) -> Iterator[str]:
    """Yield a warning for each strategy, or `only` one, whose start does not clearly use the images."""
    for strategy, (seeing, blind) in _starts_on_mini(study).items():
        if only not in (None, strategy):
            continue
        options = [len(study.study.items[outcome.id].options) for outcome in seeing]
        weights = outcome_scores(seeing, study.study.items, study.objective).class_weights
        yield from sight_warnings(f"The start of {strategy}", seeing, blind, options, weights)


def uses_images(side: Side) -> bool:
    """Whether the test part shows that a side does better with its images than without."""
    scored = Side(side.study, [result for result in side.results if result.blind])
    return bool(scored.results) and contrast(scored.scores(), scored.blind_scores()).estimate.sign > 0


def sight_table(study: Results) -> Table | None:
    """Return the table of each start's score with and without images, if any was scored without."""
    rows: list[list[Cell]] = []
    for strategy, on_mini in _starts_on_mini(study).items():
        seeing, without = (
            outcome_scores(outcomes, study.study.items, study.objective) for outcomes in on_mini
        )
        rows.append([strategy, "mini", *_sight_row(study, seeing, without)])
        for result in study.at(strategy)[:1]:
            if blind := result.unsearched.blind:
                rows.append([strategy, "test", *_sight_row(study, result.unsearched.scores("test"), blind)])
    columns = [Column("Start of"), Column("Part"), Column("Items", "count")]
    columns += [Column(title, "percent") for title in ("With images", "Without images", "Chance")]
    columns.append(Column("Gain from the images", "points", "interval"))
    note = (
        f"{capitalised(study.objective.label)} of each starting strategy, and of the same calls with every "
        "image withheld. If the images add little, the model may not see them. If the score without them is "
        "well above chance, the text alone gives some answers away. The 95% intervals are over groups."
    )
    return (
        Table("sight", "Does the model see?", note, columns, rows, study.record.simulated) if rows else None
    )


def _sight_row(study: Results, seeing: ScoreTable, blind: ScoreTable) -> list[Cell]:
    chance = fmean(1 / len(study.study.items[id_].options) for id_ in seeing.ids)
    if seeing.by_class:
        chance = study.constants["balanced"].scores(seeing).value
    gain = contrast(seeing, blind.of(seeing.ids)).estimate
    return [seeing.items, seeing.value, blind.value, chance, gain]


def shortcut_table(study: Results, contrasts: Sequence[StudyContrast]) -> Table | None:
    """Return the table of each strategy's gain over its start with and without images, if it has any."""
    checks = [check for c in contrasts if c.question == "evolution" and (check := blind_check(c))]
    columns = [Column("Strategy"), Column("Seeds", "count")]
    columns += [Column(f"{side} without images", "percent", "spread") for side in ("Selected", "Start")]
    gains = "Gain with images", "Gain without images", "Gain that needs the images"
    columns += [*(Column(title, "points", "interval") for title in gains), Column("Verdict")]
    rows: list[list[Cell]] = [
        [
            *(c.contrast.a.strategy, c.blind[0].seeds, over_seeds(c.blind[0]), over_seeds(c.blind[1])),
            *(c.with_images, c.without_images, c.due_to_images),
            _VERDICTS[c.verdict] if c.contrast.verdict == "gain" else "no gain is claimed",
        ]
        for c in checks
    ]
    note = (
        f"The selected strategy minus the start on the test part at budget {study.budget}, paired by item "
        "and seed. A gain that is still there without the images suggests a shortcut in the text. The gain "
        "that needs the images is the difference of the two gains. The 95% intervals are over groups and "
        "seeds. They are not corrected for multiple comparisons, so the verdicts are cautions, not claims."
    )
    title = "Does the gain need the images?"
    return Table("shortcuts", title, note, columns, rows, study.record.simulated) if rows else None
