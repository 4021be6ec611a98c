"""Running deferred jobs: the bound on them, their threads, their hooks and their end."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import Future
from contextvars import copy_context
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from pug_async._support import settings
from pug_async._support.forks import abandon, reset_after_fork
from pug_async._support.log import logger
from pug_async._support.threads import Worker, call_on, finished
from pug_async.errors import PugError
from pug_async.scope._context import current_frame

_TIME_TO_UNWIND = 1.0
"""Seconds that cancelled jobs get for their ``finally`` blocks."""

runners: "WeakSet[JobRunner]" = WeakSet()


class JobDroppedError(PugError):
    """A job given to ``later`` did not finish: too many were waiting, or it was cancelled."""


class Job:
    """A call, and the context that asked for it."""

    __slots__ = ("call", "context", "frame", "inline")

    def __init__(self, call: "partial[Any]", *, inline: bool) -> None:
        self.call = call
        self.inline = inline
        self.frame = current_frame.get()
        self.context = copy_context()

    def __str__(self) -> str:
        """Name the function, and never its arguments, which are the user's data."""
        function = self.call.func
        return f"later({getattr(function, '__qualname__', type(function).__qualname__)})"


class JobRunner:
    """Owns jobs from ``admit`` to their end, on any number of loops."""

    def __init__(
        self,
        *,
        on_error: Callable[[BaseException], object] | None = None,
        after_each: Callable[[], object] | None = None,
        max_threads: int = 5,
        max_jobs: int = 10_000,
        inline: bool = False,
    ) -> None:
        settings.check_count("max_threads", max_threads)
        settings.check_count("max_jobs", max_jobs)
        self.inline = inline
        self._on_error = on_error
        self._after_each = after_each
        self._max_threads = max_threads
        self._max_jobs = max_jobs
        self._reset()
        reset_after_fork(self, JobRunner._disown)
        runners.add(self)

    def _reset(self) -> None:
        self.lock = threading.RLock()
        self._jobs: set[Job] = set()
        self._tasks: set[asyncio.Future[Any]] = set()
        self._reports: set[asyncio.Future[Any]] = set()
        self._idle: Future[None] | None = None
        self._pools: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Queue[Worker]] = (
            WeakKeyDictionary()
        )

    def _disown(self) -> None:
        if self._tasks or self._reports:
            abandon((self._tasks, self._reports))
        self._reset()

    def admit(self, job: Job, loop: asyncio.AbstractEventLoop) -> bool:
        """Count a job in, from any thread, or report that there is no room for it."""
        with self.lock:
            if len(self._jobs) < self._max_jobs:
                self._jobs.add(job)
                return True
        error = JobDroppedError(
            f"{job} was dropped: {self._max_jobs} jobs are already running or waiting. "
            "Raise max_jobs or max_threads, or move the work to pug_async.tasks."
        )
        loop.call_soon_threadsafe(self._report, job, error, context=job.context)
        return False

    def start(self, job: Job) -> None:
        """Run an admitted job in a task of its own."""
        self.spawn(self.run(job), [job])

    def spawn(self, work: Coroutine[Any, Any, None], jobs: Sequence[Job]) -> None:
        """Own a task that takes care of these jobs. If it is cancelled, they are reported."""

        def ended(task: asyncio.Future[None]) -> None:
            self._tasks.discard(task)
            if task.cancelled():
                for job in tuple(jobs):
                    self._cancelled(job)

        context = jobs[0].context.copy()
        task = asyncio.create_task(work, name="pug-later", context=context)
        self._tasks.add(task)
        task.add_done_callback(ended, context=context)

    async def run(self, job: Job) -> None:
        """Run an admitted job in this task. Only cancellation comes out of it."""
        token = current_frame.set(job.frame)
        try:
            await self._call(job)
        except asyncio.CancelledError:
            self._cancelled(job)
            if (task := asyncio.current_task()) and task.cancelling():
                raise
        except (Exception, SystemExit) as error:
            self._report(job, error)
        finally:
            self._settle(job)
            current_frame.reset(token)

    def idle(self) -> Future[None]:
        """Return a future that is done once no job is left, nor any report of one."""
        with self.lock:
            idle = self._idle = self._idle or Future()
            self._settle(None)
        return idle

    async def drain(self, timeout: float) -> None:
        """Wait for every job, and cancel and report those that outlast ``timeout``."""
        if not await finished(self.idle(), timeout):
            for task in tuple(self._tasks):
                task.get_loop().call_soon_threadsafe(task.cancel)
            await finished(self.idle(), _TIME_TO_UNWIND)
            for job in tuple(self._jobs):
                self._cancelled(job)

    async def _call(self, job: Job) -> None:
        # What after_each tidies up, such as a database connection, often belongs to a thread.
        tidy = self._after_each
        try:
            if inspect.iscoroutinefunction(job.call):
                result = job.call()
            elif tidy is None or inspect.iscoroutinefunction(tidy):
                result = await self._in_thread(job.call)
            else:
                call, tidy = partial(_then, job.call, tidy), None
                result = await self._in_thread(call)
            if inspect.isawaitable(result):
                tidy = self._after_each
                await result
        finally:
            if tidy and inspect.isawaitable(tidying := tidy()):
                await tidying

    async def _in_thread(self, call: Callable[[], Any]) -> Any:
        """An executor will not do: a stuck job in one would keep the process from exiting."""
        loop = asyncio.get_running_loop()
        if (free := self._pools.get(loop)) is None:
            free = self._pools[loop] = asyncio.LifoQueue()
            for _ in range(self._max_threads):
                free.put_nowait(Worker("pug-later"))
        worker = await free.get()
        future = worker.submit(copy_context().run, call)
        future.add_done_callback(lambda _: call_on(loop, partial(free.put_nowait, worker)))
        await finished(future)
        return future.result()

    def _cancelled(self, job: Job) -> None:
        if job in self._jobs:
            error = JobDroppedError(
                f"{job} was cancelled before it finished. Raise shutdown_timeout, await "
                "later.wait() before a script ends, or move the work to pug_async.tasks."
            )
            job.context.copy().run(self._report, job, error)
            self._settle(job)

    def _report(self, job: Job, error: BaseException) -> None:
        if self._on_error is None or len(self._reports) >= self._max_jobs:
            logger.error("%s did not succeed.", str(job), exc_info=error)
            return
        try:
            if inspect.isawaitable(telling := self._on_error(error)):
                self._finish_report(job, telling)
        except Exception:
            logger.exception("on_error failed on hearing of %s.", str(job))

    def _finish_report(self, job: Job, telling: Awaitable[object]) -> None:
        def told(report: asyncio.Future[object]) -> None:
            if report.cancelled() or report.exception():
                error = None if report.cancelled() else report.exception()
                logger.error("on_error failed on hearing of %s.", str(job), exc_info=error)
            self._reports.discard(report)
            self._settle(None)

        report = asyncio.ensure_future(telling)
        self._reports.add(report)
        report.add_done_callback(told)

    def _settle(self, job: Job | None) -> None:
        with self.lock:
            self._jobs.discard(job)
            if self._idle and not self._jobs and not self._reports:
                idle, self._idle = self._idle, None
                idle.set_result(None)


def _then(call: Callable[[], Any], tidy: Callable[[], object]) -> Any:
    result = None
    try:
        result = call()
    finally:
        if not inspect.isawaitable(result):  # Else the job has yet to run, on the loop.
            tidy()
    return result
