"""The connection to RabbitMQ and its channels, opened again on the first use after a failure.

We work on the aiormq channels under aio-pika, whose own messages cost more than a task does.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, NamedTuple
from urllib.parse import urlencode

import aio_pika
from aio_pika.abc import AbstractConnection
from aiormq.exceptions import AMQPError, DeliveryError
from pamqp.exceptions import PAMQPException
from yarl import URL

from pug_async._support.cancellation import KeepCancellation
from pug_async._support.settings import redact
from pug_async.brokers._errands import Errands
from pug_async.brokers._errors import BrokerError
from pug_async.brokers._urls import TIME_LIMIT, split_options
from pug_async.brokers.rabbitmq._scratch import TO_CLOSE, Scratch, close_quietly

_FAILURES = (AMQPError, PAMQPException, OSError, EOFError, RuntimeError)

Channel = Any
"""An ``aiormq.Channel``, whose abstract class lacks some of what we use."""


class Target(NamedTuple):
    """A URL or the user's connection, and our names on the server."""

    given: str | AbstractConnection
    prefix: str
    exchange: str
    destination: str

    def __repr__(self) -> str:
        return f"<Target {self.destination}>"


def locate(given: object) -> tuple[Target, str]:
    """Check a URL or a connection."""
    if not isinstance(given, str | AbstractConnection):
        raise ValueError("a RabbitMQ connection must be one that aio_pika.connect returned")
    own = isinstance(given, str)
    url, ours = split_options(str(given if own else given.url), prefix="pug", exchange="")  # type: ignore[union-attr]
    url, tuning = split_options(url, heartbeat="10")
    if not tuning["heartbeat"].isdigit():
        raise ValueError("the URL's heartbeat must be a whole number of seconds")
    url += ("&" if "?" in url else "?") + urlencode(tuning)
    prefix, destination = ours["prefix"], redact(url)
    target = Target(url if own else given, prefix, ours["exchange"] or prefix, destination)
    return target, f"{destination}?{urlencode(ours)}"


class _Connection:
    """One to a URL is opened whenever it is needed. The user's own is only ever used."""

    def __init__(self, given: str | AbstractConnection) -> None:
        self._url = given if isinstance(given, str) else None
        self._current = None if isinstance(given, str) else given
        self._connecting = asyncio.Lock()

    async def channel(self) -> Channel:
        async with self._connecting:
            if self._url and not self._underlying():
                await self.close()
                self._current = aio_pika.Connection(URL(self._url))
                await self._current.connect()
            if not (connection := self._underlying()):
                raise ConnectionError("the connection is closed")
        return await connection.channel(publisher_confirms=True, on_return_raises=True)

    async def close(self) -> None:
        if self._url and (connection := self._current):
            self._current = None
            await close_quietly(connection)

    def _underlying(self) -> Any:
        transport = self._current.transport if self._current else None
        return transport.connection if transport and not transport.connection.is_closed else None


class Server:
    """Hands out channels.

    Short of memory or disk, RabbitMQ stops reading from connections that publish. Consumers have
    their own, or their acknowledgements could never make room.
    """

    def __init__(self, target: Target) -> None:
        self.prefix = target.prefix
        self.exchange = target.exchange
        self._target = target
        self._publishing, self._consuming = _Connection(target.given), _Connection(target.given)
        self._opening = asyncio.Lock()
        self._publisher: Channel = None
        self._closing = Errands()
        self.declared: set[object] = set()
        """What is known to exist. It is forgotten after any failure."""

    @asynccontextmanager
    async def guard(self, limit: float | None = TIME_LIMIT) -> AsyncIterator[None]:
        """Give a block a time limit, and turn its failure into ``BrokerError``."""
        try:
            async with asyncio.timeout(limit):
                with KeepCancellation():
                    yield
        except BrokerError:
            raise
        except (Exception, asyncio.CancelledError) as error:
            # A closing connection ends what waits on it with any of these.
            task = asyncio.current_task()
            if isinstance(error, asyncio.CancelledError):
                if task and task.cancelling():
                    raise
            elif type(error) is not Exception and not isinstance(error, _FAILURES):
                raise
            self.declared.clear()
            raise self.failure(_reason(error)) from None

    def failure(self, reason: str) -> BrokerError:
        """Return our error."""
        where = self._target.destination
        return BrokerError(f"RabbitMQ at {where} failed ({reason}): check it and its URL")

    async def channel(self, *, consuming: bool = False) -> Channel:
        """Return a new channel with publisher confirms. The caller closes it."""
        return await (self._consuming if consuming else self._publishing).channel()

    @asynccontextmanager
    async def scratch(self) -> AsyncIterator[Channel]:
        """Give a block a channel of its own, since a refusal closes one."""
        channel = Scratch(await self.channel())
        try:
            yield channel
        finally:
            closing = self._closing.start(channel.close())
        await asyncio.wait([closing])

    async def publisher(self) -> Channel:
        """Return the channel that publishing shares."""
        async with self._opening:
            if self._publisher is None or self._publisher.is_closed:
                self.declared.clear()
                self._publisher = await self.channel()
        return self._publisher

    async def close_channel(self, channel: Channel) -> None:
        """Close a channel, even if cancelled. What it has not acknowledged goes back."""
        if channel is not None and not channel.is_closed:
            await asyncio.wait([self._closing.start(close_quietly(channel))])

    async def close(self) -> None:
        """Close our channels, and the connections if they are ours."""
        await asyncio.gather(self.close_channel(self._publisher), self._closing.finish(TO_CLOSE))
        await asyncio.gather(self._consuming.close(), self._publishing.close())


def _reason(error: BaseException) -> str:
    if isinstance(error, DeliveryError):  # Its text holds the message.
        return "no queue is bound for that route" if error.message else "it refused a message"
    if isinstance(error, TimeoutError):
        return "no answer in time"
    return str(error).rstrip(".") or "the connection was lost"
