"""Many calls at once through errors, outages and replicas. No fault may change a reply."""

import asyncio
from collections import defaultdict
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from evolve.data.images.picture import Picture
from evolve.errors import InputError, RunError
from evolve.models.calllog import CallLog
from evolve.models.http import capabilities
from evolve.models.http.client import HttpModel
from evolve.models.open import open_models
from evolve.models.settings import ModelSettings
from evolve.models.simulated.server import FAULTS, SimServer
from evolve.models.types import Call, Message, Reply
from tests.models.http.mock_server import question


def echo(call):
    return Reply(call.messages[0].parts[-1])


def call(number):
    item = str(number // 4)
    return Call((Message("user", (Picture(item, item.encode()), str(number))),))


def ask(model, numbers):
    return asyncio.gather(*(model.complete(call(number)) for number in numbers), return_exceptions=True)


async def all_answered(model, numbers):
    assert await ask(model, numbers) == [Reply(str(n), prompt_tokens=68) for n in numbers]


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.005)


@asynccontextmanager
async def connected(*servers, dead=(), **settings):
    async with AsyncExitStack() as stack:
        for server in servers:
            await stack.enter_async_context(server)
        for server in dead:
            server.outage = True
        model = HttpModel(ModelSettings(model="simulated", url=[s.url for s in servers], **settings))
        stack.push_async_callback(model.close)
        await model.start()
        yield model


def test_three_failures_in_ten_of_every_kind_change_no_reply():
    async def main():
        async with connected(server := SimServer(echo)) as model:
            server.error_rate, server.faults = 0.3, tuple(kind for kind in FAULTS if kind != "hang")
            await all_answered(model, range(200))
        assert server.stats.faults > 50
        assert (server.stats.answered, server.stats.duplicates) == (200, 0)

    asyncio.run(main())


def test_a_request_that_hangs_is_sent_again():
    async def main():
        async with connected(server := SimServer(echo), timeout=0.5) as model:
            server.error_rate, server.faults = 1.0, ("hang",)
            work = asyncio.create_task(all_answered(model, range(4)))
            await until(lambda: server.stats.faults)
            server.error_rate = 0.0
            await work

    asyncio.run(main())


def test_a_restart_in_the_middle_changes_no_reply():
    async def main():
        async with connected(server := SimServer(echo, slots=4, latency=0.005)) as model:
            work = asyncio.create_task(all_answered(model, range(100)))
            await until(lambda: server.stats.answered > 10)
            await server.__aexit__()
            await asyncio.sleep(0.2)
            assert not work.done()
            await server.__aenter__()
            await work

    asyncio.run(main())


@pytest.mark.parametrize("away", ["stopped", "dropping"])
def test_an_outage_beyond_the_patience_fails_the_whole_queue_without_sending_it(away):
    async def main():
        async with connected(server := SimServer(echo), patience=0.2) as model:
            server.outage = True
            if away == "stopped":
                await server.__aexit__()
            failures = await ask(model, range(2000))
        assert all(isinstance(error, RunError) and "resume" in str(error) for error in failures)
        assert server.stats.requests < 500

    asyncio.run(main())


@pytest.mark.parametrize(("change", "message"), [("swapped", "answers as 'other'"), ("model", "HTTP 404")])
def test_a_different_model_stops_the_run_at_once(change, message):
    async def main():
        async with connected(server := SimServer(echo)) as model:
            setattr(server, change, "other")
            failures = await ask(model, range(500))
        assert all(isinstance(error, RunError) and message in str(error) for error in failures)
        assert server.stats.requests < 50

    asyncio.run(main())


def test_a_server_that_returns_with_other_weights_is_sent_nothing():
    async def main():
        async with connected(server := SimServer(echo)) as model:
            await server.__aexit__()
            work = ask(model, range(8))
            await asyncio.sleep(0.2)
            server.swapped = "other"
            await server.__aenter__()
            assert all("came back with a different model" in str(error) for error in await work)
        assert server.stats.requests == 0

    asyncio.run(main())


def test_after_an_outage_no_reply_is_given_out_until_the_model_is_the_same():
    async def main():
        async with SimServer(lambda call: Reply("old")) as server:
            wanted = {"answerer": ModelSettings(model="simulated", url=server.url)}
            async with open_models(wanted) as models:
                client = models.client("answerer", CallLog())
                await asyncio.gather(*(client.ask(question(str(n))) for n in range(8)))
                await server.__aexit__()
                waiting = asyncio.ensure_future(client.ask(question("next")))
                await asyncio.sleep(0.1)
                server.answer = lambda call: Reply("new")
                await server.__aenter__()
                with pytest.raises(RunError, match="became another model"):
                    await waiting

    asyncio.run(main())


def test_a_dead_replica_is_routed_around_and_used_again():
    async def main():
        async with connected(SimServer(echo), second := SimServer(echo)) as model:
            await second.__aexit__()
            await all_answered(model, range(100))
            await second.__aenter__()
            numbers = iter(range(100, 4000, 8))
            while not second.stats.answered:
                await all_answered(model, range(first := next(numbers), first + 8))
                await asyncio.sleep(0.02)

    asyncio.run(main())


def test_a_replica_that_is_dead_at_the_start_gives_a_warning_and_joins_later(monkeypatch, caplog):
    monkeypatch.setattr(capabilities, "_SILENT_SECONDS", 0.05)

    async def main():
        first, second = SimServer(echo), SimServer(echo)
        async with connected(first, second, dead=[second]) as model:
            assert f"{second.url} does not answer" in caplog.text
            await all_answered(model, range(20))
            first.outage, second.outage = True, False
            await all_answered(model, range(20, 40))
        assert second.stats.answered == 20

    asyncio.run(main())


def test_replicas_that_would_answer_differently_are_refused():
    async def main():
        async with connected(SimServer(echo), SimServer(echo, logprobs=False)):
            pass

    with pytest.raises(InputError, match="differs from the other replicas"):
        asyncio.run(main())


@pytest.mark.parametrize("concurrency", [None, 6])
def test_an_item_stays_on_one_replica_and_all_replicas_work(concurrency):
    places = defaultdict(set)

    def replica(name):
        return SimServer(lambda call: places[call.pictures[0].data].add(name) or echo(call), latency=0.003)

    async def main():
        async with connected(*(servers := [replica(n) for n in range(3)]), concurrency=concurrency) as model:
            await all_answered(model, range(240))
        assert min(server.stats.answered for server in servers) >= 40
        assert concurrency is None or sum(server.stats.peak_in_flight for server in servers) <= concurrency

    asyncio.run(main())
    # Without a fixed limit, a replica that has fallen far behind gives up an item. By chance, 58 would move.
    moved = sum(len(names) > 1 for names in places.values())
    assert len(places) == 60 and moved <= (0 if concurrency else 10)


def test_calls_go_out_in_order_and_cancelled_ones_free_their_places():
    order = []

    async def main():
        server = SimServer(lambda call: order.append(echo(call).text) or echo(call), latency=60)
        async with connected(server, concurrency=1) as model:
            abandoned = ask(model, range(100, 110))
            await until(lambda: server.stats.in_flight)
            abandoned.cancel()
            server.latency = 0
            await all_answered(model, range(20))

    asyncio.run(main())
    assert order == [str(number) for number in range(20)]
