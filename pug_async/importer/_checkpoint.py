"""What this machine has sent to one project: a mark for every row, and the batches in flight.

Rows are known by their marks and not by their places, so a file that was mended, extended or saved
again sends only what is new. The marks hold times and hashes, and no values.
"""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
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
CREATE TABLE IF NOT EXISTS sent (mark BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS recent (marks BLOB);
CREATE TABLE IF NOT EXISTS flights (first BLOB PRIMARY KEY, size INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS files (fingerprint TEXT PRIMARY KEY, plan TEXT) WITHOUT ROWID;
PRAGMA user_version={FORMAT};
INSERT OR IGNORE INTO sent
    SELECT substr(marks, at, {MARK_BYTES}) FROM recent CROSS JOIN places
    WHERE at < length(marks) ORDER BY 1;
DELETE FROM recent;
COMMIT;
"""
"""A batch's marks are appended to ``recent``, which is cheap in any order. The next import sorts
them into ``sent``. No import needs its own marks: it has a tally."""


class Checkpoint:
    """Held for one file's import. Blocking, and safe from any thread."""

    def __init__(self, folder: Path, fingerprint: str, plan: str) -> None:
        self._file = (fingerprint, plan)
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
            self.close = held.pop_all().close

    def check_plan(self) -> None:
        """Raise if this file's rows were sent as other events than they would be now."""
        query = "SELECT 1 FROM files WHERE fingerprint = ? AND plan != ?"
        if self._db.execute(query, self._file).fetchall():
            raise BadImportError(
                "it was imported before with other options, so its rows would arrive twice, as"
                " different events. Use the same options, or send it all again with --resend."
            )

    def sent(self, marks: list[bytes]) -> set[bytes]:
        """Return those of the marks that earlier imports delivered."""
        query = f"SELECT mark FROM ({each_mark('?1')}) JOIN sent USING (mark)"
        with self._mutex:
            return {mark for (mark,) in self._db.execute(query, [b"".join(marks)])}

    def forget(self, chunks: Iterable[list[bytes]]) -> None:
        """Let this file, which has these marks, go again."""
        statement = f"DELETE FROM sent WHERE mark IN ({each_mark('?1')})"
        for marks in chunks:
            self._db.execute(statement, [b"".join(marks)])
        self._db.execute("DELETE FROM files WHERE fingerprint = ?", self._file[:1])

    def begin(self, marks: Sequence[bytes]) -> None:
        """Record that a batch is about to leave."""
        with self._writing() as db:
            db.execute("REPLACE INTO files VALUES (?, ?)", self._file)
            db.execute("REPLACE INTO flights VALUES (?, ?)", (marks[0], len(marks)))

    def finish(self, first: bytes, delivered: list[bytes]) -> None:
        """Record what became of that batch."""
        with self._writing() as db:
            db.execute("DELETE FROM flights WHERE first = ?", [first])
            db.execute("INSERT INTO recent VALUES (?)", [b"".join(delivered)])

    @contextmanager
    def _writing(self) -> Iterator[Connection]:
        with self._mutex, sqlite.transaction(self._db) as db:
            yield db
