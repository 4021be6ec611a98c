"""What must hold in both frameworks, with and without BaseHTTPMiddleware on either side."""

import asyncio
import random
from contextlib import asynccontextmanager

import pytest

from pug_async import JobDroppedError, SyncClient, context, later, set_user
from pug_async.scope import current_scope
from pug_async.web.asgi import PugMiddleware
from tests.support import eventually
from tests.web import servers
from tests.web.servers import get, pipelined, user_header


@pytest.fixture(params=["fastapi", "fastapi-wrapped", "aiohttp", "aiohttp-cancelling"])
def flavour(request):
    return request.param


@pytest.fixture
def serve(flavour, client):
    def serve(handle, **options):
        options.setdefault("user", user_header)
        if flavour.startswith("aiohttp"):
            app = servers.aiohttp_app(client, handle, **options)
            return servers.on_aiohttp(app, handler_cancellation=flavour != "aiohttp")
        app = servers.fastapi_app(client, handle, wrapped=flavour != "fastapi", **options)
        return servers.on_uvicorn(app)

    return serve


def who():
    return scope.distinct_id if (scope := current_scope()) else None


async def nothing(headers):
    pass


async def test_a_hundred_interleaved_users_keep_their_own_events(serve, client, server):
    everyone, dice = asyncio.Barrier(100), random.Random(1)

    async def handle(headers):
        truth = {"truth": headers["x-user"]}
        await asyncio.to_thread(set_user, headers["x-user"])
        await everyone.wait()
        await asyncio.sleep(dice.random() / 100)
        await asyncio.create_task(client.track(None, "task", truth))
        later(client.track, None, "async", truth)
        later(client.track_nowait, None, "plain", truth)
        later.inline(client.track, None, "inline", truth)

    async with serve(handle, user=None) as session:
        await asyncio.gather(*(get(session, user=f"u{number}") for number in range(100)))
    assert len({(event.distinct_id, event.kind) for event in server.events}) == 400
    assert all(event.distinct_id == event.properties["truth"] for event in server.events)


async def test_an_anonymous_request_on_a_reused_connection_has_no_user(serve):
    seen = []

    async def handle(headers):
        seen.append(who())

    async with serve(handle) as session:
        # A large body makes the server pause and resume reading from inside the request.
        async with session.post("/items/1", data=b"x" * 500_000, headers={"x-user": "ann"}):
            pass
        await get(session)
        await pipelined(session, "bob", None, "cy", None)
    assert seen == ["ann", None, "bob", None, "cy", None]


async def test_set_user_outlasts_a_block_and_leaves_earlier_events_alone(serve, client, server):
    async def handle(headers):
        await client.track(None, "before")
        with context(properties={"block": True}):
            set_user("bob")
            await client.track(None, "inside")
        await client.track(None, "after")

    with context(properties={"app": True}):
        async with serve(handle) as session:
            await get(session, user="ann")
            await get(session, user="ann")
    assert [(event.distinct_id, sorted(event.properties)) for event in server.events] == [
        ("ann", ["app"]),
        ("bob", ["app", "block"]),
        ("bob", ["app"]),
    ] * 2


async def test_a_failing_user_function_costs_only_the_user(serve, caplog):
    async def user(request):
        raise KeyError(request.headers["x-user"])

    async with serve(nothing, user=user) as session:
        assert (await get(session, user="secret")).status == 200
    assert "raised KeyError" in caplog.text
    assert "secret" not in caplog.text


async def test_request_events(serve, server):
    async def handle(headers):
        if headers.get("x-user") == "bob":
            raise ValueError

    async with serve(handle, track_requests=True) as session:
        await get(session, "/items/secret?token=secret", "ann")
        await get(session, user="bob")
        await get(session, "/secret")
    assert all(0 < event.properties.pop("duration_ms") < 30_000 for event in server.events)
    assert [event.kind for event in server.events] == ["http.request"] * 3
    assert {event.distinct_id: event.properties for event in server.events} == {
        "ann": {"route": "/items/{item}", "method": "GET", "status": 200},
        "bob": {"route": "/items/{item}", "method": "GET", "status": 500},
        "anon-http": {"method": "GET", "status": 404},
    }


async def test_requests_are_not_recorded_by_default(serve, client):
    async with serve(nothing) as session:
        await get(session, user="ann")
    assert client.stats.queued == 0


@pytest.mark.parametrize("defer", [later, later.inline], ids=["background", "inline"])
class TestJobs:
    async def test_waits_for_the_last_byte_of_a_stream(self, serve, defer):
        order, more = [], asyncio.Event()

        async def chunks():
            yield b"first\n"
            await more.wait()
            defer(order.append, "job")
            yield b"last"
            order.append("streamed")

        async def handle(headers):
            defer(order.append, "job")
            return chunks()

        async with serve(handle) as session, session.get("/items/1") as response:
            assert await response.content.readline() == b"first\n"
            more.set()
            assert await response.read() == b"last"
        assert order == ["streamed", "job", "job"]

    @pytest.mark.parametrize("status", [200, 500])
    async def test_delays_no_response_and_runs_once(self, serve, defer, status):
        gate, ran, errors = asyncio.Event(), [], []

        async def job():
            await gate.wait()
            ran.append(who())

        async def handle(headers):
            defer(int, "x")
            defer(job)
            if status == 500:
                raise RuntimeError

        async with serve(handle, on_error=errors.append) as session:
            for user in ("ann", "bob"):
                response = await get(session, user=user)
                assert response.status == status
                if status == 200:
                    assert (response.headers.get("connection") == "close") == (defer is not later)
            gate.set()
        assert sorted(ran) == ["ann", "bob"]
        assert list(map(type, errors)) == [ValueError] * 2

    async def test_runs_after_a_hang_up(self, serve, defer):
        ran = []

        async def endless():
            while True:
                yield b"more"
                await asyncio.sleep(0.01)

        async def handle(headers):
            defer(ran.append, who())
            return endless()

        async with serve(handle) as session:
            (await session.get("/items/1", headers={"x-user": "ann"})).close()
            await eventually(lambda: ran)
        assert ran == ["ann"]


async def test_inline_jobs_run_in_order_in_the_request_task(serve, flavour):
    order, tasks = [], set()

    async def job(number):
        tasks.add(asyncio.current_task())
        await asyncio.sleep(0.01 / number)
        order.append(number)
        if number == 1:
            later(job, 3)

    async def handle(headers):
        if flavour in ("fastapi", "aiohttp"):
            tasks.add(asyncio.current_task())
        later(job, 1)
        later(job, 2)

    async with serve(handle, inline=True) as session:
        await get(session)
    assert order == [1, 2, 3]
    assert len(tasks) == 1 or flavour == "aiohttp-cancelling"


async def test_a_websocket_passes_through_and_its_jobs_do_not_wait_for_it(serve, server):
    ran = []

    async def handle(headers):
        later(lambda: ran.append(who()))

    async with (
        serve(handle, track_requests=True) as session,
        session.ws_connect("/socket", headers={"x-user": "ann"}) as connection,
    ):
        await connection.send_str("hello")
        assert await connection.receive_str() == "hello"
        assert await eventually(lambda: ran) == ["ann"]
    assert not server.events


async def test_a_websocket_that_fails_gives_no_request_event(serve, client):
    async def handle(headers):
        raise ValueError

    async with (
        serve(handle, track_requests=True) as session,
        session.ws_connect("/socket") as connection,
    ):
        await connection.receive()
    assert client.stats.queued == 0


async def test_shutdown_goes_jobs_then_app_then_client(serve, client, server):
    @asynccontextmanager
    async def lifetime():
        await client.track("app", "up")
        yield
        await client.track("app", "down")
        later(slowly, "last")

    async def slowly(kind):
        await asyncio.sleep(0.3)
        await client.track("app", kind)

    async def handle(headers):
        later(slowly, "job")

    async with serve(handle, lifetime=lifetime) as session:
        await get(session)
    assert [event.kind for event in server.events] == ["up", "job", "down", "last"]


async def test_a_job_past_the_deadline_is_cancelled_and_reported(serve, client, server):
    errors = []

    async def stuck():
        try:
            await asyncio.Event().wait()
        finally:
            await client.track(None, "gave.up")

    async def handle(headers):
        later(stuck)

    async with serve(handle, shutdown_timeout=0.05, on_error=errors.append) as session:
        await get(session, user="ann")
    assert list(map(type, errors)) == [JobDroppedError]
    assert [event.kind for event in server.events] == ["gave.up"]


@pytest.mark.parametrize(
    "options",
    [
        {"max_threads": 0},
        {"max_jobs": "3"},
        {"shutdown_timeout": -1},
        {"user": "x-user"},
        {"client": SyncClient(enabled=False)},
        {"threads": 3},
    ],
)
def test_a_bad_option_is_named(client, options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        PugMiddleware(nothing, **{"client": client} | options)
