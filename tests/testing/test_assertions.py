from datetime import date, timedelta
from decimal import Decimal
from unittest.mock import ANY

import pytest

from pug_async import Client, RpcError, context, remove_pii
from pug_async.events import Purchase
from pug_async.testing import RecordingClient, assert_identified, assert_tracked
from tests.support import eventually


async def test_a_recorder_holds_what_pug_would_get():
    async with RecordingClient(properties={"app": "shop"}, before_send=remove_pii) as pug:
        await pug.track(7, "paid", {"sum": Decimal("1.5"), "tags": ["a"], "none": None})
        await pug.track(7, "not a kind")
        await pug.identify(7, {"a": 1})
        await pug.identify(7, {"b": 2})
        [event] = pug.events
        assert event.distinct_id == "7"
        assert event.properties == {"app": "shop", "sum": 1.5, "tags": '["a"]'}
        assert pug.traits("7") == {"a": 1, "b": 2}
        assert (await pug.flush()).failed == 1  # Looking did not use up the news.
        with pytest.raises(RpcError, match="recording client cannot read"):
            await pug.profiles.get("7")


def test_expected_values_are_written_as_they_were_tracked(pug_sync_recorder):
    pug = pug_sync_recorder
    values = {"d": Decimal("0.1"), "t": timedelta(seconds=2), "on": date(2026, 1, 2), "l": [1]}
    pug.track(7, "made", values)
    pug.track(7, Purchase(order_id="o1", amount=5))
    pug.identify(7, values)
    with context(distinct_id="other", properties={"tenant": "acme"}):
        assert_tracked(pug, 7, "made", values | {"absent": None}, times=1)
        assert_tracked(pug, None, Purchase(amount=5))
    assert_tracked(pug, "7", "purchase", {"order_id": ANY, "amount": pytest.approx(5)})
    assert_tracked(pug, 8, "made", times=0)
    assert_identified(pug, 7, values)


def test_a_nested_property_matches_in_any_order_and_with_matchers(pug_sync_recorder):
    pug_sync_recorder.track("u", "made", {"cart": {"sum": 0.1 + 0.2, "on": date(2026, 1, 2)}})
    for cart, times in [
        ({"on": date(2026, 1, 2), "sum": 0.1 + 0.2}, 1),
        ({"on": ANY, "sum": pytest.approx(0.3)}, 1),
        ({"on": ANY, "sum": 0.4}, 0),
        ({"on": ANY}, 0),
    ]:
        assert_tracked(pug_sync_recorder, "u", "made", {"cart": cart}, times=times)


def test_the_message_says_when_nothing_sends_to_the_server(pug_server, monkeypatch):
    # An earlier test's client may have had a server on the same port.
    monkeypatch.setattr("pug_async.pipeline.process.members", list)
    with pytest.raises(AssertionError, match="pug_shared_server"):
        assert_tracked(pug_server, "ada", "seen")


@pytest.mark.parametrize(
    "wrong",
    [{"n": 2}, {"n": True}, {"n": "1"}, {"n": None}, {"n": object()}, {"m": ANY}, {"m": object()}],
)
def test_a_wrong_value_never_passes(pug_sync_recorder, wrong):
    pug_sync_recorder.track("u", "made", {"n": 1})
    pug_sync_recorder.identify("u", {"n": 1})
    with pytest.raises(AssertionError, match="expected"):
        assert_tracked(pug_sync_recorder, "u", "made", wrong)
    with pytest.raises(AssertionError, match="expected"):
        assert_identified(pug_sync_recorder, "u", wrong)


async def test_the_message_shows_the_closest_events_and_how_they_differ(pug_recorder):
    await pug_recorder.track("ada", "signin")
    await pug_recorder.track("ada", "report.exported", {"format": "pdf"})
    await pug_recorder.track("ada", "report exported")
    with pytest.raises(AssertionError) as raised:
        assert_tracked(pug_recorder, "ada", "report.exported", {"format": "csv"})
    assert str(raised.value).splitlines() == [
        "expected an event 'report.exported' for 'ada' with {'format': 'csv'},"
        " but found 0 among 2 events",
        "  'report.exported' for 'ada' with {'format': 'pdf'}",
        "      format: expected 'csv', got 'pdf'",
        "  'signin' for 'ada'",
        "      kind: expected 'report.exported', got 'signin'",
        "      format: expected 'csv', but it is missing",
        "invalid or refused calls: 1 (the log or on_error says why)",
    ]
    with pytest.raises(AssertionError, match="exactly 2"):
        assert_tracked(pug_recorder, "ada", "signin", times=2)
    with pytest.raises(AssertionError, match="an identify of 'ada'"):
        assert_identified(pug_recorder, "ada")


async def test_any_client_of_a_server_is_flushed_even_one_on_this_loop(pug_server):
    async with Client(max_wait=600) as pug:
        await pug.track("ada", "seen")
        assert_tracked(pug_server, "ada", "seen")


async def test_a_request_that_this_loop_has_in_flight_does_not_hold_up_an_assertion(pug_server):
    pug_server.hang()
    async with Client(max_wait=0) as pug:
        await pug.track("ada", "seen")
        await eventually(lambda: pug_server.requests)
        assert_tracked(pug_server, "ada", "seen", times=1)


async def test_absence_is_not_asserted_while_events_are_stuck(pug_server, pug_client):
    pug_server.fail(503, times=None)
    await pug_client.track("ada", "seen")
    with pytest.raises(AssertionError, match="not delivered"):
        assert_tracked(pug_server, "ada", "seen", times=0, timeout=0.1)
