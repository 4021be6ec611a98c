"""One spool file: the only code that knows its format."""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

from isal.isal_zlib import crc32

from pug_async._support import sqlite
from pug_async.pipeline.spool._lock import Lock

FORMAT = 1
DEAD_LETTER_LIFE = 7 * 86_400
STORE_ERRORS = (sqlite3.Error, OSError)

_SIDE_FILES = ("-wal", "-shm")
# A run is what one round of packing added to a batch. Runs of one batch, joined in the order of
# their ids, are its request. Times are nanoseconds since 1970.
_SCHEMA = f"""
PRAGMA page_size=16384;
PRAGMA auto_vacuum=INCREMENTAL;
BEGIN;
CREATE TABLE about (destination TEXT NOT NULL, synced_at INTEGER NOT NULL);
CREATE TABLE runs (
    id INTEGER PRIMARY KEY, lane TEXT NOT NULL, batch INTEGER NOT NULL, count INTEGER NOT NULL,
    queued_at INTEGER NOT NULL, crc INTEGER NOT NULL, body BLOB NOT NULL
);
CREATE INDEX runs_by_batch ON runs (lane, batch);
CREATE TABLE seals (lane TEXT, batch INTEGER, PRIMARY KEY (lane, batch)) WITHOUT ROWID;
CREATE TABLE dead (
    id INTEGER PRIMARY KEY, lane TEXT NOT NULL, queued_at INTEGER NOT NULL,
    failed_at INTEGER NOT NULL, error TEXT NOT NULL, body BLOB NOT NULL
);
PRAGMA user_version={FORMAT};
COMMIT;
"""


class Run(NamedTuple):
    """Packed items to add to a batch."""

    lane: str
    batch: int
    length: int
    queued_at: int
    body: bytes


class StoredBatch(NamedTuple):
    """A batch as the file lists it."""

    lane: str
    key: int
    length: int
    size: int
    queued_at: int
    sealed: bool


class DeadLetter(NamedTuple):
    """One item that the server refused for good."""

    lane: str
    queued_at: int
    failed_at: int
    error: str
    body: bytes


class Store:
    """A SQLite file, or the same in memory. Its methods raise ``STORE_ERRORS``."""

    def __init__(self, path: Path | None, lock: Lock | None = None) -> None:
        self.path = path
        self.damaged = False
        self._lock = lock
        self._connection: sqlite3.Connection | None = None
        self._unsynced = self._unscrubbed = True

    @classmethod
    def create(cls, path: Path | None, destination: str) -> Self:
        """Make a new, empty store."""
        store = cls(path, Lock.acquire(path) if path else None)
        try:
            if path:
                sqlite.make_private_file(path)
            # Made before the switch to a write-ahead log, so the version is in the file's header.
            store._db.executescript(f"PRAGMA synchronous=OFF; {_SCHEMA}")
            store._db.execute("INSERT INTO about VALUES (?, 0)", (destination,))
            store._db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL")
        except STORE_ERRORS:
            store.destroy()
            raise
        return store

    @property
    def _db(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = sqlite.connect(self.path)
        return self._connection

    @property
    def is_durable(self) -> bool:
        """Whether it is a file that the next process can find and read."""
        return self.path is not None and not self.damaged and os.path.exists(self.path)  # noqa: PTH110

    def version(self) -> int:
        """Return the format that it was written in."""
        return int(self._db.execute("PRAGMA user_version").fetchone()[0])

    def destination(self) -> str:
        """Return where its items are bound."""
        return str(self._db.execute("SELECT max(destination) FROM about").fetchone()[0])

    def redirect(self, destination: str) -> None:
        """Record a new destination."""
        self._db.execute("UPDATE about SET destination = ?", (destination,))

    def batches(self) -> list[StoredBatch]:
        """List the batches, oldest first."""
        rows = self._db.execute(
            "SELECT lane, CAST(batch AS INT), CAST(total(count) AS INT),"
            " CAST(total(length(body)) AS INT), CAST(min(queued_at) AS INT),"
            " (lane, batch) IN (SELECT lane, batch FROM seals)"
            " FROM runs GROUP BY lane, batch ORDER BY batch"
        )
        return [StoredBatch(*row) for row in rows]

    def append(self, run: Run) -> None:
        """Add a run to its batch."""
        self._unsynced = True
        self._db.execute(
            "INSERT INTO runs (lane, batch, count, queued_at, body, crc) VALUES (?, ?, ?, ?, ?, ?)",
            (*run, crc32(run.body)),
        )

    def read(self, lane: str, batch: int) -> bytes:
        """Return a batch's request."""
        rows = self._db.execute(
            "SELECT body, crc FROM runs WHERE lane = ? AND batch = ? ORDER BY id", (lane, batch)
        ).fetchall()
        if not rows or any(type(body) is not bytes or crc32(body) != crc for body, crc in rows):
            raise sqlite3.DatabaseError("a batch does not match its checksum")
        return b"".join(body for body, _ in rows)

    def seal(self, lane: str, batch: int) -> None:
        """Note that a batch may have reached the server, and so must not be regrouped."""
        self._db.execute("INSERT OR IGNORE INTO seals VALUES (?, ?)", (lane, batch))

    def replace(
        self,
        lane: str,
        batches: Iterable[int],
        runs: Iterable[Run] = (),
        dead: Iterable[DeadLetter] = (),
    ) -> None:
        """Remove batches and add what is left of them, all at once or not at all."""
        with self._deleting() as db:
            for batch in batches:
                db.execute("DELETE FROM runs WHERE lane = ? AND batch = ?", (lane, batch))
                db.execute("DELETE FROM seals WHERE lane = ? AND batch = ?", (lane, batch))
            for run in runs:
                self.append(run)
            for letter in dead:
                db.execute("INSERT INTO dead VALUES (NULL, ?, ?, ?, ?, ?)", letter)

    def dead_letters(self) -> dict[int, DeadLetter]:
        """Return the dead letters by id, oldest first."""
        rows = self._db.execute("SELECT * FROM dead ORDER BY id")
        return {row[0]: DeadLetter(*row[1:]) for row in rows}

    def dead_size(self) -> int:
        """Return the bytes that dead letters take."""
        return int(self._db.execute("SELECT total(length(body)) FROM dead").fetchone()[0])

    def remove_dead(self, ids: Iterable[int]) -> None:
        """Remove dead letters."""
        if rows := [(each,) for each in ids]:
            with self._deleting() as db:
                db.executemany("DELETE FROM dead WHERE id = ?", rows)

    def trim_dead(self, room: int) -> None:
        """Remove expired dead letters, and the oldest of any beyond ``room`` bytes."""
        rows = self._db.execute(
            "SELECT id FROM (SELECT id, failed_at, sum(length(body)) OVER (ORDER BY id DESC)"
            " AS size FROM dead) WHERE size > ? OR failed_at < ?",
            (room, time.time_ns() - DEAD_LETTER_LIFE * 10**9),
        ).fetchall()
        self.remove_dead(each for (each,) in rows)

    def sync(self) -> bool:
        """Get everything onto the disk itself, so that it outlasts a power cut."""
        if self._unsynced:
            # A checkpoint syncs both files, but only if it has a page to move.
            self._db.execute("UPDATE about SET synced_at = ?", (time.time_ns(),))
            self._unsynced = bool(self._db.execute("PRAGMA wal_checkpoint(FULL)").fetchone()[0])
        return not self._unsynced

    def scrub(self, *, sync: bool = True) -> None:
        """Give back free pages, and empty the log, which still holds what was deleted.

        A store with nothing in it has nothing to lose in a power cut, and can do without ``sync``.
        """
        if self._unscrubbed and self.path:
            self._unscrubbed, self._unsynced = False, self._unsynced or not sync
            try:
                self._db.executescript(
                    f"PRAGMA synchronous={'NORMAL' if sync else 'OFF'};"
                    "PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)"
                )
            finally:
                self._db.execute("PRAGMA synchronous=NORMAL")

    def touch(self) -> None:
        """Show that the file is still claimed."""
        if self.path:
            with suppress(OSError):
                os.utime(self.path)

    def move(self, folder: Path) -> None:
        """Let go of the file, and leave it in another project's folder."""
        if self.path:
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            self._close_connection()
            self.path.rename(folder / self.path.name)
        self.close()

    def disconnect(self) -> None:
        """Close the connection until it is next needed. None may cross a fork."""
        if self._connection and self.is_durable:
            self._connection.close()
            self._connection = None

    def reconnect(self) -> None:
        """Open the file again while that is easy: descriptors and disk space can run out later."""
        with suppress(*STORE_ERRORS):
            self.version()

    def disown(self) -> None:
        """In a forked child, let go of the copy of the parent's lock."""
        if self._lock:
            self._lock.release()

    def close(self) -> None:
        """Leave the file for another client, or set it aside if it is damaged."""
        self._close_connection()
        self.touch()
        if self.path and self.damaged:
            for suffix in ("", *_SIDE_FILES):
                with suppress(OSError):
                    Path(f"{self.path}{suffix}").rename(f"{self.path}.damaged{suffix}")
        if self._lock:
            self._lock.release(remove=not self.is_durable)

    def destroy(self) -> None:
        """Remove the file, unless it is damaged."""
        if self.path and not self.damaged:
            with suppress(*STORE_ERRORS):
                if self._connection:
                    self._connection.execute("PRAGMA synchronous=OFF")
            self._close_connection()
            for suffix in ("", *_SIDE_FILES):
                with suppress(OSError):
                    Path(f"{self.path}{suffix}").unlink()
        self.close()

    def _close_connection(self) -> None:
        if self._connection:
            with suppress(*STORE_ERRORS):
                self._connection.close()
            self._connection = None

    @contextmanager
    def _deleting(self) -> Iterator[sqlite3.Connection]:
        self._unscrubbed = True
        with sqlite.transaction(self._db) as db:
            yield db


def is_damage(error: BaseException) -> bool:
    """Tell a corrupt file from a full or failing disk, which raises a subclass."""
    return type(error) is sqlite3.DatabaseError or "no such table" in str(error)
