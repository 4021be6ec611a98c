"""Each library behind the same three calls: ``submit``, ``submit_many`` and ``work``."""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

AT_ONCE = 100


@asynccontextmanager
async def pug_async(url, handle, store=None):
    from pug_async.tasks import App, Worker

    app = App(url, store=store)

    @app.task
    async def noop(payload, _ctx):
        handle(payload)

    async def work():
        async with Worker(app) as worker:
            await worker.wait()

    async with app:
        yield SimpleNamespace(submit=noop.submit, submit_many=noop.submit_many, work=work)


@asynccontextmanager
async def taskiq(url, handle):
    from taskiq.receiver import Receiver
    from taskiq_redis import RedisStreamBroker

    broker = RedisStreamBroker(url, consumer_id="0")

    @broker.task(task_name="noop")
    async def noop(payload):
        handle(payload)

    async def work():
        await Receiver(broker, max_async_tasks=AT_ONCE, run_startup=False).listen(asyncio.Event())

    await broker.startup()
    yield SimpleNamespace(submit=noop.kiq, submit_many=None, work=work)


@asynccontextmanager
async def faststream(url, handle):
    async def noop(payload: dict):
        handle(payload)

    async def work():
        await broker.start()
        await asyncio.Event().wait()

    async def submit_many(payloads):
        client = await broker.connect()
        for start in range(0, len(payloads), 1000):
            async with client.pipeline(transaction=False) as pipeline:
                for payload in payloads[start : start + 1000]:
                    await broker.publish(payload, **where, pipeline=pipeline)
                await pipeline.execute()

    if url.startswith("redis"):
        from faststream.redis import RedisBroker, StreamSub

        broker, where = RedisBroker(url, logger=None), {"stream": "faststream"}
        await (await broker.connect()).xgroup_create("faststream", "g", id="0", mkstream=True)
        stream = StreamSub("faststream", group="g", consumer="c", max_records=AT_ONCE)
        broker.subscriber(stream=stream)(noop)
    else:
        from faststream.rabbit import Channel, QueueType, RabbitBroker, RabbitQueue

        queue = RabbitQueue("faststream", queue_type=QueueType.QUORUM, durable=True)
        broker = RabbitBroker(url, logger=None, default_channel=Channel(prefetch_count=2 * AT_ONCE))
        where, submit_many = {"queue": queue, "persist": True}, None
        await broker.connect()
        await broker.declare_queue(queue)
        broker.subscriber(queue)(noop)
    yield SimpleNamespace(
        submit=lambda payload: broker.publish(payload, **where), submit_many=submit_many, work=work
    )


@asynccontextmanager
async def arq(url, handle):
    from arq import Worker, create_pool, func
    from arq.connections import RedisSettings

    async def noop(_ctx, payload):
        handle(payload)

    async def work():
        options = {"max_jobs": AT_ONCE, "poll_delay": 0.01, "handle_signals": False}
        await Worker([func(noop, name="noop")], redis_pool=pool, **options).async_run()

    pool = await create_pool(RedisSettings.from_dsn(url))
    yield SimpleNamespace(submit=lambda p: pool.enqueue_job("noop", p), submit_many=None, work=work)


@asynccontextmanager
async def saq(url, handle):
    from saq import Queue, Worker

    async def noop(_ctx, *, payload):
        handle(payload)

    queue = Queue.from_url(url)
    work = Worker(queue, [("noop", noop)], concurrency=AT_ONCE).start
    yield SimpleNamespace(
        submit=lambda payload: queue.enqueue("noop", payload=payload), submit_many=None, work=work
    )


CONTENDERS = {
    "pug-async": pug_async,
    "taskiq": taskiq,
    "FastStream": faststream,
    "arq": arq,
    "saq": saq,
}
