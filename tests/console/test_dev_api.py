from datetime import UTC, datetime, timedelta

import pytest

from pug_async.console._dev import _events
from tests.console.support import send_unchecked


def numbers(events):
    return [event["properties"][0]["value"] for event in events]


async def test_an_event_shows_each_property_with_its_type(pug, dev_api):
    due = datetime(2030, 1, 2, tzinfo=UTC)
    await pug.track("ada", "saved", {"a": "1", "b": 2**62 + 1, "c": 2.0, "d": True, "e": due})
    assert await pug.flush()
    [listed] = (await dev_api.get("events"))["items"]
    assert await dev_api.get(f"events/{listed['id']}") == listed
    [brief] = (await dev_api.get("events", properties=2))["items"]
    assert brief["properties"] == listed["properties"][:2]
    [brief] = (await dev_api.get("timeline", id="ada", properties=1))["items"]
    assert brief["properties"] == {"a": "1"}
    assert [(each["value"], each["type"]) for each in listed["properties"]] == [
        ("1", "string"),
        (2**62 + 1, "int"),
        (2.0, "double"),
        (True, "bool"),
        (due.isoformat(), "timestamp"),
    ]


@pytest.mark.parametrize(("stretch", "seconds"), [(20_000, 10), (7, 10), (7, -1), (2, -1)])
async def test_pages_hold_each_match_once_however_early_a_scan_stops(
    pug, dev_api, monkeypatch, stretch, seconds
):
    monkeypatch.setattr(_events, "_SEARCH_STRETCH", stretch)
    monkeypatch.setattr(_events, "_SEARCH_SECONDS", seconds)
    for n in range(40):
        await pug.track(f"u{n % 2}", f"k{n % 3}", {"n": n, "tag": "50% Off" if n % 5 else "50 off"})
    assert await pug.flush()
    for filters, matches in [
        ({}, lambda n: True),
        ({"kind": "k1"}, lambda n: n % 3 == 1),
        ({"person": "u0", "kind": "k0"}, lambda n: n % 6 == 0),
        ({"text": "50% off"}, lambda n: n % 5),
        ({"text": "50% off", "after": 30}, lambda n: n % 5 and n >= 30),
        ({"text": "absent"}, lambda n: False),
    ]:
        found = await dev_api.walk("events", limit=4, **filters)
        assert numbers(found) == list(filter(matches, reversed(range(40)))), filters


async def test_refused_items_name_their_rule(http, server, dev_api):
    await send_unchecked(http, server, "a b", "fine", "c d", "e f")
    refused = await dev_api.walk("refused", limit=2)
    assert [each["kind"] for each in refused] == ["e f", "c d", "a b"]
    [violation] = refused[0]["violations"]
    assert (violation["path"], violation["rule"]) == ("kind", "string.pattern")
    assert await dev_api.get(f"refused/{refused[1]['seq']}") == refused[1]


async def test_a_profile_is_found_by_any_id_with_its_whole_timeline(pug, dev_api):
    name = "../a/b?c=d#e"
    await pug.track("anon-1", "browsed", timestamp=datetime.now(UTC) - timedelta(minutes=1))
    await pug.track(name, "bought")
    await pug.identify(name, {"plan": "pro"}, anonymous_id="anon-1")
    assert await pug.flush()
    [person] = await dev_api.walk("profiles")
    assert (person["external_id"], person["traits"], person["events"]) == (name, {"plan": "pro"}, 2)
    for any_id in (name, "anon-1", person["id"]):
        assert await dev_api.get("profile", id=any_id) == person
        timeline = await dev_api.walk("timeline", id=any_id, limit=1)
        assert [event["kind"] for event in timeline] == ["bought", "browsed"]


async def test_trends_choose_a_range_and_add_up_the_small_kinds(pug, dev_api):
    then = datetime.now(UTC) - timedelta(days=3)
    for size in range(1, 10):
        for _ in range(size):
            await pug.track("ada", f"k{size}", timestamp=then)
    assert await pug.flush()
    trends = await dev_api.get("trends")
    assert trends["range"] == "7d"
    at = max(index for index, start in enumerate(trends["times"]) if start <= then.timestamp())
    assert [(each["kind"], each["values"][at]) for each in trends["series"]] == [
        *((f"k{size}", size) for size in range(9, 2, -1)),
        (None, 3),
    ]
    assert (await dev_api.get("trends", range="24h"))["series"] == []
    assert (await dev_api.get("kinds"))["items"][0] == {"kind": "k9", "events": 9}


async def test_a_funnel_counts_people_in_order(pug, dev_api):
    start = datetime.now(UTC) - timedelta(minutes=5)
    for person, kinds in {"ada": "ab", "bob": "a", "cy": "ba"}.items():
        for at, kind in enumerate(kinds):
            await pug.track(person, kind, timestamp=start + timedelta(minutes=at))
    assert await pug.flush()
    for steps, people in [(["a", "b"], [3, 1]), (["x", "y"], [0, 0])]:
        funnel = await dev_api.get("funnel", step=steps)
        assert [step["people"] for step in funnel["steps"]] == people


@pytest.mark.parametrize(
    ("path", "params", "status", "says"),
    [
        ("events", {"limit": "501"}, 400, "from 1 to 500"),
        ("events", {"cursor": "9" * 30}, 400, "whole number"),
        ("events", {"after": "-1"}, 400, "whole number"),
        ("events/unknown", {}, 404, "erased"),
        ("refused/7", {}, 404, "gone"),
        ("profile", {}, 400, "?id="),
        ("profile", {"id": "nobody"}, 404, "spelling"),
        ("profiles", {"cursor": "junk"}, 400, "token"),
        ("trends", {"range": "1y"}, 400, "365d"),
        ("funnel", {}, 400, "step"),
        ("funnel", {"step": "a b"}, 400, "kind"),
    ],
)
async def test_bad_input_gets_a_clear_error(dev_api, path, params, status, says):
    assert says in (await dev_api.get(path, status, **params))["error"]


async def test_health_and_metrics(http, server):
    await send_unchecked(http, server, "fine")
    async with http.get(f"{server.url}/healthz") as reply:
        assert await reply.json() == {"ok": True}
    async with http.get(f"{server.url}/metrics") as reply:
        assert "\npug_dev_events 1\n" in await reply.text()
