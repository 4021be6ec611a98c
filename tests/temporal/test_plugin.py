import subprocess
import sys
from datetime import timedelta

import pytest
from temporalio.client import WorkflowExecutionStatus, WorkflowFailureError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

import pug_async
from pug_async.temporal import PugPlugin
from tests.support import eventually
from tests.temporal import flows
from tests.temporal.rig import API_KEY, KEY, history_bytes


async def failed_task(handle):
    async def look():
        for event in (await handle.fetch_history()).events:
            if event.HasField("workflow_task_failed_event_attributes"):
                return event.workflow_task_failed_event_attributes.failure
        return None

    return await eventually(look)


async def test_the_client_is_flushed_when_the_last_worker_stops(rig):
    await rig.connect(rig.new_pug(max_wait=600, close_timeout=30))
    async with rig.worker():
        async with rig.worker(task_queue=rig.queue + "-other"):
            await rig.run(flows.Burst, 1)
        assert not rig.server.events
    assert len(rig.server.events) == 1


async def test_an_activity_worker_takes_no_workflow_tasks(rig):
    await rig.connect()
    worker = rig.worker(workflows=[])
    async with worker:
        assert not worker.config(active_config=True)["workflows"]


async def test_our_activities_can_have_a_queue_of_their_own(rig):
    await rig.connect(task_queue=rig.queue + "-pug")
    theirs = rig.worker(activities=[])
    async with theirs, Worker(rig.temporal, task_queue=rig.queue + "-pug"):
        await rig.run(flows.Burst, 1)
        assert not theirs.config(active_config=True)["activities"]
        assert len(await rig.events()) == 1


async def test_on_a_worker_alone_the_plugin_is_refused(rig):
    client = await rig.plain_client()
    with pytest.raises(ValueError, match=r"Client\.connect"):
        Worker(client, task_queue=rig.queue, plugins=[PugPlugin(rig.new_pug(), keys=[KEY])])


async def test_without_the_plugin_track_fails_the_task_and_writes_nothing(rig):
    rig.temporal, rig.pug = await rig.plain_client(), None

    async with rig.worker(workflow_runner=UnsandboxedWorkflowRunner()):
        handle = await rig.start(flows.Order, False)
        assert "plugins=[PugPlugin(pug)]" in (await failed_task(handle)).message
        await handle.terminate()
    assert b"pug.track" not in await history_bytes(handle)


@pytest.mark.parametrize(
    "options",
    [{"keys": KEY}, {"keys": []}, {"keys": ["hunter2"]}, {"keys": [KEY, 7]}, {"keys": {"a": KEY}}],
)
def test_bad_keys_are_refused_without_being_repeated(options):
    with pytest.raises(ValueError, match="key") as caught:
        PugPlugin(pug_async.Client(API_KEY), **options)
    assert KEY not in str(caught.value)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("options", [{"api_key": API_KEY}, {"broker": "sqlite:///unused.db"}])
def test_without_a_secret_it_asks_for_one(options):
    with pytest.raises(ValueError, match=r"pass keys=.*PUG_TEMPORAL_KEYS.*token_urlsafe"):
        PugPlugin(pug_async.Client(**options))


def test_a_sync_client_is_refused():
    with pytest.raises(ValueError, match=r"pug_async\.Client"):
        PugPlugin(pug_async.SyncClient(API_KEY))


def test_a_missing_extra_gives_the_hint():
    code = "import sys; sys.modules['cryptography'] = None; import pug_async.temporal"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert 'pip install "pug-async[temporal]"' in run.stderr


async def test_a_passing_code_is_retried(rig):
    await rig.work()
    assert await rig.run(flows.Ending, "activity", "flaky") == 3


async def test_a_permanent_code_fails_the_workflow_and_its_text_stays_out_of_history(rig):
    await rig.work()
    handle = await rig.start(flows.Ending, "activity", "refused")
    with pytest.raises(WorkflowFailureError) as caught:
        await handle.result()
    error = caught.value.cause.cause
    assert (error.type, error.non_retryable) == ("pug.permission_denied", True)
    assert "may not read user_42" in error.message
    assert b"may not read" not in await history_bytes(handle)


async def test_any_other_exception_fails_only_the_task(rig):
    await rig.work(encrypt_all=True, record_outcomes=True)
    handle = await rig.start(flows.Ending, "bug", "user_42")
    assert (await failed_task(handle)).application_failure_info.type == "KeyError"
    assert (await handle.describe()).status == WorkflowExecutionStatus.RUNNING
    assert b"user_42" not in await history_bytes(handle)
    assert not await rig.events()
    await handle.terminate()


async def test_the_users_failure_types_still_fail_the_workflow(rig):
    await rig.work(worker_options={"workflow_failure_exception_types": [KeyError]})
    with pytest.raises(WorkflowFailureError) as caught:
        await rig.run(flows.Ending, "bug", "sku")
    assert caught.value.cause.type == "KeyError"


async def test_outcomes_are_recorded_once_each_with_their_durations(rig):
    await rig.work(record_outcomes=True, worker_options={"max_cached_workflows": 0})
    with pug_async.context("user_42"):
        await rig.run(flows.Ending, "activity", "flaky")
    await rig.run(flows.Ending, "continue", "0.2")
    with pytest.raises(WorkflowFailureError):
        await rig.run(flows.Ending, "fail", "card of user_42")
    handle = await rig.start(flows.Order, True)
    await eventually(lambda: handle.query(flows.Order.is_waiting))
    await handle.cancel()
    with pytest.raises(WorkflowFailureError):
        await handle.result()
    assert await handle.query(flows.Order.is_waiting)  # A replay, which must add nothing.

    events = [event for event in await rig.events() if event.kind.startswith("temporal.")]
    assert len(rig.sent()) == len(events) + 1
    assert [
        (each.distinct_id, each.kind, *map(each.properties.get, ("outcome", "error_type")))
        for each in events
    ] == [
        ("user_42", "temporal.activity", "failed", "pug.unavailable"),
        ("user_42", "temporal.activity", "failed", "pug.unavailable"),
        ("user_42", "temporal.activity", "completed", None),
        ("user_42", "temporal.workflow", "completed", None),
        ("temporal", "temporal.workflow", "continued_as_new", None),
        ("temporal", "temporal.workflow", "completed", None),
        ("temporal", "temporal.workflow", "failed", "Declined"),
        ("temporal", "temporal.workflow", "canceled", None),
    ]
    assert timedelta(milliseconds=events[5].properties["duration_ms"]) >= timedelta(seconds=0.2)
