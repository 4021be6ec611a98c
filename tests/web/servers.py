"""Real servers in the test's own loop, and one app in each framework."""

import asyncio
import socket
from contextlib import asynccontextmanager, nullcontext

import aiohttp
import uvicorn
from aiohttp import web
from fastapi import FastAPI, Request, WebSocket
from fastapi.responses import PlainTextResponse, StreamingResponse
from starlette.middleware.base import BaseHTTPMiddleware

from pug_async.web.aiohttp import setup
from pug_async.web.asgi import PugMiddleware
from tests.support import eventually


def user_header(request):
    return request.headers.get("x-user")


async def pass_on(request, call_next):
    return await call_next(request)


def fastapi_app(client, handle, lifetime=nullcontext, wrapped=False, **options):
    """``handle`` gets the headers, and returns text or an async iterator of bytes."""
    app = FastAPI(lifespan=lambda app: lifetime())

    @app.api_route("/items/{item}", methods=["GET", "POST"])
    async def item(request: Request):
        await request.body()
        body = await handle(request.headers) or ""
        return PlainTextResponse(body) if isinstance(body, str) else StreamingResponse(body)

    @app.websocket("/socket")
    async def echo(connection: WebSocket):
        await connection.accept()
        await handle(connection.headers)
        async for text in connection.iter_text():
            await connection.send_text(text)

    if wrapped:
        app.add_middleware(BaseHTTPMiddleware, dispatch=pass_on)
    app.add_middleware(PugMiddleware, client=client, **options)
    if wrapped:
        app.add_middleware(BaseHTTPMiddleware, dispatch=pass_on)
    return app


def aiohttp_app(client, handle, lifetime=nullcontext, **options):
    async def item(request):
        await request.read()
        return web.Response(body=await handle(request.headers) or "")

    async def echo(request):
        connection = web.WebSocketResponse()
        await connection.prepare(request)
        await handle(request.headers)
        async for message in connection:
            await connection.send_str(message.data)
        return connection

    async def own_lifetime(app):
        async with lifetime():
            yield

    app = web.Application()
    app.add_routes([web.route("*", "/items/{item}", item), web.get("/socket", echo)])
    app.cleanup_ctx.append(own_lifetime)
    setup(app, client, **options)
    return app


def _session(port):
    return aiohttp.ClientSession(f"http://127.0.0.1:{port}", timeout=aiohttp.ClientTimeout(30))


@asynccontextmanager
async def on_uvicorn(app, **config):
    """Serve the app, and yield a session that talks to it."""
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="on", **config))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        try:
            await eventually(lambda: server.started)
            async with _session(listener.getsockname()[1]) as session:
                yield session
        finally:
            server.should_exit = True
            await serving


@asynccontextmanager
async def on_aiohttp(app, **config):
    runner = web.AppRunner(app, **config)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        async with _session(runner.addresses[0][1]) as session:
            yield session
    finally:
        await runner.cleanup()


async def get(session, path="/items/1", user=None):
    async with session.get(path, headers={"x-user": user} if user else {}) as response:
        await response.read()
        return response


async def pipelined(session, *users):
    """Send a request for each user in one write on one connection, and read every answer."""
    url = (await get(session, "/nowhere")).url
    reader, writer = await asyncio.open_connection(url.host, url.port)
    for user in users:
        writer.write(f"GET /items/1 HTTP/1.1\r\nHost: x\r\nX-User: {user or ''}\r\n\r\n".encode())
    for _ in users:
        await reader.readuntil(b"HTTP/1.1 200")
    writer.close()
    await writer.wait_closed()
