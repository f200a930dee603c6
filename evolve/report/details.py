"""The report's detailed tables: comparisons, positions, breakdowns, runs and uses of the test part."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean

from evolve.errors import InputError
from evolve.messages import counted
from evolve.records.folder import ItemRecord
from evolve.render.tables import Cell, Column, MeanAndSd, Table
from evolve.render.text import file_names
from evolve.report.budgets import stage_accuracies
from evolve.report.contrasts import OTHER_POSITIONS, Contrast, accuracy_estimate, difference
from evolve.report.results import Results
from evolve.report.table import KEY_COLUMNS

# Without `by`, this many metadata columns are shown, each with at most this many values.
_MAX_COLUMNS, _MAX_VALUES = 4, 12
_BUILT_IN: dict[str, Callable[[ItemRecord], str]] = {
    "image count": lambda item: str(len(item.images)),
    "answer": lambda item: item.answer,
    "group": lambda item: item.group,
}


def contrast_table(
    contrasts: Sequence[Contrast], family: Sequence[Contrast], simulated: bool, others_tested: int = 0
) -> Table:
    """Return the table of `contrasts`. Holm's correction covered `family`, and `others_tested` more tests."""
    others = [OTHER_POSITIONS[contrast.a.study.record.positions] for contrast in contrasts]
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
            *(
                c.label,
                len(c.a.results),
                c.estimate,
                c.p,
                None if c.primary else c.holm,
                c.verdict,
                c.recompute(positions=other),
            ),
            *(c.recompute(method="bootstrap"), c.recompute(method="item-bootstrap")),
        ]
        for c, other in zip(contrasts, others, strict=True)
    ]
    tested = sum(contrast.counted for contrast in family) + others_tested
    note = (
        "Test accuracy of the first minus the second, paired by item and seed. The 95% interval is a "
        "jackknife over groups that includes variation over seeds. Verdicts follow Holm's correction over "
        f"the report's {counted(tested, 'comparison')} of strategies that differ. "
        "Unchanged means that every seed kept the same strategy; another seed might not. "
        "The item-level bootstrap treats items as independent, so it is too narrow where groups differ; "
        "it is shown only for comparison with published work, and no verdict uses it."
    )
    if any(contrast.primary for contrast in contrasts):
        note += " The primary comparison was declared beforehand, so its verdict follows its own p."
    return Table("comparisons", "Paired comparisons", note, columns, rows, simulated)


def position_table(study: Results) -> Table:
    """Return the table of test accuracy on published and on balanced positions."""
    columns = [
        *KEY_COLUMNS,
        Column("Published", "percent", "spread"),
        Column("Balanced", "percent", "spread"),
        Column("Published minus balanced", "points", "interval"),
        Column("Ties, published", "percent"),
        Column("Ties, balanced", "percent"),
    ]
    rows = []
    for strategy, budget, results in study.by_strategy_and_budget():
        both = [[r.scoring("test", positions) for r in results] for positions in ("published", "balanced")]
        scores = study.scores(results, "test", "published"), study.scores(results, "test", "balanced")
        row: list[Cell] = [strategy, budget, len(results)]
        row += [MeanAndSd.of(scoring.accuracy for scoring in scorings) for scorings in both]
        row.append(difference(*scores, study.groups("test")))
        rows.append(row + [fmean(len(o.tied) > 1 for s in scorings for o in s.outcomes) for scorings in both])
    letter, count = Counter(item.answer for item in study.items("test")).most_common(1)[0]
    note = (
        "Test accuracy with the options as published, and reordered so that gold is spread evenly over the "
        "letters. Ties is the share of items that a tie-break decided. As published, always answering "
        f"{letter} scores {count / len(study.items('test')):.1%}."
    )
    return Table("positions", "Published and balanced positions", note, columns, rows, study.record.simulated)


def _metadata_columns(study: Results) -> list[str]:
    return sorted({key for item in study.study.items.values() for key in item.metadata})


def _find_column(column: str, study: Results) -> str | None:
    """Return the study's name for a column, ignoring case and separators, or None if it has none."""

    def normalise(name: str) -> str:
        return name.strip().lower().replace("_", " ").replace("-", " ")

    known = [*_metadata_columns(study), *_BUILT_IN]
    return (
        column
        if column in known
        else next((name for name in known if normalise(name) == normalise(column)), None)
    )


def check_columns(studies: Sequence[Results], by: Sequence[str], others: Sequence[str] = ()) -> None:
    """Raise `InputError` if `by` names a column that is in none of the studies, nor among `others`."""
    for column in by:
        if column.strip().lower() not in others and not any(_find_column(column, s) for s in studies):
            known = dict.fromkeys(
                [*(key for study in studies for key in (*_metadata_columns(study), *_BUILT_IN)), *others]
            )
            raise InputError(
                f"--by {column!r}: the items have no such column. Use one of: {', '.join(known)}."
            )


def breakdowns(study: Results, by: Sequence[str]) -> list[Table]:
    """Return tables of test accuracy by image count, and by the columns in `by` or the default ones."""
    if by:
        chosen = [name for column in by if (name := _find_column(column, study))]
    else:
        suitable = [c for c in _metadata_columns(study) if 1 < len(_strata(study, c)) <= _MAX_VALUES]
        chosen = [*suitable[:_MAX_COLUMNS], "answer"]
    columns = list(dict.fromkeys(["image count", *chosen]))
    return [_breakdown(study, *named) for named in zip(columns, file_names(columns), strict=True)]


def _strata(study: Results, column: str) -> dict[str, list[int]]:
    """Return, for each value of the column, the indices in `items("test")` that have it."""
    read = None if column in _metadata_columns(study) else _BUILT_IN[column]
    strata = defaultdict(list)
    for index, item in enumerate(study.items("test")):
        strata[(read(item) if read else item.metadata.get(column)) or "(none)"].append(index)
    return dict(sorted(strata.items(), key=lambda pair: (pair[0].isdecimal() and len(pair[0]), pair[0])))


def _breakdown(study: Results, column: str, name: str) -> Table:
    columns = [Column(column), Column("Items", "count"), Column("Groups", "count")]
    columns += [Column(strategy, "percent", "interval") for strategy in study.strategies]
    scores = [study.scores(study.at(strategy), "test") for strategy in study.strategies]
    every_group = study.groups("test")
    rows: list[list[Cell]] = []
    for value, members in _strata(study, column).items():
        groups = [every_group[index] for index in members]
        rows.append(
            [
                value,
                len(members),
                len(set(groups)),
                *(accuracy_estimate(m[:, members], groups) for m in scores),
            ]
        )
    note = f"Budget {study.budget}, mean over seeds. The 95% intervals are uncorrected, so only exploratory."
    return Table(f"by-{name}", f"Test accuracy by {column}", note, columns, rows, study.record.simulated)


def run_table(study: Results) -> Table:
    """Return the table of what each run selected at each budget."""
    columns = [Column("Strategy"), Column("Seed", "id"), Column("Budget", "id"), Column("Selected")]
    columns += [Column("Generation", "id"), *(Column(p, "percent") for p in ("Search", "Holdout", "Test"))]
    columns += [Column("Stopped early", "count"), Column("Invalid", "count"), Column("Why selected")]
    rows: list[list[Cell]] = []
    for result in study.all:
        chosen, statuses = result.selection, Counter(c.status for c in result.candidates)
        row: list[Cell] = [
            result.run.strategy,
            result.run.seed,
            chosen.budget,
            chosen.hash,
            chosen.generation,
        ]
        rows.append([*row, *stage_accuracies(result), statuses["stopped"], result.invalid, chosen.reason])
    note = "What each run selected at each budget. Generation 0 is the start."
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
        for strategy in study.strategies:
            results = study.at(strategy)
            row: list[Cell] = [study.name, model, study.record.positions, len(study.items("test"))]
            row += [strategy, study.budget, len(results)]
            row += [
                MeanAndSd.of(r.scoring("test", start=start).accuracy for r in results)
                for start in (False, True)
            ]
            rows.append([*row, fmean(result.search_calls for result in results)])
    note = "Mean ± SD over seeds. Accuracies on different test items or positions cannot be compared."
    simulated = any(study.record.simulated for study in studies)
    return Table("studies", "The studies side by side", note, columns, rows, simulated)
