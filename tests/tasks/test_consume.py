"""Plain messages, from us and from other programs."""

import os

import aio_pika
import pytest
from google.protobuf.duration_pb2 import Duration
from redis.asyncio import Redis

from pug_async.brokers import Change, Message, TaskState, new_id
from pug_async.tasks import App, BrokerError, NoStoreError, PayloadError, Reject, Requeue, Worker
from tests.support import eventually


@pytest.fixture
def queue():
    return f"logs.{os.urandom(4).hex()}"


def collect(app, queue, **options):
    bodies = []

    @app.consume(queue, **options)
    async def keep(body, ctx):
        bodies.append(body)

    return bodies


async def dead_letters(app, count):
    async def look():
        return len(tasks := (await app.admin.tasks("dead")).tasks) == count and tasks

    return await eventually(look)


async def test_bodies_are_decoded_by_content_type(app, queue):
    app.register_codec(
        "text/x-list", encode=lambda b: "|".join(b).encode(), decode=lambda d: d.decode().split("|")
    )
    sent = [
        ({"a": [1]}, None),
        (b"\xff\0", None),
        (b"", None),
        (Duration(seconds=3), None),
        ({1: b"x"}, "application/msgpack"),
        ("é", "text/plain; charset=latin-1"),
        (["a", "b"], "text/x-list"),
    ]
    bodies = collect(app, queue)
    for body, content_type in sent:
        await app.publish(queue, body, content_type=content_type)
    with pytest.raises(PayloadError, match="register_codec"):
        await app.publish(queue, b"", content_type="image/png")
    async with Worker(app, concurrency=1):
        await eventually(lambda: len(bodies) == len(sent))
    assert bodies == [body for body, _ in sent]


@pytest.mark.parametrize(
    "place", ["sqlite", "redis", "rabbitmq", "rabbitmq+nothing"], indirect=True
)
async def test_a_consumer_can_requeue_and_reject_and_be_replayed(app, queue):
    attempts = []

    @app.consume(queue, max_attempts=1)
    async def picky(body, ctx):
        attempts.append((body, ctx.attempt))
        if len(attempts) <= 3:
            raise Requeue(delay=0) if len(attempts) < 3 else Reject("no")

    await app.publish(queue, {"n": 1})
    async with Worker(app, queues=[queue]):
        [dead] = await dead_letters(app, 1)
        assert (dead.name, dead.error.type) == ("picky", "Reject")
        assert (await app.admin.task(dead.id)).payload == {"n": 1}
        assert await app.admin.replay_all() == 1
        await eventually(lambda: len(attempts) == 4)
    assert attempts == [({"n": 1}, 1)] * 4
    assert (await app.admin.counts())["dead"] == 0


async def test_another_programs_redis_stream_is_read_and_emptied(redis, queue):
    async with App(redis.fresh_url()) as app, Redis.from_url(redis.url) as other:
        bodies = collect(app, queue, message=Duration)
        await other.xadd(queue, {"level": "warn", "n": 3})
        await other.xadd(queue, {"body": Duration(seconds=2).SerializeToString()})
        await other.xadd(queue, {"body": "{", "content_type": "application/json"})
        async with Worker(app, concurrency=1):
            [dead] = await dead_letters(app, 1)
        assert bodies == [{"level": "warn", "n": "3"}, Duration(seconds=2)]
        assert (await app.admin.task(dead.id)).payload == {"base64": "ew=="}
        assert await other.xlen(queue) == 0
        assert await other.xinfo_consumers(queue, "pug") == []


async def test_another_programs_rabbitmq_queue_and_exchange_are_used_as_they_are(rabbitmq, queue):
    url = f"{rabbitmq.fresh_url()}&exchange=ours&heartbeat=5"
    async with App(url) as app, await aio_pika.connect(rabbitmq.url) as other:
        channel = await other.channel()
        await channel.declare_queue(queue, durable=True, arguments={"x-max-length": 10})
        bodies = collect(app, queue, exchange="amq.topic", routing_key=f"{queue}.#")
        async with Worker(app) as worker:
            await eventually(lambda: worker.health.ok)
            exchange = await channel.get_exchange("amq.topic")
            for _ in range(2):
                await exchange.publish(aio_pika.Message(b"x", message_id="same"), f"{queue}.a")
            await app.publish(queue, [1], exchange="amq.topic", routing_key=f"{queue}.b")
            await eventually(lambda: len(bodies) == 3)
            with pytest.raises(BrokerError, match="no queue is bound") as caught:
                await app.publish(queue, "secret", exchange="amq.topic", routing_key="nowhere")
            assert "secret" not in str(caught.value)
            await channel.queue_delete(queue)
            await eventually(lambda: published(app, queue))
            await eventually(lambda: "again" in bodies)
        assert await channel.get_exchange("ours")


async def published(app, queue):
    try:
        await app.publish(queue, "again")
    except BrokerError:
        return False
    return True


@pytest.mark.parametrize("place", ["rabbitmq+nothing"], indirect=True)
async def test_rabbitmq_without_a_store_runs_tasks_and_says_what_it_cannot_do(app):
    @app.task
    async def invert(number, ctx):
        return 1 / number

    async def counted():
        return [(q.succeeded_total, q.dead) for q in await app.admin.queues()] == [(1, 30)]

    task_id, *_ = await invert.submit_many([1] + [0] * 30)
    async with Worker(app, lease=1):
        await eventually(counted)
    for call in (
        app.result(task_id),
        app.status(task_id),
        invert.submit(1, idempotency_key="k"),
        app.idempotent_operation("k", list),
        app.admin.tasks("queued"),
    ):
        with pytest.raises(NoStoreError, match="store="):
            await call
    page = await app.admin.tasks("dead", limit=20)
    assert await app.admin.purge([task.id for task in page.tasks]) == [
        task.id for task in page.tasks
    ]
    assert await app.admin.purge_all() == 10


async def test_a_stream_that_another_group_reads_keeps_its_entries(redis, queue):
    async with App(redis.fresh_url()) as app, Redis.from_url(redis.url) as other:
        bodies = collect(app, queue)
        await other.xgroup_create(queue, "theirs", mkstream=True)
        await app.publish(queue, 1)
        async with Worker(app):
            await eventually(lambda: bodies)
        await app.publish(queue, 2)
        assert await other.xlen(queue) == 2
        assert [each.waiting for each in await app.admin.queues()] == [1]


@pytest.mark.parametrize("place", ["rabbitmq+nothing"], indirect=True)
async def test_dead_letters_in_rabbitmq_survive_being_many_and_being_read_often(app, monkeypatch):
    monkeypatch.setattr("pug_async.brokers.rabbitmq._boards._READS_PER_COPY", 0)
    letters = [Message(new_id(), "q", b"", b"{}") for _ in range(2100)]
    await app._link.broker.store.write([Change(letter, TaskState.DEAD) for letter in letters])
    for _ in range(3):
        assert (await app.admin.counts())["dead"] == len(letters)
    assert (await app.admin.tasks("dead")).tasks[0].id == letters[-1].id


async def test_a_full_queue_that_would_refuse_a_retry_is_still_emptied(rabbitmq, queue):
    async with App(rabbitmq.fresh_url()) as app, await aio_pika.connect(rabbitmq.url) as other:
        limits = {"x-max-length": 1, "x-overflow": "reject-publish"}
        await (await other.channel()).declare_queue(queue, durable=True, arguments=limits)
        consumer = app._link.broker.consumer(f"plain:{queue}", "worker", lease=15)
        await app.publish(queue, b"first")
        [first] = await eventually(lambda: consumer.take(1))
        await app.publish(queue, b"second")
        await consumer.settle([(first, Change(first.message, TaskState.QUEUED))])
        for body in (b"second", b"first"):
            [taken] = await eventually(lambda: consumer.take(1))
            assert (taken.message.body, taken.redelivered) == (body, False)
