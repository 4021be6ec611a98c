"""What a worker and a relay share: starting, stopping, heartbeats and health."""

import asyncio
import os
import socket
import time
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from contextlib import AsyncExitStack, suppress
from contextvars import Context
from typing import Any, Self

from pug_async._support.settings import check_count, check_seconds
from pug_async.brokers import BrokerError
from pug_async.tasks._codecs import dump_json
from pug_async.tasks._feed import Feed, Troubles
from pug_async.tasks._link import Link
from pug_async.tasks._views import Health

_LONGEST_SILENCE = 5.0


class Service(ABC):
    """Runs in the background for the length of an ``async with``.

    Attributes:
        id: Its name in heartbeats and attempts.
        queues: Those that it takes from.
        destination: The broker's URL without credentials.
    """

    def __init__(
        self, link: Link, queues: list[str], concurrency: int, grace: float, lease: float
    ) -> None:
        check_count("concurrency", concurrency, high=10_000)
        check_seconds("grace", grace)
        check_seconds("lease", lease, zero=False)
        self.id = f"{socket.gethostname()}-{os.getpid()}-{os.urandom(3).hex()}"
        self.queues = queues
        self.destination = link.source.destination
        self._link = link
        self._concurrency = concurrency
        self._grace = grace
        self._lease = lease
        self._subscriptions: list[tuple[str, str]] = []
        self._troubles = Troubles()
        self._feeds: dict[str, Feed] = {}
        self._totals = defaultdict[str, Counter[str]](Counter)
        self._stopping = asyncio.Event()
        self._started_at = 0.0
        self._main: asyncio.Task[None] | None = None
        self._resources = AsyncExitStack()

    async def __aenter__(self) -> Self:
        """Start, or raise ``BrokerError`` if the broker cannot be used."""
        if self._main:
            raise RuntimeError(f"a {type(self).__name__} runs only once: make another")
        self._started_at = time.time()
        async with AsyncExitStack() as resources:
            await resources.enter_async_context(self._link)
            await self._announce()
            await self._link.broker.store.oldest(self.queues[0])  # To see that it answers.
            self._resources = resources.pop_all()
        self._main = asyncio.create_task(self._run(), name="pug-service", context=Context())
        return self

    async def __aexit__(self, *_: object) -> None:
        """Stop taking, give what is running ``grace`` seconds, and put the rest back."""
        self._stopping.set()
        async with self._resources:
            if self._main:
                await self._main

    def stop(self) -> None:
        """Begin to stop, without waiting."""
        self._stopping.set()

    async def wait(self) -> None:
        """Return once it has stopped."""
        if self._main:
            await asyncio.wait([self._main])

    @property
    def health(self) -> Health:
        """Good only while every one of its queues can be taken from and settled."""
        if self._stopping.is_set() or not self._main or self._main.done():
            problem: str | None = "it is not running"
        elif not (problem := next(iter(self._troubles.now.values()), None) or self._obstacle()):
            ready = {queue for queue, feed in self._feeds.items() if feed.has_taken}
            problem = None if ready.issuperset(self.queues) else "it is starting"
        return Health(problem is None, problem)

    @property
    @abstractmethod
    def running(self) -> int:
        """How many messages it is working on."""

    @abstractmethod
    async def _serve(self) -> None:
        """Work until ``_stopping``, then wind down."""

    @abstractmethod
    def _obstacle(self) -> str | None:
        """Say what, other than the broker, keeps it from consuming."""

    def _feed(self, queue: str, **options: Any) -> Feed:
        consumer = self._link.broker.consumer(queue, self.id, lease=self._lease, **options)
        feed = Feed(consumer, queue, self._lease, self._troubles, self._totals[queue])
        self._feeds[queue] = feed
        return feed

    async def _stopped_within(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._stopping.wait()
        return self._stopping.is_set()

    async def _run(self) -> None:
        async with asyncio.TaskGroup() as group:
            heart = group.create_task(self._beat())
            await self._serve()
            heart.cancel()
        with suppress(BrokerError, TimeoutError):
            async with asyncio.timeout(1):
                await self._link.broker.announce(self.id, b"")

    async def _beat(self) -> None:
        while True:
            healthy = self.health.ok
            await self._troubles.attempt("send a heartbeat", self._announce)
            await asyncio.sleep(min(self._lease / 3, _LONGEST_SILENCE if healthy else 0.5))

    async def _announce(self) -> None:
        for topic, name in self._subscriptions:  # Each time, as a broker may come back empty.
            await self._link.broker.subscribe(topic, name)
        note = {
            "v": 1,
            "id": self.id,
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "queues": self.queues,
            "concurrency": self._concurrency,
            "running": self.running,
            "started_at": self._started_at,
            "last_heartbeat": time.time(),
            "healthy": self.health.ok,
            "totals": {} if self._link.source.keeps_status else self._totals,
        }
        await self._link.broker.announce(self.id, dump_json(note))
