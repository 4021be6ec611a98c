"""What a back end provides. Each object is made, used and closed on one event loop.

Making one does no I/O. Every call connects if it has to, ends within a time limit, and raises
``BrokerError`` if it fails, after which it may be made again.
"""

import asyncio
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import AsyncGenerator, Sequence

from pug_async.brokers._errands import Errands
from pug_async.brokers._messages import Change, Delivery, Depth, Message, Record, Route, TaskState
from pug_async.brokers._waiters import Waiters

_PATIENCE = 5.0
FORMAT = 1
"""The version of what the back ends store."""
LONGEST_WAIT = 0.25
"""The most seconds that ``Consumer.wait`` takes, and so about how late a delay may end."""


class Consumer(ABC):
    """Takes messages from one queue."""

    @abstractmethod
    async def take(self, limit: int) -> list[Delivery]:
        """Return up to ``limit`` messages without waiting for any, and mark them as running.

        They include those whose delay is over and those whose holder has died.
        """

    @abstractmethod
    async def wait(self) -> None:
        """After a ``take`` that found nothing, wait a short while or until one may find more."""

    @abstractmethod
    async def settle(self, outcomes: Sequence[tuple[Delivery, Change]]) -> None:
        """Make each change, and only then remove its delivery from the queue."""

    @abstractmethod
    async def renew(self) -> bool:
        """Keep what is held for another lease. Returns false if some has gone to another."""

    @abstractmethod
    async def close(self) -> None:
        """Give back what is still held."""


class Store(ABC):
    """Records of tracked messages, and keys that let something happen once."""

    def __init__(self) -> None:
        self.waiters = Waiters(self.news)
        self.acting = Errands()

    @abstractmethod
    async def write(self, changes: Sequence[Change], *, new: bool = False) -> None:
        """Record changes and add them to the totals. A success is final.

        ``new`` ones add to no total, and overwrite only the record that they say they replace.
        """

    @abstractmethod
    async def start(self, ids: Sequence[str], worker: str) -> set[str]:
        """Mark records as running, and return the ids of those that have already succeeded."""

    @abstractmethod
    async def get(self, ids: Sequence[str]) -> list[Record]:
        """Return the records that exist."""

    @abstractmethod
    async def page(
        self, state: TaskState, queue: str | None, limit: int, before: int | None
    ) -> list[Record]:
        """Return the latest records with a place below ``before``, without body or result."""

    @abstractmethod
    async def oldest(self, queue: str) -> float | None:
        """Return when the first of a queue's records that are still queued was written."""

    @abstractmethod
    async def tallies(self) -> dict[str, Counter[str]]:
        """Return each queue's records by state, and its totals by ``Change.counter``."""

    @abstractmethod
    async def delete(self, ids: Sequence[str], state: TaskState) -> list[str]:
        """Delete those of the records that are in this state, and return their ids."""

    @abstractmethod
    async def claim(self, key: str, owner: str, lease: float) -> bytes | bool:
        """Return a key's value. If it has none, take or renew it, and say whether that worked."""

    @abstractmethod
    async def release(self, key: str, owner: str, value: bytes | None, ttl: float) -> None:
        """End a claim, leaving a value for ``ttl`` seconds, or none so that another may try."""

    @abstractmethod
    def news(self) -> AsyncGenerator[Sequence[str], None]:
        """Yield nothing once listening, then the ids that end and the keys that are released."""

    async def close(self) -> None:
        """Let go of connections."""
        for unfinished in await self.acting.wait(_PATIENCE):
            unfinished.cancel()
            await asyncio.wait([unfinished], timeout=1)
        await self.waiters.close()


class Broker(ABC):
    """Queues, the subscribers to events, and the workers' heartbeats."""

    store: Store

    @abstractmethod
    async def publish(self, messages: Sequence[Message]) -> list[str]:
        """Return once the broker has up to 1000 messages, with the id of each.

        That is the earlier message's id for a known ``key``. It may be empty for a message that was
        left out because its id is known, as when a dead letter is replayed twice.
        """

    @abstractmethod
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
        """Return a consumer.

        Args:
            queue: The queue's name.
            worker: Who takes the messages.
            lease: Seconds without ``renew`` after which it counts as dead.
            prefetch: The most that it will hold, if the broker may send ahead of ``take``.
            exclusive: Give out the queue in order, and to nobody while another holds any of it.
            route: On RabbitMQ, a binding to add to the queue.
        """

    async def gather_dead_letters(self) -> None:  # noqa: B027
        """Move to the store any that were left elsewhere by a process that has no store."""

    @abstractmethod
    async def depths(self) -> dict[str, Depth]:
        """Return every queue that has been used."""

    @abstractmethod
    async def broadcast(self, topic: str, body: bytes) -> None:
        """Return once a batch is in the queue of each of the topic's subscribers."""

    @abstractmethod
    async def subscribe(self, topic: str, name: str) -> None:
        """Keep the topic's batches for this subscriber from now on."""

    @abstractmethod
    async def unsubscribe(self, topic: str, name: str) -> None:
        """Forget a subscriber, and delete its backlog."""

    @abstractmethod
    async def subscribers(self, topic: str) -> list[str]:
        """Return the names of a topic's subscribers."""

    @abstractmethod
    async def announce(self, worker: str, note: bytes) -> None:
        """Leave a heartbeat for a minute, or with an empty note remove it."""

    @abstractmethod
    async def heartbeats(self) -> list[bytes]:
        """Return each worker's last note."""

    @abstractmethod
    async def close(self) -> None:
        """Let go of connections, the store's too. One that the user gave is left open."""
