"""Workers that stop, stall or find their broker full: nothing is stuck, and nothing runs twice."""

import asyncio
import os
from collections import Counter

import pytest
from redis.asyncio import Redis

from pug_async import Client
from pug_async.brokers import BrokerError, Change, Message, TaskState, new_id
from pug_async.tasks import App, Relay, Worker
from pug_async.tasks._envelope import Envelope
from pug_async.testing import DevServer
from tests.support import eventually
from tests.support.brokers import rabbitmq_server, redis_server

one_broker = pytest.mark.parametrize("place", ["sqlite"], indirect=True)


@one_broker
async def test_a_suspect_does_not_shut_out_the_task_that_a_running_one_waits_for(app):
    started, go_on = asyncio.Event(), asyncio.Event()
    child = app.task(name="child")(lambda payload, ctx: payload)

    @app.task
    async def parent(payload, ctx):
        started.set()
        await go_on.wait()
        return await child.result(await child.submit("done"))

    async def has_seen_the_suspect():
        return any(queue.retried_total for queue in await app.admin.queues())

    async with Worker(app, lease=0.5, grace=0):
        waiting = await parent.submit(None)
        await started.wait()
        suspect = Message(new_id(), "alone:default", b"1", Envelope("child", 0).encode())
        await app._link.broker.publish([suspect])
        await eventually(has_seen_the_suspect)
        go_on.set()
        assert await app.result(waiting, 30) == "done"
        assert await app.result(suspect.id, 30) == 1


@pytest.mark.parametrize("place", ["sqlite", "redis"], indirect=True)
@pytest.mark.parametrize(("first", "copies"), [(TaskState.QUEUED, 1), (TaskState.SUCCEEDED, 0)])
async def test_what_a_stalled_consumer_takes_from_itself_is_settled_once(app, first, copies):
    broker = app._link.broker
    await broker.publish([Message(new_id(), "q", b"plain")])
    consumer = broker.consumer("q", "stalled", lease=0.001)
    [held] = await consumer.take(1)
    [again] = await eventually(lambda: consumer.take(1))
    retry = Change(Envelope.of(held.message).around(held.message, "q"), TaskState.QUEUED)
    outcome = retry if first is TaskState.QUEUED else Change(held.message, first)
    await consumer.settle([(held, outcome), (again, retry)])
    assert (await broker.depths())["q"].waiting == copies


@pytest.mark.parametrize("place", ["rabbitmq+nothing"], indirect=True)
async def test_a_stop_is_no_crash_for_plain_messages_that_were_sent_ahead(app, monkeypatch):
    queue, seen = os.urandom(4).hex(), []

    @app.consume(queue, max_attempts=1)
    async def note(body, ctx):
        seen.append((body, ctx.attempt))
        first.stop()

    for number in range(4):
        await app.publish(queue, number)
    with monkeypatch.context() as patch:
        patch.setattr("pug_async.brokers.rabbitmq._consumer._IN_TRANSIT", 30)
        async with Worker(app, concurrency=1) as first:
            await first.wait()
    async with Worker(app):
        await eventually(lambda: len(seen) == 4)
    assert sorted(seen) == [(number, 1) for number in range(4)]


@pytest.mark.parametrize("place", ["rabbitmq+nothing"], indirect=True)
async def test_a_stop_while_a_batch_becomes_tasks_repeats_no_event(place, app, monkeypatch):
    seen, send = Counter(), app._link.broker._send
    app.on("*", name="note")(lambda event, ctx: seen.update([event.kind]))

    async def send_slowly(messages):
        await send(messages)
        first.stop()
        await asyncio.sleep(0.2)

    async def track(kind):
        async with Client(broker=place.url) as pug:
            await pug.track("ann", kind)

    await app.subscribe()
    await track("first")
    with monkeypatch.context() as patch:
        patch.setattr(app._link.broker, "_send", send_slowly)
        patch.setattr("pug_async.tasks._worker._TO_END_A_TAKE", 0.01)
        async with Worker(app) as first:
            await first.wait()
    await track("last")
    async with Worker(app, concurrency=1):
        await eventually(lambda: seen["first"] and seen["last"])  # One sent back may run late.
    assert seen == {"first": 1, "last": 1}


@one_broker
async def test_a_stopping_worker_gives_back_all_its_queues_at_once(app, monkeypatch):
    """One after another, a broker that does not answer would cost a time limit for each."""
    app.task(name="x")(lambda payload, ctx: None)
    together, closed = asyncio.Barrier(4), []

    async def close(consumer):
        closed.append(await together.wait())

    monkeypatch.setattr("pug_async.brokers.sqlite._broker._Consumer.close", close)
    async with Worker(app, queues=["default", "other"]) as worker:
        await eventually(lambda: worker.health.ok)
    assert len(closed) == 4


async def test_a_full_redis_refuses_more_and_can_still_be_drained():
    with redis_server() as server:
        async with App(server.url, name="gone") as app, Redis.from_url(server.url) as other:
            echo = app.task(name="echo")(lambda payload, ctx: payload)
            task_id = await echo.submit(7)
            await app.subscribe()
            async with Client(broker=server.url) as pug:
                await pug.track("ann", "tick")
            await other.config_set("maxmemory", 1)
            with pytest.raises(BrokerError, match="maxmemory"):
                await echo.submit(8)
            assert await app.admin.remove_subscriber("gone")
            async with DevServer() as pug, Relay(app, pug.api_key, endpoint=pug.url), Worker(app):
                assert await app.result(task_id, 30) == 7
                await eventually(lambda: pug.events)


async def test_a_worker_drains_a_rabbitmq_whose_alarm_stops_publishers():
    release, done = asyncio.Event(), []
    with rabbitmq_server() as server:
        app = App(server.url)

        @app.task
        async def note(number, ctx):
            await release.wait()
            done.append(number)

        async with Worker(app, concurrency=1, lease=0.3) as worker:
            await note.submit_many(range(10))
            await eventually(lambda: worker.running)
            await asyncio.to_thread(server.control, "set_vm_memory_high_watermark", "0")
            with pytest.raises(TimeoutError):  # noqa: PT012
                while True:
                    await asyncio.wait_for(app.submit("note", -1), 1)
            release.set()
            await eventually(lambda: len(done) >= 10)
            await asyncio.to_thread(server.control, "set_vm_memory_high_watermark", "0.4")


@pytest.mark.parametrize("place", ["redis"], indirect=True)
async def test_a_relay_that_is_cut_off_from_its_broker_lets_go_of_identifies(place, monkeypatch):
    """Another has them by then, and these older traits would land on top of its newer ones."""

    mended = asyncio.Event()

    async def hang(*_):
        await mended.wait()
        raise BrokerError("no answer in time")

    async with Client(broker=place.url) as pug:
        await pug.identify("ann", {"plan": "old"})
    async with DevServer() as server:
        server.fail("unavailable", times=None)
        async with Relay(place.url, server.api_key, endpoint=server.url, lease=1, grace=0) as relay:
            await eventually(lambda: server.requests)
            with monkeypatch.context() as patch:
                for call in ("renew", "take"):
                    patch.setattr(f"pug_async.brokers.redis._broker._Consumer.{call}", hang)
                try:
                    await eventually(lambda: not relay.running)
                finally:
                    mended.set()


@one_broker
async def test_an_operation_that_fails_after_its_caller_left_logs_only_its_class(app, caplog):
    started, release = asyncio.Event(), asyncio.Event()

    async def effect():
        started.set()
        await release.wait()
        raise KeyError("secret")

    caller = asyncio.create_task(app.idempotent_operation("k", effect))
    await started.wait()
    caller.cancel()
    await asyncio.wait([caller])
    release.set()
    await eventually(lambda: "KeyError" in caplog.text)
    assert "secret" not in caplog.text


@pytest.mark.parametrize("place", ["rabbitmq"], indirect=True)
async def test_a_cancelled_submit_leaves_no_record_without_its_task(app, monkeypatch):
    echo = app.task(name="echo")(lambda payload, ctx: payload)
    store, write = app._link.broker.store, app._link.broker.store.write

    async def write_and_cancel(changes, *, new=False):
        await write(changes, new=new)
        if new:
            caller.cancel()

    async def has_run():
        return (await app.admin.tasks("succeeded")).tasks

    monkeypatch.setattr(store, "write", write_and_cancel)
    await asyncio.wait([caller := asyncio.create_task(echo.submit(1))])
    assert caller.cancelled()
    async with Worker(app):
        await eventually(has_run)
