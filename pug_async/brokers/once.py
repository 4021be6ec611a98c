"""Doing something once across processes, and to its end."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from pug_async._support.backoff import Backoff
from pug_async._support.log import logger
from pug_async.brokers._errors import BrokerError
from pug_async.brokers._interface import Store
from pug_async.brokers._messages import new_id

__all__ = ["once", "see_through"]

_T = TypeVar("_T")
_BACKOFF = Backoff(0.1, 2.0)


async def once(
    store: Store, key: str, act: Callable[[], Awaitable[bytes]], ttl: float, lease: float = 15.0
) -> bytes:
    """Return the key's value. If it has none, one caller acts and the others wait for that.

    If ``act`` raises, or its process is silent for ``lease`` seconds, the next caller acts. Once
    begun, it outlives a cancelled caller.
    """
    owner = new_id()

    async def claim() -> bytes | bool | None:
        found = await store.claim(key, owner, lease)
        return None if found is False else found

    async def keep() -> None:
        while True:
            await asyncio.sleep(lease / 3)
            with suppress(BrokerError):
                await claim()

    async def act_and_record() -> bytes:
        keeper, value = asyncio.create_task(keep()), None
        try:
            value = await act()
            return value
        finally:
            keeper.cancel()
            await _release(store, key, owner, value, ttl)

    if isinstance(found := await store.waiters.until(key, claim), bytes):
        return found
    return await see_through(store, act_and_record())


async def see_through(store: Store, steps: Coroutine[Any, Any, _T]) -> _T:
    """Run steps that must not stop halfway, so that they outlive a cancelled caller.

    The store owns them, and waits a little for them on closing.
    """
    acting = store.acting.start(steps)
    try:
        await asyncio.wait([acting])
    except asyncio.CancelledError:
        acting.add_done_callback(_log_failure)
        raise
    return acting.result()


def _log_failure(acting: asyncio.Task[Any]) -> None:
    """Or asyncio would, with a message that may quote a payload."""
    if not acting.cancelled() and (error := acting.exception()):
        logger.warning(
            "An operation failed with %s after its caller had gone, and does not count as done.",
            type(error).__name__,
        )


async def _release(store: Store, key: str, owner: str, value: bytes | None, ttl: float) -> None:
    """An effect without its record would be repeated, so a value outlasts an outage."""
    failures = 0
    while True:
        try:
            return await store.release(key, owner, value, ttl)
        except BrokerError:
            if value is None:
                return None
        failures += 1
        await asyncio.sleep(_BACKOFF.delay(failures))
