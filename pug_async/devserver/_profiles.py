"""Reading profiles: Get, GetByExternalId and List."""

import json
from functools import partial
from typing import Any

from pug_async.devserver._paging import page
from pug_async.devserver._sql import Sql, bad_filter, compares_text
from pug_async.devserver._values import stamp
from pug_async.errors import Code, RpcError
from pug_proto.common.v1 import filter_schema_pb2 as sources
from pug_proto.shared.profiles.v1 import profiles_pb2 as pb

LATEST_FIELDS = {
    "$browser": "browser",
    "$browserVersion": "browser_version",
    "$os": "os",
    "$osVersion": "os_version",
    "$device": "device",
    "$country": "country",
    "$region": "region",
    "$city": "city",
}
_THEIRS = "distinct_id IN (SELECT ids.id FROM ids WHERE person = people.id)"
_LATEST = f"(SELECT properties FROM events WHERE {_THEIRS} ORDER BY time DESC LIMIT 1)"
_COLUMNS = f"""id, external_id, traits, created, updated, first_seen, last_seen, {_LATEST},
    (SELECT json_array(sum(events), sum(pageviews), count(DISTINCT session_id))
    FROM sessions WHERE {_THEIRS} AND events > 0)"""
_SORTS: dict[int, str] = {
    pb.PROFILE_LIST_SORT_FIRST_SEEN: "coalesce(first_seen, 0)",
    pb.PROFILE_LIST_SORT_LAST_SEEN: "coalesce(last_seen, 0)",
}


def not_found() -> RpcError:
    """Return the error for an id that names nobody."""
    return RpcError(Code.NOT_FOUND, "profile not found", reason="PROFILE_NOT_FOUND")


def get(sql: Sql, request: Any) -> Any:
    """Find a person by profile id, anonymous id or alias, but not by external id."""
    given = sql.bind(request.id)
    where = f"id = (SELECT person FROM ids WHERE id = {given}) AND external_id IS NOT {given}"
    return pb.GetResponse(profile=_find(sql, where))


def get_by_external_id(sql: Sql, request: Any) -> Any:
    """Find a person whom an identify has named."""
    profile = _find(sql, f"external_id = {sql.bind(request.external_id)}")
    return pb.GetByExternalIdResponse(profile=profile)


def list_page(sql: Sql, request: Any) -> Any:
    """Return one message of the List stream."""
    rows, token = page(
        sql,
        request,
        columns=_COLUMNS,
        source="people",
        where=sql.groups(request, partial(_condition, sql)),
        order=["created" if sql.old else _SORTS.get(request.sort, "created"), "id"],
    )
    return pb.ListResponse(profiles=map(_profile, rows), next_page_token=token or None)


def _condition(sql: Sql, each: Any) -> str:
    if each.source in {sources.PROPERTY_SOURCE_UNSPECIFIED, sources.PROPERTY_SOURCE_PROFILE}:
        return sql.holds(each, sql.trait(each.property))
    automatic = each.source == sources.PROPERTY_SOURCE_AUTO
    if automatic and each.property in LATEST_FIELDS and compares_text(each):
        return sql.holds(each, sql.property(each.property, _LATEST))
    raise bad_filter(
        f"profiles are filtered by trait, or by the text of {', '.join(LATEST_FIELDS)}"
    )


def _find(sql: Sql, where: str) -> Any:
    if rows := sql.rows(f"SELECT {_COLUMNS} FROM people WHERE {where}"):
        return _profile(rows[0])
    raise not_found()


def _profile(row: Any) -> Any:
    person, external_id, traits, created, updated, first_seen, last_seen, latest, totals = row
    profile = pb.Profile(
        id=person,
        external_id=external_id,
        project_id="dev",
        create_time=stamp(created),
        update_time=stamp(updated),
    )
    profile.properties.update(json.loads(traits))
    if latest:
        events, pageviews, sessions = json.loads(totals)
        values = json.loads(latest)
        summary = pb.ProfileActivitySummary(
            first_seen=stamp(first_seen),
            last_seen=stamp(last_seen),
            total_events=events,
            pageviews=pageviews,
            sessions=sessions,
            **{name: values[key] for key, name in LATEST_FIELDS.items() if key in values},
        )
        profile.activity.CopyFrom(summary)
    return profile
