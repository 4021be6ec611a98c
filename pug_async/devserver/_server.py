"""``DevServer``: starting and stopping it, looking at what it got, and making it fail."""

import asyncio
import os
import threading
from concurrent.futures import Future
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Self

from aiohttp import web

from pug_async._support.settings import check_count, check_seconds, resolve_api_key
from pug_async._support.threads import call_on, finished
from pug_async.devserver._access import Access
from pug_async.devserver._database import Database
from pug_async.devserver._faults import Fault, Faults
from pug_async.devserver._http import Endpoint
from pug_async.devserver._record import ReceivedRequest, Record
from pug_async.devserver._rules import Rules
from pug_async.devserver._service import Service
from pug_async.encoding import Event, Identify
from pug_async.errors import Code
from pug_async.schema import rpcs


class DevServer:
    """A local server that accepts, refuses and answers as Pug does.

    Start it with ``async with`` or ``with``. It runs on a thread and loop of its own, so it
    answers while the caller's loop is blocked, and every method is safe from any thread. What it
    has acknowledged can be read at once. It runs once; what it recorded outlives it.

    Args:
        port: Where to listen. 0 picks a free port.
        host: The address to bind. Any but loopback needs an ``api_key``.
        api_key: The only key to accept. By default any ``prv_`` or ``pub_`` key will do.
        old: Act as the Pug of August 2026: one bad event fails its batch, and there is no
            BatchIdentify.
        max_message_bytes: A batch larger than this, uncompressed, is answered with ``internal``.
        data: A folder that keeps the data between runs. By default it is removed on exit.
        record: Whether to fill ``events``, ``identifies`` and ``requests``, which grow in memory.

    Attributes:
        api_key: A key that the server accepts.
        app: The aiohttp application, to which routes can be added before the start.
        port: Where it listens.
        database: Its data, while it runs.

    Raises:
        MissingExtraError: The ``dev-server`` extra is not installed.
        ValueError: A setting is wrong.
        OSError: On starting, if the port is taken.
    """

    def __init__(
        self,
        *,
        port: int = 0,
        host: str = "127.0.0.1",
        api_key: str | None = None,
        old: bool = False,
        max_message_bytes: int = 1024 * 1024,
        data: str | os.PathLike[str] | None = None,
        record: bool = True,
    ) -> None:
        check_count("port", port, 0, 65535)
        check_count("max_message_bytes", max_message_bytes)
        only_key = None if api_key is None else resolve_api_key(api_key)
        self.api_key = only_key or "prv_" + "0" * 20
        self.port, self._host = port, host
        self._data = None if data is None else Path(data).expanduser()
        self._rules, self._record, self._faults = Rules(old=old), Record(on=record), Faults()
        self._old, self._max_message_bytes = old, max_message_bytes
        self._endpoint = Endpoint(Access(host, only_key), self._faults, self._record, old=old)
        self.app = web.Application()
        self.app.add_routes(web.post(path, self._endpoint.handle) for path in rpcs())
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread = threading.Thread(target=self._run, name="pug-dev-server", daemon=True)
        self._started: Future[None] = Future()
        self._stopping: Future[None] = Future()
        self._stopped: Future[None] = Future()

    @property
    def url(self) -> str:
        """The address to give a client as its ``endpoint``."""
        if not self.port:
            raise RuntimeError(
                "the server has no address yet: start it with `async with` or `with`"
            )
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self._host, self._host)
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}"

    @property
    def events(self) -> list[Event]:
        """The events accepted so far and not erased, without duplicates, in order of arrival."""
        return self._record.events()

    @property
    def identifies(self) -> list[Identify]:
        """The identifies accepted so far and not erased, in order of arrival."""
        return self._record.identifies()

    @property
    def requests(self) -> list[ReceivedRequest]:
        """Every RPC request so far, the failed ones too."""
        return self._record.requests

    def traits(self, external_id: str) -> dict[str, Any]:
        """Return what a person's ``identifies`` add up to. Empty if there were none."""
        return self._record.traits(external_id)

    async def call(self, request: Any) -> Any:
        """Answer a request message without HTTP, a key or any fault. Raises ``RpcError``.

        A ``ListRequest`` gets one page, with a token if it is full.
        """
        rpc = next((each for each in rpcs().values() if isinstance(request, each.request)), None)
        if rpc is None:
            raise TypeError("request must be the request message of one of Pug's RPCs")
        return await self._endpoint.service.call(rpc, request)

    def fail(
        self,
        error: str | int = "unavailable",
        times: int | None = 1,
        *,
        message: str | None = None,
        retry_after: float | None = None,
        procedure: str | None = None,
    ) -> None:
        """Answer the next requests with an error, and store nothing from them.

        Faults take turns in the order they were asked for; a delay adds to any of the others.

        Args:
            error: A Connect code, for an error from Pug, or an HTTP status, for a proxy's page.
            times: How many requests. ``None`` means all of them until ``recover``.
            message: The error's text, in place of Pug's usual one.
            retry_after: Seconds for a ``Retry-After`` header, rounded up.
            procedure: A method, such as ``"BatchCreate"``, or its path. By default, all.
        """
        if retry_after is not None:
            check_seconds("retry_after", retry_after)
        if isinstance(error, int):
            check_count("an HTTP status", error, 200, 599)
            fault = Fault(status=error, message=message, retry_after=retry_after)
        elif error in list(Code):
            fault = Fault(code=Code(error), message=message, retry_after=retry_after)
        else:
            raise ValueError(f"error must be an HTTP status or one of {', '.join(Code)}")
        self._faults.add(fault, times, procedure)

    def delay(self, seconds: float, times: int | None = 1, *, procedure: str | None = None) -> None:
        """Wait before handling the next requests. They are stored even if the caller has gone."""
        check_seconds("seconds", seconds, zero=False)
        self._faults.add(Fault(delay=seconds), times, procedure)

    def hang(self, times: int | None = 1, *, procedure: str | None = None) -> None:
        """Take the next requests, store nothing and never answer. ``recover`` hangs up on them."""
        self._faults.add(Fault(hang=True), times, procedure)

    def lose_reply(self, times: int | None = 1, *, procedure: str | None = None) -> None:
        """Handle the next requests, then drop the connection in place of the reply."""
        self._faults.add(Fault(lose_reply=True), times, procedure)

    def recover(self) -> None:
        """Cancel every fault, let delayed requests go on, and hang up on those that hang."""
        self._faults.clear()
        if self._loop:
            call_on(self._loop, self._endpoint.release)

    def reset(self) -> None:
        """Recover, and remove all data and records. Blocks until a running server has done so."""
        if not (self._loop and self._loop.is_running()):
            raise RuntimeError("the server is not running: start it with `async with` or `with`")
        self.recover()
        asyncio.run_coroutine_threadsafe(self._endpoint.service.reset(), self._loop).result()

    def __enter__(self) -> Self:
        self._start()
        try:
            self._started.result()
        except BaseException:
            self._stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()
        self._thread.join()
        self._stopped.result()

    async def __aenter__(self) -> Self:
        self._start()
        try:
            await finished(self._started)
            self._started.result()
        except BaseException:
            self._stop()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._stop()
        await finished(self._stopped)
        self.__exit__()

    def _start(self) -> None:
        if self._thread.ident:
            raise RuntimeError("a DevServer runs once: make another, with the same port and data")
        self._thread.start()

    def _stop(self) -> None:
        if not self._stopping.done():
            self._stopping.set_result(None)

    def _run(self) -> None:
        try:
            asyncio.run(self._serve())
        except BaseException as error:
            (self._stopped if self._started.done() else self._started).set_exception(error)
        else:
            self._stopped.set_result(None)

    async def _serve(self) -> None:
        self._loop = asyncio.get_running_loop()
        async with AsyncExitStack() as stack:
            self.database = Database(self._data)
            stack.callback(self.database.close)
            self._endpoint.service = Service(
                self.database,
                self._rules,
                self._record,
                old=self._old,
                max_message_bytes=self._max_message_bytes,
            )
            taken = {resource.canonical for resource in self.app.router.resources()}
            self.app.add_routes(web.get(path, _healthy) for path in {"/healthz", "/readyz"} - taken)
            runner = web.AppRunner(
                self.app, access_log=None, auto_decompress=False, shutdown_timeout=0.25
            )
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            stack.callback(self._endpoint.release)
            await web.TCPSite(runner, self._host, self.port).start()
            self.port = runner.addresses[0][1]
            self._started.set_result(None)
            await finished(self._stopping)


async def _healthy(_request: web.Request) -> web.Response:
    return web.Response(text="ok")
