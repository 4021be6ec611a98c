import asyncio

import pytest
from aiohttp import web

from pug_async import later
from pug_async.web.aiohttp import setup
from tests.web.servers import aiohttp_app, get, on_aiohttp, user_header


async def test_a_sub_application_shares_the_request(client, server):
    async def handle(headers):
        pass

    app = web.Application()
    app.add_subapp("/sub", aiohttp_app(client, handle, user=user_header, track_requests=True))
    setup(app, client, track_requests=True)
    async with on_aiohttp(app) as session:
        await get(session, "/sub/items/1", "ann")
    [event] = server.events
    assert (event.distinct_id, event.properties["route"]) == ("ann", "/sub/items/{item}")


async def test_an_inline_job_follows_a_raised_response_in_the_same_task(client, server):
    tasks, gate = [], asyncio.Event()

    async def job():
        await gate.wait()
        tasks.append(asyncio.current_task())

    async def handle(headers):
        tasks.append(asyncio.current_task())
        later.inline(job)
        raise web.HTTPConflict

    async with on_aiohttp(aiohttp_app(client, handle, track_requests=True)) as session:
        assert (await get(session)).status == 409
        gate.set()
    assert tasks == [tasks[0]] * 2
    assert [event.properties["status"] for event in server.events] == [409]


async def test_events_from_a_cleanup_handler_added_later_arrive(client, server):
    app = aiohttp_app(client, None)
    app.on_cleanup.append(lambda app: client.track("app", "down"))
    async with on_aiohttp(app):
        pass
    assert [event.kind for event in server.events] == ["down"]


def test_setting_up_twice_is_refused(client):
    with pytest.raises(ValueError, match="already"):
        setup(aiohttp_app(client, None), client)


async def test_a_file_is_sent_once_before_an_inline_job(client, tmp_path, caplog):
    ran, app = [], web.Application()
    (tmp_path / "file").write_text("text")

    async def download(request):
        later.inline(ran.append, "job")
        return web.FileResponse(tmp_path / "file")

    app.router.add_get("/file", download)
    setup(app, client)
    async with on_aiohttp(app) as session, session.get("/file") as response:
        assert await response.text() == "text"
    assert (ran, caplog.text) == (["job"], "")
