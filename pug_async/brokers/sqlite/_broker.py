"""Queues in SQLite."""

import json
import time
from collections.abc import Sequence
from sqlite3 import Connection

from pug_async.brokers._interface import LONGEST_WAIT, Broker, Consumer
from pug_async.brokers._messages import (
    BATCH_TYPE,
    Change,
    Delivery,
    Depth,
    Message,
    Route,
    TaskState,
    new_id,
)
from pug_async.brokers.sqlite import _tables as tables
from pug_async.brokers.sqlite._database import Database
from pug_async.brokers.sqlite._store import SqliteStore
from pug_async.brokers.sqlite._tables import AMONG

_HELD = "SELECT count(*) FROM messages INDEXED BY messages_held WHERE queue = ? AND owner NOT NULL"
_LAPSED = "queue = ? AND due > 0 AND due <= ?"
_WAITING = (TaskState.QUEUED, TaskState.SCHEDULED)


class SqliteBroker(Broker):
    """See ``Broker``. What is published is synced to the disk."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.store = SqliteStore(database)

    async def publish(self, messages: Sequence[Message]) -> list[str]:
        return await self._database.write(lambda db: _publish(db, messages), sync=True)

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
        return _Consumer(self._database, queue, worker, lease, exclusive)

    async def depths(self) -> dict[str, Depth]:
        return await self._database.read(_depths)

    async def broadcast(self, topic: str, body: bytes) -> None:
        def copy(db: Connection) -> None:
            queues = [f"{topic}:{name}" for name in _subscribers(db, topic)]
            tables.enqueue(db, [Message(new_id(), q, body, b"", BATCH_TYPE) for q in queues])

        await self._database.write(copy, sync=True)

    async def subscribe(self, topic: str, name: str) -> None:
        statement = "INSERT OR IGNORE INTO subscribers VALUES (?, ?)"
        await self._database.write(lambda db: db.execute(statement, (topic, name)).close())

    async def unsubscribe(self, topic: str, name: str) -> None:
        def remove(db: Connection) -> None:
            db.execute("DELETE FROM subscribers WHERE topic = ? AND name = ?", (topic, name))
            tables.dequeue(db, "queue = ?", queue := f"{topic}:{name}")
            db.execute("DELETE FROM tallies WHERE queue = ? AND name = 'messages'", (queue,))

        await self._database.write(remove)

    async def subscribers(self, topic: str) -> list[str]:
        return await self._database.read(lambda db: _subscribers(db, topic))

    async def announce(self, worker: str, note: bytes) -> None:
        def announce(db: Connection) -> None:
            db.execute("REPLACE INTO heartbeats VALUES (?, ?, ?)", (worker, note, time.time()))
            db.execute("DELETE FROM heartbeats WHERE note = x'' OR at < ?", (time.time() - 60,))
            tables.sweep(db)

        await self._database.write(announce)

    async def heartbeats(self) -> list[bytes]:
        query, since = "SELECT note FROM heartbeats WHERE at > ?", time.time() - 60
        return await self._database.read(lambda db: [row[0] for row in db.execute(query, (since,))])

    async def close(self) -> None:
        await self.store.close()


class _Consumer(Consumer):
    def __init__(
        self, database: Database, queue: str, worker: str, lease: float, exclusive: bool
    ) -> None:
        self._database = database
        self._queue = queue
        self._worker = worker
        self._lease = lease
        self._exclusive = exclusive
        self._owner = new_id()
        self._held: set[int] = set()  # Only the database's thread touches it.

    async def take(self, limit: int) -> list[Delivery]:
        if not self._held and not await self._database.read(self._has_work):
            return []  # Without taking the write lock.
        return await self._database.write(lambda db: self._take(db, limit))

    async def wait(self) -> None:
        await self._database.until(self._has_work, LONGEST_WAIT)

    async def settle(self, outcomes: Sequence[tuple[Delivery, Change]]) -> None:
        receipts = [delivery.receipt for delivery, _ in outcomes]

        def settle(db: Connection) -> None:
            ours = tables.dequeue(db, f"seq {AMONG}", json.dumps(receipts))
            changes = []
            for delivery, change in outcomes:
                if delivery.receipt in ours or change.state is TaskState.SUCCEEDED:
                    changes.append(change)
                    ours.discard(delivery.receipt)  # After a stall, it may have taken one twice.
            made = tables.write(db, changes, new=False)
            tables.enqueue(db, [change.message for change in made if change.state in _WAITING])
            self._held.difference_update(receipts)

        await self._database.write(settle)

    async def renew(self) -> bool:
        return await self._database.write(lambda db: self._hold(db, time.time() + self._lease))

    async def close(self) -> None:
        if self._held:
            await self._database.write(lambda db: self._hold(db, 1.0))
            self._held = set()

    def _hold(self, db: Connection, until: float) -> bool:
        statement = f"UPDATE messages SET due = ? WHERE seq {AMONG} AND owner = ?"
        kept = db.execute(statement, (until, json.dumps(list(self._held)), self._owner))
        return kept.rowcount == len(self._held)

    def _is_its_turn(self, db: Connection) -> bool:
        if not self._exclusive:
            return True
        others: int = db.execute(
            f"{_HELD} AND NOT (owner = ? AND seq {AMONG})",
            (self._queue, self._owner, json.dumps(list(self._held))),
        ).fetchone()[0]
        return not others

    def _has_work(self, db: Connection) -> bool:
        query = "SELECT 1 FROM messages WHERE"
        if db.execute(f"{query} {_LAPSED}", (self._queue, time.time())).fetchone():
            return True
        ready = db.execute(f"{query} queue = ? AND due = 0", (self._queue,)).fetchone()
        return bool(ready) and self._is_its_turn(db)

    def _take(self, db: Connection, limit: int) -> list[Delivery]:
        now, queue = time.time(), self._queue
        db.execute(
            "UPDATE messages SET due = 0, redelivered = owner NOT NULL, owner = NULL"
            f" WHERE seq IN (SELECT seq FROM messages WHERE {_LAPSED} LIMIT 1000)",
            (queue, now),
        )
        if not self._is_its_turn(db):
            return []
        rows = db.execute(
            "UPDATE messages SET due = ?, owner = ? WHERE seq IN"
            " (SELECT seq FROM messages WHERE queue = ? AND due = 0 ORDER BY seq LIMIT ?)"
            " RETURNING seq, id, body, content_type, redelivered",
            (now + self._lease, self._owner, queue, limit),
        ).fetchall()
        tracked = [row[1] for row in rows if row[2] is None]
        done = tables.start(db, tracked, self._worker)
        records = tables.find(db, set(tracked) - done, "body, meta")
        deliveries, spent = [], []
        for seq, message_id, body, content_type, redelivered in sorted(rows):
            body, meta = records.get(message_id, (body, b""))
            if body is None:
                spent.append(seq)
            else:
                message = Message(message_id, queue, body, meta, content_type)
                deliveries.append(Delivery(message, seq, bool(redelivered)))
        if spent:
            tables.dequeue(db, f"seq {AMONG}", json.dumps(spent))
        self._held.update(delivery.receipt for delivery in deliveries)
        return deliveries


def _publish(db: Connection, messages: Sequence[Message]) -> list[str]:
    now, earlier = time.time(), {}
    for message in messages:
        if message.key:
            query = "SELECT value FROM keys WHERE key = ? AND expires > ?"
            if found := db.execute(query, (message.key, now)).fetchone():
                earlier[message.id] = found[0].decode()
            else:
                row = message.key, message.id.encode(), now + message.key_ttl
                db.execute("REPLACE INTO keys VALUES (?, NULL, ?, ?)", row)
    changes = [Change(m, m.state) for m in messages if m.id not in earlier]
    made = [change.message for change in tables.write(db, changes, new=True)]
    tables.enqueue(db, made)
    ids = earlier | {message.id: message.id for message in made}
    return [ids.get(message.id, "") for message in messages]


def _subscribers(db: Connection, topic: str) -> list[str]:
    return [row[0] for row in db.execute("SELECT name FROM subscribers WHERE topic = ?", (topic,))]


def _depths(db: Connection) -> dict[str, Depth]:
    depths, now = {}, time.time()
    later = "SELECT count(*) FROM messages WHERE queue = ? AND due > ?"
    first = "SELECT since FROM messages WHERE {} ORDER BY due, seq LIMIT 1"
    db.execute("BEGIN")
    with db:
        for queue, total in db.execute("SELECT queue, n FROM tallies WHERE name = 'messages'"):
            held = db.execute(f"{_HELD} AND due > ?", (queue, now)).fetchone()[0]
            unready = db.execute(later, (queue, now)).fetchone()[0]
            times = [
                *db.execute(first.format("queue = ? AND due = 0"), (queue,)),
                *db.execute(first.format(_LAPSED), (queue, now)),
            ]
            depths[queue] = Depth(total - unready, unready - held, held, min(times or [(None,)])[0])
    return depths
