"""The dev server runs as `pug-async dev` in its own process, and is first filled through the client
with events of 8 properties, 20 kinds and 50,000 people, spread over 30 days. Each read is then
timed through the client, five times, while another process sends 5,000 new events a second. The
target for a first page or a chart by kind is 300 ms. The other reads scan, and have no target.
"""

import random
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from benchmarks.harness import API_KEY, QUICK, ROOT, print_table, verdict
from pug_async import SyncClient

STORED = 5000 if QUICK else 1_000_000
RATE = 5000
TARGET_MS = 300


def track(pug, number, moment=None):
    properties = {"plan": "pro", "seats": number % 9, "price": number % 500 / 4, "paid": True}
    properties |= {"page": f"/docs/{number % 300}", "ref": "search", "n": number, "ab": "b"}
    pug.track(
        f"user_{random.randrange(50_000)}", f"kind_{number % 20}", properties, timestamp=moment
    )


def fill(pug):
    now, started = datetime.now(UTC), time.perf_counter()
    for number in range(STORED):
        track(pug, number, now - timedelta(days=30) * (1 - number / STORED))
        if number % 50_000 == 0:
            assert pug.flush()
    assert pug.flush()
    return STORED / (time.perf_counter() - started)


def keep_sending(url):
    with SyncClient(API_KEY, endpoint=url, spool=False, max_wait=0.1) as pug:
        started, sent = time.perf_counter(), 0
        while True:
            for _ in range(RATE // 100):
                track(pug, sent := sent + 1)
            time.sleep(max(0, started + sent / RATE - time.perf_counter()))


@contextmanager
def child(*arguments):
    command = [sys.executable, "-m", *arguments]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def query(pug, insight, granularity, days, **spec):
    now = datetime.now(UTC)
    return pug.insights.query(
        spec={"insight_type": insight, **spec},
        time_range=(now - timedelta(days=days), now),
        granularity=granularity,
    )


def total(pug):
    return query(pug, "segmentation", "day", 40).segmentation.total


def reads(pug):
    steps = [{"event": {"kind": f"kind_{n}"}} for n in range(3)]
    by_plan = {"events": steps[:1], "breakdowns": [{"property": "plan"}]}
    return [
        ("first page of events", True, pug.activity.event_explorer),
        (
            "first page of one kind",
            True,
            lambda: pug.activity.event_explorer(events=[{"kind": "kind_1"}]),
        ),
        ("first page of a person's events", True, lambda: pug.activity.feed("user_7")),
        ("first page of profiles", True, lambda: next(iter(pug.profiles.list()))),
        ("chart by kind, 30 days", True, lambda: query(pug, "trends", "day", 30)),
        ("chart by kind, 7 days by hour", True, lambda: query(pug, "trends", "hour", 7)),
        ("chart by kind, 1 hour by minute", True, lambda: query(pug, "trends", "minute", 1 / 24)),
        ("filter schema", False, pug.activity.filter_schema),
        (
            "one kind broken down, 30 days",
            False,
            lambda: query(pug, "trends", "day", 30, **by_plan),
        ),
        (
            "funnel of 3 kinds, 30 days",
            False,
            lambda: query(pug, "funnel", "day", 30, events=steps),
        ),
    ]


def milliseconds(read):
    started = time.perf_counter()
    read()
    return (time.perf_counter() - started) * 1000


def time_reads(pug, url):
    with child("benchmarks.devserver", "--send", url):
        idle = total(pug)
        while (before := total(pug)) == idle:
            time.sleep(0.05)
        started, rows = time.perf_counter(), []
        for name, has_target, read in reads(pug):
            times = [milliseconds(read) for _ in range(5)]
            met = verdict(max(times) < TARGET_MS) if has_target else ""
            rows.append([name, f"{statistics.median(times):.0f}", f"{max(times):.0f}", met])
        rate = (total(pug) - before) / (time.perf_counter() - started)
    print(f"Meanwhile it stored {rate:,.0f} events a second.\n")
    print_table(["read", "median, ms", "worst, ms", f"under {TARGET_MS} ms"], rows)


def main():
    with child("pug_async", "dev", "--port", "0") as server:
        url = next(line for line in server.stdout if "export" in line).split()[1].partition("=")[2]
        with SyncClient(API_KEY, endpoint=url, spool=False, timeout=60) as pug:
            print(f"It stored {STORED:,} events at {fill(pug):,.0f} a second.", end=" ")
            time_reads(pug, url)


if __name__ == "__main__":
    keep_sending(sys.argv[2]) if "--send" in sys.argv else main()
