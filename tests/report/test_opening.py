"""The first screen: what it answers, what it refuses to claim, and how short it is."""

import random
import re
from dataclasses import replace
from html import unescape
from types import SimpleNamespace

import pytest

from evolve.records.plan import StoredPlan
from evolve.report.curve import budget_curve
from evolve.report.opening import what_it_does
from evolve.report.results import Results
from evolve.report.write import write_report

pytestmark = pytest.mark.usefixtures("undrawn")


def first_screen(report):
    header = re.search(r'<header class="opening">(.*?)</header>', report.path.read_text(), re.DOTALL)[1]
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", header)).split())


def by_generation(chances, other=0.5):
    """The accuracy of `fixed` at each generation, and of everything else. Items have a fixed difficulty."""

    def right(strategy, seed, generation, part, positions, index):
        chance = chances.get(generation, chances[0]) if strategy == "fixed" else other
        return random.Random(f"{part} {index}").random() < chance

    return right


def reported(study):
    return write_report(StoredPlan.of(study))


def test_a_gain_is_told_in_four_answers_and_two_figures(build, tmp_path):
    report = reported(build(tmp_path, by_generation({0: 0.5, 3: 0.6, 13: 0.9})))
    use, better, cost, budget, untested = report.summary
    assert use == "What should I use? `winner.yaml`. It is the rule fixed with new instructions."
    assert re.fullmatch(
        r"How much better\? The search scored [\d.]+% accuracy on 120 test items\. It beats the start by "
        r"[\d.]+ points \(95% interval \+.*\)\. It beats order_vote by .* A constant answer scores 25\.0%\.",
        better,
    )
    assert "1 call a question, at 1.0 times the start's cost. One search took 24,000 tokens and 24 s." in cost
    assert re.search(r"Perhaps: 5 generations scored .*, and 15 scored .* Budget 15 beat 5\.$", budget)
    assert untested == "Not tested: text shortcuts; other data or models."
    page = report.path.read_text()
    assert re.findall('data-figure="(.*?)"', page.split("</header>")[0]) == ["scores", "budgets"]
    assert "<table" not in re.sub(r'<details class="fold".*</details>', "", page, flags=re.DOTALL)
    assert not re.search(r'<details class="fold"[^>]* open', page)


@pytest.mark.parametrize(
    ("chances", "other", "words"),
    [
        ({0: 0.5, 13: 0.53}, 0.5, ["though the start may do as well", "which may be chance"]),
        ({0: 0.02, 13: 0.27}, 0.02, ["does not count", "not shown to beat a constant answer (25.0%)"]),
    ],
)
def test_a_lead_that_is_not_claimed_is_never_called_a_win(build, tmp_path, chances, other, words):
    screen = first_screen(reported(build(tmp_path, by_generation(chances, other), budgets=(15,))))
    assert all(each in screen for each in words)
    assert "beats" not in screen


def test_a_winner_that_loses_on_the_test_part_is_not_simply_recommended(build, tmp_path):
    def right(strategy, seed, generation, part, positions, index):
        return index % 10 < (9 if (strategy == "fixed") == (part == "holdout") else 5)

    use, better, *_ = reported(build(tmp_path, right)).summary
    assert "did best on the holdout, but order_vote did better on the test" in use
    assert "It loses to order_vote by 40.0 points" in better


def test_the_first_screen_stays_under_150_words_with_the_warnings_that_matter(build, tmp_path):
    options = {"strategies": ("fixed", "order_vote", "reasoning"), "reached": {("reasoning", 1): (5,)}}
    study = build(tmp_path, by_generation({0: 0.5, 13: 0.55}), simulated=True, per_group=12, **options)
    for run in study.runs:
        run.waves[0] = replace(run.waves[0], blind=run.candidates[0].outcomes)
    screen = first_screen(report := reported(study))
    assert all(words in screen for words in ("Simulated", "not finished", "may not see the images"))
    assert any("few effective groups" in warning for warning in report.warnings)
    assert "effective groups" not in screen
    assert len(screen.split()) < 150


def test_readings_that_do_the_same_are_counted_so_that_the_list_adds_up():
    readings = [
        {"score": "option_text"},
        {"score": "verify"},
        {"score": "option_text", "length": "per_token"},
    ]
    winner = SimpleNamespace(selected=SimpleNamespace(block={"rule": "pipeline", "readings": readings}))
    assert what_it_does(winner) == (
        "It combines 3 ways of asking: it scores each option's text (in 2 ways) and checks each option."
    )


def test_a_leak_is_not_folded_away(build, tmp_path):
    def copied(item):
        return replace(item, images=(item.id.split("-")[1] * 16,))

    assert "The search met copies or images" in first_screen(reported(build(tmp_path, edit=copied)))


def test_the_curve_has_an_earlier_leader_only_if_every_seed_scored_its_own(build, tmp_path):
    study = build(tmp_path, by_generation({0: 0.5, 13: 0.9}), strategies=("fixed",), budgets=(15,))
    for run in study.runs:
        leader = replace(run.candidates[3], fitness=8.0)
        run.waves[1] = replace(run.waves[1], candidates=(*run.candidates[1:3], leader, *run.candidates[4:6]))
    for run, generations in zip(study.runs, ([0, 15], [0, 5, 15]), strict=True):
        leader = run.candidates[3]
        run.add(replace(run.scorings[run.selections[15].hash, "test", "balanced"], hash=leader.hash))
        curve = budget_curve(Results(study), "fixed")
        assert [point.side.generations for point in curve] == generations
    assert [(point.tokens, point.leader) for point in curve] == [(2020, False), (9484, True), (24412, False)]
    *_, budget, untested = reported(study).summary
    assert "No clear sign: 5 generations scored" in budget
    assert "a larger budget" in untested
