"""The main results table, and the columns that other tables share with it."""

from statistics import fmean

from evolve.records.events import Usage
from evolve.render.tables import Cell, Column, Table
from evolve.render.text import capitalised
from evolve.report.results import Results
from evolve.report.sides import Side, all_sides, over_seeds

KEY_COLUMNS = [Column("Strategy"), Column("Budget", "id"), Column("Seeds", "count")]
SCORE_COLUMNS = [Column(title, "percent", "spread") for title in ("Holdout", "Test", "Start on test")]
_COLUMNS = [
    *KEY_COLUMNS,
    *SCORE_COLUMNS,
    Column("Invalid", "number"),
    Column("Unanswered", "number"),
    Column("Test calls", "count"),
    Column("Test tokens", "count"),
    Column("Test seconds", "number"),
    Column("Cached", "percent"),
    Column("Search calls", "count"),
]


def key_cells(side: Side) -> list[Cell]:
    """Return a side's cells in `KEY_COLUMNS`."""
    return [side.strategy, side.budget, len(side.results)]


def score_cells(side: Side) -> list[Cell]:
    """Return a side's cells in `SCORE_COLUMNS`."""
    return [over_seeds(scores) for scores in (side.scores("holdout"), side.scores(), side.start.scores())]


def main_table(results: Results) -> Table:
    """Return the table with a row for each strategy and budget."""
    note = (
        f"{capitalised(results.objective.label)} of the selected strategy on {results.record.positions} "
        "positions, mean ± SD over seeds. "
        "The other columns are means per run. Invalid counts invalid proposals. Unanswered counts test items "
        "with no readable answer, which are scored as wrong. Test calls, tokens and seconds are the cost of "
        "scoring the test part once, and Cached is the share of its prompt tokens that the server reused. "
        "Search calls are the answerer's calls during the search."
    )
    note += " Baselines are not searched, and have budget 0." * bool(results.record.baselines)
    sides, columns = all_sides(results), [*_COLUMNS]
    rows = [_row(side) for side in sides]
    if results.objective.name != "accuracy":
        place = len(KEY_COLUMNS) + len(SCORE_COLUMNS)
        columns.insert(place, Column("Test accuracy", "percent"))
        for row, side in zip(rows, sides, strict=True):
            row.insert(place, side.scores().accuracy)
    if follow_ups := _follow_up_note(results):
        for row, side in zip(rows, sides, strict=True):
            row.append(fmean(result.scoring("test").usage.follow_ups for result in side.results))
        columns.append(Column("Follow-ups", "number"))
        note += f" {follow_ups}"
    elif results.all and _every_reply_was_read(results):
        note += " No reply in the search or in these test scorings was unclear and needed a follow-up call."
    if results.has_pipeline:
        for row, side in zip(rows, sides, strict=True):
            row.append(fmean(result.search_tokens for result in side.results))
        columns.append(Column("Search tokens", "count"))
        note += (
            " The calls of pipelines differ widely in size, so compare costs by tokens. Here they cover "
            f"every model, and are not weighted by price.{results.holdout_note}"
        )
    return Table("main", "Main results", note, columns, rows, results.record.simulated)


def _every_reply_was_read(results: Results) -> bool:
    """Whether every view gave a letter. A study without follow-up calls may have unclear replies."""
    searched = (candidate.outcomes for run in results.study.runs for candidate in run.candidates)
    tested = (result.scoring("test").outcomes for result in results.all)
    return not any("-" in outcome.votes for outcomes in (*searched, *tested) for outcome in outcomes)


def _follow_up_note(results: Results) -> str:
    """Return how often an unclear reply needed a follow-up, or "" if none did."""
    test = sum((result.scoring("test").usage for result in results.all), Usage())
    search = sum((run.usage(run.wave)[0] for run in results.study.runs), Usage())
    if not test.follow_ups and not search.follow_ups:
        return ""
    on_test, in_search = (
        usage.follow_ups / max(1, usage.calls - usage.follow_ups) for usage in (test, search)
    )
    return (
        "Follow-ups are those of the test calls that asked again for the letter, after a reply that was not "
        f"clear. They were needed for {on_test:.1%} of the replies on the test part and {in_search:.1%} of "
        "those in the search."
    )


def _row(side: Side) -> list[Cell]:
    runs = side.results
    tests = [result.scoring("test") for result in runs]
    return [
        *key_cells(side),
        *score_cells(side),
        fmean(result.invalid for result in runs),
        side.scores().unanswered / len(runs),
        fmean(test.usage.calls for test in tests),
        fmean(test.usage.tokens for test in tests),
        fmean(test.usage.seconds for test in tests),
        sum((test.usage for test in tests), Usage()).cached_rate,
        fmean(result.search_calls for result in runs),
    ]
