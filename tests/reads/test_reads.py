"""Reads against the dev server."""

import asyncio
import json
import pickle
import subprocess
import sys
from datetime import timedelta

import aiohttp
import pytest

import pug_async
from pug_async import RpcError, to_dict
from tests.support.cancelling import heeds_every_cancellation

HOUR = timedelta(hours=1)


@pytest.fixture
async def people(pug):
    for n in range(230):
        await pug.identify(n, {"seats": n, "plan": "pro" if n % 2 else "free"})
        await pug.track(n, "signup")
    for n in range(5):
        await pug.track(7, "export", {"n": n})
    assert await pug.flush()


@pytest.mark.usefixtures("people")
async def test_profiles(pug):
    profile = await pug.profiles.get_by_external_id(7)
    assert to_dict(profile)["properties"] == {"seats": 7, "plan": "pro"}
    assert pickle.loads(pickle.dumps(profile)) == await pug.profiles.get(profile.id)
    assert sorted([int(each.external_id) async for each in pug.profiles.list()]) == [*range(230)]
    few = [{"filters": [{"property": "seats", "operator": "lt", "value": 3}]}]
    assert {p.external_id async for p in pug.profiles.list(filter_groups=few)} == {"0", "1", "2"}


@pytest.mark.usefixtures("people")
async def test_a_paged_call_is_awaited_or_walked(pug, server):
    first = await pug.activity.feed(7, page_size=4)
    rest = [each async for each in pug.activity.feed(7, page_token=first.next_page_token)]
    walked = [each async for each in pug.activity.feed(7, page_size=2)]
    assert (len(first.events), len(walked), walked) == (4, 6, [*first.events, *rest])
    assert len([each async for each in pug.activity.event_explorer()]) == 235
    assert [each.event_count async for each in pug.activity.profile_sessions(7)] == [6]
    users = pug.insights.segment_users(events=["signup"], time_range=HOUR)
    assert {each async for each in users} == {str(n) for n in range(230)}
    with pug_async.SyncClient(server.api_key, endpoint=server.url) as blocking:
        assert blocking.activity.feed(7, page_size=4).events == first.events
        assert list(blocking.activity.iter_feed(7, page_size=2)) == walked
        assert len(list(blocking.activity.iter_event_explorer())) == 235
        assert len(list(blocking.activity.iter_profile_sessions(7))) == 1
        assert list(blocking.insights.iter_segment_users(events=["export"], time_range=HOUR)) == [
            "7"
        ]
        assert len(list(blocking.profiles.list())) == 230


@pytest.mark.usefixtures("people")
async def test_a_funnel_as_json(pug):
    spec = {"insight_type": "funnel", "events": ["signup", "export"]}
    result = await pug.insights.query(spec=spec, time_range=HOUR, granularity="day")
    steps = json.loads(json.dumps(to_dict(result)))["funnel"]["series"][0]["steps"]
    assert [(step["event_kind"], step["total"]) for step in steps] == [
        ("signup", 230),
        ("export", 1),
    ]


async def test_the_server_validates_and_its_details_are_kept(pug, server):
    with pytest.raises(RpcError) as invalid:
        await pug.activity.feed("u", page_size=5000)
    with pytest.raises(RpcError) as missing:
        await pug.profiles.get("nobody")
    assert [each.field for each in invalid.value.violations] == ["page_size"]
    assert (missing.value.code, missing.value.reason) == ("not_found", "PROFILE_NOT_FOUND")
    assert missing.value.request_id
    assert len(server.requests) == 2


async def test_passing_faults_are_retried(pug, server):
    server.fail("unauthenticated", message="failed to validate API key")
    server.fail(502)
    server.lose_reply()
    assert not (await pug.activity.heatmap("u")).days
    assert len(server.requests) == 4


async def test_retries_end_with_the_timeout(pug, server):
    server.fail("unavailable", retry_after=60)
    with pytest.raises(RpcError, match="unavailable"):
        await pug.activity.heatmap("u")
    server.hang()
    with pytest.raises(RpcError, match="deadline_exceeded"):
        await pug.activity.heatmap("u", timeout=0.2)


def test_one_client_reads_from_many_loops(server):
    pug = pug_async.Client(server.api_key, endpoint=server.url)
    assert [len(asyncio.run(pug.activity.feed("u")).events) for _ in range(3)] == [0, 0, 0]


async def test_a_sync_client_reads_on_the_loop_of_its_session(server):
    async with aiohttp.ClientSession() as session:
        pug = pug_async.SyncClient(server.api_key, endpoint=server.url, session=session)
        assert await asyncio.to_thread(list, pug.profiles.list()) == []
        with pytest.raises(RuntimeError, match="use Client"):
            pug.profiles.exists("u")
        await asyncio.to_thread(pug.close)


async def test_a_disabled_client_says_so():
    with pytest.raises(RpcError, match="disabled client"):
        await pug_async.Client(enabled=False).profiles.delete("u")
    with pytest.raises(RpcError, match="disabled client"):
        list(pug_async.SyncClient(enabled=False).profiles.list())


def test_importing_builds_no_read_types():
    code = "import sys, pug_async; print([m for m in sys.modules if 'pug_proto.shared' in m])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.usefixtures("people")
async def test_a_read_can_be_cancelled_at_any_point(pug):
    async def read():
        await pug.profiles.get_by_external_id(7)
        assert len([each async for each in pug.profiles.list()]) == 230

    await heeds_every_cancellation(read)
