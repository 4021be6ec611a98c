import asyncio
import enum
import json
from datetime import UTC, datetime
from pathlib import PurePosixPath
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pug_async import context, set_user
from pug_async.encoding import EventEncoder, capture_event, decode_event
from pug_async.encoding.carry import dump_context, restore_context
from pug_async.errors import InvalidItemError
from pug_async.scope import current_scope
from pug_proto.sdk.events.v1 import events_pb2

SESSION = "0190a1b2-0000-7000-8000-000000000001"
ENCODER = EventEncoder({"default": 1})


def tracked(who=None, kind="seen"):
    call = capture_event(who, kind, None, datetime(2025, 1, 1, tzinfo=UTC), None, None, UUID(int=1))
    return decode_event(events_pb2.BatchCreateRequest.FromString(ENCODER.encode(call)).events[0])


def test_inner_values_win_and_the_outer_ones_come_back():
    with context("ann", session_id=SESSION, properties={"a": 1, "b": 1}):
        with context(properties={"b": 2}):
            inner = tracked()
        assert tracked().properties == {"default": 1, "a": 1, "b": 1}
    assert (inner.distinct_id, inner.session_id) == ("ann", SESSION)
    assert inner.properties == {"default": 1, "a": 1, "b": 2}
    assert current_scope() is None


@pytest.mark.parametrize(
    ("outer", "inner", "kept"),
    [("ann", "bob", False), (7, "7", True), (UUID(int=5), str(UUID(int=5)), True), (None, 0, True)],
)
def test_a_session_and_location_stay_with_their_user(outer, inner, kept):
    with context(outer, session_id=SESSION, location={"country": "DE"}), context(inner):
        event = tracked()
    assert (event.session_id == SESSION, bool(event.location)) == (kept, kept)


def test_values_are_copied():
    properties = {"tags": ["a"]}
    with context("ann", properties=properties):
        properties["tags"].append("b")
        assert tracked().properties["tags"] == '["a"]'


def test_bad_arguments_cost_only_themselves(caplog):
    with context("ann", location="Berlin", properties=[1]):
        assert tracked().properties == {"default": 1}
    assert "must be a mapping" in caplog.text


async def test_one_decorator_serves_many_calls_at_once():
    shared = context(properties={"in": True})

    @shared
    def plain():
        return tracked()

    @shared
    async def visit(number):
        with context(number):
            await asyncio.sleep(0)
            return await asyncio.to_thread(plain)

    events = await asyncio.gather(*map(visit, range(20)))
    assert [event.distinct_id for event in events] == list(map(str, range(20)))
    assert all(event.properties["in"] for event in events)
    assert current_scope() is None


def test_a_generator_cannot_be_decorated():
    with pytest.raises(TypeError, match="generator"):
        context("ann")(lambda: (yield))


def test_set_user_needs_a_request():
    with context("ann"), pytest.raises(RuntimeError, match="outside a request"):
        set_user("bob")


class Plan(enum.Enum):
    PRO = "pro"


leaves = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text()
    | st.binary()
    | st.decimals()
    | st.fractions()
    | st.uuids()
    | st.dates()
    | st.timedeltas()
    | st.datetimes(
        datetime(1971, 1, 1), datetime(2200, 1, 1), timezones=st.sampled_from([None, UTC])
    )
    | st.sampled_from([Plan.PRO, PurePosixPath("a/b"), object(), "\ud800", "x" * 2000, 2**70])
)
values = st.recursive(
    leaves,
    lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.integers() | st.uuids(), inner),
    max_leaves=6,
)
keys = st.sampled_from(["default", "amount", "product_id", "$bad", 3, Plan.PRO]) | st.text()


@given(
    who=st.text(min_size=1) | st.integers() | st.uuids(),
    session_id=st.none() | st.uuids() | st.text(),
    location=st.dictionaries(
        st.sampled_from(["country", "city", "postalCode", "latitude", "longitude", "moon"]),
        st.just("de") | st.decimals(-90, 90) | leaves,
    ),
    properties=st.dictionaries(keys, values),
    kind=st.sampled_from(["seen", "purchase"]),
)
def test_an_event_is_the_same_after_the_trip(who, session_id, location, properties, kind):
    with context(who, session_id=session_id, location=location, properties=properties):
        before, wire = tracked(kind=kind), json.dumps(dump_context(), allow_nan=False)
    with context("other", properties={"other": 1}), restore_context(json.loads(wire)):
        assert tracked(kind=kind) == before


@pytest.mark.parametrize(
    "data", [None, 3, {}, {"version": 2, "distinct_id": "ann"}, {"version": 1, "times": ["gone"]}]
)
def test_unusable_data_gives_an_empty_context(data):
    with context("other"), restore_context(data):
        assert dump_context() is None


def test_a_bad_id_stays_bad():
    with context(1.5):
        data = dump_context()
    with restore_context(data), pytest.raises(InvalidItemError):
        tracked()
