"""The one channel for what did not arrive: ``on_error``, or else the log."""

import asyncio
import inspect
import threading
import traceback
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future, wait
from contextvars import Context, ContextVar
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from pug_async._support.log import Warnings
from pug_async._support.threads import Worker
from pug_async.encoding import Event, Identify
from pug_async.errors import PugError
from pug_async.pipeline._lanes import EVENTS, Lane

_MOST_WAITING_ITEMS = 50_000
_in_handler = ContextVar("pug_async.in_on_error", default=False)


class Reason(StrEnum):
    """Why something did not arrive. Each compares equal to its name in lower case."""

    INVALID = "invalid"
    """Pug would have refused it, so it was never spooled."""
    BEFORE_SEND = "before_send"
    """``before_send`` raised."""
    REFUSED = "refused"
    """Pug refused it for good. It stays in the spool as a dead letter."""
    OVERFLOW = "overflow"
    """The spool was full, and it was the oldest."""
    DAMAGED = "damaged"
    """Its part of the spool could not be read back."""
    PAUSED = "paused"
    """The key or the address is wrong. Nothing is lost, so no items are listed."""


@dataclass(frozen=True, slots=True)
class Undelivered:
    """What ``on_error`` is given.

    Attributes:
        events: The events concerned.
        identifies: The identifies concerned.
        reason: Why they did not arrive.
        error: The details.
        count: How many calls are concerned. It is more than the lists hold where the server did not
            say which it dropped, or the spool could not be read.
    """

    events: Sequence[Event]
    identifies: Sequence[Identify]
    reason: Reason
    error: PugError
    count: int


OnError = Callable[[Undelivered], object]


class Reporter:
    """Calls the handler for one report at a time, on a thread where it holds nothing up.

    An async handler is awaited on the loop of the senders, through ``run_async``.
    """

    def __init__(
        self, handler: OnError | None, run_async: Callable[[Awaitable[object]], None]
    ) -> None:
        self._handler = handler
        self._run_async = run_async
        self._thread = Worker("pug-on-error", linger=0)
        self._warn = Warnings()
        self._lock = threading.Lock()
        self._waiting = 0
        self._last: Future[None] | None = None

    def report(
        self,
        lane: Lane,
        reason: Reason,
        error: PugError,
        count: int,
        items: Callable[[], list[Any]] = list,
    ) -> None:
        """Queue a report, from any thread. ``items`` is called only if there is a handler."""
        with self._lock:
            if self._handler and self._waiting < _MOST_WAITING_ITEMS:
                self._waiting += count
                job = (self._handler, lane, reason, error, count, items)
                if queued := self._thread.schedule(0, lambda: Context().run(self._call, *job)):
                    self._last = queued
                    return
                self._waiting -= count
        self._log(lane, reason, error)

    @property
    def unfinished(self) -> Future[None] | None:
        """The last report's future. The handler never gets it, since it would wait for itself."""
        return None if _in_handler.get() else self._last

    def log_untold(self) -> None:
        """Say how much the handler has yet to hear of, as the process ends."""
        if self._waiting:
            self._warn("Exiting before on_error was told of %d undelivered.", self._waiting)

    def _call(
        self,
        handler: OnError,
        lane: Lane,
        reason: Reason,
        error: PugError,
        count: int,
        items: Callable[[], list[Any]],
    ) -> None:
        _in_handler.set(True)
        try:
            events, identifies = (items(), []) if lane is EVENTS else ([], items())
            result = handler(Undelivered(events, identifies, reason, error, count))
            if inspect.isawaitable(result):
                self._run_async(result)
        except BaseException as failure:
            # Its message may quote an event, so only its type and place are logged.
            place = traceback.extract_tb(failure.__traceback__)[-1]
            name = type(failure).__name__
            self._warn("on_error raised %s at %s:%s", name, place.filename, place.lineno or 0)
            self._log(lane, reason, error)
        finally:
            with self._lock:
                self._waiting -= count

    def _log(self, lane: Lane, reason: Reason, error: PugError) -> None:
        if reason is not Reason.PAUSED:  # That is logged whether or not there is a handler.
            text = str(error).partition(" (request ")[0]
            self._warn("Some %s were not delivered (%s): %s", lane.name, reason.value, text)


def await_on(loop: asyncio.AbstractEventLoop, awaitable: Awaitable[object]) -> None:
    """Block until a loop in another thread has awaited something, or has stopped."""
    future = asyncio.run_coroutine_threadsafe(as_coroutine(awaitable), loop)
    while not wait([future], timeout=5).done and not future.cancelled():
        if not loop.is_running():
            return
    future.result()


async def as_coroutine(awaitable: Awaitable[object]) -> None:
    """Await anything."""
    await awaitable
