"""Which loop the senders run on."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress

from pug_async._support.forks import abandon
from pug_async._support.threads import LoopThread, call_on, finished, running_loop
from pug_async.pipeline._reports import as_coroutine, await_on
from pug_async.pipeline._sender import Senders

_UNRESPONSIVE_AFTER = 0.9


class Home:
    """Keeps the senders on the first caller's loop, and on the next caller's once that one ends.

    A thread of our own serves callers that have no loop. It also takes over for good from a loop
    that was stopped or blocked with our tasks still on it, since each such loop costs a socket,
    and from one that ended during a request, since loops that short would repeat it without end.
    """

    def __init__(
        self,
        start: Callable[[asyncio.AbstractEventLoop], Senders],
        own_thread: LoopThread,
        *,
        pinned: asyncio.AbstractEventLoop | None,
        borrow_loops: bool,
    ) -> None:
        self._start = start
        self._own_thread = own_thread
        self._pinned = pinned
        self._borrow_loops = borrow_loops
        self._lock = threading.RLock()
        self._senders: Senders | None = None
        self._last_loop: asyncio.AbstractEventLoop | None = None
        self._asked_at: float | None = None

    def ensure(self) -> None:
        """See that senders are running somewhere, if they can."""
        with self._lock:
            senders = self._senders
            if senders and not senders.ended.done():
                if (
                    senders.loop in {self._pinned, self._own_thread.loop}
                    or senders.loop.is_running()
                ):
                    return
                self._give_up(senders)
            elif senders and senders.requests:
                self._borrow_loops = False
            self._senders = None
            if loop := self._choose_loop():
                self._senders, self._last_loop, self._asked_at = self._start(loop), loop, None

    @property
    def can_send(self) -> bool:
        """False while the loop of the user's session, the only one that will do, is not running."""
        return not self._pinned or self._pinned.is_running()

    def check_pulse(self) -> None:
        """Call now and then while waiting: the home loop may be blocked on this very thread."""
        with self._lock:
            senders, now = self._senders, time.monotonic()
            if senders and senders.loop not in {
                self._pinned,
                self._own_thread.loop,
                running_loop(),
            }:
                if self._asked_at is None:
                    self._asked_at = now
                    call_on(senders.loop, lambda: setattr(self, "_asked_at", None))
                elif now - self._asked_at > _UNRESPONSIVE_AFTER:
                    self._give_up(senders)
            self.ensure()

    def leave(self, loop: asyncio.AbstractEventLoop | None) -> None:
        """Give up this loop, if the senders are on it and can be elsewhere."""
        with self._lock:
            if self._senders and self._senders.loop is loop is not self._pinned:
                self._give_up(self._senders)

    def notify(self) -> None:
        """Tell the senders that a queue has changed."""
        if senders := self._senders:
            senders.notify()

    def stop(self) -> Future[None] | None:
        """End the senders. Returns a future for that, if their loop is there to do it."""
        with self._lock:
            senders, self._senders = self._senders, None
        if senders is None or senders.ended.done():
            return None
        senders.stop()
        if senders.loop is self._own_thread.loop:
            self._own_thread.submit(finished(senders.ended))
            self._own_thread.retire()
        elif not senders.loop.is_running():
            abandon(senders)
            return None
        return senders.ended

    def run_async(self, awaitable: Awaitable[object]) -> None:
        """Await a user's hook on the home loop, and block this thread until that is done."""
        loop = self._last_loop
        if loop and loop is not self._own_thread.loop and loop.is_running():
            await_on(loop, awaitable)
        else:
            self._own_thread.call(as_coroutine(awaitable))

    def _give_up(self, senders: Senders) -> None:
        senders.stop()
        abandon(senders)
        self._senders, self._borrow_loops = None, False

    def _choose_loop(self) -> asyncio.AbstractEventLoop | None:
        if self._pinned:
            return self._pinned if self.can_send else None
        caller = running_loop()
        if not (caller and self._borrow_loops):
            with suppress(RuntimeError):  # No thread can be started during interpreter exit.
                return self._own_thread.start()
        return caller
