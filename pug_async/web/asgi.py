"""Pug for FastAPI, Starlette and any other ASGI app."""

import asyncio
from contextlib import suppress
from time import perf_counter
from typing import Any, Unpack

from pug_async._support.threads import finished
from pug_async.client import Client
from pug_async.scope import NO_FRAME, RequestScope, current_frame
from pug_async.web._lifespan import App, Message, Receive, Send, join_lifespan
from pug_async.web._service import HUNG_UP, Options, Service
from pug_async.web._starlette import as_request, route_template

__all__ = ["PugMiddleware"]

_MARK = "pug_async.request"
_BODIES = {"http.response.body", "http.response.pathsend", "http.response.zerocopysend"}
_PATIENCE = 1.0
"""Seconds that a job waits for outer middleware to pass the response on to the server."""


class PugMiddleware:
    """Starts and closes the client with the app, and gives each request a context and ``later``.

    At shutdown it waits up to ``shutdown_timeout`` for jobs, then for the app's own shutdown,
    then for the client to close. The keywords are those of ``pug_async.web.Options``, and a bad
    one raises ``ValueError``.
    """

    def __init__(self, app: App, client: Client, **options: Unpack[Options]) -> None:
        self.app = app
        self._service = Service(client, **options)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        """Serve a lifespan, a request or a WebSocket."""
        service, kind = self._service, scope["type"]
        if kind == "lifespan":
            return await join_lifespan(service, self.app, scope, receive, send)
        if kind != "http" and kind != "websocket":
            return await self.app(scope, receive, send)
        outer = current_frame.get()
        if outer.request and outer.request is scope.get(_MARK):
            # This app is mounted in one that has the middleware too, and that one owns the request.
            if service.user:
                await service.find_user(as_request(scope))
            return await self.app(scope, receive, send)

        request = scope[_MARK] = RequestScope(service.runner)
        exchange = _Exchange(request, scope, receive, send)
        token = current_frame.set(request.open(service.shared))
        try:
            if kind == "websocket":
                request.release()  # There is no response to wait for.
            if service.user:
                await service.find_user(as_request(scope))
            if kind == "websocket":
                return await self.app(scope, receive, send)
            await self._respond(scope, exchange)
            if request.has_inline and exchange.ended:
                await exchange.sent()
                await request.run_inline()
        finally:
            current_frame.reset(token)
            request.release(exchange.sent)
            if not service.started:
                await self._without_lifespan(scope, exchange)

    async def _without_lifespan(self, scope: Message, exchange: "_Exchange") -> None:
        if "http.response.debug" in (scope.get("extensions") or ()):
            # Outside a `with` block, Starlette's TestClient ends its loop with the request.
            exchange.task = None
            await finished(self._service.runner.idle())
        elif "spec_version" in scope.get("asgi", ()):  # Servers state it, and httpx does not.
            self._service.warn(
                "PugMiddleware saw no lifespan, so shutdown will not wait for jobs or events. "
                "Add it to the outermost app, and leave the server's lifespan on."
            )

    async def _respond(self, scope: Message, exchange: "_Exchange") -> None:
        if not self._service.track_requests:
            return await self.app(scope, exchange.receive, exchange.send)
        began, root_path, unanswered = perf_counter(), scope.get("root_path", ""), HUNG_UP
        try:
            await self.app(scope, exchange.receive, exchange.send)
        except Exception:
            unanswered = 500
            raise
        finally:
            self._service.record(
                route_template(scope, root_path),
                scope["method"],
                exchange.status or unanswered,
                (exchange.ended or perf_counter()) - began,
            )


class _Exchange:
    """Watches one request's messages.

    The server is called outside the request's context. It may register the socket or start the
    connection's next request from there, and either would keep this request's user.
    """

    __slots__ = ("_receive", "_request", "_scope", "_send", "ended", "status", "task")

    def __init__(self, request: RequestScope, scope: Message, receive: Receive, send: Send) -> None:
        self._request = request
        self._scope = scope
        self._receive = receive
        self._send = send
        self.task: asyncio.Task[Any] | None = asyncio.current_task()
        self.status = 0
        self.ended = 0.0

    async def receive(self) -> Message:
        token = current_frame.set(NO_FRAME)
        try:
            return await self._receive()
        finally:
            current_frame.reset(token)

    async def send(self, message: Message) -> None:
        kind = message["type"]
        if kind == "http.response.start":
            self.status = message["status"]
            if self._request.has_inline and self._scope.get("http_version", "1.1") < "2":
                message = _closing(message)
        token = current_frame.set(NO_FRAME)
        try:
            await self._send(message)
        finally:
            current_frame.reset(token)
        if kind in _BODIES and not message.get("more_body"):
            self.ended = perf_counter()

    async def sent(self) -> None:
        """Wait for the server to have the last byte, which outer middleware may yet hold."""
        with suppress(Exception):
            async with asyncio.timeout(_PATIENCE):
                if not self.ended:  # An error page is on its way, and may read the request first.
                    if self.task is None:
                        return
                    await asyncio.wait([self.task])
                # Once the response is sent, ASGI answers receive() with a disconnect.
                message = await self.receive()
                while message.get("more_body"):
                    await asyncio.sleep(0)  # Lets the timeout in, however much is buffered.
                    message = await self.receive()
                if message["type"] != "http.disconnect":
                    await self.receive()


def _closing(start: Message) -> Message:
    headers = [pair for pair in start.get("headers", ()) if pair[0].lower() != b"connection"]
    return {**start, "headers": [*headers, (b"connection", b"close")]}
