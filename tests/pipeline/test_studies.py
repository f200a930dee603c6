"""Whole pipeline studies: what they find, and that resuming, extending and replaying change nothing."""

import json
import shutil

import pytest

from evolve import estimate_study, replay_study
from evolve.errors import InputError, RunError
from evolve.models.simulated import wire
from evolve.models.simulated.model import Simulator
from evolve.records.folder import open_study
from evolve.study.results import rows_of
from tests.pipeline.helpers import readings_tried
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


def test_a_planted_gain_is_found_and_each_reading_of_the_winner_is_valued(studies):
    study = studies.run()
    [row], [run] = rows_of(study), study.runs
    readings = run.candidates[row.generation].block["readings"]
    assert "option_text" in [reading["score"] for reading in readings]
    assert row.test > row.start_test + 0.2
    assert set(run.blind) == set(run.ablations) == {run.candidates[0].hash, row.selected}
    assert len(run.ablations[row.selected].readings) == len(readings)
    [value] = run.ablations[run.candidates[0].hash].readings
    holdout = run.scorings[run.candidates[0].hash, "holdout", "balanced"]
    assert (value.alone, value.without) == (holdout.accuracy, None)
    assert value.tokens == pytest.approx(holdout.usage.tokens / 14, abs=0.05)


def test_a_reading_is_valued_by_the_accuracy_of_the_others_without_it(studies):
    both = studies.run(start={"readings": ["letters", "option_text"]}, budgets=[0]).runs[0]
    letters, text = (
        rows_of(studies.run(score, start={"readings": [score]}, budgets=[0]))[0].holdout
        for score in ("letters", "option_text")
    )
    [ablation] = both.ablations.values()
    assert [(value.alone, value.without) for value in ablation.readings] == [(letters, text), (text, letters)]
    assert letters != text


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
    keys = {"search": {"space": PLAIN, "max_cost": 3}}
    whole, journal = studies.run(**keys), studies.home / "out" / RUN / "journal.jsonl"
    lines, paid = journal.read_bytes().splitlines(keepends=True), set(sent)
    kinds = [json.loads(line).get("fact") for line in lines]
    # After each wave, and before the last scoring, ablation and selection.
    cuts = {n + 1 for n, kind in enumerate(kinds) if kind == "wave"} | {len(lines) - n for n in (1, 2, 3)}
    for cut in sorted(cuts):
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


@pytest.mark.parametrize("protocol", ["fast", "paper"])
def test_a_replay_needs_no_model_and_no_pixels(studies, monkeypatch, protocol):
    rich(studies, protocol=protocol, search={"max_cost": 1.5, "milestone_every": 3})
    shutil.rmtree(studies.home / "data")
    monkeypatch.delattr("evolve.data.images.transforms.rendered")
    monkeypatch.delattr(Simulator, "answer")
    replay = replay_study(studies.home / "out")
    assert (replay.waves, replay.results, replay.data_checked) == (1, 1, False)


def test_nothing_is_learnt_from_the_holdout_or_the_test_part(studies):
    first = rich(studies, "first")
    rows = [json.loads(line) for line in studies.data.read_text().splitlines()]
    for row in (row for row in rows if first.items[row["id"]].part != "pool"):
        row["answer"] = "BCDA"["ABCD".index(row["answer"])]
        row["question"] += " Look again."
    studies.data.write_text("".join(json.dumps(row) + "\n" for row in rows))
    second = rich(studies, "second")
    assert second.runs[0].waves == first.runs[0].waves
    assert second.runs[0].scorings != first.runs[0].scorings
    assert len(first.runs[0].candidates[0].block["fitted"]["weights"]) == 3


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
    assert caplog.text.count("cannot give readings with `score: option_text`, so") == 1
    assert study.record.settings["features"] == {"answerer": ["thought", "words"]}
    assert "option_text" not in [reading["score"] for reading in readings_tried(study)]
    assert replay_study(studies.home / "out").runs == 2

    server.logprobs = False
    with pytest.raises(InputError, match="could give readings with `score: verify`, and now it cannot"):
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


def test_a_server_that_gives_only_text_is_searched_by_letters(studies, caplog):
    server = studies.serve(logprobs=False)
    study = studies.run(answerer=server.settings, search={"max_cost": 4})
    assert "`score: option_text` or `score: verify`, so" in caplog.text
    assert {reading["score"] for reading in readings_tried(study)} == {"letters"}
    outcomes = [outcome for candidate in study.runs[0].candidates for outcome in candidate.outcomes]
    assert {(outcome.margin, outcome.prediction is None) for outcome in outcomes} == {(None, False)}
    assert replay_study(studies.home / "out").waves == 2


def test_the_cost_cap_binds_on_a_server_that_reports_no_usage(studies, scripted, monkeypatch):
    completion = wire.completion
    monkeypatch.setattr(wire, "completion", lambda *arguments: completion(*arguments) | {"usage": None})
    proposer = scripted([{"views": 2}], [{"views": 4}])
    keys = {"search": {"islands": 1, "max_cost": 3, "race": []}, "budgets": [2]}
    [run] = studies.run(answerer=studies.serve().settings, proposer=proposer.settings, **keys).runs
    assert [(c.status, c.cost) for c in run.candidates] == [("scored", 1), ("scored", 2), ("invalid", None)]
    assert {value.tokens for event in run.ablations.values() for value in event.readings} == {None}


def test_a_changed_further_model_is_noticed_on_resuming(studies):
    server = studies.serve()
    keys = {"models": {"large": server.settings}, "start": {"readings": [{}, {"model": "large"}]}}
    studies.run(budgets=[0], **keys)
    server.answer = studies.simulator(seed=5).answer
    with pytest.raises(InputError, match="The model `large` is not the model that this study began with"):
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


def test_the_mutator_keeps_to_the_cost_cap(studies):
    models = {"large": studies.simulated(ability=5) | {"price": 10}}
    [run] = studies.run(models=models, search={"max_cost": 2.5}, budgets=[9]).runs
    costs = [candidate.cost for candidate in run.candidates[1:] if candidate.status == "scored"]
    assert costs and max(costs) <= 2.5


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


def test_a_dry_run_comes_near_a_pipelines_true_count(studies, sent):
    keys = {"seeds": [0, 1], "budgets": [9]}
    estimate = estimate_study(studies.write(**keys), studies.home / "out")
    sent.clear()
    studies.run(**keys)
    assert 0.7 < estimate.calls / len(sent) < 1.5
