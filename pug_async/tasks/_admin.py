"""The data layer under the command line, the console and the metrics."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

from pug_async._support.settings import check_count
from pug_async.brokers import TOPICS, BrokerError, Depth, Store, TaskState
from pug_async.tasks._codecs import Codecs, load_json
from pug_async.tasks._envelope import Envelope, LaterFormatError
from pug_async.tasks._link import Link
from pug_async.tasks._metrics import broker_metrics
from pug_async.tasks._registry import ALONE, DEFAULT_QUEUE
from pug_async.tasks._views import (
    Health,
    Page,
    QueueInfo,
    SubscriberInfo,
    TaskInfo,
    WorkerInfo,
    task_info,
)

_AT_ONCE = 200
_SILENT_AFTER = 20.0
_EMPTY = Depth(0, 0, 0, None)


class Admin:
    """An app's ``admin``. Each call waits for the broker, and raises ``BrokerError`` if it fails.

    On RabbitMQ without a store the only tasks to be seen are dead letters, and asking for others
    raises ``NoStoreError``.
    """

    def __init__(self, link: Link, codecs: Codecs) -> None:
        self._link = link
        self._codecs = codecs

    async def queues(self) -> list[QueueInfo]:
        """Return every queue that has been used, by name."""
        depths, tallies = await self._link.broker.depths(), await self._tallies()
        queues = []
        for name in sorted({name.removeprefix(ALONE) for name in (*depths, *tallies)}):
            own, alone = depths.get(name, _EMPTY), depths.get(ALONE + name, _EMPTY)
            tally = tallies[name]
            scheduled, running = own.scheduled, own.held
            if self._link.source.keeps_status and running is None:
                scheduled, running = tally[TaskState.SCHEDULED], tally[TaskState.RUNNING]
            elif running is not None:
                running += alone.held or 0
            totals = tally["succeeded_total"], tally["retried_total"], tally["dead_total"]
            waiting, dead = own.waiting + alone.waiting, tally[TaskState.DEAD]
            age = _age(own.oldest_at or await self._first_queued(name, own), alone.oldest_at)
            queues.append(QueueInfo(name, waiting, scheduled, running, dead, age, *totals))
        return queues

    async def counts(self, queue: str | None = None) -> dict[TaskState, int]:
        """Return how many tasks are in each state that can be listed."""
        tallies = [
            tally for name, tally in (await self._tallies()).items() if queue in (None, name)
        ]
        states = list(TaskState) if self._link.source.keeps_status else [TaskState.DEAD]
        return {state: sum(tally[state] for tally in tallies) for state in states}

    async def workers(self) -> list[WorkerInfo]:
        """Return the workers and relays. One that has missed its heartbeats is not healthy."""
        names = [each.name for each in fields(WorkerInfo)]
        workers = [WorkerInfo(*map(note.get, names)) for note in await self._notes()]  # type: ignore[arg-type]
        heard = time.time() - _SILENT_AFTER
        return [replace(w, healthy=w.healthy and w.last_heartbeat > heard) for w in workers]

    async def tasks(
        self,
        state: TaskState | str,
        *,
        queue: str | None = None,
        limit: int = 50,
        cursor: str | None = None,
    ) -> Page:
        """Return a page of tasks, the latest to change first. Raises ``ValueError`` if misused."""
        if state not in list(TaskState):
            raise ValueError(f"state must be one of {', '.join(TaskState)}")
        check_count("limit", limit, high=1000)
        if cursor and not (cursor.isascii() and cursor.isdigit() and len(cursor) <= 18):
            raise ValueError("cursor must be one that an earlier page returned")
        store = await self._dead_letters() if state == TaskState.DEAD else self._link.store
        records = await store.page(TaskState(state), queue, limit + 1, int(cursor or 0) or None)
        following = str(records[limit - 1].place) if records[limit:] else None
        return Page([task_info(record, None) for record in records[:limit]], following)

    async def task(self, task_id: str) -> TaskInfo | None:
        """Return one task with its payload and result, or ``None`` if it is not known."""
        records = await self._link.broker.store.get([task_id])
        return task_info(records[0], self._codecs) if records else None

    async def replay(self, ids: Iterable[str]) -> list[str]:
        """Queue dead letters again, with their ids and fresh attempts. Returns those it found."""
        replayed: list[str] = []
        for some in _in_parts(ids):
            messages = []
            for record in await self._link.broker.store.get(some):
                if record.state is TaskState.DEAD:
                    with suppress(LaterFormatError):
                        envelope = replace(Envelope.of(record.message), failures=0, crashes=0)
                        message = envelope.around(record.message, record.message.queue)
                        messages.append(replace(message, replaces=record.stamp))
            messages.sort(key=lambda message: message.replaces)
            replayed += filter(None, await self._link.outlet.publish(messages))
        return replayed

    async def purge(self, ids: Iterable[str]) -> list[str]:
        """Delete dead letters for good. Returns those it found."""
        purged = []
        for some in _in_parts(ids):
            purged += await self._link.broker.store.delete(some, TaskState.DEAD)
        return purged

    async def replay_all(self, queue: str | None = None) -> int:
        """Replay, oldest first, the dead letters that there are now. Returns how many."""
        return await self._with_all_dead(queue, self.replay)

    async def purge_all(self, queue: str | None = None) -> int:
        """Delete the dead letters that there are now. Returns how many."""
        return await self._with_all_dead(queue, self.purge)

    async def subscribers(self) -> list[SubscriberInfo]:
        """Return the relay and each app that the broker keeps events for."""
        broker, queues = self._link.broker, defaultdict(list)
        depths = await broker.depths()
        for topic in TOPICS:
            for name in await broker.subscribers(topic):
                queues[name].append(depths.get(f"{topic}:{name}", _EMPTY))
        return [
            SubscriberInfo(
                name,
                sum(depth.waiting + (depth.held or 0) for depth in own),
                _age(*(depth.oldest_at for depth in own)),
            )
            for name, own in sorted(queues.items())
        ]

    async def remove_subscriber(self, name: str) -> bool:
        """Forget a subscriber and delete its backlog. Returns whether there was one.

        One that is running, or is started again, subscribes again.
        """
        broker = self._link.broker
        topics = [topic for topic in TOPICS if name in await broker.subscribers(topic)]
        for topic in topics:
            await broker.unsubscribe(topic, name)
        return bool(topics)

    async def health(self) -> Health:
        """Say, within five seconds, whether the broker and the store answer. Never raises."""
        try:
            async with asyncio.timeout(5):
                await self._link.broker.heartbeats()
                await self._link.broker.store.oldest(DEFAULT_QUEUE)
        except BrokerError as error:
            return Health(False, str(error))
        except TimeoutError:
            return Health(False, f"{self._link.source.destination} does not answer: check it")
        return Health(True)

    async def metrics(self) -> str:
        """Return queues, workers and subscribers as Prometheus text. Needs the metrics extra."""
        return broker_metrics(await self.queues(), await self.workers(), await self.subscribers())

    async def _dead_letters(self) -> Store:
        await self._link.broker.gather_dead_letters()
        return self._link.broker.store

    async def _notes(self) -> list[dict[str, Any]]:
        notes = map(load_json, await self._link.broker.heartbeats())
        return sorted((note for note in notes if note["v"] == 1), key=lambda note: note["id"])

    async def _tallies(self) -> dict[str, Counter[str]]:
        tallies = defaultdict[str, Counter[str]](Counter)
        found = list((await (await self._dead_letters()).tallies()).items())
        if self._link.source.kind == "rabbitmq":
            for note in await self._notes():  # No store has counted what these did.
                found += note["totals"].items()
        for queue, tally in found:
            tallies[queue.removeprefix(ALONE)].update(tally)
        return tallies

    async def _first_queued(self, queue: str, depth: Depth) -> float | None:
        """RabbitMQ cannot show the head of a queue without delivering it, but a store can."""
        if not depth.waiting or not self._link.source.keeps_status:
            return None
        return await self._link.store.oldest(queue)

    async def _with_all_dead(
        self, queue: str | None, act: Callable[[Sequence[str]], Awaitable[list[str]]]
    ) -> int:
        store, ids, before = await self._dead_letters(), [], None
        while records := await store.page(TaskState.DEAD, queue, 1000, before):
            ids += [record.message.id for record in records]
            before = records[-1].place
        return len(await act(ids[::-1]))


def _in_parts(ids: Iterable[str]) -> Iterator[list[str]]:
    if isinstance(ids, str):
        raise ValueError("ids must be a list of task ids, even for one")
    distinct = list(dict.fromkeys(ids))
    return (distinct[start : start + _AT_ONCE] for start in range(0, len(distinct), _AT_ONCE))


def _age(*times: float | None) -> float | None:
    oldest = min(filter(None, times), default=None)
    return oldest and max(0.0, time.time() - oldest)
