"""The checks, notes and warnings that a study gives before it spends any calls."""

import logging

from evolve.errors import InputError
from evolve.evaluation.diagnostics import warn_of_tie_break
from evolve.proposers.mutator import unchangeable_keys
from evolve.records.scores import gold_scores
from evolve.rules.pipeline import Pipeline
from evolve.search.budget import Budget
from evolve.stats.power import detectable_in, effective_groups
from evolve.study.prepare import Prepared
from evolve.study.settings import StudyFile

log = logging.getLogger(__name__)


def preflight(prepared: Prepared) -> float:
    """Log the notes and warnings, and return the smallest difference that the test part could detect."""
    _check_examples(prepared)
    study, cases, test = prepared.study, prepared.cases, prepared.cases.part("test")
    # A cross-validation tests every item, in one fold or another.
    tested = (item for item in prepared.records.values() if item.part == "test" or study.settings.folds)
    gold = gold_scores(tested, objective := prepared.record.objective)
    groups, smallest = gold.groups, detectable_in(gold)
    unit = f"points of {objective.label}" if gold.by_class else "points"
    reach = f"differences of about {100 * smallest:.1f} {unit} or more" if smallest < 1 else "no difference"
    log.info("%s", objective.sentence)
    if study.settings.folds:
        sizes, subject = f"{study.settings.folds} folds of {len(groups)} items", "together they"
    else:
        sizes = (
            f"Pool {len(cases.part('pool'))}, holdout {len(cases.part('holdout'))}, test {len(test)} items"
        )
        subject = "the test part"
    log.info(
        "%s. With %.0f effective groups, %s can detect %s.", sizes, effective_groups(groups), subject, reach
    )
    if (waves := Budget(study.search, study.settings.budgets).waves) < 2:
        log.warning(
            "The budget is too small to test whether evolution helps: %s. Give it at least %d generations.",
            "one wave, so no proposal builds on another" if waves else "nothing is proposed",
            2 * study.search.islands,
        )
    for name, block in study.starts.items():
        warn_of_tie_break(name, block, test)
    _warn_of_unchangeable_keys(study)
    return smallest


def _check_examples(prepared: Prepared) -> None:
    """Raise an InputError if a start's mini has too few groups to give each item its examples."""
    for name, block in prepared.study.starts.items():
        groups = len({case.item.group for case in prepared.cases.mini(prepared.study.minis[name])})
        if isinstance(block, Pipeline) and block.most_examples >= groups:
            raise InputError(
                f"The strategy {name} has `examples: {block.most_examples}`. Each example comes from another "
                f"group than the item's, so the mini needs {block.most_examples + 1} groups, and it has "
                f"{groups}. Lower `examples`, or use a larger pool or `search.mini`."
            )


def _warn_of_unchangeable_keys(study: StudyFile) -> None:
    """Warn, once for each rule, of keys that may evolve but that the mutator will never change."""
    if study.settings.proposer:
        return
    searched = [block for name, block in study.starts.items() if name not in study.baselines]
    rules = {block.rule: type(block) for block in searched if not isinstance(block, Pipeline)}
    for name, rule in rules.items():
        if keys := unchangeable_keys(rule):
            log.warning(
                "The built-in mutator cannot change `%s` of the rule %s, because it changes only text, "
                "numbers, booleans and choices that are neither optional nor nested. Give the study a "
                "`proposer`, or list such keys in the rule's `frozen_keys`.",
                "`, `".join(keys),
                name,
            )
