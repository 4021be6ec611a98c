"""Queues that serve as small tables, because AMQP can neither list queues nor look into one.

A reader takes every message and then gives them back, under a lock so that it sees them all.
"""

import asyncio
import random
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiormq.exceptions import ChannelAccessRefused
from pamqp.commands import Basic

from pug_async.brokers.rabbitmq._server import Channel, Server
from pug_async.brokers.rabbitmq._topology import QUORUM
from pug_async.brokers.rabbitmq._wire import all_of, send_raw

_READS_PER_COPY = 100
_COPIES_AT_ONCE = 1000


class Board:
    """Notes by key, where the latest stands. Call it inside ``Server.guard``."""

    def __init__(self, server: Server, name: str, *, ttl: int | None = None) -> None:
        self._server = server
        self._name = f"{server.prefix}.{name}"
        self._arguments = {"x-message-ttl": ttl * 1000} if ttl else QUORUM
        self._stamp = 0
        self._declaring = asyncio.Lock()
        self._reading = asyncio.Lock()

    async def post(self, key: str, body: bytes, headers: dict[str, Any] | None = None) -> None:
        """Return once the server has a note."""
        channel = await self._server.publisher()
        await self._declare()
        self._stamp = max(self._stamp + 1, time.time_ns() // 1000)
        headers = {**(headers or {}), "stamp": self._stamp}
        properties = Basic.Properties(delivery_mode=2, correlation_id=key, headers=headers)
        await send_raw(channel, "", self._name, body, properties)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[dict[str, Any]]:
        """Give a block the notes. Those that it deletes, and those superseded, go for good."""
        await self._declare()
        async with self._reading, self._locked() as channel:
            everything = await self._take_all(channel)
            notes = {note.header.properties.correlation_id: note for note in everything}
            yield notes
            worn = [key for key, note in notes.items() if _reads_of(note) > _READS_PER_COPY]
            await all_of(self._copy(channel, notes.pop(key)) for key in worn[:_COPIES_AT_ONCE])
            kept = {note.delivery.delivery_tag for note in notes.values()}
            for note in everything:
                if note.delivery.delivery_tag not in kept:
                    await channel.basic_ack(note.delivery.delivery_tag, wait=False)
            if everything:  # A channel that closes may drop its last acknowledgements.
                await self._put_to_rest(channel)

    async def read(self) -> dict[str, bytes]:
        """Return the notes' bodies."""
        async with self.open() as notes:
            return {key: note.body for key, note in notes.items()}

    async def _copy(self, channel: Channel, note: Any) -> None:
        """A quorum queue's log grows with each read, and is cut only behind its oldest message."""
        del note.header.properties.headers["x-delivery-count"]
        await send_raw(channel, "", self._name, note.body, note.header.properties)

    async def _declare(self) -> None:
        async with self._declaring:
            if self in self._server.declared:
                return
            async with self._server.scratch() as channel:
                await channel.queue_declare(self._name, durable=True, arguments=self._arguments)
                await channel.queue_declare(f"{self._name}.lock", durable=True)
            self._server.declared.add(self)

    @asynccontextmanager
    async def _locked(self) -> AsyncIterator[Channel]:
        """The lock is being the exclusive consumer of an empty queue."""
        while True:
            async with self._server.scratch() as channel:
                try:
                    await channel.basic_consume(f"{self._name}.lock", _ignore, exclusive=True)
                except ChannelAccessRefused as refusal:
                    if "exclusive" not in str(refusal):
                        raise
                else:
                    yield channel
                    return
            await asyncio.sleep(random.uniform(0.005, 0.05))

    async def _counts(self, channel: Channel) -> Any:
        return await channel.queue_declare(self._name, passive=True)

    async def _take_all(self, channel: Channel) -> list[Any]:
        notes: list[Any] = []
        arrived = asyncio.Event()

        async def collect(note: Any) -> None:
            notes.append(note)
            arrived.set()

        expected, tags = await self._put_to_rest(channel), []
        while len(notes) < expected:
            # A quorum queue sends one consumer at most 2000 that it has not acknowledged.
            enough = min(expected, len(notes) + 2000)
            tags.append((await channel.basic_consume(self._name, collect)).consumer_tag)
            while len(notes) < enough:
                arrived.clear()
                try:
                    async with asyncio.timeout(0.25):
                        await arrived.wait()
                except TimeoutError:  # Some may have expired since they were counted.
                    expire = self._arguments is not QUORUM
                    if expire and not (await self._counts(channel)).message_count:
                        enough = expected = 0
        for tag in tags:
            await channel.basic_cancel(tag)
        return sorted(notes, key=stamp_of)

    async def _put_to_rest(self, channel: Channel) -> int:
        """Give back what we hold, wait until nobody holds a note, and return how many there are.

        A reader that is cancelled or killed loses the lock before its notes are back. A quorum
        queue counts it as a consumer until they are.
        """
        while True:
            await channel.basic_nack(0, multiple=True, requeue=True)
            counts = await self._counts(channel)
            if not counts.consumer_count:
                return int(counts.message_count)
            await asyncio.sleep(0.005)


def stamp_of(note: Any) -> int:
    """Return when a note was posted, in Unix microseconds."""
    return int((note.header.properties.headers or {}).get("stamp", 0))


def _reads_of(note: Any) -> int:
    return int((note.header.properties.headers or {}).get("x-delivery-count", 0))


async def _ignore(_message: object) -> None:
    pass
