import asyncio

import pytest

from evolve.concurrency import gather, run_blocking
from evolve.errors import ContextOverflow, RunError
from evolve.models.cache import CachedModel
from evolve.models.calllog import CallLog, reply_line
from evolve.models.client import ModelClient
from evolve.models.local import model as local
from evolve.models.settings import ModelSettings
from evolve.models.types import Call, Message, Reply

MODEL = ModelSettings(model="m")


def call(text):
    return Call((Message("user", (text,)),))


class Echo:
    def __init__(self, failure=None):
        self.asked, self.failure = [], failure

    async def complete(self, call):
        self.asked.append(call.messages[0].parts[0])
        await asyncio.sleep(0.001)
        if self.failure:
            raise self.failure
        return Reply(call.messages[0].parts[0], prompt_tokens=10, cached_tokens=4)


def ask_all(client, texts):
    return [reply.text for reply in asyncio.run(gather(client.ask(call(text)) for text in texts))]


def test_identical_calls_merge_and_reach_the_log_of_each_run_that_used_them():
    echo, logs = Echo(), [CallLog(), CallLog()]
    model = CachedModel(MODEL, echo)
    clients = [ModelClient(model, log) for log in logs]
    asyncio.run(gather(client.ask(call(text)) for client in clients for text in "aab"))
    assert echo.asked == ["a", "b"]
    assert [len(log.lines) for log in logs] == [2, 2]
    assert [(c.usage.calls, c.usage.tokens, c.usage.cached_rate) for c in clients] == [(2, 20, 0.4)] * 2


@pytest.mark.parametrize(
    ("change", "asked"),
    [
        ({"url": "http://127.0.0.1:1/v1", "concurrency": 2}, []),
        ({"revision": "2"}, ["a"]),
        ({"model": "n"}, ["a"]),
        ({"answer_tokens": 64}, ["a"]),
    ],
)
def test_a_logged_reply_serves_another_address_but_not_other_weights(change, asked):
    log, echo = CallLog(), Echo()
    ask_all(ModelClient(CachedModel(MODEL, Echo()), log), "a")
    ask_all(ModelClient(CachedModel(ModelSettings(**{"model": "m", **change}), echo), log), "a")
    assert echo.asked == asked


@pytest.mark.parametrize("failure", [RunError("away"), ContextOverflow("too long")])
def test_a_failure_is_never_reused_as_a_reply(failure):
    log = CallLog()
    with pytest.raises(type(failure)):
        ask_all(ModelClient(CachedModel(MODEL, Echo(failure)), log), "aa")
    assert ask_all(ModelClient(CachedModel(MODEL, Echo()), log), "a") == ["a"]


def test_the_cap_logs_every_call_that_it_paid_for():
    log, echo = CallLog(), Echo()
    with pytest.raises(RunError, match="cap of 3"):
        ask_all(ModelClient(CachedModel(MODEL, echo, max_calls=3), log), "abcdef")
    assert (echo.asked, len(log.lines)) == (["a", "b", "c"], 3)


def test_the_replies_of_a_batch_in_process_share_its_time(monkeypatch):
    class Engine:
        batch_size, now = 4, 0.0

        def answer(self, calls, abandoned):
            self.now += 8
            return [Reply("") for _ in calls]

    backend = local.LocalModel(MODEL)
    backend._engine = engine = Engine()
    monkeypatch.setattr(local, "monotonic", lambda: engine.now)
    model = CachedModel(MODEL, backend)
    one, three = ModelClient(model, CallLog()), ModelClient(model, CallLog())
    asyncio.run(gather([one.ask(call("a")), *(three.ask(call(text)) for text in "bcd")]))
    assert (one.usage.seconds, three.usage.seconds) == (2, 6)


def test_blocking_calls_work_inside_a_running_loop_as_in_a_notebook():
    async def cell():
        return run_blocking(Echo().complete(call("a")))

    assert asyncio.run(cell()).text == "a"


def test_a_log_that_is_never_closed_knows_its_replies_since_the_last_check(tmp_path):
    log, unchecked = CallLog(tmp_path / "calls.jsonl"), set()
    log.is_unconfirmed, keys = unchecked.__contains__, [f"{n:024}" for n in range(5)]
    for key in keys:
        if key == keys[3]:
            unchecked.clear()
        unchecked.add(key)
        log.add(key, reply_line(key, Reply("A"), 0))
    assert list(CallLog(tmp_path / "calls.jsonl").unconfirmed) == keys[3:]
    log.close()
