"""Tasks as a user sees them. What is decided above the brokers is tested on one of them."""

import asyncio
import contextlib
import socket
import threading
import time
from datetime import UTC, datetime, timedelta

import aiohttp
import pytest

import pug_async
from pug_async.brokers import Message, new_id
from pug_async.scope import current_scope
from pug_async.tasks import (
    App,
    PayloadError,
    PermanentError,
    RetryableError,
    TaskFailedError,
    TaskNotFoundError,
    Worker,
)
from tests.support import eventually

one_broker = pytest.mark.parametrize("place", ["sqlite"], indirect=True)


async def failure_of(app, task_id):
    with pytest.raises(TaskFailedError) as caught:
        await app.result(task_id, 30)
    return caught.value.task


async def reaches(app, task_id, state):
    async def look():
        return (task := await app.status(task_id)).state == state and task

    return await eventually(look)


@pytest.mark.parametrize("place", ["sqlite", "redis", "rabbitmq", "rabbitmq+sqlite"], indirect=True)
async def test_a_task_is_retried_and_its_result_and_history_can_be_read(app):
    @app.task(queue="mail", backoff=0.01, timeout=20)
    async def send(payload, ctx):
        if ctx.attempt == 1:
            raise RetryableError("later")
        assert 0 < ctx.deadline - time.time() <= 20
        return [payload, ctx.task_id, ctx.idempotency_key, ctx.queue, ctx.worker_id]

    payload = {"to": "Zoë \ud83d", "n": [1, 2.0, None]}
    task_id = await send.submit(payload, idempotency_key="k")
    assert await send.submit({}, idempotency_key="k") == task_id
    async with Worker(app) as worker:
        assert await send.result(task_id, 30) == [payload, task_id, "k", "mail", worker.id]
    task = await app.status(task_id)
    assert (task.state, task.attempts, task.payload, task.error) == ("succeeded", 2, payload, None)
    assert [each.error and each.error.message for each in task.history] == ["later", None]


async def test_dead_letters_are_listed_replayed_and_purged(app):
    mended = False

    @app.task
    def fragile(number, ctx):
        return ctx.attempt if mended else {}[number]

    async with Worker(app):
        ids = await fragile.submit_many(range(4))
        [task, *_] = [await failure_of(app, task_id) for task_id in ids]
        assert (task.error.type, task.error.message, task.attempts) == ("KeyError", "0", 1)
        assert "in fragile" in task.error.traceback
        first = await app.admin.tasks("dead", limit=3)
        second = await app.admin.tasks("dead", limit=3, cursor=first.cursor)
        assert ({t.id for t in first.tasks + second.tasks}, second.cursor) == (set(ids), None)
        mended = True
        assert await app.admin.replay([ids[0], "unknown"]) == [ids[0]]
        assert await app.result(ids[0], 30) == 1
        assert await app.admin.purge(ids[:2]) == [ids[1]]
        assert await app.admin.replay_all("other") == 0
        assert await app.admin.replay_all() == 2
        assert await app.result(ids[3], 30) == await app.result(ids[2], 30) == 1
    with pytest.raises(TaskNotFoundError):
        await app.result(ids[1])
    [queue] = await app.admin.queues()
    assert (queue.dead, queue.dead_total, queue.succeeded_total) == (0, 4, 3)


async def test_many_callers_and_bulk_submits_each_get_their_own_ids(app):
    @app.task
    async def echo(payload, ctx):
        return payload

    bulk, *single = await asyncio.gather(
        echo.submit_many(range(1500)), *map(echo.submit, range(60))
    )
    async with asyncio.timeout(30):
        while (queue := (await app.admin.queues())[0]).waiting < 1560:
            pass
    assert queue.oldest_age > 0
    async with Worker(app):
        assert await asyncio.gather(*map(app.result, single)) == list(range(60))
        assert [await app.result(bulk[n], 60) for n in (0, 999, 1000, 1499)] == [0, 999, 1000, 1499]


async def test_a_slow_task_holds_back_no_ack_and_keeps_its_lease_even_in_a_thread(app):
    release, runs = threading.Event(), []

    @app.task
    def block(slow, ctx):
        runs.append(slow)
        return release.wait(60) if slow else None

    slow, quick = await block.submit_many([True, False])
    async with Worker(app, lease=3), Worker(app, lease=3):
        await app.result(quick, 30)
        await asyncio.sleep(4)
        assert (await app.status(slow)).state == "running"
        release.set()
        assert await app.result(slow, 30) is True
    assert sorted(runs) == [False, True]


async def test_stopping_finishes_quick_tasks_and_puts_the_rest_back_uncharged(app):
    started = []

    @app.task(max_attempts=1)
    async def nap(seconds, ctx):
        started.append(ctx.task_id)
        await asyncio.sleep(seconds if ctx.worker_id == first.id else 0)
        return ctx.attempt, ctx.worker_id == first.id

    ids = await nap.submit_many([0.5, 600, 0, 0])
    async with (first := Worker(app, concurrency=2, grace=1.5)):
        await eventually(lambda: len(started) == 2)
    async with Worker(app):
        assert [await app.result(each, 30) for each in ids] == [[1, True], *[[1, False]] * 3]
    assert await app.admin.workers() == []


@one_broker
@pytest.mark.parametrize(
    ("error", "attempts"),
    [
        (RetryableError(delay=0), 3),
        (ConnectionResetError(), 3),
        (TimeoutError(), 3),
        (socket.gaierror(), 3),
        (aiohttp.ServerDisconnectedError(), 3),
        (ExceptionGroup("", [ConnectionError(), IndexError()]), 3),
        (IndexError(), 3),
        (type("Both", (PermanentError, IndexError), {})(), 1),
        (ExceptionGroup("", [ConnectionError(), ValueError()]), 1),
        (FileNotFoundError(), 1),
        (SystemExit(3), 1),
        (asyncio.CancelledError(), 1),
    ],
)
async def test_which_errors_are_retried(app, error, attempts):
    @app.task(backoff=0, retry_on=IndexError)
    async def fail(payload, ctx):
        raise error

    async with Worker(app):
        task = await failure_of(app, await fail.submit(None))
    assert (task.attempts, task.error.type) == (attempts, type(error).__name__)


@one_broker
async def test_what_cannot_be_run_or_kept_is_a_dead_letter_at_once(app, caplog):
    @app.task(retry_on=Exception)
    async def bad(size, ctx):
        return "secret" * size if size else object()

    broken = Message(new_id(), "default", b"{secret", b'{"v":1,"task":"bad","at":1}')
    ids = [await app.submit("missing"), *await bad.submit_many([0, 200_000])]
    ids += await app._link.broker.publish([broken, Message(new_id(), "default", b"", b"\xff")])
    async with Worker(app):
        tasks = [await failure_of(app, task_id) for task_id in ids]
    kinds = ["UnknownTaskError", *["PayloadError"] * 3, "UnknownTaskError"]
    assert [(task.error.type, task.attempts) for task in tasks] == [(kind, 1) for kind in kinds]
    assert "secret" not in caplog.text


@one_broker
async def test_a_task_from_a_later_release_is_left_as_it_is(app, caplog):
    app.task(name="x")(lambda payload, ctx: None)
    [task_id] = await app._link.broker.publish([Message(new_id(), "default", b"?", b'{"v":2}')])
    async with Worker(app):
        await reaches(app, task_id, "scheduled")
    [record] = await app._link.store.get([task_id])
    assert (record.message.meta, record.message.body) == (b'{"v":2}', b"?")
    assert "upgrade" in caplog.text


@one_broker
async def test_a_retry_never_runs_beside_its_own_timed_out_thread(app):
    release, log = threading.Event(), []

    @app.task(timeout=1.5, backoff=0)
    def stuck(payload, ctx):
        log.append(f"start {ctx.attempt}")
        release.wait(60)
        log.append(f"end {ctx.attempt}")

    async def has_been_put_off():
        return sum(queue.retried_total for queue in await app.admin.queues()) > 2

    async with Worker(app):
        task_id = await stuck.submit(None)
        await eventually(has_been_put_off)
        release.set()
        await app.result(task_id, 30)
    assert log == ["start 1", "end 1", "start 2", "end 2"]
    assert "timeout of 1.5 s" in (await app.status(task_id)).history[0].error.message


@one_broker
async def test_a_worker_full_of_timed_out_threads_is_not_healthy(app):
    release = threading.Event()
    stuck = app.task(name="stuck", timeout=0.05, max_attempts=1)(lambda p, ctx: release.wait(60))
    async with Worker(app, concurrency=1) as worker:
        await failure_of(app, await stuck.submit(None))
        assert "timed out" in worker.health.problem
        release.set()
        await eventually(lambda: worker.health.ok)


@one_broker
async def test_concurrency_is_shared_by_the_queues_and_none_starves(app):
    running, peak, order = 0, 0, []

    @app.task
    async def count(payload, ctx):
        nonlocal running, peak
        peak = max(peak, running := running + 1)
        order.append(ctx.queue)
        await asyncio.sleep(0.01)
        running -= 1

    await count.submit_many(range(60))
    await count.submit_many(range(3), queue="other")
    async with Worker(app, queues=["default", "other"], concurrency=3):
        await eventually(lambda: len(order) == 63)
    assert peak == 3
    assert order[:30].count("other") == 3


@one_broker
async def test_a_task_waits_for_its_time(app):
    clock = app.task(name="clock")(lambda payload, ctx: time.time())
    at = datetime.now(UTC) + timedelta(seconds=0.4)
    soon, late = await clock.submit(None, at=at), await clock.submit(None, delay=timedelta(hours=1))
    async with Worker(app):
        assert await app.result(soon, 30) >= at.timestamp()
        with pytest.raises(TimeoutError, match="has not ended"):
            await app.result(late, 0.01)
    assert (await app.status(late)).run_at == pytest.approx(time.time() + 3600, abs=60)


@one_broker
async def test_the_callers_context_travels_and_no_other_does(app):
    @app.task(backoff=0)
    def who(payload, ctx):
        if ctx.attempt == 1:
            raise RetryableError
        return (scope := current_scope()) and [scope.distinct_id, scope.properties]

    without = await who.submit(None)
    with pug_async.context("ann", properties={"tenant": "acme"}):
        within = await who.submit(None)
        async with Worker(app):
            assert await app.result(within, 30) == ["ann", {"tenant": "acme"}]
            assert await app.result(without, 30) is None


@one_broker
async def test_middleware_wraps_each_attempt_and_reporters_hear_of_failures(app):
    log = []
    for name in "ab":

        @app.middleware
        async def trace(ctx, call_next, name=name):
            log.append(name)
            return [name, await call_next()]

    app.on_error(lambda error, ctx: 1 / 0)
    app.on_error(lambda error, ctx: log.append((type(error), ctx.name, ctx.attempt)))

    @app.task(backoff=0)
    async def work(payload, ctx):
        if ctx.attempt == 1:
            raise ConnectionError
        return payload

    async with Worker(app):
        assert await app.result(await work.submit(7), 30) == ["a", ["b", 7]]
    assert log == ["a", "b", (ConnectionError, "work", 1), "a", "b"]


@pytest.mark.parametrize("place", ["sqlite", "redis"], indirect=True)
async def test_an_operation_happens_once_across_connections(place, app):
    calls = []

    async def charge():
        calls.append(1)
        await asyncio.sleep(0.1)
        if len(calls) == 1:
            raise ConnectionError
        return {"charge": len(calls)}

    async with App(place.url) as other:
        callers = (each.idempotent_operation("pay", charge) for each in [app, other] * 3)
        results = await asyncio.gather(*callers, return_exceptions=True)
    assert (results.count({"charge": 2}), len(calls)) == (5, 2)
    assert await app.idempotent_operation("brief", lambda: 1, ttl=0.05) == 1
    await asyncio.sleep(0.06)
    assert await app.idempotent_operation("brief", lambda: 2) == 2


@one_broker
async def test_neither_a_timeout_nor_a_bad_result_repeats_an_operation(app):
    calls, release = [], threading.Event()

    def effect():
        calls.append(1)
        release.wait(60)
        return object()

    caller = asyncio.create_task(app.idempotent_operation("k", effect))
    await eventually(lambda: calls)
    caller.cancel()
    release.set()
    with pytest.raises(PayloadError, match="not JSON"):
        await app.idempotent_operation("k", effect)
    assert calls == [1]


@one_broker
async def test_a_cancelled_caller_does_not_strand_the_others(app):
    first, *others = [asyncio.create_task(app.submit("x", n)) for n in range(5)]
    await asyncio.sleep(0)
    first.cancel()
    others[0].cancel()
    assert len(set(await asyncio.gather(*others[1:]))) == 3


@one_broker
@pytest.mark.parametrize(
    "arguments",
    [
        {"payload": "x" * 1024 * 1024},
        {"payload": {1, 2}},
        {"payload": float("nan")},
        {"delay": -1},
        {"delay": 400 * 86_400},
        {"delay": 1, "at": datetime.now(UTC)},
        {"at": 5},
        {"queue": "events:relay"},
        {"idempotency_key": ""},
        {"idempotency_key": 7},
    ],
)
async def test_a_bad_submit_is_refused_and_queues_nothing(app, arguments):
    with pytest.raises(ValueError, match=r"\w"):
        await app.submit("x", **arguments)
    with pytest.raises(PayloadError, match="limit is 1048576"):
        await app.submit_many("x", [1, "x" * 2_000_000])
    assert await app.admin.queues() == []


@one_broker
async def test_bad_registrations_are_refused(app):
    app.task(name="taken")(lambda payload, ctx: None)
    bad = {"name": "taken", "max_attempts": 0, "timeout": 0, "retry_on": "KeyError", "retries": 1}
    for option, value in bad.items():
        with pytest.raises(ValueError, match=option):
            app.task(**{"name": "new", option: value})(lambda payload, ctx: None)
    with pytest.raises(ValueError, match="two arguments"):
        app.task(name="new")(lambda payload: None)


def test_one_app_serves_loop_after_loop():
    app = App()
    double = app.task(name="double")(lambda number, ctx: 2 * number)

    async def use(work):
        async with app, contextlib.AsyncExitStack() as stack:
            await stack.enter_async_context(Worker(app))
            return await work()

    task_id = asyncio.run(use(lambda: double.submit(4)))
    assert asyncio.run(use(lambda: app.result(task_id, 30))) == 8
