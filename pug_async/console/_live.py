"""The WebSocket that keeps open pages up to date.

Nothing is queued. One task takes a small snapshot at intervals, and each socket is sent the newest
whenever it can take one, so a slow tab skips snapshots and the code that stores data never waits.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress

from aiohttp import WSCloseCode, web

from pug_async.console._refusal import RefusalError
from pug_async.console._replies import as_refusal, dumps

MAX_SOCKETS = 200
_HEARTBEAT = 20.0
_PATIENCE = 10.0


class Live:
    """Sends what ``snapshot`` returns to every open socket, each time that it changes."""

    def __init__(self, snapshot: Callable[[], Awaitable[object]], interval: float) -> None:
        self._snapshot = snapshot
        self._interval = interval
        self._latest = ""
        self._news: dict[web.WebSocketResponse, asyncio.Event] = {}

    async def running(self, _: web.Application) -> AsyncIterator[None]:
        """Take snapshots for as long as the application runs."""
        watcher = asyncio.create_task(self._watch(), name="pug-console-live")
        yield
        watcher.cancel()
        await asyncio.wait([watcher])

    async def serve(self, request: web.Request) -> web.WebSocketResponse:
        """Hold one socket until either side closes it, or the peer stops answering pings."""
        socket = web.WebSocketResponse(
            protocols=["pug"], heartbeat=_HEARTBEAT, compress=False, max_msg_size=1024
        )
        if len(self._news) >= MAX_SOCKETS:
            raise RefusalError(503, f"{MAX_SOCKETS} pages are open already. Close some.")
        if not socket.can_prepare(request):
            raise RefusalError(400, "Open this address as a WebSocket.")
        await socket.prepare(request)
        news = self._news[socket] = asyncio.Event()
        if self._latest:
            news.set()
        sender = asyncio.create_task(self._send(socket, news), name="pug-console-socket")
        try:
            async for _ in socket:
                pass
        finally:
            del self._news[socket]
            sender.cancel()
            await asyncio.wait([sender])
        return socket

    async def close_sockets(self, _: web.Application) -> None:
        """Say goodbye, without letting a peer that has stopped reading hold up the shutdown."""
        with suppress(TimeoutError):
            async with asyncio.timeout(1), asyncio.TaskGroup() as group:
                for socket in self._news:
                    group.create_task(socket.close(code=WSCloseCode.GOING_AWAY))

    async def _watch(self) -> None:
        while True:
            try:
                async with asyncio.timeout(_PATIENCE):
                    snapshot = dumps(await self._snapshot())
            except Exception as error:
                snapshot = dumps({"error": str(as_refusal(error))})
            if snapshot != self._latest:
                self._latest = snapshot
                for news in self._news.values():
                    news.set()
            await asyncio.sleep(self._interval)

    async def _send(self, socket: web.WebSocketResponse, news: asyncio.Event) -> None:
        with suppress(ConnectionError):
            while await news.wait():
                news.clear()
                await socket.send_str(self._latest)
