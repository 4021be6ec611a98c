"""Taking from a RabbitMQ queue. The channel is the lease: when it closes, what it held returns."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import Any

from pamqp.commands import Basic

from pug_async.brokers._interface import LONGEST_WAIT, Consumer, Store
from pug_async.brokers._messages import PLAIN, Change, Delivery, Message, Route, TaskState
from pug_async.brokers.rabbitmq._server import Channel, Server
from pug_async.brokers.rabbitmq._topology import IN_ORDER, Topology
from pug_async.brokers.rabbitmq._wire import received

_ENDED = (TaskState.SUCCEEDED, TaskState.DEAD)
_IN_TRANSIT = 0.1


class RabbitConsumer(Consumer):
    """See ``Consumer``. With no ``prefetch`` it asks for one message at a time."""

    def __init__(
        self,
        server: Server,
        topology: Topology,
        store: Store,
        send: Callable[[Sequence[Message]], Awaitable[None]],
        queue: str,
        worker: str,
        prefetch: int,
        route: Route | None,
    ) -> None:
        self._server = server
        self._topology = topology
        self._store = store
        self._send = send
        self._queue = queue
        self._worker = worker
        self._prefetch = min(prefetch, 65_535)
        self._route = route
        self._channel: Channel = None
        self._tag = ""
        self._ready: deque[Delivery] = deque()
        self._unacked: dict[int, None] = {}
        """The delivery tags of this channel, in order."""
        self._arrived = asyncio.Event()
        self._lost = False

    async def take(self, limit: int) -> list[Delivery]:
        if not self._is_open():
            await self._open()
        if not self._prefetch and not self._ready:
            async with self._server.guard():
                delivered = await self._channel.basic_get(self._topology.name(self._queue))
            if isinstance(delivered.delivery, Basic.GetOk):
                await self._accept(delivered)
        ready = self._ready
        taken = [ready.popleft() for _ in range(min(limit, len(ready)))]
        if not (tracked := [each.message.id for each in taken if each.message.meta]):
            return taken
        try:
            done = await self._store.start(tracked, self._worker)
        except BaseException:
            ready.extendleft(reversed(taken))
            raise
        if done:
            await self._ack([each for each in taken if each.message.id in done])
        return [each for each in taken if each.message.id not in done]

    async def wait(self) -> None:
        if not self._ready:
            await self._arrives_within(LONGEST_WAIT)

    async def settle(self, outcomes: Sequence[tuple[Delivery, Change]]) -> None:
        # What came on an earlier channel is back in its queue, so only its success is news.
        changes = [c for d, c in outcomes if c.state is TaskState.SUCCEEDED or self._holds(d)]
        await self._store.write(changes)
        if again := [change.message for change in changes if change.state not in _ENDED]:
            await self._send([_by_way_of_a_delay(message) for message in again])
        await self._ack([delivery for delivery, _ in outcomes])

    async def renew(self) -> bool:
        lost, self._lost = self._lost or (bool(self._unacked) and not self._is_open()), False
        return not lost

    async def close(self) -> None:
        """What was sent ahead and never started goes back as new, so as not to count as a crash."""
        try:
            if self._is_open() and self._tag:
                # Our last acks made room for more, and one that crosses the cancellation is missed.
                while len(self._unacked) < self._prefetch:
                    if not await self._arrives_within(_IN_TRANSIT):
                        break
                async with self._server.guard():
                    await self._channel.basic_cancel(self._tag)
                plain = self._queue.startswith(PLAIN)
                fresh = [d for d in self._ready if (plain or d.message.meta) and not d.redelivered]
                if fresh and not self._queue.startswith(IN_ORDER):
                    await self._send([delivery.message for delivery in fresh])
                    await self._ack_and_return_the_rest(fresh)
        finally:
            await self._server.close_channel(self._channel)

    async def _arrives_within(self, seconds: float) -> bool:
        self._arrived.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._arrived.wait()
        return self._arrived.is_set()

    def _is_open(self) -> bool:
        if self._channel is None or self._channel.is_closed:
            return False
        return not self._prefetch or self._tag in self._channel.consumers

    def _holds(self, delivery: Delivery) -> bool:
        channel, tag = delivery.receipt
        return channel is self._channel and not channel.is_closed and tag in self._unacked

    async def _open(self) -> None:
        self._lost |= bool(self._unacked)
        if self._channel:
            self._server.declared.clear()  # The queue's deletion may be why we are here.
        await self._server.close_channel(self._channel)
        self._channel, self._tag, self._ready, self._unacked = None, "", deque(), {}
        async with self._server.guard():
            await self._topology.queue(self._queue, self._route)
            self._channel = channel = await self._server.channel(consuming=True)
            if self._prefetch:
                await channel.basic_qos(prefetch_count=self._prefetch)
                name = self._topology.name(self._queue)
                self._tag = (await channel.basic_consume(name, self._accept)).consumer_tag

    async def _accept(self, delivered: Any) -> None:
        if delivered.channel is self._channel:
            frame = delivered.delivery
            self._unacked[frame.delivery_tag] = None
            receipt = self._channel, frame.delivery_tag
            self._ready.append(
                Delivery(received(delivered, self._queue), receipt, frame.redelivered)
            )
            self._arrived.set()

    async def _ack(self, deliveries: Sequence[Delivery]) -> None:
        """One frame serves for those that come before the first still held."""
        tags = {delivery.receipt[1] for delivery in deliveries if self._holds(delivery)}
        channel, leading = self._channel, 0
        for tag in self._unacked:
            if tag not in tags:
                break
            leading = tag
        for tag in tags:
            del self._unacked[tag]
        if tags:
            async with self._server.guard():
                if leading:
                    await channel.basic_ack(leading, multiple=True, wait=False)
                for tag in tags:
                    if tag > leading:
                        await channel.basic_ack(tag, wait=False)

    async def _ack_and_return_the_rest(self, deliveries: Sequence[Delivery]) -> None:
        """One frame for each run, since a closing channel drops what its queue has yet to take."""
        tags, channel = {delivery.receipt[1] for delivery in deliveries}, self._channel
        async with self._server.guard():
            for done, (*_, last) in groupby(list(self._unacked), tags.__contains__):
                answer = channel.basic_ack if done else channel.basic_nack
                await answer(last, multiple=True, wait=False)


def _by_way_of_a_delay(message: Message) -> Message:
    """Another program's queue may be full and refuse a retry, which would hold up every ack."""
    direct = message.queue.startswith(PLAIN) and not message.delay
    return replace(message, delay=0.001) if direct else message
