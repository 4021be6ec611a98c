import asyncio
from contextlib import asynccontextmanager
from typing import Annotated

import httpx
import pytest
from fastapi import APIRouter, Depends, FastAPI, Header
from starlette.applications import Starlette
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.responses import Response
from starlette.routing import Mount, Route

from pug_async import context, later, set_user
from pug_async.scope import current_scope
from pug_async.web.asgi import PugMiddleware
from tests.web.servers import fastapi_app, get, on_uvicorn, pass_on, pipelined, user_header


def plain_login(x_user: Annotated[str, Header()]):
    set_user(x_user)


async def async_login(x_user: Annotated[str, Header()]):
    set_user(x_user)


def in_process(app):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1")


@pytest.mark.parametrize("login", [plain_login, async_login])
async def test_a_dependency_sets_the_user_of_either_kind_of_endpoint(client, server, login):
    app = FastAPI(dependencies=[Depends(login)])
    app.get("/plain")(lambda: client.track_nowait(None, "plain"))

    @app.get("/async")
    async def awaiting():
        await client.track(None, "async")

    app.add_middleware(BaseHTTPMiddleware, dispatch=pass_on)
    app.add_middleware(PugMiddleware, client=client, track_requests=True)
    async with on_uvicorn(app) as session:
        await get(session, "/plain", "ann")
        await get(session, "/async", "bob")
    assert sorted((event.distinct_id, event.kind) for event in server.events) == [
        ("ann", "http.request"),
        ("ann", "plain"),
        ("bob", "async"),
        ("bob", "http.request"),
    ]


@pytest.mark.parametrize("wrapped", [False, True])
async def test_an_outer_context_reaches_its_own_request_only(client, wrapped):
    seen = []

    async def handle(headers):
        seen.append(current_scope().distinct_id)

    inner = fastapi_app(client, handle, wrapped=wrapped)

    async def app(scope, receive, send):
        user = dict(scope.get("headers", ())).get(b"x-user", b"").decode()
        with context(user or None):
            await inner(scope, receive, send)

    async with on_uvicorn(app) as session:
        await pipelined(session, "ann", None, "bob", None)
    assert seen == ["ann", None, "bob", None]


async def test_a_request_that_outer_middleware_answers_leaves_no_user_behind(client):
    seen = []

    async def handle(headers):
        seen.append(current_scope())

    inner = fastapi_app(client, handle)

    async def app(scope, receive, send):
        if user := dict(scope.get("headers", ())).get(b"x-user"):
            with context(user.decode()):
                await Response()(scope, receive, send)
        else:
            await inner(scope, receive, send)

    async with on_uvicorn(app) as session:
        await pipelined(session, "ann", None)
    assert seen == [None]


async def test_a_request_made_in_process_from_a_handler_has_no_user(client):
    seen = []

    async def handle(headers):
        if "x-user" in headers:
            await http.get("/items/2")
        seen.append(current_scope() and current_scope().distinct_id)

    async with in_process(fastapi_app(client, handle, user=user_header)) as http:
        await http.get("/items/1", headers={"x-user": "ann"})
    assert seen == [None, "ann"]


async def test_route_templates_cover_routers_and_mounts(client, server):
    app, mounted, router = FastAPI(), FastAPI(), APIRouter(prefix="/orders")
    router.get("/{order:int}")(lambda: None)
    app.include_router(router, prefix="/v1/{shop}")
    mounted.include_router(router)
    mounted.add_middleware(PugMiddleware, client=client, user=lambda request: "inner")
    app.mount("/tenants/{tenant}", mounted)
    app.mount("/files", Response())
    page = Route("/{page}", lambda request: Response())
    app.mount("/a", Starlette(routes=[Mount("/{b}", routes=[page])]))
    app.add_middleware(PugMiddleware, client=client, track_requests=True)
    routes = {
        "/v1/secret/orders/007": "/v1/{shop}/orders/{order}",
        "/tenants/secret/orders/7": "/tenants/{tenant}/orders/{order}",
        "/files/secret.txt": "/files/{path}",
        "/a/secret/secret": "/a/{b}/{page}",
    }
    async with on_uvicorn(app, root_path="/proxy") as session:
        for path in routes:
            assert (await get(session, path)).status == 200
    assert [event.properties["route"] for event in server.events] == list(routes.values())
    assert server.events[1].distinct_id == "inner"


@pytest.mark.parametrize("fails", [False, True])
async def test_a_job_waits_for_outer_middleware_that_holds_the_response(client, fails):
    order = []

    async def job():
        order.append("job")

    async def handle(headers):
        later(job)
        assert not fails

    inner = fastapi_app(client, handle)

    async def app(scope, receive, send):
        if scope["type"] != "http":
            return await inner(scope, receive, send)
        held = asyncio.Queue()
        try:
            await inner(scope, receive, held.put)
        finally:
            for _ in range(20):
                await asyncio.sleep(0)
            while not held.empty():
                await send(held.get_nowait())
            order.append("sent")

    async with on_uvicorn(app) as session:
        await get(session)
    assert order == ["sent", "job"]


async def test_an_app_without_a_lifespan_still_gets_its_client_closed(client, server):
    async def bare(scope, receive, send):
        assert scope["type"] == "http"
        await Response()(scope, receive, send)

    app = PugMiddleware(bare, client, user=user_header, track_requests=True)
    async with on_uvicorn(app) as session:
        await get(session, user="ann")
    assert [event.distinct_id for event in server.events] == ["ann"]


async def test_middleware_that_gets_no_lifespan_says_so(client, caplog):
    app = Starlette(routes=[Mount("/", PugMiddleware(Response(), client))])
    async with on_uvicorn(app) as session:
        await get(session)
        await get(session)
    assert caplog.text.count("saw no lifespan") == 1


async def test_a_failed_start_is_passed_on_after_its_events(client, server):
    @asynccontextmanager
    async def lifetime():
        await client.track("app", "starting")
        yield int("not a number")

    incoming, outgoing = asyncio.Queue(), asyncio.Queue()
    incoming.put_nowait({"type": "lifespan.startup"})
    with pytest.raises(ValueError, match="not a number"):
        await fastapi_app(client, None, lifetime)({"type": "lifespan"}, incoming.get, outgoing.put)
    assert outgoing.get_nowait()["type"] == "lifespan.startup.failed"
    assert [event.kind for event in server.events] == ["starting"]


def slow_job_app(client, ran):
    async def job():
        await asyncio.sleep(0.05)
        ran.append(current_scope().distinct_id)

    async def handle(headers):
        later(job)

    return fastapi_app(client, handle, user=user_header)


async def test_httpx_tests_can_wait_for_jobs(client):
    ran = []
    async with in_process(slow_job_app(client, ran)) as http:
        await http.get("/items/1", headers={"x-user": "ann"})
    await later.wait(30)
    assert ran == ["ann"]


@pytest.mark.filterwarnings("ignore:.*httpx")
def test_jobs_run_under_starlettes_test_client_with_or_without_a_lifespan(client):
    from starlette.testclient import TestClient

    ran = []
    http = TestClient(slow_job_app(client, ran))
    http.get("/items/1", headers={"x-user": "ann"})
    assert ran == ["ann"]
    with http:
        http.get("/items/1", headers={"x-user": "bob"})
        later.join(30)
        assert ran == ["ann", "bob"]
