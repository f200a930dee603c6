import json
from dataclasses import replace

import pytest

from evolve import evaluate
from evolve.errors import InputError, RunError
from evolve.models.simulated.items import write_items
from evolve.models.simulated.server import SimServer
from evolve.models.types import Reply


def served(answer, **keys):
    return SimServer(answer, logprobs=False, **keys).in_thread()


def model(server, **keys):
    return {"model": "simulated", "url": server.url, **keys}


def test_predictions_keep_the_datas_letters_under_balanced_positions(tmp_path):
    (tmp_path / "items.csv").write_text(
        "id,question,A,B,C,answer\n" + "".join(f"q{n},Which {n}?,,left,right,C\n" for n in range(6))
    )
    accurate = {"model": "simulated", "landscape": {"ability": 20}}
    result = evaluate("order_vote", tmp_path / "items.csv", tmp_path / "out", accurate, positions="balanced")
    rows = [json.loads(line) for line in result.predictions.read_text().splitlines()]
    assert rows[0].pop("probabilities") == pytest.approx({"B": 0, "C": 1})
    assert rows[0] == {
        "id": "q0",
        "group": "q0",
        "gold": "C",
        "prediction": "C",
        "correct": True,
        "simulated": True,
        "options": {"B": "left", "C": "right"},
    }
    assert (result.accuracy, result.items, result.calls, result.simulated) == (1, 6, 12, True)


def test_only_listed_metadata_reaches_a_prompt(tmp_path):
    row = {"id": "ID7", "question": "Which?", "options": ["x", "y"], "answer": "A", "group": "GROUP7"}
    (data := tmp_path / "items.jsonl").write_text(
        json.dumps(row | {"organ": "lung", "keyword": "DISEASE", "reasoning_chain": "BECAUSE"})
    )
    (strategy := tmp_path / "mine.yaml").write_text("rule: fixed\nmetadata: [Organ]")
    prompts = []
    with served(lambda call: prompts.append(repr(call)) or Reply("A")) as server:
        evaluate(strategy, data, tmp_path / "out", model(server))
    assert "Organ: lung" in prompts[0]
    assert not any(secret in prompts[0] for secret in ("ID7", "GROUP7", "DISEASE", "BECAUSE"))
    strategy.write_text("rule: fixed\nmetadata: [reasoning_chain]")
    with pytest.raises(InputError, match="no column 'reasoning_chain' that a prompt may show"):
        evaluate(strategy, data, tmp_path / "out", "simulated")


@pytest.mark.parametrize(
    ("reply", "accuracy", "unanswered", "warning"),
    [("Cannot determine", 0, 8, "no answer could be read for 8 of 8"), ("B", 0.25, 0, "same letter, B")],
)
def test_degenerate_answers_are_counted_and_warned_of(tmp_path, reply, accuracy, unanswered, warning):
    with served(lambda call: Reply(reply)) as server:
        result = evaluate("fixed", write_items(tmp_path, 8), tmp_path / "out", model(server))
    assert (result.accuracy, result.unanswered) == (accuracy, unanswered)
    assert warning in " ".join(result.warnings)


@pytest.mark.parametrize(
    ("strategy", "positions", "warned"),
    [("order_vote", "published", True), ("order_vote", "balanced", False), ("fixed", "published", False)],
)
def test_skewed_gold_meeting_a_positional_tie_break_is_warned_of(tmp_path, strategy, positions, warned):
    data = write_items(tmp_path, 80, skew=[47, 28, 14, 11])
    result = evaluate(strategy, data, tmp_path / "out", "simulated", positions=positions)
    assert ("breaks ties" in " ".join(result.warnings)) == warned


def test_a_resume_makes_only_the_missing_calls_and_a_changed_image_is_asked_again(tmp_path, caplog):
    data, out = write_items(tmp_path, 12, images=1), tmp_path / "out"
    for _ in range(2):
        with pytest.raises(RunError, match="cap of 5"):
            evaluate("fixed", data, out, "simulated", max_calls=5)
        assert not (out / "predictions.jsonl").exists()
    result = evaluate("fixed", data, out, "simulated")
    whole = evaluate("fixed", data, tmp_path / "whole", "simulated")
    assert result == replace(whole, new_calls=2, predictions=result.predictions)
    (tmp_path / "images/g0-0-0.png").write_bytes((tmp_path / "images/g0-1-0.png").read_bytes())
    assert evaluate("fixed", data, out, "simulated").new_calls == 4
    assert evaluate("fixed", data, out, "simulated", images={"max_side": 16}).new_calls == 12
    evaluate("fixed", write_items(tmp_path / "other", 12, images=1, seed=1), out, "simulated")
    [said] = [message for message in caplog.messages if "changed since" in message]
    assert said.startswith(f"{tmp_path / 'images/g0-0-0.png'}: changed")


def test_an_overflow_names_the_item_and_gives_no_score(tmp_path):
    with (
        served(lambda call: Reply("A"), max_context=40) as server,
        pytest.raises(InputError, match="Item 's0-"),
    ):
        evaluate("reasoning", write_items(tmp_path, 4, images=1), tmp_path / "out", model(server))
    assert not (tmp_path / "out/predictions.jsonl").exists()


def test_a_letter_prior_is_learnt_on_the_pool_and_removes_the_bias(tmp_path):
    from evolve import make_split

    data, split = write_items(tmp_path, 400, skew=[1, 1, 1, 6]), tmp_path / "split.json"
    make_split(data, split, random=True)
    (strategy := tmp_path / "mine.yaml").write_text("rule: prob_vote\nviews: 1\nprior_removal: 1")
    # At sharpness 2, a bias of 1.5 is 3 in log units over the other letters.
    biased = {"model": "simulated", "landscape": {"position_bias": [1.5]}}
    with pytest.raises(InputError, match="--split"):
        evaluate(strategy, data, tmp_path / "out", biased)
    evaluate(strategy, data, tmp_path / "out", biased, split=split)
    a, *others = json.loads((tmp_path / "out/eval.json").read_text())["block"]["letter_prior"]
    assert [a - other for other in others] == pytest.approx([3, 3, 3], abs=0.8)


def test_a_stopped_command_keeps_earlier_results_and_says_whose_they_are(tmp_path, caplog):
    data, out = write_items(tmp_path, 12, images=1), tmp_path / "out"
    before = evaluate("fixed", data, out, "simulated").predictions.read_bytes()
    with pytest.raises(RunError):
        evaluate("reasoning", data, out, "simulated", max_calls=5)
    assert (out / "predictions.jsonl").read_bytes() == before
    assert "predictions.jsonl and eval.json from an earlier command" in caplog.text
