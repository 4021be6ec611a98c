"""Owning tasks that outlive those who started them."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

_T = TypeVar("_T")


class Errands:
    """Holds each task until it ends. A failure is for whoever still waits for it."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def start(self, errand: Coroutine[Any, Any, _T]) -> asyncio.Task[_T]:
        """Run one."""
        task = asyncio.create_task(errand)
        self._running.add(task)
        task.add_done_callback(self._forget)
        return task

    async def wait(self, timeout: float) -> set[asyncio.Task[Any]]:
        """Wait for them, and return those that are late."""
        return (await asyncio.wait(self._running, timeout=timeout))[1] if self._running else set()

    async def finish(self, timeout: float) -> None:
        """Wait for them, and cancel those that are late."""
        for late in await self.wait(timeout):
            late.cancel()

    def _forget(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled():
            task.exception()
