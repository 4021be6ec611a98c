"""The endpoints for people and their timelines."""

from datetime import UTC
from typing import Any

from aiohttp import web
from google.protobuf.json_format import MessageToDict

from pug_async.console import _inputs
from pug_async.console._dev._requests import ask
from pug_async.console._refusal import RefusalError
from pug_async.devserver import DevServer
from pug_async.errors import Code, RpcError

_LOOKUPS = {"GetByExternalIdRequest": "external_id", "GetRequest": "id"}


async def list_profiles(server: DevServer, request: web.Request) -> object:
    """Answer ``/api/profiles``."""
    cursor = request.query.get("cursor", "")
    page = await ask(server, "shared.profiles.v1.ListRequest", page_token=cursor)
    return {"items": list(map(_profile, page.profiles)), "next": page.next_page_token or None}


async def get_profile(server: DevServer, request: web.Request) -> object:
    """Answer ``/api/profile``, for an external id, a profile id or an alias."""
    for name, field in _LOOKUPS.items():
        try:
            reply = await ask(server, f"shared.profiles.v1.{name}", **{field: _id(request)})
        except RpcError as error:
            if error.code is not Code.NOT_FOUND:
                raise
        else:
            return _profile(reply.profile)
    raise RefusalError(404, "Nobody has that id. Check its spelling: the whole id must match.")


async def timeline(server: DevServer, request: web.Request) -> object:
    """Answer ``/api/timeline``."""
    page = await ask(
        server,
        "shared.activity.v1.GetActivityFeedRequest",
        distinct_id=_id(request),
        page_size=_inputs.page_size(request),
        page_token=request.query.get("cursor", ""),
    )
    most = _inputs.number(request, "properties")
    items = [
        {
            "id": event.event_id,
            "kind": event.kind,
            "time": _time(event, "occur_time"),
            "properties": _sorted(event.custom_properties, most),
        }
        for event in page.events
    ]
    return {"items": items, "next": page.next_page_token or None}


def _id(request: web.Request) -> str:
    if chosen := request.query.get("id"):
        return chosen
    raise RefusalError(400, "Name the person with ?id=.")


def _profile(profile: Any) -> object:
    activity = profile.activity
    return {
        "id": profile.id,
        "external_id": profile.external_id or None,
        "traits": _sorted(profile.properties),
        "events": activity.total_events,
        "sessions": activity.sessions,
        "first_seen": _time(activity, "first_seen"),
        "last_seen": _time(activity, "last_seen"),
    }


def _sorted(struct: Any, most: int | None = None) -> object:
    return dict(sorted(MessageToDict(struct).items())[:most])


def _time(message: Any, field: str) -> object:
    return getattr(message, field).ToDatetime(UTC) if message.HasField(field) else None
