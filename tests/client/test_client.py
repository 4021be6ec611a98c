import asyncio
import contextvars
import gc
import inspect
import threading

import aiohttp
import pytest

import pug_async
from pug_async import Client, FlushResult, Stats, SyncClient
from pug_async.events import Purchase
from pug_async.testing import DevServer
from tests.support import eventually
from tests.support.client import hurry, numbers, run_cleanly


async def test_events_and_identifies_arrive_and_nothing_is_left(server, state):
    async with Client(properties={"app": "shop"}) as pug:
        await pug.track("user_42", "report.exported", {"rows": 1200})
        await pug.track("user_42", Purchase(amount=49, currency="USD"))
        await pug.identify("user_42", {"plan": "pro"}, anonymous_id="anon-81f3")
        assert await pug.flush(timeout=30) == FlushResult(delivered=3)
        assert await pug.flush() == FlushResult()
    assert [(event.kind, event.properties) for event in server.events] == [
        ("report.exported", {"app": "shop", "rows": 1200}),
        ("purchase", {"app": "shop", "amount": 49.0, "currency": "USD"}),
    ]
    assert server.traits("user_42") == {"plan": "pro"}
    assert pug.stats == Stats(queued=3, delivered=3)
    assert [path for path in state.rglob("*") if path.is_file()] == []


async def test_an_event_goes_with_no_flush(server):
    async with Client(max_wait=0) as pug:
        await pug.track("u", "k", {"n": 1})
        assert await eventually(lambda: numbers(server)) == [1]


@pytest.mark.parametrize("in_flight", [1, 4])
async def test_a_burst_far_past_the_memory_queue_loses_nothing(server, in_flight):
    async with Client(max_queue_size=50, max_batch_size=100, max_in_flight=in_flight) as pug:
        for number in range(1000):
            await pug.track("u", "k", {"n": number})
        for number in range(1000, 2000):
            pug.track_nowait("u", "k", {"n": number})
        assert await pug.flush() == FlushResult(delivered=2000)
    arrived = numbers(server)
    assert (arrived if in_flight == 1 else sorted(arrived)) == list(range(2000))


async def test_an_old_server_gets_everything_too():
    async with DevServer(old=True) as server, Client(server.api_key, endpoint=server.url) as pug:
        for who in "abc":
            await pug.identify(who, {"n": 1})
        await pug.track("a", "k", event_id="0194d2a0-7c00-7abc-8def-0123456789ab")
        await pug.track("a", "again", event_id="0194d2a0-7c00-7abc-8def-0123456789ab")
        assert await pug.flush() == FlushResult(delivered=5)
    assert [each.external_id for each in server.identifies] == ["a", "b", "c"]


@pytest.mark.parametrize("in_flight", [1, 8])
async def test_a_hidden_size_limit_is_found(impatient, in_flight):
    async with (
        DevServer(max_message_bytes=20_000) as server,
        Client(
            server.api_key, endpoint=server.url, max_batch_size=100, max_in_flight=in_flight
        ) as pug,
    ):
        for number in range(1000):
            await pug.track("u", "k", {"n": number, "text": "x" * 500})
        assert await pug.flush() == FlushResult(delivered=1000)
    assert sorted(numbers(server)) == list(range(1000))


async def test_every_passing_fault_is_ridden_out_with_the_same_request(server, impatient):
    server.fail("unauthenticated", message="failed to validate API key")
    server.fail(502)
    server.fail("aborted")
    server.lose_reply()
    server.hang()
    errors = []
    async with Client(timeout=0.5, on_error=errors.append) as pug:
        await pug.track("u", "k", {"n": 1})
        assert await pug.flush()
    assert (numbers(server), errors) == ([1], [])
    assert len(server.requests) >= 6
    assert len({request.body for request in server.requests}) == 1


async def test_a_wrong_key_pauses_and_keeps_the_events_for_that_key(server, state, caplog):
    errors = []
    wrong = Client("prv_ffffffffffffffffffff", on_error=errors.append)
    await wrong.track("secret-user", "k", {"n": 1})
    assert await wrong.flush() == FlushResult(pending=1)
    assert await wrong.close() == FlushResult(pending=1)
    await eventually(lambda: errors)
    assert [(error.reason, error.error.code) for error in errors] == [("paused", "unauthenticated")]
    async with Client() as right:
        assert await right.flush() == FlushResult()
    stored = b"".join(str(p).encode() + p.read_bytes() for p in state.rglob("*") if p.is_file())
    assert b"secret-user" in stored
    assert b"ffffffffffffffffffff" not in stored
    assert "ffffffff" not in caplog.text + repr(wrong) + repr(errors)
    assert "secret-user" not in caplog.text


async def test_bad_calls_never_raise_and_are_reported(server):
    def hook(event):
        return {"drop": None, "keep": event}[event.kind]

    errors = []
    async with Client(on_error=errors.append, before_send=hook) as pug:
        await pug.track(None, "keep", {"a": 1})
        await pug.track("u", "raise")
        await pug.track("u", "drop")
        await pug.track("u", "keep")
        await pug.identify("u", "not a mapping")
        result = await pug.flush()
        await eventually(lambda: len(errors) == 3)
    assert (bool(result), result) == (False, FlushResult(delivered=1, failed=3))
    assert pug.stats == Stats(queued=5, delivered=1, failed=3, dropped=1)
    errors.sort(key=lambda error: bool(error.identifies))
    assert [error.reason for error in errors] == ["invalid", "before_send", "invalid"]
    assert errors[0].events[0].properties == {"a": 1}
    assert isinstance(errors[1].error.__cause__, KeyError)
    assert errors[2].identifies[0].external_id == "u"


async def test_with_no_handler_a_repeated_mistake_is_logged_once_without_its_values(server, caplog):
    async with Client() as pug:
        for _ in range(100):
            await pug.track("k", "secret@example.com")
    [message] = caplog.messages
    assert "kind: must match" in message
    assert "secret" not in message


@pytest.mark.parametrize("call", ["flush", "close"])
async def test_an_async_handler_may_flush_or_close(server, call):
    done = asyncio.Event()

    async def handler(_):
        await pug.track("u", "k", {"n": 1})
        await getattr(pug, call)()
        done.set()

    async with Client(on_error=handler) as pug:
        await pug.track("", "k")
        await done.wait()
    assert numbers(server) == [1]


@pytest.mark.parametrize("call", ["flush", "close"])
def test_a_plain_handler_may_flush_or_close(server, call):
    done = threading.Event()

    def handler(_):
        pug.track("u", "k", {"n": 1})
        getattr(pug, call)()
        done.set()

    with SyncClient(on_error=handler) as pug:
        pug.track("", "k")
        assert done.wait(30)
    assert numbers(server) == [1]


async def test_a_handler_that_raises_or_blocks_stops_nothing(server, caplog):
    release = threading.Event()

    def handler(_):
        release.wait()
        raise RuntimeError("secret")

    async with Client(on_error=handler) as pug:
        await pug.track("", "k")
        await pug.track("u", "k", {"n": 1})
    assert numbers(server) == [1]
    release.set()
    await eventually(lambda: "not delivered" in caplog.text)
    assert "on_error raised RuntimeError" in caplog.text
    assert "secret" not in caplog.text


@pytest.mark.parametrize("trouble", ["hang", "backoff"])
async def test_flush_and_close_return_and_the_next_client_sends_the_rest(server, trouble, caplog):
    server.hang(times=None) if trouble == "hang" else server.fail(503, retry_after=3600)
    pug = Client(timeout=3600, max_wait=0)
    await pug.track("u", "k", {"n": 1})
    await eventually(lambda: server.requests)
    assert await pug.flush(0.05) == await pug.close(0.05) == FlushResult(pending=1)
    assert await pug.flush() == await pug.close() == FlushResult(pending=1)
    assert "Closed with 1 undelivered" in caplog.text
    server.recover()
    async with Client() as heir:
        assert await heir.flush() == FlushResult(delivered=1)


async def test_a_flush_with_no_timeout_gives_up_when_nothing_gets_through(server, monkeypatch):
    hurry(monkeypatch, flush_patience=0.1)
    server.fail(503, times=None)
    async with Client(close_timeout=0) as pug:
        await pug.track("u", "k")
        assert await pug.flush() == FlushResult(pending=1)


async def test_flush_and_close_end_while_others_keep_tracking(server):
    pug, stop = Client(close_timeout=60), asyncio.Event()

    async def keep_tracking():
        while not stop.is_set():
            await pug.track("u", "k")
            await asyncio.sleep(0.001)

    tracker = asyncio.create_task(keep_tracking())
    for finish in (pug.flush, pug.close) * 3:
        await asyncio.sleep(0)
        assert await finish()
    stop.set()
    await tracker
    await pug.close()
    assert pug.stats.pending == 0
    assert len(server.events) == pug.stats.queued


@pytest.mark.parametrize("steps", range(6))
@pytest.mark.parametrize("call", ["track", "flush", "persist", "close"])
async def test_cancelling_loses_nothing(server, call, steps):
    pug = Client(max_queue_size=1)
    await pug.track("u", "k", {"n": 0})
    arguments = ("u", "k", {"n": 1}) if call == "track" else ()
    task = asyncio.create_task(getattr(pug, call)(*arguments))
    for _ in range(1 + steps**3):
        await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])
    async with pug:
        assert await pug.flush()
    assert numbers(server) == [0, 1][: 1 + bool(arguments)]
    assert pug.stats.queued == pug.stats.delivered


async def test_a_tight_loop_lets_other_tasks_run(server):
    async with Client(before_send=lambda _: None) as pug:
        other = asyncio.create_task(asyncio.sleep(0))
        for _ in range(1000):
            await pug.track("u", "k")
        assert other.done()


async def test_background_work_holds_no_requests_context(server):
    request, seen = contextvars.ContextVar("request", default=None), []

    async def handler(_):
        seen.append(request.get())

    async def on_request_start(*_):
        seen.append(request.get())

    trace = aiohttp.TraceConfig()
    trace.on_request_start.append(on_request_start)
    request.set("first request")
    async with (
        aiohttp.ClientSession(trace_configs=[trace]) as session,
        Client(session=session, on_error=handler) as pug,
    ):
        await pug.track("u", "k")
        await pug.track("", "k")
        await pug.flush()
        await eventually(lambda: len(seen) == 2)
    assert seen == [None, None]


async def test_the_users_session_is_used_from_any_thread_and_never_closed(server):
    async with aiohttp.ClientSession(headers={"x-mine": "1"}, raise_for_status=True) as session:
        async with Client(session=session) as pug:
            await asyncio.to_thread(pug.track_nowait, "u", "k")
        assert not session.closed
    assert [request.headers["x-mine"] for request in server.requests] == ["1"]


async def test_persist_is_true_only_on_disk(server):
    server.fail(503, times=None)
    for spool in (True, False):
        async with Client(spool=spool, close_timeout=0) as pug:
            await pug.track("u", "k")
            assert await pug.persist() is spool


async def test_a_disabled_client_needs_no_key_and_touches_nothing(state):
    threads = threading.active_count()
    async with Client(enabled=False) as pug:
        await pug.track("u", "k")
        pug.identify_nowait("u")
        assert await pug.flush()
        assert await pug.persist()
        assert threading.active_count() <= threads
    assert (pug.stats, list(state.iterdir())) == (Stats(), [])


async def test_a_forgotten_client_delivers_and_then_goes_away(server, impatient, state):
    await Client(max_wait=0).track("u", "k", {"n": 1})
    gc.collect()
    await eventually(lambda: numbers(server) == [1] and not list(state.rglob("*.db")))
    await eventually(lambda: len(asyncio.all_tasks()) == 1)


@pytest.mark.parametrize(
    "option",
    [
        *[{"api_key": key} for key in (None, "", "pub_secret", "prv_secret\nx", b"prv_secret")],
        *[
            {"endpoint": url}
            for url in ("localhost:3000", "ftp://x", "http://", "http://u:secret@x", "http://x:y")
        ],
        *[{"timeout": 0}, {"max_wait": -1}, {"close_timeout": float("nan")}, {"max_wait": "1"}],
        *[{"max_batch_size": 1001}, {"max_queue_size": 0}, {"max_in_flight": 1.5}, {"spool": ""}],
        *[{"properties": "x"}, {"before_send": asyncio.sleep}, {"on_error": 1}, {"session": 1}],
    ],
    ids=str,
)
def test_a_bad_setting_is_named_at_construction(option):
    with pytest.raises(ValueError, match=next(iter(option))) as caught:
        Client(**{"api_key": "prv_k"} | option)
    assert "secret" not in str(caught.value)


def test_the_sync_client_has_the_whole_surface():
    def surface(cls):
        members = inspect.getmembers(cls)
        return {
            name: inspect.signature(member).parameters if inspect.isfunction(member) else None
            for name, member in members
            if not name.startswith("_")
        }

    assert surface(SyncClient) == surface(Client)


def test_importing_loads_no_extra_and_no_higher_package():
    loaded = set(run_cleanly("print(*sys.modules)").split())
    higher = [
        "brokers",
        "tasks",
        "web",
        "importer",
        "temporal",
        "devserver",
        "console",
        "cli",
        "testing",
    ]
    assert not loaded & {"protovalidate", "redis", "aio_pika", "temporalio", "pydantic", "numpy"}
    assert not loaded & {f"pug_async.{name}" for name in higher}
    assert all(hasattr(pug_async, name) for name in pug_async.__all__)


async def test_a_sink_that_cannot_be_made_at_first_is_a_passing_fault(
    server, impatient, monkeypatch, caplog
):
    make, failures = pug_async.client._base.PugSink, [OSError("too many open files")]

    def flaky(*arguments):
        if failures:
            raise failures.pop()
        return make(*arguments)

    monkeypatch.setattr(pug_async.client._base, "PugSink", flaky)
    async with Client() as pug:
        await pug.track("u", "k")
        assert await pug.flush(30) == FlushResult(delivered=1)
    assert "Cannot deliver" in caplog.text
