from pathlib import Path

import pytest
from temporalio.client import (
    WorkflowExecutionStatus,
    WorkflowFailureError,
    WorkflowUpdateFailedError,
)

import pug_async
from pug_async.importer import Options, Progress
from pug_async.temporal import Backfill, BackfillProgress, BackfillWorkflow
from tests.support import eventually
from tests.temporal.rig import history_bytes, until, write_events


def numbers(events):
    return sorted(int(event.distinct_id.removeprefix("user_")) for event in events)


async def under_way(rig, tmp_path, rows=3000):
    """Start a backfill that would take minutes, and wait until it has sent something."""
    backfill = Backfill([write_events(tmp_path / "events.csv", rows)], rate=20)
    handle = await rig.start(BackfillWorkflow, backfill)
    await until(handle, BackfillWorkflow.progress, lambda progress: progress.sent)
    return handle


async def test_it_imports_each_file_and_continues_as_new(rig, tmp_path, monkeypatch):
    monkeypatch.setattr("pug_async.temporal._history._MOST_EVENTS", 12)
    await rig.work(worker_options={"max_cached_workflows": 0})
    files = [write_events(tmp_path / f"secret-{n}.csv", 150, f"kind.{n}") for n in range(4)]
    files[1].write_text(files[1].read_text() + ",no.id,2026-01-02T03:04:05Z,0\n")
    files[3].write_text(files[3].read_text() + files[0].read_text())
    (bad_rows := tmp_path / "bad rows").mkdir()
    with pug_async.context("operator", properties={"tenant": "acme"}):
        handle = await rig.start(BackfillWorkflow, Backfill(files, rejects_folder=bad_rows))
    done = await handle.result()

    assert (done.phase, done.files_done, done.sent, done.rejected) == ("done", 4, 600, 1)
    assert (done.skipped, done.skips) == (150, {"overlap": 150})
    assert done.rejects == (str(bad_rows / "2-secret-1.csv.rejects.jsonl"),)
    assert "no.id" in Path(*done.rejects).read_text()
    assert [event.kind for event in rig.sent()] == [f"kind.{n // 150}" for n in range(600)]
    assert set(rig.server.events[0].properties) == {"n"}
    assert (await handle.describe()).run_id != handle.first_execution_run_id
    assert b"secret-" not in await history_bytes(handle)


async def test_pause_resume_and_a_new_rate(rig, tmp_path):
    await rig.work()
    handle = await under_way(rig, tmp_path)
    await handle.signal(BackfillWorkflow.pause)
    paused = await until(handle, BackfillWorkflow.progress, lambda now: now.phase == "paused")
    assert 0 < paused.sent == len(rig.sent()) < paused.current.total == 3000
    assert not (await handle.describe()).raw_description.pending_activities

    for bad in (0, -1, float("inf"), float("nan"), "fast"):
        with pytest.raises(WorkflowUpdateFailedError):
            await handle.execute_update(BackfillWorkflow.set_rate, bad)
    assert await handle.execute_update(BackfillWorkflow.set_rate, 1e6) == 20
    assert len(rig.sent()) == paused.sent
    await handle.signal(BackfillWorkflow.resume)
    assert (await handle.result()).sent == 3000
    assert numbers(rig.sent()) == list(range(3000))


async def test_a_new_rate_reaches_the_file_in_hand(rig, tmp_path):
    await rig.work()
    handle = await under_way(rig, tmp_path, rows=10_000)
    assert await handle.execute_update(BackfillWorkflow.set_rate, None) == 20
    assert (await handle.result()).sent == len(rig.sent()) == 10_000


async def test_another_machine_resumes_mid_file_from_the_heartbeat(rig, tmp_path):
    await rig.connect()
    rig.server.delay(0.01)
    rig.server.delay(600, times=None)  # So the first batch lands, and the second never does.
    rows, options = 2500, Options(timezone="Europe/Berlin", encoding="cp1252")
    async with rig.doomed_worker():
        backfill = Backfill([write_events(tmp_path / "events.csv", rows)], options)
        handle = await rig.start(BackfillWorkflow, backfill)

        async def beaten():
            for pending in (await handle.describe()).raw_description.pending_activities:
                details = pending.heartbeat_details.payloads
                for report in await rig.temporal.data_converter.decode(details):
                    return report.progress.rows
            return 0

        safe = await eventually(beaten, timeout=90)
    rig.server.recover()
    await rig.connect(rig.new_pug(spool=tmp_path / "another machine"))
    async with rig.worker():
        done = await handle.result()
    assert done.sent + done.skipped == rows  # A late heartbeat means a retry, which skips some.
    assert numbers(rig.server.events) == list(range(rows))
    assert numbers(rig.sent())[:safe] == list(range(safe))  # None of those went twice.


async def test_pausing_while_the_worker_is_dead_does_not_fail_it(rig, tmp_path):
    await rig.connect()
    async with rig.doomed_worker():
        handle = await under_way(rig, tmp_path)
    await handle.signal(BackfillWorkflow.pause)
    async with rig.worker():
        await until(handle, BackfillWorkflow.progress, lambda now: now.phase == "paused")
        await handle.execute_update(BackfillWorkflow.set_rate, None)
        await handle.signal(BackfillWorkflow.resume)
        done = await handle.result()
    assert done.sent + done.skipped == 3000
    assert numbers(rig.server.events) == list(range(3000))


def test_the_counts_do_not_fall_while_a_resumed_file_is_checked():
    progress = BackfillProgress("running", files=2, files_done=1, sent=100)
    totals = []
    for phase, sent in [("checking", 0), ("sending", 30), ("checking", 0), ("sending", 45)]:
        progress = progress._with_report(Progress("events.csv", phase, sent=sent))
        totals.append(progress.sent)
    assert totals == [100, 130, 130, 145]


async def test_cancelling_stops_the_import_first(rig, tmp_path):
    await rig.work()
    handle = await under_way(rig, tmp_path)
    await handle.cancel()
    with pytest.raises(WorkflowFailureError):
        await handle.result()
    assert (await handle.describe()).status == WorkflowExecutionStatus.CANCELED
    assert (await handle.query(BackfillWorkflow.progress)).sent == len(rig.sent()) < 3000


async def test_a_missing_file_fails_it(rig, tmp_path):
    await rig.work()
    with pytest.raises(WorkflowFailureError) as caught:
        await rig.run(BackfillWorkflow, Backfill([tmp_path / "absent.csv"]))
    error = caught.value.cause.cause
    assert (error.type, error.non_retryable) == ("pug.bad_import", True)
    assert "absent.csv" in error.message


async def test_a_wrong_key_fails_it(rig, tmp_path):
    rig.server.fail("unauthenticated", times=None, message="invalid API key")
    await rig.work()
    with pytest.raises(WorkflowFailureError) as caught:
        await rig.run(BackfillWorkflow, Backfill([write_events(tmp_path / "events.csv", 5)]))
    assert caught.value.cause.cause.type == "pug.unauthenticated"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"files": "events.csv"}, "list of paths"),
        ({"files": ["x" * 1000] * 1000}, "split them"),
        ({"files": ["-"]}, "standard input"),
        ({"files": [], "rate": 0}, "over 0"),
        ({"files": [], "options": {}}, "Options"),
    ],
)
def test_a_bad_backfill_is_refused_at_once(options, message):
    with pytest.raises(ValueError, match=message):
        Backfill(**options)
