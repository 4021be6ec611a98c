"""Queues as Redis streams, each with one consumer group."""

import asyncio
import hashlib
import json
import time
from collections.abc import Sequence

from pug_async.brokers._interface import LONGEST_WAIT, Broker, Consumer
from pug_async.brokers._messages import (
    BATCH_TYPE,
    PLAIN,
    Change,
    Delivery,
    Depth,
    Message,
    Route,
    new_id,
)
from pug_async.brokers.redis._server import Server
from pug_async.brokers.redis._store import RedisStore, arguments, milliseconds

_LONG_AGO = 10**11
"""Milliseconds of idleness past any lease."""


class RedisBroker(Broker):
    """See ``Broker``. What is published is as durable as the server's own settings make it."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self.store = RedisStore(server)

    async def publish(self, messages: Sequence[Message]) -> list[str]:
        flat: list[str | bytes | int] = []
        for message in messages:
            flat += arguments(Change(message, message.state))
            flat += message.key, milliseconds(message.key_ttl), message.content_type
        ids: bytes = await self._server.call("publish", *flat)
        return ids.decode().split(" ")

    def consumer(
        self,
        queue: str,
        worker: str,
        *,
        lease: float,
        prefetch: int = 0,
        exclusive: bool = False,
        route: Route | None = None,
    ) -> Consumer:
        return _Consumer(self._server, queue, worker, lease, exclusive)

    async def depths(self) -> dict[str, Depth]:
        return {
            queue.decode(): Depth(waiting, scheduled, held, oldest / 1e6 or None)
            for queue, waiting, scheduled, held, oldest in await self._server.call("depths")
        }

    async def broadcast(self, topic: str, body: bytes) -> None:
        await self._server.call("broadcast", topic, body, BATCH_TYPE)

    async def subscribe(self, topic: str, name: str) -> None:
        await self._server.call("subscribe", topic, name, 1)

    async def unsubscribe(self, topic: str, name: str) -> None:
        await self._server.call("subscribe", topic, name, 0)

    async def subscribers(self, topic: str) -> list[str]:
        return sorted(map(bytes.decode, await self._server.call("subscribers", topic)))

    async def announce(self, worker: str, note: bytes) -> None:
        await self._server.call("heartbeats", worker, note)

    async def heartbeats(self) -> list[bytes]:
        return list(await self._server.call("heartbeats"))

    async def close(self) -> None:
        await self.store.close()


class _Consumer(Consumer):
    def __init__(
        self, server: Server, queue: str, worker: str, lease: float, exclusive: bool
    ) -> None:
        self._server = server
        self._queue = queue
        self._worker = worker
        self._lease = lease
        self._exclusive = exclusive
        self._name = f"{worker}-{new_id()[:8]}"
        self._held: set[bytes] = set()
        self._behind = b""
        self._reap_at = 0.0

    async def take(self, limit: int) -> list[Delivery]:
        reap = time.monotonic() >= self._reap_at
        reply = await self._server.call(
            "take",
            *(self._queue, self._name, self._worker, limit, milliseconds(self._lease), int(reap)),
            len(self._held) if self._exclusive else "",
        )
        self._behind, reclaimed = reply[:2]
        if reap and not reclaimed:
            self._reap_at = time.monotonic() + LONGEST_WAIT
        self._held.update(entries := reply[2::4])
        rows = zip(entries, reply[3::4], reply[4::4], reply[5::4], strict=True)
        return [
            Delivery(
                Message(key.decode(), self._queue, body, meta) if key else self._plain(entry, body),
                entry,
                index < reclaimed,
            )
            for index, (entry, key, meta, body) in enumerate(rows)
        ]

    async def wait(self) -> None:
        if not self._behind:
            await asyncio.sleep(LONGEST_WAIT / 5)
            return
        plain = self._queue.startswith(PLAIN)
        stream = self._queue[len(PLAIN) :] if plain else f"{self._server.prefix}queue:{self._queue}"
        wait = milliseconds(LONGEST_WAIT) - 100  # Redis ends a wait at its next tick.
        await self._server.block(
            "XREAD", "COUNT", 1, "BLOCK", wait, "STREAMS", stream, self._behind
        )

    async def settle(self, outcomes: Sequence[tuple[Delivery, Change]]) -> None:
        flat: list[str | bytes | int] = []
        for delivery, change in outcomes:
            flat.append(delivery.receipt)
            flat += arguments(change)
        # First, or a renewal that crosses this would think that they had been taken from us.
        self._held.difference_update(delivery.receipt for delivery, _ in outcomes)
        await self._server.call("settle", self._queue, *flat)

    async def renew(self) -> bool:
        held = self._held.copy()
        kept: int = await self._server.call("hold", self._queue, self._name, 0, *held)
        return kept >= len(held & self._held)

    async def close(self) -> None:
        await self._server.call("hold", self._queue, self._name, _LONG_AGO)
        self._held.clear()

    def _plain(self, entry: bytes, flat: list[bytes]) -> Message:
        """An entry with no ``body`` field is given as a JSON object of its fields."""
        fields = dict(zip(flat[::2], flat[1::2], strict=True))
        message_id = hashlib.blake2b(
            self._queue.encode() + b" " + entry, digest_size=16
        ).hexdigest()
        if b"body" in fields:
            content_type = fields.get(b"content_type", b"")[:255].decode(errors="replace")
            return Message(message_id, self._queue, fields[b"body"], b"", content_type)
        text = [each.decode(errors="surrogateescape") for each in flat]
        body = json.dumps(dict(zip(text[::2], text[1::2], strict=True))).encode()
        return Message(message_id, self._queue, body, b"", "application/json")
