"""What the search and the fitted weights do where one class is rare."""

import json
import re
from dataclasses import replace

import pytest

from evolve import InputError, Predictor, evaluate, predict, replay_study
from evolve.models.types import Reply
from evolve.records.plan import open_plan
from evolve.report.exports import strategy_files
from evolve.report.frontier import NO_THRESHOLD
from evolve.report.results import Results
from evolve.report.write import write_report
from evolve.study.run import search_study
from tests.pipeline.helpers import pipeline, predictions, winner

SEARCH = {"mini": 96, "space": {"scores": ["letters", "option_text"], "think_tokens": 0, "examples": 0}}


@pytest.fixture
def rare(studies, answering):
    """One item in nine is Present. The model has real skill, and seldom says so."""

    def changes(n):
        return {"options": ["Present", "Absent"], "answer": "B" if n % 9 else "A"}

    studies.use_items(180, 135, 360, images=0, group_size=1, changes=changes)
    simulator = studies.simulator(ability=2, gains={}, option_bias={"Absent": 1.8})
    answering(lambda call, text: simulator.answer(call))
    return studies


def on_test(study, hash_=None):
    [run] = study.runs
    return run.scorings[hash_ or run.selections[3].hash, "test", "published"].outcomes


def recalls(study, hash_=None):
    """Returns the sensitivity and the specificity on the test part."""
    by_gold = ([o.correct for o in on_test(study, hash_) if study.items[o.id].answer == g] for g in "AB")
    return [sum(right) / len(right) for right in by_gold]


def test_by_default_a_rare_class_is_found_more_often_and_not_optimised_away(rare):
    study = rare.run(search=SEARCH, budgets=[3])
    before, after = recalls(study, study.runs[0].candidates[0].hash), recalls(study)
    assert after[0] > 0.8 > 0.65 > before[0] and sum(after) > sum(before) + 0.15
    assert replay_study(rare.home / "out").waves == 1


def test_a_written_pipeline_is_fitted_for_the_objective_of_its_study_or_evaluation(rare):
    block = pipeline({}, "option_text", combine="fitted")
    keys = {"search": SEARCH, "budgets": [0], "strategies": [{"use": block.plain()}]}
    study, other = rare.run(**keys), rare.run("other", objective="accuracy", **keys)
    start = study.runs[0].candidates[0].hash
    assert recalls(study, start)[0] > recalls(other, other.runs[0].candidates[0].hash)[0] + 0.1
    assert replay_study(rare.home / "out").identical

    def intercepts(split, **keys):
        evaluate(block, rare.data, rare.home / "eval", "simulated", split=split, **keys)
        return json.loads((rare.home / "eval/eval.json").read_text())["block"]["fitted"]["by_class"]

    assert intercepts(study.folder.split_file) == study.runs[0].candidates[0].block["fitted"]["by_class"]
    default, by_accuracy = (
        intercepts(rare.home / "split.json", objective=each) for each in (None, "accuracy")
    )
    assert default[1]["option"] == "present" and default[1]["weight"] > by_accuracy[1]["weight"] + 0.3


def test_each_objective_moves_the_threshold_its_own_way(rare):
    found = {
        name: recalls(rare.run(name, search=SEARCH, budgets=[3], objective=name))
        for name in ("accuracy", "macro_f1", "balanced_accuracy")
    }
    assert found["accuracy"][0] <= found["macro_f1"][0] < found["balanced_accuracy"][0]
    assert found["accuracy"][1] >= found["macro_f1"][1] > found["balanced_accuracy"][1]


@pytest.mark.parametrize(("measure", "target"), [("sensitivity", 0.95), ("specificity", 0.6)])
def test_an_operating_point_is_stored_in_the_winner_and_used_by_predict(rare, measure, target):
    study = rare.run(search=SEARCH, budgets=[3], operating_point={"class": "Present", measure: target})
    assert recalls(study)[measure == "specificity"] == pytest.approx(target, abs=0.07)
    assert [each["option"] for each in winner(study)["fitted"]["by_class"]] == ["absent", "present"]
    (path := rare.home / "winner.yaml").write_text(strategy_files(Results(study), (), None)["winner.yaml"])
    predict(path, rare.data, rare.home / "predict", "simulated")
    found = predictions(rare.home / "predict" / "predictions.jsonl")
    assert all(found[outcome.id] == outcome.prediction for outcome in on_test(study))
    (other := rare.home / "other.jsonl").write_text(json.dumps({"question": "?", "options": ["Yes", "No"]}))
    with pytest.raises(InputError, match="between the options 'absent' and 'present'"):
        predict(path, other, rare.home / "other", "simulated")
    with Predictor(path, "simulated") as ask, pytest.raises(InputError, match="would not apply"):
        ask("Is there a mass?", ["Yes", "No"], [])


def test_the_report_judges_a_winner_by_its_operating_point_and_says_what_lacks_the_threshold(rare):
    point = {"class": "Present", "specificity": 0.2}
    study = rare.run(search=SEARCH | {"positions": "published"}, budgets=[3], operating_point=point)
    report = write_report(open_plan(rare.home / "out"))
    use, better = (line for line in report.summary if re.search("What should|How much", line))
    assert "`winner.yaml`, set for 20% specificity." in use and "the start" not in use
    assert "The winner has {:.0%} sensitivity and {:.0%} specificity.".format(*recalls(study)) in better
    assert "which its threshold may lower" in better and "It loses to the start" in better
    assert any(
        "No clear sign: earlier generations were scored without the operating point." in line
        for line in report.summary
    )
    assert any("may lower their score" in answer for answer in report.answers)
    folder = report.path.parent
    assert {NO_THRESHOLD in path.read_text() for path in folder.glob("frontier/*.yaml")} == {True}
    assert NO_THRESHOLD not in (folder / "winner.yaml").read_text()
    assert "any further ones that its threshold needed" in " ".join(
        (folder / "paper/methods.tex").read_text().split()
    )


def test_a_grid_is_judged_by_its_operating_point_too(rare):
    answerers = [rare.answerer | {"name": name} for name in ("one", "two")]
    point = {"class": "Present", "specificity": 0.2}
    search = SEARCH | {"positions": "published"}
    search_study(
        rare.write(answerer=answerers, search=search, budgets=[3], operating_point=point), rare.home / "out"
    )
    plan = open_plan(rare.home / "out")
    screen, reached = " ".join(write_report(plan).summary), recalls(next(iter(plan.studies.values())))
    assert "set for 20% specificity." in screen and "Their threshold may lower their score." in screen
    assert "The winners have {:.0%} sensitivity and {:.0%} specificity.".format(*reached) in screen
    assert (
        "earlier generations were scored without the operating point" in screen
        and "levelled off" not in screen
    )


def test_a_threshold_is_not_transferred_to_options_that_are_worded_otherwise(rare):
    rows = [
        {"id": f"x{n}", "question": f"{n}?", "options": ["Yes", "No"], "answer": "AB"[n % 2]}
        for n in range(8)
    ]
    (rare.home / "other.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    data = [{"path": "data/items.jsonl", "name": "own"}, {"path": "other.jsonl", "test_only": True}]
    point = {"class": "Present", "sensitivity": 0.8}
    search_study(rare.write(data=data, search=SEARCH, budgets=[3], operating_point=point), rare.home / "out")
    plan = open_plan(rare.home / "out")
    [reason] = plan.transfer_folder(*plan.record.test_only).obstacles().values()
    assert "would not apply" in reason


def test_a_threshold_allows_for_the_items_that_get_no_answer(rare, answering):
    simulator = rare.simulator(ability=2, gains={})

    def answer(call, text):
        number = re.search(r"case 0-(\d+)", str(call.messages))
        return Reply("I cannot tell.") if number and int(number[1]) % 45 == 0 else simulator.answer(call)

    answering(answer)
    search = SEARCH | {"space": SEARCH["space"] | {"scores": ["letters"]}}
    study = rare.run(search=search, budgets=[3], operating_point={"class": "Present", "sensitivity": 0.7})
    assert sum(outcome.prediction is None for outcome in on_test(study)) == 8
    assert recalls(study)[0] == pytest.approx(0.7, abs=0.08)


def test_a_threshold_that_gives_every_item_one_answer_is_refused(rare, answering):
    simulator = rare.simulator(ability=0.5, gains={})
    answering(lambda call, text: replace(simulator.answer(call), logprobs=None))
    search = SEARCH | {"max_cost": 1, "space": SEARCH["space"] | {"scores": ["letters"]}}
    with pytest.raises(InputError, match="answers 'present' to every item"):
        rare.run(search=search, budgets=[3], operating_point={"class": "Present", "sensitivity": 0.95})


def test_a_study_that_cannot_set_its_threshold_stops(rare):
    point = {"class": "Present", "sensitivity": 0.9}
    with pytest.raises(InputError, match="budget 0 selects the start as it is"):
        rare.run(budgets=[0, 3], operating_point=point)
    with pytest.raises(InputError, match=r"at least 49 items of the class 'present', .* have 35"):
        rare.run(operating_point=point | {"sensitivity": 0.98})
    with pytest.raises(InputError, match="too little to set its threshold"):
        rare.run(search=SEARCH, budgets=[3], operating_point=point, limit={"tokens": 90_000})


@pytest.mark.parametrize("objective", ["balanced_accuracy", "macro_f1", "auc", "accuracy"])
def test_a_named_rule_takes_the_wording_that_its_objective_prefers(rare, scripted, answering, objective):
    """The proposal has less skill than the start, but nearly always says no."""
    even, timid = rare.simulator(ability=1.4), rare.simulator(ability=0.4, option_bias={"Absent": 5})
    answering(lambda call, text: (timid if "Be careful" in text else even).answer(call))
    block = (
        "rule: fixed\nsystem: Answer.\ncaption: 'Image {n}:'\nprefix: 'Answer:'\ninstructions: Be careful."
    )
    proposer = scripted(block)
    keys = {"strategies": ["fixed"], "objective": objective, "proposer": proposer.settings}
    search = {"islands": 1, "mini": 180, "attempts": 1, "race": [], "fitness": "accuracy"}
    [run] = rare.run(search=search, budgets=[1], **keys).runs
    assert run.candidates[1].error is None
    assert ("What counts is" in proposer.prompts[0]) == (objective != "accuracy")
    assert (run.candidates[1].fitness > run.candidates[0].fitness) == (objective == "accuracy")
    assert objective == "accuracy" or run.selections[1].generation == 0


def test_a_reading_that_changes_no_answer_is_left_out_of_the_winner(studies):
    studies.use_items(60, 40, 4, images=0, group_size=1)
    simulator = studies.simulator(ability=1, gains={"think": 2}, own_noise={"think": 1})
    server = studies.serve(simulator.answer, logprobs=False, prefill=False)
    study = studies.run(answerer=server.settings, budgets=[1], search={"islands": 1})
    assert len(study.runs[0].waves[1].combined.block["readings"]) == 2
    assert [reading["score"] for reading in winner(study)["readings"]] == ["reasoned"]
