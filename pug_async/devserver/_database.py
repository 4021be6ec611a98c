"""The dev server's SQLite file: its tables, and running work on it off the loop."""

import asyncio
import sqlite3
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from pug_async._support import sqlite
from pug_async.errors import PugError

FORMAT_VERSION = 1

# Every time is in milliseconds since 1970.
_TABLES = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS events (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,  -- the order of arrival
    event_id TEXT, kind TEXT, minute INTEGER, time INTEGER, distinct_id TEXT, session_id TEXT,
    properties TEXT,  -- JSON, with every value as text, which is how Pug's filters see it
    shape INTEGER,
    UNIQUE (event_id, kind, minute)
);
CREATE INDEX IF NOT EXISTS events_by_time ON events (time, event_id);
CREATE INDEX IF NOT EXISTS events_by_kind ON events (kind, time, distinct_id);
CREATE INDEX IF NOT EXISTS events_by_user ON events (distinct_id, time, event_id, kind);

-- A kind with one set of property keys and their types, shared by all the events that have it.
CREATE TABLE IF NOT EXISTS shapes (
    shape INTEGER PRIMARY KEY, kind TEXT, types TEXT, events INTEGER DEFAULT 0, last_seen INTEGER
);
CREATE TABLE IF NOT EXISTS counts (
    span INTEGER, start INTEGER, kind TEXT, events INTEGER, PRIMARY KEY (span, start, kind)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS sessions (
    distinct_id TEXT, session_id TEXT, started INTEGER, ended INTEGER,
    events INTEGER, pageviews INTEGER, PRIMARY KEY (distinct_id, session_id)
) WITHOUT ROWID;

-- Profiles, and anonymous people, who have no external_id.
CREATE TABLE IF NOT EXISTS people (
    id TEXT PRIMARY KEY, external_id TEXT UNIQUE, traits TEXT DEFAULT '{{}}',
    created INTEGER, updated INTEGER, first_seen INTEGER, last_seen INTEGER
);
CREATE INDEX IF NOT EXISTS people_by_created ON people (created, id);
CREATE INDEX IF NOT EXISTS people_by_first_seen ON people (coalesce(first_seen, 0), id);
CREATE INDEX IF NOT EXISTS people_by_last_seen ON people (coalesce(last_seen, 0), id);
-- Whom each profile id, external id, alias and anonymous distinct_id stands for.
CREATE TABLE IF NOT EXISTS ids (id TEXT PRIMARY KEY, person TEXT) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS ids_by_person ON ids (person);

CREATE TABLE IF NOT EXISTS erasures (
    request_id TEXT PRIMARY KEY, external_id TEXT, profile_id TEXT, events INTEGER, time INTEGER
);
CREATE TABLE IF NOT EXISTS refusals (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    time INTEGER, what TEXT, distinct_id TEXT, kind TEXT, violations TEXT, item TEXT
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
PRAGMA journal_mode = WAL;
PRAGMA cache_size = -65536;
PRAGMA wal_autocheckpoint = 10000;
PRAGMA temp_store = MEMORY;
CREATE TEMP TABLE incoming (
    event_id TEXT, kind TEXT, minute INTEGER, time INTEGER, distinct_id TEXT, session_id TEXT,
    properties TEXT, shape INTEGER
);
"""
_P = ParamSpec("_P")
_T = TypeVar("_T")


def now() -> int:
    """Return the time as the tables hold it."""
    return time.time_ns() // 1_000_000


class Database:
    """One writer, and readers that never wait for it. Usable from any loop.

    With no folder, the file is a temporary one that ``close`` removes.
    """

    def __init__(self, folder: Path | None) -> None:
        with ExitStack() as stack:
            home = folder or Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix="pug-dev-"))
            )
            self._path = home / "dev-server.db"
            sqlite.make_private_folder(home)
            with suppress(FileExistsError):
                sqlite.make_private_file(self._path)
            if sqlite.format_version(self._path) > FORMAT_VERSION:
                raise PugError(
                    f"{self._path} is from a later pug-async: upgrade, or use another folder"
                )
            try:
                self._db = stack.enter_context(closing(sqlite.connect(self._path)))
                if folder is None:
                    self._db.execute("PRAGMA synchronous = OFF")
                self._db.executescript(_TABLES)
            except sqlite3.Error as error:
                raise PugError(f"cannot use {self._path} ({error}): use another folder") from error
            self._writer = stack.enter_context(ThreadPoolExecutor(1, "pug-dev-writer"))
            self._readers = stack.enter_context(ThreadPoolExecutor(4, "pug-dev-reader"))
            self.close = stack.pop_all().close

    async def write(
        self,
        work: Callable[Concatenate[sqlite3.Connection, _P], _T],
        *args: _P.args,
        **kwargs: _P.kwargs,
    ) -> _T:
        """Run ``work(db, ...)`` on the writer's thread. It opens its own transactions."""
        return await asyncio.wrap_future(self._writer.submit(work, self._db, *args, **kwargs))

    async def read(
        self,
        query: Callable[Concatenate[sqlite3.Connection, _P], _T],
        *args: _P.args,
        **kwargs: _P.kwargs,
    ) -> _T:
        """Run ``query(db, ...)`` on a reader's thread. Cancelling the wait stops the query."""
        opened: list[sqlite3.Connection] = []

        def run() -> _T:
            with self.snapshot() as db:
                opened.append(db)
                return query(db, *args, **kwargs)

        try:
            return await asyncio.wrap_future(self._readers.submit(run))
        except asyncio.CancelledError:
            with suppress(IndexError, sqlite3.ProgrammingError):  # not yet begun, or just ended
                opened[0].interrupt()
            raise

    def snapshot(self) -> "closing[sqlite3.Connection]":
        """Return a connection that sees the data as it is at its first query."""
        db = sqlite.connect(self._path)
        db.executescript("PRAGMA query_only = ON; PRAGMA mmap_size = 1073741824; BEGIN")
        return closing(db)
