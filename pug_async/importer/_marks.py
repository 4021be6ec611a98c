"""Sets of marks on disk, where they cost no memory.

Marks go to SQLite joined in one blob, so that a thousand take one step outside the interpreter.
"""

import sqlite3
from collections import Counter

from pug_async.importer._table import CHUNK

MARK_BYTES = 16


def each_mark(blob: str) -> str:
    """Return the SQL that selects each ``mark`` in a blob."""
    return f"SELECT substr({blob}, at, {MARK_BYTES}) AS mark FROM places WHERE at < length({blob})"


def prepare(db: sqlite3.Connection) -> None:
    """Make the table that ``each_mark`` needs, and bound the connection's memory."""
    db.execute("PRAGMA cache_size=-4096")
    db.execute("CREATE TEMP TABLE places (at INTEGER PRIMARY KEY)")
    db.executemany("INSERT INTO places VALUES (?)", [(n * MARK_BYTES + 1,) for n in range(CHUNK)])


class Tally:
    """Counts how often each mark has come in one pass, in a file that SQLite itself removes."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        prepare(self._db)
        self._db.executescript(
            "PRAGMA journal_mode=OFF;"
            "CREATE TABLE seen (mark BLOB PRIMARY KEY, times INTEGER) WITHOUT ROWID;"
            "BEGIN"
        )

    def count(self, marks: list[bytes]) -> list[int]:
        """Return how many times each mark came before."""
        blob, each = [b"".join(marks)], each_mark("?1")
        before = self._db.execute(f"SELECT mark, times FROM ({each}) JOIN seen USING (mark)", blob)
        times = Counter(dict(before.fetchall()))
        self._db.execute(
            f"INSERT INTO seen SELECT mark, 1 FROM ({each}) WHERE true"
            " ON CONFLICT (mark) DO UPDATE SET times = times + 1",
            blob,
        )
        if not times and len(set(marks)) == len(marks):
            return [0] * len(marks)
        counts = []
        for mark in marks:
            counts.append(times[mark])
            times[mark] += 1
        return counts

    def close(self) -> None:
        """Remove the file."""
        self._db.close()
