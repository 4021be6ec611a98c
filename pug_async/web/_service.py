"""What both adapters do: start and stop with the app, and open and record each request."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, TypedDict, Unpack

from pug_async._support import settings
from pug_async._support.log import Warnings
from pug_async.client import Client
from pug_async.encoding import Id
from pug_async.scope import (
    NO_FRAME,
    JobRunner,
    context,
    current_frame,
    current_scope,
    serving,
    set_user,
)

REQUEST_KIND = "http.request"
ANONYMOUS = "anon-http"
"""Every request without a user shares this id, so that together they count as one person."""
HUNG_UP = 499
"""The status of a request that was cancelled before it had a response, as nginx logs it."""


class Options(TypedDict, total=False):
    """The keywords of ``PugMiddleware`` and ``setup``. Each function may be plain or async."""

    user: Callable[[Any], Id | Awaitable[Id | None] | None] | None
    """From the request to its user's id, or ``None``. A plain one runs on the loop."""
    track_requests: bool
    """Record an ``http.request`` event for each request. Off by default."""
    on_error: Callable[[BaseException], object] | None
    """Gets what a job raised, or a ``JobDroppedError``, in place of the log."""
    after_each: Callable[[], object] | None
    """Called after each job, failed or not. If both are plain, in the job's thread."""
    max_threads: int
    """Plain jobs that run at once. 5 by default."""
    max_jobs: int
    """Jobs that may be running or waiting. 10,000 by default."""
    inline: bool
    """Make every ``later(...)`` in a request a ``later.inline(...)``."""
    shutdown_timeout: float
    """Seconds that jobs get at shutdown before they are cancelled. 10 by default."""


class Service:
    """An app's client and jobs."""

    def __init__(self, client: Client, **options: Unpack[Options]) -> None:
        if not isinstance(client, Client):
            raise ValueError("client must be a pug_async.Client")
        if unknown := options.keys() - Options.__optional_keys__:
            known = ", ".join(Options.__annotations__)
            raise TypeError(f"{min(unknown)} is not an option. Use one of: {known}")
        given: dict[str, Any] = dict(options)
        for name in ("user", "on_error", "after_each"):
            if given.get(name) is not None and not callable(given[name]):
                raise ValueError(f"{name} must be a function")
        self.user = given.pop("user", None)
        self.track_requests: bool = given.pop("track_requests", False)
        self._timeout: float = given.pop("shutdown_timeout", 10.0)
        settings.check_seconds("shutdown_timeout", self._timeout)
        self.runner = JobRunner(**given)
        self.started = False
        self.shared = NO_FRAME
        """The context that the server was started in, which every request inherits."""
        self._client = client
        self._time_left = self._timeout
        self.warn = Warnings()

    async def start(self) -> None:
        """Start the client, which also takes over what an earlier process left in the spool."""
        self.started, self.shared, self._time_left = True, current_frame.get(), self._timeout
        serving[asyncio.get_running_loop()] = self.runner
        await self._client.__aenter__()

    async def finish_jobs(self) -> None:
        """Wait for the jobs. All the waits of one shutdown share one ``shutdown_timeout``."""
        clock = asyncio.get_running_loop().time
        began = clock()
        await self.runner.drain(self._time_left)
        self._time_left = max(0.0, self._time_left - (clock() - began))

    async def stop(self) -> None:
        """Finish the jobs, and only then close the client."""
        self.started = False
        try:
            await self.finish_jobs()
        finally:
            serving.pop(asyncio.get_running_loop(), None)
            await self._client.close()

    async def find_user(self, request: object) -> None:
        """Ask the app whose request this is. If that fails, the request is anonymous."""
        try:
            if inspect.isawaitable(who := self.user(request)):
                who = await who
        except Exception as error:
            # The error's own text could quote a token or a cookie.
            self.warn(
                "The user function raised %s, so a request was left anonymous. "
                "Make it return None for a request without a user.",
                type(error).__name__,
            )
        else:
            if who is not None and who != "":
                set_user(who)

    def record(self, route: str | None, method: str, status: int, seconds: float) -> None:
        """Track the current request."""
        properties = {
            "route": route,
            "method": method,
            "status": status,
            "duration_ms": seconds * 1000,
        }
        if (scope := current_scope()) and scope.distinct_id is not None:
            self._client.track_nowait(None, REQUEST_KIND, properties)
        else:
            with context(ANONYMOUS):
                self._client.track_nowait(None, REQUEST_KIND, properties)
