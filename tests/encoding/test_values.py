import enum
import os
import time as clock
from collections import OrderedDict, deque
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePosixPath
from types import MappingProxyType
from uuid import UUID

import numpy as np
import pydantic
import pytest

from pug_async.encoding import EventEncoder
from tests.support.encoding import call, event_of, sent_event, sent_identify

MOMENT = datetime(2026, 3, 4, 5, 6, 7, 890123, tzinfo=UTC)


class Plan(enum.Enum):
    PRO = "pro"
    PAIR = (1, 2)


class Level(enum.IntEnum):
    HIGH = 3


class Name(str, enum.Enum):  # noqa: UP042 - its str() is not its value
    ADA = "ada"


class Money(float):
    pass


class Stamp(datetime):
    pass


@dataclass
class Point:
    x: int
    at: date


class Model(pydantic.BaseModel):
    name: str
    hidden: str = pydantic.Field(default="x", exclude=True)


class Secretive(pydantic.BaseModel):
    token: pydantic.SecretStr


class Unreadable(dict):
    def __iter__(self):
        raise RuntimeError("secret")

    keys = __iter__


def cycle():
    items = []
    items.append(items)
    return items


def nest(depth, width=1):
    value = "leaf"
    for _ in range(depth):
        value = dict.fromkeys("ab"[:width], value)
    return value


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("text", "text"),
        ("🐶" * 1025, "🐶" * 1024),
        ("a\ud800b", "a\ufffdb"),
        ("a\0b", "a\0b"),
        (True, True),
        (7, 7),
        (2.0, 2.0),
        (Money(1.5), 1.5),
        (2**63 - 1, 2**63 - 1),
        (2**63, "9223372036854775808"),
        (-(2**63) - 1, "-9223372036854775809"),
        (np.int8(3), 3),
        (np.uint64(2**63), "9223372036854775808"),
        (np.float32(0.5), 0.5),
        (np.longdouble(0.5), 0.5),
        (np.bool_(True), True),
        (np.str_("s"), "s"),
        (np.timedelta64(1_500_000_000, "ns"), 1.5),
        (np.datetime64("2026-03-04"), "2026-03-04"),
        (np.datetime64("2026-03-04T05:06:07.890123000"), MOMENT),
        (Decimal("19.99"), 19.99),
        (Fraction(1, 4), 0.25),
        (timedelta(minutes=1, milliseconds=500), 60.5),
        (MOMENT, MOMENT),
        (MOMENT.astimezone(timezone(timedelta(hours=9))), MOMENT),
        (Stamp(1969, 1, 1, 0, 0, 0, 5, UTC), datetime(1969, 1, 1, 0, 0, 0, 5, UTC)),
        (date(2026, 3, 4), "2026-03-04"),
        (time(5, 6), "05:06:00"),
        (UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (PurePosixPath("/a/b"), "/a/b"),
        (Plan.PRO, "pro"),
        (Plan.PAIR, "[1,2]"),
        (Level.HIGH, 3),
        (Name.ADA, "ada"),
        ({"a": [1, None, "é"], 2: (True,), "$b": 2.0}, '{"a":[1,null,"é"],"2":[true],"$b":2.0}'),
        ([MOMENT, Decimal(1), 2**64], '["2026-03-04T05:06:07.890123Z",1.0,"18446744073709551616"]'),
        ({10, 9, "a"}, '[9,10,"a"]'),
        (deque([MappingProxyType({Plan.PRO: "\ud800"})]), '[{"pro":"\ufffd"}]'),
        (Point(1, date(2026, 3, 4)), '{"x":1,"at":"2026-03-04"}'),
        (Model(name="n"), '{"name":"n"}'),
        (["x" * 1020], f'["{"x" * 1020}"]'),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_is_sent_as(value, expected, caplog):
    sent = sent_event(properties={"v": value}).properties["v"]
    assert (type(sent), sent) == (type(expected), expected)
    assert not caplog.records


@pytest.mark.parametrize(
    "value",
    [
        *[float("nan"), float("inf"), Decimal("NaN"), Decimal("sNaN"), Decimal("1e999"), 1j],
        *[b"secret", object(), Point, np.arange(3), Secretive(token="secret"), Unreadable(a=1)],
        *[cycle(), [float("nan")], {"a": b"secret"}, ["secret" * 171], nest(31), nest(29, 2)],
        datetime.min.replace(tzinfo=timezone.max),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_bad_value_costs_that_property_with_one_warning(value, caplog):
    encoder = EventEncoder()
    for _ in range(2):
        assert sent_event(properties={"bad": value, "ok": 1}, encoder=encoder).properties == {
            "ok": 1
        }
    [warning] = caplog.messages
    assert "'bad'" in warning
    assert "secret" not in warning


def test_an_int_with_too_many_digits_is_left_out():
    assert sent_event(properties={"a": 10**2000, "b": 10**5000, "c": 1}).properties == {"c": 1}


@pytest.mark.parametrize("key", ["$lib", 5, None, ("a",), "a\ud800"])
def test_a_bad_key_costs_that_property(key, caplog):
    event = sent_event(properties={key: "x", "ok": 1})
    assert event.properties == {"ok": 1}
    assert event.auto_properties["$lib"] == "pug-python-async"
    assert len(caplog.messages) == 1


def test_keys_go_as_given_and_none_is_left_out_quietly(caplog):
    given = OrderedDict({"snake_case": 1, "a b": 2, "": 3, Plan.PRO: 4, Name.ADA: 5, "none": None})
    assert sent_event(properties=given).properties == {
        "snake_case": 1,
        "a b": 2,
        "": 3,
        "pro": 4,
        "ada": 5,
    }
    assert not caplog.records


def test_endless_bad_keys_do_not_flood_the_log(caplog):
    sent_event(properties={f"${number}": 1 for number in range(1000)})
    assert len(caplog.messages) == 201


@pytest.mark.skipif(not hasattr(clock, "tzset"), reason="needs time.tzset")
def test_a_naive_time_is_local():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "TZ", "XXX-9")
        clock.tzset()
        event = sent_event(
            properties={"at": datetime(2026, 1, 1, 9)}, timestamp=datetime(2026, 1, 1, 9)
        )
    clock.tzset()
    assert event.timestamp == event.properties["at"] == datetime(2026, 1, 1, tzinfo=UTC)


def test_values_are_taken_as_they_are_at_the_call():
    point, location = Point(1, date(2026, 1, 1)), {"city": "Oslo"}
    properties = {"n": 1, "deep": {"items": [1]}, "point": point}
    captured = call(properties=properties, location=location)
    properties["deep"]["items"].append(2)
    properties["n"], point.x, location["city"] = 2, 2, "Rome"
    event = event_of(EventEncoder().encode(captured))
    assert event.properties == {
        "n": 1,
        "deep": '{"items":[1]}',
        "point": '{"x":1,"at":"2026-01-01"}',
    }
    assert event.location == {"city": "Oslo"}


def test_one_event_leaves_nothing_in_the_next_of_the_same_shape():
    encoder = EventEncoder()
    for properties in ({"a": "x", "b": MOMENT}, {"a": 0, "b": False}, {"a": None, "b": ""}):
        expected = {key: value for key, value in properties.items() if value is not None}
        assert sent_event(properties=properties, encoder=encoder).properties == expected


def test_traits_stay_structured():
    traits = {"none": None, "long": "x" * 5000, "at": MOMENT, "big": 2**53 + 1, "exact": 2**53}
    nested = {"empty": [{}, []], "point": Point(1, date(2026, 1, 1)), "deep": nest(30)}
    assert sent_identify(traits=traits | nested).traits == traits | nested | {
        "at": "2026-03-04T05:06:07.890123Z",
        "big": "9007199254740993",
        "point": {"x": 1, "at": "2026-01-01"},
    }


@pytest.mark.parametrize(
    "bad",
    [
        {"x": float("nan")},
        {"x": [float("inf")]},
        {"x": "a\0"},
        {"x\0": 1},
        {"x": {"\0": 1}},
        {"$ip": "1"},
    ],
)
def test_a_bad_trait_is_skipped_and_the_rest_goes(bad, caplog):
    assert sent_identify(traits=bad | {"plan": "pro"}).traits == {"plan": "pro"}
    assert len(caplog.messages) == 1
