import base64
import json
import uuid
from datetime import UTC, datetime

import pytest

from pug_async.devserver import arrivals, event_by_id, progress
from pug_async.devserver import kinds as count_kinds
from pug_proto.shared.activity.v1.activity_pb2 import GetEventExplorerRequest
from tests.devserver.calls import T0, at, during, event, where


async def kinds(api, method="GetEventExplorer", **fields):
    return [each["kind"] for each in (await api(method, **fields)).get("events", [])]


def lately():
    return (datetime.now(UTC) - T0).total_seconds() - 60


async def test_the_feed_resolves_a_person_and_the_explorer_does_not(api):
    await api.send(event("anon-1", "a", 1), event("ada", "b", 2), event("bob", "c", 3))
    await api.identify("ada", anonymousId="anon-1")
    assert await kinds(api, "GetActivityFeed", distinctId="anon-1") == ["b", "a"]
    assert await kinds(api, "GetActivityFeed", distinctId="nobody") == []
    assert await kinds(api, distinctId="ada") == ["b"]
    assert await kinds(api, timeRange=during(1, 3)) == ["b", "a"]
    assert await kinds(api, events=[{"kind": "a"}, {"kind": "c"}]) == ["c", "a"]


async def test_a_full_page_always_has_a_token(api):
    sent = [event(seconds=n // 4) for n in range(6)]
    await api.send(*sent)
    pages = await api.walk("GetEventExplorer", "events", pageSize=3)
    assert [len(page) for page in pages] == [3, 3, 0]
    newest_first = sorted(((each["occurTime"], each["eventId"]) for each in sent), reverse=True)
    assert [(e["occurTime"], e["eventId"]) for page in pages for e in page] == newest_first


@pytest.mark.parametrize("last", [[1], [1, "\ud800", 1], [2**63, "a", 1], [1, [], 1]])
async def test_a_damaged_token_is_refused(api, last):
    token = base64.urlsafe_b64encode(json.dumps(["time, event_id, seq", *last]).encode())
    reply = await api.attempt("GetEventExplorer", pageToken=token.decode())
    assert reply["message"] == "invalid page token"


async def test_properties_come_back_with_their_types(api, server):
    values = {"s": "1", "i": 2**62, "f": 2.0, "b": False, "t": {"timestampValue": at(1.5)}}
    await api.send(event(properties=values | {"$city": "Oslo", "$ip": "192.0.2.1"}))
    [found] = (await api("GetEventExplorer"))["events"]
    assert found["customProperties"] == values | {"t": "2026-03-02T00:00:01.500Z"}
    assert found["autoProperties"] == {"$city": "Oslo"}
    stored = await server.database.read(event_by_id, found["eventId"])
    assert stored.event == server.events[0]
    assert type(stored.event.properties["f"]) is float


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (where("v", "EQUALS", "5"), "int double"),
        (where("v", "EQUALS", "true"), "bool"),
        (where("v", "NOT_EQUALS", "5"), "text word bool empty missing"),
        (where("v", "CONTAINS", "%"), "word"),
        (where("v", "CONTAINS", "a"), ""),
        (where("v", "NOT_CONTAINS", "5"), "text bool empty missing"),
        (where("v", "IN", "5", "' OR 1 --"), "int double"),
        (where("v", "NOT_IN", "5", "true"), "text word empty missing"),
        (where("v", "IS_SET"), "int double text word bool"),
        (where("v", "IS_NOT_SET"), "empty missing"),
        (where("v", "LT", "5"), ""),
        (where("v", "LTE", "5"), "int double"),
        (where("v", "GT", "5"), "text"),
        (where("v", "GTE", "-inf"), "int double text"),
        (where("v", "BETWEEN", "5", "10"), "int double text"),
        (where("v", "NOT_BETWEEN", "5", "9"), "text"),
    ],
)
async def test_operators(api, condition, expected):
    values = {"int": 5, "double": 5.0, "text": "1e1", "word": "5% A", "bool": True, "empty": ""}
    await api.send(
        event(kind="missing"), *(event(kind=k, properties={"v": v}) for k, v in values.items())
    )
    assert set(await kinds(api, propertyFilters=[condition])) == set(expected.split())


@pytest.mark.parametrize(("options", "expected"), [({}, ["b", "a"]), ({"old": True}, ["a"])])
async def test_the_older_server_misses_external_ids_in_a_profile_filter(api, expected):
    await api.send(event("anon-1", "a", 1), event("ada", "b", 2), event("bob", "c", 3))
    await api.identify("ada", {"plan": "pro"}, anonymousId="anon-1")
    paying = where("plan", "EQUALS", "pro", source="PROFILE")
    assert await kinds(api, propertyFilters=[paying]) == expected


async def test_heatmap_and_stats(api):
    await api.send(event(seconds=-1), event(), event(seconds=lately(), properties={"$os": "BSD"}))
    await api.identify("u", {"plan": "pro"})
    days = await api("GetActivityHeatmap", distinctId="u", timeRange=during(-5, 5))
    assert days["days"] == [
        {"date": "2026-03-01", "count": "1"},
        {"date": "2026-03-02", "count": "1"},
    ]
    reply = await api("GetProfileStats", distinctId="u")
    assert (reply["stats"]["totalEvents"], reply["stats"]["os"]) == ("3", "BSD")
    assert (len(reply["heatmap"]), reply.get("properties")) == (1, None)
    profile_id = (await api("GetByExternalId", externalId="u"))["profile"]["id"]
    assert (await api("GetProfileStats", distinctId=profile_id))["properties"] == {"plan": "pro"}
    assert await api("GetProfileStats", distinctId="nobody") == {}


async def test_sessions_sort_and_a_token_is_tied_to_its_sort(api):
    long, busy, late = (str(uuid.uuid4()) for _ in range(3))
    times = {long: [0, 100], busy: [10, 11, 12], late: [50]}
    await api.send(*(event(seconds=t, sessionId=s) for s, each in times.items() for t in each))
    orders = {"STARTED_AT": [late, busy, long], "DURATION": [long, busy, late]}
    for sort, expected in (orders | {"EVENT_COUNT": [busy, long, late]}).items():
        fields = {"distinctId": "u", "pageSize": 2, "sort": f"PROFILE_SESSION_SORT_{sort}"}
        pages = await api.walk("GetProfileSessions", "sessions", **fields)
        assert [each["sessionId"] for page in pages for each in page] == expected
    token = (await api("GetProfileSessions", **fields))["nextPageToken"]
    reply = await api.attempt("GetProfileSessions", distinctId="u", pageToken=token)
    assert reply["code"] == "invalid_argument"


@pytest.mark.parametrize("service", ["ActivityService", "InsightsService"])
async def test_filter_schema_and_property_values(api, service):
    service = f"shared.{service.removesuffix('Service').lower()}.v1.{service}"
    await api.send(
        event(kind="a", properties={"n": 1}),
        event(kind="b", seconds=lately(), properties={"n": 2, "s": "", "$os": "BSD"}),
        event(kind="b", seconds=lately(), properties={"n": 3}),
    )
    await api.identify("u", {"plan": "pro"})
    schema = await api(f"{service}/GetFilterSchema")
    assert {field: [(m["name"], m["count"]) for m in each] for field, each in schema.items()} == {
        "events": [("b", "2"), ("a", "1")],
        "autoPropertyKeys": [("$os", "1")],
        "customPropertyKeys": [("n", "3"), ("s", "1")],
        "profilePropertyKeys": [("plan", "1")],
    }
    only = await api(f"{service}/GetFilterSchema", allowedTypes=["PROPERTY_VALUE_TYPE_STRING"])
    assert [each["name"] for each in only["customPropertyKeys"]] == ["s"]
    for key, source, values in [("n", 2, ["2", "3"]), ("s", 2, None), ("plan", 3, ["pro"])]:
        reply = await api(f"{service}/GetPropertyValues", propertyKey=key, source=source)
        assert reply.get("values") == values


async def test_following_and_searching_arrivals(api, server):
    async def found(**options):
        return [each.event.kind for each in await server.database.read(arrivals, **options)]

    await api.send(event(kind="a", seconds=9, properties={"q": 'say "100%"'}))
    mark = await server.database.read(progress)
    await api.send(event("v", "b"), event("v", "c"))
    assert (mark.events, mark.people, mark.last_refusal) == (1, 1, 0)
    assert await server.database.read(count_kinds) == [("a", 1), ("b", 1), ("c", 1)]
    assert await found(after=mark.last_event) == ["c", "b"]
    assert await found(before=mark.last_event + 1) == ["a"]
    assert await found(search='SAY "100%') == await found(search="%") == ["a"]
    assert await found(where=GetEventExplorerRequest(distinct_id="v"), limit=1) == ["c"]
    assert len((await server.call(GetEventExplorerRequest())).events) == 3
