"""Tables of what each budget would have selected, what it cost, and how well its score generalised."""

from itertools import pairwise
from statistics import fmean
from typing import get_args

from evolve.records.events import Part, Usage
from evolve.records.journal import Run
from evolve.render.tables import Cell, Column, MeanAndSd, Table
from evolve.render.text import capitalised
from evolve.report.results import Results, RunResult
from evolve.report.sides import Side, budget_sides
from evolve.report.table import KEY_COLUMNS, key_cells
from evolve.stats.estimate import Estimate


def _estimates(side: Side) -> tuple[Estimate, Estimate, Estimate]:
    """Return the score on the holdout and on the test, and the test gain over the start."""
    return side.scores("holdout").estimate, side.scores().estimate, side.gain().estimate


def _steps(study: Results) -> list[Side]:
    return [side for strategy in study.searched for side in budget_sides(study, strategy)]


def budget_table(study: Results) -> Table:
    """Return the table of scores and gains at each budget."""
    columns = [
        *KEY_COLUMNS,
        Column("Holdout", "percent", "interval"),
        Column("Test", "percent", "interval"),
        Column("Test gain over start", "points", "interval"),
        Column("Test gain over previous budget", "points", "interval"),
    ]
    rows = []
    for strategy in study.searched:
        sides = budget_sides(study, strategy)
        increments = [None, *(side.minus(previous).estimate for previous, side in pairwise(sides))]
        rows += [[*key_cells(s), *_estimates(s), more] for s, more in zip(sides, increments, strict=True)]
    note = (
        "What each budget would have selected, taken from the same runs and paired by seed. "
        "The 95% intervals are over groups and seeds, and are not corrected for multiple comparisons."
    )
    return Table(
        "budgets",
        f"{capitalised(study.objective.label)} by budget",
        note,
        columns,
        rows,
        study.record.simulated,
    )


def cost_table(study: Results) -> Table:
    """Return the table of cumulative search cost at each budget."""
    columns = [*KEY_COLUMNS[:2], Column("Generations", "count")]
    for model in ("Answerer", "Proposer"):
        columns += [Column(f"{model} calls", "count"), Column(f"{model} tokens", "count")]
        columns += [Column(f"{model} seconds", "number"), Column(f"{model} cached", "percent")]
    rows = []
    for side in _steps(study):
        row: list[Cell] = [side.strategy, side.budget, side.generations]
        for usages in zip(*(result.usage for result in side.results), strict=True):
            total, runs = sum(usages, Usage()), len(usages)
            row += [total.calls / runs, total.tokens / runs, total.seconds / runs, total.cached_rate]
        rows.append(row)
    note = (
        "Cumulative cost of one search, as a mean over seeds, excluding holdout and test scoring. Seconds "
        "are the calls' share of the server's busy time. Cached is the share of prompt tokens that the "
        "server reused, if it reports that."
    )
    if any(run.waves and run.waves[0].blind for run in study.study.runs):
        note += " The answerer's figures include scoring the start on the mini without images."
    if len(study.models) > 1:
        note += " They cover every model that answers, and tokens are not weighted by price."
    return Table("costs", "Cost by budget", note, columns, rows, study.record.simulated)


def scoring_cost_table(study: Results) -> Table:
    """Return the table of what the scorings outside the search cost, by purpose."""
    purposes = ["Holdout", "Test", "Test without images", *(["Readings"] if study.has_pipeline else [])]
    columns = [Column("Strategy"), Column("Seeds", "count")]
    columns += [Column(f"{purpose}: {unit}", "count") for purpose in purposes for unit in ("calls", "tokens")]
    rows = []
    for strategy in study.strategies:
        runs = [result.run for result in study.at(strategy)]
        row: list[Cell] = [strategy, len(runs)]
        for usages in zip(*(_scoring_usage(run)[: len(purposes)] for run in runs), strict=True):
            row += [fmean(usage.calls for usage in usages), fmean(usage.tokens for usage in usages)]
        rows.append(row)
    note = (
        "What one run needed beside its search, over all budgets, as a mean over seeds. The test part is "
        "scored on both positions. A call that several scorings share is counted in each, though it is made "
        "only once, so these are upper bounds."
    )
    if study.has_pipeline:
        note += (
            " Readings is the cost of measuring each reading of a selected pipeline on the holdout. Those "
            "calls are new only where the pipeline skipped a reading."
        )
    return Table("scoring-costs", "Cost outside the search", note, columns, rows, study.record.simulated)


def _scoring_usage(run: Run) -> list[Usage]:
    """Return a run's usage on the holdout, on the test part, without images and for ablations."""
    usages = [[s.usage for s in run.scorings.values() if s.part == part] for part in ("holdout", "test")]
    usages += [[s.usage for s in run.blind.values()], [a.usage for a in run.ablations.values()]]
    return [sum(group, Usage()) for group in usages]


def gap_table(study: Results) -> Table:
    """Return the table of how the score changes from the search to the holdout to the test."""
    columns = [*KEY_COLUMNS, *(Column(stage, "percent", "spread") for stage in ("Search", "Holdout", "Test"))]
    columns += [Column(gap, "points", "spread") for gap in ("Search to holdout", "Holdout to test")]
    rows = []
    for side in _steps(study):
        scores = [stage_scores(result) for result in side.results]
        row = [*key_cells(side), *map(MeanAndSd.of, zip(*scores, strict=True))]
        rows.append(row + [MeanAndSd.of(s[stage + 1] - s[stage] for s in scores) for stage in (0, 1)])
    note = (
        f"{capitalised(study.objective.label)} of the selected strategy at each stage, mean ± SD over seeds. "
        "The search and holdout scores were used to select it, so they are biased upwards. The stages also "
        "use different items, which may be easier or harder."
    )
    note += study.search_note
    return Table("gaps", "From search to holdout to test", note, columns, rows, study.record.simulated)


def gain_table(study: Results) -> Table:
    """Return the table of gains over the start in the search, on the holdout and on the test."""
    columns = [*KEY_COLUMNS, Column("Search", "points", "spread")]
    columns += [Column("Holdout", "points", "interval"), Column("Test", "points", "interval")]
    rows: list[list[Cell]] = []
    for side in _steps(study):
        search = MeanAndSd.of(stage_gains(result)[0] for result in side.results)
        rows.append([*key_cells(side), search, side.gain("holdout").estimate, side.gain().estimate])
    note = (
        "The selected strategy minus the start on the same items, so item difficulty cancels out. Figures "
        "are mean ± SD over seeds, or have an uncorrected 95% interval. Only the test gain is free of "
        "selection bias."
    )
    return Table("gains", "Gain over the start at each stage", note, columns, rows, study.record.simulated)


def stage_scores(result: RunResult) -> list[float]:
    """Return the score in the search, on the holdout and on the test."""
    return [result.scores(part).value for part in get_args(Part)]


def stage_gains(result: RunResult) -> list[float]:
    """Return the gain over the start at each of those stages, on the items that both were scored on."""
    gains = []
    for part in get_args(Part):
        selected, start = result.scores(part), result.unsearched.scores(part)
        shared = sorted({*selected.ids} & {*start.ids})
        gains.append(selected.of(shared).value - start.of(shared).value)
    return gains
