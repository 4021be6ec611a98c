"""One measurement of one SDK, in a process of its own. Takes JSON and prints JSON."""

import asyncio
import gc
import json
import logging
import os
import random
import statistics
import sys
import tempfile
import time

from benchmarks.client.sdks import OURS, PEERS
from benchmarks.client.workloads import WORKLOADS
from benchmarks.harness import Sink, peak_memory_mb


def make_calls(workload, count):
    chance = random.Random(0)
    calls = [WORKLOADS[workload](number, chance) for number in range(count)]
    gc.collect()
    gc.freeze()  # The input is not the SDK's garbage.
    return calls


def choose_call(sdk, workload):
    if workload == "identifies":
        return sdk.identify
    if workload == "typed events" and type(sdk) in OURS.values():
        from pug_async.events import Purchase

        return lambda user, _, fields: sdk.track(user, Purchase(**fields))
    return sdk.track


async def send(sdk, call, calls):
    if sdk.awaited:
        for arguments in calls:
            await call(*arguments)
    else:
        for arguments in calls:
            call(*arguments)


async def arrival(sdk, sink, count):
    await sdk.flush()
    return await asyncio.to_thread(sink.wait_for, count)


async def warm_up(sdk, sink, call, calls):
    await asyncio.to_thread(sink.totals, reset=True)
    await send(sdk, call, calls[:10])
    await arrival(sdk, sink, len(calls[:10]))
    await asyncio.to_thread(sink.totals, reset=True)


async def burst(sdk, sink, call, calls):
    await warm_up(sdk, sink, call, calls)
    started, cpu = time.time(), time.process_time()
    await send(sdk, call, calls)
    totals = await arrival(sdk, sink, len(calls))
    return {
        "rate": totals["items"] / (totals["last_ack"] - started),
        "cpu": (time.process_time() - cpu) / len(calls) * 1e6,
        "bytes": totals["bytes"] / len(calls),
        "lost": len(calls) - totals["items"],
    }


async def steady(sdk, sink, call, calls, per_second=5000):
    """Make the calls at an even rate, beside a task that measures how late the loop runs."""
    await warm_up(sdk, sink, call, calls)
    lags, durations, clock = [], [], time.perf_counter

    async def watch():
        while True:
            before = clock()
            await asyncio.sleep(0.001)
            lags.append(clock() - before - 0.001)

    watcher = asyncio.create_task(watch())
    started = clock()
    for number, arguments in enumerate(calls):
        if number % 5 == 0:
            await asyncio.sleep(max(0, started + number / per_second - clock()))
        before = clock()
        result = call(*arguments)
        if sdk.awaited:
            await result
        durations.append(clock() - before)
    watcher.cancel()
    await arrival(sdk, sink, len(calls))
    return {
        "call": statistics.median(durations) * 1e6,
        "lag": statistics.quantiles(lags, n=100)[98] * 1e3,
    }


async def trickle(sdk, sink, call, calls):
    """One call a second: what an SDK costs a service that is nearly idle."""
    await warm_up(sdk, sink, call, calls)
    cpu = time.process_time()
    for arguments in calls:
        await send(sdk, call, [arguments])
        await asyncio.sleep(1)
    await sdk.flush()
    return {"cpu": (time.process_time() - cpu) / len(calls) * 1e6}


async def outage(sdk, sink, call, calls, repeats):
    """Queue the calls over and over while nothing listens."""
    logging.disable()
    await send(sdk, call, calls[:10])
    await sdk.client.flush(0.2)
    idle = peak_memory_mb()
    for _ in range(repeats):
        await send(sdk, call, calls)
    await sdk.client.persist()
    stats = sdk.client.stats
    return {"memory": peak_memory_mb() - idle, "kept": stats.pending - 10, "dropped": stats.dropped}


async def main(sdk, url, scenario, count, workload="8 properties", options=None, **extra):
    options = options or {}
    if workload == "before_send" and (sdk in OURS or sdk.startswith("PostHog")):
        options["before_send"] = lambda event: event
    calls = make_calls(workload, count)
    sdk = (OURS | PEERS)[sdk](url, **options)
    run = {each.__name__: each for each in (burst, steady, trickle, outage)}[scenario]
    return await run(sdk, Sink(url), choose_call(sdk, workload), calls, **extra)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["PUG_SPOOL_DIR"]:
        loop = asyncio.new_event_loop()
        print(json.dumps(loop.run_until_complete(main(**json.loads(sys.argv[1])))), flush=True)
    os._exit(0)  # Shutting down is not measured, and some SDKs take seconds over it.
