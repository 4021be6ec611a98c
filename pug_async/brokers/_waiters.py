"""Waiting for a record or a key to change, with one listener for any number of waiters."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Sequence
from contextlib import aclosing, suppress
from contextvars import Context
from typing import TypeVar

from pug_async.brokers._errors import BrokerError

_T = TypeVar("_T")
_LOOK_AGAIN = 5.0
"""A claim that lapses makes no news, so waiters also look by themselves this often."""


class Waiters:
    """Listens to a store's news from the first waiter on, until some finds nobody waiting."""

    def __init__(self, news: Callable[[], AsyncGenerator[Sequence[str], None]]) -> None:
        self._news = news
        self._waiting: dict[str, set[asyncio.Event]] = {}
        self._listener: asyncio.Task[None] | None = None

    async def until(self, name: str, look: Callable[[], Awaitable[_T | None]]) -> _T:
        """Call ``look`` now and after any news of ``name``, until it returns something."""
        changed = asyncio.Event()
        self._waiting.setdefault(name, set()).add(changed)
        try:
            while (found := await look()) is None:
                if self._listener is None or self._listener.done():
                    self._listener = asyncio.create_task(self._listen(), context=Context())
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LOOK_AGAIN):
                        await changed.wait()
                changed.clear()
            return found
        finally:
            self._waiting[name].remove(changed)
            if not self._waiting[name]:
                del self._waiting[name]

    async def close(self) -> None:
        """Stop listening."""
        if self._listener:
            self._listener.cancel()
            await asyncio.wait([self._listener])

    async def _listen(self) -> None:
        with suppress(BrokerError):  # The waiters' own next look tells them.
            while self._waiting:  # One may have come while the last listener was closing.
                async with aclosing(self._news()) as news:
                    async for names in news:
                        if not self._waiting:
                            break
                        self._wake(names or self._waiting)

    def _wake(self, names: Iterable[str]) -> None:
        for name in names:
            for changed in self._waiting.get(name, ()):
                changed.set()
