import hashlib
from datetime import timedelta

import pytest
from temporalio.client import WorkflowExecutionStatus, WorkflowFailureError

import pug_async
from pug_async.temporal import Erasure, ErasureReceipt, ErasureWorkflow, start_erasure
from tests.support import eventually
from tests.temporal.rig import history_bytes, until

MOMENT = timedelta(milliseconds=10)


async def erase(rig, settle=MOMENT, poll_interval=MOMENT):
    erasure = Erasure("user_42", settle, poll_interval)
    return await start_erasure(rig.temporal, erasure, task_queue=rig.queue)


async def reaches(handle, phase):
    return await until(handle, ErasureWorkflow.status, lambda status: status.phase == phase)


async def test_it_erases_one_person_and_gives_a_receipt_that_does_not_name_them(rig):
    await rig.work(record_outcomes=True, worker_options={"max_cached_workflows": 0})
    for who in ("user_42", "user_42", "user_43"):
        await rig.pug.track(who, "page.viewed")
    await rig.events()
    with pug_async.context("user_42"):
        handle = await erase(rig)
    receipt = await rig.temporal.get_workflow_handle(handle.id).result()

    assert [event.distinct_id for event in await rig.events()] == ["user_43"]
    assert isinstance(receipt, ErasureReceipt)
    [only] = receipt.rounds
    assert (only.events_identified, only.failures, receipt.came_back) == (2, 0, False)
    assert not receipt.settling_cut_short
    assert receipt.started_at < only.completed_at < receipt.checked_at <= receipt.finished_at
    assert (await rig.pug.profiles.get_deletion_request(only.request_id)).events_identified == 2
    assert receipt.subject == rig.plugin.pseudonym("user_42") != rig.plugin.pseudonym("user_43")
    assert receipt.subject not in hashlib.sha256(b"user_42").hexdigest()
    assert "user_42" not in repr(receipt) + handle.id
    assert b"user_42" not in await history_bytes(handle)
    assert (await handle.query(ErasureWorkflow.status)).phase == "done"


@pytest.mark.parametrize("late", ["track", "identify"])
async def test_late_data_is_erased_by_a_second_round(rig, late):
    await rig.work()
    handle = await erase(rig, settle=timedelta(days=1))
    await reaches(handle, "settling")
    await (rig.pug.track("user_42", "late") if late == "track" else rig.pug.identify("user_42"))
    await handle.signal(ErasureWorkflow.end_wait)
    receipt = await handle.result()
    assert (receipt.came_back, receipt.settling_cut_short, len(receipt.rounds)) == (True, True, 2)
    assert not await rig.pug.profiles.exists("user_42")


async def test_it_waits_for_pug_and_asks_again_after_a_failure(rig):
    rig.server.statuses += ["PENDING", "PROCESSING", "FAILED", "PENDING"]
    await rig.work()
    receipt = await (await erase(rig)).result()
    assert not rig.server.statuses
    assert (receipt.rounds[0].failures, rig.server.count("DeleteDataSubject")) == (1, 2)


async def test_the_signal_never_stands_in_for_pugs_word(rig):
    rig.server.statuses += ["PENDING"] * 5
    await rig.work()
    handle = await erase(rig, timedelta(days=1), timedelta(days=1))
    await until(handle, ErasureWorkflow.status, lambda _: len(rig.server.statuses) == 4)
    await handle.signal(ErasureWorkflow.end_wait)
    status = await until(handle, ErasureWorkflow.status, lambda status: status.wait_ended)
    assert (status.phase, status.rounds) == ("waiting", ())
    await handle.terminate()


async def test_a_long_wait_continues_as_new(rig, monkeypatch):
    monkeypatch.setattr("pug_async.temporal._history._MOST_EVENTS", 5)
    rig.server.statuses += ["FAILED", "PENDING"]
    await rig.work()
    handle = await erase(rig)
    receipt = await handle.result()
    assert (receipt.rounds[0].failures, rig.server.count("DeleteDataSubject")) == (1, 2)
    last = await handle.describe()
    assert last.run_id != handle.first_execution_run_id
    assert receipt.started_at < last.start_time


async def test_it_survives_a_killed_worker(rig):
    await rig.connect()
    async with rig.doomed_worker():
        handle = await erase(rig, settle=timedelta(days=1))
        await reaches(handle, "settling")
    await handle.signal(ErasureWorkflow.end_wait)
    async with rig.worker():
        assert len((await handle.result()).rounds) == 1
    assert rig.server.count("DeleteDataSubject") == 1


async def test_an_outage_is_waited_out(rig):
    rig.server.fail("unavailable", times=None)
    await rig.work(rig.new_pug(timeout=0.2))
    handle = await erase(rig)

    async def attempts():
        pending = (await handle.describe()).raw_description.pending_activities
        return pending and pending[0].attempt > 1

    await eventually(attempts)
    rig.server.recover()
    assert (await handle.result()).rounds


async def test_a_wrong_key_fails_it(rig):
    rig.server.fail("unauthenticated", times=None, message="invalid API key")
    await rig.work()
    with pytest.raises(WorkflowFailureError) as caught:
        await (await erase(rig)).result()
    error = caught.value.cause.cause
    assert (error.type, error.non_retryable) == ("pug.unauthenticated", True)


async def test_a_client_with_only_a_broker_fails_it(rig, tmp_path):
    await rig.work(rig.new_pug(None, broker=f"sqlite:///{tmp_path / 'broker.db'}"))
    with pytest.raises(WorkflowFailureError) as caught:
        await (await erase(rig)).result()
    assert "set PUG_API_KEY" in caught.value.cause.cause.message


async def test_asking_twice_joins_one_erasure_and_cancelling_ends_it(rig):
    await rig.work()
    first = await erase(rig, settle=timedelta(days=1))
    second = await start_erasure(rig.temporal, "user_42", task_queue=rig.queue)
    assert first.result_run_id == second.result_run_id
    await reaches(first, "settling")
    await first.cancel()
    with pytest.raises(WorkflowFailureError):
        await second.result()
    assert (await first.describe()).status == WorkflowExecutionStatus.CANCELED


async def test_a_workflow_id_that_names_the_person_is_refused(rig):
    await rig.connect()
    with pytest.raises(ValueError, match="start_erasure"):
        await rig.temporal.start_workflow(
            ErasureWorkflow.run, Erasure("user_42"), id="erase-user_42", task_queue=rig.queue
        )


@pytest.mark.parametrize(
    "arguments", [("",), (None,), (1.5,), ("u", -MOMENT), ("u", 60), ("u", MOMENT, timedelta())]
)
def test_a_bad_erasure_is_refused_at_once(arguments):
    with pytest.raises(ValueError, match="must be"):
        Erasure(*arguments)
