"""Running users' plain functions. A thread cannot be stopped, so those that overrun are counted."""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from typing import Any

from pug_async._support.threads import Worker, call_on, finished


async def call_anything(function: Callable[..., Any], *args: object) -> Any:
    """Await an async function, or run a plain one on a thread of its own."""
    if inspect.iscoroutinefunction(function):
        return await function(*args)
    value = await Worker("pug-call", linger=0).run(copy_context().run, function, *args)
    return await value if inspect.isawaitable(value) else value


class Threads:
    """As many as are needed at once. They are daemons, so one that hangs cannot hold up an exit."""

    def __init__(self, on_free: Callable[[], None]) -> None:
        self._on_free = on_free
        self._idle: list[Worker] = []
        self.overdue: dict[Future[Any], str] = {}
        """The tasks that were given up while their threads run on."""

    async def run(self, task_id: str, function: Callable[..., Any], *args: object) -> Any:
        """Call a function in the caller's context, and return its result."""
        thread = self._idle.pop() if self._idle else Worker("pug-task")
        future = thread.submit(copy_context().run, function, *args)
        try:
            await finished(future)
        except asyncio.CancelledError:
            loop = asyncio.get_running_loop()
            self.overdue[future] = task_id
            future.add_done_callback(lambda _: call_on(loop, lambda: self._ended(future)))
            thread.retire()
            raise
        self._idle.append(thread)
        value = future.result()
        return await value if inspect.isawaitable(value) else value

    def close(self) -> None:
        """Let the idle ones end."""
        while self._idle:
            self._idle.pop().retire()

    def _ended(self, future: Future[Any]) -> None:
        del self.overdue[future]
        self._on_free()
