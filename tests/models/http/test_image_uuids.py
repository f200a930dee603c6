"""Images are uploaded once and then named by their uuid. No miss may change or lose a reply."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from evolve.data.images.picture import Picture
from evolve.errors import ContextOverflow
from evolve.models.http.client import HttpModel
from evolve.models.settings import ModelSettings
from evolve.models.simulated import wire
from evolve.models.simulated.server import SimServer
from evolve.models.types import Call, Message, Reply


def seen(call):
    return Reply(" ".join(picture.data.decode() for picture in call.pictures))


def call(item, view=0):
    pictures = [Picture(f"digest {item}{side}", f"{item}{side}".encode()) for side in "ab"]
    return Call((Message("user", (*pictures, f"View {view}")),))


async def all_seen(model, items, view=0):
    replies = await asyncio.gather(*(model.complete(call(item, view)) for item in items))
    assert [reply.text for reply in replies] == [f"{item}a {item}b" for item in items]


@asynccontextmanager
async def connected(*servers, **settings):
    async with AsyncExitStack() as stack:
        for server in servers:
            await stack.enter_async_context(server)
        model = HttpModel(ModelSettings(model="simulated", url=[s.url for s in servers], **settings))
        stack.push_async_callback(model.close)
        await model.start()
        yield model


def passes(*servers, items=20, views=3, **settings):
    async def main():
        async with connected(*servers, **settings) as model:
            for view in range(views):
                await all_seen(model, range(items), view)
            return model.describe().get("image uuids")

    return asyncio.run(main())


def test_each_image_is_uploaded_once():
    assert passes(server := SimServer(seen)) == "yes"
    assert (server.stats.requests, server.stats.uploads, server.stats.image_misses) == (60, 40, 0)


def test_in_a_queue_the_first_call_about_an_image_is_answered_before_the_others_are_sent():
    async def main():
        async with connected(server, concurrency=8) as model:
            await asyncio.gather(
                *(model.complete(call(item, view)) for item in range(30) for view in range(8))
            )

    server = SimServer(seen, latency=0.01)
    asyncio.run(main())
    # In order of arrival, all the 480 images of these calls would be uploaded.
    assert server.stats.requests == 240 and 60 <= server.stats.uploads < 160


def test_a_server_without_uuids_gets_the_data_every_time():
    assert passes(server := SimServer(seen, image_cache=0)) is None
    assert (server.stats.requests, server.stats.uploads) == (60, 120)


def test_a_server_that_would_answer_without_an_unknown_image_gets_the_data_every_time(monkeypatch):
    def lenient(parts, cache, read=wire.read_pictures):
        return [read([part], None)[0] if part["image_url"] else Picture("", b"blank") for part in parts]

    monkeypatch.setattr(wire, "read_pictures", lenient)
    assert passes(SimServer(seen)) is None


def test_images_that_do_not_fit_the_cache_are_seldom_sent_twice():
    passes(server := SimServer(seen, image_cache=100), items=100, views=6, concurrency=4)
    assert (server.stats.answered, server.stats.duplicates) == (600, 0)
    assert 0 < server.stats.image_misses < 30


def test_replicas_with_different_caches_and_faults_give_every_reply():
    sizes = enumerate([0, 1, 15, 1000])
    servers = [SimServer(seen, image_cache=size, error_rate=0.1, seed=seed) for seed, size in sizes]
    passes(*servers, items=60, views=4)
    assert sum(server.stats.answered for server in servers) == 240


def test_after_a_restart_the_images_are_uploaded_again_and_then_left_out_again():
    async def main():
        async with connected(server := SimServer(seen)) as model:
            await all_seen(model, range(10))
            await server.__aexit__()
            await server.__aenter__()
            for view in range(1, 8):
                await all_seen(model, range(10), view)
            uploads = server.stats.uploads
            await all_seen(model, range(10), 8)
        assert server.stats.uploads == uploads >= 40

    asyncio.run(main())


def test_two_clients_that_give_one_digest_to_different_bytes_get_their_own_images():
    async def main():
        async with connected(server := SimServer(seen)) as first:
            second = HttpModel(ModelSettings(model="simulated", url=server.url))
            await second.start()
            calls = [Call((Message("user", (Picture("same", data),)),)) for data in (b"one", b"two")]
            replies = [await first.complete(calls[0]), await second.complete(calls[1])]
            await second.close()
        assert [reply.text for reply in replies] == ["one", "two"]

    asyncio.run(main())


def test_a_rejection_for_another_reason_keeps_its_cause():
    async def main():
        async with connected(SimServer(seen, max_context=300)) as model:
            await all_seen(model, [0])
            await model.complete(call(0, "word " * 400))

    with pytest.raises(ContextOverflow):
        asyncio.run(main())
