import gzip
import json
import uuid
from datetime import UTC, datetime

import pytest

from pug_async.connect import error_from_json
from pug_async.devserver import refusals
from tests.devserver.calls import T0, event, old_server

BAD_EVENTS = {
    "string.pattern": event(kind="two words"),
    "string.uuid": event(eventId="7"),
    "required": event(occurTime=None),
    "string.max_len": event(properties={"a": "é" * 1025}),
    "double.finite": event(properties={"a": {"doubleValue": "NaN"}}),
    "event.custom_properties_no_dollar_prefix": event(customProperties={"$a": {"intValue": 1}}),
    "event.identity_required_unless_cookieless": event(""),
    "incoming_event.distinct_id_reserved_prefix": event("cookieless-1"),
}


@pytest.mark.parametrize("rule", BAD_EVENTS)
async def test_a_bad_event_is_listed_and_kept_with_its_rule(api, server, rule):
    reply = await api("BatchCreate", events=[event(kind="a"), BAD_EVENTS[rule], event(kind="b")])
    assert (reply["accepted"], reply["droppedByReason"]) == (2, {"invalid_event": 1})
    [listed] = reply["invalidEvents"]
    assert listed["index"] == 1
    assert listed["violations"][0].endswith(f"[{rule}]")
    assert [each.kind for each in server.events] == ["a", "b"]
    [refusal] = await server.database.read(refusals)
    assert refusal.violations[0].rule_id == rule


@old_server
@pytest.mark.parametrize(
    "bad", [*BAD_EVENTS.values(), event(properties={"a": {"durationValue": "1s"}})]
)
async def test_one_bad_event_sinks_its_batch_on_the_older_server(api, server, bad):
    error = error_from_json(await api.attempt("BatchCreate", events=[event(), bad]))
    assert (error.code, server.events) == ("invalid_argument", [])
    assert error.request_id
    assert error.violations[0].field.startswith("events")
    assert "[" not in error.violations[0].field


@old_server
async def test_what_else_the_older_server_does_differently(api):
    await api.send(event("crawler-1"), event(kind="crawler_request"))
    assert (await api.post("BatchIdentify")).status == 404
    assert (await api.post("GetProfileSessions")).status == 404
    twice = event()
    error = error_from_json(await api.attempt("BatchCreate", events=[twice, twice]))
    assert error.reason == "INVALID_EVENT_BATCH"


async def test_duplicates_collapse_by_id_kind_and_minute(api, server):
    first = event(properties={"copy": 1})
    reply = await api("BatchCreate", events=[first, first | {"kind": "other"}])
    assert (reply["accepted"], reply["dropped"]) == (1, 1)
    await api.send(event(eventId=first["eventId"], properties={"copy": 2}))
    assert server.events[0].properties == {"copy": 1}  # The same ids as a recent request.

    await api.send(event(seconds=59, eventId=first["eventId"], properties={"copy": 3}), event("v"))
    await api.send(event(seconds=60, eventId=first["eventId"], properties={"copy": 4}), event("v"))
    assert [each.properties.get("copy") for each in server.events] == [3, None, 4, None]
    stored = (await api("GetEventExplorer", distinctId="u"))["events"]
    assert [each["customProperties"]["copy"] for each in stored] == [4, 3]
    assert (await api("Get", id="u"))["profile"]["activity"]["totalEvents"] == "2"


async def test_an_id_is_the_same_in_either_case(api, server):
    event_id = str(uuid.UUID(int=0xABC))
    await api("BatchCreate", events=[event(eventId=event_id), event(eventId=event_id.upper())])
    assert (await api("Get", id="u"))["profile"]["activity"]["totalEvents"] == "1"


async def test_a_batch_holds_from_none_to_1000_events(api):
    await api.send()
    await api.send(*(event() for _ in range(1000)))
    reply = await api.attempt("BatchCreate", events=[event() for _ in range(1001)])
    assert reply["code"] == "invalid_argument"


@pytest.mark.parametrize("options", [{"max_message_bytes": 1000}])
async def test_the_hidden_limit_looks_like_an_outage(api, server):
    reply = await api.attempt("BatchCreate", events=[event() for _ in range(20)])
    assert (reply["code"], reply["message"]) == ("internal", "failed to accept events")
    reply = await api.attempt("Identify", externalId="u", traits={"a": "x" * 1000})
    assert reply["code"] == "invalid_argument"
    assert server.events == server.identifies == []


async def test_cookieless_events_must_be_recent(api, server):
    today = (datetime.now(UTC) - T0).total_seconds()
    nobody = {"distinctId": None, "sessionId": None, "cookieless": True}
    reply = await api("BatchCreate", events=[event(**nobody), event(seconds=today, **nobody)])
    assert (reply["accepted"], reply["droppedByReason"]) == (1, {"day_out_of_range": 1})
    assert await api.people() == []
    [refusal] = await api.server.database.read(refusals)
    assert refusal.violations[0].rule_id == "day_out_of_range"


@pytest.mark.parametrize(
    ("options", "kept"), [({}, {"$os"}), ({"old": True}, {"$os", "$bot", "$crawler_name"})]
)
async def test_properties_that_the_server_owns_are_removed(api, server, kept):
    await api.send(event(properties=dict.fromkeys(["$os", "$ip", "$bot", "$crawler_name"], "x")))
    assert server.events[0].auto_properties.keys() == kept


async def test_a_bad_identify_costs_only_itself(api, server):
    items = [{"externalId": "a"}, {"externalId": "b", "anonymousId": "x"}, {"externalId": "c"}]
    reply = await api("BatchIdentify", identifies=items)
    assert (reply["accepted"], reply["invalidIdentifies"][0]["index"]) == (2, 1)
    assert [each.external_id for each in server.identifies] == ["a", "c"]
    assert (await api.attempt("Identify", **items[1]))["code"] == "invalid_argument"
    assert [each.what for each in await server.database.read(refusals)] == ["identify"] * 2


async def test_traits_too_deep_to_read_back_are_refused(api):
    body = '{"externalId": "u", "traits": ' + '{"a": ' * 45 + "1" + "}" * 46
    assert (await api.post("Identify", body)).status == 400


@pytest.mark.parametrize(
    ("options", "method", "key", "status"),
    [
        ({}, "BatchCreate", "prv_anything", 200),
        ({}, "BatchCreate", "pub_anything", 200),
        ({}, "BatchCreate", "", 401),
        ({}, "BatchCreate", "key_anything", 401),
        ({}, "GetEventExplorer", "pub_anything", 401),
        ({}, "DeleteDataSubject", "pub_anything", 401),
        ({"api_key": "prv_mine"}, "GetEventExplorer", "prv_mine", 200),
        ({"api_key": "prv_mine"}, "BatchCreate", "prv_other", 401),
        ({"api_key": "prv_mine"}, "BatchCreate", "prv_é", 401),
    ],
)
async def test_keys(api, method, key, status):
    assert (await api.post(method, headers={"x-api-key": key})).status == status


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:1", 200), ("[::1]:1", 200), ("shop.example", 403), ("localhost.example", 403)],
)
async def test_a_page_that_rebinds_its_name_to_loopback_gets_nothing(api, host, status):
    assert (await api.post("GetEventExplorer", headers={"Host": host})).status == status
    _, end = await api.stream(headers={"Host": host})
    assert ("error" in end) == (status != 200)


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (b"{", {}, 400),
        (b"[]", {}, 400),
        (b"\xff", {"Content-Type": "application/proto"}, 400),
        (b"{}", {"Content-Type": "text/plain"}, 415),
        (b"{}", {"Content-Encoding": "br"}, 501),
        (b"{}", {"Content-Encoding": "gzip"}, 400),
        (b"{}", {"Connect-Timeout-Ms": "soon"}, 400),
        (b'{"unknown": 1}', {}, 200),
        (gzip.compress(b" " * 2**23 + b"{}"), {"Content-Encoding": "gzip"}, 429),
    ],
    ids=range(9),
)
async def test_the_transport(api, body, headers, status):
    assert (await api.post("BatchCreate", body, headers)).status == status


async def test_a_gzipped_request_gets_a_gzipped_reply_and_is_recorded_plain(api, server):
    body = json.dumps({"events": [event()]}).encode()
    response = await api.post("BatchCreate", gzip.compress(body), {"Content-Encoding": "gzip"})
    assert response.headers["Content-Encoding"] == "gzip"
    [seen] = server.requests
    assert (seen.method, seen.body, seen.status) == ("BatchCreate", body, 200)
    assert seen.headers["X-API-KEY"] == server.api_key
    assert server.api_key not in repr(seen)
