"""No peer can track from a workflow, so the floor is Temporal itself. On a local Temporal dev
server, with its limit of 20 tasks a second lifted, one workflow awaits `track` many times in a row,
and another starts the calls together. Each is set beside the same workflow running an activity that
does nothing. The spool is on, and the target is at most 1.5 times the floor. The second table times
encoding and decoding one payload, with Temporal's own converter and with the plugin's.
"""

import asyncio
import tempfile
import time
import uuid
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.converter import DataConverter
from temporalio.worker import Worker

import pug_async
from pug_async.temporal import PugPlugin, track

with workflow.unsafe.imports_passed_through():
    from benchmarks.harness import API_KEY, QUICK, print_table, sink, verdict
    from tests.temporal.rig import KEY, Rig, temporal_server


def properties(count):
    return {f"key_{n}": f"value {n}" if n % 2 else n for n in range(count)}


@activity.defn
async def nothing(values: dict) -> bool:
    return True


@workflow.defn
class Calls:
    @workflow.run
    async def run(self, tracking: bool, together: bool, calls: int, size: int) -> None:
        values = properties(size)

        def call():
            if tracking:
                return track("user_42", "order.shipped", values)
            return workflow.execute_activity(
                nothing, values, start_to_close_timeout=timedelta(seconds=10)
            )

        if together:
            await asyncio.gather(*(call() for _ in range(calls)))
        else:
            for _ in range(calls):
                await call()


async def time_calls(temporal):
    calls, rows = 3 if QUICK else 50, []
    for together, size in [(False, 8), (False, 200), (True, 8)]:
        best = {}
        for tracking in (False, True) * (1 if QUICK else 3):
            began = time.perf_counter()
            await temporal.execute_workflow(
                Calls.run,
                args=[tracking, together, calls, size],
                id=str(uuid.uuid4()),
                task_queue="bench",
            )
            each = (time.perf_counter() - began) / calls * 1000
            best[tracking] = min(each, best.get(tracking, each))
        ratio = best[True] / best[False]
        case = f"{calls} calls {'together' if together else 'in a row'}, {size} properties"
        figures = f"{best[True]:.1f}", f"{best[False]:.1f}", f"{ratio:.2f}x"
        rows.append([case, *figures, verdict(ratio <= 1.5)])
    print_table(["Workflow", "track, ms", "Empty activity, ms", "Ratio", "At most 1.5x"], rows)


async def time_payloads(pug):
    converters = [DataConverter.default] + [
        PugPlugin(pug, keys=[KEY], encrypt_all=everything).configure_client({})["data_converter"]
        for everything in (False, True)
    ]
    rows = []
    for size, repeats in [(8, 2000), (20_000, 20)]:
        value, row = properties(size), [f"{size:,} keys"]
        repeats = 1 if QUICK else repeats
        for converter in converters:
            began = time.perf_counter()
            for _ in range(repeats):
                await converter.decode(await converter.encode([value]))
            row.append(f"{(time.perf_counter() - began) / repeats * 1e6:,.0f}")
        rows.append(row)
    print_table(["Your own payload", "Temporal, µs", "Plugin, µs", "Encrypted, µs"], rows)


async def main():
    with temporal_server() as address, sink() as server, tempfile.TemporaryDirectory() as spool:
        pug = pug_async.Client(API_KEY, endpoint=server.url, spool=spool)
        temporal = await Rig(address, server).connect(pug)
        async with Worker(temporal, task_queue="bench", workflows=[Calls], activities=[nothing]):
            await time_calls(temporal)
        await time_payloads(pug)


if __name__ == "__main__":
    asyncio.run(main())
