import importlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from evolve.data.classes import class_codes, class_of, shared_classes
from evolve.errors import InputError
from evolve.evaluation.cases import present, stratified
from evolve.models.simulated.items import make_items
from evolve.records.objective import choose_objective
from evolve.records.scores import gold_scores
from evolve.stats.answers import ClassAnswers
from evolve.stats.constant import best_constant
from evolve.stats.contrast import contrast
from evolve.stats.objective import OBJECTIVES, UNANSWERED, Objective
from evolve.stats.pooled import _variances
from evolve.stats.scores import ScoreTable

FINDING = ("Present", "Absent")


def answers(seed, classes=3, items=300):
    """Gold, predictions and probabilities with ties, unanswered items and some gold that is no class."""
    rng = np.random.default_rng(seed)
    gold = rng.choice(classes + 1, items, p=[0.7, *[0.28 / (classes - 1)] * (classes - 1), 0.02])
    weights = np.exp((rng.normal(size=(items, classes)) + 1.5 * np.eye(classes + 1)[gold, :-1]).round())
    probabilities, predicted = weights / weights.sum(axis=1, keepdims=True), weights.argmax(axis=1)
    probabilities[:9], predicted[:9] = np.nan, UNANSWERED
    return gold, predicted, probabilities


@pytest.mark.parametrize("name", OBJECTIVES)
@pytest.mark.parametrize("classes", [2, 4])
def test_contributions_average_to_scikit_learns_value_and_give_the_jackknifes_error(name, classes):
    objective, arrays = Objective(name, tuple("abcd"[:classes])), answers(classes, classes)
    each = objective.contributions(*arrays)
    assert each.mean() == pytest.approx(objective.value(*arrays), abs=1e-12)
    left_out = [
        objective.contributions(*(np.delete(a, i, axis=0) for a in arrays)).mean() for i in range(300)
    ]
    assert each.std() / 300**0.5 == pytest.approx(np.std(left_out) * 299**0.5, rel=0.06)


@pytest.mark.parametrize("name", OBJECTIVES)
def test_an_unanswered_item_counts_as_wrong(name):
    objective, gold = Objective(name, ("a", "b")), np.array([0, 0, 1, 1])
    assert objective.value(gold, gold, np.eye(2)[gold]) == 1
    assert objective.value(gold, np.full(4, UNANSWERED), np.full((4, 2), np.nan)) == 0


def test_a_class_is_an_options_text_whatever_its_case_spacing_and_full_stop():
    assert class_of("  Not  present. ") == class_of("not Present") != class_of("not present?")
    assert class_codes(("Absent.", "Unsure", "PRESENT"), ("present", "absent")) == (1, 3, 0)
    assert shared_classes([("Yes", "No")] * 50 + [("no.", "yes")] * 45 + [("left", "right")]) == ("no", "yes")
    assert shared_classes(item.options for item in make_items(200)) == ()


def test_the_default_is_balanced_accuracy_only_for_skewed_classes():
    rare = make_items(200, classes=FINDING, skew=(1, 8))
    # The letters are even here, and the classes are not.
    swapped = [replace(i, options=i.options[::-1], answer="BA"[i.gold]) for i in rare[:100]] + rare[100:]
    for items in rare, swapped:
        chosen = choose_objective(items)
        assert (chosen.name, chosen.classes) == ("balanced_accuracy", ("absent", "present"))
    assert choose_objective(make_items(200, classes=FINDING)).name == "accuracy"
    assert choose_objective(make_items(200, skew=(8, 1, 1, 1))).classes == ()
    with pytest.raises(InputError, match="no small set of options is shared"):
        choose_objective(make_items(200), "auc")


def test_every_slice_of_the_mini_has_its_share_of_a_rare_class():
    items = make_items(450, classes=FINDING, skew=(1, 8))
    rare = [case.item.gold == 0 for case in stratified(present(items, "balanced"), ("absent", "present"))]
    assert np.abs(np.cumsum(rare) - np.mean(rare) * np.arange(1, 451)).max() <= 1


@pytest.mark.parametrize("name", OBJECTIVES[1:])
def test_intervals_cover_where_twenty_positives_are_nearly_always_right(monkeypatch, name):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "analysis")
    script, rng, hits = importlib.import_module("objectives"), np.random.default_rng(0), []
    first, second = (script.truth(name, system) for system in script.PAIRS["near 100%"])
    for _ in range(100):
        test = script.design(rng, "uneven groups")
        a, b = (test.table(name, margins) for margins in test.margins(rng, script.PAIRS["near 100%"]))
        hits.append(
            (script.covers(a.estimate, first), script.covers(contrast(a, b).estimate, first - second))
        )
    assert np.mean(hits, axis=0).min() >= 0.93
    assert np.ptp(contrast(a, b).estimate.ci) < 0.35


def test_the_interval_of_balanced_accuracy_rests_on_the_exact_jackknife():
    gold, predicted, probabilities = answers(0, classes=2)
    objective, groups = Objective("balanced_accuracy", ("a", "b")), np.arange(300) ** 2 // 2000
    own = ClassAnswers(objective, gold, predicted, probabilities, probabilities >= 0)
    term = ScoreTable(range(300), groups.tolist(), [], np.zeros((1, 300)), answers=[[own]]).term()
    left_out = [objective.value(gold[groups != g], predicted[groups != g]) for g in np.unique(groups)]
    _, [variance] = _variances([term])
    assert variance.groups - term.unseen == pytest.approx(np.var(left_out) * (len(left_out) - 1))


def test_the_options_of_most_items_are_classes_beside_questions_of_other_kinds():
    closed = make_items(210, classes=FINDING, skew=(1, 8))
    objective = choose_objective([*closed, *make_items(90)])
    assert (objective.name, objective.classes) == ("balanced_accuracy", ("absent", "present"))
    assert objective.reason.endswith("while 90 of its 300 items have no class and do not count")
    assert choose_objective([*closed, *make_items(210)]).classes == ()


def test_without_classes_the_constant_answer_is_an_option_whose_text_is_usually_right():
    items = []
    for n, item in enumerate(make_items(800)):
        options = [f"Finding {n % 20} {state}" for state in FINDING][:: 1 if n // 20 % 2 else -1]
        gold = options.index(f"Finding {n % 20} {FINDING[n >= 80]}")
        items.append(replace(item, options=tuple(options), answer="AB"[gold]))
    objective = choose_objective(items)
    assert not objective.classes
    table = gold_scores(items, objective)
    assert best_constant(table, balanced=True).scores(table).value == pytest.approx(0.9)
    unique = gold_scores(make_items(800), objective)
    assert best_constant(unique, balanced=True).label == "any one letter"
