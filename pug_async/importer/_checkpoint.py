"""What this machine has sent to one project: a mark for every row, and the batches in flight.

Rows are known by their marks and not by their places, so a file that was mended, extended or saved
again sends only what is new. The marks hold times and hashes, and no values.

Each mark has an origin, which is the file that sent it. A file keeps its origin when it is moved,
or changed in its place.
"""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from hashlib import blake2b
from pathlib import Path
from sqlite3 import Connection

from pug_async._support import sqlite
from pug_async.errors import PugError
from pug_async.importer._errors import BadImportError
from pug_async.importer._marks import MARK_BYTES, each_mark, prepare
from pug_async.pipeline.spool._lock import Lock

FORMAT = 1
_SCHEMA = f"""
PRAGMA journal_mode=WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS sent (mark BLOB PRIMARY KEY, origin INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS recent (marks BLOB, origin INTEGER);
CREATE TABLE IF NOT EXISTS flights (first BLOB PRIMARY KEY, size INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS files (
    fingerprint TEXT, plan TEXT, place INTEGER, origin INTEGER, PRIMARY KEY (fingerprint, place)
);
PRAGMA user_version={FORMAT};
INSERT OR IGNORE INTO sent
    SELECT substr(marks, at, {MARK_BYTES}), origin FROM recent CROSS JOIN places
    WHERE at < length(marks) ORDER BY 1;
DELETE FROM recent;
COMMIT;
"""
"""A batch's marks are appended to ``recent``, which is cheap in any order. The next import sorts
them into ``sent``. No import needs its own marks: it has a tally."""


class Checkpoint:
    """Held for one file's import. Blocking, and safe from any thread."""

    def __init__(self, folder: Path, fingerprint: str, plan: str, file: Path | None) -> None:
        self._file = (fingerprint, plan)
        self._place = _number(file.resolve() if file else fingerprint)
        self._mutex = threading.Lock()
        sqlite.make_private_folder(folder)
        with ExitStack() as held:
            if (lock := Lock.acquire(folder / fingerprint)) is None:
                raise PugError("another process is importing this file. Wait for it to end.")
            held.callback(lock.release)
            with suppress(FileExistsError):
                sqlite.make_private_file(path := folder / "sent.db")
            self._db = sqlite.connect(path, busy_timeout=600)
            held.callback(self._db.close)
            if self._db.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
                raise BadImportError(f"{path} is from a later release. Upgrade pug-async.")
            prepare(self._db)
            self._db.executescript(_SCHEMA)
            self.flights: dict[bytes, int] = dict(self._db.execute("SELECT * FROM flights"))
            """The size of each batch that may have arrived, by its first mark."""
            known = self._db.execute(
                "SELECT origin FROM files WHERE fingerprint = ?1 OR place = ?2"
                " ORDER BY fingerprint = ?1 DESC, rowid DESC",
                (fingerprint, self._place),
            ).fetchall()
            self.origin: int = known[0][0] if known else _number(fingerprint)
            # The plan stays empty until a batch leaves.
            row = (fingerprint, self._place, self.origin)
            self._db.execute("INSERT OR IGNORE INTO files VALUES (?, '', ?, ?)", row)
            self.close = held.pop_all().close

    def check_plan(self) -> None:
        """Raise if this file's rows were sent as other events than they would be now."""
        query = "SELECT 1 FROM files WHERE fingerprint = ? AND plan NOT IN (?, '')"
        if self._db.execute(query, self._file).fetchall():
            raise BadImportError(
                "it was imported before with other options, so its rows would arrive twice, as"
                " different events. Use the same options, or send it all again with --resend."
            )

    def sent(self, marks: list[bytes]) -> dict[bytes, int]:
        """Return those of the marks that earlier imports delivered, each with its origin."""
        query = f"SELECT mark, origin FROM ({each_mark('?1')}) JOIN sent USING (mark)"
        with self._mutex:
            return dict(self._db.execute(query, [b"".join(marks)]))

    def forget(self, marks: list[bytes]) -> None:
        """Let this file's rows that have these marks go again, under any options."""
        with self._writing() as db:
            db.execute(f"DELETE FROM sent WHERE mark IN ({each_mark('?1')})", [b"".join(marks)])
            db.execute("UPDATE files SET plan = '' WHERE fingerprint = ?", self._file[:1])

    def begin(self, marks: Sequence[bytes]) -> None:
        """Record that a batch is about to leave."""
        with self._writing() as db:
            db.execute("UPDATE files SET plan = ?2 WHERE fingerprint = ?1", self._file)
            db.execute("REPLACE INTO flights VALUES (?, ?)", (marks[0], len(marks)))

    def finish(self, first: bytes, delivered: list[bytes]) -> None:
        """Record what became of that batch."""
        with self._writing() as db:
            db.execute("DELETE FROM flights WHERE first = ?", [first])
            db.execute("INSERT INTO recent VALUES (?, ?)", (b"".join(delivered), self.origin))

    @contextmanager
    def _writing(self) -> Iterator[Connection]:
        with self._mutex, sqlite.transaction(self._db) as db:
            yield db


def _number(name: str | Path) -> int:
    """Return a digest that SQLite stores in six bytes."""
    return int.from_bytes(blake2b(os.fsencode(name), digest_size=6).digest(), signed=True)
