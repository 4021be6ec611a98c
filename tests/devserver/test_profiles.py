import pytest

from tests.devserver.calls import at, during, event, old_server, where


async def test_a_profile_gathers_the_events_of_all_its_ids(api):
    await api.send(event("anon-1", "page_view", 1), event("ada", "buy", 9, {"$city": "Oslo"}))
    assert (await api.attempt("GetByExternalId", externalId="ada"))["code"] == "not_found"
    assert await api.people() == ["ada", "anon-1"]

    await api.identify("ada", {"plan": "pro"}, anonymousId="anon-1")
    profile = (await api("GetByExternalId", externalId="ada"))["profile"]
    assert len(profile["id"]) == 20
    assert profile["activity"] == {
        "firstSeen": at(1),
        "lastSeen": at(9),
        "totalEvents": "2",
        "pageviews": "1",
        "sessions": "1",
        "city": "Oslo",
    }
    assert await api.people() == ["ada"]
    for known in (profile["id"], "anon-1"):
        assert (await api("Get", id=known))["profile"] == profile
    assert (await api.attempt("Get", id="ada"))["code"] == "not_found"


async def test_traits_merge_by_top_level_key(api, server):
    await api.identify("ada", {"a": {"x": 1, "y": 2}, "b": 1, "c": 1, "$ip": "192.0.2.1"})
    await api.identify("ada", {"a": {"x": 3}, "b": None, "nul": "a\0"})
    profile = (await api("GetByExternalId", externalId="ada"))["profile"]
    assert profile["properties"] == server.traits("ada") == {"a": {"x": 3}, "b": None, "c": 1}
    assert "activity" not in profile


async def test_the_latest_claim_on_an_alias_wins(api):
    await api.send(event("anon-1"))
    await api.identify("ada", anonymousId="anon-1")
    await api.identify("bob", anonymousId="anon-1")
    assert (await api("Get", id="anon-1"))["profile"]["externalId"] == "bob"
    assert "activity" not in (await api("GetByExternalId", externalId="ada"))["profile"]


async def test_an_aliased_profile_is_merged_and_the_identified_values_win(api):
    await api.identify("anon-1", {"plan": "free", "from": "ad"})
    await api.identify("ada", {"plan": "pro"}, anonymousId="anon-1")
    assert (await api("Get", id="anon-1"))["profile"]["properties"] == {"plan": "pro", "from": "ad"}
    assert await api.people() == ["ada"]


@pytest.mark.parametrize(("count", "sizes"), [(0, []), (200, [100, 100]), (201, [100, 100, 1])])
async def test_one_stream_carries_every_page_and_each_token_resumes(api, count, sizes):
    await api.send(*(event(f"u{n:03}", seconds=n // 7) for n in range(count)))
    messages, _ = await api.stream()
    assert [len(each["profiles"]) for each in messages] == sizes
    everyone = [f"u{n:03}" for n in reversed(range(count))]
    assert await api.people() == everyone
    for index, message in enumerate(messages[:-1], 1):
        assert await api.people(pageToken=message["nextPageToken"]) == everyone[100 * index :]
    assert not any("nextPageToken" in each for each in messages[-1:])


@pytest.mark.parametrize(
    ("options", "expected"), [({}, ["early", "late"]), ({"old": True}, ["late", "early"])]
)
async def test_only_the_current_server_sorts(api, expected):
    await api.send(event("early", seconds=0), event("late", seconds=1), event("early", seconds=2))
    assert await api.people(sort="PROFILE_LIST_SORT_LAST_SEEN") == expected


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (where("seats", "EQUALS", "3"), ["ada"]),
        (where("seats", "GT", "3"), ["bob"]),
        (where("seats", "NOT_IN", "3"), ["bob", "cy"]),
        (where("paid", "EQUALS", "true"), ["ada"]),
        (where("home.city", "CONTAINS", "sl"), ["ada"]),
        (where("paid", "IS_NOT_SET"), ["bob", "cy"]),
        (where("$country", "EQUALS", "NO", source="AUTO"), ["cy"]),
    ],
)
async def test_list_filters(api, condition, expected):
    await api.identify("ada", {"seats": 3, "paid": True, "home": {"city": "Oslo"}})
    await api.identify("bob", {"seats": "3.5", "paid": None})
    await api.send(event("cy", properties={"$country": "NO"}))
    assert sorted(await api.people(filterGroups=[{"filters": [condition]}])) == expected


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"headers": {"x-api-key": "pub_1"}}, "unauthenticated"),
        ({"pageToken": "nonsense"}, "invalid_argument"),
        (
            {"filterGroups": [{"filters": [where("a", "IS_SET", source="CUSTOM")]}]},
            "invalid_argument",
        ),
        (
            {"filterGroups": [{"filters": [where("$os", "GT", "1", source="AUTO")]}]},
            "invalid_argument",
        ),
    ],
)
async def test_list_fails_inside_a_200(api, fields, code):
    messages, end = await api.stream(**fields)
    assert (messages, end["error"]["code"]) == ([], code)


@pytest.mark.parametrize("by", ["ada", "anon-1"])
async def test_erasure_removes_every_id_and_blocks_nothing_later(api, server, by):
    await api.send(event("anon-1"), event("ada", "secret"), event("bob"))
    await api.identify("ada", {"plan": "pro"}, anonymousId="anon-1")
    asked = await api("Delete", id=by)
    assert asked["status"].endswith("PENDING")
    done = await api("GetDeletionRequest", requestId=asked["requestId"])
    assert done["status"].endswith("COMPLETED")
    assert (done["eventsIdentified"], done["externalId"]) == ("2", "ada")

    assert await api.people() == [each.distinct_id for each in server.events] == ["bob"]
    assert server.identifies == []
    assert [each["name"] for each in (await api("GetFilterSchema"))["events"]] == ["seen"]
    spec = {"insightType": "INSIGHT_TYPE_SEGMENTATION"}
    total = await api("Query", spec=spec, timeRange=during(), granularity="GRANULARITY_DAY")
    assert total == {"segmentation": {"total": 1}}

    await api.send(event("ada"))
    assert "externalId" not in (await api("Get", id="ada"))["profile"]


async def test_a_data_subject_is_not_found_by_alias_or_profile_id(api, server):
    await api.send(event("anon-1"), event("ada"), event("never-identified"))
    await api.identify("ada", anonymousId="anon-1")
    profile_id = (await api("GetByExternalId", externalId="ada"))["profile"]["id"]
    for given, left in [("anon-1", 3), (profile_id, 3), ("never-identified", 2), ("ada", 0)]:
        await api("DeleteDataSubject", externalId=given)
        assert len(server.events) == left
    assert await api.people() == []


async def test_erasing_nobody(api):
    assert (await api.attempt("Delete", id="nobody"))["code"] == "not_found"
    assert (await api.attempt("GetDeletionRequest", requestId="x"))["code"] == "not_found"
    asked = await api("DeleteDataSubject", externalId="nobody")
    assert (await api("GetDeletionRequest", requestId=asked["requestId"]))[
        "eventsIdentified"
    ] == "0"


@old_server
async def test_the_older_server_loses_an_identify_with_a_nul(api):
    await api.identify("ada", {"fine": 1, "nested": [{"a": "\0"}]})
    assert await api.people() == []
