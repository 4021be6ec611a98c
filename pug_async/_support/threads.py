"""Threads that work where ``concurrent.futures`` does not: after a fork and during exit.

They are daemons, start on demand and end when they have nothing to do, so they hold no process up.
"""

import asyncio
import heapq
import itertools
import sys
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from contextvars import Context
from functools import partial
from typing import Any, TypeVar, TypeVarTuple

from pug_async._support.forks import abandon, reset_after_fork
from pug_async._support.log import logger

_T = TypeVar("_T")
_Args = TypeVarTuple("_Args")


def running_loop() -> asyncio.AbstractEventLoop | None:
    """Return the loop that runs in this thread, if any."""
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def check_threads_run() -> None:
    """Raise ``RuntimeError`` if the interpreter is being torn down, as a ``__del__`` may find it.

    Other threads have then been stopped for good, with whatever locks they held, and before
    Python 3.12 starting another never returns.
    """
    if sys.is_finalizing():
        raise RuntimeError("Python is shutting down: make this call earlier, as from atexit")


def call_on(loop: asyncio.AbstractEventLoop, callback: Callable[[], object]) -> None:
    """Schedule a callback from any thread, in no request's context. A closed loop ignores it."""
    with suppress(RuntimeError):
        loop.call_soon_threadsafe(callback, context=Context())


async def finished(future: Future[Any], timeout: float | None = None) -> bool:
    """Wait for another thread's future and say whether it is done. Never cancels it."""
    if not future.done():
        loop, done = asyncio.get_running_loop(), asyncio.Event()
        future.add_done_callback(lambda _: call_on(loop, done.set))
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await done.wait()
    return future.done()


class Worker:
    """One thread that runs plain functions in order. It ends after ``linger`` idle seconds."""

    def __init__(self, name: str, *, linger: float = 30.0) -> None:
        self._name = name
        self._linger = linger
        self._reset()
        reset_after_fork(self, Worker._reset)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._jobs: list[tuple[float, int, Future[Any], Callable[[], Any]]] = []
        self._order = itertools.count()
        self._alive = self._retired = False
        self._thread_id: int | None = None

    @property
    def is_current(self) -> bool:
        """Whether the caller is one of this worker's own jobs, and so must not wait for another."""
        return self._thread_id == threading.get_ident()

    def submit(self, function: Callable[[*_Args], _T], *args: *_Args) -> Future[_T]:
        """Queue a call. Where no thread can be started, as during exit, it runs here and now."""
        future: Future[_T] = Future()
        job = partial(function, *args)
        if not self._add(0.0, future, job):
            _run(future, job)
        return future

    async def run(self, function: Callable[[*_Args], _T], *args: *_Args) -> _T:
        """Queue a call and wait for it. It runs even if the waiting task is cancelled."""
        future = self.submit(function, *args)
        await finished(future)
        return future.result()

    def schedule(self, delay: float, function: Callable[[], None]) -> Future[None] | None:
        """Queue a call that nobody waits for. Returns ``None`` if no thread can be started."""
        future: Future[None] = Future()
        future.add_done_callback(log_failure)
        return future if self._add(delay, future, function) else None

    def retire(self) -> None:
        """Let the thread end as soon as it is idle. More work starts another."""
        with self._changed:
            self._retired = True
            self._jobs = sorted(job for job in self._jobs if not job[2].cancelled())
            self._changed.notify()

    def _add(self, delay: float, future: Future[Any], job: Callable[[], Any]) -> bool:
        if sys.is_finalizing():
            return False
        with self._changed:
            if not self._alive:
                try:
                    threading.Thread(target=self._serve, name=self._name, daemon=True).start()
                except RuntimeError:
                    return False
            self._alive, self._retired = True, False
            heapq.heappush(self._jobs, (time.monotonic() + delay, next(self._order), future, job))
            self._changed.notify()
        return True

    def _serve(self) -> None:
        self._thread_id = threading.get_ident()
        while self._run_next():
            pass

    def _run_next(self) -> bool:
        with self._changed:
            while not self._jobs or self._jobs[0][0] > time.monotonic():
                if self._jobs:
                    self._changed.wait(self._jobs[0][0] - time.monotonic())
                elif self._retired or not (self._changed.wait(self._linger) or self._jobs):
                    self._alive, self._thread_id = False, None
                    return False
            _, _, future, job = heapq.heappop(self._jobs)
        _run(future, job)
        return True


def _run(future: Future[_T], job: Callable[[], _T]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)


def log_failure(future: Future[Any]) -> None:
    """A done-callback for background work that nobody waits for."""
    if not future.cancelled() and (error := future.exception()):
        logger.error("Background work failed. Please report this as a bug.", exc_info=error)


class LoopThread:
    """An event loop on a thread of its own, for callers that have none."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._lock = threading.RLock()
        self._jobs: set[Future[Any]] = set()
        self._retired = True
        self._thread: threading.Thread | None = None
        self.loop: asyncio.AbstractEventLoop | None = None
        reset_after_fork(self, LoopThread._disown)

    def _disown(self) -> None:
        if self.loop:
            abandon((self.loop, self._jobs))
        self._lock, self._jobs, self.loop = threading.RLock(), set(), None

    def start(self) -> asyncio.AbstractEventLoop:
        """Return the loop, which then runs until ``retire``."""
        check_threads_run()
        with self._lock:
            self._retired = False
            return self._ensure_loop()

    def submit(self, coroutine: Coroutine[Any, Any, _T]) -> Future[_T]:
        """Run a coroutine in the caller's context. The loop stays until it has ended.

        Where no thread can be started, as during exit, it runs here and now.
        """
        future: Future[_T] | None = None
        with self._lock, suppress(RuntimeError):
            future = asyncio.run_coroutine_threadsafe(coroutine, self._ensure_loop())
            self._jobs.add(future)
        if future is None:
            _run(future := Future(), partial(asyncio.run, coroutine))
        future.add_done_callback(self._release)
        return future

    def call(self, coroutine: Coroutine[Any, Any, _T]) -> _T:
        """Run a coroutine and block until it ends. An interrupt cancels it."""
        if self.loop and threading.current_thread() is self._thread:
            coroutine.close()
            raise RuntimeError(
                "a blocking call on the client's own loop would never return:"
                " make the calling hook a plain function"
            )
        future = self.submit(coroutine)
        try:
            return future.result()
        finally:
            future.cancel()

    def retire(self) -> None:
        """Let the thread end as soon as it is idle. More work starts another."""
        with self._lock:
            self._retired = True
            if self.loop and not self._jobs:
                call_on(self.loop, self.loop.stop)
                self.loop = None

    def _release(self, future: Future[Any]) -> None:
        with self._lock:
            self._jobs.discard(future)
            if self._retired:
                self.retire()

    def _ensure_loop(self) -> asyncio.AbstractEventLoop:
        if self.loop is None:
            loop = asyncio.new_event_loop()
            self._thread = threading.Thread(target=_spin, args=[loop], name=self._name, daemon=True)
            try:
                self._thread.start()
            except RuntimeError:
                loop.close()
                raise
            self.loop = loop
        return self.loop


def _spin(loop: asyncio.AbstractEventLoop) -> None:
    with asyncio.Runner(loop_factory=lambda: loop):
        loop.run_forever()
