"""The guards, on consoles that these tests start on loopback. Other names are only headers."""

import aiohttp
import pytest
from yarl import URL

from pug_async.console import Console, mount_dev_console
from pug_async.testing import DevServer
from tests.console.support import TOKEN, dead_letters

FOREIGN = [
    {"Host": "site.test"},
    {"Host": "site.test", "Origin": "http://site.test"},
    {"Origin": "http://site.test"},
    {"Origin": "http://127.0.0.1:1"},
    {"Origin": "null"},
    {"Sec-Fetch-Site": "cross-site"},
    {"Sec-Fetch-Site": "same-site"},
]
PUBLIC = {"/", "/static/{name}", "/healthz", "/readyz"}


def data_routes(application):
    """Every route that is not an RPC or public, so that a new one cannot be forgotten here."""
    routes = [(route.method, route.resource.canonical) for route in application.router.routes()]
    return [
        (method, path.format(id="1", seq="1"))
        for method, path in routes
        if path not in PUBLIC and "Service/" not in path
    ]


async def statuses(http, url, application, headers):
    found = set()
    for method, path in data_routes(application):
        async with http.request(method, url + path, headers=headers) as reply:
            assert "Access-Control-Allow-Origin" not in reply.headers
            found.add(reply.status)
    return found


@pytest.mark.parametrize("headers", FOREIGN)
async def test_another_site_is_refused_on_every_route(http, server, console, headers):
    for url, application in [(server.url, server.app), (console.url, console._runner.app)]:
        assert await statuses(http, url, application, headers) == {403}
        with pytest.raises(aiohttp.WSServerHandshakeError) as caught:
            await http.ws_connect(f"{url}/api/live", headers=headers)
        assert caught.value.status == 403


async def test_a_form_cannot_change_anything(http, app, api):
    await dead_letters(app, 1)
    url = f"{api.url}/api/dead-letters/purge"
    async with http.post(url, data='{"all": true}') as reply:
        assert reply.status == 415
    assert (await api.get("stats"))["counts"]["dead"] == 1


async def test_with_a_token_every_route_with_data_needs_it(http, app):
    server = DevServer()
    mount_dev_console(server, token=TOKEN)
    right = {"Authorization": f"Bearer {TOKEN}"}
    async with server, Console(app, token=TOKEN) as console:
        for url, application in [(server.url, server.app), (console.url, console._runner.app)]:
            assert await statuses(http, url, application, {}) == {401}
            assert await statuses(http, url, application, {"Authorization": "Bearer no"}) == {401}
            assert await statuses(http, url, application, right | FOREIGN[2]) == {403}
            assert not await statuses(http, url, application, right) & {401, 403, 500}
            async with http.get(f"{url}/healthz") as reply:
                assert await reply.json() == {"ok": True}


async def test_replies_carry_a_strict_policy(http, console):
    for path in ("/", "/static/js/main.js", "/api/stats", "/api/tasks/unknown"):
        async with http.get(console.url + path) as reply:
            policy = reply.headers["Content-Security-Policy"]
            assert policy.startswith("default-src 'none'")
            assert "frame-ancestors 'none'" in policy
            assert "unsafe" not in policy
            assert reply.headers["X-Content-Type-Options"] == "nosniff"


async def test_only_the_static_files_are_served(http, console):
    async with http.get(URL(f"{console.url}/static/..%2F_site.py", encoded=True)) as reply:
        assert reply.status == 404


async def test_bodies_are_limited_in_size_and_depth(http, api):
    async def in_chunks():
        for _ in range(33):
            yield b" " * 65536

    for body, status in [(in_chunks(), 413), (b"[" * 100_000, 400), (b"\xff", 400), (b"", 400)]:
        headers = {"Content-Type": "application/json"}
        async with http.post(f"{api.url}/api/tasks", data=body, headers=headers) as reply:
            assert reply.status == status
            assert "Send" in (await reply.json())["error"]
