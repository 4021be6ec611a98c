"""From a client through a broker, to Pug by the relay and to an app's handlers."""

import asyncio
from functools import partial

import pytest

from pug_async import Client, SyncClient
from pug_async.pipeline import Settings
from pug_async.tasks import App, Relay, RetryableError, Worker
from pug_async.testing import DevServer
from tests.support import eventually
from tests.support.brokers import PASSWORD, redis_server
from tests.support.client import SHORT_WAITS, hurry, numbers

one_broker = pytest.mark.parametrize("place", ["sqlite"], indirect=True)


@pytest.fixture
async def server(monkeypatch):
    hurry(monkeypatch)
    monkeypatch.setattr("pug_async.tasks._relay.Settings", partial(Settings, **SHORT_WAITS))
    async with DevServer() as server:
        yield server


@pytest.fixture
def relay(place, server):
    return partial(Relay, place.url, server.api_key, endpoint=server.url, grace=0)


async def send(url, count, kind="tick", **options):
    async with Client(broker=url, **options) as pug:
        for number in range(count):
            await pug.track("ann", kind, {"n": number})
        assert await pug.persist()


async def backlog_is(app, **expected):
    async def look():
        return {each.name: each.backlog for each in await app.admin.subscribers()} == expected

    await eventually(look)


async def test_relays_share_batches_and_keep_identifies_in_order(place, app, server, relay):
    await send(place.url, 300, max_batch_size=10)
    async with Client(broker=place.url, max_batch_size=1) as pug:
        for number in range(40):
            await pug.identify("ann", {"n": number})
    await backlog_is(app, relay=70)
    server.delay(0.05, times=None, procedure="BatchCreate")
    async with relay(concurrency=1) as first, relay(concurrency=1) as second:
        await eventually(lambda: first.stats.delivered + second.stats.delivered == 340)
        await backlog_is(app, relay=0)
    assert min(first.stats.delivered, second.stats.delivered) > 0
    assert sorted(numbers(server)) == list(range(300))
    sent = [identify.traits["n"] for identify in server.identifies]
    assert (sent, sent[-1]) == (sorted(sent), 39)


async def test_an_outage_of_pug_costs_nothing_and_a_batch_survives_redelivery(
    place, app, server, relay, caplog
):
    await send(place.url, 20)
    server.fail("unavailable", times=None)
    async with relay():
        await eventually(lambda: len(server.requests) > 5)
    assert "only in memory" not in caplog.text
    server.recover()
    async with relay(grace=30):
        await eventually(lambda: server.events)
    assert len({request.body for request in server.requests}) == 1
    assert numbers(server) == list(range(20))
    assert (await app.admin.counts())["dead"] == 0
    await backlog_is(app, relay=0)


@one_broker
async def test_a_wrong_key_keeps_everything_and_is_not_healthy(place, app, server, relay):
    await send(place.url, 3)
    server.fail("unauthenticated", times=None)
    async with relay() as running:
        await eventually(lambda: "check the key" in (running.health.problem or ""))
        await backlog_is(app, relay=1)
        server.recover()
        await eventually(lambda: running.health.ok and len(server.events) == 3)


async def test_what_pug_refuses_is_a_dead_letter_that_can_be_replayed(place, app, server, relay):
    async def dead():
        return (await app.admin.tasks("dead")).tasks

    await send(place.url, 2)
    server.fail("invalid_argument", times=2, message="not this one")
    async with relay():
        [letter] = await eventually(dead)
        assert "not this one" in letter.error.message
        assert [event["properties"] for event in (await app.admin.task(letter.id)).payload] == [
            {"n": 0}
        ]
        assert numbers(server) == [1]
        await app.admin.replay([letter.id])
        await eventually(lambda: numbers(server) == [1, 0])


@one_broker
async def test_a_refused_identify_and_junk_hold_nothing_up(place, app, server, relay):
    await app._link.broker.broadcast("identifies", b"\xff junk")
    with SyncClient(broker=place.url) as pug:
        pug.identify("ann", {"a": 1})
        pug.identify("bob", {"b": 2})
    server.fail("invalid_argument", times=2)
    async with relay(grace=30):
        await eventually(lambda: server.identifies)
    letters = [await app.admin.task(task.id) for task in (await app.admin.tasks("dead")).tasks]
    assert [letter.error.type for letter in letters] == ["RpcError", "PayloadError"]
    assert [each["external_id"] for each in letters[0].payload] == ["ann"]
    assert server.traits("bob") == {"b": 2}


async def test_each_handler_of_each_app_gets_its_events_with_no_relay_running(place, app):
    seen = []

    @app.on("purchase", backoff=0)
    async def flaky(event, ctx):
        seen.append(("flaky", event.kind, ctx.attempt))
        assert ctx.idempotency_key == event.event_id
        if ctx.attempt == 1:
            raise RetryableError

    @app.on("cart.*", "purchase")
    def steady(event, ctx):
        seen.append(("steady", event.kind, event.properties["n"]))

    async with App(place.url, store=place.store, name="audit") as audit:
        audit.on("*", name="steady")(lambda event, ctx: seen.append(("audit", event.kind, 0)))
        await audit.subscribe()
        async with Worker(app):
            for kind in ("purchase", "cart.add", "other"):
                await send(place.url, 1, kind)
            await eventually(lambda: len(seen) == 4)
            await backlog_is(app, relay=3, shop=0, audit=3)
        async with Worker(audit):
            await eventually(lambda: len(seen) == 7)
    assert sorted(seen)[3:] == [
        ("flaky", "purchase", 1),
        ("flaky", "purchase", 2),
        ("steady", "cart.add", 0),
        ("steady", "purchase", 0),
    ]
    assert await app.admin.remove_subscriber("relay")
    assert not await app.admin.remove_subscriber("relay")
    await send(place.url, 1)
    await backlog_is(app, shop=1, audit=1)


async def test_a_broker_outage_loses_nothing_even_across_clients(server, caplog):
    with redis_server() as redis:
        redis.kill()
        async with Client(broker=redis.url, timeout=0.2, close_timeout=0) as pug:
            await pug.track("ann", "tick", {"n": 1})
            assert not await pug.persist()
            with pytest.raises(ValueError, match="api_key"):
                await pug.profiles.get("ann")
        await asyncio.to_thread(redis.start)
        async with Client(broker=redis.url), Relay(redis.url, server.api_key, endpoint=server.url):
            await eventually(lambda: numbers(server) == [1])
    assert PASSWORD not in caplog.text + repr(pug)


async def test_a_running_app_subscribes_again_if_the_broker_forgets_it(place, app):
    seen = []
    app.on("*", name="note")(lambda event, ctx: seen.append(event))
    async with Worker(app, lease=1) as worker, App(place.url) as operator:
        await eventually(lambda: worker.health.ok)
        assert await operator.admin.remove_subscriber("shop")
        await eventually(lambda: seen or send(place.url, 1))


@pytest.mark.parametrize("place", ["redis"], indirect=True)
async def test_a_relay_lets_go_of_identifies_that_another_has_taken(place, app, server, relay):
    async with Client(broker=place.url) as pug:
        await pug.identify("ann", {"plan": "old"})
    server.fail("unavailable", times=None)
    other = app._link.broker.consumer("identifies:relay", "other", lease=0.001, exclusive=True)

    async def let_go():
        await other.take(1)  # Again, in case the relay was slow to notice and has taken it back.
        return not running.running

    async with relay(lease=1) as running:
        await eventually(lambda: server.requests)
        assert await eventually(lambda: other.take(1))
        await eventually(let_go)
        await other.close()
        server.recover()
        await eventually(lambda: server.traits("ann") == {"plan": "old"})


@one_broker
@pytest.mark.parametrize("redelivered", [False, True])
async def test_a_relay_finds_a_size_limit_that_pug_does_not_admit_to(
    place, app, server, monkeypatch, redelivered
):
    monkeypatch.setattr("pug_async.tasks._shift._PUG_FORGETS_AFTER", 1.0 if redelivered else 600.0)
    await send(place.url, 2000, max_batch_size=200)
    if redelivered:
        earlier = app._link.broker.consumer("events:relay", "earlier", lease=30)
        assert len(await earlier.take(10)) == 10
        await earlier.close()
    async with (
        DevServer(max_message_bytes=8192, old=True) as small,
        Relay(place.url, small.api_key, endpoint=small.url),
    ):
        await eventually(lambda: len(small.events) == 2000, 30)
    assert sorted(numbers(small)) == list(range(2000))
