"""Records and keys in SQLite."""

import heapq
import json
import time
from collections import Counter, defaultdict
from collections.abc import AsyncGenerator, Sequence
from sqlite3 import Connection
from typing import Any

from pug_async.brokers._interface import Store
from pug_async.brokers._messages import Change, Message, Record, TaskState
from pug_async.brokers.sqlite import _tables as tables
from pug_async.brokers.sqlite._database import Database

_LIVE = "(expires IS NULL OR expires > ?)"
_COLUMNS = "id, queue, state, stamp, worker, started_at, delay, meta"


class SqliteStore(Store):
    """See ``Store``."""

    def __init__(self, database: Database) -> None:
        super().__init__()
        self._database = database

    async def write(self, changes: Sequence[Change], *, new: bool = False) -> None:
        await self._database.write(lambda db: tables.write(db, changes, new=new))

    async def start(self, ids: Sequence[str], worker: str) -> set[str]:
        return await self._database.write(lambda db: tables.start(db, ids, worker))

    async def get(self, ids: Sequence[str]) -> list[Record]:
        query = f"SELECT {_COLUMNS}, body, result FROM records WHERE id {tables.AMONG} AND {_LIVE}"
        values = json.dumps(list(ids)), time.time()
        return await self._database.read(lambda db: list(map(_record, db.execute(query, values))))

    async def page(
        self, state: TaskState, queue: str | None, limit: int, before: int | None
    ) -> list[Record]:
        query = (
            f"SELECT {_COLUMNS}, x'', x'' FROM records WHERE state = ? AND queue = ? AND stamp < ?"
            f" AND {_LIVE} ORDER BY stamp DESC LIMIT ?"
        )

        def read(db: Connection) -> list[Record]:
            used = db.execute("SELECT queue FROM tallies WHERE name = ? AND n", (state.value,))
            rows = [
                row
                for (name,) in used.fetchall()
                if queue in (None, name)
                for row in db.execute(
                    query, (state.value, name, before or 2**62, time.time(), limit)
                )
            ]
            return list(map(_record, heapq.nlargest(limit, rows, key=lambda row: row[3])))

        return await self._database.read(read)

    async def oldest(self, queue: str) -> float | None:
        query = "SELECT min(stamp) / 1e6 FROM records WHERE state = 'queued' AND queue = ?"
        row = await self._database.read(lambda db: db.execute(query, (queue,)).fetchone())
        return float(row[0]) if row[0] else None

    async def tallies(self) -> dict[str, Counter[str]]:
        def read(db: Connection) -> dict[str, Counter[str]]:
            tables.sweep(db)
            found = defaultdict[str, Counter[str]](Counter)
            for queue, name, n in db.execute("SELECT * FROM tallies WHERE name != 'messages'"):
                found[queue][name] = n
            return dict(found)

        return await self._database.write(read)

    async def delete(self, ids: Sequence[str], state: TaskState) -> list[str]:
        where, values = f"id {tables.AMONG} AND +state = ?", (json.dumps(list(ids)), state.value)
        return await self._database.write(lambda db: tables.delete(db, where, *values))

    async def claim(self, key: str, owner: str, lease: float) -> bytes | bool:
        def claim(db: Connection) -> bytes | bool:
            now = time.time()
            query = "SELECT owner, value FROM keys WHERE key = ? AND expires > ?"
            holder, value = db.execute(query, (key, now)).fetchone() or (owner, None)
            if holder != owner:
                return False if value is None else bytes(value)
            db.execute("REPLACE INTO keys VALUES (?, ?, NULL, ?)", (key, owner, now + lease))
            return True

        return await self._database.write(claim)

    async def release(self, key: str, owner: str, value: bytes | None, ttl: float) -> None:
        def release(db: Connection) -> None:
            if value is None:
                db.execute("DELETE FROM keys WHERE key = ? AND owner = ?", (key, owner))
            else:
                db.execute(
                    "REPLACE INTO keys VALUES (?, NULL, ?, ?)", (key, value, time.time() + ttl)
                )
            tables.tell(db, [key])
            tables.sweep(db)

        await self._database.write(release, sync=True)

    async def news(self) -> AsyncGenerator[Sequence[str], None]:
        def since(db: Connection) -> list[tuple[int, str]]:
            return db.execute("SELECT * FROM news WHERE seq > ? ORDER BY seq", (last,)).fetchall()

        latest = "SELECT ifnull(max(seq), 0) FROM news"
        last: int = await self._database.read(lambda db: db.execute(latest).fetchone()[0])
        yield ()
        while True:
            rows = await self._database.until(since, 5.0)
            last = rows[-1][0] if rows else last
            yield [name for _, names in rows for name in json.loads(names)]

    async def close(self) -> None:
        await super().close()
        await self._database.close()


def _record(row: Any) -> Record:
    task_id, queue, state, stamp, worker, started_at, delay, meta, body, result = row
    message = Message(task_id, queue, body, meta, delay=delay)
    return Record(message, TaskState(state), stamp, stamp, worker, started_at, result)
