"""Record the histories that ``test_replay.py`` replays: ``python -m tests.temporal.record``.

A file that exists is kept, because it stands for workflows that users are running. After a change
to a workflow, add a scenario under a new name.
"""

import asyncio
import contextlib
import os
import tempfile
from datetime import timedelta
from pathlib import Path

import pug_async
from pug_async.temporal import Backfill, BackfillWorkflow, Erasure, ErasureWorkflow, start_erasure
from tests.temporal import flows
from tests.temporal.rig import Rig, ScriptedPug, temporal_server, until, write_events

HISTORIES = Path(__file__).absolute().with_name("histories")


async def order(rig):
    with pug_async.context("user_42", properties={"tenant": "acme"}):
        handle = await rig.start(flows.Order, False)
    await handle.result()
    return handle


async def erasure_with_a_failure_and_late_data(rig):
    rig.server.statuses += ["PENDING", "FAILED"]
    erasure = Erasure("user_42", poll_interval=timedelta(milliseconds=10))
    handle = await start_erasure(rig.temporal, erasure, task_queue=rig.queue)
    await until(handle, ErasureWorkflow.status, lambda status: status.phase == "settling")
    await rig.pug.track("user_42", "late")
    await handle.signal(ErasureWorkflow.end_wait)
    await handle.result()
    return handle


async def erasure_that_settles(rig):
    erasure = Erasure("user_43", settle=timedelta(milliseconds=10))
    handle = await start_erasure(rig.temporal, erasure, task_queue=rig.queue)
    await handle.result()
    return handle


async def backfill_paused_and_sped_up(rig):
    files = [write_events(Path(f"{n}.csv"), 1000, f"kind.{n}") for n in range(2)]
    handle = await rig.start(BackfillWorkflow, Backfill(files, rate=20))
    await until(handle, BackfillWorkflow.progress, lambda progress: progress.sent)
    await handle.signal(BackfillWorkflow.pause)
    await until(handle, BackfillWorkflow.progress, lambda progress: progress.phase == "paused")
    await handle.execute_update(BackfillWorkflow.set_rate, None)
    await handle.signal(BackfillWorkflow.resume)
    await handle.result()
    return handle


async def backfill_that_continues_as_new(rig):
    files = [write_events(Path("empty.csv"), 1)] * 90
    handle = await rig.start(BackfillWorkflow, Backfill(files))
    await handle.result()
    return handle  # Its last run, which began from the state that the first handed on.


SCENARIOS = [
    order,
    erasure_with_a_failure_and_late_data,
    erasure_that_settles,
    backfill_paused_and_sped_up,
    backfill_that_continues_as_new,
]


async def record(address, scenario):
    with ScriptedPug() as server:
        async with Rig(address, server) as rig:
            await rig.work()
            return await (await scenario(rig)).fetch_history()


if __name__ == "__main__":
    with temporal_server() as address, tempfile.TemporaryDirectory() as folder:
        os.environ["PUG_SPOOL_DIR"] = folder
        for scenario in SCENARIOS:
            if not (path := HISTORIES / f"{scenario.__name__}.json").exists():
                with contextlib.chdir(folder):
                    path.write_text(asyncio.run(record(address, scenario)).to_json() + "\n")
