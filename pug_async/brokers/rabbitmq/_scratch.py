"""A channel for a few calls, which a cancelled caller cannot leave in a bad state.

aiormq answers a cancelled call by closing the channel. If that crosses a refusal from RabbitMQ,
the whole connection is lost. And a close that is cancelled may never be sent, which leaves the
channel with its messages and its locks. So each of these runs in a task of its own.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from pug_async.brokers._errands import Errands
from pug_async.brokers._urls import TIME_LIMIT

TO_CLOSE = 2.0


async def close_quietly(opened: Any) -> None:
    """Close a channel or a connection in any state, without waiting long."""
    with suppress(Exception):
        async with asyncio.timeout(TO_CLOSE):
            await opened.close()


class Scratch:
    """Has the channel's coroutine methods."""

    def __init__(self, channel: Any) -> None:
        self._channel = channel
        self._calls = Errands()

    def __getattr__(self, name: str) -> Callable[..., Awaitable[Any]]:
        async def in_time(*args: Any, **kwargs: Any) -> Any:
            async with asyncio.timeout(TIME_LIMIT):
                return await getattr(self._channel, name)(*args, **kwargs)

        async def call(*args: Any, **kwargs: Any) -> Any:
            await asyncio.wait([task := self._calls.start(in_time(*args, **kwargs))])
            return task.result()

        return call

    async def close(self) -> None:
        """Close it once its calls have been answered."""
        await self._calls.finish(TIME_LIMIT)
        await close_quietly(self._channel)
