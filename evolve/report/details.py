"""The report's detailed tables: comparisons, positions, runs and uses of the test part."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import get_args

from evolve.messages import counted
from evolve.records.events import Positions
from evolve.render.tables import Cell, Column, Table
from evolve.render.text import capitalised
from evolve.report.budgets import stage_scores
from evolve.report.contrasts import OTHER_POSITIONS, StudyContrast
from evolve.report.objective import measure, mixed_note
from evolve.report.results import Results, combines
from evolve.report.sides import all_sides, main_sides, over_seeds
from evolve.report.table import KEY_COLUMNS, key_cells
from evolve.stats.contrast import contrast
from evolve.stats.objective import measure_of


def contrast_table(contrasts: Sequence[StudyContrast], tests: int, simulated: bool) -> Table:
    """Return the table of `contrasts`. `tests` is the size of Holm's family."""
    others = [OTHER_POSITIONS[c.a.study.record.positions] for c in contrasts]
    columns = [
        Column("Comparison"),
        Column("Seeds", "count"),
        Column("Difference", "points", "interval"),
        Column("p", "p"),
        Column("Holm p", "p"),
        Column("Verdict"),
        Column(f"On {others[0] if len(set(others)) == 1 else 'the other'} positions", "points", "interval"),
        Column("Group bootstrap", "points", "interval"),
        Column("Item-level bootstrap (ignores groups)", "points", "interval"),
    ]
    rows: list[list[Cell]] = [
        [
            *(c.label, c.seeds, c.estimate, c.p, None if c.primary and c.holm == c.p else c.holm, c.verdict),
            c.recompute(positions=other),
            *(c.recompute(method="bootstrap"), c.recompute(method="item-bootstrap")),
        ]
        for c, other in zip(contrasts, others, strict=True)
    ]
    note = (
        f"Test {measure_of(c.objective for c in contrasts)} of the first minus the second, paired by item "
        "and seed. The 95% interval is a jackknife over groups that includes variation over seeds. Verdicts "
        f"follow Holm's correction over the report's {counted(tests, 'comparison')} of strategies that "
        "differ. A lead is a gain only if its side is also shown to beat a constant answer. "
        "Unchanged means that every seed kept the same strategy; another seed might not. "
        "The item-level bootstrap treats items as independent, so it is too narrow where groups differ; "
        "it is shown only for comparison with published work, and no verdict uses it."
    )
    if any(c.primary for c in contrasts):
        note += " The primary comparison is tested first, and the others only if it shows a difference."
    return Table("comparisons", "Paired comparisons", note, columns, rows, simulated)


def position_table(study: Results) -> Table:
    """Return the table of test scores on published and on balanced positions."""
    columns = [
        *KEY_COLUMNS,
        Column("Published", "percent", "spread"),
        Column("Balanced", "percent", "spread"),
        Column("Published minus balanced", "points", "interval"),
        Column("Ties, published", "percent"),
        Column("Ties, balanced", "percent"),
    ]
    rows = []
    for side in all_sides(study):
        scores = [side.scores("test", positions) for positions in get_args(Positions)]
        both = [[r.scoring("test", positions) for r in side.results] for positions in get_args(Positions)]
        ties = [fmean(len(o.tied) > 1 for s in scorings for o in s.outcomes) for scorings in both]
        rows.append([*key_cells(side), *map(over_seeds, scores), contrast(*scores).estimate, *ties])
    letter, count = Counter(item.answer for item in study.items("test")).most_common(1)[0]
    note = (
        f"Test {study.objective.label} with the options as published, and reordered so that gold is spread "
        "evenly over the letters. Ties is the share of items that a tie-break decided. As published, "
        f"{letter} is the gold letter of {count / len(study.items('test')):.1%} of the items."
    )
    return Table("positions", "Published and balanced positions", note, columns, rows, study.record.simulated)


def run_table(study: Results) -> Table:
    """Return the table of what each run selected at each budget."""
    columns = [Column("Strategy"), Column("Seed", "id"), Column("Budget", "id"), Column("Selected")]
    columns += [Column("Generation", "id"), *(Column(p, "percent") for p in ("Search", "Holdout", "Test"))]
    columns += [Column("Stopped early", "count"), Column("Invalid", "count"), Column("Why selected")]
    rows: list[list[Cell]] = []
    for result in (result for result in study.all if result.run.strategy not in study.record.baselines):
        chosen, statuses = result.selection, Counter(c.status for c in result.candidates)
        row: list[Cell] = [result.run.strategy, result.run.seed, chosen.budget, chosen.hash]
        rows.append(
            [
                *row,
                chosen.generation,
                *stage_scores(result),
                statuses["stopped"],
                result.invalid,
                chosen.reason,
            ]
        )
    note = "What each run selected at each budget. Generation 0 is the start."
    if any(combines(result.run) for result in study.all):
        note += " A pipeline has the generation of its newest reading, and stops those that it sets aside."
    return Table("runs", "Every run", note, columns, rows, study.record.simulated)


def scorings_table(study: Results) -> Table:
    """Return the table of every time that the test part was scored."""
    uses = study.study.test_uses
    columns = [*map(Column, ("Time", "By", "Model", "Strategy hash", "Positions"))]
    columns += [Column("Items", "count"), Column("Accuracy", "percent")]
    rows: list[list[Cell]] = [[u.time, u.by, u.model, u.hash, u.positions, u.items, u.accuracy] for u in uses]
    blind = [(run, scoring) for run in study.study.runs for scoring in run.blind.values()]
    for run, s in blind:
        shown, model = f"{s.positions}, without images", study.record.answerer_model
        rows.append([s.time, run.name, model, s.hash, shown, len(s.outcomes), s.accuracy])
    rows.sort(key=lambda row: str(row[0]))
    runs = {run.name for run in study.study.runs}
    note = (
        f"The test part was scored {counted(len(uses), 'time')}, for "
        f"{counted(len({use.hash for use in uses}), 'distinct strategy variant')}; "
        f"{sum(use.by not in runs for use in uses)} of those scorings came from outside this study's runs."
    )
    if ignored := sum(not use.counts_in(study.record) for use in uses):
        note += f" A simulator made {ignored:,} of them, which cannot have informed a choice."
    if blind:
        note += f" The runs also scored it {counted(len(blind), 'time')} without images."
    return Table("test-uses", "Uses of the test part", note, columns, rows, study.record.simulated)


def side_by_side(studies: Sequence[Results]) -> Table:
    """Return the table of several studies' main results."""
    columns = [*map(Column, ("Study", "Answerer", "Positions")), Column("Test items", "count"), *KEY_COLUMNS]
    columns += [Column("Test", "percent", "spread"), Column("Start on test", "percent", "spread")]
    columns.append(Column("Search calls", "count"))
    rows = []
    for study in studies:
        names = dict.fromkeys(str(model["model"]) for model in study.models.values())
        model = "simulated" if study.wholly_simulated else ", ".join(names)
        for side in main_sides(study):
            row: list[Cell] = [study.name, model, study.record.positions, len(study.items("test"))]
            row += [*key_cells(side), over_seeds(side.scores()), over_seeds(side.start.scores())]
            rows.append([*row, fmean(result.search_calls for result in side.results)])
    note = (
        f"{capitalised(measure(studies))}, mean ± SD over seeds. Scores on different test items or positions "
        f"cannot be compared.{mixed_note(studies)}"
    )
    simulated = any(study.record.simulated for study in studies)
    return Table("studies", "The studies side by side", note, columns, rows, simulated)
