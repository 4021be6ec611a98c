"""Pug for aiohttp's server."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from time import perf_counter
from typing import Unpack

from aiohttp import web
from aiohttp.typedefs import Handler

from pug_async.client import Client
from pug_async.scope import RequestScope, current_frame
from pug_async.web._service import HUNG_UP, Options, Service

__all__ = ["setup"]

_SERVICE = web.AppKey("service", Service)


def setup(app: web.Application, client: Client, **options: Unpack[Options]) -> None:
    """Start and close the client with the app, and give each request a context and ``later``.

    At shutdown it waits up to ``shutdown_timeout`` for jobs, then for the app's own clean-up,
    then for the client to close. The keywords are those of ``pug_async.web.Options``, and a bad
    one raises ``ValueError``.
    """
    if _SERVICE in app:
        raise ValueError("setup() was already called for this app. Remove one of the calls.")
    service = Service(client, **options)

    async def lifetime(app: web.Application) -> AsyncIterator[None]:
        await service.start()
        if not app.on_cleanup.frozen:  # These run after every cleanup_ctx, and may track too.
            app.on_cleanup.append(lambda _: service.stop())
        try:
            yield
        finally:
            await service.stop()

    app[_SERVICE] = service
    app.middlewares.insert(0, _middleware)
    app.cleanup_ctx.insert(0, lifetime)
    app.on_cleanup.insert(0, lambda _: service.finish_jobs())
    app.on_response_prepare.append(_before_headers)


@web.middleware
async def _middleware(request: web.Request, handler: Handler) -> web.StreamResponse:
    service = request.app[_SERVICE]
    if request.app is next(app for app in request.match_info.apps if _SERVICE in app):
        return await _serve(service, request, handler)
    # This is a sub-application of one that is set up too, and that one owns the request.
    if service.user:
        await service.find_user(request)
    return await handler(request)


async def _serve(service: Service, request: web.Request, handler: Handler) -> web.StreamResponse:
    began = perf_counter()
    scope = RequestScope(service.runner)
    response: web.StreamResponse | None = None
    unanswered = HUNG_UP
    recording = service.track_requests

    def record() -> None:
        nonlocal recording
        if recording and not scope.released:  # Only a WebSocket is released this early.
            recording = False
            resource = request.match_info.route.resource
            route = None if resource is None else resource.canonical
            status = response.status if isinstance(response, web.StreamResponse) else unanswered
            service.record(route, request.method, status, perf_counter() - began)

    def done(_: object) -> None:
        record()
        scope.release()

    # aiohttp gives each request a task, which writes the response after we have returned it.
    current_frame.set(scope.open(service.shared))
    if task := asyncio.current_task():
        task.add_done_callback(done)
    try:
        if service.user:
            await service.find_user(request)
        response = await handler(request)
        return response
    except web.HTTPException as error:
        response = error
        raise
    except Exception as error:
        unanswered = 504 if isinstance(error, TimeoutError) else 500
        raise
    finally:
        if scope.has_inline and response is not None and _can_linger(request, response):
            with suppress(ConnectionError):
                await response.prepare(request)
                await response.write_eof()
            record()
            await scope.run_inline()


def _can_linger(request: web.Request, response: object) -> bool:
    """Say whether the response is ours to send, and the task will outlive the connection."""
    if getattr(type(response), "prepare", None) is not web.StreamResponse.prepare:
        return False  # aiohttp will prepare it again, and a FileResponse would be sent twice.
    outermost = next(iter(request.match_info.apps[0].middlewares), None)
    server = getattr(request.protocol, "_manager", None)  # aiohttp has no public way to ask.
    return outermost is _middleware and not getattr(server, "handler_cancellation", True)


async def _before_headers(request: web.Request, response: web.StreamResponse) -> None:
    if scope := current_frame.get().request:
        if response.status == 101:
            scope.release()  # A WebSocket has no last byte to wait for.
        elif scope.has_inline:
            response.force_close()
            response.headers["Connection"] = "close"
