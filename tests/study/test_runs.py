import json
import re

import pytest

from evolve import estimate_study, evaluate, replay_study, study_status
from evolve.config.yaml import dump_yaml
from evolve.errors import RunError
from evolve.models.types import Reply
from evolve.rules.registry import RULES
from evolve.study.results import rows_of


def test_every_rule_searches_and_replays(search):
    study = search(strategies=list(RULES), budgets=[3])
    assert [row.strategy for row in rows_of(study)] == sorted(RULES)
    assert replay_study(study.folder.path).waves == len(RULES)


def test_concurrency_and_replicas_change_nothing_and_no_request_is_sent_twice(search, serve):
    one, many = serve(), [serve(), serve(latency=0.002)]
    slow = search("slow", seeds=[0, 1], answerer=one.settings | {"concurrency": 1})
    quick = search("quick", seeds=[0, 1], answerer=one.settings | {"url": [server.url for server in many]})
    assert slow.runs == quick.runs
    assert slow.runs[0].waves != slow.runs[1].waves
    assert (one.stats.duplicates, one.stats.answered) == (0, sum(server.stats.answered for server in many))


def test_a_long_run_contains_the_short_one_and_extending_equals_starting_big(search):
    short = rows_of(search(budgets=[4]))
    grown = search(budgets=[4, 12], seeds=[0, 1], strategies=["fixed", "order_vote"])
    whole = search("whole", budgets=[4, 12], seeds=[0, 1], strategies=["order_vote", "fixed"])
    assert short[0] in rows_of(whole)
    assert rows_of(grown) == rows_of(whole)
    # Four generations round up to two waves of three.
    assert whole.runs[0].selections[4].wave == 2


def test_search_calls_are_the_distinct_requests_on_pool_items(search, serve):
    asked, server = [], serve()
    inner = server.answer
    server.answer = lambda call: asked.append(call) or inner(call)
    study = search(answerer=server.settings, protocol="paper", budgets=[12])
    pool = [item.question for item in study.items.values() if item.part == "pool"]
    on_pool = [call for call in asked if any(question in call.messages[-1].parts[-1] for question in pool)]
    # The check of the model at the end repeats eight.
    assert rows_of(study)[0].search_calls == len(set(on_pool)) == len(on_pool) - 8


def test_the_paper_protocol_scores_whole_minis_and_milestones_and_takes_the_best_of_three(search):
    study = search(protocol="paper", budgets=[12])
    run, pool = study.runs[0], sum(item.part == "pool" for item in study.items.values())
    assert {len(candidate.outcomes) for candidate in run.candidates} == {24}
    assert [(wave.number, len(wave.milestone.outcomes)) for wave in run.waves if wave.milestone] == [
        (4, pool)
    ]
    top = sorted(run.candidates, key=lambda c: (-sum(o.correct for o in c.outcomes), c.generation))[:3]
    winner = min(top, key=lambda c: (-run.scorings[c.hash, "holdout", "published"].accuracy, c.generation))
    assert run.selections[12].finalists == tuple(c.generation for c in top)
    assert {key[0] for key in run.scorings if key[1] == "test"} == {run.candidates[0].hash, winner.hash}
    assert rows_of(study)[0].selected == winner.hash


def test_eval_with_the_studys_split_reproduces_its_test_and_is_recorded(search, study_file, tmp_path):
    # A holdout of seven groups is too small to confirm a lead, so the best finalist wins untested.
    study = search(images={"max_side": 20}, budgets=[12], search={"islands": 3, "mini": 24, "alpha": None})
    [row], uses = rows_of(study), len(study.test_uses)
    assert row.generation > 0
    (winner := tmp_path / "winner.yaml").write_text(dump_yaml(study.runs[0].candidates[row.generation].block))
    again = evaluate(
        winner,
        study_file.data,
        tmp_path / "eval",
        "simulated",
        split=study.folder.split_file,
        positions="balanced",
    )
    assert (again.accuracy, again.strategy) == (row.test, row.selected)
    assert len(study.test_uses) == uses + 1
    assert [use.accuracy for use in study.test_uses if use.by == "evolve eval"] == [row.test]


def scripted_proposer(serve, write):
    prompts = []

    def answer(call):
        prompts.append(call.messages[-1].parts[-1])
        return Reply(write(len(prompts), prompts[-1]))

    return serve(answer, model="writer").settings, prompts


def rewrite(text):
    return f"<<<<<<< SEARCH\ninstructions: as before\n=======\ninstructions: {text}\n>>>>>>> REPLACE"


def test_a_language_model_gets_its_error_back_and_sees_only_the_pool(search, serve):
    proposer, prompts = scripted_proposer(
        serve, lambda n, prompt: rewrite(f"Idea {n}.") if "could not be used" in prompt else "no idea"
    )
    study = search(proposer=proposer, budgets=[9])
    children = study.runs[0].candidates[1:]
    assert {tuple(bool(a.error) for a in child.attempts) for child in children} == {(True, False)}
    seen = {study.items[f"s{case}"].part for case in re.findall(r"case (\d+-\d+)", " ".join(prompts))}
    assert seen == {"pool"}
    assert study.runs[0].usage(3)[1].calls == 18
    assert replay_study(study.folder.path).results == 1


def test_seeds_do_not_share_proposals(search, serve):
    proposer, _ = scripted_proposer(serve, lambda n, prompt: rewrite(f"Idea {n}."))
    first, second = search(proposer=proposer, seeds=[0, 1], budgets=[3]).runs
    assert not {c.hash for c in first.candidates[1:]} & {c.hash for c in second.candidates[1:]}


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        ("no idea", "new block|edit"),
        (rewrite("Reply with the letter of the best option."), "changes nothing"),
    ],
)
def test_a_proposer_with_nothing_valid_and_new_fails_having_scored_only_the_start(
    search, serve, tmp_path, reply, why
):
    answerer, (proposer, _) = serve(), scripted_proposer(serve, lambda n, prompt: reply)
    # The start's two views are scored with and without images.
    # Trying again only checks the answerer, which the server does not count.
    for _ in range(2):
        with pytest.raises(RunError, match=f"all 12 proposals were invalid.*({why})"):
            search(answerer=answerer.settings, proposer=proposer, budgets=[30])
        assert answerer.stats.answered == 24 * 2 * 2
    [run] = study_status(tmp_path / "out").runs
    assert (run.state, run.invalid, "were invalid" in run.error) == ("failed", 12, True)


def test_a_strategy_that_overflows_the_context_is_invalid_and_replays(search, serve):
    proposer, _ = scripted_proposer(serve, lambda n, prompt: rewrite(f"Idea {n}." + " Look." * 500 * (n % 2)))
    study = search(answerer=serve(max_context=400).settings, proposer=proposer)
    invalid = [child for child in study.runs[0].candidates if child.status == "invalid"]
    assert len(invalid) == 3
    assert all("context" in child.error and child.fitness is None for child in invalid)
    assert replay_study(study.folder.path).results == 1


def test_a_change_of_aggregation_alone_reuses_logged_calls(search, serve):
    edits = ["aggregation: borda", "aggregation: log_mean", "prior_removal: 1"]
    patches = [f"<<<<<<< SEARCH\n{edit.split()[0]} old\n=======\n{edit}" for edit in edits]
    proposer, _ = scripted_proposer(serve, lambda n, prompt: patches[n - 1])
    start = {"use": {"rule": "prob_vote", "threshold": 1}}
    run = search(proposer=proposer, strategies=[start], budgets=[3]).runs[0]
    # The start's four views are scored with and without images.
    assert [wave.answerer.calls for wave in run.waves] == [24 * 4 * 2, 0]
    assert sorted(len(child.block["letter_prior"]) for child in run.candidates) == [0, 0, 0, 4]


@pytest.mark.parametrize("protocol", ["fast", "paper"])
def test_a_dry_run_writes_nothing_and_comes_near_the_true_count(
    search, study_file, serve, tmp_path, protocol
):
    server = serve()
    keys = {"answerer": server.settings, "protocol": protocol, "budgets": [12], "seeds": [0, 1]}
    estimate = estimate_study(study_file(**keys), tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert estimate.seconds > 0 and estimate.sample_calls == server.stats.answered < 40
    search(**keys)
    assert 0.6 < estimate.calls / server.stats.answered < 1.6
    assert estimate_study(study_file(**keys), tmp_path / "out").calls == 0


def test_a_tiny_budget_is_warned_of(search, caplog):
    [row] = rows_of(search(budgets=[0]))
    assert (row.generation, row.test) == (0, row.start_test)
    assert "budget is too small" in caplog.text


def test_a_finished_folder_holds_no_address_key_or_absolute_path(search, serve, tmp_path, monkeypatch):
    monkeypatch.setenv("EVOLVE_API_KEY", "sesame")
    study = search(answerer=serve(key="sesame").settings)
    text = "".join(path.read_text() for path in study.folder.path.rglob("*") if path.is_file())
    assert not [found for found in ("sesame", "127.0.0.1", str(tmp_path)) if found in text]
    assert json.loads((study.folder.path / "results.json").read_text())["simulated"] is True
