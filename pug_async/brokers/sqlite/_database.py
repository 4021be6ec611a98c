"""The file, its tables, and the thread on which they are used."""

import asyncio
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pug_async._support import sqlite
from pug_async._support.forks import abandon, reset_after_fork
from pug_async._support.threads import Worker
from pug_async.brokers._errors import BrokerError
from pug_async.brokers._interface import FORMAT
from pug_async.brokers._messages import RELAY, TOPICS

_T = TypeVar("_T")
_PATIENCE = 10.0
_APPLICATION = int.from_bytes(b"PugQ")
_FIRST_PAUSE, _LONGEST_PAUSE = 0.002, 0.05

# A row of `messages` is ready while `due` is 0. Otherwise `due` is when its delay ends, or with an
# owner, its lease. The body of a tracked message is in its record.
_SCHEMA = f"""
CREATE TABLE messages (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, queue TEXT NOT NULL, id TEXT NOT NULL, body BLOB,
    content_type TEXT NOT NULL, since REAL NOT NULL, due REAL NOT NULL, owner TEXT,
    redelivered INTEGER NOT NULL DEFAULT 0);
CREATE INDEX messages_by_due ON messages (queue, due);
CREATE INDEX messages_held ON messages (queue) WHERE owner IS NOT NULL;
CREATE TABLE records (
    id TEXT NOT NULL UNIQUE, queue TEXT NOT NULL, state TEXT NOT NULL, stamp INTEGER NOT NULL,
    worker TEXT NOT NULL DEFAULT '', started_at REAL NOT NULL DEFAULT 0, delay REAL NOT NULL,
    expires REAL, meta BLOB NOT NULL, body BLOB NOT NULL, result BLOB NOT NULL DEFAULT x'');
CREATE INDEX records_by_state ON records (state, queue, stamp);
CREATE INDEX records_expiring ON records (expires) WHERE expires IS NOT NULL;
CREATE TABLE tallies (queue TEXT, name TEXT, n INTEGER, PRIMARY KEY (queue, name)) WITHOUT ROWID;
CREATE TABLE keys (key TEXT PRIMARY KEY, owner TEXT, value BLOB, expires REAL NOT NULL);
CREATE INDEX keys_expiring ON keys (expires);
CREATE TABLE news (seq INTEGER PRIMARY KEY AUTOINCREMENT, names TEXT NOT NULL);
CREATE TABLE subscribers (topic TEXT, name TEXT, PRIMARY KEY (topic, name)) WITHOUT ROWID;
CREATE TABLE heartbeats (worker TEXT PRIMARY KEY, note BLOB NOT NULL, at REAL NOT NULL);
CREATE TABLE clock (stamp INTEGER NOT NULL);
INSERT INTO clock VALUES (0);
INSERT INTO subscribers VALUES {", ".join(str((topic, RELAY)) for topic in TOPICS)};
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT}
"""


class Database:
    """Runs plain functions of a connection, in order and off the loop."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._thread = Worker("pug-broker")
        self._db: sqlite3.Connection | None = None
        self._written = asyncio.Event()
        reset_after_fork(self, lambda inherited: abandon(inherited._db))

    async def read(self, job: Callable[[sqlite3.Connection], _T]) -> _T:
        """Run queries."""
        return await self._thread.run(self._run, job)

    async def write(self, job: Callable[[sqlite3.Connection], _T], *, sync: bool = False) -> _T:
        """Run one transaction. With ``sync`` it is on the disk itself before this returns."""

        def transact(db: sqlite3.Connection) -> _T:
            db.execute(f"PRAGMA synchronous={'FULL' if sync else 'NORMAL'}")
            with sqlite.transaction(db):
                return job(db)

        result = await self.read(transact)
        self._written.set()
        self._written = asyncio.Event()
        return result

    async def until(self, look: Callable[[sqlite3.Connection], _T], timeout: float) -> _T:
        """Return the first true answer to a query, or the last one after ``timeout``.

        Our own writes wake it. SQLite cannot signal another process's, so it looks for those at
        lengthening intervals.
        """
        deadline, pause = time.monotonic() + timeout, _FIRST_PAUSE
        while True:
            written = self._written
            if (found := await self.read(look)) or time.monotonic() >= deadline:
                return found
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await written.wait()
            pause = min(pause * 2, _LONGEST_PAUSE)

    async def close(self) -> None:
        """Close the connection. Using it again reopens it."""
        await self._thread.run(self._disconnect)
        self._thread.retire()

    def _disconnect(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def _run(self, job: Callable[[sqlite3.Connection], _T]) -> _T:
        try:
            return job(self._db or self._connect())
        except (sqlite3.Error, OSError) as error:
            self._disconnect()
            raise BrokerError(
                f"cannot use {self._path}: {error}. Check the path, its permissions and the disk"
            ) from error

    def _connect(self) -> sqlite3.Connection:
        sqlite.make_private_folder(self._path.parent)
        with suppress(FileExistsError):
            sqlite.make_private_file(self._path)
        self._db = db = sqlite.connect(self._path, busy_timeout=_PATIENCE)
        if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
            _create(db)
        if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION:
            problem = "holds other data: give the broker a file of its own"
        elif db.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
            problem = "was written by a later release: upgrade pug-async"
        else:
            db.execute("PRAGMA cache_size=-32000")
            return db
        self._disconnect()
        raise BrokerError(f"{self._path} {problem}")


def _create(db: sqlite3.Connection) -> None:
    deadline = time.monotonic() + _PATIENCE
    while True:  # This pragma does not wait for a process that is doing the same.
        try:
            db.execute("PRAGMA journal_mode=WAL")
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    with sqlite.transaction(db):
        if not db.execute("SELECT 1 FROM sqlite_master").fetchone():
            for statement in _SCHEMA.split(";"):
                db.execute(statement)
