"""A relay's work on one queue: take, forward, and settle in order."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from pug_async._support.log import logger
from pug_async.brokers import Change, Delivery, Message, TaskState, new_id
from pug_async.pipeline import (
    FlushResult,
    Lane,
    Pipeline,
    Reason,
    Settings,
    Sink,
    Undelivered,
)
from pug_async.tasks._batches import LARGEST_BATCH, done_with, open_batch
from pug_async.tasks._envelope import Envelope
from pug_async.tasks._feed import Feed, Troubles
from pug_async.tasks._link import Link
from pug_async.tasks._refusals import Refusals

_MOST_BYTES = 24 * LARGEST_BATCH
"""Below the pipeline's bound on memory, past which it would drop the oldest."""
_BETWEEN_LOOKS = 0.25
_PUG_FORGETS_AFTER = 150.0
"""Seconds past the two minutes for which Pug knows a batch again, and keeping it whole helps."""


class _Held(NamedTuple):
    delivery: Delivery
    sending: asyncio.Task[FlushResult]
    sealed: bool


class Shift:
    """One consumer and one pipeline, which begin and end together."""

    def __init__(
        self,
        lane: Lane,
        feed: Feed,
        link: Link,
        troubles: Troubles,
        worker_id: str,
        pipeline_settings: Settings,
        make_sink: Callable[[], Sink],
        rested: frozenset[bytes],
    ) -> None:
        self._rested = rested
        self._moved_at = time.monotonic()
        self._lane = lane
        self._feed = feed
        self._link = link
        self._troubles = troubles
        self._worker_id = worker_id
        self._refusals = Refusals(lane)
        self._taken, self._settled = asyncio.Event(), asyncio.Event()
        self.pipeline = Pipeline(pipeline_settings, make_sink, on_error=self._on_error)
        self.held: deque[_Held] = deque()
        self.paused: str | None = None

    async def work(self, room: int, stopping: asyncio.Event, grace: float) -> None:
        """Take and deliver until the relay stops, the feed has lost a batch, or it is stuck."""
        async with asyncio.TaskGroup() as group:
            settling = group.create_task(self._settle_in_order())
            taking = group.create_task(self._take(room, stopping, group))
            while not (await asyncio.wait([taking], timeout=_BETWEEN_LOOKS))[0]:
                # Cut off from the broker, it would put old traits over another relay's new ones.
                if self._lane.merges and self.held and self._feed.lease_left <= 0:
                    self._feed.lost = True
                    taking.cancel()
            await self._until_fewer(
                1, grace if stopping.is_set() and not (self._feed.lost or self.paused) else 0
            )
            for task in (settling, *(each.sending for each in self.held)):
                task.cancel()

    def rested(self) -> frozenset[bytes]:
        """Return the batches that the next shift may cut a probe from, if this one is stuck.

        Redelivered batches stay whole, so behind a hidden size limit they would wait for ever.
        """
        if self.paused or time.monotonic() - self._moved_at < _PUG_FORGETS_AFTER:
            return frozenset()
        later = list(self.held)[1:]
        stuck = all(each.sealed for each in later)
        return frozenset(each.delivery.message.body for each in later if stuck)

    async def _take(self, room: int, stopping: asyncio.Event, group: asyncio.TaskGroup) -> None:
        while not (stopping.is_set() or self._feed.lost or self.rested()):
            size = sum(len(each.delivery.message.body) for each in self.held)
            limit = min(room - len(self.held), (_MOST_BYTES - size) // LARGEST_BATCH)
            if limit <= 0:
                await self._until_fewer(len(self.held), _BETWEEN_LOOKS)
            elif not (deliveries := await self._feed.take(limit)):
                await self._feed.wait()
            else:
                for delivery in deliveries:
                    await self._forward(delivery, group)

    async def _until_fewer(self, count: int, timeout: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while len(self.held) >= count:
                    self._settled.clear()
                    await self._settled.wait()

    async def _forward(self, delivery: Delivery, group: asyncio.TaskGroup) -> None:
        items = open_batch(self._lane, delivery.message, self._worker_id)
        if isinstance(items, Change):
            self._feed.settle(delivery, items)
            return
        queued = self.pipeline.stats.queued
        body, self._moved_at = delivery.message.body, time.monotonic()
        tried = delivery.redelivered or bool(delivery.message.meta)
        sealed = tried and not self._lane.merges and body not in self._rested
        sending = group.create_task(self.pipeline.forward(self._lane, body, sealed=sealed))
        self.held.append(_Held(delivery, sending, sealed))
        self._taken.set()
        while self._lane.merges and self.pipeline.stats.queued == queued and not sending.done():  # noqa: ASYNC110
            await asyncio.sleep(0.001)

    async def _settle_in_order(self) -> None:
        """Out of order, a crash could have older traits resent after newer ones."""
        while True:
            while not self.held:
                self._taken.clear()
                await self._taken.wait()
            delivery, sending, _ = self.held[0]
            result = await sending
            self.paused, self._moved_at = None, time.monotonic()
            if result.pending or result.overflowed:
                self._feed.lost = True
                return
            if result.failed:
                await self._bury(delivery.message, result.failed)
            self._feed.settle(delivery, done_with(delivery.message))
            self.held.popleft()
            self._settled.set()

    async def _bury(self, batch: Message, count: int) -> None:
        expected = self.pipeline.stats.failed
        while self._refusals.count < expected:  # noqa: ASYNC110 - they are told on a thread.
            await asyncio.sleep(0.001)
        envelope, letters = Envelope.of(batch), []
        for error, body in self._refusals.claim(batch.body, count):
            message = Message(new_id(), batch.queue, body)
            dead = envelope.failed(error, self._worker_id).around(message, batch.queue)
            letters.append(Change(dead, TaskState.DEAD))
        logger.error("Pug refused %d %s. They are kept as dead letters.", count, self._lane.name)
        write = partial(self._link.broker.store.write, letters)
        await self._troubles.insist("keep dead letters", write)

    def _on_error(self, report: Undelivered) -> None:
        if report.reason is Reason.PAUSED:
            self.paused = f"Pug turns it away ({report.error}): check the key and the endpoint"
        elif report.reason is Reason.REFUSED:
            self._refusals.add(report)
