"""Changing the tables: storing events and identifies, and erasing a person.

Each function runs inside its caller's transaction. Events go in with a few statements a batch,
since Python gives up the GIL at every step of a statement and may wait long to get it back.
"""

import hashlib
import json
import secrets
from collections.abc import Iterable, Sequence
from functools import lru_cache
from sqlite3 import Connection

from pug_async.devserver._database import now
from pug_async.devserver._values import as_texts, to_json, to_millis
from pug_async.encoding import Event, Identify

SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000
SPANS = (DAY, HOUR, MINUTE, SECOND)
"""The lengths of time by which the ``counts`` table totals events."""

_COLUMNS = "event_id, kind, minute, time, distinct_id, session_id, properties, shape"
_REPLACED = "SELECT events.* FROM incoming CROSS JOIN events USING (event_id, kind, minute)"
IDS_OF_PERSON = "SELECT id FROM ids WHERE person = :person"


def floor(column: str, span: int | str) -> str:
    """Return SQL that rounds a time down to a multiple of ``span``, before 1970 too."""
    return f"({column} - ({column} % {span} + {span}) % {span})"


def event_key(event: Event) -> tuple[str, str, int]:
    """Return what two events must share for Pug to keep only the later."""
    return event.event_id.lower(), event.kind, to_millis(event.timestamp) // MINUTE


def add_events(db: Connection, events: Sequence[Event]) -> None:
    """Store up to 1000 events with distinct ids. Each replaces any with the same key."""
    shapes: dict[int, tuple[str, str]] = {}
    cells: list[object] = []
    for event in events:
        properties = event.auto_properties | event.properties
        shape, types = _shape(event.kind, tuple(properties), tuple(map(type, properties.values())))
        shapes[shape] = event.kind, types
        cells += (*event_key(event), to_millis(event.timestamp), event.distinct_id)
        cells += (event.session_id.lower(), as_texts(properties), shape)
    db.execute(f"INSERT INTO incoming VALUES {_slots(8, len(events))}", cells)
    db.execute(
        f"INSERT OR IGNORE INTO shapes (shape, kind, types) VALUES {_slots(3, len(shapes))}",
        [cell for shape, rest in shapes.items() for cell in (shape, *rest)],
    )
    _tally(db, "SELECT * FROM incoming", +1)
    if db.execute(f"SELECT EXISTS ({_REPLACED})").fetchone()[0]:
        _tally(db, _REPLACED, -1)
    db.execute(
        f"""INSERT INTO events ({_COLUMNS}) SELECT * FROM incoming WHERE true
        ON CONFLICT (event_id, kind, minute) DO UPDATE SET
            time = excluded.time, distinct_id = excluded.distinct_id, shape = excluded.shape,
            session_id = excluded.session_id, properties = excluded.properties"""
    )
    db.execute(
        """INSERT OR IGNORE INTO ids SELECT distinct_id, distinct_id FROM incoming
        WHERE distinct_id NOT GLOB 'cookieless-*'"""
    )
    db.execute(
        """INSERT INTO people (id, created, updated, first_seen, last_seen)
        SELECT person, min(time), max(time), min(time), max(time)
        FROM incoming CROSS JOIN ids ON id = distinct_id WHERE true GROUP BY person
        ON CONFLICT (id) DO UPDATE SET
            first_seen = min(coalesce(first_seen, excluded.first_seen), excluded.first_seen),
            last_seen = max(coalesce(last_seen, excluded.last_seen), excluded.last_seen)"""
    )
    db.execute("DELETE FROM incoming")


def _slots(columns: int, rows: int) -> str:
    return ",".join([f"({','.join('?' * columns)})"] * rows)


@lru_cache(maxsize=1024)
def _shape(kind: str, keys: tuple[str, ...], types: tuple[type, ...]) -> tuple[int, str]:
    names = to_json({key: each.__name__ for key, each in zip(keys, types, strict=True)})
    digest = hashlib.blake2b(f"{kind}{names}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True), names


def _tally(db: Connection, events: str, sign: int, **values: object) -> None:
    """Add the events that a query selects to the running totals, or take them away."""
    spans = ",".join(f"({span})" for span in SPANS)
    for statement in (
        f"""WITH spans (span) AS (VALUES {spans}), seconds AS (
            SELECT {floor("time", SECOND)} AS second, kind, count(*) AS n
            FROM ({events}) GROUP BY 1, 2
        )
        INSERT INTO counts SELECT span, {floor("second", "span")}, kind, {sign} * n
        FROM seconds CROSS JOIN spans WHERE true
        ON CONFLICT (span, start, kind) DO UPDATE SET events = events + excluded.events""",
        f"""INSERT INTO sessions
        SELECT distinct_id, session_id, min(time), max(time),
            {sign} * count(*), {sign} * sum(kind = 'page_view')
        FROM ({events}) WHERE true GROUP BY 1, 2
        ON CONFLICT (distinct_id, session_id) DO UPDATE SET
            started = min(started, excluded.started), ended = max(ended, excluded.ended),
            events = events + excluded.events, pageviews = pageviews + excluded.pageviews""",
        f"""INSERT INTO shapes (shape, events, last_seen)
        SELECT shape, {sign} * count(*), max(time) FROM ({events}) WHERE true GROUP BY 1
        ON CONFLICT (shape) DO UPDATE SET events = events + excluded.events,
            last_seen = max(coalesce(last_seen, excluded.last_seen), excluded.last_seen)""",
    ):
        db.execute(statement, values)


def owner(db: Connection, any_id: str) -> str | None:
    """Return the id of the person whom a profile id, external id, alias or anonymous id names."""
    row = db.execute("SELECT person FROM ids WHERE id = ?", (any_id,)).fetchone()
    return row[0] if row else None


def apply_identify(db: Connection, identify: Identify) -> None:
    """Create or update a profile. Traits merge by top-level key, and the new value wins."""
    moment = now()
    found = db.execute(
        "SELECT id, traits FROM people WHERE external_id = ?", (identify.external_id,)
    ).fetchone()
    person, stored = found or (secrets.token_hex(10), "{}")
    traits = json.loads(stored) | identify.traits
    traits.pop("$ip", None)
    db.execute(
        """INSERT INTO people (id, external_id, traits, created, updated) VALUES (?, ?, ?, ?, ?)
        ON CONFLICT (id) DO UPDATE SET traits = excluded.traits, updated = excluded.updated""",
        (person, identify.external_id, to_json(traits), moment, moment),
    )
    if not found:
        db.execute("INSERT INTO ids VALUES (?, ?)", (person, person))
        _claim(db, identify.external_id, person)
    if identify.anonymous_id:
        _claim(db, identify.anonymous_id, person)


def _claim(db: Connection, alias: str, person: str) -> None:
    """Give an id, with its events, to a profile. The latest claim wins."""
    earlier = owner(db, alias)
    db.execute("INSERT OR REPLACE INTO ids VALUES (?, ?)", (alias, person))
    if earlier in {None, person}:
        return
    merged = db.execute(
        "SELECT traits FROM people WHERE id = ? AND ? IN (id, external_id)", (earlier, alias)
    ).fetchone()
    if merged:  # The id was all there was to that person, so the two are one.
        (own,) = db.execute("SELECT traits FROM people WHERE id = ?", (person,)).fetchone()
        traits = to_json(json.loads(merged[0]) | json.loads(own))
        db.execute("UPDATE people SET traits = ? WHERE id = ?", (traits, person))
        db.execute("UPDATE ids SET person = ? WHERE person = ?", (person, earlier))
        db.execute("DELETE FROM people WHERE id = ?", (earlier,))
    db.executemany(
        f"""UPDATE people SET (first_seen, last_seen) = (
            SELECT min(started), max(ended) FROM sessions WHERE distinct_id IN ({IDS_OF_PERSON})
        ) WHERE id = :person""",
        [{"person": person}, {"person": earlier}],
    )


def erase(db: Connection, ids: Iterable[str], person: str | None) -> int:
    """Remove a person and all that is stored under their ids. Returns how many events went."""
    theirs = "distinct_id = :id"
    erased = 0
    for each in ids:
        _tally(db, f"SELECT * FROM events WHERE {theirs}", -1, id=each)
        erased += db.execute(f"DELETE FROM events WHERE {theirs}", {"id": each}).rowcount
        db.execute(f"DELETE FROM sessions WHERE {theirs}", {"id": each})
        db.execute(f"DELETE FROM refusals WHERE {theirs}", {"id": each})
    db.execute("DELETE FROM shapes WHERE events = 0")
    db.execute("DELETE FROM ids WHERE person = ?", (person,))
    db.execute("DELETE FROM people WHERE id = ?", (person,))
    return erased


def remove_everything(db: Connection) -> None:
    """Empty every table."""
    tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
    for (table,) in db.execute(tables).fetchall():
        db.execute(f"DELETE FROM {table}")
