"""What a page says about its objective: the reason for it, a constant's score, and what can be detected."""

from collections.abc import Sequence

from evolve.messages import counted
from evolve.render.tables import Cell, Column, Table
from evolve.render.text import one_line
from evolve.report.results import Results
from evolve.report.sides import main_sides, over_seeds
from evolve.stats.contrast import lead_over
from evolve.stats.objective import measure_of
from evolve.stats.power import detectable_in, effective_groups
from evolve.stats.scores import ScoreTable


def describe_objective(study: Results) -> str:
    """Say which objective a study has and why, and what the best constant answer scores."""
    constant, test = study.constants[study.record.positions], study.gold("test")
    score = f"{constant.scores(test).value:.1%} on {study.test_part.lower()}"
    return one_line(f"{study.objective.sentence} The best constant answer, {constant.label}, scores {score}.")


def measure(studies: Sequence[Results]) -> str:
    """Return the word for the scores of some studies: their objective, or "score" if they have several."""
    return measure_of(study.objective for study in studies)


def mixed_note(studies: Sequence[Results]) -> str:
    """Return a sentence that names each study's objective, if they have several."""
    each = "; ".join(f"{study.objective.label} in {study.name}" for study in studies)
    return f" The score is {each}." if measure(studies) == "score" else ""


def constant_table(studies: Sequence[Results]) -> Table | None:
    """Return the table of each start and selection against the best constant answer, in a study or cells."""
    several = len(studies) > 1
    rows: list[list[Cell]] = []
    for study in studies:
        label = study.constants[study.record.positions].label
        for main in main_sides(study):
            sides = {main.label: main} | ({} if main.kept_start else {f"{main.strategy}, start": main.start})
            for name, side in sides.items():
                scores, constant = side.scores(), side.constant_scores()
                lead = lead_over(scores, constant)
                row: list[Cell] = [name, over_seeds(scores), label, constant.value, lead]
                rows.append([*[study.name] * several, *row, "yes" if lead.sign > 0 else "not shown"])
    columns = [*[Column("Cell")] * several, Column("Strategy"), Column("Test", "percent", "spread")]
    columns += [Column("Constant answer"), Column("Constant on test", "percent")]
    columns += [Column("Difference", "points", "interval"), Column("Beats it")]
    note = (
        f"Test {measure(studies)}, beside that of the constant answer that does best off the test part. "
        "A lead over another strategy counts as a gain only if this 95% interval also lies above zero."
    ) + mixed_note(studies)
    simulated = any(study.record.simulated for study in studies)
    return Table("constant", "Against a constant answer", note, columns, rows, simulated) if rows else None


def describe_power(subject: str, items: ScoreTable) -> str:
    """Say how small a difference a table's items can detect, so that a null result is not over-read."""
    groups = items.groups
    part = (
        f"{subject}, {counted(len(groups), 'item')} in {counted(len(set(groups)), 'group')} "
        f"({effective_groups(groups):.1f} effective),"
    )
    if (smallest := detectable_in(items)) >= 1:
        return f"{part} is too small to detect a difference of any size reliably."
    unit = f"points of {items.objective.label}" if items.by_class else "points"
    return (
        f"{part} can detect a difference of about {100 * smallest:.1f} {unit}; a smaller real difference "
        "may be missed. This assumes one comparison at 80% power, strategies that disagree on a fifth of the "
        "items, and an SD of 5 points between groups. Holm's correction raises the figure, and so does "
        "having only a few seeds with different results."
    )
