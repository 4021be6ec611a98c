"""Changes to the tables. Each function runs inside its caller's transaction."""

import json
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from sqlite3 import Connection
from typing import Any

from pug_async.brokers._messages import Change, Message, TaskState

AMONG = "IN (SELECT value FROM json_each(?))"
"""Takes a JSON list, so that one statement serves for any number of values."""
_NEWS_KEPT = 1000
_SWEPT_AT_ONCE = 2000

Tally = Counter[tuple[str, str]]
"""What to add to each queue's named counts. Counting a million rows would be slow."""


def stamps(db: Connection, count: int) -> range:
    """Return unused stamps, from now on."""
    first = max(db.execute("SELECT stamp FROM clock").fetchone()[0], time.time_ns() // 1000)
    db.execute("UPDATE clock SET stamp = ?", (first + count,))
    return range(first, first + count)


def add_up(db: Connection, tally: Tally) -> None:
    """Apply a tally."""
    db.executemany(
        "INSERT INTO tallies VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET n = n + excluded.n",
        [(*key, n) for key, n in tally.items()],
    )


def tell(db: Connection, names: Sequence[str]) -> None:
    """Leave news for those who wait."""
    if names:
        seq = db.execute("INSERT INTO news VALUES (NULL, ?)", (json.dumps(names),)).lastrowid
        db.execute("DELETE FROM news WHERE seq < ? - ?", (seq, _NEWS_KEPT))


def find(db: Connection, ids: Iterable[str], columns: str) -> dict[str, Any]:
    """Return some columns of the records that exist, by id."""
    rows = db.execute(f"SELECT id, {columns} FROM records WHERE id {AMONG}", (json.dumps([*ids]),))
    return {row[0]: row[1:] for row in rows}


def write(db: Connection, changes: Sequence[Change], *, new: bool) -> list[Change]:
    """Record changes, and return those that were not stale."""
    known = find(db, (change.message.id for change in changes), "queue, state, stamp")
    now, tally = time.time(), Tally()
    rows, made, ended = [], [], []
    for change, stamp in zip(changes, stamps(db, len(changes)), strict=True):
        message, state, result, ttl = change
        queue, before, last = known.get(message.id, ("", "", 0))
        if before == TaskState.SUCCEEDED or (new and message.replaces != last):
            continue
        made.append(change)
        if not new:
            tally[message.queue, change.counter] += 1
        if message.meta:
            if before:
                tally[queue, before] -= 1
            tally[message.queue, state] += 1
            known[message.id] = message.queue, state, stamp
            expires = now + ttl if state is TaskState.SUCCEEDED else None
            head = message.id, message.queue, state.value, stamp, message.delay, expires
            rows.append((*head, message.meta, message.body, result))
            if expires or state is TaskState.DEAD:
                ended.append(message.id)
    db.executemany(
        "INSERT INTO records (id, queue, state, stamp, delay, expires, meta, body, result)"
        " VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT DO UPDATE SET"
        " queue = ?2, state = ?3, stamp = ?4, delay = ?5, expires = ?6, meta = ?7, result = ?9",
        rows,
    )
    add_up(db, tally)
    tell(db, ended)
    if ended:
        sweep(db)
    return made


def start(db: Connection, ids: Sequence[str], worker: str) -> set[str]:
    """Mark records as running, and return the ids of those that have succeeded."""
    known, tally, rows, done = find(db, ids, "queue, state"), Tally(), [], set()
    for (task_id, (queue, state)), stamp in zip(known.items(), stamps(db, len(known)), strict=True):
        if state == TaskState.SUCCEEDED:
            done.add(task_id)
        else:
            tally[queue, state] -= 1
            tally[queue, TaskState.RUNNING] += 1
            rows.append((stamp, worker, stamp / 1e6, task_id))
    db.executemany(
        "UPDATE records SET state = 'running', stamp = ?, worker = ?, started_at = ? WHERE id = ?",
        rows,
    )
    add_up(db, tally)
    return done


def delete(db: Connection, where: str, *values: object) -> list[str]:
    """Delete records, and return their ids."""
    rows = db.execute(f"DELETE FROM records WHERE {where} RETURNING id, queue, state", values)
    tally, ids = Tally(), []
    for task_id, queue, state in rows:
        tally[queue, state] -= 1
        ids.append(task_id)
    add_up(db, tally)
    return ids


def sweep(db: Connection) -> None:
    """Delete some of what has expired: more than any one call adds."""
    expired = f"rowid IN (SELECT rowid FROM {{}} WHERE expires < ? LIMIT {_SWEPT_AT_ONCE})"
    delete(db, expired.format("records"), time.time())
    db.execute(f"DELETE FROM keys WHERE {expired.format('keys')}", (time.time(),))


def enqueue(db: Connection, messages: Sequence[Message]) -> None:
    """Put messages at the end of their queues."""
    now = time.time()
    db.executemany(
        "INSERT INTO messages (queue, id, body, content_type, since, due) VALUES (?,?,?,?,?,?)",
        [
            (m.queue, m.id, None, "", now + m.delay, m.delay and now + m.delay)
            if m.meta
            else (m.queue, m.id, m.body, m.content_type, now, 0)
            for m in messages
        ],
    )
    add_up(db, Tally((message.queue, "messages") for message in messages))


def dequeue(db: Connection, where: str, *values: object) -> set[int]:
    """Delete messages, and return their numbers."""
    rows = db.execute(f"DELETE FROM messages WHERE {where} RETURNING seq, queue", values).fetchall()
    tally = Tally()
    tally.subtract((queue, "messages") for _, queue in rows)
    add_up(db, tally)
    return {seq for seq, _ in rows}
