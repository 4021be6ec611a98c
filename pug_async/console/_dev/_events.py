"""The endpoints for events in order of arrival, and for refused items."""

import time
from collections.abc import Mapping
from datetime import datetime
from sqlite3 import Connection
from typing import Any

from aiohttp import web

from pug_async.console import _inputs
from pug_async.console._refusal import RefusalError
from pug_async.devserver import (
    DevServer,
    Refusal,
    StoredEvent,
    arrivals,
    event_by_id,
    progress,
    refusals,
)
from pug_proto import message_class

_TYPES = {str: "string", int: "int", float: "double", bool: "bool", datetime: "timestamp"}
_SEARCH_STRETCH = 20_000
_SEARCH_SECONDS = 0.1


async def list_events(server: DevServer, request: web.Request) -> object:
    """Answer ``/api/events``."""
    kind = request.query.get("kind")
    where = message_class("shared.activity.v1.GetEventExplorerRequest")(
        distinct_id=request.query.get("person", ""),
        events=[{"kind": kind}] if kind else [],
        include_bots=True,
    )
    return await server.database.read(
        _page,
        where,
        request.query.get("text", ""),
        after=_inputs.number(request, "after") or 0,
        before=_inputs.number(request, "cursor"),
        limit=_inputs.page_size(request),
        properties=_inputs.number(request, "properties"),
    )


async def get_event(server: DevServer, request: web.Request) -> object:
    """Answer ``/api/events/ID``."""
    if stored := await server.database.read(event_by_id, request.match_info["id"]):
        return _event(stored)
    raise RefusalError(404, "No event has that id. It may have been erased.")


async def list_refused(server: DevServer, request: web.Request) -> object:
    """Answer ``/api/refused``."""
    before, limit = _inputs.number(request, "cursor"), _inputs.page_size(request)
    found = await server.database.read(refusals, before=before, limit=limit + 1)
    return {
        "items": [_refused(each) for each in found[:limit]],
        "next": found[limit - 1].seq if len(found) > limit else None,
    }


async def get_refused(server: DevServer, request: web.Request) -> object:
    """Answer ``/api/refused/SEQ``."""
    seq = int(request.match_info["seq"])
    found = await server.database.read(refusals, before=seq + 1, limit=1)
    if found and found[0].seq == seq:
        return _refused(found[0])
    raise RefusalError(404, "That item is gone. Only the latest refusals are kept.")


def _page(
    db: Connection,
    where: Any,
    text: str,
    *,
    after: int,
    before: int | None,
    limit: int,
    properties: int | None,
) -> object:
    """Return a page. A scan that runs long stops early, and says where to go on from."""
    newest = progress(db).last_event
    top = newest + 1 if before is None else min(before, newest + 1)
    deadline = time.monotonic() + _SEARCH_SECONDS
    scans = (text or where.events) and not where.distinct_id
    found: list[StoredEvent] = []
    while True:
        bottom = max(after, top - _SEARCH_STRETCH) if scans else after
        wanted = limit + 1 - len(found)
        found += arrivals(db, after=bottom, before=top, limit=wanted, where=where, search=text)
        top = bottom + 1
        if len(found) > limit or bottom == after or time.monotonic() > deadline:
            break
    unread = top if bottom > after else None
    return {
        "items": [_event(each, properties) for each in found[:limit]],
        "next": found[limit - 1].seq if len(found) > limit else unread,
        "newest": newest,
    }


def _event(stored: StoredEvent, most: int | None = None) -> object:
    event = stored.event
    return {
        "seq": stored.seq,
        "id": event.event_id,
        "kind": event.kind,
        "distinct_id": event.distinct_id,
        "session_id": event.session_id,
        "time": event.timestamp,
        "properties": _typed(event.properties)[:most],
        "auto_properties": _typed(event.auto_properties)[:most],
    }


def _typed(properties: Mapping[str, object]) -> list[object]:
    return [
        {"name": name, "value": value, "type": _TYPES[type(value)]}
        for name, value in properties.items()
    ]


def _refused(refusal: Refusal) -> object:
    return {
        "seq": refusal.seq,
        "time": refusal.time,
        "what": refusal.what,
        "kind": refusal.kind,
        "distinct_id": refusal.distinct_id,
        "violations": [
            {"path": path, "message": message, "rule": rule}
            for path, message, rule in refusal.violations
        ],
        "item": refusal.item,
    }
