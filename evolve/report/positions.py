"""The gain over the start on published positions, beside the gain on balanced ones."""

from collections.abc import Sequence

from evolve.render.tables import Cell, Column, Table
from evolve.report.objective import measure
from evolve.report.results import Results
from evolve.report.sides import Side, all_sides
from evolve.report.table import KEY_COLUMNS, key_cells
from evolve.stats.contrast import NO_CHANGE, contrast, difference_of_gains
from evolve.stats.estimate import Estimate


def _gains(side: Side) -> list[Estimate]:
    """Return the gain on published positions, on balanced ones, and the first minus the second."""
    if side.kept_start:
        return [NO_CHANGE] * 3
    published = side.scores("test", "published"), side.start.scores("test", "published")
    balanced = side.scores("test", "balanced"), side.start.scores("test", "balanced")
    return [
        contrast(*published).estimate,
        contrast(*balanced).estimate,
        difference_of_gains(published, balanced),
    ]


def position_gain_table(studies: Sequence[Results]) -> Table | None:
    """Return the table of both gains for one study, or for a grid's cells. None if nothing was searched."""
    several = len(studies) > 1
    columns = [*[Column("Cell")] * several, *KEY_COLUMNS]
    titles = "Gain on published positions", "Gain on balanced positions", "Published minus balanced"
    columns += [Column(title, "points", "interval") for title in titles]
    rows: list[list[Cell]] = [
        [*[study.name] * several, *key_cells(side), *_gains(side)]
        for study in studies
        for side in all_sides(study)
        if side.budget
    ]
    note = (
        f"Test {measure(studies)} of the selected strategy minus that of its start, with the options as "
        "published and reordered to spread gold evenly over the letters. A gain that is larger on published "
        "positions may "
        f"come from where the data puts its answers. The search used {studies[0].record.positions} "
        "positions. The 95% intervals are over groups and seeds, and are not corrected for multiple tests."
    )
    title = "The gain on published and balanced positions"
    simulated = any(study.record.simulated for study in studies)
    return Table("position-gains", title, note, columns, rows, simulated) if rows else None
