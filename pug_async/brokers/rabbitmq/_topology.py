"""The exchanges and queues that we declare, each when it is first needed.

A delay is a number of ticks, written in binary in the routing key. Each bit has a topic exchange,
and a queue whose messages all live for that bit's time and are then dead-lettered to the next lower
bit's exchange. A message waits in the queues of its ones and passes its zeros by. So any delay
needs no plug-in and no consumer, and a long one never stands in front of a short one.
"""

import asyncio
import hashlib
import math
from collections.abc import Awaitable, Callable
from functools import partial

from aiormq.exceptions import ChannelNotFoundEntity

from pug_async.brokers._messages import PLAIN, Message, Route
from pug_async.brokers.rabbitmq._server import Channel, Server

_TICK_MS = 125
_BITS = 28
_YEAR_MS = 365 * 86_400_000
IN_ORDER = "identifies:"

QUORUM = {
    "x-queue-type": "quorum",
    # RabbitMQ 4 drops a message after 20 deliveries by default, and 3.10 returns one to the head of
    # its queue only if there is some limit.
    "x-delivery-limit": 2**31 - 1,
}


class Topology:
    """Call it inside ``Server.guard``. ``on_new`` is told of each queue, to list it."""

    def __init__(self, server: Server, on_new: Callable[[str], Awaitable[None]]) -> None:
        self._server = server
        self._on_new = on_new
        self._lock = asyncio.Lock()

    def name(self, queue: str) -> str:
        """Return what RabbitMQ calls a queue."""
        if queue.startswith(PLAIN):
            return queue.removeprefix(PLAIN)
        return f"{self._server.prefix}.queue.{queue}"

    async def address(self, message: Message) -> tuple[str, str]:
        """Return the exchange and the routing key that lead a message to its queue."""
        if message.route:
            await self._once(
                ("own", message.route.exchange), partial(self._exchange, message.route.exchange)
            )
            return message.route
        await self.queue(message.queue)
        if not message.delay:
            return self._server.exchange, self.name(message.queue)
        ticks = math.ceil(message.delay * 1000 / _TICK_MS)
        for bit in range(ticks.bit_length()):
            await self._once(("step", bit), partial(self._step, bit))
            if ticks >> bit & 1:
                await self._once(("wait", bit), partial(self._waiting_room, bit))
        word = hashlib.blake2b(message.queue.encode(), digest_size=12).hexdigest()
        await self._once(("exit", word), partial(self._exit, message.queue, word))
        return self._delay(ticks.bit_length() - 1), ".".join([*f"{ticks:0{_BITS}b}", word])

    async def queue(self, queue: str, route: Route | None = None) -> None:
        """Make sure of a queue. One that exists is used as it is, whatever its type."""
        if queue not in self._server.declared:
            await self._once(queue, partial(self._queue, queue))
        if route:
            await self._once(("own", route.exchange), partial(self._exchange, route.exchange))
            async with self._server.scratch() as channel:
                await channel.queue_bind(self.name(queue), *route)

    async def topic(self, topic: str) -> str:
        """Return the exchange that copies a topic's batches to its subscribers."""
        name = f"{self._server.exchange}.{topic}"
        await self._once(("topic", name), lambda channel: _declare(channel, name, "fanout"))
        return name

    async def _once(self, key: object, declare: Callable[[Channel], Awaitable[object]]) -> None:
        if key not in self._server.declared:
            async with self._lock:
                if key not in self._server.declared:
                    async with self._server.scratch() as channel:
                        await declare(channel)
                    self._server.declared.add(key)

    async def _exists(self, check: Callable[[Channel], Awaitable[object]]) -> bool:
        try:
            async with self._server.scratch() as channel:
                await check(channel)
        except ChannelNotFoundEntity:
            return False
        return True

    async def _exchange(self, name: str, channel: Channel, kind: str = "topic") -> None:
        if not await self._exists(lambda probe: probe.exchange_declare(name, passive=True)):
            await _declare(channel, name, kind)

    async def _queue(self, queue: str, channel: Channel) -> None:
        name = self.name(queue)
        if not await self._exists(lambda probe: probe.queue_declare(name, passive=True)):
            arguments = {**QUORUM, "x-consumer-timeout": _YEAR_MS}
            if queue.startswith(IN_ORDER):
                arguments["x-single-active-consumer"] = True
            await channel.queue_declare(name, durable=True, arguments=arguments)
        await self._exchange(self._server.exchange, channel, "direct")
        await channel.queue_bind(name, self._server.exchange, name)
        await self._on_new(queue)

    def _delay(self, bit: int) -> str:
        return f"{self._server.prefix}.delay.{bit if bit >= 0 else 'over'}"

    async def _step(self, bit: int, channel: Channel) -> None:
        for level in (bit - 1, bit):
            await _declare(channel, self._delay(level), "topic")
        await channel.exchange_bind(self._delay(bit - 1), self._delay(bit), _pattern(bit, 0))

    async def _waiting_room(self, bit: int, channel: Channel) -> None:
        arguments = {
            "x-queue-type": "quorum",
            "x-message-ttl": _TICK_MS << bit,
            "x-dead-letter-exchange": self._delay(bit - 1),
            "x-dead-letter-strategy": "at-least-once",
            "x-overflow": "reject-publish",
        }
        await channel.queue_declare(self._delay(bit), durable=True, arguments=arguments)
        await channel.queue_bind(self._delay(bit), self._delay(bit), _pattern(bit, 1))

    async def _exit(self, queue: str, word: str, channel: Channel) -> None:
        await channel.queue_bind(self.name(queue), self._delay(-1), f"#.{word}")


async def _declare(channel: Channel, exchange: str, kind: str) -> None:
    await channel.exchange_declare(exchange, exchange_type=kind, durable=True)


def _pattern(bit: int, value: int) -> str:
    return "*." * (_BITS - 1 - bit) + f"{value}.#"
