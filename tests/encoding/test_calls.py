import time
from datetime import UTC, date, datetime
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pug_async import InvalidItemError, __version__
from pug_async.encoding import BeforeSendError, EventEncoder, IdentifyEncoder, capture_identify
from pug_async.encoding._ids import uuid7_source
from pug_async.pipeline import EVENTS, IDENTIFIES
from pug_proto.sdk.events.v1.events_pb2 import IncomingEvent
from tests.support.encoding import call, identify_bytes, sent_event, sent_identify
from tests.support.protos import real_rule_ids

SOME_UUID = UUID("0194d2a0-7c00-7abc-8def-0123456789ab")


def test_an_event_has_its_time_ids_and_automatic_properties():
    before = datetime.now(UTC)
    event = sent_event("user_1", "report.exported")
    assert before <= event.timestamp <= datetime.now(UTC)
    assert UUID(event.event_id).version == UUID(event.session_id).version == 7
    assert event.auto_properties == {
        "$lib": "pug-python-async",
        "$platform": "server",
        "$sdkVersion": __version__,
    }


def test_event_ids_are_unique_and_sort_by_time():
    new, now = uuid7_source(), time.time_ns()
    times = range(now, now + 3_000_000, 1000)
    ids = [new(moment) for moment in times]
    assert ids == sorted(ids) == [str(UUID(each)) for each in ids]
    assert [UUID(each).int >> 80 for each in ids] == [moment // 10**6 for moment in times]
    assert {UUID(each).version for each in ids} == {7}
    assert len({new(now) for _ in range(1000)}) == 1000


@pytest.mark.parametrize(
    ("given_id", "text"), [(" ü ", " ü "), (0, "0"), (SOME_UUID, str(SOME_UUID))]
)
def test_an_id_goes_as_its_text(given_id, text):
    assert sent_event(given_id).distinct_id == sent_identify(given_id).external_id == text


@pytest.mark.parametrize(
    "bad", ["", None, True, 1.0, b"secret", "secret\ud800", "cookieless-secret", "crawler-secret"]
)
@pytest.mark.parametrize("send", [sent_event, sent_identify])
def test_a_bad_id_drops_the_call(send, bad):
    with pytest.raises(InvalidItemError, match="_id") as caught:
        send(bad)
    assert "secret" not in str(caught.value)


def test_a_reserved_id_is_refused_after_its_kind_was_found_good():
    encoder = EventEncoder()
    sent_event("u", "k", encoder=encoder)
    with pytest.raises(InvalidItemError, match="distinct_id_reserved_prefix"):
        sent_event("cookieless-1", "k", encoder=encoder)


@pytest.mark.parametrize(
    "bad", ["", "two words", "a\n", "é", "\ud800", "crawler_request", None, 5, {}]
)
def test_a_bad_kind_drops_the_call_every_time(bad):
    encoder = EventEncoder()
    for _ in range(2):
        with pytest.raises(InvalidItemError, match="kind"):
            sent_event("u", bad, encoder=encoder)


@pytest.mark.parametrize(
    "options",
    [
        {"event_id": "nope"},
        {"timestamp": 1_700_000_000},
        {"timestamp": date(2026, 1, 1)},
        {"properties": [1]},
    ],
)
def test_an_argument_that_would_be_guessed_at_drops_the_call(options):
    with pytest.raises(InvalidItemError, match=next(iter(options))):
        sent_event(**options)


@pytest.mark.parametrize("spelling", [SOME_UUID, str(SOME_UUID).upper(), SOME_UUID.hex])
def test_given_uuids_go_in_the_servers_spelling(spelling):
    event = sent_event(event_id=spelling, session_id=spelling)
    assert event.event_id == event.session_id == str(SOME_UUID)


def test_a_bad_session_or_an_impossible_time_is_replaced_with_a_warning(caplog):
    encoder = EventEncoder()
    event = sent_event(
        session_id="cookie", timestamp=datetime(1969, 1, 1, tzinfo=UTC), encoder=encoder
    )
    assert event.session_id == sent_event(encoder=encoder).session_id
    assert event.timestamp.year == datetime.now(UTC).year
    assert len(caplog.messages) == 2


def test_what_cannot_fit_a_request_is_refused():
    with pytest.raises(InvalidItemError, match="512 KiB"):
        sent_event(properties={f"p{n}": "x" * 1024 for n in range(512)})
    assert sent_identify(traits={"a": "x" * 899 * 1024})
    with pytest.raises(InvalidItemError, match="900 KiB"):
        sent_identify(traits={"a": "x" * 900 * 1024})


def test_links_are_checked_and_an_empty_one_is_absent():
    identify = sent_identify(anonymous_id="anon-1", device_id=SOME_UUID)
    assert (identify.anonymous_id, identify.device_id) == ("anon-1", str(SOME_UUID))
    assert sent_identify(anonymous_id="").anonymous_id is None
    with pytest.raises(InvalidItemError, match="no_nul"):
        sent_identify("a\0")
    with pytest.raises(InvalidItemError, match=r"anonymous_id: .*\[string.pattern\]"):
        sent_identify(anonymous_id="visitor-1")


@pytest.mark.parametrize(
    ("location", "expected", "warnings"),
    [
        (
            {"country": " de ", "postalCode": 10115, "city": ""},
            {"$country": "DE", "$postalCode": "10115"},
            0,
        ),
        (
            {"latitude": 52, "longitude": -180, "region": None},
            {"$latitude": 52.0, "$longitude": -180.0},
            0,
        ),
        ({"country": "UK", "city": "Leeds"}, {"$city": "Leeds"}, 1),
        ({"country": "ß"}, {}, 1),
        ({"latitude": 91, "longitude": 0}, {}, 2),
        ({"latitude": float("nan"), "longitude": True}, {}, 2),
        ({"street": "x", "timezone": "UTC"}, {"$timezone": "UTC"}, 1),
        ("Berlin", {}, 1),
    ],
)
def test_location(location, expected, warnings, caplog):
    sent = sent_event(location=location).auto_properties.items()
    found = {key: value for key, value in sent if key not in {"$lib", "$platform", "$sdkVersion"}}
    assert repr(found) == repr(expected)
    assert len(caplog.messages) == warnings


def test_the_calls_properties_win_over_the_clients():
    encoder = EventEncoder({"env": "prod", "app": "shop"})
    assert sent_event(properties={"env": "test"}, encoder=encoder).properties == {
        "app": "shop",
        "env": "test",
    }


def test_before_send_edits_one_event_and_not_the_clients_properties():
    def edit(event):
        event.properties["tags"].append(event.distinct_id)
        event.distinct_id, event.kind, event.location = "hashed", "renamed", {"city": "Oslo"}
        return event

    encoder = EventEncoder({"tags": []}, edit)
    sent_event("first", encoder=encoder)
    event = sent_event("second", event_id=SOME_UUID, encoder=encoder)
    assert (event.distinct_id, event.kind, event.event_id) == ("hashed", "renamed", str(SOME_UUID))
    assert (event.properties, event.location) == ({"tags": '["second"]'}, {"city": "Oslo"})


def test_before_send_can_drop_and_its_failure_sends_nothing():
    assert EventEncoder(None, lambda _: None).encode(call()) is None
    for hook in (lambda _: {}["secret"], lambda _: True):
        with pytest.raises(BeforeSendError) as caught:
            EventEncoder(None, hook).encode(call())
        assert "secret" not in str(caught.value)


def test_reprs_hold_no_values():
    shown = repr(sent_event("secret", "k", {"a": "secret"})) + repr(
        sent_identify("secret", {"b": "secret"})
    )
    assert shown == "<Event 'k' with properties ['a']><Identify with traits ['b']>"


texts = st.text(st.characters(exclude_categories=()), max_size=6) | st.sampled_from(
    ["$x", "crawler-1", "anon-1", "purchase", "amount", "x" * 2000, "country", "latitude", "\ud800"]
)
leaves = st.one_of(
    *[
        st.none(),
        st.booleans(),
        st.integers(),
        st.floats(),
        texts,
        st.binary(max_size=2),
        st.uuids(),
    ],
    *[st.datetimes(timezones=st.none() | st.just(UTC)), st.dates(), st.timedeltas(), st.decimals()],
    *[st.fractions(), st.complex_numbers(), st.builds(object)],
)
keys = texts | st.integers() | st.none()
anything = st.recursive(
    leaves,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(keys, inner, max_size=3)
        | st.frozensets(keys, max_size=3)
    ),
    max_leaves=6,
)
mappings = st.dictionaries(keys, anything, max_size=4)


def usually(good):
    return st.integers(0, 9).flatmap(lambda roll: good if roll < 9 else anything)


def test_whatever_the_encoder_emits_passes_the_real_validator():
    encoder, emitted = EventEncoder(), []

    @settings(max_examples=400)
    @given(
        usually(texts),
        usually(st.sampled_from(["k", "purchase", "video_seeked"])),
        usually(mappings),
        st.fixed_dictionaries(
            {},
            optional={
                "timestamp": usually(st.datetimes()),
                "session_id": anything,
                "location": usually(mappings),
            },
        ),
    )
    def check(who, kind, properties, options):
        captured = call(who, kind, properties, **options)
        try:
            [event] = EVENTS.items(encoder.encode(captured))
        except InvalidItemError:
            assert repr(encoder.describe(captured))
        else:
            assert real_rule_ids(IncomingEvent(event=event)) == []
            emitted.append(event)

    check()
    assert len(emitted) > 50


@given(usually(texts), usually(mappings), usually(st.none() | texts), usually(st.none() | texts))
@settings(max_examples=200)
def test_whatever_identify_is_emitted_passes_the_real_validator(who, traits, alias, device):
    try:
        [identify] = IDENTIFIES.items(identify_bytes(who, traits, alias, device))
    except InvalidItemError:
        return
    assert real_rule_ids(identify) == []


trait_values = st.recursive(
    st.sampled_from([None, True, 0, 1.5, "", "x", float("nan")]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)
alike_identifies = st.tuples(
    st.sampled_from(["ann", "bob"]),
    st.dictionaries(st.sampled_from(["a", "b\0"]), trait_values),
    st.sampled_from([None, "anon-1", "anon-2"]),
    st.sampled_from([None, "device"]),
)


@given(st.lists(alike_identifies, min_size=10))
def test_nothing_of_one_identify_is_left_in_the_next(calls):
    encoder = IdentifyEncoder()
    for each in calls:
        reused = encoder.encode(capture_identify(*each))
        assert IDENTIFIES.items(reused) == IDENTIFIES.items(identify_bytes(*each))


def test_an_empty_trait_keeps_its_type():
    traits = {"a": {}, "b": [], "c": [{}, []]}
    assert sent_identify(traits=traits).traits == traits
