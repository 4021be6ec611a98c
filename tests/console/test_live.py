import asyncio
import itertools
from contextlib import asynccontextmanager

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from pug_async.console import _live
from pug_async.console._access import Access
from pug_async.console._site import Site
from pug_async.errors import PugError
from tests.support import eventually


@asynccontextmanager
async def serving(snapshot):
    application = web.Application()
    Site(application, Access(None), _live.Live(snapshot, 0.001), "dev")
    async with TestServer(application) as server:
        yield server


async def test_a_socket_hears_of_new_events(http, server, pug):
    async with http.ws_connect(f"{server.url}/api/live") as socket:
        assert (await socket.receive_json())["events"] == 0
        await pug.track("ada", "saved")
        assert (await socket.receive_json())["events"] == 1


async def test_a_tab_that_stops_reading_costs_a_bounded_buffer_and_holds_up_nobody(http):
    taken, size = itertools.count(), 200_000

    async def snapshot():
        return {"n": next(taken), "padding": "x" * size}

    async with serving(snapshot) as server:
        url = server.make_url("/api/live")
        async with http.ws_connect(url) as stalled, http.ws_connect(url) as reading:
            while (latest := (await reading.receive_json())["n"]) < 300:
                pass
            transports = [handler.transport for handler in server.runner.server.connections]
            assert 0 < max(each.get_write_buffer_size() for each in transports) < 4 * size
            backlog = 0
            while (await stalled.receive_json())["n"] < latest:
                backlog += 1
            assert backlog < latest / 2


async def test_a_failing_snapshot_is_reported_and_recovered_from(http, caplog):
    state = ZeroDivisionError("a user's value")

    async def snapshot():
        if isinstance(state, Exception):
            raise state.with_traceback(None)
        return state

    async with serving(snapshot) as server, http.ws_connect(server.make_url("/api/live")) as socket:
        assert "log" in (await socket.receive_json())["error"]
        state = PugError("the broker is down")
        assert await socket.receive_json() == {"error": "the broker is down"}
        state = {"value": float("nan")}
        assert await socket.receive_json() == {"value": "NaN"}
    assert caplog.text.count("ZeroDivisionError") == 1
    assert "a user's value" not in caplog.text


async def test_a_source_that_hangs_is_reported(http, monkeypatch):
    monkeypatch.setattr(_live, "_PATIENCE", 0.01)
    async with (
        serving(asyncio.Event().wait) as server,
        http.ws_connect(server.make_url("/api/live")) as socket,
    ):
        assert "does not answer" in (await socket.receive_json())["error"]


async def test_sockets_are_limited_freed_and_closed_on_shutdown(http, monkeypatch):
    monkeypatch.setattr(_live, "MAX_SOCKETS", 1)

    async def snapshot():
        return {}

    async def connected():
        try:
            return await http.ws_connect(url)
        except aiohttp.WSServerHandshakeError:
            return None

    async with serving(snapshot) as server:
        url = server.make_url("/api/live")
        async with http.ws_connect(url):
            with pytest.raises(aiohttp.WSServerHandshakeError, match="503"):
                await http.ws_connect(url)
        socket = await eventually(connected)
        await socket.receive_json()
        farewell = asyncio.create_task(socket.receive())
    assert (await farewell).data == aiohttp.WSCloseCode.GOING_AWAY
    assert not [task for task in asyncio.all_tasks() if task.get_name().startswith("pug-console")]
