import json
import re
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import pytest

from evolve.errors import InputError, RunError
from evolve.models.cache import CapReached
from evolve.models.simulated import wire
from evolve.models.simulated.items import write_items
from evolve.models.simulated.model import Simulator
from evolve.models.types import Reply
from evolve.records.events import Limit
from evolve.records.plan import open_plan
from evolve.records.spending import Spent, read_spending, write_spending
from evolve.slurm.jobs import run_task
from evolve.slurm.launch import launch_study
from evolve.study.estimate import estimate_study
from evolve.study.replay import replay_study
from evolve.study.results import plan_rows, rows_of
from evolve.study.run import finish_study, search_study
from evolve.study.status import study_status

# Thinking helps, so the leaders cost many times what the start does.
MODEL = {"model": "simulated", "landscape": {"ability": 0.6, "gains": {"think": 1.2, "option_text": 0.6}}}
THINKER = {"model": "simulated", "landscape": {"ability": 0.2, "gains": {"think": 3}, "thought_tokens": 300}}
PRICED = MODEL | {"price": {"new": 2, "generated": 10}}
KEYS = {"answerer": MODEL, "strategies": ["pipeline"], "budgets": [30]}


@pytest.fixture
def study_size():
    return 72, 16


@pytest.fixture
def received(monkeypatch):
    """What the simulator was really asked for, whether or not a run logged it."""
    total, answer = Counter(), Simulator.answer

    def counting(self, call):
        reply = answer(self, call)
        tokens = reply.prompt_tokens + reply.completion_tokens
        money = (2 * reply.prompt_tokens + 10 * reply.completion_tokens) / 1e6
        seconds = reply.prompt_tokens / 1000 + reply.completion_tokens / 50
        total.update(tokens=tokens, money=money, hours=seconds / 3600)
        return replace(reply, seconds=seconds)

    monkeypatch.setattr(Simulator, "answer", counting)
    return total


@pytest.fixture
def billed(monkeypatch):
    """What the simulated server has counted in all its responses, with those to probes and checks."""
    total, completion = Counter(), wire.completion

    def counting(*arguments):
        response = completion(*arguments)
        prompt, generated = (response["usage"][f"{kind}_tokens"] for kind in ("prompt", "completion"))
        total.update(tokens=prompt + generated, money=(2 * prompt + 10 * generated) / 1e6)
        return response

    monkeypatch.setattr(wire, "completion", counting)
    return total


def named_limit(refusal):
    return int(re.search(r"(?:about|limit to) ([\d,]+) tokens", str(refusal.value))[1].replace(",", ""))


def last_selections(study):
    return [run.at(max(study.record.budgets), study.record.limit) for run in study.runs]


@pytest.mark.parametrize(
    ("seed", "unit", "amount"),
    [
        (0, "tokens", 40_000),
        (1, "tokens", 150_000),
        (2, "tokens", 450_000),
        (3, "money", 1.2),
        (4, "hours", 0.4),
    ],
)
def test_a_study_ends_with_a_result_inside_its_limit(search, received, tmp_path, seed, unit, amount):
    study = search(**KEYS | {"answerer": PRICED, "seeds": [seed], "budgets": [90], "limit": {unit: amount}})
    [last], [row] = last_selections(study), rows_of(study)
    assert 0.15 * amount < received[unit] <= amount
    assert study.record.settings["limit"] == {unit: amount} and last.limited == Limit(unit, amount)
    assert row.budget == 3 * last.wave < 90 and (row.budget > 0 or amount <= 150_000)
    before = received.copy()
    search_study(tmp_path / "study.yaml", tmp_path / "out")
    assert replay_study(tmp_path / "out").search_repeated and received == before


@pytest.mark.parametrize(
    "strategies", [None, ["order_rerank", {"use": {"rule": "pipeline", "readings": ["verify"]}}]]
)
def test_too_small_a_limit_is_refused_before_any_call_with_the_least_that_does(
    search, received, tmp_path, strategies
):
    keys = KEYS | {"strategies": strategies, "seeds": [0, 1]}
    with pytest.raises(InputError, match="1,000 tokens cannot cover") as refusal:
        search(**keys, limit={"tokens": 1000})
    assert not received and not (tmp_path / "out").exists()
    least = named_limit(refusal)
    study = search(**keys, limit={"tokens": least})
    assert all(last_selections(study)) and least / 5 < received["tokens"] <= least


def test_a_limit_that_covers_the_real_cost_of_the_baselines_is_not_refused(search, received):
    keys = KEYS | {"strategies": None, "seeds": [0, 1, 2]}
    search("free", **keys | {"budgets": [0]})
    limit = round(1.35 * received.pop("tokens"))
    assert all(last_selections(search(**keys, limit={"tokens": limit}))) and received["tokens"] <= limit


def test_a_model_that_takes_more_tokens_than_expected_stops_the_study_inside_the_limit(
    search, received, monkeypatch
):
    monkeypatch.setattr("evolve.models.simulated.model._IMAGE_TOKENS", 1500)
    with pytest.raises(InputError, match="by the first replies") as refusal:
        search(**KEYS, limit={"tokens": 60_000})
    assert received["tokens"] <= 60_000
    least = named_limit(refusal)
    assert rows_of(search(**KEYS, limit={"tokens": least})) and received["tokens"] <= least


def test_a_generous_limit_changes_nothing_and_a_raised_one_extends_the_study(search, received):
    keys = KEYS | {"strategies": ["pipeline", "order_vote"], "budgets": [6, 12]}
    free = search("free", **keys)
    received.clear()
    stopped = search(**keys, limit={"tokens": 300_000})
    assert any(last.limited for last in last_selections(stopped)) and received["tokens"] <= 300_000
    raised = search(**keys, limit={"tokens": 10**9})
    assert [row for row in rows_of(raised) if row.budget in (6, 12)] == rows_of(free)
    assert [run.waves for run in raised.runs] == [run.waves for run in free.runs]


def test_interruptions_and_concurrency_change_neither_the_results_nor_the_limit(
    search, received, monkeypatch
):
    keys = KEYS | {"seeds": [0, 1], "limit": {"tokens": 700_000}}
    steady = search("steady", **keys)
    received.clear()
    monkeypatch.setattr("evolve.evaluation.evaluator._OPEN_ITEMS", 5)
    for stops in range(100):
        try:
            resumed = search(**keys, max_calls=400)
            break
        except RunError:
            assert stops < 99
    assert stops > 2 and rows_of(resumed) == rows_of(steady) and received["tokens"] <= 700_000
    assert all(last.limited and last.wave for last in last_selections(resumed))


def test_the_requests_that_kills_lose_count_towards_the_limit(
    search, study_file, serve, billed, until, tmp_path
):
    server = serve(landscape=MODEL["landscape"], latency=0.02)
    keys = KEYS | {"answerer": server.settings, "limit": {"tokens": 200_000}}
    command = [sys.executable, "-m", "evolve", "run", study_file(**keys), "--out", tmp_path / "out"]
    for tokens in 20_000, 40_000, 60_000:
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            until(lambda: billed["tokens"] > tokens, 120)  # noqa: B023
            process.kill()
    assert sum(spent.total("tokens") for spent in read_spending(tmp_path / "out")) > 0.95 * 60_000
    assert rows_of(search(**keys)) and billed["tokens"] <= 200_000


@pytest.mark.parametrize(("unit", "amount"), [("tokens", 120_000), ("money", 0.3)])
def test_a_study_that_is_resumed_many_times_searches_less_and_keeps_its_limit(
    search, serve, billed, unit, amount
):
    answerer = serve(landscape=MODEL["landscape"]).settings | {"price": PRICED["price"]}
    keys = KEYS | {"answerer": answerer, "strategies": ["fixed"], "budgets": [300], "limit": {unit: amount}}
    [steady] = search("steady", **keys).runs
    billed.clear()
    for _ in range(100):
        with suppress(CapReached):
            [resumed] = search(**keys, max_calls=35).runs
            break
    assert resumed.wave < steady.wave and 0.6 * amount < billed[unit] <= amount


def test_a_study_whose_commands_have_used_up_the_limit_names_one_that_lets_it_end(search, serve, billed):
    keys = KEYS | {"answerer": serve().settings, "strategies": ["fixed"]}
    with pytest.raises(InputError, match="limit: ") as refusal:
        for _ in range(100):
            with suppress(CapReached):
                search(**keys, limit={"tokens": 40_000}, max_calls=1)
    assert billed["tokens"] <= 40_000
    least = named_limit(refusal)
    assert rows_of(search(**keys, limit={"tokens": least})) and billed["tokens"] <= least


def test_new_calls_end_when_the_limit_is_used_up_whatever_a_run_was_allowed(search, serve, billed, tmp_path):
    keys = KEYS | {"answerer": serve().settings, "strategies": ["fixed"], "budgets": [300]}
    # As if an earlier command had paid for a selection that can no longer be made.
    write_spending(tmp_path / "out", "earlier", Spent({"tokens": 60_000}, {"tokens": 0}))
    assert rows_of(search(**keys, limit={"tokens": 120_000})) and 45_000 < billed["tokens"] <= 60_000


def test_the_tokens_of_primers_count_towards_the_limit(search, received, monkeypatch):
    answer = Simulator.answer

    def primed(self, call):
        reply = answer(self, call)
        received["tokens"] += reply.prompt_tokens
        return replace(reply, repeated_tokens=reply.prompt_tokens)

    monkeypatch.setattr(Simulator, "answer", primed)
    [last] = last_selections(search(**KEYS, limit={"tokens": 400_000}))
    assert last.limited and last.wave and received["tokens"] <= 400_000


def test_folds_and_slurm_tasks_keep_one_limit(study_file, received, program, tmp_path):
    program("sbatch", "echo 7")
    program("squeue", "true")
    keys = {"strategies": None, "folds": 2, "slurm": {"runs_per_task": 1}, "limit": {"tokens": 400_000}}
    tasks = launch_study(study_file(**KEYS | keys), tmp_path / "out").tasks
    for index in tasks:
        run_task(tmp_path / "out", index, len(tasks))
    assert len(tasks) == 2 and study_status(tmp_path / "out").done and received["tokens"] <= 400_000
    assert all(
        row.budget < 30 for row in plan_rows(open_plan(tmp_path / "out")) if row.strategy == "pipeline"
    )


def test_a_wave_or_a_selection_that_costs_more_than_was_kept_is_abandoned(search, received, monkeypatch):
    monkeypatch.setattr("evolve.study.limit.selections.MARGIN", 0.01)
    monkeypatch.setattr("evolve.study.limit.run.LimitedRun.dearest_wave", 0)
    study = search(**KEYS, limit={"tokens": 200_000})
    [run], [last] = study.runs, last_selections(study)
    assert run.wave > 0 and last.wanted and not last.generation and not run.combinations
    assert 180_000 < received["tokens"] <= 200_000


def test_a_gain_is_selected_if_it_fits_though_the_dearest_case_would_not(search, received, monkeypatch):
    keys = KEYS | {"budgets": [3]}
    [free] = last_selections(search("free", **keys))
    limit = round(1.1 * received["tokens"])
    received.clear()
    monkeypatch.setattr("evolve.study.limit.selections.MARGIN", 1.7)
    [last] = last_selections(search(**keys, limit={"tokens": limit}))
    assert last.generation and last.hash == free.hash and received["tokens"] <= limit


def test_a_run_that_cannot_check_what_it_found_names_a_limit_that_does(search, received, tmp_path):
    keys = KEYS | {"answerer": THINKER, "split": {"sizes": [16, 16, 40]}}
    study = search(**keys, limit={"tokens": 75_000})
    [run], [last] = study.runs, last_selections(study)
    assert run.wave and not last.generation and received["tokens"] <= 75_000
    assert f"A limit of about {last.wanted} would" in "".join(finish_study(tmp_path / "out").summary)
    [raised] = last_selections(search(**keys, limit={"tokens": int(last.wanted.amount)}))
    assert raised.generation and received["tokens"] <= last.wanted.amount
    assert replay_study(tmp_path / "out").search_repeated


@pytest.mark.parametrize("unit", ["tokens", "hours"])
def test_seeds_pay_once_for_the_calls_that_they_share(search, received, unit):
    keys = KEYS | {"strategies": None, "seeds": [0, 1, 2]}
    search("free", **keys | {"budgets": [3]})
    limit = {unit: 1.5 * received[unit] if unit == "hours" else round(1.5 * received[unit])}
    received.clear()
    study = search(**keys, limit=limit)
    searched = [row for row in rows_of(study) if row.strategy == "pipeline"]
    assert len(searched) == 3 and all(row.budget for row in searched)
    assert 0.6 * limit[unit] < received[unit] <= limit[unit]
    assert sum(study.record.limit.of(run.spent) for run in study.runs) <= 1.05 * received[unit]


def test_a_run_that_cannot_afford_its_first_combination_selects_with_its_cheaper_readings(
    search, received, tmp_path
):
    # `verify` helps most, and makes a call for each option.
    model = {
        "model": "simulated",
        "landscape": {"ability": 0.2, "gains": {"verify": 1.5, "option_text": 1.5}},
    }
    space = {"scores": ["letters", "option_text", "verify"], "think_tokens": 0}
    model["landscape"]["own_noise"] = {"verify": 1, "option_text": 1}
    keys = {"answerer": model, "search": {"islands": 3, "mini": 16, "space": space}}
    study = search(**KEYS | keys, split={"sizes": [24, 16, 32]}, limit={"tokens": 70_000})
    [run], [last] = study.runs, last_selections(study)
    whole, winner = run.waves[last.wave].combined, run.selected(last)
    assert last.left_out and winner.generation and winner.cost < whole.cost
    assert received["tokens"] <= 70_000 and replay_study(tmp_path / "out").search_repeated


def test_added_runs_get_only_what_is_left_of_the_limit(search, received):
    search(**KEYS, limit={"tokens": 150_000})
    study = search(**KEYS, seeds=[0, 1, 2, 3], limit={"tokens": 150_000})
    assert all(last_selections(study)) and received["tokens"] <= 150_000


@pytest.mark.parametrize("budgets", [[3], [3, 300]])
def test_a_stopped_run_does_not_stand_for_a_smaller_budget(search, received, tmp_path, budgets):
    keys = KEYS | {"strategies": ["fixed"], "limit": {"tokens": 50_000}}
    [stopped] = last_selections(search(**keys | {"budgets": [300]}))
    study = search(**keys | {"budgets": budgets})
    [run], limit = study.runs, study.record.limit
    assert run.at(3, limit).wave <= 1 < stopped.wave and run.at(300, limit) == stopped
    assert received["tokens"] <= 50_000 and replay_study(tmp_path / "out").search_repeated


def test_a_selection_that_only_just_fits_has_the_listed_budget(search, monkeypatch):
    async def never(self, run, prospect):
        return False

    monkeypatch.setattr("evolve.study.limit.turns.Turns._affords", never)
    study = search(**KEYS | {"budgets": [2]}, limit={"tokens": 10**6})
    assert [row.budget for row in rows_of(study)] == [2]


def test_a_raised_limit_that_is_refused_leaves_the_study_finished(search, tmp_path):
    search(**KEYS, limit={"tokens": 40_000})
    spent = sum(each.total("tokens") for each in read_spending(tmp_path / "out"))
    write_spending(tmp_path / "out", "checks", Spent({"tokens": 0}, {"tokens": 40_000 - spent}))
    with pytest.raises(InputError, match="has used up"):
        search(**KEYS, limit={"tokens": 41_000})
    assert study_status(tmp_path / "out").done


def test_a_grid_keeps_enough_for_the_checks_at_every_turn(study_file, serve, billed, tmp_path):
    answerers = [serve().settings | {"name": name, "revision": name} for name in "abc"]
    keys = {"answerer": answerers, "strategies": ["fixed"], "budgets": [300]}
    with pytest.raises(InputError) as refusal:
        search_study(study_file(**keys, limit={"tokens": 1000}), tmp_path / "out")
    search_study(study_file(**keys, limit={"tokens": named_limit(refusal)}), tmp_path / "out")
    assert study_status(tmp_path / "out").done and billed["tokens"] <= named_limit(refusal)


def test_the_limits_that_are_named_for_an_operating_point_set_its_threshold(search, received, tmp_path):
    write_items(tmp_path, 72, images=1, classes=["Absent", "Present"], group_size=1)
    keys = KEYS | {"data": "items.jsonl", "operating_point": {"class": "Present", "sensitivity": 0.7}}
    with pytest.raises(InputError, match="one wave that a threshold needs") as refusal:
        search(**keys, limit={"tokens": 1000})
    least = named_limit(refusal)
    assert last_selections(search(**keys, limit={"tokens": least}))[0].wave and received["tokens"] <= least
    with pytest.raises(InputError, match="too little to set its threshold") as refusal:
        search("low", **keys, limit={"tokens": round(0.72 * least)})
    assert last_selections(search("low", **keys, limit={"tokens": named_limit(refusal)}))[0].wave
    # These cannot pay for the readings that think, so the start's own get the threshold.
    for tokens in 39_500, 42_000:
        assert last_selections(search(str(tokens), **keys, limit={"tokens": tokens}))[0].wave


def test_a_limit_that_is_added_later_counts_the_earlier_work(search):
    search(**KEYS | {"budgets": [3]})
    with pytest.raises(InputError, match="already spent more than 50,000 tokens"):
        search(**KEYS, limit={"tokens": 50_000})


@pytest.fixture
def unequal(received, tmp_path, monkeypatch):
    """A grid whose second answerer takes ten times the tokens, and what it costs with no search."""
    write_items(tmp_path, 72, images=1)
    answer = Simulator.answer

    def dear_images(self, call):
        reply = answer(self, call)
        extra = 1500 * len(call.pictures) * (self.landscape.seed == 1)
        received["tokens"] += extra
        return replace(reply, prompt_tokens=reply.prompt_tokens + extra)

    monkeypatch.setattr(Simulator, "answer", dear_images)
    answerers = [MODEL | {"name": "a"}, {"model": "simulated", "landscape": {"seed": 1}, "name": "b"}]
    keys = {"folder": tmp_path, "data": "items.jsonl", "answerer": answerers, "seeds": [0]}
    keys["search"] = {"islands": 3, "mini": 16}
    search_study(keys | {"budgets": [0]}, tmp_path / "free")
    return keys, received.pop("tokens")


def test_a_grid_scores_every_start_before_it_divides_the_rest(unequal, received, tmp_path, caplog):
    keys, unsearched = unequal
    keys["limit"] = {"tokens": round(1.4 * unsearched)}
    assert estimate_study(keys, tmp_path / "out").limited and "cannot cover" not in caplog.text
    received.clear()
    search_study(keys, tmp_path / "out")
    rows = [row for row in plan_rows(open_plan(tmp_path / "out")) if row.strategy == "pipeline"]
    assert len(rows) == 2 and received["tokens"] <= keys["limit"]["tokens"]
    assert replay_study(tmp_path / "out").search_repeated


def test_a_grid_is_refused_before_any_search_with_about_its_real_cost(unequal, received, tmp_path, caplog):
    keys, unsearched = unequal
    keys["limit"] = {"tokens": unsearched // 2}
    assert not estimate_study(keys, tmp_path / "out").limited and "cannot cover" in caplog.text
    received.clear()
    with pytest.raises(InputError, match="by the first replies") as refusal:
        search_study(keys, tmp_path / "out")
    least = named_limit(refusal)
    assert received["tokens"] < unsearched / 4 and unsearched < least < 1.4 * unsearched
    search_study(keys | {"limit": {"tokens": least}}, tmp_path / "out")
    assert study_status(tmp_path / "out").done and received["tokens"] <= least


def test_a_second_launch_divides_the_rest_by_the_real_costs(unequal, received, program, tmp_path):
    program("sbatch", "echo 7")
    program("squeue", "true")
    keys, unsearched = unequal
    keys |= {"limit": {"tokens": round(1.5 * unsearched)}, "budgets": [3], "transfer": False}
    launch_study(keys, tmp_path / "out")
    run_task(tmp_path / "out", 0, 2)
    with pytest.raises(InputError, match="this task's 50% of"):
        run_task(tmp_path / "out", 1, 2)
    launch_study(keys, tmp_path / "out")
    run_task(tmp_path / "out", 1, 2)
    assert study_status(tmp_path / "out").done and received["tokens"] <= keys["limit"]["tokens"]


def test_a_grid_keeps_one_limit_for_its_cells_and_transfers(received, tmp_path):
    for seed, name in enumerate(("ct", "mri", "outside")):
        write_items(tmp_path / name, 48, images=1, group_size=2, seed=seed)
    keys = {
        "folder": tmp_path,
        "data": ["ct/items.jsonl", "mri/items.jsonl", {"path": "outside/items.jsonl", "test_only": True}],
        "answerer": [MODEL | {"name": "first"}],
        "seeds": [0],
        "search": {"islands": 3, "mini": 12},
        "limit": {"tokens": 700_000},
    }
    search_study(keys, tmp_path / "out")
    plan = open_plan(tmp_path / "out")
    searched = [row for row in plan_rows(plan) if row.strategy == "pipeline"]
    assert len(searched) == 2 and all(0 < row.budget < 50 for row in searched)
    assert received["tokens"] <= 700_000
    for target in plan.targets:
        folder = plan.transfer_folder(target)
        assert not folder.obstacles() and not plan.transfers_left(target)
        assert {t.candidate.block["rule"] for t in plan.transfers(target)} == {"pipeline"}
    assert replay_study(tmp_path / "out").search_repeated


def test_a_transfer_to_a_dearer_model_that_does_not_fit_has_no_score(received, tmp_path, monkeypatch):
    write_items(tmp_path, 72, images=1)
    answer = Simulator.answer

    def dear_thoughts(self, call):
        reply = answer(self, call)
        extra = 20_000 * (self.landscape.seed == 1 and call.think)
        received["tokens"] += extra
        return replace(reply, completion_tokens=reply.completion_tokens + extra)

    monkeypatch.setattr(Simulator, "answer", dear_thoughts)
    answerers = [
        MODEL | {"name": "first"},
        {"model": "simulated", "landscape": {"seed": 1}, "name": "second"},
    ]
    keys = KEYS | {"folder": tmp_path, "data": "items.jsonl", "answerer": answerers, "seeds": [0]}
    search_study(
        keys | {"search": {"islands": 3, "mini": 16}, "limit": {"tokens": 1_200_000}}, tmp_path / "out"
    )
    plan = open_plan(tmp_path / "out")
    [reason] = plan.transfer_folder(plan.targets[1]).obstacles().values()
    assert "has left of the limit" in reason and received["tokens"] <= 1_200_000


def test_the_proposer_counts_towards_the_limit(search, serve, received):
    def propose(call):
        received["tokens"] += 5000 * ("strategy" in str(call.messages))
        return Reply(f"rule: fixed\ninstructions: Give the letter, {call.seed}.\n```", None, 4900, 100)

    search_keys = {"islands": 3, "mini": 16, "diff_share": 0}
    keys = {"strategies": ["fixed"], "proposer": serve(propose).settings, "search": search_keys}
    study = search(**KEYS | keys, limit={"tokens": 100_000})
    assert last_selections(study)[0].limited and 40_000 < received["tokens"] <= 100_000


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"limit": {"money": 5}}, "`answerer` has no prices in money"),
        ({"answerer": PRICED, "proposer": {"model": "p"}, "limit": {"money": 5}}, "`proposer` has no prices"),
        ({"answerer": PRICED, "models": {"large": MODEL}}, "`large` has no prices in money"),
        ({"limit": {"tokens": 10**6, "hours": 1}}, "give one of tokens, money and hours"),
        ({"limit": {"tokens": 0}}, "limit.tokens"),
        ({"answerer": MODEL | {"price": {"new": 1}}}, "generated' is missing"),
    ],
)
def test_a_limit_or_prices_that_cannot_be_used_are_refused(search, keys, message):
    with pytest.raises(InputError, match=message):
        search(**keys)


def test_a_server_that_counts_no_tokens_cannot_have_a_limit_in_tokens(search, monkeypatch):
    answer = Simulator.answer
    monkeypatch.setattr(Simulator, "answer", lambda self, call: replace(answer(self, call), prompt_tokens=0))
    with pytest.raises(InputError, match="does not count tokens"):
        search(limit={"tokens": 10**6})


def test_the_dry_run_gives_tokens_money_and_hours(study_file, received, tmp_path):
    file = study_file(answerer=PRICED, strategies=["fixed"], budgets=[30], limit={"tokens": 30_000})
    estimate = estimate_study(file, tmp_path / "out")
    share = estimate.calls / estimate.sample_calls
    assert estimate.tokens == pytest.approx(share * received["tokens"], abs=1) and estimate.limited
    assert estimate.money == pytest.approx(share * received["money"])
    assert estimate.hours == pytest.approx(estimate.seconds / 3600)
    assert estimate_study(study_file(), tmp_path / "out").money is None


def test_the_command_exits_with_0_at_the_limit_and_the_study_is_done(study_file, evolve_cli, tmp_path):
    file = study_file(**KEYS | {"strategies": None}, seeds=[0, 1], limit={"tokens": 700_000})
    status, result, _ = evolve_cli("run", file, "--out", tmp_path / "out")
    rows = json.loads((tmp_path / "out/results.json").read_text())["runs"]
    assert status == 0 and rows == result["runs"]
    assert all(0 < row["budget"] < 30 for row in rows if row["strategy"] == "pipeline")
    assert "pipeline" in result["table"] and evolve_cli("status", tmp_path / "out")[1]["done"]
