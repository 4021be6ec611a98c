import asyncio
import socket
from datetime import UTC, timedelta

import pytest
from temporalio import activity, worker
from temporalio.client import WorkflowExecutionStatus, WorkflowFailureError
from temporalio.exceptions import CancelledError

import pug_async
from pug_async.events import Purchase
from pug_async.tasks import Relay
from pug_async.temporal import _tracking, track
from tests.support import eventually
from tests.temporal import flows
from tests.temporal.rig import API_KEY, history_bytes, until


class AfterActivity(worker.Interceptor):
    """Calls a function once an activity has done its work, and before Temporal knows."""

    def __init__(self, then):
        self.then = then

    def intercept_activity(self, next):  # noqa: A002
        then = self.then

        class Inbound(worker.ActivityInboundInterceptor):
            async def execute_activity(self, call):
                result = await self.next.execute_activity(call)
                await then()
                return result

        return Inbound(next)


async def test_with_the_cache_off_each_replay_sends_nothing(rig):
    await rig.work(worker_options={"max_cached_workflows": 0})
    handle = await rig.start(flows.Order, False)
    assert await handle.result() == [True, True, True]
    placed, _ = await rig.events()
    assert [event.kind for event in rig.sent()] == ["order.placed", "order.shipped"]
    assert rig.server.traits("user_42") == {"email": "ada@example.com"}
    first_task = (await handle.fetch_history()).events[2]
    gap = placed.timestamp - first_task.event_time.ToDatetime(UTC)
    assert abs(gap) <= timedelta(microseconds=1)


async def test_by_default_history_holds_no_id_property_or_trait(rig):
    await rig.work()
    with pug_async.context("user_43", properties={"tenant": "acme-corp"}):
        handle = await rig.start(flows.Order, False)
    await handle.result()
    history = await history_bytes(handle)
    assert b"pug.track" in history
    for secret in (b"user_42", b"user_43", b"acme-corp", b"dhl-express", b"ada@example.com"):
        assert secret not in history


async def test_a_retried_activity_sends_the_same_event(rig):
    async def fail_once():
        if activity.info().attempt == 1:
            await rig.pug.flush()
            raise OSError

    await rig.work(worker_options={"interceptors": [AfterActivity(fail_once)]})
    await rig.run(flows.Burst, 1)
    await rig.events()
    first, second = rig.sent()
    assert first == second


async def test_a_worker_killed_mid_activity_leaves_the_same_event_to_the_next(rig):
    await rig.connect()
    async with rig.doomed_worker("hang"):
        handle = await rig.start(flows.Order, False)
        await eventually(rig.sent, timeout=90)
    async with rig.worker():
        await handle.result()
        await rig.events()
    *placed, shipped = rig.sent()
    assert len(placed) >= 2
    assert len({(each.event_id, each.occur_time.ToNanoseconds()) for each in placed}) == 1
    assert shipped.kind == "order.shipped"


async def test_awkward_calls_arrive_as_they_do_when_made_directly(rig):
    await rig.work()
    for args, keywords in flows.awkward_calls():
        await rig.pug.track(*args, **keywords)
    await rig.pug.identify("user_42", flows.awkward_traits(), anonymous_id="anon-1")
    await rig.pug.identify("user_43", {"essay": "x" * 3_000_000})
    direct = list(await rig.events())
    assert (len(direct), rig.pug.stats.failed) == (5, 9)

    await rig.run(flows.Awkward)

    def essence(event):
        return event.distinct_id, event.kind, repr(event.properties), event.location

    assert list(map(essence, (await rig.events())[5:])) == list(map(essence, direct))
    assert rig.server.identifies[0] == rig.server.identifies[1]
    assert (len(rig.server.identifies), rig.pug.stats.failed) == (2, 18)


@pytest.mark.parametrize("spool", [True, False])
async def test_an_outage_does_not_hold_the_workflow(rig, spool, monkeypatch):
    monkeypatch.setattr(_tracking, "_WAIT_FOR_DELIVERY", 0.05)
    rig.server.fail("unavailable", times=None)
    await rig.work(rig.new_pug(spool=spool))
    assert await rig.run(flows.Order, False) == [spool] * 3
    assert not rig.server.events
    rig.server.recover()
    assert [event.kind for event in await rig.events()] == ["order.placed", "order.shipped"]


async def test_without_a_spool_an_event_is_safe_once_pug_has_it(rig, monkeypatch):
    monkeypatch.setattr(_tracking, "_WAIT_FOR_DELIVERY", 10)
    await rig.work(rig.new_pug(spool=False))
    assert await rig.run(flows.Order, False) == [True] * 3
    assert len(rig.server.events) == 2


async def test_an_activity_that_no_worker_can_run_does_not_fail_the_workflow(rig, monkeypatch):
    async def fail():
        raise OSError

    monkeypatch.setattr(_tracking._RETRIES, "initial_interval", timedelta(milliseconds=1))
    monkeypatch.setattr(_tracking._RETRIES, "maximum_attempts", 1)
    await rig.work(worker_options={"interceptors": [AfterActivity(fail)]})
    assert await rig.run(flows.Order, False) == [False] * 3


async def test_a_burst_takes_turns_and_every_event_has_its_own_id(rig, monkeypatch):
    monkeypatch.setattr("pug_async.temporal._context._CALLS_AT_ONCE", 4)
    await rig.work()
    handle = await rig.start(flows.Burst, 12)
    await handle.result()
    assert len({event.event_id for event in await rig.events()}) == 12
    pending = most = 0
    for event in (await handle.fetch_history()).events:
        pending += event.HasField("activity_task_scheduled_event_attributes")
        pending -= event.HasField("activity_task_completed_event_attributes")
        most = max(most, pending)
    assert most == 4


async def test_cancelling_a_workflow_inside_track_cancels_it(rig):
    arrived, release = asyncio.Event(), asyncio.Event()

    async def hold():
        arrived.set()
        await release.wait()

    await rig.work(worker_options={"interceptors": [AfterActivity(hold)]})
    handle = await rig.start(flows.Order, False)
    await arrived.wait()
    await handle.cancel()
    with pytest.raises(WorkflowFailureError) as caught:
        await handle.result()
    release.set()
    assert isinstance(caught.value.cause, CancelledError)
    assert (await handle.describe()).status == WorkflowExecutionStatus.CANCELED
    assert [event.kind for event in await rig.events()] == ["order.placed"]


async def test_a_disabled_client_needs_no_key_and_puts_nothing_in_history(rig):
    await rig.work(pug_async.Client(enabled=False), keys=None)
    with pug_async.context("user_42"):
        handle = await rig.start(flows.Order, False)
    assert await handle.result() == [True] * 3
    assert b"user_42" not in await history_bytes(handle)


async def test_outside_a_workflow_the_error_names_the_right_call():
    with pytest.raises(RuntimeError, match="your client's own track"):
        await track("user_42", "order.placed")


async def test_the_context_reaches_children_handlers_and_activities(rig):
    await rig.work(worker_options={"max_cached_workflows": 0})
    session = "0198c0de-0000-7000-8000-000000000001"
    with pug_async.context("user_42", session_id=session, properties={"tenant": "acme"}):
        handle = await rig.start(flows.Family, "parent")
    with pug_async.context("admin_1"):
        await handle.execute_update(flows.Family.touch)
    await handle.signal(flows.Family.poke)
    await handle.result()
    outer, inner = {"tenant": "acme"}, {"tenant": "acme", "step": "child"}
    seen = {
        event.kind: (event.distinct_id, event.session_id == session, event.properties)
        for event in await rig.events()
    }
    assert seen == {
        "update": ("admin_1", False, {}),
        **dict.fromkeys(["parent", "signal", "local"], ("user_42", True, outer)),
        **dict.fromkeys(["child", "continued", "activity"], ("user_42", True, inner)),
    }


async def test_the_context_around_a_worker_does_not_leak_into_its_activities(rig):
    with pug_async.context("operator", properties={"tenant": "acme"}):
        await rig.work()
    await rig.run(flows.Burst, 1)
    assert [event.properties for event in await rig.events()] == [{"n": 0}]


async def test_a_new_api_key_costs_a_running_workflow_nothing(rig):
    await rig.connect(rig.new_pug("prv_an_earlier_key"))
    with pug_async.context("user_42"):
        handle = await rig.start(flows.Checkout, Purchase(product_id="sku"))
    await rig.work()
    assert await handle.result()
    assert [(each.distinct_id, each.kind) for each in await rig.events()] == [
        ("user_42", "purchase")
    ]


async def test_with_a_broker_and_no_api_key_an_event_is_safe_in_the_broker(rig, tmp_path):
    url = f"sqlite:///{tmp_path / 'broker.db'}"
    await rig.work(rig.new_pug(None, broker=url, spool=False, max_wait=600))
    assert await rig.run(flows.Order, False) == [True] * 3
    assert (rig.pug.stats.pending, rig.server.requests) == (0, [])
    async with Relay(url, API_KEY, endpoint=rig.server.url):
        await eventually(lambda: len(rig.server.events) == 2 and rig.server.identifies)


async def test_a_broker_that_is_down_does_not_hold_the_workflow(rig, monkeypatch):
    monkeypatch.setattr(_tracking, "_WAIT_FOR_SAFETY", 0.05)
    monkeypatch.setattr(_tracking, "_WAIT_FOR_DELIVERY", 0.05)
    deaf = rig.enter_context(socket.socket())
    deaf.bind(("127.0.0.1", 0))
    await rig.work(rig.new_pug(None, broker=f"redis://127.0.0.1:{deaf.getsockname()[1]}/0"))
    assert await rig.run(flows.Order, False) == [False] * 3
    assert rig.pug.stats.pending == 3


async def test_a_context_under_a_lost_key_costs_only_the_context(rig, caplog):
    await rig.connect(keys=["an earlier secret" * 2])
    with pug_async.context(properties={"tenant": "acme"}):
        handle = await rig.start(flows.Order, True)
    await rig.work()
    await until(handle, flows.Order.is_waiting, bool)
    await handle.signal(flows.Order.release)
    assert await handle.result() == [True] * 3
    assert (await rig.events())[1].properties == {}
    assert "add its secret to keys" in caplog.text
