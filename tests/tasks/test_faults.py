"""Processes that are killed, and brokers that restart."""

import asyncio
import signal
from contextlib import suppress

import aiohttp
import pytest
from redis.asyncio import Redis

from pug_async.tasks import App, BrokerError, RetryableError, TaskFailedError, Worker, monitor
from tests.support import eventually
from tests.support.brokers import rabbitmq_server, redis_server

WORKER = ("worker", "doomed:app", "--lease", 1)


def ended(process):
    return eventually(lambda: process.poll() is not None, 60)


async def test_a_worker_killed_before_its_ack_or_while_reclaiming_loses_nothing(
    place, app, command, tmp_path
):
    task_id = await app.submit("wait_for_file", "go")
    first = command(place, *WORKER)
    await eventually((tmp_path / "started").exists, 60)
    first.kill()
    await ended(second := command(place, *WORKER, DIE_ON_RECLAIMING="1"))
    assert second.returncode == -signal.SIGKILL
    (tmp_path / "go").touch()
    command(place, *WORKER)
    assert await app.result(task_id, 60) == 2
    assert (await app.status(task_id)).history[0].error.type == "WorkerLostError"


@pytest.mark.parametrize("place", ["redis"], indirect=True)
async def test_by_default_an_idle_worker_takes_over_within_thirty_seconds(
    place, app, command, tmp_path
):
    app.task(name="wait_for_file")(lambda payload, ctx: "taken over")
    task_id = await app.submit("wait_for_file", "never")
    first = command(place, "worker", "doomed:app")
    await eventually((tmp_path / "started").exists, 60)
    async with Worker(app):
        first.kill()
        assert await app.result(task_id, 30) == "taken over"


async def test_a_task_that_kills_its_process_dies_alone(place, app, command, tmp_path):
    before = await app.submit_many("bystander", range(2))
    poison = await app.submit("poison")
    after = await app.submit("bystander", 2)
    ends = asyncio.gather(*map(app.result, [*before, after, poison]), return_exceptions=True)
    async with asyncio.timeout(120):
        while not ends.done():
            worker = command(place, *WORKER)
            await eventually(lambda: ends.done() or worker.poll() is not None, 60)  # noqa: B023
    *results, failure = ends.result()
    assert results == [0, 1, 2]
    assert isinstance(failure, TaskFailedError)
    assert (failure.task.error.type, failure.task.attempts) == ("WorkerLostError", 2)
    assert len((tmp_path / "poisoned").read_text().split()) == 2


@pytest.mark.parametrize(
    "start", [lambda: redis_server(durable=True), rabbitmq_server], ids=["redis", "rabbitmq"]
)
async def test_the_broker_restarts_under_load_and_health_tells_the_truth(start):
    accepted, done = set(), set()

    async def load():
        for number in range(10**9):
            with suppress(BrokerError):
                await note.submit(number)
                accepted.add(number)
            await asyncio.sleep(0.002)

    async def status_is(code):
        async with http.get(f"http://127.0.0.1:{port}/healthz") as reply:
            return reply.status == code

    with start() as server:
        app = App(server.url)

        @app.task(max_attempts=5)
        async def note(number, ctx):
            await asyncio.sleep(0.05)
            done.add(number)

        async with (
            Worker(app, lease=2) as worker,
            monitor(worker, port=0) as port,
            aiohttp.ClientSession() as http,
        ):
            loading = asyncio.create_task(load())
            await eventually(lambda: status_is(200))
            await asyncio.sleep(2)  # RabbitMQ can lose a quorum queue that it has only just made.
            server.kill()
            await eventually(lambda: status_is(503))
            before = len(accepted)
            await asyncio.to_thread(server.start)
            await eventually(lambda: len(accepted) > before + 50, 60)
            loading.cancel()
            await eventually(lambda: accepted <= done, 60)
            await eventually(lambda: status_is(200))
    assert before > 0


async def test_a_worker_whose_queue_is_unusable_is_not_healthy(redis):
    url = redis.fresh_url()
    async with App(url) as app, Redis.from_url(redis.url) as other:
        app.task(name="x")(lambda payload, ctx: None)
        await other.set(key := f"{url.partition('=')[2]}:queue:default", "not a stream")
        async with Worker(app) as worker:
            assert not worker.health.ok
            await eventually(lambda: "WRONGTYPE" in worker.health.problem)
            assert [each.healthy for each in await app.admin.workers()] == [False]
            await other.delete(key)
            await eventually(lambda: worker.health.ok)


async def test_redis_keeps_what_is_unacked_and_nothing_that_is_done(redis):
    url, release = redis.fresh_url(), asyncio.Event()
    prefix = url.partition("=")[2]
    async with App(url, result_ttl=0.05) as app, Redis.from_url(redis.url) as other:

        @app.task
        async def maybe_slow(slow, ctx):
            await (release.wait() if slow else asyncio.sleep(0))

        async def holds(entries):
            left = (
                await other.xlen(f"{prefix}:queue:default"),
                len(await other.keys(f"{prefix}:task:*")),
            )
            return left == (entries, entries)

        await maybe_slow.submit_many([True] + [False] * 3000)
        async with Worker(app):
            await eventually(lambda: holds(1))
            release.set()
            await eventually(lambda: holds(0))
        assert await other.zcard(f"{prefix}:index:succeeded:default") <= 1001


async def test_a_retry_delay_past_rabbitmqs_consumer_timeout_holds_nothing_unacked(caplog):
    attempts = []
    with rabbitmq_server(consumer_timeout=3000, channel_tick_interval=200) as server:
        app = App(server.url)

        @app.task
        async def patient(payload, ctx):
            attempts.append(ctx.attempt)
            if ctx.attempt == 1:
                raise RetryableError(delay=6)

        async with Worker(app):
            await app.submit("elsewhere", queue="unserved", delay=6)  # Declares the delay's queues.
            await patient.submit(None)
            await eventually(lambda: len(attempts) == 2)
    assert attempts == [1, 2]
    assert "PRECONDITION_FAILED" not in caplog.text
    assert "was lost" not in caplog.text


@pytest.mark.parametrize("place", ["rabbitmq"], indirect=True)
async def test_a_keyed_submit_whose_confirmation_was_lost_makes_one_task(app, monkeypatch):
    runs, send = [], app._link.broker._send
    note = app.task(name="note")(lambda payload, ctx: runs.append(payload))

    async def send_and_lose_the_answer(messages):
        await send(messages)
        raise BrokerError("no answer in time")

    with monkeypatch.context() as patch:
        patch.setattr(app._link.broker, "_send", send_and_lose_the_answer)
        with pytest.raises(BrokerError):
            await note.submit("once", idempotency_key="k")
    async with Worker(app, concurrency=1):
        await app.result(await note.submit("next"), 30)
        await note.submit("once", idempotency_key="k")
        await app.result(await note.submit("last"), 30)
    assert runs == ["once", "next", "last"]
