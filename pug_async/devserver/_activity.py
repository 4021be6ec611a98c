"""Reading events: the feed, the explorer, and one person's days, sessions and totals."""

import json
from collections.abc import Mapping
from typing import Any

from pug_async.devserver._database import now
from pug_async.devserver._paging import page
from pug_async.devserver._profiles import LATEST_FIELDS
from pug_async.devserver._sql import Sql, either, every
from pug_async.devserver._store import DAY, floor
from pug_async.devserver._values import from_millis, from_texts, stamp
from pug_proto.shared.activity.v1 import activity_pb2 as pb

EVENT_COLUMNS = """event_id, kind, distinct_id, session_id, time, properties,
    (SELECT types FROM shapes WHERE shape = events.shape)"""
BY_USER = "events INDEXED BY events_by_user"
_HEATMAP_DAYS = 60
_SESSION_SORTS: dict[int, str] = {
    pb.PROFILE_SESSION_SORT_DURATION: "ended - started",
    pb.PROFILE_SESSION_SORT_EVENT_COUNT: "events",
}


def selected(sql: Sql, request: Any, *, resolve: bool = False) -> str:
    """Return SQL for the events that a feed's or the explorer's request asks for."""
    conditions = [
        sql.during(request),
        either(map(sql.event_filter, request.events)),
        *map(sql.property_filter, request.property_filters),
    ]
    if resolve:
        conditions.append(sql.of_person(request.distinct_id))
    elif request.distinct_id:
        conditions.append(f"distinct_id = {sql.bind(request.distinct_id)}")
    if request.session_id:
        conditions.append(f"session_id = {sql.bind(request.session_id.lower())}")
    return every(conditions)


def split(properties: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return an event's automatic properties and its custom ones."""
    automatic = {key: value for key, value in properties.items() if key.startswith("$")}
    return automatic, {key: value for key, value in properties.items() if key not in automatic}


def feed(sql: Sql, request: Any) -> Any:
    """Return a page of one person's events, newest first."""
    where = selected(sql, request, resolve=True)
    return _events(sql, request, BY_USER, where, pb.GetActivityFeedResponse())


def explorer(sql: Sql, request: Any) -> Any:
    """Return a page of everyone's events, newest first."""
    source = BY_USER if request.distinct_id else "events"
    return _events(sql, request, source, selected(sql, request), pb.GetEventExplorerResponse())


def _events(sql: Sql, request: Any, source: str, where: str, reply: Any) -> Any:
    order = ["time", "event_id", "seq"]
    rows, token = page(sql, request, columns=EVENT_COLUMNS, source=source, where=where, order=order)
    for event_id, kind, distinct_id, session_id, time, texts, types in rows:
        event = reply.events.add(
            event_id=event_id,
            kind=kind,
            distinct_id=distinct_id,
            session_id=session_id,
            occur_time=stamp(time),
        )
        automatic, custom = split(from_texts(texts, types, times=False))
        event.auto_properties.update(automatic)
        event.custom_properties.update(custom)
    if token:
        reply.next_page_token = token
    return reply


def heatmap(sql: Sql, request: Any) -> Any:
    """Return one person's events per UTC day."""
    during = sql.during(request) if request.HasField("time_range") else None
    return pb.GetActivityHeatmapResponse(days=_days(sql, request.distinct_id, during))


def _days(sql: Sql, distinct_id: str, during: str | None = None) -> list[Any]:
    during = during or f"time BETWEEN {now() - _HEATMAP_DAYS * DAY} AND {now()}"
    rows = sql.rows(
        f"""SELECT {floor("time", DAY)}, count(*) FROM {BY_USER}
        WHERE {sql.of_person(distinct_id)} AND {during} GROUP BY 1 ORDER BY 1"""
    )
    return [pb.HeatmapDay(date=from_millis(day).date().isoformat(), count=n) for day, n in rows]


def stats(sql: Sql, request: Any) -> Any:
    """Return one person's totals, latest device and place, and recent days."""
    theirs = sql.of_person(request.distinct_id)
    reply = pb.GetProfileStatsResponse(heatmap=_days(sql, request.distinct_id))
    [(first, last, total)] = sql.rows(
        f"SELECT min(started), max(ended), sum(events) FROM sessions WHERE {theirs} AND events > 0"
    )
    if total:
        latest = _latest(sql, theirs)
        fields = {name: latest.get(key) for key, name in LATEST_FIELDS.items() if name != "region"}
        reply.stats.CopyFrom(
            pb.ProfileStats(
                first_seen=stamp(first), last_seen=stamp(last), total_events=total, **fields
            )
        )
    if traits := sql.value(f"SELECT traits FROM people WHERE id = {sql.bind(request.distinct_id)}"):
        reply.properties.update(json.loads(traits))
    return reply


def _latest(sql: Sql, where: str) -> Any:
    latest = f"SELECT properties FROM {BY_USER} WHERE {where} ORDER BY time DESC LIMIT 1"
    return json.loads(sql.value(latest) or "{}")


def sessions(sql: Sql, request: Any) -> Any:
    """Return a page of one person's sessions. A time range picks them by their start."""
    theirs = sql.of_person(request.distinct_id)
    rows, token = page(
        sql,
        request,
        columns="session_id, started, ended, events",
        source=f"""(SELECT session_id, min(started) AS started, max(ended) AS ended,
            sum(events) AS events FROM sessions WHERE {theirs} AND events > 0 GROUP BY 1)""",
        where=sql.during(request, "started"),
        order=[_SESSION_SORTS.get(request.sort, "started"), "session_id"],
    )
    reply = pb.GetProfileSessionsResponse(next_page_token=token or None)
    for session_id, started, ended, events in rows:
        latest = _latest(
            sql, f"{theirs} AND time = {ended} AND session_id = {sql.bind(session_id)}"
        )
        reply.sessions.add(
            session_id=session_id,
            started_at=stamp(started),
            ended_at=stamp(ended),
            event_count=events,
            **{name: latest.get(f"${name}") for name in ("browser", "os", "device", "platform")},
        )
    return reply
