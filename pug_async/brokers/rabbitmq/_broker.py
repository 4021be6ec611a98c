"""Queues in RabbitMQ, with records in a store beside it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from aiormq.exceptions import ChannelNotFoundEntity, PublishError

from pug_async.brokers._errors import BrokerError
from pug_async.brokers._interface import Broker, Consumer, Store
from pug_async.brokers._messages import (
    BATCH_TYPE,
    RELAY,
    Change,
    Depth,
    Message,
    Route,
    TaskState,
    new_id,
)
from pug_async.brokers.once import once, see_through
from pug_async.brokers.rabbitmq._boards import Board
from pug_async.brokers.rabbitmq._consumer import RabbitConsumer
from pug_async.brokers.rabbitmq._dead_letters import DeadLetters
from pug_async.brokers.rabbitmq._server import Server
from pug_async.brokers.rabbitmq._topology import Topology
from pug_async.brokers.rabbitmq._wire import all_of, send

_PRESENT, _REMOVED = b"1", b"0"


class RabbitBroker(Broker):
    """See ``Broker``. What is published has been confirmed by a quorum."""

    def __init__(self, server: Server, store: Store | None) -> None:
        self._server = server
        self._dead_letters = DeadLetters(server)
        self.store = store or self._dead_letters
        self._names = Board(server, "names.v1")  # The format is in the name.
        self._heartbeats = Board(server, "heartbeats.v1", ttl=60)
        self._topology = Topology(server, self._list)

    async def publish(self, messages: Sequence[Message]) -> list[str]:
        # A message and its record go to two servers, and a cancellation must not part them.
        if replays := [message for message in messages if message.replaces]:
            await see_through(self.store, self._replay(replays))
        if new := [message for message in messages if not message.key and not message.replaces]:
            await see_through(self.store, self._publish_new(new))
        keyed = {message.key: message for message in reversed(messages) if message.key}
        found = await all_of(
            once(self.store, key, partial(self._publish_keyed, message), message.key_ttl)
            for key, message in keyed.items()
        )
        ids = dict(zip(keyed, map(bytes.decode, found), strict=True))
        return [ids.get(message.key, message.id) for message in messages]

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
        return RabbitConsumer(
            self._server, self._topology, self.store, self._send, queue, worker, prefetch, route
        )

    async def gather_dead_letters(self) -> None:
        if self.store is not self._dead_letters:
            await self._dead_letters.move_to(self.store)

    async def depths(self) -> dict[str, Depth]:
        depths: dict[str, Depth] = {}
        async with self._server.guard():
            left = await self._listed("queue ")
            while left:
                with suppress(ChannelNotFoundEntity):
                    async with self._server.scratch() as channel:
                        while left:
                            name = self._topology.name(queue := left.pop())
                            found = await channel.queue_declare(name, passive=True)
                            depths[queue] = Depth(found.message_count, None, None, None)
        return depths

    async def broadcast(self, topic: str, body: bytes) -> None:
        async with self._server.guard():
            channel = await self._server.publisher()
            if (seeded := ("relay", topic)) not in self._server.declared:
                if RELAY in await self.subscribers(topic):
                    await self._bind(topic, RELAY)
                self._server.declared.add(seeded)
            message = Message(new_id(), topic, body, b"", BATCH_TYPE)
            try:
                await send(channel, await self._topology.topic(topic), "", message)
            except PublishError:  # No queue took it, which is right only if nobody wants it.
                if await self.subscribers(topic):
                    raise

    async def subscribe(self, topic: str, name: str) -> None:
        if ("subscriber", topic, name) not in self._server.declared:
            async with self._server.guard():
                await self._note(f"subscriber {topic} {name}", _PRESENT)
                await self._bind(topic, name)
            self._server.declared.add(("subscriber", topic, name))

    async def unsubscribe(self, topic: str, name: str) -> None:
        async with self._server.guard(), self._server.scratch() as channel:
            await channel.queue_delete(self._topology.name(f"{topic}:{name}"))
            self._server.declared.clear()
            await self._note(f"subscriber {topic} {name}", _REMOVED)

    async def subscribers(self, topic: str) -> list[str]:
        async with self._server.guard():
            return await self._listed(f"subscriber {topic} ", RELAY)

    async def announce(self, worker: str, note: bytes) -> None:
        async with self._server.guard():
            await self._heartbeats.post(worker, note)

    async def heartbeats(self) -> list[bytes]:
        async with self._server.guard():
            return list(filter(None, (await self._heartbeats.read()).values()))

    async def close(self) -> None:
        await self.store.close()
        await self._server.close()

    async def _send(self, messages: Sequence[Message]) -> None:
        async with self._server.guard():
            channel = await self._server.publisher()
            addresses = [await self._topology.address(message) for message in messages]
            await all_of(send(channel, *to, m) for to, m in zip(addresses, messages, strict=True))

    async def _replay(self, messages: Sequence[Message]) -> None:
        """The messages go first, so that a failure leaves the dead letters in place."""
        await self._send(messages)
        await self.store.write([Change(m, m.state) for m in messages], new=True)
        # A relay may have no store, and would leave their records queued for ever.
        if relayed := [m.id for m in messages if m.queue.endswith(f":{RELAY}")]:
            await self.store.delete(relayed, TaskState.QUEUED)

    async def _publish_new(self, messages: Sequence[Message]) -> None:
        """The records go first, since a worker may have a message the moment that it is sent."""
        async with self._server.guard():
            await self._server.publisher()  # Or an outage would leave records of tasks never sent.
        await self.store.write([Change(m, m.state) for m in messages if m.meta], new=True)
        try:
            await self._send(messages)
        except BrokerError:
            for state in {message.state for message in messages}:
                await self.store.delete([message.id for message in messages], state)
            raise

    async def _publish_keyed(self, message: Message) -> bytes:
        """A publish that seemed to fail may have arrived, so the next one reuses its id."""

        async def own_id() -> bytes:
            return message.id.encode()

        task_id = await once(self.store, f"id:{message.key}", own_id, message.key_ttl)
        await self._publish_new([replace(message, id=task_id.decode())])
        return task_id

    async def _bind(self, topic: str, name: str) -> None:
        await self._topology.queue(queue := f"{topic}:{name}")
        exchange = await self._topology.topic(topic)
        async with self._server.scratch() as channel:
            await channel.queue_bind(self._topology.name(queue), exchange, "")

    async def _list(self, queue: str) -> None:
        await self._note(f"queue {queue}", _PRESENT)

    async def _note(self, key: str, value: bytes) -> None:
        if (await self._names.read()).get(key) != value:
            await self._names.post(key, value)

    async def _listed(self, kind: str, *unless_removed: str) -> list[str]:
        notes = {kind + name: _PRESENT for name in unless_removed} | await self._names.read()
        present = (key for key, value in notes.items() if value == _PRESENT)
        return sorted(key.removeprefix(kind) for key in present if key.startswith(kind))
