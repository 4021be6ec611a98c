"""Each console runs as its command, in a process of its own, and headless Chromium on the same
machine opens its pages. A page's time runs from a click in the open console to its content being
in the document; a cold load also fetches every script. The dev server holds 1,000,000 events of 20
kinds, spread at random over 20,000 people and 29 days, and the app 1,000,000 queued tasks. Then a
client sends the full dev server 5,000 events a second: with no tab, with a tab on the live list,
with 50 more sockets that never read, and while another client reads. The target of 300 ms is for
first pages and charts; reads that scan have none. Each time is the median of five. RabbitMQ is not
timed: its lists of tasks come from a SQLite or Redis store. There is no peer, since other SDKs ship
no console.
"""

import asyncio
import itertools
import multiprocessing
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from contextlib import AsyncExitStack, aclosing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import aiohttp
from playwright.async_api import async_playwright

from benchmarks.harness import API_KEY, QUICK, print_table, verdict
from pug_async import Client, Event
from pug_async._support.sqlite import transaction
from pug_async.devserver import DevServer
from pug_async.devserver._store import add_events
from tests.support.brokers import redis_server

STORED, RATE, SECONDS, REPEATS = (5000, 1000, 1, 1) if QUICK else (1_000_000, 5000, 5, 5)
HISTORY = timedelta(days=29)
TARGET_MS = 300
ROW = "main .cover"
DEV_PAGES = {
    "events": ("events", ROW),
    "events of one kind": ("events?kind=kind_7", ROW),
    "events of one person": ("events?person=user_7", ROW),
    "events with some text": ("events?text=sku_77", ROW),
    "search with no match, first answer": ("events?text=absent", "main .state"),
    "search with no match, to the end": ("events?text=absent", "main .state a"),
    "profiles": ("profiles", ROW),
    "one profile": ("profile?id=user_7", ROW),
    "chart": ("insights", ".plot"),
}
TASK_PAGES = {"queues": ("queues", ROW), "queued tasks": ("tasks", ROW)}
OPEN_PAGE = """([path, selector]) => new Promise((resolve) => {
    const started = performance.now();
    const observer = new MutationObserver(() => {
        if (!document.querySelector(selector)) return;
        observer.disconnect();
        resolve(performance.now() - started);
    });
    observer.observe(document.body, { childList: true, subtree: true });
    location.hash = `#/${path}`;
})"""
NOTE_FIRST_ROW = """window.firstRow = new Promise((resolve) => {
    const look = () => document.querySelector("main .cover") && resolve(performance.now());
    new MutationObserver(look).observe(document, { childList: true, subtree: true });
})"""
WATCH_FRAMES = """() => {
    window.gaps = [];
    let last = performance.now();
    const frame = () => {
        gaps.push(performance.now() - last);
        last = performance.now();
        requestAnimationFrame(frame);
    };
    requestAnimationFrame(frame);
}"""
APP = """
from pug_async.tasks import App
app = App({url!r})
@app.task()
async def work(payload, ctx): ...
"""


def properties(n):
    return {"product": f"sku_{n % 997}", "price": n % 200 / 2, "count": n % 5, "gift": n % 2 == 0}


async def store_events(folder):
    """Fill the tables directly: validating each event would take minutes and show nothing."""
    start, session = datetime.now(UTC) - HISTORY, str(uuid.uuid4())
    rng, step = random.Random(1), HISTORY / STORED

    def event(n):
        person, kind = f"user_{rng.randrange(STORED // 50)}", f"kind_{rng.randrange(20)}"
        return Event(person, kind, properties(n), start + n * step, str(uuid.UUID(int=n)), session)

    def store(db):
        with transaction(db):
            for first in range(0, STORED, 1000):
                add_events(db, [event(n) for n in range(first, first + 1000)])

    async with DevServer(data=folder, record=False) as server:
        await server.database.write(store)


async def store_tasks(url):
    exec(APP.format(url=url), module := {})
    async with module["app"] as app:
        for first in range(0, STORED, 5000):
            await app.submit_many("work", [{"order": n} for n in range(first, first + 5000)])


def run(function, argument):
    asyncio.run(function(argument))


def fill(folder, brokers):
    """Fill the stores side by side, since that is most of the run."""
    jobs = [(store_events, folder), *((store_tasks, url) for url in brokers.values())]
    with ProcessPoolExecutor(len(jobs), multiprocessing.get_context("spawn")) as pool:
        list(pool.map(run, *zip(*jobs, strict=True)))


@contextmanager
def command(folder, *arguments):
    """Run ``pug-async``, and yield its process id and the address that it prints."""
    with subprocess.Popen(
        [sys.executable, "-m", "pug_async", *arguments, "--port", "0"],
        cwd=folder,
        env=os.environ | {"PUG_SPOOL_DIR": str(folder), "PUG_CONSOLE_TOKEN": ""},
        stdout=subprocess.PIPE,
        text=True,
    ) as child:
        try:
            yield child.pid, re.search(r"http://[\d.]+:\d+", child.stdout.readline())[0]
        finally:
            child.terminate()
            child.communicate()


async def time_pages(browser, store, url, pages, elsewhere):
    page, cold = await browser.new_page(), []
    await page.add_init_script(NOTE_FIRST_ROW)
    for _ in range(REPEATS):
        await page.goto("about:blank")
        await page.goto(url, wait_until="commit")
        cold.append(await page.evaluate("firstRow"))
    times = {"cold load of the first page": cold}
    for name, target in pages.items():
        for _ in range(REPEATS):
            await page.evaluate(OPEN_PAGE, [elsewhere, "main .state"])
            times.setdefault(name, []).append(await page.evaluate(OPEN_PAGE, list(target)))
    await page.close()
    medians = {name: statistics.median(each) for name, each in times.items()}
    return [(store, name, f"{ms:.0f}", verdict(ms < TARGET_MS)) for name, ms in medians.items()]


def own_memory_mb(pid):
    """Return a process's memory, without the database pages that it maps. Linux only."""
    return int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0]) / 1024


async def send_steadily(url, going=lambda sent: sent < RATE * SECONDS):
    """Return the events stored a second, from the first call to the last reply."""
    async with Client(API_KEY, endpoint=url, spool=False, max_wait=0.1) as pug:
        started = time.perf_counter()
        for n in itertools.takewhile(going, itertools.count()):
            await pug.track(f"user_{n % 1000}", f"kind_{n % 20}", properties(n))
            if n % 100 == 99:
                await asyncio.sleep(started + n / RATE - time.perf_counter())
        return (await pug.flush()) and pug.stats.delivered / (time.perf_counter() - started)


async def under_load(browser, pid, url, *, tab, stalled):
    async with AsyncExitStack() as stack:
        http = await stack.enter_async_context(aiohttp.ClientSession())
        for _ in range(stalled):
            socket = await http.ws_connect(f"{url}/api/live")
            socket._conn.transport.pause_reading()
            stack.callback(socket._conn.transport.abort)
        if tab:
            page = await stack.enter_async_context(await browser.new_page())
            await page.goto(url)
            await page.locator(ROW).first.wait_for()
            await page.evaluate(WATCH_FRAMES)
        before = own_memory_mb(pid)
        rate = await send_steadily(url)
        grown = own_memory_mb(pid) - before
        gap = f"{statistics.quantiles(await page.evaluate('gaps'), n=100)[-1]:.0f}" if tab else "-"
    return f"{rate:,.0f}", f"{grown:+.0f}", gap, verdict(rate > 0.95 * RATE)


async def time_load(browser, pid, url):
    # SQLite's cache fills first, or it would count as growth.
    await send_steadily(url, lambda sent: sent < 4 * RATE * SECONDS)
    cases = {"nobody": (False, 0), "a tab": (True, 0), "a tab and 50 stalled sockets": (True, 50)}
    return [
        (name, *await under_load(browser, pid, url, tab=tab, stalled=stalled))
        for name, (tab, stalled) in cases.items()
    ]


def reads(pug):
    """Return the reads that have a target, and those that scan."""

    def query(insight, granularity, days, kinds=0, **spec):
        spec |= {"insight_type": insight, "events": [f"kind_{n}" for n in range(kinds)]}
        now = datetime.now(UTC)
        span = now - timedelta(days=days), now
        return pug.insights.query(spec=spec, time_range=span, granularity=granularity)

    async def first_profile():
        async with aclosing(pug.profiles.list()) as profiles:
            return await anext(profiles)

    return {
        "first page of events": pug.activity.event_explorer,
        "first page of one kind": lambda: pug.activity.event_explorer(events=[{"kind": "kind_1"}]),
        "first page of a person's events": lambda: pug.activity.feed("user_7"),
        "first page of profiles": first_profile,
        "chart by kind, 30 days": lambda: query("trends", "day", 30),
        "chart by kind, 7 days by hour": lambda: query("trends", "hour", 7),
    }, {
        "filter schema": pug.activity.filter_schema,
        "one kind broken down": lambda: query(
            "trends", "day", 30, 1, breakdowns=[{"property": "count"}]
        ),
        "funnel of 3 kinds": lambda: query("funnel", "day", 30, 3),
        "funnel of all 20 kinds": lambda: query("funnel", "day", 30, 20),
    }


async def median_ms(read):
    times = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        await read()
        times.append(1000 * (time.perf_counter() - started))
    return statistics.median(times)


async def time_reads(url):
    """Return a row for each read, and the events stored a second meanwhile."""
    async with Client(API_KEY, endpoint=url, spool=False) as pug, asyncio.TaskGroup() as group:
        pages, scans = reads(pug)
        rows, wanted = [], pages | scans
        sending = group.create_task(send_steadily(url, lambda _: len(rows) < len(wanted)))
        await asyncio.sleep(0.3)  # Until the first batches are arriving.
        for name, read in wanted.items():
            ms = await median_ms(read)
            rows.append((name, f"{ms:.0f}", verdict(ms < TARGET_MS) if name in pages else ""))
    return rows, sending.result()


async def measure(folder, brokers):
    async with async_playwright() as playwright:
        quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
        browser = await playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[f"--disable-{each}" for each in quiet]
        )
        with command(folder, "dev", "--data", ".") as (pid, url):
            pages = await time_pages(browser, "dev server", url, DEV_PAGES, "refused")
            load = await time_load(browser, pid, url)
            read, rate = await time_reads(url)
        for store, broker in brokers.items():
            (folder / f"on_{store}.py").write_text(APP.format(url=broker))
            with command(folder, "console", f"on_{store}:app") as (_, url):
                pages += await time_pages(browser, store, url, TASK_PAGES, "workers")
        await browser.close()
    print_table([f"{STORED:,} stored in", "page", "ms", f"under {TARGET_MS} ms"], pages)
    columns = ["events/s stored", "server's memory, MB", "p99 between frames, ms", "keeps up (95%)"]
    print_table([f"watching {RATE:,} events/s", *columns], load)
    print_table(
        [f"read while {rate:,.0f} events/s are stored", "ms", f"under {TARGET_MS} ms"], read
    )


def main():
    with tempfile.TemporaryDirectory() as temporary, redis_server() as redis:
        brokers = {"SQLite": f"sqlite:///{temporary}/tasks.db", "Redis": redis.url}
        fill(Path(temporary), brokers)
        asyncio.run(measure(Path(temporary), brokers))


if __name__ == "__main__":
    main()
