"""A trivial endpoint is served on loopback, by FastAPI under uvicorn (uvloop and httptools) or by
aiohttp, in a process for each row. Another process sends it requests over 16 keep-alive
connections, each with one of 1,000 users in a header. The endpoint tracks one event with three
properties as that user. The figure is the CPU time of the whole server process, all threads, from
the first request until a flush has delivered the last event to a counting sink, divided by the
requests. The rows take turns, and each reports its median round. Both clients have their default
settings, apart from a queue for PostHog that is large enough to drop nothing. A round fails
unless every event arrives.
"""

import asyncio
import json
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from importlib.metadata import version
from statistics import median
from tempfile import TemporaryDirectory

import aiohttp
import uvloop
from aiohttp import web

from benchmarks.harness import API_KEY, QUICK, ROOT, print_table, sink, verdict

REQUESTS, ROUNDS = (160, 1) if QUICK else (2400, 5)
CONNECTIONS = 16
PROPERTIES = {"format": "csv", "rows": 1200, "cached": False}
BARE, OURS, POSTHOG = "bare", "pug-async, one track", "PostHog async, one capture"
RECORDED, DEFERRED = "pug-async, request event only", "pug-async, one track through later"
ROWS = [
    *(("FastAPI", way) for way in (BARE, OURS, RECORDED, DEFERRED, POSTHOG)),
    *(("aiohttp", way) for way in (BARE, OURS)),
]


def serve(framework, way, sink_url, spool):
    """Be one row's server. ``/cpu`` flushes, and answers with the CPU time used so far."""
    import pug_async

    options = {
        "user": lambda request: request.headers.get("x-posthog-distinct-id"),
        "track_requests": way == RECORDED,
    }
    if way == POSTHOG:
        from posthog import AsyncPosthog

        client = AsyncPosthog("phc_key", sink_url, max_queue_size=1_000_000)
    else:
        client = pug_async.Client(API_KEY, endpoint=sink_url, spool=spool)

    async def work():
        if way == OURS:
            await client.track(None, "report.exported", PROPERTIES)
        elif way == DEFERRED:
            pug_async.later(client.track, None, "report.exported", PROPERTIES)
        elif way == POSTHOG:
            client.capture("report.exported", properties=dict(PROPERTIES))

    async def cpu():
        if way != BARE:
            await pug_async.later.wait()
            await client.flush(None)
        return time.process_time()

    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    (serve_fastapi if framework == "FastAPI" else serve_aiohttp)(
        listener, way, client, options, work, cpu
    )


def serve_fastapi(listener, way, client, options, work, cpu):
    import uvicorn
    from fastapi import FastAPI
    from posthog.integrations.asgi import PosthogASGIMiddleware

    from pug_async.web.asgi import PugMiddleware

    app = FastAPI()
    app.get("/work")(work)
    if way == POSTHOG:
        app.add_middleware(PosthogASGIMiddleware, client=client)
    elif way != BARE:
        app.add_middleware(PugMiddleware, client=client, **options)
    app.get("/cpu")(cpu)
    config = uvicorn.Config(app, http="httptools", log_level="error", timeout_keep_alive=600)
    uvicorn.Server(config).run([listener])


def serve_aiohttp(listener, way, client, options, work, cpu):
    from pug_async.web.aiohttp import setup

    def handler(function):
        async def handle(request):
            return web.json_response(await function())

        return handle

    app = web.Application()
    app.add_routes([web.get("/work", handler(work)), web.get("/cpu", handler(cpu))])
    if way != BARE:
        setup(app, client, **options)
    web.run_app(app, sock=listener, print=None, access_log=None, loop=uvloop.new_event_loop())


async def one_round(port, requests):
    """Return the server's CPU time for each request, in microseconds."""
    numbers = iter(range(requests))

    async def get(path, **headers):
        async with session.get(path, headers=headers) as response:
            return await response.json()

    async def visit():
        for number in numbers:
            await get("/work", **{"x-posthog-distinct-id": f"user_{number % 1000}"})

    async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", raise_for_status=True) as session:
        before = await get("/cpu")
        await asyncio.gather(*(visit() for _ in range(CONNECTIONS)))
        return (await get("/cpu") - before) / requests * 1e6


def measure():
    rounds = {row: [] for row in ROWS}
    with ExitStack() as stack:
        counter, ports = stack.enter_context(sink()), {}
        for row in ROWS:
            arguments = json.dumps([*row, counter.url, stack.enter_context(TemporaryDirectory())])
            command = [sys.executable, "-m", "benchmarks.web", "--serve", arguments]
            child = stack.enter_context(subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE))
            stack.callback(child.kill)
            ports[row] = int(child.stdout.readline())
        for requests in (160, *[REQUESTS] * ROUNDS):  # The first is a warm-up.
            for row, port in ports.items():
                rounds[row].append(uvloop.run(one_round(port, requests)))
                arrived = counter.totals(reset=True)["items"]
                if row[1] != BARE and arrived < requests:
                    raise SystemExit(f"{row}: only {arrived} of {requests} events arrived")
    return {row: median(times[1:]) for row, times in rounds.items()}


def main():
    cpu = measure()
    added = {row: cpu[row] - cpu[row[0], BARE] for row in ROWS}
    print_table(
        ["Framework", "Endpoint", "CPU per request (µs)", "Added (µs)"],
        [[*row, f"{cpu[row]:.0f}", f"{added[row]:.0f}"] for row in ROWS],
    )
    share = added["FastAPI", OURS] / added["FastAPI", POSTHOG]
    print_table(
        ["Added CPU, as a share of PostHog's", "Target", "Result"],
        [[f"{share:.2f}", "at most 0.25", verdict(share <= 0.25)]],
    )
    packages = ("fastapi", "uvicorn", "aiohttp", "posthog")
    print(", ".join(f"{name} {version(name)}" for name in packages) + ".")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        serve(*json.loads(sys.argv[2]))
    else:
        main()
