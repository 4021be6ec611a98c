"""One queue's consumer, which settles in batches, renews its lease, and rides out faults."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TypeVar

from pug_async._support.backoff import Backoff
from pug_async._support.log import logger
from pug_async.brokers import BrokerError, Change, Consumer, Delivery

_T = TypeVar("_T")
_BACKOFF = Backoff(0.1, 2.0)
_SETTLED_AT_ONCE = 500
_LAST_CHANCE = 5.0


class Troubles:
    """What is failing now. The log gets a line when the first thing fails and the last recovers."""

    def __init__(self) -> None:
        self.now: dict[str, str] = {}
        self._failures: Counter[str] = Counter()

    async def attempt(self, what: str, call: Callable[[], Awaitable[_T]]) -> _T | BrokerError:
        """Make one attempt, and note how it went."""
        try:
            result = await call()
        except BrokerError as error:
            if not self.now:
                logger.warning("Cannot %s: %s. Trying again.", what, error)
            self.now[what] = f"cannot {what}: {error}"
            self._failures[what] += 1
            return error
        self.forget(what)
        return result

    async def insist(self, what: str, call: Callable[[], Awaitable[_T]]) -> _T:
        """Try until it works."""
        while isinstance(result := await self.attempt(what, call), BrokerError):
            await self.pause(what)
        return result

    async def pause(self, what: str) -> None:
        """Wait before the next attempt."""
        await asyncio.sleep(_BACKOFF.delay(self._failures[what]))

    def forget(self, what: str) -> None:
        """It works, or no longer matters."""
        if what in self.now:
            del self.now[what], self._failures[what]
            if not self.now:
                logger.warning("The broker is working again.")


class Feed:
    """Nothing here raises ``BrokerError``: a failure goes to ``troubles`` and is tried again."""

    def __init__(
        self, consumer: Consumer, queue: str, lease: float, troubles: Troubles, totals: Counter[str]
    ) -> None:
        self.queue = queue
        self.has_taken = False
        self.lost = False
        """Something that it held has gone to another consumer."""
        self._renewed_at = time.monotonic()
        self._consumer = consumer
        self._lease = lease
        self._troubles = troubles
        self._totals = totals
        self._taking, self._settling, self._renewing = (
            f"{verb} {queue}" for verb in ("take from", "settle on", "keep hold of")
        )
        self._outcomes: list[tuple[Delivery, Change]] = []
        self._to_settle, self._progress = asyncio.Event(), asyncio.Event()

    @property
    def lease_left(self) -> float:
        """Seconds for which what it holds is sure to stay its own, if it cannot renew."""
        return self._renewed_at + self._lease - time.monotonic()

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Feed"]:
        """At the end, settle what can still be settled, and give the rest back."""
        try:
            async with asyncio.TaskGroup() as group:
                chores = [group.create_task(self._settle()), group.create_task(self._renew())]
                yield self
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LAST_CHANCE):
                        await self.settled()
                for chore in chores:
                    chore.cancel()
        finally:
            for what in (self._taking, self._settling, self._renewing):
                self._troubles.now.pop(what, None)
            with suppress(BrokerError, TimeoutError):  # Then its lease gives them back.
                async with asyncio.timeout(_LAST_CHANCE):
                    await self._consumer.close()

    async def take(self, limit: int) -> list[Delivery]:
        """Return what is ready now."""
        taken = await self._troubles.attempt(self._taking, partial(self._consumer.take, limit))
        if isinstance(taken, BrokerError):
            return []
        self.has_taken = True
        return taken

    async def wait(self) -> None:
        """Wait a short while, or until there may be something to take."""
        if self._taking not in self._troubles.now:
            with suppress(BrokerError):
                return await self._consumer.wait()
        return await self._troubles.pause(self._taking)

    def settle(self, delivery: Delivery, change: Change) -> None:
        """Send an outcome with the next batch, which goes as soon as the last has returned."""
        self._outcomes.append((delivery, change))
        self._to_settle.set()

    async def settled(self, but: int = 0) -> None:
        """Wait until no more than this many outcomes are still to be sent."""
        while len(self._outcomes) > but:
            self._progress.clear()
            await self._progress.wait()

    async def _settle(self) -> None:
        while await self._to_settle.wait():
            self._to_settle.clear()
            while batch := self._outcomes[:_SETTLED_AT_ONCE]:
                await self._troubles.insist(self._settling, partial(self._consumer.settle, batch))
                del self._outcomes[: len(batch)]
                self._totals.update(change.counter for _, change in batch)
                self._progress.set()

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(self._lease / 4)
            await self._troubles.insist(self._renewing, self._renew_once)

    async def _renew_once(self) -> None:
        begun_at = time.monotonic()
        if not await self._consumer.renew():
            self.lost = True
        self._renewed_at = begun_at


@asynccontextmanager
async def all_running(feeds: Iterable[Feed]) -> AsyncIterator[None]:
    """Run feeds, and end them together, so that a silent broker is waited for only once."""
    ending = asyncio.Event()

    async def run(feed: Feed) -> None:
        async with feed.running():
            await ending.wait()

    async with asyncio.TaskGroup() as group:
        for feed in feeds:
            group.create_task(run(feed))
        yield
        ending.set()
