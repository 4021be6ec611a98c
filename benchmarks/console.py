"""Each console runs as its command, in a process of its own, and headless Chromium on the same
machine opens its pages. A page's time runs from a click in the open console to its content being
in the document; a cold load also fetches every script. Each figure is the median of five. The dev
server holds 1,000,000 events of 20 kinds from 20,000 people, and the app 1,000,000 queued tasks.
Then a client sends the full dev server 5,000 events a second, with no tab, with a tab on the live
list, and with 50 more sockets that never read. RabbitMQ is not timed: its lists of tasks come from
a SQLite or Redis store. There is no peer, since other SDKs ship no console.
"""

import asyncio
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
from contextlib import AsyncExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import aiohttp
from playwright.async_api import async_playwright

from benchmarks.harness import API_KEY, QUICK, print_table, verdict
from pug_async import Client, Event
from pug_async._support.sqlite import transaction
from pug_async.devserver import DevServer
from pug_async.devserver._store import add_events

STORED, RATE, SECONDS, REPEATS = (5000, 1000, 1, 1) if QUICK else (1_000_000, 5000, 5, 5)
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
    start, session = datetime.now(UTC) - timedelta(hours=20), str(uuid.uuid4())
    kinds, step = random.Random(1), timedelta(hours=20) / STORED

    def event(n):
        person, kind = f"user_{n // 50}", f"kind_{kinds.randrange(20)}"
        return Event(person, kind, properties(n), start + n * step, str(uuid.UUID(int=n)), session)

    def store(db):
        with transaction(db):
            for first in range(0, STORED, 1000):
                add_events(db, [event(n) for n in range(first, first + 1000)])

    async with DevServer(data=folder, record=False) as server:
        await server.database.write(store)


async def store_tasks(folder, url):
    (folder / "shop.py").write_text(APP.format(url=url))
    exec(APP.format(url=url), module := {})
    async with module["app"] as app:
        for first in range(0, STORED, 5000):
            await app.submit_many("work", [{"order": n} for n in range(first, first + 5000)])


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


async def time_funnel(url, steps):
    started = time.perf_counter()
    async with aiohttp.ClientSession(raise_for_status=True) as http:
        await http.get(f"{url}/api/funnel", params=[("step", f"kind_{n}") for n in range(steps)])
    ms = 1000 * (time.perf_counter() - started)
    return (
        "dev server",
        f"funnel of {steps} kinds (API, once)",
        f"{ms:.0f}",
        verdict(ms < TARGET_MS),
    )


def own_memory_mb(pid):
    """Return a process's memory, without the database pages that it maps. Linux only."""
    return int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0]) / 1024


async def send_steadily(url):
    """Return the events stored a second, from the first call to the last reply."""
    async with Client(API_KEY, endpoint=url, spool=False, max_wait=0.1) as pug:
        started = time.perf_counter()
        for n in range(RATE * SECONDS):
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
    await send_steadily(url)  # Fills SQLite's cache, which would otherwise count as growth.
    cases = {"nobody": (False, 0), "a tab": (True, 0), "a tab and 50 stalled sockets": (True, 50)}
    return [
        (name, *await under_load(browser, pid, url, tab=tab, stalled=stalled))
        for name, (tab, stalled) in cases.items()
    ]


async def main(folder):
    from tests.support.brokers import redis_server

    async with async_playwright() as playwright:
        quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
        browser = await playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[f"--disable-{each}" for each in quiet]
        )
        await store_events(folder)
        with command(folder, "dev", "--data", ".") as (pid, url):
            pages = await time_pages(browser, "dev server", url, DEV_PAGES, "refused")
            pages += [await time_funnel(url, steps) for steps in (3, 20)]
            load = await time_load(browser, pid, url)
        with redis_server() as redis:
            for store, broker in [("SQLite", f"sqlite:///{folder}/t.db"), ("Redis", redis.url)]:
                await store_tasks(folder, broker)
                with command(folder, "console", "shop:app") as (_, url):
                    pages += await time_pages(browser, store, url, TASK_PAGES, "workers")
        await browser.close()
    print_table([f"{STORED:,} stored in", "page", "ms", f"under {TARGET_MS} ms"], pages)
    columns = ["events/s stored", "server's memory, MB", "p99 between frames, ms", "keeps up (95%)"]
    print_table([f"watching {RATE:,} events/s", *columns], load)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(Path(temporary)))
