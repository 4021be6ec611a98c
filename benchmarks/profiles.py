"""One server, in a process of its own, streams 1,000,000 profiles from bytes that it prepared
beforehand: 100 to a message, as Pug does, each with 8 traits and an activity summary, gzipped or
not. Each client runs in a fresh process and reads every profile's `external_id`. The `connectrpc`
client parses with the same `google.protobuf` classes as ours. The floor inflates, parses and reads
the same messages from memory, with no network and no loop. Figures are the better of two runs.
Memory is the growth of the peak after the first tenth of the list. The second table times small
calls to the same server, and `to_dict` beside protobuf's `MessageToDict`.
"""

import asyncio
import json
import random
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from aiohttp import web
from google.protobuf.json_format import MessageToDict

import pug_async
from benchmarks import harness
from pug_async.connect import STREAM_TYPE, compress, decompress, encode_end, encode_envelope
from pug_proto.shared.profiles.v1 import profiles_pb2 as pb

SERVICE = "shared.profiles.v1.ProfilesService"
PROFILES = 5_000 if harness.QUICK else 1_000_000
CALLS = 50 if harness.QUICK else 2_000
RUNS = 1 if harness.QUICK else 2
DISTINCT_PAGES = 50


def page(number):
    chance, reply = random.Random(number), pb.ListResponse(next_page_token=f"page-{number}")
    for _ in range(100):
        user = chance.randrange(10**7)
        seen = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=user)
        traits = {
            "email": f"user{user}@example.com",
            "name": chance.choice(["Zoë", "Ravi", "美咲", "Olu"]) + f" {user}",
            "plan": chance.choice(["free", "pro", "team"]),
            "company": f"Company {user % 5000}",
            "seats": chance.randrange(200),
            "mrr": round(chance.random() * 900, 2),
            "trial": user % 7 == 0,
            "tags": chance.sample(["beta", "admin", "eu", "sso"], 2),
        }
        activity = {"first_seen": seen, "last_seen": seen, "total_events": user % 900, "os": "iOS"}
        reply.profiles.add(
            id=chance.randbytes(10).hex(),
            external_id=f"user_{user}",
            create_time=seen,
            update_time=seen,
            properties=traits,
            activity=activity,
        )
    return reply


async def serve(gzip):
    pages = [encode_envelope(page(n).SerializeToString(), gzip=gzip) for n in range(DISTINCT_PAGES)]
    one = pb.GetResponse(profile=page(0).profiles[0]).SerializeToString()

    async def stream(request):
        coding = {"Connect-Content-Encoding": "gzip"} if gzip else {}
        reply = web.StreamResponse(headers={"Content-Type": STREAM_TYPE, **coding})
        await reply.prepare(request)
        for number in range(PROFILES // 100):
            await reply.write(pages[number % DISTINCT_PAGES])
        await reply.write_eof(encode_end())
        return reply

    async def get(request):
        return web.Response(body=one, content_type="application/proto")

    app = web.Application()
    app.add_routes([web.post(f"/{SERVICE}/List", stream), web.post(f"/{SERVICE}/Get", get)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    print(runner.addresses[0][1], flush=True)
    await asyncio.to_thread(sys.stdin.read)
    await runner.cleanup()


@contextmanager
def server(gzip):
    command = [sys.executable, "-m", __spec__.name, json.dumps({"serve": gzip})]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        command + ["--quick"] * harness.QUICK, cwd=harness.ROOT, **pipes
    ) as child:
        yield f"http://127.0.0.1:{int(child.stdout.readline())}"


def peer(url, name):
    from connectrpc.client import ConnectClient
    from connectrpc.compat import google_protobuf_binary_codec
    from connectrpc.method import IdempotencyLevel, MethodInfo, StreamType

    method = MethodInfo(
        name=name,
        service_name=SERVICE,
        input=getattr(pb, f"{name}Request"),
        output=getattr(pb, f"{name}Response"),
        idempotency_level=IdempotencyLevel.UNKNOWN,
        stream_type=StreamType.SERVER_STREAM if name == "List" else StreamType.UNARY,
    )
    return ConnectClient(url, codec=google_protobuf_binary_codec(), send_compression=None), method


def ours(kind, url):
    return kind(harness.API_KEY, endpoint=url, spool=False)


class Tally:
    """The same work for every client: count the profiles, and note the memory after a tenth."""

    def __init__(self, expected):
        self.expected, self.tenth = expected, expected // 10
        self.started, self.early_peak = time.perf_counter(), 0.0

    def mark(self):
        self.early_peak = harness.peak_memory_mb()

    def result(self, count):
        rate = count / (time.perf_counter() - self.started)
        if count != self.expected:
            sys.exit(f"Read {count} of {self.expected}")
        return {"rate": rate, "growth": harness.peak_memory_mb() - self.early_peak}


async def list_async(url, total, gzip):
    async with ours(pug_async.Client, url) as pug:
        tally, count = Tally(total), 0
        async for profile in pug.profiles.list():
            count += bool(profile.external_id)
            if count == tally.tenth:
                tally.mark()
        return tally.result(count)


async def list_peer(url, total, gzip):
    client, method = peer(url, "List")
    async with client:
        tally, count = Tally(total), 0
        async for reply in client.execute_server_stream(request=pb.ListRequest(), method=method):
            for profile in reply.profiles:
                count += bool(profile.external_id)
                if count == tally.tenth:
                    tally.mark()
        return tally.result(count)


def read_all(profiles, total):
    tally, count = Tally(total), 0
    for profile in profiles:
        count += bool(profile.external_id)
        if count == tally.tenth:
            tally.mark()
    return tally.result(count)


async def list_sync(url, total, gzip):
    with ours(pug_async.SyncClient, url) as pug:
        return read_all(pug.profiles.list(), total)


async def list_floor(url, total, gzip):
    pack, unpack = (compress, lambda data: decompress(data, "gzip")) if gzip else (bytes, bytes)
    pages = [pack(page(n).SerializeToString()) for n in range(DISTINCT_PAGES)]
    bodies = (unpack(pages[n % DISTINCT_PAGES]) for n in range(total // 100))
    return read_all((p for b in bodies for p in pb.ListResponse.FromString(b).profiles[:]), total)


CLIENTS = {
    "connectrpc": list_peer,
    "`Client`": list_async,
    "`SyncClient`": list_sync,
    "floor": list_floor,
}


async def per_second(call):
    await call()
    started = time.perf_counter()
    for _ in range(CALLS):
        await call()
    return CALLS / (time.perf_counter() - started)


def conversions_per_second(convert):
    profiles, started = page(0).profiles[:] * (CALLS // 10), time.perf_counter()
    for profile in profiles:
        convert(profile)
    return len(profiles) / (time.perf_counter() - started)


async def small_calls(url):
    client, method = peer(url, "Get")
    async with client, ours(pug_async.Client, url) as pug:
        gets = (
            await per_second(lambda: pug.profiles.get("id")),
            await per_second(
                lambda: client.execute_unary(request=pb.GetRequest(id="id"), method=method)
            ),
        )
    dicts = conversions_per_second(pug_async.to_dict), conversions_per_second(MessageToDict)
    return [
        [
            name,
            f"{we:,.0f}",
            other,
            f"{they:,.0f}",
            f"{we / they:.2f}x",
            harness.verdict(we >= 2 * they),
        ]
        for name, other, (we, they) in [
            ("`profiles.get`", "connectrpc", gets),
            ("`to_dict` of a profile", "`MessageToDict`", dicts),
        ]
    ]


def stream_rows(url, gzip):
    runs = {name: [] for name in CLIENTS}
    for name in list(CLIENTS) * RUNS:
        arguments = {"client": name, "url": url, "total": PROFILES, "gzip": gzip}
        runs[name].append(harness.in_fresh_process(__spec__.name, **arguments))
    best = {name: max(each, key=lambda run: run["rate"]) for name, each in runs.items()}
    for name, run in best.items():
        ratio = run["rate"] / best["connectrpc"]["rate"]
        verdicts = [harness.verdict(ratio >= goal) if "Client" in name else "" for goal in (1, 2)]
        figures = f"{run['rate']:,.0f}", f"{run['growth']:.1f}", f"{ratio:.2f}x"
        yield ["gzip" if gzip else "plain", name, *figures, *verdicts]


def main():
    rows = []
    for gzip in (True, False):
        with server(gzip) as url:
            rows += stream_rows(url, gzip)
            calls = None if gzip else asyncio.run(small_calls(url))
    header = ["Stream", "Client", "Profiles/s", "Growth, MB", "Ratio", "Target 1x", "Aim 2x"]
    harness.print_table(header, rows)
    harness.print_table(["Call", "Ours/s", "Peer", "Peer/s", "Ratio", "Target 2x"], calls)


if __name__ == "__main__":
    job = json.loads(sys.argv[1]) if sys.argv[1:] and sys.argv[1].startswith("{") else {}
    if "serve" in job:
        asyncio.run(serve(job["serve"]))
    elif job:
        print(json.dumps(asyncio.run(CLIENTS[job.pop("client")](**job))))
    else:
        main()
