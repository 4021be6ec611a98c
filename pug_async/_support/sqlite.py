"""Opening private, versioned SQLite files."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_MAGIC = b"SQLite format 3\0"


class _InMemory(sqlite3.Connection):
    """Closing it discards its data, so it stays open for as long as anything can reach it."""

    def __del__(self) -> None:
        self.close()


def make_private_folder(path: Path) -> None:
    """Create a folder, and each missing parent, so that only this user can enter it."""
    if not path.parent.exists():
        make_private_folder(path.parent)
    path.mkdir(mode=0o700, exist_ok=True)


def make_private_file(path: Path) -> None:
    """Create an empty file that only this user can read. SQLite gives its side files that mode."""
    os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


def connect(path: Path | None, *, busy_timeout: float = 5.0) -> sqlite3.Connection:
    """Open an existing file, or a database in memory, in autocommit mode.

    Any thread may use the connection, one at a time. Deleted rows are overwritten.
    """
    address = f"{path.absolute().as_uri()}?mode=rw" if path else ":memory:"
    db = sqlite3.connect(
        address,
        uri=True,
        timeout=busy_timeout,
        isolation_level=None,
        check_same_thread=False,
        factory=sqlite3.Connection if path else _InMemory,
    )
    try:
        db.executescript("PRAGMA secure_delete=ON; PRAGMA synchronous=NORMAL")
    except sqlite3.Error:
        db.close()
        raise
    return db


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
    """Hold the write lock for a block, and commit all of it or none."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield db


def format_version(path: Path) -> int:
    """Return a closed file's ``user_version``, without the recovery that opening it would run.

    Never call this on a file that this process has open: POSIX would drop SQLite's locks on it.
    """
    with path.open("rb") as file:
        header = file.read(64)
    return int.from_bytes(header[60:]) if header.startswith(_MAGIC) else 0
