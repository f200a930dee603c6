import asyncio
import json

import pytest
import yaml

from evolve import Call, InputError, Question, Reply, evaluate, replay_study, run_study, show
from evolve.models.cache import CachedModel
from evolve.models.calllog import CallLog, reply_line
from evolve.models.client import ModelClient
from evolve.models.parsing.choice import is_follow_up
from evolve.models.settings import ModelSettings
from evolve.records.jsonl import encode_line, header
from evolve.rules.pipeline.scores import read
from evolve.rules.registry import RULES, complete_block, load_strategy

QUESTION = Question("What is seen?", ("cyst", "stone", "mass"), (), {}, (0, 1, 2))


def scripted(*replies):
    calls, left = [], list(replies)

    async def ask(call):
        calls.append(call)
        reply = left.pop(0)
        return Reply(reply, None, 10, 2) if isinstance(reply, str) else reply

    return ask, calls


def shown(*replies, **how):
    ask, calls = scripted(*replies)
    return asyncio.run(show(load_strategy("fixed"), QUESTION, ask, (2, 0, 1), "Choose.", **how)), calls


def test_a_clear_reply_takes_one_call():
    view, calls = shown("La respuesta es B.")
    assert (view.choice, len(calls)) == (0, 1)


def test_the_follow_up_holds_the_chat_and_the_reply_but_no_thought_and_gives_no_margin():
    view, (first, again) = shown("<think>A?</think> B or C", Reply(" C", (-9.0, -5.0, -0.1)))
    assert (view.choice, view.logprobs) == (1, None)
    assert again.messages[:-2] == first.messages
    assert (again.messages[-2].role, again.messages[-2].parts) == ("assistant", ("Answer: B or C",))
    assert "\nA. mass\nB. cyst\nC. stone\n" in again.messages[-1].parts[0]
    assert (is_follow_up(first), is_follow_up(again), again.letters) == (False, True, 3)


def test_the_model_is_asked_only_once_more_and_never_with_an_empty_turn():
    view, calls = shown("", "No idea.", free=True)
    assert (view.choice, len(calls)) == (None, 2)
    assert calls[1].messages[-2].parts[0].strip()


def test_a_chain_of_thought_is_in_the_follow_up_which_is_paid_for_and_goes_to_the_same_model():
    block = complete_block({"rule": "pipeline", "readings": [{"think": True, "model": "large"}]}, "test")
    ask, calls = scripted("It casts a shadow.", "Hmm.", "B")
    score = asyncio.run(read(block.worded_readings[0], QUESTION, ask))
    assert calls[2].messages[-2].parts == ("It casts a shadow.\nAnswer: Hmm.",)
    assert (score.views[0].choice, sum(score.tokens.values()), calls[2].model) == (1, 36, "large")


def test_free_replies_are_sampled_with_their_own_seeds_and_the_commonest_answer_wins():
    view, calls = shown("A", "B", "B", free=True, samples=3, tokens=64)
    assert (view.choice, view.samples) == (0, (2, 0, 0))
    assert {(call.max_tokens, call.temperature) for call in calls} == {(64, 0.7)}
    assert len({call.seed for call in calls}) == 3
    assert shown("A", "B", "B", free=True, samples=3, tokens=64)[1] == calls


def test_one_free_reply_is_the_call_that_it_always_was():
    (call,) = shown("A", free=True)[1]
    assert (call.max_tokens, call.temperature, call.seed, call.prefix) == (512, 0.0, None, "")


@pytest.mark.parametrize("how", [{"samples": 2}, {"tokens": 9}, {"free": True, "samples": 0}])
def test_samples_and_tokens_that_cannot_apply_are_refused(how):
    with pytest.raises(InputError, match="samples"):
        shown("A", **how)


@pytest.fixture
def data(tmp_path):
    rows = [
        {"id": n, "question": f"Q{n}?", "options": list("wxyz"), "answer": "ABCD"[n % 4]} for n in range(40)
    ]
    (tmp_path / "items.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return tmp_path / "items.jsonl"


def simulator(**landscape):
    return {"model": "simulated", "landscape": landscape}


@pytest.mark.parametrize("rule", RULES)
def test_every_rule_gets_an_answer_from_a_model_that_is_never_clear_at_first(tmp_path, data, rule):
    block = complete_block({"rule": rule} | ({"prior_removal": 0} if rule == "prob_vote" else {}), "test")
    result = evaluate(block, data, tmp_path / "out", simulator(unclear=1))
    assert (result.unanswered, 2 * result.follow_ups) == (0, result.calls)


def test_follow_ups_recover_the_answers_and_are_logged_counted_and_reported(tmp_path, data):
    clear = evaluate("fixed", data, tmp_path / "clear", "simulated")
    hedged = evaluate("fixed", data, tmp_path / "out", simulator(unclear=0.5))
    assert hedged.predictions.read_text().count("true") == clear.predictions.read_text().count("true")
    replies = (tmp_path / "out/calls.jsonl").read_text()
    assert 10 < hedged.follow_ups == replies.count("Either") < 30
    assert hedged.calls == 40 + hedged.follow_ups == len(CallLog(tmp_path / "out/calls.jsonl").lines)
    assert hedged.tokens > clear.tokens
    assert f"{hedged.follow_ups} of 40 replies" in str(hedged)
    again = evaluate("fixed", data, tmp_path / "out", simulator(unclear=0.5))
    assert (again.new_calls, again.follow_ups) == (0, hedged.follow_ups)
    stubborn = evaluate("fixed", data, tmp_path / "never", simulator(unclear=1, stays_unclear=1))
    assert (stubborn.unanswered, stubborn.calls) == (40, 80)


def logged(text, version, folder):
    """Returns a reply as a client reads it from a log of this format version."""
    model, call = CachedModel(ModelSettings(model="m"), None), Call(())
    lines = encode_line(header("calls", version)) + reply_line(call.key(model.identity), Reply(text), 0)
    (folder / "calls.jsonl").write_bytes(lines)
    return asyncio.run(ModelClient(model, CallLog(folder / "calls.jsonl")).ask(call))


def test_a_reply_from_a_version_1_log_gets_no_follow_up(tmp_path):
    view, calls = shown(logged("It is hard to say.", 1, tmp_path))
    assert (view.choice, len(calls)) == (None, 1)


def test_a_reply_from_a_version_1_log_is_read_as_it_was(tmp_path):
    text = "<|channel>thought\nThe answer is A.<channel|>B"
    replies = [logged(f"<think>C</think>{text}", version, tmp_path) for version in (1, 2)]
    assert [shown(reply)[0].choice for reply in replies] == [2, 0]
    assert [reply.spoken for reply in replies] == [text, "B"]


def test_a_reply_from_a_version_2_log_is_read_as_it_was(tmp_path):
    replies = [
        logged(text, version, tmp_path) for text in ("答えはBとは違う。", "Bを選ぶ。") for version in (2, 3)
    ]
    assert [reply.reader.read_answer(reply.text, ["", ""]) for reply in replies] == [1, None, None, 1]


def test_a_study_with_follow_ups_replays_and_reports_them(tmp_path, data):
    keys = {"data": str(data), "answerer": simulator(unclear=1), "strategies": ["fixed"], "seeds": [0]}
    keys |= {"budgets": [2], "search": {"islands": 2, "mini": 8}}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(keys))
    result = run_study(tmp_path / "study.yaml", tmp_path / "out")
    assert result.runs[0].unanswered == 0
    assert "Follow-ups" in result.table
    assert "100.0% of the replies on the test part and 100.0%" in result.report.read_text()
    assert replay_study(tmp_path / "out").results == 1
