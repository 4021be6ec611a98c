"""Dead letters in RabbitMQ itself, for a relay or an app that has no store."""

from collections import Counter, defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from pug_async.brokers._errors import NoStoreError
from pug_async.brokers._interface import Store
from pug_async.brokers._messages import Change, Message, Record, TaskState
from pug_async.brokers.rabbitmq._boards import Board, stamp_of
from pug_async.brokers.rabbitmq._server import Server
from pug_async.brokers.rabbitmq._wire import all_of

_TO_READ_THEM_ALL = 120.0


class DeadLetters(Store):
    """A store of nothing else. Any look at it reads them all, so a store is better for many."""

    def __init__(self, server: Server) -> None:
        super().__init__()
        self._server = server
        self._board = Board(server, "dead")

    async def write(self, changes: Sequence[Change], *, new: bool = False) -> None:
        if dead := [change.message for change in changes if change.state is TaskState.DEAD]:
            async with self._server.guard():
                await all_of(
                    self._board.post(m.id, m.body, {"queue": m.queue, "meta": bytearray(m.meta)})
                    for m in dead
                )
        if replayed := {c.message.id: c.message.replaces for c in changes if c.message.replaces}:
            async with self._open() as notes:
                for key, stamp in replayed.items():
                    if key in notes and stamp_of(notes[key]) == stamp:
                        del notes[key]

    async def move_to(self, store: Store) -> None:
        """Hand them all over."""
        async with self._open() as notes:
            if notes:
                await store.write(
                    [Change(r.message, r.state) for r in map(_record, notes.values())]
                )
                notes.clear()

    async def start(self, ids: Sequence[str], worker: str) -> set[str]:
        return set()

    async def get(self, ids: Sequence[str]) -> list[Record]:
        async with self._open() as notes:
            return [_record(notes[key]) for key in ids if key in notes]

    async def page(
        self, state: TaskState, queue: str | None, limit: int, before: int | None
    ) -> list[Record]:
        async with self._open() as notes:
            records = sorted(map(_record, notes.values()), key=lambda record: -record.place)
        wanted = [r for r in records if queue in (None, r.message.queue) and r.state is state]
        return [record for record in wanted if before is None or record.place < before][:limit]

    async def oldest(self, queue: str) -> float | None:
        return None

    async def tallies(self) -> dict[str, Counter[str]]:
        tallies = defaultdict[str, Counter[str]](Counter)
        async with self._open() as notes:
            for record in map(_record, notes.values()):
                tallies[record.message.queue][TaskState.DEAD] += 1
        return dict(tallies)

    async def delete(self, ids: Sequence[str], state: TaskState) -> list[str]:
        if state is not TaskState.DEAD:
            return []
        async with self._open() as notes:
            return [key for key in ids if notes.pop(key, None)]

    async def claim(self, key: str, owner: str, lease: float) -> bytes | bool:
        raise NoStoreError

    async def release(self, key: str, owner: str, value: bytes | None, ttl: float) -> None:
        raise NoStoreError

    def news(self) -> AsyncGenerator[Sequence[str], None]:
        raise NoStoreError

    @asynccontextmanager
    async def _open(self) -> AsyncIterator[dict[str, Any]]:
        async with self._server.guard():
            await self._server.publisher()
        async with self._server.guard(_TO_READ_THEM_ALL), self._board.open() as notes:
            yield notes


def _record(note: Any) -> Record:
    properties, stamp = note.header.properties, stamp_of(note)
    queue, meta = properties.headers["queue"], bytes(properties.headers["meta"])
    message = Message(properties.correlation_id, queue, note.body, meta)
    return Record(message, TaskState.DEAD, stamp, stamp)
