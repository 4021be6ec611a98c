"""Four processes share one state folder and track a million events between them, calling `persist`
every 2,000. A random one is killed with SIGKILL about every half second and started again. The
server fails one request in thirty: with a 503, with `internal`, or by keeping the batch and
dropping the connection. A repeat is *regrouped* if it came in any request but a copy of its first,
which is the kind that Pug's queue cannot recognise.
"""

import asyncio
import logging
import random
import sys
import tempfile
from collections import Counter, defaultdict

from aiohttp import web

import pug_async
from benchmarks.harness import API_KEY, QUICK, ROOT, peak_memory_mb, print_table, verdict
from pug_proto.sdk.events.v1.events_pb2 import BatchCreateRequest, BatchCreateResponse

PROCESSES, STEP = 4, 2000
EVENTS = 40_000 if QUICK else 1_000_000


class FlakyServer:
    def __init__(self, chance):
        self.chance = chance
        self.arrived = defaultdict(set)
        self.ids, self.requests, self.counts = set(), set(), Counter()

    async def ingest(self, request):
        events = BatchCreateRequest.FromString(await request.read()).events
        fault = self.chance.choice(["503", "internal", "drop", *[None] * 87])
        self.counts["faults"] += bool(fault)
        if fault == "503":
            return web.Response(status=503)
        if fault == "internal":
            return web.json_response({"code": "internal"}, status=500)
        ids = tuple(event.event_id for event in events)
        repeats = len(self.ids.intersection(ids))
        self.counts["repeated"] += repeats
        self.counts["regrouped"] += 0 if hash(ids) in self.requests else repeats
        self.ids.update(ids)
        self.requests.add(hash(ids))
        for event in events:
            self.arrived[event.distinct_id].add(event.custom_properties["n"].int_value)
        if fault == "drop" and request.transport:
            request.transport.abort()
        reply = BatchCreateResponse(accepted=len(events)).SerializeToString()
        return web.Response(body=reply, content_type="application/proto")


async def produce(url, folder, life, count):
    async with pug_async.Client(API_KEY, endpoint=url, spool=folder) as pug:
        for number in range(1, int(count) + 1):
            await pug.track(life, "soak", {"n": number, "plan": "pro", "price": 9.5})
            if number % STEP == 0:
                assert await pug.persist()
                print(number, peak_memory_mb(), flush=True)


async def supervise(slot, url, folder, chance, persisted, results):
    """Start one producer again and again, until its share has been persisted."""
    left = EVENTS // PROCESSES
    while left:
        life = f"{slot}-{len(persisted)}"
        persisted[life] = 0
        command = [sys.executable, "-m", "benchmarks.soak", "produce", url, folder, life, str(left)]
        child = await asyncio.create_subprocess_exec(*command, cwd=ROOT, stdout=-1)
        killer = None
        async for line in child.stdout:
            persisted[life] = int(line.split()[0])
            results["memory"] = max(results["memory"], float(line.split()[1]))
            delay = chance.expovariate(20 if QUICK else 0.5)
            killer = killer or asyncio.get_running_loop().call_later(delay, kill, child)
        if killer:
            killer.cancel()
        if await child.wait() > 0:
            raise RuntimeError("a producer failed")
        results["kills"] += child.returncode < 0
        left -= persisted[life]


def kill(child):
    if child.returncode is None:
        child.kill()


async def main():
    chance, persisted, results = random.Random(1), {}, Counter()
    server, app = FlakyServer(chance), web.Application()
    app.router.add_post("/sdk.events.v1.EventsService/BatchCreate", server.ingest)
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    with tempfile.TemporaryDirectory() as folder:
        async with asyncio.TaskGroup() as tasks:
            for slot in range(PROCESSES):
                tasks.create_task(supervise(slot, url, folder, chance, persisted, results))
        async with pug_async.Client(API_KEY, endpoint=url, spool=folder) as heir:
            await heir.flush()
    await runner.cleanup()
    lost = sum(len(set(range(1, n + 1)) - server.arrived[life]) for life, n in persisted.items())
    counts = server.counts
    print_table(
        [
            "persisted",
            "kills",
            "server faults",
            "lost",
            "ids repeated",
            "regrouped",
            "peak memory",
            "",
        ],
        [
            [
                f"{sum(persisted.values()):,}",
                *(results["kills"], counts["faults"], lost, f"{counts['repeated']:,}"),
                *(counts["regrouped"], f"{results['memory']:.0f} MB a process", verdict(not lost)),
            ]
        ],
    )
    return bool(lost or counts["regrouped"])


if __name__ == "__main__":
    logging.disable()
    sys.exit(asyncio.run(produce(*sys.argv[2:]) if "produce" in sys.argv else main()))
