"""The embedded back end: one file that any number of processes on a machine share."""

import os
import sqlite3
from pathlib import Path

from pug_async.brokers._interface import Broker, Store
from pug_async.brokers.sqlite._broker import SqliteBroker
from pug_async.brokers.sqlite._database import Database

__all__ = ["connect", "locate"]


def locate(target: str | os.PathLike[str] | sqlite3.Connection) -> tuple[Path, str]:
    """Return the file. A connection only names it: ours must run on a thread of our own."""
    if isinstance(target, sqlite3.Connection):
        name = target.execute("PRAGMA database_list").fetchone()[2]
    elif isinstance(target, str):
        name = target.removeprefix("sqlite:///") if target.startswith("sqlite:///") else ""
    else:
        name = os.fspath(target)
    if name in {"", ":memory:"}:
        raise ValueError(
            "a SQLite broker needs a file: use sqlite:///relative.db or sqlite:////absolute.db"
        )
    path = Path(name).expanduser().absolute()
    return path, f"sqlite:///{path}"


def connect(path: Path, _store: Store | None) -> Broker:
    """Return the broker in a file."""
    return SqliteBroker(Database(path))
