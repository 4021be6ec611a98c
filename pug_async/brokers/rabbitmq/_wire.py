"""Our messages as AMQP's, and publishing many at once."""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import Any

from pamqp.commands import Basic

from pug_async.brokers._messages import Message, new_id
from pug_async.brokers.rabbitmq._server import Channel

_META = "pug"
_PERSISTENT = 2


def send(
    channel: Channel, exchange: str, key: str, message: Message, *, mandatory: bool = True
) -> Awaitable[object]:
    """Publish, and wait for the confirmation."""
    properties = Basic.Properties(
        content_type=message.content_type or None,
        delivery_mode=_PERSISTENT,
        headers={_META: bytearray(message.meta)} if message.meta else None,
        message_id=message.id,
    )
    return send_raw(channel, exchange, key, message.body, properties, mandatory=mandatory)


async def send_raw(
    channel: Channel,
    exchange: str,
    key: str,
    body: bytes,
    properties: Basic.Properties,
    *,
    mandatory: bool = True,
) -> None:
    """Publish with properties of the caller's own."""
    await channel.basic_publish(
        body,
        exchange=exchange,
        routing_key=key,
        properties=properties,
        mandatory=mandatory,
        wait=False,
    )


def received(delivered: Any, queue: str) -> Message:
    """Return the message in a delivery. Other programs' ids need not be unique, so are not used."""
    properties = delivered.header.properties
    meta = properties.headers and properties.headers.get(_META)
    if isinstance(meta, bytes | bytearray) and meta and properties.message_id:
        return Message(properties.message_id, queue, delivered.body, bytes(meta))
    return Message(new_id(), queue, delivered.body, b"", properties.content_type or "")


async def all_of(calls: Iterable[Awaitable[Any]]) -> list[Any]:
    """Run calls together, and raise the first failure only when they have all ended."""
    results = await asyncio.gather(*calls, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return results
