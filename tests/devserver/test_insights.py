import random
import uuid
from collections import Counter
from datetime import timedelta
from itertools import pairwise, permutations

import pytest

from pug_async.devserver import _funnel
from pug_async.devserver._sql import Sql
from pug_proto.shared.insights.v1.insights_pb2 import QueryRequest
from tests.devserver.calls import T0, at, during, event, where

DAY = 86_400


def entry(kind="", aggregation="TOTAL", **fields):
    return {"event": {"kind": kind}, "aggregation": f"AGGREGATION_TYPE_{aggregation}"} | fields


async def ask(api, insight, granularity="DAY", time_range=None, **spec):
    reply = await api(
        "Query",
        spec={"insightType": f"INSIGHT_TYPE_{insight.upper()}"} | spec,
        timeRange=time_range or during(0, 7 * DAY),
        granularity=f"GRANULARITY_{granularity}",
    )
    return reply[insight]


async def trends(api, *args, **spec):
    return {
        (each["eventKind"], *each.get("breakdown", {}).values()): {
            point["time"]: point["value"] for point in each["points"]
        }
        for each in (await ask(api, "trends", *args, **spec)).get("series", [])
    }


async def funnel(api, *kinds, **spec):
    result = await ask(api, "funnel", events=[entry(kind) for kind in kinds], **spec)
    return {
        "".join(each.get("breakdown", {}).values()): [step["total"] for step in each["steps"]]
        for each in result.get("series", [])
    }


@pytest.mark.parametrize(
    ("granularity", "longest", "bucket"),
    [
        ("MINUTE", 20_000, lambda t: t.replace(second=0)),
        ("HOUR", 5 * DAY, lambda t: t.replace(minute=0, second=0)),
        ("DAY", 40 * DAY, lambda t: t.replace(hour=0, minute=0, second=0)),
        (
            "WEEK",
            40 * DAY,
            lambda t: t.replace(hour=0, minute=0, second=0) - timedelta(t.isoweekday() % 7),
        ),
        ("MONTH", 90 * DAY, lambda t: t.replace(day=1, hour=0, minute=0, second=0)),
    ],
)
async def test_totals_are_exact_for_any_range_despite_resends(api, granularity, longest, bucket):
    rng = random.Random(1)
    times = [rng.randrange(longest * 4) / 4 for _ in range(300)]
    sent = [event(kind="k", seconds=each) for each in times]
    await api.send(*sent)
    await api.send(*sent[100:])
    for _ in range(15):
        start, end = sorted(rng.sample(sorted(set(times)), 2))
        moments = (T0 + timedelta(seconds=int(t)) for t in times if start <= t < end)
        expected = Counter(at((bucket(each) - T0).total_seconds()) for each in moments)
        for spec in ({}, {"filterGroups": [{"filters": [where("x", "IS_NOT_SET")]}]}):
            assert await trends(api, granularity, during(start, end), **spec) == {("k",): expected}


async def test_only_several_events_fill_each_others_empty_buckets(api):
    await api.send(event(kind="a"), event(kind="b", seconds=2 * DAY))
    first, third = at(), at(days=2)
    assert await trends(api) == {("a",): {first: 1}, ("b",): {third: 1}}
    assert await trends(api, events=[entry("a"), entry("b")]) == {
        ("a",): {first: 1, third: 0},
        ("b",): {first: 0, third: 1},
    }


async def test_small_breakdown_values_are_added_up(api):
    await api.send(*(event(properties={"c": c}) for c in "xxxyz"), event(), event())
    assert await trends(api, breakdowns=[{"property": "c"}], breakdownLimit=2) == {
        ("seen", "x"): {at(): 3},
        ("seen", ""): {at(): 2},
        ("seen", "$others"): {at(): 2},
    }


@pytest.mark.parametrize(
    ("aggregation", "expected"),
    {
        "TOTAL": 4,
        "UNIQUE_USERS": 2,
        "PER_USER_AVG": 2,
        "SUM": 9,
        "AVG": 3,
        "MIN": 1,
        "MAX": 5.5,
    }.items(),
)
async def test_aggregations(api, aggregation, expected):
    amounts = [("u", "a", 1), ("u", "a", "2.5"), ("v", "b", 5.5), ("v", "b", "9x"), ("w", "c", 99)]
    await api.send(*(event(user, kind, 0, {"n": n}) for user, kind, n in amounts))
    events = [entry("a", aggregation, aggregationProperty="n"), entry("b")]
    assert await ask(api, "segmentation", events=events) == {"total": expected}


async def test_groups_combine_with_and_unless_told_otherwise(api):
    await api.send(*(event(properties=dict.fromkeys(keys, 1)) for keys in ("a", "b", "ab", "")))
    a, b = where("a", "IS_SET"), where("b", "IS_SET")
    either = "LOGICAL_OPERATOR_OR"
    for spec, total in [
        ({"filterGroups": [{"filters": [a, b]}]}, 1),
        ({"filterGroups": [{"filters": [a, b], "operator": either}]}, 3),
        ({"filterGroups": [{"filters": [a]}, {"filters": [b]}]}, 1),
        ({"filterGroups": [{"filters": [a]}, {"filters": [b]}], "filterGroupsOperator": either}, 3),
    ]:
        assert await ask(api, "segmentation", **spec) == {"total": total}


async def test_session_metrics(api):
    await api.send(
        *(event(seconds=DAY - 20 + 20 * n, properties={"page": p}) for n, p in enumerate("abc")),
        event(properties={"page": "a"}, sessionId=str(uuid.uuid4())),
    )
    totals = {"SESSIONS": 2, "AVG_DURATION": 20, "BOUNCE_RATE": 50, "AVG_EVENTS_PER_SESSION": 2}
    for metric, total in totals.items():
        session = {"metric": f"SESSION_METRIC_{metric}"}
        assert await ask(api, "segmentation", session=session) == {"total": total}
    for metric, pages in {"ENTRY": {"a": 2}, "EXIT": {"a": 1, "c": 1}}.items():
        spec = {
            "session": {"metric": f"SESSION_METRIC_{metric}"},
            "breakdowns": [{"property": "page"}],
        }
        assert await trends(api, **spec) == {("", page): {at(): n} for page, n in pages.items()}


async def test_a_funnel_needs_its_steps_in_order_and_in_time(api):
    journeys = {
        "all": {"a": 0, "other": 1, "b": 20, "c": 60},
        "same-second": {"b": 0.1, "a": 0.9},
        "backwards": {"b": 0, "a": 5},
        "slow": {"a": 0, "b": 61},
        "skips": {"b": 0, "c": 1},
    }
    await api.send(
        *(
            event(user, k, t, {"by": user[0]})
            for user, steps in journeys.items()
            for k, t in steps.items()
        )
    )
    assert await funnel(api, "a", "b", "c") == {"": [4, 3, 1]}
    assert await funnel(api, "a", "b", "c", conversionWindow="60s") == {"": [4, 2, 1]}
    assert await funnel(api, "a", "a") == {"": [4, 0]}
    assert await funnel(api, "never") == {}
    by = {"breakdowns": [{"property": "by"}], "breakdownLimit": 1}
    assert await funnel(api, "a", "b", **by) == {"s": [2, 2], "$others": [2, 1]}

    result = await ask(api, "funnel", events=[entry("a"), entry("b")], includeStepTiming=True)
    first, second = result["series"][0]["steps"]
    timing = second["timing"]
    assert "timing" not in first
    assert (timing["avg"], timing["median"], timing["p95"]) == ("27s", "20s", "61s")
    assert [int(each["count"]) for each in timing["distribution"]] == [2, 1, 0, 0, 0, 0, 0, 0]


@pytest.mark.parametrize(("options", "expected"), [({}, [1, 1]), ({"old": True}, [1, 0])])
async def test_only_the_current_server_joins_a_persons_ids_in_a_funnel(api, expected):
    await api.send(event("anon-1", "a"), event("ada", "b", 5))
    await api.identify("ada", anonymousId="anon-1")
    assert await funnel(api, "a", "b") == {"": expected}


def furthest(journey, steps, window):
    """Return how many steps a person did, by trying every choice of their events."""
    return max(
        length
        for length in range(len(steps) + 1)
        for way in permutations(journey, length)
        if all(step in {"", kind} for step, (_, kind) in zip(steps, way, strict=False))
        and all(before <= after for (before, _), (after, _) in pairwise(way))
        and not (window and way and way[-1][0] - way[0][0] > window)
    )


@pytest.mark.parametrize("steps", ["abc", "aaa", "abab", "aab", ["a", "", "c"]])
async def test_a_funnel_finds_what_trying_every_way_finds(api, steps):
    rng = random.Random(1)
    journeys = {
        f"p{n}": [(rng.randrange(10), rng.choice("aabbc")) for _ in range(7)] for n in range(60)
    }
    if "" in list(steps):  # Within a second, which event serves as "any" is a matter of taste.
        journeys = {who: list(dict(each).items()) for who, each in journeys.items()}
    await api.send(
        *(
            event(rng.choice([who, f"anon-{who}"]), kind, second + rng.random() * 0.9, {"by": who})
            for who, journey in journeys.items()
            for second, kind in journey
        )
    )
    for who in journeys:
        await api.identify(who, anonymousId=f"anon-{who}")
    by = {"breakdowns": [{"property": "by"}], "breakdownLimit": 100}
    for window in (0, 1, 3, 6):
        limit = {"conversionWindow": f"{window}s"} if window else {}
        found = await funnel(api, *steps, **by, **limit)
        for who, journey in journeys.items():
            assert sum(found.get(who, [])) == furthest(journey, steps, window), (journey, window)


async def test_a_funnel_sees_only_its_range_and_takes_twenty_steps(api):
    await api.send(*(event(kind="a", seconds=n / 10) for n in range(30)))
    for span, reached in [(during(0.5, 0.8), 3), (during(), 20)]:
        for limit in ({}, {"conversionWindow": "5s"}):
            totals = await funnel(api, *"a" * 20, time_range=span, **limit)
            assert sum(totals[""]) == reached


async def test_a_funnels_work_grows_in_step_with_a_busy_persons_events(api, server):
    request = QueryRequest(
        spec={
            "events": [{"event": {"kind": kind}} for kind in "abc"],
            "conversion_window": {"seconds": DAY},
        },
        time_range={"from": T0, "to": T0 + timedelta(days=1)},
    )

    def instructions(db):
        ticks = []
        db.set_progress_handler(lambda: ticks.append(1), 100)
        _funnel.funnel(Sql(db), request)
        return len(ticks)

    work = []
    for first in (0, 500):
        await api.send(*(event(kind="ab"[n % 2], seconds=n) for n in range(first, first + 500)))
        work.append(await server.database.read(instructions))
    assert work[1] < 2.5 * work[0]


async def test_segment_users_pages_raw_ids_in_order(api):
    await api.send(*(event(user, "a") for user in "cbba"), event("d", "other"), event("e", "a", -1))
    fields = {"timeRange": during(), "events": [entry("a")], "pageSize": 2}
    assert await api.walk("SegmentUsers", "distinctIds", **fields) == [["a", "b"], ["c"]]


async def test_other_insights_need_a_real_pug_and_bad_queries_are_refused(api):
    spec = {"insightType": "INSIGHT_TYPE_RETENTION", "events": [entry("a")]}
    reply = await api.attempt("Query", spec=spec, timeRange=during(), granularity="GRANULARITY_DAY")
    assert reply["code"] == "unimplemented"
    assert "needs a real Pug" in reply["message"]
    reply = await api.attempt(
        "Query", spec=spec, timeRange=during(), granularity="GRANULARITY_MINUTE"
    )
    assert reply["code"] == "invalid_argument"
    assert "granularity_minute_max_range" in reply["message"]
