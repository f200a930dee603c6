"""Whole pipeline studies: what they find, and that resuming, extending and replaying change nothing."""

import asyncio
import json
import shutil
from random import Random

import pytest

from evolve import estimate_study, replay_study
from evolve.errors import InputError, RunError
from evolve.models.simulated import wire
from evolve.models.simulated.model import Simulator
from evolve.models.types import Reply
from evolve.records.folder import open_study
from evolve.study.results import rows_of
from tests.pipeline.helpers import readings_tried, winner
from tests.stored.release import call_keys

RUN = "runs/pipeline/seed-0"
PLAIN = {"transforms": [], "think_tokens": 0}
# A start with every kind of call, so that these tests do not depend on what the mutator happens to try.
RICH = {
    "readings": [
        {"max_side": 384, "numbered": True},
        {"score": "option_text", "examples": 1},
        {"think": {"tokens": 8, "samples": 2}, "model": "large"},
    ],
    "combine": "fitted",
    "stop_at": 0.8,
}


def rich(studies, out="out", **changes):
    large = studies.simulated(ability=2, seed=1) | {"price": 3}
    keys = {"start": RICH, "models": {"large": large}, "search": {"max_cost": 1.5}, "budgets": [3]}
    return studies.run(out, **keys | changes)


def test_a_planted_gain_is_found_and_its_winner_is_fitted_again_with_the_holdout(studies):
    study = studies.run()
    [row], [run] = rows_of(study), study.runs
    assert winner(study)["readings"][0]["score"] in ("option_text", "content")
    assert row.test > row.start_test + 0.2
    assert set(run.blind) == {run.candidates[0].hash, row.selected}
    whole, *cheaper = run.finalists(selection := run.selections[6])
    assert whole == run.waves[2].combined and run.on_holdout(selection) == whole.hash != row.selected
    assert [len(finalist.block["readings"]) for finalist in cheaper][-1] == 1
    assert {hash_ for hash_, part, _ in run.scorings if part == "holdout"} == {
        candidate.hash for candidate in (run.candidates[0], whole, *cheaper)
    }


def test_a_reading_is_valued_by_the_accuracy_of_the_others_without_it(studies, scripted):
    answerer = studies.simulated(ability=1.3, gains={"option_text": 0.6}, own_noise={"option_text": 1})
    keys = {
        "proposer": scripted(["option_text"]).settings,
        "search": {"islands": 1, "race": []},
        "budgets": [1],
    }
    study = studies.run(answerer=answerer, **keys)
    alone = [
        studies.run(r["score"], answerer=answerer, start={"readings": [r]}, budgets=[0]).runs[0]
        for r in winner(study)["readings"]
    ]
    first, second = (run.scorings[run.candidates[0].hash, "holdout", "balanced"] for run in alone)
    [ablation] = study.runs[0].ablations.values()
    assert [(value.alone, value.without, value.tokens) for value in ablation.readings] == [
        (own.accuracy, other.accuracy, pytest.approx(own.usage.tokens / 14, abs=0.06))
        for own, other in ((first, second), (second, first))
    ]
    assert first.accuracy != second.accuracy
    assert ablation.usage == first.usage + second.usage


@pytest.mark.parametrize(("sees", "warned"), [(True, 0), (False, 1)])
def test_a_model_that_cannot_see_is_warned_of_once(studies, caplog, sees, warned):
    studies.run(answerer=studies.simulated(ability=4, sees=sees), budgets=[0], seeds=[0, 1])
    assert caplog.text.count("the model may not see them") == warned


@pytest.mark.parametrize(("planted", "stays"), [("shortcuts", True), ("gains", False)])
def test_the_test_part_without_images_shows_a_shortcut(studies, sent, planted, stays):
    answerer = studies.simulated(**{"gains": {}, planted: {"option_text": 6}})
    start = {"readings": [{"score": "option_text", "examples": 1}]}
    [blind] = studies.run(answerer=answerer, start=start, budgets=[0]).runs[0].blind.values()
    assert blind.accuracy == 1 if stays else blind.accuracy < 0.6
    # The examples lose their images too.
    assert sum(not call.pictures for call in sent) == 16 + 14


def test_a_capped_or_killed_study_resumes_to_the_unbroken_result(studies, sent, monkeypatch):
    whole = rich(studies, "whole")
    total, complete = len(sent), Simulator.complete
    for _ in range(2):
        with pytest.raises(RunError, match="cap of"):
            rich(studies, max_calls=total // 6)
    last = len(sent) + total // 5

    async def dying(self, call):
        if len(sent) >= last:
            raise RunError("killed")
        return await complete(self, call)

    with monkeypatch.context() as patch:
        patch.setattr(Simulator, "complete", dying)
        with pytest.raises(RunError, match="killed"):
            rich(studies)
    assert rich(studies).runs == whole.runs
    assert call_keys(studies.home / "out" / RUN / "calls.jsonl") == call_keys(
        studies.home / "whole" / RUN / "calls.jsonl"
    )


def test_a_study_resumes_from_any_line_of_its_journal_without_a_new_call(studies, sent):
    studies.use_items(20, 6, 2, images=0)
    keys = {"search": {"max_cost": 3}}
    whole, journal = studies.run(**keys), studies.home / "out" / RUN / "journal.jsonl"
    lines, paid = journal.read_bytes().splitlines(keepends=True), set(sent)
    assert {"wave", "combination", "scoring", "ablation"} <= {json.loads(line).get("fact") for line in lines}
    for cut in range(1, len(lines)):
        journal.write_bytes(b"".join(lines[:cut]))
        assert studies.run(**keys).runs == whole.runs, cut
    assert set(sent) == paid


def test_an_extended_study_equals_a_longer_one_whatever_other_runs_have_logged(studies):
    keys = {"search": {"space": PLAIN, "max_cost": 4}}
    alone = studies.run("alone", seeds=[1], budgets=[3, 9], **keys)
    studies.run(seeds=[0], budgets=[9], **keys)
    studies.run(seeds=[1], budgets=[3], **keys)
    extended = studies.run(seeds=[1], budgets=[3, 9], **keys)
    assert [run for run in extended.runs if run.seed == 1] == alone.runs


def test_a_smaller_budget_that_is_added_later_gives_what_it_would_have(studies, scripted, answering):
    # The third reading helps on the pool alone, so both budgets end at the second, from other finalists.
    studies.use_items(20, 60, 4, images=0, group_size=1)
    strong, weak, lucky = (studies.simulator(ability=a, seed=a, gains={}) for a in (3, 0, 4))

    def answer(call, text):
        in_pool = int(text.split("case 0-")[1].partition("?")[0]) < 20
        if call.prefix == "Lucky:" and not in_pool:
            return Reply("", (-1.5,) * 4, 9, 1)
        return {"Strong:": strong, "Lucky:": lucky}.get(call.prefix, weak).answer(call)

    answering(answer)

    def run(out, *steps):
        proposer = scripted([{"prefix": "Strong:"}], [{"prefix": "Lucky:"}]).settings
        search = {"islands": 1, "race": [], "cost": 0.025, "space": {"think_tokens": 0}}
        return [studies.run(out, proposer=proposer, search=search, budgets=step).runs for step in steps][-1]

    [later] = run("out", [2], [1, 2])
    assert [later] == run("together", [1, 2])
    assert later.waves[1].combined.hash != later.waves[2].combined.hash
    assert replay_study(studies.home / "out").waves == 2


def test_the_order_in_which_replies_arrive_changes_nothing(studies, monkeypatch):
    keys, complete, rng = {"budgets": [3, 9], "search": {"max_cost": 4}}, Simulator.complete, Random(0)
    prompt = studies.run("prompt", **keys)

    async def late(self, call):
        for _ in range(rng.choice([0, 0, 1, 30])):
            await asyncio.sleep(0)
        return await complete(self, call)

    monkeypatch.setattr(Simulator, "complete", late)
    assert studies.run(**keys).runs == prompt.runs


@pytest.mark.parametrize("protocol", ["fast", "paper"])
def test_a_replay_needs_no_model_and_no_pixels(studies, monkeypatch, protocol):
    rich(studies, protocol=protocol, search={"max_cost": 1.5, "milestone_every": 3})
    shutil.rmtree(studies.home / "data")
    monkeypatch.delattr("evolve.data.images.transforms.rendered")
    monkeypatch.delattr(Simulator, "answer")
    replay = replay_study(studies.home / "out")
    assert (replay.waves, replay.results, replay.data_checked) == (1, 1, False)


@pytest.mark.parametrize("parts", [("test",), ("holdout", "test")])
def test_no_wave_learns_from_the_holdout_and_no_selection_from_the_test_part(studies, parts):
    first = rich(studies, "first")
    rows = [json.loads(line) for line in studies.data.read_text().splitlines()]
    for row in (row for row in rows if first.items[row["id"]].part in parts):
        row["answer"] = "BCDA"["ABCD".index(row["answer"])]
        row["question"] += " Look again."
    studies.data.write_text("".join(json.dumps(row) + "\n" for row in rows))
    [before], [after] = first.runs, rich(studies, "second").runs
    assert after.waves == before.waves and after.scorings != before.scorings
    assert ((after.selections, after.ablations) == (before.selections, before.ablations)) == (
        parts == ("test",)
    )
    assert len(before.candidates[0].block["fitted"]["weights"]) == 3


def test_every_example_comes_from_the_pool_and_from_another_group(studies, sent):
    start = {"readings": [{"examples": 4}]}
    study = studies.run(start=start, budgets=[0], protocol="paper", search={"mini": 20})
    by_question = {f"Question: {item.question}": item for item in study.items.values()}
    asked = set()
    for call in sent:
        turns = [turn.parts[-1].splitlines()[0] for turn in call.messages if turn.role == "user"]
        *examples, item = map(by_question.get, turns)
        assert [example.part for example in examples] == ["pool"] * 4
        assert len({item.group, *(example.group for example in examples)}) == 5
        assert [turn.parts for turn in call.messages[2::2]] == [(f"Answer: {e.answer}",) for e in examples]
        asked.add(item.id)
    assert asked == set(study.items)


def test_a_server_gives_the_same_answers_as_the_simulator_in_process(studies):
    readings = [{"views": 2}, {"score": "option_text", "length": "per_token", "examples": 1}]
    readings += [{"score": "verify", "frames": "reversed"}, {"think": {"tokens": 8, "samples": 2}}]
    keys = {
        "start": {"readings": readings, "combine": "fitted"},
        "budgets": [0],
    }
    [local], [served] = (
        studies.run("local", **keys).runs,
        studies.run(answerer=studies.serve().settings, **keys).runs,
    )
    ours, theirs = local.candidates[0], served.candidates[0]
    assert theirs.block["fitted"]["weights"][0] == pytest.approx(ours.block["fitted"]["weights"][0], abs=2e-3)
    for a, b in zip(ours.outcomes, theirs.outcomes, strict=True):
        assert (b.prediction, b.calls, b.logprobs) == (
            a.prediction,
            a.calls,
            pytest.approx(a.logprobs, abs=0.01),
        )
    assert (
        rows_of(open_study(studies.home / "out"))[0].test
        == rows_of(open_study(studies.home / "local"))[0].test
    )


def test_readings_that_a_server_cannot_give_are_left_out_and_recorded(studies, caplog):
    server = studies.serve(prompt_logprobs=False)
    study = studies.run(answerer=server.settings, seeds=[0, 1], budgets=[3], search={"max_cost": 4})
    assert caplog.text.count("cannot give readings with `score: option_text` or `score: content`") == 1
    assert study.record.settings["features"] == {"answerer": ["thought", "words"]}
    assert "option_text" not in [reading["score"] for reading in readings_tried(study)]
    assert replay_study(studies.home / "out").runs == 2

    server.logprobs = False
    with pytest.raises(InputError, match="could give readings with `score: presence`, and now it cannot"):
        studies.run(answerer=server.settings, budgets=[6], search={"max_cost": 4})


def test_a_feature_gained_later_is_not_used(studies):
    server, keys = studies.serve(prompt_logprobs=False), {"search": {"max_cost": 2}}
    studies.run(answerer=server.settings, budgets=[0], **keys)
    server.prompt_logprobs = True
    study = studies.run(answerer=server.settings, budgets=[3], **keys)
    assert "option_text" not in [reading["score"] for reading in readings_tried(study)]


def test_a_start_that_the_server_cannot_give_is_refused_before_any_call(studies):
    server = studies.serve(prompt_logprobs=False)
    with pytest.raises(InputError, match="reading 2: score: option_text: the backend of `answerer` cannot"):
        studies.run(answerer=server.settings, start={"readings": ["letters", "option_text"]})
    assert server.stats.requests == 0


def test_the_cost_cap_binds_on_a_server_that_reports_no_usage(studies, scripted, monkeypatch):
    completion = wire.completion
    monkeypatch.setattr(wire, "completion", lambda *arguments: completion(*arguments) | {"usage": None})
    proposer = scripted([{"views": 2}], [{"views": 4}])
    keys = {"search": {"islands": 1, "max_cost": 3, "race": []}, "budgets": [2]}
    server = studies.serve(studies.simulator(ability=2, view_noise=2).answer)
    answerer = server.settings | {"price": {"new": 1, "generated": 1}}
    [run] = studies.run(answerer=answerer, proposer=proposer.settings, **keys).runs
    assert [candidate.cost for candidate in run.candidates] == pytest.approx([1, 2, 4], abs=0.02)
    assert (run.candidates[2].status, run.waves[2].combined.cost < 3.01) == ("stopped", True)


def test_a_changed_further_model_is_noticed_on_resuming(studies):
    server = studies.serve()
    keys = {"models": {"large": server.settings}, "start": {"readings": [{}, {"model": "large"}]}}
    studies.run(budgets=[0], **keys)
    server.answer = studies.simulator(seed=5).answer
    with pytest.raises(InputError, match="The model `large` is not the model that this folder began with"):
        studies.run(budgets=[3], **keys)


def test_the_mutator_keeps_to_a_narrowed_space(studies):
    space = PLAIN | {"scores": ["letters", "option_text"], "frames": ["all", "none"], "examples": 0}
    search = {"space": space | {"models": ["answerer"], "wording": False}}
    study = studies.run(models={"large": studies.simulated(seed=1)}, search=search, budgets=[12])
    readings = readings_tried(study)
    assert {key for reading in readings for key in reading} <= {"score", "views", "length", "frames"}
    assert {(r["score"], r.get("frames", "all")) for r in readings} <= {
        (score, frames) for score in space["scores"] for frames in space["frames"]
    }
    assert len({json.dumps(reading) for reading in readings}) > 3


@pytest.mark.parametrize(("search", "used"), [({}, True), ({"max_cost": 2.5}, False), ({"cost": 0.1}, False)])
def test_a_far_better_model_is_left_out_if_the_cap_or_the_price_says_so(studies, search, used):
    studies.use_items(20, 14, 4, images=0)
    models = {"large": studies.simulated(ability=5, seed=1) | {"price": 10}}
    study = studies.run(models=models, search=search | {"space": PLAIN | {"scores": ["letters"]}})
    assert any("model" in reading for reading in readings_tried(study))
    assert any("model" in reading for reading in winner(study)["readings"]) == used
    assert (max(wave.combined.cost for wave in study.runs[0].waves[1:]) > 2.5) == used


def test_the_mutator_enters_a_space_that_is_several_moves_from_the_start(studies):
    space = PLAIN | {"scores": ["option_text"], "frames": ["each"], "examples": 0, "models": ["large"]}
    start = {"readings": [{"score": "letters", "views": 2, "numbered": True, "think": {"tokens": 8}}]}
    study = studies.run(start=start, models={"large": studies.simulated(seed=1)}, search={"space": space})
    new = [reading for reading in readings_tried(study) if reading != start["readings"][0]]
    assert {(r["score"], r["frames"], r["model"]) for r in new} == {("option_text", "each", "large")}
    assert not any("think" in reading or "numbered" in reading for reading in new)
    assert "invalid" not in {candidate.status for candidate in study.runs[0].candidates}


@pytest.mark.parametrize("start", [RICH, {"readings": [{"examples": 4}]}, {"readings": [{"model": "large"}]}])
def test_a_dry_run_times_a_start_with_examples_or_further_models(studies, start):
    path = studies.write(start=start, models={"large": studies.simulated(seed=1)})
    assert estimate_study(path, studies.home / "out").sample_calls >= 4


def test_a_dry_run_refuses_a_start_that_a_run_would_refuse(studies):
    models = {"large": studies.serve(prompt_logprobs=False).settings}
    path = studies.write(start={"readings": [{"score": "option_text", "model": "large"}]}, models=models)
    with pytest.raises(InputError, match="reading 1: score: option_text: the backend of `large` cannot"):
        estimate_study(path, studies.home / "out")
    path = studies.write(start={"readings": [{"examples": 4}]}, search={"mini": 4})
    with pytest.raises(InputError, match=r"`examples: 4`.* the mini needs 5 groups"):
        estimate_study(path, studies.home / "out")


def test_a_dry_run_counts_the_budget_curve_unless_a_limit_forbids_its_calls(studies):
    free, limited = (
        estimate_study(studies.write(seeds=[0], budgets=[40], **keys), studies.home / "out").calls
        for keys in ({}, {"limit": {"tokens": 10**9}})
    )
    assert limited < free < 1.2 * limited


def test_a_dry_run_comes_near_a_pipelines_true_count(studies, sent):
    keys = {"seeds": [0, 1], "budgets": [9]}
    estimate = estimate_study(studies.write(**keys), studies.home / "out")
    sent.clear()
    studies.run(**keys)
    assert 0.7 < estimate.calls / len(sent) < 1.5
