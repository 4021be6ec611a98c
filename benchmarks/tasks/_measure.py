"""One measurement, in a process of its own. It prints its figures as JSON and ends abruptly."""

import asyncio
import json
import os
import statistics
import sys
import time

from benchmarks.tasks._contenders import CONTENDERS


def payload(number):
    return {"order": number, "user": "user_42", "amount": 49.5}


async def rate(count, work):
    started = time.perf_counter()
    await work
    return count / (time.perf_counter() - started)


async def submit_from(callers, count, submit):
    async def caller():
        for number in range(count // callers):
            await submit(payload(number))

    await asyncio.gather(*(caller() for _ in range(callers)))


async def throughput(name, url, count, backlog=0, singly=True, **options):
    """Submit in each way, then drain as many as that came to."""
    figures, times, enough = {}, [], asyncio.Event()

    def handle(_payload):
        times.append(time.perf_counter())
        if len(times) == total:
            enough.set()

    async with CONTENDERS[name](url, handle, **options) as queue:
        await submit_from(32, 64, queue.submit)
        for start in range(0, backlog, 50_000):
            await queue.submit_many(map(payload, range(start, min(backlog, start + 50_000))))
        total = 64 + count
        if singly:
            figures["singly"] = await rate(count // 4, submit_from(1, count // 4, queue.submit))
            total += count // 4
        figures["callers"] = await rate(count, submit_from(32, count, queue.submit))
        if queue.submit_many:
            payloads = list(map(payload, range(count)))
            figures["bulk"] = await rate(count, queue.submit_many(payloads))
            total += count
        working = asyncio.create_task(queue.work())
        await asyncio.wait(
            [working, asyncio.create_task(enough.wait())], return_when="FIRST_COMPLETED"
        )
        if working.done():
            working.result()
        finish(figures | {"drain": total / (times[total - 1] - times[0])})


async def echo(name, url, count):
    """The worker's side of the latency: print how long each task took to start."""
    async with CONTENDERS[name](
        url, lambda sent: print(time.time() - sent["at"], flush=True)
    ) as queue:
        await queue.work()


async def latency(name, url, count):
    arguments = json.dumps({"job": "echo", "name": name, "url": url, "count": count})
    worker = await asyncio.create_subprocess_exec(
        sys.executable, "-m", __spec__.name, arguments, stdout=asyncio.subprocess.PIPE
    )
    try:
        async with CONTENDERS[name](url, None) as queue:
            seconds = []
            for number in range(count + 5):
                await queue.submit({"at": time.time()})
                seconds.append(float(await worker.stdout.readline()))
                await asyncio.sleep(0.005 + number % 7 * 0.005)
    finally:
        worker.kill()
    ranked = statistics.quantiles(seconds[5:], n=20, method="inclusive")
    finish({"median": ranked[9] * 1000, "p95": ranked[18] * 1000})


async def events(count, endpoint, broker=None):
    """A burst through the client, and then if there is a broker, through a relay."""
    import pug_async
    from benchmarks.harness import API_KEY
    from pug_async.tasks import Relay

    properties = {"plan": "pro", "page": "/reports", "format": "csv", "rows": 1200, "ms": 12.5}
    properties |= {"shared": True, "team": "growth", "region": "eu-west"}

    async def burst():
        for number in range(count):
            await pug.track(f"user_{number % 1000}", "report.exported", properties)
        assert await pug.flush()

    async def relay():
        async with Relay(broker, API_KEY, endpoint=endpoint) as running:
            while running.stats.delivered < count:  # noqa: ASYNC110
                await asyncio.sleep(0.002)
            finish(figures | {"relay": count / (time.perf_counter() - started)})

    async with pug_async.Client(API_KEY, endpoint=endpoint, broker=broker) as pug:
        figures = {"client": await rate(count, burst())}
    started = time.perf_counter()
    await relay() if broker else finish(figures)


def finish(figures):
    print(json.dumps(figures), flush=True)
    os._exit(0)


if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    jobs = {job.__name__: job for job in (throughput, echo, latency, events)}
    asyncio.run(jobs[given.pop("job")](**given))
