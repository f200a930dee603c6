"""The report's warnings: what could make a study's figures misleading."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from statistics import fmean

from evolve.diagnostics import answer_warnings, gold_skew, positional_tie_share
from evolve.messages import abbreviate, counted
from evolve.records.call_count import awaits_check, read_count
from evolve.records.events import Outcome
from evolve.records.folder import outside_uses
from evolve.records.overlap import searched_overlap
from evolve.render.text import listing, one_line, span
from evolve.report.blocks import readings_of
from evolve.report.results import Results, RunResult
from evolve.report.sides import Side
from evolve.report.sight import blindness_warnings, uses_images
from evolve.stats.power import effective_groups

_MIN_VALID_PROPOSALS = 10
_MIN_EFFECTIVE_GROUPS = 20


def study_warnings(study: Results) -> list[str]:
    """Return every warning that applies to the study, each on one line."""
    warnings = [*_unfinished(study), *_refused(study), *_lost_replies(study), *blindness_warnings(study)]
    if study.all:
        checks = _limited, _answers, _tie_break, _small_budget, _few_groups, _shared_images, _test_reused
        warnings += [warning for check in (*checks, _lowered, _budget_chosen) for warning in check(study)]
    return [one_line(warning) for warning in warnings]


def study_alerts(side: Side) -> list[str]:
    """Return a few words for each kind of warning that changes what is concluded about a side."""
    study, strategy = side.study, side.strategy
    found: dict[str, Iterable[str]] = {
        "The study is not finished.": _unfinished(study),
        "The server refused some items, which count as wrong.": _refused(study),
        "The model may not see the images.": () if uses_images(side) else blindness_warnings(study, strategy),
        "The answers are often unreadable, or all alike.": _answers(study, strategy),
        "A tie-break may gain from where the answers stand.": _tie_break(study),
        "The search met copies or images of test items.": _shared_images(study),
        "The test part was also used elsewhere, so scores may be too high.": _test_reused(study),
        "The budget was chosen after test results existed.": chain(_lowered(study), _budget_chosen(study)),
    }
    return [alert for alert, warnings in found.items() if any(warnings)]


def _unfinished(study: Results) -> Iterator[str]:
    if study.missing:
        basis = f" The conclusions use budget {study.budget}, and only seeds that both sides have finished."
        yield (
            f"The study is not finished. Missing: {'; '.join(study.missing)}.{basis if study.all else ''} "
            "Repeat the `evolve run` command to finish it."
        )
    elif any(awaits_check(s.folder.run_dir(r.strategy, r.seed)) for s in study.studies for r in s.runs):
        yield (
            "The study is not finished: its model has not been checked since its last replies. Repeat the "
            "`evolve run` command to finish it."
        )


def _refused(study: Results) -> Iterator[str]:
    if not (refused := sorted({id_ for each in study.studies for id_ in each.folder.refused()})):
        return
    tested = sum(
        id_ in each.items and each.items[id_].part == "test"
        for each in study.studies
        for id_ in each.folder.refused()
    )
    yield (
        f"The server refused {counted(len(refused), 'item')} ({abbreviate(map(repr, refused), 20)}). Each "
        "counts as unanswered, and so as wrong, for every strategy alike, even one whose prompts were "
        f"accepted. That is {tested:,} of the {len(study.items('test')):,} test items. The server's messages "
        "are in the study's folder `refused`."
    )
    if outdated := sorted({run.name for each in study.studies for run in each.runs if run.outdated}):
        yield f"What {listing(outdated)} scored before that is left out until it is run again."


def _lost_replies(study: Results) -> Iterator[str]:
    for fold, each in enumerate(study.studies):
        for run in each.runs:
            count = read_count(each.folder.run_dir(run.strategy, run.seed))
            if count and count.unrepaired:
                yield (f"fold-{fold}/" if len(study.studies) > 1 else "") + count.unrepaired


def _limited(study: Results) -> Iterator[str]:
    if budgets := study.limited:
        # A run that could not check its last waves has searched further than its result shows.
        when = "with the results of" if study.wanted_limit else "after"
        yield (
            f"The limit of {study.record.limit} stopped {counted(len(budgets), 'run')} {when} "
            f"{span(budgets, 'generation')}, short of budget {study.listed_budget}. To go on, raise `limit` "
            "and repeat the command."
        )


def _answers(study: Results, only: str | None = None) -> Iterator[str]:
    for strategy in [only] if only else study.strategies:
        outcomes = [outcome for result in study.at(strategy) for outcome in _test_answers(result)]
        yield from answer_warnings(f"{strategy}, on the test part with all seeds pooled", outcomes)


def _test_answers(result: RunResult) -> list[Outcome]:
    """Return the test outcomes, without the letters as shown if those are only part of the answers.

    One reading that is stuck on a letter says nothing of a pipeline that also scores options in other ways.
    """
    partial = any(reading["score"] != "letters" for reading in readings_of(result.selected))
    return [replace(o, shown="") if partial else o for o in result.scoring("test").outcomes]


def _tie_break(study: Results) -> Iterator[str]:
    if study.record.positions != "published":
        return
    if not (skew := gold_skew([(item.answer, item.letters) for item in study.items("test")])):
        return
    for strategy in study.strategies:
        # Seeds may have evolved different tie-breaks, so each is checked separately.
        if share := max(positional_tie_share(r.scoring("test").outcomes) for r in study.at(strategy)):
            yield (
                f"{strategy}: a tie-break by position decided up to {share:.0%} of the test items, and "
                f"{skew}. Part of its accuracy may come from that skew, so read the figures for balanced "
                "positions."
            )


def _small_budget(study: Results) -> Iterator[str]:
    def valid_proposals(strategy: str) -> float:
        return fmean(result.generations - result.invalid for result in study.at(strategy))

    setting = "limit" if study.limited else "budgets"
    if names := [name for name in study.searched if valid_proposals(name) < _MIN_VALID_PROPOSALS]:
        yield (
            f"The budget is too small to test evolution: {listing(names)} had fewer than "
            f"{_MIN_VALID_PROPOSALS} valid proposals per run. Raise `{setting}` "
            "and repeat the command to extend the study."
        )


def _few_groups(study: Results) -> Iterator[str]:
    groups = study.groups("test")
    if (effective := effective_groups(groups)) < _MIN_EFFECTIVE_GROUPS:
        yield (
            f"The test part has few effective groups, {effective:.1f} of "
            f"{counted(len(set(groups)), 'group')}, so only large differences can be detected. Use a split "
            "with more groups, or with groups of more even size."
        )


def _shared_images(study: Results) -> Iterator[str]:
    # An image that most groups have is a placeholder, which a split lets every part have.
    items = study.study.items.values()
    owners = Counter(digest for _, digest in {(item.group, d) for item in items for d in item.images})
    half, count = len({item.group for item in items}) / 2, 0
    for each in study.studies:
        own = [
            replace(i, images=tuple(d for d in i.images if owners[d] <= half)) for i in each.items.values()
        ]
        count += len(searched_overlap(own, (item for item in own if item.part == "test")))
    if count:
        yield (
            f"The search met a copy or an image of {counted(count, 'test item')} under another group, so the "
            "gain may be too high. Run a new study with a default split, which keeps such items together."
        )


def _test_reused(study: Results) -> Iterator[str]:
    if outside := outside_uses(study.studies):
        yield (
            f"The test part was also scored {counted(outside, 'time')} outside this study's runs. "
            "If those scores influenced any choice, the test figures are too high."
        )


def _lowered(study: Results) -> Iterator[str]:
    reached = {budget for each in study.studies for run in each.runs for budget in run.selections}
    if higher := sorted(budget for budget in reached if budget > max(study.record.budgets)):
        yield (
            f"The budgets were lowered after results at {listing([str(budget) for budget in higher])} were "
            "known. Those are kept in results.json, and return to this page if the study file lists them "
            "again. If their test scores led to the change, the figures here are too high."
        )


def _budget_chosen(study: Results) -> Iterator[str]:
    if study.left_out:
        yield (
            f"Budget {study.listed_budget} was chosen for this report, and the results at "
            f"{listing([str(budget) for budget in study.left_out])} are left out. If test scores led to that "
            "choice, the figures here are too high."
        )
