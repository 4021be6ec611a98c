"""Events in the order of their arrival, with typed properties. Pug has no RPC for this."""

from dataclasses import dataclass
from sqlite3 import Connection
from typing import Any, NamedTuple

from pug_async.devserver._activity import BY_USER, EVENT_COLUMNS, selected, split
from pug_async.devserver._sql import Sql, every
from pug_async.devserver._values import from_millis, from_texts, to_json
from pug_async.encoding import Event
from pug_async.encoding._location import LOCATION_FIELDS


@dataclass(frozen=True, slots=True)
class StoredEvent:
    """An event and its place in the order of arrival. A resend keeps the first copy's place."""

    seq: int
    event: Event


class Progress(NamedTuple):
    """How much is stored, and the ``seq`` of the latest event and the latest refusal."""

    events: int
    last_event: int
    last_refusal: int
    people: int


def progress(db: Connection) -> Progress:
    """Return figures that are cheap enough to poll."""
    row = db.execute(
        """SELECT (SELECT sum(events) FROM shapes), (SELECT max(seq) FROM events),
        (SELECT max(seq) FROM refusals), (SELECT count(*) FROM people)"""
    ).fetchone()
    return Progress(*(each or 0 for each in row))


def arrivals(
    db: Connection,
    *,
    after: int | None = None,
    before: int | None = None,
    limit: int = 100,
    where: Any = None,
    search: str = "",
) -> list[StoredEvent]:
    """Return the latest events between two ``seq`` values, newest first.

    ``where`` is a valid ``GetEventExplorerRequest``. ``search`` is text to find in the kind, the
    ids or the properties, whatever the case of its ASCII letters.
    """
    sql = Sql(db)
    conditions = [f"seq > {sql.bind(after or 0)}"]
    if before is not None:
        conditions.append(f"seq < {sql.bind(before)}")
    if where is not None:
        conditions.append(selected(sql, where))
    if search:
        plain, in_json = (sql.bind(_containing(each)) for each in (search, to_json(search)[1:-1]))
        conditions.append(
            f"""(kind LIKE {plain} ESCAPE '!' OR distinct_id LIKE {plain} ESCAPE '!'
            OR event_id LIKE {plain} ESCAPE '!' OR properties LIKE {in_json} ESCAPE '!')"""
        )
    source = BY_USER if where is not None and where.distinct_id else "events NOT INDEXED"
    return _stored(sql, source, every(conditions), limit)


def _containing(text: str) -> str:
    return "%" + "".join(f"!{c}" if c in "%_!" else c for c in text[:1024]) + "%"


def event_by_id(db: Connection, event_id: str) -> StoredEvent | None:
    """Return the latest event to arrive with an id."""
    sql = Sql(db)
    return next(iter(_stored(sql, "events", f"event_id = {sql.bind(event_id.lower())}", 1)), None)


def _stored(sql: Sql, source: str, where: str, limit: int) -> list[StoredEvent]:
    found = []
    for seq, event_id, kind, distinct_id, session_id, time, texts, types in sql.rows(
        f"""SELECT seq, {EVENT_COLUMNS} FROM {source} WHERE {where}
        ORDER BY seq DESC LIMIT {sql.bind(limit)}"""
    ):
        automatic, custom = split(from_texts(texts, types))
        place = {name: automatic[key] for key, name in LOCATION_FIELDS.items() if key in automatic}
        moment = from_millis(time)
        event = Event(distinct_id, kind, custom, moment, event_id, session_id, place, automatic)
        found.append(StoredEvent(seq, event))
    return found
