import pytest

from pug_async import RpcError, Stats
from pug_async.pipeline import EVENTS, IDENTIFIES
from tests.support.rig import LOST_REPLY

DOWN = RpcError("unavailable", http_status=503)
INTERNAL = RpcError("internal", "failed to accept events", http_status=500)
WRONG_KEY = RpcError("unauthenticated", "invalid API key", http_status=401)


def sizes(rig):
    return [len(EVENTS.items(body)) for body in rig.server.attempts]


def test_a_batch_goes_when_it_is_full_or_has_waited(rig):
    rig = rig(max_batch_size=3, max_wait=2, pack_delay=0)
    rig.track(0, 1)
    rig.now = 0.5
    assert rig.desk.claim(EVENTS, rig) == 1.5
    rig.track(2, 3)
    assert [rig.step(), rig.step(), rig.step()] == [0, 2, None]
    assert sizes(rig) == [3, 1]


def test_a_flush_does_not_wait_for_the_batch_to_fill_or_for_later_calls(rig):
    rig = rig()
    rig.track(0)
    watch = rig.desk.watch()
    rig.track(1)
    assert rig.step() == 0
    rig.track(2)
    assert watch.done.done()
    assert watch.result().delivered == 1


def test_a_request_is_cut_at_512_kib(rig):
    rig = rig()
    rig.track(*range(120), size=10_000)
    rig.run()
    assert sizes(rig) == [50, 50, 20]
    assert max(map(len, rig.server.attempts)) <= 512 * 1024


def test_an_outage_thins_attempts_out_logs_two_lines_and_keeps_the_order(rig, caplog):
    rig = rig(max_wait=0)
    rig.server.outage = DOWN
    waits = []
    for number in range(12):
        rig.track(number)  # New events never cut the wait short, or join the batch being retried.
        waits.append(rig.step())
    assert waits[0] == 0
    for failures, wait in enumerate(waits[1:]):
        assert min(2**failures, 20) <= round(wait, 6) <= min(1.5 * 2**failures, 30)
    assert len(set(rig.server.attempts)) == 1
    rig.server.outage = None
    rig.run()
    assert rig.arrived() == list(range(12))
    assert [message.split()[0] for message in caplog.messages] == ["Cannot", "Delivery"]


@pytest.mark.parametrize(("asked", "waited"), [(45, 45), (10**6, 300)])
@pytest.mark.parametrize("code", ["unavailable", "resource_exhausted"])
def test_retry_after_is_honoured_up_to_a_cap(rig, code, asked, waited):
    rig = rig()
    rig.server.faults.append(RpcError(code, http_status=429, retry_after=asked))
    rig.track(0, 1)
    rig.step()
    assert rig.step() == pytest.approx(waited)
    assert sizes(rig) == [2, 2]


def test_a_later_process_resends_a_batch_unchanged(rig):
    first = rig()
    first.server.faults.append(LOST_REPLY)
    first.track(0, 1)
    first.step()
    first.track(2)
    first.close()
    second = rig(first.server, max_batch_size=1)
    second.track(3)
    second.run()
    assert first.server.attempts[0] == first.server.attempts[1]
    assert second.arrived() == [0, 1, 0, 1, 2, 3]
    assert second.stats == Stats(queued=4, delivered=4)


@pytest.mark.parametrize("old", [False, True])
def test_a_refused_event_costs_only_itself(rig, old):
    rig = rig()
    rig.server.old = old
    for number in range(20):
        rig.track(number, who="bad" if number in {3, 17} else "u")
    rig.run()
    assert rig.arrived() == [number for number in range(20) if number not in {3, 17}]
    assert [event.properties["n"] for _, _, events in rig.reports for event in events] == [3, 17]
    assert rig.stats == Stats(queued=20, delivered=18, failed=2)


def test_events_dropped_without_a_name_count_as_failed(rig, monkeypatch):
    rig = rig()
    keep = rig.server.BatchCreate
    monkeypatch.setattr(rig.server, "BatchCreate", lambda body: type(keep(body))(dropped=2))
    rig.track(0, 1, 2)
    rig.run()
    assert (rig.stats.delivered, rig.stats.failed, rig.reports) == (1, 2, [("refused", 2, [])])


@pytest.mark.parametrize(
    "error",
    [
        RpcError("unknown", http_status=413),
        RpcError("resource_exhausted", "message size 9 is larger than 8"),
    ],
)
def test_a_batch_refused_for_its_size_is_halved_at_once(rig, error):
    rig = rig(max_wait=0)
    rig.server.faults.append(error)
    rig.track(0, 1, 2, 3)
    assert [rig.step(), rig.step(), rig.step()] == [0, 0, 0]
    assert (sizes(rig), rig.arrived()) == ([4, 2, 2], [0, 1, 2, 3])


@pytest.mark.parametrize(
    "error", [INTERNAL, RpcError("resource_exhausted", "quota", http_status=429)]
)
def test_an_opaque_outage_regroups_nothing_and_costs_nothing(rig, error):
    rig = rig(max_batch_size=10)
    rig.server.outage = error
    rig.track(*range(30), size=1000)
    for _ in range(41):
        rig.step()
    assert set(sizes(rig)) == {10, 1}  # The first batch as it was, and one probe.
    assert len(set(rig.server.attempts)) == 2
    assert sizes(rig)[-1] == 10
    rig.step()
    rig.server.outage = None
    rig.run()
    assert (rig.arrived(), rig.reports) == (list(range(30)), [])


def test_a_hidden_size_limit_does_not_stall_the_queue(rig):
    rig = rig(max_batch_size=40)
    rig.server.limit = 20_000
    rig.track(*range(10), size=1000)
    rig.track(10, size=30_000)
    rig.track(*range(11, 120), size=1000)
    rig.run()
    assert sorted(rig.arrived()) == [number for number in range(120) if number != 10]
    [(reason, _, [event])] = rig.reports
    assert (reason, event.properties["n"]) == ("refused", 10)
    assert rig.now < 60


@pytest.mark.parametrize("size", [1000, 30_000])
def test_a_flapping_server_costs_no_event(rig, size):
    rig = rig(max_batch_size=1)
    rig.server.faults += [*[INTERNAL] * 3, None, *[INTERNAL] * 20]
    rig.track(0, size=size)
    rig.track(1, 2)
    rig.run()
    assert (sorted(rig.arrived()), rig.reports) == ([0, 1, 2], [])


def test_a_lone_batch_is_not_split_until_a_later_one_has_gone_through(rig):
    rig = rig()
    rig.server.limit = 5000
    rig.track(*range(10), size=1000)
    rig.run(most=20)
    assert sizes(rig) == [10] * 20
    rig.track(10)
    rig.run()
    assert sorted(rig.arrived()) == list(range(11))


def test_a_hidden_limit_on_one_identify_lets_the_others_through(rig):
    rig = rig(max_batch_size=2)
    rig.server.limit = 5000
    for who, traits in [
        ("a", {"x": "x" * 9000}),
        ("b", {"v": 1}),
        ("b", {"v": 2}),
        ("c", {"v": 1}),
    ]:
        rig.identify(who, traits)
    rig.run()
    arrived = [(each.external_id, each.traits["v"]) for each in rig.server.identifies]
    assert [value for who, value in arrived if who == "b"] == [1, 2]
    assert rig.stats == Stats(queued=4, delivered=3, failed=1)


@pytest.mark.parametrize(
    "error",
    [
        WRONG_KEY,
        RpcError("permission_denied", http_status=403),
        RpcError("internal", "HTTP 400: plain HTTP sent to an HTTPS port", http_status=400),
        RpcError("unimplemented", http_status=404),
    ],
)
def test_a_fault_of_the_setup_pauses_says_so_once_and_costs_nothing(rig, error, caplog):
    rig = rig(max_wait=0)
    rig.server.outage = error
    rig.track(0)
    rig.identify("a", {"v": 1})
    assert [round(rig.step()) for _ in range(3)] == [0, 60, 60]
    rig.step(IDENTIFIES)
    watch = rig.desk.watch()
    assert (watch.done.done(), watch.result().pending) == (True, 2)
    assert (rig.reports, len(caplog.messages)) == ([("paused", 0, [])], 1)
    rig.server.outage = None
    rig.run()
    assert rig.stats == Stats(queued=2, delivered=2)


def test_more_in_flight_is_for_events_only_and_not_while_failing(rig):
    rig = rig(max_batch_size=1, max_in_flight=3)
    rig.track(*range(9))
    rig.identify("a", {})
    rig.identify("b", {})
    assert [bool(rig.desk.claim(IDENTIFIES, rig)) for _ in range(2)] == [True, False]
    claims = [rig.desk.claim(EVENTS, rig) for _ in range(4)]
    assert claims.pop() is None
    rig.server.outage = DOWN
    for claim in claims:
        rig.attempt(claim)
    assert rig.desk.claim(EVENTS, rig) <= 1.5  # Three at once are one failure.
    rig.now += 1.5
    assert [bool(rig.desk.claim(EVENTS, rig)) for _ in range(2)] == [True, False]


def test_a_persons_pending_traits_merge_and_every_link_is_kept(rig):
    rig = rig()
    rig.server.faults.append(DOWN)
    rig.identify("a", {"plan": "free", "address": {"city": "Oslo", "zip": "1"}}, "anon-1")
    rig.step(IDENTIFIES)
    rig.identify("a", {"plan": "pro", "address": {"city": "Rome"}})
    rig.identify("a", {"seats": 2}, "anon-2")
    rig.run()
    assert [(each.traits, each.anonymous_id) for each in rig.server.identifies] == [
        ({"plan": "pro", "address": {"city": "Rome"}, "seats": 2}, "anon-1"),
        ({}, "anon-2"),
    ]
    assert rig.stats == Stats(queued=3, delivered=3)


def test_on_an_old_server_identifies_resume_at_the_one_that_failed(rig):
    rig = rig()
    rig.server.old = True
    rig.server.faults += [None, None, DOWN]
    for who in ("a", "bad", "c", "d"):
        rig.identify(who, {"v": 1})
    rig.run()
    assert [each.external_id for each in rig.server.identifies] == ["a", "c", "d"]
    assert rig.stats == Stats(queued=4, delivered=3, failed=1)


def test_a_proxys_404_is_not_taken_for_an_old_server(rig):
    rig = rig()
    rig.server.outage = RpcError("unimplemented", http_status=404)
    rig.identify("a", {})
    rig.identify("b", {})
    rig.step(IDENTIFIES)
    rig.server.outage = None
    rig.run()
    assert len(IDENTIFIES.items(rig.server.attempts[-1])) == 2
