"""What a search over readings finds, from any start, on any server, and when calls fail."""

import re
from dataclasses import replace

import pytest

from evolve import evaluate, predict, replay_study
from evolve.errors import ContextOverflow, InputError, Refusal
from evolve.models.http.dispatch import REPLY_CAPPED
from evolve.models.simulated.model import Simulator
from evolve.models.types import Reply
from evolve.report.exports import strategy_files
from evolve.report.results import Results
from evolve.study.images import required_cases
from evolve.study.prepare import prepare
from evolve.study.results import rows_of
from evolve.study.settings import load_study
from tests.pipeline.helpers import logs, predictions, readings_tried, winner

NO_THINKING = {"think_tokens": 0, "transforms": [], "examples": 0}
TWO_KINDS = {"space": NO_THINKING | {"scores": ["letters", "option_text"], "wording": False}}
ONE_ISLAND = {"islands": 1, "space": NO_THINKING}


def number(text):
    return int(re.search(r"case 0-(\d+)", text)[1])


def pool_order(studies):
    """Returns the numbers of the first 32 pool items, in the order in which readings get them."""
    [run] = studies.run("order", budgets=[0], search={"mini": 32}).runs
    return [int(outcome.id[3:]) for outcome in run.candidates[0].outcomes]


@pytest.fixture
def negated(studies, answering):
    """Negates a quarter of the questions, and sets the abilities of letters and option text on each kind."""

    def changes(n):
        return {"question": f"Which finding is {'not ' * (n % 16 < 4)}in case 0-{n}?"}

    def use(plain, with_not):
        studies.use_items(96, 48, 48, images=0, group_size=1, changes=changes)
        simulators = [
            studies.simulator(
                ability=letters, gains={"option_text": text - letters}, own_noise={"option_text": 1}
            )
            for letters, text in (plain, with_not)
        ]
        answering(lambda call, text: simulators[" not " in text].answer(call))

    return use


def test_a_specialist_is_asked_only_its_own_questions_and_its_file_answers_as_in_the_study(studies, negated):
    negated(plain=(3, 0), with_not=(0, 6))
    study = studies.run(search=TWO_KINDS | {"cost": 0.02}, budgets=[27])
    [row], block = rows_of(study), winner(study)
    assert [reading["score"] for reading in block["readings"]] == ["letters", "option_text"]
    assert block["fitted"]["weights"][0][1] == 0
    tested = study.runs[0].scorings[row.selected, "test", "published"].outcomes
    assert [o.calls for o in tested] == [1 + (" not " in study.items[o.id].question) for o in tested]
    assert row.test > 0.95 > row.start_test + 0.05

    (path := studies.home / "winner.yaml").write_text(strategy_files(Results(study), (), None)["winner.yaml"])
    evaluate(path, studies.data, studies.home / "eval", "simulated", split=study.folder.split_file)
    predict(path, studies.data, studies.home / "predict", "simulated")
    for command in ("eval", "predict"):
        found = predictions(studies.home / command / "predictions.jsonl")
        assert [found[outcome.id] for outcome in tested] == [outcome.prediction for outcome in tested]
    assert replay_study(studies.home / "out").waves == 9


def test_a_reading_that_is_always_wrong_on_one_kind_gets_a_negative_weight_there(studies, negated):
    negated(plain=(0.5, 4), with_not=(0, -4))
    study = studies.run(search=TWO_KINDS | {"cost": 0.02}, budgets=[27])
    fitted = winner(study)["fitted"]
    [extra] = fitted["by_question"]
    assert (extra["reading"], extra["when"]) == (1, 'has the word "not"')
    assert fitted["weights"][0][0] > 0 > fitted["weights"][0][0] + extra["weight"]
    assert rows_of(study)[0].test > 0.9


def test_where_kinds_do_not_differ_the_winner_treats_every_question_alike(studies, negated):
    negated(plain=(1, 1.5), with_not=(1, 1.5))
    block = winner(studies.run(search=TWO_KINDS, budgets=[27]))
    assert len(block["readings"]) > 1 and "by_question" not in block["fitted"]


def test_a_reading_that_is_set_aside_comes_back_and_one_that_repeats_stays_where_it_is(
    studies, scripted, answering
):
    studies.use_items(96, 16, 4, images=0, group_size=1)
    first, plain = pool_order(studies)[:19], studies.simulator(ability=2)
    late = studies.simulator(ability=6, seed=1)

    def answer(call, text):
        if call.prefix == "Late:" and number(text) not in first:
            return late.answer(call)
        return plain.answer(replace(call, prefix="Answer:"))

    answering(answer)
    proposer = scripted([{"prefix": "Late:"}], *([{"prefix": str(n)}] for n in range(7)))
    study = studies.run(proposer=proposer.settings, search=ONE_ISLAND, budgets=[8])
    [run] = study.runs
    assert {candidate.status for candidate in run.candidates[1:]} == {"stopped"}
    assert run.waves[8].depths[:6] == (54, 54, 37, 37, 37, 32)
    assert winner(study)["readings"][0]["prefix"] == "Late:"


@pytest.mark.parametrize(("gain", "chosen"), [(5, True), (-1.5, False)])
def test_a_server_that_gives_only_text_reasons_if_that_helps(studies, caplog, gain, chosen):
    studies.use_items(20, 14, 14, images=0)
    simulator = studies.simulator(ability=1.5, gains={"think": gain})
    server = studies.serve(simulator.answer, logprobs=False, prefill=False)
    study = studies.run(answerer=server.settings, search={"max_cost": 3})
    assert "`score: verify`" in caplog.text and "`think`" not in caplog.text
    assert {reading["score"] for reading in readings_tried(study)} == {"letters", "reasoned"}
    assert any(reading.get("think") for reading in winner(study)["readings"]) == chosen
    assert (rows_of(study)[0].test == 1) == chosen
    outcomes = [outcome for scoring in study.runs[0].scorings.values() for outcome in scoring.outcomes]
    assert {(outcome.margin, outcome.prediction is None) for outcome in outcomes} == {(None, False)}
    assert replay_study(studies.home / "out").waves == 2


@pytest.mark.parametrize(("length", "most", "limit"), [(16, 2048, 256), (150, 2048, 512), (150, 300, 300)])
def test_the_limit_on_a_chain_comes_from_a_few_real_ones(studies, sent, length, most, limit):
    studies.use_items(12, 2, 2, images=0)
    search = {"islands": 1, "space": {"scores": ["reasoned"], "think_tokens": most}}
    study = studies.run(answerer=studies.simulated(thought_tokens=length), search=search, budgets=[1])
    assert readings_tried(study) == [{"score": "reasoned", "think": {"tokens": limit}}]
    assert [call.max_tokens for call in sent if call.think][:5] == [most] * 4 + [limit]


@pytest.mark.parametrize(("cap", "limit"), [(1024, 1024), (300, 256)])
def test_reasoning_is_searched_within_a_servers_cap_on_replies(studies, monkeypatch, cap, limit):
    studies.use_items(12, 2, 2, images=0)
    answer = Simulator.answer

    def capped(self, call):
        if call.max_tokens > cap:
            raise ContextOverflow(f"{REPLY_CAPPED} {call.max_tokens} tokens")
        return answer(self, call)

    monkeypatch.setattr(Simulator, "answer", capped)
    search = {"islands": 1, "space": {"scores": ["reasoned"]}}
    study = studies.run(answerer=studies.simulated(thought_tokens=250), search=search, budgets=[1])
    assert readings_tried(study) == [{"score": "reasoned", "think": {"tokens": limit}}]
    assert replay_study(studies.home / "out").search_repeated


def test_no_chain_is_measured_where_no_reading_may_think(studies, sent):
    studies.run(search={"space": {"scores": ["presence", "content"]}}, budgets=[3])
    assert sent and not any(call.think for call in sent)


def test_unanswered_items_do_not_count_for_a_combination_against_the_start(studies, scripted, answering):
    # Gold is the first option, which is what a fit without any scores would give.
    studies.use_items(20, 14, 2, images=0, changes=lambda n: {"answer": "A"})

    def answer(call, text):
        known = "case" in text and number(text) % 2
        return (
            Reply("", logs(0.7, 0.1, 0.1, 0.1) if call.prefix == "Answer:" else logs(0.6, 0.2, 0.1, 0.1))
            if known
            else Reply("No idea.")
        )

    answering(answer)
    keys = {"proposer": scripted([{"prefix": "So:"}]).settings, "protocol": "paper", "budgets": [1]}
    [run] = studies.run(search=ONE_ISLAND, **keys).runs
    assert len(run.waves[1].combined.block["readings"]) == 2
    assert run.selections[1].hash == run.candidates[0].hash


@pytest.mark.parametrize(
    "start", [["agreement", "presence"], ["content"], ["letters", "option_text"], [{"examples": 1}]]
)
def test_any_start_ends_with_a_winner_that_answers_everything(studies, start):
    study = studies.run(start={"readings": start}, search={"max_cost": 4, "space": NO_THINKING})
    [row], [run] = rows_of(study), study.runs
    assert all(outcome.prediction for outcome in run.scorings[row.selected, "test", "balanced"].outcomes)
    assert row.test > 0.6 and (row.generation == 0) == (row.selected == run.candidates[0].hash)
    assert replay_study(studies.home / "out").waves == 2


def test_a_start_that_applies_to_no_question_is_refused(studies, sent):
    with pytest.raises(InputError, match=r"the start makes no call .* like `score: letters`"):
        studies.run(start={"readings": ["agreement"]})
    assert not sent


def test_one_of_the_starts_readings_alone_is_not_taken_for_the_start(studies, scripted):
    keys = {"start": {"readings": [{"frames": "none"}, "option_text"], "combine": "majority"}, "budgets": [1]}
    proposer = scripted([{"frames": "none", "views": 2}]).settings
    study = studies.run(proposer=proposer, search=ONE_ISLAND | {"cost": 0.2}, **keys)
    assert (winner(study)["readings"], rows_of(study)[0].generation) == ([{"score": "option_text"}], 1)


@pytest.mark.parametrize(("pool", "group_size"), [(1, 1), (3, 3), (12, 12)])
def test_a_pool_of_one_group_is_searched_without_examples(studies, pool, group_size):
    studies.use_items(pool, group_size, group_size, group_size=group_size)
    study = studies.run(search={"max_cost": 3, "space": {"examples": 4}}, budgets=[12])
    assert set(study.runs[0].waves[-1].depths) <= {8, pool}
    assert not any("examples" in reading for reading in readings_tried(study))
    assert replay_study(studies.home / "out").waves == 4


def test_when_the_space_is_exhausted_the_waves_go_on_to_more_items(studies):
    studies.use_items(60, 8, 4, images=0, group_size=1)
    space = NO_THINKING | {"scores": ["verify"], "wording": False}
    [run] = studies.run(search={"space": space}, budgets=[12]).runs
    assert [candidate.status == "invalid" for candidate in run.candidates[1:]] == [False] + [True] * 11
    assert [len(wave.combined.outcomes) for wave in run.waves[1:]] == [14, 20, 25, 31]


@pytest.fixture
def failing(studies, scripted, answering):
    """Runs a search whose first proposal is far better than the start, and fails on one item."""
    studies.use_items(32, 12, 4, images=0, group_size=1)
    weak, strong = studies.simulator(ability=1), studies.simulator(ability=5, seed=1)

    def run(item, error, *, out="out", always=False, **keys):
        def answer(call, text):
            if number(text) == item and (always or call.prefix == "Good:"):
                raise error
            return (strong if call.prefix == "Good:" else weak).answer(call)

        answering(answer)
        texts = ([{"prefix": prefix}] for prefix in ("Good:", "So:", "Then:"))
        proposer = scripted(*texts).settings
        return studies.run(out, proposer=proposer, search=ONE_ISLAND, budgets=[3], **keys)

    return run


@pytest.mark.parametrize(
    ("place", "status", "depths"),
    [(2, "invalid", [0, 0, 0]), (12, "invalid", [0, 0, 0]), (20, "scored", [14, 20, 0])],
)
def test_a_reading_that_overflows_in_the_pool_is_withdrawn(studies, failing, place, status, depths):
    item = pool_order(studies)[place]
    study = failing(item, ContextOverflow("too long"))
    [run] = study.runs
    assert (run.candidates[1].status, [wave.depths[1] for wave in run.waves[1:]]) == (status, depths)
    assert run.candidates[1].error == (f"Item 's0-{item}': too long" if status == "invalid" else None)
    assert "Good:" not in [reading.get("prefix") for reading in winner(study)["readings"]]
    assert replay_study(studies.home / "out").waves == 3


def test_a_finalist_that_overflows_on_the_holdout_drops_out(studies, failing):
    study = failing(40, ContextOverflow("too long"))
    assert study.runs[0].waves[3].combined.block["readings"][0]["prefix"] == "Good:"
    assert "Good:" not in [reading.get("prefix") for reading in winner(study)["readings"]]
    assert replay_study(studies.home / "out").waves == 3


@pytest.mark.parametrize("place", [2, 20])
def test_an_item_that_is_too_long_for_the_start_ends_the_study_and_is_named(studies, failing, place):
    item = pool_order(studies)[place]
    with pytest.raises(InputError, match=f"Item 's0-{item}'.*too long"):
        failing(item, ContextOverflow("too long"), always=True)


@pytest.mark.parametrize(("rule", "pool"), [("pipeline", 20), ("fixed", 4)])
def test_the_checks_before_a_search_cover_the_pool_items_that_it_may_reach(studies, rule, pool):
    prepared = prepare(load_study(studies.write(strategies=[rule], search={"mini": 4})), studies.home / "out")
    assert len({case.item.id for case in required_cases(prepared)}) == pool + 14 + 14


@pytest.mark.parametrize("part", ["pool", "holdout"])
def test_an_item_that_one_reading_has_refused_is_as_if_every_reading_had(studies, failing, part):
    item = pool_order(studies)[20] if part == "pool" else 40
    by_one, by_all = (
        failing(item, Refusal("blocked"), out=out, always=always, max_refused=1)
        for out, always in (("out", False), ("all", True))
    )
    assert by_one.runs == by_all.runs and list(by_one.folder.refused()) == [f"s0-{item}"]
    assert winner(by_one)["readings"][0]["prefix"] == "Good:"
    assert replay_study(studies.home / "out").waves == 3
