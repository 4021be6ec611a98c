import json
import re
from datetime import UTC, date, datetime, timedelta, timezone
from uuid import UUID

import pytest
from google.protobuf import duration_pb2, struct_pb2, timestamp_pb2
from google.protobuf.json_format import MessageToDict
from hypothesis import given
from hypothesis import strategies as st

from pug_async import to_dict
from pug_async.reads._requests import build_request
from pug_async.reads._table import READS
from pug_proto.shared.insights.v1 import insights_pb2 as insights
from pug_proto.shared.profiles.v1 import profiles_pb2 as profiles

START, END = datetime(2026, 1, 1, tzinfo=UTC), datetime(2026, 1, 8, tzinfo=UTC)


def query(**fields):
    return build_request("insights.query", None, fields)


def test_a_query_reads_like_python():
    paid = {"property": "amount", "operator": "between", "values": [1.0, 9.5]}
    request = query(
        spec={
            "insight_type": "funnel",
            "events": ["signup", {"event": {"kind": "purchase", "filters": [paid]}}],
            "breakdowns": ["$country"],
            "conversion_window": timedelta(hours=1),
            "session": None,
        },
        time_range=(START, END),
        granularity="day",
    )
    between = {"property": "amount", "operator": "FILTER_OPERATOR_BETWEEN", "values": ["1", "9.5"]}
    assert MessageToDict(request) == {
        "spec": {
            "insightType": "INSIGHT_TYPE_FUNNEL",
            "events": [
                {"event": {"kind": "signup"}},
                {"event": {"kind": "purchase", "filters": [between]}},
            ],
            "breakdowns": [{"property": "$country"}],
            "conversionWindow": "3600s",
        },
        "timeRange": {"from": "2026-01-01T00:00:00Z", "to": "2026-01-08T00:00:00Z"},
        "granularity": "GRANULARITY_DAY",
    }


@pytest.mark.parametrize(
    "start",
    [
        START.astimezone(timezone(timedelta(hours=5))),
        START.astimezone().replace(tzinfo=None),
        date(2026, 1, 1),
        "2026-01-01",
        "2026-01-01T01:00:00+01:00",
        timestamp_pb2.Timestamp(seconds=int(START.timestamp())),
    ],
)
def test_every_spelling_of_a_time(start):
    assert query(time_range=[start, END]) == query(time_range={"from": START, "to": END})


@pytest.mark.parametrize("window", [90, 90.0, duration_pb2.Duration(seconds=90)])
def test_every_spelling_of_a_duration(window):
    assert query(spec={"conversion_window": window}).spec.conversion_window.seconds == 90


@pytest.mark.parametrize("day", ["day", "DAY", "GRANULARITY_DAY", insights.GRANULARITY_DAY])
def test_every_spelling_of_an_enum(day):
    assert query(granularity=day).granularity == insights.GRANULARITY_DAY


def test_a_timedelta_is_a_range_that_ends_now():
    before = datetime.now(UTC)
    span = query(time_range=timedelta(days=7)).time_range
    assert span.to.ToDatetime(UTC) > before
    assert span.to.ToDatetime() - getattr(span, "from").ToDatetime() == timedelta(days=7)


@pytest.mark.parametrize("person", [42, UUID(int=7)])
def test_ids_are_spelt_as_track_spells_them(person):
    assert build_request("activity.feed", person, {}).distinct_id == str(person)


def test_keywords_replace_fields_of_a_copy_of_the_request():
    given = insights.SegmentUsersRequest(page_size=5, events=[{"event": {"kind": "a"}}])
    built = build_request("insights.segment_users", given, {"events": ["b"]})
    assert (built.page_size, [each.event.kind for each in built.events]) == (5, ["b"])
    assert given.events[0].event.kind == "a"


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"granulrity": "day"}, "granulrity is not a field: choose from granularity, spec,"),
        ({"granularity": "daily"}, "granularity must be one of 'minute', 'hour', 'day',"),
        ({"spec": {"events": "signup"}}, "spec.events must be a list, not str"),
        ({"spec": {"events": ["a", {"kind": "b"}]}}, "spec.events[1].kind is not a field"),
        ({"spec": {"breakdown_limit": True}}, "spec.breakdown_limit must be an int"),
        ({"spec": {"include_bots": "no"}}, "spec.include_bots must be True or False"),
        ({"spec": profiles.Profile()}, "not shared.profiles.v1.Profile"),
        ({"time_range": START}, "time_range must be a (start, end) pair"),
        ({"time_range": (1, 2)}, "time_range.from must be a datetime"),
    ],
)
def test_a_wrong_argument_names_the_field_and_what_is_allowed(fields, text):
    with pytest.raises((TypeError, ValueError), match=re.escape(text)):
        query(**fields)


NAMES = "spec time_range granularity events event kind filters value values conversion_window to"
keys = st.sampled_from([*NAMES.split(), "from", "page_size", "distinct_id", "allowed_types"])
scalars = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(), st.binary(), st.decimals()),
    *(st.text(st.characters()), st.datetimes(), st.dates(), st.timedeltas(), st.just("\ud800")),
)
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(keys, inner))


@given(st.sampled_from(list(READS)), values, st.data())
def test_any_argument_gives_a_request_or_an_error_that_names_it(name, value, data):
    field = data.draw(st.sampled_from(sorted(READS[name].rpc.request.DESCRIPTOR.fields_by_name)))
    try:
        outcome = build_request(name, None, {field: value})
    except (TypeError, ValueError) as error:
        outcome = str(error)
    assert isinstance(outcome, READS[name].rpc.request) or outcome.startswith(f"{name}: {field}")


traits = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**53), 2**53)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@given(st.dictionaries(st.text(), traits))
def test_traits_come_back_as_they_went(sent):
    profile, stock = profiles.Profile(properties=sent), struct_pb2.Struct()
    stock.update(sent)
    assert to_dict(profile)["properties"] == to_dict(profile.properties) == to_dict(stock) == sent


def test_a_profile_as_json():
    profile = profiles.Profile(id="p", create_time=START, properties={"n": 3, "x": float("nan")})
    assert json.dumps(to_dict([profile])) == (
        '[{"create_time": "2026-01-01T00:00:00.000000Z", "external_id": "", "id": "p",'
        ' "properties": {"n": 3, "x": null}, "project_id": "", "update_time": null,'
        ' "activity": null}]'
    )


def test_enums_durations_maps_and_oneofs():
    assert to_dict(profiles.DeleteResponse(status=3))["status"] == "completed"
    step = {"total": 2, "timing": {"avg": timedelta(seconds=1.5)}}
    reply = insights.QueryResponse(funnel={"series": [{"breakdown": {"a": "b"}, "steps": [step]}]})
    timing = {"avg": 1.5, "median": None, "p95": None, "distribution": []}
    steps = [{"event_kind": "", "total": 2.0, "timing": timing}]
    assert to_dict(reply) == {"funnel": {"series": [{"breakdown": {"a": "b"}, "steps": steps}]}}


def test_results_share_no_container():
    to_dict(profiles.Profile())["properties"]["a"] = 1
    assert to_dict(profiles.Profile())["properties"] == {}
