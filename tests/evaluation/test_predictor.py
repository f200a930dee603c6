"""`Predictor` answers as `predict` does, from memory, for any thread or event loop."""

import asyncio
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from evolve import InputError, Predictor, RunError, predict, read_items, run_study
from evolve.models.http.client import HttpModel
from evolve.models.simulated.items import write_items
from evolve.models.simulated.model import Simulator
from evolve.models.simulated.server import SimServer
from evolve.models.types import Reply
from evolve.rules.registry import RULES, complete_block


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_items(tmp_path_factory.mktemp("data"), 6, images=2)


@pytest.fixture(scope="module")
def items(data):
    return read_items(data)


@pytest.fixture
def server(items):
    with SimServer(Simulator(items).answer).in_thread() as server:
        server.settings = {"model": "simulated", "url": server.url}
        yield server


def question(item):
    return item.question, item.options, [image.read() for image in item.images]


def predicted(result):
    rows = map(json.loads, result.predictions.read_text().splitlines())
    return {row["id"]: (row["prediction"], row["probabilities"]) for row in rows}


def answered(ask, items):
    return {item.id: ((answer := ask(*question(item))).prediction, answer.probabilities) for item in items}


@pytest.mark.parametrize("rule", RULES)
def test_it_agrees_with_predict_and_sends_only_the_strategys_calls(rule, data, items, server, tmp_path):
    result = predict(rule, data, tmp_path, server.settings)
    with Predictor(rule, server.settings) as ask:
        assert ask(*question(items[0])).calls > 0
        before = server.stats.requests
        needed = sum(ask(*question(item)).calls for item in items[1:])
        assert 0 < server.stats.requests - before <= needed
        assert answered(ask, items) == predicted(result)


def test_after_its_first_question_a_two_call_strategy_takes_two_requests_of_any_kind(items, server):
    paths = []
    with Predictor("order_vote", server.settings) as ask:
        ask(*question(items[0]))
        server._draw_fault = lambda path, body: paths.append(path)
        answered(ask, items[1:])
    assert paths == ["/v1/chat/completions"] * 2 * len(items[1:])


def test_replicas_that_are_different_models_are_refused(server):
    with SimServer(server.answer, weights=1).in_thread() as other, pytest.raises(InputError, match="alike"):
        Predictor("fixed", server.settings | {"url": [server.url, other.url]}).__enter__()


@pytest.mark.parametrize("sign", ["outage", "time"])
def test_a_server_that_comes_to_hold_other_weights_gives_no_answer(items, server, monkeypatch, sign):
    if sign == "time":
        monkeypatch.setattr("evolve.models.watch._TRUSTED_SECONDS", 0)
    with Predictor("fixed", server.settings) as ask:
        expected, first = answered(ask, items[:1]), server.answer
        server.weights, server.answer = 1, lambda call: Reply("A", (0.0, -9.0, -9.0, -9.0))
        if sign == "outage":
            monkeypatch.setattr(HttpModel, "outages", 1)
        for _ in range(2):
            with pytest.raises(RunError, match="has become another model"):
                ask(*question(items[1]))
        server.weights, server.answer = 0, first
        with Predictor("fixed", server.settings) as fresh:
            assert answered(ask, items[:2]) == expected | answered(fresh, items[1:2])


def test_a_winner_with_weights_and_examples_agrees_on_its_studys_test_part(tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    data, out = write_items(tmp_path / "data", 40, images=1), tmp_path / "out"
    readings = [{"score": "letters", "examples": 2}, {"score": "option_text"}]
    start = {"use": {"rule": "pipeline", "readings": readings, "combine": "fitted"}}
    study = {"data": data, "answerer": {"model": "simulated"}, "strategies": [start]}
    run_study(study | {"seeds": [0], "budgets": [0]}, out)
    winner, shown = out / "report/winner.yaml", []
    expected = predicted(predict(winner, data, tmp_path / "p", "simulated", split=out / "split.json"))
    test = [item for item in read_items(data) if item.id in expected]
    monkeypatch.setenv("EVOLVE_CACHE", str(tmp_path / "cache"))
    copy = Path(shutil.copy(winner, tmp_path))
    with pytest.raises(InputError, match="--images"), Predictor(copy, "simulated"):
        pass
    with Predictor(copy, "simulated", data=data) as ask:
        assert answered(ask, test) == expected
    monkeypatch.setenv("EVOLVE_CACHE", str(tmp_path / "another cache"))
    monkeypatch.setattr(Simulator, "answer", lambda _, call: shown.append(call) or Reply("A", (-1.0,) * 4))
    with Predictor(winner, "simulated") as ask:
        ask(*question(test[0]))
    assert max(len(call.pictures) for call in shown) == 3
    assert not (tmp_path / "another cache").exists()


@pytest.fixture
def calls(monkeypatch):
    """The calls that the simulator gets. It gives the second option shown."""
    seen = []

    def answer(self, call):
        seen.append(call)
        return Reply("B", tuple(-0.1 if place == 1 else -5.0 for place in range(call.letters)))

    monkeypatch.setattr(Simulator, "answer", answer)
    return seen


def test_images_may_be_pil_bytes_or_paths_and_nothing_is_written(calls, tmp_path, monkeypatch):
    image = Image.linear_gradient("L").resize((900, 300))
    image.save(path := tmp_path / "a.png")
    monkeypatch.setenv("EVOLVE_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    with Predictor("fixed", "simulated") as ask:
        ask("Which?", ["x", "y"], [image, path.read_bytes(), path, "a.png", Image.open(path)])
        ask("Which?", ["x", "y"], image.convert("CMYK"))
    assert len({picture.data for picture in calls[0].pictures}) == 1
    assert [Image.open(BytesIO(call.pictures[0].data)).size for call in calls] == [(768, 256)] * 2
    assert list(tmp_path.iterdir()) == [path]


def test_options_keep_their_letters_and_lose_their_labels(calls):
    with Predictor(complete_block({"rule": "fixed", "metadata": ["Organ"]}, "test"), "simulated") as ask:
        answer = ask("Which?", {"B": "left", "D": "right"}, metadata={"organ": "lung", "answer": "D"})
        ask("Which one?\nA. up\nB. down", ["A. up", "B. down"], metadata={"Organ": ""})
        with pytest.raises(InputError, match="'Organ'"):
            ask("Which?", ["left", "right"])
    assert (answer.prediction, list(answer.probabilities)) == ("D", ["B", "D"])
    first, second = (call.messages[-1].parts[-1].rpartition("\n")[0] for call in calls)
    assert first == "Organ: lung\nQuestion: Which?\nA. left\nB. right"
    assert second == "Question: Which one?\nA. up\nB. down"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("", ["x", "y"]), "empty"),
        (("Which?", []), "no options"),
        (("Which?", ["x"]), "only one option"),
        (("Which?", "xy"), "Give a list"),
        (("Which?", ["x", "y"], [b"text"]), "image 1: not an image"),
        (("Which?", ["x", "y"], ["absent.png"]), "no such image"),
        (("Which?", ["x", "y"], np.zeros((300, 4))), "ndarray"),
    ],
)
def test_a_bad_question_is_refused_and_the_next_is_answered(arguments, cause, calls):
    with Predictor("fixed", "simulated") as ask:
        with pytest.raises(InputError, match=cause):
            ask(*arguments)
        assert (ask("Which?", ["x", "y"]).prediction, len(calls)) == ("B", 1)


def test_threads_tasks_and_a_running_loop_get_the_same_answers(items, server):
    async def in_a_notebook():
        with Predictor("order_vote", server.settings) as ask:
            return [ask(*question(item)) for item in items]

    async def in_tasks():
        async with Predictor("order_vote", server.settings) as ask:
            return await asyncio.gather(*(ask.acall(*question(item)) for item in items))

    with Predictor("order_vote", server.settings) as ask, ThreadPoolExecutor(4) as threads:
        in_threads = list(threads.map(lambda item: ask(*question(item)), items))
    assert asyncio.run(in_a_notebook()) == asyncio.run(in_tasks()) == in_threads
    assert "predictor" not in [thread.name for thread in threading.enumerate()]


def test_cancelling_a_question_spares_one_that_waits_for_the_same_call(items, server, until):
    async def ask_twice(ask):
        first, second = (asyncio.create_task(ask.acall(*question(items[0]))) for _ in range(2))
        await asyncio.to_thread(until, lambda: server.stats.in_flight)
        first.cancel()
        return await second

    with Predictor("fixed", server.settings) as ask:
        server.latency = 0.3
        assert asyncio.run(ask_twice(ask)).prediction


def test_a_failure_is_an_error_and_it_recovers(items, server):
    with Predictor("fixed", server.settings | {"patience": 0.3}) as ask:
        server.error_rate = 1
        with pytest.raises(RunError, match="kept failing"):
            ask(*question(items[0]))
        server.error_rate = 0
        assert ask(*question(items[0])).prediction
    with pytest.raises(RunError, match="closed"):
        ask(*question(items[0]))


def test_closing_ends_a_question_that_is_under_way(items, server, until):
    with ThreadPoolExecutor(1) as thread:
        with Predictor("fixed", server.settings) as ask:
            server.latency = 60
            waiting = thread.submit(ask, *question(items[0]))
            until(lambda: server.stats.in_flight)
        with pytest.raises(RunError, match="closed"):
            waiting.result(30)


def test_a_wrong_model_or_an_unfitted_strategy_fails_before_any_question(server):
    with pytest.raises(InputError, match="other"), Predictor("fixed", server.settings | {"model": "other"}):
        pass
    unfitted = {"rule": "pipeline", "readings": ["letters", "option_text"], "combine": "fitted"}
    with pytest.raises(InputError, match=r"winner\.yaml"):
        Predictor(complete_block(unfitted, "test"), "simulated")


def test_a_winner_refuses_another_model(study_file, tmp_path, server, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    run_study(study_file(budgets=[0], strategies=["fixed"]), tmp_path / "out")
    server.model = "other"
    with pytest.raises(InputError, match="substitute"):
        Predictor(tmp_path / "out/report/winner.yaml", server.settings | {"model": "other"}).__enter__()
